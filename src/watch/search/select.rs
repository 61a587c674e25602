//! Finds the watch that a search names. No I/O.

use super::arguments::SearchArguments;
use crate::common::error::{UserError, bail};
use crate::history::StoredWatch;
use crate::host::schema::non_blank;
use crate::text::sanitize_and_truncate;

const MAX_LISTED_WATCHES: usize = 10;
const MAX_NAME_BYTES: usize = 80;

/// `watches` are most recently written first. Returns the watch, and the others that have the requested label.
pub(super) fn select_watch<'a>(
    watches: &'a [StoredWatch],
    arguments: &SearchArguments,
) -> Result<(&'a StoredWatch, Vec<&'a StoredWatch>), UserError> {
    let (job_id, label) = (non_blank(&arguments.job_id).map(str::trim), non_blank(&arguments.label).map(str::trim));
    let mut candidates: Vec<_> = match (job_id, label) {
        (Some(id), _) => watches.iter().filter(|watch| watch.job_ids.iter().any(|(own, _)| own == id)).collect(),
        (None, Some(label)) => watches.iter().filter(|watch| watch.label.trim() == label).collect(),
        (None, None) => watches.iter().filter(|_| watches.len() == 1).collect(),
    };
    // A watch that has ended can be written after its successor has started.
    candidates.sort_by_key(|watch| std::cmp::Reverse(watch.job_ids.last().map(|(_, armed_at)| *armed_at)));
    if !candidates.is_empty() {
        return Ok((candidates.remove(0), candidates));
    }
    if watches.is_empty() {
        bail!("No watch has a history here. For a background job that was not watched, use job_output.");
    }
    let problem = match job_id.or(label) {
        Some(name) => format!("No history belongs to {:?}", sanitize_and_truncate(name, MAX_NAME_BYTES)),
        None => "`job_id` or `label` is missing".into(),
    };
    bail!("{problem}; use one of {}.", format_watch_list(watches))
}

pub(super) fn get_job_id(watch: &StoredWatch) -> &str {
    watch.job_ids.last().map_or("", |(id, _)| id)
}

pub(super) fn format_label(watch: &StoredWatch) -> String {
    sanitize_and_truncate(&watch.label, MAX_NAME_BYTES)
}

pub(super) fn format_watch_list<'a>(watches: impl IntoIterator<Item = &'a StoredWatch>) -> String {
    let mut watches = watches.into_iter();
    let format_watch = |watch| format!("{} ({})", get_job_id(watch), format_label(watch));
    let mut names: Vec<_> = watches.by_ref().take(MAX_LISTED_WATCHES).map(format_watch).collect();
    names.extend(Some(watches.count()).filter(|count| *count > 0).map(|count| format!("and {count} older")));
    names.join(", ")
}
