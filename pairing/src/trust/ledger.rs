//! This node's key and the records it holds, on disk and as the mesh's [`Authority`].

use std::{
    collections::{BTreeMap, BTreeSet},
    io,
    path::{Path, PathBuf},
};

use data_encoding::HEXLOWER;
use parking_lot::Mutex;
use scout_mesh::{Authority, NodeId, NodeKey, Records, Verdict, private_file};
use tokio::sync::watch;

use super::{
    evaluate::{RecordSet, Trust},
    record::{Record, RecordId, Statement, is_name},
};

const KEY_FILE: &str = "node.key";
const TRUST_FILE: &str = "trust.records";
/// Over a thousand pairings. Revocations have as much again, so a full ledger still takes them.
const MAX_RECORDS: usize = 4096;

/// Who this node is and whom it trusts.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Roster {
    pub id: NodeId,
    pub name: String,
    /// The trusted peers and their names. Empty if this node was revoked.
    pub members: BTreeMap<NodeId, String>,
    /// The revoked keys and their last names.
    pub revoked: BTreeMap<NodeId, String>,
    /// The name of the member that revoked this node.
    pub revoked_by: Option<String>,
}

#[derive(Debug, thiserror::Error)]
pub enum TrustError {
    #[error("cannot use {}: {cause}", path.display())]
    File { path: PathBuf, cause: io::Error },
    #[error("{} is damaged; restore it from a backup, or delete it and pair again", .0.display())]
    Damaged(PathBuf),
    #[error("{0:?} cannot be a node's name; use one word of at most 64 bytes")]
    Name(String),
    #[error("node {} is not a member; `scout mesh nodes` lists them", .0.short())]
    NotMember(NodeId),
}

pub(crate) struct Ledger {
    dir: PathBuf,
    state: Mutex<State>,
    roster: watch::Sender<Roster>,
}

#[derive(Clone)]
struct State {
    key: NodeKey,
    name: String,
    records: RecordSet,
    arrival: Vec<RecordId>,
}

impl Ledger {
    pub(crate) fn open(dir: &Path, name: &str) -> Result<Self, TrustError> {
        let state = State::load(dir, name)?.map_or_else(|| State::create(dir, name), Ok)?;
        let roster = watch::Sender::new(state.roster());
        let ledger = Self { dir: dir.to_owned(), state: Mutex::new(state), roster };
        ledger.rename(name)?;
        Ok(ledger)
    }

    pub(crate) fn key(&self) -> NodeKey {
        self.state.lock().key.clone()
    }

    pub(crate) fn roster(&self) -> watch::Receiver<Roster> {
        self.roster.subscribe()
    }

    pub(crate) fn rename(&self, name: &str) -> Result<(), TrustError> {
        checked_name(name)?;
        self.commit(|state| {
            state.rename(name);
            Ok(())
        })
    }

    /// Signs an admission without storing it.
    pub(crate) fn admission(&self, subject: NodeId, name: &str) -> Result<Record, TrustError> {
        Ok(Record::sign(&self.key(), Statement::Admit { subject, name: checked_name(name)? }))
    }

    /// The roster that [`Self::add`] would lead to.
    pub(crate) fn preview(&self, records: &Records) -> Roster {
        let mut state = self.state.lock().clone();
        state.take(records);
        state.roster()
    }

    /// Returns once the records are on disk. On an error nothing has changed.
    pub(crate) fn add(&self, records: &Records) -> Result<(), TrustError> {
        self.commit(|state| {
            state.take(records);
            Ok(())
        })
    }

    pub(crate) fn dependents(&self, member: NodeId) -> BTreeSet<NodeId> {
        self.state.lock().trust().dependents(member)
    }

    /// Revokes `member` and those of its dependents that are not in `keep`, and returns them all.
    pub(crate) fn revoke(
        &self,
        member: NodeId,
        keep: &[NodeId],
    ) -> Result<Vec<NodeId>, TrustError> {
        self.commit(|state| {
            let trust = state.trust();
            if !trust.members().contains(&member) {
                return Err(TrustError::NotMember(member));
            }
            // Leaving out an admission would not be final: its subject could come back another way.
            let dropped = trust.dependents(member).into_iter().filter(|node| !keep.contains(node));
            let subjects: Vec<_> = [member].into_iter().chain(dropped).collect();
            let statements: Vec<_> = (subjects.iter().copied())
                .map(|subject| Statement::Revoke { subject, keep: trust.valid_records(subject) })
                .collect();
            statements.into_iter().for_each(|statement| state.sign(statement));
            Ok(subjects)
        })
    }

    /// Starts again with a new key and no members.
    pub(crate) fn reset(&self) -> Result<(), TrustError> {
        let mut state = self.state.lock();
        *state = State::create(&self.dir, &state.name)?;
        self.publish(&state);
        Ok(())
    }

    fn commit<T>(
        &self,
        change: impl FnOnce(&mut State) -> Result<T, TrustError>,
    ) -> Result<T, TrustError> {
        let mut state = self.state.lock();
        let mut next = state.clone();
        let result = change(&mut next)?;
        if next.records.len() != state.records.len() {
            next.save(&self.dir)?;
        }
        *state = next;
        self.publish(&state);
        Ok(result)
    }

    /// A revocation from a member must take effect even when the disk is full.
    fn save_received(&self, state: &State) {
        if let Err(error) = state.save(&self.dir) {
            tracing::error!(%error, "new trust records hold only until the node stops");
        }
        self.publish(state);
    }

    fn publish(&self, state: &State) {
        let roster = state.roster();
        self.roster.send_if_modified(|current| std::mem::replace(current, roster) != *current);
    }
}

impl Authority for Ledger {
    fn members(&self) -> BTreeSet<NodeId> {
        self.roster.borrow().members.keys().copied().collect()
    }

    fn introduction(&self, peer: NodeId) -> Records {
        let state = self.state.lock();
        state.trust().chain(peer, state.key.id()).into_iter().map(Record::to_bytes).collect()
    }

    fn judge(&self, peer: NodeId, introduction: &Records) -> Verdict {
        if self.roster.borrow().members.contains_key(&peer) {
            return Verdict::Member;
        }
        let mut state = self.state.lock();
        let trust = state.trust();
        // A former member that has not heard of this node's own revocation hears it here.
        let own = state.key.id();
        let own_revocation =
            trust.revocation_of(own).filter(|_| !trust.chain(own, peer).is_empty());
        if let Some(revocation) = trust.revocation_of(peer).or(own_revocation) {
            let proof = trust.chain(peer, revocation.signer).into_iter();
            let proof = proof.chain(state.records.get(&revocation.id));
            return Verdict::Revoked(proof.map(Record::to_bytes).collect());
        }
        let Some(chain) = unbroken_chain(own, peer, introduction, &state.records) else {
            return Verdict::Stranger;
        };
        let mut next = state.clone();
        chain.into_iter().for_each(|record| next.insert(record));
        let members = next.trust().members();
        if !members.contains(&peer) || !members.is_superset(&trust.members()) {
            return Verdict::Stranger;
        }
        *state = next;
        self.save_received(&state);
        Verdict::Member
    }

    fn records_after(&self, count: usize) -> Records {
        let state = self.state.lock();
        state.arrival.iter().skip(count).map(|id| state.records[id].to_bytes()).collect()
    }

    fn absorb(&self, records: &Records) -> bool {
        let mut state = self.state.lock();
        let before = state.records.len();
        state.take(records);
        let grew = state.records.len() > before;
        if grew {
            self.save_received(&state);
        }
        grew
    }
}

/// A stranger's records count only as admissions leading from this node to it. The first bad link
/// ends the check, so a stranger cannot make this node verify much.
fn unbroken_chain(
    own: NodeId,
    peer: NodeId,
    links: &Records,
    held: &RecordSet,
) -> Option<Vec<Record>> {
    let (mut chain, mut reached) = (Vec::new(), own);
    for bytes in links {
        let record = Record::decode(bytes).filter(|record| record.signer == reached)?;
        reached = record.admitted()?;
        if !held.contains_key(&record.id()) {
            chain.push(record.is_genuine().then_some(record)?);
        }
    }
    (reached == peer).then_some(chain)
}

/// Whether the key and the records in `dir`, if there are any, can be read.
pub fn check_trust(dir: &Path) -> Result<(), TrustError> {
    State::load(dir, "").map(drop)
}

/// Adds one folder's records to an older copy with the same key, so that it undoes no revocation.
pub fn carry_over_trust(from: &Path, into: &Path) -> Result<(), TrustError> {
    match (State::load(from, "")?, State::load(into, "")?) {
        (Some(newer), Some(mut older)) if newer.key.id() == older.key.id() => {
            newer.arrival.iter().for_each(|id| older.insert(newer.records[id].clone()));
            older.save(into)
        }
        _ => Ok(()),
    }
}

fn checked_name(name: &str) -> Result<String, TrustError> {
    if is_name(name) { Ok(name.to_owned()) } else { Err(TrustError::Name(name.to_owned())) }
}

impl State {
    fn new(key: NodeKey, name: &str) -> Self {
        Self { key, name: name.to_owned(), records: RecordSet::new(), arrival: Vec::new() }
    }

    /// The records go first, so a crash cannot leave a new key among an old key's records.
    fn create(dir: &Path, name: &str) -> Result<Self, TrustError> {
        let mut state = Self::new(NodeKey::generate(), name);
        write_lines(dir.join(TRUST_FILE), [[0; 0]; 0])?;
        write_lines(dir.join(KEY_FILE), [state.key.seed()])?;
        state.rename(&checked_name(name)?);
        state.save(dir)?;
        Ok(state)
    }

    fn load(dir: &Path, name: &str) -> Result<Option<Self>, TrustError> {
        let damaged = |file| TrustError::Damaged(dir.join(file));
        let Some(key) = read_lines(dir.join(KEY_FILE))? else { return Ok(None) };
        let seed = key.concat().try_into().map_err(|_| damaged(KEY_FILE))?;
        let mut state = Self::new(NodeKey::from_seed(seed), name);
        // Skipping a bad line could drop a revocation.
        for bytes in read_lines(dir.join(TRUST_FILE))?.unwrap_or_default() {
            let record = Record::decode(&bytes).filter(Record::is_genuine);
            state.insert(record.ok_or_else(|| damaged(TRUST_FILE))?);
        }
        Ok(Some(state))
    }

    fn save(&self, dir: &Path) -> Result<(), TrustError> {
        write_lines(dir.join(TRUST_FILE), self.arrival.iter().map(|id| self.records[id].to_bytes()))
    }

    fn trust(&self) -> Trust<'_> {
        Trust::evaluate(self.key.id(), &self.records)
    }

    fn roster(&self) -> Roster {
        let (id, trust) = (self.key.id(), self.trust());
        let names = trust.names();
        let name =
            |key: NodeId| names.get(&key).map_or_else(|| key.short(), |name| (*name).to_owned());
        let revoked = trust.revocations().iter().map(|revocation| revocation.subject);
        Roster {
            id,
            name: self.name.clone(),
            members: trust.members().into_iter().map(|key| (key, name(key))).collect(),
            revoked: revoked.filter(|key| *key != id).map(|key| (key, name(key))).collect(),
            revoked_by: trust.revocation_of(id).map(|revocation| name(revocation.signer)),
        }
    }

    fn rename(&mut self, name: &str) {
        name.clone_into(&mut self.name);
        let own = self.records.values().filter(|record| record.signer == self.key.id());
        let last = own
            .filter_map(|record| match &record.statement {
                Statement::Name { name, counter } => Some((*counter, name)),
                _ => None,
            })
            .max();
        if last.is_none_or(|(_, last)| last != name) {
            let counter = last.map_or(0, |(counter, _)| counter.saturating_add(1));
            self.sign(Statement::Name { name: name.to_owned(), counter });
        }
    }

    fn sign(&mut self, statement: Statement) {
        self.insert(Record::sign(&self.key, statement));
    }

    fn take(&mut self, records: &Records) {
        for record in records.iter().filter_map(|bytes| Record::decode(bytes)) {
            let is_revocation = matches!(record.statement, Statement::Revoke { .. });
            let has_room = self.records.len() < MAX_RECORDS * if is_revocation { 2 } else { 1 };
            if has_room && !self.records.contains_key(&record.id()) && record.is_genuine() {
                self.insert(record);
            }
        }
    }

    fn insert(&mut self, record: Record) {
        let id = record.id();
        if self.records.insert(id, record).is_none() {
            self.arrival.push(id);
        }
    }
}

fn read_lines(path: PathBuf) -> Result<Option<Vec<Vec<u8>>>, TrustError> {
    let text = private_file::read(&path)
        .map_err(|cause| TrustError::File { path: path.clone(), cause })?;
    let decode = |text: Vec<u8>| {
        let lines = text.split(u8::is_ascii_whitespace).filter(|line| !line.is_empty());
        lines.map(|line| HEXLOWER.decode(line)).collect::<Result<_, _>>()
    };
    text.map(decode).transpose().map_err(|_| TrustError::Damaged(path))
}

fn write_lines(
    path: PathBuf,
    lines: impl IntoIterator<Item: AsRef<[u8]>>,
) -> Result<(), TrustError> {
    let text: String =
        lines.into_iter().map(|line| HEXLOWER.encode(line.as_ref()) + "\n").collect();
    private_file::write(&path, text.as_bytes()).map_err(|cause| TrustError::File { path, cause })
}

#[cfg(test)]
mod tests {
    use std::{fs, os::unix::fs::PermissionsExt};

    use tempfile::TempDir;

    use super::*;

    fn ledger(name: &str) -> (Ledger, NodeId, TempDir) {
        let dir = TempDir::new().unwrap();
        let ledger = Ledger::open(dir.path(), name).unwrap();
        let id = ledger.key().id();
        (ledger, id, dir)
    }

    fn pair(inviter: &Ledger, joiner: &Ledger) {
        let admit = |by: &Ledger, of: &Ledger| by.admission(of.key().id(), "n").unwrap().to_bytes();
        inviter.add(&vec![admit(inviter, joiner), admit(joiner, inviter)]).unwrap();
        joiner.add(&inviter.records_after(0)).unwrap();
    }

    #[test]
    fn a_member_admitted_elsewhere_introduces_itself() {
        let [(a, a_id, _a), (b, _, _b), (c, c_id, _c), (d, d_id, _d)] =
            ["a", "b", "c", "d"].map(ledger);
        pair(&a, &b);
        pair(&b, &c);
        let introduction = c.introduction(a_id);
        let self_made = vec![introduction[0].clone(), d.admission(d_id, "d").unwrap().to_bytes()];
        assert_eq!(a.judge(c_id, &Records::new()), Verdict::Stranger);
        assert_eq!(a.judge(d_id, &introduction), Verdict::Stranger);
        assert_eq!(a.judge(d_id, &self_made), Verdict::Stranger);
        assert_eq!(a.members().len(), 1, "a refused introduction leaves nothing behind");
        assert_eq!(a.judge(c_id, &introduction), Verdict::Member);
    }

    #[test]
    fn a_revoked_dialer_learns_why_and_brings_nobody_in() {
        let [(a, a_id, _a), (b, b_id, _b), (c, c_id, _c)] = ["a", "b", "c"].map(ledger);
        pair(&a, &b);
        a.revoke(b_id, &[]).unwrap();
        pair(&b, &c);
        assert_eq!(a.judge(c_id, &c.introduction(a_id)), Verdict::Stranger);
        let Verdict::Revoked(proof) = a.judge(b_id, &b.introduction(a_id)) else {
            panic!("not refused")
        };
        assert!(b.absorb(&proof));
        assert_eq!(b.roster().borrow().revoked_by.as_deref(), Some("a"));
        assert!(b.members().is_empty());
    }

    #[test]
    fn a_revoked_node_tells_former_members_and_no_strangers() {
        let [(a, _, _a), (b, b_id, _b), (c, c_id, _c), (_, d_id, _d)] =
            ["a", "b", "c", "d"].map(ledger);
        pair(&a, &b);
        pair(&a, &c);
        a.revoke(b_id, &[]).unwrap();
        b.absorb(&a.records_after(0));
        assert_eq!(b.judge(d_id, &Records::new()), Verdict::Stranger);
        let Verdict::Revoked(proof) = b.judge(c_id, &c.introduction(b_id)) else {
            panic!("not told")
        };
        assert!(c.absorb(&proof) && !c.members().contains(&b_id));
    }

    #[test]
    fn trust_is_private_survives_a_restart_and_is_never_half_read() {
        let [(a, _, dir), (b, _, _b)] = ["a", "b"].map(ledger);
        pair(&a, &b);
        let reopened = Ledger::open(dir.path(), "a").unwrap();
        assert_eq!(*reopened.roster().borrow(), *a.roster().borrow());
        assert_eq!(reopened.records_after(0), a.records_after(0));
        for file in [KEY_FILE, TRUST_FILE] {
            assert_eq!(
                fs::metadata(dir.path().join(file)).unwrap().permissions().mode() & 0o777,
                0o600
            );
        }
        let text = fs::read(dir.path().join(TRUST_FILE)).unwrap();
        fs::write(dir.path().join(TRUST_FILE), &text[..text.len() - 3]).unwrap();
        assert!(matches!(Ledger::open(dir.path(), "a"), Err(TrustError::Damaged(_))));
    }
}
