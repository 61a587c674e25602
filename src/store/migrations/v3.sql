-- A goal whose rounds are suspended while its agent waits. The host does not persist whether a goal is armed.
CREATE TABLE suspended_goals (
  session TEXT PRIMARY KEY REFERENCES sessions ON DELETE CASCADE,
  goal TEXT NOT NULL
) STRICT;

-- Pruning, which runs at each boot, finds the expired rows without reading the others.
CREATE INDEX ended_waits ON waits (updated_at) WHERE state != 'active';
CREATE INDEX finished_timeouts ON arrivals (due_at) WHERE event IS NULL AND state != 'queued';

-- The addresses on which the hosts receive events.
CREATE TABLE listeners (
  address TEXT PRIMARY KEY,
  -- The last heartbeat, or when it stopped.
  alive_at INTEGER NOT NULL,
  -- When callback URLs last named it, or 0.
  advertised_at INTEGER NOT NULL,
  -- crashed (also while it runs), stopped, restarted, unloaded or reconfigured
  stop_cause TEXT NOT NULL,
  is_ephemeral INTEGER NOT NULL,
  is_gap_queued INTEGER NOT NULL
) STRICT;

-- The gaps in listening that a session has not been told of, and its wake backoff. Without a gap, `due_at` is NULL.
CREATE TABLE gap_notices (
  session TEXT PRIMARY KEY REFERENCES sessions ON DELETE CASCADE,
  wake_at INTEGER,
  due_at INTEGER,
  record TEXT NOT NULL
) STRICT;
CREATE INDEX pending_gap_notices ON gap_notices (due_at) WHERE due_at IS NOT NULL;

-- The files of a glob's checkpoint. There is no foreign key, because a retried save may write them before their watch.
CREATE TABLE watch_files (
  watch TEXT NOT NULL,
  file TEXT NOT NULL,
  record TEXT NOT NULL,
  PRIMARY KEY (watch, file)
) STRICT;

CREATE TRIGGER delete_watch_files AFTER DELETE ON watches BEGIN
  DELETE FROM watch_files WHERE watch = old.key;
END;

-- The `event` condition of a `wait_for` is a wait that its watch owns, until it is released. Its event is an arrival in
-- the state `reserved`, which no message renders.
ALTER TABLE waits ADD COLUMN owner TEXT REFERENCES watches;
ALTER TABLE waits ADD COLUMN arrival INTEGER;
CREATE INDEX owned_waits ON waits (owner, state) WHERE owner IS NOT NULL;

-- Always empty. A save cannot change `waits`, so it releases an owned wait by inserting a row here.
CREATE TABLE wait_releases (
  session TEXT NOT NULL,
  id TEXT NOT NULL,
  is_reported INTEGER NOT NULL,
  has_timed_out INTEGER NOT NULL,
  released_at INTEGER NOT NULL
) STRICT;

CREATE TRIGGER release_wait AFTER INSERT ON wait_releases BEGIN
  UPDATE arrivals SET state = iif(new.is_reported, 'sent', 'withdrawn') WHERE state IN ('reserved', 'withdrawn')
    AND seq IN (SELECT arrival FROM waits WHERE session = new.session AND id = new.id);
  DELETE FROM routes WHERE wait IN (SELECT seq FROM waits WHERE session = new.session AND id = new.id AND state = 'active');
  UPDATE waits SET state = iif(new.has_timed_out, 'timed_out', 'cancelled'), callback = NULL, updated_at = new.released_at
    WHERE session = new.session AND id = new.id AND state = 'active';
  UPDATE waits SET owner = NULL WHERE owner IS NOT NULL AND session = new.session AND id = new.id;
  DELETE FROM wait_releases;
END;

CREATE TRIGGER release_owned_waits BEFORE DELETE ON watches BEGIN
  INSERT INTO wait_releases
    SELECT session, id, false, false, CAST(unixepoch('subsec') * 1000 AS INTEGER) FROM waits WHERE owner = old.key;
END;

CREATE TRIGGER fail_reserved_arrivals BEFORE DELETE ON sessions BEGIN
  UPDATE arrivals SET state = 'failed'
    WHERE seq IN (SELECT arrival FROM waits WHERE session = old.id AND owner IS NOT NULL);
END;

-- An ended wait keeps its `callback`, which moves to the next wait of the same session and id.
CREATE INDEX waits_by_id ON waits (session, id);

-- The waits of the config. They outlive their session: they and their queue move to a placeholder until there is another.
ALTER TABLE waits ADD COLUMN is_declared INTEGER NOT NULL DEFAULT 0;
CREATE INDEX declared_waits ON waits (seq) WHERE is_declared;

CREATE TRIGGER unassign_declared_waits BEFORE DELETE ON sessions
  WHEN old.id != '(unassigned)' AND old.id = (SELECT session FROM waits WHERE is_declared) BEGIN
  INSERT OR IGNORE INTO sessions (id, active_at) VALUES ('(unassigned)', old.active_at);
  UPDATE arrivals SET session = '(unassigned)' WHERE session = old.id AND state = 'queued' AND EXISTS (
    SELECT 1 FROM json_each(detail, '$.waits') WHERE value ->> 0 IN (SELECT seq FROM waits WHERE is_declared));
  UPDATE waits SET session = '(unassigned)' WHERE is_declared;
END;

-- A sender's test of its URL, which only a wait that names its type matches.
ALTER TABLE events ADD COLUMN is_ping INTEGER NOT NULL DEFAULT 0;

-- The number of requests that the ingress refused, in all hosts of the profile.
CREATE TABLE rejections (
  source TEXT NOT NULL,
  cause TEXT NOT NULL,
  count INTEGER NOT NULL,
  first_at INTEGER NOT NULL,
  last_at INTEGER NOT NULL,
  message TEXT NOT NULL,
  PRIMARY KEY (source, cause)
) STRICT;

-- How far each pull source has been read, as JSON. It is written in the transaction that stores the events.
CREATE TABLE pull_cursors (source TEXT PRIMARY KEY, record TEXT NOT NULL) STRICT;
