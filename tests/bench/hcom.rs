//! hcom as a peer to time, with one agent, luna. Its commands run in the calling thread's namespace.

use std::{path::PathBuf, process::Command};

use crate::{
    measure::installed,
    support::{Host, Run},
};

pub(crate) struct Hcom<'a> {
    host: &'a Host,
    program: PathBuf,
}

impl<'a> Hcom<'a> {
    /// Call it outside the lab, from where the peers can be installed.
    pub(crate) fn start(host: &'a Host) -> Self {
        let program = installed("peers").join("bin/hcom");
        Run::from(host.program(&program).args(["start", "--as", "luna"]).output().unwrap()).ok();
        Self { host, program }
    }

    pub(crate) fn send(&self, text: &str) -> Command {
        self.command(&["send", "@luna", "--from", "bench", "--", text])
    }

    pub(crate) fn listen(&self) -> Command {
        self.command(&["listen", "--name", "luna"])
    }

    fn command(&self, args: &[&str]) -> Command {
        let mut command = self.host.program_here(&self.program);
        command.args(args);
        command
    }
}
