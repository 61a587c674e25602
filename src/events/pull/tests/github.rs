use std::time::Duration;

use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use http::HeaderMap;

use super::api::Response;
use super::*;

const INTERVAL: NextStep = NextStep::After(Duration::from_secs(15));

/// Returns whether the event was a duplicate. The body's bytes differ from those that the API returns.
async fn push_event(harness: &Harness, number: u32) -> bool {
    let headers = [("x-github-event", "tick".into()), ("x-github-delivery", format!("guid-{number}"))];
    let headers: HeaderMap =
        headers.into_iter().map(|(name, value)| (name.parse().unwrap(), value.parse().unwrap())).collect();
    let sender = compile_source(create_source(GITHUB_PATH)).unwrap().sender.clone();
    let event =
        sender.convert_delivery(&headers, format!(r#"{{"\u006eumber":{number},"number":{number}}}"#).as_bytes());
    harness.context.intake.accept_event(event.unwrap().remove(0)).await.unwrap().duplicate
}

#[tokio::test(start_paused = true)]
async fn a_pushed_or_redelivered_event_is_stored_once_and_needs_no_request_for_its_payload() {
    let harness = Harness::new();
    let mut poller = harness.open_poller(GITHUB_PATH).await;
    assert!(!push_event(&harness, 1).await);
    [1, 2, 2].into_iter().for_each(|number| _ = harness.lock_api().add_message(number, 0));
    assert_eq!(run_poll(&mut poller).await, INTERVAL);
    assert!(push_event(&harness, 2).await);
    harness.lock_api().add_message(2, 0);
    run_poll(&mut poller).await;
    assert_eq!(harness.list_numbers().await, [1, 2]);
    assert_eq!(harness.lock_api().count_requests("/deliveries/"), 1);
    assert_eq!(harness.lock_api().count_requests("/deliveries/3800000000000000002"), 1);
}

#[tokio::test(start_paused = true)]
async fn an_unchanged_list_costs_one_conditional_request() {
    let harness = Harness::new();
    (0..250).for_each(|number| _ = harness.lock_api().add_message(number, DAY_S));
    let mut poller = harness.open_poller(GITHUB_PATH).await;
    for _ in 0..3 {
        assert_eq!(run_poll(&mut poller).await, INTERVAL);
    }
    let api = harness.lock_api();
    assert_eq!((api.requests.len(), api.not_modified_count), (3, 2));
}

#[tokio::test(start_paused = true)]
async fn a_delivery_that_appears_late_is_fetched_even_from_a_later_page() {
    let harness = Harness::new();
    (0..120).for_each(|number| _ = harness.lock_api().add_message(number, 200 - number as i64));
    let late = harness.lock_api().messages.remove(3);
    let mut poller = harness.open_poller(GITHUB_PATH).await;
    run_poll(&mut poller).await;
    harness.lock_api().messages.insert(3, late);
    run_poll(&mut poller).await;
    assert_eq!(harness.list_numbers().await[118..], [119, 3]);
    assert!(harness.lock_api().requests.iter().all(|(url, _)| url.starts_with(&format!("{ORIGIN}{GITHUB_PATH}/"))));
}

#[tokio::test(start_paused = true)]
async fn a_rate_limit_sets_the_delay_and_the_scan_continues_after_it() {
    let reset_s = UnixMillis::now().0 / 1000 + 1800;
    let exhaust_quota =
        |response: Response| response.with_header("x-ratelimit-remaining", 0).with_header("x-ratelimit-reset", reset_s);
    for (response, expected_s, numbers) in [
        (Response::new(403, json!({})).with_header("retry-after", 90), 90..91, vec![1]),
        (Response::new(403, json!({"message": "You have exceeded a secondary rate limit."})), 60..61, vec![1]),
        (Response::new(429, json!({})), 60..61, vec![1]),
        (exhaust_quota(Response::new(403, json!({}))), 1500..1802, vec![1]),
        (exhaust_quota(Response::new(200, json!({"request": {"payload": {"number": 2}}}))), 1500..1802, vec![1, 2]),
    ] {
        let harness = Harness::new();
        let ids = [1, 2, 3].map(|number| harness.lock_api().add_message(number, 10).id);
        harness.lock_api().add_override(ids[1], response);
        let mut poller = harness.open_poller(GITHUB_PATH).await;
        let NextStep::RateLimited(delay) = run_poll(&mut poller).await else { panic!("expected a rate limit") };
        assert!(expected_s.contains(&delay.as_secs()), "{delay:?}");
        assert_eq!((harness.list_numbers().await, harness.lock_api().requests.len()), (numbers, 3));
        assert!(harness.get_status().await.failure.unwrap().message.contains("rate limit"));
        assert_eq!(run_poll(&mut poller).await, INTERVAL);
        assert_eq!(harness.list_numbers().await, [1, 2, 3]);
        assert_eq!(harness.lock_api().count_requests("per_page"), 1);
    }
}

#[tokio::test(start_paused = true)]
async fn a_failed_payload_request_keeps_the_order_and_a_persistent_one_is_skipped_and_retried() {
    let harness = Harness::new();
    let ids = [1, 2, 3].map(|number| harness.lock_api().add_message(number, 40 - 10 * number as i64).id);
    for (id, status) in [(ids[0], 502), (ids[0], 404), (ids[1], 500), (ids[1], 500), (ids[1], 500)] {
        harness.lock_api().add_override(id, Response::new(status, json!({})));
    }
    let (mut poller, mut delays) = (harness.open_poller(GITHUB_PATH).await, Vec::new());
    while let NextStep::After(delay) = run_poll(&mut poller).await
        && NextStep::After(delay) != INTERVAL
    {
        delays.push(delay.as_secs());
    }
    assert_eq!((delays, harness.list_numbers().await), (vec![1, 2, 1, 2], vec![1, 3]));
    run_poll(&mut poller).await;
    assert_eq!(harness.list_numbers().await, [1, 3]);

    let sql = "UPDATE pull_cursors SET record = json_set(record, '$.position.skipped[0].retry_at', 0)";
    harness.context.store.write(move |db| db.execute_batch(sql)).await.unwrap();
    run_poll(&mut harness.open_poller(GITHUB_PATH).await).await;
    assert_eq!(harness.list_numbers().await, [1, 3, 2]);
    let [warning] = harness.lock_api().warnings.clone().try_into().unwrap();
    assert!(warning.contains("does not return"), "{warning}");
}

#[tokio::test(start_paused = true)]
async fn many_deliveries_without_a_payload_are_each_requested_once() {
    let harness = Harness::new();
    (0..150).for_each(|number| harness.lock_api().add_message(number, 3000 - number as i64).payload = Value::Null);
    harness.lock_api().add_message(150, 0);
    let mut poller = harness.open_after_downtime(GITHUB_PATH, 3600).await;
    assert_eq!(run_poll(&mut poller).await, INTERVAL);
    run_poll(&mut harness.open_poller(GITHUB_PATH).await).await;
    assert_eq!((harness.list_numbers().await, harness.lock_api().count_requests("/deliveries/")), (vec![150], 151));
}

#[tokio::test(start_paused = true)]
async fn a_redirect_is_followed_only_within_the_origin() {
    let harness = Harness::new();
    let redirect = |location: &str| Response::new(301, json!({})).with_header("location", location);
    let mut poller = harness.open_poller(GITHUB_PATH).await;
    harness.lock_api().add_override("/repos/", redirect("/repositories/1/hooks/1/deliveries"));
    assert_eq!(run_poll(&mut poller).await, INTERVAL);
    for location in ["http://127.0.0.1:8/deliveries", "https://127.0.0.1:7/deliveries", "//localhost:7/deliveries"] {
        harness.lock_api().add_override("/repos/", redirect(location));
        run_poll(&mut poller).await;
        assert!(harness.get_status().await.failure.unwrap().message.contains("another origin"));
    }
    assert_eq!(harness.lock_api().count_requests(&format!("{ORIGIN}/")), 5);
    assert_eq!(harness.lock_api().requests.len(), 5);
}

#[tokio::test(start_paused = true)]
async fn an_app_hook_is_read_with_a_jwt() {
    let harness = Harness::new();
    let pull = json!({"url": format!("{ORIGIN}/app/hook"), "appId": 42, "privateKey": r"first-line\nsecond-line"});
    run_poll(&mut harness.open_source(json!({"kind": "github", "pull": pull})).await).await;
    let authorization = harness.lock_api().requests[0].1.clone();
    let [_, claims, signature] = Vec::from_iter(authorization.split('.')).try_into().unwrap();
    let claims: Value = serde_json::from_slice(&BASE64_URL_SAFE_NO_PAD.decode(claims).unwrap()).unwrap();
    assert_eq!((&claims["iss"], signature), (&json!("42"), "signed-with-2-lines"));
    assert_eq!(claims["exp"].as_i64().unwrap() - claims["iat"].as_i64().unwrap(), 360);
}

#[tokio::test(start_paused = true)]
async fn a_payload_that_fails_during_a_long_catch_up_is_retried_until_its_event_is_stored() {
    for is_pushed in [false, true] {
        let harness = Harness::new();
        let id = harness.lock_api().add_message(1, DAY_S).id;
        harness.lock_api().add_message(2, 0);
        (0..3).for_each(|_| harness.lock_api().add_override(id, Response::new(502, json!({}))));
        let mut poller = harness.open_after_downtime(GITHUB_PATH, 2 * DAY_S).await;
        while run_poll(&mut poller).await != INTERVAL {}
        run_poll(&mut poller).await;
        assert_eq!(harness.list_numbers().await, [2]);

        if is_pushed {
            push_event(&harness, 1).await;
        }
        let sql = "UPDATE pull_cursors SET record = json_set(record, '$.position.skipped[0].retry_at', 0)";
        harness.context.store.write(move |db| db.execute_batch(sql)).await.unwrap();
        run_poll(&mut harness.open_poller(GITHUB_PATH).await).await;
        assert_eq!(harness.list_numbers().await, [2, 1]);
        assert_eq!(harness.lock_api().count_requests(&id.to_string()), if is_pushed { 3 } else { 4 });
        let sql = "SELECT json_array_length(record, '$.position.skipped') FROM pull_cursors";
        assert_eq!(harness.query_column::<u32>(sql).await, [0]);
    }
}

#[tokio::test(start_paused = true)]
async fn a_stored_rate_limit_applies_only_to_its_token() {
    let harness = Harness::new();
    harness.lock_api().add_override("", Response::new(429, json!({})).with_header("retry-after", 3000));
    run_poll(&mut harness.open_poller(GITHUB_PATH).await).await;
    let first_step = harness.open_poller(GITHUB_PATH).await.get_first_step().await;
    assert!(matches!(first_step, NextStep::RateLimited(delay) if !delay.is_zero()), "{first_step:?}");
    let mut source = create_source(GITHUB_PATH);
    source["pull"]["token"] = "replaced-test-token".into();
    assert_eq!(harness.open_source(source).await.get_first_step().await, NextStep::Now);
}

#[tokio::test(start_paused = true)]
async fn a_token_in_an_error_response_is_masked_even_where_the_message_is_truncated() {
    for padding_bytes in [0, 185] {
        let harness = Harness::new();
        let message = format!("{} {TOKEN} is not valid", "x".repeat(padding_bytes));
        harness.lock_api().add_override("", Response::new(401, json!({"message": message})));
        run_poll(&mut harness.open_poller(GITHUB_PATH).await).await;
        let message = harness.get_status().await.failure.unwrap().message;
        assert!(message.contains("HTTP 401") && !message.contains(&TOKEN[..6]), "{message}");
    }
}
