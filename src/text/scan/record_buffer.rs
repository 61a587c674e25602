//! The lines of one record that have yet to be reported. A record that is too long loses the middle of each section.

use std::collections::VecDeque;

/// How many of the first and of the last lines of a section are kept. A section is one exception with its frames.
pub(in crate::text) const MAX_SECTION_HEAD_LINES: usize = 100;
pub(in crate::text) const MAX_SECTION_TAIL_LINES: usize = 20;

/// After this many lines of a record, a section keeps only `SHORT_SECTION_LINES` at each end.
const MAX_FULL_LINES: usize = 300;
const SHORT_SECTION_LINES: usize = 4;

#[derive(Default)]
pub(super) struct RecordBuffer {
    /// Each line has its newline.
    text: String,
    /// The offset in `text` of the last unindented line.
    block_start: usize,
    /// The latest lines of a long section. They are kept only if something follows them.
    tail: VecDeque<String>,
    omitted_count: usize,
    section_line_count: usize,
    kept_count: usize,
}

impl RecordBuffer {
    pub(super) fn clear(&mut self) {
        self.text.clear();
        self.tail.clear();
        (self.block_start, self.omitted_count, self.section_line_count, self.kept_count) = (0, 0, 0, 0);
    }

    /// Drops the lines before the last unindented one.
    pub(super) fn keep_last_block(&mut self) {
        self.text.drain(..self.block_start);
        self.block_start = 0;
    }

    pub(super) fn start_section(&mut self) {
        self.keep_tail();
        self.section_line_count = 0;
    }

    pub(super) fn start_block(&mut self) {
        self.block_start = self.text.len();
    }

    pub(super) fn push_line(&mut self, line: &str) {
        let (max_head_lines, max_tail_lines) = if self.kept_count < MAX_FULL_LINES {
            (MAX_SECTION_HEAD_LINES, MAX_SECTION_TAIL_LINES)
        } else {
            (SHORT_SECTION_LINES, SHORT_SECTION_LINES)
        };
        self.section_line_count += 1;
        if self.section_line_count <= max_head_lines {
            self.kept_count += 1;
            return self.text.extend([line, "\n"]);
        }
        let is_full = self.tail.len() >= max_tail_lines;
        let mut slot = self.tail.pop_front_if(|_| is_full).unwrap_or_default();
        self.omitted_count += usize::from(is_full);
        line.clone_into(&mut slot);
        self.tail.push_back(slot);
    }

    /// Keeps the latest lines of a long section, after a line that counts the omitted ones.
    pub(super) fn keep_tail(&mut self) {
        if self.omitted_count > 0 {
            self.text += &format!("… {} lines omitted\n", std::mem::take(&mut self.omitted_count));
        }
        self.kept_count += self.tail.len();
        self.tail.drain(..).for_each(|line| self.text.extend([&line, "\n"]));
    }

    pub(super) fn drain_lines(&mut self, report: impl FnMut(&str)) {
        self.text.split_terminator('\n').for_each(report);
        self.text.clear();
        self.block_start = 0;
    }

    #[cfg(test)]
    pub(super) fn get_buffered_bytes(&self) -> usize {
        self.text.len() + self.tail.iter().map(String::len).sum::<usize>()
    }
}
