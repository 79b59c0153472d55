//! Asks through the CLI and the API, between two hosts.

use std::{
    fs::File,
    process::Command,
    thread,
    time::{Duration, Instant},
};

use crate::{
    hcom::Hcom,
    lab::{Lab, Machine},
    measure::{Samples, against_target, line, peak_mib},
    ssh::Ssh,
    support::{Host, Run},
};

const RUNS: usize = 300;
/// Lets one side clear up after itself before the other is timed.
const SETTLE: Duration = Duration::from_millis(25);

/// Two paired hosts on one bridge. `mini` has the project vox and the harness cat.
pub(crate) struct Pair {
    pub(crate) laptop: Host,
    pub(crate) mini: Host,
    pub(crate) machines: [Machine; 2],
    _lab: Lab,
}

impl Pair {
    pub(crate) fn new() -> Self {
        Self::apart(0)
    }

    /// With this much delay in each direction.
    pub(crate) fn apart(delay_ms: u32) -> Self {
        let lab = Lab::new();
        let machines = [lab.machine(), lab.machine()];
        if delay_ms > 0 {
            lab.delay(&machines[1], delay_ms, 0);
        }
        let laptop = Host::bare("laptop", Some(machines[0].name()));
        let mini = Host::bare("mini", Some(machines[1].name()));
        mini.project("vox");
        mini.configure("[harness.cat]\nkind = \"command\"\ncommand = [\"cat\"]");
        laptop.set_up();
        mini.set_up();
        laptop.join(&mini);
        Self { laptop, mini, machines, _lab: lab }
    }

    /// Runs `work` inside laptop's namespace, so that a timed process needs no `ip` around it.
    pub(crate) fn on_laptop(&self, work: impl FnOnce() + Send) {
        self.machines[0].enter(work);
    }

    pub(crate) fn scout(&self, args: &[&str]) -> Command {
        let mut command = self.laptop.program_here(env!("CARGO_BIN_EXE_scout"));
        command.args(args);
        command
    }
}

/// The two take turns. Each ask is left to finish, so that neither is timed under the other's load.
pub(crate) fn receipt_against_hcom() {
    let pair = Pair::new();
    pair.laptop.project("arc");
    let hcom = Hcom::start(&pair.laptop);
    pair.on_laptop(|| {
        let [mut peer, mut remote, mut local] = [(); 3].map(|()| Samples::default());
        for run in 0..RUNS {
            let text = format!("Name the package manager ({run}).");
            assert!(peer.time_process(hcom.send(&text)).contains("luna"));
            for (samples, to) in [(&mut remote, "vox#echo"), (&mut local, "arc#echo")] {
                let receipt =
                    samples.time_process(pair.scout(&["ask", "--to", to, "--notify", &text]));
                let handle = receipt.rsplit(' ').next().unwrap().trim();
                assert!(
                    Run::from(pair.scout(&["wait", handle]).output().unwrap()).ok().contains(&text)
                );
            }
        }
        let peer = peer.report("hcom send");
        let remote = remote.report("scout ask --notify, to another host");
        let local = local.report("scout ask --notify, on this host");
        against_target("the slower of the two, over hcom", remote.max(local) / peer, 0.333, "");
    });
}

pub(crate) fn round_trips() {
    let pair = Pair::new();
    let ssh = Ssh::connect(&pair);
    pair.on_laptop(|| {
        let [mut peer, mut whole] = [(); 2].map(|()| Samples::default());
        for run in 0..RUNS {
            let text = format!("question {run}");
            let mut cat = ssh.command("cat");
            cat.stdin(File::open(pair.laptop.write("question", &text)).unwrap());
            thread::sleep(SETTLE);
            assert_eq!(peer.time_process(cat), text);
            thread::sleep(SETTLE);
            let ask = pair.scout(&["ask", "--to", "vox#cat", &text]);
            assert_eq!(whole.time_process(ask).trim(), text);
        }
        let peer = peer.report("ssh host cat, multiplexed");
        let whole = whole.report("scout ask to another host's cat, until the answer is printed");
        against_target("over ssh", whole / peer, 0.75, "");
        for command in [&["who"][..], &["mesh", "status"], &["status", "--all"]] {
            let mut samples = Samples::default();
            (0..RUNS).for_each(|_| drop(samples.time_process(pair.scout(command))));
            samples.report(&format!("scout {}", command.join(" ")));
        }
    });
}

pub(crate) fn large_inputs() {
    let pair = Pair::new();
    let mut random = fastrand::Rng::with_seed(1);
    for mebibytes in [1, 16] {
        let letter = |at: usize| if at % 80 == 79 { '\n' } else { random.alphanumeric() };
        let text: String = (0..mebibytes << 20).map(letter).collect();
        pair.laptop.write("prompt", &text);
        let mut samples = Samples::default();
        for _ in 0..5 {
            let answer = samples.time_process(pair.laptop.command(&[
                "ask",
                "--to",
                "vox#cat",
                "--prompt-file",
                "prompt",
            ]));
            assert!(answer.trim_end() == text.trim_end());
        }
        samples.report(&format!("{mebibytes} MiB to another host's cat and back"));
    }
    let peaks = [&pair.laptop, &pair.mini].map(|host| peak_mib(host.node_pid().unwrap()));
    line(
        "peak memory of the asker and the executor",
        &format!("{:.0} and {:.0} MiB", peaks[0], peaks[1]),
    );

    for project in 0..1000 {
        pair.mini.write(
            &format!("dev/group-{}/app-{project}/.git/HEAD", project % 10),
            "ref: refs/heads/main\n",
        );
    }
    pair.on_laptop(|| {
        let [mut who, mut ask] = [(); 2].map(|()| Samples::default());
        for run in 0..50 {
            assert_eq!(who.time_process(pair.scout(&["who"])).lines().count(), 1002);
            ask.time_process(pair.scout(&["ask", "--to", &format!("app-{}#cat", run * 17), "hi"]));
        }
        who.report("scout who, with 1,000 projects on the other host");
        ask.report("scout ask to one of them, until the answer is printed");
    });

    pair.mini.scout(&["node", "stop"]).ok();
    let prompts: Vec<_> = (0..2000).map(|number| number.to_string()).collect();
    let start = Instant::now();
    let flights = pair.laptop.ask_many("vox#echo", 50, &prompts);
    line(
        "API: 2,000 asks queued by 50 clients",
        &format!("{:.0} a second", 2000.0 / start.elapsed().as_secs_f64()),
    );
    let start = Instant::now();
    pair.mini.scout(&["node", "start"]).ok();
    flights.iter().rev().take(50).for_each(|flight| drop(pair.laptop.ended(flight)));
    line(
        "all answered once their node returns",
        &format!("{:.1} s", start.elapsed().as_secs_f64()),
    );
}
