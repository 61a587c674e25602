//! Orders the evidence, its context and the tail by how much they say about the failure.
//!
//! Each line gets a score from 0 to 1: the highest that any of its roles gives it.

use std::collections::{BTreeMap, HashMap, HashSet};

use super::classify::{
    CLEANUP_HEADER, Kind, STEP_HEADER, classify_line, has_location, is_comparison, is_library_frame, is_noise,
    strip_ci_prefix,
};
use super::evidence::{Evidence, Excerpt};
use crate::text::line::Line;
use crate::text::record::shorten_line;
use crate::text::template::TemplateId;

/// A line is shortened to one of this many shares of the report, or to two if it has `STRONG_SCORE`.
const SHARE_COUNT: usize = 18;
const MIN_LINE_BYTES: usize = 80;
/// A longer line that appears again adds nothing. A shorter one, such as `Expected: 1`, belongs to its own block.
const MIN_DUPLICATE_BYTES: usize = 44;
const RAW_TAIL_LINES: usize = 5;
const MAX_LINES_BEFORE: usize = 8;
const MAX_LINES_AFTER: usize = 30;
const PASSED_STEP_FACTOR: f32 = 0.4;
/// If any evidence has `STRONG_SCORE`, lines below `MIN_SCORE` are left out even if they fit.
const STRONG_SCORE: f32 = 0.6;
const MIN_SCORE: f32 = 0.16;

/// The end of the output or of a CI step.
#[derive(Clone, Debug)]
pub(super) struct Tail {
    /// The line that names the step's command.
    pub header: Option<Excerpt>,
    pub excerpt: Excerpt,
}

pub(super) struct RankedLine {
    pub text: String,
    pub offset: u64,
    /// The offset of the next line that is neither blank nor a repeat of this one.
    pub end_offset: u64,
    /// The number of consecutive identical lines that this one stands for.
    pub repeat_count: u64,
    /// Set if the line is evidence: the offset of the first line with its template, and the number of such lines.
    pub group: Option<(u64, u64)>,
    score: f32,
}

struct SourceLine<'a> {
    text: &'a str,
    offset: u64,
    end_offset: u64,
    repeat_count: u64,
}

/// The lines, best first.
pub(super) fn rank_lines(
    evidence: &[Evidence],
    failed_tails: &[Tail],
    last_tail: &Tail,
    max_bytes: usize,
) -> Vec<RankedLine> {
    let mut scores = Scores::default();
    for (index, tail) in failed_tails.iter().enumerate() {
        scores.add_tail(tail, if index == 0 { 1.0 } else { 0.8 });
    }
    scores.add_tail(last_tail, if failed_tails.is_empty() { 1.0 } else { 0.15 });
    let (mut min_score, mut has_context) = (0.0, true);
    let mut scored: Vec<_> = score_evidence(evidence).collect();
    scored.sort_by(|left, right| right.1.total_cmp(&left.1));
    for (item, score, group) in scored {
        if score >= STRONG_SCORE {
            min_score = MIN_SCORE;
        }
        // Scoring the context is costly, and no line of it scores more than `item`.
        has_context = has_context && score >= min_score && !scores.is_full_above(score, max_bytes);
        scores.add_evidence(item, score, group, has_context);
    }

    let mut lines: Vec<_> = scores.lines.into_values().collect();
    // Excerpts that start in one run of repeats each have a line for it.
    lines.dedup_by(|next, line| {
        let is_repeat = next.offset < line.end_offset;
        if is_repeat {
            line.score = line.score.max(next.score);
            line.end_offset = line.end_offset.max(next.end_offset);
        }
        is_repeat
    });
    lines.retain(|line| line.score >= min_score);
    lines.sort_by(|left, right| right.score.total_cmp(&left.score));
    let mut texts = HashSet::new();
    let (mut lines, duplicates): (Vec<_>, Vec<_>) = lines.into_iter().partition(|line| {
        texts.insert(line.text.trim_start().to_owned()) || line.text.len() < MIN_DUPLICATE_BYTES || line.score >= 1.0
    });
    lines.extend(duplicates);
    for line in &mut lines {
        let share_count = if line.score >= STRONG_SCORE { 2 } else { 1 };
        shorten_text(&mut line.text, (share_count * max_bytes / SHARE_COUNT).max(MIN_LINE_BYTES));
    }
    lines
}

/// Keeps the start of `text`, unless what makes it evidence is further on.
fn shorten_text(text: &mut String, max_bytes: usize) {
    if text.len() > max_bytes {
        let matched = classify_line(text).map(|(_, range)| range).filter(|range| range.start > max_bytes * 3 / 4);
        *text = shorten_line(&Line::new(text, matched.unwrap_or(0..0)), max_bytes).into_owned();
    }
}

fn get_weight(kind: Kind) -> f32 {
    match kind {
        Kind::Summary | Kind::FailedTest | Kind::Diagnostic | Kind::Crash => 0.95,
        Kind::Heading | Kind::Assertion => 0.85,
        Kind::Error => 0.8,
        Kind::Cause => 0.55,
        Kind::Mention => 0.4,
        Kind::Warning => 0.25,
    }
}

/// Within a kind, the first and the last templates score highest: the first error tends to cause the others, and the
/// last to end the run. Further lines of a template score less and less.
fn score_evidence(evidence: &[Evidence]) -> impl Iterator<Item = (&Evidence, f32, (u64, u64))> {
    let get_family = |item: &Evidence| (item.kind, item.is_from_passed_step);
    evidence.iter().enumerate().map(move |(index, item)| {
        let is_head = |other: &&Evidence| get_family(other) == get_family(item) && other.template_count > 0;
        let head_index = (0..=index)
            .rfind(|other| is_head(&&evidence[*other]) && evidence[*other].template == item.template)
            .unwrap_or(index);
        let earlier_count = evidence[..head_index].iter().filter(is_head).count() as f32;
        let later_count = evidence[head_index + 1..].iter().filter(is_head).count() as f32;
        let mut score = get_weight(item.kind) / (1.0 + 0.14 * earlier_count.min(later_count + 0.5));
        for earlier in &evidence[..index] {
            if get_family(earlier) == get_family(item) && earlier.template == item.template {
                score *= if earlier.wording_hash == item.wording_hash { 0.62 } else { 0.88 };
            }
        }
        score *= if item.is_from_passed_step { PASSED_STEP_FACTOR } else { 1.0 };
        (item, score, (evidence[head_index].offset, evidence[head_index].template_count))
    })
}

#[derive(Default)]
struct Scores {
    lines: BTreeMap<u64, RankedLine>,
}

impl Scores {
    fn add_line(&mut self, line: &SourceLine<'_>, score: f32) -> &mut RankedLine {
        let SourceLine { text, offset, end_offset, repeat_count } = *line;
        let create_line = || RankedLine { text: text.into(), offset, end_offset, repeat_count, group: None, score };
        let ranked = self.lines.entry(offset).or_insert_with(create_line);
        ranked.score = ranked.score.max(score);
        ranked.end_offset = ranked.end_offset.max(end_offset);
        ranked.repeat_count = ranked.repeat_count.max(repeat_count);
        ranked
    }

    /// Whether the distinct lines with more than `score` fill `max_bytes`, however they are shortened.
    fn is_full_above(&self, score: f32, max_bytes: usize) -> bool {
        let (mut texts, mut byte_count) = (HashSet::new(), 0);
        let lines = self.lines.values().filter(|line| line.score > score);
        lines.filter(|line| texts.insert(line.text.trim_start())).any(|line| {
            byte_count += line.text.len().min(MIN_LINE_BYTES);
            byte_count > max_bytes
        })
    }

    fn add_tail(&mut self, tail: &Tail, weight: f32) {
        for header in tail.header.iter().flat_map(split_lines) {
            self.add_line(&header, 0.9 * weight);
        }
        let step_offset = tail.header.as_ref().map_or(0, |header| header.offset);
        let mut template_counts: HashMap<TemplateId, i32> = HashMap::new();
        let mut distance: f32 = 0.0;
        for (index, line) in split_lines(&tail.excerpt).iter().rev().enumerate() {
            let similar_count = template_counts.entry(TemplateId::from_line(line.text)).or_default();
            let factor = if line.offset < step_offset || is_filler(line.text) {
                0.2
            } else if is_noise(line.text) {
                // A stack frame or a passing test near the end says where the run was.
                0.5 * 0.7f32.powi(*similar_count) / (1.0 + distance / 8.0)
            } else {
                0.87f32.powi(*similar_count).max(0.1)
            };
            *similar_count += 1;
            distance += factor.max(0.1) * (0.5 + line.text.len().min(300) as f32 / 120.0);
            let is_raw = index < RAW_TAIL_LINES && distance < RAW_TAIL_LINES as f32;
            let score = if is_raw { 1.0 } else { factor * 0.75 / (1.0 + distance / 25.0) };
            self.add_line(line, score * weight);
        }
    }

    fn add_evidence(&mut self, item: &Evidence, score: f32, group: (u64, u64), has_context: bool) {
        let line_excerpt = (!has_context).then(|| item.to_line_excerpt());
        let lines = split_lines(line_excerpt.as_ref().unwrap_or(&item.excerpt));
        let Some(index) = lines.iter().rposition(|line| line.offset <= item.offset) else { return };
        let line = &lines[index];
        let score = score * get_length_factor(line.text);
        self.add_line(line, score).group = Some(group);
        if !has_context {
            return;
        }
        let needs_location = !has_location(line.text) || is_library_frame(line.text);
        let before = score_lines_before(item.kind, line.text, &lines[..index], needs_location);
        let after = score_lines_after(item.kind, line.text, &lines[index + 1..], needs_location);
        for (context, factor) in before.into_iter().chain(after) {
            self.add_line(context, score * factor * get_length_factor(context.text));
        }
    }
}

type Context<'a, 'b> = Vec<(&'a SourceLine<'b>, f32)>;

/// A traceback's last frame comes before its exception, and a linter names the file above its indented messages.
fn score_lines_before<'a, 'b>(
    kind: Kind,
    text: &str,
    lines: &'a [SourceLine<'b>],
    mut needs_location: bool,
) -> Context<'a, 'b> {
    let mut context = Vec::new();
    if kind == Kind::Diagnostic && needs_location {
        context.extend(lines.iter().rfind(|line| get_indent(line.text) < get_indent(text)).map(|line| (line, 0.98)));
    }
    needs_location &= matches!(kind, Kind::Crash | Kind::Assertion | Kind::FailedTest);
    let mut factor = if kind == Kind::Summary { 0.55 } else { 0.45 };
    for line in lines.iter().rev().take(MAX_LINES_BEFORE).take_while(|line| !is_noise(line.text)) {
        if is_filler(line.text) {
            context.push((line, 0.15));
        } else if has_location(line.text) && std::mem::take(&mut needs_location) {
            context.push((line, if kind == Kind::FailedTest { 0.6 } else { 0.88 }));
        } else {
            context.push((line, if line.text.starts_with('>') { 0.8 } else { factor }));
            factor *= 0.8;
        }
    }
    context
}

fn score_lines_after<'a, 'b>(
    kind: Kind,
    text: &str,
    lines: &'a [SourceLine<'b>],
    mut needs_location: bool,
) -> Context<'a, 'b> {
    let mut context = Vec::new();
    // The message follows a line that ends with a colon or a location.
    let is_heading = text.ends_with([':', '：']) || text.contains("panicked at");
    let mut factor: f32 = if is_heading { 0.95 } else { 0.75 };
    let mut comparison_factor: f32 = 0.9;
    needs_location &= kind != Kind::Summary;
    let is_in_step = |line: &&SourceLine<'_>| line.text != CLEANUP_HEADER && !line.text.starts_with(STEP_HEADER);
    for line in lines.iter().take(MAX_LINES_AFTER).take_while(is_in_step) {
        let line_kind = classify_line(line.text).map(|(kind, _)| kind);
        let is_indented = get_indent(line.text) > get_indent(text);
        let is_sibling = line_kind == Some(kind) && !is_indented && kind != Kind::Assertion;
        if is_sibling || matches!(line_kind, Some(Kind::Summary | Kind::FailedTest | Kind::Heading | Kind::Warning)) {
            break;
        }
        let line_factor = if is_filler(line.text) {
            if line.text.contains('^') { factor } else { 0.15 }
        } else if has_location(line.text) && std::mem::take(&mut needs_location) {
            (factor + 0.3).min(0.95)
        } else if is_comparison(line.text) {
            comparison_factor *= 0.95;
            comparison_factor.min(factor + 0.35)
        } else if is_noise(line.text) {
            factor *= 0.8;
            if line.text.contains('|') || has_location(line.text) { factor * 0.6 } else { 0.1 }
        } else {
            let line_factor = if is_indented || is_heading { factor } else { factor * 0.8 };
            factor *= if is_indented { 0.88 } else { 0.8 };
            if line_kind.is_some() { (line_factor + 0.25).min(0.95) } else { line_factor }
        };
        context.push((line, line_factor));
    }
    context
}

/// A long line displaces several short ones.
fn get_length_factor(text: &str) -> f32 {
    1.0 - text.len().saturating_sub(100).min(200) as f32 / 1000.0
}

fn get_indent(text: &str) -> usize {
    text.len() - text.trim_start().len()
}

/// A rule, a CI group's marker, or a stack frame in a library.
fn is_filler(text: &str) -> bool {
    !text.contains(char::is_alphanumeric) || text.starts_with("##[endgroup]") || is_library_frame(text)
}

fn split_lines(excerpt: &Excerpt) -> Vec<SourceLine<'_>> {
    let mut lines: Vec<SourceLine<'_>> = Vec::new();
    let mut end_offset = excerpt.offset;
    for line in excerpt.text.split_inclusive('\n') {
        let (text, offset) = (strip_ci_prefix(line), end_offset);
        end_offset += line.len() as u64;
        match lines.last_mut() {
            Some(last) if text.is_empty() || text == last.text => {
                last.end_offset = end_offset;
                last.repeat_count += u64::from(!text.is_empty());
            }
            None if text.is_empty() => {}
            _ => lines.push(SourceLine { text, offset, end_offset, repeat_count: 1 }),
        }
    }
    lines
}
