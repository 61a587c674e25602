//! Applies a `match` object to lines.

use std::ops::Range;

use serde_json::{Map, Value};

use super::error::ConditionError;
use super::field::Field;
use super::key_search::KeySearch;
use super::line_fields::{LineItem, parse_items, select_fields};
use super::predicate::Condition;
use super::validate::validate_conditions;
use crate::json::Path;
use crate::text::regex::{CapturePattern, Captures, StepLimit};

/// Marks a truncated end of a long line's window.
const SENTINEL: char = '\0';

#[derive(Debug)]
pub(crate) struct LineConditions {
    /// Never empty, and ordered by [`Condition::get_rank`].
    entries: Vec<Entry>,
    /// Set if a path names a group.
    captures: Option<CapturePattern>,
    group_names: Vec<String>,
    has_pattern: bool,
}

#[derive(Debug)]
struct Entry {
    condition: Condition,
    /// The indexes of the groups that the path names. If there are any, the line's own fields are not read.
    groups: Vec<usize>,
    key_search: Option<KeySearch>,
}

impl LineConditions {
    /// `pattern` is the source of the filter's pattern. `None` if `object` is missing or empty.
    pub(crate) fn compile(
        object: Option<&Map<String, Value>>,
        pattern: Option<&str>,
        ignore_case: bool,
    ) -> Result<Option<Self>, ConditionError> {
        let Some(object) = object.filter(|object| !object.is_empty()) else { return Ok(None) };
        let mut conditions = validate_conditions(object, ignore_case)?;
        conditions.sort_by_key(Condition::get_rank);
        let captures = pattern.map_or(Ok(None), |source| CapturePattern::compile(source, ignore_case));
        let captures = captures.map_err(ConditionError::Captures)?;
        let group_names = captures.as_ref().map_or_default(|captures| captures.get_names().to_vec());
        let create_entry = |condition: Condition| {
            let path = condition.get_path();
            let is_named = |name| Path::iter_readings(path).any(|path| path.strip_key(name).is_some_and(Path::is_end));
            let groups = (0..group_names.len()).filter(|&index| is_named(&group_names[index])).collect();
            Entry { groups, key_search: KeySearch::new(path), condition }
        };
        let entries = Vec::from_iter(conditions.into_iter().map(create_entry));
        let captures = captures.filter(|_| entries.iter().any(|entry| !entry.groups.is_empty()));
        Ok(Some(Self { entries, captures, group_names, has_pattern: pattern.is_some() }))
    }

    /// An offset in the first of the complete `lines` that may pass.
    pub(crate) fn find_candidate(&self, lines: &str) -> Option<usize> {
        let is_required = |entry: &&Entry| entry.groups.is_empty() && !entry.condition.requires_absence();
        let mut line_start = 0;
        // Each search skips to its next candidate line, until all of them agree on one.
        loop {
            let previous_start = line_start;
            for Entry { condition, key_search, .. } in self.entries.iter().filter(is_required) {
                let (Some(search), rest) = (key_search, &lines[line_start..]) else { continue };
                let skipped = &rest.as_bytes()[..search.find_candidate(rest, condition)?];
                line_start += memchr::memrchr(b'\n', skipped).map_or(0, |newline| newline + 1);
            }
            if line_start == previous_start {
                return Some(line_start);
            }
        }
    }

    /// The range to report if `line` passes: the pattern's match if there is a pattern, and otherwise a tested value.
    /// `matched` is the pattern's first match.
    pub(crate) fn find(&self, line: &str, matched: Option<Range<usize>>) -> Result<Option<Range<usize>>, StepLimit> {
        let mut field_entries = self.entries.iter().filter(|entry| entry.groups.is_empty()).peekable();
        let mut value_range = 0..0;
        if field_entries.peek().is_some() {
            let Some(range) = self.test_fields(line, field_entries)? else { return Ok(None) };
            value_range = range;
        }
        let Some(pattern) = &self.captures else { return Ok(matched.or(Some(value_range))) };
        for captures in pattern.find_all(line)? {
            if self.test_groups(line, &captures)? {
                return Ok(Some(captures.matched));
            }
        }
        Ok(None)
    }

    pub(super) fn iter_conditions(&self) -> impl Iterator<Item = &Condition> {
        self.entries.iter().map(|entry| &entry.condition)
    }

    pub(super) fn get_group_names(&self) -> &[String] {
        &self.group_names
    }

    /// The values of each condition in `line`, whose own fields are `items`.
    pub(super) fn list_fields<'a>(
        &self,
        line: &'a str,
        items: &[LineItem<'a>],
    ) -> Result<Vec<Vec<Field<'a>>>, StepLimit> {
        let all = self.captures.as_ref().map_or(Ok(Vec::new()), |pattern| pattern.find_all(line))?;
        let select = |entry: &Entry| {
            let mut fields = Vec::from_iter(all.iter().flat_map(|captures| entry.iter_groups(line, captures)));
            if entry.groups.is_empty() {
                select_fields(items, entry.condition.get_path(), &mut fields);
            }
            fields
        };
        Ok(self.entries.iter().map(select).collect())
    }

    /// The range of the first accepted value, if all of `entries` hold.
    ///
    /// A window has only part of its line, so there a path that has no value is ignored, provided that another holds.
    fn test_fields<'e>(
        &self,
        line: &str,
        entries: impl Iterator<Item = &'e Entry>,
    ) -> Result<Option<Range<usize>>, StepLimit> {
        let is_continuation = line.starts_with(SENTINEL);
        let is_window = is_continuation || line.ends_with(SENTINEL);
        let items = if is_continuation { Vec::new() } else { parse_items(line) };
        let (mut fields, mut first_value) = (Vec::new(), None);
        for Entry { condition, key_search, .. } in entries {
            match key_search {
                Some(search) if is_continuation => fields = search.list_fields(line),
                _ => select_fields(&items, condition.get_path(), &mut fields),
            }
            if fields.is_empty() && (is_window || condition.requires_absence()) {
                let is_unfinished = |item: &LineItem| matches!(item, LineItem::Object(object) if !object.is_complete());
                if !is_window && items.last().is_some_and(is_unfinished) {
                    return Ok(None);
                }
                continue;
            }
            let accepted =
                if condition.requires_absence() { None } else { condition.find_accepted(fields.drain(..))? };
            let Some(accepted) = accepted else { return Ok(None) };
            first_value.get_or_insert(accepted.as_str());
        }
        // `exists: false` alone does not select text that has no fields.
        let is_record = !is_window && (self.has_pattern || !items.is_empty());
        Ok(first_value.map(|value| get_range(line, value)).or(is_record.then_some(0..0)))
    }

    fn test_groups(&self, line: &str, captures: &Captures) -> Result<bool, StepLimit> {
        for entry in self.entries.iter().filter(|entry| !entry.groups.is_empty()) {
            let mut fields = entry.iter_groups(line, captures);
            let is_satisfied = match entry.condition.requires_absence() {
                true => fields.next().is_none(),
                false => entry.condition.find_accepted(fields)?.is_some(),
            };
            if !is_satisfied {
                return Ok(false);
            }
        }
        Ok(true)
    }
}

impl Entry {
    fn iter_groups<'a>(&self, line: &'a str, captures: &Captures) -> impl Iterator<Item = Field<'a>> {
        self.groups.iter().filter_map(move |&group| Some(Field::Text(&line[captures.groups[group].clone()?])))
    }
}

/// `part` must be a slice of `line`.
fn get_range(line: &str, part: &str) -> Range<usize> {
    let start = part.as_ptr().addr() - line.as_ptr().addr();
    start..start + part.len()
}
