//! The built-in harnesses, and how `config.toml` changes and adds to them.

use std::{collections::BTreeMap, path::Path};

use serde::Deserialize;

use super::{Harness, Kind};
use crate::turn::Permissions;

/// One `[harness.NAME]` table of `config.toml`.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct HarnessConfig {
    pub kind: Option<Kind>,
    pub command: Option<Vec<String>>,
    #[serde(default)]
    pub env: BTreeMap<String, String>,
}

#[derive(Debug, thiserror::Error)]
#[error("[harness.{name}] {fault}")]
pub struct CatalogError {
    name: String,
    fault: Fault,
}

#[derive(Debug, thiserror::Error)]
enum Fault {
    #[error(
        "cannot be written in an address; use lower-case letters, digits and dashes, starting \
         with a letter"
    )]
    Name,
    #[error(r#"is not built in; add kind = "command" or kind = "acp""#)]
    NoKind,
    #[error(r#"names no program; add command = ["program", "argument"]"#)]
    NoCommand,
    #[error(r#"is of kind "echo", which runs no program; remove `command` or change `kind`"#)]
    EchoCommand,
    #[error("sets {0:?} in `env`, which is not a variable's name; rename or remove it")]
    Variable(String),
}

/// Every harness by name: the built-in ones with their overrides, and the user's own.
pub fn catalog(
    configured: &BTreeMap<String, HarnessConfig>,
) -> Result<BTreeMap<String, Harness>, CatalogError> {
    let unchanged = HarnessConfig::default();
    let built_in = PRESETS.iter().map(|preset| preset.name).chain([ECHO]);
    built_in
        .chain(configured.keys().map(String::as_str))
        .map(|name| match configure(name, configured.get(name).unwrap_or(&unchanged)) {
            Ok(harness) => Ok((name.to_owned(), harness)),
            Err(fault) => Err(CatalogError { name: name.to_owned(), fault }),
        })
        .collect()
}

/// What Scout knows about a built-in harness.
pub(super) struct Preset {
    pub(super) name: &'static str,
    kind: Kind,
    command: &'static [&'static str],
    pub(super) install: &'static str,
    pub(super) login: &'static str,
    pub(super) efforts: &'static [&'static str],
    pub(super) permissions: &'static [Permissions],
    /// ACP authentication methods that pick up an earlier login.
    pub(super) stored_logins: &'static [&'static str],
    /// The ACP mode in which it asks, in case the user's default is a freer one.
    pub(super) asking_mode: Option<&'static str>,
}

/// ACP agents are also known by their program, so that a copy under another name keeps its
/// safeguards.
pub(super) fn preset(harness: &Harness) -> Option<&'static Preset> {
    let program = harness.command.first().and_then(|program| Path::new(program).file_name());
    PRESETS.iter().filter(|preset| preset.kind == harness.kind).find(|preset| {
        preset.kind != Kind::Acp
            || preset.name == harness.name
            || program.is_some_and(|program| program == preset.command[0])
    })
}

fn configure(name: &str, config: &HarnessConfig) -> Result<Harness, Fault> {
    if !name.starts_with(|first: char| first.is_ascii_lowercase())
        || !name.bytes().all(|byte| matches!(byte, b'a'..=b'z' | b'0'..=b'9' | b'-'))
    {
        return Err(Fault::Name);
    }
    if let Some(key) = config.env.keys().find(|key| key.is_empty() || key.contains(['=', '\0'])) {
        return Err(Fault::Variable(key.clone()));
    }
    let named = PRESETS.iter().find(|preset| preset.name == name);
    let kind = (config.kind.or(named.map(|preset| preset.kind)))
        .or((name == ECHO).then_some(Kind::Echo))
        .ok_or(Fault::NoKind)?;
    let mut harness = Harness {
        name: name.to_owned(),
        kind,
        command: config.command.clone().unwrap_or_default(),
        env: config.env.clone(),
    };
    // A bare path to a built-in agent still needs the arguments that select its ACP mode.
    if let (Some(preset), given @ (0 | 1)) = (preset(&harness), harness.command.len()) {
        harness.command.extend(preset.command[given..].iter().map(|&word| word.to_owned()));
    }
    match (kind, harness.command.first()) {
        (Kind::Echo, None) => Ok(harness),
        (Kind::Echo, Some(_)) => Err(Fault::EchoCommand),
        (_, Some(program)) if !program.is_empty() => Ok(harness),
        _ => Err(Fault::NoCommand),
    }
}

const ECHO: &str = "echo";

/// What holds for an agent until more is known: it may act without asking.
const UNKNOWN: Preset = Preset {
    name: "",
    kind: Kind::Acp,
    command: &[],
    install: "",
    login: "",
    efforts: &[],
    permissions: &[Permissions::Full],
    stored_logins: &[],
    asking_mode: None,
};

const PRESETS: &[Preset] = &[
    Preset {
        name: "claude",
        kind: Kind::Claude,
        command: &["claude"],
        install: "with `npm install -g @anthropic-ai/claude-code`",
        login: "claude auth login",
        efforts: &["low", "medium", "high", "xhigh", "max"],
        permissions: &Permissions::ALL,
        ..UNKNOWN
    },
    Preset {
        name: "codex",
        kind: Kind::Codex,
        command: &["codex"],
        install: "with `npm install -g @openai/codex`",
        login: "codex login",
        efforts: &["low", "medium", "high", "xhigh", "max", "ultra"],
        permissions: &Permissions::ALL,
        ..UNKNOWN
    },
    Preset {
        name: "pi",
        kind: Kind::Pi,
        command: &["pi"],
        install: "with `npm install -g @earendil-works/pi-coding-agent`",
        login: "pi auth login PROVIDER",
        efforts: &["minimal", "low", "medium", "high", "xhigh", "max"],
        permissions: &Permissions::ALL,
        ..UNKNOWN
    },
    Preset {
        name: "opencode",
        command: &["opencode", "acp"],
        install: "with `npm install -g opencode-ai`",
        login: "opencode auth login",
        permissions: &[Permissions::Ask, Permissions::Edit, Permissions::Full],
        ..UNKNOWN
    },
    Preset {
        name: "kimi",
        command: &["kimi", "acp"],
        install: "with `npm install -g @moonshot-ai/kimi-code`",
        login: "kimi login",
        // In a git work tree it edits files without asking, in every mode.
        permissions: &[Permissions::Edit, Permissions::Full],
        stored_logins: &["login"],
        asking_mode: Some("default"),
        ..UNKNOWN
    },
    Preset {
        name: "grok",
        command: &["grok", "--no-auto-update", "agent", "stdio"],
        install: "from xAI",
        login: "grok login",
        stored_logins: &["xai.api_key", "cached_token"],
        ..UNKNOWN
    },
    Preset {
        name: "cursor",
        command: &["cursor-agent", "acp"],
        install: "from Cursor",
        login: "cursor-agent login",
        stored_logins: &["cursor_login"],
        ..UNKNOWN
    },
    Preset {
        name: "devin",
        command: &["devin", "acp"],
        install: "from Cognition",
        login: "devin auth login",
        ..UNKNOWN
    },
];

#[cfg(test)]
mod tests {
    use super::*;

    fn with(name: &str, kind: Option<Kind>, command: &[&str]) -> Result<Harness, String> {
        let command = (!command.is_empty()).then(|| command.iter().map(|&s| s.into()).collect());
        let configured = [(name.into(), HarnessConfig { kind, command, env: BTreeMap::new() })];
        catalog(&configured.into()).map(|all| all[name].clone()).map_err(|error| error.to_string())
    }

    #[test]
    fn an_override_keeps_what_it_does_not_name() {
        let claude = with("claude", None, &["/opt/claude"]).unwrap();
        assert_eq!((claude.kind, claude.command.join(" ")), (Kind::Claude, "/opt/claude".into()));
        assert_eq!(with("work", Some(Kind::Codex), &[]).unwrap().command, ["codex"]);
        assert_eq!(with("kimi", None, &["/opt/kimi"]).unwrap().command, ["/opt/kimi", "acp"]);
    }

    #[test]
    fn a_bad_table_is_named_with_its_fix() {
        for (name, kind, command, fix) in [
            ("upper", None, &["tr"][..], "add kind"),
            ("upper", Some(Kind::Command), &[], "add command"),
            ("upper", Some(Kind::Acp), &[""], "add command"),
            ("claude", Some(Kind::Command), &[], "add command"),
            ("echo", None, &["cat"], "remove `command`"),
            ("My.Tool", Some(Kind::Command), &["cat"], "lower-case"),
        ] {
            let error = with(name, kind, command).unwrap_err();
            assert!(error.starts_with(&format!("[harness.{name}]")), "{error}");
            assert!(error.contains(fix), "{error}");
        }
    }

    #[test]
    fn a_missing_program_says_how_to_get_it() {
        let all = catalog(&BTreeMap::new()).unwrap();
        let error = all["codex"].locate("/nonexistent").unwrap_err().to_string();
        assert!(error.contains("npm install -g @openai/codex"), "{error}");
        assert!(all["echo"].locate("").is_ok());
    }
}
