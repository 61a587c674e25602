//! The literals that make a line worth classifying, and the search that is built from them.

use std::sync::LazyLock;

use aho_corasick::{AhoCorasick, MatchKind};

/// Case-sensitive, at least 4 bytes each and at most 64 in all, or the search would not use SIMD on every platform.
const KEYWORDS: [&str; 64] = [
    "error",
    "Error",
    "ERRO",
    "ERR!",
    "ERR_",
    "ERR ",
    "fail",
    "Fail",
    "FAIL",
    "fatal",
    "Fatal",
    "FATAL",
    "panic",
    "Exception",
    "ssert",
    "xpected",
    "denied",
    "not found",
    "annot ",
    "ould not",
    "nable to",
    "No such",
    "imed out",
    "imeout",
    "exceeded",
    "Denied",
    "Not Found",
    "space left",
    "core dumped",
    "DATA RACE",
    "with code",
    "e: file:",
    "killed",
    "Killed",
    "of memory",
    "Segmentation",
    "undefined",
    "refused",
    "conflict",
    "Caused by",
    "not ok",
    "E   ",
    "*** ",
    ".go:",
    ".py:",
    "+++ ",
    "Diff in",
    "reformat",
    "warn",
    "✕ ",
    "✗ ",
    "✖ ",
    "✘ ",
    " × ",
    "● ",
    "❌ ",
    "错误",
    "失败",
    "异常",
    "无法",
    "超时",
    "##[error",
    "##[group",
    "Post job",
];
const MAX_PATTERN_BYTES: usize = 100;
const MAX_CONTEXT: usize = 20;
const MIN_CONTEXT: usize = 1;
/// What one page of search results holds, less what it adds to each line.
const SEARCH_PAGE_BYTES: u64 = 13_000;

static SEARCHER: LazyLock<AhoCorasick> = LazyLock::new(|| {
    AhoCorasick::builder().match_kind(MatchKind::LeftmostFirst).build(KEYWORDS).expect("the keywords are few")
});

pub(super) fn find_keyword(text: &str) -> Option<usize> {
    SEARCHER.find(text).map(|found| found.start())
}

/// The indices of the keywords in `line`, in its order.
fn find_keyword_indices(line: &str) -> impl Iterator<Item = usize> {
    SEARCHER.find_iter(line).map(|found| found.pattern().as_usize())
}

/// For each keyword, the total length of the lines that contain it.
#[derive(Clone, Debug)]
pub(super) struct KeywordSizes([u64; KEYWORDS.len()]);

impl Default for KeywordSizes {
    fn default() -> Self {
        Self([0; KEYWORDS.len()])
    }
}

impl KeywordSizes {
    pub(super) fn add_line(&mut self, line: &str) {
        let mut is_counted = [false; KEYWORDS.len()];
        for index in find_keyword_indices(line).filter(|index| !std::mem::replace(&mut is_counted[*index], true)) {
            self.0[index] += line.len() as u64;
        }
    }

    /// The pattern and context of a search for as many of `lines` as fit in a page, with priority for the first ones.
    pub(super) fn build_search<'a>(&self, lines: impl Iterator<Item = &'a str>) -> (String, usize) {
        let (mut terms, mut byte_count) = (Vec::new(), 0);
        // A file extension also matches passing tests and stack frames, so it is the last choice.
        let choose_keyword = |line| find_keyword_indices(line).min_by_key(|index| KEYWORDS[*index].starts_with('.'));
        for index in lines.filter_map(choose_keyword) {
            let term = KEYWORDS[index].replace('.', r"\.").replace('*', r"\*").replace('+', r"\+").replace('[', r"\[");
            let fits_page = (byte_count + self.0[index]) * (2 * MIN_CONTEXT as u64 + 1) <= SEARCH_PAGE_BYTES;
            let fits_pattern = terms.join("|").len() + term.len() < MAX_PATTERN_BYTES;
            if terms.is_empty() || fits_page && fits_pattern && !terms.contains(&term) {
                byte_count += self.0[index];
                terms.push(term);
            }
        }
        // Without evidence, the search pages through all of the output.
        if terms.is_empty() {
            return (".".into(), 0);
        }
        (terms.join("|"), ((SEARCH_PAGE_BYTES / byte_count.max(1)).saturating_sub(1) as usize / 2).min(MAX_CONTEXT))
    }
}

const _: () = {
    let mut index = 0;
    while index < KEYWORDS.len() {
        assert!(KEYWORDS[index].len() >= 4);
        index += 1;
    }
};
