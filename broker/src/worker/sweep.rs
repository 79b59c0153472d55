//! Removing the folders of old sessions. The harness keeps the conversation, so only the replay
//! of their live output is lost.

use std::{cmp::Reverse, fs};

use super::{Shared, spool::Spool};

const KEPT_SESSIONS: usize = 128;
const KEPT_BYTES: u64 = 256 << 20;

pub(super) fn sweep(shared: &Shared) {
    let mut spools: Vec<_> = Spool::all(&shared.dir).collect();
    spools.sort_by_cached_key(|it| Reverse(it.dir().metadata().and_then(|it| it.modified()).ok()));
    let mut bytes = 0;
    for (newer, spool) in spools.iter().enumerate() {
        bytes += spool.bytes();
        if newer >= KEPT_SESSIONS || bytes > KEPT_BYTES {
            remove_if_unused(shared, spool);
        }
    }
}

pub(super) fn remove_if_unused(shared: &Shared, spool: &Spool) {
    // Held until the folder is gone, so that no turn can begin in it meanwhile.
    let driven = shared.driven.lock();
    let session = spool.session();
    let in_use = driven.iter().any(|it| it.is_live() && it.session == session)
        || spool.supervisor().is_some()
        || spool.open_turns().next().is_some();
    if !in_use && let Err(error) = fs::remove_dir_all(spool.dir()) {
        tracing::warn!(%error, session, "cannot remove an old session's folder");
    }
}

#[cfg(test)]
mod tests {
    use std::{fs::File, time::SystemTime};

    use super::*;
    use crate::worker::Workers;

    #[test]
    fn old_folders_go_unless_a_result_waits_in_them() {
        let root = tempfile::tempdir().unwrap();
        let folder = |session: &str| {
            let spool = Spool::of(root.path(), session);
            spool.create().unwrap();
            spool
        };
        let (waiting, old) = (folder("waiting"), folder("old"));
        waiting.start("flight").unwrap();
        for spool in [&waiting, &old] {
            File::open(spool.dir()).unwrap().set_modified(SystemTime::UNIX_EPOCH).unwrap();
        }
        for number in 0..KEPT_SESSIONS {
            folder(&number.to_string());
        }
        sweep(&Workers::new(root.path().into(), "scout".into()).0);
        assert!(waiting.is_open("flight") && !old.dir().exists());
        assert_eq!(Spool::all(root.path()).count(), KEPT_SESSIONS + 1);
    }
}
