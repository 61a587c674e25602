//! Tests of the waits that the config declares.

use serde_json::{Value, json};

use super::Harness;
use crate::events::arguments::{WaitArguments, parse_declared_waits};
use crate::events::event::IncomingEvent;
use crate::events::matching::apply::accept_event;
use crate::events::matching::declaration::{DeclarationChanges, apply_declarations, move_declared_waits};
use crate::events::matching::registration::cancel_waits;
use crate::events::repository::{declared_waits, events, queue};
use crate::events::user_actions::cancel_wait;
use crate::events::wait::{UNASSIGNED_SESSION, Wait, WaitSpec, WaitState};
use crate::json::Document;

fn parse_entries(entries: Value) -> Result<Vec<WaitSpec>, String> {
    parse_declared_waits(serde_json::from_value::<Vec<WaitArguments>>(entries).unwrap()).map_err(|error| error.0)
}

fn declare_waits(harness: &Harness, entries: Value) -> DeclarationChanges {
    apply_declarations(&harness.db, &parse_entries(entries).unwrap(), harness.now).unwrap()
}

fn declare_alerts(harness: &Harness) -> Wait {
    declare_waits(harness, json!([{"wait_id": "alerts", "expected_event": "alert.*"}]));
    get_declared_wait(harness)
}

fn get_declared_wait(harness: &Harness) -> Wait {
    let [wait] = declared_waits::list_current(&harness.db).unwrap().try_into().unwrap();
    wait
}

fn move_waits(harness: &Harness, session: &str) -> DeclarationChanges {
    move_declared_waits(&harness.db, &session.into(), harness.now).unwrap()
}

fn post_alert(harness: &Harness, number: usize) -> Vec<String> {
    harness.post_and_list_recipients(json!({"type": "alert.firing", "number": number}))
}

fn take_numbers(harness: &Harness, session: &str) -> Vec<usize> {
    let deliveries = harness.take_deliveries(session);
    deliveries.iter().map(|delivery| delivery["event"]["number"].as_u64().unwrap() as usize).collect()
}

#[test]
fn an_entry_repeats_and_is_named_after_its_type_by_default() {
    let specs = parse_entries(json!([{"expected_event": " a.* "}, {"expected_event": "b", "repeat": false}])).unwrap();
    let summaries = Vec::from_iter(specs.iter().map(|spec| (spec.id.as_str(), spec.is_repeating)));
    assert_eq!(summaries, [("a.*", true), ("b", false)]);
}

#[test]
fn an_invalid_entry_is_named_with_its_fix() {
    for (entry, expected) in [
        (
            json!({"expected_event": "a"}),
            "`waits[1]` has the same id as `waits[0]`, \"a\"; give each a unique `wait_id`",
        ),
        (json!({"expected_event": " "}), "`waits[1].expected_event` must be an event type"),
        (json!({"expected_event": "b", "match": {"n": {"$gt": 1}}}), "`waits[1].match` cannot be used"),
    ] {
        let error = parse_entries(json!([{"expected_event": "a"}, entry])).unwrap_err();
        assert!(error.starts_with(expected), "{error}");
    }
}

#[test]
fn events_are_held_for_any_time_until_there_is_a_session() {
    let mut harness = Harness::new();
    post_alert(&harness, 0);
    let token = declare_alerts(&harness).callback_token;
    assert_eq!(post_alert(&harness, 1), [UNASSIGNED_SESSION]);
    harness.advance_clock(40 * 86_400);
    events::prune_history(&harness.db, harness.now).unwrap();
    move_waits(&harness, "s");
    assert_eq!(post_alert(&harness, 2), ["s"]);
    assert_eq!((take_numbers(&harness, "s"), get_declared_wait(&harness).callback_token), (vec![0, 1, 2], token));
}

#[test]
fn an_edit_keeps_the_url_and_the_creation_time_and_an_unchanged_entry_keeps_its_row() {
    let mut harness = Harness::new();
    let first = declare_alerts(&harness);
    harness.advance_clock(1000);
    assert_eq!(declare_alerts(&harness).seq, first.seq);
    declare_waits(&harness, json!([{"wait_id": "alerts", "expected_event": "other", "timeout_s": 5}]));
    let edited = get_declared_wait(&harness);
    assert_eq!((&edited.callback_token, edited.created_at), (&first.callback_token, first.created_at));
    assert_eq!(edited.deadline.unwrap().duration_since(harness.now).as_secs(), 5);
    assert!(post_alert(&harness, 0).is_empty());
}

#[test]
fn a_pulled_event_matches_an_entry_that_was_edited_during_the_downtime() {
    let mut harness = Harness::new();
    declare_alerts(&harness);
    move_waits(&harness, "s");
    harness.advance_clock(3600);
    let event = IncomingEvent::from_body(Document::from_value(&json!({"type": "alert.firing", "number": 7}))).unwrap();
    let event = IncomingEvent { occurred_at: Some(harness.now), ..event };
    harness.advance_clock(3600);
    declare_waits(&harness, json!([{"wait_id": "alerts", "expected_event": "alert.firing"}]));
    accept_event(&harness.db, &event, None, harness.now).unwrap().unwrap();
    assert_eq!(take_numbers(&harness, "s"), [7]);
}

#[test]
fn an_entry_that_has_fired_stays_ended_until_it_is_edited() {
    let mut harness = Harness::new();
    let entries = json!([{"expected_event": "alert.*", "repeat": false}]);
    declare_waits(&harness, entries.clone());
    move_waits(&harness, "s");
    post_alert(&harness, 0);
    assert_eq!(take_numbers(&harness, "s"), [0]);
    harness.advance_clock(1);
    events::prune_history(&harness.db, harness.now).unwrap();
    declare_waits(&harness, entries);
    assert_eq!(get_declared_wait(&harness).state, WaitState::Consumed);
    declare_waits(&harness, json!([{"expected_event": "alert.*"}]));
    assert_eq!(post_alert(&harness, 1), ["s"]);
}

#[test]
fn no_registration_or_cancellation_removes_a_declared_wait_or_its_events() {
    let harness = Harness::new();
    declare_waits(&harness, json!([{"expected_event": "alert.*"}, {"expected_event": "once", "repeat": false}]));
    move_waits(&harness, "s");
    assert!(harness.register_wait("s", json!({"expected_event": "alert.*", "repeat": true})).replaced_ids.is_empty());
    post_alert(&harness, 0);
    let cancellation = cancel_waits(&harness.db, &"s".into(), None, harness.now).unwrap();
    assert_eq!((cancellation.wait_ids.len(), cancellation.withdrawn_count, cancellation.active_count), (1, 0, 2));
    for wait in declared_waits::list_current(&harness.db).unwrap() {
        assert!(cancel_wait(&harness.db, wait.seq).unwrap().is_none());
    }
    assert_eq!(take_numbers(&harness, "s"), [0]);
}

#[test]
fn a_move_leaves_the_entries_of_registered_waits_and_gives_no_session_an_event_twice() {
    let harness = Harness::new();
    declare_alerts(&harness);
    move_waits(&harness, "a");
    for (session, number) in [("a", 0), ("b", 1)] {
        harness.register_wait(session, json!({"expected_event": "alert.*", "match": {"number": number}}));
    }
    (0..3).for_each(|number| drop(post_alert(&harness, number)));
    move_waits(&harness, "b");
    assert_eq!(["a", "b"].map(|session| take_numbers(&harness, session)), [vec![0], vec![1, 0, 2]]);
}

#[test]
fn a_registered_wait_with_the_same_id_is_replaced_and_its_session_is_notified() {
    let harness = Harness::new();
    let registered =
        harness.register_wait("s", json!({"wait_id": "alerts", "expected_event": "other"})).waits.remove(0);
    assert_ne!(declare_alerts(&harness).callback_token, registered.callback_token);
    let [(session, notice)] = move_waits(&harness, "s").notices.try_into().unwrap();
    assert!(session.as_str() == "s" && notice.text.contains("\"alerts\", which has replaced yours"), "{}", notice.text);
    assert_eq!(post_alert(&harness, 0), ["s"]);
}

#[test]
fn each_event_is_delivered_once_through_any_edits_moves_and_deletions() {
    let mut random = fastrand::Rng::with_seed(3);
    for _ in 0..6 {
        let (mut harness, mut posted_count, mut received) = (Harness::new(), 0, Vec::new());
        let token = declare_alerts(&harness).callback_token;
        for step in 0..60 {
            let session = random.choice(["a", "b", "c"]).unwrap();
            match random.u8(..8) {
                0 => drop(move_waits(&harness, session)),
                1 => received.extend(take_numbers(&harness, session)),
                2 => drop(harness.db.execute("DELETE FROM sessions WHERE id = ?", [session]).unwrap()),
                3 => harness.advance_clock(random.u64(..400)),
                4 => {
                    if random.bool() {
                        declare_waits(&harness, json!([]));
                    }
                    declare_waits(
                        &harness,
                        json!([{"wait_id": "alerts", "expected_event": "a*", "phase": step.to_string()}]),
                    );
                }
                _ => {
                    assert_eq!(post_alert(&harness, posted_count).len(), 1);
                    posted_count += 1;
                }
            }
        }
        move_waits(&harness, "last");
        received.extend(take_numbers(&harness, "last"));
        assert_eq!((received, get_declared_wait(&harness).callback_token), (Vec::from_iter(0..posted_count), token));
        assert_eq!(queue::list_backlogs(&harness.db, None).unwrap(), []);
    }
}
