//! Proves that a pattern matches no sanitized line, and finds the cause.
//!
//! A position in a line is reduced to a [`Position`], and each node to the relation between the positions before and
//! after it. The relations include every real match, so a pattern that is refused cannot match.

use super::ast::{Assertion, Direction, Lookaround, Node, Quantifier};
use super::char_set::CharSet;
use super::error::{ParseResult, PatternError};

/// The code units that sanitizing removes or replaces, or that end a line.
pub(super) const REMOVED_UNITS: [(u16, u16); 5] =
    [(0, 0x08), (0x0A, 0x1F), (0x7F, 0x9F), (0x2028, 0x2029), (0xFEFF, 0xFEFF)];

/// What is on one side of a position.
#[derive(Clone, Copy, PartialEq)]
enum Neighbor {
    LineEdge,
    Blank,
    Word,
    Other,
}

const NEIGHBORS: [Neighbor; 4] = [Neighbor::LineEdge, Neighbor::Blank, Neighbor::Word, Neighbor::Other];
const POSITION_COUNT: usize = 2 * NEIGHBORS.len() * NEIGHBORS.len();

#[derive(Clone, Copy)]
struct Position {
    previous: Neighbor,
    next: Neighbor,
    /// The line may have a character before this position that is not blank.
    has_text: bool,
}

impl Position {
    fn from_index(index: usize) -> Self {
        Self { previous: NEIGHBORS[index % 4], next: NEIGHBORS[index / 4 % 4], has_text: index >= POSITION_COUNT / 2 }
    }
}

/// The positions that satisfy `predicate`, as a bit set of their indices.
fn select_positions(predicate: impl Fn(Position) -> bool) -> u32 {
    (0..POSITION_COUNT).filter(|index| predicate(Position::from_index(*index))).fold(0, |bits, index| bits | 1 << index)
}

/// For each position, the set of positions at which a match that starts there may end.
#[derive(Clone, Copy, PartialEq)]
struct Relation([u32; POSITION_COUNT]);

impl Relation {
    /// Matches the empty string at `positions`.
    fn from_positions(positions: u32) -> Self {
        Self(std::array::from_fn(|index| positions & 1 << index))
    }

    fn from_set(set: &CharSet) -> Self {
        let (blank, word) = (CharSet::new(vec![(0x09, 0x09), (0x20, 0x20)]), CharSet::word());
        let other = CharSet::new([blank.as_ranges(), word.as_ranges(), &REMOVED_UNITS].concat()).to_complement();
        // A set with the other white space, as `\s` has, is meant for blanks. A line of only those is not awaited.
        let is_only_space = set.contains(0x20) && !set.intersects(CharSet::space().to_complement().as_ranges());
        let mut relation = Self::from_positions(0);
        for (neighbor, members) in [(Neighbor::Blank, blank), (Neighbor::Word, word), (Neighbor::Other, other)] {
            if !set.intersects(members.as_ranges()) {
                continue;
            }
            let ends = [neighbor != Neighbor::Blank && !is_only_space, true]
                .map(|has_text| select_positions(|end| end.previous == neighbor && end.has_text == has_text));
            for (index, row) in relation.0.iter_mut().enumerate() {
                let start = Position::from_index(index);
                *row |= if start.next == neighbor { ends[usize::from(start.has_text)] } else { 0 };
            }
        }
        relation
    }

    fn from_node(node: &Node) -> Self {
        let (identity, children) = (Self::from_positions(u32::MAX), node.get_children().iter().map(Self::from_node));
        match node {
            Node::Unit(set) => Self::from_set(set),
            Node::Assertion(assertion) => {
                Self::from_positions(select_positions(|Position { previous, next, .. }| {
                    let is_boundary = (previous == Neighbor::Word) != (next == Neighbor::Word);
                    match assertion {
                        Assertion::Start => previous == Neighbor::LineEdge,
                        Assertion::End => next == Neighbor::LineEdge,
                        Assertion::WordBoundary => is_boundary,
                        Assertion::NotWordBoundary => !is_boundary,
                    }
                }))
            }
            Node::Sequence(_) | Node::Capture(..) => children.fold(identity, Self::compose),
            Node::Alternatives(_) => children.fold(Self::from_positions(0), Self::union),
            Node::Repeat(Quantifier { max: Some(0), .. }, _) => identity,
            Node::Repeat(Quantifier { min, max, .. }, body) => {
                let once = Self::from_node(body);
                let repeated = if *max == Some(1) { once } else { once.to_transitive_closure() };
                if *min == 0 { repeated.union(identity) } else { repeated }
            }
            Node::Backreference { .. } => Self::from_set(&CharSet::any()).to_transitive_closure().union(identity),
            Node::Lookaround(Lookaround { negated: true, .. }, body) => {
                Self::from_positions(if always_matches(body, false) { 0 } else { u32::MAX })
            }
            Node::Lookaround(Lookaround { direction: Direction::Forward, .. }, body) => {
                let body = Self::from_node(body);
                Self(std::array::from_fn(|index| u32::from(body.0[index] != 0) << index))
            }
            Node::Lookaround(Lookaround { direction: Direction::Backward, .. }, body) => {
                // Swapping the halves ignores `has_text`.
                let ends = Self::from_node(body).get_ends(u32::MAX);
                Self::from_positions(ends | ends.rotate_left(POSITION_COUNT as u32 / 2))
            }
        }
    }

    fn get_ends(&self, starts: u32) -> u32 {
        (0..POSITION_COUNT).filter(|index| starts >> index & 1 == 1).fold(0, |ends, index| ends | self.0[index])
    }

    fn compose(self, next: Self) -> Self {
        Self(self.0.map(|ends| next.get_ends(ends)))
    }

    fn union(self, other: Self) -> Self {
        Self(std::array::from_fn(|index| self.0[index] | other.0[index]))
    }

    fn to_transitive_closure(mut self) -> Self {
        loop {
            let next = self.union(self.compose(self));
            if std::mem::replace(&mut self, next) == next {
                return next;
            }
        }
    }
}

/// Fails if no sanitized line matches `pattern`, or an alternative of it that has text: YAML's block scalar adds a
/// newline to only the last. If `allows_blank`, matching a blank line is sufficient.
pub(super) fn check_satisfiable(pattern: &Node, allows_blank: bool) -> ParseResult<()> {
    check_node(pattern, allows_blank)?;
    check_alternatives(pattern)
}

fn check_alternatives(node: &Node) -> ParseResult<()> {
    let is_letter = |node: &Node| matches!(node, Node::Unit(set) if set.is_alphanumeric_literal());
    match node {
        Node::Alternatives(branches) => {
            let mut with_text = branches.iter().filter(|branch| branch.contains(is_letter));
            with_text.try_for_each(|branch| check_node(branch, true).and_then(|()| check_alternatives(branch)))
        }
        Node::Sequence(_) | Node::Capture(..) => node.get_children().iter().try_for_each(check_alternatives),
        _ => Ok(()),
    }
}

fn check_node(node: &Node, allows_blank: bool) -> ParseResult<()> {
    let starts = select_positions(|start| start.has_text == (start.previous != Neighbor::LineEdge));
    let ends = Relation::from_node(node).get_ends(starts);
    if ends & select_positions(|end| allows_blank || end.has_text || end.next != Neighbor::LineEdge) != 0 {
        return Ok(());
    }
    if ends != 0 {
        return Err(PatternError::MatchesOnlyBlankLines);
    }
    Err(match find_removed_set(node).map(|set| set.as_ranges().first().map(|range| range.0)) {
        None => PatternError::ContradictoryAssertion,
        Some(None) => PatternError::EmptyClass,
        Some(Some(0x0A | 0x0D | 0x2028 | 0x2029)) => PatternError::RequiresLineBreak,
        Some(Some(0x08)) => PatternError::RequiresBackspace,
        Some(Some(unit)) => PatternError::RequiresControl(unit),
    })
}

/// The first set in `node` that is not optional, and has no member that a sanitized line can contain.
fn find_removed_set(node: &Node) -> Option<&CharSet> {
    match node {
        Node::Unit(set) => {
            (!set.intersects(CharSet::new(REMOVED_UNITS.into()).to_complement().as_ranges())).then_some(set)
        }
        Node::Repeat(Quantifier { min: 0, .. }, _) | Node::Lookaround(Lookaround { negated: true, .. }, _) => None,
        Node::Alternatives(branches) if !branches.iter().all(|branch| find_removed_set(branch).is_some()) => None,
        _ => node.get_children().iter().find_map(find_removed_set),
    }
}

/// Whether `node` certainly matches the empty string at every position, or if `is_at_start`, at a line's start.
pub(super) fn always_matches(node: &Node, is_at_start: bool) -> bool {
    let mut children = node.get_children().iter().map(|child| always_matches(child, is_at_start));
    match node {
        Node::Repeat(Quantifier { min: 0, .. }, _) => true,
        Node::Sequence(_) | Node::Capture(..) | Node::Repeat(..) => children.all(|matches| matches),
        Node::Alternatives(_) => children.any(|matches| matches),
        Node::Assertion(Assertion::Start) => is_at_start,
        _ => false,
    }
}
