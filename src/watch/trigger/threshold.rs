//! `min_count` matches within `within_s` seconds.

use std::collections::VecDeque;
use std::time::Duration;

use crate::common::time::UnixMillis;
use crate::watch::arguments::{WatchArguments, to_duration};

/// With a higher `min_count`, matches are counted in this many slots of the window.
const MAX_SAMPLES: u32 = 128;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Threshold {
    min_count: u64,
    window: Option<Duration>,
}

impl Threshold {
    /// `None` if one match is enough.
    pub(crate) fn from_arguments(arguments: &WatchArguments) -> Option<Self> {
        let min_count = arguments.get_min_count()?;
        Some(Self { min_count, window: to_duration(arguments.within_s) })
    }

    pub(crate) fn format_message(self) -> String {
        match self.window {
            Some(window) => format!("min_count was reached: {} within {} s.", self.min_count, window.as_secs()),
            None => format!("min_count was reached: {}.", self.min_count),
        }
    }
}

#[derive(Clone, Debug, Default)]
pub(crate) struct MatchCounter {
    /// The times and counts of the latest matches, oldest first. Those beyond `min_count` are dropped.
    pub samples: VecDeque<(UnixMillis, u64)>,
    /// When the window last held `min_count` matches. A burst ends one window after that.
    pub last_full_at: Option<UnixMillis>,
    /// A burst has started that no notice has reported.
    pub is_reached: bool,
}

impl MatchCounter {
    pub(crate) fn record_matches(&mut self, count: u64, threshold: Threshold, now: UnixMillis) {
        let window = threshold.window.unwrap_or(Duration::MAX);
        // These times are after `now` if the clock was set back.
        self.samples.iter_mut().for_each(|(time, _)| *time = now.min(*time));
        self.samples.retain(|(time, _)| now.duration_since(*time) <= window);
        let is_exact = threshold.window.is_some() && threshold.min_count <= MAX_SAMPLES.into();
        let slot = if is_exact { Duration::ZERO } else { window / MAX_SAMPLES };
        match self.samples.back_mut().filter(|(time, _)| now.duration_since(*time) <= slot) {
            Some((_, slot_count)) => *slot_count += count,
            None => self.samples.push_back((now, count)),
        }
        let mut total: u64 = self.samples.iter().map(|(_, count)| count).sum();
        while let Some((_, count)) = self.samples.pop_front_if(|(_, count)| total - *count >= threshold.min_count) {
            total -= count;
        }
        if total >= threshold.min_count {
            self.is_reached |= self.last_full_at.replace(now).is_none_or(|time| now.duration_since(time) > window);
        }
    }

    /// Records that a notice has reported the burst. Without a window, the count restarts.
    pub(crate) fn acknowledge_burst(&mut self, threshold: Threshold) {
        if std::mem::take(&mut self.is_reached) && threshold.window.is_none() {
            *self = Self::default();
        }
    }
}
