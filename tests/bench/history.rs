//! Commands on a node with a long history, against the same on a new one.

use std::time::Instant;

use futures_util::future::join_all;
use scout_node::{
    Client,
    api::{AskRequest, FlightRequest, SendRequest, Wishes},
};

use crate::{
    measure::{Samples, against_target, line, resident_mib, runtime},
    support::Host,
};

const RUNS: usize = 100;
const SESSIONS: usize = 8;
const SENDERS: usize = 64;

/// Gives a node real history through its API: ended echo asks to its project vox, and messages of
/// 512 bytes, half to vox and half in eight channels.
pub(crate) fn fill(host: &Host, flights: usize, messages: usize) {
    let home = host.home();
    let ask = async |session: usize| {
        let mut client = Client::connect(&home).await.unwrap();
        let mut to = "vox#echo".to_owned();
        for number in (session..flights).step_by(SESSIONS) {
            let request = AskRequest {
                body: format!("question {number}"),
                wishes: Wishes { to: Some(to), ..Wishes::default() },
                labels: vec![format!("batch-{session}")],
                ..AskRequest::default()
            };
            to = client.call(&request).await.unwrap().binding_ref;
            let wait = FlightRequest { handle: to.clone(), wait_ms: 60_000, ..Default::default() };
            assert_eq!(client.call(&wait).await.unwrap().state.name(), "completed");
        }
    };
    runtime().block_on(join_all((0..SESSIONS).map(ask)));
    send_many(host, messages, |number| match number % 2 {
        0 => "vox".into(),
        _ => format!("channel:c{}", number % 16),
    });
    host.scout(&["down", "--all"]).ok();
}

/// Sends numbered messages of 512 bytes from many clients at once.
pub(crate) fn send_many(host: &Host, messages: usize, to: impl Fn(usize) -> String) {
    let send = async |sender: usize| {
        let mut client = Client::connect(&host.home()).await.unwrap();
        for number in (sender..messages).step_by(SENDERS) {
            let (body, to) = (format!("{number:512}"), Some(to(number)));
            client.call(&SendRequest { body, to, ..Default::default() }).await.unwrap();
        }
    };
    runtime().block_on(join_all((0..SENDERS).map(send)));
}

/// The small store holds just enough to fill every list, so that both print as much.
pub(crate) fn commands_and_start() {
    let start = Instant::now();
    let hosts = [(400, 400), (100_000, 1_000_000)].map(|(flights, messages)| {
        let host = Host::new("laptop");
        host.project("vox");
        fill(&host, flights, messages);
        host
    });
    line("storing 100,000 flights and a million messages", &format!("{:.0?}", start.elapsed()));
    let commands = [
        "send --to vox hi",
        "ask --to vox#echo hi",
        "inbox --as vox",
        "inbox --as vox --unread",
        "inbox --as vox --since 1h",
        "channel c1",
        "channel --list",
        "latest",
        "latest --agent vox",
        "latest --actor nobody",
        "label brief batch-1",
        "status --all",
        "status --failed",
        "status --blocked",
        "who",
        "ps",
        "mesh status",
        "node status",
    ];
    let mut worst = 0.0_f64;
    for command in commands {
        let args: Vec<_> = command.split(' ').collect();
        let ratio = compare(&format!("scout {command}"), &hosts, RUNS, |host, samples| {
            samples.time_process(host.command(&args));
        });
        worst = worst.max(ratio);
    }
    against_target("the worst command, over the small store", worst, 1.5, "");
    let ratio = compare("scout node start", &hosts, 20, |host, samples| {
        host.scout(&["node", "stop"]).ok();
        samples.time_process(host.command(&["node", "start"]));
    });
    against_target("start until healthy, over the small store", ratio, 1.5, "");
    line(
        "the full node, resident",
        &format!("{:.1} MiB", resident_mib(hosts[1].node_pid().unwrap())),
    );
}

pub(crate) fn compare(
    what: &str,
    hosts: &[Host; 2],
    runs: usize,
    time: impl Fn(&Host, &mut Samples),
) -> f64 {
    let mut samples = [Samples::default(), Samples::default()];
    for _ in 0..runs {
        hosts.iter().zip(&mut samples).for_each(|(host, samples)| time(host, samples));
    }
    let [small, full] = samples.map(|mut samples| samples.percentile(50));
    line(what, &format!("{small:.2} ms, and {full:.2} ms when full"));
    full / small
}
