//! Duplicates and pings, with a real database.

use rusqlite::Connection;

use super::*;
use crate::common::time::UnixMillis;
use crate::events::event::{Receipt, ResendRule};
use crate::events::matching::{apply, registration};
use crate::events::wait::WaitSpec;
use crate::store;

fn store_event(db: &Connection, event: &IncomingEvent, now_s: i64) -> Receipt {
    apply::accept_event(db, event, None, UnixMillis(now_s * 1000)).unwrap().unwrap().receipt
}

#[test]
fn a_resend_with_the_same_id_and_another_body_is_a_duplicate() {
    let db = store::open_in_memory();
    let build_event = |delivery, body| expect_event(post_to_github("push", delivery, body));
    // As 0.3.0 stored it.
    let first = store_event(
        &db,
        &IncomingEvent { resend_rule: ResendRule::SameContent, ..build_event("d1", r#"{"a":1,"b":2}"#) },
        NOW_S,
    );
    let resent = store_event(&db, &build_event("d1", r#"{"b":2,"a":1}"#), NOW_S + 86_400);
    assert_eq!((first.duplicate, resent.duplicate, resent.event_id), (false, true, first.event_id));
    assert!(!store_event(&db, &build_event("d2", r#"{"a":1,"b":2}"#), NOW_S).duplicate);
}

#[test]
fn an_alert_is_a_resend_only_if_it_equals_the_last_of_its_group_within_the_window() {
    let (db, sender) = (store::open_in_memory(), build_preset("alertmanager"));
    for (elapsed_s, group, status, expected) in [
        (0, "a", "firing", false),
        (1, "b", "firing", false),
        (2, "a", "firing", true),
        (3, "a", "resolved", false),
        (4, "a", "firing", false),
        (14, "a", "firing", true),
        // A duplicate does not prolong the window.
        (15, "a", "firing", false),
        (16, "a", "firing", true),
        // The clock was set back.
        (-3600, "a", "firing", false),
    ] {
        let (body, now_s) =
            (json!({"receiver": "r", "groupKey": group, "status": status}).to_string(), NOW_S + elapsed_s);
        let event = expect_event(send_request(&sender, &build_head("POST", "/", &[BEARER]), body, now_s));
        assert_eq!(store_event(&db, &event, now_s).duplicate, expected, "at {elapsed_s} s");
    }
}

#[test]
fn equal_bodies_of_a_described_sender_are_distinct_events_by_default() {
    let (db, sender) = (store::open_in_memory(), build_sender(json!({"token": "{bearer}"})));
    for _ in 0..2 {
        assert!(!store_event(&db, &expect_event(post_request(&sender, &[BEARER], "{}")), NOW_S).duplicate);
    }
}

#[test]
fn a_gitee_resend_has_the_same_timestamp_and_a_sentry_retry_has_the_same_body() {
    let db = store::open_in_memory();
    for (timestamp, expected) in [("1", false), ("2", false), ("1", true)] {
        let headers = [("x-gitee-token", SECRET), ("x-gitee-timestamp", timestamp), ("x-gitee-event", "Push Hook")];
        let event = expect_event(post_request(&build_preset("gitee"), &headers, "{}"));
        assert_eq!(store_event(&db, &event, NOW_S).duplicate, expected);
    }
    for (index, (action, expected)) in
        [("resolved", false), ("resolved", true), ("unresolved", false), ("resolved", false)].into_iter().enumerate()
    {
        let (body, now_s) =
            (json!({"action": action, "data": {"issue": {"id": "1"}}}).to_string(), NOW_S + 300 * index as i64);
        let headers = [
            ("sentry-hook-signature", &*sign_hex(&body)),
            ("sentry-hook-resource", "issue"),
            ("request-id", &index.to_string()),
        ];
        let event =
            expect_event(send_request(&build_preset("sentry"), &build_head("POST", "/", &headers), &body, now_s));
        assert_eq!(store_event(&db, &event, now_s).duplicate, expected, "{index}");
    }
}

#[test]
fn a_ping_matches_only_a_wait_that_names_it_whether_it_comes_before_or_after() {
    let db = store::open_in_memory();
    let register_wait = |session: &str, pattern: &str| {
        let specs = vec![WaitSpec { id: "w".into(), type_pattern: pattern.into(), ..WaitSpec::default() }];
        registration::register_waits(&db, &session.into(), specs, "", false, UnixMillis(NOW_S * 1000)).unwrap();
    };
    let list_recipients = |delivery| {
        let receipt = store_event(&db, &expect_event(post_to_github("ping", delivery, "{}")), NOW_S);
        Vec::from_iter(receipt.deliveries.iter().map(|delivery| delivery.session_id.to_string()))
    };
    register_wait("wildcard", "s.*");
    register_wait("exact", "s.ping");
    assert_eq!(list_recipients("d1"), ["exact"]);
    assert_eq!(list_recipients("d2"), [""; 0]);
    register_wait("later wildcard", "*");
    register_wait("later exact", "s.ping");
    assert_eq!(list_recipients("d2"), ["later exact"]);
}

#[test]
fn each_event_of_a_batch_is_stored_once() {
    let build_cloud_event = |source| json!({"specversion": "1.0", "id": "1", "source": source, "type": "a"});
    let cloud_events = json!([build_cloud_event("/a"), build_cloud_event("/b")]).to_string();
    let headers = [BEARER, ("x-id", "d1"), ("content-type", "application/cloudevents-batch+json")];
    for (source, body, expected_ids) in [
        (json!({"kind": "cloudevents"}), &*cloud_events, [Some("/a 1"), Some("/b 1")]),
        (json!({"token": "{bearer}", "id": "{header.X-Id}"}), "[{},{}]", [Some("d1"), Some("d1#1")]),
        (json!({"token": "{bearer}", "id": "{body.id|header.X-Id}"}), "{\"id\":1}\n{\"id\":2}", [Some("1"), Some("2")]),
        (json!({"token": "{bearer}", "resendWindowS": 10}), "[{},{}]", [None, None]),
    ] {
        let db = store::open_in_memory();
        let events = expect_events(post_request(&build_sender(source), &headers, body));
        assert_eq!(Vec::from_iter(events.iter().map(|event| event.source_event_id.as_deref())), expected_ids);
        let duplicates = events.iter().chain(&events).map(|event| store_event(&db, event, NOW_S).duplicate);
        assert_eq!(Vec::from_iter(duplicates), [false, false, true, true], "{body}");
    }
}
