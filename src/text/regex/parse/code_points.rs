//! Sets of whole characters, which `\p{…}` and `\u{…}` denote, and their translation to UTF-16 code units.

use std::collections::BTreeMap;

use regex_syntax::hir::{Class, ClassUnicode, ClassUnicodeRange, HirKind};

use super::cursor::Cursor;
use crate::text::regex::ast::Node;
use crate::text::regex::char_set::CharSet;
use crate::text::regex::error::{ParseResult, PatternError};

const FIRST_ASTRAL: u32 = 0x1_0000;
const FIRST_HIGH_SURROGATE: u16 = 0xD800;
const FIRST_LOW_SURROGATE: u16 = 0xDC00;
const LAST_SURROGATE: u16 = 0xDFFF;
/// Each surrogate holds ten bits of an astral character.
const SURROGATE_RANGE: u32 = 1 << 10;

/// The members of a class: code units, and the astral characters that were written as such.
#[derive(Default)]
pub(super) struct CodePointSet {
    units: Vec<(u16, u16)>,
    astral: Vec<ClassUnicodeRange>,
    /// Its complement has whole astral characters, and no lone surrogates.
    pub has_code_points: bool,
}

impl CodePointSet {
    pub(super) fn add_range(&mut self, first: u32, last: u32) {
        self.units.extend(u16::try_from(first).ok().map(|first| (first, last.try_into().unwrap_or(u16::MAX))));
        if let (Some(first), Some(last @ '\u{10000}'..)) =
            (char::from_u32(first.max(FIRST_ASTRAL)), char::from_u32(last))
        {
            self.astral.push(ClassUnicodeRange::new(first, last));
            self.has_code_points = true;
        }
    }

    pub(super) fn into_node(self, is_negated: bool, ignore_case: bool) -> Node {
        let mut units = CharSet::new(self.units).with_case_flag(ignore_case);
        let mut astral = ClassUnicode::new(self.astral);
        if is_negated && self.has_code_points {
            // A member such as `\S` has every surrogate, and so every astral character.
            let last_excluded = if units.contains(FIRST_HIGH_SURROGATE) { char::MAX } else { '\u{FFFF}' };
            astral.push(ClassUnicodeRange::new('\0', last_excluded));
            astral.negate();
            units = CharSet::new([units.as_ranges(), &[(FIRST_HIGH_SURROGATE, LAST_SURROGATE)]].concat());
        }
        let units = if is_negated { units.to_complement() } else { units };
        let mut alternatives = to_surrogate_pairs(&astral);
        if alternatives.is_empty() || !units.as_ranges().is_empty() {
            alternatives.push(Node::Unit(units));
        }
        <[Node; 1]>::try_from(alternatives).map_or_else(Node::Alternatives, |[node]| node)
    }
}

/// One sequence of a high and a low surrogate for each distinct set of low surrogates.
fn to_surrogate_pairs(astral: &ClassUnicode) -> Vec<Node> {
    let mut lows_by_high = BTreeMap::<u16, Vec<(u16, u16)>>::new();
    for range in astral.ranges() {
        let [first, last] = [range.start(), range.end()].map(|end| u32::from(end) - FIRST_ASTRAL);
        for block in first / SURROGATE_RANGE..=last / SURROGATE_RANGE {
            let start = block * SURROGATE_RANGE;
            let to_low = |index: u32| FIRST_LOW_SURROGATE + index.saturating_sub(start).min(SURROGATE_RANGE - 1) as u16;
            lows_by_high.entry(FIRST_HIGH_SURROGATE + block as u16).or_default().push((to_low(first), to_low(last)));
        }
    }
    let mut highs_by_lows = BTreeMap::<_, Vec<_>>::new();
    lows_by_high.into_iter().for_each(|(high, lows)| highs_by_lows.entry(lows).or_default().push((high, high)));
    let to_pair = |(lows, highs)| Node::Sequence([highs, lows].map(|ranges| Node::Unit(CharSet::new(ranges))).into());
    highs_by_lows.into_iter().map(to_pair).collect()
}

/// Parses the text after a backslash, if it is `u{…}` or `U` with eight digits.
pub(super) fn parse_code_point(cursor: &mut Cursor) -> ParseResult<Option<u32>> {
    let value = if cursor.consume("u{") {
        cursor.parse_number(16).filter(|_| cursor.consume("}"))
    } else if let Some(high) = cursor.parse_hex("U", 4) {
        cursor.parse_hex("", 4).map(|low| u32::from(high) << 16 | u32::from(low))
    } else {
        return Ok(None);
    };
    value.filter(|value| *value <= char::MAX.into()).map(Some).ok_or(PatternError::InvalidCodePoint)
}

/// Parses a literal astral character.
pub(super) fn parse_surrogate_pair(cursor: &mut Cursor) -> Option<u32> {
    cursor.try_parse(|cursor| {
        let character = char::decode_utf16([cursor.take()?, cursor.take()?]).next()?.ok()?;
        Some(u32::from(character)).filter(|value| *value >= FIRST_ASTRAL)
    })
}

/// Parses the text after a backslash, if it is a Unicode property such as `p{Script=Han}`, `P{L}` or `pL`.
pub(super) fn parse_property(cursor: &mut Cursor) -> ParseResult<Option<Vec<(u32, u32)>>> {
    let Some(letter) = cursor.take_if(|letter| matches!(letter, 'p' | 'P')) else { return Ok(None) };
    let name: String = match cursor.consume("{") {
        true => std::iter::from_fn(|| cursor.take_if(|_| true).filter(|next| *next != '}')).collect(),
        false => cursor.take_if(|_| true).into_iter().collect(),
    };
    // PCRE negates with `\p{^L}`.
    let letter = if (letter == 'P') != name.starts_with('^') { 'P' } else { 'p' };
    let hir = regex_syntax::parse(&format!("\\{letter}{{{}}}", name.trim_prefix('^')));
    match hir.as_ref().map(|hir| hir.kind()) {
        Ok(HirKind::Class(Class::Unicode(class))) => {
            Ok(Some(class.iter().map(|range| (range.start().into(), range.end().into())).collect()))
        }
        _ => Err(PatternError::UnknownProperty(name)),
    }
}
