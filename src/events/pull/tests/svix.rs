use super::api::Response;
use super::*;

#[tokio::test(start_paused = true)]
async fn an_ingested_request_becomes_the_event_of_its_original_sender() {
    let harness = Harness::new();
    for number in [1, 1] {
        let mut api = harness.lock_api();
        let message = api.add_message(number, 0);
        message.payload["action"] = "opened".into();
        message.headers =
            json!({"X-GitHub-Event": "issues", "x-github-delivery": "guid-1", "content-encoding": "gzip"});
    }
    let mut source = create_source(OFFSET_PATH);
    source["kind"] = "github".into();
    run_poll(&mut harness.open_source(source).await).await;
    let events: Vec<String> = harness.query_column("SELECT type || ' ' || source_event_id FROM events").await;
    assert_eq!(events, ["feed.issues.opened guid-1"]);
}

#[tokio::test(start_paused = true)]
async fn an_invalid_iterator_is_replaced_without_a_loss_or_a_duplicate() {
    let harness = Harness::new();
    let mut poller = harness.open_poller(ITERATOR_PATH).await;
    harness.lock_api().add_message(0, 3600);
    harness.lock_api().add_message(1, 0);
    run_poll(&mut poller).await;
    harness.lock_api().add_message(2, 0);
    harness.lock_api().add_override("iterator=", Response::new(400, json!({"code": "invalid_iterator", "detail": ""})));
    run_poll(&mut poller).await;
    run_poll(&mut poller).await;
    assert_eq!(harness.list_numbers().await, [1, 2]);
    assert_eq!(harness.lock_api().count_requests("after="), 2);
}

#[tokio::test(start_paused = true)]
async fn a_failed_commit_or_an_oversized_page_loses_nothing() {
    let oversized = Response::new(200, "x".repeat(9 << 20).into());
    for (part, response) in
        [("commit", Response::new(500, json!({}))), ("commit", Response::new(409, json!({}))), ("limit", oversized)]
    {
        let harness = Harness::new();
        (0..60).for_each(|number| _ = harness.lock_api().add_message(number, 0));
        harness.lock_api().add_override(part, response);
        let mut poller = harness.open_poller(OFFSET_PATH).await;
        run_poll(&mut poller).await;
        run_poll(&mut poller).await;
        assert_eq!(harness.list_numbers().await, Vec::from_iter(0..60));
        assert_eq!(Vec::from_iter(harness.lock_api().consumers.values().copied()), [(60, None)]);
        assert!(harness.get_status().await.failure.is_none());
    }
}

#[tokio::test(start_paused = true)]
async fn an_expired_payload_is_a_loss_and_not_an_event() {
    let harness = Harness::new();
    harness.lock_api().add_message(1, 0).payload = json!({"expired": true});
    run_poll(&mut harness.open_poller(ITERATOR_PATH).await).await;
    assert!(harness.list_numbers().await.is_empty());
    assert!(harness.get_status().await.loss.unwrap().message.contains("does not return"));
}

#[tokio::test(start_paused = true)]
async fn a_lost_message_is_reported_once_if_its_page_is_delivered_again() {
    let harness = Harness::new();
    harness.lock_api().add_message(1, 0).payload = json!({"expired": true});
    harness.lock_api().add_message(2, 0);
    harness.lock_api().add_override("commit", Response::new(409, json!({})));
    run_poll(&mut harness.open_poller(OFFSET_PATH).await).await;
    run_poll(&mut harness.open_poller(OFFSET_PATH).await).await;
    assert_eq!(harness.list_numbers().await, [2]);
    let api = harness.lock_api();
    assert_eq!((api.count_requests("commit"), api.warnings.len()), (2, 1));
}
