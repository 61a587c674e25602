//! The limits on wakes beyond the token bucket: the backoff for duplicate messages, and the daily limit.

use std::collections::HashMap;
use std::time::{Duration, Instant};

use crate::common::backoff::Backoff;
use crate::host::SenderId;

const DUPLICATE_BACKOFF: Backoff = Backoff { initial: Duration::from_secs(2), factor: 2, max: Duration::from_hours(1) };
const DIGEST_INTERVAL: Duration = Duration::from_hours(1);
/// Once the daily limit is reached, each sender that did not cause most of the wakes gets this fraction of it again.
const QUOTA_DIVISOR: u32 = 20;
pub(super) const DAY: Duration = Duration::from_hours(24);

/// The state of a sender after whose last message the agent called no tool.
struct DuplicateBackoff {
    sent_at: Instant,
    duplicate_count: u32,
    /// The turn that received the message has not ended, and may still call a tool.
    is_turn_open: bool,
}

/// The wakes that spent a credit in the 24 hours from `started_at`.
#[derive(Clone, Copy, Debug)]
pub(super) struct DailyCount {
    pub started_at: Instant,
    pub wake_count: u32,
    pub last_wake_at: Instant,
}

#[derive(Default)]
pub(super) struct Throttle {
    backoffs: HashMap<SenderId, DuplicateBackoff>,
    pub daily_count: Option<DailyCount>,
    /// How many of the wakes in `daily_count` each sender took part in; past the limit, how many since then. It is not
    /// persisted.
    sender_wake_counts: HashMap<SenderId, u32>,
}

impl Throttle {
    /// `is_duplicate`: the content equals the previous message from `sender`.
    pub(super) fn record_message(&mut self, sender: SenderId, is_duplicate: bool, now: Instant) {
        // Removes the entries of senders that have ended.
        self.backoffs.retain(|_, backoff| now < backoff.sent_at + DAY);
        let previous = self.backoffs.get(&sender).filter(|_| is_duplicate);
        let duplicate_count = previous.map_or(0, |backoff| backoff.duplicate_count.saturating_add(1));
        self.backoffs.insert(sender, DuplicateBackoff { sent_at: now, duplicate_count, is_turn_open: true });
    }

    pub(super) fn record_wake(&mut self, senders: Vec<SenderId>, per_day: Option<u32>, now: Instant) {
        let today = self.daily_count.filter(|day| now < day.started_at + DAY);
        if today.is_none() {
            self.sender_wake_counts.clear();
        }
        senders.into_iter().for_each(|sender| *self.sender_wake_counts.entry(sender).or_default() += 1);
        let (started_at, wake_count) = today.map_or((now, 1), |day| (day.started_at, day.wake_count + 1));
        self.daily_count = Some(DailyCount { started_at, wake_count, last_wake_at: now });
        if per_day == Some(wake_count) {
            let max_count = self.sender_wake_counts.values().copied().max();
            self.sender_wake_counts.retain(|_, count| Some(*count) == max_count);
            self.sender_wake_counts.values_mut().for_each(|count| *count = wake_count);
        }
    }

    pub(super) fn handle_tool_call(&mut self) {
        self.backoffs.retain(|_, backoff| !backoff.is_turn_open);
    }

    pub(super) fn handle_turn_end(&mut self) {
        self.backoffs.values_mut().for_each(|backoff| backoff.is_turn_open = false);
    }

    pub(super) fn handle_user_message(&mut self) {
        *self = Self::default();
    }

    /// The earliest time at which a duplicate from `sender` may wake the agent. None if it has no backoff.
    pub(super) fn get_duplicate_time(&self, sender: &SenderId) -> Option<Instant> {
        self.backoffs.get(sender).map(|backoff| backoff.sent_at + DUPLICATE_BACKOFF.get_delay(backoff.duplicate_count))
    }

    /// As [`Self::get_digest_time`], unless `sender` has some of its quota left.
    pub(super) fn get_sender_digest_time(
        &self,
        sender: &SenderId,
        per_day: Option<u32>,
        now: Instant,
    ) -> Option<Instant> {
        let quota = per_day?.div_ceil(QUOTA_DIVISOR);
        self.get_digest_time(per_day, now).filter(|_| self.sender_wake_counts.get(sender) >= Some(&quota))
    }

    /// The time of the next hourly digest. None unless the `per_day` limit is reached.
    pub(super) fn get_digest_time(&self, per_day: Option<u32>, now: Instant) -> Option<Instant> {
        let (day, limit) = self.daily_count.zip(per_day)?;
        let day_end = day.started_at + DAY;
        (now < day_end && day.wake_count >= limit).then(|| day_end.min(day.last_wake_at + DIGEST_INTERVAL))
    }
}
