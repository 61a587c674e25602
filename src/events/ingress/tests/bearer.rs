use super::*;

#[tokio::test]
async fn the_response_has_the_format_of_relay() {
    let response = Harness::new().post_event().await;
    assert_eq!(response.status(), 200);
    assert_eq!(response.headers()["content-type"], "application/json; charset=utf-8");
    assert_eq!(response.headers()["cache-control"], "no-store");
    let expected = r#"{"accepted":true,"duplicate":false,"event_id":"e1","state":"resolved","deliveries":[]}"#;
    assert_eq!(*response.body(), format!("{expected}\n"));
}

#[tokio::test]
async fn only_the_exact_token_is_accepted_and_a_rejection_states_its_location() {
    let harness = Harness::new();
    assert_rejected(&harness.post_without_body(EVENTS_PATH, &[]).await, 403, "forbidden", "in the token file");
    for wrong in ["Bearer secre", "Bearer secret2", "Bearer SECRET", "Bearer ", "secret", "Digest secret"] {
        assert_rejected(
            &harness.post_without_body(EVENTS_PATH, &[("authorization", wrong)]).await,
            403,
            "forbidden",
            "in the token file",
        );
    }
    assert_eq!(harness.post_request(EVENTS_PATH, &[("authorization", "bEARER  secret")], EVENT).await.status(), 200);
    let tokenless = Harness::with_config(|config| config.ingress_token = None);
    assert_eq!(tokenless.post_without_body(EVENTS_PATH, &[("authorization", "Bearer ")]).await.status(), 403);
}

#[tokio::test]
async fn an_invalid_head_is_rejected_without_reading_the_body() {
    let harness = Harness::new();
    for (header, status, code, expected_text) in [
        (("content-encoding", "br"), 415, "unsupported_content_encoding", "Content-Encoding"),
        (("content-length", "26214401"), 413, "payload_too_large", "26214400"),
    ] {
        assert_rejected(&harness.post_without_body(EVENTS_PATH, &[TOKEN, header]).await, status, code, expected_text);
    }
    for path in ["/", "/api/relay/eventsgh", "/api/relay/events/nobody", "/api/relay/events/gh/x", CALLBACK_PATH] {
        assert_rejected(&harness.post_without_body(path, &[TOKEN]).await, 404, "not_found", EVENTS_PATH);
    }
    let get = Request::get(EVENTS_PATH).body(()).unwrap().into_parts().0;
    let response = harness.handler.handle_request(get, FakeTransport(None)).await;
    assert_rejected(&response, 405, "method_not_allowed", "POST");
    assert_eq!(response.headers()["allow"], "POST, PUT");
}

#[tokio::test]
async fn common_content_types_and_encodings_are_accepted() {
    let (harness, text) = (Harness::new(), r#"{"type":"café"}"#);
    let with_bom = format!("\u{feff}{text}");
    for (content_type, bytes) in [
        ("", text.into()),
        ("text/plain", text.into()),
        ("application/x-www-form-urlencoded", b"type=caf%C3%A9&branch=main".into()),
        ("application/x-www-form-urlencoded", b"payload=%7B%22type%22%3A%22caf%C3%A9%22%7D".into()),
        ("application/x-www-form-urlencoded", b"%7B%22type%22%3A%22caf%C3%A9%22%7D".into()),
        ("application/x-www-form-urlencoded", text.into()),
        ("Application/CloudEvents+JSON ; v=1; charset=UTF-8", text.into()),
        ("application/json", with_bom.clone().into_bytes()),
        ("application/json; charset=utf-8", with_bom.encode_utf16().flat_map(u16::to_le_bytes).collect()),
        ("application/json", with_bom.encode_utf16().flat_map(u16::to_be_bytes).collect()),
        ("application/json;charset=\"iso-8859-1\"", b"{\"type\":\"caf\xe9\"}".into()),
    ] {
        let response = harness.post_request(EVENTS_PATH, &[TOKEN, ("content-type", content_type)], bytes).await;
        assert_eq!(response.status(), 200, "{content_type}: {}", response.body());
        assert_eq!(harness.pop_last_event().kind, "café");
    }
}

#[tokio::test]
async fn an_invalid_body_is_rejected_with_its_cause() {
    let harness = Harness::new();
    for (body, expected_text) in [
        (&b""[..], "empty"),
        (b"{type:1}", "not valid JSON"),
        (b"{}", "`type`"),
        (b"{\"type\":\"caf\xe9\"}", "charset"),
        (br#"{"type":"a","source":" gh "}"#, "signed source"),
    ] {
        assert_rejected(&harness.post_request(EVENTS_PATH, &[TOKEN], body).await, 400, "invalid_event", expected_text);
    }
    let unknown = [TOKEN, ("content-type", "application/json; charset=morse")];
    assert_rejected(&harness.post_request(EVENTS_PATH, &unknown, EVENT).await, 400, "invalid_event", "charset");
    let deep = format!("{}{}", "[".repeat(40), "]".repeat(40));
    assert_rejected(&harness.post_request(EVENTS_PATH, &[TOKEN], deep).await, 413, "payload_too_large", "deep");
    assert!(harness.intake.events.lock().is_empty());
}

#[tokio::test]
async fn intake_errors_map_to_status_codes_without_leaking_paths() {
    let harness = Harness::new();
    *harness.intake.error.lock() = Some(IntakeError::IdConflict);
    assert_rejected(&harness.post_event().await, 409, "event_conflict", "unique id");
    *harness.intake.error.lock() = Some(IntakeError::Unavailable("/home/me/watch.db is full".into()));
    let response = harness.post_event().await;
    assert_rejected(&response, 503, "temporarily_unavailable", "again");
    assert_eq!(response.headers()["retry-after"], "1");
    assert!(!response.body().contains("/home"));
}
