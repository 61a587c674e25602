//! Finds the record of a stored line with a [`Scanner`], so that a search and a notice agree.

use std::sync::Arc;

use crate::history::query::StoredLine;
use crate::text::{Filter, Line, LineRole, LineSink, Pattern, ScanWarning, Scanner};

/// A scanner truncates long context lines.
const MAX_PREFIX_BYTES: usize = 200;

fn get_prefix(text: &str) -> &str {
    &text[..text.floor_char_boundary(MAX_PREFIX_BYTES)]
}

/// The prefixes of the context lines on each side of the only match.
#[derive(Default)]
struct ContextCollector {
    before: Vec<String>,
    after: Vec<String>,
    has_match: bool,
}

impl LineSink for ContextCollector {
    fn push_line(&mut self, line: Line<'_>) {
        match line.role {
            LineRole::Context if self.has_match => self.after.push(get_prefix(line.text).into()),
            LineRole::Context => self.before.push(get_prefix(line.text).into()),
            _ => self.has_match = true,
        }
    }

    fn push_warning(&mut self, _warning: ScanWarning) {}
}

/// Retains the `lines` that have `prefixes`, in order. Lines from other containers may be between them.
fn retain_reported(lines: &mut Vec<StoredLine>, prefixes: impl IntoIterator<Item = String>) {
    let mut prefixes = prefixes.into_iter().peekable();
    lines.retain(|line| prefixes.next_if(|prefix| prefix == get_prefix(&line.text)).is_some());
}

pub(super) struct RecordFinder {
    /// Matches only a pair of noncharacters, so the lines around a match can be reported only as its context.
    context_filter: Arc<Filter>,
    /// Matches every line. It has a pattern, because a filter without one would end the open records.
    match_filter: Arc<Filter>,
}

impl RecordFinder {
    pub(super) fn new() -> Self {
        let create_filter = |source| {
            let pattern = Pattern::for_matching(source, false).expect("the pattern is valid");
            Arc::new(Filter { pattern: Some(pattern), ..Filter::default() })
        };
        Self { context_filter: create_filter("\u{fdd0}\u{fdef}"), match_filter: create_filter(".") }
    }

    /// Retains the lines of `before` and `after` that are in the record of `line`.
    pub(super) fn retain_record(&self, before: &mut Vec<StoredLine>, line: &StoredLine, after: &mut Vec<StoredLine>) {
        let mut collector = ContextCollector::default();
        let mut scanner = Scanner::new(self.context_filter.clone(), None);
        let parts = [
            (&self.context_filter, &before[..]),
            (&self.match_filter, std::slice::from_ref(line)),
            (&self.context_filter, &after[..]),
        ];
        for (filter, lines) in parts {
            let text: String = lines.iter().flat_map(|line| [&line.text, "\n"]).collect();
            scanner.set_filter(filter.clone());
            scanner.push(text.as_bytes(), &mut collector);
        }
        scanner.finish(&mut collector);
        before.reverse();
        retain_reported(before, collector.before.into_iter().rev());
        before.reverse();
        retain_reported(after, collector.after);
    }
}
