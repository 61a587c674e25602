//! Tests of what a registration replaces, and of the lifetime of a callback URL.

use std::collections::HashSet;

use serde_json::{Value, json};

use super::Harness;
use crate::events::event::{IntakeError, Receipt};
use crate::events::matching::callback::{CallbackRequest, accept_callback};
use crate::events::matching::registration::cancel_waits;
use crate::events::repository::waits;
use crate::events::user_actions::cancel_wait;
use crate::events::wait::{Wait, WaitState};
use crate::json::Document;
use crate::store;

fn register_job(harness: &Harness, session: &str) -> Wait {
    harness.register_wait(session, json!({"wait_id": "job", "expected_event": "job"})).waits.remove(0)
}

fn post_callback(harness: &Harness, wait: &Wait, body: Value) -> Result<Receipt, IntakeError> {
    let request = CallbackRequest::new(wait.callback_token.as_ref().unwrap(), Some(Document::from_value(&body)));
    accept_callback(&harness.db, request, harness.now).unwrap().map(|(accepted, _)| accepted.receipt)
}

#[test]
fn a_registration_keeps_the_repeating_waits_that_it_does_not_name() {
    let harness = Harness::new();
    let build_wait = |id: &str, repeat: bool| json!({"wait_id": id, "expected_event": id, "repeat": repeat});
    harness.register_waits("s", json!([build_wait("a", true), build_wait("b", true), build_wait("c", false)]), false);
    let second = harness.register_waits("s", json!([build_wait("b", false), build_wait("d", false)]), false);
    assert_eq!((json!(second.replaced_ids), json!(second.kept_ids)), (json!(["b", "c"]), json!(["a"])));
    let counts = ["a", "b", "c", "d"].map(|kind| harness.post_and_list_recipients(json!({"type": kind})).len());
    assert_eq!(counts, [1, 1, 0, 1]);
}

#[test]
fn an_identical_repeating_wait_without_an_id_replaces_its_predecessor() {
    let harness = Harness::new();
    let wait = json!({"expected_event": "alert", "repeat": true});
    let [first, second] = [(); 2].map(|()| harness.register_waits("s", json!([wait, wait]), false));
    let list_tokens = |waits: &[Wait]| Vec::from_iter(waits.iter().map(|wait| wait.callback_token.clone()));
    assert_eq!((second.active_count, list_tokens(&second.waits)), (2, list_tokens(&first.waits)));
    let different = json!({"expected_event": "alert", "repeat": true, "match": {"level": "page"}});
    assert_eq!(harness.register_wait("s", different).active_count, 3);
}

#[test]
fn a_generated_id_never_inherits_a_url() {
    let harness = Harness::new();
    let waits = json!(vec![json!({"expected_event": "job"}); 200]);
    let registered = Vec::from_iter((0..3).flat_map(|_| harness.register_waits("s", waits.clone(), false).waits));
    assert_eq!(registered.iter().map(|wait| &wait.spec.id).collect::<HashSet<_>>().len(), 600);
    assert_eq!(registered.iter().map(|wait| &wait.callback_token).collect::<HashSet<_>>().len(), 600);
}

#[test]
fn a_wait_id_keeps_its_url_however_its_wait_ended() {
    let end_wait: [fn(&Harness, &Wait); 5] = [
        |_, _| {},
        |harness, wait| drop(post_callback(harness, wait, json!(1)).unwrap()),
        |harness, wait| waits::deactivate(&harness.db, wait.seq, WaitState::TimedOut, harness.now).unwrap(),
        |harness, _| drop(harness.register_wait("s", json!({"expected_event": "other"}))),
        |harness, wait| drop(cancel_waits(&harness.db, &wait.session, None, harness.now).unwrap()),
    ];
    for end_wait in end_wait {
        let harness = Harness::new();
        let first = register_job(&harness, "s");
        end_wait(&harness, &first);
        harness.take_message("s");
        assert_ne!(register_job(&harness, "other").callback_token, first.callback_token);
        assert_eq!(register_job(&harness, "s").callback_token, first.callback_token);
        post_callback(&harness, &first, json!(2)).unwrap();
        assert_eq!(harness.take_deliveries("s")[0]["event"]["body"], 2);
    }
}

#[test]
fn a_cancellation_by_the_user_revokes_the_url() {
    let harness = Harness::new();
    register_job(&harness, "s");
    let revoked = register_job(&harness, "s");
    cancel_wait(&harness.db, revoked.seq).unwrap().unwrap();
    assert_ne!(register_job(&harness, "s").callback_token, revoked.callback_token);
    assert_eq!(post_callback(&harness, &revoked, json!(1)), Err(IntakeError::UnknownCallback));
}

#[test]
fn a_wait_that_version_0_3_0_stored_keeps_its_url() {
    let (directory, db) = store::open_golden_store();
    let stored = waits::get(&db, 3).unwrap().unwrap();
    let harness = Harness { db, now: stored.created_at, directory };
    let wait = json!({"wait_id": stored.spec.id, "expected_event": "other"});
    let registered = harness.register_wait(stored.session.as_str(), wait).waits.remove(0);
    assert!(stored.callback_token.is_some() && registered.callback_token == stored.callback_token);
}

#[test]
fn posts_between_two_registrations_reach_the_next_ones_after_the_default_lookback() {
    let mut harness = Harness::new();
    let wait = json!({"wait_id": "job", "expected_event": "job", "match": {"status": "done"}});
    let first = harness.register_wait("s", wait).waits.remove(0);
    for status in ["running", "done", "second", "third"] {
        post_callback(&harness, &first, json!({"status": status})).unwrap();
        harness.advance_clock(1);
    }
    harness.take_message("s");
    harness.advance_clock(3600);
    let recent_only = json!({"wait_id": "job", "expected_event": "job", "lookback_s": 60});
    assert_eq!(harness.register_wait("s", recent_only).active_count, 1);
    assert_eq!([(); 3].map(|()| register_job(&harness, "s").seq - first.seq), [2, 3, 4]);
    let deliveries = harness.take_deliveries("s");
    let statuses = Vec::from_iter(deliveries.iter().map(|delivery| &delivery["event"]["body"]["status"]));
    assert_eq!(statuses, ["second", "third"]);
}
