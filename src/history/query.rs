//! The arguments and the result of a search.

use std::ops::Range;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::common::time::UnixMillis;
use crate::text::Pattern;
use crate::text::regex::PatternError;
use crate::text::template::TemplateId;

/// A valid pattern. Each search thread compiles its own [`Pattern`], whose cache only one thread can use at a time.
#[derive(Clone, Debug)]
pub(crate) struct SearchPattern {
    source: String,
    ignore_case: bool,
}

impl SearchPattern {
    pub(crate) fn new(source: &str, ignore_case: bool) -> Result<Self, PatternError> {
        Pattern::for_matching(source, ignore_case).map(|_| Self { source: source.into(), ignore_case })
    }

    pub(super) fn compile(&self) -> Pattern {
        Pattern::for_matching(&self.source, self.ignore_case).expect("`new` compiled the same source")
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum GroupBy {
    Template,
    Minute,
}

/// A line matches if it meets every condition that is set.
#[derive(Clone, Debug)]
pub(crate) struct Query {
    pub pattern: Option<SearchPattern>,
    pub template: Option<TemplateId>,
    /// Inclusive.
    pub start_time: Option<UnixMillis>,
    /// Exclusive.
    pub end_time: Option<UnixMillis>,
    /// The number of lines on each side of a match. `None` is the match's record, if `pattern` or `template` is set.
    pub context: Option<usize>,
    pub group_by: Option<GroupBy>,
    /// The number of matches to skip. A grouped search returns every group, and ignores `offset` and `limit`.
    pub offset: u64,
    pub limit: usize,
    /// The page ends with the match that takes its lines, context included, beyond this size.
    pub max_page_bytes: usize,
    /// After this time, the search returns what it has, with [`SearchResult::unsearched_from`].
    pub timeout: Duration,
}

impl Default for Query {
    fn default() -> Self {
        Self {
            pattern: None,
            template: None,
            start_time: None,
            end_time: None,
            context: None,
            group_by: None,
            offset: 0,
            limit: 100,
            max_page_bytes: 32 << 10,
            timeout: Duration::from_secs(20),
        }
    }
}

impl Query {
    pub(super) fn includes_time(&self, time: UnixMillis) -> bool {
        self.overlaps_times(time, time)
    }

    pub(super) fn overlaps_times(&self, min_time: UnixMillis, max_time: UnixMillis) -> bool {
        self.start_time.is_none_or(|start| start <= max_time) && self.end_time.is_none_or(|end| min_time < end)
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct StoredLine {
    /// Increases from each line of a result to the next, by 1 if the lines are adjacent in the history.
    pub index: u64,
    pub time: UnixMillis,
    pub file: Option<String>,
    pub text: String,
}

/// No line is in a page twice: `before` and `after` omit the page's matches and the context of an earlier match.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct Match {
    pub line: StoredLine,
    /// The bytes of the text that the pattern matched first; `0..0` with no pattern.
    pub matched: Range<usize>,
    pub before: Vec<StoredLine>,
    pub after: Vec<StoredLine>,
}

/// The matches that have one exact template.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct TemplateGroup {
    pub id: TemplateId,
    pub count: u64,
    pub first_time: UnixMillis,
    pub last_time: UnixMillis,
    /// The first match.
    pub example: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum DropReason {
    WatchSize,
    TotalSize,
    Age,
}

/// The oldest part of a history, which was deleted.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Dropped {
    pub line_count: u64,
    pub last_time: UnixMillis,
    /// The limit that caused the latest deletion.
    pub reason: DropReason,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum GapReason {
    /// Output arrived faster than it could be written.
    Overflow,
    /// A write failed, as on a full disk.
    WriteFailed,
    /// Stored data failed its checksum.
    Damaged,
}

/// Lines that are missing between `first_time` and `last_time`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Gap {
    pub reason: GapReason,
    /// 0 if it is unknown.
    pub line_count: u64,
    pub first_time: UnixMillis,
    pub last_time: UnixMillis,
}

impl Gap {
    pub(super) fn merge(&mut self, other: Self) {
        self.line_count += other.line_count;
        self.first_time = self.first_time.min(other.first_time);
        self.last_time = self.last_time.max(other.last_time);
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct SearchResult {
    pub match_count: u64,
    /// The requested page, oldest first. Empty in a grouped search. It has fewer than `limit` matches if they are long.
    pub matches: Vec<Match>,
    /// For [`GroupBy::Minute`]: the start and the match count of each minute that has a match, oldest first.
    pub minutes: Vec<(UnixMillis, u64)>,
    /// For [`GroupBy::Template`], in the order of their first matches.
    pub templates: Vec<TemplateGroup>,
    /// The matches that are in none of `templates`, because the number of groups is bounded.
    pub ungrouped_count: u64,
    /// The number of stored lines, matching or not.
    pub line_count: u64,
    /// The times of the oldest and the newest stored line.
    pub time_range: Option<(UnixMillis, UnixMillis)>,
    pub dropped: Option<Dropped>,
    /// The gaps that overlap the query's time range, oldest first.
    pub gaps: Vec<Gap>,
    /// The lines on which the pattern reached its step limit. They are not matches.
    pub step_limit_count: u64,
    /// The search timed out, and may omit lines from this time on.
    pub unsearched_from: Option<UnixMillis>,
}
