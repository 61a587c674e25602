//! Counts lines or records by template, in bounded memory.

use std::cmp::Reverse;
use std::collections::{HashMap, HashSet};
use std::hash::{BuildHasherDefault, Hasher};
use std::mem;
use std::ops::Range;

use super::id::{TemplateId, compute_id_without_prefixed_ids, list_wildcard_ids};
use super::severity::{Severity, get_severity};

/// A position becomes a wildcard when this many templates differ only in their word at that position.
const MIN_WILDCARD_VALUES: usize = 6;
/// Applies instead if a wrong merge would cost a wake, unless the word is a name: six words may be six failing services.
const MIN_STRICT_WILDCARD_VALUES: usize = 24;
/// The examples may have this size on average.
const BYTES_PER_ROW: usize = 512;
const DEFAULT_MAX_ROWS: usize = 2048;
/// Of the new templates that would be evicted anyway, one in this many gets a row, so that a frequent one is noticed.
const SAMPLING_INTERVAL: u64 = 32;

/// One real occurrence of a template: a line, or the lines of a record.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct Example {
    /// The line's file, for a glob.
    pub file: Option<String>,
    pub lines: Vec<String>,
    /// The index in `lines` of the line that has the template.
    pub match_index: usize,
    /// The bytes of that line that a pattern matched.
    pub matched: Range<usize>,
    /// The number of lines of the record that are not in `lines`.
    pub omitted_count: u64,
}

impl Example {
    pub(crate) fn from_line(line: &str, matched: Range<usize>) -> Self {
        Self { lines: vec![line.into()], matched, ..Self::default() }
    }

    pub(crate) fn get_line(&self) -> &str {
        self.lines.get(self.match_index).map_or("", String::as_str)
    }

    pub(crate) fn count_bytes(&self) -> usize {
        let count_line_bytes = |line: &String| line.len() + size_of::<String>();
        self.lines.iter().chain(&self.file).map(count_line_bytes).sum()
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct TemplateRow {
    pub id: TemplateId,
    /// Tells apart records with one `id`, such as stack traces with different exceptions. 0 for a single line.
    pub cause_hash: u64,
    /// The number of occurrences.
    pub count: u64,
    /// The number of lines in all occurrences.
    pub line_count: u64,
    pub severity: Severity,
    /// The first occurrence.
    pub example: Example,
    pub has_wildcard: bool,
    /// Some occurrences are not in the file of `example`.
    pub has_other_files: bool,
}

/// A template that has a wildcard in place of one word of a row.
#[derive(Clone, Copy)]
pub(crate) struct Wildcard {
    pub key: u64,
    /// The word is the name of a user or a client.
    pub is_name: bool,
}

impl Wildcard {
    /// The number of different words after which a further one is not a new template.
    pub(crate) fn get_strict_min_values(self) -> usize {
        if self.is_name { MIN_WILDCARD_VALUES } else { MIN_STRICT_WILDCARD_VALUES }
    }
}

impl TemplateRow {
    pub(crate) fn get_key(&self) -> u64 {
        self.id.0 ^ self.cause_hash
    }

    /// The key of the same message with ids that have digits, if it has a word that may be a random id.
    pub(crate) fn find_key_without_ids(&self) -> Option<u64> {
        compute_id_without_prefixed_ids(self.example.get_line()).map(|id| id.0 ^ self.cause_hash)
    }

    /// The keys of the rows with a wildcard that include this row.
    pub(crate) fn list_wildcard_keys(&self) -> impl Iterator<Item = u64> + use<> {
        self.list_wildcards().map(|wildcard| wildcard.key)
    }

    pub(crate) fn list_wildcards(&self) -> impl Iterator<Item = Wildcard> + use<> {
        let (line, cause_hash) = (if self.has_wildcard { "" } else { self.example.get_line() }, self.cause_hash);
        list_wildcard_ids(line, self.id).map(move |(id, is_name)| Wildcard { key: id.0 ^ cause_hash, is_name })
    }

    /// Adds the occurrences of `other`. Its `example` is not used, apart from its file.
    pub(crate) fn add_counts(&mut self, other: &Self, file: Option<&str>) {
        self.count += other.count;
        self.line_count += other.line_count;
        self.has_other_files |= other.has_other_files || self.example.file.as_deref() != file;
    }
}

/// For keys that are hashes already.
#[derive(Default)]
struct IdentityHasher(u64);

impl Hasher for IdentityHasher {
    fn finish(&self) -> u64 {
        self.0
    }

    fn write(&mut self, bytes: &[u8]) {
        self.0 = bytes.iter().fold(self.0, |hash, byte| hash.rotate_left(8) ^ u64::from(*byte));
    }

    fn write_u64(&mut self, key: u64) {
        self.0 = key;
    }
}

type KeyMap<V> = HashMap<u64, V, BuildHasherDefault<IdentityHasher>>;

/// When it is full, it evicts the least severe rows. Their lines are then in no row, and counts are lower bounds.
#[derive(Clone, Debug)]
pub(crate) struct TemplateGrouper {
    max_rows: usize,
    /// In the order of their first occurrences.
    rows: Vec<TemplateRow>,
    indices: KeyMap<usize>,
    example_bytes: usize,
    has_wildcards: bool,
    /// The highest severity of an evicted row.
    evicted_severity: Option<Severity>,
    rejected_count: u64,
}

impl Default for TemplateGrouper {
    fn default() -> Self {
        Self::new(DEFAULT_MAX_ROWS)
    }
}

impl TemplateGrouper {
    /// Uses less than 1 kB for each of `max_rows`. At least half of them are kept by an eviction.
    pub(crate) fn new(max_rows: usize) -> Self {
        Self {
            max_rows,
            rows: Vec::new(),
            indices: KeyMap::default(),
            example_bytes: 0,
            has_wildcards: false,
            evicted_severity: None,
            rejected_count: 0,
        }
    }

    /// Adds `count` lines that have the exact template of `line`.
    #[cfg(test)]
    pub(crate) fn push_line(&mut self, line: &str, count: u64) {
        let counts =
            TemplateRow { id: TemplateId::from_line(line), count, line_count: count, ..TemplateRow::default() };
        self.push_with(counts, line, None, || Example::from_line(line, 0..0));
    }

    /// Adds `counts`, whose template is that of `line`. `build_example` is called only for a new row. The row's severity
    /// is the higher of that of `line` and that of `counts`.
    pub(crate) fn push_with(
        &mut self,
        counts: TemplateRow,
        line: &str,
        file: Option<&str>,
        build_example: impl FnOnce() -> Example,
    ) {
        if let Some(index) = self.find_row(&counts, line) {
            return self.rows[index].add_counts(&counts, file);
        }
        let severity = counts.severity.max(get_severity(line));
        if self.admit_row(severity, counts.count) {
            self.insert_row(TemplateRow { severity, example: build_example(), ..counts });
        }
    }

    pub(crate) fn push_row(&mut self, row: TemplateRow) {
        if let Some(index) = self.find_row(&row, row.example.get_line()) {
            self.rows[index].add_counts(&row, row.example.file.as_deref());
        } else if self.admit_row(row.severity, row.count) {
            self.insert_row(row);
        }
    }

    pub(crate) fn append(&mut self, later: Self) {
        later.rows.into_iter().for_each(|row| self.push_row(row));
        self.evicted_severity = self.evicted_severity.max(later.evicted_severity.map(|_| Severity::Info));
    }

    /// The rows as they are: only an eviction has merged wildcards.
    pub(crate) fn iter_rows(&self) -> impl Iterator<Item = &TemplateRow> {
        self.rows.iter()
    }

    /// As [`Self::iter_rows`].
    pub(crate) fn into_unmerged_rows(self) -> Vec<TemplateRow> {
        self.rows
    }

    /// The rows, with wildcards merged, in the order of their first occurrences.
    pub(crate) fn into_rows(mut self) -> Vec<TemplateRow> {
        self.merge_wildcards(|_| MIN_WILDCARD_VALUES);
        self.rows
    }

    /// As [`Self::into_rows`], with [`Wildcard::get_strict_min_values`].
    pub(crate) fn into_strict_rows(mut self) -> Vec<TemplateRow> {
        self.merge_wildcards(Wildcard::get_strict_min_values);
        self.rows
    }

    /// The most important of [`Self::into_rows`]: at most `max_rows`, whose examples have at most `max_bytes`.
    pub(crate) fn into_top_rows(mut self, max_rows: usize, max_bytes: usize) -> Vec<TemplateRow> {
        self.merge_wildcards(|_| MIN_WILDCARD_VALUES);
        self.evict_rows(max_rows, max_bytes);
        self.rows
    }

    fn find_row(&self, row: &TemplateRow, line: &str) -> Option<usize> {
        let find_wildcard_row =
            || list_wildcard_ids(line, row.id).find_map(|(id, _)| self.indices.get(&(id.0 ^ row.cause_hash)));
        let can_merge = self.has_wildcards && !row.has_wildcard;
        self.indices.get(&row.get_key()).or_else(|| can_merge.then(find_wildcard_row)?).copied()
    }

    fn admit_row(&mut self, severity: Severity, count: u64) -> bool {
        let is_saturated = self.evicted_severity >= Some(severity) && self.rows.len() >= self.max_rows / 2;
        self.rejected_count += u64::from(is_saturated);
        !is_saturated || count > 1 || self.rejected_count.is_multiple_of(SAMPLING_INTERVAL)
    }

    fn insert_row(&mut self, row: TemplateRow) {
        self.example_bytes += row.example.count_bytes();
        self.has_wildcards |= row.has_wildcard;
        self.indices.insert(row.get_key(), self.rows.len());
        self.rows.push(row);
        if self.rows.len() > self.max_rows || self.example_bytes > self.max_rows * BYTES_PER_ROW {
            self.merge_wildcards(Wildcard::get_strict_min_values);
            if self.rows.len() > self.max_rows / 2 || self.example_bytes > self.max_rows / 2 * BYTES_PER_ROW {
                self.merge_wildcards(|_| MIN_WILDCARD_VALUES);
            }
            self.evict_rows(self.max_rows / 2, self.max_rows / 2 * BYTES_PER_ROW);
        }
    }

    fn merge_wildcards(&mut self, get_min_values: fn(Wildcard) -> usize) {
        let wildcards: Vec<Vec<_>> = self.rows.iter().map(|row| row.list_wildcards().collect()).collect();
        let mut value_counts = KeyMap::<usize>::default();
        wildcards.iter().flatten().for_each(|wildcard| *value_counts.entry(wildcard.key).or_default() += 1);
        value_counts.extend(self.rows.iter().filter(|row| row.has_wildcard).map(|row| (row.get_key(), usize::MAX)));
        let rows = mem::take(&mut self.rows).into_iter().zip(wildcards).map(|(row, wildcards)| {
            let has_enough_values = |wildcard: &Wildcard| value_counts[&wildcard.key] >= get_min_values(*wildcard);
            let keys = wildcards.into_iter().filter(has_enough_values).map(|wildcard| wildcard.key);
            match keys.max_by_key(|key| value_counts[key]) {
                Some(key) => TemplateRow { id: TemplateId(key ^ row.cause_hash), has_wildcard: true, ..row },
                None => row,
            }
        });
        self.set_rows(rows);
    }

    /// Keeps the most severe rows, and of those the repeated and the earliest, within `max_rows` and `max_bytes`.
    fn evict_rows(&mut self, max_rows: usize, max_bytes: usize) {
        let mut ranked: Vec<_> = self.rows.iter().collect();
        ranked.sort_by_key(|row| Reverse((row.severity, row.count > 1)));
        let (mut kept_keys, mut kept_bytes) = (HashSet::new(), 0);
        for row in ranked {
            if kept_keys.len() < max_rows && kept_bytes + row.example.count_bytes() <= max_bytes {
                kept_bytes += row.example.count_bytes();
                kept_keys.insert(row.get_key());
            } else {
                self.evicted_severity = self.evicted_severity.max(Some(row.severity));
            }
        }
        let rows = mem::take(&mut self.rows);
        self.set_rows(rows.into_iter().filter(|row| kept_keys.contains(&row.get_key())));
    }

    /// Fills the empty `rows`. Rows with one key become one.
    fn set_rows(&mut self, rows: impl Iterator<Item = TemplateRow>) {
        self.indices.clear();
        (self.example_bytes, self.has_wildcards) = (0, false);
        for row in rows {
            let index = *self.indices.entry(row.get_key()).or_insert(self.rows.len());
            if let Some(first) = self.rows.get_mut(index) {
                first.add_counts(&row, row.example.file.as_deref());
            } else {
                self.example_bytes += row.example.count_bytes();
                self.has_wildcards |= row.has_wildcard;
                self.rows.push(row);
            }
        }
    }
}
