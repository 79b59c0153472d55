//! Where an ask's text comes from, and the words in front of it that pick who does it.

use std::{
    fs::File,
    io::{self, Read},
    path::Path,
};

use scout_broker::{address::normalise, routing::EFFORTS, turn::MAX_TEXT_BYTES};
use scout_node::{
    Home, Refusal,
    api::{AskRequest, Wishes},
};

/// Takes `@AGENT`, or `PROFILE [EFFORT] [to]`, or `HARNESS/MODEL/EFFORT [to]` off the front. Each
/// must be an argument of its own, so a quoted prompt never picks anything.
pub(super) fn take_lead<'a>(
    words: &'a [String],
    wishes: &mut Wishes,
    has_project: bool,
    has_file: bool,
    home: &Home,
) -> Result<&'a [String], Refusal> {
    // How many arguments must be left for the prompt.
    let kept = usize::from(!has_file);
    let Some((first, mut rest)) = words.split_first().filter(|(_, rest)| rest.len() >= kept) else {
        return Ok(words);
    };
    if first.starts_with('@') && !has_project {
        wishes.to = Some(first.clone());
        return Ok(rest);
    }
    if first.contains(char::is_whitespace) {
        return Ok(words);
    }
    let known = home.config()?.broker;
    let harness = normalise(first.split('/').next().unwrap_or_default());
    let (slot, flag) = if !first.contains('/') && known.profiles.contains_key(&harness) {
        (&mut wishes.profile, "--profile")
    } else if known.harnesses.contains_key(&harness) {
        (&mut wishes.runtime, "--runtime")
    } else {
        return Ok(words);
    };
    set_once(slot, first, flag)?;
    let is = |word: &String, wanted: &str| word.eq_ignore_ascii_case(wanted);
    let is_effort = |word: &String| EFFORTS.iter().any(|effort| is(word, effort));
    let effort = match rest {
        [with, effort, word, after @ ..] if is(with, "with") && is(word, "effort") => {
            Some((effort, after))
        }
        [effort, after @ ..] => Some((effort, after)),
        [] => None,
    };
    if let Some((effort, after)) =
        effort.filter(|(word, after)| is_effort(word) && after.len() >= kept)
    {
        set_once(&mut wishes.effort, effort, "--effort")?;
        rest = after;
    }
    match rest {
        [to, after @ ..] if is(to, "to") && !after.is_empty() => Ok(after),
        _ => Ok(rest),
    }
}

pub(super) fn body(words: &[String], file: Option<&Path>) -> Result<String, Refusal> {
    let usage = |message: &str| {
        Refusal::new("usage", message)
            .next("run `scout ask --to AGENT \"TEXT\"`, or see `scout ask --help`")
    };
    match (words, file) {
        ([], None) => Err(usage("the ask has no prompt")),
        (words, None) => Ok(words.join(" ")),
        ([], Some(file)) => read(file),
        (_, Some(_)) => Err(usage("the prompt is given both as text and as --prompt-file")),
    }
}

fn set_once(slot: &mut Option<String>, word: &str, flag: &str) -> Result<(), Refusal> {
    match slot.get_or_insert_with(|| word.to_owned()) {
        given if normalise(given) == normalise(word) => Ok(()),
        given => {
            Err(Refusal::new("runtime_conflict", format!("{word} contradicts {flag} {given}"))
                .next("run `scout ask` with one of them, and the prompt in quotes"))
        }
    }
}

fn read(file: &Path) -> Result<String, Refusal> {
    let unreadable = |why: &dyn std::fmt::Display| {
        Refusal::new(
            "invalid_request",
            format!("cannot read the prompt from {}: {why}", file.display()),
        )
        .next("give `scout ask --prompt-file` a UTF-8 text file")
    };
    let source: Box<dyn Read> = match file.to_str() {
        Some("-") => Box::new(io::stdin()),
        _ => Box::new(File::open(file).map_err(|error| unreadable(&error))?),
    };
    let mut bytes = Vec::new();
    source.take(MAX_TEXT_BYTES as u64 + 1).read_to_end(&mut bytes).map_err(|e| unreadable(&e))?;
    if bytes.len() > MAX_TEXT_BYTES {
        return Err(AskRequest::too_large());
    }
    let text = String::from_utf8(bytes).map_err(|_| unreadable(&"it is not UTF-8"))?;
    if text.contains('\0') {
        return Err(unreadable(&"it holds NUL bytes, so it is binary or UTF-16"));
    }
    let text = text.trim_start_matches('\u{feff}');
    // Where only some lines end in CRLF, as in a diff, that is content.
    let saved_with_crlf =
        text.split_inclusive('\n').all(|line| !line.ends_with('\n') || line.ends_with("\r\n"));
    Ok(if saved_with_crlf { text.replace("\r\n", "\n") } else { text.to_owned() })
}
