//! Tests of matching and rendering, with a real database and a simulated clock.

mod callbacks;
mod declared;
mod event_writer;
mod golden;
mod message;
mod owned;
mod reregistration;
mod view;

use std::time::Duration;

use rusqlite::Connection;
use serde_json::{Value, json};
use tempfile::TempDir;

use super::arguments::{WaitArguments, parse_registration};
use super::delivery::render::render_queue;
use super::event::{IncomingEvent, IntakeError, Receipt};
use super::matching::{apply, registration};
use super::repository::{events, waits};
use super::wait::WaitSpec;
use crate::common::time::UnixMillis;
use crate::host::SessionId;
use crate::json::{Document, PathCache};
use crate::store;

fn parse_spec(wait: Value) -> WaitSpec {
    serde_json::from_value::<WaitArguments>(wait).unwrap().into()
}

struct Harness {
    db: Connection,
    now: UnixMillis,
    directory: TempDir,
}

impl Harness {
    fn new() -> Self {
        Self { db: store::open_in_memory(), now: UnixMillis(1_000_000_000), directory: tempfile::tempdir().unwrap() }
    }

    fn advance_clock(&mut self, seconds: u64) {
        self.now = self.now + Duration::from_secs(seconds);
    }

    fn register_waits(&self, session: &str, waits: Value, keep_existing: bool) -> registration::Registration {
        let specs = waits.as_array().unwrap().iter().cloned().map(parse_spec).collect();
        registration::register_waits(&self.db, &session.into(), specs, "", keep_existing, self.now).unwrap()
    }

    fn register_wait(&self, session: &str, wait: Value) -> registration::Registration {
        self.register_waits(session, json!([wait]), false)
    }

    fn post_event(&self, body: impl ToString) -> Result<Receipt, IntakeError> {
        let event = IncomingEvent::from_body(Document::parse(&body.to_string()).unwrap()).unwrap();
        apply::accept_event(&self.db, &event, None, self.now).unwrap().map(|accepted| accepted.receipt)
    }

    fn post_and_list_recipients(&self, body: impl ToString) -> Vec<String> {
        self.post_event(body).unwrap().deliveries.iter().map(|delivery| delivery.session_id.to_string()).collect()
    }

    fn take_message(&self, session: &str) -> Option<String> {
        render_queue(&self.db, &session.into(), 32 << 10, self.directory.path(), self.now)
            .unwrap()
            .map(|delivery| delivery.text)
    }

    fn take_deliveries(&self, session: &str) -> Vec<Value> {
        self.take_message(session)
            .map_or(Vec::new(), |text| parse_envelope(&text)["deliveries"].as_array().unwrap().clone())
    }
}

fn parse_envelope(text: &str) -> Value {
    let lines: Vec<_> = text.lines().collect();
    assert_eq!(lines.len(), 5);
    serde_json::from_str(lines[4].strip_prefix("event_json: ").unwrap()).unwrap()
}

#[test]
fn operators_apply_to_recent_and_later_events_and_preserve_the_matching_item() {
    let harness = Harness::new();
    let create_event = |duration_s: u32| {
        let jobs =
            (0..200).map(|index| json!({"log": "x".repeat(500), "s": if index == 150 { duration_s } else { 1 }}));
        json!({"type": "ci", "jobs": Vec::from_iter(jobs)})
    };
    for duration_s in [60, 777] {
        harness.post_event(create_event(duration_s)).unwrap();
    }
    harness.register_wait("s", json!({"expected_event": "ci", "repeat": true, "match": {"$.jobs[*].s": {"gt": 60}}}));
    let [delivery] = harness.take_deliveries("s").try_into().unwrap();
    assert!(delivery["full_event_path"].is_string() && delivery["event"].to_string().contains("\"s\":777"));
    assert_eq!([59, 61].map(|duration_s| harness.post_and_list_recipients(create_event(duration_s)).len()), [0, 1]);
}

#[test]
fn ne_excludes_a_recent_event_whose_value_was_masked() {
    let (harness, token) = (Harness::new(), format!("ghp_{}", "a1B2".repeat(9)));
    harness.post_event(json!({"type": "e", "key": token})).unwrap();
    let registration = harness.register_wait("s", json!({"expected_event": "e", "match": {"key": {"ne": token}}}));
    assert!(registration.lookback.consumed.is_empty());
}

#[test]
fn the_index_finds_exactly_the_matching_waits() {
    let mut random = fastrand::Rng::with_seed(3);
    let mut generate_text = |alphabet: &str, max_length| -> String {
        (0..random.usize(1..=max_length))
            .map(|_| random.choice(alphabet.chars().collect::<Vec<_>>()).unwrap())
            .collect()
    };
    let (harness, mut specs) = (Harness::new(), Vec::new());
    for index in 0..300 {
        let conditions = match index % 6 {
            0 => json!({}),
            4 => json!({"$.y.z": {"gte": generate_text("123", 1)}}),
            5 => json!({"x": {"ne": 1}, "$.y['z']": generate_text("123", 1)}),
            1 => json!({"x": generate_text("12", 1)}),
            2 => json!({"y.z": [generate_text("123", 1), 3]}),
            _ => json!({"x": generate_text("12", 1), "y.z": generate_text("123", 1)}),
        };
        specs.push(
            json!({"wait_id": index.to_string(), "expected_event": generate_text("ab字*", 4), "match": conditions}),
        );
    }
    let all = harness.register_waits("s", specs.into(), false).waits;
    let mut found = 0;
    for _ in 0..300 {
        let kind = generate_text("ab字", 5);
        let body = Document::parse(&format!(
            r#"{{"x":{},"y":{{"z":"{}"}}}}"#,
            generate_text("12", 1),
            generate_text("123", 1)
        ))
        .unwrap();
        let to_regex = |spec: &WaitSpec| {
            crate::text::Pattern::new(&format!("^{}$", spec.type_pattern.replace('*', ".*")), false).unwrap()
        };
        let expected: Vec<_> = all
            .iter()
            .filter(|wait| wait.spec.matches(&kind, &mut PathCache::new(&body)))
            .map(|wait| wait.seq)
            .collect();
        let indexed: Vec<_> =
            waits::find_matching(&harness.db, &kind, &body, harness.now).unwrap().iter().map(|wait| wait.seq).collect();
        assert_eq!(indexed, expected, "{kind}");
        let spec = &all[found % all.len()].spec;
        assert_eq!(spec.matches_type(&kind), to_regex(spec).find(&kind).unwrap().is_some());
        found += expected.len();
    }
    assert!(found > 1000);
}

#[test]
fn a_number_matches_its_string_form_without_losing_precision() {
    let harness = Harness::new();
    harness.register_wait("big", json!({"expected_event": "e", "match": {"id": "123456789012345678901234567891"}}));
    harness.register_wait("small", json!({"expected_event": "e", "match": {"id": 7}}));
    assert!(harness.post_and_list_recipients(r#"{"type":"e","id":123456789012345678901234567890}"#).is_empty());
    assert_eq!(harness.post_and_list_recipients(r#"{"type":"e","id":123456789012345678901234567891}"#), ["big"]);
    assert_eq!(harness.post_and_list_recipients(r#"{"type":"e","id":"7"}"#), ["small"]);
    assert!(harness.take_message("big").unwrap().contains(r#""id":123456789012345678901234567891}"#));
}

#[test]
fn duplicates_are_detected_by_id_or_fingerprint_and_never_by_body() {
    let harness = Harness::new();
    harness.register_wait("s", json!({"expected_event": "e", "repeat": true}));
    let is_duplicate = |body: Value| harness.post_event(body).map(|receipt| receipt.duplicate);
    for (body, expected) in [
        (json!({"type": "e"}), Ok(false)),
        (json!({"type": "e"}), Ok(false)),
        (json!({"type": "e", "source_event_id": 1}), Ok(false)),
        (json!({"type": "e", "source_event_id": 1}), Ok(true)),
        (json!({"type": "e", "source_event_id": 1, "more": 1}), Err(IntakeError::IdConflict)),
        (json!({"type": "e", "source_event_id": 1, "source": "other"}), Ok(false)),
        (json!({"type": "e", "fingerprint": "f", "try": 1}), Ok(false)),
        (json!({"type": "e", "fingerprint": "f", "try": 2}), Ok(true)),
        (json!({"type": "e", "event_id": "mine"}), Ok(false)),
        (json!({"type": "other", "event_id": "mine"}), Err(IntakeError::IdConflict)),
    ] {
        assert_eq!(is_duplicate(body.clone()), expected, "{body}");
    }
    assert_eq!(harness.take_deliveries("s").len(), 6);
}

#[test]
fn lookback_delivers_an_event_once_per_session_and_only_within_lookback_s() {
    let mut harness = Harness::new();
    harness.post_event(json!({"type": "ci.passed"})).unwrap();
    harness.advance_clock(42);
    let wait = json!({"wait_id": "w", "expected_event": "ci.*"});
    assert_eq!(harness.register_wait("s", wait.clone()).active_count, 0);
    assert!(harness.take_deliveries("s")[0]["note"].as_str().unwrap().contains("42 s before"));
    assert_eq!(harness.register_wait("s", wait.clone()).active_count, 1);
    assert_eq!(
        harness.register_wait("exclusive", json!({"expected_event": "ci.*", "exclusive": true})).active_count,
        1
    );
    assert_eq!(harness.register_wait("short", json!({"expected_event": "ci.*", "lookback_s": 40})).active_count, 1);
    harness.advance_clock(300);
    assert_eq!(harness.register_wait("late", wait).active_count, 1);
}

#[test]
fn lookback_matches_a_masked_value_only_by_the_same_secret() {
    let harness = Harness::new();
    let [sent_token, other_token] = ["a1B2", "c3D4"].map(|part| format!("ghp_{}", part.repeat(9)));
    harness.post_event(json!({"type": "revoked", "token": sent_token})).unwrap();
    for (token, expected_active_count) in [(other_token, 1), (sent_token, 0)] {
        let wait = json!({"expected_event": "revoked", "match": {"token": token}});
        assert_eq!(harness.register_wait("s", wait).active_count, expected_active_count);
    }
}

#[test]
fn lookback_finds_an_event_that_a_repeating_or_cancelled_wait_matched() {
    let harness = Harness::new();
    harness.register_wait("repeating", json!({"expected_event": "z.*", "repeat": true}));
    harness.register_wait("cancelling", json!({"expected_event": "y"}));
    ["z.started", "z.done", "y"].iter().for_each(|kind| drop(harness.post_event(json!({"type": kind}))));
    let late = harness.register_wait("late", json!({"expected_event": "z.*"}));
    assert!(late.active_count == 0 && late.lookback.format_notes().nth(1).unwrap().starts_with("1 later event"));
    let exclusive = harness.register_wait("exclusive", json!({"expected_event": "z.done", "exclusive": true}));
    assert!(
        exclusive.active_count == 1 && exclusive.lookback.format_notes().next().unwrap().contains("another session")
    );
    registration::cancel_waits(&harness.db, &"cancelling".into(), None, harness.now).unwrap();
    assert_eq!(
        ["other", "cancelling"]
            .map(|session| harness.register_wait(session, json!({"expected_event": "y"})).active_count),
        [1, 0]
    );
}

#[test]
fn many_waits_on_one_event_with_many_values_give_a_bounded_message() {
    let harness = Harness::new();
    let notes = json!({"next_action": "字".repeat(2000)});
    let build_wait =
        |n| json!({"wait_id": format!("w{n}"), "expected_event": "e", "match": {"ids": n}, "continuation": notes});
    harness.register_waits("s", (0..40).map(build_wait).collect(), false);
    harness.post_event(json!({"type": "e", "ids": (0..50_000).collect::<Vec<_>>()})).unwrap();
    let text = harness.take_message("s").unwrap();
    assert!(text.len() <= 32 << 10);
    let all = std::fs::read(parse_envelope(&text)["deliveries"][0]["all_waits_path"].as_str().unwrap()).unwrap();
    assert_eq!(serde_json::from_slice::<Vec<Value>>(&all).unwrap().len(), 40);
}

#[test]
fn an_event_and_a_deadline_give_one_outcome() {
    let mut harness = Harness::new();
    harness.register_wait("in time", json!({"expected_event": "a", "timeout_s": 10}));
    harness.register_wait(
        "too late",
        json!({"expected_event": "b", "timeout_s": 10, "continuation": {"on_timeout": "give up"}}),
    );
    harness.advance_clock(9);
    assert_eq!(harness.post_and_list_recipients(json!({"type": "a"})), ["in time"]);
    harness.advance_clock(1);
    assert!(harness.post_and_list_recipients(json!({"type": "b"})).is_empty());
    let expired = [(); 2].map(|()| {
        super::matching::timeouts::expire_waits(&harness.db, harness.now, None, &Default::default()).unwrap()
    });
    assert_eq!((expired, harness.take_deliveries("in time").len()), ([1, 0], 1));
    let text = harness.take_message("too late").unwrap();
    assert!(text.starts_with("[RELAY WAIT TIMEOUT]") && text.contains(r#""on_timeout":"give up""#), "{text}");
}

#[test]
fn a_conflict_is_reported_to_both_sessions_and_the_remaining_one_can_claim_the_event() {
    let harness = Harness::new();
    let wait = json!({"wait_id": "w", "expected_event": "job", "exclusive": true});
    harness.register_wait("a", wait.clone());
    harness.register_wait("b", json!({"expected_event": "job"}));
    assert!(harness.post_and_list_recipients(json!({"type": "job"})).is_empty());
    for (session, other) in [("a", "b"), ("b", "a")] {
        assert!(harness.take_deliveries(session)[0]["note"].as_str().unwrap().contains(&format!("[\"{other}\"]")));
    }
    assert_eq!(harness.register_wait("a", wait.clone()).active_count, 1);
    registration::cancel_waits(&harness.db, &"b".into(), None, harness.now).unwrap();
    assert_eq!(harness.register_wait("a", wait).active_count, 0);
    assert_eq!(harness.take_deliveries("a")[0]["event"], json!({"type": "job"}));
}

#[test]
fn registering_replaces_waits_of_the_same_id_and_cancelling_withdraws_queued_events() {
    let harness = Harness::new();
    let build_waits =
        |ids: &[&str]| ids.iter().map(|id| json!({"wait_id": id, "expected_event": id, "repeat": true})).collect();
    harness.register_waits("s", build_waits(&["a", "b"]), false);
    let kept = harness.register_waits("s", build_waits(&["b", "c"]), true);
    assert_eq!((kept.replaced_ids, kept.active_count), (vec!["b".to_owned()], 3));
    assert_eq!(harness.register_waits("s", build_waits(&["c", "d"]), false).replaced_ids, ["c"]);
    ["c", "d"].iter().for_each(|kind| assert_eq!(harness.post_and_list_recipients(json!({"type": kind})), ["s"]));
    let cancelled = registration::cancel_waits(&harness.db, &"s".into(), Some(&["c".into()]), harness.now).unwrap();
    assert_eq!((cancelled.withdrawn_count, cancelled.active_count), (1, 3));
    assert_eq!(harness.take_deliveries("s").iter().map(|delivery| delivery["type"].clone()).collect::<Vec<_>>(), ["d"]);
}

#[test]
fn a_burst_is_one_bounded_message_with_the_overflow_in_a_file() {
    let harness = Harness::new();
    harness.register_wait("s", json!({"expected_event": "tick", "repeat": true}));
    (0..1000).for_each(|n| drop(harness.post_event(json!({"type": "tick", "n": n, "text": "line\u{2028}break\n"}))));
    let text = harness.take_message("s").unwrap();
    assert!(text.len() <= 32 << 10 && !text.contains('\u{2028}'));
    let envelope = parse_envelope(&text);
    let mut inline = envelope["deliveries"].as_array().unwrap().clone();
    let (last, file) =
        (inline.pop().unwrap(), std::fs::read_to_string(envelope["left_out"]["path"].as_str().unwrap()).unwrap());
    assert_eq!(envelope["left_out"]["count"], file.lines().count());
    let all = inline.into_iter().chain(file.lines().map(|line| serde_json::from_str(line).unwrap())).chain([last]);
    assert!(all.map(|delivery| delivery["event"]["n"].as_i64().unwrap()).eq(0..1000));
    assert_eq!(harness.take_message("s"), None);
}

#[test]
fn history_is_pruned_except_for_queued_events() {
    let mut harness = Harness::new();
    harness.register_wait("s", json!({"expected_event": "kept", "phase": "build"}));
    ["kept", "old"].iter().for_each(|kind| drop(harness.post_event(json!({"type": kind}))));
    harness.advance_clock(10);
    harness.post_event(json!({"type": "new"})).unwrap();
    assert_eq!(events::prune_history(&harness.db, harness.now).unwrap(), 1);
    assert_eq!(harness.take_deliveries("s")[0]["matched_waits"][0]["phase"], "build");
    assert_eq!(events::prune_history(&harness.db, harness.now).unwrap(), 1);
    let count_rows = |table: &str| {
        harness.db.query_row(&format!("SELECT count(*) FROM {table}"), [], |row| row.get::<_, i64>(0)).unwrap()
    };
    assert_eq!(["events", "arrivals", "waits", "routes"].map(count_rows), [1, 0, 0, 0]);
}

#[test]
fn the_waits_and_events_of_a_version_1_store_are_readable() {
    let (directory, db) = store::open_released_fixture(1);
    let session: SessionId = db.query_row("SELECT session FROM waits", [], |row| row.get(0)).unwrap();
    let now = db.query_row("SELECT max(received_at) FROM events", [], |row| row.get(0)).unwrap();
    let harness = Harness { db, now, directory };
    assert_eq!(
        harness.post_and_list_recipients(json!({"type": "ci.failed", "run": {"sha": "ab12"}})),
        [session.as_str()]
    );
    let deliveries = harness.take_deliveries(session.as_str());
    assert_eq!(
        deliveries.iter().map(|delivery| delivery["type"].clone()).collect::<Vec<_>>(),
        ["ci.passed", "ci.failed"]
    );
    assert_eq!(deliveries[0]["matched_waits"][0]["continuation"]["next_action"], "合并");
}

#[test]
fn a_registration_rejects_removed_fields_and_an_oversized_summary() {
    let waits = json!([{"expected_event": "e"}]);
    for (arguments, expected) in [
        (json!({"waits": waits, "monitors": []}), "`monitors` is not supported"),
        (json!({"waits": waits, "monitor_rearms": []}), "`monitor_rearms` is not supported"),
        (json!({"waits": waits, "context": {}}), "`context` is not a known field"),
        (json!({"waits": waits, "task_summary": "字".repeat(8001)}), "`task_summary` exceeds 8000"),
        (
            json!({"waits": [{"expected_event": "e", "continuation": {"version": 1}}]}),
            "`waits[0].continuation.version`",
        ),
    ] {
        let error = parse_registration(arguments).unwrap_err().to_string();
        assert!(error.starts_with(expected), "{error}");
    }
    assert!(parse_registration(json!({"waits": waits, "task_summary": "字".repeat(8000)})).is_ok());
}
