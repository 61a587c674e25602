//! The AST of a pattern. Flags are already applied to its sets.

use std::ops::Range;

use super::char_set::CharSet;

/// The byte range of each recorded group, or `None` for one that did not participate in the match.
pub(super) type GroupRanges = Vec<Option<Range<usize>>>;

/// `Unit` matches one code unit of its set. Capture groups are numbered from 0.
#[derive(Debug, Clone)]
pub(super) enum Node {
    Unit(CharSet),
    Assertion(Assertion),
    Sequence(Vec<Node>),
    Alternatives(Vec<Node>),
    Repeat(Quantifier, Box<Node>),
    Capture(usize, Box<Node>),
    Lookaround(Lookaround, Box<Node>),
    Backreference { group: usize, ignore_case: bool },
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Assertion {
    Start,
    End,
    WordBoundary,
    NotWordBoundary,
}

#[derive(Debug, Clone, Copy)]
pub(super) struct Quantifier {
    pub min: u32,
    pub max: Option<u32>,
    pub greedy: bool,
}

#[derive(Debug, Clone, Copy)]
pub(super) struct Lookaround {
    pub direction: Direction,
    pub negated: bool,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Direction {
    Forward,
    Backward,
}

impl Node {
    pub(super) fn get_children(&self) -> &[Node] {
        match self {
            Self::Sequence(nodes) | Self::Alternatives(nodes) => nodes,
            Self::Repeat(_, body) | Self::Capture(_, body) | Self::Lookaround(_, body) => std::slice::from_ref(body),
            Self::Unit(_) | Self::Assertion(_) | Self::Backreference { .. } => &[],
        }
    }

    /// Calls `visitor` on this node and all its descendants.
    pub(super) fn visit_nodes(&self, visitor: &mut impl FnMut(&Node)) {
        visitor(self);
        self.get_children().iter().for_each(|child| child.visit_nodes(visitor));
    }

    pub(super) fn contains(&self, predicate: fn(&Node) -> bool) -> bool {
        predicate(self) || self.get_children().iter().any(|child| child.contains(predicate))
    }

    pub(super) fn may_match_empty(&self) -> bool {
        self.get_min_length() == 0
    }

    /// A lower bound on the length of a match, in code units.
    pub(super) fn get_min_length(&self) -> u32 {
        match self {
            Self::Unit(_) => 1,
            Self::Assertion(_) | Self::Lookaround(..) | Self::Backreference { .. } => 0,
            Self::Sequence(nodes) => nodes.iter().map(Self::get_min_length).fold(0, u32::saturating_add),
            Self::Alternatives(nodes) => nodes.iter().map(Self::get_min_length).min().unwrap_or(0),
            Self::Repeat(quantifier, body) => quantifier.min.saturating_mul(body.get_min_length()),
            Self::Capture(_, body) => body.get_min_length(),
        }
    }

    /// The number of leaves after each repetition is unrolled `count_copies(quantifier)` times.
    pub(super) fn get_unrolled_size(&self, count_copies: fn(Quantifier) -> u32) -> u32 {
        let size =
            self.get_children().iter().map(|child| child.get_unrolled_size(count_copies)).fold(0, u32::saturating_add);
        match self {
            Self::Repeat(quantifier, _) => size.saturating_mul(count_copies(*quantifier).max(1)),
            _ => size.max(1),
        }
    }
}
