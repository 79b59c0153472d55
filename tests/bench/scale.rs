//! Many clients, a long backlog and a slow link. Each load is timed beside a tenth of itself.

use std::time::Instant;

use futures_util::future::{join, join_all};
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use scout_node::{
    Client,
    api::{MessagesRequest, SendRequest},
};

use crate::{
    asks::Pair,
    history::send_many,
    measure::{Samples, against_target, line, peak_mib, runtime},
    support::Host,
    throughput::await_delivery,
};

/// "About ten times", with room for noise.
const MOST_GROWTH: f64 = 13.0;

/// Each client waits on a channel of its own, and one sender posts to each in turn.
pub(crate) fn waiting_clients() {
    let limit = getrlimit(Resource::Nofile);
    setrlimit(Resource::Nofile, Rlimit { current: limit.maximum, ..limit }).unwrap();
    let host = Host::new("laptop");
    let [few, many] = [100, 1_000].map(|clients| {
        let mut samples = Samples::default();
        for round in 0..5 {
            samples.time(|| wake_each(&host, clients, &format!("c{clients}-{round}")));
        }
        samples.report(&format!("API: {clients} clients wait, and each is sent a message"))
    });
    against_target("ten times the clients, over the tenth", many / few, MOST_GROWTH, "");
    report_peak("the node's peak memory", &host);
}

fn wake_each(host: &Host, clients: usize, stem: &str) {
    let channel = |number: usize| Some(format!("{stem}-{number}"));
    runtime().block_on(async {
        let mut waiters = Vec::new();
        for _ in 0..clients {
            waiters.push(Client::connect(&host.home()).await.unwrap());
        }
        let wait = async |(number, mut client): (usize, Client)| {
            let request = MessagesRequest {
                channel: channel(number),
                wait_ms: 600_000,
                ..Default::default()
            };
            assert_eq!(client.call(&request).await.unwrap().messages[0].body, number.to_string());
        };
        let send = async {
            let mut client = Client::connect(&host.home()).await.unwrap();
            for number in 0..clients {
                let (body, channel) = (number.to_string(), channel(number));
                client.call(&SendRequest { body, channel, ..Default::default() }).await.unwrap();
            }
        };
        join(join_all(waiters.into_iter().enumerate().map(wait)), send).await;
    });
}

pub(crate) fn returning_node() {
    let [short, long] = [10_000, 100_000].map(|messages| {
        let pair = Pair::new();
        pair.mini.scout(&["node", "stop"]).ok();
        pair.laptop.sees(&pair.mini, "offline");
        send_many(&pair.laptop, messages, |_| "vox".into());
        let mut samples = Samples::default();
        samples.time(|| {
            pair.mini.scout(&["node", "start"]).ok();
            await_delivery(&pair, "end");
        });
        let time = samples.report(&format!("a node starts and takes {messages} waiting messages"));
        report_peak("the sender's peak memory", &pair.laptop);
        report_peak("the receiver's", &pair.mini);
        time
    });
    against_target("ten times the backlog, over the tenth", long / short, MOST_GROWTH, "");
}

pub(crate) fn slow_link() {
    let pair = Pair::apart(50);
    pair.on_laptop(|| {
        let [mut receipt, mut whole] = [(); 2].map(|()| Samples::default());
        for _ in 0..20 {
            assert_eq!(whole.time_process(pair.scout(&["ask", "--to", "vox#cat", "hi"])), "hi\n");
            receipt.time_process(pair.scout(&["send", "--to", "vox", "hi"]));
        }
        whole.report("round trip of 100 ms: scout ask to cat, until the answer");
        receipt.report("scout send");
    });
    for messages in [1_000, 10_000] {
        let start = Instant::now();
        send_many(&pair.laptop, messages, |_| "vox".into());
        await_delivery(&pair, &format!("end-{messages}"));
        let what = format!("API: {messages} messages, until stored there");
        line(&what, &format!("{:.2?}", start.elapsed()));
    }
}

fn report_peak(what: &str, host: &Host) {
    line(what, &format!("{:.0} MiB", peak_mib(host.node_pid().unwrap())));
}
