//! How a catch-up, a failure and a loss affect waits.

use std::time::Duration;

use super::api::Response;
use super::*;
use crate::events::matching::{registration, timeouts::expire_waits};
use crate::events::pull::coverage::{PullCoverage, may_match_source};
use crate::events::repository::events::prune_history;
use crate::events::wait::WaitSpec;

fn get_past_time(age_s: i64) -> UnixMillis {
    UnixMillis(UnixMillis::now().0 - age_s * 1000)
}

impl Harness {
    /// Registers a wait for the session `name`, as if `age_s` seconds ago.
    async fn register_wait(&self, name: &'static str, type_pattern: &str, age_s: i64, timeout_s: Option<i64>) {
        let (type_pattern, timeout_s) = (type_pattern.into(), timeout_s.map(|seconds| seconds as u64));
        let spec = WaitSpec { id: name.into(), type_pattern, timeout_s, ..WaitSpec::default() };
        let write = self.context.store.write(move |db| {
            registration::register_waits(db, &name.into(), vec![spec], "", false, get_past_time(age_s)).map(drop)
        });
        write.await.unwrap();
    }

    /// Expires the waits that are due. Returns the id and state of each wait.
    async fn list_wait_states(&self) -> Vec<String> {
        self.context.scheduler.poll_queues(None).await.unwrap();
        self.query_column("SELECT id || ' ' || state FROM waits ORDER BY seq").await
    }

    async fn list_entry_details(&self) -> Vec<String> {
        self.query_column("SELECT session || ' ' || detail FROM arrivals ORDER BY seq").await
    }

    /// One per gap that a session will be told of.
    async fn list_gap_notices(&self) -> Vec<String> {
        self.query_column("SELECT session || ' ' || gap.value FROM gap_notices, json_each(record, '$.gaps') AS gap")
            .await
    }

    async fn read_coverage(&self) -> PullCoverage {
        self.context.store.read(PullCoverage::read).await.unwrap()
    }
}

#[tokio::test(start_paused = true)]
async fn an_event_beats_a_timeout_only_if_it_occurred_before_the_deadline() {
    for path in ALL_PATHS {
        let harness = Harness::new();
        let mut poller = harness.open_after_downtime(path, 3600).await;
        harness.register_wait("in-time", "feed.*", 3600, Some(2000)).await;
        harness.register_wait("too-short", "*", 3600, Some(1000)).await;
        harness.register_wait("unrelated", "feeder.*", 3600, Some(2000)).await;
        harness.lock_api().add_message(1, 1800);
        let poll_requests = harness.context.scheduler.hold.subscribe_poll_requests();
        assert_eq!(harness.list_wait_states().await, ["in-time active", "too-short active", "unrelated timed_out"]);
        assert!(poll_requests.has_changed().unwrap());
        run_poll(&mut poller).await;
        assert_eq!(
            harness.list_wait_states().await,
            ["in-time consumed", "too-short timed_out", "unrelated timed_out"]
        );
        let details = harness.list_entry_details().await;
        assert!(details[1].contains("before it was fetched") && !details[2].contains("fetched"), "{details:?}");
    }
}

#[tokio::test(start_paused = true)]
async fn a_hold_ends_without_progress_and_the_timeout_names_the_source() {
    let harness = Harness::new();
    harness.open_after_downtime(GITHUB_PATH, 3600).await;
    harness.register_wait("wait", "feed.tick", 3600, Some(60)).await;
    assert_eq!(harness.list_wait_states().await, ["wait active"]);
    let PullContext { scheduler, store, .. } = &harness.context;
    scheduler.hold.wait_for_release(store, "feed.tick", UnixMillis::now()).await;
    // The real clock, which started the wait's hold, may be ahead of the virtual one.
    tokio::time::advance(Duration::from_mins(5)).await;
    let (hold, runtime) = (scheduler.hold.clone(), tokio::runtime::Handle::current());
    let expiry = store.write(move |db| {
        // Only within the runtime does the store's thread read the virtual clock.
        let _guard = runtime.enter();
        expire_waits(db, UnixMillis::now(), None, &hold)
    });
    assert_eq!(expiry.await.unwrap(), 1);
    assert!(harness.list_entry_details().await[0].contains("The source feed is fetched only through"));
}

#[tokio::test(start_paused = true)]
async fn lookback_and_the_resume_window_apply_to_the_time_of_occurrence() {
    let harness = Harness::new();
    let mut poller = harness.open_after_downtime(GITHUB_PATH, 2 * DAY_S).await;
    harness.register_wait("within-lookback", "feed.tick", DAY_S - 200, None).await;
    harness.register_wait("beyond-lookback", "feed.tick", DAY_S - 400, None).await;
    let time = harness.lock_api().add_message(1, DAY_S).time;
    harness.lock_api().add_message(2, DAY_S - 50);
    run_poll(&mut poller).await;
    harness.register_wait("after-catch-up", "feed.tick", 0, None).await;
    let expected = ["within-lookback consumed", "beyond-lookback active", "after-catch-up active"];
    assert_eq!(harness.list_wait_states().await, expected);
    assert_eq!(harness.query_column::<i64>("SELECT due_at / 1000 FROM arrivals").await, [time.0 / 1000]);
    assert!(harness.list_entry_details().await[0].contains("before the wait was registered"));
}

#[tokio::test(start_paused = true)]
async fn a_rejected_token_is_reported_once_and_its_events_follow_the_correction() {
    let harness = Harness::new();
    harness.register_wait("waiter", "feed.*", 10, None).await;
    harness.register_wait("unrelated", "ci.*", 10, None).await;
    harness.lock_api().add_message(1, 0);
    let mut source = create_source(GITHUB_PATH);
    source["pull"]["token"] = "revoked-test-token".into();
    for warning_count in [1, 2] {
        let mut poller = harness.open_source(source.clone()).await;
        for delay_s in [1, 2, 4, 8, 16] {
            assert_eq!(run_poll(&mut poller).await, NextStep::After(Duration::from_secs(delay_s)));
        }
        assert_eq!(harness.lock_api().warnings.len(), warning_count);
    }
    let expected = r#"The source feed cannot be fetched. The API responded with HTTP 401 "Bad credentials". Give `sources.feed.pull` a valid token."#;
    assert_eq!(harness.lock_api().warnings[0], expected);
    assert_eq!(harness.read_coverage().await.describe_failures(&["*"]), [expected]);
    assert!(harness.read_coverage().await.describe_failures(&["ci.*"]).is_empty());
    let [notice] = harness.list_gap_notices().await.try_into().unwrap();
    assert!(notice.starts_with("waiter") && notice.contains("HTTP 401"), "{notice}");

    run_poll(&mut harness.open_poller(GITHUB_PATH).await).await;
    assert_eq!(harness.list_wait_states().await, ["waiter consumed", "unrelated active"]);
    assert!(harness.get_status().await.failure.is_none());
}

#[tokio::test(start_paused = true)]
async fn an_outage_reaches_the_operator_after_a_minute_and_the_waits_after_an_hour() {
    let harness = Harness::new();
    harness.register_wait("waiter", "feed.*", 10, None).await;
    let mut poller = harness.open_poller(ITERATOR_PATH).await;
    for (elapsed_s, expected) in [(0, (0, 0)), (0, (0, 0)), (0, (0, 0)), (60, (1, 0)), (3600, (1, 1)), (3600, (1, 1))] {
        tokio::time::advance(Duration::from_secs(elapsed_s)).await;
        harness.lock_api().add_override("", Response::new(503, json!({})));
        run_poll(&mut poller).await;
        let notice_count = harness.list_gap_notices().await.len();
        assert_eq!((harness.lock_api().warnings.len(), notice_count), expected);
    }
    run_poll(&mut poller).await;
    assert_eq!(harness.lock_api().warnings[1], "The source feed is being fetched again.");
}

#[tokio::test(start_paused = true)]
async fn a_downtime_beyond_the_retention_is_reported_once() {
    for (path, downtime_days, oldest_age_days, notice_count) in [
        (GITHUB_PATH, 4, 1, 1),
        (GITHUB_PATH, 2, 1, 0),
        // GitHub Enterprise Server keeps more, which an older delivery proves.
        (GITHUB_PATH, 4, 5, 0),
        (OFFSET_PATH, 91, 1, 1),
        (ITERATOR_PATH, 91, 1, 1),
        (ITERATOR_PATH, 89, 1, 0),
    ] {
        let harness = Harness::new();
        harness.register_wait("waiter", "feed.other", downtime_days * DAY_S, None).await;
        harness.register_wait("recent", "feed.other", 0, None).await;
        harness.lock_api().add_message(1, oldest_age_days * DAY_S);
        harness.lock_api().add_message(2, 0);
        run_poll(&mut harness.open_after_downtime(path, downtime_days * DAY_S).await).await;
        run_poll(&mut harness.open_poller(path).await).await;
        let (notices, status) = (harness.list_gap_notices().await, harness.get_status().await);
        let counts = [notices.len(), harness.lock_api().warnings.len(), status.loss.iter().count()];
        assert_eq!(counts, [notice_count; 3], "{path}, {downtime_days} days");
        assert_eq!(harness.list_numbers().await.last(), Some(&2));
    }
}

#[tokio::test(start_paused = true)]
async fn an_event_that_can_be_fetched_again_is_not_pruned() {
    let harness = Harness::new();
    let mut poller = harness.open_after_downtime(GITHUB_PATH, 2 * DAY_S).await;
    let ids = [1, 2].map(|number| harness.lock_api().add_message(number, 2 * DAY_S - 100).id);
    harness.lock_api().add_override(ids[1], Response::new(429, json!({})));
    run_poll(&mut poller).await;
    let cutoff = harness.read_coverage().await.limit_prune_cutoff(get_past_time(DAY_S), UnixMillis::now());
    assert_eq!(harness.context.store.write(move |db| prune_history(db, cutoff)).await.unwrap(), 0);
    run_poll(&mut harness.open_poller(GITHUB_PATH).await).await;
    let cutoff = harness.read_coverage().await.limit_prune_cutoff(get_past_time(DAY_S), UnixMillis::now());
    assert_eq!(harness.context.store.write(move |db| prune_history(db, cutoff)).await.unwrap(), 2);
}

#[tokio::test(start_paused = true)]
async fn a_source_covers_only_the_patterns_that_match_nothing_else() {
    let harness = Harness::new();
    harness.open_after_downtime(GITHUB_PATH, 3600).await;
    let coverage = harness.read_coverage().await;
    for (patterns, expected) in [
        (&["feed", "feed.*", "feed.push"][..], (true, true)),
        (&["*", "*.completed", "fe*", "feed*"], (true, false)),
        (&["feeder", "feeder.*", "fe", "ci.*"], (false, false)),
    ] {
        for pattern in patterns {
            assert_eq!((may_match_source(pattern, "feed"), coverage.is_covered(pattern, get_past_time(60))), expected);
            assert!(!coverage.is_covered(pattern, get_past_time(7200)));
        }
    }
}
