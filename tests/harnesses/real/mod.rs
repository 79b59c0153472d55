//! The real harnesses, each in a network namespace with no way out and the mock model inside.

mod conformance;
mod particulars;
mod received;
mod two_hosts;

use std::{
    env,
    net::TcpListener,
    path::{Path, PathBuf},
    sync::Arc,
};

use serde_json::{Value, json};

use crate::{
    lab::{Lab, Machine},
    mock_model::{Cue, KEY, MockModel},
    support::Host,
};

const NEEDS: &str = "run .ci/install-harnesses DIR and set SCOUT_TEST_HARNESSES=DIR";

/// A node with the project `vox` and one real harness as its default.
pub(crate) struct Rig {
    pub(crate) host: Host,
    pub(crate) model: MockModel,
    pub(crate) harness: &'static str,
    machine: Machine,
    lab: Arc<Lab>,
}

impl Rig {
    pub(crate) fn new(harness: &'static str) -> Self {
        Self::with_key(harness, Some(KEY))
    }

    /// With no key, the harness is left as it is installed.
    fn with_key(harness: &'static str, key: Option<&str>) -> Self {
        Self::installed_in(&installed(), harness, key)
    }

    /// Another node on the same network, with a model of its own.
    pub(crate) fn beside(&self, name: &str, harness: &'static str) -> Self {
        Self::in_lab(self.lab.clone(), name, &installed(), harness, Some(KEY))
    }

    pub(crate) fn installed_in(dir: &Path, harness: &'static str, key: Option<&str>) -> Self {
        Self::in_lab(Arc::new(Lab::new()), "mini", dir, harness, key)
    }

    fn in_lab(
        lab: Arc<Lab>,
        name: &str,
        dir: &Path,
        harness: &'static str,
        key: Option<&str>,
    ) -> Self {
        let bin = dir.join("bin");
        let program = bin.join(harness).canonicalize().expect(NEEDS);
        let machine = lab.machine();
        let model = MockModel::serve(machine.enter(|| TcpListener::bind("127.0.0.1:0").unwrap()));

        let mut host = Host::bare(name, Some(machine.name()));
        let node = bin.join("node").canonicalize().expect(NEEDS);
        let own_bin = host.write("bin/.keep", "").with_file_name("");
        for (target, name) in [(program, harness), (node, "node")] {
            std::os::unix::fs::symlink(target, own_bin.join(name)).unwrap();
        }
        // Codex will not set up its sandbox in a HOME that is inside the temporary folder.
        let tmp = host.write("tmp/.keep", "").with_file_name("");
        host.set_env("TMPDIR", tmp.to_str().unwrap());
        for quiet in [
            "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC",
            "OPENCODE_DISABLE_AUTOUPDATE",
            "OPENCODE_DISABLE_MODELS_FETCH",
        ] {
            host.set_env(quiet, "1");
        }
        if let Some(key) = key {
            log_in(&mut host, harness, model.url(), key);
        }
        host.configure(&format!(
            "[node]\ndefault_harness = {harness:?}\n[workers]\nmax_permissions = \"full\""
        ));
        host.project("vox");
        host.set_up();
        Self { host, model, harness, machine, lab }
    }

    /// Asks in a new session and returns the ref.
    #[track_caller]
    pub(crate) fn ask(&self, cue: Cue, flags: &[&str]) -> String {
        self.host.ask(&[&["--to", "vox", &cue.prompt()], flags].concat())
    }

    /// Asks in the session of `earlier` and waits for the end.
    #[track_caller]
    fn follow_up(&self, earlier: &str, cue: Cue) -> Value {
        self.host.ended(&self.host.ask(&["--ref", earlier, &cue.prompt()]))
    }

    fn project_has(&self, file: &str) -> bool {
        self.host.path("dev/vox").join(file).exists()
    }
}

fn installed() -> PathBuf {
    env::var_os("SCOUT_TEST_HARNESSES").expect(NEEDS).into()
}

/// Sets the harness up to use the mock, in the way that its users would set up a provider.
fn log_in(host: &mut Host, harness: &str, url: &str, key: &str) {
    let api = format!("{url}/v1");
    let (file, settings) = match harness {
        "claude" => {
            host.set_env("ANTHROPIC_BASE_URL", url);
            return host.set_env("ANTHROPIC_API_KEY", key);
        }
        "codex" => {
            host.set_env("MOCK_KEY", key);
            let settings = format!(
                "model = 'mock-model'\nmodel_provider = 'mock'\n[model_providers.mock]\n\
                 name = 'mock'\nbase_url = '{api}'\nwire_api = 'responses'\nenv_key = 'MOCK_KEY'"
            );
            (".codex/config.toml", settings)
        }
        "kimi" => {
            let settings = format!(
                "default_model = 'mock-model'\ntelemetry = false\n\
                 [providers.mock]\ntype = 'openai'\nbase_url = '{api}'\napi_key = '{key}'\n\
                 [models.mock-model]\nprovider = 'mock'\nmodel = 'mock-model'\n\
                 max_context_size = 200000\n\
                 [models.mock-2-5]\nprovider = 'mock'\nmodel = 'mock-2.5'\n\
                 max_context_size = 200000"
            );
            (".kimi-code/config.toml", settings)
        }
        "opencode" => {
            let provider = json!({
                "npm": "@ai-sdk/openai-compatible",
                "options": {"baseURL": api, "apiKey": key},
                "models": {"mock-model": {}, "mock-2.5": {}},
            });
            let settings = json!({"model": "mock/mock-model", "provider": {"mock": provider}});
            (".config/opencode/opencode.json", settings.to_string())
        }
        "pi" => {
            let models = ["mock-model", "mock-2.5"].map(|id| json!({"id": id, "reasoning": true}));
            let provider = json!({"api": "openai-completions", "baseUrl": api, "apiKey": key, "models": models});
            (".pi/agent/models.json", json!({"providers": {"mock": provider}}).to_string())
        }
        other => panic!("{other} has no mock set-up"),
    };
    host.write(file, settings);
}

/// Makes one test of `case` for each harness named.
macro_rules! for_harnesses {
    ($case:ident: $($harness:ident)+) => {
        mod $case {
            $(
                #[test]
                #[ignore = "needs root and SCOUT_TEST_HARNESSES"]
                fn $harness() {
                    super::$case(stringify!($harness));
                }
            )+
        }
    };
}
pub(crate) use for_harnesses;
