//! How soon `scout mcp` is ready, which every session and every cold turn waits for.

use std::{
    io::{BufRead, BufReader, Write},
    process::Stdio,
};

use serde_json::{Value, json};

use crate::{
    measure::{Samples, against_target, line, resident_mib},
    support::Host,
};

const RUNS: usize = 200;

pub(crate) fn handshake_against_who() {
    let host = Host::new("mini");
    let project = host.project("vox");
    let hello = hello();
    let [mut who, mut initialize, mut list] = [(); 3].map(|()| Samples::default());
    let (mut bytes, mut resident) = (0, 0.0_f64);
    for _ in 0..RUNS {
        who.time_process(host.command(&["who"]));
        let mut command = host.command(&["mcp"]);
        command.current_dir(&project).stdin(Stdio::piped()).stdout(Stdio::piped());
        let call = |server: &mut std::process::Child, method: &str, params: &Value| {
            server.stdin.as_mut().unwrap().write_all(request(method, params).as_bytes()).unwrap();
            let mut reply = String::new();
            BufReader::new(server.stdout.as_mut().unwrap()).read_line(&mut reply).unwrap();
            assert!(reply.contains("\"result\""), "{reply}");
            reply.len()
        };
        let mut server = initialize.time(|| {
            let mut server = command.spawn().unwrap();
            call(&mut server, "initialize", &hello);
            server
        });
        bytes = list.time(|| call(&mut server, "tools/list", &json!({})));
        resident = resident.max(resident_mib(server.id().into()));
        assert!(server.wait().unwrap().success());
    }
    let who = who.report("scout who, whole process");
    let initialize = initialize.report("scout mcp, from spawn until it answers initialize");
    list.report("then tools/list");
    against_target("initialize against who", initialize / who, 2.0, "x");
    against_target("the list of tools", bytes as f64 / 1000.0, 12.0, " KB");
    line("the server, resident", &format!("{resident:.1} MiB"));
}

/// The parameters of `initialize`.
pub(crate) fn hello() -> Value {
    let client = json!({"name": "bench", "version": "0"});
    json!({"protocolVersion": "2025-11-25", "capabilities": {}, "clientInfo": client})
}

pub(crate) fn request(method: &str, params: &Value) -> String {
    format!("{}\n", json!({"jsonrpc": "2.0", "id": method, "method": method, "params": params}))
}
