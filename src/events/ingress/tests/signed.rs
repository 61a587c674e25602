//! The responses to a source's sender. The presets are tested in `events::senders`.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use hmac::{Hmac, KeyInit, Mac};
use jiff::Timestamp;
use serde_json::json;
use sha2::Sha256;

use super::*;
use crate::events::senders::SenderSet;

fn compute_hmac(key: &[u8], text: &str) -> Vec<u8> {
    Hmac::<Sha256>::new_from_slice(key).unwrap().chain_update(text).finalize().into_bytes().to_vec()
}

pub(super) async fn post_to_github(harness: &Harness, secret: &str, event: &str, body: &str) -> Response<String> {
    let signature = format!("sha256={}", hex::encode(compute_hmac(secret.as_bytes(), body)));
    let headers = [("x-hub-signature-256", &*signature), ("x-github-event", event), ("x-github-delivery", "d1")];
    harness.post_request(GITHUB, &headers, body).await
}

/// The source is named `gh`.
fn build_harness(source: Value) -> Harness {
    Harness::with_config(|config| config.senders = SenderSet::from_json(json!({ "gh": source })).unwrap())
}

#[tokio::test]
async fn github_secrets_rotate_but_a_short_part_of_a_passphrase_is_not_a_key() {
    assert_rejected(&post_to_github(&Harness::new(), "a", "ping", "{}").await, 403, "forbidden", "sources.gh.secret");
    let secrets = ["the-old-long-secret", "the-new-long-secret"];
    let harness = build_harness(json!({"kind": "github", "secret": secrets.join(" ")}));
    for secret in secrets {
        assert_eq!(post_to_github(&harness, secret, "ping", "{}").await.status(), 200);
    }
    assert_rejected(&harness.post_without_body(GITHUB, &[TOKEN]).await, 403, "forbidden", "X-Hub-Signature-256");
}

#[tokio::test]
async fn a_standard_webhook_is_typed_by_its_source_and_its_body() {
    let (harness, now) = (Harness::new(), Timestamp::now().as_second().to_string());
    let key = STANDARD.decode(&STANDARD_SECRET["whsec_".len()..]).unwrap();
    for (body, kind) in [(r#"{"type":"order.paid","source":"gh"}"#, "shop.order.paid"), ("{}", "shop")] {
        let signature = format!("v1,{}", STANDARD.encode(compute_hmac(&key, &format!("m1.{now}.{body}"))));
        let headers = [("webhook-id", "m1"), ("webhook-timestamp", &now), ("webhook-signature", &signature)];
        assert_eq!(harness.post_request("/api/relay/events/shop", &headers, body).await.status(), 200);
        let event = harness.pop_last_event();
        assert_eq!((&*event.kind, &*event.source, event.source_event_id.as_deref()), (kind, "shop", Some("m1")));
    }
}

#[tokio::test]
async fn a_challenge_is_not_stored_and_an_event_gets_the_senders_reply() {
    let harness = build_harness(json!({"kind": "feishu", "secret": "t1"}));
    let response =
        harness.post_request(GITHUB, &[], r#"{"type":"url_verification","challenge":"c1","token":"t1"}"#).await;
    assert_eq!((response.body().as_str(), harness.intake.events.lock().len()), (r#"{"challenge":"c1"}"#, 0));
    let response = harness.post_request(GITHUB, &[], r#"{"header":{"event_type":"a.b","token":"t1"}}"#).await;
    assert_eq!((response.body().as_str(), &*harness.pop_last_event().kind), ("{}", "gh.a.b"));
}

#[tokio::test]
async fn a_source_whose_named_secret_is_not_set_makes_its_sender_retry() {
    let harness = build_harness(json!({"kind": "alertmanager", "secretEnv": "DSH_WATCH_TEST_UNSET"}));
    let response = harness.post_without_body(GITHUB, &[TOKEN]).await;
    assert_rejected(&response, 503, "temporarily_unavailable", "secretEnv");
}
