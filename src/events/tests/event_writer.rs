//! Tests of the batching of concurrent requests, on a store with its own thread.

use std::assert_matches;
use std::sync::mpsc;

use futures_util::future::join_all;
use serde_json::{Value, json};
use tempfile::TempDir;

use super::{Harness, parse_spec};
use crate::common::time::UnixMillis;
use crate::events::event::{IncomingEvent, IntakeError, Receipt};
use crate::events::event_writer::EventWriter;
use crate::events::repository::{events, waits};
use crate::json::Document;
use crate::store::Store;

fn open_store() -> (TempDir, Store, EventWriter) {
    let directory = tempfile::tempdir().unwrap();
    let store = Store::open(directory.path().join("state.sqlite"), drop).unwrap();
    (directory, store.clone(), EventWriter::new(store))
}

fn build_event(body: &Value) -> IncomingEvent {
    IncomingEvent::from_body(Document::from_value(body)).unwrap()
}

async fn add_wait(store: &Store, wait: Value) {
    store.write(|db| waits::insert(db, &"a".into(), parse_spec(wait), "", UnixMillis::now())).await.unwrap();
}

/// Submits each of `bodies` as a request while the store's thread is blocked, so that they form one batch.
async fn write_batch(store: &Store, writer: &EventWriter, bodies: &[Value]) -> Vec<Result<Receipt, IntakeError>> {
    let (sender, receiver) = mpsc::channel();
    drop(store.read(move |_| Ok(receiver.recv())));
    let writes = join_all(bodies.iter().map(|body| writer.write_events(vec![build_event(body)], Vec::new(), None)));
    let (results, ()) = tokio::join!(biased; writes, async { sender.send(()).unwrap() });
    results.into_iter().map(|result| Ok(result?.remove(0)?.receipt)).collect()
}

fn list_wait_ids(result: &Result<Receipt, IntakeError>) -> String {
    Vec::from_iter(result.as_ref().unwrap().deliveries.iter().map(|delivery| delivery.wait_ids.join(" "))).join(", ")
}

#[tokio::test]
async fn a_batch_consumes_a_wait_once_and_the_next_batch_sees_a_new_wait() {
    let (_directory, store, writer) = open_store();
    add_wait(&store, json!({"wait_id": "once", "expected_event": "t", "match": {"n": 1}})).await;
    add_wait(&store, json!({"wait_id": "each", "expected_event": "t*", "repeat": true, "match": {"n": {"lt": 3}}}))
        .await;
    let bodies = [2, 1, 1, 3].map(|number| json!({"type": "t", "n": number, "m": true}));
    let results = write_batch(&store, &writer, &bodies).await;
    assert_eq!(Vec::from_iter(results.iter().map(list_wait_ids)), ["each", "once each", "each", ""]);

    add_wait(&store, json!({"wait_id": "new", "expected_event": "t", "match": {"m": true}})).await;
    assert_eq!(list_wait_ids(&write_batch(&store, &writer, &bodies[3..]).await[0]), "new");
}

#[tokio::test]
async fn a_failing_request_does_not_affect_the_others_of_its_batch() {
    let (_directory, store, writer) = open_store();
    add_wait(&store, json!({"wait_id": "once", "expected_event": "t"})).await;
    let sql = "CREATE TRIGGER reject_event BEFORE INSERT ON events WHEN new.type = 'bad' BEGIN SELECT raise(ABORT, 'rejected'); END";
    store.write(|db| db.execute_batch(sql)).await.unwrap();
    let bodies = [json!({"type": "t"}), json!({"type": "bad"}), json!({"type": "other"})];
    let results = write_batch(&store, &writer, &bodies).await;
    assert_eq!([&results[0], &results[2]].map(list_wait_ids), ["once", ""]);
    assert_matches!(results[1], Err(IntakeError::Unavailable(_)));
    let event_count = store.read(|db| db.query_row("SELECT count(*) FROM events", [], |row| row.get::<_, u32>(0)));
    assert_eq!(event_count.await.unwrap(), 2);
}

#[tokio::test]
async fn a_request_does_not_join_a_batch_that_failed_without_running() {
    let directory = tempfile::tempdir().unwrap();
    let path = directory.path().join("state.sqlite");
    std::fs::write(&path, "not a database".repeat(100)).unwrap();
    let store = Store::open(path.clone(), drop).unwrap();
    let (writer, bodies) = (EventWriter::new(store.clone()), [json!({"type": "t"})]);
    let failed = writer.write_events(vec![build_event(&bodies[0])], Vec::new(), None).await;
    assert_matches!(failed, Err(IntakeError::Unavailable(_)));
    std::fs::remove_file(&path).unwrap();
    store.retry_query(|store| store.read(|_| Ok(()))).await.unwrap();
    assert_matches!(write_batch(&store, &writer, &bodies).await[0], Ok(_));
}

#[tokio::test]
async fn precomputing_changes_neither_the_stored_body_nor_the_digest() {
    let (_directory, store, writer) = open_store();
    for (seq, padding_bytes) in [(1, 0), (2, 1 << 20)] {
        let (url, padding) = ("https://user:hunter2secret@example.com", " ".repeat(padding_bytes));
        let event = build_event(&json!({"type": "t", "source_event_id": seq, "url": url, "padding": padding}));
        writer.write_events(vec![event.clone()], Vec::new(), None).await.unwrap();
        let expected = event.mask_body().into_owned();
        let read = store.read(move |db| Ok((events::get(db, seq, true)?, events::find_previous(db, &event)?)));
        let (row, previous) = read.await.unwrap();
        assert!(row.body.as_str() == expected && !expected.contains("hunter2secret"));
        assert_eq!(previous, Some((seq, row.id, true)));
    }
}

#[test]
fn a_receipt_equals_that_of_an_immediate_resend() {
    let harness = Harness::new();
    for (session, id, kind) in [("a", "x", "t"), ("a", "y", "t"), ("b", "z", "t"), ("a", "p", "u"), ("b", "q", "u")] {
        let wait = json!({"wait_id": id, "expected_event": kind, "exclusive": kind == "u"});
        harness.register_waits(session, json!([wait]), true);
    }
    for (kind, delivery_count) in [("t", 2), ("u", 0), ("unmatched", 0)] {
        let body = json!({"type": kind, "source_event_id": kind});
        let receipt = harness.post_event(&body).unwrap();
        assert_eq!(receipt.deliveries.len(), delivery_count);
        assert_eq!(harness.post_event(&body).unwrap(), Receipt { duplicate: true, ..receipt });
    }
}
