//! The address grammar: `@name[.workspace][.profile:P][.harness:H][.model:M][.node:N]`.

mod target;
#[cfg(test)]
mod tests;

use std::{fmt, str::FromStr};

pub use target::Target;

use crate::{Refusal, refusal::suggestion};

/// Far above any real address, and small enough to quote in an error.
const MAX_ADDRESS_BYTES: usize = 512;

/// Every value is normalised except the model, which the harness needs as it was typed.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Address {
    pub name: String,
    pub workspace: Option<String>,
    pub profile: Option<String>,
    pub harness: Option<String>,
    pub model: Option<String>,
    pub node: Option<String>,
}

/// Lower case, with one dash for each run of anything but letters and digits.
pub fn normalise(text: &str) -> String {
    let words = text.split(|c: char| !c.is_ascii_alphanumeric()).filter(|word| !word.is_empty());
    words.collect::<Vec<_>>().join("-").to_ascii_lowercase()
}

impl FromStr for Address {
    type Err = Refusal;

    fn from_str(typed: &str) -> Result<Self, Refusal> {
        if typed.len() > MAX_ADDRESS_BYTES {
            return Err(invalid("that", format!("it is over {MAX_ADDRESS_BYTES} bytes long")));
        }
        Self::parse(typed).map_err(|why| invalid(&format!("{:?}", typed.trim()), why))
    }
}

impl Address {
    fn parse(typed: &str) -> Result<Self, String> {
        let text = without_punctuation(typed.trim().trim_start_matches('@'));
        if text.contains('@') {
            return Err("a node is written as .node:NAME, not with @".into());
        }
        let (name, mut rest) = text.split_at(text.find(['.', '#', '?']).unwrap_or(text.len()));
        let mut address = Self { name: normalise(name), ..Self::default() };
        if address.name.is_empty() {
            return Err("it starts with no agent name".into());
        }
        let mut unkeyed = ["workspace", "node"].into_iter();
        while let Some((mark, part, after)) = next_part(rest) {
            rest = after;
            match (mark, part.split_once(':')) {
                ('#', _) => address.set("harness", part)?,
                ('?', _) => address.set("model", part)?,
                (_, Some((key, value))) => address.set(&normalise(key), value)?,
                _ if part.trim().is_empty() => {}
                _ => address.set(unkeyed.next().ok_or("it has three parts with no key")?, part)?,
            }
        }
        Ok(address)
    }

    fn set(&mut self, key: &str, value: &str) -> Result<(), String> {
        let normal = normalise(value);
        let (slot, value) = match key {
            "workspace" | "worktree" | "branch" => (&mut self.workspace, normal.as_str()),
            "profile" | "persona" => (&mut self.profile, normal.as_str()),
            "harness" | "runtime" => (&mut self.harness, normal.as_str()),
            "node" | "host" => (&mut self.node, normal.as_str()),
            "model" => (&mut self.model, without_punctuation(value.trim())),
            _ => {
                let keys = ["workspace", "profile", "harness", "model", "node"];
                return Err(format!("it has the unknown key {key:?}{}", suggestion(key, keys)));
            }
        };
        if normal.is_empty() {
            return Err(format!("its {key} is empty"));
        }
        match slot.get_or_insert_with(|| value.to_owned()) {
            first if normalise(first) == normal => Ok(()),
            first => Err(format!("it gives two values for {key}: {first} and {value}")),
        }
    }
}

/// Drops what a sentence put after `text`, but not the end of a model such as `opus[1m]`.
fn without_punctuation(text: &str) -> &str {
    let bare = text.trim_end_matches(|c: char| c.is_whitespace() || ".,!?;)]".contains(c));
    let last_mark = bare.matches(['.', '#', '?', '[', ']']).next_back();
    let closes = last_mark == Some("[") && text[bare.len()..].starts_with(']');
    &text[..bare.len() + usize::from(closes)]
}

/// Splits off the mark and the part that it opens. In a keyed value, a dot between digits is part
/// of the value, as in `model:5.5`.
fn next_part(text: &str) -> Option<(char, &str, &str)> {
    let mark = text.chars().next()?;
    let text = &text[1..];
    let end = text.match_indices(['.', '#', '?']).find(|&(at, found)| {
        let (before, after) = (&text[..at], &text[at + 1..]);
        let in_version = found == "."
            && (mark != '.' || before.contains(':'))
            && before.ends_with(|c: char| c.is_ascii_digit())
            && after.starts_with(|c: char| c.is_ascii_digit());
        !in_version
    });
    let (part, rest) = text.split_at(end.map_or(text.len(), |(at, _)| at));
    Some((mark, part, rest))
}

fn invalid(what: &str, why: String) -> Refusal {
    Refusal::new("invalid_target", format!("{what} is not an address: {why}"))
        .next("write it like vox.harness:codex.node:mini; `scout who` lists the agents")
}

impl fmt::Display for Address {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "@{}", self.name)?;
        let parts = [
            ("", &self.workspace),
            ("profile:", &self.profile),
            ("harness:", &self.harness),
            ("model:", &self.model),
            ("node:", &self.node),
        ];
        for (key, value) in parts {
            if let Some(value) = value {
                write!(f, ".{key}{value}")?;
            }
        }
        Ok(())
    }
}
