//! Backslash escapes and `[...]` classes.

use super::code_points::{CodePointSet, parse_code_point, parse_property, parse_surrogate_pair};
use super::cursor::Cursor;
use crate::text::regex::ast::Node;
use crate::text::regex::char_set::CharSet;
use crate::text::regex::error::{ParseResult, PatternError};

enum ClassItem {
    /// A code unit, or an astral code point.
    Single(u32),
    Set(CharSet),
    Property(Vec<(u32, u32)>),
}

impl ClassItem {
    fn add_to(self, members: &mut CodePointSet) {
        match self {
            Self::Single(value) => members.add_range(value, value),
            Self::Set(set) => {
                set.as_ranges().iter().for_each(|&(first, last)| members.add_range(first.into(), last.into()))
            }
            Self::Property(ranges) => {
                members.has_code_points = true;
                // A range of characters can span the surrogates, which are not characters.
                let parts =
                    ranges.into_iter().flat_map(|(first, last)| [(first, last.min(0xD7FF)), (first.max(0xE000), last)]);
                parts.filter(|(first, last)| first <= last).for_each(|(first, last)| members.add_range(first, last));
            }
        }
    }
}

pub(super) struct EscapeParser<'c, 'a> {
    pub cursor: &'c mut Cursor<'a>,
    pub ignore_case: bool,
    /// In a pattern with a named group, `\k` is not an identity escape.
    pub has_named_groups: bool,
    /// `\p` and `\u{` are not identity escapes, and an astral character in a class is one member.
    pub has_code_points: bool,
}

impl EscapeParser<'_, '_> {
    /// Parses the text after a backslash that is outside a class and does not start a backreference.
    pub(super) fn parse_escape(&mut self) -> ParseResult<Node> {
        let mut members = CodePointSet::default();
        match self.parse_escaped_item(|letter| letter.is_ascii_alphabetic())? {
            ClassItem::Set(set) => return Ok(Node::Unit(set)),
            item => item.add_to(&mut members),
        }
        Ok(members.into_node(false, self.ignore_case))
    }

    /// Parses the text after `[`.
    pub(super) fn parse_class(&mut self) -> ParseResult<Node> {
        let negated = self.cursor.consume("^");
        let mut members = CodePointSet::default();
        while !self.cursor.consume("]") {
            let first = self.parse_class_item()?;
            let hyphen = self.cursor.try_parse(|ahead| (ahead.consume("-") && ahead.peek() != Some(']')).then_some(()));
            if hyphen.is_none() {
                first.add_to(&mut members);
                continue;
            }
            match (first, self.parse_class_item()?) {
                (ClassItem::Single(first), ClassItem::Single(last)) if first <= last => members.add_range(first, last),
                (ClassItem::Single(_), ClassItem::Single(_)) => return Err(PatternError::RangeOutOfOrder),
                // `[\d-x]` is not a range: its hyphen is a literal.
                (first, last) => {
                    [first, ClassItem::Single('-'.into()), last].into_iter().for_each(|item| item.add_to(&mut members));
                }
            }
        }
        Ok(members.into_node(negated, self.ignore_case))
    }

    fn parse_class_item(&mut self) -> ParseResult<ClassItem> {
        if self.cursor.consume("\\b") {
            Ok(ClassItem::Single(0x08))
        } else if self.cursor.consume("\\") {
            self.parse_escaped_item(|letter| letter.is_ascii_alphanumeric() || letter == '_')
        } else {
            let astral = self.has_code_points.then(|| parse_surrogate_pair(self.cursor)).flatten();
            astral
                .or_else(|| self.cursor.take().map(u32::from))
                .map(ClassItem::Single)
                .ok_or(PatternError::UnclosedClass)
        }
    }

    fn parse_escaped_item(&mut self, is_control_letter: fn(char) -> bool) -> ParseResult<ClassItem> {
        Ok(if let Some(set) = self.parse_set_escape() {
            ClassItem::Set(set)
        } else if self.has_code_points
            && let Some(ranges) = parse_property(self.cursor)?
        {
            ClassItem::Property(ranges)
        } else if self.has_code_points
            && let Some(value) = parse_code_point(self.cursor)?
        {
            ClassItem::Single(value)
        } else {
            ClassItem::Single(self.parse_unit_escape(is_control_letter)?.into())
        })
    }

    fn parse_set_escape(&mut self) -> Option<CharSet> {
        let letter = self.cursor.take_if(|letter| "dDsSwW".contains(letter))?;
        let set = match letter.to_ascii_lowercase() {
            'd' => CharSet::digit(),
            's' => CharSet::space(),
            _ => CharSet::word(),
        };
        Some(if letter.is_ascii_uppercase() { set.to_complement() } else { set })
    }

    fn parse_unit_escape(&mut self, is_control_letter: fn(char) -> bool) -> ParseResult<u16> {
        let cursor = &mut *self.cursor;
        if cursor.peek() == Some('c') {
            let letter = cursor.try_parse(|cursor| cursor.take().and_then(|_| cursor.take_if(is_control_letter)));
            // Without a control letter the backslash is a literal, and the `c` is parsed next.
            return Ok(letter.map_or(b'\\'.into(), |letter| letter as u16 % 32));
        }
        if let Some(first) = cursor.parse_digit(8) {
            let max_extra = if first < 4 { 2 } else { 1 };
            let digits = (0..max_extra).map_while(|_| cursor.parse_digit(8));
            return Ok(digits.fold(first, |value, digit| value * 8 + digit) as u16);
        }
        if let Some(unit) = cursor.parse_hex("x", 2).or_else(|| cursor.parse_hex("u", 4)) {
            return Ok(unit);
        }
        let unit = cursor.take().ok_or(PatternError::TrailingBackslash)?;
        Ok(match u8::try_from(unit) {
            Ok(b't') => 0x09,
            Ok(b'n') => 0x0A,
            Ok(b'v') => 0x0B,
            Ok(b'f') => 0x0C,
            Ok(b'r') => 0x0D,
            Ok(b'k') if self.has_named_groups => return Err(PatternError::InvalidGroupName),
            _ => unit,
        })
    }
}
