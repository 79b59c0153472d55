//! `scout apply` loses none of the user's work, and none of the worker's.

use super::{Pair, handle, shell, worker_node};

#[test]
fn a_conflict_changes_nothing_and_names_the_files() {
    let pair = Pair::new();
    let work = "sed -i s/^3$/theirs/ a.txt; rm b.txt; echo fine > fine; echo T > .env; mkdir out; echo x > out/x; echo x > cache";
    let flight = handle(&pair.run(work));
    let cases = [
        ("sed -i s/^3$/mine/ a.txt; echo mine >> b.txt", "  a.txt\n  b.txt\n"),
        ("echo MINE > .env; echo .env > .git/info/exclude", "  .env\n"),
        ("echo mine > out; echo out > .git/info/exclude", "  out/x\n"),
        ("mkdir cache; echo mine > cache/x.log", "  cache\n"),
        ("mkdir ../outside; ln -s ../outside out", "  out\n"),
    ];
    pair.here("mkdir -p .git/info");
    for (mine, named) in cases {
        pair.here(mine);
        let before = pair.everything();
        pair.scout(&["apply", &flight]).fails_with(&["nothing was changed", named, "--branch"]);
        assert_eq!(pair.everything(), before, "{mine}");
        pair.here("git checkout -q .; git clean -qfdx; : > .git/info/exclude");
    }
    assert_eq!(pair.here("ls ../outside"), "");
}

#[test]
fn changes_follow_a_file_that_was_moved_and_commits_made_since() {
    let pair = Pair::new();
    let flight = handle(&pair.run("sed -i s/^3$/theirs/ a.txt"));
    pair.here("git mv a.txt moved.txt; echo mine >> moved.txt; git commit -qam moved");
    // From anywhere, it goes to the checkout that was sent.
    pair.laptop.scout(&["apply", &flight]).ok();
    assert_eq!(
        pair.here("git status --short; grep -v '^[0-9]' moved.txt"),
        " M moved.txt\ntheirs\nmine\n"
    );

    pair.here("git worktree add -q ../second HEAD~1");
    let second = pair
        .laptop
        .command(&["apply", &flight])
        .current_dir(pair.laptop.path("dev/second"))
        .output();
    assert!(
        second.unwrap().status.success() && pair.laptop.read("dev/second/a.txt").contains("theirs")
    );
    pair.laptop.project("arc");
    pair.scout(&["apply", &flight, "--project", "../arc"]).fails_with(&["another repository"]);
}

#[test]
fn a_branch_keeps_the_workers_commits_and_leaves_the_files_alone() {
    let pair = Pair::new();
    pair.here("echo mine >> b.txt");
    let uncommitted = handle(&pair.run("echo 1 > one"));
    let committed = pair
        .run("git checkout -qb fix; echo 1 > one; git add one; git commit -qm first; echo 2 > two");
    assert_eq!(committed["changes"]["committed"], true);
    let before = pair.here("git status --short --branch; cksum .git/index");
    pair.scout(&["apply", &uncommitted, "--branch", "plain"]).ok();
    pair.scout(&["apply", &handle(&committed), "--branch", "fix"]).ok();
    assert_eq!(pair.here("git status --short --branch; cksum .git/index"), before);
    shell(&pair.laptop, &pair.laptop.path(""), "rm -r .openscout/node/code/*/depot/objects/*");
    let log = |branch| {
        pair.here(&format!(
            "git fsck >/dev/null && git log --format=%an --name-only main..{branch} | xargs"
        ))
    };
    assert_eq!(
        (&*log("plain"), &*log("fix")),
        ("Scout one Scout b.txt\n", "Scout b.txt two W one\n")
    );
    pair.scout(&["apply", &uncommitted, "--branch", "fix"]).fails_with(&["exists already"]);
    pair.scout(&["apply", &uncommitted, "--branch", "a..b"]).fails_with(&["no name for a branch"]);
}

#[test]
fn a_later_turn_applies_whether_or_not_the_earlier_one_was() {
    let pair = Pair::new();
    let first = pair.run("sed -i s/^3$/first/ a.txt; echo x > draft; echo y > kept");
    let second = handle(&pair.follow_up(&first, "sed -i s/first/second/ a.txt; rm draft"));
    for between in ["true", "git checkout -q .; git clean -qfd"] {
        pair.scout(&["apply", &handle(&first)]).ok();
        pair.here(between);
        pair.scout(&["apply", &second]).ok();
        assert_eq!(pair.here("sed -n 3p a.txt; ls"), "second\na.txt\nb.txt\nkept\n");
        pair.here("git checkout -q .; git clean -qfd");
    }

    // A third node reads the first turn through the others, and brings its own turn home.
    let desk = worker_node("desk");
    desk.join(&pair.mini);
    assert!(desk.scout(&["diff", &second]).ok().contains("+second"));
    let third = desk.ask(&["--ref", &second, "echo z > third"]);
    assert_eq!(desk.ended(&third)["changes"]["files"], 3);
    desk.scout(&["apply", &third]).fails_with(&["no clone", "--project"]);
    pair.here(&format!("git clone -q . {}", desk.path("dev/vox").display()));
    desk.scout(&["apply", &third, "--project", "dev/vox"]).ok();
    assert_eq!(desk.read("dev/vox/third") + &desk.read("dev/vox/kept"), "z\ny\n");
}

#[test]
fn a_file_that_the_worker_has_git_ignore_is_not_taken_for_deleted() {
    let pair = Pair::new();
    pair.here("echo mine > notes");
    let flight = pair.run("echo notes >> .gitignore; echo b.txt >> .gitignore; git rm -q --cached b.txt; git commit -qm untrack");
    pair.scout(&["apply", &handle(&flight)]).ok();
    assert_eq!(pair.here("cat notes b.txt; tail -n1 .gitignore"), "mine\nb\nb.txt\n");
}

#[test]
fn a_worker_applies_only_what_it_asked_for() {
    let pair = Pair::new();
    let other = handle(&pair.run("echo 1 > other"));
    let delegate = "$SCOUT ask --on mini --harness sh 'echo 1 > made' >/dev/null 2>~/said; \
                    $SCOUT apply $(grep -o 'ref:[0-9a-f]*' ~/said | head -n1)";
    let scout = env!("CARGO_BIN_EXE_scout");
    let work = |script: &str| {
        let script = format!("SCOUT={scout}; {script}; true");
        pair.scout(&["ask", "--to", "vox#sh", &script]).ok()
    };
    assert!(work(delegate).contains("Changed 1 file"));
    assert!(work(&format!("$SCOUT apply {other}")).contains("may not do that"));
    assert_eq!(pair.here("git status --short"), "?? made\n");
}

#[test]
fn a_follow_up_never_lands_without_the_turn_before_it() {
    let pair = Pair::new();
    let first = pair.run("sed -i s/^3$/theirs/ a.txt; echo 1 > one");
    pair.scout(&["apply", &handle(&first)]).ok();
    let second = handle(&pair.follow_up(&first, "echo 2 > two"));
    pair.here("rm one; sed -i s/^theirs$/mine/ a.txt");
    pair.scout(&["apply", &second]).fails_with(&["conflict", "a.txt"]);

    pair.here(
        "git worktree add -q ../second; sed -i s/^3$/mine/ ../second/a.txt; echo 1 > ../second/one",
    );
    pair.scout(&["apply", &second, "--project", "../second"]).fails_with(&["conflict", "a.txt"]);
}

#[test]
fn a_branch_is_refused_if_the_worker_committed_a_secret() {
    let pair = Pair::new();
    pair.here("echo KEY=1 > .env");
    let sent =
        pair.ask("echo 1 > one; git add -A; git commit -qm all", &["--include", ".env", "--json"]);
    let flight = handle(&pair.completed(&handle(&sent.json())));
    pair.scout(&["apply", &flight, "--branch", "fix"]).fails_with(&["secret", ".env"]);
    assert_eq!(pair.here("git branch --list fix"), "");
}

#[test]
fn a_clone_beside_the_worktree_is_named_and_never_taken_for_it() {
    let pair = Pair::new();
    let flight = pair.run("for n in a m z 0; do git init -q ../$n; done; echo 1 > one");
    assert_eq!(flight["changes"]["paths"], serde_json::json!(["one"]), "{flight:#}");
    assert!(flight["changes"].to_string().contains("../m/"), "{flight:#}");
}

#[test]
fn a_file_that_git_holds_as_ciphertext_is_refused_and_a_tidying_filter_is_not() {
    let pair = Pair::new();
    pair.here("echo 'b.txt filter=tidy' > .gitattributes");
    pair.run("true");
    pair.here("echo 'a.txt filter=git-crypt-team' >> .gitattributes");
    pair.ask("true", &[]).fails_with(&["a.txt", "git-crypt-team"]);
}

#[test]
fn a_rename_counts_as_one_file_everywhere() {
    let pair = Pair::new();
    let flight = pair.run("mv a.txt z.txt; rm b.txt; echo new > n");
    assert_eq!(flight["changes"]["paths"], serde_json::json!(["b.txt", "n", "z.txt"]));
    let flight = handle(&flight);
    assert!(pair.scout(&["status", &flight]).ok().contains("Changes: 3 files"));
    assert!(pair.scout(&["diff", &flight, "--stat"]).ok().contains("3 files changed"));
    let applied = pair.scout(&["apply", &flight]).ok();
    assert!(applied.starts_with("Changed 3 files"), "{applied}");
    assert!(applied.ends_with("\n  a.txt => z.txt\n  b.txt\n  n\n"), "{applied}");
    assert_eq!(pair.here("ls"), "n\nz.txt\n");
}
