//! Writes the lines of a watch with `wake_on: "new"`: each alert with its reason, then the counts of known templates.

use std::cmp::Reverse;
use std::collections::HashSet;
use std::time::Duration;
use std::{fmt, mem};

use super::entry::LINE_OVERHEAD;
use super::lines::{MAX_SHARES, SEARCH_TOOL, format_omitted};
use super::overflow::MIN_LEGEND_BYTES;
use crate::common::time::UnixMillis;
use crate::text::Line;
use crate::text::record::shorten_line;
use crate::text::template::{Example, RowLayout, TemplateRow, render_rows};

const ALERT_HEADING: &str = "\nNew or changed templates (#id ×count and the reason follow each example):";
const KNOWN_HEADING: &str = "\nKnown templates, counted since the last notice:";
const DIGEST_HEADING: &str = "\nDigest: nothing is new.";
const STORM_END_HEADING: &str = "\nDigest: the rate that jumped is back to normal.";
/// Later notices show at most this many alerts that did not fit. Other new templates wake when they recur.
const MAX_DEFERRED_ALERTS: usize = 256;
const MAX_KNOWN_EXAMPLE_BYTES: usize = 200;
/// The space for known templates after alerts, and in a notice without any.
const MAX_KNOWN_BYTES: usize = 400;
const MAX_DIGEST_BYTES: usize = 1200;
const BYTES_PER_KNOWN_ROW: usize = 80;
/// The size of a row's id and count.
const COUNTS_BYTES: usize = 16;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum AlertReason {
    New,
    /// `count` occurrences within `span`.
    Jump {
        earlier_per_minute: f64,
        count: u64,
        span: Duration,
    },
    Return {
        absence: Duration,
    },
}

impl fmt::Display for AlertReason {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match *self {
            Self::New => write!(formatter, "new"),
            Self::Jump { earlier_per_minute: rate, count, span } => {
                let (rate, unit) = if rate < 1.0 { (rate * 60.0, "h") } else { (rate, "min") };
                write!(formatter, "rate jumped from {rate:.0}/{unit} to {count} in {}", format_duration(span))
            }
            Self::Return { absence } => write!(formatter, "returned after {}", format_duration(absence)),
        }
    }
}

fn format_duration(duration: Duration) -> String {
    match duration.as_secs() {
        seconds @ ..120 => format!("{} s", seconds.max(1)),
        seconds @ ..7200 => format!("{} min", seconds / 60),
        seconds @ ..172_800 => format!("{} h", seconds / 3600),
        seconds => format!("{} days", seconds / 86_400),
    }
}

/// A template that justifies a wake.
#[derive(Clone, Debug)]
pub(crate) struct Alert {
    /// The key of the known template that includes `row`, or else that of `row`.
    pub key: u64,
    pub row: TemplateRow,
    pub reason: AlertReason,
}

/// The matched line of `example`, shortened, because a known template gets little space.
pub(crate) fn to_known_example(example: &Example) -> Example {
    let line = shorten_line(&Line::new(example.get_line(), example.matched.clone()), MAX_KNOWN_EXAMPLE_BYTES);
    let matched = if line == example.get_line() { example.matched.clone() } else { 0..0 };
    let omitted_count = example.omitted_count + example.lines.len().saturating_sub(1) as u64;
    Example { file: example.file.clone(), omitted_count, ..Example::from_line(&line, matched) }
}

pub(crate) struct TemplateReport {
    /// The most important first. Rendering leaves only those that were shown.
    pub alerts: Vec<Alert>,
    /// Rendering moves the alerts that did not fit here, if `can_defer`, and subtracts them from `line_count`.
    pub deferred_alerts: Vec<Alert>,
    /// A later notice can have lines.
    pub can_defer: bool,
    pub known_rows: Vec<TemplateRow>,
    pub line_count: u64,
    pub match_count: u64,
    pub started_at: UnixMillis,
    pub is_digest: bool,
    pub has_storm_ended: bool,
}

impl TemplateReport {
    /// At most `budget` bytes.
    pub(super) fn render(&mut self, search_call: &str, budget: usize) -> String {
        let has_legend = budget >= MIN_LEGEND_BYTES.max(search_call.len() * 3);
        let search_call = if has_legend { search_call } else { SEARCH_TOOL };
        let mut text = String::from(match self {
            Self { is_digest: true, has_storm_ended: true, .. } => STORM_END_HEADING,
            Self { is_digest: true, .. } => DIGEST_HEADING,
            _ if has_legend && !self.alerts.is_empty() => ALERT_HEADING,
            _ => "",
        });
        let deferred_bytes = if has_legend { format_deferred(self.alerts.len()).len() } else { 0 };
        let row_budget = budget.saturating_sub(format_omitted(self.line_count, search_call).len() + deferred_bytes);
        text += &self.render_alerts(row_budget.saturating_sub(text.len()));
        let known_count = self.append_known_rows(&mut text, row_budget);
        if has_legend && !self.deferred_alerts.is_empty() {
            text += &format_deferred(self.deferred_alerts.len());
        }
        let omitted_count = self.line_count.saturating_sub(count_alert_lines(&self.alerts) + known_count);
        text.extend((omitted_count > 0).then(|| format_omitted(omitted_count, search_call)));
        if text.len() <= budget { text } else { String::new() }
    }

    fn render_alerts(&mut self, budget: usize) -> String {
        // A row is whole or has a large share, so that a record is not reduced to make room for further alerts.
        let (mut layouts, mut used_bytes) = (Vec::new(), 0);
        for Alert { row, reason, .. } in &self.alerts {
            let note = format!(" {reason}");
            let overhead = LINE_OVERHEAD + row.example.file.as_ref().map_or(0, |file| file.len() + 2);
            let example_bytes: usize = row.example.lines.iter().map(|line| line.len() + overhead).sum();
            used_bytes += example_bytes.min(budget / MAX_SHARES) + COUNTS_BYTES + note.len();
            if used_bytes > budget && !layouts.is_empty() {
                break;
            }
            layouts.push_mut(RowLayout::new(row, 0)).note = note;
        }
        let (text, shown_rows) = render_rows(&layouts, budget);
        let shown_keys: HashSet<_> = shown_rows.iter().map(|row| row.get_key()).collect();
        (self.alerts, self.deferred_alerts) =
            mem::take(&mut self.alerts).into_iter().partition(|alert| shown_keys.contains(&alert.row.get_key()));
        self.deferred_alerts.truncate(if self.can_defer { MAX_DEFERRED_ALERTS } else { 0 });
        self.line_count = self.line_count.saturating_sub(count_alert_lines(&self.deferred_alerts));
        text
    }

    /// Appends the most frequent rows while `text` has at most `max_bytes`. Returns their number of lines.
    fn append_known_rows(&mut self, text: &mut String, max_bytes: usize) -> u64 {
        let share = if self.alerts.is_empty() { MAX_DIGEST_BYTES } else { MAX_KNOWN_BYTES };
        let budget = share.min(max_bytes.saturating_sub(text.len() + KNOWN_HEADING.len()));
        self.known_rows.sort_by_key(|row| Reverse(row.count));
        let rows = self.known_rows.iter().take(budget / BYTES_PER_KNOWN_ROW);
        let (rendered, shown_rows) = render_rows(&Vec::from_iter(rows.map(|row| RowLayout::new(row, 0))), budget);
        if !rendered.is_empty() {
            text.extend([KNOWN_HEADING, &rendered]);
        }
        shown_rows.iter().map(|row| row.line_count).sum()
    }
}

fn count_alert_lines(alerts: &[Alert]) -> u64 {
    alerts.iter().map(|alert| alert.row.line_count).sum()
}

fn format_deferred(alert_count: usize) -> String {
    format!("\n({alert_count} more did not fit, and follow in a later notice)")
}
