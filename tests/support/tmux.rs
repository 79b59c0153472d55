//! A real terminal: tmux on a socket of the host's own.

use std::thread;

use super::{Host, Run, wait_for};

pub(crate) struct Tmux<'a>(&'a Host);

impl<'a> Tmux<'a> {
    /// Runs a shell command in `dir`.
    pub(crate) fn start(host: &'a Host, size: (u16, u16), dir: &str, command: &str) -> Self {
        let (terminal, [x, y]) = (Self(host), [size.0, size.1].map(|cells| cells.to_string()));
        terminal.run(&["new-session", "-d", "-x", &x, "-y", &y, "-c", dir, command]).ok();
        terminal
    }

    pub(crate) fn screen(&self) -> String {
        self.run(&["capture-pane", "-p"]).ok()
    }

    /// The screen, once it holds all of `texts`.
    #[track_caller]
    pub(crate) fn shows(&self, texts: &[&str]) -> String {
        wait_for(&format!("the terminal shows {texts:?}"), || {
            Some(self.screen()).filter(|screen| texts.iter().all(|text| screen.contains(text)))
        })
    }

    /// Each is a key's name, such as `Enter`, or else text.
    pub(crate) fn press(&self, keys: &[&str]) {
        self.run(&[&["send-keys"], keys].concat()).ok();
    }

    pub(crate) fn paste(&self, text: &str) {
        self.run(&["set-buffer", text]).ok();
        self.run(&["paste-buffer", "-p"]).ok();
    }

    pub(crate) fn run(&self, args: &[&str]) -> Run {
        let mut tmux = self.0.program("tmux");
        tmux.env("LANG", "C.UTF-8").env("SHELL", "/bin/sh").arg("-S").arg(self.0.path("tmux"));
        tmux.args(args).output().unwrap().into()
    }
}

impl Drop for Tmux<'_> {
    fn drop(&mut self) {
        if thread::panicking() {
            eprintln!("--- the terminal\n{}", self.run(&["capture-pane", "-p"]).stdout);
        }
        self.run(&["kill-server"]);
    }
}
