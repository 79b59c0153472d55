//! Messages through the CLI, beside hcom.

use std::{
    io::{BufRead, BufReader},
    process::{Command, Stdio},
    thread,
    time::Duration,
};

use crate::{
    asks::Pair,
    hcom::Hcom,
    measure::{Samples, against_target},
};

const RUNS: usize = 100;
/// Either listener is blocked long before this, and hcom gives no sign of when.
const SETTLE: Duration = Duration::from_millis(80);

pub(crate) fn against_hcom() {
    let pair = Pair::new();
    pair.laptop.project("arc");
    let hcom = Hcom::start(&pair.laptop);
    pair.on_laptop(|| {
        let [mut peer, mut local, mut remote] = [(); 3].map(|()| Samples::default());
        for run in 0..RUNS {
            let text = format!("ping {run}.");
            time_waking(&mut peer, hcom.listen(), hcom.send(&text), &text);
            let send = pair.scout(&["send", "--to", "arc", &text]);
            time_waking(&mut local, pair.scout(&["watch", "--once", "--as", "arc"]), send, &text);
            let watch = pair.mini.command(&["watch", "--once", "--as", "vox"]);
            time_waking(&mut remote, watch, pair.scout(&["send", "--to", "vox", &text]), &text);
        }
        let peer = peer.report("hcom send, until hcom listen prints it");
        let local = local.report("scout send, until scout watch prints it");
        remote.report("the same, watched on another host");
        against_target("on one host, over hcom", local / peer, 0.333, "");

        let [mut peer, mut local, mut remote] = [(); 3].map(|()| Samples::default());
        for _ in 0..3 * RUNS {
            peer.time_process(hcom.send("ping"));
            local.time_process(pair.scout(&["send", "--to", "arc", "ping"]));
            remote.time_process(pair.scout(&["send", "--to", "vox", "ping"]));
        }
        let peer = peer.report("hcom send");
        let slower = local.report("scout send").max(remote.report("scout send, to another host"));
        against_target("the slower of the two, over hcom", slower / peer, 0.333, "");
    });
}

/// From the sender's spawn until the listener has printed the text.
fn time_waking(samples: &mut Samples, mut listen: Command, mut send: Command, text: &str) {
    let mut listener = listen.stdout(Stdio::piped()).stderr(Stdio::null()).spawn().unwrap();
    let mut lines = BufReader::new(listener.stdout.take().unwrap()).lines();
    thread::sleep(SETTLE);
    let mut sender = samples.time(|| {
        let sender = send.stdout(Stdio::null()).spawn().unwrap();
        assert!(lines.any(|line| line.unwrap().contains(text)));
        sender
    });
    lines.for_each(drop);
    assert!(sender.wait().unwrap().success() && listener.wait().unwrap().success());
}
