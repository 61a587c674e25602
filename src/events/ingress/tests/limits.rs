use std::time::Duration;

use super::super::handler::MAX_PENDING;
use super::signed::post_to_github;
use super::*;

/// Polls `request` until it is pending.
fn start_request<'a>(request: impl Future<Output = Response<String>> + Send + 'a) -> BoxFuture<'a, Response<String>> {
    let mut request = tokio::task::unconstrained(request).boxed();
    assert!((&mut request).now_or_never().is_none());
    request
}

#[tokio::test(start_paused = true)]
async fn the_rate_limit_allows_a_full_burst_and_retry_after_is_accurate() {
    let harness = Harness::with_config(|config| config.global_events_per_minute = 7);
    for _ in 0..2 {
        for _ in 0..7 {
            assert_eq!(harness.post_event().await.status(), 200);
        }
        let response = harness.post_request(CALLBACK, &[], "").await;
        assert_rejected(&response, 429, "rate_limited", "7 events a minute");
        assert_eq!(response.headers()["retry-after"], "9");
        tokio::time::advance(Duration::from_secs(8)).await;
        assert_eq!(harness.post_event().await.status(), 429);
        tokio::time::advance(Duration::from_secs(1)).await;
        assert_eq!(harness.post_event().await.status(), 200);
        tokio::time::advance(Duration::from_secs(3600)).await;
    }
}

#[tokio::test(start_paused = true)]
async fn the_concurrency_limit_is_exact_and_a_rejection_consumes_no_token() {
    let harness =
        Harness::with_config(|config| (config.global_concurrent_events, config.global_events_per_minute) = (3, 4));
    let store_lock = harness.intake.store_lock.write().await;
    let pending = [(); 3].map(|()| start_request(harness.post_event()));
    let response = harness.post_event().await;
    assert_rejected(&response, 503, "temporarily_overloaded", "again");
    assert_eq!(response.headers()["retry-after"], "1");
    drop(store_lock);
    for request in pending {
        assert_eq!(request.await.status(), 200);
    }
    assert_eq!(harness.post_event().await.status(), 200);
}

#[tokio::test(start_paused = true)]
async fn a_signed_sender_queues_for_a_permit_and_its_rejections_are_reported_once_a_minute() {
    let harness = Harness::with_config(|config| config.global_concurrent_events = 1);
    let store_lock = harness.intake.store_lock.write().await;
    let queued = [(); 2].map(|()| start_request(post_to_github(&harness, GITHUB_SECRET, "ping", "{}")));
    drop(store_lock);
    for request in queued {
        assert_eq!(request.await.status(), 200);
    }
    for _ in 0..5 {
        assert_eq!(post_to_github(&harness, "another", "ping", "{}").await.status(), 403);
        tokio::time::advance(Duration::from_secs(20)).await;
    }
    let warnings = harness.intake.warnings.lock();
    assert!(warnings.len() == 2 && warnings[0].contains("sources.gh.secret"), "{warnings:?}");
}

#[tokio::test(start_paused = true)]
async fn unauthenticated_requests_consume_no_tokens() {
    let harness = Harness::with_config(|config| config.global_events_per_minute = 1);
    assert_eq!(harness.post_request(EVENTS_PATH, &[], EVENT).await.status(), 403);
    assert_eq!(harness.post_request(GITHUB, &[FORGED], EVENT).await.status(), 403);
    assert_eq!(harness.post_request("/api/relay/callback/dead", &[], "").await.status(), 404);
    assert_eq!(harness.post_event().await.status(), 200);
}

#[tokio::test(start_paused = true)]
async fn stalled_unverified_requests_evict_only_the_oldest_unverified_ones() {
    let harness = Harness::with_config(|config| config.global_concurrent_events = 1);
    let sender = start_request(harness.post_without_body(EVENTS_PATH, &[TOKEN]));
    let unauthenticated: Vec<_> =
        (0..600).map(|_| start_request(harness.post_without_body(GITHUB, &[FORGED]))).collect();
    assert_eq!(harness.post_event().await.status(), 200);
    assert_eq!(post_to_github(&harness, GITHUB_SECRET, "ping", "{}").await.status(), 200);
    for (index, client) in unauthenticated.into_iter().enumerate() {
        assert_eq!(client.await.status(), if index < 600 - MAX_PENDING { 503 } else { 408 }, "{index}");
    }
    assert_rejected(&sender.await, 408, "request_timeout", "15 seconds");
}
