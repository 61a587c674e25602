use super::super::handshake::answer_challenge;
use super::presets::encrypt_for_feishu;
use super::*;
use crate::json::Document;

const REPLY: &str = r#"{"challenge":"c1"}"#;

#[test]
fn slacks_challenge_needs_a_signature_and_its_ssl_check_does_not() {
    let (sender, body) = (build_preset("slack"), r#"{"type":"url_verification","challenge":"c1"}"#);
    assert_eq!(expect_reply(post_to_slack(("content-type", "application/json"), body)).body(), REPLY);
    assert_denied(post_request(&sender, &[], body), DenialCause::MissingCredentials);
    assert_eq!(expect_reply(post_request(&sender, &[FORM], "ssl_check=1&token=t")).body(), "");
}

#[test]
fn feishus_challenge_is_answered_plain_and_encrypted() {
    let build_body = |token: &str| json!({"type": "url_verification", "challenge": "c1", "token": token});
    let post_body = |body: String| post_request(&build_preset("feishu"), &[], body);
    assert_eq!(expect_reply(post_body(build_body(SECRET).to_string())).body(), REPLY);
    assert_eq!(expect_reply(post_body(encrypt_for_feishu(SECRET, &build_body("t")))).body(), REPLY);
    assert_denied(post_body(build_body("t").to_string()), DenialCause::WrongToken);
    // The response must not reveal whether the padding was valid.
    let [wrong_key, not_a_challenge] = [("other", build_body("t")), (SECRET, json!({}))]
        .map(|(key, body)| post_body(encrypt_for_feishu(key, &body)).unwrap_err().to_string());
    assert_eq!(wrong_key, not_a_challenge);
}

#[test]
fn only_a_cloudevents_source_answers_options() {
    let head = build_head("OPTIONS", "/", &[("webhook-request-origin", "emitter.example")]);
    let reply = expect_reply(send_request(&build_preset("cloudevents"), &head, "", NOW_S));
    assert_eq!(reply.headers()["webhook-allowed-origin"], "emitter.example");
    assert_eq!(reply.headers()["webhook-allowed-rate"], "*");
    assert!(matches!(send_request(&build_preset("github"), &head, "", NOW_S), Err(SenderError::MethodNotAllowed)));
}

#[test]
fn a_described_challenge_in_the_query_is_echoed_as_plain_text() {
    let sender = build_sender(json!({"token": "{bearer}", "challenge": "{query.hub.challenge}"}));
    let reply = expect_reply(send_request(&sender, &build_head("GET", "/?hub.challenge=%3Cb%3E", &[]), "", NOW_S));
    assert_eq!(reply.body(), "<b>");
    assert_eq!(reply.headers()["content-type"], "text/plain; charset=utf-8");
    assert_eq!(reply.headers()["x-content-type-options"], "nosniff");
}

#[test]
fn well_known_challenges_are_detected_and_events_are_not() {
    let event_grid =
        r#"[{"eventType":"Microsoft.EventGrid.SubscriptionValidationEvent","data":{"validationCode":"c1"}}]"#;
    for (method, uri, body, expected) in [
        ("GET", "/?hub.mode=subscribe&hub.challenge=c1", None, Some("c1")),
        ("GET", "/?challenge=c1", None, Some("c1")),
        ("POST", "/?validationToken=c+1", None, Some("c 1")),
        ("POST", "/", Some(r#"{"type":"url_verification","challenge":"c1","token":"t"}"#), Some(REPLY)),
        ("POST", "/", Some(REPLY), Some(REPLY)),
        ("POST", "/", Some(event_grid), Some(r#"{"validationResponse":"c1"}"#)),
        ("GET", "/?status=done", None, None),
        ("POST", "/?challenge=c1", None, None),
        ("POST", "/", Some(r#"{"status":"solved","challenge":"c1"}"#), None),
        ("POST", "/", Some(r#"[{"challenge":"c1"}]"#), None),
    ] {
        let body = body.map(|text| Document::parse(text).unwrap());
        let reply = answer_challenge(&build_head(method, uri, &[]), body.as_ref());
        assert_eq!(reply.map(Response::into_body).as_deref(), expected, "{uri} {body:?}");
    }
}
