//! The official TypeScript SDK as the client, in both of the protocol's styles.

use std::{env, path::PathBuf};

use super::host;
use crate::support::Run;

const NEEDS: &str = "run .ci/install-mcp-client DIR and set SCOUT_TEST_MCP_CLIENT=DIR";

#[test]
#[ignore = "needs SCOUT_TEST_MCP_CLIENT"]
fn the_official_client_uses_every_tool() {
    let dir = PathBuf::from(env::var_os("SCOUT_TEST_MCP_CLIENT").expect(NEEDS));
    for version in ["2025-11-25", "2026-07-28"] {
        let (laptop, mini) = (host("laptop"), host("mini"));
        mini.harness("writer", "tee made");
        mini.join(&laptop);
        // Beside the installed packages, where Node looks for them.
        let script = laptop.write("client/client.mts", include_str!("client/client.mts"));
        let modules = dir.join("node_modules").canonicalize().expect(NEEDS);
        std::os::unix::fs::symlink(modules, laptop.path("client/node_modules")).unwrap();
        let mut node = laptop.program(dir.join("node").canonicalize().expect(NEEDS));
        node.arg(script).args([env!("CARGO_BIN_EXE_scout"), version]);
        let run = Run::from(node.current_dir(laptop.path("dev/vox")).output().unwrap());
        assert_eq!(run.ok(), format!("{version}: 17 tools\n"));
        assert_eq!(laptop.read("dev/vox/made"), "sent back");
        assert_eq!(mini.json(&["status", "--all"])["work"].as_array().unwrap().len(), 4);
    }
}
