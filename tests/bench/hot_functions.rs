//! Rewrites `cli/hot-functions.txt`, by which the linker puts what a short process runs side by side.

use std::{collections::BTreeSet, fs, process::Command};

use serde_json::json;

use crate::{
    harnesses::real::Rig,
    mcp::{hello, request},
    measure::{installed, line},
    mock_model::{Cue, KEY},
    support::{Background, Host, Run, wait_until},
};

/// The verbs whose functions are listed, in that order.
const VERBS: [&str; 9] =
    ["send", "ask", "supervise", "watch", "wait", "who", "status", "inbox", "mcp"];

pub(crate) fn rewrite() {
    let programs = installed("harnesses");
    let traces: Vec<_> = ["claude", "codex"]
        .into_iter()
        .flat_map(|harness| {
            trace_usual_work(&Rig::installed_in(&programs, harness, Some(KEY)).host)
        })
        .collect();
    let (mut listed, mut text) = (BTreeSet::new(), String::new());
    for verb in VERBS {
        let command = format!("cmd:  {} {verb}", env!("CARGO_BIN_EXE_scout"));
        let lines =
            traces.iter().filter(|trace| trace.contains(&command)).flat_map(|it| it.lines());
        let names: BTreeSet<_> = lines.filter_map(|it| pattern(it.strip_prefix("fn=")?)).collect();
        assert!(!names.is_empty(), "no function of {verb}; set CARGO_PROFILE_RELEASE_STRIP=false");
        text.extend(names.difference(&listed).map(|name| format!("{name}\n")));
        listed.extend(names);
    }
    fs::write(concat!(env!("CARGO_MANIFEST_DIR"), "/cli/hot-functions.txt"), text).unwrap();
    line("functions listed", &listed.len().to_string());
}

/// Returns what callgrind wrote for each process.
fn trace_usual_work(host: &Host) -> Vec<String> {
    host.configure("[harness.cat]\nkind = \"command\"\ncommand = [\"cat\"]");
    host.scout(&["node", "stop"]).ok();
    let node = Background::start(traced(host, &["node", "run"]));
    wait_until("the node runs", || host.node_pid().is_some());
    let run = |args: &[&str]| Run::from(traced(host, args).output().unwrap()).ok();
    run(&["send", "--to", "vox", "hi"]);
    run(&["watch", "--once", "--as", "vox", "--since", "1h"]);
    run(&["ask", "--to", "vox", &Cue::Say("hi".into()).prompt()]);
    let receipt = run(&["ask", "--to", "vox#cat", "--notify", "hi"]);
    run(&["wait", receipt.trim().rsplit(' ').next().unwrap()]);
    for args in [&["who"][..], &["status", "--all"], &["inbox", "--as", "vox"]] {
        run(args);
    }
    let calls = [request("initialize", &hello()), request("tools/list", &json!({}))];
    let calls = fs::File::open(host.write("calls", calls.concat())).unwrap();
    Run::from(traced(host, &["mcp"]).stdin(calls).output().unwrap()).ok();
    host.scout(&["down", "--all"]).ok();
    host.scout(&["node", "stop"]).ok();
    node.finish();
    let read = || {
        let files = fs::read_dir(host.path("traces")).unwrap();
        files.map(|file| fs::read_to_string(file.unwrap().path()).unwrap()).collect::<Vec<_>>()
    };
    let is_whole = |trace: &&String| trace.contains(" supervise ") && trace.contains("\ntotals:");
    wait_until("both sessions' supervisors have left", || {
        read().iter().filter(is_whole).count() > 2
    });
    read()
}

fn traced(host: &Host, args: &[&str]) -> Command {
    let out = host.path("traces");
    fs::create_dir_all(&out).unwrap();
    let mut valgrind = host.program("valgrind");
    valgrind
        .args(["-q", "--tool=callgrind", "--demangle=no", "--compress-strings=no"])
        .args(["--trace-children=yes", "--trace-children-skip=*/claude*,*/codex*,*/cat,*/git"])
        .arg(format!("--callgrind-out-file={}/%p", out.display()))
        .arg(env!("CARGO_BIN_EXE_scout"))
        .args(args);
    valgrind
}

/// A Rust symbol less the hashes that differ from one build to the next.
fn pattern(symbol: &str) -> Option<String> {
    let symbol = symbol.split('\'').next()?;
    if symbol.starts_with("_ZN") {
        return Some(symbol.rsplit_once("17h")?.0.to_owned() + "17h");
    }
    // In the newer mangling each crate's name follows `Cs`, a hash and `_`.
    let mut crates = symbol.strip_prefix("_R")?.split('.').next()?.split("Cs");
    let start = format!("_R{}", crates.next()?);
    crates.try_fold(start, |all, rest| Some(format!("{all}Cs*_{}", rest.split_once('_')?.1)))
}
