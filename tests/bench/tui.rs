//! `scout tui` on a node with a long history, against the same on a new one.

use std::{
    io::{Read, Write},
    process::Stdio,
};

use crate::{
    history::{compare, fill},
    measure::against_target,
    support::Host,
};

/// From spawn until a list of ended work reaches an 80x24 terminal.
pub(crate) fn first_screen() {
    let hosts = [100, 100_000].map(|flights| {
        let host = Host::new("laptop");
        host.project("vox");
        fill(&host, flights, 0);
        host
    });
    let line = format!("stty cols 80 rows 24; exec {} tui", env!("CARGO_BIN_EXE_scout"));
    let ratio = compare("scout tui, first full screen", &hosts, 40, |host, samples| {
        let mut script = host.program("script");
        script.args(["-qec", &line, "/dev/null"]).stdin(Stdio::piped()).stdout(Stdio::piped());
        let mut terminal = samples.time(|| {
            let mut terminal = script.spawn().unwrap();
            let (mut drawn, mut piece) = (Vec::new(), [0; 4096]);
            // The help line is drawn last, and offers a follow-up once there is work.
            while !String::from_utf8_lossy(&drawn).contains("follow") {
                let length = terminal.stdout.as_mut().unwrap().read(&mut piece).unwrap();
                assert!(length > 0, "it ended: {}", String::from_utf8_lossy(&drawn));
                drawn.extend(&piece[..length]);
            }
            terminal
        });
        let mut keys = terminal.stdin.take().unwrap();
        keys.write_all(b"q").unwrap();
        assert!(terminal.wait_with_output().unwrap().status.success());
    });
    against_target("first full screen, over the small store", ratio, 1.5, "");
}
