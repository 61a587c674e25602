//! The text that is being written in the cursor's row, and the cursor's column.

use std::iter::repeat_n;

use unicode_width::UnicodeWidthChar;

/// The maximum number of spaces that a cursor movement inserts.
const MAX_PADDING: usize = 256;

/// Writing replaces the rest of a row, because a program that redraws also erases or pads what it does not cover.
#[derive(Default)]
pub(super) struct Cursor {
    /// The row's text up to the cursor, from the first write until the cursor moves back or leaves the row.
    pub draft: Option<String>,
    /// `draft` has changed since it was last committed to its row.
    pub is_dirty: bool,
    /// The raw offset of the line in which `draft` started.
    pub offset: u64,
    /// `None` directly after `draft`.
    column: Option<usize>,
}

impl Cursor {
    pub(super) fn get_column(&self) -> usize {
        self.column.unwrap_or_else(|| self.draft.as_deref().map_or(0, measure_width))
    }

    /// Whether `column` is at or after the end of a draft, so that moving there overwrites nothing.
    pub(super) fn is_past_draft(&self, column: usize) -> bool {
        column > 0 && self.draft.as_deref().is_some_and(|draft| column >= measure_width(draft))
    }

    pub(super) fn set_column(&mut self, column: usize) {
        self.column = Some(column);
    }

    /// `row_text` is the present text of the cursor's row, and `offset` the raw offset of the current line.
    pub(super) fn write(&mut self, text: &str, row_text: &str, offset: u64) {
        let column = self.column.take().unwrap_or(0);
        let draft = self.draft.get_or_insert_with(|| {
            self.offset = offset;
            slice_to_column(row_text, column).into()
        });
        if column > 0 {
            draft.extend(repeat_n(' ', column.saturating_sub(measure_width(draft)).min(MAX_PADDING)));
        }
        draft.push_str(text);
        self.is_dirty = true;
    }
}

fn slice_to_column(text: &str, column: usize) -> &str {
    let mut width = 0;
    let is_past_column = |character| {
        width += get_char_width(character);
        width > column
    };
    &text[..text.find(is_past_column).unwrap_or(text.len())]
}

fn measure_width(text: &str) -> usize {
    text.chars().map(get_char_width).sum()
}

fn get_char_width(character: char) -> usize {
    character.width().unwrap_or(1)
}
