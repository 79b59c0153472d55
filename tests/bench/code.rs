//! Code there and a patch back, against rsync there, a command, and rsync back.

use std::{fs, path::Path, thread, time::Duration};

use serde_json::Value;

use crate::{
    asks::Pair,
    measure::{Samples, against_target, line, peak_mib},
    ssh::Ssh,
    support::{Host, Run},
};

const FILES: usize = 20_000;
const RUNS: usize = 20;
const LARGE_BYTES: usize = 200_000_000;

/// Twenty files in a folder, three levels down.
fn file(number: usize) -> String {
    format!("part-{}/module-{}/file-{number}.txt", number / 500, number / 20)
}

/// Packed, and with a fresh index, as a clone is.
fn repository(host: &Host, name: &str) {
    let (dir, mut random) = (host.project(name), fastrand::Rng::with_seed(1));
    let words: Vec<String> =
        (0..2000).map(|n| (0..3 + n % 7).map(|_| random.lowercase()).collect()).collect();
    for number in 0..FILES {
        let word = |at: usize| {
            format!(
                "{}{}",
                words[random.usize(..words.len())],
                [' ', '\n'][usize::from(at % 8 == 7)]
            )
        };
        host.write(&format!("dev/{name}/{}", file(number)), (0..320).map(word).collect::<String>());
    }
    host.git(&dir, &["add", "."]);
    host.git(&dir, &["-c", "gc.auto=0", "commit", "-qm", "one"]);
    host.git(&dir, &["gc", "-q"]);
    host.git(&dir, &["status"]);
}

fn change_three_files(dir: &Path, run: usize) {
    for number in [17, 9_000, 19_500] {
        let path = dir.join(file(number));
        fs::write(&path, format!("{}edit {run}\n", fs::read_to_string(&path).unwrap())).unwrap();
    }
}

/// The two take turns, each with a checkout of its own, and each is left to finish.
pub(crate) fn against_rsync() {
    let pair = Pair::new();
    let Pair { laptop, mini, .. } = &pair;
    let work = format!("tail -n 1 {} >> {}; echo done", file(17), file(4_000));
    mini.configure(&format!(
        "[harness.edit]\nkind = \"command\"\ncommand = [\"sh\", \"-c\", {work:?}]"
    ));
    ["big", "synced"].into_iter().for_each(|name| repository(laptop, name));
    let ssh = Ssh::connect(&pair);
    let copy = mini.path("synced").display().to_string();
    let ask = || {
        pair.scout(&[
            "ask",
            "--project",
            "dev/big",
            "--on",
            "mini",
            "--harness",
            "edit",
            "--json",
            "--timeout",
            "600",
            "go",
        ])
    };
    pair.on_laptop(|| {
        let [mut cold, mut cold_peer, mut warm, mut warm_peer] =
            [(); 4].map(|()| Samples::default());
        let mut sent = Vec::new();
        for run in 0..=RUNS {
            let (ours, peer) =
                if run == 0 { (&mut cold, &mut cold_peer) } else { (&mut warm, &mut warm_peer) };
            let edit = format!("edit {run}\n");
            for name in ["dev/big", "dev/synced"] {
                change_three_files(&laptop.path(name), run);
            }
            let result: Value = serde_json::from_str(&ours.time_process(ask())).unwrap();
            let patch = laptop.scout(&["diff", result["bindingRef"].as_str().unwrap()]).ok();
            assert!(patch.ends_with(&format!("+{edit}")), "{result:#}\n{patch}");
            sent.push(result["flight"]["code"]["sentBytes"].as_u64().unwrap());
            let steps = [
                ssh.rsync("dev/synced/", &format!("mini:{copy}/")),
                ssh.command(&format!("cd {copy}; {work}")),
                ssh.rsync(&format!("mini:{copy}/"), "dev/synced/"),
            ];
            peer.time(|| steps.map(|mut step| Run::from(step.output().unwrap()).ok()));
            assert!(laptop.read(&format!("dev/synced/{}", file(4_000))).ends_with(&edit));
        }
        cold_peer.report("first time: rsync there, a command, rsync back");
        cold.report("first time: scout ask, until the patch is home");
        let peer = warm_peer.report("20,000 files, 3 changed: rsync, a command, rsync");
        let ours = warm.report("20,000 files, 3 changed: scout ask, until the patch is home");
        against_target("scout over rsync", ours / peer, 0.5, "");
        line(
            "bytes of code sent, the first time and at most after",
            &format!("{} and {}", sent[0], sent[1..].iter().max().unwrap()),
        );
    });
    beside_a_large_transfer(&pair);
}

fn beside_a_large_transfer(pair: &Pair) {
    let Pair { laptop, mini, .. } = pair;
    let mut noise = vec![0; LARGE_BYTES];
    fastrand::Rng::with_seed(1).fill(&mut noise);
    laptop.project("heavy");
    laptop.write("dev/heavy/noise", noise);
    let [mut receipt, mut whole, mut others] = [(); 3].map(|()| Samples::default());
    let handle = receipt
        .time(|| laptop.ask(&["--project", "dev/heavy", "--on", "mini", "--harness", "cat", "hi"]));
    whole.time(|| {
        pair.on_laptop(|| {
            while laptop.flight(&handle)["state"] == "queued" {
                assert_eq!(
                    others.time_process(pair.scout(&["ask", "--to", "vox#cat", "hi"])),
                    "hi\n"
                );
                thread::sleep(Duration::from_millis(20));
            }
        });
        assert_eq!(laptop.ended(&handle)["state"], "completed");
    });
    receipt.report("200 MB: until the receipt");
    whole.report("200 MB: from there until the answer");
    others.report("another ask to that node meanwhile");
    let peaks = [laptop, mini].map(|host| peak_mib(host.node_pid().unwrap()));
    line(
        "peak memory of the asker and the executor",
        &format!("{:.0} and {:.0} MiB", peaks[0], peaks[1]),
    );
}
