//! One line of a batch.

use std::ops::Range;

use crate::text::record::shorten_line;
use crate::text::template::TemplateId;
use crate::text::{self, Line, LineRole};

/// The bytes that a notice adds to each line: a newline and the quote prefix.
pub(crate) const LINE_OVERHEAD: usize = 1 + text::QUOTE_PREFIX.len();

/// A line and its consecutive repeats.
#[derive(Clone, Debug, Default)]
pub(crate) struct BatchEntry {
    /// The line's file, for a glob.
    pub file: Option<String>,
    pub text: String,
    pub matched: Range<usize>,
    pub repeat_count: u64,
    pub is_partial: bool,
    /// The [`text::hash_line`] of an earlier state of this line, which an earlier batch may have.
    pub replaced_hash: Option<u64>,
    pub role: LineRole,
    pub is_continuation: bool,
    /// The template of the whole line, if `text` is only a part of it.
    pub template_id: Option<TemplateId>,
}

impl BatchEntry {
    /// Reuses the allocation of `buffer`.
    pub(super) fn from_line(line: &Line<'_>, file: Option<&str>, max_bytes: usize, mut buffer: String) -> Self {
        buffer.clear();
        let (matched, is_shortened) = write_shortened_line(line, max_bytes, &mut buffer);
        Self {
            file: file.map(Into::into),
            text: buffer,
            matched,
            repeat_count: 1,
            is_partial: line.is_partial,
            replaced_hash: None,
            role: line.role,
            is_continuation: line.is_continuation,
            template_id: is_shortened.then(|| TemplateId::from_line(line.text)),
        }
    }

    pub(super) fn byte_size(&self) -> usize {
        self.text.len() + LINE_OVERHEAD + self.file.as_ref().map_or(0, String::len)
    }

    pub(super) fn get_template_id(&self) -> TemplateId {
        self.template_id.unwrap_or_else(|| TemplateId::from_line(&self.text))
    }

    pub(crate) fn truncate_text(&self, max_bytes: usize) -> String {
        self.shorten(max_bytes).0
    }

    /// `text` in at most `max_bytes`, and the range of the match in it.
    pub(super) fn shorten(&self, max_bytes: usize) -> (String, Range<usize>) {
        let mut text = String::new();
        let (matched, _) = write_shortened_line(&Line::new(&self.text, self.matched.clone()), max_bytes, &mut text);
        (text, matched)
    }
}

/// Fills the empty `buffer`. Returns the range of the match in it, and whether it differs from `line`.
fn write_shortened_line(line: &Line<'_>, max_bytes: usize, buffer: &mut String) -> (Range<usize>, bool) {
    buffer.push_str(&shorten_line(line, max_bytes));
    if buffer == line.text {
        return (line.matched.clone(), false);
    }
    let found = &line.text[line.matched.clone()];
    (buffer.find(found).map_or(0..0, |start| start..start + found.len()), true)
}
