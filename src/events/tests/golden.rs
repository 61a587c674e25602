//! Reads the rows that version 0.3.0 wrote. `golden.json` is what that version's code read from them.

use rusqlite::Connection;
use rusqlite::types::FromSql;
use serde_json::{Value, json};

use crate::common::time::UnixMillis;
use crate::events::delivery::render::render_queue;
use crate::events::event::IncomingEvent;
use crate::events::repository::{events, queue, waits};
use crate::events::view;
use crate::events::wait::WaitState;
use crate::host::SessionId;
use crate::json::Document;
use crate::store;

const NOW: UnixMillis = UnixMillis(1_767_228_000_000);

fn select_column<T: FromSql>(db: &Connection, query: &str) -> Vec<T> {
    db.prepare(query).unwrap().query_map([], |row| row.get(0)).unwrap().map(Result::unwrap).collect()
}

/// `continuation.version` is removed when a wait is read.
fn remove_version(json: &str) -> String {
    json.replace(r#""version":1,"#, "").replace(r#"\"version\":1,"#, "")
}

/// The envelope, with the heading in place of `activation_id`, which differs in each rendering.
fn parse_message(text: &str) -> Value {
    let mut envelope = super::parse_envelope(text);
    envelope["activation_id"] = text.lines().next().into();
    envelope
}

/// Removes what 0.3.0 rendered and this version does not: `delivery_id`, empty notes, and what a matched wait expected.
fn shorten_message(mut envelope: Value) -> Value {
    const NOTE_KEYS: [&str; 7] =
        ["phase", "caused_by", "prior_exchange", "actors", "entities", "continuation", "task_summary"];
    let has_value = |value: &Value| ![json!(""), json!([]), json!({})].contains(value);
    for delivery in envelope["deliveries"].as_array_mut().unwrap().iter_mut().filter_map(Value::as_object_mut) {
        delivery.shift_remove("delivery_id");
        let has_event = delivery.contains_key("event");
        for wait in delivery.get_mut("matched_waits").and_then(Value::as_array_mut).into_iter().flatten() {
            if let Some(Value::Object(continuation)) = wait.get_mut("continuation") {
                continuation.retain(|_, value| has_value(value));
            }
            let is_rendered = |key: &str| !has_event || key == "wait_id" || NOTE_KEYS.contains(&key);
            wait.as_object_mut().unwrap().retain(|key, value| is_rendered(key) && has_value(value));
        }
    }
    envelope
}

#[track_caller]
fn assert_golden(section: &str, actual: Vec<Value>) {
    let json = remove_version(include_str!("golden.json")).replace("\"fates\":", "\"deliveries\":");
    let mut golden: Value = serde_json::from_str(&json).unwrap();
    for queue in golden["queues"].as_array_mut().unwrap() {
        queue["text"] = shorten_message(parse_message(queue["text"].as_str().unwrap()));
    }
    let expected = golden[section].as_array().unwrap();
    assert_eq!(actual.len(), expected.len());
    actual.iter().zip(expected).for_each(|(actual, expected)| assert_eq!(actual, expected));
}

#[test]
fn every_wait_is_read_whole() {
    let (_directory, db) = store::open_golden_store();
    let describe_row = |seq| {
        let wait = waits::get(&db, seq).unwrap().unwrap();
        let spec = &wait.spec;
        json!({
            "row": [wait.seq, wait.session, wait.callback_token, wait.deadline, wait.updated_at, wait.is_open(NOW)],
            "spec": [spec.id, spec.type_pattern, spec.conditions, spec.timeout_s, spec.is_repeating, spec.lookback_s, spec.is_exclusive],
            "snapshot": wait.to_snapshot(true),
        })
    };
    assert_golden("waits", select_column(&db, "SELECT seq FROM waits").into_iter().map(describe_row).collect());
}

#[test]
fn every_wait_and_route_is_written_as_it_was_stored() {
    let ((_directory, golden), db) = (store::open_golden_store(), store::open_in_memory());
    for seq in select_column(&golden, "SELECT seq FROM waits ORDER BY seq") {
        let wait = waits::get(&golden, seq).unwrap().unwrap();
        let copy = waits::insert(&db, &wait.session, wait.spec, &wait.task_summary, wait.created_at).unwrap();
        if wait.state != WaitState::Active {
            waits::deactivate(&db, copy.seq, wait.state, NOW).unwrap();
        }
    }
    for query in [
        "SELECT json_array(session, id, state, card, task_summary, deadline, created_at) FROM waits ORDER BY seq",
        "SELECT json_array(anchor, path, value, session, id) FROM routes JOIN waits ON seq = wait ORDER BY 1",
    ] {
        let expected: Vec<_> = select_column::<String>(&golden, query).iter().map(|row| remove_version(row)).collect();
        assert_eq!(select_column::<String>(&db, query), expected);
    }
}

#[test]
fn every_route_finds_its_wait() {
    let (_directory, db) = store::open_golden_store();
    let build_run = |id| json!({"run": {"id": id}, "branch": "main", "draft": false, "owner": null});
    for (event_type, body, expected) in [
        ("ci.passed", build_run(42), &[1][..]),
        ("ci.failed", build_run(43), &[1]),
        ("ci.passed", build_run(44), &[]),
        ("deploy.done", json!({}), &[2]),
        ("alert.disk", json!({}), &[3]),
        ("review.approved", json!({}), &[6]),
        ("review.requested", json!({}), &[]),
        ("lock.free", json!({}), &[12, 13]),
        ("relay.passed", json!({}), &[18]),
    ] {
        let found = waits::find_matching(&db, event_type, &Document::parse(&body.to_string()).unwrap(), NOW).unwrap();
        assert_eq!(found.iter().map(|wait| wait.seq).collect::<Vec<_>>(), expected, "{event_type}");
    }
}

#[test]
fn every_event_is_read_whole_and_detects_its_duplicate() {
    let (_directory, db) = store::open_golden_store();
    let describe_row = |event: view::EventView| {
        let row = events::get(&db, event.seq, true).unwrap();
        let fingerprint = db.query_row("SELECT fingerprint FROM events WHERE seq = ?", [row.seq], |row| row.get(0));
        let resent = IncomingEvent::new(row.kind, String::new(), row.body);
        let resent = IncomingEvent { event_id: Some(row.id), fingerprint: fingerprint.unwrap(), ..resent };
        assert!(events::find_previous(&db, &resent).unwrap().unwrap().2);
        let detail = view::get_event_detail(&db, row.seq).unwrap().unwrap();
        json!({"disposition": <&str>::from(row.disposition), "detail": [detail.payload, detail.bytes], "view": event})
    };
    let page = view::get_event_page(&db, &view::EventQuery::default()).unwrap();
    assert_golden("events", page.events.into_iter().map(describe_row).collect());
}

#[test]
fn every_queue_entry_is_read_and_rendered_whole() {
    let (directory, db) = store::open_golden_store();
    db.execute("UPDATE arrivals SET state = 'queued'", []).unwrap();
    let describe_row = |session: SessionId| {
        let backlog = queue::list_backlogs(&db, Some(&session)).unwrap().pop().unwrap();
        let entries = queue::list_queued(&db, &session, i64::MAX).unwrap().into_iter();
        let entries: Vec<_> =
            entries.map(|entry| json!([entry.seq, entry.event_seq, entry.is_urgent, entry.detail.waits])).collect();
        let delivery = render_queue(&db, &session, 32 << 10, directory.path(), NOW).unwrap().unwrap();
        let text = parse_message(&delivery.text);
        json!({"backlog": [backlog.last_seq, backlog.is_urgent, backlog.due_at], "entries": entries, "text": text})
    };
    let sessions = select_column(&db, "SELECT DISTINCT session FROM arrivals ORDER BY 1");
    assert_golden("queues", sessions.into_iter().map(describe_row).collect());
}

#[test]
fn every_queue_entry_is_written_as_it_was_stored() {
    let (_directory, db) = store::open_golden_store();
    let query = "SELECT json_array(session, event, detail) FROM arrivals ORDER BY seq";
    let expected = select_column::<String>(&db, query);
    db.execute("UPDATE arrivals SET state = 'failed'", []).unwrap();
    for seq in select_column(&db, "SELECT seq FROM arrivals ORDER BY seq") {
        queue::requeue_failed(&db, seq, NOW).unwrap().unwrap();
    }
    assert_eq!(select_column::<String>(&db, query), expected);
}

#[test]
fn queries_on_json_keys_read_both_stored_and_rewritten_entries() {
    let (_directory, db) = store::open_golden_store();
    for is_rewritten in [false, true] {
        // Requeueing passes each entry through the storage struct.
        for seq in select_column::<i64>(&db, "SELECT seq FROM arrivals WHERE state = 'queued'") {
            if is_rewritten {
                db.execute("UPDATE arrivals SET state = 'failed' WHERE seq = ?", [seq]).unwrap();
                queue::requeue_failed(&db, seq, NOW).unwrap().unwrap();
            }
        }
        let (session, relay_session) = ("session-waits".into(), "session-relay".into());
        assert_eq!(queue::count_queued_by_wait(&db, &session).unwrap(), [(10, 1)].into());
        assert_eq!(queue::list_recipients(&db, 5).unwrap(), std::slice::from_ref(&session));
        assert_eq!(queue::list_recipients(&db, 6).unwrap(), []);
        let [(seq, id)] = queue::list_relay_messages(&db, &relay_session).unwrap().try_into().unwrap();
        assert_eq!(id.as_str(), "relay-activation-1");
        assert_eq!(queue::list_relay_messages(&db, &session).unwrap(), []);
        queue::set_relay_message(&db, seq, id.as_str()).unwrap();
    }
}
