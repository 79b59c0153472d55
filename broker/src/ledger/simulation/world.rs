//! The schedule, and the promises that are checked at its end.

use std::collections::{BTreeMap, BTreeSet};

use fastrand::Rng;

use super::{
    code::{changes, snapshot},
    host::{Crash, Host},
    network::{End as LinkEnd, Packet, Phase},
};
use crate::{
    FlightId, SessionId, Site,
    flight::{Assignment, Choice, Job, Source, Stage, State},
    ledger::{Ask, Result, Tx},
    turn::{End, Observed, Outcome, Permissions, Reason},
    wire::{Author, MAX_INLINE_BYTES, Part},
    worker::Progress,
};

const HOSTS: usize = 3;
const HOUR: u64 = 3_600_000;

#[derive(Clone, Copy)]
pub(super) enum Faults {
    /// Loss, duplicates, reordering, partitions and crashes.
    Random(Trouble),
    CrashAt {
        commit: u64,
        after: bool,
    },
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Trouble {
    None,
    /// Lost or restored, as the witness file sees.
    StoresReplaced,
    /// As by a snapshot of the whole machine. Only the marks can tell, and they may tell too late
    /// to stop a second run.
    StoresRolledBackUnseen,
}

pub(super) struct World {
    pub hosts: Vec<Host>,
    pub ends: Vec<LinkEnd>,
    /// On their way to the end with this index.
    pub packets: Vec<(usize, Packet)>,
    pub now: u64,
    seed: u64,
    random: Rng,
    faults: Faults,
    calm: bool,
    commits: u64,
    receipts: Vec<Receipt>,
    /// The runs that did their work to the end.
    worked: BTreeSet<FlightId>,
}

struct Receipt {
    id: FlightId,
    from: usize,
    to: usize,
    session: SessionId,
    prompt: String,
    cancelled: bool,
    forced: bool,
}

pub(super) fn site(host: usize) -> Site {
    Site::peer(host)
}

impl World {
    pub(super) fn new(seed: u64, faults: Faults) -> Self {
        Self {
            hosts: (0..HOSTS as u64).map(|n| Host::new(1000 * HOUR + n * 5 * HOUR)).collect(),
            ends: Vec::new(),
            packets: Vec::new(),
            now: 0,
            seed,
            random: Rng::with_seed(seed),
            faults,
            calm: false,
            commits: 0,
            receipts: Vec::new(),
            worked: BTreeSet::new(),
        }
    }

    pub(super) fn commits(&self) -> u64 {
        self.commits
    }

    pub(super) fn commit<T>(
        &mut self,
        host: usize,
        work: impl FnOnce(&mut Tx) -> Result<T>,
    ) -> Option<Result<T>> {
        let (crashes, after) = match self.faults {
            Faults::Random(_) => (!self.calm && self.random.u8(..40) == 0, self.random.bool()),
            Faults::CrashAt { commit, after } => (commit == self.commits, after),
        };
        self.commits += 1;
        let crash = crashes.then_some(if after { Crash::AfterCommit } else { Crash::BeforeCommit });
        let result = self.hosts[host].commit(self.now, crash, work);
        match &result {
            None => self.hang_up(host),
            Some(Err(refusal)) => {
                assert!(
                    matches!(&*refusal.code, "stale_contact" | "out_of_order"),
                    "seed {}: {refusal}",
                    self.seed
                );
            }
            Some(Ok(_)) => {}
        }
        result
    }

    pub(super) fn play(&mut self, steps: usize) {
        let trouble = self.trouble();
        let unruly = matches!(self.faults, Faults::Random(_));
        for _ in 0..steps {
            self.now += self.random.u64(..20);
            // Most traffic is between two hosts, where it can collide.
            let host = self.random.usize(..HOSTS + 2) % HOSTS;
            let peer = if self.random.u8(..4) > 0 && host < 2 {
                1 - host
            } else {
                self.random.usize(..HOSTS)
            };
            match self.random.u8(..100) {
                0..10 => drop(self.ask(host, peer)),
                10..13 => self.cancel(),
                13..27 => drop(self.work(host)),
                27..30 => drop(self.commit(host, |tx| tx.expire())),
                30..32 if unruly => self.hang_up(host),
                32..34 if unruly && host != peer => self.connect(host, peer),
                34..37 if trouble != Trouble::None => self.hosts[host].back_up(),
                37..39 if trouble != Trouble::None => {
                    let lost = self.random.u8(..4) == 0;
                    self.hosts[host].replace_store(
                        self.now,
                        lost,
                        trouble == Trouble::StoresReplaced,
                    );
                    self.hang_up(host);
                }
                39..50 if host != peer && !self.is_linked(host, peer) => self.connect(host, peer),
                _ => self.carry(unruly),
            }
        }
    }

    /// Heals everything, and returns the ways in which flights ended.
    pub(super) fn settle_and_check(&mut self) -> BTreeSet<String> {
        self.calm = true;
        // A stream that lost a packet is a connection that timed out.
        (0..HOSTS).for_each(|host| self.hang_up(host));
        self.settle();
        let fresh: Vec<_> = (0..HOSTS).filter_map(|host| self.ask_afresh(host)).collect();
        self.settle();
        let seed = self.seed;
        let mut launches = BTreeMap::new();
        for host in &self.hosts {
            let records = host.records();
            let left: u64 = records
                .value("SELECT open_flights + (SELECT count(*) FROM outbox) + (SELECT count(*) FROM parcels) FROM store", [])
                .unwrap();
            assert_eq!(
                (left, records.open_flights(None).unwrap()),
                (0, vec![]),
                "seed {seed}: work is left"
            );
            for (order, (id, prompt)) in host.launches.iter().enumerate() {
                let twice = launches.insert(id.clone(), (order, prompt.clone())).is_some();
                assert!(
                    !twice || self.trouble() == Trouble::StoresRolledBackUnseen,
                    "seed {seed}: {id} ran twice"
                );
            }
        }
        let endings =
            self.receipts.iter().filter_map(|receipt| self.check(receipt, &launches)).collect();
        for (host, id) in fresh {
            let state = self.hosts[host].records().known_flight(&id).unwrap().status.state;
            assert_eq!(state, State::Completed, "seed {seed}: a new ask fails after the trouble");
        }
        if self.trouble() == Trouble::None {
            assert!(
                (0..HOSTS).all(|host| self.awaits_no_word(host)),
                "seed {seed}: changes are stuck"
            );
            let mut last_turn = BTreeMap::new();
            for receipt in self.receipts.iter().filter(|receipt| launches.contains_key(&receipt.id))
            {
                let order = Some(launches[&receipt.id].0);
                assert!(
                    last_turn.insert(&receipt.session, order).flatten() < order,
                    "seed {seed}: turns out of order"
                );
            }
        }
        endings
    }

    fn check(
        &self,
        receipt: &Receipt,
        launches: &BTreeMap<FlightId, (usize, String)>,
    ) -> Option<String> {
        let (seed, id, trouble) = (self.seed, &receipt.id, self.trouble());
        let records = self.hosts[receipt.from].records();
        let launched = launches.get(id);
        assert!(
            launched.is_none_or(|(_, prompt)| *prompt == receipt.prompt),
            "seed {seed}: {id} got another prompt"
        );
        let Some(flight) = records.flight(id).unwrap() else {
            assert!(trouble != Trouble::None, "seed {seed}: {id} is lost");
            return None;
        };
        let is_home = receipt.from == receipt.to || self.hosts[receipt.from].depot.contains(id);
        assert!(flight.status.changes.is_none() || is_home, "seed {seed}: {id} lacks its changes");
        let changed = flight.job.code.is_some() && launched.is_some() && trouble == Trouble::None;
        assert!(!changed || flight.status.changes.is_some(), "seed {seed}: {id} lost its changes");
        let end = flight.status.outcome.unwrap().end;
        let unseen = trouble == Trouble::StoresRolledBackUnseen;
        let is_true = match &end {
            End::Completed => {
                self.worked.contains(id)
                    && records.text(id, Part::Answer).unwrap() == answer(&receipt.prompt)
            }
            End::Cancelled => receipt.cancelled && (unseen || !self.worked.contains(id)),
            End::Failed { reason: Reason::Expired, .. } => unseen || launched.is_none(),
            End::Failed { reason: Reason::OutcomeUnknown, .. } => {
                receipt.forced || trouble != Trouble::None
            }
            End::Failed { reason: Reason::StoreReplaced, .. } => trouble != Trouble::None,
            End::Failed { .. } => false,
        };
        assert!(is_true, "seed {seed}: {id} falsely shows {end:?}");
        Some(match end {
            End::Failed { reason, .. } => format!("{reason:?}"),
            end => format!("{end:?}"),
        })
    }

    fn trouble(&self) -> Trouble {
        match self.faults {
            Faults::Random(trouble) => trouble,
            Faults::CrashAt { .. } => Trouble::None,
        }
    }

    fn settle(&mut self) {
        for _ in 0..500 {
            let mut busy = false;
            for (a, b) in [(0, 1), (0, 2), (1, 2)] {
                if !self.is_linked(a, b) {
                    self.connect(a, b);
                }
            }
            for index in 0..self.ends.len() {
                busy |= self.speak(index);
            }
            while !self.packets.is_empty() {
                let (index, packet) = self.packets.remove(0);
                self.deliver(index, packet);
                busy = true;
            }
            for host in 0..HOSTS {
                busy |= self.work(host);
            }
            if !busy {
                return;
            }
        }
        panic!("seed {}: the nodes never come to rest", self.seed);
    }

    fn carry(&mut self, unruly: bool) {
        for _ in 0..2.min(self.ends.len()) {
            let recent = self.ends.len().saturating_sub(6);
            let index = self.random.usize(recent..self.ends.len());
            self.speak(index);
        }
        for _ in 0..2.min(self.packets.len()) {
            let fault = if unruly { self.random.u8(..30) } else { u8::MAX };
            let at = if fault < 2 { self.random.usize(..self.packets.len()) } else { 0 };
            let (index, packet) = self.packets.remove(at);
            match fault {
                2 => continue,
                3 | 4 => self.packets.push((index, packet.clone())),
                _ => {}
            }
            self.deliver(index, packet);
        }
    }

    fn hang_up(&mut self, host: usize) {
        self.ends
            .iter_mut()
            .filter(|end| end.host == host)
            .for_each(|end| end.phase = Phase::Closed);
    }

    fn ask(&mut self, from: usize, to: usize) -> Option<FlightId> {
        let earlier =
            self.receipts.iter().rfind(|receipt| (receipt.from, receipt.to) == (from, to));
        let session =
            earlier.filter(|_| self.random.u8(..3) == 0).map(|receipt| receipt.session.clone());
        let code = (session.is_none() && self.random.u8(..3) == 0).then(snapshot);
        let session = session.unwrap_or_else(|| SessionId::new(self.random.u128(..)));
        let word = format!("{:08x} ", self.random.u32(..));
        let repeats = if self.random.u8(..12) == 0 { MAX_INLINE_BYTES / 8 } else { 1 };
        let deliver_within_ms =
            if !self.calm && self.random.u8(..5) == 0 { 100 } else { 24 * HOUR };
        let prompt = word.repeat(repeats);
        let ask = Ask {
            executor: if from == to { Site::HERE } else { site(to) },
            job: Job { code, ..job(session.clone()) },
            prompt: prompt.clone(),
            author: Author::Operator,
            request: None,
            folder: None,
            deliver_within_ms,
            source: None,
            placement: None,
        };
        let random = self.random.u64(..);
        let id = self.commit(from, |tx| tx.accept(ask, random))?.unwrap().id;
        self.receipts.push(Receipt {
            id: id.clone(),
            from,
            to,
            session,
            prompt,
            cancelled: false,
            forced: false,
        });
        Some(id)
    }

    fn ask_afresh(&mut self, host: usize) -> Option<(usize, FlightId)> {
        Some((host, self.ask(host, (host + 1) % HOSTS)?))
    }

    fn cancel(&mut self) {
        let force = self.random.u8(..5) == 0;
        let back = self.random.usize(..3);
        let Some(receipt) = self.receipts.iter_mut().nth_back(back) else { return };
        (receipt.cancelled, receipt.forced) = (true, receipt.forced || force);
        let (host, id) = (receipt.from, receipt.id.clone());
        if self.hosts[host].records().flight(&id).unwrap().is_some() {
            self.commit(host, |tx| tx.cancel(&id, Author::Operator, force));
        }
    }

    /// Moves one run on. Returns whether there was one.
    fn work(&mut self, host: usize) -> bool {
        let started = self.hosts[host].records().at_stage(Stage::Started).unwrap();
        let Some(id) = self.random.choice(started) else { return false };
        let flight = self.hosts[host].records().known_flight(&id).unwrap();
        let stopping = flight.stopping.is_some();
        let (outcome, text) = match self.hosts[host].spool.get(&id) {
            None => (Outcome::failed(Reason::Interrupted, ""), String::new()),
            Some(_) if stopping && !self.worked.contains(&id) => {
                (Outcome::of(End::Cancelled), String::new())
            }
            Some(_) if !self.calm && self.random.bool() => {
                self.commit(host, |tx| tx.progress(&id, None, Some(Progress::default())));
                return true;
            }
            Some(prompt) => {
                self.worked.insert(id.clone());
                (Outcome::of(End::Completed), answer(prompt))
            }
        };
        self.commit(host, |tx| {
            if tx.tree(&flight.job.session)?.is_some() {
                tx.note_changes(&id, Some(changes()))?;
            }
            tx.finish(&id, None, Observed::default(), outcome, &text)
        });
        true
    }
}

fn answer(prompt: &str) -> String {
    prompt.to_ascii_uppercase()
}

pub(in crate::ledger) fn job(session: SessionId) -> Job {
    Job {
        session,
        continues: false,
        sender: "operator".into(),
        origin_name: "laptop".into(),
        assignment: Assignment {
            agent_id: "vox.mini".into(),
            project: "vox".into(),
            workspace: None,
            node_name: "mini".into(),
            harness: Choice { value: "echo".into(), source: Source::Flag },
            model: None,
            effort: None,
            permissions: Permissions::Ask,
            unenforced: false,
        },
        title: "hi".into(),
        deadline_ms: None,
        ancestry: Vec::new(),
        labels: Vec::new(),
        code: None,
        revision: None,
    }
}
