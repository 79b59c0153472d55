//! Colour for our own labels and for states. It is added after the text was made harmless.

use std::{env, io::IsTerminal};

use clap::builder::styling::{AnsiColor, Style};

const GOOD: Style = AnsiColor::Green.on_default();
const WANTING: Style = AnsiColor::Yellow.on_default();
const BAD: Style = AnsiColor::Red.on_default().bold();

/// Whether `stream` may get anything but plain text.
pub(super) fn is_welcome(stream: &impl IsTerminal) -> bool {
    env::var_os("TERM").is_some_and(|kind| kind != "dumb")
        && env::var_os("NO_COLOR").is_none_or(|value| value.is_empty())
        && stream.is_terminal()
}

/// The label of an error or a warning.
pub(super) fn note(text: &str) -> String {
    match text.split_once(": ") {
        Some(("error", rest)) => format!("{BAD}error:{BAD:#} {rest}"),
        Some(("warning", rest)) => format!("{WANTING}warning:{WANTING:#} {rest}"),
        _ => text.to_owned(),
    }
}

/// The states in a table, in `State:` lines and before findings, up to an agent's own words.
pub(super) fn report(text: &str) -> String {
    let (ours, theirs) = text.split_at(text.find("\nOutput:\n").unwrap_or(text.len()));
    let mut in_table = false;
    let lines = ours.split('\n').map(|line| {
        in_table = !line.is_empty() && (in_table || line.split("  ").any(|c| c.trim() == "STATE"));
        if let Some(state) = line.strip_prefix("State: ") {
            format!("State: {}", first_word(state))
        } else if in_table {
            line.split("  ").map(word).collect::<Vec<_>>().join("  ")
        } else if ["ok    ", "warn  ", "FAIL  ", "fixed "].iter().any(|mark| line.starts_with(mark))
        {
            first_word(line)
        } else {
            line.to_owned()
        }
    });
    lines.collect::<Vec<_>>().join("\n") + theirs
}

fn first_word(text: &str) -> String {
    let (first, rest) = text.split_at(text.find(' ').unwrap_or(text.len()));
    word(first) + rest
}

fn word(word: &str) -> String {
    let style = match word.trim() {
        "completed" | "online" | "ok" | "fixed" => GOOD,
        "waiting" | "cancelled" | "offline" | "warn" => WANTING,
        "failed" | "FAIL" => BAD,
        _ => return word.to_owned(),
    };
    format!("{style}{word}{style:#}")
}
