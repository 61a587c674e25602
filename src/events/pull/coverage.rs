//! Which waits get their events from a pull source.

use std::time::Duration;

use rusqlite::{Connection, Result};

use crate::common::time::UnixMillis;
use crate::events::repository::cursors::{self, Cursor};

/// Exceeds the time by which a reader looks behind its cursor.
const DEDUPLICATION_MARGIN: Duration = Duration::from_hours(24);
/// The longest retention of any API.
const MAX_LAG: Duration = Duration::from_hours(90 * 24);

/// Whether `type_pattern` can match a type of `source`: its name, or a type that starts with its name and a dot.
pub(crate) fn may_match_source(type_pattern: &str, source: &str) -> bool {
    matches_only_source(type_pattern, source)
        || type_pattern.split_once('*').is_some_and(|(prefix, _)| source.starts_with(prefix))
}

fn matches_only_source(type_pattern: &str, source: &str) -> bool {
    type_pattern.strip_prefix(source).is_some_and(|rest| rest.is_empty() || rest.starts_with('.'))
}

pub(crate) struct PullCoverage(Vec<(String, Cursor)>);

impl PullCoverage {
    pub(crate) fn read(db: &Connection) -> Result<Self> {
        cursors::list(db).map(Self)
    }

    /// Whether a pull source either fetches every event since `gap_start` that `type_pattern` matches, or reports a gap.
    pub(crate) fn is_covered(&self, type_pattern: &str, gap_start: UnixMillis) -> bool {
        self.0.iter().any(|(name, cursor)| cursor.started_at <= gap_start && matches_only_source(type_pattern, name))
    }

    /// The sources that may have an event for `type_pattern` that occurred before `time` and is not stored yet.
    pub(super) fn iter_lagging(&self, type_pattern: &str, time: UnixMillis) -> impl Iterator<Item = &(String, Cursor)> {
        self.0.iter().filter(move |(name, cursor)| cursor.synced_through < time && may_match_source(type_pattern, name))
    }

    /// One sentence per source of [`Self::iter_lagging`], for a timeout's note.
    pub(crate) fn describe_lag(&self, type_pattern: &str, deadline: UnixMillis) -> String {
        let describe_source = |(name, cursor): &(String, Cursor)| {
            let time = cursor.synced_through.to_iso_string();
            format!(" The source {name} is fetched only through {time}, so the event may have occurred.")
        };
        self.iter_lagging(type_pattern, deadline).map(describe_source).collect()
    }

    /// One note per failing source that one of `type_patterns` can match.
    pub(crate) fn describe_failures(&self, type_patterns: &[&str]) -> Vec<String> {
        let describe_source = |(name, cursor): &(String, Cursor)| {
            let failure = cursor.failure.as_ref()?;
            let is_relevant = type_patterns.iter().any(|pattern| may_match_source(pattern, name));
            is_relevant.then(|| format!("{} {}", failure.message, failure.fix))
        };
        self.0.iter().filter_map(describe_source).collect()
    }

    /// Lowers `cutoff`, so that no event is pruned while a source can fetch it again.
    pub(crate) fn limit_prune_cutoff(&self, cutoff: UnixMillis, now: UnixMillis) -> UnixMillis {
        let limits = self.0.iter().map(|(_, cursor)| cursor.synced_through.max(now - MAX_LAG) - DEDUPLICATION_MARGIN);
        limits.fold(cutoff, UnixMillis::min)
    }
}
