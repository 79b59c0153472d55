//! Finds and ranks sessions.
//!
//! FTS5's own ranking reads every match of every word, which for a common word is most of the index.
//! Here the newest matches are ranked by what is known without their text, and only the best of
//! those are read. Since every word must occur, how rare each is matters little, and leaving that
//! out makes the scores of different nodes comparable.

use std::{
    collections::HashMap,
    time::{Duration, Instant},
};

use rusqlite::{OptionalExtension, Result, params};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{
    index::{Index, first_id_of},
    words::{self, Expression},
};
use crate::{address::normalise, ids, transcripts::EventKind};

pub const MAX_HITS: usize = 200;
const DEFAULT_HITS: usize = 10;
/// Older matches are not looked at once there are this many, in enough sessions.
const ENOUGH_MATCHES: usize = 2000;
const TIME_LIMIT: Duration = Duration::from_secs(5);
/// The most passages of one session that are read.
const PASSAGES_PER_SESSION: usize = 4;
const USUAL_PASSAGE_BYTES: f64 = 1000.0;

#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default)]
pub struct Query {
    /// Words that must all be in one message, and phrases in double quotes. There are no operators.
    pub text: String,
    pub harness: Option<String>,
    pub project: Option<String>,
    /// Only what was written this recently.
    pub within_ms: Option<u64>,
    /// 10 unless given, and at most 200.
    pub limit: Option<usize>,
}

pub struct Found {
    /// The best first.
    pub hits: Vec<Hit>,
    pub coverage: Coverage,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Coverage {
    /// There were so many matches that only the newest were ranked.
    pub newest_only: bool,
    /// Only the start of the query was used.
    pub shortened: bool,
    /// When the last run of indexing ended. Null if it is under way or was cut short.
    pub indexed_at: Option<u64>,
    /// Transcripts that it left out.
    pub left_out: usize,
}

/// A session, with its best match.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Hit {
    pub score: f64,
    pub harness: String,
    /// The harness's own id for the session, or else Scout's.
    pub session_id: String,
    pub project: Option<String>,
    pub cwd: Option<String>,
    /// The transcript, unless the match is in one of Scout's asks.
    pub path: Option<String>,
    /// The ask that matched, or else the last in that session.
    pub flight_id: Option<String>,
    pub kind: EventKind,
    pub at: u64,
    pub snippet: String,
    /// The shell command that continues the session, on the node that has it.
    pub resume: Option<String>,
}

/// The matches in one session.
#[derive(Default)]
struct Matches {
    /// Of its asks and of its transcripts, which repeat each other.
    counts: [usize; 2],
    /// The most promising first.
    best: Vec<Passage>,
}

struct Passage {
    id: u64,
    source: u64,
    kind: EventKind,
    at: u64,
    length: f64,
}

impl Query {
    pub fn limit(&self) -> usize {
        self.limit.unwrap_or(DEFAULT_HITS).min(MAX_HITS)
    }

    /// Drops most of the text that would not be used, so that it need not travel.
    pub fn shorten(&mut self) {
        self.text.truncate(self.text.ceil_char_boundary(words::MAX_QUERY_BYTES + 1));
    }

    pub(super) fn run(&self, index: &Index, is_kept: impl Fn(&str) -> bool) -> Result<Found> {
        let (expression, (indexed_at, left_out)) =
            (words::expression(&self.text), index.last_run()?);
        let coverage =
            Coverage { newest_only: false, shortened: expression.shortened, indexed_at, left_out };
        let mut found = Found { hits: Vec::new(), coverage };
        if expression.terms == 0 {
            return Ok(found);
        }
        let mut sessions;
        (sessions, found.coverage.newest_only) = self.gather(index, &expression, &is_kept)?;
        // The sort is stable, so among equals the newest stays first.
        sessions.sort_by(|a, b| b.promise().total_cmp(&a.promise()));
        let reads = self.limit().max(DEFAULT_HITS) + DEFAULT_HITS;
        sessions.truncate(reads);
        for session in &sessions {
            let mut read = Vec::new();
            for passage in session.best.iter().take(reads / sessions.len()) {
                read.push((passage, passage.read(index, &expression)?));
            }
            if let Some((passage, (score, snippet))) =
                read.into_iter().min_by(|a, b| b.1.0.total_cmp(&a.1.0))
            {
                let score = (score * session.weight() * 1000.0).round() / 1000.0;
                found.hits.push(passage.hit(index, score, snippet, &is_kept)?);
            }
        }
        found.hits.sort_by(Hit::rank);
        found.hits.truncate(self.limit());
        Ok(found)
    }

    /// The sessions of the newest matches, and whether there are older ones.
    fn gather(
        &self,
        index: &Index,
        expression: &Expression,
        is_kept: &impl Fn(&str) -> bool,
    ) -> Result<(Vec<Matches>, bool)> {
        let since = self.within_ms.map_or(0, |within| ids::now().saturating_sub(within));
        let (harness, project) =
            (self.harness.as_deref().map(normalise), self.project.as_deref().map(normalise));
        let mut describe = index.sql.prepare(
            "SELECT session, iif(path IS NULL, key, NULL) FROM sources
             WHERE id = ?1 AND (?2 IS NULL OR harness = ?2) AND (?3 IS NULL OR project = ?3)",
        )?;
        let mut matches = index.sql.prepare(
            "SELECT id, source, kind, at, length FROM words CROSS JOIN passages ON id = words.rowid
             WHERE words MATCH ? AND words.rowid >= ? ORDER BY words.rowid DESC",
        )?;
        let mut rows = matches.query(params![expression.text, first_id_of(since)])?;
        let (mut sessions, mut by_name, mut by_source) =
            (Vec::<Matches>::new(), HashMap::new(), HashMap::new());
        let (deadline, mut count) = (Instant::now() + TIME_LIMIT, 0);
        while let Some(row) = rows.next()? {
            if count >= ENOUGH_MATCHES && sessions.len() >= self.limit()
                || Instant::now() > deadline
            {
                return Ok((sessions, true));
            }
            let kind = EventKind::ALL.get(row.get::<_, usize>(2)?).copied();
            let passage = Passage {
                id: row.get(0)?,
                source: row.get(1)?,
                kind: kind.unwrap_or(EventKind::Other),
                at: row.get(3)?,
                length: row.get(4)?,
            };
            if passage.at < since {
                continue;
            }
            let place = match by_source.get(&passage.source) {
                Some(place) => *place,
                None => {
                    let source: Option<(String, Option<String>)> = describe
                        .query_row(params![passage.source, harness, project], |row| row.try_into())
                        .optional()?;
                    let source = source.filter(|(_, ask)| ask.as_deref().is_none_or(is_kept));
                    let place = source.map(|(session, ask)| {
                        let number = by_name.entry(session).or_insert_with(|| {
                            sessions.push(Matches::default());
                            sessions.len() - 1
                        });
                        (*number, usize::from(ask.is_none()))
                    });
                    by_source.insert(passage.source, place);
                    place
                }
            };
            if let Some((session, side)) = place {
                count += 1;
                sessions[session].add(side, passage);
            }
        }
        Ok((sessions, false))
    }
}

impl Hit {
    /// The better first, and among equals the newer.
    pub fn rank(&self, other: &Self) -> std::cmp::Ordering {
        other.score.total_cmp(&self.score).then(other.at.cmp(&self.at))
    }
}

impl Matches {
    fn add(&mut self, side: usize, passage: Passage) {
        self.counts[side] += 1;
        let place = self.best.partition_point(|better| better.score(1.0) >= passage.score(1.0));
        self.best.insert(place, passage);
        self.best.truncate(PASSAGES_PER_SESSION);
    }

    /// A session that keeps coming back to the words is about them.
    fn weight(&self) -> f64 {
        1.0 + (self.counts[0].max(self.counts[1]) as f64).ln() / 8.0
    }

    fn promise(&self) -> f64 {
        self.weight() * self.best.first().map_or(0.0, |passage| passage.score(1.0))
    }
}

impl Passage {
    /// BM25's term for words that occur `times` each, weighted by who wrote them.
    fn score(&self, times: f64) -> f64 {
        let speaker = match self.kind {
            EventKind::User => 1.0,
            EventKind::Assistant => 0.9,
            EventKind::Tool => 0.6,
            _ => 0.4,
        };
        speaker * times * 2.2 / (times + 1.2 * (0.25 + 0.75 * self.length / USUAL_PASSAGE_BYTES))
    }

    /// Its score now that its text is known, and its snippet.
    fn read(&self, index: &Index, expression: &Expression) -> Result<(f64, String)> {
        let sql = "SELECT highlight(words, 0, ?, ?) FROM words WHERE words MATCH ? AND rowid = ?";
        let params = params![words::OPEN, words::CLOSE, expression.text, self.id];
        let marked: String = index.sql.prepare_cached(sql)?.query_row(params, |row| row.get(0))?;
        let terms = expression.terms as f64;
        let times = (marked.matches(words::OPEN).count() as f64 / terms).max(1.0);
        let (at, run) = words::longest_run(&marked);
        let together = 1.0 + (run.clamp(1, expression.terms) - 1) as f64 / terms;
        Ok((self.score(times) * together, words::snippet(&marked, at)))
    }

    fn hit(
        &self,
        index: &Index,
        score: f64,
        snippet: String,
        is_kept: &impl Fn(&str) -> bool,
    ) -> Result<Hit> {
        let sql = "SELECT found.harness, found.session, found.project, found.cwd, found.path,
                       found.resume, ask.key, ask.resume
                   FROM sources AS found LEFT JOIN sources AS ask ON ask.id = iif(
                       found.path IS NULL, found.id,
                       (SELECT id FROM sources INDEXED BY asks_by_session
                        WHERE session = found.session AND path IS NULL ORDER BY key DESC LIMIT 1))
                   WHERE found.id = ?";
        index.sql.prepare_cached(sql)?.query_row([self.source], |row| {
            let flight_id = row.get::<_, Option<String>>(6)?.filter(|id| is_kept(id));
            Ok(Hit {
                score,
                harness: row.get(0)?,
                session_id: row.get(1)?,
                project: row.get(2)?,
                cwd: row.get(3)?,
                path: row.get(4)?,
                resume: row.get(if flight_id.is_some() { 7 } else { 5 })?,
                flight_id,
                kind: self.kind,
                at: self.at,
                snippet,
            })
        })
    }
}
