-- One row.
CREATE TABLE last_run (ended_at INTEGER, left_out INTEGER NOT NULL) STRICT;
INSERT INTO last_run VALUES (NULL, 0);

-- A transcript, or one of Scout's asks.
CREATE TABLE sources (
    id INTEGER PRIMARY KEY,
    -- Where a transcript lies, or a flight's id.
    key TEXT NOT NULL UNIQUE,
    -- The file of a transcript. Null for an ask.
    path TEXT,
    harness TEXT NOT NULL,
    -- Shared by a session's asks and its transcripts.
    session TEXT NOT NULL,
    project TEXT,
    cwd TEXT,
    resume TEXT,
    -- How far it has been read.
    position TEXT NOT NULL
) STRICT;
CREATE INDEX asks_by_session ON sources (session, key) WHERE path IS NULL;
CREATE INDEX transcripts ON sources (harness) WHERE path IS NOT NULL;

-- An event, or a piece of a long one. Its id starts with its hour, so the newest matches come first
-- without a sort. Its text lies apart, since ranking reads many of these rows and few texts.
CREATE TABLE passages (
    id INTEGER PRIMARY KEY,
    source INTEGER NOT NULL,
    kind INTEGER NOT NULL,
    at INTEGER NOT NULL,
    length INTEGER NOT NULL
) STRICT;
CREATE INDEX passages_by_source ON passages (source);

CREATE TABLE texts (id INTEGER PRIMARY KEY, text TEXT NOT NULL) STRICT;

CREATE VIRTUAL TABLE words USING fts5 (
    text,
    content = texts,
    content_rowid = id,
    columnsize = 0,
    tokenize = 'porter unicode61 remove_diacritics 2'
);
-- Fewer and larger segments, for less merging.
INSERT INTO words (words, rank) VALUES ('hashsize', 8388608);
