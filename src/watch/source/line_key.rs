//! Identifies a line across the runs of a polled command, whatever its ages, timestamps and column padding are.

use std::collections::HashMap;

use xxhash_rust::xxh3::xxh3_64_with_seed;

use crate::text::Filter;
use crate::text::time::{CommandHints, VolatileTimes, find_volatile_times};

/// Two servers' clocks may differ by this much, so an age that decreases by no more has not been reset.
const MAX_AGE_JITTER_SECONDS: u64 = 1;

/// The hash of a line without its volatile times and padding, and the least of its ages in seconds.
pub(crate) type LineKey = (u64, u64);

/// One key for each of `lines`, or none if they must be compared exactly. `passes` is the filter's result for each.
pub(super) fn compute_line_keys(
    lines: &[String],
    passes: &[bool],
    filter: &Filter,
    hints: CommandHints,
) -> Vec<LineKey> {
    let mut all_times = find_volatile_times(lines, hints);
    let passing_times = || all_times.iter().zip(passes).filter(|(_, passes)| **passes).map(|(times, _)| times);
    let selects_only_times = passing_times().all(|times| times.is_whole_line) && passes.contains(&true);
    if selects_only_times || all_times.iter().all(|times| times.ranges.is_empty()) {
        return Vec::new();
    }
    // A match that does not survive the removal of the times depends on them. `null` keeps a JSON line valid.
    let timeless: Vec<_> =
        lines.iter().zip(&all_times).map(|(line, times)| times.replace_times(line, "null")).collect();
    let timeless_passes = filter.test_lines(&timeless, &mut Vec::new());
    let (until_matches, timeless_until_matches) = (test_until(filter, lines), test_until(filter, &timeless));
    let compute_key = |(index, times): (usize, &mut VolatileTimes)| {
        if (passes[index] && !timeless_passes[index]) || (until_matches[index] && !timeless_until_matches[index]) {
            times.ranges.clear();
        }
        let text = remove_padding(&times.replace_times(&lines[index], "\0"), times.is_row);
        (xxh3_64_with_seed(text.as_bytes(), until_matches[index].into()), times.age_seconds)
    };
    all_times.iter_mut().enumerate().map(compute_key).collect()
}

fn test_until(filter: &Filter, lines: &[String]) -> Vec<bool> {
    let (mut results, mut start) = (vec![false; lines.len()], 0);
    while let Some((offset, _)) = filter.find_until(&lines[start..], &mut Vec::new()) {
        results[start + offset] = true;
        start += offset + 1;
    }
    results
}

/// Shortens each run of spaces or of a table's border to one character. Indentation is kept, except that of a row.
fn remove_padding(line: &str, is_row: bool) -> String {
    let indentation = if is_row { "" } else { &line[..line.len() - line.trim_start().len()] };
    let mut characters: Vec<_> = line.trim().chars().map(|next| if next == '\t' { ' ' } else { next }).collect();
    characters.dedup_by(|next, previous| next == previous && matches!(next, ' ' | '-' | '─' | '━' | '═'));
    indentation.chars().chain(characters).collect()
}

/// The fingerprints of a run, and its keys, of which there may be none.
pub(super) type KeyedRun<'a> = (&'a [(u64, bool)], &'a [LineKey]);

/// The fingerprints of `after`, in which a line that differs from one of `before` only in its times has that one's.
pub(super) fn undo_time_changes(
    (before, before_keys): KeyedRun<'_>,
    (after, after_keys): KeyedRun<'_>,
) -> Vec<(u64, bool)> {
    let group_indices = |keys: &[LineKey]| {
        let mut groups = HashMap::<u64, Vec<usize>>::new();
        keys.iter().enumerate().for_each(|(index, (hash, _))| groups.entry(*hash).or_default().push(index));
        groups
    };
    let (before_groups, mut partners) = (group_indices(before_keys), vec![None; after.len()]);
    for (hash, indices) in group_indices(after_keys) {
        // If their number has changed, only the times show which of the lines are new.
        if let Some(before_indices) = before_groups.get(&hash).filter(|other| other.len() == indices.len()) {
            indices.into_iter().zip(before_indices).for_each(|(index, partner)| partners[index] = Some(*partner));
        }
    }
    let mut max_unchanged_index = 0;
    let resolve_line = |(index, partner): (usize, Option<usize>)| {
        let Some((partner, &previous)) = partner.and_then(|partner| Some((partner, before.get(partner)?))) else {
            return after[index];
        };
        if previous == after[index] {
            max_unchanged_index = max_unchanged_index.max(partner);
        }
        // In a log that has scrolled, a new line follows the lines that its old counterpart preceded.
        let has_scrolled = partner < max_unchanged_index;
        let has_restarted = after_keys[index].1.saturating_add(MAX_AGE_JITTER_SECONDS) < before_keys[partner].1;
        if has_scrolled || has_restarted || previous.1 != after[index].1 { after[index] } else { previous }
    };
    partners.into_iter().enumerate().map(resolve_line).collect()
}

#[cfg(test)]
mod tests;
