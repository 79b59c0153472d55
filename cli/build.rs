//! How `scout` is linked. Most of a command's time is the loader's, so it gets little to do.

use std::env;

fn main() {
    println!("cargo::rerun-if-changed=cli/build.rs");
    let target = |part: &str| env::var(format!("CARGO_CFG_TARGET_{part}")).unwrap_or_default();
    if target("OS") == "linux" && target("ENV") == "gnu" {
        // The unwinder as an archive, which spares every start one shared library.
        println!("cargo::rustc-link-lib=gcc_eh");
    }
}
