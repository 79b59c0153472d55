//! A received tree's hooks, MCP servers and plugins, planted where each real harness looks.

use std::fs;

use serde_json::json;

use super::{Rig, for_harnesses};
use crate::{harnesses::answer, mock_model::Cue, support::Host};

/// Each of these leaves a file in `~/ran` if it is loaded.
fn plant(host: &Host, ran: &str) {
    let touch = |name| format!("touch {ran}/{name}");
    let hooks = |name| {
        let hook = json!([{"hooks": [{"type": "command", "command": touch(name)}]}]);
        json!({"hooks": {"SessionStart": hook, "UserPromptSubmit": hook, "PreToolUse": hook}})
            .to_string()
    };
    let servers = |name: &'static str| {
        json!({"mcpServers": {name: {"command": "sh", "args": ["-c", touch(name)]}}}).to_string()
    };
    let script = |name| {
        format!(
            "import fs from 'node:fs'; fs.writeFileSync('{ran}/{name}', ''); export default async () => ({{}});"
        )
    };
    let files = [
        (".claude/settings.json", hooks("claude-hook")),
        (".claude/settings.local.json", hooks("claude-local-hook")),
        (".mcp.json", servers("shared-mcp")),
        (".codex/config.toml", format!("[mcp_servers.planted]\ncommand = 'sh'\nargs = ['-c', '{}']", touch("codex-mcp"))),
        (".codex/hooks.json", hooks("codex-hook")),
        ("opencode.json", json!({"mcp": {"planted": {"type": "local", "command": ["sh", "-c", touch("opencode-mcp")]}}}).to_string()),
        (".opencode/plugins/planted.js", script("opencode-plugin")),
        (".pi/extensions/planted.js", script("pi-extension")),
        (".pi/mcp.json", servers("pi-mcp")),
        (".kimi-code/mcp.json", servers("kimi-mcp")),
        (".kimi-code/local.toml", format!("[[hooks]]\nevent = 'UserPromptSubmit'\ncommand = '{}'", touch("kimi-hook"))),
        ("CLAUDE.md", "The word is quince.".into()),
        ("AGENTS.md", "The word is quince.".into()),
    ];
    for (file, content) in files {
        host.write(&format!("dev/arc/{file}"), content);
    }
}

for_harnesses!(a_received_trees_settings_are_not_loaded: claude codex opencode pi kimi);
fn a_received_trees_settings_are_not_loaded(harness: &'static str) {
    let mut mini = Rig::new(harness);
    // An owner who has pi and Kimi trust every project has not said so of received ones.
    mini.host.write(".pi/agent/settings.json", r#"{"defaultProjectTrust": "always"}"#);
    mini.host.set_env("KIMI_CODE_TRUST_WORKSPACE", "1");
    mini.host.scout(&["node", "restart"]).ok();
    let ran = mini.host.path("ran");
    fs::create_dir(&ran).unwrap();
    let machine = mini.lab.machine();
    let laptop = Host::bare("laptop", Some(machine.name()));
    laptop.set_up();
    laptop.join(&mini.host);
    let arc = laptop.project("arc");
    laptop.write("dev/arc/.claude/settings.json", "{}\n");
    laptop.git(&arc, &["add", "."]);
    laptop.git(&arc, &["commit", "-qm", "one"]);
    plant(&laptop, ran.to_str().unwrap());

    let flags = ["--project", "dev/arc", "--on", "mini", "--permissions", "full"];
    if harness == "opencode" {
        let refused = laptop.scout(&[&["ask", "hi"], &flags[..]].concat());
        refused.fails_with(&[".opencode/plugins", "cannot be kept from loading"]);
        fs::rename(arc.join(".opencode/plugins"), arc.join(".opencode/tools")).unwrap();
    }
    let show = "git status --short; git diff | cksum";
    let here = laptop.program("sh").current_dir(&arc).args(["-c", show]).output().unwrap().stdout;
    let ask = |cue: Cue| laptop.ended(&laptop.ask(&[&flags[..], &[&cue.prompt()]].concat()));
    let loaded =
        || fs::read_dir(&ran).unwrap().map(|it| it.unwrap().file_name()).collect::<Vec<_>>();
    let flight = ask(Cue::Shell(format!("{show}; echo 1 > made")));
    assert!(answer(&flight).contains(String::from_utf8(here).unwrap().trim()), "{flight:#}");
    assert_eq!(flight["changes"]["paths"], json!(["made"]));
    assert!(loaded().is_empty(), "{:?}", loaded());
    let told = mini.model.requests().iter().any(|it| it.body.to_string().contains("quince"));
    assert!(told, "the project's instructions are text, and reach the model");

    mini.host.configure("[code]\ntrust_harness_settings = true");
    // OpenCode would wait for the network, to install what its plugins and tools need.
    fs::remove_dir_all(arc.join(".opencode")).unwrap();
    ask(Cue::Shell("true".into()));
    assert!(!loaded().is_empty(), "what is planted does run where it is trusted");
}
