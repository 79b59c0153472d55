//! What `scout doctor` can find out without the node, which may be the thing that is broken.

use std::{
    fs::{self, Permissions},
    os::unix::fs::{MetadataExt, PermissionsExt},
    path::PathBuf,
};

use scout_broker::{
    Depth, StoreFile,
    code::{CodeFolder, size},
};

use crate::{Home, Refusal, api::Finding, config::Config, control, service::Service};

/// A store up to this size is read whole at every check, in a few hundredths of a second.
const SMALL_STORE_BYTES: u64 = 16 << 20;
/// Less cannot take the largest prompt with its answer.
const LEAST_FREE_BYTES: u64 = 128 << 20;
const LOW_FREE_BYTES: u64 = 1 << 30;
const FIX: &str = "run `scout doctor --fix`";

pub fn source_roots(config: &Config) -> Vec<Finding> {
    let fault = |root: &PathBuf| {
        let message = format!("cannot read the source root {root:?}: {}", root.read_dir().err()?);
        let cure = "mount it, or list the others with `scout config set node.source_roots DIR...`";
        Some(Finding::warning("source_root", message, cure))
    };
    config.broker.source_roots.iter().filter_map(fault).collect()
}

pub fn hooks(home: &Home, config: &Config) -> Vec<Finding> {
    let faults = config.hooks.iter().filter_map(|(name, hook)| {
        let program = hook.missing_program(&config.broker.path, home.dir())?;
        let cure = format!("run `scout config set hook.{name}.command PROGRAM ARGUMENT...`");
        Some(Finding::warning(
            "hook",
            format!("the hook {name} finds no program {program:?}"),
            cure,
        ))
    });
    faults.collect()
}

pub fn permissions(home: &Home) -> Finding {
    let user = rustix::process::geteuid().as_raw();
    let files = private_files(home);
    if let Some((path, _)) = files.iter().find(|(_, file)| file.uid() != user) {
        let message = format!("{} belongs to another user", path.display());
        let cure = "run `scout` as that user, or take the home back with `chown -R`";
        return Finding::failure("owner", message, cure);
    }
    let open = files.iter().filter(|(_, file)| file.mode() & 0o077 != 0);
    let open: Vec<_> = open.map(|(path, _)| path.display().to_string()).collect();
    match open.is_empty() {
        true => Finding::ok("permissions", "the home is private to you".into()),
        false => Finding::failure(
            "permissions",
            format!("open to other users: {}", open.join(", ")),
            FIX,
        ),
    }
}

pub fn make_private(home: &Home) -> Result<(), Refusal> {
    private_files(home).into_iter().try_for_each(|(path, file)| {
        fs::set_permissions(&path, Permissions::from_mode(file.mode() & 0o700))
            .map_err(|error| crate::home::file_error("protect", &path, error))
    })
}

/// `None` where no node has run yet.
pub fn store(home: &Home, in_depth: bool) -> Option<Finding> {
    let store = StoreFile::in_dir(&home.node_dir());
    let bytes = Some(store.bytes()).filter(|bytes| *bytes > 0)?;
    let (depth, verdict) = match in_depth || bytes <= SMALL_STORE_BYTES {
        true => (Depth::Whole, "is sound"),
        false => (Depth::Header, "opens; `scout doctor --detail` reads all of it"),
    };
    Some(match store.check(depth) {
        Ok(()) => Finding::ok("store", format!("the store ({}) {verdict}", size(bytes))),
        Err(refusal) if refusal.code == "store_too_new" => refusal.into(),
        Err(refusal) => {
            let cure = format!(
                "run `scout restore FILE`; with no backup, stop the node and move {}* away, which \
                 keeps your pairings",
                store.path().display()
            );
            Finding::failure("store", refusal.message, cure)
        }
    })
}

pub fn code(home: &Home, config: &Config) -> Vec<Finding> {
    let code = CodeFolder::in_dir(&home.node_dir());
    let git = match code.check_git(&config.broker.path) {
        Ok(version) => {
            let (bytes, worktrees) = (size(code.bytes()), code.worktrees());
            Finding::ok(
                "code",
                format!("git {version}; {bytes} of code kept; worktrees: {worktrees}"),
            )
        }
        Err(refusal) => Finding::warning("git", refusal.message, refusal.next.unwrap_or_default()),
    };
    let stranded = code.stranded().into_iter().map(|dir| {
        let message = format!("{} holds work that has not come home, so it is kept", dir.display());
        Finding::warning("worktree", message, "take what you need from it, then delete that folder")
    });
    [git].into_iter().chain(stranded).collect()
}

pub fn trust(home: &Home) -> Option<Finding> {
    let error = scout_pairing::check_trust(&home.node_dir()).err()?;
    Some(Finding::failure("trust", error.to_string(), "run `scout restore FILE`"))
}

pub fn disk(home: &Home) -> Option<Finding> {
    let disk = rustix::fs::statvfs(home.dir()).ok()?;
    let free = disk.f_bavail.saturating_mul(disk.f_frsize);
    let message = format!("{} free on the home's disk", size(free));
    let cure =
        "free some space; `scout prune --older-than 30d --dry-run` shows what Scout can give";
    Some(match free {
        ..LEAST_FREE_BYTES => Finding::failure("disk", format!("only {message}"), cure),
        LEAST_FREE_BYTES..LOW_FREE_BYTES => {
            Finding::warning("disk", format!("only {message}"), cure)
        }
        _ => Finding::ok("disk", message),
    })
}

/// A finding with the code `service_stale` is mended by installing the service again.
pub async fn service(home: &Home, wanted: bool) -> Finding {
    let Some(service) = Service::installed(home) else {
        let message = "there is no service, so nothing starts the node after a reboot";
        return match Service::of(home) {
            Ok(service) if wanted && service.check_manager().await.is_ok() => {
                Finding::warning("service_missing", message, "run `scout node install`")
            }
            _ => Finding::ok("service_none", message.into()),
        };
    };
    let name = &service.name;
    let stale = |what: &str| Finding::warning("service_stale", format!("{name} {what}"), FIX);
    if let Err(refusal) = service.check_manager().await {
        let message = format!("{name} is installed, but {refusal}");
        Finding::warning("service_unavailable", message, "run `scout doctor` in a login session")
    } else if !service.is_current() {
        stale("runs another copy of Scout, or was edited")
    } else if !service.is_enabled().await {
        stale("is disabled, so nothing starts the node after a reboot")
    } else if control::pid(home).is_some() && !service.runs_the_node().await {
        stale("is installed, but the node runs outside it")
    } else if let Some((message, cure)) = service.lingering_advice()
        && !service.outlives_login().await
    {
        Finding::warning("lingering", message, cure)
    } else {
        Finding::ok("service", format!("{name} starts the node, and again after a crash"))
    }
}

/// The folders that guard all else, and the files in `node`. The config is left out: it may be a
/// link into the user's dotfiles, and the home guards it.
fn private_files(home: &Home) -> Vec<(PathBuf, fs::Metadata)> {
    let inside = fs::read_dir(home.node_dir()).into_iter().flatten().flatten();
    let files = inside.filter(|entry| entry.file_type().is_ok_and(|kind| kind.is_file()));
    let folders = [home.dir().to_owned(), home.node_dir(), home.socket_dir(), home.socket()];
    let paths = folders.into_iter().chain(files.map(|entry| entry.path()));
    paths.filter_map(|path| fs::metadata(&path).ok().map(|file| (path, file))).collect()
}
