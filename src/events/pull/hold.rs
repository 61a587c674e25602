//! Delays a wait's timeout while a pull source may still have an event that occurred before the deadline.

use std::collections::HashMap;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::sync::watch;
use tokio::time::{Instant, sleep};

use super::coverage::PullCoverage;
use crate::common::time::UnixMillis;
use crate::events::wait::Wait;
use crate::store::Store;

/// How long a timeout is held without a successful request. The network is often down just after a boot or a resume.
const STALL_TIMEOUT: Duration = Duration::from_secs(30);
const MAX_HOLD: Duration = Duration::from_mins(10);
/// Another host may be the one that polls.
pub(crate) const HOLD_CHECK_INTERVAL: Duration = Duration::from_millis(250);

#[derive(Default)]
pub(crate) struct TimeoutHold {
    /// By the wait's `seq`.
    held_since: Mutex<HashMap<i64, Instant>>,
    poll_requests: watch::Sender<()>,
}

impl TimeoutHold {
    /// Signals that a hold has started, which a poll would end.
    pub(super) fn subscribe_poll_requests(&self) -> watch::Receiver<()> {
        self.poll_requests.subscribe()
    }

    /// Removes the waits whose timeout is held from `expired`.
    pub(crate) fn remove_held(&self, expired: &mut Vec<Wait>, coverage: &PullCoverage) {
        let mut held_since = self.held_since.lock();
        // The entry of a wait that an event has consumed is removed only here.
        held_since.retain(|_, since| since.elapsed() < MAX_HOLD * 2);
        expired.retain(|wait| {
            let since = held_since.get(&wait.seq).copied();
            let elapsed = since.map_or_default(|since| since.elapsed());
            let is_held = is_held(coverage, &wait.spec.type_pattern, wait.deadline.unwrap_or_default(), elapsed);
            if is_held && since.is_none() {
                held_since.insert(wait.seq, Instant::now());
                self.poll_requests.send_replace(());
            }
            !is_held
        });
    }

    /// For a wait whose deadline, which has just been noticed, is not in the store.
    pub(crate) async fn wait_for_release(&self, store: &Store, type_pattern: &str, deadline: UnixMillis) {
        let (since, mut is_poll_requested) = (Instant::now(), false);
        while let Ok(coverage) = store.read(PullCoverage::read).await
            && is_held(&coverage, type_pattern, deadline, since.elapsed())
        {
            if !std::mem::replace(&mut is_poll_requested, true) {
                self.poll_requests.send_replace(());
            }
            sleep(HOLD_CHECK_INTERVAL).await;
        }
    }
}

fn is_held(coverage: &PullCoverage, type_pattern: &str, deadline: UnixMillis, elapsed: Duration) -> bool {
    coverage.iter_lagging(type_pattern, deadline).any(|(_, cursor)| {
        elapsed < STALL_TIMEOUT || (elapsed < MAX_HOLD && cursor.progressed_at > UnixMillis::now() - STALL_TIMEOUT)
    })
}
