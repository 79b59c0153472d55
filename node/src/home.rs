//! Where a node keeps its files.

use std::{
    env,
    fmt::Display,
    fs::{self, DirBuilder},
    io,
    os::unix::fs::{DirBuilderExt, PermissionsExt},
    path::{self, Path, PathBuf},
};

use scout_mesh::private_file;
use scout_pairing::access::{Action, Principal};
use toml_edit::DocumentMut;

use crate::{Refusal, api, config::Config};

const BOM: &str = "\u{feff}";

#[derive(Clone, Debug)]
pub struct Home(PathBuf);

impl Home {
    /// `OPENSCOUT_HOME`, or `~/.openscout`.
    pub fn from_env() -> Result<Self, Refusal> {
        let set = env::var_os("OPENSCOUT_HOME").filter(|dir| !dir.is_empty());
        let dir = set.map_or_else(|| "~/.openscout".into(), PathBuf::from);
        let dir = expand_tilde(&dir).and_then(|dir| path::absolute(dir).ok()).ok_or_else(|| {
            Refusal::new("no_home", "cannot tell where your home folder is")
                .next("set HOME or OPENSCOUT_HOME")
        })?;
        Ok(Self(dir))
    }

    pub fn at(dir: PathBuf) -> Self {
        Self(dir)
    }

    pub fn dir(&self) -> &Path {
        &self.0
    }

    pub fn config_file(&self) -> PathBuf {
        self.0.join("config.toml")
    }

    /// The key, the trust records, the store and the workers' spools.
    pub fn node_dir(&self) -> PathBuf {
        self.0.join("node")
    }

    pub fn lock_file(&self) -> PathBuf {
        self.node_dir().join("node.lock")
    }

    pub fn log_file(&self) -> PathBuf {
        self.node_dir().join("node.log")
    }

    /// Where OpenScout's plugins look for it.
    pub fn socket(&self) -> PathBuf {
        self.socket_dir().join("broker.sock")
    }

    pub fn check_set_up(&self) -> Result<(), Refusal> {
        match self.config_file().try_exists() {
            Ok(true) => Ok(()),
            Ok(false) => Err(Refusal::new("not_set_up", "Scout is not set up on this machine")
                .next("run `scout setup --source-root DIR`")),
            Err(error) => Err(file_error("read", &self.config_file(), error)),
        }
    }

    /// The session of the worker that this process runs under. It is one only to the node that
    /// started it, not to a home that its own tests set up.
    pub fn worker(&self) -> Option<String> {
        let own_node = env::var_os("OPENSCOUT_WORKER_HOME")? == self.0;
        env::var("OPENSCOUT_WORKER").ok().filter(|_| own_node)
    }

    /// For commands that change the config without the API, and so without its table.
    pub fn refuse_worker(&self) -> Result<(), Refusal> {
        match self.worker() {
            Some(_) if !Principal::Worker.may(Action::Configure) => {
                Err(api::forbidden_to_workers())
            }
            _ => Ok(()),
        }
    }

    /// Makes the folders, private to the user.
    pub fn create(&self) -> Result<(), Refusal> {
        for dir in [self.0.clone(), self.node_dir(), self.socket_dir()] {
            let make = || {
                DirBuilder::new().recursive(true).mode(0o700).create(&dir)?;
                match fs::metadata(&dir)?.permissions().mode() & 0o077 {
                    0 => Ok(()),
                    _ => fs::set_permissions(&dir, fs::Permissions::from_mode(0o700)),
                }
            };
            make().map_err(|error: io::Error| file_error("create", &dir, error))?;
        }
        Ok(())
    }

    pub fn config(&self) -> Result<Config, Refusal> {
        Config::parse(&self.config_text()?, &self.config_file())
    }

    /// Changes the config and keeps its comments. Nothing is written unless the result is sound.
    pub fn edit_config(&self, edit: impl FnOnce(&mut DocumentMut)) -> Result<Config, Refusal> {
        self.rewrite_config(|mut document| {
            edit(&mut document);
            Ok(document.to_string())
        })
    }

    pub(crate) fn rewrite_config(
        &self,
        rewrite: impl FnOnce(DocumentMut) -> Result<String, Refusal>,
    ) -> Result<Config, Refusal> {
        // Two edits at once would lose one of them.
        let _lock = fs::File::open(&self.0).inspect(|folder| drop(folder.lock()));
        let file = self.config_file();
        let saved = self.saved_config()?;
        let before = plain(&saved);
        let after = rewrite(Config::document(&before, &file)?)?;
        let config = Config::parse(&after, &file)?;
        if after != before {
            self.create()?;
            // A config that is a link into the user's dotfiles stays one.
            let target = file.canonicalize().unwrap_or_else(|_| file.clone());
            private_file::write(&target, saved_like(&saved, &after).as_bytes())
                .map_err(|error| file_error("write", &file, error))?;
        }
        Ok(config)
    }

    pub(crate) fn config_text(&self) -> Result<String, Refusal> {
        self.saved_config().map(|saved| plain(&saved))
    }

    fn saved_config(&self) -> Result<String, Refusal> {
        match fs::read_to_string(self.config_file()) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(String::new()),
            Err(error) if error.kind() == io::ErrorKind::InvalidData => {
                Err(Config::broken(&self.config_file(), &"it is not saved as UTF-8"))
            }
            read => read.map_err(|error| file_error("read", &self.config_file(), error)),
        }
    }

    pub(crate) fn socket_dir(&self) -> PathBuf {
        self.0.join("control-plane/runtime")
    }
}

/// For paths that no shell has seen, as in a config file or after `=`.
pub fn expand_tilde(path: &Path) -> Option<PathBuf> {
    match path.strip_prefix("~") {
        Ok(rest) => env::home_dir().map(|home| home.join(rest)),
        Err(_) => Some(path.to_owned()),
    }
}

pub(crate) fn file_error(verb: &str, path: &Path, error: impl Display) -> Refusal {
    Refusal::new("home_unusable", format!("cannot {verb} {}: {error}", path.display()))
        .next("check its permissions and the free space, then run `scout setup`")
}

/// The same text as if it had been saved with neither a BOM nor CRLF.
fn plain(saved: &str) -> String {
    saved.trim_start_matches(BOM).replace("\r\n", "\n")
}

/// Plain `text` with the BOM and the line ends that `saved` has.
fn saved_like(saved: &str, text: &str) -> String {
    let is_crlf = 2 * saved.matches("\r\n").count() > saved.matches('\n').count();
    let start = if saved.starts_with(BOM) { BOM } else { "" };
    start.to_owned() + &text.replace('\n', if is_crlf { "\r\n" } else { "\n" })
}
