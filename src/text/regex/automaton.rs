//! The linear-time engine, with memory limits.

use std::ops::Range;

use parking_lot::Mutex;
use regex_automata::Input;
use regex_automata::meta::{Cache, Regex};
use regex_automata::nfa::thompson::WhichCaptures;
use regex_syntax::hir::Hir;

use super::ast::GroupRanges;
use super::error::PatternError;

const MAX_NFA_BYTES: usize = 1 << 20;
/// The lazy DFA's cache grows on demand up to this size. Typical patterns use a few kilobytes.
const MAX_DFA_CACHE_BYTES: usize = 1 << 20;

#[derive(Debug)]
pub(super) struct Automaton {
    regex: Regex,
    /// The library's own pool would keep a cache for each thread that ever searched.
    cache: Mutex<Box<Cache>>,
}

impl Automaton {
    pub(super) fn new(hir: &Hir) -> Result<Self, PatternError> {
        Self::build(hir, false)
    }

    pub(super) fn with_captures(hir: &Hir) -> Result<Self, PatternError> {
        Self::build(hir, true)
    }

    fn build(hir: &Hir, has_captures: bool) -> Result<Self, PatternError> {
        let config = Regex::config()
            .utf8_empty(false)
            .which_captures(if has_captures { WhichCaptures::All } else { WhichCaptures::Implicit })
            .onepass(has_captures)
            .backtrack(has_captures)
            .nfa_size_limit(Some(MAX_NFA_BYTES))
            .hybrid_cache_capacity(MAX_DFA_CACHE_BYTES);
        let regex = Regex::builder().configure(config).build_from_hir(hir).map_err(|_| PatternError::TooLarge)?;
        let cache = Mutex::new(Box::new(regex.create_cache()));
        Ok(Self { regex, cache })
    }

    pub(super) fn find(&self, text: &str) -> Option<Range<usize>> {
        self.regex.search_with(&mut self.cache.lock(), &Input::new(text)).map(|found| found.range())
    }

    /// The first match at or after `from`, and its first `group_count` groups.
    pub(super) fn find_captures(
        &self,
        text: &str,
        from: usize,
        group_count: usize,
    ) -> Option<(Range<usize>, GroupRanges)> {
        let mut slots = vec![None; 2 * (group_count + 1)];
        let slot_count = slots.len().min(self.regex.group_info().slot_len());
        self.regex.search_slots_with(
            &mut self.cache.lock(),
            &Input::new(text).range(from..),
            &mut slots[..slot_count],
        )?;
        let mut ranges = slots.chunks(2).map(|pair| Some(pair[0]?.get()..pair[1]?.get()));
        Some((ranges.next()??, ranges.collect()))
    }

    /// The end offset of a match. The search stops as soon as a match is certain.
    pub(super) fn find_earliest_end(&self, bytes: &[u8]) -> Option<usize> {
        let input = Input::new(bytes).earliest(true);
        self.regex.search_half_with(&mut self.cache.lock(), &input).map(|end| end.offset())
    }

    /// Whether the automaton has a literal prefilter of its own.
    pub(super) fn is_accelerated(&self) -> bool {
        self.regex.is_accelerated()
    }
}
