//! Lowers the AST to a `Hir` that `regex-automata` can compile.
//!
//! Non-regular constructs are over-approximated: the result matches wherever the pattern does, and possibly elsewhere.

use regex_syntax::hir::{
    Capture, Class, ClassBytes, ClassBytesRange, ClassUnicode, ClassUnicodeRange, Hir, Look, Repetition,
};

use super::ast::{Assertion, Node, Quantifier};
use super::char_set::CharSet;
use super::utf16::unit_to_char;

const HIGH_SURROGATES: (u16, u16) = (0xD800, 0xDBFF);
const LOW_SURROGATES: (u16, u16) = (0xDC00, 0xDFFF);
/// In a block, a set with more surrogates than this is approximated as all surrogates.
const MAX_LISTED_SURROGATES: usize = 32;
/// The number of leaves that unrolling may add. An automaton's size and worst-case time per byte grow with it.
const MAX_UNROLLED_GROWTH: u32 = 256;

/// The kind of text that the `Hir` will search.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum HaystackKind {
    /// One line's [`Utf16Haystack`](super::utf16::Utf16Haystack).
    Line,
    /// Many lines of plain UTF-8, with their terminators.
    Block,
}

/// Whether lowering `pattern` for `HaystackKind::Line` needs no approximation.
pub(super) fn is_exact(pattern: &Node) -> bool {
    // An automaton over bytes would find a lone `\B` between the bytes of one character.
    let splits_characters = pattern.may_match_empty()
        && pattern.contains(|node| matches!(node, Node::Assertion(Assertion::NotWordBoundary)));
    !splits_characters
        && can_unroll(pattern)
        && !pattern.contains(|node| matches!(node, Node::Lookaround(..) | Node::Backreference { .. }))
}

pub(super) fn lower_to_hir(pattern: &Node, kind: HaystackKind) -> Hir {
    Translator { kind, keeps_bounds: can_unroll(pattern), groups: &[] }.lower_node(pattern)
}

/// Lowers `pattern` for `HaystackKind::Line`. Each of `groups` becomes a capture, numbered from 1.
pub(super) fn lower_with_captures(pattern: &Node, groups: &[usize]) -> Hir {
    Translator { kind: HaystackKind::Line, keeps_bounds: can_unroll(pattern), groups }.lower_node(pattern)
}

fn can_unroll(pattern: &Node) -> bool {
    let unrolled = pattern.get_unrolled_size(|bounds| bounds.max.unwrap_or(bounds.min));
    unrolled <= pattern.get_unrolled_size(|_| 1) + MAX_UNROLLED_GROWTH
}

struct Translator<'a> {
    kind: HaystackKind,
    keeps_bounds: bool,
    groups: &'a [usize],
}

impl Translator<'_> {
    fn lower_node(&self, node: &Node) -> Hir {
        let lower_children = || node.get_children().iter().map(|child| self.lower_node(child)).collect();
        match node {
            Node::Unit(set) => self.lower_set(set),
            Node::Assertion(assertion) => Hir::look(self.lower_assertion(*assertion)),
            Node::Capture(group, body) if let Ok(index) = self.groups.binary_search(group) => {
                Hir::capture(Capture { index: index as u32 + 1, name: None, sub: Box::new(self.lower_node(body)) })
            }
            Node::Sequence(_) | Node::Capture(..) => Hir::concat(lower_children()),
            Node::Alternatives(_) => Hir::alternation(lower_children()),
            Node::Repeat(quantifier, body) => self.lower_repeat(*quantifier, body),
            Node::Lookaround(..) => Hir::empty(),
            Node::Backreference { .. } => {
                self.lower_repeat(Quantifier { min: 0, max: None, greedy: true }, &Node::Unit(CharSet::any()))
            }
        }
    }

    fn lower_assertion(&self, assertion: Assertion) -> Look {
        match (assertion, self.kind) {
            (Assertion::Start, HaystackKind::Line) => Look::Start,
            (Assertion::Start, HaystackKind::Block) => Look::StartCRLF,
            (Assertion::End, HaystackKind::Line) => Look::End,
            (Assertion::End, HaystackKind::Block) => Look::EndCRLF,
            (Assertion::WordBoundary, _) => Look::WordAscii,
            (Assertion::NotWordBoundary, _) => Look::WordAsciiNegate,
        }
    }

    fn lower_repeat(&self, Quantifier { mut min, mut max, greedy }: Quantifier, body: &Node) -> Hir {
        if !self.keeps_bounds {
            (min, max) = (min.min(1), max.filter(|&max| max <= 1));
        }
        let is_unbounded_in_block = self.kind == HaystackKind::Block && min <= 1 && max.is_none();
        let body = match body {
            // `.*` and `\S+` need not decode the characters that they consume, which keeps the automaton small.
            Node::Unit(set) if is_unbounded_in_block && covers_non_ascii(set) => {
                let ascii = set.clamp_ranges(0, 0x7F).flat_map(|(first, last)| first as u8..=last as u8);
                to_byte_class(ascii.filter(|byte| !b"\r\n".contains(byte)).chain(0x80..=0xFF))
            }
            _ => self.lower_node(body),
        };
        Hir::repetition(Repetition { min, max, greedy, sub: Box::new(body) })
    }

    fn lower_set(&self, set: &CharSet) -> Hir {
        let (first, last) = (HIGH_SURROGATES.0, LOW_SURROGATES.1);
        let mut class = to_char_class(set.clamp_ranges(0, first - 1).chain(set.clamp_ranges(last + 1, u16::MAX)));
        if self.kind == HaystackKind::Line {
            class.union(&to_char_class(set.clamp_ranges(first, last)));
            return Hir::class(Class::Unicode(class));
        }
        class.difference(&to_char_class(b"\n\r".iter().map(|&byte| (byte.into(), byte.into()))));
        let bmp = (!class.ranges().is_empty()).then(|| Hir::class(Class::Unicode(class)));
        Hir::alternation([bmp, lower_high_surrogates(set), lower_low_surrogates(set)].into_iter().flatten().collect())
    }
}

/// Whether `set` contains every non-ASCII code unit that is not white space.
fn covers_non_ascii(set: &CharSet) -> bool {
    let (space, excluded) = (CharSet::space(), set.to_complement());
    excluded.clamp_ranges(0x80, u16::MAX).flat_map(|(first, last)| first..=last).all(|unit| space.contains(unit))
}

/// In a block, a high surrogate is the first two of an astral character's four bytes.
fn lower_high_surrogates(set: &CharSet) -> Option<Hir> {
    lower_surrogates(set, HIGH_SURROGATES, 0xF0..=0xF4, |index| {
        let top_bits = (index >> 2) + 0x10;
        (vec![0xF0 | (top_bits >> 6) as u8], to_continuation(top_bits))
    })
}

/// A low surrogate is the last two bytes. Two of their bits belong to the high surrogate, and may have any value.
fn lower_low_surrogates(set: &CharSet) -> Option<Hir> {
    lower_surrogates(set, LOW_SURROGATES, 0x80..=0xBF, |index| {
        ((0..4).map(|high_bits| to_continuation(high_bits << 4 | index >> 6)).collect(), to_continuation(index))
    })
}

/// `encode(index)` returns the possible first bytes and the second byte of the surrogate `low + index`.
fn lower_surrogates(
    set: &CharSet,
    (low, high): (u16, u16),
    any_first_byte: impl Iterator<Item = u8>,
    encode: fn(u16) -> (Vec<u8>, u8),
) -> Option<Hir> {
    let members = set.clamp_ranges(low, high).flat_map(|(first, last)| first..=last);
    let indexes: Vec<_> = members.take(MAX_LISTED_SURROGATES + 1).map(|unit| unit - low).collect();
    if indexes.len() > MAX_LISTED_SURROGATES {
        return Some(Hir::concat(vec![to_byte_class(any_first_byte), to_byte_class(0x80..=0xBF)]));
    }
    let encodings = indexes.iter().map(|&index| encode(index));
    let halves = encodings.map(|(first, second)| Hir::concat(vec![to_byte_class(first), Hir::literal([second])]));
    (!indexes.is_empty()).then(|| Hir::alternation(halves.collect()))
}

fn to_continuation(bits: u16) -> u8 {
    0x80 | (bits & 0x3F) as u8
}

fn to_char_class(ranges: impl Iterator<Item = (u16, u16)>) -> ClassUnicode {
    ClassUnicode::new(ranges.map(|(first, last)| ClassUnicodeRange::new(unit_to_char(first), unit_to_char(last))))
}

fn to_byte_class(bytes: impl IntoIterator<Item = u8>) -> Hir {
    Hir::class(Class::Bytes(ClassBytes::new(bytes.into_iter().map(|byte| ClassBytesRange::new(byte, byte)))))
}
