use super::*;

const FORM: &str = "application/x-www-form-urlencoded";

fn pop_request(harness: &Harness) -> CallbackRequest {
    harness.intake.callbacks.lock().pop().unwrap()
}

#[tokio::test]
async fn any_body_or_none_is_delivered() {
    let harness = Harness::new();
    let multipart = "--b\r\nContent-Disposition: form-data; name=\"status\"\r\n\r\nok\r\n\
        --b\r\nContent-Disposition: form-data; name=\"file\"; filename=\"a\"\r\n\r\n\0\0\r\n--b--\r\n";
    for (content_type, body, expected) in [
        ("image/png; charset=morse", &b""[..], None),
        ("", b"\r\n", None),
        ("image/png; charset=morse", b"{ \"exit\": 0 }", Some(r#"{"exit":0}"#)),
        ("text/plain", b"exit=0\n", Some(r#""exit=0\n""#)),
        ("", b"caf\xe9", Some("\"caf\u{fffd}\"")),
        ("", b"{\"a\":1}\n{\"a\":2}\n", Some(r#"[{"a":1},{"a":2}]"#)),
        ("", &[0; 70_000], Some(r#""[70000 bytes of binary data]""#)),
        (FORM, b"{\"url\":\"a?b=c\"}", Some(r#"{"url":"a?b=c"}"#)),
        (FORM, b"built", Some(r#""built""#)),
        (FORM, b"took 5 s, exit=0", Some(r#""took 5 s, exit=0""#)),
        (FORM, b"a=1\nb=2", Some(r#""a=1\nb=2""#)),
        (FORM, b"exit=0&tag=a+b&tag=%E4%B8%AD\n", Some(r#"{"exit":"0","tag":["a b","中"]}"#)),
        (FORM, b"id=1&data=%7B%22a%22%3A1%7D", Some(r#"{"id":"1","data":{"a":1}}"#)),
        (FORM, b"payload=%7B%22a%22%3A1%7D", Some(r#"{"a":1}"#)),
        ("application/x-www-form-urlencoded; charset=gbk", b"a=%D6%D0", Some(r#"{"a":"中"}"#)),
        (
            "multipart/form-data; boundary=b",
            multipart.as_bytes(),
            Some(r#"{"status":"ok","file":"[2 bytes of binary data]"}"#),
        ),
    ] {
        assert_eq!(harness.post_request(CALLBACK, &[("content-type", content_type)], body).await.status(), 200);
        assert_eq!(pop_request(&harness).body.as_ref().map(Document::as_str), expected);
    }
}

#[tokio::test]
async fn the_query_and_the_idempotency_key_are_kept_for_each_delivering_method() {
    let (harness, path) = (Harness::new(), format!("{CALLBACK}?status=failed&note=a%20b&flag"));
    for method in ["POST", "PUT", "PATCH", "GET"] {
        assert_eq!(harness.send_request(method, &path, &[("webhook-id", "m1")], "").await.status(), 200);
        let request = pop_request(&harness);
        assert_eq!(request.query.unwrap().as_str(), r#"{"status":"failed","note":"a b","flag":""}"#);
        assert_eq!(request.idempotency_key.as_deref(), Some("m1"));
    }
    assert_rejected(&harness.send_request("DELETE", &path, &[], "").await, 405, "method_not_allowed", "POST");
}

#[tokio::test]
async fn probes_and_challenges_are_answered_with_inert_text_and_deliver_nothing() {
    let (harness, probe) = (Harness::new(), "Nothing was stored");
    for (method, query, header, body, expected_text) in [
        ("GET", "", None, "", probe),
        ("HEAD", "?status=failed", None, "", probe),
        ("OPTIONS", "", None, "", probe),
        ("GET", "?utm_source=mail", None, "", probe),
        ("GET", "?status=failed", Some(("user-agent", "Slackbot-LinkExpanding 1.0")), "", probe),
        ("GET", "?status=failed", Some(("sec-purpose", "prefetch")), "", probe),
        ("GET", "?hub.mode=subscribe&hub.challenge=%3Cscript%3E", None, "", "<script>"),
        ("GET", "?challenge=c1", None, "", "c1"),
        ("POST", "?validationToken=a+b", None, "", "a b"),
        ("POST", "", None, r#"{"type":"url_verification","token":"t","challenge":"c2"}"#, r#"{"challenge":"c2"}"#),
        ("POST", "", Some(("x-github-event", "ping")), r#"{"hook_id":1}"#, ""),
        ("POST", "", Some(("x-gitee-ping", "true")), r#"{"hook_id":1}"#, ""),
        ("POST", "", Some(("content-type", FORM)), "ssl_check=1&token=t", ""),
        ("OPTIONS", "", Some(("webhook-request-origin", "example.com")), "", ""),
    ] {
        let response = harness.send_request(method, &format!("{CALLBACK}{query}"), header.as_slice(), body).await;
        assert!(response.status() == 200 && response.body().contains(expected_text), "{method} {query}: {response:?}");
        let content_type = response.headers()["content-type"].to_str().unwrap();
        assert!(content_type.starts_with("text/plain") || content_type.starts_with("application/json"));
        assert!(expected_text == probe || response.headers()["x-content-type-options"] == "nosniff");
    }
    assert!(harness.intake.callbacks.lock().is_empty() && harness.intake.rejections.lock().is_empty());
}

#[tokio::test]
async fn a_delivery_that_resembles_a_probe_or_names_a_charset_as_its_coding_is_delivered() {
    let harness = Harness::new();
    for (method, query, header, body) in [
        ("GET", "?alertType=1", ("user-agent", "Mozilla/5.0+(compatible; UptimeRobot/2.0)"), None),
        ("GET", "", ("content-length", "2"), Some("{}")),
        ("POST", "", ("x-github-event", "push"), Some("{}")),
        ("POST", "", ("x-gitee-ping", "false"), Some("{}")),
        ("POST", "", ("content-encoding", "UTF-8"), Some("{}")),
    ] {
        harness.send_request(method, &format!("{CALLBACK}{query}"), &[header], body.unwrap_or_default()).await;
        assert_eq!(pop_request(&harness).body.as_ref().map(Document::as_str), body, "{header:?}");
    }
}

#[tokio::test]
async fn a_cloud_event_has_the_structured_form_and_its_id_as_the_key_in_both_modes() {
    let harness = Harness::new();
    let expected = json!({"specversion": "1.0", "id": "e1", "type": "job.failed", "data": {"exit": 1}});
    let binary_headers = [("ce-specversion", "1.0"), ("ce-id", "e1"), ("ce-type", "job.failed")];
    for (headers, body) in [(&binary_headers[..], &expected["data"]), (&[], &expected)] {
        harness.post_request(CALLBACK, headers, body.to_string()).await;
        let request = pop_request(&harness);
        assert_eq!(serde_json::from_str::<Value>(request.body.unwrap().as_str()).unwrap(), expected);
        assert_eq!(request.idempotency_key.as_deref(), Some("e1"));
    }
    harness.post_request(CALLBACK, &[], r#"{"id":"job-1"}"#).await;
    assert_eq!(pop_request(&harness).idempotency_key, None);
}

#[tokio::test]
async fn an_expired_url_is_not_found() {
    let harness = Harness::new();
    assert_rejected(&harness.post_without_body("/api/relay/callback/dead", &[]).await, 404, "not_found", "No wait");
    *harness.intake.error.lock() = Some(IntakeError::UnknownCallback);
    assert_rejected(&harness.post_request(CALLBACK, &[], "").await, 404, "not_found", "No wait");
}
