//! Asks the person at the terminal.

use std::{
    io::{self, IsTerminal, Write},
    time::Duration,
};

use rustix::{
    event::{PollFd, PollFlags, Timespec, poll},
    process::getpgrp,
    termios::{QueueSelector, tcflush, tcgetpgrp},
};
use scout_broker::{
    Transfer,
    code::size,
    turn::{Approval, ApprovalKind, Decision},
};

use crate::output;

/// A blocked read could not be taken back when the request is settled elsewhere, so we look.
const KEY_CHECK: Duration = Duration::from_millis(30);

/// Whether somebody can answer: a job in the background would be stopped for reading.
pub(crate) fn is_attended() -> bool {
    io::stderr().is_terminal() && tcgetpgrp(io::stdin()).is_ok_and(|group| group == getpgrp())
}

/// `None` when the input has ended, which leaves the request open.
pub(crate) async fn decide(request: Approval) -> Option<Decision> {
    forget_typed();
    let question = request.kind == ApprovalKind::Question;
    loop {
        output::prompt(if question { "Your answer: " } else { "Allow? [y/n] " });
        let line = read_line().await?;
        match line.trim().to_lowercase().as_str() {
            "" => {}
            _ if question => return Some(Decision::Answer(chosen(line.trim(), &request.options))),
            "y" | "yes" => return Some(Decision::Allow),
            "n" | "no" => return Some(Decision::Deny),
            _ => {}
        }
    }
}

/// An option's number stands for it, unless that number is an option itself.
pub(crate) fn chosen(typed: &str, options: &[String]) -> String {
    let numbered = typed.parse::<usize>().ok().and_then(|n| options.get(n.checked_sub(1)?));
    let literal = options.iter().any(|option| option == typed);
    numbered.filter(|_| !literal).map_or(typed, String::as_str).to_owned()
}

/// Only a typed yes is one.
pub(crate) async fn confirm(question: &str) -> bool {
    output::prompt(&format!("{question} [y/N] "));
    read_line().await.is_some_and(|line| matches!(line.trim().to_lowercase().as_str(), "y" | "yes"))
}

/// How far code has travelled, on a line of stderr that is wiped when this is dropped.
pub(crate) struct Bar;

impl Bar {
    pub(crate) fn draw(Transfer { bytes, total }: Transfer) -> Option<Self> {
        const WIDTH: usize = 30;
        let mut stderr = Some(io::stderr()).filter(IsTerminal::is_terminal)?;
        let done = "#".repeat((bytes.min(total) as f64 / total as f64 * WIDTH as f64) as usize);
        write!(stderr, "\r[{done:WIDTH$}] {} of {}", size(bytes), size(total)).ok()?;
        Some(Self)
    }
}

impl Drop for Bar {
    fn drop(&mut self) {
        let _ = write!(io::stderr(), "\r\x1b[K");
    }
}

/// What was typed before a request was shown is no answer to it.
pub(crate) fn forget_typed() {
    let _ = tcflush(io::stdin(), QueueSelector::IFlush);
}

async fn read_line() -> Option<String> {
    let stdin = io::stdin();
    while poll(&mut [PollFd::new(&stdin, PollFlags::IN)], Some(&Timespec::default())).ok()? == 0 {
        tokio::time::sleep(KEY_CHECK).await;
    }
    let mut line = String::new();
    (stdin.read_line(&mut line).ok()? > 0).then_some(line)
}
