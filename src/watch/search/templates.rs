//! Merges and ranks the exact templates that a search found. No I/O.

use std::cmp::Reverse;
use std::collections::HashMap;

use crate::common::time::UnixMillis;
use crate::history::TemplateGroup;
use crate::text::template::{Example, TemplateGrouper, TemplateRow, get_severity};

/// More than a search returns, so that no row is evicted.
const MAX_ROWS: usize = 1 << 20;

/// Each row with the times of its first and last line. Severe templates come first, and among them the rare ones.
pub(super) fn rank_templates(groups: &[TemplateGroup]) -> Vec<(TemplateRow, Option<(UnixMillis, UnixMillis)>)> {
    let (mut grouper, mut times_by_key) = (TemplateGrouper::new(MAX_ROWS), HashMap::new());
    for &TemplateGroup { id, count, first_time, last_time, ref example } in groups {
        // The id is not computed again, because a shortened example may have another template than its line.
        let (severity, example) = (get_severity(example), Example::from_line(example, 0..0));
        let row = TemplateRow { id, count, line_count: count, severity, example, ..TemplateRow::default() };
        for key in row.list_wildcard_keys().chain([row.get_key()]) {
            let times = times_by_key.entry(key).or_insert((first_time, last_time));
            *times = (times.0.min(first_time), times.1.max(last_time));
        }
        grouper.push_row(row);
    }
    let mut rows = grouper.into_rows();
    rows.sort_by_key(|row| (Reverse(row.severity), row.count));
    let add_times = |row: TemplateRow| {
        let times = times_by_key.get(&row.get_key()).copied();
        (row, times)
    };
    rows.into_iter().map(add_times).collect()
}
