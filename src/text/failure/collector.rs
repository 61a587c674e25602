//! Reads all of a command's output, in bounded memory and with bounded work per byte.

use std::collections::HashSet;
use std::ops::Range;

use memchr::{memchr, memchr_iter, memrchr};

use super::classify::{CI_ERROR_MARKER, CLEANUP_HEADER, STEP_HEADER, classify_line, strip_ci_prefix};
use super::evidence::{EvidenceSet, Excerpt};
use super::keyword::{KeywordSizes, find_keyword};
use super::rank::{Tail, rank_lines};
use super::report::FailureReport;

/// Output is searched when this much is buffered, so a short command costs nothing unless it fails.
const BLOCK_BYTES: usize = 128 << 10;
const TAIL_BYTES: usize = 32 << 10;
const BYTES_BEFORE: usize = 2 << 10;
const BYTES_AFTER: usize = 4 << 10;
/// The rest of a longer line is ignored.
const MAX_LINE_BYTES: usize = 2 << 10;
const MAX_FAILED_STEPS: usize = 3;
/// This many lines can be classified at once, and then one for each `BYTES_PER_CLASSIFICATION` of output.
const BURST_LINES: u64 = 40_000;
const BYTES_PER_CLASSIFICATION: u64 = 8 << 10;
const MAX_SHAPES: usize = 1 << 14;

const STEP_HEADER_END: &str = "##[endgroup]";

#[derive(Clone, Debug, Default)]
pub(crate) struct FailureCollector {
    /// The end of the output.
    buffer: Excerpt,
    /// The output before this offset has been searched.
    searched_offset: u64,
    line_count: u64,
    evidence: EvidenceSet,
    keyword_sizes: KeywordSizes,
    limiter: Limiter,
    step: Step,
    /// The ends of the first failed steps and of the latest.
    failed_tails: Vec<Tail>,
}

/// A step of a CI job. Other output is one step.
#[derive(Clone, Debug, Default)]
struct Step {
    header: Option<Excerpt>,
    /// Ends with the step's last CI error.
    failed_tail: Option<Excerpt>,
    /// Set if the step is post-job clean-up: what came before that.
    job_tail: Option<Excerpt>,
}

impl FailureCollector {
    /// `lines` are complete, sanitized and masked. Each ends in LF or CRLF, and may be blank.
    pub(crate) fn push_lines(&mut self, lines: &str) {
        let (mut start, mut copied_end) = (0, 0);
        for end in memchr_iter(b'\n', lines.as_bytes()) {
            self.line_count += u64::from(!lines.as_bytes()[start..end].iter().all(u8::is_ascii_whitespace));
            if end - start > MAX_LINE_BYTES {
                self.append_text(&lines[copied_end..lines.floor_char_boundary(start + MAX_LINE_BYTES)]);
                copied_end = end;
            } else if start - copied_end.min(start) >= BLOCK_BYTES {
                self.append_text(&lines[copied_end..start]);
                copied_end = start;
            }
            start = end + 1;
        }
        self.append_text(&lines[copied_end..]);
    }

    /// What a notice of at most `max_bytes` can use.
    pub(crate) fn to_report(&self, max_bytes: usize) -> FailureReport {
        let mut all = self.clone();
        all.search_buffer(all.buffer.text.len());
        let excerpt = all.step.job_tail.take().unwrap_or_else(|| all.get_tail(all.buffer.text.len()));
        let last_tail = Tail { header: all.step.header.clone(), excerpt };
        if all.step.failed_tail.is_some() {
            all.end_step();
        }
        let lines = rank_lines(&all.evidence.items, &all.failed_tails, &last_tail, max_bytes);
        FailureReport::new(lines, self.line_count, all.limiter.has_skipped, &all.keyword_sizes, max_bytes)
    }

    fn append_text(&mut self, text: &str) {
        self.buffer.text.push_str(text);
        let length = self.buffer.text.len();
        if length >= BLOCK_BYTES {
            self.search_buffer(self.find_line_start(length - 2 * BYTES_AFTER));
            let dropped_bytes = self.find_line_start(length - 2 * BYTES_AFTER - TAIL_BYTES);
            self.buffer.text.drain(..dropped_bytes);
            self.buffer.offset += dropped_bytes as u64;
        }
    }

    fn search_buffer(&mut self, end: usize) {
        loop {
            let start = (self.searched_offset - self.buffer.offset) as usize;
            let Some(index) = self.buffer.text.get(start..end).and_then(find_keyword) else { break };
            let range = self.find_line_start(start + index)..self.find_line_end(start + index);
            self.searched_offset = self.buffer.offset + range.end as u64;
            if self.limiter.admit_line(&self.buffer.text[range.clone()], self.searched_offset) {
                self.add_line(range);
            }
        }
        self.searched_offset = self.searched_offset.max(self.buffer.offset + end as u64);
    }

    fn add_line(&mut self, range: Range<usize>) {
        let line = &self.buffer.text[range.clone()];
        self.keyword_sizes.add_line(line);
        let text = strip_ci_prefix(line);
        if text == CLEANUP_HEADER {
            let job_tail = self.step.job_tail.take().unwrap_or_else(|| self.get_tail(range.start));
            self.end_step();
            self.step.job_tail = Some(job_tail);
        } else if text.starts_with(STEP_HEADER) {
            self.start_step(range);
        } else if let Some((kind, _)) = classify_line(text) {
            if text.starts_with(CI_ERROR_MARKER) {
                self.step.failed_tail = Some(self.get_tail(range.end));
            }
            let start = self.find_line_start(range.start.saturating_sub(BYTES_BEFORE));
            let end = self.find_line_end(range.end + BYTES_AFTER);
            let offset = self.buffer.offset + range.start as u64;
            self.evidence.add_line(kind, offset, text, || slice_excerpt(&self.buffer, start..end));
        }
    }

    /// The runner prints a step's script and settings after its header. A script can open a group with the same title.
    fn start_step(&mut self, header: Range<usize>) {
        let following = &self.buffer.text[header.end..self.find_line_end(header.end + BYTES_AFTER)];
        let settings_end = following.find(STEP_HEADER_END);
        let is_setting = |line| matches!(strip_ci_prefix(line).split(' ').next(), Some("shell:" | "with:" | "env:"));
        if following[..settings_end.unwrap_or(following.len())].lines().any(is_setting) {
            let script_end = settings_end.map_or(header.end, |end| self.find_line_end(header.end + end));
            self.searched_offset = self.buffer.offset + script_end as u64;
            self.end_step();
            self.step.header = Some(slice_excerpt(&self.buffer, header));
        }
    }

    fn end_step(&mut self) {
        let Step { header, failed_tail, .. } = std::mem::take(&mut self.step);
        self.evidence.end_step(failed_tail.is_some());
        if let Some(excerpt) = failed_tail {
            self.failed_tails.truncate(MAX_FAILED_STEPS - 1);
            self.failed_tails.push(Tail { header, excerpt });
        }
    }

    fn get_tail(&self, end: usize) -> Excerpt {
        slice_excerpt(&self.buffer, self.find_line_start(end.saturating_sub(TAIL_BYTES))..end)
    }

    fn find_line_start(&self, index: usize) -> usize {
        memrchr(b'\n', &self.buffer.text.as_bytes()[..index]).map_or(0, |newline| newline + 1)
    }

    fn find_line_end(&self, index: usize) -> usize {
        let bytes = self.buffer.text.as_bytes();
        bytes.get(index..).and_then(|rest| memchr(b'\n', rest)).map_or(bytes.len(), |newline| index + newline + 1)
    }
}

fn slice_excerpt(excerpt: &Excerpt, range: Range<usize>) -> Excerpt {
    Excerpt { offset: excerpt.offset + range.start as u64, text: excerpt.text[range].into() }
}

/// A token bucket for classification. Once it is half empty, only lines of a new shape get a token, so that a flood of
/// one message does not hide another.
#[derive(Clone, Debug, Default)]
struct Limiter {
    /// The bucket is full when the output reaches this offset.
    full_offset: u64,
    shapes: HashSet<u64>,
    last_shape: u64,
    has_skipped: bool,
}

impl Limiter {
    fn admit_line(&mut self, line: &str, offset: u64) -> bool {
        let spent_count = self.full_offset.saturating_sub(offset) / BYTES_PER_CLASSIFICATION;
        let is_admitted = spent_count < BURST_LINES / 2 || spent_count < BURST_LINES && self.add_shape(line);
        if is_admitted {
            self.full_offset = self.full_offset.max(offset) + BYTES_PER_CLASSIFICATION;
        }
        self.has_skipped |= !is_admitted;
        is_admitted
    }

    /// Returns whether the shape of `line` is new.
    fn add_shape(&mut self, line: &str) -> bool {
        if self.shapes.len() >= MAX_SHAPES {
            self.shapes.clear();
        }
        let shape = hash_shape(line);
        std::mem::replace(&mut self.last_shape, shape) != shape && self.shapes.insert(shape)
    }
}

/// A hash of the bytes of `line` that cannot be in a decimal or hexadecimal number, in any order, which vectorizes.
fn hash_shape(line: &str) -> u64 {
    let (mut sum, mut square_sum) = (0u32, 0u32);
    for byte in line.bytes() {
        let value = if byte > b'f' || byte.wrapping_sub(b'G') < 20 { u32::from(byte) } else { 0 };
        sum = sum.wrapping_add(value);
        square_sum = square_sum.wrapping_add(value * value);
    }
    u64::from(sum) << 32 | u64::from(square_sum)
}
