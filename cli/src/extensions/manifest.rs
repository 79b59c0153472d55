//! `extension.json`. A refusal's code is the reason why the extension is unavailable.

use std::{
    fmt::Display,
    fs::File,
    io::{BufRead, BufReader, Read},
    os::unix::fs::PermissionsExt,
    path::{Component, Path, PathBuf},
};

use scout_node::Refusal;
use serde::Deserialize;

use super::artifact;
use crate::text_file;

pub(super) const FILE: &str = "extension.json";
pub(super) const API: u64 = 1;
pub(super) const MAX_WORDS: usize = 256;
const MAX_WORD_CHARS: usize = 128;
const MAX_MANIFEST_BYTES: usize = 16 << 10;
const MAX_DOCS_BYTES: usize = 64 << 10;
/// As much of a `#!` line as a kernel reads.
const FIRST_LINE_BYTES: u64 = 512;

#[derive(Deserialize)]
pub(super) struct Manifest {
    api: u64,
    pub(super) command: Option<PathBuf>,
    pub(super) version: Option<String>,
    pub(super) summary: Option<String>,
    docs: Option<PathBuf>,
    pub(super) completion: Option<Vec<String>>,
    pub(super) complete: Option<PathBuf>,
    instance: Option<String>,
    #[serde(default)]
    disabled: bool,
}

impl Manifest {
    /// The manifest in `dir`, if it and the files that it names are fit to run.
    pub(super) fn read(dir: &Path) -> Result<Self, Refusal> {
        let text = read_text(dir, FILE.as_ref(), MAX_MANIFEST_BYTES)?;
        let manifest: Self = serde_json::from_str(&text)
            .map_err(|error| corrupt(format_args!("{FILE}: {error}")))?;
        if manifest.disabled {
            return Err(Refusal::new("tombstoned", "it was removed, or is marked as disabled"));
        }
        if manifest.api != API {
            let message =
                format!("it needs extension API {}, and this Scout has {API}", manifest.api);
            return Err(Refusal::new("incompatible", message));
        }
        if let Some(instance) = manifest.instance.as_ref().filter(|name| *name != "default") {
            let message =
                format!("it is bound to the instance {instance}, and this one is default");
            return Err(Refusal::new("wrong_instance", message));
        }
        manifest.check(dir).map(|()| manifest)
    }

    pub(super) fn read_docs(&self, dir: &Path) -> Result<Option<String>, Refusal> {
        self.docs.as_ref().map(|docs| read_text(dir, docs, MAX_DOCS_BYTES)).transpose()
    }

    fn check(&self, dir: &Path) -> Result<(), Refusal> {
        let command = self.command.as_ref().ok_or_else(|| corrupt("it has no `command`"))?;
        for program in [command].into_iter().chain(&self.complete) {
            if let Some(fault) = cannot_run(&file_in(dir, program)?) {
                return Err(corrupt(format_args!("{} {fault}", program.display())));
            }
        }
        if self.version.as_ref().is_none_or(|version| semver::Version::parse(version).is_err()) {
            return Err(corrupt("its `version` must be like 1.0.0"));
        }
        if self.summary.as_ref().is_some_and(|summary| summary.trim().contains('\n')) {
            return Err(corrupt("its `summary` must be one line"));
        }
        let words = self.completion.as_deref().unwrap_or_default();
        let fits = |word: &String| (1..=MAX_WORD_CHARS).contains(&word.chars().count());
        if words.len() > MAX_WORDS || !words.iter().all(fits) {
            return Err(corrupt(format_args!(
                "`completion` takes up to {MAX_WORDS} words of 1 to {MAX_WORD_CHARS} characters"
            )));
        }
        if self.completion.is_some() && self.complete.is_some() {
            return Err(corrupt("it has both `completion` and `complete`"));
        }
        self.read_docs(dir).map(drop)
    }
}

fn cannot_run(program: &Path) -> Option<&'static str> {
    if !program.metadata().is_ok_and(|it| it.permissions().mode() & 0o100 != 0) {
        return Some("is not executable");
    }
    let start = BufReader::new(File::open(program).ok()?.take(FIRST_LINE_BYTES));
    let line = start.split(b'\n').next()?.ok()?;
    if line.starts_with("\u{feff}".as_bytes()) {
        return Some("starts with a BOM, which hides its #! line; save it as UTF-8 without one");
    }
    (line.starts_with(b"#!") && line.ends_with(b"\r"))
        .then_some("has CRLF line ends, which break its #! line; save it with LF")
}

fn read_text(dir: &Path, name: &Path, limit: usize) -> Result<String, Refusal> {
    let text = text_file::read(&file_in(dir, name)?, "scout extensions", limit);
    text.map_err(|why| corrupt(why.message))?
        .ok_or_else(|| corrupt(format_args!("{} is over {} KiB", name.display(), limit >> 10)))
}

/// A plain file that is inside `dir`, by a path that only the user can change.
fn file_in(dir: &Path, name: &Path) -> Result<PathBuf, Refusal> {
    let mut path = dir.to_owned();
    for part in name.components().filter(|part| *part != Component::CurDir) {
        let Component::Normal(part) = part else {
            return Err(artifact::refused(name, "is outside the extension's folder"));
        };
        path.push(part);
        artifact::inspect(&path)?;
    }
    match path.is_file() {
        true => Ok(path),
        false => Err(corrupt(format_args!("{} is not a file", name.display()))),
    }
}

fn corrupt(why: impl Display) -> Refusal {
    Refusal::new("corrupt", why.to_string())
}
