//! The text of a [`SourceReport`], for `status` and `doctor`.

use crate::common::time::UnixMillis;
use crate::control::format::format_relative_time;
use crate::events::rejection::RejectionCount;
use crate::events::view::{PullProblem, PullStatus, SourceReport};
use crate::text::sanitize_line;

/// A heading and indented lines for each list that is not empty.
pub(super) fn format_report(report: &SourceReport, now: UnixMillis) -> Vec<String> {
    let errors = report.source_errors.iter().map(|(source, message)| format_source_error(source, message));
    let pull_sources = report.pull_sources.iter().flat_map(|status| {
        let problems = list_pull_problems(status, now).map(|(detail, problem)| format!("  {detail} {}", problem.fix));
        [format_pull_progress(status, now)].into_iter().chain(problems)
    });
    let rejections =
        report.rejections.iter().flat_map(|total| [format_rejection(total, now), format!("  {}", total.fix)]);
    let sections =
        [("Sources", Vec::from_iter(errors.chain(pull_sources))), ("Refused requests", rejections.collect())];
    let format_section = |(heading, lines): (&str, Vec<String>)| format!("\n{heading}\n  {}", lines.join("\n  "));
    sections.into_iter().filter(|(_, lines)| !lines.is_empty()).map(format_section).collect()
}

pub(super) fn format_source_error(source: &str, message: &str) -> String {
    sanitize_line(&format!("{source}: {message}"))
}

pub(super) fn format_pull_progress(status: &PullStatus, now: UnixMillis) -> String {
    match status.synced_through {
        Some(time) => format!("{}: pulled through {}.", status.source, format_relative_time(time, now)),
        None => format!("{}: not pulled yet.", status.source),
    }
}

/// The failure and the loss, each with its description.
pub(super) fn list_pull_problems(status: &PullStatus, now: UnixMillis) -> impl Iterator<Item = (String, &PullProblem)> {
    [("began to fail", &status.failure), ("lost events", &status.loss)].into_iter().filter_map(
        move |(verb, problem)| {
            let problem = problem.as_ref()?;
            Some((
                format!("{} {verb} {}: {}", status.source, format_relative_time(problem.since, now), problem.message),
                problem,
            ))
        },
    )
}

pub(super) fn format_rejection(total: &RejectionCount, now: UnixMillis) -> String {
    let RejectionCount { source, cause, count, last_at, message, .. } = total;
    format!("{source}: {count} × {}, last {}: {message}", <&str>::from(cause), format_relative_time(*last_at, now))
}
