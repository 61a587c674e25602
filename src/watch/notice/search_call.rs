//! The `watch_search` call that a notice gives for the lines that it omits.

use std::time::Duration;

use serde_json::json;

use super::batch::Batch;
use super::lines::SEARCH_TOOL;
use crate::common::time::UnixMillis;
use crate::host::JobId;
use crate::text::LineRole;

/// A longer pattern would displace rows, and the agent has it in its own call.
const MAX_PATTERN_BYTES: usize = 120;
/// A line enters the history shortly before it enters the batch.
const START_MARGIN: Duration = Duration::from_secs(1);

/// What selects a watch's matches from its history.
#[derive(Clone, Copy, Default)]
pub(crate) struct SearchFilter<'a> {
    pub pattern: Option<&'a str>,
    pub ignore_case: bool,
    /// The history has every line, and not only matches and their context.
    pub has_full_history: bool,
}

pub(super) fn format_template_search(job: &JobId, batch: &Batch, filter: SearchFilter<'_>) -> String {
    let has_other_lines = filter.has_full_history || batch.iter().any(|entry| entry.role == LineRole::Context);
    let pattern = filter.pattern.filter(|_| has_other_lines);
    format_search_since(job, batch.started_at, SearchFilter { pattern, ..filter })
}

pub(super) fn format_search_since(job: &JobId, started_at: Option<UnixMillis>, filter: SearchFilter<'_>) -> String {
    let mut call = json!({"job_id": job, "group_by": "template"});
    if let Some(UnixMillis(start)) = started_at.map(|time| time - START_MARGIN) {
        call["start_time"] = UnixMillis(start - start.rem_euclid(1000)).to_iso_string().replace(".000", "").into();
    }
    if let Some(pattern) = filter.pattern.filter(|pattern| pattern.len() <= MAX_PATTERN_BYTES) {
        call["pattern"] = pattern.into();
        if filter.ignore_case {
            call["ignore_case"] = true.into();
        }
    }
    format!("{SEARCH_TOOL} {call}")
}

/// The call for a longer selection of a failed command's output.
pub(super) fn format_failure_search(job: &JobId) -> String {
    format!("{SEARCH_TOOL} {}", json!({"job_id": job, "group_by": "failure"}))
}
