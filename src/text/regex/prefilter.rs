//! Finds candidate lines in a block, without splitting the block into lines.

use memchr::{memchr, memrchr};
use regex_automata::util::prefilter::Prefilter as LiteralSearcher;

use super::ast::{Direction, Lookaround, Node};
use super::automaton::Automaton;
use super::error::PatternError;
use super::hir::{HaystackKind, lower_to_hir};
use super::literals::RequiredLiterals;

/// Each evaluated lookaround costs one more pass over the pattern.
const MAX_EVALUATED_LOOKAROUNDS: usize = 4;

#[derive(Debug)]
pub(super) struct Prefilter {
    /// Never matches across a line terminator.
    automaton: Automaton,
    /// A literal prefilter, if `automaton` has none of its own, as for `\w+Error|\d+ failed`.
    literals: Option<LiteralSearcher>,
}

impl Prefilter {
    pub(super) fn new(pattern: &Node) -> Result<Self, PatternError> {
        let score = |node: &Node| {
            let hir = lower_to_hir(node, HaystackKind::Block);
            let required = RequiredLiterals::extract(&hir);
            let selectivity = required.as_ref().map(RequiredLiterals::get_selectivity);
            ((selectivity, hir.properties().minimum_len()), hir, required)
        };
        let others = derive_implied_patterns(pattern).into_iter().map(|implied| score(&implied));
        let (_, hir, required) = others.fold(score(pattern), |best, next| if next.0 > best.0 { next } else { best });
        let automaton = Automaton::new(&hir)?;
        let literals = required.filter(|_| !automaton.is_accelerated()).and_then(RequiredLiterals::into_searcher);
        Ok(Self { automaton, literals })
    }

    pub(super) fn may_match(&self, line: &[u8]) -> bool {
        self.automaton.find_earliest_end(line).is_some()
    }

    pub(super) fn find_candidate(&self, block: &[u8]) -> Option<usize> {
        match &self.literals {
            Some(literals) => self.find_by_literals(literals, block),
            // An empty match after the last terminator is on no line.
            None => self.automaton.find_earliest_end(block).filter(|&end| end < block.len()),
        }
    }

    fn find_by_literals(&self, literals: &LiteralSearcher, block: &[u8]) -> Option<usize> {
        let mut from = 0;
        loop {
            let rest = &block[from..];
            let hit = from + literals.find(rest, (0..rest.len()).into())?.start;
            let start = memrchr(b'\n', &block[..hit]).map_or(0, |newline| newline + 1);
            from = memchr(b'\n', &block[hit..]).map_or(block.len(), |newline| hit + newline);
            if self.may_match(&block[start..from]) {
                return Some(hit);
            }
        }
    }
}

/// Other patterns that a matching line must match. Dropping its lookarounds leaves nothing of `^(?=.*ERROR)`, but
/// `A(?=B)C` also implies `AB`, and `A(?<=B)C` implies `BC`.
fn derive_implied_patterns(pattern: &Node) -> Vec<Node> {
    let mut terms = Vec::new();
    flatten_terms(pattern, &mut terms);
    let implied = terms.iter().enumerate().filter_map(|(index, term)| {
        let Node::Lookaround(Lookaround { direction, negated: false }, body) = term else { return None };
        let parts = match direction {
            Direction::Forward => [&terms[..index], &[&**body]].concat(),
            Direction::Backward => [&[&**body], &terms[index + 1..]].concat(),
        };
        Some(Node::Sequence(parts.into_iter().cloned().collect()))
    });
    implied.take(MAX_EVALUATED_LOOKAROUNDS).collect()
}

fn flatten_terms<'a>(node: &'a Node, terms: &mut Vec<&'a Node>) {
    match node {
        Node::Sequence(_) | Node::Capture(..) => node.get_children().iter().for_each(|node| flatten_terms(node, terms)),
        _ => terms.push(node),
    }
}
