//! Edit mode for agents that have none: Scout allows the edits that stay inside the project.

use std::path::{Component, Path, PathBuf};

use crate::{
    harness::Launch,
    turn::{Approval, ApprovalKind, Permissions},
};

pub(super) struct FreeEdits {
    /// `None` in any other mode.
    project: Option<PathBuf>,
}

impl FreeEdits {
    pub(super) fn of(launch: &Launch) -> Self {
        let project = (launch.permissions == Permissions::Edit).then_some(&launch.cwd);
        Self { project: project.and_then(|cwd| cwd.canonicalize().ok()) }
    }

    /// Whether `approval`, which touches `paths`, can be allowed without asking.
    pub(super) fn cover<'a>(
        &self,
        approval: &Approval,
        paths: impl IntoIterator<Item = &'a Path>,
    ) -> bool {
        let Some(project) = &self.project else { return false };
        let mut paths = paths.into_iter().peekable();
        approval.kind == ApprovalKind::Edit
            && paths.peek().is_some()
            && paths.all(|path| is_inside(project, path).unwrap_or(false))
    }
}

/// Hidden files do not count: hooks and agents' settings live there, and editing them runs code.
fn is_inside(project: &Path, path: &Path) -> Option<bool> {
    // Agents expand these into other paths.
    let text = path.to_str()?;
    if text.starts_with(['~', '@']) || text.contains("://") {
        return None;
    }
    let path = project.join(path);
    let existing = path.ancestors().find(|ancestor| ancestor.symlink_metadata().is_ok())?;
    let real = existing.canonicalize().ok()?.join(path.strip_prefix(existing).ok()?);
    Some(real.strip_prefix(project).ok()?.components().all(|part| {
        matches!(part, Component::Normal(name) if !name.as_encoded_bytes().starts_with(b"."))
    }))
}

#[cfg(test)]
mod tests {
    use std::os::unix::fs::symlink;

    use super::*;

    #[test]
    fn only_plain_paths_in_the_project_are_free() {
        let (dir, elsewhere) = (tempfile::tempdir().unwrap(), tempfile::tempdir().unwrap());
        let project = dir.path().canonicalize().unwrap();
        symlink(elsewhere.path(), project.join("out")).unwrap();
        symlink(elsewhere.path().join("new"), project.join("dangling")).unwrap();
        let free = |path: &str| is_inside(&project, Path::new(path)) == Some(true);

        assert!(free("src/new.rs") && free(project.join("a").to_str().unwrap()));
        for path in ["../a", "new/../../a", "/etc/a", "out/a", "dangling", ".git/config", "~/a"] {
            assert!(!free(path), "{path}");
        }
    }
}
