//! The API under load, beside Redis and the bare program. One client drives all three, with
//! requests made beforehand, so that it takes little of the two cores.

use std::{path::Path, process::Stdio};

use futures_util::future::join_all;
use scout_node::{
    Client,
    api::{AskRequest, Call, FlightRequest, MessagesRequest, SendRequest, Wishes},
};
use tokio::{
    io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader},
    net::UnixStream,
};

use crate::{
    asks::Pair,
    bare::{self, Work},
    measure::{Samples, against_least, against_target, line, runtime},
    support::{Host, wait_until},
};

const IN_FLIGHT: usize = 64;
const MESSAGES: usize = 64_000;
const ROUNDS: usize = 5;
const ASKS: usize = 1_000;

type Stream = BufReader<UnixStream>;

pub(crate) fn durable_messages() {
    let pair = Pair::new();
    pair.laptop.project("arc");
    let body = "x".repeat(512);
    let redis_socket = pair.laptop.path("redis.sock");
    let options = ["--port", "0", "--appendonly", "yes", "--appendfsync", "always", "--save", ""];
    let mut redis = pair.laptop.program("redis-server");
    redis.args(options).arg("--unixsocket").arg(&redis_socket);
    let mut redis = redis.stdout(Stdio::null()).spawn().unwrap();
    wait_until("Redis listens", || redis_socket.exists());
    let xadd =
        ["XADD", "log", "*", "body", &body].map(|word| format!("${}\r\n{word}\r\n", word.len()));
    let xadd = format!("*5\r\n{}", xadd.concat());
    let send = |to: &str| {
        let request = SendRequest { body: body.clone(), to: Some(to.into()), ..Default::default() };
        let json = serde_json::to_string(&request).unwrap();
        let (path, length) = (SendRequest::PATH, json.len());
        format!("POST {path} HTTP/1.1\r\nhost: scout\r\ncontent-length: {length}\r\n\r\n{json}")
    };
    pair.on_laptop(|| {
        let bare_socket = bare::start(&pair.laptop.path(""));
        let socket = pair.laptop.home().socket();
        let [mut peer, mut limit, mut local, mut remote] = [(); 4].map(|()| Samples::default());
        for round in 0..ROUNDS {
            peer.time(|| flood(&redis_socket, xadd.as_bytes(), redis_reply));
            let store = bare::frame(&Work::Store(body.clone()));
            limit.time(|| flood(&bare_socket, &store, async |from| drop(bare_reply(from).await)));
            local.time(|| flood(&socket, send("arc").as_bytes(), http_reply));
            remote.time(|| {
                flood(&socket, send("vox.node:mini").as_bytes(), http_reply);
                await_delivery(&pair, &format!("end-{round}"));
            });
        }
        let rate = |what: &str, samples: &mut Samples| {
            let rate = MESSAGES as f64 * 1e3 / samples.percentile(50);
            line(what, &format!("{rate:.0} a second"));
            rate
        };
        let peer = rate("Redis XADD, appendfsync always", &mut peer);
        rate("the bare program", &mut limit);
        let local = rate("Scout, 512 B messages, 64 in flight", &mut local);
        let remote = rate("the same, until stored on another host", &mut remote);
        against_least("on one host, over Redis", local / peer, 1.0);
        against_least("to another host, over Redis", remote / peer, 0.5);
    });
    redis.kill().unwrap();
    redis.wait().unwrap();
}

pub(crate) fn warm_asks() {
    let pair = Pair::new();
    pair.on_laptop(|| {
        let (runtime, socket) = (runtime(), bare::start(&pair.laptop.path("")));
        let mut bare = BufReader::new(runtime.block_on(UnixStream::connect(socket)).unwrap());
        let mut client = runtime.block_on(Client::connect(&pair.laptop.home())).unwrap();
        let (mut to, mut limit, mut scout) =
            ("vox#echo".into(), Samples::default(), Samples::default());
        for run in 0..ASKS {
            let body = format!("question {run}");
            let ask = bare::frame(&Work::Ask(body.clone()));
            let answer = limit.time(|| {
                runtime.block_on(bare.write_all(&ask)).unwrap();
                runtime.block_on(bare_reply(&mut bare))
            });
            let wishes = Wishes { to: Some(to), ..Wishes::default() };
            let ask = AskRequest { body: body.clone(), wishes, ..AskRequest::default() };
            let flight = scout.time(|| {
                let handle = runtime.block_on(client.call(&ask)).unwrap().binding_ref;
                let wait = FlightRequest {
                    handle,
                    wait_ms: 60_000,
                    with_output: true,
                    ..Default::default()
                };
                runtime.block_on(client.call(&wait)).unwrap()
            });
            assert!(answer == body && flight.output == Some(body));
            to = flight.binding_ref;
        }
        let limit = limit.report("the bare program, with four syncs");
        let scout = scout.report("API: ask a warm echo session on another host, and wait");
        against_target("over the bare program", scout / limit, 2.0, "");
    });
}

/// One sender's messages keep their order, so a last one shows that all have arrived.
pub(crate) fn await_delivery(pair: &Pair, channel: &str) {
    pair.laptop.post_many(channel, &["end".into()]);
    await_post(&pair.mini, channel);
}

/// Waits for the first message of a channel.
pub(crate) fn await_post(host: &Host, channel: &str) {
    let channel = Some(channel.into());
    let page = host.call(&MessagesRequest { channel, wait_ms: 600_000, ..Default::default() });
    assert_eq!(page.messages.len(), 1);
}

fn flood(socket: &Path, request: &[u8], reply: impl AsyncFn(&mut Stream)) {
    let client = async |_| {
        let mut stream = BufReader::new(UnixStream::connect(socket).await.unwrap());
        for _ in 0..MESSAGES / IN_FLIGHT {
            stream.write_all(request).await.unwrap();
            reply(&mut stream).await;
        }
    };
    runtime().block_on(join_all((0..IN_FLIGHT).map(client)));
}

async fn bare_reply(from: &mut Stream) -> String {
    bare::read(from).await.unwrap()
}

async fn redis_reply(from: &mut Stream) {
    assert!(next_line(from).await.starts_with('$'));
    next_line(from).await;
}

async fn http_reply(from: &mut Stream) {
    assert!(next_line(from).await.starts_with("HTTP/1.1 200"));
    let mut length = 0;
    loop {
        match next_line(from).await.trim_end().split_once(": ") {
            Some(("content-length", value)) => length = value.parse().unwrap(),
            Some(_) => {}
            None => break,
        }
    }
    from.read_exact(&mut vec![0; length]).await.unwrap();
}

async fn next_line(from: &mut Stream) -> String {
    let mut line = String::new();
    from.read_line(&mut line).await.unwrap();
    line
}
