//! The text of a notice. Every line from the source starts with `> `; no other line does.

use super::batch::Batch;
use super::lines::{
    MAX_LABEL_BYTES, MAX_SHARES, MIN_LINE_BYTES, SEARCH_TOOL, format_line_count, format_omitted, render_all_lines,
    render_first_and_last_lines,
};
use super::overflow::{MIN_OVERFLOW_BYTES, render_overflow};
use super::report::TemplateReport;
use super::search_call::{SearchFilter, format_failure_search, format_search_since, format_template_search};
use super::shown::ShownTemplates;
use crate::host::JobId;
use crate::text::failure::FailureReport;
use crate::text::{quote_lines, sanitize_and_truncate, truncate_end, truncate_start};
use crate::watch::end_reason::EndReason;

/// If every line fits once the long ones are shortened to this, the lines are not grouped.
const MIN_UNGROUPED_LINE_BYTES: usize = 512;

pub(crate) struct Notice<'a> {
    pub label: &'a str,
    pub job: &'a JobId,
    pub batch: &'a Batch,
    /// Messages about the watch itself.
    pub messages: &'a [String],
    pub end_reason: Option<&'a EndReason>,
    /// The agent's note to itself.
    pub note: Option<&'a str>,
    /// The source's last lines, matched or not.
    pub last_lines: &'a [String],
    /// Replaces `batch` and `last_lines`, unless `batch` is the failed command's whole output and fits.
    pub failure: Option<&'a FailureReport>,
}

impl Notice<'_> {
    /// [`Self::render_for_watch`] for a watch that has no pattern and has shown nothing.
    pub(crate) fn render(&self, max_bytes: usize) -> String {
        self.render_for_watch(max_bytes, SearchFilter::default(), &mut ShownTemplates::default(), None)
    }

    /// At most `max_bytes`, which is at least 256. Space goes to the header, the note, the end reason, messages, then
    /// lines. Adds the templates of `batch` that it shows to `shown`. `report` follows `batch`.
    pub(crate) fn render_for_watch(
        &self,
        max_bytes: usize,
        filter: SearchFilter<'_>,
        shown: &mut ShownTemplates,
        mut report: Option<&mut TemplateReport>,
    ) -> String {
        let Self { label, job, batch, .. } = self;
        let format_header = |report: Option<&TemplateReport>| {
            let mut header = format!("[watch {} · {job}]", truncate_start(label, MAX_LABEL_BYTES.min(max_bytes / 10)));
            let line_count = batch.count_lines() + report.map_or(0, |report| report.line_count);
            header
                .extend((batch.has_lines() || line_count > 0).then(|| format!(" {}:", format_line_count(line_count))));
            header
        };
        let header = format_header(report.as_deref());
        let reserved = if batch.has_lines() { format_omitted(batch.count_lines(), SEARCH_TOOL).len() } else { 0 };
        let note = self
            .note
            .map_or_default(|note| format!("\nYour note: {}", sanitize_and_truncate(note, max_bytes / MAX_SHARES)));
        let messages = self.render_messages((max_bytes - header.len() - note.len()).saturating_sub(reserved));
        let budget = max_bytes - header.len() - note.len() - messages.len();
        let has_other_lines = batch.has_lines() || self.failure.is_some() || !self.last_lines.is_empty();
        let report_text = report.as_deref_mut().map_or_default(|report| {
            let search_call = format_search_since(job, Some(report.started_at), filter);
            report.render(&search_call, if has_other_lines { budget.saturating_sub(reserved) / 2 } else { budget })
        });
        // Rendering may have deferred some of the report's lines.
        let (header, budget) = (format_header(report.as_deref()), budget - report_text.len());
        let messages = report_text + &messages;
        if let Some(failure) = self.failure
            && (failure.line_count > batch.count_lines() || render_all_lines(batch, usize::MAX, budget).is_none())
        {
            return header + &self.render_failure(failure, budget) + &messages + &note;
        }
        let last_lines = self.render_last_lines(if batch.has_lines() { (budget - reserved) / 2 } else { budget });
        header + &self.render_batch(filter, shown, budget - last_lines.len()) + &messages + &last_lines + &note
    }

    fn render_failure(&self, failure: &FailureReport, budget: usize) -> String {
        let whole = failure.render(usize::MAX);
        if failure.get_search().is_none() && whole.len() <= budget {
            return whole;
        }
        let format_rest =
            |call: &str| format!("\n(selected from {}; see {call})", format_line_count(failure.line_count));
        let rests = [format_rest(&format_failure_search(self.job)), format_rest(SEARCH_TOOL)];
        let rest = rests.into_iter().find(|rest| rest.len() <= budget / 2).unwrap_or_default();
        failure.render(budget - rest.len()) + &rest
    }

    fn render_batch(&self, filter: SearchFilter<'_>, shown: &mut ShownTemplates, budget: usize) -> String {
        let batch = self.batch;
        let shortened_sizes = std::iter::successors(Some(budget), |size| Some(size * 3 / 4));
        let mut line_sizes =
            [usize::MAX].into_iter().chain(shortened_sizes.take_while(|size| *size >= MIN_UNGROUPED_LINE_BYTES));
        if let Some(text) = line_sizes.find_map(|line_bytes| render_all_lines(batch, line_bytes, budget)) {
            let rows = batch.to_rows().1;
            shown.insert_rows(&rows);
            if rows.iter().any(|row| row.has_wildcard) {
                shown.insert_rows(&batch.to_strict_rows());
            }
            return text;
        }
        // A batch that version 0.3.0 stored has no templates for its omitted lines.
        let has_templates = batch.omitted_count == 0 || !batch.omitted.is_empty();
        if budget < MIN_OVERFLOW_BYTES || !has_templates || batch.iter().count() == 1 {
            if batch.iter().count() == 1 && budget >= MIN_OVERFLOW_BYTES {
                shown.insert_rows(&batch.to_rows().1);
            }
            return render_first_and_last_lines(batch, budget);
        }
        render_overflow(batch, &format_template_search(self.job, batch, filter), shown, budget)
    }

    fn render_messages(&self, mut budget: usize) -> String {
        let count = self.batch.step_limit_count;
        let step_limit = (count > 0)
            .then(|| format!("The pattern hit its step limit, leaving {} undecided.", format_line_count(count)));
        let replaced = match self.batch.get_replaced_count() {
            0 => None,
            1 => Some("(1 earlier match was overwritten by a later frame)".into()),
            count => Some(format!("({count} earlier matches were overwritten by later frames)")),
        };
        let end_message = self.end_reason.map(EndReason::to_string);
        let mut lines = Vec::new();
        let messages = end_message.iter().chain(&replaced).chain(self.messages).chain(&step_limit);
        for message in messages.chain(&self.batch.warnings.items) {
            if budget > MIN_LINE_BYTES {
                budget -= lines.push_mut(format!("\n{}", truncate_end(message, budget - 1))).len();
            }
        }
        // The end reason gets its space first, but is shown last.
        if end_message.is_some() && !lines.is_empty() {
            lines.rotate_left(1);
        }
        lines.concat()
    }

    fn render_last_lines(&self, budget: usize) -> String {
        const HEADING: &str = "\nIts last lines:";
        if self.last_lines.iter().all(|line| self.batch.iter().any(|entry| entry.text == *line)) {
            return String::new();
        }
        let mut budget = budget.saturating_sub(HEADING.len());
        let share = (budget / MAX_SHARES).max(MIN_LINE_BYTES * 4);
        let mut shown = quote_lines(self.last_lines.iter().rev().map(|line| truncate_end(line, share)), &mut budget);
        shown.reverse();
        if shown.is_empty() { String::new() } else { format!("{HEADING}{}", shown.concat()) }
    }
}
