//! What a command printed.

use std::{
    fs::{self, File},
    process::{Child, Command, Output},
};

use serde_json::Value;
use tempfile::NamedTempFile;

use super::{wait_for, wait_until};

#[derive(Debug)]
pub(crate) struct Run {
    pub(crate) code: Option<i32>,
    pub(crate) stdout: String,
    pub(crate) stderr: String,
}

impl From<Output> for Run {
    fn from(output: Output) -> Self {
        Self {
            code: output.status.code(),
            stdout: String::from_utf8(output.stdout).unwrap(),
            stderr: String::from_utf8(output.stderr).unwrap(),
        }
    }
}

impl Run {
    /// The stdout of a command that must have worked.
    #[track_caller]
    pub(crate) fn ok(self) -> String {
        assert_eq!(self.code, Some(0), "{self:#?}");
        self.stdout
    }

    #[track_caller]
    pub(crate) fn json(self) -> Value {
        serde_json::from_str(&self.ok()).unwrap()
    }

    /// Asserts one error, exit code 1, and each of `words` in what the user is told.
    #[track_caller]
    pub(crate) fn fails_with(self, words: &[&str]) -> Self {
        assert_eq!(self.code, Some(1), "{self:#?}");
        let errors = self.stderr.lines().filter(|line| line.starts_with("error: ")).count();
        assert_eq!(errors, 1, "{self:#?}");
        for word in words {
            assert!(self.stderr.contains(word), "no {word:?} in {self:#?}");
        }
        self
    }
}

/// A command that runs while the test goes on. It is killed when dropped.
pub(crate) struct Background {
    child: Child,
    stdout: NamedTempFile,
    stderr: NamedTempFile,
}

impl Background {
    pub(crate) fn start(mut command: Command) -> Self {
        let (stdout, stderr) = (NamedTempFile::new().unwrap(), NamedTempFile::new().unwrap());
        let file = |file: &NamedTempFile| File::create(file.path()).unwrap();
        let child = command.stdout(file(&stdout)).stderr(file(&stderr)).spawn().unwrap();
        Self { child, stdout, stderr }
    }

    pub(crate) fn pid(&self) -> u64 {
        self.child.id().into()
    }

    /// What it has printed so far.
    pub(crate) fn printed(&self) -> Run {
        let read = |file| String::from_utf8_lossy(&fs::read(file).unwrap()).into_owned();
        Run { code: None, stdout: read(&self.stdout), stderr: read(&self.stderr) }
    }

    #[track_caller]
    pub(crate) fn wait_for_text(&self, text: &str) {
        wait_until(&format!("the command prints {text:?}"), || {
            let printed = self.printed();
            printed.stdout.contains(text) || printed.stderr.contains(text)
        });
    }

    #[track_caller]
    pub(crate) fn finish(mut self) -> Run {
        let status = wait_for("the command ends", || self.child.try_wait().unwrap());
        Run { code: status.code(), ..self.printed() }
    }
}

impl Drop for Background {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}
