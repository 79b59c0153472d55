//! Asks that workers make.

use serde_json::json;

use super::pair;
use crate::support::{Host, wait_until};

#[test]
fn agents_that_always_ask_the_next_stop_at_the_limit_and_the_user_sees_it() {
    let hosts = ["a", "b", "c"].map(Host::new);
    for (host, next) in hosts.iter().zip(["b", "c", "a"]) {
        host.project("vox");
        host.configure("[workers]\nmax = 1");
        let pause = "[ \"$n\" != xxx ] || until [ -e ~/go ]; do sleep 0.02; done";
        let ask = format!(
            "$SCOUT ask --to vox.node:{next}#pass --timeout 100 \"x$n\" 2>/dev/null || echo end"
        );
        host.harness("pass", &format!("n=$(cat); echo $n >> ~/runs; {pause}; {ask}"));
    }
    let [a, b, c] = &hosts;
    b.join(a);
    c.join(a);
    b.sees(c, "online");
    let handle = a.ask(&["--to", "vox#pass", "x"]);
    wait_until("the chain reaches c", || c.read("runs") == "xxx\n");
    b.kill_node();
    c.write("go", "");

    assert_eq!(a.ended(&handle)["output"], "end\n");
    assert_eq!(
        hosts.each_ref().map(|host| host.read("runs")),
        ["x\nxxxx\n", "xx\nxxxxx\n", "xxx\n"]
    );
    let drawn = a.scout(&["status", &handle]).ok();
    assert_eq!(drawn.matches("└ ref:").count(), 5, "{drawn}");
    assert!(drawn.contains("vox.main.c: failed at the chain's limit"), "{drawn}");
}

#[test]
fn a_chain_is_limited_in_size() {
    let host = Host::new("mini");
    host.project("vox");
    host.configure("[workers]\nchain_size = 3");
    host.harness(
        "fan",
        "for n in 1 2 3 4 5 6; do $SCOUT ask --to vox#echo $n 2>/dev/null || echo no; done",
    );
    let flight = host.json(&["ask", "--to", "vox#fan", "x"])["flight"].take();
    assert_eq!(flight["output"], "1\n2\n3\nno\nno\nno\n");
    assert_eq!(flight["descendants"].as_array().unwrap().len(), 4);
}

#[test]
fn a_cancel_reaches_the_asks_that_a_worker_made_on_other_nodes() {
    let (laptop, mini) = pair();
    laptop.project("arc");
    laptop.harness("delegate", "$SCOUT ask --to vox#gated --timeout 100 child");
    let parent = mini.ask(&["--to", "arc#delegate", "x"]);
    wait_until("the child starts", || mini.read("runs") == "child\n");
    let child = mini.json(&["status", "--all"])["work"][0]["flight"].take();
    assert_eq!(child["requesterId"], "arc.main.laptop");
    assert_eq!(child["ancestry"], json!([mini.flight(&parent)["id"]]));

    mini.scout(&["cancel", &parent]).ok();
    assert_eq!(mini.ended(child["id"].as_str().unwrap())["state"], "cancelled");
    assert_eq!(mini.ended(&parent)["state"], "cancelled");
}

#[test]
fn a_worker_may_ask_and_read_but_not_approve_pair_or_configure() {
    let (laptop, mini) = pair();
    let other = laptop.ask(&["--to", "vox#gated", "x"]);
    let refused = [
        format!("approve {other}"),
        format!("cancel {other}"),
        "mesh invite".into(),
        "mesh revoke laptop --yes".into(),
        "setup --default-harness echo".into(),
        "down --all".into(),
    ];
    let script = refused.iter().map(|command| format!("$SCOUT {command} 2>&1 | head -n 1\n"));
    mini.harness("nosy", &(script.collect::<String>() + "$SCOUT who | wc -l"));
    laptop.reaches(&other, "running");
    let expected =
        "error: an agent that Scout started may not do that\n".repeat(refused.len()) + "2\n";
    assert_eq!(laptop.scout(&["ask", "--to", "vox#nosy", "x"]).ok(), expected);
}

#[test]
fn a_worker_cannot_wait_for_itself() {
    let host = Host::new("mini");
    host.project("vox");
    host.configure("[workers]\nmax = 1");
    host.harness("selfish", "$SCOUT ask --to session:$OPENSCOUT_WORKER again 2>&1 | head -n 1");
    let refused = host.scout(&["ask", "--to", "vox#selfish", "x"]).ok();
    assert!(refused.contains("which this ask is part of"), "{refused}");

    // The session that it continues is queued for the very slot that the worker holds.
    host.harness(
        "needy",
        "until [ -s ~/other ]; do sleep 0.02; done; $SCOUT ask --ref $(cat ~/other) more",
    );
    let needy = host.ask(&["--to", "vox#needy", "x"]);
    host.write("other", host.ask(&["--to", "vox#echo", "first"]));
    assert_eq!(host.ended(&needy)["output"], "more\n");
}
