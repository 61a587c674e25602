use super::*;
use crate::events::matching::callback::{CallbackRequest, accept_callback};
use crate::events::view;

fn register_token(harness: &Harness, session: &str, wait: Value) -> String {
    harness.register_wait(session, wait).waits.remove(0).callback_token.unwrap()
}

fn build_request(token: &str, body: &Value, query: &Value) -> CallbackRequest {
    let [body, query] = [body, query].map(|value| (!value.is_null()).then(|| Document::from_value(value)));
    CallbackRequest { query, ..CallbackRequest::new(token, body) }
}

fn send_request(harness: &Harness, request: CallbackRequest) -> Result<(Receipt, Option<String>), IntakeError> {
    accept_callback(&harness.db, request, harness.now).unwrap().map(|(accepted, message)| (accepted.receipt, message))
}

fn post_body(harness: &Harness, token: &str, body: Value) -> (Receipt, Option<String>) {
    send_request(harness, build_request(token, &body, &Value::Null)).unwrap()
}

fn list_mismatches(harness: &Harness, seq: i64) -> Value {
    json!(view::get_event_detail(&harness.db, seq).unwrap().unwrap().mismatches)
}

#[test]
fn a_request_is_wrapped_in_an_event_of_the_expected_type() {
    let harness = Harness::new();
    for (body, query, expected) in [
        (json!(null), json!(null), json!({"type": "job\"*", "body": null})),
        (json!("a\"\u{2028}"), json!(null), json!({"type": "job\"*", "body": "a\"\u{2028}"})),
        (json!([1]), json!({"a": "b"}), json!({"type": "job\"*", "body": [1], "query": {"a": "b"}})),
    ] {
        let token = register_token(&harness, "s", json!({"expected_event": "job\"*"}));
        send_request(&harness, build_request(&token, &body, &query)).unwrap();
        assert_eq!(harness.take_deliveries("s")[0]["event"], expected);
    }
}

#[test]
fn match_reads_the_body_then_the_event_then_the_query() {
    let (none, batch) = (json!(null), json!([{"id": 1, "status": "processing"}, {"id": 2, "status": "ok"}]));
    for (conditions, body, query, is_expected) in [
        (json!({"status": "ok"}), json!({"status": "ok"}), &none, true),
        (json!({"status": "ok"}), json!({"status": "processing"}), &none, false),
        (json!({"status": "ok"}), json!({}), &none, false),
        (json!({"body.status": "ok"}), json!({"status": "ok"}), &none, true),
        (json!({"body.status": "ok"}), json!({"body": {"status": "ok"}}), &none, true),
        (json!({"type": "done"}), json!({"type": "done"}), &none, true),
        (json!({"$.changes[0].name": "a"}), json!({"changes": [{"name": "a"}]}), &none, true),
        (json!({"changes[0].name": "a"}), json!({"changes": [{"name": "b"}, {"name": "a"}]}), &none, false),
        (json!({"error": {"exists": false}}), json!({"error": 1}), &none, false),
        (json!({"exit": {"gt": 0}}), json!(null), &json!({"exit": "2"}), true),
        (json!({"exit": 0}), json!(null), &json!({"exit": "2"}), false),
        (json!({"status": "ok"}), json!({"status": "no"}), &json!({"status": "ok"}), false),
        (json!({"query.status": "ok", "status": "no"}), json!({"status": "no"}), &json!({"status": "ok"}), true),
        (json!({"run.sha": "ab12"}), json!(null), &none, true),
        (json!({"run.sha": "ab12"}), json!("built"), &none, true),
        (json!({"body": {"regex": "^done"}}), json!("done!"), &none, true),
        (json!({"body": {"regex": "^done"}}), json!("working"), &none, false),
        (json!({"status": {"ne": "processing"}}), batch.clone(), &none, true),
        (json!({"id": 2, "status": "ok", "job": "a"}), batch.clone(), &json!({"job": "a"}), true),
        (json!({"id": 1, "status": "ok"}), batch.clone(), &none, false),
        (json!({"[-1].status": "ok"}), batch.clone(), &none, true),
        (json!({"$[0].status": "ok"}), batch.clone(), &none, false),
    ] {
        let harness = Harness::new();
        let token = register_token(&harness, "s", json!({"expected_event": "job", "match": conditions}));
        let (receipt, message) = send_request(&harness, build_request(&token, &body, query)).unwrap();
        let outcome = (receipt.deliveries.len() == 1, message.is_none());
        assert_eq!(outcome, (is_expected, is_expected), "{conditions} {body} {query}");
    }
}

#[test]
fn a_mismatch_is_stored_and_explained_and_reaches_no_other_wait() {
    let harness = Harness::new();
    let wait = json!({"wait_id": "w", "expected_event": "job", "match": {"status": "succeeded"}});
    let token = register_token(&harness, "s", wait);
    harness.register_wait("earlier", json!({"expected_event": "job"}));
    let (_, message) = post_body(&harness, &token, json!({"status": "processing"}));
    assert!(message.unwrap().contains("`match` at \"status\""));
    assert!(
        harness.register_wait("later", json!({"wait_id": "w", "expected_event": "job"})).lookback.consumed.is_empty()
    );
    let cause = json!({"type": "differs", "path": "status", "expected": ["succeeded"], "found": ["processing"]});
    assert_eq!(list_mismatches(&harness, 1), json!([{"session": "s", "waitId": "w", "cause": cause}]));

    let log = Vec::from_iter((0..900).map(|index| (format!("line{index}"), json!("x".repeat(40)))));
    let body = Value::from_iter(log.into_iter().chain([("status".into(), json!("succeeded"))]));
    post_body(&harness, &token, body);
    let [delivery] = harness.take_deliveries("s").try_into().unwrap();
    assert!(delivery["full_event_path"].is_string() && delivery["event"]["body"]["status"] == "succeeded");
    assert_eq!([harness.take_message("earlier"), harness.take_message("later")], [None, None]);
}

#[test]
fn a_resend_with_the_same_key_and_content_is_a_duplicate() {
    let harness = Harness::new();
    let token = register_token(&harness, "s", json!({"expected_event": "job", "repeat": true}));
    let duplicates =
        [(Some("a"), 1), (Some("a"), 1), (Some("a"), 2), (Some("b"), 1), (None, 1), (None, 1)].map(|(key, body)| {
            let request = build_request(&token, &json!(body), &Value::Null);
            send_request(&harness, CallbackRequest { idempotency_key: key.map(String::from), ..request })
                .unwrap()
                .0
                .duplicate
        });
    assert_eq!(duplicates, [false, true, false, false, false, false]);
    assert_eq!(harness.take_deliveries("s").len(), 5);
}

#[test]
fn a_request_after_the_wake_is_stored_for_the_next_registration_until_the_url_expires() {
    let (mut harness, wait) = (Harness::new(), json!({"wait_id": "w", "expected_event": "job", "match": {"ok": true}}));
    let token = register_token(&harness, "s", wait.clone());
    post_body(&harness, &token, json!({"ok": true, "run": 1}));
    assert_eq!(harness.take_deliveries("s").len(), 1);
    let (receipt, message) = post_body(&harness, &token, json!({"ok": true, "run": 2}));
    assert!(receipt.deliveries.is_empty() && message.unwrap().contains("has ended"));
    assert_eq!(list_mismatches(&harness, 2)[0]["cause"], json!({"type": "ended", "state": "consumed"}));
    harness.register_wait("s", wait);
    assert_eq!(harness.take_deliveries("s")[0]["event"]["body"]["run"], 2);

    harness.advance_clock(24 * 3600);
    assert_eq!(send_request(&harness, CallbackRequest::new(&token, None)), Err(IntakeError::UnknownCallback));
    let token = register_token(&harness, "s", json!({"expected_event": "other"}));
    registration::cancel_waits(&harness.db, &"s".into(), None, harness.now).unwrap();
    assert_eq!(send_request(&harness, CallbackRequest::new(&token, None)), Err(IntakeError::UnknownCallback));
}
