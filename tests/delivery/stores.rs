//! A store is lost, or an old copy of it comes back.

use std::fs;

use super::{pair, running_ask};
use crate::support::{Host, Run, is_running, wait_until};

const STORE: &str = ".openscout/node/store.db";

fn shell(host: &Host, script: &str) {
    Run::from(host.program("sh").args(["-ec", script]).output().unwrap()).ok();
}

/// Runs `script` while the node is stopped.
fn meanwhile(host: &Host, script: &str) {
    host.scout(&["node", "stop"]).ok();
    shell(host, script);
    host.scout(&["node", "start"]).ok();
}

fn new_asks_work(laptop: &Host, mini: &Host) {
    laptop.sees(mini, "online");
    assert_eq!(laptop.scout(&["ask", "--to", "vox#echo", "new"]).ok(), "new\n");
}

#[test]
fn an_executor_that_lost_its_store_is_noticed() {
    let (laptop, mini) = pair();
    let handle = running_ask(&laptop, &mini, "once");
    let supervisor = mini.json(&["ps"])[0]["pid"].as_u64().unwrap();
    mini.scout(&["node", "stop"]).ok();
    laptop.sees(&mini, "offline");
    let never_sent = laptop.ask(&["--to", "vox#echo", "still good"]);
    fs::remove_file(mini.path(STORE)).unwrap();
    mini.scout(&["node", "start"]).ok();

    let flight = laptop.ended(&handle);
    assert_eq!(flight["reason"], "outcome_unknown");
    assert!(flight["error"].as_str().unwrap().contains("the store on mini was lost"));
    assert_eq!(laptop.ended(&never_sent)["output"], "still good");
    assert_eq!(laptop.ended(&laptop.ask(&["--ref", &handle, "more"]))["reason"], "session_lost");
    new_asks_work(&laptop, &mini);
    assert_eq!(mini.read("runs"), "once\n");
    wait_until("the run that nobody can hear from is stopped", || !is_running(supervisor));
}

#[test]
fn an_executor_restored_from_a_backup_runs_nothing_again() {
    let backups = [
        (format!("cp {STORE} copy"), format!("cp copy {STORE}")),
        ("tar cf copy .openscout 2>/dev/null".into(), "rm -r .openscout; tar xf copy".to_owned()),
        ("cp -a .openscout copy".into(), "cp -a copy/. .openscout".to_owned()),
    ];
    for (back_up, restore) in backups {
        let (laptop, mini) = pair();
        mini.configure("[workers]\nmax = 1");
        let first = running_ask(&laptop, &mini, "1");
        let second = laptop.ask(&["--to", "vox#gated", "2"]);
        wait_until("it is delivered", || {
            laptop.flight(&second)["summary"].to_string().contains("free worker")
        });
        // With the asker away, no mark can show what happens next.
        laptop.scout(&["node", "stop"]).ok();
        meanwhile(&mini, &back_up);
        mini.write("go", "");
        mini.ended(&second);
        mini.scout(&["down", "--all"]).ok();
        meanwhile(&mini, &restore);

        assert_eq!(mini.ended(&second)["reason"], "store_replaced");
        for handle in [&first, &second] {
            assert_eq!(laptop.ended(handle)["reason"], "outcome_unknown");
        }
        new_asks_work(&laptop, &mini);
        assert_eq!(mini.read("runs"), "1\n2\n");
    }
}

#[test]
fn an_asker_restored_from_a_backup_sends_nothing_again() {
    let (laptop, mini) = pair();
    mini.scout(&["node", "stop"]).ok();
    laptop.sees(&mini, "offline");
    let old = laptop.ask(&["--to", "vox#gated", "old"]);
    meanwhile(&laptop, &format!("cp {STORE} copy"));
    mini.scout(&["node", "start"]).ok();
    laptop.reaches(&old, "running");
    let forgotten = running_ask(&laptop, &mini, "forgotten");
    meanwhile(&laptop, &format!("cp copy {STORE}"));

    assert_eq!(laptop.ended(&old)["reason"], "store_replaced");
    assert_eq!(mini.ended(&forgotten)["reason"], "store_replaced");
    new_asks_work(&laptop, &mini);
    assert_eq!(mini.read("runs"), "old\nforgotten\n");
}

#[test]
fn a_result_in_a_home_that_was_moved_still_comes_home() {
    let (laptop, mini) = pair();
    let handle = running_ask(&laptop, &mini, "x");
    laptop.scout(&["node", "stop"]).ok();
    mini.write("go", "");
    mini.ended(&handle);
    mini.scout(&["down", "--all"]).ok();
    meanwhile(&mini, "mv .openscout old; cp -a old .openscout");
    assert_eq!(laptop.ended(&handle)["output"], "done x\n");
}

#[test]
fn a_home_whose_modes_and_times_were_changed_is_no_copy() {
    let (laptop, mini) = pair();
    let handle = running_ask(&laptop, &mini, "x");
    meanwhile(&mini, "chmod -R go-rwx .openscout; find .openscout -type f -exec touch {} +");
    mini.write("go", "");
    assert_eq!(laptop.ended(&handle)["output"], "done x\n");
}
