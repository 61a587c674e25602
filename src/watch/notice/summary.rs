//! Joins consecutive lines of a batch into records, and counts those by template, in bounded memory.

use std::mem;

use super::entry::{BatchEntry, LINE_OVERHEAD};
use crate::text::record::{find_cause_lines, select_record_lines};
use crate::text::template::{Example, TemplateGrouper, TemplateRow, get_severity};
use crate::text::{LineRole, hash_line};

/// A record is reduced to this size for an example, and whenever it has grown to four times this size.
const RECORD_BYTES: usize = 4096;
/// Matches after a record's first that tell it from other records.
const MAX_FURTHER_MATCHES: usize = 3;

#[derive(Clone, Debug, Default)]
pub(crate) struct Record {
    pub entries: Vec<BatchEntry>,
    /// The number of lines that were removed from `entries`.
    pub omitted_count: u64,
    pub byte_count: usize,
}

impl Record {
    fn push(&mut self, entry: BatchEntry) {
        self.byte_count += entry.byte_size();
        self.entries.push(entry);
        if self.byte_count > 4 * RECORD_BYTES && self.entries.len() > 2 {
            self.reduce();
        }
    }

    /// `None` if the record has no match.
    pub(crate) fn to_row(&self) -> Option<TemplateRow> {
        let index = self.find_match()?;
        let counts = self.to_counts(index);
        let severity = counts.severity.max(get_severity(&self.entries[index].text));
        Some(TemplateRow { severity, example: self.to_example(index), ..counts })
    }

    /// If the record is one repeated line, removes all occurrences but the last, which later lines may continue.
    pub(crate) fn take_repeats(&mut self) -> Option<TemplateRow> {
        let [BatchEntry { repeat_count: count @ 2.., .. }] = self.entries[..] else { return None };
        self.entries[0].repeat_count = 1;
        Some(TemplateRow { count: count - 1, line_count: count - 1, ..self.to_row()? })
    }

    /// Removes the last line if `later` is a later state of it. Returns whether it did.
    pub(crate) fn remove_replaced_line(&mut self, later: &BatchEntry) -> bool {
        let is_replaced =
            |last: &mut BatchEntry| last.repeat_count == 1 && later.replaced_hash == Some(hash_line(&last.text));
        let removed = self.entries.pop_if(is_replaced);
        self.byte_count = self.byte_count.saturating_sub(removed.as_ref().map_or(0, BatchEntry::byte_size));
        removed.is_some()
    }

    fn list_texts(&self) -> Vec<&str> {
        self.entries.iter().map(|entry| entry.text.as_str()).collect()
    }

    fn find_match(&self) -> Option<usize> {
        let find_role = |role| self.entries.iter().position(|entry| entry.role == role);
        find_role(LineRole::Until).or_else(|| find_role(LineRole::Match))
    }

    /// The lines besides `match_index` that tell this record from others.
    fn find_key_lines(&self, match_index: usize) -> Vec<usize> {
        if self.entries.len() == 1 {
            return Vec::new();
        }
        let matches = (match_index + 1..self.entries.len()).filter(|index| !self.entries[*index].matched.is_empty());
        let mut indices = find_cause_lines(&self.list_texts());
        indices.extend(matches.take(MAX_FURTHER_MATCHES));
        indices.sort_unstable();
        indices.dedup();
        indices.retain(|index| *index != match_index);
        indices
    }

    /// The ascending indices of the lines to keep. The first line says whether the record continues another.
    fn select_lines(&self) -> Vec<usize> {
        let match_index = self.find_match().unwrap_or(0);
        let mut indices = select_record_lines(&self.list_texts(), match_index, LINE_OVERHEAD, RECORD_BYTES);
        indices.extend(self.find_key_lines(match_index).into_iter().chain([0, match_index, self.entries.len() - 1]));
        indices.sort_unstable();
        indices.dedup();
        indices
    }

    fn reduce(&mut self) {
        let indices = self.select_lines();
        for (index, entry) in mem::take(&mut self.entries).into_iter().enumerate() {
            match indices.binary_search(&index) {
                Ok(_) => self.entries.push(entry),
                Err(_) => self.omitted_count += entry.repeat_count,
            }
        }
        // The kept lines may be long, and must not cause a reduction at each push.
        self.byte_count = RECORD_BYTES;
    }

    fn count_lines(&self) -> u64 {
        self.omitted_count + self.entries.iter().map(|entry| entry.repeat_count).sum::<u64>()
    }

    /// The row of this record, without its example and the severity of its matched line.
    fn to_counts(&self, match_index: usize) -> TemplateRow {
        let (entry, line_count) = (&self.entries[match_index], self.count_lines());
        let count = if self.entries.len() == 1 { entry.repeat_count } else { 1 };
        let mut row = TemplateRow { id: entry.get_template_id(), count, line_count, ..TemplateRow::default() };
        for cause in self.find_key_lines(match_index).into_iter().map(|index| &self.entries[index]) {
            row.cause_hash = row.cause_hash.rotate_left(1) ^ cause.get_template_id().0;
            row.severity = row.severity.max(get_severity(&cause.text));
        }
        row
    }

    fn to_example(&self, match_index: usize) -> Example {
        let entry = &self.entries[match_index];
        let (line, matched) = entry.shorten(RECORD_BYTES);
        let mut example = Example { file: entry.file.clone(), lines: vec![line], matched, ..Example::default() };
        if self.entries.len() > 1 {
            let indices = self.select_lines();
            example.lines = indices.iter().map(|index| self.entries[*index].truncate_text(RECORD_BYTES)).collect();
            example.match_index = indices.partition_point(|index| *index < match_index);
            example.omitted_count = self.count_lines() - indices.len() as u64;
        }
        example
    }
}

/// Consecutive summaries can be appended, even if a record spans them.
#[derive(Clone, Debug, Default)]
pub(crate) struct Summary {
    /// The first lines, if they continue a record that precedes this summary.
    pub leading: Record,
    pub grouper: TemplateGrouper,
    /// The first and the last record that matched `ready` or `until`. In `grouper`, another example could replace them.
    pub until_rows: Vec<TemplateRow>,
    /// The last record, which later lines may continue.
    pub open: Record,
    /// A record precedes `open`.
    pub has_closed_record: bool,
}

impl Summary {
    pub(super) fn new(notice_bytes: usize) -> Self {
        Self { grouper: TemplateGrouper::new((notice_bytes / 256).max(2048)), ..Self::default() }
    }

    /// A summary whose first lines may continue `open`.
    pub(super) fn from_open_record(open: Record, notice_bytes: usize) -> Self {
        Self { open, has_closed_record: true, ..Self::new(notice_bytes) }
    }

    /// A copy without the rows of `grouper`.
    pub(super) fn clone_boundaries(&self) -> Self {
        let (leading, open) = (self.leading.clone(), self.open.clone());
        Self { leading, open, has_closed_record: self.has_closed_record, ..Self::default() }
    }

    /// The rows of the closed records, and the open record. `leading` must be empty.
    pub(super) fn split_open_record(self) -> (Vec<TemplateRow>, Record) {
        let mut rows = self.grouper.into_unmerged_rows();
        rows.extend(self.until_rows);
        (rows, self.open)
    }

    pub(super) fn is_empty(&self) -> bool {
        !self.has_closed_record && self.open.entries.is_empty()
    }

    /// Returns a string whose allocation can be reused.
    pub(super) fn push(&mut self, entry: BatchEntry) -> Option<String> {
        let is_continuation =
            entry.is_continuation && self.open.entries.last().is_some_and(|last| last.file == entry.file);
        let buffer = if is_continuation { None } else { self.close_record() };
        self.open.push(entry);
        buffer
    }

    pub(super) fn append(&mut self, later: Self) {
        self.push_record(later.leading);
        if later.has_closed_record {
            self.close_record();
            self.has_closed_record = true;
            self.grouper.append(later.grouper);
            later.until_rows.into_iter().for_each(|row| self.push_until_row(row));
        }
        self.push_record(later.open);
    }

    /// The rows of `until` matches, and the other rows. A record with no match is in neither.
    pub(super) fn into_rows(mut self) -> (Vec<TemplateRow>, TemplateGrouper) {
        self.has_closed_record = true;
        self.close_record();
        self.open = mem::take(&mut self.leading);
        self.close_record();
        (self.until_rows, self.grouper)
    }

    fn push_until_row(&mut self, row: TemplateRow) {
        if self.until_rows.len() > 1 {
            self.grouper.push_row(self.until_rows.remove(1));
        }
        self.until_rows.push(row);
    }

    fn push_record(&mut self, record: Record) {
        for entry in record.entries {
            self.push(entry);
        }
        self.open.omitted_count += record.omitted_count;
    }

    fn close_record(&mut self) -> Option<String> {
        let is_continuation = self.open.entries.first()?.is_continuation;
        if !mem::replace(&mut self.has_closed_record, true) && is_continuation {
            self.leading = mem::take(&mut self.open);
            return None;
        }
        let record = &self.open;
        if let Some(index) = record.find_match() {
            let (entry, counts) = (&record.entries[index], record.to_counts(index));
            if entry.role == LineRole::Until {
                let severity = counts.severity.max(get_severity(&entry.text));
                let row = TemplateRow { severity, example: record.to_example(index), ..counts };
                self.push_until_row(row);
            } else {
                self.grouper.push_with(counts, &entry.text, entry.file.as_deref(), || record.to_example(index));
            }
        }
        (self.open.omitted_count, self.open.byte_count) = (0, 0);
        self.open.entries.drain(..).next().map(|entry| entry.text)
    }
}
