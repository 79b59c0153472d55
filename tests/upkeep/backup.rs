//! `scout backup` and `scout restore`.

use std::{fs, os::unix::fs::PermissionsExt, path::Path, thread};

use super::{CONFIG, STORE, damage_store, mini};
use crate::support::{Host, Run, wait_until};

#[test]
fn a_backup_under_load_brings_a_lost_machine_back() {
    let (mini, laptop) = (mini(), Host::new("laptop"));
    laptop.join(&mini);
    let earlier = laptop.ask(&["--to", "vox#echo", "earlier"]);
    laptop.ended(&earlier);
    let (id, pid) = (mini.id(), mini.node_pid());
    thread::scope(|scope| {
        scope
            .spawn(|| mini.post_many("busy", &(0..600).map(|n| n.to_string()).collect::<Vec<_>>()));
        wait_until("posts arrive", || mini.scout(&["channel", "busy"]).stdout.contains("operator"));
        mini.scout(&["backup", "my backup"]).ok();
    });
    let file = mini.path("my backup");
    assert_eq!(file.metadata().unwrap().permissions().mode() & 0o777, 0o600);
    assert_eq!(mini.node_pid(), pid);
    let listed = Run::from(mini.program("tar").arg("tf").arg(&file).output().unwrap()).ok();
    assert!(listed.contains("node/node.key\n") && listed.contains("config.toml\n"), "{listed}");
    mini.scout(&["down", "--all"]).ok();
    mini.scout(&["node", "stop"]).ok();

    let new = Host::bare("mini", None);
    assert!(new.json(&["restore", file.to_str().unwrap()])["replaced"].is_null());
    assert_eq!((new.id(), new.read(CONFIG)), (id, mini.read(CONFIG)));
    let posts = new.json(&["channel", "busy", "--latest", "600"]);
    for (n, post) in posts.as_array().unwrap().iter().rev().enumerate() {
        assert_eq!(post["body"], n.to_string());
    }
    assert_eq!(new.ended(&earlier)["output"], "earlier");
    assert_eq!(fs::read(new.path(STORE)).unwrap()[18..20], [2, 2], "its header says WAL");
    laptop.sees(&new, "online");
    assert_eq!(laptop.scout(&["ask", "--to", "vox#echo", "new"]).ok(), "new\n");
}

#[test]
fn nothing_runs_twice_after_a_restore() {
    // With and without the files that could tell that the store went back.
    for is_wiped in [false, true] {
        let host = mini();
        host.configure("[workers]\nmax = 1");
        let running = host.ask(&["--to", "vox#gated", "1"]);
        let queued = host.ask(&["--to", "vox#gated", "2"]);
        host.reaches(&running, "running");
        host.scout(&["backup", "copy"]).ok();
        host.write("go", "");
        let later = ["ask", "--to", "vox#gated", "--request-id", "later", "3"];
        host.scout(&later).ok();
        if is_wiped {
            host.scout(&["down", "--all"]).ok();
            host.scout(&["node", "stop"]).ok();
            fs::remove_dir_all(host.path(".openscout")).unwrap();
        }
        host.scout(&["restore", "copy"]).ok();

        assert_eq!(host.ended(&queued)["reason"], "store_replaced");
        host.ended(&running);
        if !is_wiped {
            host.scout(&later).fails_with(&["not done again"]);
        }
        host.scout(&["ask", "--to", "vox#gated", "4"]).ok();
        assert_eq!(host.read("runs"), "1\n2\n3\n4\n");
    }
}

#[test]
fn a_restore_keeps_what_it_replaces_and_undoes_no_revocation() {
    let (mini, stolen) = (mini(), Host::new("stolen"));
    stolen.join(&mini);
    mini.scout(&["backup", "copy"]).ok();
    stolen.scout(&["node", "stop"]).ok();
    mini.scout(&["mesh", "revoke", "stolen", "--yes"]).ok();
    mini.configure("# later");
    damage_store(&mini);
    mini.scout(&["backup", "bad"]).fails_with(&["next: "]);
    assert!(!mini.path("bad").exists());
    let damaged = fs::read(mini.path(STORE)).unwrap();

    let restored = mini.json(&["restore", "copy"]);
    let kept = Path::new(restored["replaced"].as_str().unwrap());
    assert!(fs::read(kept.join("node/store.db")).unwrap() == damaged);
    assert!(fs::read_to_string(kept.join("config.toml")).unwrap().contains("# later"));
    assert!(mini.members().is_empty() && !mini.read(CONFIG).contains("# later"));
    mini.scout(&["doctor"]).ok();
}

#[test]
fn a_restore_that_broke_off_forgets_no_request_id_and_reuses_no_cursor() {
    let host = Host::new("mini");
    host.scout(&["backup", "old.backup"]).ok();
    let send = ["send", "--channel", "ops", "--request-id", "r1", "once"];
    host.scout(&send).ok();
    let cursor = || host.json(&["latest"])[0]["cursor"].as_u64().unwrap();
    let before = cursor();
    host.scout(&["node", "stop"]).ok();
    let kept = host.write(".openscout/replaced-2027/node/store.db", "");
    fs::rename(host.path(".openscout/node/store.db"), kept).unwrap();
    host.scout(&["restore", "old.backup"]).ok();
    host.scout(&send).fails_with(&["not done again"]);
    host.scout(&["broadcast", "new"]).ok();
    assert!(cursor() > before);
}

#[test]
fn a_bad_backup_is_refused_with_nothing_changed() {
    let host = mini();
    host.scout(&["backup", "copy"]).ok();
    let sound = fs::read(host.path("copy")).unwrap();
    host.scout(&["backup", "copy"]).fails_with(&["exists already"]);
    host.scout(&["backup", "nowhere/copy"]).fails_with(&["cannot write"]);
    assert!(fs::read(host.path("copy")).unwrap() == sound);
    let (pid, handle) = (host.node_pid(), host.ask(&["--to", "vox#gated", "open"]));

    let changed = |from: &str, to: &str| {
        let mut bytes = sound.clone();
        let at = bytes.windows(from.len()).position(|window| window == from.as_bytes()).unwrap();
        bytes[at..at + to.len()].copy_from_slice(to.as_bytes());
        bytes
    };
    let cases = [
        (Vec::new(), "is no backup"),
        (b"some notes\n".repeat(100), "is no backup"),
        (sound[..sound.len() / 2].to_vec(), "is damaged"),
        (sound[..1536].to_vec(), "is damaged"),
        (changed("CREATE TABLE peers", "CREATE TABLE pears"), "store.db is not as it was written"),
        (changed("\"format\": 1", "\"format\": 2"), "newer Scout"),
    ];
    for (bytes, cause) in cases {
        host.write("bad", bytes);
        host.scout(&["restore", "bad"]).fails_with(&[cause, "nothing was changed"]);
    }
    host.scout(&["restore", "missing"]).fails_with(&["cannot be read"]);
    assert_eq!(fs::read_dir(host.path(".openscout")).unwrap().count(), 3);
    host.write("go", "");
    assert_eq!((host.node_pid(), &host.ended(&handle)["output"]), (pid, &"done open\n".into()));
}
