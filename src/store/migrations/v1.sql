-- Times are milliseconds since the epoch.

CREATE TABLE sessions (
  id TEXT PRIMARY KEY,
  credits_spent INTEGER NOT NULL DEFAULT 0,
  refilling_since INTEGER NOT NULL DEFAULT 0,
  -- A turn was given a message that needs an answer, and has not ended.
  unanswered INTEGER NOT NULL DEFAULT 0,
  active_at INTEGER NOT NULL,
  -- JSON: when its day of wakes began, and how many it has had.
  day TEXT NOT NULL DEFAULT 'null',
  -- When its user last spoke.
  prompted_at INTEGER
) STRICT;

-- No foreign key: the record of a delivery outlives its session.
CREATE TABLE deliveries (
  id TEXT PRIMARY KEY,
  session TEXT NOT NULL,
  sender TEXT NOT NULL,
  text TEXT NOT NULL,
  urgency TEXT NOT NULL,
  created_at INTEGER NOT NULL,
  -- NULL while it is pending.
  outcome TEXT,
  settled_at INTEGER
) STRICT;
CREATE INDEX pending_deliveries ON deliveries (session) WHERE outcome IS NULL;
CREATE INDEX settled_deliveries ON deliveries (settled_at) WHERE outcome IS NOT NULL;

CREATE TABLE watches (
  key TEXT PRIMARY KEY,
  session TEXT NOT NULL REFERENCES sessions ON DELETE CASCADE,
  alive_at INTEGER NOT NULL,
  record TEXT NOT NULL
) STRICT;
CREATE INDEX watches_by_session ON watches (session);

CREATE TABLE daemon (
  only INTEGER PRIMARY KEY CHECK (only = 1),
  session TEXT NOT NULL,
  -- The last one that was sent.
  brief TEXT
) STRICT;

CREATE TABLE restarts (
  boot TEXT PRIMARY KEY,
  reason TEXT NOT NULL,
  caller TEXT NOT NULL,
  decided_at INTEGER NOT NULL,
  stopped_at INTEGER,
  up_at INTEGER,
  -- The sessions that were to be woken, as a JSON list.
  continued TEXT
) STRICT;

-- What a restart still owes a session.
CREATE TABLE continuations (
  boot TEXT NOT NULL REFERENCES restarts ON DELETE CASCADE,
  session TEXT NOT NULL REFERENCES sessions ON DELETE CASCADE,
  continuation TEXT NOT NULL,
  PRIMARY KEY (session, boot)
) STRICT;

CREATE TABLE open_turns (
  session TEXT PRIMARY KEY REFERENCES sessions ON DELETE CASCADE,
  alive_at INTEGER NOT NULL,
  times_continued INTEGER NOT NULL DEFAULT 0
) STRICT;

-- When something happened that concerns the profile as a whole.
CREATE TABLE marks (name TEXT PRIMARY KEY, at INTEGER NOT NULL) STRICT;

CREATE TABLE waits (
  seq INTEGER PRIMARY KEY AUTOINCREMENT,
  session TEXT NOT NULL REFERENCES sessions ON DELETE CASCADE,
  id TEXT NOT NULL,
  -- active, consumed, timed_out, superseded or cancelled
  state TEXT NOT NULL,
  -- The wait as it was registered, as JSON. It never changes.
  card TEXT NOT NULL,
  task_summary TEXT NOT NULL,
  -- Both are NULL once the wait has ended.
  callback TEXT UNIQUE,
  deadline INTEGER,
  created_at INTEGER NOT NULL,
  updated_at INTEGER NOT NULL
) STRICT;
CREATE UNIQUE INDEX active_waits ON waits (session, id) WHERE state = 'active';
CREATE INDEX waits_by_session ON waits (session);
CREATE INDEX waits_by_deadline ON waits (deadline) WHERE deadline IS NOT NULL;

-- Finds an event's active waits without reading the others.
CREATE TABLE routes (
  anchor TEXT NOT NULL,
  path TEXT NOT NULL,
  value TEXT NOT NULL,
  wait INTEGER NOT NULL REFERENCES waits ON DELETE CASCADE,
  PRIMARY KEY (anchor, path, value, wait)
) STRICT, WITHOUT ROWID;
CREATE INDEX routes_by_wait ON routes (wait);

CREATE TABLE events (
  seq INTEGER PRIMARY KEY,
  id TEXT NOT NULL UNIQUE,
  source TEXT NOT NULL,
  source_event_id TEXT,
  fingerprint TEXT,
  digest BLOB NOT NULL,
  type TEXT NOT NULL,
  received_at INTEGER NOT NULL,
  -- matched, unmatched, shared (a later wait may take it too), conflict, dismissed or escalated
  disposition TEXT NOT NULL,
  note TEXT,
  summary TEXT,
  body TEXT NOT NULL
) STRICT;
CREATE UNIQUE INDEX events_by_sender_id ON events (source, source_event_id) WHERE source_event_id IS NOT NULL;
CREATE UNIQUE INDEX events_by_fingerprint ON events (source, fingerprint) WHERE fingerprint IS NOT NULL;
CREATE INDEX unclaimed_events ON events (received_at, type) WHERE disposition IN ('unmatched', 'shared', 'conflict');

-- What a session is to be told about its waits. Those that are queued together share one delivery.
CREATE TABLE arrivals (
  seq INTEGER PRIMARY KEY AUTOINCREMENT,
  session TEXT NOT NULL,
  event INTEGER REFERENCES events ON DELETE CASCADE,
  -- JSON: its relation, its waits and a note.
  detail TEXT NOT NULL,
  urgent INTEGER NOT NULL,
  due_at INTEGER NOT NULL,
  -- queued, sent, withdrawn or failed
  state TEXT NOT NULL DEFAULT 'queued',
  delivery TEXT
) STRICT;
CREATE INDEX queued_arrivals ON arrivals (session, urgent, due_at) WHERE state = 'queued';
CREATE INDEX withdrawn_arrivals ON arrivals (session) WHERE state = 'withdrawn';
CREATE INDEX arrivals_by_event ON arrivals (event);

CREATE TRIGGER fail_arrivals AFTER DELETE ON sessions BEGIN
  UPDATE arrivals SET state = 'failed' WHERE session = old.id AND state = 'queued';
END;
