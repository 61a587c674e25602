//! A page's outline, rendered within a byte budget. No I/O.
//!
//! Every line from the page starts with `> `; no other line does.

use std::collections::{BTreeSet, HashSet};

use crate::browser::state::World;
use crate::common::multiset::multiset_difference;
use crate::text::{QUOTE_PREFIX, quote_lines};

/// A longer line is wrapped, so that each line fits in the smallest budget.
const MAX_LINE_BYTES: usize = 700;
const MAX_INDENT: usize = 20;
/// Reserved for the summary that follows the lines.
const FOOTER_BYTES: usize = 200;
const CONTEXT_LINES: usize = 2;
const NEW_PAGE_BYTES: usize = 4096;
const ADDED_BYTES: usize = 3072;
const REMOVED_BYTES: usize = 768;

pub(crate) struct Outline {
    /// Identifies the document.
    document: Option<World>,
    lines: Vec<String>,
    is_truncated: bool,
}

impl Outline {
    pub(crate) fn new(document: Option<World>, text: &str, is_truncated: bool) -> Self {
        let mut lines = Vec::new();
        for line in text.lines() {
            let mut rest = line.trim_start();
            let indent = &line[..(line.len() - line.trim_start_matches(' ').len()).min(MAX_INDENT)];
            while rest.len() > MAX_LINE_BYTES {
                let limit = rest.floor_char_boundary(MAX_LINE_BYTES);
                let end = rest[..limit].rfind(' ').filter(|space| *space > limit / 2).unwrap_or(limit);
                lines.push([indent, &rest[..end]].concat());
                rest = rest[end..].trim_start();
            }
            lines.push([indent, rest].concat());
        }
        Self { document, lines, is_truncated }
    }

    /// At most `budget` bytes from line `offset` on. With a `query`, only the matching lines and their context.
    pub(crate) fn render_window(&self, query: Option<&str>, offset: usize, budget: usize) -> String {
        let max_bytes = budget - FOOTER_BYTES;
        let mut text = match query {
            Some(query) => self.render_matches(query, offset, max_bytes),
            None => self.render_lines(offset, max_bytes),
        };
        if self.is_truncated {
            text += "\n(The page is too large to read in full; its end is missing.)";
        }
        text
    }

    fn render_lines(&self, offset: usize, mut max_bytes: usize) -> String {
        let quoted = quote_lines(self.lines.iter().skip(offset), &mut max_bytes);
        let (text, shown_count) = (quoted.concat().trim_start().to_owned(), quoted.len());
        let (end, total) = (offset.saturating_add(shown_count), self.lines.len());
        match (offset, end < total) {
            _ if total == 0 => "(The page shows no text; browser_screenshot shows the rest.)".into(),
            _ if shown_count == 0 => format!("(It has only {total} lines; give a smaller offset.)"),
            (0, false) => text,
            (_, false) => format!("{text}\n(The {offset} lines before these are left out.)"),
            _ => format!(
                "{text}\n({} of {total} lines are left out; use browser_snapshot with offset {end}, or a query.)",
                total - shown_count
            ),
        }
    }

    fn render_matches(&self, query: &str, offset: usize, max_bytes: usize) -> String {
        let query = query.split_whitespace().collect::<Vec<_>>().join(" ").to_lowercase();
        let is_match = |index: &usize| self.lines[*index].to_lowercase().contains(&query);
        let total = self.lines.len();
        let matches: Vec<_> = (offset..total).filter(is_match).collect();
        let render = |context: usize| {
            let expand = |index: &usize| index.saturating_sub(context).max(offset)..total.min(index + context + 1);
            let indices: BTreeSet<_> = matches.iter().take(max_bytes).flat_map(expand).collect();
            let (mut text, mut next) = (String::new(), None);
            for index in indices {
                let header = if next == Some(index) { String::new() } else { format!("(at offset {index})\n") };
                let part = format!("{header}{QUOTE_PREFIX}{}\n", self.lines[index]);
                if text.len() + part.len() > max_bytes {
                    return (text, Some(index));
                }
                text += &part;
                next = Some(index + 1);
            }
            (text, None)
        };
        // Omit the context lines if they do not all fit, to show more matches.
        let (text, next) = Some(render(CONTEXT_LINES)).filter(|(_, next)| next.is_none()).unwrap_or_else(|| render(0));
        let more = next.map_or_default(|index| format!(" For the rest, add offset {index}."));
        format!("{text}({} of {total} lines match; the others are left out.{more})", matches.len())
    }

    pub(crate) fn is_same_document(&self, other: &Self) -> bool {
        self.document == other.document
    }

    pub(crate) fn render_new_page(&self) -> String {
        format!("The page shows:\n{}", self.render_window(None, 0, NEW_PAGE_BYTES))
    }

    /// The differences from `before`, an outline of the same document. `interim` was read while the page was settling.
    pub(crate) fn render_changes(&self, before: &Self, interim: Option<&Self>) -> String {
        let added = subtract_lines(&self.lines, &before.lines);
        let updated_refs: HashSet<_> = added.iter().filter_map(|line| find_first_ref(line)).collect();
        let mut removed = subtract_lines(&before.lines, &self.lines);
        removed.retain(|line| find_first_ref(line).is_none_or(|first| !updated_refs.contains(first)));
        let mut transient = Vec::new();
        if let Some(interim) = interim.filter(|interim| self.is_same_document(interim)) {
            let persistent: HashSet<_> = self.lines.iter().chain(&before.lines).collect();
            transient.extend(interim.lines.iter().filter(|line| !persistent.contains(line)));
        }
        let first_moved = self.lines.iter().zip(&before.lines).position(|(new, old)| new != old);
        let moved = first_moved.filter(|_| added.is_empty() && self.lines.len() == before.lines.len());
        let parts = [
            render_section("Shown for a moment:", &transient, REMOVED_BYTES),
            render_section("Now shown:", &added, ADDED_BYTES),
            render_section("No longer shown:", &removed, REMOVED_BYTES),
            moved.and_then(|start| render_section("In a new order:", &self.lines[start..], ADDED_BYTES)),
        ];
        let parts: Vec<_> = parts.into_iter().flatten().collect();
        if parts.is_empty() { "The page's text did not change.".into() } else { parts.join("\n") }
    }
}

fn subtract_lines<'a>(left: &'a [String], right: &[String]) -> Vec<&'a String> {
    multiset_difference(left, right).into_iter().map(|index| &left[index]).collect()
}

fn find_first_ref(line: &str) -> Option<&str> {
    line.split_once(" [e")?.1.split_once(']').map(|(number, _)| number)
}

fn render_section(heading: &str, lines: &[impl std::fmt::Display], mut max_bytes: usize) -> Option<String> {
    let quoted = quote_lines(lines, &mut max_bytes);
    let (text, omitted_count) = (quoted.concat(), lines.len() - quoted.len());
    let more = if omitted_count > 0 { format!("\n({omitted_count} more lines)") } else { String::new() };
    (!lines.is_empty()).then(|| format!("{heading}{text}{more}"))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parse_outline(text: &str) -> Outline {
        Outline::new(None, text, false)
    }

    #[test]
    fn following_the_offsets_reaches_every_word_once_within_the_budget() {
        let mut random = fastrand::Rng::with_seed(3);
        for _ in 0..100 {
            let pieces = ["词", "word", " ", " ", "\n", "\n   ", &"长".repeat(900)];
            let text: String =
                (0..random.usize(1..200)).map(|_| random.choice(pieces).unwrap()).chain(["end"]).collect();
            let (page, budget, query) =
                (parse_outline(&text), random.usize(1000..5000), random.bool().then_some("WORD"));
            let (mut output, mut offset) = (String::new(), Some(0));
            while let Some(start) = offset {
                let window = page.render_window(query, start, budget);
                assert!(window.len() <= budget);
                output.extend(window.lines().filter_map(|line| line.strip_prefix(QUOTE_PREFIX)));
                let hint = window.lines().last().unwrap().split_once(" offset ");
                offset = hint.map(|(_, rest)| rest.split([',', '.']).next().unwrap().parse().unwrap());
            }
            let strip_whitespace = |text: &str| text.split_whitespace().collect::<String>();
            match query {
                None => assert_eq!(strip_whitespace(&output), strip_whitespace(&text)),
                Some(_) => assert!(
                    output.matches("word").count() >= page.lines.iter().map(|line| line.matches("word").count()).sum()
                ),
            }
        }
    }

    #[test]
    fn changes_list_added_removed_transient_and_reordered_lines() {
        let before = parse_outline("a\na\ntextbox [e1]\nb");
        let changes =
            |now: &str, interim: &str| parse_outline(now).render_changes(&before, Some(&parse_outline(interim)));
        assert_eq!(
            changes("a\ntextbox [e1] value=\"x\"\nb", "a\nSaving"),
            "Shown for a moment:\n> Saving\nNow shown:\n> textbox [e1] value=\"x\"\nNo longer shown:\n> a"
        );
        assert_eq!(changes("a\na\nb\ntextbox [e1]", ""), "In a new order:\n> b\n> textbox [e1]");
        assert_eq!(changes("a\na\ntextbox [e1]\nb", ""), "The page's text did not change.");
    }
}
