//! Where extensions are kept: `extensions/VERB/N` for each generation, of which the highest counts.
//!
//! A generation is built apart and appears by one rename, so a run sees all of one or all of another.

use std::{
    fs::{self, DirBuilder, File},
    io,
    os::unix::fs::DirBuilderExt,
    path::{Path, PathBuf},
};

use scout_node::{Home, Refusal};

use super::{
    artifact::{self, failed},
    manifest::{self, Manifest},
};

/// Older ones stay for runs that still use them, and to go back to.
const KEPT_GENERATIONS: usize = 8;

pub(super) struct Shelf(PathBuf);

pub(super) struct Installed {
    pub(super) dir: PathBuf,
    pub(super) manifest: Manifest,
}

pub(super) fn is_verb(word: &str) -> bool {
    word.len() <= 40
        && word.starts_with(|c: char| c.is_ascii_lowercase())
        && word.chars().all(|c| c.is_ascii_lowercase() || c.is_ascii_digit() || c == '-')
}

impl Shelf {
    pub(super) fn of(home: &Home) -> Self {
        Self(home.dir().join("extensions"))
    }

    pub(super) fn verbs(&self) -> Vec<String> {
        let mut verbs: Vec<_> = names(&self.0).filter(|name| is_verb(name)).collect();
        verbs.sort();
        verbs
    }

    /// `None` if no extension ever had this verb, and an error if it cannot run.
    pub(super) fn find(&self, verb: &str) -> Option<Result<Installed, Refusal>> {
        let dir = self.newest(verb)?;
        let manifest = artifact::inspect_way_to(&dir).and_then(|()| Manifest::read(&dir));
        Some(manifest.map(|manifest| Installed { dir, manifest }))
    }

    /// The folder of an extension that has not been removed, whether or not it can run.
    pub(super) fn artifact(&self, verb: &str) -> Option<PathBuf> {
        self.newest(verb)
            .filter(|dir| !Manifest::read(dir).is_err_and(|why| why.code == "tombstoned"))
    }

    /// Held while anything changes.
    pub(super) fn lock(&self) -> Result<File, Refusal> {
        let lock = || {
            private_dir(&self.0)?;
            let file = File::open(&self.0)?;
            file.lock().map(|()| file)
        };
        lock().map_err(failed(&self.0))
    }

    pub(super) fn publish(&self, verb: &str, source: &Path) -> Result<Installed, Refusal> {
        let publish = || {
            artifact::inspect_way_to(&self.0)?;
            artifact::inspect_way_to(source)?;
            // A folder that is no extension is refused before any of it is copied.
            Manifest::read(source)?;
            self.add_generation(verb, KEPT_GENERATIONS, |draft| {
                artifact::copy(source, draft)?;
                Manifest::read(draft)
            })
        };
        let (dir, manifest) = publish().map_err(|why| {
            Refusal::new(&why.code, format!("cannot install {}: {}", source.display(), why.message))
                .next("correct that, then run the command again; nothing was changed")
        })?;
        Ok(Installed { dir, manifest })
    }

    /// Leaves only a marker, so that a script which still uses the verb is told why it has gone.
    pub(super) fn remove(&self, verb: &str) -> Result<(), Refusal> {
        let marker = format!("{{\"api\": {}, \"disabled\": true}}\n", manifest::API);
        let write = |draft: &Path| {
            let mut file = tempfile::NamedTempFile::new_in(draft)?;
            io::Write::write_all(&mut file, marker.as_bytes())?;
            file.persist(draft.join(manifest::FILE))?.sync_all()
        };
        self.add_generation(verb, 1, |draft| write(draft).map_err(failed(draft))).map(drop)
    }

    fn add_generation<T>(
        &self,
        verb: &str,
        kept: usize,
        fill: impl FnOnce(&Path) -> Result<T, Refusal>,
    ) -> Result<(PathBuf, T), Refusal> {
        let (draft, home) = (self.0.join(".draft"), self.0.join(verb));
        // An install that was killed leaves its draft.
        let _ = fs::remove_dir_all(&draft);
        private_dir(&draft).map_err(failed(&draft))?;
        let filled = fill(&draft).inspect_err(|_| drop(fs::remove_dir_all(&draft)))?;
        let earlier = self.generations(verb);
        let dir = home.join(earlier.last().map_or(1, |last| last.saturating_add(1)).to_string());
        let commit = || {
            private_dir(&home)?;
            fs::rename(&draft, &dir)?;
            File::open(&home)?.sync_all()?;
            let mut stale = earlier.iter().rev().skip(kept - 1);
            stale.try_for_each(|number| fs::remove_dir_all(home.join(number.to_string())))
        };
        commit().map_err(failed(&home))?;
        Ok((dir, filled))
    }

    fn newest(&self, verb: &str) -> Option<PathBuf> {
        let number = is_verb(verb).then(|| self.generations(verb))?.pop()?;
        Some(self.0.join(verb).join(number.to_string()))
    }

    fn generations(&self, verb: &str) -> Vec<u64> {
        let mut numbers: Vec<_> =
            names(&self.0.join(verb)).filter_map(|it| it.parse().ok()).collect();
        numbers.sort();
        numbers
    }
}

fn names(dir: &Path) -> impl Iterator<Item = String> + use<> {
    let entries = fs::read_dir(dir).into_iter().flatten().flatten();
    entries.filter_map(|entry| entry.file_name().into_string().ok())
}

fn private_dir(dir: &Path) -> io::Result<()> {
    DirBuilder::new().recursive(true).mode(0o700).create(dir)
}
