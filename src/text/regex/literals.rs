//! Extracts the literals that a match must contain, for a SIMD search.

use regex_automata::MatchKind;
use regex_automata::util::prefilter::Prefilter;
use regex_syntax::hir::literal::Extractor;
use regex_syntax::hir::{Hir, HirKind};

/// The maximum number of literals that the SIMD search supports.
const MAX_LITERAL_COUNT: usize = 64;
/// A shorter literal occurs on too many lines to be useful.
const MIN_LITERAL_BYTES: usize = 3;
/// In parts of a concatenation. A longer literal is not much more selective.
const MAX_LITERAL_LENGTH: usize = 8;

/// A set of literals, at least one of which occurs in every match.
pub(super) struct RequiredLiterals(Vec<Vec<u8>>);

impl RequiredLiterals {
    pub(super) fn extract(hir: &Hir) -> Option<Self> {
        match hir.kind() {
            HirKind::Concat(parts) => {
                let prefixes = (0..parts.len()).filter_map(|start| Self::extract_prefixes(&parts[start..]));
                // Reversed, so that the first of equally selective sets is chosen.
                prefixes.chain(parts.iter().filter_map(Self::extract)).rev().max_by_key(Self::get_selectivity)
            }
            HirKind::Alternation(branches) => {
                let per_branch: Option<Vec<_>> = branches.iter().map(Self::extract).collect();
                Self::new(per_branch?.into_iter().flat_map(|required| required.0).collect())
            }
            HirKind::Repetition(repetition) if repetition.min > 0 => Self::extract(&repetition.sub),
            HirKind::Literal(literal) => Self::new(vec![literal.0.to_vec()]),
            _ => None,
        }
    }

    /// The prefixes of a concatenation. Uses only literals and classes, which are cheap to clone for each `start`.
    fn extract_prefixes(parts: &[Hir]) -> Option<Self> {
        let is_plain = |part: &&Hir| matches!(part.kind(), HirKind::Literal(_) | HirKind::Class(_));
        let plain: Vec<_> = parts.iter().take(MAX_LITERAL_LENGTH).take_while(is_plain).cloned().collect();
        // A quarter of the limit leaves capacity for the other branches of a case-insensitive `fatal|panic|abort`.
        let prefixes = Extractor::new().limit_class(4).limit_total(MAX_LITERAL_COUNT / 4).extract(&Hir::concat(plain));
        Self::new(prefixes.literals()?.iter().map(|literal| literal.as_bytes().to_vec()).collect())
    }

    fn new(mut strings: Vec<Vec<u8>>) -> Option<Self> {
        strings.sort_unstable();
        strings.dedup();
        let is_usable = (1..=MAX_LITERAL_COUNT).contains(&strings.len()) && !strings.iter().any(Vec::is_empty);
        is_usable.then_some(Self(strings))
    }

    /// Higher for literals that fewer lines are likely to contain. Spaces, digits and punctuation are on every line.
    pub(super) fn get_selectivity(&self) -> usize {
        let get_weight = |byte: &u8| if byte.is_ascii_alphabetic() || !byte.is_ascii() { 3 } else { 1 };
        self.0.iter().map(|string| string.iter().map(get_weight).sum()).min().unwrap_or(0)
    }

    pub(super) fn into_searcher(self) -> Option<Prefilter> {
        if self.0.iter().any(|string| string.len() < MIN_LITERAL_BYTES) {
            return None;
        }
        Prefilter::new(MatchKind::LeftmostFirst, &self.0).filter(Prefilter::is_fast)
    }
}
