//! `dsh-watch search`. It reads the history's files, so it also works while no host runs.

use jiff::ZonedDateTime;
use serde_json::json;

use super::report::Report;
use crate::common::error::UserError;
use crate::common::time::UnixMillis;
use crate::control::format::format_relative_time;
use crate::history::{History, StoredWatch};
use crate::host::Profile;
use crate::text::sanitize_and_truncate;
use crate::watch::search::{DEFAULT_PAGE_BYTES, GroupArgument, SearchArguments, Searcher};

const MAX_SUBJECT_BYTES: usize = 100;

#[derive(clap::Args)]
#[command(after_help = "Example: dsh-watch search api --start-time 03:00 --end-time 03:10 --group-by template")]
pub(super) struct Arguments {
    /// A job id or a label. Without one, the watches are listed
    watch: Option<String>,
    /// A JavaScript regex
    #[arg(short, long, allow_hyphen_values = true, requires = "watch")]
    pattern: Option<String>,
    #[arg(short, long, requires = "watch")]
    ignore_case: bool,
    /// From a notice, or from --group-by template
    #[arg(long, value_name = "ID", requires = "watch")]
    template_id: Option<String>,
    /// ISO 8601, a time of day such as 03:00, or an age such as 10m
    #[arg(long, value_name = "TIME", allow_hyphen_values = true, requires = "watch")]
    start_time: Option<String>,
    /// Exclusive
    #[arg(long, value_name = "TIME", allow_hyphen_values = true, requires = "watch")]
    end_time: Option<String>,
    /// Lines around each match [default: its block]
    #[arg(long, value_name = "LINES", value_parser = clap::value_parser!(u8).range(..=50), requires = "watch")]
    context: Option<u8>,
    /// Print counts instead of lines
    #[arg(long, requires = "watch")]
    group_by: Option<GroupArgument>,
    /// Results to skip; a negative number counts from the end
    #[arg(long, allow_negative_numbers = true, requires = "watch")]
    offset: Option<i64>,
    /// The size of a page
    #[arg(long, value_name = "BYTES", default_value_t = DEFAULT_PAGE_BYTES as u32)]
    #[arg(value_parser = clap::value_parser!(u32).range(DEFAULT_PAGE_BYTES as i64 / 2..=100_000_000))]
    max_bytes: u32,
    /// Only this session's watches
    #[arg(long, value_name = "ID")]
    session: Option<String>,
}

pub(super) fn run(profile: &Profile, arguments: Arguments) -> Result<Report, UserError> {
    let Arguments { pattern, template_id, start_time, end_time, group_by, offset, .. } = arguments;
    let (history, session) = (&History::new(profile.get_history_directory()), arguments.session.as_deref());
    let searcher = Searcher { history, session, now: ZonedDateTime::now(), max_bytes: arguments.max_bytes as usize };
    let watches = searcher.list_watches()?;
    let Some(name) = arguments.watch else { return Ok(list_watches(profile, &watches)) };
    let is_job_id = watches.iter().flat_map(|watch| &watch.job_ids).any(|(id, _)| *id == name);
    let (job_id, label) = if is_job_id { (Some(name), None) } else { (None, Some(name)) };
    let (ignore_case, context) = (Some(arguments.ignore_case), arguments.context.map(Into::into));
    let query = SearchArguments {
        job_id,
        label,
        pattern,
        ignore_case,
        template_id,
        start_time,
        end_time,
        context,
        group_by,
        offset,
    };
    let output = searcher.search(&query)?;
    Ok(Report { is_success: output.match_count > 0, json: json!(output), text: output.text })
}

fn list_watches(profile: &Profile, watches: &[StoredWatch]) -> Report {
    let (mut lines, mut rows) = (Vec::new(), Vec::new());
    for StoredWatch { session, label, subject, job_ids, last_time, .. } in watches {
        let job_ids: Vec<_> = job_ids.iter().map(|(id, _)| id.as_str()).collect();
        let (job_id, age) = (job_ids.last().unwrap_or(&""), format_relative_time(*last_time, UnixMillis::now()));
        let short_subject = sanitize_and_truncate(subject, MAX_SUBJECT_BYTES);
        lines.push(format!("{job_id}  {label}  {short_subject}  (written {age}, session {session})"));
        rows.push(
            json!({"job_ids": job_ids, "label": label, "subject": subject, "session": session, "last_time": last_time}),
        );
    }
    if lines.is_empty() {
        lines.push(format!("No watch of the profile {} has a history. Name another with --profile.", profile.name));
    }
    Report { text: lines.join("\n"), is_success: !rows.is_empty(), json: json!({"watches": rows}) }
}
