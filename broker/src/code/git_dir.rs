//! A worktree's `.git`: writing it, and telling whether its worker has left more in it.

use std::{fs, path::Path};

use super::{
    Oid,
    capture::State,
    depot::Depot,
    git, names,
    status::{Checkout, Status},
};
use crate::{Refusal, ledger::Result};

/// Added to the depot's own, which has what git found out about this file system. They win over
/// the user's settings when the worker runs git.
const SETTINGS: &str = "[core]\nbare = false\nhooksPath = /dev/null\nfsmonitor = false\n\
                        autocrlf = false\nexcludesFile = /dev/null\nattributesFile = /dev/null\n\
                        protectHFS = true\nprotectNTFS = true\n[gc]\nauto = 0\n\
                        [maintenance]\nauto = false\n";
/// Wins over the tree's own attributes, so they name no program.
pub(super) const ATTRIBUTES: &str = "* !filter !diff !merge\n";
/// What a git folder holds when no merge, rebase or the like is under way.
const AT_REST: &str = "HEAD ORIG_HEAD COMMIT_EDITMSG config index info logs objects refs shallow";

pub(super) fn is_at_rest(checkout: &Checkout) -> bool {
    names(&checkout.root.join(".git")).all(|name| AT_REST.split(' ').any(|it| it == name))
}

/// Whether the checkout has no refs but those that its parcel restores, and the ones whose
/// commits HEAD lacks.
pub(super) fn other_refs(
    checkout: &Checkout,
    status: &Status,
    was: &State,
) -> Result<(bool, Vec<Vec<u8>>)> {
    fn count_files(dir: &Path) -> usize {
        let inside = |name| dir.join(name);
        names(dir).map(inside).map(|it| if it.is_dir() { count_files(&it) } else { 1 }).sum()
    }
    let git_dir = checkout.root.join(".git");
    let branch = status.branch.as_ref().map(|name| format!("refs/heads/{name}"));
    let usual = branch.iter().chain(&was.upstream).filter(|name| git_dir.join(name).is_file());
    if usual.count() == count_files(&git_dir.join("refs")) && !git_dir.join("packed-refs").exists()
    {
        return Ok((true, Vec::new()));
    }
    let known = [&status.head, &was.history.head, &was.history.upstream].into_iter().flatten();
    let unmerged: String = known.map(|commit: &Oid| format!(" --no-merged={commit}")).collect();
    let list = format!("for-each-ref --format=%(refname){unmerged} refs/heads refs/stash");
    Ok((false, git::lines(&checkout.git.run(&list)?).map(<[u8]>::to_vec).collect()))
}

/// By hand, since `git init` and its like would be five processes more for every ask.
pub(super) fn write_git_dir(dir: &Path, depot: &Depot, state: &State) -> Result<()> {
    let write = |name: &str, content: &[u8]| {
        let file = dir.join(name);
        fs::create_dir_all(file.parent().unwrap_or(dir)).and_then(|()| fs::write(file, content))
    };
    let line = |oid: &Oid| format!("{oid}\n");
    let branch = state.branch.as_ref().map(|name| format!("refs/heads/{name}"));
    if let Some(name) = branch.iter().chain(&state.upstream).find(|name| !is_ref_name(name)) {
        return Err(Refusal::new("unsupported_tree", format!("{name:?} is no name for a branch")));
    }
    fs::create_dir_all(dir.join("refs"))?;
    let history = &state.history;
    for (name, tip) in [(&state.upstream, &history.upstream), (&branch, &history.head)] {
        if let Some((name, tip)) = name.as_ref().zip(tip.as_ref()) {
            write(name, line(tip).as_bytes())?;
        }
    }
    let head = branch.map(|name| format!("ref: {name}\n")).or(history.head.as_ref().map(line));
    write("HEAD", head.unwrap_or_default().as_bytes())?;
    let mut config = fs::read_to_string(depot.dir.join("config"))? + SETTINGS;
    if let Some((branch, upstream)) = state.branch.as_ref().zip(state.upstream.as_ref()) {
        let [branch, upstream] = [branch, upstream].map(|name| name.replace('"', "\\\""));
        config += &format!("[branch \"{branch}\"]\nremote = .\nmerge = \"{upstream}\"\n");
    }
    write("config", config.as_bytes())?;
    write("info/attributes", ATTRIBUTES.as_bytes())?;
    let objects = git::quote(depot.objects().as_os_str().as_encoded_bytes());
    write("objects/info/alternates", &[&objects[..], b"\n"].concat())?;
    if !history.shallow.is_empty() {
        write("shallow", history.shallow.iter().map(line).collect::<String>().as_bytes())?;
    }
    Ok(())
}

/// Enough of git's rules that a name stays a file under `refs` and a value in `config`.
fn is_ref_name(name: &str) -> bool {
    name.starts_with("refs/")
        && !name.contains(|c: char| c.is_control() || c == '\\')
        && name.split('/').all(|part| !part.is_empty() && !part.starts_with('.'))
}

#[cfg(test)]
mod tests {
    use super::is_ref_name;

    #[test]
    fn a_ref_from_another_node_cannot_name_another_file() {
        assert!(is_ref_name("refs/heads/fix/größe#2"));
        for name in ["config", "refs/heads/../../config", "refs//a", "refs/a\n[core]", "/refs/a"] {
            assert!(!is_ref_name(name), "{name}");
        }
    }
}
