//! Every kind of checkout arrives whole, or is refused.

use serde_json::json;

use super::{Pair, SHOW, handle, said, shell};

/// One of each kind of change, with `N` in it.
const CHANGES: &str = r#"printf '\0\1\377N' > binN; printf 'x\r\nN\r\n' > crlfN; printf 'caf\351N\n' > latinN
echo N > 'größe N.txt'; echo N > "$(printf 'line\nbreak"N')"; echo N > ./-N; echo N > ':(glob)N*'
ln -s ../nowhereN linkN; echo N > runN; chmod +x runN; mkdir -p deep/N; echo N > deep/N/f"#;

#[test]
fn every_kind_of_change_goes_out_and_comes_home() {
    let pair = Pair::new();
    pair.here(&format!("{}; seq 99 > moved; echo f > was-file; mkdir was-dir; echo d > was-dir/f; git add .; git commit -qm all", CHANGES.replace('N', "0")));
    pair.here(&format!("{}; git add -A; git mv moved renamed", CHANGES.replace('N', "1")));
    pair.here(&CHANGES.replace('N', "2"));
    pair.here(
        "echo more >> bin1; chmod +x a.txt; rm b.txt link0 run1; echo plain > link0; git rm -q --cached latin0
         rm -r was-file was-dir; mkdir was-file; echo f > was-file/f; echo d > was-dir
         echo soon > intended; git add -N intended; echo noise > x.log",
    );
    pair.assert_mirrored();

    let work = format!(
        "{}; mv renamed again; chmod -x a.txt; rm -r deep/1 was-file; echo f > was-file; echo x >> bin0",
        CHANGES.replace('N', "3")
    );
    let files = "git ls-files -z -co --exclude-standard | sort -z | xargs -0 ls -ldn --time-style=+ -- 2>/dev/null | grep -v ^d | cut -c1,4,11-; cat bin? crlf? latin? | cksum";
    let flight = pair.run(&format!("{work}; {files}"));
    let diff = pair.laptop.json(&["diff", &handle(&flight), "--stat"]);
    let file =
        |path| diff["files"].as_array().unwrap().iter().find(|it| it["path"] == path).unwrap();
    assert_eq!(
        (&file("again")["oldPath"], &file("bin0")["insertions"]),
        (&json!("renamed"), &json!(null))
    );
    assert_eq!(file("größe 3.txt")["insertions"], 1);

    let (scout, handle) = (env!("CARGO_BIN_EXE_scout"), handle(&flight));
    let patched = pair
        .here(&format!("cp -a . ../copy; cd ../copy; {scout} diff {handle} | git apply; {files}"));
    assert_eq!(patched, said(&flight));
    pair.scout(&["apply", &handle]).ok();
    assert_eq!(pair.here(files), said(&flight));
    pair.assert_mirrored();
}

#[test]
fn every_kind_of_checkout_shows_the_worker_what_it_shows_the_asker() {
    let mut pair = Pair::new();
    pair.here("echo 2 >> b.txt; git commit -qam two; echo 3 >> b.txt; git commit -qam three");
    let vox = pair.vox.clone();
    let kinds = [
        ("linked", "git worktree add -q -b 'side/größe' ../linked; cd ../linked"),
        ("shallow", "git clone -q --depth 1 file://$PWD ../shallow; cd ../shallow"),
        ("detached", "git clone -q . ../detached; cd ../detached; git checkout -q HEAD~1"),
        (
            "diverged",
            "git clone -q . ../diverged; cd ../diverged; git reset -q --hard HEAD~1; git commit -q --allow-empty -m own",
        ),
        (
            "merging",
            "git clone -q . ../merging; cd ../merging; git reset -q --hard HEAD~1; echo own >> b.txt; git commit -qam own; git merge -q origin/main || true",
        ),
        ("unborn", "git init -q -b trunk ../unborn; cd ../unborn; echo a > a.txt; git add ."),
        (
            "sha256",
            "git init -q --object-format=sha256 ../sha256; cd ../sha256; echo a > a.txt; git add .; git commit -qm one",
        ),
    ];
    for (name, make) in kinds {
        shell(&pair.laptop, &vox, &format!("{make}; echo dirty >> a.txt; echo new > new"));
        pair.vox = vox.with_file_name(name);
        pair.assert_mirrored();
        let flight = pair.run("echo theirs >> a.txt");
        pair.scout(&["apply", &handle(&flight), "--branch", &format!("from-{name}")]).ok();
        pair.scout(&["apply", &handle(&flight)]).ok();
        let tails = pair.here(&format!(
            "tail -n2 a.txt; git show from-{name}:a.txt | tail -n2; git fsck >/dev/null"
        ));
        assert_eq!(tails, "dirty\ntheirs\ndirty\ntheirs\n", "{name}");
    }
    pair.vox = pair.laptop.project("empty");
    let flight = pair.run("ls; echo first > first");
    pair.scout(&["apply", &handle(&flight)]).ok();
    assert_eq!((said(&flight), &*pair.here("cat first")), ("", "first\n"));
}

#[test]
fn a_project_in_a_subfolder_takes_its_repository_along_and_works_where_it_was() {
    let mut pair = Pair::new();
    pair.here("mkdir -p 'packages/my api' out.log; echo x > 'packages/my api/x'; echo y > out.log/y; echo 1 >> a.txt");
    let root = pair.vox.clone();
    pair.vox = root.join("packages/my api");
    pair.assert_mirrored();
    let flight = pair.run("git rev-parse --show-prefix; echo more >> x");
    assert_eq!(said(&flight), "packages/my api/\n");
    pair.scout(&["apply", &handle(&flight)]).ok();
    assert_eq!(pair.here("cat x"), "x\nmore\n");
    pair.vox = root.join("out.log");
    pair.ask("true", &[]).fails_with(&["git ignores all of", "git init"]);
}

#[test]
fn line_ends_are_converted_as_the_askers_git_converts_them() {
    let pair = Pair::new();
    pair.mini.write(".gitconfig", "[core]\nautocrlf = true\n");
    pair.here(r"printf '1\r\n2\r\n' > kept; git add .; git commit -qm crlf; git config core.autocrlf true; rm a.txt; git checkout a.txt");
    pair.here(r"printf 'mine\r\n' | tee -a kept >> a.txt");
    let diff = "git diff 2>/dev/null";
    let flight = pair.run(&format!("{diff}; sed -i 1s/1/one/ a.txt kept"));
    assert_eq!(said(&flight), pair.here(diff));
    pair.scout(&["apply", &handle(&flight)]).ok();
    assert_eq!(
        pair.here("head -n2 a.txt; tail -n1 a.txt; cat kept"),
        "one\r\n2\r\nmine\r\none\r\n2\r\nmine\r\n"
    );
}

#[test]
fn secrets_stay_home_and_are_named_unless_they_are_included() {
    let pair = Pair::new();
    let key = format!("-----BEGIN OPENSSH PRIVATE KEY-----\n{}\n", "b3Bl".repeat(17));
    pair.laptop.write("dev/vox/deploy/login", key);
    pair.here("echo TOKEN=hush > .ENV; echo TOKEN= > .env.example; echo hush > x.log");
    let list = "git ls-files -o";
    let run = pair.ask(list, &[]);
    assert_eq!(run.stdout, ".env.example\nok\n");
    assert!(
        run.stderr.contains("Withheld: .ENV looks like")
            && run.stderr.contains("Withheld: deploy/login"),
        "{run:#?}"
    );
    let objects = "git --git-dir .openscout/node/code/*/depot cat-file --batch-all-objects --batch";
    for host in [&pair.laptop, &pair.mini] {
        let all = shell(host, &host.path(""), objects);
        assert!(all.contains("TOKEN=") && !all.contains("hush") && !all.contains("b3Bl"));
    }

    let asked =
        pair.ask(&format!("{list}; echo 1 >> b.txt"), &["--include", "./.ENV", "--json"]).json();
    assert_eq!(said(&asked["flight"]), ".ENV\n.env.example\n");
    assert_eq!(asked["flight"]["code"]["withheld"], json!(["deploy/login"]));
    pair.scout(&["apply", &handle(&asked), "--branch", "x"]).ok();
    assert!(!pair.here("git log -p x").contains("hush"));
    assert!(pair.ask(list, &["--include", "deploy"]).ok().contains("deploy/login"));
    pair.ask(list, &["--include", "x.log"]).fails_with(&["ignored files never leave"]);
    pair.ask(list, &["--include", ".evn"]).fails_with(&[".evn", "not in the project"]);
}

#[test]
fn a_tree_that_cannot_go_whole_is_refused() {
    let mut pair = Pair::new();
    pair.laptop.configure("[code]\nmax_mib = 1");
    let link = "git update-index --add --cacheinfo 160000,$(git rev-parse HEAD),lib; mkdir lib";
    let lfs = "echo '*.txt filter=lfs' > .gitattributes";
    let cases: [(&str, &[&str]); 8] = [
        ("git init -q lib; echo x > lib/x", &["lib/ is a submodule or a repository"]),
        (link, &["lib is a submodule"]),
        (&format!("{link}; git commit -qm lib"), &["lib is a submodule", "--to"]),
        (lfs, &["a.txt is kept behind the filter lfs"]),
        (&format!("{lfs}; git add .; git commit -qm lfs"), &["Git LFS"]),
        ("mkdir .GIT; echo x > .GIT/config", &["does not take the name .GIT/config"]),
        ("head -c 1100000 /dev/zero > dump", &["dump", "limit of 1.0 MiB", "code.max_mib"]),
        ("head -c 1100000 /dev/zero > dump; git add .; git commit -qm dump", &["committed tree"]),
    ];
    for (make, words) in cases {
        pair.here(&format!("git tag -f start; {make}"));
        pair.ask("true", &[]).fails_with(words);
        pair.here("git reset -q --hard start; rm -rf lib .GIT; git clean -qffd");
    }
    pair.vox = pair.laptop.write("notes/todo", "").with_file_name("");
    pair.ask("true", &[]).fails_with(&["is in no git repository", "git init"]);
    pair.here("git init -q ..");
    pair.here("rm -rf ../dev");
    pair.ask(SHOW, &[]).fails_with(&["holds Scout's own key"]);
    assert_eq!(pair.laptop.json(&["status", "--all"])["work"], json!([]));
}

#[test]
fn a_partial_or_sparse_clone_goes_whole_or_not_at_all() {
    let mut pair = Pair::new();
    pair.here("mkdir far; echo far > far/f; git add .; git commit -qm far; git config uploadpack.allowFilter true");
    pair.here("git clone -q --sparse . ../sparse; for to in 'partial' 'both --sparse'; do git clone -q --filter=blob:none file://$PWD ../$to; done");
    pair.here("echo later > b.txt; git commit -qam later; git -C ../partial fetch -q");
    for name in ["partial", "sparse"] {
        pair.vox.set_file_name(name);
        assert_eq!(said(&pair.run("cat b.txt far/f")), "b\nfar\n");
    }
    pair.vox.set_file_name("both");
    pair.here("git commit -q --allow-empty -m own");
    pair.ask("true", &[]).fails_with(&["partial clone", "--refetch"]);
}
