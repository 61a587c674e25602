//! The lines and warnings that a scanner reports, and the splitting of text into lines.

use std::ops::Range;

use xxhash_rust::xxh3::xxh3_64;

/// Why a line is reported.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) enum LineRole {
    #[default]
    Match,
    /// Near a line of another role, or in its record.
    Context,
    Until,
}

/// A line that passed the filter, or a context line. It is not blank, and has no control character except tabs.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub(crate) struct Line<'a> {
    pub text: &'a str,
    /// The bytes of `text` that the pattern matched first; `0..0` with no pattern.
    pub matched: Range<usize>,
    /// The line's newline has not been read yet.
    pub is_partial: bool,
    /// `text` is a window of a long line that starts before it.
    pub is_truncated_start: bool,
    /// `text` is a window of a long line that continues after it.
    pub is_truncated_end: bool,
    pub role: LineRole,
    /// This is a later state of a reported line, whose text has this [`hash_line`].
    pub replaced_hash: Option<u64>,
    /// The number of earlier frames of this line that matched the pattern and are not reported.
    pub replaced_count: u64,
    /// The line is in the same record, such as a stack trace, as the line that was reported before it.
    pub is_continuation: bool,
}

impl<'a> Line<'a> {
    pub(crate) fn new(text: &'a str, matched: Range<usize>) -> Self {
        Self { text, matched, ..Self::default() }
    }
}

pub(crate) fn hash_line(text: &str) -> u64 {
    xxh3_64(text.as_bytes())
}

/// A reason why a match may have been missed.
#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) enum ScanWarning {
    /// Bytes that are invalid in `encoding` were replaced. Reported once per scanner.
    Undecodable { encoding: &'static str },
    /// Lines in `found` follow text in `expected`, and were decoded as `found`. Reported once per scanner.
    MixedEncodings { expected: &'static str, found: &'static str },
    /// Binary data was skipped. Reported once per scanner.
    Binary,
    /// A pattern reached the step limit on one line. If the pattern was `exclude`, the line is not excluded.
    StepLimit,
    /// Step limits left `lines` more lines unsearched. Follows a `StepLimit`.
    Unsearched { lines: u64 },
}

/// Receives a scanner's results.
pub(crate) trait LineSink {
    fn push_line(&mut self, line: Line<'_>);
    fn push_warning(&mut self, warning: ScanWarning);

    /// Receives every complete line, reported or not, once, in blocks. Each line ends in LF or CRLF, and may be blank.
    /// A line over 256 KiB arrives as several lines. A redrawn row arrives in the states in which it was left.
    fn push_text(&mut self, _lines: &str) {}
}

/// The non-blank parts of `line` between carriage returns, in reverse order.
pub(super) fn rsplit_segments(line: &str) -> impl Iterator<Item = &str> {
    rsplit_ascii(line, b'\r').filter(|segment| !is_blank(segment))
}

/// Equivalent to `text.rsplit(separator)` for an ASCII `separator`, and several times faster.
pub(super) fn rsplit_ascii(text: &str, separator: u8) -> impl Iterator<Item = &str> {
    let mut end = text.len();
    let starts = memchr::memrchr_iter(separator, text.as_bytes()).map(|offset| offset + 1).chain([0]);
    starts.map(move |start| &text[start..std::mem::replace(&mut end, start.saturating_sub(1))])
}

pub(super) fn is_blank(text: &str) -> bool {
    text.trim_ascii_start().is_empty()
}
