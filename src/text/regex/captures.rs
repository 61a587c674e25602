//! Finds the text of a pattern's named groups. A [`Pattern`](super::Pattern) records none, which keeps it faster.

use std::ops::Range;

use super::ast::Node;
use super::automaton::Automaton;
use super::backtrack::Backtracker;
use super::error::{PatternError, StepLimit};
use super::utf16::Utf16Haystack;
use super::{dialect, hir, parse};

/// Further matches in one line are ignored, which bounds the time for a line.
const MAX_MATCHES: usize = 256;

#[derive(Debug)]
pub(crate) struct CapturePattern {
    /// The name of each recorded group. Groups in different alternatives may share a name.
    names: Vec<String>,
    engine: Engine,
}

#[derive(Debug)]
enum Engine {
    Automaton(Automaton),
    StepLimited(Backtracker),
}

/// The byte ranges of one match.
#[derive(Debug, PartialEq, Eq)]
pub(crate) struct Captures {
    pub matched: Range<usize>,
    /// In the order of [`CapturePattern::get_names`]. `None` for a group that did not participate.
    pub groups: Vec<Option<Range<usize>>>,
}

impl CapturePattern {
    /// Compiles a user's `source`. `None` if it has no named group.
    pub(crate) fn compile(source: &str, ignore_case: bool) -> Result<Option<Self>, PatternError> {
        parse::check_length(source)?;
        let source = dialect::to_javascript(source)?;
        let (groups, names): (Vec<_>, Vec<_>) = parse::list_named_groups(&source)?.into_iter().unzip();
        if names.is_empty() {
            return Ok(None);
        }
        let node = parse::parse_with_code_points(&source, ignore_case)?;
        let engine = if hir::is_exact(&node) && !has_divergent_repeat(&node, &groups) {
            Engine::Automaton(Automaton::with_captures(&hir::lower_with_captures(&node, &groups))?)
        } else {
            Engine::StepLimited(Backtracker::with_captures(&node, &groups))
        };
        Ok(Some(Self { names, engine }))
    }

    pub(crate) fn get_names(&self) -> &[String] {
        &self.names
    }

    /// The successive matches in `line`, which must not contain `\n` or `\r`.
    pub(crate) fn find_all(&self, line: &str) -> Result<Vec<Captures>, StepLimit> {
        let haystack = Utf16Haystack::new(line);
        let text = haystack.as_str();
        let (mut all, mut from, mut remaining_steps) = (Vec::new(), 0, Backtracker::get_step_budget(text));
        while from <= text.len() && all.len() < MAX_MATCHES {
            let found = match &self.engine {
                Engine::Automaton(automaton) => automaton.find_captures(text, from, self.names.len()),
                Engine::StepLimited(backtracker) => backtracker.find_captures(text, from, &mut remaining_steps)?,
            };
            let Some((matched, groups)) = found else { break };
            from = matched.end;
            if matched.is_empty() {
                from += text[from..].chars().next().map_or(1, char::len_utf8);
            }
            let groups = groups.into_iter().map(|group| Some(haystack.to_line_range(group?))).collect();
            all.push(Captures { matched: haystack.to_line_range(matched), groups });
        }
        Ok(all)
    }
}

/// Unlike an automaton, JavaScript resets a group at each iteration, and rejects an iteration that matches nothing.
fn has_divergent_repeat(pattern: &Node, groups: &[usize]) -> bool {
    let mut is_divergent = false;
    pattern.visit_nodes(&mut |node| {
        let Node::Repeat(quantifier, body) = node else { return };
        is_divergent |= body.may_match_empty();
        if quantifier.max != Some(1) {
            body.visit_nodes(&mut |inner| {
                is_divergent |= matches!(inner, Node::Capture(group, _) if groups.contains(group));
            });
        }
    });
    is_divergent
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Each match as its groups joined by commas, with `-` for one that did not participate.
    fn list_groups(source: &str, line: &str) -> Vec<String> {
        let all = CapturePattern::compile(source, false).unwrap().unwrap().find_all(line).unwrap();
        let format_groups = |captures: Captures| {
            Vec::from_iter(captures.groups.into_iter().map(|group| group.map_or("-", |range| &line[range]))).join(",")
        };
        all.into_iter().map(format_groups).collect()
    }

    #[test]
    fn both_engines_capture_as_javascript_does() {
        for (source, line, expected) in [
            (r"loss=(?<loss>\S+)", "val_loss=1 loss=9", &["1", "9"][..]),
            (r"(\w+) (?<a>\d+)(?:/(?<b>\d+))?", "😀 x 1 y 2/3", &["1,-", "2,3"]),
            (r"(?<n>\d+)ms|(?<n>\d+)s", "5s", &["-,5"]),
            (r"(?<=😀 )(?<a>.+?)(?=!)", "😀 错😀!", &["错😀"]),
            (r"(?<=(?<a>\d+) )x", "12 x", &["12"]),
            (r"(?:(?<a>x)|y)+", "xy", &["-"]),
            (r"z(?<a>x*)?", "z", &["-"]),
            (r"(?<q>['|])(?<text>.*?)\k<q>", "'a|b' |c|", &["',a|b", "|,c"]),
            (r"(?<a>\d*)", "错1", &["", "1", ""]),
        ] {
            assert_eq!(list_groups(source, line), expected, "{source}");
            // A lookahead that always holds selects the backtracker.
            assert_eq!(list_groups(&format!("(?:{source})(?!\\0)"), line), expected, "{source}");
        }
    }

    #[test]
    fn a_pattern_without_names_is_not_compiled() {
        assert!(CapturePattern::compile(r"(a)(?<=b)", false).unwrap().is_none());
    }
}
