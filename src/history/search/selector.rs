//! Selects the rows of one block that match a query, and reads only the parts of the block that it needs.

use std::ops::Range;
use std::time::Instant;

use memchr::{memchr, memchr_iter, memrchr};

use crate::history::block::{BlockText, Runs};
use crate::history::query::{Query, SearchPattern};
use crate::history::segment::{Frame, SegmentReader};
use crate::history::template_index::{Column, TemplateIndex, TemplateMap};
use crate::text::Pattern;
use crate::text::template::TemplateId;

const MAX_CACHED_TEMPLATES: usize = 100_000;
const CANDIDATES_PER_DEADLINE_CHECK: u32 = 32;

pub(super) enum SelectError {
    Damaged,
    Interrupted,
}

/// A block whose parts are read on first use.
pub(super) struct LazyBlock<'a> {
    pub frame: &'a Frame,
    reader: &'a mut SegmentReader,
    index: &'a TemplateIndex,
    text: &'a mut BlockText,
    has_text: bool,
    runs: Option<Runs>,
}

impl<'a> LazyBlock<'a> {
    /// `text` is a reusable buffer.
    pub(super) fn new(
        frame: &'a Frame,
        reader: &'a mut SegmentReader,
        index: &'a TemplateIndex,
        text: &'a mut BlockText,
    ) -> Self {
        Self { frame, reader, index, text, has_text: false, runs: None }
    }

    pub(super) fn load_runs(&mut self) -> Result<&Runs, SelectError> {
        if self.runs.is_none() {
            self.runs = self.reader.read_runs(self.frame);
        }
        self.runs.as_ref().ok_or(SelectError::Damaged)
    }

    /// The templates of at least `rows`.
    pub(super) fn load_column(&mut self, rows: &[u32]) -> Result<Column, SelectError> {
        let header = self.frame.header;
        match self.index.get_column(&header) {
            Some(column) => Ok(column),
            None => Ok(Column::compute(self.load_text()?, header.line_count as usize, rows.iter().copied())),
        }
    }

    fn load_text(&mut self) -> Result<&BlockText, SelectError> {
        if !self.has_text {
            self.reader.read_text(self.frame, self.text).ok_or(SelectError::Damaged)?;
            self.has_text = true;
        }
        Ok(self.text)
    }
}

pub(super) struct Selector<'a> {
    query: &'a Query,
    pattern: Option<Pattern>,
    pub deadline: Option<Instant>,
    /// Whether the query's template, which may have a wildcard, matches each exact template.
    template_results: TemplateMap<bool>,
    pub step_limit_count: u64,
}

impl<'a> Selector<'a> {
    pub(super) fn new(query: &'a Query, deadline: Option<Instant>) -> Self {
        let pattern = query.pattern.as_ref().map(SearchPattern::compile);
        Self { query, pattern, deadline, template_results: TemplateMap::default(), step_limit_count: 0 }
    }

    pub(super) fn find_range(&self, line: &str) -> Range<usize> {
        self.pattern.as_ref().and_then(|pattern| pattern.find(line).ok()?).unwrap_or_default()
    }

    /// The matching rows, in ascending order.
    pub(super) fn select_rows(&mut self, block: &mut LazyBlock<'_>) -> Result<Vec<u32>, SelectError> {
        self.check_deadline()?;
        let (query, header) = (self.query, block.frame.header);
        let mut undecided_rows = Vec::new();
        let mut rows = match &self.pattern {
            Some(pattern) => self.find_pattern(pattern, block.load_text()?, &mut undecided_rows)?,
            None => (0..header.line_count as u32).collect(),
        };
        for rows in [&mut rows, &mut undecided_rows] {
            if !rows.is_empty() && !(query.includes_time(header.min_time) && query.includes_time(header.max_time)) {
                let included = block.load_runs()?.split_rows(rows).filter(|(time, _)| query.includes_time(*time));
                *rows = included.flat_map(|(_, rows)| rows).copied().collect();
            }
            if let Some(template) = query.template.filter(|_| !rows.is_empty()) {
                self.retain_template(template, block, rows)?;
            }
        }
        self.step_limit_count += undecided_rows.len() as u64;
        Ok(rows)
    }

    fn check_deadline(&self) -> Result<(), SelectError> {
        if self.deadline.is_some_and(|deadline| Instant::now() >= deadline) {
            return Err(SelectError::Interrupted);
        }
        Ok(())
    }

    fn find_pattern(
        &self,
        pattern: &Pattern,
        text: &BlockText,
        undecided_rows: &mut Vec<u32>,
    ) -> Result<Vec<u32>, SelectError> {
        let bytes = text.as_bytes();
        let (mut rows, mut row, mut position, mut candidate_count) = (Vec::new(), 0, 0, 0);
        while let Some(offset) = pattern.find_candidate(&bytes[position..]) {
            let (before, after) = bytes[position..].split_at(offset);
            let Some(end) = memchr(b'\n', after).map(|length| position + offset + length) else { break };
            let skipped_bytes = memrchr(b'\n', before).map_or(0, |newline| newline + 1);
            row += memchr_iter(b'\n', &before[..skipped_bytes]).count() as u32;
            match pattern.find(text.get_text(position + skipped_bytes..end)) {
                Ok(found) => rows.extend(found.map(|_| row)),
                Err(_) => undecided_rows.push(row),
            }
            (row, position, candidate_count) = (row + 1, end + 1, candidate_count + 1);
            if candidate_count % CANDIDATES_PER_DEADLINE_CHECK == 0 {
                self.check_deadline()?;
            }
        }
        Ok(rows)
    }

    fn retain_template(
        &mut self,
        template: TemplateId,
        block: &mut LazyBlock<'_>,
        rows: &mut Vec<u32>,
    ) -> Result<(), SelectError> {
        if self.template_results.len() > MAX_CACHED_TEMPLATES {
            self.template_results.clear();
        }
        let Column { ids, codes } = block.load_column(rows)?;
        let mut results: Vec<_> = ids.iter().map(|id| self.template_results.get(id).copied()).collect();
        if results.contains(&None) {
            for &row in rows.iter() {
                let code = codes[row as usize] as usize;
                if results[code].is_none() {
                    let is_match = template.matches_line(block.load_text()?.get_line(row));
                    self.template_results.insert(ids[code], is_match);
                    results[code] = Some(is_match);
                }
            }
        }
        if !results.contains(&Some(true)) {
            rows.clear();
        }
        // Without a branch, because the rows of a frequent template are unpredictable.
        let mut count = 0;
        for position in 0..rows.len() {
            let row = rows[position];
            rows[count] = row;
            count += usize::from(results[codes[row as usize] as usize] == Some(true));
        }
        rows.truncate(count);
        Ok(())
    }
}
