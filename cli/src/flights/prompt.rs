//! Where an ask's text comes from, and the words in front of it that pick who does it.

use std::path::Path;

use scout_broker::{address::normalise, routing::EFFORTS, turn::MAX_TEXT_BYTES};
use scout_node::{
    Home, Refusal,
    api::{AskRequest, Wishes},
};

use crate::text_file;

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
        ([], None) => Err(usage("the ask has no prompt; --prompt-file - reads one from stdin")),
        ([dash], None) if dash == "-" => body(&[], Some(Path::new(dash))),
        (words, None) => Ok(words.join(" ")),
        ([], Some(file)) => text_file::read(file, "scout ask --prompt-file", MAX_TEXT_BYTES)?
            .ok_or_else(AskRequest::too_large),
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
