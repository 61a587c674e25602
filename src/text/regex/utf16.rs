//! A line in JavaScript's representation: one `char` for each UTF-16 code unit.
//!
//! Only astral characters are rewritten. Each becomes two placeholders for its surrogates, which are not valid `char`s.
//! The placeholders are astral themselves, so they cannot collide with a character that remains in the line.

use std::borrow::Cow;
use std::ops::Range;

const PLACEHOLDER_OFFSET: u32 = 0x10_0000;
const ASTRAL_BYTES: usize = 4;
const FIRST_ASTRAL_LEAD: u8 = 0xF0;

pub(super) fn unit_to_char(unit: u16) -> char {
    let unit = u32::from(unit);
    char::from_u32(unit).or(char::from_u32(PLACEHOLDER_OFFSET + unit)).unwrap_or(char::MAX)
}

pub(super) fn char_to_unit(character: char) -> u16 {
    // The cast discards `PLACEHOLDER_OFFSET`.
    character as u16
}

pub(super) struct Utf16Haystack<'a>(Cow<'a, str>);

impl<'a> Utf16Haystack<'a> {
    pub(super) fn new(line: &'a str) -> Self {
        if line.bytes().fold(0, u8::max) < FIRST_ASTRAL_LEAD {
            Self(Cow::Borrowed(line))
        } else {
            Self(line.encode_utf16().map(unit_to_char).collect())
        }
    }

    pub(super) fn as_str(&self) -> &str {
        &self.0
    }

    /// The bytes of the original line that `range` covers, widened to whole characters.
    pub(super) fn to_line_range(&self, range: Range<usize>) -> Range<usize> {
        let Cow::Owned(text) = &self.0 else { return range };
        let count_placeholders = |end| text.bytes().take(end).filter(|&byte| byte >= FIRST_ASTRAL_LEAD).count();
        let start = range.start - count_placeholders(range.start).div_ceil(2) * ASTRAL_BYTES;
        let end = range.end - count_placeholders(range.end) / 2 * ASTRAL_BYTES;
        start..end
    }
}
