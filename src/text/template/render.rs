//! Writes rows. Source text is only on quoted lines, and ids and counts only on others, so it cannot forge them.

use std::collections::{HashMap, HashSet};
use std::fmt::Write;

use super::abbreviate::{Abbreviation, READABLE_BYTES};
use super::grouper::TemplateRow;
use crate::text::record::{find_cause_lines, select_record_lines, shorten_line};
use crate::text::{Line, QUOTE_PREFIX, truncate_start};

const LINE_OVERHEAD: usize = 1 + QUOTE_PREFIX.len();
const MAX_FILE_BYTES: usize = 40;
/// A record gets as many bytes as this many single lines.
const RECORD_SHARES: usize = 4;
const MIN_TRUNCATED_BYTES: usize = 16;

/// A row whose example has at most `max_line_bytes`: `\n> example\n#id ×count`.
pub(crate) fn render_row(row: &TemplateRow, max_line_bytes: usize) -> String {
    let line = shorten_line(&Line::new(row.example.get_line(), row.example.matched.clone()), max_line_bytes);
    format!("\n{QUOTE_PREFIX}{line}{}", format_counts(row, 1))
}

/// The line that follows `shown_count` lines of the example of `row`.
fn format_counts(row: &TemplateRow, shown_count: usize) -> String {
    let omitted_count = (row.example.lines.len() - shown_count) as u64 + row.example.omitted_count;
    let mut text = format!("\n#{}", row.id);
    text.extend((row.count > 1).then(|| format!(" ×{}", row.count)));
    text.extend(match omitted_count {
        0 => (row.line_count != row.count).then(|| format!(" ({} lines)", row.line_count)),
        _ => Some(format!(" ({} lines; {omitted_count} of this one omitted)", row.line_count)),
    });
    text.extend(row.has_other_files.then_some(" in several files"));
    text
}

/// A row that is prepared for rendering at several sizes.
pub(crate) struct RowLayout<'a> {
    pub row: &'a TemplateRow,
    /// Rows are listed by ascending `section`, and share a prefix only within one.
    pub section: u8,
    /// The example is not shortened to less than this.
    pub min_bytes: usize,
    /// Follows the id and the counts.
    pub note: String,
    abbreviation: Abbreviation<'a>,
    prefix_key: String,
    cause_indices: Vec<usize>,
}

impl<'a> RowLayout<'a> {
    pub(crate) fn new(row: &'a TemplateRow, section: u8) -> Self {
        let abbreviation = Abbreviation::new(row.example.get_line(), row.example.matched.clone());
        let lines: Vec<_> = row.example.lines.iter().map(String::as_str).collect();
        let cause_indices = if lines.len() > 1 { find_cause_lines(&lines) } else { Vec::new() };
        let prefix_key = abbreviation.get_prefix_key();
        Self { row, section, min_bytes: 0, note: String::new(), prefix_key, abbreviation, cause_indices }
    }

    /// The length of the shortest readable form of the matched line.
    pub(crate) fn measure_line(&self) -> usize {
        self.abbreviation.render(0, false).len()
    }

    fn get_cluster(&self) -> (u8, &str) {
        (self.section, &self.prefix_key)
    }

    fn format_line_start(&self, max_file_bytes: usize) -> String {
        let file = self.row.example.file.as_ref();
        let file = file.map_or_default(|file| format!("{}: ", truncate_start(file, max_file_bytes)));
        format!("\n{QUOTE_PREFIX}{file}")
    }

    /// The row with about `line_bytes` for each line.
    fn render(&self, line_bytes: usize, has_label: bool) -> String {
        let (example, line_bytes) = (&self.row.example, line_bytes.max(self.min_bytes));
        let line_start = self.format_line_start(MAX_FILE_BYTES.max(line_bytes / 2));
        let mut indices = vec![example.match_index];
        if example.lines.len() > 1 {
            let lines: Vec<_> = example.lines.iter().map(String::as_str).collect();
            indices = select_record_lines(&lines, example.match_index, LINE_OVERHEAD, line_bytes * RECORD_SHARES);
            let missing: Vec<_> = self.cause_indices.iter().filter(|index| !indices.contains(index)).collect();
            indices.extend(missing);
        }
        let mut text = String::new();
        for &index in &indices {
            let line = match index == example.match_index {
                true => self.abbreviation.render(line_bytes, has_label),
                false => shorten_line(&Line::new(&example.lines[index], 0..0), line_bytes.max(READABLE_BYTES)),
            };
            write!(text, "{line_start}{line}").expect("a String cannot fail");
        }
        text + &format_counts(self.row, indices.len()) + &self.note
    }

    /// The matched line alone, in at most `max_bytes`.
    fn truncate(&self, max_bytes: usize) -> Option<String> {
        let (line_start, counts) = (self.format_line_start(max_bytes / 5), format_counts(self.row, 1) + &self.note);
        let line_bytes = max_bytes.checked_sub(line_start.len() + counts.len())?;
        (line_bytes >= MIN_TRUNCATED_BYTES).then(|| line_start + &self.abbreviation.truncate(line_bytes) + &counts)
    }
}

/// Renders as many of `ranked` as fit in `max_bytes` in their shortest readable form, and then lengthens them to fill
/// it. Returns the text and its rows.
pub(crate) fn render_rows<'a>(ranked: &[RowLayout<'a>], max_bytes: usize) -> (String, Vec<&'a TemplateRow>) {
    let (mut selected, mut clusters, mut remaining_bytes) = (Vec::new(), HashSet::new(), max_bytes);
    for layout in ranked {
        let length = layout.render(0, !clusters.contains(&layout.get_cluster())).len();
        if length <= remaining_bytes {
            remaining_bytes -= length;
            clusters.insert(layout.get_cluster());
            selected.push(layout);
        } else if selected.is_empty() {
            return layout.truncate(max_bytes).map_or_default(|text| (text, vec![layout.row]));
        }
    }

    // The sort is stable, so each cluster starts with the row that was measured with its label.
    let mut first_indices = HashMap::new();
    for (index, layout) in selected.iter().enumerate() {
        first_indices.entry(layout.get_cluster()).or_insert(index);
    }
    selected.sort_by_key(|layout| (layout.section, first_indices[&layout.get_cluster()]));
    let render_at = |index: usize, line_bytes| {
        let has_label = index == 0 || selected[index - 1].get_cluster() != selected[index].get_cluster();
        selected[index].render(line_bytes, has_label)
    };
    let render_all = |line_bytes| (0..selected.len()).map(|index| render_at(index, line_bytes)).collect::<Vec<_>>();
    let count_bytes = |texts: &[String]| texts.iter().map(String::len).sum::<usize>();

    let max_example_bytes = selected.iter().map(|layout| layout.row.example.count_bytes()).max().unwrap_or(0);
    let (mut texts, mut low, mut high) = (render_all(0), 0, max_example_bytes);
    while low < high {
        let middle = (low + high).div_ceil(2);
        match render_all(middle) {
            longer if count_bytes(&longer) <= max_bytes => (texts, low) = (longer, middle),
            _ => high = middle - 1,
        }
    }
    let mut remaining_bytes = max_bytes - count_bytes(&texts);
    for (index, text) in texts.iter_mut().enumerate() {
        let whole = render_at(index, max_example_bytes);
        if let Some(rest) = (remaining_bytes + text.len()).checked_sub(whole.len()) {
            (*text, remaining_bytes) = (whole, rest);
        }
    }
    (texts.concat(), selected.iter().map(|layout| layout.row).collect())
}
