use rusqlite::Connection;
use serde_json::{Value, json};

use super::parse_spec;
use crate::common::time::UnixMillis;
use crate::events::delivery::render::render_queue;
use crate::events::event::IncomingEvent;
use crate::events::matching::{apply, registration};
use crate::events::repository::queue::{self, EntryState};
use crate::events::repository::search::{EventFilter, EventQuery};
use crate::events::view::{EventState, get_event_detail, get_event_page, list_session_waits};
use crate::json::Document;
use crate::store;

fn post_event(db: &Connection, body: Value, time_ms: i64) -> i64 {
    let event = IncomingEvent::from_body(Document::parse(&body.to_string()).unwrap()).unwrap();
    apply::accept_event(db, &event, None, UnixMillis(time_ms)).unwrap().unwrap();
    db.query_row("SELECT max(seq) FROM events", [], |row| row.get(0)).unwrap()
}

fn register_wait(db: &Connection, session: &str, wait: Value, time_ms: i64) {
    registration::register_waits(db, &session.into(), vec![parse_spec(wait)], "", true, UnixMillis(time_ms)).unwrap();
}

#[test]
fn the_pages_of_every_filter_give_each_of_its_events_once_and_in_order() {
    let (db, mut random) = (store::open_in_memory(), fastrand::Rng::with_seed(8));
    register_wait(
        &db,
        "kept",
        json!({"wait_id": "a", "expected_event": "*", "repeat": true, "match": {"to": "kept"}}),
        0,
    );
    register_wait(
        &db,
        "gone",
        json!({"wait_id": "b", "expected_event": "*", "repeat": true, "match": {"to": "gone"}}),
        0,
    );
    let posted: Vec<_> = (0..300)
        .map(|time_ms| {
            let (kind, to) = (["a", "b"][random.usize(..2)], ["kept", "gone", "nobody"][random.usize(..3)]);
            (post_event(&db, json!({"type": kind, "to": to}), time_ms), kind, to)
        })
        .collect();
    db.execute("DELETE FROM sessions WHERE id = 'gone'", []).unwrap();
    let filters = [
        (None, &["kept", "gone", "nobody"][..]),
        (Some(EventFilter::Matched), &["kept", "gone"]),
        (Some(EventFilter::Unmatched), &["nobody"]),
        (Some(EventFilter::Failed), &["gone"]),
        (Some(EventFilter::Conflict), &[]),
    ];
    for ((filter, recipients), search) in filters.into_iter().flat_map(|filter| [(filter, None), (filter, Some("b"))]) {
        let (mut query, mut seen) = (EventQuery { search: search.map(Into::into), filter, before: None }, Vec::new());
        loop {
            let page = get_event_page(&db, &query).unwrap();
            seen.extend(page.events.iter().map(|event| event.seq));
            query.before = page.next;
            if page.next.is_none() {
                break;
            }
        }
        let expected = posted
            .iter()
            .rev()
            .filter(|(_, kind, to)| recipients.contains(to) && search.is_none_or(|search| search == *kind));
        assert_eq!(seen, expected.map(|(seq, ..)| *seq).collect::<Vec<_>>(), "{filter:?} {search:?}");
    }
    assert_eq!(get_event_page(&db, &EventQuery::default()).unwrap().types, ["a", "b"]);
}

#[test]
fn an_event_is_found_by_source_event_id_and_counted_under_its_wait() {
    let db = store::open_in_memory();
    register_wait(&db, "s", json!({"wait_id": "all", "expected_event": "x", "repeat": true}), 0);
    let posted = [("a", "7"), ("b", "8"), ("c", "7")]
        .map(|(source, id)| post_event(&db, json!({"type": "x", "source": source, "source_event_id": id}), 1));
    let found = get_event_page(&db, &EventQuery { search: Some("7".into()), ..EventQuery::default() }).unwrap().events;
    assert_eq!(found.iter().map(|event| event.seq).collect::<Vec<_>>(), [posted[2], posted[0]]);
    assert_eq!(list_session_waits(&db, &"s".into()).unwrap()[0].queued, 3);
}

#[test]
fn an_unmatched_event_names_the_closest_waits_first() {
    let db = store::open_in_memory();
    register_wait(&db, "s", json!({"wait_id": "type", "expected_event": "deploy.*"}), 0);
    register_wait(&db, "s", json!({"wait_id": "value", "expected_event": "ci.*", "match": {"run.id": [5, 6]}}), 0);
    register_wait(&db, "s", json!({"wait_id": "used", "expected_event": "ci.done"}), 0);
    post_event(&db, json!({"type": "ci.done"}), 10);
    let seq = post_event(&db, json!({"type": "ci.done", "run": {"id": 7}}), 20);
    register_wait(&db, "t", json!({"wait_id": "late", "expected_event": "ci.done", "lookback_s": 0}), 5000);
    let mismatches = json!(get_event_detail(&db, seq).unwrap().unwrap().mismatches);
    let causes: Vec<_> = mismatches.as_array().unwrap().iter().map(|mismatch| &mismatch["cause"]).collect();
    let differs = json!({"type": "differs", "path": "run.id", "expected": ["5", "6"], "found": ["7"]});
    let expected = json!([{"type": "ended", "state": "consumed"}, {"type": "late"}, differs, {"type": "otherType", "expected": "deploy.*"}]);
    assert_eq!(json!(causes), expected);
}

#[test]
fn a_mismatch_shows_the_operators() {
    let db = store::open_in_memory();
    register_wait(&db, "s", json!({"expected_event": "ci", "match": {"runs[0].s": {"gt": 9}}}), 0);
    let seq = post_event(&db, json!({"type": "ci", "runs": [{"s": 7}]}), 10);
    let expected = json!({"type": "differs", "path": "runs[0].s", "expected": [r#"{"gt":9}"#], "found": ["7"]});
    assert_eq!(json!(get_event_detail(&db, seq).unwrap().unwrap().mismatches)[0]["cause"], expected);
}

#[test]
fn a_failure_outlives_its_delivery_and_is_retried_once() {
    let db = store::open_in_memory();
    register_wait(&db, "s", json!({"wait_id": "a", "expected_event": "x"}), 0);
    let event = post_event(&db, json!({"type": "x"}), 1);
    render_queue(&db, &"s".into(), 32 << 10, "".as_ref(), UnixMillis(2)).unwrap();
    db.execute_batch("UPDATE deliveries SET outcome = 'dismissed'; DELETE FROM deliveries").unwrap();
    let [status] = queue::list_delivery_statuses(&db, event).unwrap().try_into().unwrap();
    assert_eq!((status.state, status.failure), (EntryState::Failed, Some(crate::wake::DeliveryOutcome::Dismissed)));
    assert_eq!(
        [3, 4].map(|time_ms| queue::requeue_failed(&db, status.seq, UnixMillis(time_ms)).unwrap().is_some()),
        [true, false]
    );
    assert_eq!(get_event_page(&db, &EventQuery::default()).unwrap().events[0].state, EventState::Queued);
}

#[test]
fn the_history_of_every_earlier_store_is_shown() {
    for version in [1, 2, 3] {
        let (_directory, db) = store::open_released_fixture(version);
        let stored: usize =
            db.query_row("SELECT count(*) FROM events", [], |row| row.get::<_, u32>(0)).unwrap() as usize;
        assert!(stored > 0 && get_event_page(&db, &EventQuery::default()).unwrap().events.len() == stored);
    }
}
