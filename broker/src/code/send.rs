//! The snapshot of one of the user's checkouts: what goes, what stays, and what is refused.

use std::{
    os::unix::{ffi::OsStrExt, fs::MetadataExt},
    path::{Path, PathBuf},
};

use super::{
    Oid, RepositoryId, Snapshot, Source, Yard,
    capture::{Makings, State},
    git::{self, both},
    history::{MAX_COMMITS, Tips, nested, refuse_filtered},
    parcel::Format,
    secrets::looks_secret,
    status::{Checkout, SUBMODULE, Status},
};
use crate::{Refusal, ledger::Result, projects::checkouts};

/// Keeps a receipt readable.
const MAX_WITHHELD: usize = 200;

impl Yard {
    /// Takes the checkout around `folder` as it stands, and changes nothing in it.
    pub(crate) fn snapshot(
        &self,
        folder: &Path,
        include: &[PathBuf],
    ) -> Result<(Snapshot, Source)> {
        let checkout = self.checkout_around(folder)?;
        let upstream = || checkout.git.ask("rev-parse @{u} --symbolic-full-name @{u}", b"");
        let (upstream, status) = both(upstream, || checkout.status())?;
        let near =
            upstream.code == Some(0) && status.distance.is_some_and(|n| n <= 2 * MAX_COMMITS);
        let mut upstream = git::lines(&upstream.output).filter(|_| near);
        let (tip, upstream) =
            (upstream.next().and_then(Oid::parse), upstream.next().map(git::text));

        let changed_bytes = self.check_changes(&checkout, &status)?;
        let wanted = include.iter().map(|typed| included(&checkout, folder, typed));
        let wanted = wanted.collect::<Result<Vec<_>>>()?;
        let (secrets, mut untracked): (Vec<_>, Vec<_>) = (status.untracked.iter().cloned())
            .partition(|path| looks_secret(&checkout.root.join(git::path(path))));
        let (secrets, withheld): (Vec<_>, Vec<_>) = (secrets.into_iter())
            .partition(|path| wanted.iter().any(|wanted| git::path(path).starts_with(wanted)));
        untracked.extend(secrets.iter().cloned());

        let (id, format) = self.identify(&checkout, status.head.as_ref())?;
        let depot = self.depot(&id, format)?;
        let base = |upstream| {
            self.base_to_send(&checkout, &depot, Tips { head: status.head.as_ref(), upstream })
        };
        // A partial clone lacks the files of commits that it has only fetched.
        let base = base(tip.as_ref())
            .or_else(|refusal| if tip.is_some() { base(None) } else { Err(refusal) })?;
        let upstream = upstream.filter(|_| base.history.upstream.is_some());
        self.check_size("the tree", base.bytes + changed_bytes)?;
        let state = State {
            history: base.history,
            branch: status.branch.clone(),
            upstream,
            index: Vec::new(),
            intended: Vec::new(),
            secrets,
        };
        let (status, untracked, parents) = (&status, &untracked[..], &[&base.commit][..]);
        let makings = Makings { checkout: &checkout, status, untracked, parents, state };
        let (parcel, edits) = self.capture(&depot, makings, |read| {
            // Only the checkout's own index has what is staged, and the attributes that are new.
            let wider = status.entries.iter().any(|entry| entry.staged)
                || (status.entries.iter().map(|entry| &entry.path).chain(untracked))
                    .any(|path| path.ends_with(b".gitattributes"));
            [read].into_iter().chain(wider.then_some(&checkout.git)).try_for_each(refuse_filtered)
        })?;
        if let Some(path) = edits.rejected.first().map(|path| git::text(path)) {
            return Err(Refusal::new(
                "unsupported_tree",
                format!("git does not take the name {path}"),
            )
            .next("rename it, or have git ignore it"));
        }
        let subfolder = folder.strip_prefix(&checkout.root).unwrap_or(folder);
        let subfolder = subfolder.to_string_lossy().into_owned();
        if !subfolder.is_empty()
            && depot.git.existing([format!("{}:{subfolder}", parcel.files)])?.is_empty()
        {
            let message =
                format!("git ignores all of {}, so none of it would go", folder.display());
            return Err(Refusal::new("unsupported_tree", message)
                .next("run `git init` there to make it a repository of its own"));
        }
        let uncommitted = edits.files.len() as u64;
        let withheld = withheld.iter().take(MAX_WITHHELD).map(|path| git::text(path)).collect();
        Ok((
            Snapshot { parcel, subfolder, landmarks: base.landmarks, uncommitted },
            Source { root: checkout.root, withheld },
        ))
    }

    pub(super) fn checkout_around(&self, folder: &Path) -> Result<Checkout> {
        let Some(root) = folder.ancestors().find(|dir| dir.join(".git").exists()) else {
            let message = format!("{} is in no git repository", folder.display());
            return Err(Refusal::new("not_a_repository", message)
                .next("run `git init` there, which needs no commit, and list what must stay in .gitignore"));
        };
        // A damaged `.git` must not pass the question on to a repository further up.
        let ceiling = root.parent().unwrap_or(root);
        let git = self.git_in(root)?.with("GIT_CEILING_DIRECTORIES", ceiling);
        Ok(Checkout { root: root.to_owned(), git })
    }

    pub(super) fn identify(
        &self,
        checkout: &Checkout,
        head: Option<&Oid>,
    ) -> Result<(RepositoryId, Format)> {
        let dir = checkouts::common_dir(&checkout.root);
        let Some(head) = head else {
            let name = checkout.git.run("rev-parse --show-object-format")?;
            let format = if name.starts_with(b"sha256") { Format::Sha256 } else { Format::Sha1 };
            return Ok((RepositoryId::of(&[&name, dir.as_os_str().as_bytes()].concat()), format));
        };
        let key = (dir.join(head.format().name()), dir.metadata()?.ino());
        if let Some(id) = self.shared.identities.lock().get(&key) {
            return Ok((id.clone(), head.format()));
        }
        let first = checkout.git.run(&format!("rev-list --first-parent --max-parents=0 {head}"))?;
        let id = RepositoryId::of(first.trim_ascii());
        self.shared.identities.lock().insert(key, id.clone());
        Ok((id, head.format()))
    }

    /// Refuses, before any file is read, what cannot travel. Returns the size of the rest.
    fn check_changes(&self, checkout: &Checkout, status: &Status) -> Result<u64> {
        let linked = status.entries.iter().filter(|entry| {
            entry.index.iter().any(|(_, blob)| blob.mode == SUBMODULE)
                || entry.unstaged
                    && checkout.root.join(git::path(&entry.path)).join(".git").exists()
        });
        let repositories = status.untracked.iter().filter(|path| path.ends_with(b"/"));
        if let Some(path) = linked.map(|entry| &entry.path).chain(repositories).next() {
            return Err(nested(path));
        }
        let own = self.shared.dir.parent().and_then(|node| node.canonicalize().ok());
        let own = own.as_ref().and_then(|node| node.strip_prefix(&checkout.root).ok());
        if own.is_some_and(|own| status.untracked.iter().any(|it| git::path(it).starts_with(own))) {
            let root = checkout.root.display();
            return Err(Refusal::new(
                "unsupported_tree",
                format!("the repository in {root} holds Scout's own key"),
            )
            .next("run `git init` in the project to make it a repository of its own"));
        }
        self.check_weight(checkout, status)
    }

    pub(super) fn check_weight(&self, checkout: &Checkout, status: &Status) -> Result<u64> {
        let paths = status.entries.iter().map(|entry| &entry.path).chain(&status.untracked);
        let sizes: Vec<_> = paths.filter_map(|path| Some((checkout.size(path)?, path))).collect();
        let bytes = sizes.iter().map(|(size, _)| size).sum();
        let largest = sizes.iter().max().map(|(_, path)| git::text(path)).unwrap_or_default();
        let what = format!("the uncommitted work, of which {largest} is the largest file,");
        self.check_size(&what, bytes).map(|()| bytes)
    }
}

/// What `--include` names, from the top of the checkout.
fn included(checkout: &Checkout, folder: &Path, typed: &Path) -> Result<PathBuf> {
    let resolve = |from: &Path| {
        let path = from.join(typed);
        // Its last part may be a link, which travels as one.
        let real = match (path.symlink_metadata().ok()?.is_dir(), path.parent()) {
            (false, Some(parent)) => parent.canonicalize().ok()?.join(path.file_name()?),
            _ => path.canonicalize().ok()?,
        };
        Some(real.strip_prefix(&checkout.root).ok()?.to_owned())
    };
    let Some(path) = resolve(folder).or_else(|| resolve(&checkout.root)) else {
        let message = format!("--include names {}, which is not in the project", typed.display());
        return Err(
            Refusal::new("invalid_request", message).next("`git status` lists the new files")
        );
    };
    let name = git::listing([Path::new(".").join(&path).as_os_str().as_bytes()]);
    if checkout.git.ask("check-ignore -z --stdin", &name)?.code == Some(0) {
        let message = format!("git ignores {}, and ignored files never leave", path.display());
        return Err(
            Refusal::new("invalid_request", message).next("run `scout ask` without that --include")
        );
    }
    Ok(path)
}
