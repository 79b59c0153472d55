//! Worktrees last as long as they are needed, and are reused without a trace.

use std::path::Path;

use serde_json::{Value, json};

use super::{Pair, SHOW, handle, said, shell};
use crate::support::wait_until;

fn folder(flight: &Value) -> &Path {
    said(flight).lines().next().unwrap().as_ref()
}

#[test]
fn a_worktree_is_reused_clean_and_a_follow_up_gets_its_own_back() {
    let pair = Pair::new();
    let work = "pwd; ls -i .gitignore; echo c > c; git add c; git commit -qm c; \
                mkdir d; echo d > d/d; echo 1 >> a.txt; git add a.txt; echo 2 >> a.txt; rm b.txt";
    let first = pair.run(&format!("{work}; (git log; {SHOW}) > ~/shown"));
    pair.here("echo other > other");
    let second = pair.run("pwd; ls -i .gitignore; ls");
    let lines = |flight| said(flight).lines().collect::<Vec<_>>();
    assert_eq!(
        lines(&second)[1..],
        [lines(&first)[1], "a.txt", "b.txt", "other"],
        "the same files, cleaned"
    );
    assert!(!folder(&first).exists());
    pair.assert_mirrored();

    let again = pair.follow_up(&first, &format!("pwd; git log; {SHOW}"));
    assert_eq!(said(&again), format!("{}\n{}", folder(&first).display(), pair.mini.read("shown")));
    assert_eq!(again["changes"]["paths"], json!(["a.txt", "b.txt", "c", "d/d"]));
}

#[test]
fn a_worktree_with_more_than_its_changes_is_left_to_its_session() {
    let pair = Pair::new();
    let built = pair.run("echo cache > build.log");
    let edited = pair.run("pwd; echo 1 > new");
    shell(&pair.mini, folder(&edited), "echo by hand > new");
    pair.assert_mirrored();
    assert_eq!(said(&pair.follow_up(&built, "cat build.log")), "cache\n");
    assert_eq!(said(&pair.follow_up(&edited, "cat new")), "by hand\n");
}

#[test]
fn worktrees_are_cleaned_in_time_but_never_while_work_has_not_come_home() {
    let pair = Pair::new();
    pair.mini.configure("[code]\nkeep_worktrees = 1");
    let stashed =
        pair.run("pwd; echo 1 >> a.txt; git stash -q; git init -q inner; echo x > inner/x");
    assert_eq!(stashed["changes"]["left"], json!(["inner/", "refs/stash"]));
    assert!(pair.scout(&["status", &handle(&stashed)]).ok().contains("Left on mini: refs/stash"));
    let away = pair.send("pwd > ~/where; until [ -e ~/go ]; do sleep 0.02; done; echo 1 > new");
    wait_until("it runs", || !pair.mini.read("where").is_empty());
    pair.laptop.scout(&["node", "stop"]).ok();
    pair.mini.write("go", "");
    pair.mini.ended(&away);

    // One that ends later and is cleaned shows that the others' time has passed.
    let arc = pair.mini.project("arc");
    let local = pair.mini.json(&[
        "ask",
        "--project",
        arc.to_str().unwrap(),
        "--worktree",
        "--harness",
        "sh",
        "pwd",
    ]);
    wait_until("that one is cleaned", || !folder(&local["flight"]).exists());
    let awaited = pair.mini.path(pair.mini.read("where").trim());
    assert!(awaited.join("new").exists() && folder(&stashed).exists());

    let away = pair.completed(&away);
    wait_until("it is cleaned once its change is home", || !awaited.exists());
    assert_eq!(said(&pair.follow_up(&away, "cat new")), "1\n");
    assert!(folder(&stashed).exists());
}

#[test]
fn a_local_ask_can_have_a_worktree_too() {
    let pair = Pair::new();
    pair.here("echo dirty >> b.txt");
    let before = pair.everything();
    for target in [&["--harness", "sh"][..], &["--to", "vox#sh"]] {
        let ask = [&["--json", "ask", "--worktree", "cat b.txt; rm a.txt"], target].concat();
        let flight = pair.scout(&ask).json()["flight"].take();
        assert_eq!((said(&flight), &flight["changes"]["paths"]), ("b\ndirty\n", &json!(["a.txt"])));
        assert_eq!(pair.everything(), before);
    }
    pair.scout(&["ask", "--to", "vox#sh", "--include", "b.txt", "x"])
        .fails_with(&["--include is for"]);
}

#[test]
fn asks_at_once_get_a_worktree_each_and_many_leave_few_packs() {
    let pair = Pair::new();
    let send = |n| {
        pair.here(&format!("echo {n} > n"));
        pair.send("cat n; cp n copy")
    };
    let flights: Vec<_> = (0..30).map(send).collect();
    for (n, flight) in flights.iter().enumerate() {
        assert_eq!(said(&pair.completed(flight)), format!("{n}\n"));
    }
    for host in [&pair.laptop, &pair.mini] {
        let packs = || {
            shell(host, &host.path(".openscout/node/code"), "ls */depot/objects/pack/*.pack; true")
        };
        wait_until("the packs are joined", || packs().lines().count() <= 48);
    }
    assert!(pair.scout(&["diff", &flights[0]]).ok().ends_with("\n+0\n"));
}

#[test]
fn a_reused_worktree_matches_whatever_came_before() {
    let pair = Pair::new();
    let mut random = fastrand::Rng::with_seed(6);
    let mut steps = |count| {
        let step = |_| {
            let name = ["a.txt", "b.txt", "d", "d/e", "d/e/f", "g h"][random.usize(..6)];
            let clear = format!(
                "for p in '{name}' d/e d; do case '{name}/' in $p/*) [ -d $p -a $p != '{name}' -a ! -L $p ] || rm -rf $p;; esac; done; mkdir -p \"$(dirname '{name}')\""
            );
            match random.u8(..10) {
                0..3 => format!("{clear}; echo {} > '{name}'", random.u16(..)),
                3 => format!("{clear}; ln -sf nowhere '{name}'"),
                4 => format!("rm -rf '{name}'"),
                5 => format!("chmod +x '{name}'"),
                6 => format!("git add -N '{name}'"),
                7 => format!("git add -A '{name}'"),
                8 => format!("git rm -qrf --cached '{name}'"),
                _ => "git add -A; git commit -qm step".into(),
            }
        };
        format!("({}) >/dev/null 2>&1; true", (0..count).map(step).collect::<Vec<_>>().join("; "))
    };
    // Plumbing trusts the index's sizes and times, which `git status` would mend unseen.
    let show = format!("git diff-files --name-status | grep -v '^M'; {SHOW}");
    for _ in 0..20 {
        pair.here(&steps(3));
        let flight = pair.run(&format!("ls -i .gitignore >> ~/inodes; {show}; {}", steps(3)));
        assert_eq!(said(&flight), pair.here(&show));
    }
    let inodes = pair.mini.read("inodes");
    assert!(
        inodes.lines().all(|line| inodes.starts_with(line)),
        "one checkout served all: {inodes}"
    );
}

#[test]
fn asks_of_one_tree_at_one_moment_do_not_get_in_each_others_way() {
    let pair = Pair::new();
    for round in 0..3 {
        pair.here(&format!("echo {round} > n; git add n; git commit -qm n; echo {round} >> a.txt"));
        std::thread::scope(|scope| {
            for _ in 0..6 {
                scope.spawn(|| assert_eq!(pair.run("cp n copy")["changes"]["files"], 1));
            }
        });
    }
}

#[test]
fn edits_that_a_worker_hides_from_git_come_home_and_reach_no_other_ask() {
    let pair = Pair::new();
    pair.here("echo c > c; echo d > d; git add .; git commit -qm two");
    let hide =
        "git update-index --assume-unchanged a.txt c d; git update-index --skip-worktree b.txt c";
    let hidden = pair.run(&format!("{hide}; echo 1 >> a.txt; echo B > b.txt; echo C > c; rm d"));
    assert_eq!(hidden["changes"]["paths"], json!(["a.txt", "b.txt", "c", "d"]));
    pair.assert_mirrored();
    assert_eq!(said(&pair.follow_up(&hidden, "git status -s; cat b.txt")), "B\n");

    let resting = pair.run("pwd");
    shell(&pair.mini, folder(&resting), &format!("{hide}; echo by hand > b.txt"));
    pair.assert_mirrored();
    assert_eq!(pair.follow_up(&resting, "true")["changes"]["paths"], json!(["b.txt"]));

    let sparse = pair.run("git sparse-checkout set --no-cone /a.txt; echo 1 >> a.txt; ls");
    assert_eq!((said(&sparse), &sparse["changes"]["paths"]), ("a.txt\n", &json!(["a.txt"])));
    pair.assert_mirrored();
}
