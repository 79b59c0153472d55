//! A turn's live output on disk: numbered segments, of which only the newest are kept.
//!
//! A segment holds length-prefixed postcard items. A cursor is a segment's number in its high
//! half and an offset into that segment in its low half.

use std::{
    fs::{self, File},
    io::{self, Write},
    os::unix::fs::FileExt,
};

use super::spool::Spool;
use crate::{harness::text::clip, turn::Output};

/// Together these keep the last 6 to 8 MiB, which is more than anyone scrolls back through.
const SEGMENT_BYTES: usize = 2 << 20;
const KEPT_SEGMENTS: u64 = 4;
/// Longer text is split. Anything else is cut, being only a preview.
const MAX_PIECE_BYTES: usize = 32 << 10;
const MAX_ITEM_BYTES: usize = 3 * MAX_PIECE_BYTES;
const PREFIX_BYTES: usize = size_of::<u32>();

pub(super) struct Writer {
    spool: Spool,
    flight: String,
    next_segment: u64,
    /// The open segment and its length.
    segment: Option<(File, usize)>,
}

impl Writer {
    pub(super) fn new(spool: Spool, flight: String) -> Self {
        Self { spool, flight, next_segment: 0, segment: None }
    }

    pub(super) fn append(&mut self, output: Output) -> io::Result<()> {
        let cut = |text| clip(text, MAX_PIECE_BYTES);
        match output {
            Output::Text(text) => {
                let mut rest = text.as_str();
                while !rest.is_empty() {
                    let piece;
                    (piece, rest) = rest.split_at(rest.floor_char_boundary(MAX_PIECE_BYTES));
                    self.write(&Output::Text(piece.to_owned()))?;
                }
                Ok(())
            }
            Output::ToolCall { name, input } => {
                self.write(&Output::ToolCall { name: cut(name), input: cut(input) })
            }
            Output::ToolResult(text) => self.write(&Output::ToolResult(cut(text))),
            Output::Notice(text) => self.write(&Output::Notice(cut(text))),
        }
    }

    fn write(&mut self, output: &Output) -> io::Result<()> {
        let item = postcard::to_stdvec(output).map_err(io::Error::other)?;
        let framed = [&(item.len() as u32).to_le_bytes()[..], &item].concat();
        // After a failed write the segment stays closed, so a torn item is always the last.
        let (mut file, length) = match self.segment.take() {
            Some((file, length)) if length < SEGMENT_BYTES => (file, length),
            _ => (self.rotate()?, 0),
        };
        file.write_all(&framed)?;
        self.segment = Some((file, length + framed.len()));
        Ok(())
    }

    fn rotate(&mut self) -> io::Result<File> {
        let file = File::create(self.spool.segment(&self.flight, self.next_segment))?;
        let oldest = self.next_segment.checked_sub(KEPT_SEGMENTS);
        self.next_segment += 1;
        if let Some(oldest) = oldest {
            fs::remove_file(self.spool.segment(&self.flight, oldest))?;
        }
        Ok(file)
    }
}

pub(super) struct Reader {
    spool: Spool,
    flight: String,
    number: u64,
    offset: u64,
    file: Option<File>,
}

impl Reader {
    pub(super) fn new(spool: Spool, flight: String, cursor: u64) -> Self {
        Self { spool, flight, number: cursor >> 32, offset: cursor & 0xffff_ffff, file: None }
    }

    /// The next item and the cursor after it, or `None` if there is no more as yet.
    pub(super) fn read(&mut self) -> Option<(u64, Output)> {
        let output = loop {
            if let Some(output) = self.read_here() {
                break output;
            }
            let later = self.spool.segments(&self.flight).filter(|&it| it > self.number).min()?;
            // The writer may have added to this segment just before it began the next.
            if let Some(output) = self.read_here() {
                break output;
            }
            let skipped = self.file.take().is_none() || later > self.number + 1;
            (self.number, self.offset) = (later, 0);
            if skipped {
                break Output::Notice("earlier output is no longer kept".to_owned());
            }
        };
        Some((self.number << 32 | self.offset, output))
    }

    fn read_here(&mut self) -> Option<Output> {
        if self.file.is_none() {
            self.file = File::open(self.spool.segment(&self.flight, self.number)).ok();
        }
        let file = self.file.as_ref()?;
        let mut prefix = [0; PREFIX_BYTES];
        file.read_exact_at(&mut prefix, self.offset).ok()?;
        let length = Some(u32::from_le_bytes(prefix) as usize).filter(|&n| n <= MAX_ITEM_BYTES)?;
        let mut item = vec![0; length];
        file.read_exact_at(&mut item, self.offset + PREFIX_BYTES as u64).ok()?;
        let output = postcard::from_bytes(&item).ok()?;
        self.offset += (PREFIX_BYTES + length) as u64;
        Some(output)
    }
}

#[cfg(test)]
mod tests {
    use std::iter;

    use super::*;

    fn from(spool: &Spool, cursor: u64) -> Vec<(u64, Output)> {
        let mut reader = Reader::new(spool.clone(), "f".into(), cursor);
        iter::from_fn(|| reader.read()).collect()
    }

    #[test]
    fn a_flood_keeps_its_end_and_every_cursor_resumes() {
        let dir = tempfile::tempdir().unwrap();
        let spool = Spool::at(dir.path().into());
        let mut writer = Writer::new(spool.clone(), "f".into());
        writer.append(Output::Text("é".repeat(10 << 20))).unwrap();
        writer.append(Output::Notice("end".into())).unwrap();
        assert!(spool.bytes() < 9 << 20);

        let all = from(&spool, 0);
        assert!(matches!(&all[0].1, Output::Notice(text) if text.contains("no longer kept")));
        assert_eq!(all.last().unwrap().1, Output::Notice("end".into()));
        for pair in all.windows(2) {
            let mut resumed = Reader::new(spool.clone(), "f".into(), pair[0].0);
            assert_eq!(resumed.read().as_ref(), Some(&pair[1]));
        }
    }

    #[test]
    fn a_torn_tail_or_a_wild_cursor_ends_the_output() {
        let dir = tempfile::tempdir().unwrap();
        let spool = Spool::at(dir.path().into());
        let mut writer = Writer::new(spool.clone(), "f".into());
        writer.append(Output::Text("whole".into())).unwrap();
        writer.append(Output::Text("torn".into())).unwrap();
        let (file, length) = writer.segment.unwrap();
        file.set_len(length as u64 - 1).unwrap();
        assert_eq!(from(&spool, 0), [(11, Output::Text("whole".into()))]);
        assert_eq!((from(&spool, 5), from(&spool, u64::MAX)), (vec![], vec![]));
    }
}
