//! An adapter that hears a stream which no process wrote.

use std::{cell::RefCell, collections::BTreeMap, env};

use serde_json::Value;
use tokio::{process::Command, runtime::Runtime};

use super::{Json, Protocol, adapter};
use crate::{
    harness::{Event, Harness, Kind, Launch, link::Link, text::MAX_MESSAGE_BYTES},
    turn::{Decision, End, MAX_QUOTA_WINDOWS, Output, Permissions},
};

/// The replies that would let an agent go ahead.
const GRANTS: [&str; 5] = [
    r#""behavior":"allow""#,
    r#""decision":"accept""#,
    r#""action":"accept""#,
    r#""confirmed":true"#,
    r#""outcome":"accepted""#,
];

thread_local! {
    static RUNTIME: Runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().expect("a runtime");
    /// To a process that has exited, so its output ends with the stream. Spawning is slow.
    static LINK: RefCell<Option<Link>> = const { RefCell::new(None) };
}

/// The stream's first line may give the ask's `model`, `effort` and `resume`, the user's `answer` to
/// each request, and `ask` for the `offer` or the `quota` in place of a turn.
pub fn converse(kind: Kind, stream: &[u8]) {
    let first = stream.split(|&byte| byte == b'\n').next().unwrap_or_default();
    let wishes: Value = serde_json::from_slice(first).unwrap_or_default();
    let harness = Harness { name: "agent".into(), kind, command: Vec::new(), env: BTreeMap::new() };
    let [model, effort, resume] = ["model", "effort", "resume"].map(|key| wishes[key].string());
    let plain = Launch::plain(&harness, &env::temp_dir(), "");
    let launch = Launch { model, effort, resume, permissions: Permissions::Ask, ..plain };
    let configure = adapter(kind).expect("it is an agent");
    let Ok(mut protocol) = configure(&launch, &mut Command::new("true")) else { return };
    let conversation = async {
        let spawn = || Link::spawn(&launch, Command::new("true")).expect("`true` is installed");
        let mut link = LINK.take().unwrap_or_else(spawn);
        link.preload(stream);
        match wishes["ask"].text() {
            "offer" => drop(protocol.offer(&mut link, &launch).await),
            "quota" => drop(protocol.quota(&mut link).await),
            _ if protocol.open(&mut link, &launch).await.is_err() => {}
            _ => turn(&mut link, &mut *protocol, wishes["answer"].text(), stream.len()).await,
        }
        LINK.set(Some(link));
    };
    RUNTIME.with(|runtime| runtime.block_on(conversation));
}

async fn turn(link: &mut Link, protocol: &mut dyn Protocol, answer: &str, heard_bytes: usize) {
    // A byte that is no text becomes three, and an edit is indented by its depth.
    let bound = 256 * heard_bytes;
    protocol.prompt(link, "hi".into());
    while let Ok(message) = link.receive().await {
        protocol.hear(link, message);
        while let Some(event) = link.events.pop_front() {
            match event {
                Event::Asked(request) => {
                    let decision = match answer {
                        "" => Decision::Deny,
                        "yes" => Decision::Allow,
                        text => Decision::Answer(text.into()),
                    };
                    assert!(request.approvals.iter().all(|it| it.detail.len() <= bound));
                    let (id, decisions) =
                        (request.id.clone(), vec![decision; request.approvals.len()]);
                    let mut sent = link.child.overhear();
                    protocol.reply(link, request, &decisions);
                    let reply = sent.try_recv().expect("an agent would wait for ever");
                    let reply = String::from_utf8(reply).expect("it is JSON");
                    assert!(sent.is_empty() && reply.lines().count() == 1);
                    assert!(reply.contains(&id.to_string()), "{reply}");
                    let own_words = reply.replace(&id.to_string(), "");
                    let grants = GRANTS.iter().any(|grant| own_words.contains(grant));
                    assert!(!grants || !decisions.contains(&Decision::Deny), "{reply}");
                }
                Event::Ended(ending) => {
                    assert!(ending.answer.len() <= bound);
                    if let End::Failed { message, .. } = ending.end {
                        assert!((1..=MAX_MESSAGE_BYTES).contains(&message.len()));
                    }
                }
                Event::Observed(observed) => assert!(observed.quota.len() <= MAX_QUOTA_WINDOWS),
                Event::Output(
                    Output::Text(text)
                    | Output::ToolResult(text)
                    | Output::ToolCall { input: text, .. },
                ) => assert!(text.len() <= bound),
                Event::Hopeless(_) => protocol.interrupt(link),
                _ => {}
            }
        }
    }
}
