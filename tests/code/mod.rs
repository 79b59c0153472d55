//! Code that travels with an ask, between real nodes and with the real git.

mod applying;
mod durability;
mod guards;
mod placement;
mod power_cuts;
mod trees;
mod upkeep;
mod worktrees;

use std::path::{Path, PathBuf};

use serde_json::{Value, json};

use crate::support::{Host, Run};

/// Runs its prompt as a shell script in the worktree.
const SHELL: &str = "export GIT_AUTHOR_NAME=W GIT_AUTHOR_EMAIL=w@example.com GIT_COMMITTER_NAME=W \
                     GIT_COMMITTER_EMAIL=w@example.com; eval \"$(cat)\" 2>&1 && echo ok";
/// All that git shows of a checkout, and its files' exact bytes and modes.
const SHOW: &str = "git status --short --branch; git diff --binary; git diff --cached --binary; \
                    git log --format=%H%s ...@{u} 2>/dev/null; git rev-parse -q --verify HEAD; \
                    git ls-files -z -co --exclude-standard | sort -z | sed -z 's,^,./,' | \
                    xargs -0 -n1 sh -c 'if [ -L \"$0\" ]; then readlink \"$0\"; elif [ -f \"$0\" ]; \
                    then cksum \"$0\"; ls -l \"$0\" | cut -c4; fi'";

/// `laptop` has the repository `vox` with one commit, and `mini` has never seen it.
struct Pair {
    laptop: Host,
    mini: Host,
    vox: PathBuf,
}

fn worker_node(name: &str) -> Host {
    let host = Host::new(name);
    host.harness("sh", SHELL);
    host
}

impl Pair {
    fn new() -> Self {
        let (laptop, mini) = (worker_node("laptop"), worker_node("mini"));
        laptop.join(&mini);
        let pair = Self { vox: laptop.project("vox"), laptop, mini };
        pair.here("seq 1 30 > a.txt; echo b > b.txt; echo '*.log' > .gitignore; git add .; git commit -qm one");
        pair
    }

    /// Runs a script in the laptop's checkout.
    #[track_caller]
    fn here(&self, script: &str) -> String {
        shell(&self.laptop, &self.vox, script)
    }

    /// `scout` in the laptop's checkout.
    fn scout(&self, args: &[&str]) -> Run {
        self.laptop.command(args).current_dir(&self.vox).output().unwrap().into()
    }

    fn ask(&self, script: &str, flags: &[&str]) -> Run {
        self.scout(
            &[&["ask", "--project", ".", "--on", "mini", "--harness", "sh", script], flags]
                .concat(),
        )
    }

    /// Sends the checkout to mini with a script, and returns the ref.
    #[track_caller]
    fn send(&self, script: &str) -> String {
        handle(&self.ask(script, &["--notify", "--json"]).json())
    }

    /// The same, and returns the flight once it has completed.
    #[track_caller]
    fn run(&self, script: &str) -> Value {
        self.completed(&self.send(script))
    }

    #[track_caller]
    fn follow_up(&self, earlier: &Value, script: &str) -> Value {
        self.completed(&self.laptop.ask(&["--ref", &handle(earlier), script]))
    }

    #[track_caller]
    fn completed(&self, handle: &str) -> Value {
        let flight = self.laptop.ended(handle);
        assert_eq!(flight["state"], "completed", "{flight:#}");
        flight
    }

    /// Asserts that the worker sees what the asker does.
    #[track_caller]
    fn assert_mirrored(&self) -> Value {
        let flight = self.run(SHOW);
        let (there, here) = (said(&flight), self.here(SHOW));
        assert!(there == here, "the worker sees\n{there}\nand the asker\n{here}");
        assert_eq!(flight["changes"]["files"], 0, "{flight:#}");
        flight
    }

    /// Every byte of the laptop's checkout and its git folder.
    fn everything(&self) -> String {
        self.here("find . -type f | sort | xargs -d '\\n' cksum")
    }
}

#[track_caller]
fn shell(host: &Host, dir: &Path, script: &str) -> String {
    let mut command = host.program("sh");
    for role in ["AUTHOR", "COMMITTER"] {
        command.env(format!("GIT_{role}_NAME"), "Test");
        command.env(format!("GIT_{role}_EMAIL"), "test@example.com");
    }
    let output = command
        .env("GIT_OPTIONAL_LOCKS", "0")
        .current_dir(dir)
        .args(["-c", script])
        .output()
        .unwrap();
    assert!(output.status.success(), "{script}: {}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8_lossy(&output.stdout).into_owned()
}

fn handle(flight: &Value) -> String {
    flight["bindingRef"].as_str().unwrap().to_owned()
}

/// What the worker's script printed.
#[track_caller]
fn said(flight: &Value) -> &str {
    flight["output"].as_str().unwrap().strip_suffix("ok\n").unwrap()
}

fn sent_bytes(flight: &Value) -> u64 {
    flight["code"]["sentBytes"].as_u64().unwrap()
}

#[test]
fn a_remote_worker_sees_the_tree_as_it_stands_and_its_change_comes_home() {
    let pair = Pair::new();
    let theirs = pair.mini.path("dev/elsewhere");
    pair.here(&format!("git clone -q . {}", theirs.display()));
    pair.here("echo unpushed > c.txt; echo .env >> .gitignore; git add .; git commit -qm two");
    pair.here("echo dirty >> b.txt; echo new > new.txt; echo TOKEN=1 > .env; echo x > s; git stash -qu -- s");
    let state =
        || (pair.everything(), shell(&pair.mini, &theirs, "find . -type f | sort | xargs cksum"));
    let before = state();

    let run = pair.ask(
        "cat c.txt b.txt new.txt; ls -A; sed -i s/^3$/three/ a.txt; echo made > made.txt",
        &[],
    );
    assert_eq!(
        run.stdout,
        "unpushed\nb\ndirty\nnew\n.git\n.gitignore\na.txt\nb.txt\nc.txt\nnew.txt\nok\n"
    );
    let head = &pair.here("git rev-parse HEAD")[..12];
    assert!(run.stderr.contains(&format!("Code: {head} and 2 uncommitted files")), "{run:#?}");
    assert!(run.stderr.contains("Changes: 2 files; run `scout diff ref:"), "{run:#?}");
    let flight = &pair.laptop.json(&["status", "--all"])["work"][0]["flight"];
    assert_eq!(flight["changes"]["paths"], json!(["a.txt", "made.txt"]));

    pair.mini.scout(&["node", "stop"]).ok();
    let stat = pair.scout(&["diff", &handle(flight), "--stat"]).ok();
    assert!(
        stat.contains("a.txt     modified  +1 -1") && stat.ends_with("2 files changed, +2 -1\n"),
        "{stat}"
    );
    let patch = pair.scout(&["diff", &handle(flight)]).ok();
    assert!(patch.contains("-3\n+three\n") && !patch.contains("dirty"), "{patch}");
    assert!(!pair.scout(&["diff", &handle(flight), "made.txt"]).ok().contains("three"));
    assert_eq!(state(), before, "neither checkout changes unasked");

    pair.here("sed -i s/^28$/mine/ a.txt");
    assert!(pair.scout(&["apply", &handle(flight)]).ok().contains("Changed 2 files"));
    assert_eq!(pair.here("grep -v '^[0-9]' a.txt; cat made.txt"), "three\nmine\nmade\n");
    assert_eq!(pair.here("git diff --cached --name-only; git stash list | wc -l"), "1\n");
    assert!(pair.scout(&["apply", &handle(flight)]).ok().contains("has these changes already"));
}

#[test]
fn only_what_the_other_node_lacks_travels() {
    let pair = Pair::new();
    pair.here("head -c 900000 /dev/urandom > old; git add .; git commit -qm old; git rm -q old; git commit -qm gone");
    pair.here("head -c 400000 /dev/urandom | base64 > big; git add .; git commit -qm big");
    pair.here(
        "git init -q --bare ../../hub; git remote add origin ../../hub; git push -qu origin main",
    );
    let cold = pair.run("git log --format=%s");
    assert_eq!(said(&cold), "big\n");
    assert!((400_000..600_000).contains(&sent_bytes(&cold)), "history stays home");

    for change in
        ["true", "echo 1 >> a.txt", "echo 2 >> big", "git commit -qam more", "echo 3 >> big"]
    {
        pair.here(change);
        let bytes = sent_bytes(&pair.assert_mirrored());
        assert!(bytes < 4_000, "{bytes} bytes after {change}");
    }

    // Another path, another name and no remote: only its commits say that it is the same.
    let desk = worker_node("desk");
    pair.here(&format!(
        "git clone -q -b main ../../hub {0}; git -C {0} remote rm origin",
        desk.path("dev/other").display()
    ));
    desk.join(&pair.laptop);
    let there = pair.scout(&["ask", "--on", "desk", "--harness", "sh", "--json", SHOW]).json();
    assert_eq!(said(&there["flight"]), pair.here(SHOW));
    assert!(sent_bytes(&there["flight"]) < 4_000, "{there:#}");
}

#[test]
fn an_ask_of_the_other_nodes_own_checkout_names_the_revision() {
    let pair = Pair::new();
    let arc = pair.mini.project("arc");
    let commit = || {
        shell(
            &pair.mini,
            &arc,
            "git commit -q --allow-empty -m x; git pack-refs --all; git rev-parse HEAD",
        )[..12]
            .to_owned()
    };
    let first = commit();
    pair.laptop.scout(&["who"]).ok();
    let second = commit();
    let run = pair.scout(&["ask", "--to", "arc.node:mini#sh", "true"]);
    assert!(run.stderr.contains(&format!("mini's own checkout, last seen at {first}")), "{run:#?}");
    assert!(run.stderr.contains(&format!("mini's own checkout, at {second}")), "{run:#?}");
    let flight = &pair.laptop.json(&["status", "--all"])["work"][0]["flight"];
    pair.scout(&["diff", &handle(flight)]).fails_with(&["no changes came home", "--project"]);
    pair.scout(&["ask", "--to", "arc#sh", "--worktree", "x"])
        .fails_with(&["another node's own checkout"]);
}
