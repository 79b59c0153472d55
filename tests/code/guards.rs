//! A tree is data. It makes git run nothing, and reaches nothing outside its checkout.

use serde_json::json;

use super::{Pair, handle, said, shell};

/// Every way in which a user's own settings could have a tree name a program.
const SETTINGS: &str = "[core]\nhooksPath = hooks\nfsmonitor = hooks/post-checkout\n\
    [filter \"a=b\"]\nsmudge = touch ~/ran; cat\nclean = touch ~/ran; cat\nrequired = true\n\
    [diff \"x\"]\ntextconv = \"touch ~/ran; cat\"\ncommand = touch ~/ran\n[merge \"x\"]\ndriver = touch ~/ran\n";
const PLANT: &str = "echo '* filter=a=b diff=x merge=x' > .gitattributes; mkdir hooks; \
    for hook in post-checkout post-index-change reference-transaction pre-commit post-merge; do \
    printf '#!/bin/sh\\ntouch ~/ran\\n' > hooks/$hook; chmod +x hooks/$hook; done";

/// A commit whose tree has `name` as a folder with a file in it, which `git add` would never make.
fn commit_folder(name: &str) -> String {
    format!(
        "file=$(echo planted | git hash-object -w --stdin); inner=$(printf '100644 blob %s\\tplanted\\n' $file | git mktree)
         tree=$( (git ls-tree HEAD; printf '040000 tree %s\\t%s\\n' $inner '{name}') | git mktree)
         git update-ref HEAD $(git commit-tree -p HEAD -m odd $tree)"
    )
}

#[test]
fn a_received_tree_runs_no_hook_filter_or_driver() {
    let pair = Pair::new();
    pair.mini.write(".gitconfig", SETTINGS);
    pair.here(&format!("{PLANT}; echo 1 >> a.txt"));
    let work =
        "git status -s; git diff; git add -A; git commit -qm all; git checkout -q HEAD~1 -- a.txt";
    let sabotage = "rm .git/info/attributes; cat ~/.gitconfig >> .git/config";
    let flight = pair.run(&format!("{work}; echo 2 >> b.txt; {sabotage}"));
    assert!(said(&flight).contains("+1\n"), "{flight:#}");
    assert!(pair.mini.scout(&["diff", &handle(&flight)]).ok().contains("+2\n"));
    pair.run("true");
    assert!(!pair.mini.path("ran").exists());
}

#[test]
fn a_returned_tree_runs_no_hook_filter_or_driver() {
    let pair = Pair::new();
    let flight = handle(&pair.run(&format!("{PLANT}; sed -i s/^3$/theirs/ a.txt")));
    pair.here("echo mine >> a.txt");
    pair.laptop.write(".gitconfig", SETTINGS);
    pair.scout(&["diff", &flight]).ok();
    pair.scout(&["apply", &flight]).ok();
    pair.scout(&["apply", &flight]).ok();
    pair.scout(&["apply", &flight, "--branch", "theirs"]).ok();
    assert!(
        pair.laptop.read("dev/vox/a.txt").contains("theirs") && !pair.laptop.path("ran").exists()
    );
    pair.here("git diff >/dev/null 2>&1; true");
    assert!(pair.laptop.path("ran").exists(), "the user's own git does run them");
}

#[test]
fn a_tree_with_names_that_git_forbids_is_not_taken_in_either_direction() {
    let pair = Pair::new();
    for name in ["..", ".git", ".GIT", ".g\u{200c}it", "git~1", ".git ", "b.txt"] {
        pair.here(&format!("git tag -f start; {}", commit_folder(name)));
        pair.ask("touch ~/ran", &[]).fails_with(&[]);
        pair.here("git update-ref HEAD start");

        let flight = pair.laptop.ended(&pair.send(&commit_folder(name)));
        assert_eq!(
            (&flight["reason"], &flight["changes"]),
            (&json!("changes_stranded"), &json!(null)),
            "{name}"
        );
        pair.scout(&["apply", &handle(&flight)]).fails_with(&["no changes came home"]);
    }
    for host in [&pair.laptop, &pair.mini] {
        assert_eq!(shell(host, &host.path(""), "find . -name planted -o -name ran"), "");
    }
    pair.assert_mirrored();
}

#[test]
fn a_link_is_never_followed_out_of_a_checkout() {
    let pair = Pair::new();
    let outside = pair.mini.write("outside/own", "own\n").with_file_name("");
    let outside = outside.display();
    pair.here(&format!("ln -s {outside} way; git add .; git commit -qm link"));
    pair.run("true");
    // The same worktree now gets a folder where its link was, and then the link again.
    pair.here("rm way; mkdir way; echo new > way/new; echo other > way/own");
    pair.assert_mirrored();
    let flight = pair.run(&format!("rm -r way; ln -s {outside} way"));
    assert_eq!(flight["changes"]["paths"], json!(["way", "way/new", "way/own"]));
    pair.scout(&["apply", &handle(&flight)]).ok();
    pair.assert_mirrored();
    let flight = pair.run("rm way; mkdir way; echo new > way/new");
    pair.scout(&["apply", &handle(&flight)]).ok();
    assert_eq!(pair.here(&format!("cat way/* {outside}*")), "new\nown\n");
}

#[test]
fn an_agent_that_cannot_be_kept_from_a_trees_settings_does_not_get_the_tree() {
    let pair = Pair::new();
    let agent = pair.mini.script("agent", "touch ~/ran");
    pair.mini.configure(&format!("[harness.other]\nkind = \"acp\"\ncommand = [{agent:?}]"));
    pair.here("echo {} > .mcp.json");
    let ask = || pair.scout(&["ask", "--on", "mini", "--harness", "other", "hi"]);
    ask().fails_with(&[".mcp.json", "code.trust_harness_settings"]);
    assert!(!pair.mini.path("ran").exists());
    pair.mini.configure("[code]\ntrust_harness_settings = true");
    ask();
    assert!(pair.mini.path("ran").exists());
}
