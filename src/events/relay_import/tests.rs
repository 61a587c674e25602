use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};

use rusqlite::Connection;
use serde_json::json;
use sha2::{Digest, Sha256};
use tempfile::TempDir;

use super::copy::copy_rows;
use super::read::{ImportError, MAX_SCHEMA_VERSION, RelayData, RelayDelivery, RelayWait, read_database};
use crate::common::time::UnixMillis;
use crate::events::event::IncomingEvent;
use crate::events::repository::{queue, waits};
use crate::events::wait::WaitSpec;
use crate::json::Document;

const CREATED_AT: &str = "2026-01-02T03:04:05.678Z";
const CREATED_AT_MILLIS: UnixMillis = UnixMillis(1_767_323_045_678);

/// The parts of Relay's schemas that affect the import, each with the version that added it.
const MIGRATIONS: [(i64, &str); 6] = [
    (
        1,
        "CREATE TABLE relay_schema (version);
         CREATE TABLE sessions (id, task_summary, created_at);
         CREATE TABLE waits (id, session_id, phase, status, exclusive, wait_card_json, created_at);
         CREATE TABLE events (id, source, source_event_id, fingerprint, payload_json, state, received_at);
         CREATE TABLE deliveries (id, event_id, session_id, state);
         CREATE TABLE delivery_waits (delivery_id, wait_id);
         INSERT INTO sessions VALUES ('s1', 'Ship it', '2020-01-01T00:00:00.000Z');",
    ),
    (2, "CREATE TABLE monitors (id, session_id, wait_id, state)"),
    (3, "CREATE TABLE activations (id, delivery_ids_json)"),
    (5, "ALTER TABLE delivery_waits ADD ordinal; ALTER TABLE delivery_waits ADD wait_snapshot_json"),
    (8, "ALTER TABLE events ADD correlation_key"),
    (9, "ALTER TABLE activations ADD attempt_count"),
];

struct RelayDatabase {
    db: Connection,
    path: PathBuf,
    directory: TempDir,
}

impl RelayDatabase {
    fn new(version: i64) -> Self {
        let directory = TempDir::new().unwrap();
        let path = directory.path().join("relay 100% #中.sqlite");
        let relay = Self { db: Connection::open(&path).unwrap(), path, directory };
        relay.execute_sql("PRAGMA journal_mode = WAL; PRAGMA synchronous = OFF");
        MIGRATIONS.iter().filter(|(since, _)| *since <= version).for_each(|(_, sql)| relay.execute_sql(sql));
        relay.execute_sql(&format!("INSERT INTO relay_schema VALUES (1), ({version})"));
        relay
    }

    fn execute_sql(&self, sql: &str) {
        self.db.execute_batch(sql).unwrap();
    }

    fn insert_wait(&self, id: &str, status: &str, spec_json: &str) {
        self.db
            .execute("INSERT INTO waits VALUES (?, 's1', 'ci', ?, 1, ?, ?)", [id, status, spec_json, CREATED_AT])
            .unwrap();
    }

    fn insert_event(&self, id: &str, state: &str, fingerprint: &str, payload: &str) {
        let insert = "INSERT INTO events (id, source, source_event_id, fingerprint, payload_json, state, received_at)
                      VALUES (?1, 'webhook', 'sent-' || ?1, ?2, ?3, ?4, ?5)";
        self.db.execute(insert, [id, fingerprint, payload, state, CREATED_AT]).unwrap();
    }

    fn read_data(&self) -> RelayData {
        read_database(&self.path).unwrap()
    }
}

fn build_spec(id: &str) -> WaitSpec {
    let notes = json!({"phase": "ci", "caused_by": "", "actors": [], "entities": [], "prior_exchange": ""});
    let (id, type_pattern, notes) = (id.into(), "ci.passed".into(), serde_json::from_value(notes).unwrap());
    WaitSpec { id, type_pattern, is_exclusive: true, notes, ..WaitSpec::default() }
}

fn read_files(directory: &Path) -> BTreeMap<PathBuf, Vec<u8>> {
    let paths = fs::read_dir(directory).unwrap().map(|entry| entry.unwrap().path());
    // Every reader of a live database writes its read mark to the shared-memory file.
    paths
        .filter(|path| !path.to_string_lossy().ends_with("-shm"))
        .map(|path| (path.clone(), fs::read(path).unwrap()))
        .collect()
}

#[test]
fn every_schema_gives_its_live_waits_and_undelivered_events() {
    for version in 1..=MAX_SCHEMA_VERSION {
        let relay = RelayDatabase::new(version);
        for status in ["active", "claimed", "consumed", "superseded", "cancelled"] {
            relay.insert_wait(status, status, r#"{"expected_event":"ci.passed"}"#);
        }
        for (id, state) in [
            ("new", "received"),
            ("half", "routing"),
            ("old", "resolved"),
            ("shared", "dispatched"),
            ("undelivered", "resolved"),
        ] {
            relay.insert_event(id, state, id, r#"{"type":"ci.passed"}"#);
        }
        relay.execute_sql(
            "INSERT INTO deliveries VALUES ('d1', 'old', 's1', 'resolved'), ('d2', 'shared', 's1', 'queued'),
                 ('d3', 'shared', 's2', 'resolved'), ('d4', 'shared', 's3', 'running'), ('d5', 'undelivered', 's1', 'failed');
             INSERT INTO delivery_waits (delivery_id, wait_id)
                 VALUES ('d1', 'consumed'), ('d2', 'superseded'), ('d2', 'claimed')",
        );
        if version >= 3 {
            relay.execute_sql(
                r#"INSERT INTO activations (id, delivery_ids_json) VALUES ('a', '["d1","d5"]'), ('b', '[')"#,
            );
        }
        let data = relay.read_data();

        let task_summary = "Ship it".into();
        let wait =
            RelayWait { session: "s1".into(), task_summary, created_at: CREATED_AT_MILLIS, spec: build_spec("active") };
        assert_eq!(data.waits, [wait], "schema {version}");
        let ids: Vec<_> = data.events.iter().map(|found| found.event.event_id.as_deref().unwrap()).collect();
        assert_eq!(ids, ["new", "half", "shared", "undelivered"]);
        assert!(
            data.events.iter().all(|found| found.received_at == CREATED_AT_MILLIS && found.event.kind == "ci.passed")
        );
        let build_delivery =
            |session: &str, waits, activation_id| RelayDelivery { session: session.into(), waits, activation_id };
        assert_eq!(data.events[0].deliveries, []);
        let claimed = vec![build_spec("superseded"), build_spec("claimed")];
        assert_eq!(
            data.events[2].deliveries,
            [build_delivery("s1", claimed, None), build_delivery("s3", vec![], None)]
        );
        assert_eq!(data.events[3].deliveries, [build_delivery("s1", vec![], (version >= 3).then(|| "a".into()))]);
        assert_eq!(data.skipped, [""; 0]);
    }
}

#[test]
fn a_wait_keeps_its_continuation_and_no_unknown_key() {
    let relay = RelayDatabase::new(10);
    let stored = r#"{"expected_event":"ci.passed","actors":["ci",7],"continuation":{"next_action":"Merge"},"x":1}"#;
    relay.insert_wait("w", "active", stored);
    let mut expected = build_spec("w");
    expected.notes["actors"] = json!(["ci", "7"]);
    expected.notes.insert("continuation".into(), json!({"next_action": "Merge"}));
    assert_eq!(relay.read_data().waits[0].spec, expected);
}

#[test]
fn an_imported_event_is_the_one_that_a_resend_would_make() {
    let hash_body = |body: &str| hex::encode(Sha256::digest(format!("webhook\0{body}")));
    let bare = "{\"type\":\"a\",\"source_event_id\":\"sent-e\",\"text\":\"\u{2028}\"}";
    let sourced = r#"{"type":"a","source_event_id":"sent-e","source":"webhook"}"#;
    let own = hash_body("the sender's own");
    let signed = format!(r#"{{"type":"a","source_event_id":"sent-e","source":"webhook","fingerprint":"{own}"}}"#);
    let build_payload =
        |body: &str, added| format!(r#"{}{added},"fingerprint":"{}"}}"#, &body[..body.len() - 1], hash_body(body));
    for (sent, fingerprint, payload) in [
        (bare, hash_body(bare), build_payload(bare, r#","source":"webhook""#)),
        (sourced, hash_body(sourced), build_payload(sourced, "")),
        (&signed, own, signed.clone()),
    ] {
        let relay = RelayDatabase::new(10);
        relay.insert_event("e", "received", &fingerprint, &payload);
        let resent = IncomingEvent::from_body(Document::parse(sent).unwrap()).unwrap();
        assert_eq!(relay.read_data().events[0].event, IncomingEvent { event_id: Some("e".into()), ..resent });
    }
}

#[test]
fn invalid_rows_are_reported_and_the_others_are_imported() {
    let relay = RelayDatabase::new(10);
    relay.insert_wait("truncated", "active", "{");
    relay.insert_wait("whole", "active", r#"{"expected_event":"ci.passed"}"#);
    relay.insert_event("invalid", "received", "1", "{");
    relay.insert_event("erased", "resolved", "2", r#"{"__relay_retention_redacted":1}"#);
    relay.insert_event("aliased", "received", "3", r#"{"event_type":"mail"}"#);
    relay.insert_event("plain", "received", "4", "{}");
    relay.execute_sql(
        "INSERT INTO deliveries VALUES ('d', 'erased', 's1', 'failed');
         INSERT INTO monitors VALUES ('live', 's1', 'whole', 'degraded'), ('over', 's1', 'whole', 'completed')",
    );
    let data = relay.read_data();
    assert_eq!(data.waits.len(), 1);
    assert_eq!(data.events.iter().map(|found| &found.event.kind).collect::<Vec<_>>(), ["mail", "untyped"]);
    let starts = ["Wait truncated of session s1", "Event invalid", "Event erased", "Monitor live of session s1"];
    assert_eq!(data.skipped.len(), starts.len());
    assert!(data.skipped.iter().zip(starts).all(|(line, start)| line.starts_with(start)), "{:?}", data.skipped);
}

#[test]
fn no_file_changes_whether_relay_is_running_crashed_or_stopped() {
    let relay = RelayDatabase::new(10);
    relay.insert_wait("w", "active", r#"{"expected_event":"ci.passed"}"#);
    let assert_read_only = |path: &Path| {
        let before = read_files(path.parent().unwrap());
        assert_eq!(read_database(path).unwrap().waits.len(), 1);
        assert!(read_files(path.parent().unwrap()) == before);
    };
    assert_read_only(&relay.path);

    let crashed = TempDir::new().unwrap();
    for (path, bytes) in read_files(relay.directory.path()) {
        fs::write(crashed.path().join(path.file_name().unwrap()), bytes).unwrap();
    }
    assert_read_only(&crashed.path().join(relay.path.file_name().unwrap()));

    relay.db.close().unwrap();
    assert_read_only(&relay.path);
    assert_eq!(fs::read_dir(&relay.directory).unwrap().count(), 1);
}

#[test]
fn a_file_that_is_not_a_known_relay_database_is_rejected_with_the_fix() {
    let get_error = |path: &Path| read_database(path).unwrap_err().to_string();
    let relay = RelayDatabase::new(11);
    std::assert_matches!(read_database(&relay.path), Err(ImportError::NewerSchema(11)));
    assert!(get_error(&relay.path).contains("schema 11 is newer than 10. Update"));
    relay.execute_sql("DROP TABLE relay_schema");
    assert!(get_error(&relay.path).contains("no Relay schema version. Name"));

    let other = relay.directory.path().join("other");
    assert!(get_error(&other).contains("Correct the path"));
    assert!(!other.exists());
    fs::write(&other, "notes ".repeat(100)).unwrap();
    assert!(get_error(&other).contains("Check that this is Relay's database"));
    fs::write(&other, "").unwrap();
    assert_eq!(read_database(&other).unwrap(), RelayData::default());
}

#[test]
fn a_copied_delivery_is_queued_with_its_relay_message_id() {
    let (relay, db, session) = (RelayDatabase::new(10), crate::store::open_in_memory(), "s1".into());
    relay.insert_wait("w", "active", r#"{"expected_event":"e","continuation":{"version":1,"next_action":"Merge"}}"#);
    relay.insert_event("e", "dispatched", "f", r#"{"type":"mail"}"#);
    relay.execute_sql(
        r#"INSERT INTO deliveries VALUES ('d', 'e', 's1', 'queued');
           INSERT INTO activations (id, delivery_ids_json) VALUES ('a', '["d"]')"#,
    );
    let report = copy_rows(&db, relay.read_data()).unwrap();
    assert_eq!(report, ["imported 1 wait(s) and 1 undelivered event(s) from Relay."]);
    let mut expected = relay.read_data().waits.remove(0).spec;
    expected.notes["continuation"] = serde_json::json!({"next_action": "Merge"});
    assert_eq!(waits::list_active(&db, &session).unwrap()[0].spec, expected);
    assert_eq!(queue::list_relay_messages(&db, &session).unwrap(), [(1, "a".into())]);
}
