//! Transcripts that are files with a record on each line.

use std::{
    fs::File,
    io::{self, BufReader, Seek, SeekFrom},
    os::unix::fs::{FileExt, MetadataExt},
};

use super::{
    BATCH_BYTES, Batch, Format, Position, Transcript, claude, codex, content, digest, line, pi,
};

/// This much of the start, and of what was read last, must be unchanged for a file to go on.
const EDGE_BYTES: u64 = 1024;
const BUFFER_BYTES: usize = 64 << 10;

pub(super) fn read(of: &Transcript, position: &mut Position, raw: bool) -> io::Result<Batch> {
    let mut file = File::open(&of.path)?;
    let (length, mut batch) = (file.metadata()?.len(), Batch::default());
    let changed_in_place = position.stamp.is_some_and(|stamp| stamp != of.stamp)
        && (of.end, length) == (position.offset, position.offset);
    if position.offset > 0
        && (length < position.offset
            || changed_in_place
            || fingerprint(&file, position.offset)? != position.fingerprint)
    {
        (*position, batch.rewritten) = (Position::default(), true);
    }
    let start = file.seek(SeekFrom::Start(position.offset))?;
    let mut reader = BufReader::with_capacity(BUFFER_BYTES, &file);
    // What was added since it was found has another stamp, and is read when that is seen.
    while position.offset < of.end && !batch.more {
        let line = line::read(&mut reader)?;
        if !line.ended && line.record.is_none() {
            break;
        }
        position.offset += line.length;
        batch.more = position.offset - start >= BATCH_BYTES;
        let said = match &line.record {
            Some(record) => {
                position.at = content::time(&record["timestamp"]).unwrap_or(position.at);
                match of.root.format {
                    Format::Codex => codex::said(record, position),
                    Format::Pi => pi::said(record, position),
                    _ => claude::said(record, position),
                }
            }
            None if line.blank => continue,
            None => content::unreadable(line.length),
        };
        of.events(said, position, line.record.as_ref().filter(|_| raw), &mut batch);
    }
    position.fingerprint = fingerprint(&file, position.offset)?;
    position.stamp = (!batch.more).then_some(of.stamp);
    Ok(batch)
}

pub(super) fn position_at(of: &Transcript, offset: u64) -> io::Result<Position> {
    let file = File::open(&of.path)?;
    let (mut start, mut buffer) = (offset.min(of.end), vec![0; BUFFER_BYTES]);
    while start > 0 {
        let from = start.saturating_sub(BUFFER_BYTES as u64);
        let piece = &mut buffer[..(start - from) as usize];
        file.read_exact_at(piece, from)?;
        let newline = piece.iter().rposition(|byte| *byte == b'\n');
        start = from + newline.map_or(0, |at| at as u64 + 1);
        if newline.is_some() {
            break;
        }
    }
    // Only its first records say which session it is.
    let mut head = Position::default();
    read(&Transcript { end: start, ..of.clone() }, &mut head, false)?;
    Ok(Position { offset: start, fingerprint: fingerprint(&file, start)?, stamp: None, ..head })
}

fn fingerprint(file: &File, offset: u64) -> io::Result<u64> {
    let length = offset.min(EDGE_BYTES);
    let mut edges = vec![0; 2 * length as usize];
    let (first, last) = edges.split_at_mut(length as usize);
    file.read_exact_at(first, 0)?;
    file.read_exact_at(last, offset - length)?;
    Ok(digest((file.metadata()?.ino(), edges)))
}
