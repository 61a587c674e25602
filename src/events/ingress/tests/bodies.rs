use std::io::Read;

use flate2::read::{DeflateEncoder, GzEncoder, ZlibEncoder};
use hmac::{Hmac, KeyInit, Mac};

use super::*;
use crate::events::event::MAX_BATCH_EVENTS;

const GZIP: (&str, &str) = ("content-encoding", "gzip");

fn read_all(mut reader: impl Read) -> Vec<u8> {
    let mut bytes = Vec::new();
    reader.read_to_end(&mut bytes).unwrap();
    bytes
}

fn compress_gzip(text: &str) -> Vec<u8> {
    read_all(GzEncoder::new(text.as_bytes(), flate2::Compression::fast()))
}

fn take_events<T>(harness: &Harness, get_field: impl Fn(IncomingEvent) -> T) -> Vec<T> {
    harness.intake.events.lock().drain(..).map(get_field).collect()
}

fn parse_response(response: &Response<String>) -> Value {
    serde_json::from_str(response.body()).unwrap()
}

#[tokio::test]
async fn each_compression_is_accepted_and_a_corrupt_stream_is_rejected() {
    let (harness, level) = (Harness::new(), flate2::Compression::fast());
    for (coding, bytes) in [
        ("gzip", compress_gzip(EVENT)),
        ("identity, X-GZIP", [compress_gzip(&EVENT[..5]), compress_gzip(&EVENT[5..])].concat()),
        ("", compress_gzip(EVENT)),
        ("deflate", read_all(ZlibEncoder::new(EVENT.as_bytes(), level))),
        ("deflate", read_all(DeflateEncoder::new(EVENT.as_bytes(), level))),
    ] {
        let response = harness.post_request(EVENTS_PATH, &[TOKEN, ("content-encoding", coding)], bytes).await;
        assert_eq!(response.status(), 200, "{coding}: {}", response.body());
        assert_eq!(harness.pop_last_event().body.as_str(), EVENT);
    }
    let compressed = compress_gzip(EVENT);
    for bytes in [EVENT.as_bytes(), &compressed[..compressed.len() - 4]] {
        assert_rejected(&harness.post_request(EVENTS_PATH, &[TOKEN, GZIP], bytes).await, 400, "invalid_event", "gzip");
    }
}

#[tokio::test]
async fn the_size_limit_applies_after_decompression_on_every_route() {
    let harness = Harness::with_config(|config| config.ingress_max_body_bytes = 100_000);
    let (exact, excessive) = (format!("{EVENT:<50000}{:50000}", ""), format!("{EVENT:<50001}{:50000}", ""));
    for path in [EVENTS_PATH, CALLBACK] {
        assert_eq!(harness.post_request(path, &[TOKEN], &exact).await.status(), 200);
        assert_eq!(harness.post_request(path, &[TOKEN, GZIP], compress_gzip(&exact)).await.status(), 200);
    }
    // Only the first of these members may be inflated.
    let bomb = compress_gzip(&" ".repeat(1 << 20));
    let bomb = bomb.repeat(100_000 / bomb.len());
    for path in [EVENTS_PATH, CALLBACK, GITHUB] {
        for body in [excessive.clone().into_bytes(), compress_gzip(&excessive), bomb.clone()] {
            assert_rejected(
                &harness.post_request(path, &[TOKEN, FORGED], body).await,
                413,
                "payload_too_large",
                "100000",
            );
        }
    }
}

#[tokio::test]
async fn a_signature_covers_either_the_compressed_or_the_decompressed_body() {
    let (harness, compressed) = (Harness::new(), compress_gzip(EVENT));
    for (signed, expected) in [(&compressed[..], 200), (EVENT.as_bytes(), 200), (b"{}", 403)] {
        let mac = Hmac::<sha2::Sha256>::new_from_slice(GITHUB_SECRET.as_bytes()).unwrap().chain_update(signed);
        let signature = format!("sha256={}", hex::encode(mac.finalize().into_bytes()));
        let headers = [GZIP, ("x-github-event", "push"), ("x-hub-signature-256", &signature)];
        assert_eq!(harness.post_request(GITHUB, &headers, &compressed).await.status(), expected);
    }
}

#[tokio::test]
async fn an_array_or_ndjson_is_a_batch_with_one_receipt_and_one_id_per_event() {
    let harness = Harness::new();
    for body in [
        r#"[{"type":"a"}, {"type":"b","source_event_id":"own"}, {"type":"c"}]"#,
        "{\"type\":\"a\"}\r\n\r\n{\"type\":\"b\",\"source_event_id\":\"own\"}\n{\n  \"type\": \"c\"\n}\n",
    ] {
        let receipt =
            parse_response(&harness.post_request(EVENTS_PATH, &[TOKEN, ("idempotency-key", "k")], body).await);
        assert_eq!((&receipt["accepted"], receipt["events"].as_array().unwrap().len()), (&json!(true), 3));
        let ids = take_events(&harness, |event| format!("{} {}", event.kind, event.source_event_id.unwrap()));
        assert_eq!(ids, ["a k#0", "b own", "c k#2"]);
    }
    let expected = json!({"accepted": true, "duplicate": false, "state": "resolved", "deliveries": [], "events": []});
    assert_eq!(parse_response(&harness.post_request(EVENTS_PATH, &[TOKEN], "[]").await), expected);
}

#[tokio::test]
async fn an_invalid_batch_stores_nothing_and_a_conflict_fails_only_its_event() {
    let harness = Harness::new();
    for (body, status, code, expected_text) in [
        (format!("[{EVENT},{{}}]"), 400, "invalid_event", "index 1"),
        (format!("{EVENT}\n{EVENT}\n{{oops}}"), 400, "invalid_event", "line 3"),
        (EVENT.repeat(MAX_BATCH_EVENTS + 1), 413, "payload_too_large", "5000 events"),
    ] {
        assert_rejected(&harness.post_request(EVENTS_PATH, &[TOKEN], body).await, status, code, expected_text);
    }
    assert!(harness.intake.events.lock().is_empty());
    let body = format!(r#"[{{"type":"a","event_id":"conflict"}},{EVENT}]"#);
    let response = harness.post_request(EVENTS_PATH, &[TOKEN], body).await;
    assert_rejected(&response, 409, "event_conflict", "The others are stored");
    assert_eq!([0, 1].map(|index| parse_response(&response)["events"][index]["accepted"] == true), [false, true]);
}

#[tokio::test(start_paused = true)]
async fn each_event_of_a_batch_counts_against_the_rate_limit() {
    let harness = Harness::with_config(|config| config.global_events_per_minute = 5);
    for (event_count, expected) in [(6, 413), (3, 200), (3, 429), (2, 200), (1, 429)] {
        assert_eq!(harness.post_request(EVENTS_PATH, &[TOKEN], EVENT.repeat(event_count)).await.status(), expected);
    }
}

#[tokio::test(start_paused = true)]
async fn alertmanager_needs_no_type_and_gets_a_status_that_it_retries() {
    let harness = Harness::with_config(|config| config.global_events_per_minute = 1);
    let body = r#"{"receiver":"r","status":"firing","alerts":[{"labels":{"alertname":"Disk"}}],"groupKey":"{}:{}"}"#;
    assert_eq!(harness.post_request(EVENTS_PATH, &[TOKEN], body).await.status(), 200);
    let event = harness.pop_last_event();
    assert_eq!((&*event.kind, &*event.source, event.body.as_str()), ("alertmanager.firing", "webhook", body));
    assert_rejected(&harness.post_request(EVENTS_PATH, &[TOKEN], body).await, 503, "rate_limited", "again");
}

#[tokio::test]
async fn a_cloud_event_is_identified_by_its_source_and_id_in_both_modes() {
    let harness = Harness::new();
    let structured = r#"{"specversion":"1.0","type":"t","source":"/s","id":"1","data":{"a":1}}"#;
    harness.post_request(EVENTS_PATH, &[TOKEN], structured).await;
    let headers = [TOKEN, ("ce-specversion", "1.0"), ("ce-type", "t"), ("ce-source", "/s"), ("ce-id", "1")];
    harness.post_request(EVENTS_PATH, &headers, r#"{"a":1}"#).await;
    harness.post_request(EVENTS_PATH, &[TOKEN], r#"{"type":"t","source":"/s","id":"1"}"#).await;
    let keys = take_events(&harness, |event| json!([event.kind, event.source, event.source_event_id]));
    assert_eq!(keys, [json!(["t", "/s", "1"]), json!(["t", "/s", "1"]), json!(["t", "/s", null])]);
}
