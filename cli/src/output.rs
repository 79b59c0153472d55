//! Everything that reaches the terminal goes through here, so that text stays text.

mod paint;
mod spinner;

use std::{
    borrow::Cow,
    io::{self, Write},
    process::{self, ExitCode},
};

use comfy_table::Table;
use scout_node::Refusal;
use serde::Serialize;
pub(crate) use spinner::Spinner;

/// A result, on stdout, ending in a newline.
pub(crate) fn text(text: &str) {
    // In one write, so that a reader is woken once, with all of it.
    let end = if text.is_empty() || text.ends_with('\n') { "" } else { "\n" };
    write(&(harmless(text) + end));
}

/// Like [`text`], for lines of our own. At a terminal their states are in colour.
pub(crate) fn report(lines: &str) {
    if lines.is_empty() || !paint::is_welcome(&io::stdout()) {
        return text(lines);
    }
    write(&(paint::report(&harmless(lines.strip_suffix('\n').unwrap_or(lines))) + "\n"));
}

/// Replaces what the terminal shows.
pub(crate) fn screen(content: &str) {
    write("\x1b[H\x1b[J");
    report(content);
}

/// A picture made of block characters, in fixed colours that no theme changes.
pub(crate) fn black_on_white(picture: &str) {
    let line = |line| format!("\x1b[38;5;16;48;5;231m{}\x1b[0m\n", harmless(line));
    write(&picture.lines().map(line).collect::<String>());
}

/// A line on stdout, for a caller that must clean up if it cannot be written.
pub(crate) fn try_line(text: &str) -> io::Result<()> {
    writeln!(io::stdout(), "{}", harmless(text))
}

/// Part of a stream, on stdout.
pub(crate) fn fragment(text: &str) {
    write(&harmless(text));
}

/// Progress or advice, on stderr.
pub(crate) fn note(text: &str) {
    let mut line = harmless(text) + "\n";
    if paint::is_welcome(&io::stderr()) {
        line = paint::note(&line).into();
    }
    let _ = io::stderr().write_all(line.as_bytes());
}

/// Each as one line on stderr.
pub(crate) fn warnings(all: impl IntoIterator<Item = impl AsRef<str>>) {
    all.into_iter().for_each(|warning| note(&format!("warning: {}", one_line(warning.as_ref()))));
}

/// Replaces the last line on stderr, if that is a terminal.
pub(crate) fn status_line(text: &str) {
    if io::IsTerminal::is_terminal(&io::stderr()) {
        let _ = io::stderr().write_all(format!("\r{}\x1b[K", one_line(text)).as_bytes());
    }
}

/// On stderr, with the cursor left after it.
pub(crate) fn prompt(text: &str) {
    let _ = io::stderr().write_all(harmless(text).as_bytes());
}

pub(crate) fn json(value: &impl Serialize) {
    write_json(serde_json::to_string_pretty(value));
}

/// One object of a stream.
pub(crate) fn json_line(value: &impl Serialize) {
    write_json(serde_json::to_string(value));
}

/// Prints an error and gives the exit code for it.
pub(crate) fn refusal(refusal: &Refusal) -> ExitCode {
    note(&format!("error: {}", refusal.message));
    for candidate in &refusal.candidates {
        note(&format!("  {candidate}"));
    }
    if let Some(next) = &refusal.next {
        note(&format!("next: {next}"));
    }
    ExitCode::from(if refusal.code == "usage" { 2 } else { 1 })
}

/// Aligned columns with no borders. Each cell is kept to one line.
pub(crate) fn table(
    header: impl IntoIterator<Item = impl ToString>,
    rows: impl IntoIterator<Item = impl IntoIterator<Item = String>>,
) -> String {
    let mut table = Table::new();
    table
        .load_style(comfy_table::presets::NOTHING)
        .set_header(Vec::from_iter(header.into_iter().map(|cell| cell.to_string())));
    table.add_rows(
        rows.into_iter().map(|row| Vec::from_iter(row.into_iter().map(|cell| one_line(&cell)))),
    );
    for column in table.column_iter_mut() {
        column.set_padding((0, 2));
    }
    table.trim_fmt()
}

/// For another's text inside a line of ours, where a line break could forge the next line.
pub(crate) fn one_line(text: &str) -> String {
    harmless(text).replace(['\n', '\r', '\t'], " ")
}

/// "1 project" or "2 projects".
pub(crate) fn count(number: usize, noun: &str) -> String {
    format!("{number} {noun}{}", if number == 1 { "" } else { "s" })
}

/// Spells out whatever a terminal would obey, or that would make text read in another order.
fn harmless(text: &str) -> Cow<'_, str> {
    escape(text, |c| c.escape_default().collect())
}

fn escape(text: &str, spell: impl Fn(char) -> String) -> Cow<'_, str> {
    let obeyed = |c: char| {
        c.is_control() && !matches!(c, '\n' | '\t')
            || matches!(c, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
    };
    let (mut safe, mut copied) = (String::new(), 0);
    for (at, found) in text.match_indices(obeyed) {
        if !text[at..].starts_with("\r\n") {
            safe.push_str(&text[copied..at]);
            safe.extend(found.chars().map(&spell));
            copied = at + found.len();
        }
    }
    if copied == 0 { text.into() } else { (safe + &text[copied..]).into() }
}

fn write_json(json: serde_json::Result<String>) {
    match json {
        Ok(json) => write(&escape(&(json + "\n"), |c| format!("\\u{:04x}", u32::from(c)))),
        Err(error) => quit(&error),
    }
}

fn write(text: &str) {
    bytes(text.as_bytes());
}

/// The exact bytes, for a stdout that is no terminal.
pub(crate) fn bytes(bytes: &[u8]) {
    let mut stdout = io::stdout().lock();
    match stdout.write_all(bytes).and_then(|()| stdout.flush()) {
        Ok(()) => {}
        // The reader has what it wanted. The code is the one that SIGPIPE would give.
        Err(error) if error.kind() == io::ErrorKind::BrokenPipe => process::exit(141),
        Err(error) => quit(&error),
    }
}

fn quit(error: &dyn std::error::Error) -> ! {
    note(&format!("error: cannot write the output: {error}"));
    process::exit(1)
}
