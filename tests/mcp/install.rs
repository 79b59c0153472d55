//! `scout mcp install` on config files as people keep them.

use std::{
    fs,
    os::unix::fs::{PermissionsExt, symlink},
};

use crate::support::{Host, Run};

const CODEX: &str = ".codex/config.toml";
const OPENCODE: &str = ".config/opencode/opencode.jsonc";

fn install(host: &Host, name: &str, flags: &[&str]) -> Run {
    host.scout(&[&["mcp", "install", "--host", name], flags].concat())
}

/// Whether `after` is `before` with one run of text put in.
fn only_gained(before: &str, after: &str) -> bool {
    let kept = before.bytes().zip(after.bytes()).take_while(|(a, b)| a == b).count();
    after.len() > before.len() && after.as_bytes().ends_with(&before.as_bytes()[kept..])
}

#[test]
fn the_rest_of_each_config_stays_byte_for_byte() {
    let samples = [
        ("claude", ".claude.json", "{\n  \"n\": 1.0e3,\n  \"é\": \"\\u00e9\"\n}"),
        (
            "cursor",
            ".cursor/mcp.json",
            "{\n\t\"mcpServers\": {\n\t\t\"a\": {\"url\": \"x\"}\n\t}\n}\n",
        ),
        ("opencode", OPENCODE, "// mine\n{\n  /* none */\n  \"mcp\": {\n    \"a\": {},\n  },\n}\n"),
        (
            "codex",
            CODEX,
            "# mine\nmodel='m' # why\n\n[mcp_servers.a]\ncommand = 'a'\n\n[tui]\n# x = 1\n",
        ),
        ("codex", CODEX, "model = 'm'\nnote = '''\ntwo\nlines'''\n# the end"),
        ("codex", CODEX, "mcp_servers = {a = {command = 'a'}}\n"),
    ];
    for (name, file, sample) in samples {
        for before in [sample.to_owned(), format!("\u{feff}{}", sample.replace('\n', "\r\n"))] {
            let host = Host::bare("mini", None);
            host.write(file, &before);
            assert!(install(&host, name, &["--dry-run"]).ok().starts_with("Would add scout"));
            assert_eq!(host.read(file), before);

            install(&host, name, &[]).ok();
            let after = host.read(file);
            assert!(only_gained(&before, &after), "{before:?}\n{after:?}");
            assert!(
                !before.contains('\r') || !after.replace("\r\n", "").contains('\n'),
                "{after:?}"
            );
            assert!(install(&host, name, &[]).ok().contains("already"));
            assert_eq!(host.read(file), after);
        }
    }
}

#[test]
fn links_and_modes_stay_and_new_files_are_private() {
    let mut host = Host::bare("mini", None);
    let real = host.write("dotfiles/claude.json", "");
    fs::set_permissions(&real, fs::Permissions::from_mode(0o640)).unwrap();
    symlink("dotfiles/claude.json", host.path(".claude.json")).unwrap();
    let link = host.write("bin/.keep", "").with_file_name("scout");
    symlink(env!("CARGO_BIN_EXE_scout"), &link).unwrap();
    host.set_env("CODEX_HOME", host.path("elsewhere").to_str().unwrap());
    host.set_env("OPENSCOUT_HOME", "~/other");

    install(&host, "Claude", &["--host", "codex"]).ok();
    assert!(host.path(".claude.json").is_symlink());
    for (file, mode) in [("dotfiles/claude.json", 0o640), ("elsewhere/config.toml", 0o600)] {
        assert_eq!(fs::metadata(host.path(file)).unwrap().permissions().mode() & 0o777, mode);
        for path in [&link, &host.path("other")] {
            assert!(host.read(file).contains(&format!("{path:?}")), "{}", host.read(file));
        }
    }
}

#[test]
fn another_entry_is_replaced_only_by_force() {
    let host = Host::bare("mini", None);
    let before =
        "# old\n[mcp_servers.scout]\nurl = 'x'\n[mcp_servers.scout.env]\nA = 'b'\n\n[tui]\nx = 1\n";
    host.write(CODEX, before);
    install(&host, "claude,codex", &[]).fails_with(&["another entry named scout", "--force"]);
    assert!(host.read(CODEX) == before && !host.path(".claude.json").exists());

    install(&host, "codex", &["--force"]).ok();
    let after = host.read(CODEX);
    assert!(after.starts_with("# old\n[mcp_servers.scout]\ncommand") && !after.contains("url"));
    assert!(after.ends_with("\n\n[tui]\nx = 1\n"), "{after}");
}

#[test]
fn a_config_that_cannot_be_understood_is_left_alone() {
    let cases: [(_, _, &[u8], _); 6] = [
        ("claude", ".claude.json", b"{\"a\": 1 \"b\": 2}", "line 1"),
        ("claude", ".claude.json", b"{\"mcpServers\": []}", "not an object"),
        ("claude", ".claude.json", b"{\"mcpServers\": {}, \"mcpServers\": {}}", "twice"),
        ("claude", ".claude.json", b"\xff\xfe{\0}\0", "UTF-8"),
        ("codex", CODEX, b"a = 1\nkey = sk-secret\n", "line 2"),
        ("codex", CODEX, b"mcp_servers = 1\n", "not a table"),
    ];
    for (name, file, before, words) in cases {
        let host = Host::bare("mini", None);
        let path = host.write(file, before);
        let run = install(&host, name, &["--force"]).fails_with(&[file, words]);
        assert!(fs::read(path).unwrap() == before && !run.stderr.contains("secret"), "{run:#?}");
    }
}
