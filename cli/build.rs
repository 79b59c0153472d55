//! How `scout` is linked. Most of a command's time goes to loading it, so there is little to load.

use std::{
    env, fs,
    path::{Path, PathBuf},
    process::Command,
};

/// Names that have gone stale cost only speed. CONTRIBUTING.md says how to rewrite them.
const HOT_FUNCTIONS: &str = include_str!("hot-functions.txt");

fn main() {
    println!("cargo::rerun-if-changed=cli/build.rs");
    if variable("CARGO_CFG_TARGET_OS") != "linux" || variable("CARGO_CFG_TARGET_ENV") != "gnu" {
        return;
    }
    // The unwinder as an archive, which spares every start one shared library.
    println!("cargo::rustc-link-lib=gcc_eh");
    if variable("PROFILE") == "release" {
        let script = PathBuf::from(variable("OUT_DIR")).join("hot.ld");
        let option = format!("-T{}", script.display());
        if fs::write(&script, linker_script()).is_ok() && linker_takes(&option, &script) {
            println!("cargo::rustc-link-arg-bins={option}");
        }
    }
}

/// The kernel maps code 64 KiB at a time, so scattered functions cost page faults and memory.
fn linker_script() -> String {
    let rule = |name| format!("*(.text.{name}* .text.unlikely.{name}*)\n");
    let rules: String = HOT_FUNCTIONS.lines().map(rule).collect();
    format!("SECTIONS {{ .text.hot : {{\n{rules}}} }} INSERT BEFORE .text;\n")
}

/// mold and gold cannot read the script.
fn linker_takes(option: &str, beside: &Path) -> bool {
    let source = beside.with_file_name("empty.rs");
    let mut rustc = Command::new(variable("RUSTC"));
    rustc
        .arg(&source)
        .args(["--target", &variable("TARGET"), "--out-dir", &variable("OUT_DIR")])
        .args(env::var("RUSTC_LINKER").map(|linker| format!("-Clinker={linker}")))
        .args(variable("CARGO_ENCODED_RUSTFLAGS").split_terminator('\x1f'))
        .arg(format!("-Clink-arg={option}"));
    fs::write(source, "fn main() {}").is_ok() && rustc.output().is_ok_and(|it| it.status.success())
}

fn variable(name: &str) -> String {
    env::var(name).unwrap_or_default()
}
