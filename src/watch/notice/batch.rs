//! The lines since the last notice, in bounded memory: the first lines, the last lines, and the templates of the rest.

use std::collections::{BTreeSet, VecDeque};

use xxhash_rust::xxh3::xxh3_64;

use super::entry::BatchEntry;
use super::shown::ShownTemplates;
use super::summary::{Record, Summary};
use crate::common::time::UnixMillis;
use crate::text::template::{Severity, TemplateGrouper, TemplateRow};
use crate::text::{self, Line, LineRole};

const MAX_MESSAGES: usize = 4;
/// A batch with more distinct matches than this is never a duplicate of another.
const MAX_FINGERPRINTS: usize = 32;
/// The tail keeps this many entries whatever their size, because a notice can show a part of each.
const MIN_TAIL_ENTRIES: usize = 4;

/// How far back a line's earlier state is searched for.
const MAX_REPLACE_DISTANCE: usize = 256;

/// Distinct messages for a notice. When the list is full, a new message replaces the last one.
#[derive(Clone, Debug, Default)]
pub(crate) struct MessageList {
    pub items: Vec<String>,
}

impl MessageList {
    /// A repeated message moves to the end, so that the last message is the latest.
    pub(crate) fn push(&mut self, message: String) {
        self.items.retain(|earlier| *earlier != message);
        self.items.truncate(MAX_MESSAGES - 1);
        self.items.push(message);
    }

    pub(crate) fn append(&mut self, later: Self) {
        later.items.into_iter().for_each(|message| self.push(message));
    }
}

#[derive(Clone, Debug, Default)]
pub(crate) struct Batch {
    /// The size of a notice in bytes. `head` and `tail` each keep enough to fill one.
    pub capacity: usize,
    /// A first entry with no text is not a line: it holds [`Self::get_replaced_count`], which is thereby stored.
    pub head: Vec<BatchEntry>,
    /// The number of lines between `head` and `tail`.
    pub omitted_count: u64,
    /// Those lines, by template.
    pub omitted: Summary,
    pub tail: VecDeque<BatchEntry>,
    pub head_bytes: usize,
    pub tail_bytes: usize,
    /// The number of lines that are matches and not context.
    pub match_count: u64,
    /// Hashes of the matches without their leading timestamps: at most `MAX_FINGERPRINTS + 1`.
    pub line_fingerprints: BTreeSet<u64>,
    pub warnings: MessageList,
    /// The number of lines on which a pattern reached its step limit.
    pub step_limit_count: u64,
    /// When the first line was read.
    pub started_at: Option<UnixMillis>,
    /// The text of the last discarded entry, whose allocation the next entry reuses.
    pub reusable_buffer: String,
}

impl Batch {
    pub(crate) fn new(capacity: usize) -> Self {
        Self { capacity, omitted: Summary::new(capacity), ..Self::default() }
    }

    pub(crate) fn has_lines(&self) -> bool {
        !self.head.is_empty() || !self.tail.is_empty()
    }

    /// Whether the batch has content that justifies a wake.
    pub(crate) fn has_pending_output(&self) -> bool {
        self.match_count > 0 || !self.warnings.items.is_empty()
    }

    pub(crate) fn iter(&self) -> impl DoubleEndedIterator<Item = &BatchEntry> {
        self.get_head_lines().iter().chain(&self.tail)
    }

    pub(super) fn get_head_lines(&self) -> &[BatchEntry] {
        &self.head[usize::from(self.get_replaced_count() > 0)..]
    }

    /// The number of frames that matched the pattern and that a later frame replaced.
    pub(super) fn get_replaced_count(&self) -> u64 {
        self.head.first().filter(|entry| entry.text.is_empty()).map_or(0, |entry| entry.repeat_count)
    }

    pub(crate) fn count_lines(&self) -> u64 {
        self.omitted_count + self.iter().map(|entry| entry.repeat_count).sum::<u64>()
    }

    /// The rows of `until` matches, and the rows of all other matches.
    pub(crate) fn to_rows(&self) -> (Vec<TemplateRow>, Vec<TemplateRow>) {
        let (until_rows, grouper) = self.group_records();
        (until_rows, grouper.into_rows())
    }

    /// The rows of all matches but those of `until`, to decide which templates are new.
    pub(crate) fn to_strict_rows(&self) -> Vec<TemplateRow> {
        self.group_records().1.into_strict_rows()
    }

    fn group_records(&self) -> (Vec<TemplateRow>, TemplateGrouper) {
        self.fill_summary(Summary::new(self.capacity), self.omitted.clone()).into_rows()
    }

    /// The rows of all records but the last, and the last record. The first lines may continue `open`.
    pub(crate) fn split_records(&self, open: Record) -> (Vec<TemplateRow>, Record) {
        self.fill_summary(Summary::from_open_record(open, self.capacity), self.omitted.clone()).split_open_record()
    }

    /// The severities of the templates that are not in `shown`.
    pub(crate) fn list_new_severities(&self, shown: &ShownTemplates) -> BTreeSet<Severity> {
        let summary = Summary::from_open_record(Record::default(), self.capacity);
        let (rows, last) = self.fill_summary(summary, self.omitted.clone_boundaries()).split_open_record();
        let mut severities = BTreeSet::new();
        for row in rows.iter().chain(&last.to_row()).chain(self.omitted.grouper.iter_rows()) {
            if !severities.contains(&row.severity) && !shown.contains_row(row) {
                severities.insert(row.severity);
            }
        }
        severities
    }

    fn fill_summary(&self, mut summary: Summary, omitted: Summary) -> Summary {
        for entry in self.get_head_lines() {
            summary.push(entry.clone());
        }
        summary.append(omitted);
        for entry in &self.tail {
            summary.push(entry.clone());
        }
        summary
    }

    /// The fingerprints of all matches, or `None` if there are none or too many.
    pub(crate) fn get_fingerprints(&self) -> Option<&BTreeSet<u64>> {
        Some(&self.line_fingerprints).filter(|fingerprints| (1..=MAX_FINGERPRINTS).contains(&fingerprints.len()))
    }

    pub(crate) fn push(&mut self, line: &Line<'_>, replaced_hash: Option<u64>, file: Option<&str>) {
        if line.role != LineRole::Context {
            self.match_count += 1;
            if self.line_fingerprints.len() <= MAX_FINGERPRINTS {
                let file_hash = xxh3_64(file.unwrap_or_default().as_bytes());
                self.line_fingerprints.insert(xxh3_64(text::strip_timestamp(line.text).as_bytes()) ^ file_hash);
            }
        }
        let entry = BatchEntry::from_line(line, file, self.capacity, std::mem::take(&mut self.reusable_buffer));
        self.add_entry(BatchEntry { replaced_hash, ..entry });
        self.add_replaced_count(line.replaced_count);
    }

    pub(crate) fn append(&mut self, later: Self) {
        let replaced_count = later.get_replaced_count();
        self.add_replaced_count(replaced_count);
        later.head.into_iter().skip(usize::from(replaced_count > 0)).for_each(|entry| self.add_entry(entry));
        if later.omitted_count > 0 {
            while let Some(entry) = self.tail.pop_front() {
                self.omit_entry(entry);
            }
            self.omitted_count += later.omitted_count;
            self.omitted.append(later.omitted);
            self.tail_bytes = 0;
        }
        later.tail.into_iter().for_each(|entry| self.add_entry(entry));
        self.warnings.append(later.warnings);
        self.step_limit_count += later.step_limit_count;
        self.match_count += later.match_count;
        for fingerprint in later.line_fingerprints {
            if self.line_fingerprints.len() <= MAX_FINGERPRINTS {
                self.line_fingerprints.insert(fingerprint);
            }
        }
    }

    fn add_replaced_count(&mut self, count: u64) {
        if count > 0 {
            if self.get_replaced_count() == 0 {
                self.head.insert(0, BatchEntry::default());
            }
            self.head[0].repeat_count += count;
        }
    }

    /// Removes one line that `later` replaces, if this batch has it.
    fn remove_earlier_state(&mut self, later: &mut BatchEntry) {
        let is_replaced = |entry: &BatchEntry| {
            // A partial line that was truncated has another hash, but nothing can follow it in its file.
            let is_truncated = entry.is_partial && entry.text.contains('…') && entry.text.len() * 2 > self.capacity;
            entry.file == later.file && (is_truncated || later.replaced_hash == Some(text::hash_line(&entry.text)))
        };
        let Some(distance) = self.iter().rev().take(MAX_REPLACE_DISTANCE).position(is_replaced) else { return };
        let index = self.head.len() + self.tail.len() - 1 - distance;
        let tail_index = index.checked_sub(self.head.len());
        let entry = match tail_index {
            Some(index) => &mut self.tail[index],
            None => &mut self.head[index],
        };
        // A line that has only grown is still shown whole, and without a pattern no frame is a match.
        let is_lost_match = !later.matched.is_empty()
            && later.replaced_hash == Some(text::hash_line(&entry.text))
            && !later.text.starts_with(&entry.text);
        entry.repeat_count -= 1;
        later.replaced_hash = entry.replaced_hash.take();
        if entry.repeat_count == 0 {
            let byte_size = entry.byte_size();
            if let Some(index) = tail_index {
                self.tail.remove(index);
                self.tail_bytes -= byte_size;
            } else {
                self.head.remove(index);
                self.head_bytes -= byte_size;
            }
        }
        self.add_replaced_count(is_lost_match.into());
    }

    fn add_entry(&mut self, mut entry: BatchEntry) {
        if entry.replaced_hash.is_some() {
            self.remove_earlier_state(&mut entry);
        }
        let is_in_head = self.tail.is_empty() && self.omitted_count == 0;
        let (last, bytes) = match is_in_head {
            true => (self.head.last_mut(), &mut self.head_bytes),
            false => (self.tail.back_mut(), &mut self.tail_bytes),
        };
        let is_mergeable = !entry.is_partial && entry.replaced_hash.is_none();
        match last {
            Some(last) if is_mergeable && last.text == entry.text && last.file == entry.file && !last.is_partial => {
                last.repeat_count += entry.repeat_count;
                self.reusable_buffer = entry.text;
            }
            _ if is_in_head && *bytes < self.capacity => {
                *bytes += entry.byte_size();
                self.head.push(entry);
            }
            _ => self.add_to_tail(entry),
        }
    }

    fn add_to_tail(&mut self, entry: BatchEntry) {
        self.tail_bytes += entry.byte_size();
        self.tail.push_back(entry);
        while self.tail.len() > MIN_TAIL_ENTRIES
            && let Some(oldest) = self.tail.pop_front_if(|oldest| self.tail_bytes - oldest.byte_size() >= self.capacity)
        {
            self.tail_bytes -= oldest.byte_size();
            self.omit_entry(oldest);
        }
    }

    fn omit_entry(&mut self, entry: BatchEntry) {
        self.omitted_count += entry.repeat_count;
        self.reusable_buffer = self.omitted.push(entry).unwrap_or_default();
    }
}
