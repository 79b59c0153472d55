-- One row.
CREATE TABLE store (
    epoch INTEGER NOT NULL,
    -- Runs ever started, which the witness file repeats.
    runs INTEGER NOT NULL,
    open_flights INTEGER NOT NULL
) STRICT;

CREATE TABLE peers (
    site TEXT PRIMARY KEY,
    epoch INTEGER NOT NULL DEFAULT 0,
    directory TEXT
) STRICT;

CREATE TABLE lanes (
    site TEXT NOT NULL,
    lane INTEGER NOT NULL,
    queued INTEGER NOT NULL DEFAULT 0,
    sent INTEGER NOT NULL DEFAULT 0,
    acked INTEGER NOT NULL DEFAULT 0,
    received INTEGER NOT NULL DEFAULT 0,
    PRIMARY KEY (site, lane)
) STRICT, WITHOUT ROWID;

CREATE TABLE outbox (
    site TEXT NOT NULL,
    lane INTEGER NOT NULL,
    seq INTEGER NOT NULL,
    -- Set for an ask.
    flight TEXT,
    expires_at INTEGER,
    letter BLOB NOT NULL,
    PRIMARY KEY (site, lane, seq)
) STRICT, WITHOUT ROWID;

-- `record` is the flight. The other columns repeat what queries look for.
CREATE TABLE flights (
    n INTEGER PRIMARY KEY,
    id TEXT NOT NULL UNIQUE,
    ref TEXT NOT NULL,
    peer TEXT NOT NULL,
    session TEXT NOT NULL,
    root TEXT,
    depth INTEGER NOT NULL,
    request TEXT,
    state TEXT NOT NULL,
    stage INTEGER,
    expires_at INTEGER,
    record TEXT NOT NULL
) STRICT;
CREATE INDEX flights_by_ref ON flights (ref);
CREATE INDEX flights_by_root ON flights (root) WHERE root IS NOT NULL;
CREATE UNIQUE INDEX flights_by_request ON flights (request) WHERE request IS NOT NULL;
CREATE INDEX flights_by_stage ON flights (stage, depth, peer) WHERE stage IS NOT NULL;
CREATE INDEX flights_open_by_session ON flights (session) WHERE stage IS NOT NULL;
CREATE INDEX flights_open_in_chains ON flights (session)
    WHERE stage IS NOT NULL AND root IS NOT NULL;
CREATE INDEX flights_by_expiry ON flights (expires_at) WHERE expires_at IS NOT NULL;
CREATE INDEX flights_waiting ON flights (n) WHERE state = 'waiting';
CREATE INDEX flights_failed ON flights (n) WHERE state = 'failed';

-- Prompts and answers in pieces, so that a transfer resumes where it broke.
CREATE TABLE texts (
    flight TEXT NOT NULL,
    part INTEGER NOT NULL,
    start INTEGER NOT NULL,
    bytes BLOB NOT NULL,
    PRIMARY KEY (flight, part, start)
) STRICT;

CREATE TABLE sessions (
    id TEXT PRIMARY KEY,
    name TEXT,
    native TEXT,
    record TEXT NOT NULL
) STRICT;
CREATE UNIQUE INDEX sessions_by_name ON sessions (name) WHERE name IS NOT NULL;
CREATE INDEX sessions_by_native ON sessions (native) WHERE native IS NOT NULL;
