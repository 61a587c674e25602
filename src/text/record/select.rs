//! Selects the lines that explain a record.

use std::ops::Range;

use super::line_kind::{LineKind, ParsedLine, parse_leading_name};

/// How many lines next to each exception are selected before any other.
const MIN_FRAME_LINES: usize = 3;

/// An exception, and the lines that hold its frames.
struct Section {
    heading: usize,
    frames: Range<usize>,
}

/// The exceptions of a trace, in the order in which they were printed.
struct Trace {
    sections: Vec<Section>,
    root_index: usize,
    /// Python prints an exception after its frames, and its innermost frame last.
    is_reversed: bool,
}

impl Trace {
    fn parse(lines: &[ParsedLine<'_>]) -> Option<Self> {
        let first_frame = lines.iter().position(ParsedLine::is_stack_frame)?;
        if lines[first_frame].text.starts_with("File \"") {
            return Self::parse_python(lines);
        }
        // Frames that follow a test's report or a code frame explain less than that does.
        let is_code_frame = |line: &ParsedLine<'_>| line.kind == LineKind::Frame && line.text.contains(['|', '│']);
        if lines[..first_frame].iter().any(is_code_frame) {
            return None;
        }
        let is_thrown = |line: &ParsedLine<'_>| {
            matches!(line.kind, LineKind::Exception | LineKind::GoPanic | LineKind::RustPanic)
                || (line.indent > 0 && parse_leading_name(line.text).is_some_and(|name| name.ends_with("Exception")))
        };
        let first = lines[..first_frame].iter().position(is_thrown).unwrap_or(0);
        let is_cause = |line: &ParsedLine<'_>| {
            line.kind == LineKind::Cause || (line.kind == LineKind::Location && line.text.contains(":in "))
        };
        let causes = (first + 1..lines.len()).filter(|&index| is_cause(&lines[index]));
        let headings: Vec<_> = [first].into_iter().chain(causes).collect();
        let ends = headings[1..].iter().copied().chain([lines.len()]);
        let sections: Vec<_> =
            headings.iter().zip(ends).map(|(&heading, end)| Section { heading, frames: heading + 1..end }).collect();
        // PHP prints the root cause first. Java indents the causes of a suppressed exception.
        let is_root = |section: &Section| {
            let ParsedLine { text, indent, .. } = lines[section.heading];
            !text.starts_with("Next ")
                && !text.starts_with("Suppressed")
                && (indent == 0 || !text.starts_with("Caused"))
        };
        Some(Self { root_index: sections.iter().rposition(is_root).unwrap_or(0), sections, is_reversed: false })
    }

    fn parse_python(lines: &[ParsedLine<'_>]) -> Option<Self> {
        let (mut sections, mut frames_start) = (Vec::new(), None);
        for (index, line) in lines.iter().enumerate() {
            if line.is_stack_frame() {
                frames_start.get_or_insert(index);
            } else if line.indent == 0
                && parse_leading_name(line.text).is_some()
                && let Some(start) = frames_start.take()
            {
                sections.push(Section { heading: index, frames: start..index });
            }
        }
        (!sections.is_empty()).then_some(Self { sections, root_index: 0, is_reversed: true })
    }

    fn get_root(&self) -> &Section {
        &self.sections[self.root_index]
    }

    /// The exception that was not handled.
    fn get_outer(&self) -> &Section {
        &self.sections[if self.root_index == 0 { self.sections.len() - 1 } else { 0 }]
    }

    /// The index of the line of `section` that is `depth` lines from its innermost frame.
    fn get_frame_index(&self, section: &Section, depth: usize) -> Option<usize> {
        let mut frames = section.frames.clone();
        if self.is_reversed { frames.nth_back(depth) } else { frames.nth(depth) }
    }

    /// Line indices, most useful first.
    fn rank_lines(&self, line_count: usize) -> Vec<usize> {
        let (root, outer) = (self.get_root(), self.get_outer());
        let list_frames = |depths: Range<usize>| {
            depths.flat_map(move |depth| [root, outer].map(|section| self.get_frame_index(section, depth))).flatten()
        };
        let mut ranked = vec![0, root.heading, outer.heading];
        ranked.extend(list_frames(0..MIN_FRAME_LINES));
        ranked.extend(self.sections.iter().rev().map(|section| section.heading));
        ranked.extend(list_frames(MIN_FRAME_LINES..line_count));
        ranked
    }

    /// The message, the root cause, its frames, and then the other lines.
    fn get_display_group(&self, index: usize) -> u8 {
        let (root, outer) = (self.get_root(), self.get_outer());
        let first = &self.sections[0];
        match index {
            _ if index < first.heading.min(first.frames.start) || index == 0 || index == outer.heading => 0,
            _ if index == root.heading => 1,
            _ if root.frames.contains(&index) => 2,
            _ => 3,
        }
    }
}

/// The indices of the `lines` of one record that explain it best in about `max_bytes`, in the order in which to show
/// them. They include `match_index`. Each line costs `line_overhead` bytes more than its length.
pub(crate) fn select_record_lines(
    lines: &[&str],
    match_index: usize,
    line_overhead: usize,
    max_bytes: usize,
) -> Vec<usize> {
    let get_cost = |index: usize| lines[index].len() + line_overhead;
    if (0..lines.len()).map(get_cost).sum::<usize>() <= max_bytes {
        return (0..lines.len()).collect();
    }
    let parsed: Vec<_> = lines.iter().map(|line| ParsedLine::new(line)).collect();
    let trace = Trace::parse(&parsed);
    let ranked = trace.as_ref().map_or_else(|| rank_block_lines(&parsed), |trace| trace.rank_lines(lines.len()));
    let (mut is_selected, mut byte_count, mut miss_count) = (vec![false; lines.len()], 0, 0);
    for index in [match_index].into_iter().chain(ranked).chain(match_index..lines.len()).chain((0..match_index).rev()) {
        if is_selected.get(index) != Some(&false) {
            continue;
        }
        if byte_count + get_cost(index) <= max_bytes || index == match_index {
            (is_selected[index], byte_count) = (true, byte_count + get_cost(index));
        } else if miss_count == MIN_FRAME_LINES {
            // Further lines would be selected only for being short.
            break;
        } else {
            miss_count += 1;
        }
    }
    let mut selected: Vec<_> = (0..lines.len()).filter(|&index| is_selected[index]).collect();
    if let Some(trace) = trace {
        selected.sort_by_key(|&index| trace.get_display_group(index));
    }
    selected
}

/// The first line, then assertions, compared values and locations, then the marked lines of code frames.
fn rank_block_lines(lines: &[ParsedLine<'_>]) -> Vec<usize> {
    const VALUE_STARTS: [&str; 12] =
        ["E ", "● ", "Expected", "Received", "expected", "actual", "left:", "right:", "- ", "+ ", "File: ", "--> "];
    let get_rank = |(index, line): (usize, &ParsedLine<'_>)| {
        let is_value = VALUE_STARTS.iter().any(|start| line.text.starts_with(start)) || line.is_go_log();
        let is_location = line.text.starts_with("╭─[") || matches!(line.kind, LineKind::Location | LineKind::Exception);
        let rank = match index {
            0 => 0,
            _ if is_value || is_location || line.kind == LineKind::Cause => 1,
            _ if index == 1 || line.text.starts_with('>') => 2,
            _ if line.is_stack_frame() => return None,
            _ => 3,
        };
        Some((rank, index))
    };
    let mut ranked: Vec<_> = lines.iter().enumerate().filter_map(get_rank).collect();
    ranked.sort_unstable();
    ranked.into_iter().map(|(_, index)| index).collect()
}

/// The indices of the lines that tell this record from others with the same first line: its exception, its root cause
/// and its top frame, or else its first lines of detail. They are ascending, and exclude 0.
pub(crate) fn find_cause_lines(lines: &[&str]) -> Vec<usize> {
    if lines.len() < 2 {
        return Vec::new();
    }
    let parsed: Vec<_> = lines.iter().map(|line| ParsedLine::new(line)).collect();
    let mut indices = if let Some(trace) = Trace::parse(&parsed) {
        let (root, outer) = (trace.get_root(), trace.get_outer());
        let mut frames = (0..).map_while(|depth| trace.get_frame_index(root, depth));
        let top_frame = frames.find(|&index| parsed[index].is_stack_frame());
        // A Rust panic's message and ASP.NET's are on the second line, and a Go frame's function is above its file.
        let message = matches!(parsed[1].kind, LineKind::Text | LineKind::Indented).then_some(1);
        let function =
            top_frame.and_then(|index| index.checked_sub(1)).filter(|&index| parsed[index].kind == LineKind::Call);
        [Some(outer.heading), Some(root.heading), message, function.or(top_frame)].into_iter().flatten().collect()
    } else {
        rank_block_lines(&parsed).into_iter().take(3).chain([1]).collect::<Vec<_>>()
    };
    indices.retain(|&index| index > 0);
    indices.sort_unstable();
    indices.dedup();
    indices
}
