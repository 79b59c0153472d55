//! What the simulation does not reach: the bytes on the wire, refusals, fairness and query plans.

use data_encoding::HEXLOWER;
use proptest::{prelude::*, test_runner::RngSeed};

use super::{
    simulation::{changes, job, snapshot},
    *,
};
use crate::{
    Handle, SessionId,
    code::Offer,
    flight::{Descendant, Stage, State, Status},
    message::{Audience, Delivery, MessageId, Post},
    turn::*,
    wire::*,
};

struct Desk {
    ledger: Ledger,
    seq: u64,
}

impl Desk {
    fn new(workers: usize) -> Self {
        let mut sql = Connection::open_in_memory().unwrap();
        schema::migrate(&mut sql, 1).unwrap();
        Self { ledger: Ledger::new(sql, Limits { workers, ..Limits::default() }).unwrap(), seq: 0 }
    }

    fn write<T>(&mut self, work: impl FnOnce(&mut Tx) -> Result<T>) -> T {
        self.ledger.transact(1, work).unwrap().0
    }

    fn meet(&mut self, peer: &str) -> Arc<Contact> {
        let hello = Hello { epoch: 1, peer_epoch: 0, marks: Default::default() };
        self.write(|tx| {
            let (contact, _) = tx.greet(&Site::peer(peer))?;
            tx.meet(&contact, &hello).map(|_| contact)
        })
    }

    fn receive(&mut self, from: &Contact, letters: Vec<Vec<u8>>, permit: Permit) {
        let envelopes = letters.into_iter().map(|letter| {
            self.seq += 1;
            Envelope { seq: self.seq, time_left_ms: None, letter }
        });
        let batch = Batch { after: 0, envelopes: envelopes.collect() };
        assert_eq!(self.write(|tx| tx.receive(from, Lane::Work, batch, permit)), self.seq);
    }

    fn ask(&mut self, executor: Site, random: u64) -> FlightId {
        let ask = Ask {
            executor,
            job: job(SessionId::new(random.into())),
            prompt: "hi".into(),
            author: Author::Operator,
            request: None,
            folder: None,
            deliver_within_ms: 1000,
            source: None,
            placement: None,
        };
        self.write(|tx| tx.accept(ask, random)).id
    }

    fn outbox(&mut self, peer: &Contact) -> Vec<Entry> {
        let batch = self.write(|tx| tx.batch(&peer.peer, Lane::Work, 0, 1));
        let letters = batch.into_iter().flat_map(|batch| batch.envelopes);
        letters.map(|sent| postcard::from_bytes::<Letter>(&sent.letter).unwrap().entry).collect()
    }
}

fn letter(entry: Entry) -> Vec<u8> {
    postcard::to_stdvec(&Letter { author: Author::Operator, entry }).unwrap()
}

fn ask_letter(number: u64) -> Vec<u8> {
    let job = Box::new(job(SessionId::new(number.into())));
    letter(Entry::Ask { flight: FlightId::new(1, number), job, prompt: Text::Inline("hi".into()) })
}

#[test]
fn an_entry_that_makes_no_sense_ends_no_flight_and_blocks_no_lane() {
    let mut desk = Desk::new(1);
    let mini = desk.meet("mini");
    let flight = desk.ask(mini.peer.clone(), 2);
    let status = Box::new(Status { state: State::Failed, ..Status::default() });
    let report = Entry::Report { flight: flight.clone(), status, answer: Text::Apart(0) };
    let [work, messages] =
        Lane::ALL.map(|lane| Entry::Refused { lane, seq: u64::MAX, why: "w".into() });
    desk.receive(&mini, [report, work, messages].map(letter).into(), |_| true);
    assert_eq!(desk.write(|tx| tx.known_flight(&flight)).status.state, State::Queued);
    assert!(matches!(desk.outbox(&mini)[..], [Entry::Ask { .. }, Entry::Refused { seq: 1, .. }]));
}

#[test]
fn the_wire_keeps_its_bytes() {
    let flight = FlightId::new(1, 2);
    let status = Status {
        state: State::Failed,
        note: Some("n".into()),
        observed: Observed { session: Some("s".into()), ..Observed::default() },
        approvals: vec![Approval {
            id: "1".into(),
            kind: ApprovalKind::Question,
            title: "t".into(),
            detail: "d".into(),
            options: vec!["o".into()],
        }],
        settled: vec![("0".into(), Decision::Deny)],
        outcome: Some(Outcome {
            usage: Some(Usage {
                input_tokens: 1,
                cached_input_tokens: 2,
                output_tokens: 3,
                cost_micro_usd: Some(4),
            }),
            ..Outcome::failed(Reason::ChainLimit, "m")
        }),
        descendants: vec![Descendant {
            flight: flight.clone(),
            parent: flight.clone(),
            agent_id: "a".into(),
            state: State::Running,
            reason: None,
        }],
        revision: Some("r".into()),
        code_bytes: Some(5),
        changes: Some(changes()),
    };
    let marks = Marks { sent: 3, acked: 4, received: 5 };
    let envelopes = vec![Envelope { seq: 2, time_left_ms: Some(3), letter: vec![4] }];
    let frames = [
        postcard::to_stdvec(&Hello { epoch: 1, peer_epoch: 2, marks: [marks; 2] }).unwrap(),
        postcard::to_stdvec(&Batch { after: 1, envelopes }).unwrap(),
        ask_letter(2),
        letter(Entry::Report {
            flight: flight.clone(),
            status: status.into(),
            answer: Text::Apart(300),
        }),
        letter(Entry::Cancel { flight: flight.clone() }),
        letter(Entry::Collected { flight: flight.clone() }),
        postcard::to_stdvec(&snapshot()).unwrap(),
        postcard::to_stdvec(&[
            Offer::Pack { tag: 1, length: 3, offset: 2 },
            Offer::Later,
            Offer::Never("n".into()),
        ])
        .unwrap(),
        letter(Entry::Decide {
            flight,
            approval: "1".into(),
            decision: Decision::Answer("a".into()),
        }),
        letter(Entry::Refused { lane: Lane::Messages, seq: 7, why: "w".into() }),
        letter(Entry::Message { post: post(1, direct()).into(), body: "b".into() }),
        letter(Entry::Consumed { message: MessageId::new(1, 1) }),
    ];
    let actual = frames.map(|frame| HEXLOWER.encode(&frame) + "\n").concat();
    assert_eq!(actual, include_str!("wire.golden"), "\n{actual}");
}

#[test]
fn an_unknown_or_forbidden_entry_is_answered_and_blocks_nothing() {
    let mut desk = Desk::new(8);
    let peer = desk.meet("laptop");
    let cancel = letter(Entry::Cancel { flight: FlightId::new(1, 9) });
    let permit: Permit = |letter| !matches!(letter.entry, Entry::Cancel { .. });
    desk.receive(&peer, vec![vec![0, 99], cancel, ask_letter(1)], permit);
    let answers = desk.outbox(&peer);
    assert!(matches!(&answers[0], Entry::Refused { seq: 1, why, .. } if why.contains("upgrade")));
    assert!(matches!(&answers[1..], [Entry::Refused { seq: 2, .. }]));
    assert_eq!(desk.write(|tx| tx.at_stage(Stage::Started)), [FlightId::new(1, 1)]);
}

#[test]
fn a_refused_ask_fails_with_the_peers_reason() {
    let mut desk = Desk::new(8);
    let peer = desk.meet("mini");
    let id = desk.ask(peer.peer.clone(), 1);
    let refused = letter(Entry::Refused { lane: Lane::Work, seq: 1, why: "too new".into() });
    desk.receive(&peer, vec![refused], |_| true);
    let status = desk.write(|tx| tx.known_flight(&id)).status;
    assert_eq!(status.failure(), Some((Reason::Refused, "mini refused the ask: too new")));
}

#[test]
fn only_its_own_two_nodes_can_move_a_flight() {
    let mut desk = Desk::new(8);
    let (mini, other) = (desk.meet("mini"), desk.meet("other"));
    let flight = desk.ask(mini.peer.clone(), 1);
    let mut status = Box::<Status>::default();
    status.end(Outcome::of(End::Completed));
    let report =
        Entry::Report { flight: flight.clone(), status, answer: Text::Inline("forged".into()) };
    let cancel = Entry::Cancel { flight: flight.clone() };
    desk.receive(&other, vec![letter(report), letter(cancel), ask_letter(1)], |_| true);
    assert_eq!(desk.write(|tx| tx.known_flight(&flight)).version, 1);
    let fetch = Fetch { flight, part: Part::Prompt, offset: 0 };
    assert_eq!(desk.write(|tx| tx.piece(&other.peer, &fetch)), b"");
    assert_eq!(desk.write(|tx| tx.piece(&mini.peer, &fetch)), b"hi");
}

#[test]
fn a_free_worker_goes_to_the_node_with_the_fewest_runs() {
    let mut desk = Desk::new(2);
    let (busy, quiet) = (desk.meet("busy"), desk.meet("quiet"));
    desk.receive(&busy, (1..=5).map(ask_letter).collect(), |_| true);
    desk.receive(&quiet, vec![ask_letter(6)], |_| true);
    let done = Outcome::of(End::Completed);
    desk.write(|tx| tx.finish(&FlightId::new(1, 1), None, Observed::default(), done, ""));
    let mut started = desk.write(|tx| tx.at_stage(Stage::Started));
    started.sort();
    assert_eq!(started, [FlightId::new(1, 2), FlightId::new(1, 6)]);
}

#[test]
fn a_ref_is_unique_where_it_was_issued_and_wins_there() {
    let mut desk = Desk::new(8);
    let find = |desk: &mut Desk| desk.write(|tx| Ok(tx.find(&Handle::read("00000007")?)));
    let (a, b) = (desk.meet("a"), desk.meet("b"));
    desk.receive(&a, vec![ask_letter(7)], |_| true);
    desk.receive(&b, vec![ask_letter(7 + (1 << 32))], |_| true);
    assert_eq!(find(&mut desk).unwrap_err().candidates.len(), 2);

    let own = desk.ask(Site::HERE, 7 + (2 << 32));
    assert_eq!(own.short_ref(), "00000008");
    desk.receive(&a, vec![ask_letter(8)], |_| true);
    assert_eq!(desk.write(|tx| tx.find(&Handle::read("00000008")?)).unwrap().id, own);
}

#[test]
fn the_work_of_an_ask_does_not_grow_with_history_or_backlog() {
    let steps_after = |earlier: u64| {
        let mut desk = Desk::new(1);
        schema::tune(&desk.ledger.sql).unwrap();
        let peer = desk.meet("mini");
        for number in 0..earlier {
            desk.ask(peer.peer.clone(), 2 * number + 10);
            let local = desk.ask(Site::HERE, 2 * number + 11);
            if number % 2 == 1 {
                desk.write(|tx| tx.cancel(&local, Author::Operator, false));
            }
        }
        let steps = Arc::new(std::sync::atomic::AtomicU64::new(0));
        let counter = steps.clone();
        let count = move || counter.fetch_add(1, std::sync::atomic::Ordering::Relaxed) == u64::MAX;
        desk.ledger.sql.progress_handler(1, Some(count)).unwrap();
        let id = desk.ask(peer.peer.clone(), 1);
        desk.receive(&peer, vec![ask_letter(2)], |_| true);
        desk.write(|tx| {
            tx.finish(
                &FlightId::new(1, 11),
                None,
                Observed::default(),
                Outcome::of(End::Completed),
                "",
            )?;
            tx.find(&Handle::Id(id))?;
            tx.batch(&peer.peer, Lane::Work, 0, 1)?;
            tx.next_fetch(&peer.peer)?;
            tx.wanted_from(&peer.peer, 8)?;
            tx.expire()?;
            tx.next_expiry()?;
            tx.list(Listing::Blocked, Among::Label("a"), 5)?;
            for among in [Among::Label("a"), Among::SentBy("a"), Among::Project("a")] {
                tx.list(Listing::All, among, 5)?;
            }
            [Listing::All, Listing::Blocked, Listing::Failed, Listing::Open]
                .iter()
                .try_for_each(|l| tx.list(*l, Among::All, 5).map(drop))
        });
        steps.load(std::sync::atomic::Ordering::Relaxed)
    };
    assert_eq!(steps_after(20), steps_after(200));
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn a_damaged_letter_is_passed(at in 0..150_usize, byte: u8) {
        let mut damaged = ask_letter(1);
        let at = at % damaged.len();
        damaged[at] = byte;
        let mut desk = Desk::new(8);
        let peer = desk.meet("laptop");
        desk.receive(&peer, vec![damaged, ask_letter(u64::MAX)], |_| true);
        prop_assert!(desk.write(|tx| tx.flight(&FlightId::new(1, u64::MAX))).is_some());
    }
}

fn direct() -> Audience {
    Audience::Mailbox { name: "vox".into(), node_name: "mini".into() }
}

fn post(number: u64, audience: Audience) -> Post {
    Post {
        id: MessageId::new(1, number),
        sender: "operator".into(),
        origin_name: "laptop".into(),
        audience,
        conversation: SessionId::new(1),
        reply_to: None,
    }
}

fn draft(number: u64, to: &Site) -> Draft {
    let (post, destinations) = (post(number, direct()), vec![to.clone()]);
    Draft { post, body: "b".into(), destinations, author: Author::Operator, request: None }
}

#[test]
fn a_message_that_was_refused_or_never_confirmed_does_not_pass_as_stored() {
    let mut desk = Desk::new(8);
    let peer = desk.meet("mini");
    for number in 1..=3 {
        desk.write(|tx| tx.send_message(draft(number, &peer.peer)));
    }
    desk.write(|tx| tx.acknowledge(&peer, Lane::Messages, 2));
    let refusal = Entry::Refused { lane: Lane::Messages, seq: 2, why: "no".into() };
    desk.receive(&peer, vec![letter(refusal)], |_| true);
    let deliveries = |desk: &mut Desk| {
        [1, 2, 3].map(|number| {
            desk.write(|tx| tx.delivery(&tx.message(&MessageId::new(1, number))?.unwrap())).0
        })
    };
    assert_eq!(deliveries(&mut desk), [Delivery::Stored, Delivery::Failed, Delivery::Queued]);
    desk.write(|tx| tx.sever(&peer.peer));
    assert_eq!(deliveries(&mut desk), [Delivery::Stored, Delivery::Failed, Delivery::Failed]);
}

#[test]
fn a_message_that_comes_twice_or_under_a_false_channel_is_stored_once_or_not_at_all() {
    let mut desk = Desk::new(8);
    let peer = desk.meet("laptop");
    let message = |post: Post| letter(Entry::Message { post: post.into(), body: "b".into() });
    let letters = [post(1, direct()), post(1, direct()), post(2, Audience::Channel("ops".into()))];
    desk.receive(&peer, letters.map(message).into(), |_| true);
    let window = Window { after: 0, through: 100, oldest_first: true, limit: 10 };
    assert_eq!(desk.write(|tx| tx.shelved(&[Shelf::All], window)).len(), 1);
    assert!(matches!(&desk.outbox(&peer)[..], [Entry::Refused { seq: 3, .. }]));
}

#[test]
fn an_ask_that_is_sent_again_after_a_prune_does_not_run() {
    let mut desk = Desk::new(1);
    let (peer, flight) = (desk.meet("a"), FlightId::new(1, 7));
    desk.receive(&peer, vec![ask_letter(7)], |_| true);
    assert!(!desk.write(|tx| tx.prune_flight(&flight)), "it is open");
    let done = Outcome::of(End::Completed);
    desk.write(|tx| tx.finish(&flight, None, Observed::default(), done, "answer"));
    assert!(!desk.write(|tx| tx.prune_flight(&flight)), "its report is under way");
    desk.write(|tx| tx.acknowledge(&peer, Lane::Work, u64::MAX));
    assert!(desk.write(|tx| tx.prune_flight(&flight)));

    desk.receive(&peer, vec![ask_letter(7), letter(Entry::Cancel { flight })], |_| true);
    assert_eq!(desk.write(|tx| tx.runs()), 1);
    let unknown = |entry: &Entry| matches!(entry, Entry::Report { status, .. } if status.reason() == Some(Reason::OutcomeUnknown));
    assert_eq!(desk.outbox(&peer).iter().map(unknown).collect::<Vec<_>>(), [true, true]);
}
