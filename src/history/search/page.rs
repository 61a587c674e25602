//! The second pass of a search: reads one page of matches, with their context.

use super::cursor::Cursor;
use super::record::RecordFinder;
use super::scan::{Outcome, Span};
use super::selector::Selector;
use crate::history::query::{Match, Query, StoredLine};

/// Limits on the lines that are read on each side of a match.
const MAX_SIDE_LINES: usize = 200;
const MAX_SIDE_BYTES: usize = 256 << 10;

/// The indices of the matches after `offset`. A block is searched only when the page needs it.
struct MatchIndices<'a> {
    spans: std::slice::Iter<'a, Span>,
    offset: u64,
    selected: std::vec::IntoIter<u64>,
}

impl MatchIndices<'_> {
    fn find_next(&mut self, cursor: &mut Cursor<'_>, selector: &mut Selector<'_>) -> Option<u64> {
        while self.selected.as_slice().is_empty() {
            let span = self.spans.next()?;
            let Outcome::Matches(count) = span.outcome else { continue };
            if self.offset < count {
                let mut indices = cursor.select_indices(&span.indices, selector).unwrap_or_default();
                indices.drain(..indices.len().min(self.offset as usize));
                self.selected = indices.into_iter();
            }
            self.offset = self.offset.saturating_sub(count);
        }
        self.selected.next()
    }
}

/// The lines at `indices`, up to the first that is missing or from another file than `line`.
fn read_side(cursor: &mut Cursor<'_>, line: &StoredLine, indices: impl Iterator<Item = u64>) -> Vec<StoredLine> {
    let mut byte_count = 0;
    let read_line = |index| {
        let next = cursor.read_line(index).filter(|next| next.file == line.file && byte_count < MAX_SIDE_BYTES)?;
        byte_count += next.text.len();
        Some(next)
    };
    indices.map_while(read_line).collect()
}

fn read_context(
    cursor: &mut Cursor<'_>,
    line: &StoredLine,
    query: &Query,
    records: Option<&RecordFinder>,
) -> (Vec<StoredLine>, Vec<StoredLine>) {
    let side_count = query.context.unwrap_or(if records.is_some() { MAX_SIDE_LINES } else { 0 }).min(MAX_SIDE_LINES);
    let mut before = read_side(cursor, line, (0..line.index).rev().take(side_count));
    let mut after = read_side(cursor, line, (line.index + 1..).take(side_count));
    before.reverse();
    if let Some(records) = records {
        records.retain_record(&mut before, line, &mut after);
    }
    (before, after)
}

pub(super) fn read_page(spans: &[Span], query: &Query, cursor: &mut Cursor<'_>) -> Vec<Match> {
    // The first pass has searched these blocks within the timeout.
    let mut selector = Selector::new(query, None);
    let is_filtered = query.pattern.is_some() || query.template.is_some();
    let records = (is_filtered && query.context.is_none()).then(RecordFinder::new);
    let mut matches: Vec<Match> = Vec::new();
    let (mut byte_count, mut counted_index) = (0, None);
    let mut indices = MatchIndices { spans: spans.iter(), offset: query.offset, selected: Default::default() };
    for _ in 0..query.limit {
        let Some(index) = indices.find_next(cursor, &mut selector) else { break };
        let Some(line) = cursor.read_line(index) else { continue };
        let (mut before, mut after) = read_context(cursor, &line, query, records.as_ref());
        if let Some(previous) = matches.last_mut() {
            let overlap = previous.after.split_off(previous.after.partition_point(|line| line.index < index));
            after.extend(overlap.into_iter().filter(|line| line.index > index));
            after.sort_by_key(|line| line.index);
            after.dedup_by_key(|line| line.index);
            let last_index = previous.after.last().unwrap_or(&previous.line).index;
            before.retain(|line| line.index > last_index);
        }
        for line in before.iter().chain([&line]).chain(&after) {
            if Some(line.index) > counted_index {
                (byte_count, counted_index) = (byte_count + line.text.len(), Some(line.index));
            }
        }
        matches.push(Match { matched: selector.find_range(&line.text), line, before, after });
        if byte_count > query.max_page_bytes {
            break;
        }
    }
    matches
}
