//! What pruning, backups and `scout doctor` need of the folder for code.

use std::{
    collections::{BTreeSet, HashSet},
    fs, io,
    path::{Path, PathBuf},
    sync::Arc,
};

use super::{Oid, RepositoryId, Rules, Shared, Worktree, Yard, depot::sync, git, names, replace};
use crate::{Refusal, ledger::Result};

/// The first with `merge-tree --write-tree`.
const OLDEST_GIT: [u32; 2] = [2, 38];
/// A repack may take a file away between its listing and its linking.
const LINK_TRIES: usize = 5;

/// A node's folder for code, for a process other than the node.
pub struct CodeFolder(Yard);

impl CodeFolder {
    pub fn in_dir(node: &Path) -> Self {
        Self(Yard::new(Arc::new(Shared::new(node.join("code"))), String::new(), Rules::default()))
    }

    /// The version of the git on `path`, unless it is missing or too old.
    pub fn check_git(&self, path: &str) -> Result<String> {
        let yard = Yard { path: path.to_owned(), ..self.0.clone() };
        let said = git::text(&yard.git_in(Path::new("/"))?.run("version")?);
        let version = said.split_whitespace().nth(2).unwrap_or_default();
        let numbers: Vec<u32> = version.split('.').map_while(|part| part.parse().ok()).collect();
        if numbers[..] < OLDEST_GIT[..] {
            return Err(Refusal::new(
                "git_missing",
                format!("git {version} is too old for code to travel"),
            )
            .next("install git 2.38 or later, then run `scout setup` to save your PATH"));
        }
        Ok(version.to_owned())
    }

    /// The size of the depots.
    pub fn bytes(&self) -> u64 {
        self.0.repositories().iter().map(|id| bytes_in(&self.0.depot_dir(id))).sum()
    }

    pub fn worktrees(&self) -> usize {
        self.0.all_worktrees().count()
    }

    /// The worktrees that are never cleaned, since they hold work that has not come home.
    pub fn stranded(&self) -> Vec<PathBuf> {
        self.0.all_worktrees().filter(Worktree::is_stranded).map(|it| it.dir().to_owned()).collect()
    }

    /// Links every depot's lasting files into `copy`, while the node may run. Returns their paths
    /// from the node's folder.
    pub fn link_into(&self, copy: &Self) -> io::Result<Vec<String>> {
        let link_all = || {
            let files = self.files();
            for name in &files {
                let to = copy.file(name);
                fs::create_dir_all(to.parent().unwrap_or(&to))?;
                if !to.exists() {
                    fs::hard_link(self.file(name), to)?;
                }
            }
            Ok(files)
        };
        (1..LINK_TRIES).find_map(|_| link_all().ok()).map_or_else(link_all, Ok)
    }

    /// Adds what `other` has. An object's name says what it holds, so nothing is replaced.
    pub fn take_from(&self, other: &Self) -> io::Result<()> {
        let files = other.link_into(self)?;
        for id in other.0.repositories() {
            ["refs", "bases", "objects/pack"]
                .iter()
                .try_for_each(|it| fs::create_dir_all(self.0.depot_dir(&id).join(it)))?;
        }
        let folders: BTreeSet<_> =
            files.iter().flat_map(|name| Path::new(name).ancestors().skip(1)).collect();
        folders.iter().try_for_each(|dir| fs::File::open(self.file(dir))?.sync_all())
    }

    /// Whether `link_into` could have returned this path.
    pub fn is_depot_file(name: &str) -> bool {
        let is_id = |text: &str| Oid::try_from(text.to_owned()).is_ok();
        let parts: Vec<_> = name.split('/').collect();
        let ["code", repository, "depot", inside @ ..] = &parts[..] else { return false };
        RepositoryId::try_from(repository.to_string()).is_ok()
            && match inside {
                ["HEAD" | "config"] => true,
                ["objects", "pack", file] => {
                    let named = file.strip_prefix("pack-").and_then(|rest| rest.split_once('.'));
                    named.is_some_and(|(id, kind)| is_id(id) && matches!(kind, "pack" | "idx"))
                }
                ["objects", start, rest] => is_id(&format!("{start}{rest}")),
                _ => false,
            }
    }

    fn files(&self) -> Vec<String> {
        let mut files = Vec::new();
        for id in self.0.repositories() {
            let depot = format!("code/{}/depot", id.as_str());
            files.extend(["HEAD", "config"].map(|name| format!("{depot}/{name}")));
            // Packs come last, so that an object which moves into one meanwhile is still found.
            let folders: BTreeSet<_> = names(&self.file(format!("{depot}/objects"))).collect();
            for folder in folders.iter().map(|name| format!("{depot}/objects/{name}")) {
                files.extend(names(&self.file(&folder)).map(|name| format!("{folder}/{name}")));
            }
        }
        files.retain(|name| Self::is_depot_file(name));
        files
    }

    fn file(&self, name: impl AsRef<Path>) -> PathBuf {
        self.0.shared.dir.with_file_name("").join(name)
    }
}

impl Yard {
    /// Throws away what neither `roots` nor `worktrees` need, and returns its size. Nothing else
    /// may use the depot meanwhile.
    pub(crate) fn shrink(
        &self,
        id: &RepositoryId,
        roots: &HashSet<Oid>,
        worktrees: &[Worktree],
        dry_run: bool,
    ) -> Result<u64> {
        let dir = self.depot_dir(id);
        let Some(format) = roots.iter().next().map(Oid::format) else {
            let bytes = if worktrees.is_empty() { bytes_in(&dir) } else { 0 };
            if worktrees.is_empty() && !dry_run {
                fs::rename(self.repository_dir(id), self.scratch()?.path().join("old"))?;
            }
            return Ok(bytes);
        };
        let depot = self.depot(id, format)?;
        let here = depot.git.existing(roots.iter().map(Oid::to_string))?;
        let here: String = here.iter().map(|oid| format!("{oid}\n")).collect();
        let mut needed =
            depot.git.feed("rev-list --objects --no-object-names --stdin", here.as_bytes())?;
        for root in worktrees.iter().filter_map(Worktree::root) {
            // Git in a worktree does not store what it finds in the depot, whoever put it there.
            let used = "rev-list --objects --no-object-names --all --reflog --indexed-objects";
            needed.extend(self.checkout(&root)?.git.run(used)?);
        }
        let needed: HashSet<_> = git::lines(&needed).collect();
        let all = depot
            .git
            .run("cat-file --batch-all-objects --batch-check=%(objectname)\t%(objectsize:disk)")?;
        let (mut kept, mut freed) = (Vec::new(), 0);
        for line in git::lines(&all) {
            match git::fields(line)? {
                [oid, _] if needed.contains(oid) => kept.extend([oid, b"\n"].concat()),
                [_, size] => freed += git::text(size).parse().unwrap_or(1),
            }
        }
        if dry_run || freed == 0 {
            return Ok(freed);
        }
        let name = depot
            .git
            .oid("pack-objects -q --window=0 --delta-base-offset objects/pack/pack", &kept)?;
        depot.settle([])?;
        // What says that an object is here goes before the object does.
        let recent = depot.recent().into_iter().filter(|oid| roots.contains(oid));
        replace(
            &dir.join("recent"),
            recent.map(|oid| format!("{oid}\n")).collect::<String>().as_bytes(),
        )?;
        names(&dir.join("bases"))
            .try_for_each(|base| fs::remove_file(dir.join("bases").join(base)))?;
        ["recent", "bases", ""].iter().try_for_each(|name| sync(&dir.join(name)))?;
        for folder in names(&depot.objects()).filter(|folder| folder != "pack") {
            fs::remove_dir_all(depot.objects().join(folder))?;
        }
        let packs = depot.objects().join("pack");
        for old in names(&packs).filter(|file| !file.contains(name.as_str())) {
            fs::remove_file(packs.join(old))?;
        }
        Ok(freed)
    }
}

pub(crate) fn bytes_in(dir: &Path) -> u64 {
    let entries = fs::read_dir(dir).into_iter().flatten().flatten();
    let size = |entry: fs::DirEntry| match entry.metadata() {
        Ok(found) if found.is_dir() => bytes_in(&entry.path()),
        found => found.map_or(0, |file| file.len()),
    };
    entries.map(size).sum()
}
