//! The variables that harnesses would miss under a service, which no shell starts.
//!
//! Without them a harness could use another account or provider than it does in the user's shell.
//! They may hold keys, so they are kept in the private home and never in the service's file.

use std::{collections::BTreeMap, fs, path::PathBuf};

use scout_broker::harness::{inherited_environment, is_listed};
use scout_mesh::private_file;

use crate::{Home, Refusal, home::file_error};

const WANTED: &[&str] = &[
    "ANTHROPIC_* CLAUDE_* OPENAI_* AZURE_OPENAI_* CODEX_* OPENCODE_* PI_* KIMI_* MOONSHOT_*",
    "GROK_* XAI_* CURSOR_API_KEY DEVIN_* GEMINI_* OPENROUTER_*",
    "AWS_PROFILE AWS_REGION AWS_BEARER_TOKEN_BEDROCK CLOUD_ML_REGION GOOGLE_APPLICATION_CREDENTIALS",
    "HTTP_PROXY HTTPS_PROXY ALL_PROXY NO_PROXY http_proxy https_proxy all_proxy no_proxy",
    "SSL_CERT_FILE SSL_CERT_DIR NODE_EXTRA_CA_CERTS",
    "XDG_CONFIG_HOME XDG_DATA_HOME XDG_STATE_HOME XDG_CACHE_HOME LANG",
];

/// What becomes of saved variables that this shell does not have.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Variables {
    /// They stay, so that a rerun from a barer shell loses nothing.
    Add,
    Replace,
}

/// Returns the names that are saved now, and whether anything changed.
pub(super) fn save(home: &Home, how: Variables) -> Result<(Vec<String>, bool), Refusal> {
    let before = saved(home);
    let mut after = if how == Variables::Add { before.clone() } else { BTreeMap::new() };
    let shell = inherited_environment()
        .filter_map(|(name, value)| Some((name.into_string().ok()?, value.into_string().ok()?)));
    after.extend(shell.filter(|(name, _)| is_listed(WANTED, name)));
    if after != before {
        let (file, text) = (file(home), format!("{:#}\n", serde_json::json!(after)));
        home.create()?;
        private_file::write(&file, text.as_bytes())
            .map_err(|error| file_error("write", &file, error))?;
    }
    Ok((after.keys().cloned().collect(), after != before))
}

pub(super) fn saved(home: &Home) -> BTreeMap<String, String> {
    let bytes = fs::read(file(home)).unwrap_or_default();
    serde_json::from_slice(&bytes).unwrap_or_default()
}

pub(super) fn forget(home: &Home) {
    let _ = fs::remove_file(file(home));
}

fn file(home: &Home) -> PathBuf {
    home.node_dir().join("environment.json")
}
