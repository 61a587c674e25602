//! The line whose newline has not been read yet, and what has been reported of it.

use std::borrow::Cow;
use std::mem;
use std::ops::Range;

use super::context::Context;
use super::long_line::{OwnedLine, SlidingWindow};
use crate::text::filter::{Filter, Search};
use crate::text::line::{Line, LineRole, LineSink, hash_line};
use crate::text::progress::{TextKind, hash_identity, hash_template};

/// After this many different matches in one line, a further one is not new.
const MAX_DISTINCT_MATCHES: usize = 8;
/// The most matches that one flush examines.
const MAX_EXAMINED_MATCHES: usize = 1000;

/// Identifies a report of a line. A line is reported again only if its key changes.
#[derive(Clone, Copy, PartialEq)]
enum ReportKey {
    TextHash(u64),
    /// A long line is reported once, although its window changes as it grows.
    LongLine,
    /// A line that was reported as an `until` match is never reported again.
    Until,
}

#[derive(Default)]
pub(super) struct PartialLine {
    window: SlidingWindow,
    reported_key: Option<ReportKey>,
    /// The hash of the text that was last reported.
    pub reported_hash: Option<u64>,
    /// Hashes of the different matches after the first.
    match_hashes: Vec<u64>,
    /// The end of the last match that was examined.
    examined_end: usize,
    /// Whether the line has changed in a way that a flush may still report.
    pub has_unflushed_text: bool,
}

impl PartialLine {
    /// `text` must not contain a newline or a carriage return.
    pub(super) fn push(&mut self, text: &str, search: &mut Search<impl LineSink>) {
        self.has_unflushed_text |= !text.is_empty();
        self.window.push(text, search);
    }

    /// Makes the next flush test the line against `filter`. It is not reported again in the same role.
    pub(super) fn recheck_text(&mut self, filter: &Filter) {
        let has_until_match = |text| filter.find_until(&[text], &mut Vec::new()).is_some();
        if self.reported_key == Some(ReportKey::Until) && self.get_text().is_some_and(|text| !has_until_match(text)) {
            self.reported_key = self.reported_hash.map(ReportKey::TextHash);
        }
        self.has_unflushed_text |= self.get_preview().is_some();
    }

    pub(super) fn flush(&mut self, context: &mut Context, search: &mut Search<impl LineSink>) {
        if mem::take(&mut self.has_unflushed_text)
            && let Some(line) = self.window.find_passing_line(search)
        {
            self.report(&line, true, context, search);
        }
    }

    /// Reports the line only if it matches `until`, or has its first or a different match of the pattern.
    pub(super) fn flush_new_match(
        &mut self,
        has_pattern: bool,
        context: &mut Context,
        search: &mut Search<impl LineSink>,
    ) {
        if !self.has_unflushed_text {
            return;
        }
        let Some(mut line) = self.window.find_passing_line(search) else { return self.has_unflushed_text = false };
        if line.role != LineRole::Until {
            let different = if has_pattern { self.find_different_match(&line, search) } else { return };
            match different {
                _ if self.reported_key.is_none() => {}
                Some(matched) => line.matched = matched,
                None => return,
            }
        }
        self.has_unflushed_text = false;
        self.report(&line, true, context, search);
    }

    /// Ends the line and frees its buffers. Returns its preview.
    pub(super) fn finish(&mut self, context: &mut Context, search: &mut Search<impl LineSink>) -> Option<String> {
        search.sink.push_text(&[self.window.get_unsent_text(), "\n"].concat());
        let was_reported = self.reported_key.is_some();
        if let Some(line) = self.window.find_passing_line(search) {
            self.report(&line, false, context, search);
        }
        let finished = mem::take(self);
        let preview = finished.get_preview()?;
        match finished.reported_key {
            Some(_) if was_reported => context.complete_match(&preview),
            Some(_) => {}
            None => context.push_gap(&[&preview, "\n"].concat(), search.sink),
        }
        Some(preview.into_owned())
    }

    /// The whole line, unless it is longer than a window.
    pub(super) fn get_text(&self) -> Option<&str> {
        self.window.get_text()
    }

    /// `None` if the line is blank.
    pub(super) fn get_preview(&self) -> Option<Cow<'_, str>> {
        self.window.get_preview()
    }

    #[cfg(test)]
    pub(super) fn get_capacity(&self) -> usize {
        self.window.get_capacity()
    }

    /// The last match in `line` that is unlike every match before it, if it was not examined before.
    fn find_different_match(&mut self, line: &OwnedLine, search: &mut Search<impl LineSink>) -> Option<Range<usize>> {
        let hash_match = |text| if TextKind::new(text).is_severe { hash_identity(text) } else { hash_template(text) };
        let first_hash = hash_match(&line.text[line.matched.clone()]);
        let (mut start, mut different) = (self.examined_end.max(line.matched.end), None);
        for _ in 0..MAX_EXAMINED_MATCHES {
            let rest = line.text.get(start..).filter(|_| self.match_hashes.len() < MAX_DISTINCT_MATCHES);
            let Some(found) = rest.and_then(|rest| search.find_match(rest)).filter(|found| !found.is_empty()) else {
                break;
            };
            let found = start + found.start..start + found.end;
            start = found.end;
            let hash = hash_match(&line.text[found.clone()]);
            if hash != first_hash && !self.match_hashes.contains(&hash) {
                self.match_hashes.push(hash);
                different = Some(found);
            }
        }
        self.examined_end = start;
        different
    }

    fn report(
        &mut self,
        line: &OwnedLine,
        is_partial: bool,
        context: &mut Context,
        search: &mut Search<impl LineSink>,
    ) {
        let line = line.as_line(is_partial);
        let hash = hash_line(line.text);
        let key = if line.role == LineRole::Until {
            ReportKey::Until
        } else if line.is_truncated_start || line.is_truncated_end {
            ReportKey::LongLine
        } else {
            ReportKey::TextHash(hash)
        };
        if self.reported_key != Some(ReportKey::Until) && self.reported_key.replace(key) != Some(key) {
            match self.reported_hash.replace(hash) {
                None => context.report_match("", line, search.sink),
                replaced_hash => context.repeat_match(Line { replaced_hash, ..line }, search.sink),
            }
        }
    }
}
