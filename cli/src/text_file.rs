//! Text that a user hands over in a file, or on stdin.

use std::{
    fs::File,
    io::{self, Read},
    path::Path,
};

use scout_node::Refusal;

/// Reads the file that `flag` names, or stdin for `-`. Past `limit` it stops reading, and gives
/// `None`.
pub(crate) fn read(file: &Path, flag: &str, limit: usize) -> Result<Option<String>, Refusal> {
    let unreadable = |why: &dyn std::fmt::Display| {
        Refusal::new("invalid_request", format!("cannot read {}: {why}", file.display()))
            .next(format!("give `{flag}` a UTF-8 text file"))
    };
    let source: Box<dyn Read> = match file.to_str() {
        Some("-") => Box::new(io::stdin()),
        _ => Box::new(File::open(file).map_err(|error| unreadable(&error))?),
    };
    let mut bytes = Vec::new();
    source.take(limit as u64 + 1).read_to_end(&mut bytes).map_err(|e| unreadable(&e))?;
    if bytes.len() > limit {
        return Ok(None);
    }
    let text = String::from_utf8(bytes).map_err(|_| unreadable(&"it is not UTF-8"))?;
    if text.contains('\0') {
        return Err(unreadable(&"it holds NUL bytes, so it is binary or UTF-16"));
    }
    let text = text.trim_start_matches('\u{feff}');
    // Where only some lines end in CRLF, as in a diff, that is content.
    let saved_with_crlf =
        text.split_inclusive('\n').all(|line| !line.ends_with('\n') || line.ends_with("\r\n"));
    Ok(Some(if saved_with_crlf { text.replace("\r\n", "\n") } else { text.to_owned() }))
}
