//! The step-limited backtracking engine, for patterns that an automaton cannot match exactly.
//!
//! `fancy-regex` is not used because its backreferences differ from JavaScript's (unset groups, captures kept between
//! iterations), and because it limits only the number of backtracks, not the text scanned between them.

mod machine;
mod program;

use std::ops::Range;

use regex_automata::MatchKind;
use regex_automata::util::prefilter::Prefilter;
use regex_syntax::hir::Look;

use self::machine::Machine;
use self::program::Program;
use super::ast::{GroupRanges, Node};
use super::error::StepLimit;
use super::hir::{HaystackKind, lower_to_hir};

/// The step budget of an empty line: a few milliseconds.
const BASE_STEPS: usize = 1_000_000;
/// Allows a pattern to scan a long line several times.
const STEPS_PER_BYTE: usize = 32;

#[derive(Debug)]
pub(super) struct Backtracker {
    program: Program,
    match_start: MatchStart,
    min_length: usize,
    group_count: usize,
}

/// Where a match can start.
#[derive(Debug)]
enum MatchStart {
    LineStart,
    Prefixes(Prefilter),
    Anywhere,
}

impl Backtracker {
    pub(super) fn new(pattern: &Node) -> Self {
        Self::with_captures(pattern, &[])
    }

    /// Records `groups` for [`Self::find_captures`].
    pub(super) fn with_captures(pattern: &Node, groups: &[usize]) -> Self {
        let hir = lower_to_hir(pattern, HaystackKind::Line);
        let match_start = if hir.properties().look_set_prefix().contains(Look::Start) {
            MatchStart::LineStart
        } else {
            let prefixes = Prefilter::from_hir_prefix(MatchKind::LeftmostFirst, &hir);
            prefixes.map_or(MatchStart::Anywhere, MatchStart::Prefixes)
        };
        let (program, min_length) = (Program::compile(pattern, groups), pattern.get_min_length() as usize);
        Self { program, match_start, min_length, group_count: groups.len() }
    }

    /// The number of steps that the searches of `text` may take in total.
    pub(super) fn get_step_budget(text: &str) -> usize {
        BASE_STEPS + STEPS_PER_BYTE * text.len()
    }

    /// The first match in the `text` of a [`Utf16Haystack`](super::utf16::Utf16Haystack).
    pub(super) fn find(&self, text: &str) -> Result<Option<Range<usize>>, StepLimit> {
        self.run_machine(&mut Machine::new(&self.program, text, Self::get_step_budget(text))?, text, 0)
    }

    /// The first match at or after `from`, and its recorded groups. Deducts its steps from `remaining_steps`.
    pub(super) fn find_captures(
        &self,
        text: &str,
        from: usize,
        remaining_steps: &mut usize,
    ) -> Result<Option<(Range<usize>, GroupRanges)>, StepLimit> {
        let mut machine = Machine::new(&self.program, text, *remaining_steps)?;
        let found = self.run_machine(&mut machine, text, from)?;
        *remaining_steps = machine.get_remaining_steps();
        Ok(found.map(|range| (range, (0..self.group_count).map(|index| machine.get_group(index)).collect())))
    }

    fn run_machine(
        &self,
        machine: &mut Machine<'_>,
        text: &str,
        mut from: usize,
    ) -> Result<Option<Range<usize>>, StepLimit> {
        while let Some(start) = self.find_next_start(text, from) {
            if text.is_char_boundary(start)
                && let Some(end) = machine.execute((0, start))?
            {
                return Ok(Some(start..end));
            }
            from = start + 1;
        }
        Ok(None)
    }

    fn find_next_start(&self, text: &str, from: usize) -> Option<usize> {
        match &self.match_start {
            _ if from + self.min_length > text.len() => None,
            MatchStart::LineStart => (from == 0).then_some(0),
            MatchStart::Prefixes(prefixes) => Some(prefixes.find(text.as_bytes(), (from..text.len()).into())?.start),
            MatchStart::Anywhere => Some(from),
        }
    }
}
