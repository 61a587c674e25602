//! A session's unreported gaps: the waits that they concern, when they wake the agent, and their text. No I/O.
//!
//! [`Gap`] and [`GapNotice`] are stored in `gap_notices.record`: never rename a field.

use std::collections::BTreeMap;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use serde_json::json;

use crate::common::backoff::Backoff;
use crate::common::time::UnixMillis;
use crate::events::pull::coverage::{PullCoverage, may_match_source};
use crate::events::wait::{Wait, WaitState};
use crate::text::sanitize_and_truncate;
use crate::wake::{Delivery, Urgency, format_list};

/// A sender that retries may deliver the event in this time, which makes the notice unnecessary.
const WAKE_DELAY: Duration = Duration::from_secs(10);
/// From one notice to the next wake, while the session has no new wait. It bounds the cost of a crash loop.
const WAKE_BACKOFF: Backoff = Backoff { initial: Duration::from_mins(1), factor: 4, max: Duration::from_hours(7 * 24) };
/// Further gaps are merged into the last.
const MAX_LISTED_GAPS: usize = 4;
const MAX_QUOTED_BYTES: usize = 100;
const HEADING: &str = "[RELAY LISTENING GAP] An event that you wait for may have been lost:";
const INSTRUCTIONS: &str =
    "Check the state at the sender, or have it redeliver. A wait that has not timed out is still active.";

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Gap {
    pub from: UnixMillis,
    pub to: UnixMillis,
    /// `from` is a heartbeat.
    pub is_approximate: bool,
    /// No host was running, so the resume window applies to its duration.
    pub is_downtime: bool,
    /// Sanitized sentences.
    pub cause: String,
    /// The pull source that lost events. `None` for a gap in listening.
    pub source: Option<String>,
    /// The address that is still not served. `None` if the gap has ended.
    pub unserved_address: Option<String>,
    /// A gap in listening concerns only the waits that were created before this time.
    pub created_before: UnixMillis,
    /// It also concerns the waits that timed out since this time.
    pub timed_out_since: UnixMillis,
    /// `None` if it only joins another request.
    pub wake_at: Option<UnixMillis>,
    /// `wake_at`, less the downtime.
    pub due_at: UnixMillis,
    pub merged_count: u32,
}

impl Gap {
    pub(super) fn new(from: UnixMillis, to: UnixMillis, cause: String, now: UnixMillis) -> Self {
        let wake_at = Some(now + WAKE_DELAY);
        Self { from, to, cause, created_before: to, timed_out_since: from, wake_at, ..Self::default() }
    }

    pub(super) fn concerns_wait(&self, wait: &Wait, coverage: &PullCoverage) -> bool {
        let pattern = &wait.spec.type_pattern;
        (wait.state == WaitState::Active
            || wait.state == WaitState::TimedOut && wait.updated_at >= self.timed_out_since)
            && match &self.source {
                Some(source) => may_match_source(pattern, source) && wait.get_lookback_start() < self.to,
                None => wait.created_at < self.created_before && !coverage.is_covered(pattern, self.from),
            }
    }

    fn merge_gap(&mut self, later: Self) {
        *self = Self {
            from: self.from.min(later.from),
            to: self.to.max(later.to),
            is_approximate: self.is_approximate,
            created_before: self.created_before.max(later.created_before),
            timed_out_since: self.timed_out_since.min(later.timed_out_since),
            wake_at: self.wake_at.into_iter().chain(later.wake_at).min(),
            due_at: self.due_at.max(later.due_at),
            merged_count: self.merged_count + 1,
            ..later
        };
    }

    fn format_line(&self) -> String {
        let from = format!("{}{}", if self.is_approximate { "about " } else { "" }, self.from.to_iso_string());
        let (to, cause) = (self.to.to_iso_string(), &self.cause);
        match (&self.unserved_address, self.merged_count) {
            (Some(address), _) => format!("\n- Since {from}, nothing listens on {address}; tell the user. {cause}"),
            (None, 0) => format!("\n- From {from} to {to}. {cause}"),
            (None, count) => format!("\n- {} times from {from} to {to}. The last: {cause}", count + 1),
        }
    }
}

#[derive(Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct GapNotice {
    pub gaps: Vec<Gap>,
    /// When the last notice was rendered.
    sent_at: UnixMillis,
    /// The number of notices that were due, since the backoff was reset.
    wake_count: u32,
}

impl GapNotice {
    /// `newest_wait` is the newest wait that `gap` concerns.
    pub(super) fn push_gap(&mut self, mut gap: Gap, newest_wait: &Wait) {
        if newest_wait.created_at > self.sent_at || (self.gaps.is_empty() && gap.from > self.sent_at + WAKE_BACKOFF.max)
        {
            self.wake_count = 0;
        }
        let not_before = self.wake_count.checked_sub(1).map(|attempt| self.sent_at + WAKE_BACKOFF.get_delay(attempt));
        gap.wake_at = gap.wake_at.map(|time| time.max(not_before.unwrap_or(time)));
        let downtime = if gap.is_downtime { gap.to.duration_since(gap.from) } else { Duration::ZERO };
        gap.due_at = gap.wake_at.map_or_default(|time| time - downtime);
        let is_full = self.gaps.len() >= MAX_LISTED_GAPS && gap.unserved_address.is_none();
        let is_mergeable = |other: &&mut Gap| is_full && other.source == gap.source && other.unserved_address.is_none();
        match self.gaps.iter_mut().rfind(is_mergeable) {
            Some(last) => last.merge_gap(gap),
            None => self.gaps.push(gap),
        }
    }

    pub(super) fn add_missing_gaps(&mut self, mut gaps: Vec<Gap>) {
        gaps.retain(|gap| {
            !self.gaps.iter().any(|own| (own.from, own.to, &own.source) == (gap.from, gap.to, &gap.source))
        });
        self.gaps.extend(gaps);
    }

    pub(crate) fn get_wake_time(&self) -> Option<UnixMillis> {
        self.gaps.iter().filter_map(|gap| gap.wake_at).min()
    }

    /// `None` if there is no gap.
    pub(crate) fn get_due_time(&self) -> Option<UnixMillis> {
        self.gaps.iter().map(|gap| gap.due_at).max()
    }

    /// Whether a notice has covered the timeout of `wait`.
    pub(super) fn is_timeout_reported(&self, wait: &Wait) -> bool {
        wait.state == WaitState::TimedOut && wait.updated_at <= self.sent_at
    }

    /// Removes the gaps, and reports those that concern one of `waits`. Until a gap that has not ended is due, it stays,
    /// and is reported only to a wait that has timed out.
    pub(super) fn take_message(
        &mut self,
        waits: &[Wait],
        coverage: &PullCoverage,
        now: UnixMillis,
    ) -> Option<Delivery> {
        let wake_at = self.get_wake_time();
        let (mut lines, mut listed) = (String::new(), BTreeMap::new());
        for gap in std::mem::take(&mut self.gaps) {
            let is_early = gap.unserved_address.is_some() && gap.wake_at > Some(now);
            let concerned =
                waits.iter().filter(|wait| gap.concerns_wait(wait, coverage) && !self.is_timeout_reported(wait));
            let (deferred, due): (Vec<_>, Vec<_>) =
                concerned.partition(|wait| is_early && wait.state == WaitState::Active);
            lines.extend((!due.is_empty()).then(|| gap.format_line()));
            listed.extend(due.into_iter().map(|wait| (wait.seq, wait)));
            self.gaps.extend((!deferred.is_empty()).then_some(gap));
        }
        let waits = format_list(listed.into_values().map(format_wait))?;
        self.wake_count += u32::from(wake_at.is_some_and(|time| time <= now));
        self.sent_at = now;
        let urgency = if wake_at.is_some() { Urgency::Credit } else { Urgency::Passive };
        Some(Delivery::new(format!("{HEADING}{lines}\nWaits: {waits}.\n{INSTRUCTIONS}"), urgency))
    }
}

fn format_wait(wait: &Wait) -> String {
    let quote_text = |text: &str| json!(sanitize_and_truncate(text, MAX_QUOTED_BYTES));
    let has_timed_out = wait.state == WaitState::TimedOut;
    // A `wait_for` keeps the timeout itself, and has released its wait by then.
    let is_owned = wait.owner.is_some() || (has_timed_out && wait.spec.timeout_s.is_none());
    let name = if is_owned { "wait_for".into() } else { format!("wait_id {}", quote_text(&wait.spec.id)) };
    format!("{} ({name}{})", quote_text(&wait.spec.type_pattern), if has_timed_out { ", timed out" } else { "" })
}
