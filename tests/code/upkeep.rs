//! Pruning, backups and the doctor account for code.

use std::time::Instant;

use super::{Pair, handle, said, shell};
use crate::support::{Host, wait_until};

fn kibibytes(host: &Host) -> u64 {
    shell(host, &host.path(".openscout/node"), "du -sk code | cut -f1").trim().parse().unwrap()
}

#[test]
fn a_prune_frees_the_code_of_what_it_deletes_and_no_other() {
    let pair = Pair::new();
    pair.here("head -c 3000000 /dev/urandom > big");
    let old = pair.run("echo 1 > build.log; echo 1 > old");
    let since = Instant::now();
    pair.here("rm big; echo mine >> b.txt; sleep 3");
    let new = pair.run("echo 1 > build.log; echo 1 > new");
    for host in [&pair.laptop, &pair.mini] {
        let prune = |flags: &[&str]| {
            let age = format!("{}ms", since.elapsed().as_millis() - 2900);
            host.json(&[&["prune", "--older-than", &age], flags].concat())
        };
        let planned = prune(&["--dry-run"]);
        assert!(planned["bytes"].as_u64() > Some(3_000_000) && kibibytes(host) > 2900, "{planned}");
        assert_eq!(prune(&[])["flights"], 1);
        assert!(kibibytes(host) < 1000);
    }
    pair.scout(&["apply", &handle(&new)]).ok();
    assert_eq!(said(&pair.follow_up(&new, "git fsck >/dev/null; cat new b.txt")), "1\nb\nmine\n");
    pair.assert_mirrored();
    let session = format!("session:{}", old["sessionId"].as_str().unwrap());
    pair.scout(&["ask", "--to", &session, "true"]).fails_with(&["session lost", "pruned"]);

    for host in [&pair.laptop, &pair.mini] {
        wait_until("nothing is left", || {
            host.json(&["prune", "--older-than", "0s"]);
            shell(host, &host.path(".openscout/node/code"), "find . -name '*.pack'").is_empty()
        });
    }
    pair.assert_mirrored();
}

#[test]
fn a_backup_holds_the_changes_that_came_home() {
    let pair = Pair::new();
    pair.here("echo mine >> b.txt");
    let flight = handle(&pair.run("echo theirs >> b.txt"));
    pair.laptop.scout(&["backup", "saved"]).ok();
    pair.laptop.scout(&["node", "stop"]).ok();
    shell(&pair.laptop, &pair.laptop.path(""), "rm -r .openscout");
    pair.laptop.scout(&["restore", "saved"]).ok();
    pair.scout(&["apply", &flight]).ok();
    assert_eq!(pair.here("cat b.txt"), "b\nmine\ntheirs\n");
    pair.assert_mirrored();
}

#[test]
fn the_doctor_names_a_git_that_is_too_old_and_worktrees_that_are_kept() {
    let pair = Pair::new();
    let flight = pair.run("echo 1 >> a.txt; git stash -q");
    pair.mini.script("git", "echo git version 2.34.1");
    let report = pair.mini.scout(&["doctor"]).stdout;
    let session = flight["sessionId"].as_str().unwrap();
    assert!(report.contains("git 2.34.1 is too old") && report.contains(session), "{report}");
}
