//! Tests of a message's size.

use serde_json::{Value, json};

use super::{Harness, parse_envelope, parse_spec};
use crate::events::delivery::render::render_queue;
use crate::events::event::IncomingEvent;
use crate::events::matching::decision::RoutingDecision;
use crate::events::matching::{apply, registration};
use crate::events::repository::queue;
use crate::events::wait::{EntryDetail, Relation};
use crate::json::Document;

const SESSION: &str = "session-6c1f0a52-93d4-4be1-8a57-0f3c2d9e6b35";
const SMALL_EVENT: &str = r#"{"type":"ci.passed","run":{"id":42}}"#;

fn list_keys(object: &Value) -> Vec<&str> {
    object.as_object().unwrap().keys().map(String::as_str).collect()
}

#[test]
fn a_36_byte_event_costs_under_400_bytes_and_keeps_the_documented_keys() {
    assert_eq!(SMALL_EVENT.len(), 36);
    for wait in [
        json!({"expected_event": "ci.passed"}),
        json!({"expected_event": "ci.*", "match": {"run.id": 42}, "timeout_s": 3600, "repeat": true}),
        json!({"wait_id": "build", "expected_event": "ci.*", "phase": "", "actors": [], "continuation": {}}),
    ] {
        let harness = Harness::new();
        harness.db.execute("INSERT INTO sqlite_sequence VALUES ('arrivals', 99998)", []).unwrap();
        let id = harness.register_wait(SESSION, wait).waits.remove(0).spec.id;
        let receipt = harness.post_event(SMALL_EVENT).unwrap();
        let text = harness.take_message(SESSION).unwrap();
        assert!(text.len() < 400 && text.contains("\nUntrusted data.\n"), "{} bytes: {text}", text.len());
        let delivery = json!({
            "type": "ci.passed", "source": "webhook", "event_id": receipt.event_id, "wait_ids": [id],
            "matched_waits": [{"wait_id": id}], "relation": "matched", "event": {"type": "ci.passed", "run": {"id": 42}},
        });
        let expected = json!({
            "kind": "relay_external_events", "activation_id": "d99999", "session_id": SESSION, "deliveries": [delivery],
        });
        assert_eq!(parse_envelope(&text), expected);
    }
}

#[test]
fn a_message_has_the_notes_that_have_a_value_and_exempts_them_from_its_warning() {
    let harness = Harness::new();
    let continuation = json!({"next_action": "Merge.", "artifacts": [{"kind": "pr", "id": "7"}]});
    let wait = json!({"wait_id": "w", "expected_event": "ci.*", "phase": "", "continuation": continuation});
    registration::register_waits(&harness.db, &"s".into(), vec![parse_spec(wait)], "Ship it", false, harness.now)
        .unwrap();
    harness.post_event(SMALL_EVENT).unwrap();
    let text = harness.take_message("s").unwrap();
    assert!(text.contains("Untrusted data") && text.contains("your wait's notes"), "{text}");
    let expected = json!([{"wait_id": "w", "continuation": continuation, "task_summary": "Ship it"}]);
    assert_eq!(parse_envelope(&text)["deliveries"][0]["matched_waits"], expected);
}

#[test]
fn an_entry_without_its_event_describes_what_the_wait_expects() {
    let harness = Harness::new();
    for session in ["a", "b"] {
        harness.register_wait(session, json!({"expected_event": "ci.*", "match": {"run.id": 42}, "exclusive": true}));
    }
    harness.post_event(SMALL_EVENT).unwrap();
    let wait = &harness.take_deliveries("a")[0]["matched_waits"][0];
    assert_eq!(list_keys(wait), ["wait_id", "expected_event", "match", "exclusive", "status", "created_at"]);
}

#[test]
fn three_long_names_and_two_waits_fit_in_4096_bytes() {
    let harness = Harness::new();
    let notes = json!({"next_action": "n".repeat(800)});
    let waits = ["a", "b"].map(|id| json!({"wait_id": id, "expected_event": "*", "continuation": notes}));
    harness.register_waits(SESSION, json!(waits), false);
    let [kind, source, id] = ["t", "s", "i"].map(|letter| letter.repeat(500));
    harness.post_event(json!({"type": kind, "source": source, "event_id": id, "status": "failed"})).unwrap();
    let text =
        render_queue(&harness.db, &SESSION.into(), 4096, harness.directory.path(), harness.now).unwrap().unwrap().text;
    let delivery = &parse_envelope(&text)["deliveries"][0];
    assert!(text.len() <= 4096, "{} bytes", text.len());
    assert_eq!((&delivery["event"]["status"], &delivery["wait_ids"]), (&json!("failed"), &json!(["a", "b"])));
    let complete = std::fs::read(delivery["full_delivery_path"].as_str().unwrap()).unwrap();
    assert_eq!(serde_json::from_slice::<Value>(&complete).unwrap()["source"], source);
}

/// `prefix`, followed by up to `max_chars` of one character, which JSON may escape.
fn generate_text(random: &mut fastrand::Rng, prefix: &str, max_chars: usize) -> String {
    let character = random.choice(["x", "字", "\"", "\u{1}", "\u{2028}"]).unwrap();
    format!("{prefix}{}", character.repeat(random.choice([0, 0, max_chars / 8, max_chars]).unwrap()))
}

/// Queues events, and an entry without an event, for waits of `session`. Returns the number of events.
fn queue_random_entries(harness: &Harness, random: &mut fastrand::Rng, session: &str) -> usize {
    let (is_repeating, wait_count) = (random.bool(), random.choice([1, 2, 12]).unwrap());
    let build_wait = |index| {
        parse_spec(json!({
            "wait_id": generate_text(random, &format!("wait{index}-"), 600), "expected_event": "ci*",
            "match": {"run.status": "failed"}, "repeat": is_repeating,
            "continuation": {"next_action": generate_text(random, "Fix it", 3000)},
        }))
    };
    let specs = (0..wait_count).map(build_wait).collect();
    let summary = generate_text(random, "", 8000);
    let waits = registration::register_waits(&harness.db, &session.into(), specs, &summary, false, harness.now);
    let waits = waits.unwrap().waits;
    if random.bool() {
        let detail = EntryDetail::new(Relation::TimedOut, &[&waits[0]], Some(generate_text(random, "Timed out", 3000)));
        queue::insert(&harness.db, &session.into(), None, detail, true, harness.now).unwrap();
    }
    let event_count = random.usize(1..6);
    for index in 0..event_count {
        let run = json!({"log": generate_text(random, "", 4000), "status": "failed"});
        let body = Document::from_value(&json!({"title": generate_text(random, "", 2000), "run": run}));
        let mut event = IncomingEvent::new(generate_text(random, "ci", 170), generate_text(random, "s", 170), body);
        event.event_id = Some(generate_text(random, &format!("e{index}-"), 170));
        event.summary = Some(generate_text(random, "summary", 500));
        let mut decision = RoutingDecision::from_waits(waits.clone());
        decision.evidence = (0..random.usize(..9)).map(|_| generate_text(random, "reason", 500)).collect();
        apply::store_event(&harness.db, &event, &decision, harness.now).unwrap();
    }
    event_count
}

#[test]
fn no_message_exceeds_its_limit_and_each_has_its_cause() {
    let mut random = fastrand::Rng::with_seed(19);
    for _ in 0..8 {
        let (harness, session) = (Harness::new(), generate_text(&mut random, SESSION, 300));
        let max_bytes = random.choice([4096, 4096, 5000, 32 << 10]).unwrap();
        let directory = harness.directory.path().join("directory/".repeat(random.choice([0, 0, 70]).unwrap()));
        let mut event_count = queue_random_entries(&harness, &mut random, &session);
        while let Some(message) =
            render_queue(&harness.db, &session.as_str().into(), max_bytes, &directory, harness.now).unwrap()
        {
            let (text, envelope) = (&message.text, parse_envelope(&message.text));
            assert!(text.len() <= max_bytes, "{} bytes exceed {max_bytes}: {text}", text.len());
            for delivery in envelope["deliveries"].as_array().unwrap() {
                let get_text = |pointer| delivery.pointer(pointer).and_then(Value::as_str).unwrap_or_default();
                assert!(get_text("/wait_ids/0").starts_with("wait0-"), "{text}");
                if delivery["relation"] == "matched" {
                    assert!(get_text("/type").starts_with("ci") && get_text("/event/run/status") == "failed", "{text}");
                    event_count -= 1;
                } else {
                    assert!(get_text("/note").starts_with("Time"), "{text}");
                }
            }
            event_count -= envelope["left_out"]["count"].as_u64().unwrap_or(0) as usize;
        }
        assert_eq!(event_count, 0);
    }
}
