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
    -- The id of the ask or message that it carries.
    subject TEXT,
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
    sender TEXT NOT NULL,
    project TEXT NOT NULL,
    state TEXT NOT NULL,
    stage INTEGER,
    expires_at INTEGER,
    record TEXT NOT NULL
) STRICT;
CREATE INDEX flights_by_ref ON flights (ref);
CREATE INDEX flights_by_sender ON flights (sender);
CREATE INDEX flights_by_project ON flights (project);
CREATE INDEX flights_by_root ON flights (root) WHERE root IS NOT NULL;
CREATE UNIQUE INDEX flights_by_request ON flights (request) WHERE request IS NOT NULL;
CREATE INDEX flights_by_stage ON flights (stage, depth, peer) WHERE stage IS NOT NULL;
CREATE INDEX flights_open_by_session ON flights (session) WHERE stage IS NOT NULL;
CREATE INDEX flights_open_in_chains ON flights (session)
    WHERE stage IS NOT NULL AND root IS NOT NULL;
CREATE INDEX flights_by_expiry ON flights (expires_at) WHERE expires_at IS NOT NULL;
CREATE INDEX flights_open ON flights (n) WHERE stage IS NOT NULL;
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

-- The flights whose code is still to be fetched.
CREATE TABLE parcels (
    flight TEXT PRIMARY KEY,
    peer TEXT NOT NULL,
    -- JSON's null for a snapshot.
    changes TEXT NOT NULL
) STRICT;
CREATE INDEX parcels_by_peer ON parcels (peer);

CREATE TABLE sessions (
    id TEXT PRIMARY KEY,
    name TEXT,
    native TEXT,
    record TEXT NOT NULL
) STRICT;
CREATE UNIQUE INDEX sessions_by_name ON sessions (name) WHERE name IS NOT NULL;
CREATE INDEX sessions_by_native ON sessions (native) WHERE native IS NOT NULL;

CREATE TABLE labels (
    label TEXT NOT NULL,
    -- flights.n
    flight INTEGER NOT NULL,
    PRIMARY KEY (label, flight)
) STRICT, WITHOUT ROWID;

-- What the runs here have used. `day` counts from 1970 in UTC. Pruning leaves it alone.
CREATE TABLE tallies (
    day INTEGER NOT NULL,
    harness TEXT NOT NULL,
    model TEXT NOT NULL,
    record TEXT NOT NULL,
    PRIMARY KEY (day, harness, model)
) STRICT, WITHOUT ROWID;

CREATE TABLE quotas (
    harness TEXT NOT NULL,
    name TEXT NOT NULL,
    reported_at INTEGER NOT NULL,
    record TEXT NOT NULL,
    PRIMARY KEY (harness, name)
) STRICT, WITHOUT ROWID;

CREATE TABLE aliases (name TEXT PRIMARY KEY, record TEXT NOT NULL) STRICT;

-- Only ever appended to, apart from pruning. `n` is the cursor of every stream.
CREATE TABLE events (
    n INTEGER PRIMARY KEY,
    at INTEGER NOT NULL,
    cause INTEGER NOT NULL,
    -- The id of a flight or a message.
    subject TEXT NOT NULL
) STRICT;
CREATE INDEX events_of_ends ON events (n) WHERE cause = 3;

-- The last event that each hook is done with.
CREATE TABLE hooks (name TEXT PRIMARY KEY, cursor INTEGER NOT NULL) STRICT, WITHOUT ROWID;

CREATE TABLE messages (
    -- The event that posted it.
    n INTEGER PRIMARY KEY,
    id TEXT NOT NULL UNIQUE,
    conversation TEXT NOT NULL,
    sender TEXT NOT NULL,
    -- Of a direct message, on whichever node.
    recipient TEXT,
    -- The same, where that is this node.
    mailbox TEXT,
    unread INTEGER NOT NULL,
    request TEXT,
    record TEXT NOT NULL,
    body TEXT NOT NULL
) STRICT;
CREATE INDEX messages_by_conversation ON messages (conversation);
CREATE INDEX messages_by_sender ON messages (sender);
CREATE INDEX messages_by_mailbox ON messages (mailbox) WHERE mailbox IS NOT NULL;
CREATE INDEX messages_to_others ON messages (recipient) WHERE recipient IS NOT NULL AND mailbox IS NULL;
CREATE INDEX messages_unread ON messages (mailbox) WHERE unread;
CREATE UNIQUE INDEX messages_by_request ON messages (request) WHERE request IS NOT NULL;

-- The names under which somebody has sent or read, and on which node.
CREATE TABLE mailboxes (name TEXT NOT NULL, site TEXT NOT NULL, UNIQUE (name, site)) STRICT;

CREATE TABLE channels (name TEXT PRIMARY KEY) STRICT, WITHOUT ROWID;

-- The newest message that each channel has lost, by which a guest's cursor is known to be stale.
CREATE TABLE pruned_channels (conversation TEXT PRIMARY KEY, through INTEGER NOT NULL) STRICT, WITHOUT ROWID;
CREATE TRIGGER channel_pruned AFTER DELETE ON messages WHEN old.recipient IS NULL BEGIN
    INSERT INTO pruned_channels VALUES (old.conversation, old.n)
    ON CONFLICT DO UPDATE SET through = max(through, old.n);
END;

CREATE TABLE read_marks (
    reader TEXT NOT NULL,
    conversation TEXT NOT NULL,
    through INTEGER NOT NULL,
    PRIMARY KEY (reader, conversation)
) STRICT, WITHOUT ROWID;

-- Flights and messages that are gone. They stay known, so that none is run or stored again.
CREATE TABLE pruned (id TEXT PRIMARY KEY, request TEXT) STRICT, WITHOUT ROWID;
CREATE INDEX pruned_by_request ON pruned (request) WHERE request IS NOT NULL;
