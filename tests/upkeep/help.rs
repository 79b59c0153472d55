//! Help, completion and the reference.

use std::process::Stdio;

use crate::support::{Host, Run};

#[test]
fn the_first_screen_is_short_and_the_detail_has_every_command() {
    let host = Host::bare("mini", None);
    let short = host.scout(&["--help"]).ok();
    assert!(short.lines().count() <= 24 && short.lines().all(|line| line.len() <= 80), "{short}");
    assert!(short.contains(" ask ") && !short.contains("prune"));
    for same in [&[][..], &["-h"], &["help"]] {
        assert_eq!(host.scout(same).ok(), short);
    }
    let detail = host.scout(&["help", "--detail"]).ok();
    assert!(detail.contains("\nprune ") && detail.contains("\nmesh join "));
    assert!(!detail.contains("supervise"));
    assert!(host.scout(&["help", "mesh", "join"]).ok().contains("Usage: scout mesh join"));
    let typo = host.scout(&["help", "docter"]);
    assert!(typo.code == Some(2) && typo.stderr.contains("did you mean doctor?"), "{typo:?}");
}

#[test]
fn help_has_no_side_effect() {
    let host = Host::bare("mini", None);
    let commands = host.json(&["help"]);
    assert!(commands.as_array().unwrap().len() > 40);
    for command in commands.as_array().unwrap() {
        let name = command["command"].as_str().unwrap();
        let args: Vec<_> = name.split(' ').skip(1).chain(["--help"]).collect();
        assert!(host.scout(&args).ok().contains(&format!("Usage: {name}")));
        assert_ne!(command["summary"], "", "{name}");
    }
    assert!(!host.path(".openscout").exists());
}

#[test]
fn bash_completes_verbs_and_flags() {
    let host = Host::bare("mini", None);
    host.write("script", host.scout(&["completion", "Bash"]).ok());
    let offered = |line: &str| {
        let script = format!(
            ". ./script; COMP_WORDS=({line}); COMP_CWORD=$((${{#COMP_WORDS[@]}} - 1))
             _scout scout ${{COMP_WORDS[COMP_CWORD]}} ${{COMP_WORDS[COMP_CWORD - 1]}}; echo ${{COMPREPLY[@]}}"
        );
        Run::from(host.program("bash").args(["-c", &script]).output().unwrap()).ok()
    };
    assert_eq!(offered("scout doc"), "doctor\n");
    assert_eq!(offered("scout node unin"), "uninstall\n");
    assert_eq!(offered("scout prune --old"), "--older-than\n");
    assert_eq!(offered("scout superv"), "\n");
    for shell in ["zsh", "fish", "elvish", "powershell"] {
        assert!(host.scout(&["completion", shell]).ok().contains("older-than"));
    }
}

#[test]
fn a_closed_pipe_ends_quietly() {
    let host = super::mini();
    let commands: [&[&str]; 7] = [
        &["--help"],
        &["ask", "--help"],
        &["completion", "zsh"],
        &["config", "show"],
        &["doctor", "--json"],
        &["node", "logs"],
        &["who"],
    ];
    for args in commands {
        let (reader, writer) = std::io::pipe().unwrap();
        drop(reader);
        let run: Run = host.command(args).stdout(Stdio::from(writer)).output().unwrap().into();
        assert!(matches!(run.code, Some(0 | 141)) && run.stderr.is_empty(), "{args:?}: {run:?}");
    }
}

#[test]
fn a_natural_guess_is_pointed_to_its_command() {
    let host = Host::bare("mini", None);
    for (guess, command) in [("search flaky", "search query"), ("usage", "providers usage")] {
        let run = host.scout(&guess.split(' ').collect::<Vec<_>>());
        assert!(run.code == Some(2) && run.stderr.contains(command), "{run:#?}");
    }
}

#[test]
fn the_reference_is_current() {
    let published = std::fs::read_to_string(concat!(env!("CARGO_MANIFEST_DIR"), "/docs/cli.md"));
    let current = Host::bare("mini", None).scout(&["help", "--markdown"]).ok();
    let update = "cargo run -q -- help --markdown > docs/cli.md";
    assert!(published.unwrap() == current, "docs/cli.md is stale; run `{update}`");
}
