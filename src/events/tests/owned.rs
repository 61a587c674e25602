//! Tests of the waits that a `wait_for` owns.

use serde_json::{Value, json};

use super::{Harness, parse_spec};
use crate::events::event::IncomingEvent;
use crate::events::matching::apply::accept_event;
use crate::events::matching::callback::{CallbackRequest, accept_callback};
use crate::events::matching::registration::{OwnedWaitRequest, cancel_waits, register_owned_wait};
use crate::events::owned::{OwnedWaitOutcome, OwnedWaitStatus, read_status};
use crate::events::repository::{events, owned_waits, queue, waits};
use crate::events::user_actions::cancel_wait;
use crate::events::view::{EventQuery, EventState, get_event_page, get_wait_page, list_session_waits};
use crate::events::wait::Wait;
use crate::json::Document;
use crate::wake::repository::touch_session;

/// Registers the condition `id` of session `s`. Its owner is the text before the `-`.
fn register_condition(harness: &Harness, id: &str, mut spec: Value) -> Wait {
    let (owner, session) = (id.split_once('-').unwrap().0, "s".into());
    touch_session(&harness.db, &session, harness.now).unwrap();
    harness.db.execute("INSERT OR IGNORE INTO watches VALUES (?, 's', 0, '{}')", [owner]).unwrap();
    spec["wait_id"] = id.into();
    let request = OwnedWaitRequest { session, owner: owner.into(), spec: parse_spec(spec), created_at: harness.now };
    register_owned_wait(&harness.db, &request, None, harness.now).unwrap()
}

fn register_ci_condition(harness: &Harness, id: &str) -> Wait {
    register_condition(harness, id, json!({"expected_event": "ci.*"}))
}

fn get_status(harness: &Harness, wait: &Wait) -> OwnedWaitStatus {
    let wait = waits::get(&harness.db, wait.seq).unwrap().unwrap();
    read_status(&harness.db, &wait, harness.directory.path()).unwrap()
}

fn get_outcome(harness: &Harness, wait: &Wait) -> Option<OwnedWaitOutcome> {
    get_status(harness, wait).outcome.map(|(outcome, _)| outcome)
}

fn release_condition(harness: &Harness, id: &str, is_reported: bool) {
    owned_waits::release(&harness.db, &"s".into(), id, is_reported, false, harness.now).unwrap();
}

fn get_newest_event_state(harness: &Harness) -> EventState {
    get_event_page(&harness.db, &EventQuery::default()).unwrap().events[0].state
}

#[test]
fn an_event_is_reserved_without_a_message_and_is_delivered_once_reported() {
    let harness = Harness::new();
    let wait = register_ci_condition(&harness, "w-0");
    let event = json!({"type": "ci.passed", "event_id": "e1"});
    let receipt = harness.post_event(&event).unwrap();
    assert_eq!((receipt.state, &receipt.deliveries[0].wait_ids[..]), ("dispatched", &["w-0".to_owned()][..]));
    assert_eq!(harness.take_message("s"), None);
    let expected = OwnedWaitStatus {
        outcome: Some((OwnedWaitOutcome::Received, harness.now)),
        summary: r#""ci.passed" from "webhook" (id "e1")"#.into(),
        output: event.to_string(),
    };
    assert_eq!(get_status(&harness, &register_ci_condition(&harness, "w-0")), expected);
    assert_eq!(owned_waits::get_states(&harness.db).unwrap().reservations, [(wait.session, harness.now)]);

    release_condition(&harness, "w-0", true);
    harness.db.execute("DELETE FROM watches", []).unwrap();
    assert_eq!(harness.post_event(&event).unwrap().state, "resolved");
    assert_eq!(get_newest_event_state(&harness), EventState::Delivered);
    assert_eq!(get_outcome(&harness, &register_ci_condition(&harness, "x-0")), None);
}

#[test]
fn a_second_registration_keeps_the_callback_token() {
    let harness = Harness::new();
    let token = register_ci_condition(&harness, "w-0").callback_token.unwrap();
    let wait = register_ci_condition(&harness, "w-0");
    assert_eq!(wait.callback_token.as_ref(), Some(&token));
    let accepted = accept_callback(&harness.db, CallbackRequest::new(&token, None), harness.now).unwrap().unwrap().0;
    assert_eq!((accepted.backlogs, accepted.owned_waits), (vec![], vec![("s".into(), "w-0".into())]));
    assert_eq!(get_outcome(&harness, &wait), Some(OwnedWaitOutcome::Received));
}

#[test]
fn an_unreported_event_is_available_to_lookback_again() {
    let end_wait: [fn(&Harness); 2] = [
        |harness| release_condition(harness, "w-0", false),
        |harness| _ = harness.db.execute("DELETE FROM watches", []).unwrap(),
    ];
    for end_wait in end_wait {
        let mut harness = Harness::new();
        register_ci_condition(&harness, "w-0");
        harness.post_event(json!({"type": "ci.passed"})).unwrap();
        end_wait(&harness);
        assert_eq!(get_newest_event_state(&harness), EventState::Withdrawn);
        harness.advance_clock(7);
        let status = get_status(&harness, &register_ci_condition(&harness, "x-0"));
        assert!(status.summary.contains("came 7 s before this wait"), "{status:?}");
    }
}

#[test]
fn a_release_after_the_deletion_of_the_owner_marks_the_event_as_delivered() {
    let harness = Harness::new();
    register_ci_condition(&harness, "w-0");
    harness.post_event(json!({"type": "ci.passed"})).unwrap();
    harness.db.execute("DELETE FROM watches", []).unwrap();
    release_condition(&harness, "w-0", true);
    assert_eq!(get_newest_event_state(&harness), EventState::Delivered);
}

#[test]
fn deleting_the_owner_or_the_session_leaves_no_active_wait() {
    for (table, expected) in [("watches", EventState::Withdrawn), ("sessions", EventState::Failed)] {
        let harness = Harness::new();
        let token = register_ci_condition(&harness, "w-0").callback_token.unwrap();
        register_condition(&harness, "w-1", json!({"expected_event": "deploy"}));
        harness.post_event(json!({"type": "deploy"})).unwrap();
        harness.db.execute(&format!("DELETE FROM {table}"), []).unwrap();
        assert_eq!(get_newest_event_state(&harness), expected);
        assert_eq!(waits::get_next_deadline(&harness.db).unwrap(), None);
        assert!(harness.post_and_list_recipients(json!({"type": "ci.passed"})).is_empty());
        assert!(accept_callback(&harness.db, CallbackRequest::new(&token, None), harness.now).unwrap().is_err());
    }
}

#[test]
fn the_relay_tools_and_views_omit_an_owned_wait() {
    let (harness, session) = (Harness::new(), "s".into());
    let wait = register_ci_condition(&harness, "w-0");
    let registration = harness.register_wait("s", json!({"expected_event": "deploy"}));
    assert_eq!((registration.replaced_ids.len(), registration.active_count), (0, 1));
    let page = get_wait_page(&harness.db, None, 10, None).unwrap();
    assert_eq!((page.waits.len(), page.total), (1, 1));
    assert_eq!(list_session_waits(&harness.db, &session).unwrap().len(), 1);
    assert_eq!(waits::list_newest_active(&harness.db, &session, 10).unwrap().len(), 1);
    assert_eq!(cancel_waits(&harness.db, &session, None, harness.now).unwrap().wait_ids.len(), 1);
    assert!(cancel_wait(&harness.db, wait.seq).unwrap().is_none());

    harness.post_event(json!({"type": "ci.passed"})).unwrap();
    assert_eq!(cancel_waits(&harness.db, &session, None, harness.now).unwrap().withdrawn_count, 0);
    assert_eq!(get_outcome(&harness, &wait), Some(OwnedWaitOutcome::Received));
}

#[test]
fn one_event_satisfies_each_matching_condition_whenever_it_arrives() {
    for event_index in 0..=2 {
        let (harness, mut conditions) = (Harness::new(), Vec::new());
        for index in 0..=2 {
            if index == event_index {
                harness.post_event(json!({"type": "ci.passed"})).unwrap();
            }
            conditions.extend((index < 2).then(|| register_ci_condition(&harness, &format!("w-{index}"))));
        }
        assert!(conditions.iter().all(|wait| get_outcome(&harness, wait) == Some(OwnedWaitOutcome::Received)));
        let status = get_status(&harness, &register_ci_condition(&harness, "x-0"));
        assert!(status.outcome.is_none() && status.summary.contains("was delivered earlier"), "{status:?}");
    }
}

#[test]
fn an_ordinary_wait_of_the_session_gets_the_event_too() {
    let harness = Harness::new();
    let wait = register_ci_condition(&harness, "w-0");
    harness.register_wait("s", json!({"wait_id": "ci", "expected_event": "ci.*"}));
    harness.post_event(json!({"type": "ci.passed"})).unwrap();
    let [delivery] = harness.take_deliveries("s").try_into().unwrap();
    assert_eq!(delivery["wait_ids"], json!(["ci"]));
    assert_eq!(get_outcome(&harness, &wait), Some(OwnedWaitOutcome::Received));
}

#[test]
fn a_conflict_ends_the_condition_and_leaves_the_event_to_the_exclusive_wait() {
    let (harness, exclusive) = (Harness::new(), json!({"expected_event": "ci.*", "exclusive": true}));
    let wait = register_ci_condition(&harness, "w-0");
    harness.register_wait("other", exclusive.clone());
    assert!(harness.post_and_list_recipients(json!({"type": "ci.passed"})).is_empty());
    let status = get_status(&harness, &wait);
    assert_eq!((status.outcome, status.output.as_str()), (Some((OwnedWaitOutcome::Conflict, harness.now)), ""));
    assert!(queue::list_backlogs(&harness.db, Some(&wait.session)).unwrap().is_empty());
    assert_eq!(harness.register_wait("other", exclusive).lookback.consumed.len(), 1);
}

#[test]
fn retention_keeps_a_reserved_event_until_its_release() {
    let mut harness = Harness::new();
    let wait = register_ci_condition(&harness, "w-0");
    harness.post_event(json!({"type": "ci.passed"})).unwrap();
    assert_eq!(owned_waits::list_all_reserved_events(&harness.db).unwrap(), [(harness.now, 1)]);
    harness.advance_clock(10);
    assert_eq!(events::prune_history(&harness.db, harness.now).unwrap(), 0);
    assert_eq!(get_outcome(&harness, &wait), Some(OwnedWaitOutcome::Received));
    release_condition(&harness, "w-0", true);
    assert_eq!(events::prune_history(&harness.db, harness.now).unwrap(), 1);
    assert!(waits::get(&harness.db, wait.seq).unwrap().is_none());
}

#[test]
fn a_pending_condition_names_the_closest_event() {
    let harness = Harness::new();
    let wait =
        register_condition(&harness, "w-0", json!({"expected_event": "ci", "match": {"ok": true, "sha": "abc"}}));
    assert_eq!(get_status(&harness, &wait).summary, "no matching event");
    harness.post_event(json!({"type": "CI"})).unwrap();
    assert!(get_status(&harness, &wait).summary.contains(r#"another type: "CI""#));
    harness.post_event(json!({"type": "ci", "event_id": "near", "ok": true, "sha": "def"})).unwrap();
    harness.post_event(json!({"type": "ci", "event_id": "far", "ok": false, "sha": "def"})).unwrap();
    let expected = OwnedWaitStatus {
        outcome: None,
        summary: r#"no matching event; the closest, "ci" from "webhook" (id "near"), differs at "sha""#.into(),
        output: r#"{"path":"sha","expected":["abc"],"found":["def"]}"#.into(),
    };
    assert_eq!(get_status(&harness, &wait), expected);
}

#[test]
fn a_large_event_keeps_its_matched_field_and_is_saved_whole() {
    let harness = Harness::new();
    let wait = register_condition(&harness, "w-0", json!({"expected_event": "ci", "match": {"jobs.index": 150}}));
    let jobs = Vec::from_iter((0..200).map(|index| json!({"log": "x".repeat(500), "index": index})));
    let event = json!({"type": "ci", "jobs": jobs});
    harness.post_event(&event).unwrap();
    let output = get_status(&harness, &wait).output;
    let (path, body) =
        output.strip_prefix("matched: jobs.index = 150\nfull_event_path: ").unwrap().split_once('\n').unwrap();
    assert!(body.len() <= 1500 && body.contains(r#""index":150"#), "{body}");
    assert_eq!(serde_json::from_str::<Value>(&std::fs::read_to_string(path).unwrap()).unwrap(), event);
}

#[test]
fn a_router_can_deliver_an_event_of_another_type_to_an_owned_wait() {
    let harness = Harness::new();
    let wait = register_ci_condition(&harness, "w-0");
    assert_eq!(waits::list_all_active(&harness.db).unwrap().len(), 1);
    let response = json!({"disposition": "deliver", "deliveries": [{"session_id": "s", "wait_ids": ["w-0"]}]});
    let event = IncomingEvent::from_body(Document::from_value(&json!({"type": "mail.received"}))).unwrap();
    let routed = Some(Ok(serde_json::from_value(response).unwrap()));
    let accepted = accept_event(&harness.db, &event, routed, harness.now).unwrap().unwrap();
    assert_eq!(accepted.owned_waits, [(wait.session.clone(), "w-0".to_owned())]);
    assert_eq!((get_outcome(&harness, &wait), harness.take_message("s")), (Some(OwnedWaitOutcome::Received), None));
}
