//! `config.toml`.

mod fault;
mod keys;

use std::{
    collections::BTreeMap,
    env,
    fmt::Display,
    num::{NonZeroU32, NonZeroUsize},
    path::{Path, PathBuf},
    str::FromStr,
    time::Duration,
};

use fault::Fault;
pub use keys::{Name, Setting};
use scout_broker::{
    Limits, Profile, Settings,
    address::normalise,
    code::Rules,
    harness::{self, HarnessConfig},
    refusal::suggestion,
    turn::Permissions,
};
use serde::{Deserialize, Deserializer, de::Error};
use toml_edit::DocumentMut;

use crate::{
    Refusal,
    gateway::{self, GatewayTable},
    home::expand_tilde,
    hooks::{Hook, HookTable},
};

const MAX_NAME_BYTES: usize = 63;
/// Long enough to read an answer and follow up, short enough to give the memory back.
const DEFAULT_IDLE: Duration = Duration::from_secs(10 * 60);
/// Outlasts a night with the laptop closed.
const DEFAULT_APPROVAL_TIMEOUT: Duration = Duration::from_secs(12 * 60 * 60);

/// A config that has passed every check.
#[derive(Clone)]
pub struct Config {
    pub name: String,
    /// Whether `scout setup` installs a service.
    pub service: bool,
    pub broker: Settings,
    pub mesh: scout_mesh::Settings,
    pub(crate) gateway: gateway::Settings,
    pub(crate) hooks: BTreeMap<String, Hook>,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct File {
    node: NodeTable,
    workers: WorkersTable,
    code: CodeTable,
    mesh: scout_mesh::Settings,
    gateway: GatewayTable,
    harness: BTreeMap<String, HarnessConfig>,
    profile: BTreeMap<String, Profile>,
    hook: BTreeMap<String, HookTable>,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct NodeTable {
    name: Option<String>,
    source_roots: Vec<PathBuf>,
    default_harness: Option<String>,
    path: Option<String>,
    service: Option<bool>,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct WorkersTable {
    #[serde(deserialize_with = "parsed")]
    max: Option<NonZeroUsize>,
    #[serde(deserialize_with = "parsed")]
    chain_depth: Option<NonZeroUsize>,
    #[serde(deserialize_with = "parsed")]
    chain_size: Option<NonZeroUsize>,
    #[serde(deserialize_with = "parsed")]
    max_permissions: Option<Permissions>,
    #[serde(deserialize_with = "parsed")]
    idle: Option<Span>,
    #[serde(deserialize_with = "parsed")]
    approval_timeout: Option<Span>,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct CodeTable {
    #[serde(deserialize_with = "parsed")]
    max_mib: Option<NonZeroU32>,
    #[serde(deserialize_with = "parsed")]
    keep_worktrees: Option<Span>,
    trust_harness_settings: bool,
}

impl CodeTable {
    fn rules(self) -> Rules {
        let usual = Rules::default();
        Rules {
            max_bytes: self.max_mib.map_or(usual.max_bytes, |mib| u64::from(mib.get()) << 20),
            keep_worktrees: self.keep_worktrees.map_or(usual.keep_worktrees, |span| span.0),
            trust_harness_settings: self.trust_harness_settings,
        }
    }
}

/// A length of time as people type it: `90` (seconds), `1.5`, `10m` or `2h 30m`.
#[derive(Clone, Copy, Debug)]
pub struct Span(pub Duration);

impl Config {
    pub(crate) fn parse(text: &str, file: &Path) -> Result<Self, Refusal> {
        Self::read(text).map_err(|Fault { line, why, .. }| {
            let line = line.map(|line| format!("line {line}: ")).unwrap_or_default();
            Self::broken(file, &format!("{line}{why}"))
        })
    }

    /// For editing. A fault is worded as when the file is read.
    pub(crate) fn document(text: &str, file: &Path) -> Result<DocumentMut, Refusal> {
        text.parse().map_err(|error| {
            Self::parse(text, file).err().unwrap_or_else(|| Self::broken(file, &error))
        })
    }

    fn read(text: &str) -> Result<Self, Fault> {
        let tables = toml_edit::de::from_str(text).map_err(|error| Fault::of(&error, text))?;
        Self::check(tables).map_err(|why| Fault { line: None, why, is_of_type: false })
    }

    pub(crate) fn broken(file: &Path, why: &dyn Display) -> Refusal {
        Refusal::new("config_broken", format!("{} is broken: {why}", file.display()))
            .next("mend that file; `scout doctor` checks it")
    }

    fn check(
        File { node, workers, code, mesh, gateway, harness, profile, hook }: File,
    ) -> Result<Self, String> {
        let harnesses = harness::catalog(&by_normal_name(harness)?).map_err(|e| e.to_string())?;
        let known_harness = |typed: &str, key: &str| {
            let name = normalise(typed);
            let hint = suggestion(&name, harnesses.keys().map(String::as_str));
            match harnesses.contains_key(&name) {
                true => Ok(name),
                false => Err(format!("{key} names no harness: {typed:?}{hint}")),
            }
        };
        let default_harness = node.default_harness.as_deref().unwrap_or("claude");
        let default_harness = known_harness(default_harness, "node.default_harness")?;
        let mut profiles = Profile::built_in();
        for (name, mut profile) in by_normal_name(profile)? {
            profile.harness = known_harness(&profile.harness, &format!("profile.{name}.harness"))?;
            profiles.insert(name, profile);
        }
        let source_roots = node.source_roots.iter().map(|root| {
            let full = expand_tilde(root).filter(|root| root.is_absolute());
            full.ok_or_else(|| format!("node.source_roots needs full paths, not {root:?}"))
        });
        let usual = Limits::default();
        let broker = Settings {
            source_roots: source_roots.collect::<Result<_, _>>()?,
            default_harness,
            harnesses,
            profiles,
            path: node.path.or_else(|| env::var("PATH").ok()).unwrap_or_default(),
            max_permissions: workers.max_permissions.unwrap_or(Permissions::Edit),
            idle: workers.idle.map_or(DEFAULT_IDLE, |span| span.0),
            approval_timeout: workers.approval_timeout.map_or(DEFAULT_APPROVAL_TIMEOUT, |s| s.0),
            code: code.rules(),
            limits: Limits {
                workers: workers.max.map_or(usual.workers, NonZeroUsize::get),
                chain_depth: workers.chain_depth.map_or(usual.chain_depth, NonZeroUsize::get),
                chain_size: workers.chain_size.map_or(usual.chain_size, NonZeroUsize::get),
                ..usual
            },
        };
        let name = node.name.map_or_else(|| Ok(host_name()), |name| node_name(&name));
        let name = name.map_err(|why| format!("node.name: {why}"))?;
        let hooks = by_normal_name(hook)?.into_iter().map(|(name, table)| {
            table.check().map_err(|why| format!("hook.{name}: {why}")).map(|hook| (name, hook))
        });
        let gateway = gateway.check(&mesh)?;
        Ok(Self {
            name,
            service: node.service.unwrap_or(true),
            broker,
            mesh,
            gateway,
            hooks: hooks.collect::<Result<_, _>>()?,
        })
    }
}

/// A node's name as addresses spell it.
pub fn node_name(typed: &str) -> Result<String, String> {
    let name = normalise(typed);
    match name.len() {
        1..=MAX_NAME_BYTES => Ok(name),
        _ => {
            Err(format!("a node's name needs 1 to {MAX_NAME_BYTES} letters a-z, digits or dashes"))
        }
    }
}

fn host_name() -> String {
    let system = rustix::system::uname();
    let host = system.nodename().to_string_lossy();
    node_name(host.split('.').next().unwrap_or_default()).unwrap_or_else(|_| "scout".into())
}

fn by_normal_name<T>(tables: BTreeMap<String, T>) -> Result<BTreeMap<String, T>, String> {
    let mut normal = BTreeMap::new();
    for (typed, table) in tables {
        let name = normalise(&typed);
        if name.is_empty() || normal.insert(name, table).is_some() {
            return Err(format!("the name {typed:?} is empty, or another table has it too"));
        }
    }
    Ok(normal)
}

/// Reads a string, or a number, with the same parser as the command line.
pub(crate) fn parsed<'de, D: Deserializer<'de>, T: FromStr<Err: Display>>(
    deserializer: D,
) -> Result<Option<T>, D::Error> {
    let text = match serde_json::Value::deserialize(deserializer)? {
        serde_json::Value::String(text) => text,
        other => other.to_string(),
    };
    text.parse().map(Some).map_err(D::Error::custom)
}

impl FromStr for Span {
    type Err = String;

    fn from_str(typed: &str) -> Result<Self, String> {
        /// Keeps every sum with a clock's reading far from overflow.
        const LONGEST: Duration = Duration::from_secs(366 * 24 * 60 * 60);
        let text = typed.trim().to_ascii_lowercase();
        let span = match text.parse() {
            Ok(seconds) => Duration::try_from_secs_f64(seconds).ok(),
            Err(_) => humantime::parse_duration(&text).ok(),
        };
        span.filter(|span| *span <= LONGEST).map(Self).ok_or_else(|| {
            format!("{typed:?} is no length of time up to a year; write it like 90, 45s, 10m or 2h")
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parse(text: &str) -> Result<Config, Refusal> {
        Config::parse(text, Path::new("config.toml"))
    }

    #[test]
    fn a_file_saved_on_windows_and_typed_loosely_reads_the_same() {
        let text = "\u{feff}[node]\r\nname = \" My Mini \"\r\ndefault_harness = \"Upper\"\r\n\
                    [workers]\r\nmax_permissions = \"Read Only\"\r\nidle = 90\r\nmax = \"4\"\r\n\
                    approval_timeout = \"5M\"\r\n\
                    [harness.UPPER]\r\nkind = \"command\"\r\ncommand = [\"tr\"]\r\n";
        let Config { name, broker, .. } = parse(text).unwrap();
        assert_eq!((&*name, &*broker.default_harness), ("my-mini", "upper"));
        assert_eq!(broker.limits.workers, 4);
        assert_eq!(broker.max_permissions, Permissions::ReadOnly);
        assert_eq!((broker.idle.as_secs(), broker.approval_timeout.as_secs()), (90, 300));
    }

    #[test]
    fn a_fault_is_named_with_its_place() {
        let cases = [
            ("[node]\nnmae = \"x\"", "line 2: unknown field `nmae`"),
            ("[node]\n\nname = mini", "line 3"),
            ("[workers]\nmax = 0", "line 2"),
            ("[workers]\nidle = \"soon\"", "no length of time"),
            ("[node]\nsource_roots = [\"dev\"]", "needs full paths"),
            ("[node]\ndefault_harness = \"codx\"", "did you mean codex?"),
            ("[profile.a]\nharness = \"x\"", "profile.a.harness"),
        ];
        for (text, fault) in cases {
            let message = parse(text).err().unwrap().message;
            assert!(message.contains(fault), "{message}");
        }
    }
}
