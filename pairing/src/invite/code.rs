//! What a person carries from one machine to the other: a short code or a long invite.

use std::{fmt, net::SocketAddr, ops::Range, str::FromStr};

use bip39::Language;
use data_encoding::BASE32_DNSSEC;
use ring::digest::{SHA256, digest};
use scout_mesh::{NodeId, random};
use serde::{Deserialize, Serialize};

const NUMBERS: Range<u16> = 100..1000;
/// Eleven secret bits each.
const WORDS: usize = 3;
const WORD_COUNT: u16 = 2048;
const LONG_PREFIX: &str = "scout1";
const CHECKSUM_BYTES: usize = 2;
const MAX_ADDRESSES: usize = 16;

/// A public number that picks the invite, and the secret words.
#[derive(Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Code {
    pub(super) number: u16,
    words: [u16; WORDS],
}

impl Code {
    /// Avoids the `taken` numbers while any other is left.
    pub(super) fn generate(taken: &[u16]) -> Self {
        let draw = |below: u16| u16::from_le_bytes(random()) % below;
        let start = draw(NUMBERS.end - NUMBERS.start);
        let mut numbers = NUMBERS.cycle().skip(start.into()).take(NUMBERS.len());
        let number =
            numbers.find(|number| !taken.contains(number)).unwrap_or(NUMBERS.start + start);
        Self { number, words: std::array::from_fn(|_| draw(WORD_COUNT)) }
    }
}

impl fmt::Display for Code {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let list = Language::English.word_list();
        write!(f, "{}", self.number)?;
        self.words.iter().try_for_each(|word| write!(f, "-{}", list[usize::from(*word)]))
    }
}

/// The same code with the inviter's key and addresses, for where adverts do not reach.
#[derive(Clone, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct LongInvite {
    pub(super) inviter: NodeId,
    pub(super) code: Code,
    pub(super) addresses: Vec<SocketAddr>,
}

impl fmt::Display for LongInvite {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut bytes = postcard::to_stdvec(self).map_err(|_| fmt::Error)?;
        bytes.extend(checksum(&bytes));
        write!(f, "{LONG_PREFIX}{}", BASE32_DNSSEC.encode(&bytes))
    }
}

/// A short code or a long invite, as typed. Case and spacing do not matter.
pub struct Ticket {
    pub(crate) code: Code,
    pub(crate) long: Option<LongInvite>,
}

impl Ticket {
    pub(crate) fn needs_discovery(&self) -> bool {
        self.long.is_none()
    }
}

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum InvalidInvite {
    #[error(
        "a code is a number and three words, such as 412-tiger-lamp-ocean; get one with `scout mesh invite` on the other machine"
    )]
    Shape,
    #[error(
        "{0:?} is not a word that codes use; check its spelling and run `scout mesh join` again"
    )]
    Word(String),
    #[error("the invite is cut short or mistyped; copy all of it and run `scout mesh join` again")]
    Damaged,
}

impl FromStr for Ticket {
    type Err = InvalidInvite;

    fn from_str(text: &str) -> Result<Self, InvalidInvite> {
        let text = text.trim().to_lowercase();
        match text.strip_prefix(LONG_PREFIX) {
            Some(rest) => {
                let long = parse_long(rest).ok_or(InvalidInvite::Damaged)?;
                Ok(Self { code: long.code, long: Some(long) })
            }
            None => Ok(Self { code: parse_code(&text)?, long: None }),
        }
    }
}

fn parse_code(text: &str) -> Result<Code, InvalidInvite> {
    let parts: Vec<_> =
        text.split(|c: char| !c.is_alphanumeric()).filter(|part| !part.is_empty()).collect();
    let [number, first, second, third] = parts[..] else { return Err(InvalidInvite::Shape) };
    let number = number
        .parse()
        .ok()
        .filter(|number| NUMBERS.contains(number))
        .ok_or(InvalidInvite::Shape)?;
    let index = |word: &str| {
        Language::English.find_word(word).ok_or_else(|| InvalidInvite::Word(word.into()))
    };
    Ok(Code { number, words: [index(first)?, index(second)?, index(third)?] })
}

fn parse_long(text: &str) -> Option<LongInvite> {
    let bytes =
        BASE32_DNSSEC.decode(text.split_whitespace().collect::<String>().as_bytes()).ok()?;
    let (body, sum) = bytes.split_last_chunk()?;
    let long: LongInvite = postcard::from_bytes(body).ok()?;
    let in_range = NUMBERS.contains(&long.code.number)
        && long.code.words.iter().all(|word| *word < WORD_COUNT);
    (*sum == checksum(body) && in_range && long.addresses.len() <= MAX_ADDRESSES).then_some(long)
}

/// Catches a slip before it costs one of the invite's tries.
fn checksum(bytes: &[u8]) -> [u8; CHECKSUM_BYTES] {
    let hash = digest(&SHA256, bytes);
    std::array::from_fn(|index| hash.as_ref()[index])
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    const CODE: Code = Code { number: 412, words: [0, 1, 2047] };

    fn long() -> LongInvite {
        let addresses = vec![([192, 0, 2, 1], 43140).into()];
        LongInvite { inviter: NodeId::from_bytes([0; 32]), code: CODE, addresses }
    }

    fn error(text: &str) -> Option<InvalidInvite> {
        text.parse::<Ticket>().err()
    }

    #[test]
    fn a_code_is_read_however_it_is_typed() {
        assert_eq!(CODE.to_string(), "412-abandon-ability-zoo");
        for text in ["412-abandon-ability-zoo", " 412 Abandon  ABILITY–zoo\n"] {
            assert!(text.parse::<Ticket>().unwrap().code == CODE, "{text}");
        }
        assert_eq!(error("412-abandon-abilty-zoo"), Some(InvalidInvite::Word("abilty".into())));
        for text in ["", "412-abandon-zoo", "7-zoo-zoo-zoo", "zoo-zoo-zoo-zoo"] {
            assert_eq!(error(text), Some(InvalidInvite::Shape), "{text}");
        }
    }

    #[test]
    fn a_long_invite_survives_wrapping_and_not_truncation() {
        let text = long().to_string();
        assert_eq!(text, format!("scout1{}9o0o007vgu080o00040c4q412tm8", "0".repeat(51)));
        let wrapped = format!("{}\n  {}", &text[..40], &text[40..]).to_uppercase();
        assert!(wrapped.parse::<Ticket>().unwrap().long == Some(long()));
        for end in LONG_PREFIX.len()..text.len() {
            assert_eq!(error(&text[..end]), Some(InvalidInvite::Damaged));
        }
        assert_eq!(error(&text.replacen("00", "01", 1)), Some(InvalidInvite::Damaged));
    }

    #[test]
    fn a_long_invite_holds_only_a_code_that_could_be_typed() {
        let invite = LongInvite { code: Code { number: 11804, ..CODE }, ..long() };
        assert_eq!(error(&invite.to_string()), Some(InvalidInvite::Damaged));
    }

    #[test]
    fn a_number_in_use_is_avoided() {
        let taken: Vec<_> = NUMBERS.filter(|number| *number != 500).collect();
        assert_eq!(Code::generate(&taken).number, 500);
    }

    proptest! {
        #[test]
        fn whatever_parses_can_be_shown_and_parsed_again(text: String, mut bytes: Vec<u8>) {
            bytes.extend(checksum(&bytes));
            for text in [text, format!("{LONG_PREFIX}{}", BASE32_DNSSEC.encode(&bytes))] {
                if let Ok(ticket) = text.parse::<Ticket>() {
                    let again = ticket.code.to_string().parse::<Ticket>();
                    prop_assert!(!again.is_ok_and(|again| again.code != ticket.code));
                }
            }
        }
    }
}
