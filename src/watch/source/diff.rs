//! The difference between two runs of a polled command. A line is its hash, and whether it passes the filter.

use std::collections::HashMap;

use crate::common::multiset::multiset_difference;

#[derive(Debug, PartialEq, Eq)]
pub(super) struct RunDiff {
    /// The indices of the lines to report: the new ones, or all of them if only their order has changed.
    pub reported: Vec<usize>,
    /// Those of `reported` that are not new.
    pub unchanged: Vec<usize>,
    /// The number of passing lines that were removed, or 0 if a passing line was added.
    pub removed_count: usize,
}

impl RunDiff {
    pub(super) fn new(before: &[(u64, bool)], after: &[(u64, bool)]) -> Self {
        // The filter may have been edited since `before`.
        let results: HashMap<_, _> = after.iter().copied().collect();
        let before: Vec<_> =
            before.iter().map(|(hash, passes)| (*hash, *results.get(hash).unwrap_or(passes))).collect();
        let added = multiset_difference(after, &before);
        let passes = |line: &&(u64, bool)| line.1;
        if added.iter().any(|index| after[*index].1) || before.iter().filter(passes).eq(after.iter().filter(passes)) {
            return Self { reported: added, unchanged: Vec::new(), removed_count: 0 };
        }
        // No passing line was added, so those of `after` are a subset of those of `before`.
        let removed_count = before.iter().filter(passes).count() - after.iter().filter(passes).count();
        if removed_count > 0 {
            return Self { reported: added, unchanged: Vec::new(), removed_count };
        }
        let unchanged = (0..after.len()).filter(|index| added.binary_search(index).is_err()).collect();
        Self { reported: (0..after.len()).collect(), unchanged, removed_count }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn added_removed_and_reordered_lines_are_changes_only_if_they_pass() {
        // Digits do not pass.
        let parse_run = |text: &str| text.chars().map(|line| (line as u64, line.is_alphabetic())).collect::<Vec<_>>();
        for (before, after, reported, removed_count) in [
            ("ab", "ab", vec![], 0),
            ("ab", "aab", vec![1], 0),
            ("ab", "ac", vec![1], 0),
            ("1ab", "2a", vec![0], 1),
            ("aUbD", "aDbU", vec![0, 1, 2, 3], 0),
            ("1a2", "2a1", vec![], 0),
        ] {
            let unchanged = if before == "aUbD" { reported.clone() } else { Vec::new() };
            let expected = RunDiff { reported, unchanged, removed_count };
            assert_eq!(RunDiff::new(&parse_run(before), &parse_run(after)), expected, "{before} to {after}");
        }
    }

    #[test]
    fn a_line_whose_result_an_edit_has_changed_is_no_change() {
        let diff = RunDiff::new(&[(1, true), (2, false)], &[(1, false), (2, true)]);
        assert_eq!((diff.reported, diff.removed_count), (vec![], 0));
    }
}
