//! The text of a wait's notices, of its call's result and of its job's output. Only output starts with `> `.

use super::observation::ConditionState;
use super::output::quote_output;
use super::progress::{ConditionProgress, WaitProgress, get_decisive_state};
use crate::host::JobId;
use crate::text::{sanitize_and_truncate, truncate_end};
use crate::watch::end_reason::EndReason;

/// If a condition's line would get less than this, the last conditions are listed by number instead.
const MIN_LINE_BYTES: usize = 64;
/// Output that is truncated to less than this is not useful.
const MIN_OUTPUT_BYTES: usize = 48;

pub(crate) struct WaitNotice<'a> {
    pub progress: &'a WaitProgress,
    pub job: &'a JobId,
    /// Messages about the wait itself. The last notice omits them.
    pub messages: &'a [String],
    pub end_reason: Option<&'a EndReason>,
    /// The agent's note to itself.
    pub note: Option<&'a str>,
}

impl WaitNotice<'_> {
    /// At most `max_bytes`, which is at least 256.
    pub(crate) fn render(&self, max_bytes: usize) -> String {
        let Self { progress, job, messages, end_reason, note } = *self;
        let loss = progress.has_unreported_loss.then_some("A condition can no longer hold; the wait goes on.");
        let message = match end_reason {
            Some(EndReason::Refused(cause)) => format!("The wait has ended, as it cannot be resumed: {cause}"),
            Some(EndReason::StoppedByUser) => "The user stopped this wait; do not repeat it unless they ask.".into(),
            Some(reason) => reason.to_string(),
            None => messages.iter().map(String::as_str).chain(loss).collect::<Vec<_>>().join(" "),
        };
        let heading = sanitize_and_truncate(&format_heading(job, &message), max_bytes / 2);
        if end_reason.is_none() && loss.is_none() {
            return heading;
        }
        // After the user's Stop, the note would read as an instruction to go on.
        let note = note.filter(|_| end_reason.is_some_and(|reason| *reason != EndReason::StoppedByUser));
        let note = note.map_or_default(|note| {
            format!("\n{}", sanitize_and_truncate(&format!("Your note: {note}"), max_bytes / 4))
        });
        let conditions = render_conditions(progress, end_reason, max_bytes - heading.len() - note.len());
        heading + &conditions + &note
    }
}

/// The notice of a wait that `job_kill` ended, in at most `max_bytes`.
pub(super) fn render_cancellation(progress: &WaitProgress, job: &JobId, max_bytes: usize) -> String {
    let heading = truncate_end(&format_heading(job, "The wait was cancelled after a job had ended."), max_bytes / 2);
    heading.clone() + &render_conditions(progress, None, max_bytes - heading.len())
}

fn format_heading(job: &JobId, message: &str) -> String {
    format!("[watch wait · {job}] {message}")
}

/// Every condition, each after a newline, in at most `budget` bytes. Those that explain `end_reason` come first.
pub(super) fn render_conditions(progress: &WaitProgress, end_reason: Option<&EndReason>, budget: usize) -> String {
    let decisive_state = match end_reason {
        Some(EndReason::WaitEnded(outcome)) => get_decisive_state(*outcome),
        _ => ConditionState::Impossible,
    };
    let has_ended = end_reason.is_some();
    let to_row = |(index, condition)| Row { number: index + 1, condition, has_ended };
    let mut rows: Vec<_> = progress.conditions.iter().enumerate().map(to_row).collect();
    rows.sort_by_key(|row| row.condition.state != decisive_state);
    let line_sizes: Vec<_> = rows.iter().map(|row| row.format_line(usize::MAX).len()).collect();
    let output_sizes: Vec<_> = rows.iter().map(|row| quote_output(&row.condition.output, usize::MAX).len()).collect();

    let sum_min_lines = |count| line_sizes[..count].iter().map(|size| MIN_LINE_BYTES.min(*size)).sum::<usize>();
    let get_output_reserve = |count| output_sizes[..count].iter().sum::<usize>().min(budget / 2);
    let fits = |count: &usize| {
        sum_min_lines(*count) + get_output_reserve(*count) + format_others(&rows[*count..], budget).len() <= budget
    };
    let count = (1..=rows.len()).rev().find(fits).unwrap_or(rows.len().min(1));
    let others = format_others(&rows[count..], budget);
    let mut remaining = budget - others.len();
    let line_budget = remaining.saturating_sub(get_output_reserve(count)).max(sum_min_lines(count)).min(remaining);
    let line_limit = find_size_limit(&line_sizes[..count], line_budget);
    let mut texts: Vec<_> = rows[..count].iter().map(|row| row.format_line(line_limit)).collect();
    remaining -= texts.iter().map(String::len).sum::<usize>();
    for (index, text) in texts.iter_mut().enumerate() {
        let share = find_size_limit(&output_sizes[index..count], remaining).max(MIN_OUTPUT_BYTES);
        let limit = if index == 0 { share.max(remaining / 2) } else { share };
        let output = quote_output(&rows[index].condition.output, limit.min(remaining));
        remaining -= output.len();
        *text += &output;
    }
    texts.concat() + &others
}

/// The lines that record an observation of the condition at `index` in the job's output.
pub(super) fn format_job_lines(index: usize, condition: &ConditionProgress) -> Vec<String> {
    let line = Row { number: index + 1, condition, has_ended: false }.format_line(usize::MAX);
    (line + &quote_output(&condition.output, usize::MAX)).lines().skip(1).map(Into::into).collect()
}

struct Row<'a> {
    /// The condition's position in the call, from 1.
    number: usize,
    condition: &'a ConditionProgress,
    has_ended: bool,
}

impl Row<'_> {
    fn get_state_name(&self) -> &'static str {
        match self.condition.state {
            ConditionState::Pending if self.has_ended => "not met",
            state => state.into(),
        }
    }

    /// Starts with a newline. Empty if `max_bytes` is too small for the state.
    fn format_line(&self, max_bytes: usize) -> String {
        let ConditionProgress { description, summary, state, .. } = self.condition;
        let is_unobserved = summary.is_empty() && *state == ConditionState::Pending;
        let summary = if is_unobserved { "no observation" } else { summary };
        let (prefix, [open, close]) = (
            format!("\n{}. {}: ", self.number, self.get_state_name()),
            if summary.is_empty() { ["", ""] } else { [" (", ")"] },
        );
        max_bytes.checked_sub(prefix.len() + open.len() + close.len()).map_or_default(|budget| {
            let limit = find_size_limit(&[description.len(), summary.len()], budget);
            let [description, summary] = [description, summary].map(|text| truncate_end(text, limit));
            format!("{prefix}{description}{open}{summary}{close}")
        })
    }
}

/// The states of `rows` by number, such as `Others: 2-4,7 met; 5 not met`, in at most half of `budget`.
fn format_others(rows: &[Row<'_>], budget: usize) -> String {
    let mut rows: Vec<_> = rows.iter().map(|row| (row.get_state_name(), row.number)).collect();
    rows.sort_unstable();
    let format_range = |range: &[(&str, usize)]| match range {
        [(_, first), .., (_, last)] => format!("{first}-{last}"),
        _ => range[0].1.to_string(),
    };
    let format_group = |group: &[(&str, usize)]| {
        let ranges: Vec<_> = group.chunk_by(|a, b| a.1 + 1 == b.1).map(format_range).collect();
        format!("{} {}", ranges.join(","), group[0].0)
    };
    let groups: Vec<_> = rows.chunk_by(|a, b| a.0 == b.0).map(format_group).collect();
    let texts = [format!("\nOthers: {}", groups.join("; ")), format!("\n({} more; see job_output)", rows.len())];
    texts.into_iter().find(|text| !rows.is_empty() && text.len() <= budget / 2).unwrap_or_default()
}

/// The largest limit for which `sizes`, each capped at it, add up to at most `budget`.
fn find_size_limit(sizes: &[usize], mut budget: usize) -> usize {
    let mut sizes = sizes.to_vec();
    sizes.sort_unstable();
    for (index, size) in sizes.iter().enumerate() {
        let share = budget / (sizes.len() - index);
        if *size > share {
            return share;
        }
        budget -= size;
    }
    usize::MAX
}
