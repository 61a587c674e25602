//! Searches one watch's segments. It takes no lock, so segments may be appended, compacted or dropped meanwhile.

mod cursor;
pub(super) mod groups;
mod page;
mod record;
mod scan;
mod selector;

use std::io;
use std::path::Path;

use self::cursor::Cursor;
use self::scan::{Outcome, Span};
use super::catalog::read_dropped;
use super::layout::list_segments;
use super::query::{Gap, GapReason, GroupBy, Query, SearchResult, TemplateGroup};
use crate::text::Line;
use crate::text::record::shorten_line;

const MAX_EXAMPLE_BYTES: usize = 2048;
/// A further gap is merged into the last one that has its reason.
const MAX_GAPS: usize = 16;

pub(super) fn search_directory(
    directory: &Path,
    query: &Query,
    unwritten_gap: Option<Gap>,
) -> io::Result<SearchResult> {
    let segments = list_segments(directory)?;
    let scan = scan::scan_segments(&segments, query)?;
    // Read last, so that it includes the segments that were dropped during the scan.
    let dropped = read_dropped(directory);
    let mut result = SearchResult { dropped, step_limit_count: scan.step_limit_count, ..SearchResult::default() };
    let gaps = summarize_spans(&scan.spans, &mut result);

    let mut cursor = Cursor::new(&segments);
    match query.group_by {
        None => result.matches = page::read_page(&scan.spans, query, &mut cursor),
        Some(GroupBy::Minute) => result.minutes = scan.groups.minutes.into_iter().collect(),
        Some(GroupBy::Template) => {
            let groups = scan.groups.list_templates().into_iter().filter_map(|(id, count)| {
                let line = cursor.read_line(count.first_index)?;
                let example = shorten_line(&Line::new(&line.text, 0..0), MAX_EXAMPLE_BYTES).into_owned();
                Some(TemplateGroup {
                    id,
                    count: count.count,
                    first_time: count.min_time,
                    last_time: count.max_time,
                    example,
                })
            });
            result.templates = groups.collect();
            result.ungrouped_count = result.match_count - result.templates.iter().map(|group| group.count).sum::<u64>();
        }
    }

    cursor.gaps.retain(|gap| !gaps.contains(gap));
    let all_gaps = gaps.into_iter().chain(cursor.gaps).chain(unwritten_gap);
    for gap in all_gaps.filter(|gap| query.overlaps_times(gap.first_time, gap.last_time)) {
        let is_full = result.gaps.len() >= MAX_GAPS;
        match result.gaps.iter_mut().rfind(|last| is_full && last.reason == gap.reason) {
            Some(last) => last.merge(gap),
            None => result.gaps.push(gap),
        }
    }
    result.gaps.sort_by_key(|gap| gap.first_time);
    Ok(result)
}

/// Sets the totals of `result`. Returns the gaps, which include the indices that no span has.
fn summarize_spans(spans: &[Span], result: &mut SearchResult) -> Vec<Gap> {
    let mut gaps = Vec::new();
    let mut next_index = result.dropped.map_or(0, |dropped| dropped.line_count);
    let mut previous_time = result.dropped.map(|dropped| dropped.last_time);
    for span in spans {
        let missing_count = span.indices.start.saturating_sub(next_index);
        if missing_count > 0 || matches!(span.outcome, Outcome::UnreadableBytes) {
            let (first_time, last_time) = (previous_time.unwrap_or(span.min_time).min(span.min_time), span.min_time);
            gaps.push(Gap { reason: GapReason::Damaged, line_count: missing_count, first_time, last_time });
        }
        next_index = next_index.max(span.indices.end);
        let line_count = span.indices.end - span.indices.start;
        match span.outcome {
            Outcome::UnreadableBytes => continue,
            Outcome::Gap(reason) => {
                gaps.push(Gap { reason, line_count, first_time: span.min_time, last_time: span.max_time });
            }
            Outcome::Matches(count) => result.match_count += count,
            Outcome::Unsearched => {
                result.unsearched_from = Some(result.unsearched_from.unwrap_or(span.min_time).min(span.min_time));
            }
        }
        previous_time = Some(span.max_time);
        if !matches!(span.outcome, Outcome::Gap(_)) {
            result.line_count += line_count;
            let (min_time, max_time) = result.time_range.unwrap_or((span.min_time, span.max_time));
            result.time_range = Some((min_time.min(span.min_time), max_time.max(span.max_time)));
        }
    }
    gaps
}
