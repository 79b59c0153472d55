//! Where each harness keeps its transcripts.

use std::{
    collections::BTreeMap,
    env,
    path::{Path, PathBuf},
};

use serde::{Deserialize, Serialize};

use super::Format;
use crate::harness::Harness;

/// The variables that move a harness's transcripts.
pub type Variables = BTreeMap<String, String>;

/// A folder of transcripts, or a database.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Root {
    pub(crate) format: Format,
    pub(crate) path: PathBuf,
    /// What the harness must be given to look there.
    pub(super) env: Variables,
}

/// Those of this process.
pub fn variables() -> Variables {
    let names = Format::ALL.into_iter().flat_map(movers).chain(&["HOME"]);
    names.filter_map(|name| Some((name.to_string(), env::var(name).ok()?))).collect()
}

/// Where the harnesses write when they are started with this process's variables or the
/// `caller`'s, by hand or by Scout.
pub fn roots(harnesses: &BTreeMap<String, Harness>, caller: &Variables) -> Vec<Root> {
    let (own, mut roots) = (variables(), Vec::<Root>::new());
    for harness in harnesses.values() {
        let Some(format) = harness.family().and_then(|name| name.parse().ok()) else { continue };
        let by_scout = own.clone().into_iter().chain(harness.env.clone()).collect();
        for set in [&own, caller, &by_scout] {
            let mut env = set.clone();
            env.retain(|name, value| match name.as_str() {
                "HOME" => own.get(name) != Some(&*value),
                name => movers(format).contains(&name) && !value.is_empty(),
            });
            for path in places(format, set).unwrap_or_default() {
                if roots.iter().all(|root| root.path != path) {
                    roots.push(Root { format, path, env: env.clone() });
                }
            }
        }
    }
    roots
}

fn movers(format: Format) -> &'static [&'static str] {
    match format {
        Format::Claude => &["CLAUDE_CONFIG_DIR"],
        Format::Codex => &["CODEX_HOME"],
        Format::Opencode => &["XDG_DATA_HOME", "OPENCODE_DB"],
        Format::Pi => &["PI_CODING_AGENT_DIR", "PI_CODING_AGENT_SESSION_DIR"],
    }
}

fn places(format: Format, set: &Variables) -> Option<Vec<PathBuf>> {
    let value = |name: &str| set.get(name).filter(|value| !value.is_empty()).map(Path::new);
    let home = |rest: &Path| Some(value("HOME")?.join(rest));
    let moved = |name: &str| {
        let path = value(name)?;
        let path = path.strip_prefix("~").map_or_else(|_| Some(path.to_owned()), home);
        path.filter(|path| path.is_absolute())
    };
    let base = |usual: &str| moved(movers(format)[0]).or_else(|| home(Path::new(usual)));
    Some(match format {
        Format::Claude => vec![base(".claude")?.join("projects")],
        Format::Codex => {
            let base = base(".codex")?;
            vec![base.join("sessions"), base.join("archived_sessions")]
        }
        Format::Opencode => {
            let file = value("OPENCODE_DB").unwrap_or(Path::new("opencode.db"));
            vec![base(".local/share")?.join("opencode").join(file)]
        }
        Format::Pi => match moved("PI_CODING_AGENT_SESSION_DIR") {
            Some(sessions) => vec![sessions],
            None => vec![base(".pi/agent")?.join("sessions")],
        },
    })
}
