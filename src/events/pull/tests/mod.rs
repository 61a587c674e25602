//! Tests of the pollers, with a real store and the APIs of `api`. The tests call each step, and its delays are virtual.

mod api;
mod github;
mod sources;
mod svix;
mod waits;

use std::sync::Arc;

use parking_lot::MutexGuard;
use serde_json::{Value, json};
use tempfile::TempDir;

use self::api::{ApiState, FakeHost, ORIGIN, TOKEN};
use super::poller::{NextStep, Poller, PullContext};
use super::source::{PullSource, compile_sources};
use super::status::{PullStatus, list_statuses};
use crate::common::error::UserError;
use crate::common::time::UnixMillis;
use crate::events::config::EventsConfig;
use crate::events::delivery::deadlines::DeadlineScheduler;
use crate::events::delivery::dispatcher::Dispatcher;
use crate::events::delivery::owner_notifier::OwnerNotifier;
use crate::events::gap::tracker::GapTracker;
use crate::events::intake::StoreIntake;
use crate::events::repository::cursors;
use crate::events::secret::SecretResolver;
use crate::events::senders::SenderSet;
use crate::feature::ConfigCell;
use crate::host::{Host, schema};
use crate::store::Store;
use crate::wake::Outbox;

const GITHUB_PATH: &str = "/repos/acme/shop/hooks/1";
const ITERATOR_PATH: &str = "/api/v1/app/app_1/poller/poll_1";
const OFFSET_PATH: &str = "/api/v1/app/app_1/polling-endpoint/poll_1";
const ALL_PATHS: [&str; 3] = [GITHUB_PATH, ITERATOR_PATH, OFFSET_PATH];
const DAY_S: i64 = 24 * 3600;

/// The config of a source that is pulled from `path`.
fn create_source(path: &str) -> Value {
    let kind = if path.starts_with("/api/v1") { "svix" } else { "github" };
    json!({"kind": kind, "pull": {"url": format!("{ORIGIN}{path}"), "token": TOKEN}})
}

/// Compiles `source` under the name `feed`.
fn compile_source(source: Value) -> Result<Arc<PullSource>, UserError> {
    let sources = json!({"feed": source});
    let mut config: EventsConfig = schema::parse_input(json!({"sources": sources, "ingressMaxBodyBytes": 1 << 20}))?;
    config.senders = SenderSet::from_json(sources)?;
    Ok(compile_sources(&config, &SecretResolver::default())?.remove(0))
}

struct Harness {
    host: Arc<FakeHost>,
    context: PullContext,
    directory: TempDir,
}

impl Harness {
    fn new() -> Self {
        let (fake, directory) = (Arc::new(FakeHost::default()), tempfile::tempdir().unwrap());
        let (host, store) =
            (Host::new(fake.clone()), Store::open(directory.path().join("state.sqlite"), drop).unwrap());
        let (outbox, config) = (Outbox::new(host.clone(), store.clone()), ConfigCell::default());
        let dispatcher =
            Arc::new(Dispatcher::new(store.clone(), outbox.clone(), config.clone(), directory.path().into()));
        let owners = Arc::new(OwnerNotifier::new(outbox.clone()));
        let gaps = GapTracker::new(store.clone(), outbox.clone(), directory.path().into());
        let intake = Arc::new(StoreIntake::new(host.clone(), store.clone(), config, dispatcher, owners, gaps));
        let scheduler = Arc::new(DeadlineScheduler::new(store.clone(), outbox));
        Self { host: fake, context: PullContext { host, store, intake, scheduler }, directory }
    }

    fn lock_api(&self) -> MutexGuard<'_, ApiState> {
        self.host.0.lock()
    }

    async fn open_source(&self, source: Value) -> Poller {
        Poller::open(self.context.clone(), compile_source(source).unwrap()).await.unwrap()
    }

    async fn open_poller(&self, path: &str) -> Poller {
        self.open_source(create_source(path)).await
    }

    /// Opens the poller of a source whose cursor is `downtime_s` old.
    async fn open_after_downtime(&self, path: &str, downtime_s: i64) -> Poller {
        self.open_poller(path).await;
        let write = self.context.store.write(move |db| {
            let time = UnixMillis(UnixMillis::now().0 - downtime_s * 1000);
            let cursor = cursors::find(db, "feed")?.unwrap();
            cursors::replace(db, "feed", &cursors::Cursor { started_at: time, synced_through: time, ..cursor })
        });
        write.await.unwrap();
        self.open_poller(path).await
    }

    async fn query_column<T: rusqlite::types::FromSql + Send + 'static>(&self, sql: &'static str) -> Vec<T> {
        self.context.store.read(move |db| db.prepare(sql)?.query_map([], |row| row.get(0))?.collect()).await.unwrap()
    }

    /// The `number` of each stored event, in order.
    async fn list_numbers(&self) -> Vec<u32> {
        self.query_column("SELECT body ->> 'number' FROM events ORDER BY seq").await
    }

    async fn get_status(&self) -> PullStatus {
        self.context.store.read(|db| list_statuses(db, UnixMillis::now())).await.unwrap().remove(0)
    }
}

/// Runs the steps of one poll. Returns the delay that follows it.
async fn run_poll(poller: &mut Poller) -> NextStep {
    loop {
        let next_step = poller.run_step().await.unwrap();
        if next_step != NextStep::Now {
            return next_step;
        }
    }
}

#[tokio::test(start_paused = true)]
async fn a_new_source_skips_its_history_and_loses_nothing_before_its_first_success() {
    for path in ALL_PATHS {
        let harness = Harness::new();
        harness.lock_api().add_message(1, DAY_S);
        harness.lock_api().add_message(2, 2 * 3600);
        harness.lock_api().add_message(3, 1800);
        // The source was configured an hour ago, and no request has succeeded since.
        run_poll(&mut harness.open_after_downtime(path, 3600).await).await;
        assert_eq!(harness.list_numbers().await, [3], "{path}");

        let harness = Harness::new();
        harness.lock_api().add_message(1, 400);
        harness.lock_api().add_message(2, 200);
        let mut poller = harness.open_poller(path).await;
        assert_eq!(harness.get_status().await.synced_through, None);
        run_poll(&mut poller).await;
        assert_eq!(harness.list_numbers().await, [2], "{path}");
        assert_eq!(harness.query_column::<String>("SELECT type FROM events").await, ["feed.tick"]);
        assert!(harness.get_status().await.synced_through.is_some());
    }
}

#[tokio::test(start_paused = true)]
async fn each_event_is_stored_once_and_in_order_through_restarts_and_failed_transactions() {
    for (seed, path) in (0..6).zip(ALL_PATHS.into_iter().cycle()) {
        let (harness, mut random) = (Harness::new(), fastrand::Rng::with_seed(seed));
        (0..230).for_each(|number| _ = harness.lock_api().add_message(number, DAY_S - 100 * number as i64));
        let mut poller = harness.open_after_downtime(path, 2 * DAY_S).await;
        let execute_sql = |sql: &'static str| harness.context.store.write(move |db| db.execute_batch(sql));
        loop {
            let is_write_failing = random.u8(..6) == 0;
            if is_write_failing {
                let sql = "CREATE TRIGGER fault BEFORE INSERT ON pull_cursors BEGIN SELECT RAISE(ABORT, 'fault'); END";
                execute_sql(sql).await.unwrap();
            }
            let (numbers, result) = (harness.list_numbers().await, poller.run_step().await);
            if is_write_failing {
                assert_eq!((result.is_err(), harness.list_numbers().await), (true, numbers));
                execute_sql("DROP TRIGGER fault").await.unwrap();
            } else if result.unwrap() != NextStep::Now {
                break;
            }
            if is_write_failing || random.u8(..8) == 0 {
                poller = harness.open_poller(path).await;
            }
        }
        assert_eq!(harness.list_numbers().await, Vec::from_iter(0..230), "{path}, seed {seed}");
        assert!(harness.get_status().await.failure.is_none() && harness.lock_api().warnings.is_empty());
    }
}

#[tokio::test(start_paused = true)]
async fn a_skewed_server_clock_neither_hides_events_nor_changes_their_age() {
    for (path, skew_s) in ALL_PATHS.into_iter().flat_map(|path| [(path, 3600), (path, -3600)]) {
        let harness = Harness::new();
        harness.lock_api().clock_skew_ms = skew_s * 1000;
        harness.lock_api().add_message(1, 1000);
        let local_time = harness.lock_api().add_message(2, 100).time.0 - skew_s * 1000;
        let mut poller = harness.open_poller(path).await;
        run_poll(&mut poller).await;
        harness.lock_api().add_message(3, 0);
        run_poll(&mut poller).await;
        assert_eq!(harness.list_numbers().await, [2, 3], "{path}, {skew_s} s");
        let received_at = harness.query_column::<i64>("SELECT received_at FROM events ORDER BY seq").await[0];
        assert!((local_time..local_time + 60_000).contains(&received_at));
    }
}

#[tokio::test(start_paused = true)]
async fn a_payload_over_the_limit_is_reported_once_and_blocks_no_other() {
    for path in ALL_PATHS {
        let harness = Harness::new();
        harness.lock_api().add_message(1, 30).payload["text"] = "x".repeat(1 << 20).into();
        harness.lock_api().add_message(2, 20);
        run_poll(&mut harness.open_poller(path).await).await;
        run_poll(&mut harness.open_poller(path).await).await;
        assert_eq!(harness.list_numbers().await, [2]);
        let [warning] = harness.lock_api().warnings.clone().try_into().unwrap();
        assert!(warning.contains("too large") && warning.contains("`ingressMaxBodyBytes`"), "{warning}");
        assert!(harness.get_status().await.loss.unwrap().message.contains("too large"));
    }
}
