//! JavaScript regular expressions with bounded search time.
//!
//! A pattern is parsed once and compiled twice: into a prefilter, which finds candidate lines in a block, and into an
//! engine that searches one line. The engine is a linear-time automaton if one can give JavaScript's result, and
//! otherwise a backtracker with a step limit. It is not a library because `regress` 0.13 matches `\w+Error|\d+ failed`
//! at 26 MB/s against over 700 here, and its budget counts only backtracks, so one 262 kB line took it 29 s.

mod ast;
mod automaton;
mod backtrack;
mod captures;
mod char_set;
mod dialect;
mod error;
#[cfg(any(test, fuzzing))]
pub(crate) mod fuzz;
mod hir;
mod limits;
mod literals;
mod parse;
mod prefilter;
mod satisfiability;
#[cfg(test)]
mod tests;
mod utf16;

use std::ops::Range;

use self::ast::Node;
use self::automaton::Automaton;
use self::backtrack::Backtracker;
pub(crate) use self::captures::{CapturePattern, Captures};
pub(crate) use self::error::{PatternError, StepLimit};
use self::hir::HaystackKind;
use self::limits::MAX_UNROLLED_SIZE;
use self::prefilter::Prefilter;
use self::utf16::Utf16Haystack;

/// A compiled JavaScript regular expression.
#[derive(Debug)]
pub(crate) struct Pattern {
    prefilter: Prefilter,
    engine: Engine,
    matches_every_line: bool,
}

#[derive(Debug)]
enum Engine {
    Automaton(Automaton),
    StepLimited(Backtracker),
}

impl Pattern {
    /// Compiles `source` as `new RegExp(source)` does, with the `i` flag if `ignore_case`.
    #[cfg(any(test, fuzzing))]
    pub(crate) fn new(source: &str, ignore_case: bool) -> Result<Self, PatternError> {
        Self::from_node(&parse::parse(source, ignore_case)?)
    }

    /// Compiles a user's `source`, which may have the syntax of another dialect. Fails if no line can match it.
    pub(crate) fn for_matching(source: &str, ignore_case: bool) -> Result<Self, PatternError> {
        Self::from_user_source(source, ignore_case, false)
    }

    /// Like [`Self::for_matching`], but `source` may match only blank lines, which are dropped in any case.
    pub(crate) fn for_excluding(source: &str, ignore_case: bool) -> Result<Self, PatternError> {
        Self::from_user_source(source, ignore_case, true)
    }

    fn from_user_source(source: &str, ignore_case: bool, allows_blank: bool) -> Result<Self, PatternError> {
        parse::check_length(source)?;
        let node = parse::parse_with_code_points(&dialect::to_javascript(source)?, ignore_case)?;
        let pattern = Self::from_node(&node)?;
        satisfiability::check_satisfiable(&node, allows_blank).map(|()| pattern)
    }

    fn from_node(pattern: &Node) -> Result<Self, PatternError> {
        if pattern.get_unrolled_size(|bounds| bounds.min) > MAX_UNROLLED_SIZE {
            return Err(PatternError::TooLarge);
        }
        let prefilter = Prefilter::new(pattern)?;
        let engine = if hir::is_exact(pattern) {
            Engine::Automaton(Automaton::new(&hir::lower_to_hir(pattern, HaystackKind::Line))?)
        } else {
            Engine::StepLimited(Backtracker::new(pattern))
        };
        Ok(Self { prefilter, engine, matches_every_line: satisfiability::always_matches(pattern, true) })
    }

    /// Whether the pattern matches the empty string at the start of every line, as `DEBUG|` does.
    pub(crate) fn matches_every_line(&self) -> bool {
        self.matches_every_line
    }

    /// The byte range of the first match in `line`, widened to whole characters. `line` must not contain `\n` or `\r`.
    ///
    /// The match starts where JavaScript's does. It may end elsewhere if the pattern repeats something that can
    /// match the empty string, as `(|a)*` does.
    pub(crate) fn find(&self, line: &str) -> Result<Option<Range<usize>>, StepLimit> {
        if matches!(self.engine, Engine::StepLimited(_)) && !self.prefilter.may_match(line.as_bytes()) {
            return Ok(None);
        }
        let haystack = Utf16Haystack::new(line);
        let found = match &self.engine {
            Engine::Automaton(automaton) => automaton.find(haystack.as_str()),
            Engine::StepLimited(backtracker) => backtracker.find(haystack.as_str())?,
        };
        Ok(found.map(|range| haystack.to_line_range(range)))
    }

    /// An offset in, or at the terminator of, the first line of `block` that may match.
    ///
    /// `block` is complete UTF-8 lines, each ended by `\n` or `\r\n`. No line that [`Self::find`] matches is skipped.
    pub(crate) fn find_candidate(&self, block: &[u8]) -> Option<usize> {
        self.prefilter.find_candidate(block)
    }
}
