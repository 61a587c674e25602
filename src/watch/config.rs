//! The config of the `dsh-watch` row.

use std::time::Duration;

use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Map, Value};

use crate::history::HistoryLimits;
use crate::wake::{WakeBudget, WakePolicy};

#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct Config {
    /// The maximum debounce delay of a batch of lines, and the interval of the fallback file poll.
    #[schemars(range(min = 50, max = 86_400_000))]
    pub poll_interval_ms: u64,
    /// The maximum size of one notice, in UTF-8 bytes.
    #[schemars(range(min = 256, max = 1_048_576))]
    pub max_notice_bytes: usize,
    /// Wake credits: the maximum number of consecutive wakes of an idle agent.
    #[schemars(range(max = 1_000_000_000))]
    pub max_consecutive_wakes: u32,
    /// The time to refill one wake credit. If 0, only a user's message restores credits.
    #[schemars(range(max = 31_536_000_000u64))]
    pub wake_refill_ms: u64,
    /// After this many wakes in a day, the watch that caused most of them sends hourly digests. 0 is no limit.
    pub max_wakes_per_day: u32,
    /// The `max_events` of a call that omits it, unless it has `wake_on: "new"`. 0 is no limit.
    pub default_max_events: u64,
    /// The maximum number of watches and `wait_for` calls per session. The host also allows only 10 jobs.
    #[schemars(range(min = 1))]
    pub max_listeners_per_owner: usize,
    /// If downtime exceeds this, a session's watches and messages wait for its next turn.
    pub resume_window_ms: u64,
    /// The maximum size of one watch's history, in compressed bytes. 0 records nothing.
    pub max_history_bytes_per_watch: u64,
    /// The maximum size of all histories of the profile together.
    pub max_history_bytes: u64,
    /// Lines are dropped from a history after this long.
    #[schemars(range(min = 1000))]
    pub max_history_age_ms: u64,
    /// Whether tokens, private keys and passwords are masked in all that the plugin stores or sends, in every row.
    pub mask_secrets: bool,
    /// Arguments of `watch` calls to make, in order, for every root session. Their `max_events` defaults to 0. A
    /// failure is reported on standard error and in the session's next request.
    pub auto_arm: Vec<Map<String, Value>>,
}

impl Default for Config {
    fn default() -> Self {
        let WakePolicy { budget, resume_window } = WakePolicy::default();
        let history = HistoryLimits::default();
        Self {
            poll_interval_ms: 300,
            max_notice_bytes: 4096,
            max_consecutive_wakes: budget.burst,
            wake_refill_ms: budget.refill.unwrap_or_default().as_millis() as u64,
            max_wakes_per_day: budget.per_day.unwrap_or(0),
            default_max_events: 50,
            max_listeners_per_owner: 8,
            resume_window_ms: resume_window.as_millis() as u64,
            max_history_bytes_per_watch: history.max_watch_bytes,
            max_history_bytes: history.max_total_bytes,
            max_history_age_ms: history.max_age.as_millis() as u64,
            mask_secrets: true,
            auto_arm: Vec::new(),
        }
    }
}

impl Config {
    pub(super) fn poll_interval(&self) -> Duration {
        Duration::from_millis(self.poll_interval_ms)
    }

    pub(super) fn to_history_limits(&self) -> HistoryLimits {
        HistoryLimits {
            max_watch_bytes: self.max_history_bytes_per_watch,
            max_total_bytes: self.max_history_bytes,
            max_age: Duration::from_millis(self.max_history_age_ms),
        }
    }

    pub(super) fn to_wake_policy(&self) -> WakePolicy {
        let refill = (self.wake_refill_ms > 0).then(|| Duration::from_millis(self.wake_refill_ms));
        let per_day = Some(self.max_wakes_per_day).filter(|limit| *limit > 0);
        let budget = WakeBudget { burst: self.max_consecutive_wakes, refill, per_day };
        WakePolicy { budget, resume_window: Duration::from_millis(self.resume_window_ms) }
    }
}
