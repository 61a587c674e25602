//! Checks that the automaton, the backtracker and the prefilter of a pattern agree.

use super::backtrack::Backtracker;
use super::utf16::Utf16Haystack;
use super::{Pattern, parse};

/// The first line of `input` is a flag character (`i` ignores case) and the pattern. The other lines are searched.
pub(crate) fn check(input: &[u8]) {
    let text = String::from_utf8_lossy(input);
    let mut lines = text.split('\n');
    let Some((flag, source)) = lines.next().and_then(|first| first.split_at_checked(1)) else { return };
    drop(Pattern::for_matching(source, flag == "i"));
    let Ok(pattern) = Pattern::new(source, flag == "i") else { return };
    let backtracker = Backtracker::new(&parse::parse(source, flag == "i").unwrap());
    for line in lines.take(4).map(crate::text::ansi::sanitize_line) {
        let haystack = Utf16Haystack::new(&line);
        let (Ok(found), Ok(backtracked)) = (pattern.find(&line), backtracker.find(haystack.as_str())) else { return };
        assert_eq!(
            found.clone().map(|range| range.start),
            backtracked.map(|range| haystack.to_line_range(range).start)
        );
        if let Some(range) = found {
            assert!(line.get(range).is_some());
            assert!(
                ["\n", "\r\n"].iter().all(|end| pattern.find_candidate(format!("{line}{end}").as_bytes()).is_some())
            );
        }
    }
}
