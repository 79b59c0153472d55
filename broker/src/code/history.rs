//! The part of a parcel that depends only on HEAD: its tree and the commits that travel. It is
//! made once for each HEAD, so an ask costs what its uncommitted changes cost.

use std::{collections::HashSet, fs};

use serde::{Deserialize, Serialize};

use super::{
    Oid, Yard,
    capture::{Import, place},
    depot::Depot,
    git::{self, both},
    replace,
    status::{Checkout, SUBMODULE},
};
use crate::{Refusal, ledger::Result};

/// The most unpushed commits that travel. A repository with no remote has nothing else.
pub(super) const MAX_COMMITS: u64 = 50;
/// The most that come home, counting those that were sent.
const MAX_RETURNED_COMMITS: u64 = 2_000;
const FARTHEST_LANDMARK: usize = 4096;
/// How the names of filters start that leave git with a pointer or ciphertext in place of a file.
const STAND_IN_FILTERS: [&str; 7] =
    ["lfs", "git-crypt", "crypt", "annex", "sops", "strongbox", "git-agecrypt"];

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct History {
    pub head: Option<Oid>,
    pub tree: Oid,
    pub upstream: Option<Oid>,
    /// The commits whose parents stayed behind.
    pub shallow: Vec<Oid>,
}

/// A parcel whose files are those of HEAD.
#[derive(Serialize, Deserialize)]
pub(super) struct Base {
    pub commit: Oid,
    pub history: History,
    pub landmarks: Vec<Oid>,
    /// The size of HEAD's files.
    pub bytes: u64,
}

pub(super) struct Tips<'a> {
    pub head: Option<&'a Oid>,
    pub upstream: Option<&'a Oid>,
}

impl Yard {
    /// The base of one of the user's checkouts. It refuses one that cannot travel whole.
    pub(super) fn base_to_send(&self, from: &Checkout, depot: &Depot, tips: Tips) -> Result<Base> {
        let name = |tip: Option<&Oid>| tip.map_or("none".into(), Oid::to_string);
        let note = depot.dir.join(format!("bases/{}-{}", name(tips.head), name(tips.upstream)));
        if let Some(base) = fs::read(&note).ok().and_then(|json| serde_json::from_slice(&json).ok())
        {
            return Ok(base);
        }
        let (mut commits, mut landmarks, mut bytes) = (Vec::new(), Vec::new(), 0);
        if let Some(head) = tips.head {
            let range = match tips.upstream {
                Some(upstream) => format!("{head}...{upstream}"),
                None => format!("-{MAX_COMMITS} {head} --not --remotes"),
            };
            let unfiltered = || refuse_filtered(&from.git);
            (bytes, ()) = both(|| self.weigh(from, head), unfiltered)?;
            let walk = from.git.run(&format!("rev-list --boundary {range}"))?;
            let walk = git::lines(&walk).map(|line| line.strip_prefix(b"-").unwrap_or(line));
            commits.extend(walk.filter_map(Oid::parse).chain([head.clone()]));
            commits.extend(tips.upstream.cloned());
            let line =
                from.git.run(&format!("rev-list --first-parent -{FARTHEST_LANDMARK} {head}"))?;
            let line: Vec<_> = git::lines(&line).filter_map(Oid::parse).collect();
            let is_mark = |at: &usize| (at + 1).is_power_of_two() || at + 1 == line.len();
            landmarks.extend((0..line.len()).filter(is_mark).map(|at| line[at].clone()));
        }
        let base = Base { landmarks, bytes, ..self.base(from, depot, tips, commits)? };
        replace(&note, &serde_json::to_vec(&base).map_err(std::io::Error::from)?)?;
        Ok(base)
    }

    /// The base of a worktree whose worker has moved HEAD.
    pub(super) fn base_to_return(
        &self,
        from: &Checkout,
        depot: &Depot,
        tips: Tips,
    ) -> Result<Base> {
        let input: String =
            tips.head.iter().chain(&tips.upstream).map(|t| format!("{t}\n")).collect();
        let walk = format!("rev-list -{MAX_RETURNED_COMMITS} --stdin");
        let walk = from.git.feed(&walk, input.as_bytes())?;
        let tops = tips.head.into_iter().chain(tips.upstream).cloned();
        let commits = git::lines(&walk).filter_map(Oid::parse).chain(tops).collect();
        self.base(from, depot, tips, commits)
    }

    fn base(
        &self,
        from: &Checkout,
        depot: &Depot,
        tips: Tips,
        mut commits: Vec<Oid>,
    ) -> Result<Base> {
        commits.sort();
        commits.dedup();
        let list: String = commits.iter().map(|commit| format!("{commit}\n")).collect();
        let scratch = self.scratch()?;
        let sources = [from.objects(), depot.objects()];
        // Outside the checkout, where a shallow clone's commits show the parents that they lack.
        let git = depot.git.with("GIT_OBJECT_DIRECTORY", scratch.path()).borrowing(&sources);
        let git = git.set("core.fsync=none");
        let (bodies, pack) = both(
            || git.feed("cat-file --batch", list.as_bytes()),
            || git.feed("pack-objects -q --stdout --window=0 --no-reuse-object", list.as_bytes()),
        )?;
        let (head, upstream) = (tips.head.cloned(), tips.upstream.cloned());
        let mut history =
            History { head, upstream, tree: depot.format.empty_tree(), shallow: Vec::new() };
        let mut import = Import::new(&[]);
        let travelling: HashSet<_> = commits.iter().collect();
        for (commit, body) in commits.iter().zip(contents(&bodies)?) {
            let headers = || body.split(|byte| *byte == b'\n').take_while(|line| !line.is_empty());
            let named = |key| headers().filter_map(move |line| Oid::parse(line.strip_prefix(key)?));
            let tree = named(&b"tree "[..]).next().ok_or_else(git::unreadable)?;
            if named(&b"parent "[..]).any(|parent| !travelling.contains(&parent)) {
                history.shallow.push(commit.clone());
            }
            if Some(commit) == tips.head {
                import.tree(&place("head"), &tree);
                import.tree(&place("work"), &tree);
                history.tree = tree;
            } else {
                import.tree(&place(&format!("history/{tree}")), &tree);
            }
        }
        import.file("commits", &pack);
        let (commit, _) = import.run(&git, "")?;
        depot.take(&commit, &[scratch.path(), &sources[0]]).map_err(incomplete)?;
        depot.remember(&[&commit])?;
        Ok(Base { commit, history, landmarks: Vec::new(), bytes: 0 })
    }

    fn weigh(&self, checkout: &Checkout, head: &Oid) -> Result<u64> {
        let format = "--format=%(objectmode)%x09%(objectsize)%x09%(path)";
        let mut bytes = 0;
        for item in git::items(
            &checkout.git.run(&format!("ls-tree -r -z {format} {head}")).map_err(incomplete)?,
        ) {
            let [mode, size, path] = git::fields(item)?;
            if mode == SUBMODULE.as_bytes() {
                return Err(nested(path));
            }
            bytes += git::text(size).parse().unwrap_or(0);
        }
        self.check_size("the committed tree", bytes).map(|()| bytes)
    }
}

/// The objects in the output of `cat-file --batch`.
pub(super) fn contents(mut output: &[u8]) -> Result<Vec<&[u8]>> {
    let mut found = Vec::new();
    while let Some(end) = output.iter().position(|byte| *byte == b'\n') {
        let Ok([_, _, size]) = git::fields(&output[..end]) else {
            let message = format!("a git object is gone ({})", git::text(&output[..end]));
            return Err(Refusal::new("code_lost", message));
        };
        let size: usize = git::text(size).parse().map_err(|_| git::unreadable())?;
        let (body, rest) = output[end + 1..].split_at_checked(size).ok_or_else(git::unreadable)?;
        found.push(body);
        output = rest.get(1..).unwrap_or_default();
    }
    Ok(found)
}

fn incomplete(refusal: Refusal) -> Refusal {
    refusal.next("a partial clone may lack files; `git fetch --refetch --no-filter` gets them")
}

pub(super) fn nested(path: &[u8]) -> Refusal {
    let path = git::text(path);
    let message = format!("{path} is a submodule or a repository of its own, which cannot travel");
    Refusal::new("unsupported_tree", message).next(
        "send it alone with --project, have git ignore it, or ask the other node's own checkout \
         with `scout ask --to NAME.node:NODE`",
    )
}

pub(super) fn refuse_filtered(git: &git::Git) -> Result<()> {
    let filtered = git.run("ls-files -z -- :(exclude,attr:!filter)")?;
    if filtered.is_empty() {
        return Ok(());
    }
    let attributes = git.feed("check-attr -z --stdin filter", &filtered)?;
    let fields: Vec<_> = attributes.split(|byte| *byte == 0).map(git::text).collect();
    let stands_in = |row: &&[String]| STAND_IN_FILTERS.iter().any(|it| row[2].starts_with(it));
    let Some([path, _, filter]) = fields.chunks_exact(3).find(stands_in) else { return Ok(()) };
    let message = format!(
        "{path} is kept behind the filter {filter}, and files in Git LFS, git-crypt and the like \
         cannot travel"
    );
    Err(Refusal::new("unsupported_tree", message)
        .next("ask the other node's own checkout with `scout ask --to NAME.node:NODE`"))
}
