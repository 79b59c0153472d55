//! A line on stderr that shows that a wait is alive.

use std::{
    io::{self, Write},
    time::{Duration, Instant},
};

use rustix::{process::getpgrp, termios::tcgetpgrp};

const FRAMES: [char; 4] = ['|', '/', '-', '\\'];
/// Also how long a wait must last to be shown, so that a quick one does not flicker.
const FRAME_TIME: Duration = Duration::from_millis(150);
const ERASE: &str = "\r\x1b[K";

pub(crate) struct Spinner {
    /// `None` where it is not shown.
    since: Option<Instant>,
}

impl Spinner {
    pub(crate) fn new(wanted: bool) -> Self {
        Self { since: (wanted && super::paint::is_welcome(&io::stderr())).then(Instant::now) }
    }

    /// Turns until `work` is done, which must print nothing. `label` is a few words of our own,
    /// since a line that wraps cannot be erased.
    pub(crate) async fn during<T>(&self, label: &'static str, work: impl Future<Output = T>) -> T {
        let Some(since) = self.since else { return work.await };
        let mut line = Line { shown: false };
        tokio::pin!(work);
        loop {
            if let Ok(done) = tokio::time::timeout(FRAME_TIME, &mut work).await {
                return done;
            }
            let waited = since.elapsed();
            let frame = FRAMES[waited.div_duration_f32(FRAME_TIME) as usize % FRAMES.len()];
            let waited = humantime::format_duration(Duration::from_secs(waited.as_secs()));
            line.show(&format!("{frame} {label} {waited}"));
        }
    }
}

/// Erased when it is dropped.
struct Line {
    shown: bool,
}

impl Line {
    fn show(&mut self, text: &str) {
        // A job in the background would write over the shell's prompt.
        self.shown = tcgetpgrp(io::stderr()).is_ok_and(|group| group == getpgrp());
        if self.shown {
            let _ = io::stderr().write_all(format!("{ERASE}{text}").as_bytes());
        }
    }
}

impl Drop for Line {
    fn drop(&mut self) {
        if self.shown {
            let _ = io::stderr().write_all(ERASE.as_bytes());
        }
    }
}
