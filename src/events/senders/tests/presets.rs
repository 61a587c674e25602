use aes::Aes256;
use base64::prelude::{BASE64_STANDARD, Engine};
use cbc::cipher::block_padding::Pkcs7;
use cbc::cipher::{BlockModeEncrypt, KeyIvInit};
use sha2::Digest;
use strum::VariantArray;

use super::super::presets::get_preset;
use super::*;
use crate::events::source_config::SenderKind;

#[test]
fn each_preset_is_a_valid_description_and_refuses_a_request_with_no_credentials() {
    for &kind in SenderKind::VARIANTS {
        for mut source in [json!({ "kind": kind }), get_preset(kind)] {
            source["secret"] = "whsec_c2VuZGVycw".into();
            assert_denied(post_request(&build_sender(source), &[], "{}"), DenialCause::MissingCredentials);
        }
    }
}

#[test]
fn a_github_delivery_is_the_same_event_as_json_as_a_form_and_when_pulled() {
    let body = r#"{"action":"completed","workflow_run":{"name":"C++ & 中","status":"completed",
        "conclusion":"failure","head_sha":"ab12","url":"api","html_url":"page"}}"#;
    let event = expect_event(post_to_github("workflow_run", "d1", body));
    let summary = "name: C++ & 中, status: completed, conclusion: failure, commit: ab12, url: page";
    assert_event(&event, "s.workflow_run.completed", Some("d1"), summary);
    assert_eq!(expect_event(post_to_github("workflow_run", "d1", &encode_payload_form(body))), event);
    let head = build_head("POST", "/", &[("x-github-event", "workflow_run"), ("x-github-delivery", "d1")]);
    assert_eq!(build_preset("github").convert_delivery(&head.headers, body.as_bytes()).unwrap(), [event]);
    assert!(post_to_github("", "d1", body).unwrap_err().to_string().contains("X-GitHub-Event"));
}

#[test]
fn a_github_summary_has_the_available_fields_on_one_bounded_line() {
    let truncated = format!("name: a b c{}…", "中".repeat(64));
    for (name, body, expected) in [
        ("ping", json!({"zen": "Hm."}), ""),
        ("push", json!({"ref": "main", "after": "ab", "compare": "u"}), "name: main, commit: ab, url: u"),
        ("status", json!({"context": "ci", "state": "error", "sha": "ab"}), "name: ci, status: error, commit: ab"),
        (
            "deployment_status",
            json!({"deployment_status": {"state": "success", "log_url": ""}, "deployment": {"sha": "ab"}}),
            "status: success, commit: ab",
        ),
        (
            "pull_request",
            json!({"pull_request": {"state": "closed", "merged_at": "noon", "head": {"sha": "ab"}}}),
            "status: closed, conclusion: merged, commit: ab",
        ),
        (
            "pull_request_review",
            json!({"review": {"state": "approved"}, "pull_request": {"title": "Fix", "state": "open"}}),
            "name: Fix, status: approved",
        ),
        ("release", json!({"release": {"name": null, "tag_name": "v1"}}), "name: v1"),
        ("issues", json!({"issue": {"title": format!("a\nb\u{2028}c{}", "中".repeat(999))}}), &truncated),
    ] {
        let event = expect_event(post_to_github(name, "d1", &body.to_string()));
        assert_event(&event, &format!("s.{name}"), Some("d1"), expected);
    }
}

#[test]
fn gitea_and_forgejo_are_accepted_by_their_own_headers() {
    for product in ["gitea", "forgejo"] {
        let (names, signature) =
            (["signature", "event", "delivery"].map(|name| format!("x-{product}-{name}")), sign_hex("{}"));
        let headers = [(&*names[0], &*signature), (&names[1], "push"), (&names[2], "d1")];
        assert_event(&expect_event(post_request(&build_preset("github"), &headers, "{}")), "s.push", Some("d1"), "");
    }
}

#[test]
fn gitlab_takes_its_token_and_is_typed_by_action_or_status() {
    let (sender, headers) = (build_preset("gitlab"), [("x-gitlab-token", SECRET), ("idempotency-key", "k1")]);
    for (body, kind, summary) in [
        (
            json!({"object_kind": "pipeline", "object_attributes": {"status": "failed", "ref": "main", "sha": "ab"}}),
            "s.pipeline.failed",
            "ref: main, status: failed, commit: ab",
        ),
        (
            json!({"object_kind": "merge_request", "object_attributes": {"action": "merge", "title": "Fix", "state": "merged"}}),
            "s.merge_request.merge",
            "name: Fix, status: merged",
        ),
        (
            json!({"object_kind": "build", "build_status": "failed", "build_failure_reason": "script_failure"}),
            "s.build.failed",
            "status: failed, reason: script_failure",
        ),
        (
            json!({"object_kind": "build", "build_status": "success", "build_failure_reason": "unknown_failure"}),
            "s.build.success",
            "status: success",
        ),
    ] {
        assert_event(&expect_event(post_request(&sender, &headers, body.to_string())), kind, Some("k1"), summary);
    }
    assert_denied(post_request(&sender, &[("x-gitlab-token", "other")], "{}"), DenialCause::WrongToken);
}

#[test]
fn a_word_of_a_gitlab_token_is_not_a_signing_key() {
    let (sender, timestamp) = (build_sender(json!({"kind": "gitlab", "secret": "open sesame"})), NOW_S.to_string());
    let signature = compute_hmac(BASE64_STANDARD.decode("open").unwrap(), format!("m1.{NOW_S}.{{}}"));
    let signature = format!("v1,{}", BASE64_STANDARD.encode(signature));
    let headers = [("webhook-id", "m1"), ("webhook-timestamp", &timestamp), ("webhook-signature", &signature)];
    assert_denied(post_request(&sender, &headers, "{}"), DenialCause::WrongSignature);
}

#[test]
fn gitee_takes_a_password_or_a_signature_and_neither_is_kept() {
    let sign_time = |time_s: i64| BASE64_STANDARD.encode(compute_hmac(SECRET, format!("{time_s}000\n{SECRET}")));
    let post_token = |token: &str, time_s: i64| {
        let body = json!({"hook_name": "merge_request_hooks", "action": "open", "password": token, "sign": token,
            "pull_request": {"title": "修复", "state": "open"}});
        let headers = [("x-gitee-token", token), ("x-gitee-timestamp", &format!("{time_s}000"))];
        post_request(&build_preset("gitee"), &headers, body.to_string())
    };
    let url_encoded = form_urlencoded::byte_serialize(sign_time(NOW_S).as_bytes()).collect();
    for token in [SECRET.into(), sign_time(NOW_S), url_encoded] {
        let event = expect_event(post_token(&token, NOW_S));
        assert_event(&event, "s.merge_request_hooks.open", None, "name: 修复, status: open");
        assert!(!event.body.as_str().contains(&token));
    }
    assert_denied(post_token(&sign_time(NOW_S - 3601), NOW_S - 3601), DenialCause::StaleTimestamp);
    for token in ["hunter2!", "password", &sign_time(NOW_S - 1)] {
        assert_denied(post_token(token, NOW_S), DenialCause::WrongToken);
    }
}

#[test]
fn stripe_takes_any_current_signature_of_its_list() {
    let body = r#"{"id":"evt_1","type":"payment_intent.payment_failed","data":{"object":{"id":"pi_1","amount":500,
        "currency":"usd","client_secret":"pi_1_secret_2","last_payment_error":{"message":"Declined."}}}}"#;
    let post_signed = |time_s: i64, version: &str| {
        let header = format!("t={time_s},v1=00,{version}={}", sign_hex(format!("{time_s}.{body}")));
        post_request(&build_preset("stripe"), &[("stripe-signature", &header)], body)
    };
    let event = expect_event(post_signed(NOW_S, "v1"));
    assert_event(
        &event,
        "s.payment_intent.payment_failed",
        Some("evt_1"),
        "id: pi_1, amount: 500 usd, error: Declined.",
    );
    assert!(!event.body.as_str().contains("pi_1_secret_2"));
    assert_denied(post_signed(NOW_S, "v0"), DenialCause::WrongSignature);
    assert_denied(post_signed(NOW_S - 301, "v1"), DenialCause::StaleTimestamp);
}

#[test]
fn slack_sends_events_as_json_and_interactions_as_a_form() {
    let body = json!({"token": "legacy", "type": "event_callback", "event_id": "Ev1",
        "event": {"type": "app_mention", "text": "deploy", "user": "U1", "channel": "C1"}});
    let event = expect_event(post_to_slack(("content-type", "application/json"), &body.to_string()));
    assert_event(&event, "s.app_mention", Some("Ev1"), "text: deploy, user: U1, channel: C1");
    assert!(!event.body.as_str().contains("legacy"));
    let payload =
        json!({"type": "block_actions", "trigger_id": "t1", "actions": [{"action_id": "approve", "value": "v2"}]});
    let event = expect_event(post_to_slack(FORM, &encode_payload_form(&payload.to_string())));
    assert_event(&event, "s.block_actions", Some("t1"), "action: approve, value: v2");
}

#[test]
fn linears_timestamp_is_in_its_body() {
    let post_signed = |time_s: i64| {
        let body = json!({"type": "Issue", "action": "update", "webhookTimestamp": time_s * 1000, "url": "u",
            "data": {"identifier": "ENG-1", "title": "Crash", "state": {"name": "Done"}}});
        let headers = [("linear-signature", &*sign_hex(body.to_string())), ("linear-delivery", "d1")];
        post_request(&build_preset("linear"), &headers, body.to_string())
    };
    let summary = "id: ENG-1, name: Crash, status: Done, url: u";
    assert_event(&expect_event(post_signed(NOW_S)), "s.Issue.update", Some("d1"), summary);
    assert_denied(post_signed(NOW_S - 301), DenialCause::StaleTimestamp);
}

#[test]
fn sentry_and_shopify_are_typed_by_a_header() {
    let body = r#"{"action":"created","data":{"issue":{"id":"1","title":"TypeError","level":"error","web_url":"u"}}}"#;
    let headers =
        [("sentry-hook-signature", &*sign_hex(body)), ("sentry-hook-resource", "issue"), ("request-id", "r1")];
    let event = expect_event(post_request(&build_preset("sentry"), &headers, body));
    assert_event(&event, "s.issue.created", None, "name: TypeError, level: error, url: u");

    let body = r##"{"id":820982911946154508,"name":"#9999","total_price":"4.00","currency":"USD"}"##;
    let signature = BASE64_STANDARD.encode(compute_hmac(SECRET, body));
    let headers =
        [("x-shopify-hmac-sha256", &*signature), ("x-shopify-topic", "orders/paid"), ("x-shopify-webhook-id", "w1")];
    let event = expect_event(post_request(&build_preset("shopify"), &headers, body));
    assert_event(&event, "s.orders/paid", Some("w1"), "name: #9999, total: 4.00 USD, id: 820982911946154508");
}

#[test]
fn an_alert_summary_has_the_status_the_names_and_the_annotations() {
    let build_alert = |name: &str, annotations| json!({"status": "firing", "labels": {"alertname": name}, "annotations": annotations});
    for (alerts, expected) in [
        (
            vec![build_alert("Disk", json!({"description": "At 97%.", "runbook_url": "u", "summary": "Disk full"}))],
            "alerts: Disk, annotations: Disk full, At 97%.",
        ),
        (vec![build_alert("Disk", json!({"description": "At 97%."}))], "alerts: Disk, annotations: At 97%."),
        (vec![build_alert("Disk", json!({"info": "97%"}))], r#"alerts: Disk, annotations: {"info":"97%"}"#),
        (["A", "A", "B", "C", "D", "E"].map(|name| build_alert(name, json!({}))).into(), "alerts: A; B; C; …"),
    ] {
        let body = json!({"status": "firing", "alerts": alerts}).to_string();
        let event = expect_event(post_request(&build_preset("alertmanager"), &[BEARER], body));
        assert_event(&event, "s.firing", None, &format!("status: firing, {expected}"));
    }
}

#[test]
fn grafana_takes_a_token_or_a_signature_with_or_without_a_timestamp() {
    let (sender, body, timestamp) = (build_preset("grafana"), r#"{"status":"resolved"}"#, NOW_S.to_string());
    let [signature, timed_signature] = [body.into(), format!("{NOW_S}:{body}")].map(sign_hex);
    let [basic, wrong_basic] = [format!("user:{SECRET}"), format!("{SECRET}:other")]
        .map(|text| format!("Basic {}", BASE64_STANDARD.encode(text)));
    let timed =
        [("x-grafana-alerting-signature", &*timed_signature), ("x-grafana-alerting-signature-timestamp", &timestamp)];
    for headers in
        [&[BEARER][..], &[("authorization", &basic)], &[("x-grafana-alerting-signature", &signature)], &timed]
    {
        assert_event(&expect_event(post_request(&sender, headers, body)), "s.resolved", None, "status: resolved");
    }
    assert_denied(post_request(&sender, &timed[..1], body), DenialCause::WrongSignature);
    assert_denied(post_request(&sender, &[("authorization", &wrong_basic)], body), DenialCause::WrongToken);
    expect_event(send_request(&sender, &build_head("PUT", "/", &[BEARER]), body, NOW_S));
}

#[test]
fn a_cloud_event_is_the_same_in_binary_and_structured_mode() {
    let sender = build_preset("cloudevents");
    let structured = json!({"specversion": "1.0", "id": "1", "source": "/ci", "type": "build.done", "subject": "a €",
        "datacontenttype": "application/json", "data": {"status": "ok"}});
    let head =
        build_head("POST", &format!("/?access_token={SECRET}"), &[("content-type", "application/cloudevents+json")]);
    let event = expect_event(send_request(&sender, &head, structured.to_string(), NOW_S));
    assert_event(&event, "s.build.done", Some("/ci 1"), "source: /ci, subject: a €, status: ok");
    let headers = [
        BEARER,
        ("ce-specversion", "1.0"),
        ("ce-id", "1"),
        ("ce-source", "/ci"),
        ("ce-type", "build.done"),
        ("ce-subject", "a%20%E2%82%AC"),
        ("content-type", "application/json"),
    ];
    assert_eq!(expect_event(post_request(&sender, &headers, r#"{"status": "ok"}"#)), event);
    for (data, expected) in
        [(&b"text"[..], r#""data":"text"}"#), (b"\xff", r#""data_base64":"/w=="}"#), (b"", r#"done"}"#)]
    {
        assert!(expect_event(post_request(&sender, &headers[..5], data)).body.as_str().ends_with(expected));
    }
}

pub(super) fn encrypt_for_feishu(secret: &str, body: &Value) -> String {
    let (mut buffer, iv) = (body.to_string().into_bytes(), [7; 16]);
    let length = buffer.len();
    buffer.extend([0; 16]);
    let encryptor = cbc::Encryptor::<Aes256>::new_from_slices(&Sha256::digest(secret), &iv).unwrap();
    let ciphertext = encryptor.encrypt_padded::<Pkcs7>(&mut buffer, length).unwrap();
    json!({"encrypt": BASE64_STANDARD.encode([&iv, ciphertext].concat())}).to_string()
}

#[test]
fn feishus_secret_is_the_encrypt_key_or_the_verification_token() {
    let build_body = |token: &str| {
        json!({"schema": "2.0", "header": {"event_id": "e1", "event_type": "im.message.receive_v1", "token": token},
            "event": {"message": {"content": "你好", "chat_id": "oc_1"}}})
    };
    let post_signed = |key: &str, body: &str| {
        let signature = hex::encode(Sha256::digest(format!("1n{key}{body}")));
        let headers =
            [("x-lark-request-timestamp", "1"), ("x-lark-request-nonce", "n"), ("x-lark-signature", &signature)];
        post_request(&build_preset("feishu"), &headers, body)
    };
    let (sender, encrypted) = (build_preset("feishu"), encrypt_for_feishu(SECRET, &build_body("verification")));
    let event = expect_event(post_signed(SECRET, &encrypted));
    assert_event(&event, "s.im.message.receive_v1", Some("e1"), "text: 你好, chat: oc_1");
    assert!(!event.body.as_str().contains("verification"));
    assert_eq!(expect_event(post_request(&sender, &[], build_body(SECRET).to_string())), event);

    assert_denied(post_request(&sender, &[], build_body("other").to_string()), DenialCause::WrongToken);
    assert_denied(post_request(&sender, &[], &encrypted), DenialCause::MissingCredentials);
    let error = post_signed("other", &encrypt_for_feishu("other", &build_body(SECRET))).unwrap_err();
    assert!(error.to_string().contains("must be the encryption key"), "{error}");

    let version_1 = json!({"uuid": "u1", "token": SECRET, "type": "event_callback", "event": {"type": "approval"}});
    assert_event(&expect_event(post_request(&sender, &[], version_1.to_string())), "s.approval", Some("u1"), "");
}

#[test]
fn gitea_signs_the_json_in_its_form() {
    let (sender, json) = (build_preset("github"), r#"{"ref": "a&b"}"#);
    let headers = [FORM, ("x-gitea-signature", &sign_hex(json)), ("x-gitea-event", "push")];
    let form = encode_payload_form(json);
    assert_event(&expect_event(post_request(&sender, &headers, &form)), "s.push", None, "name: a&b");
    assert_denied(post_request(&sender, &headers, format!("{form}&action=added")), DenialCause::WrongSignature);
}
