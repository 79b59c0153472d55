//! Runs git, so that no tree can make it run anything else.

use std::{
    env,
    ffi::{OsStr, OsString},
    io::{Read, Write},
    os::unix::ffi::{OsStrExt, OsStringExt},
    path::{Path, PathBuf},
    process::{Command, Stdio},
    thread,
};

use super::{Oid, Yard};
use crate::{Refusal, ledger::Result};

/// Over any repository's own settings.
const SETTINGS: [&str; 10] = [
    "core.hooksPath=/dev/null",
    "core.fsmonitor=false",
    "core.protectHFS=true",
    "core.protectNTFS=true",
    // It would put a file of Scout's in the user's repository.
    "core.splitIndex=false",
    "core.safecrlf=false",
    "core.compression=1",
    // A larger file is streamed, so memory does not grow with it.
    "core.bigFileThreshold=16m",
    "protocol.allow=never",
    "gc.auto=0",
];
const VARIABLES: [(&str, &str); 4] = [
    ("LC_ALL", "C"),
    ("GIT_OPTIONAL_LOCKS", "0"),
    ("GIT_NO_REPLACE_OBJECTS", "1"),
    ("GIT_NO_LAZY_FETCH", "1"),
];
/// Of git's variables, those that say how it is installed and not which repository to use.
const INHERITED: [&str; 4] =
    ["GIT_CONFIG_GLOBAL", "GIT_CONFIG_SYSTEM", "GIT_CONFIG_NOSYSTEM", "GIT_EXEC_PATH"];
const MAX_OUTPUT_BYTES: u64 = 256 << 20;
const MAX_COMPLAINT_BYTES: u64 = 600;

#[derive(Clone)]
pub(super) struct Git {
    program: PathBuf,
    dir: PathBuf,
    variables: Vec<(&'static str, OsString)>,
    settings: Vec<String>,
}

/// What git said, whether or not it succeeded.
pub(super) struct Said {
    pub code: Option<i32>,
    pub output: Vec<u8>,
    complaint: String,
}

impl Yard {
    /// Git in one of the user's checkouts, with the user's settings.
    pub(super) fn git_in(&self, root: &Path) -> Result<Git> {
        let program = which::which_in("git", Some(&self.path), "/").map_err(|_| {
            Refusal::new("git_missing", "git is not installed, and code travels with it")
                .next("install git 2.38 or later, then run `scout setup` to save your PATH")
        })?;
        let variables = vec![("PATH", self.path.clone().into())];
        Ok(Git { program, dir: root.to_owned(), variables, settings: Vec::new() })
    }

    /// Git in a repository of Scout's own. None of the user's settings is read, so no attribute
    /// in a tree finds a filter or a driver to name.
    pub(super) fn sealed_git(&self, dir: &Path, git_dir: &Path) -> Result<Git> {
        Ok(self
            .git_in(dir)?
            .with("GIT_DIR", git_dir)
            .with("GIT_CONFIG_GLOBAL", "/dev/null")
            .with("GIT_CONFIG_NOSYSTEM", "1")
            .set("core.attributesFile=/dev/null"))
    }
}

impl Git {
    pub(super) fn with(&self, name: &'static str, value: impl AsRef<OsStr>) -> Self {
        let mut git = self.clone();
        git.variables.push((name, value.as_ref().to_owned()));
        git
    }

    pub(super) fn set(mut self, setting: impl Into<String>) -> Self {
        self.settings.push(setting.into());
        self
    }

    /// Also reads objects from these folders.
    pub(super) fn borrowing(&self, objects: &[impl AsRef<Path>]) -> Self {
        let quoted = objects.iter().map(|dir| quote(dir.as_ref().as_os_str().as_bytes()));
        let list = quoted.collect::<Vec<_>>().join(&b':');
        self.with("GIT_ALTERNATE_OBJECT_DIRECTORIES", OsString::from_vec(list))
    }

    /// `words` is split at spaces. What may hold one goes in `more`.
    pub(super) fn command(&self, words: &str, more: &[&OsStr]) -> Command {
        let mut command = Command::new(&self.program);
        for (name, _) in env::vars_os() {
            if name.as_bytes().starts_with(b"GIT_") && INHERITED.iter().all(|kept| name != *kept) {
                command.env_remove(name);
            }
        }
        command.envs(VARIABLES).envs(self.variables.iter().cloned()).current_dir(&self.dir);
        let settings = SETTINGS.into_iter().chain(self.settings.iter().map(String::as_str));
        // Not with `-c`, which would end a key at the first `=` in it.
        for (n, (key, value)) in settings.filter_map(|it| it.rsplit_once('=')).enumerate() {
            command
                .env(format!("GIT_CONFIG_KEY_{n}"), key)
                .env(format!("GIT_CONFIG_VALUE_{n}"), value);
            command.env("GIT_CONFIG_COUNT", (n + 1).to_string());
        }
        command.args(words.split(' ')).args(more);
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
        command
    }

    pub(super) fn run(&self, words: &str) -> Result<Vec<u8>> {
        self.feed(words, b"")
    }

    pub(super) fn feed(&self, words: &str, input: &[u8]) -> Result<Vec<u8>> {
        finish(self.command(words, &[]), input)
    }

    /// For a command that prints one id.
    pub(super) fn oid(&self, words: &str, input: &[u8]) -> Result<Oid> {
        Oid::parse(&self.feed(words, input)?).ok_or_else(unreadable)
    }

    /// For a question that git answers with its exit code.
    pub(super) fn ask(&self, words: &str, input: &[u8]) -> Result<Said> {
        listen(self.command(words, &[]), input, MAX_OUTPUT_BYTES)
    }

    /// The ids of those of `names` that exist.
    pub(super) fn existing(&self, names: impl IntoIterator<Item = String>) -> Result<Vec<Oid>> {
        let input: String = names.into_iter().map(|name| name + "\n").collect();
        let found = self.feed("cat-file --batch-check=%(objectname)", input.as_bytes())?;
        Ok(lines(&found).filter_map(Oid::parse).collect())
    }
}

impl Said {
    pub(super) fn into_output(self) -> Result<Vec<u8>> {
        let full = ["No space left", "quota exceeded", "Out of diskspace"];
        let code = match self.code {
            Some(0) => return Ok(self.output),
            None => "git_killed",
            Some(_) if full.iter().any(|sign| self.complaint.contains(sign)) => "disk_full",
            Some(_) => "git_failed",
        };
        let words: Vec<_> = self.complaint.split_whitespace().collect();
        Err(Refusal::new(code, format!("git failed: {}", words.join(" "))))
    }
}

pub(super) fn finish(command: Command, input: &[u8]) -> Result<Vec<u8>> {
    whole(listen(command, input, MAX_OUTPUT_BYTES)?)
}

/// For a command that only warns of what it left out.
pub(super) fn finish_unless(command: Command, warning: &str) -> Result<Vec<u8>> {
    let said = listen(command, b"", MAX_OUTPUT_BYTES)?;
    match said.complaint.lines().find(|line| line.contains(warning)) {
        Some(line) => {
            Err(Refusal::new("unsupported_tree", format!("git cannot see it all ({line})"))
                .next("make that readable, or have git ignore it"))
        }
        None => whole(said),
    }
}

fn whole(said: Said) -> Result<Vec<u8>> {
    if said.output.len() as u64 > MAX_OUTPUT_BYTES {
        return Err(Refusal::new("too_large", "git lists more files than Scout takes")
            .next("have git ignore what is not needed"));
    }
    said.into_output()
}

/// Stops reading one byte past `limit`, which ends git.
pub(super) fn listen(mut command: Command, input: &[u8], limit: u64) -> Result<Said> {
    let mut child = command.spawn()?;
    let (stdin, stdout, stderr) = (child.stdin.take(), child.stdout.take(), child.stderr.take());
    let (mut output, mut complaint) = (Vec::new(), Vec::new());
    let read = thread::scope(|scope| {
        if let Some(mut stdin) = stdin.filter(|_| !input.is_empty()) {
            // If git stops reading, its exit code says why.
            scope.spawn(move || stdin.write_all(input));
        }
        if let Some(mut stderr) = stderr {
            let complaint = &mut complaint;
            scope.spawn(move || {
                (&mut stderr).take(MAX_COMPLAINT_BYTES).read_to_end(complaint)?;
                std::io::copy(&mut stderr, &mut std::io::sink())
            });
        }
        stdout.map_or(Ok(0), |stdout| stdout.take(limit + 1).read_to_end(&mut output))
    });
    let code = child.wait()?.code();
    read?;
    Ok(Said { code, output, complaint: text(&complaint) })
}

/// Runs two pieces of git work at once.
pub(super) fn both<A: Send, B>(
    one: impl FnOnce() -> Result<A> + Send,
    other: impl FnOnce() -> Result<B>,
) -> Result<(A, B)> {
    thread::scope(|scope| {
        let (one, other) = (scope.spawn(one), other());
        Ok((one.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))?, other?))
    })
}

/// In C's style, which git reads wherever a path could hold anything.
pub(super) fn quote(path: &[u8]) -> Vec<u8> {
    let mut quoted = vec![b'"'];
    for &byte in path {
        match byte {
            b'"' | b'\\' | ..b' ' => quoted.extend(format!("\\{byte:03o}").bytes()),
            _ => quoted.push(byte),
        }
    }
    quoted.push(b'"');
    quoted
}

pub(super) fn lines(output: &[u8]) -> impl Iterator<Item = &[u8]> {
    output.split(|byte| *byte == b'\n').filter(|line| !line.is_empty())
}

/// The items of a `-z` listing.
pub(super) fn items(output: &[u8]) -> impl Iterator<Item = &[u8]> {
    output.split(|byte| *byte == 0).filter(|item| !item.is_empty())
}

/// The input for `-z --stdin`.
pub(super) fn listing(paths: impl IntoIterator<Item = impl AsRef<[u8]>>) -> Vec<u8> {
    paths.into_iter().flat_map(|path| [path.as_ref(), b"\0"].concat()).collect()
}

/// `N` words, of which the last is the rest: a path, that may follow a tab.
pub(super) fn fields<const N: usize>(item: &[u8]) -> Result<[&[u8]; N]> {
    let words: Vec<_> = item.splitn(N, |byte| matches!(byte, b' ' | b'\t')).collect();
    words.try_into().map_err(|_| unreadable())
}

pub(super) fn path(bytes: &[u8]) -> &Path {
    OsStr::from_bytes(bytes).as_ref()
}

pub(super) fn text(bytes: &[u8]) -> String {
    String::from_utf8_lossy(bytes).into_owned()
}

pub(super) fn unreadable() -> Refusal {
    Refusal::new("git_failed", "git's answer cannot be read").next("install git 2.38 or later")
}
