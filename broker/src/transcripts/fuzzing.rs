//! A transcript that is read while it is being written.

use std::{io::Write, sync::Arc};

use tempfile::NamedTempFile;

use super::{Format, Position, Root, Transcript, Variables};

/// The events that a reader gets who looks after each of `writes`, as JSON.
pub fn transcript(format: Format, writes: &[&[u8]]) -> std::io::Result<Vec<serde_json::Value>> {
    let (mut file, mut position) = (NamedTempFile::new()?, Position::default());
    let (path, mut events) = (file.path().to_owned(), Vec::new());
    let root = Arc::new(Root { format, path: path.clone(), env: Variables::new() });
    // Otherwise the file's name would stand for the session.
    position.session = Some("session".into());
    let mut transcript = Transcript { root, path, row: None, stamp: 0, modified: 1, end: 0 };
    for bytes in writes {
        file.write_all(bytes)?;
        transcript.end += bytes.len() as u64;
        transcript.stamp = transcript.end;
        let batch = transcript.read(&mut position, false)?;
        assert!(!batch.rewritten && position.offset <= transcript.end);
        events.extend(batch.events.iter().map(|event| serde_json::json!(event)));
    }
    Ok(events)
}
