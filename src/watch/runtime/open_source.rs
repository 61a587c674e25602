//! Authorizes and opens the source that a `watch` call names.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, Instant};

use tokio::sync::Notify;
use tokio::time::timeout_at;

use super::{authorize::Authorizer, context::WatchContext, plan_command::CommandPlanner};
use crate::common::error::{UserError, bail};
use crate::common::task::run_blocking;
use crate::host::{CallHandle, ExecutionEnvironment, JobId, ProcessExit, ProviderKind, SessionId, WatchId};
use crate::tail::StartPosition;
use crate::text::{self, Filter, Line};
use crate::text::{condition::LineSample, secrets::mask_line};
use crate::watch::arguments::{CommandSpec, ScanOptions, SourceSpec};
use crate::watch::end_reason::EndReason;
use crate::watch::notice::{Batch, Notice};
use crate::watch::scan::{ScanOutput, WarningKind};
use crate::watch::source::{self, FinishedRun, PollSource, PrivatePath, ProcessHandle};
use crate::watch::source::{RunOutput, Source, SourceCheckpoint};

/// How long the call waits for the first run of `every_s`. A slower run is reported in a notice.
const FIRST_RUN_TIMEOUT: Duration = Duration::from_secs(30);
const LINES_AFTER_UNTIL: usize = 3;
const BUFFERING_NOTE: &str = " (run by a custom shell provider, so a filter such as grep needs stdbuf -oL)";

pub(super) struct SourceOpener<'a> {
    pub context: &'a Arc<WatchContext>,
    pub session: SessionId,
    pub key: WatchId,
    pub notify: Arc<Notify>,
    pub call: CallHandle,
    /// False for an `autoArm` or resumed watch.
    pub is_model_call: bool,
    pub environment: ExecutionEnvironment,
    /// Whether the session's files are on this machine.
    pub is_local: bool,
    pub checkpoint: Option<SourceCheckpoint>,
}

/// A source starts no process before its first read, which is after the host has accepted the job.
pub(super) enum AnySource {
    Poll(Box<PollSource>),
    Other(Box<dyn Source>),
}

pub(super) struct OpenedSource {
    pub source: AnySource,
    /// The command, the absolute path or the job.
    pub subject: String,
    /// Follows `subject` in the call's result.
    pub note: String,
    pub process: Option<Arc<ProcessHandle>>,
}

impl SourceOpener<'_> {
    pub(super) async fn open(self, spec: SourceSpec, options: &ScanOptions) -> Result<OpenedSource, UserError> {
        let (host, authorizer) = (self.context.host.clone(), self.create_authorizer());
        let (subject, (source, note)): (_, (Box<dyn Source>, _)) = match spec {
            SourceSpec::Command(command) => return self.open_command(command, options).await,
            SourceSpec::File { .. } if !self.is_local => {
                bail!("This session's files are on another machine; use source \"command\" with tail -F instead.")
            }
            SourceSpec::File { path, start } => {
                authorizer.authorize_file(Path::new(&path)).await?;
                let ExecutionEnvironment { shell, sandbox_mode, .. } = self.environment;
                // An `autoArm` or resumed watch must survive a boot at which its file does not exist yet.
                let mode = sandbox_mode.filter(|_| self.is_model_call && shell == ProviderKind::Stock);
                let private_path = PrivatePath::find(&host, &self.session, mode, &path).await?;
                let (context, file, notify) = (self.context.clone(), PathBuf::from(&path), self.notify);
                let from = if let Some(SourceCheckpoint::File(from)) = self.checkpoint { Some(from) } else { None };
                let interval = context.config().poll_interval();
                let open = move || {
                    source::open_file_source(file, start, from, private_path, &context.fs_watcher, interval, notify)
                };
                (path, run_blocking(open).await?)
            }
            SourceSpec::Job { id, start } => {
                authorizer.authorize_job(&id).await?;
                let (job, label) = source::JobSource::open(host, self.key, self.session, id.clone(), start).await?;
                (format!("{id} ({})", text::sanitize_and_truncate(&label, 100)), (Box::new(job), String::new()))
            }
            SourceSpec::Browser { start } => {
                authorizer.authorize_browser().await?;
                let source =
                    (self.context.open_browser)(&self.session, self.notify, start == StartPosition::Beginning)?;
                let source = Box::new(source::ExternalSourceAdapter { source, stream: None });
                let note = format!(". {}", source.get_status().trim_end_matches('.'));
                ("console errors, uncaught exceptions and failed requests".into(), (source, note))
            }
        };
        Ok(OpenedSource { source: AnySource::Other(source), subject, note, process: None })
    }

    async fn open_command(self, command: CommandSpec, options: &ScanOptions) -> Result<OpenedSource, UserError> {
        let Self { context, call, is_model_call, environment, is_local, .. } = self;
        let (host, shell) = (&context.host, environment.shell);
        let planner = CommandPlanner { host, session: &self.session, call, is_model_call, environment, is_local };
        let (subject, interval) = (command.line.clone(), command.interval);
        let note =
            if shell == ProviderKind::Custom && interval.is_none() { BUFFERING_NOTE.into() } else { String::new() };
        let plan = planner.plan_command(command).await?;
        let process = Arc::new(ProcessHandle::new(host.clone(), self.key, self.session, plan, self.notify));
        let source = match interval {
            None => AnySource::Other(Box::new(source::CommandSource::new(process.clone()))),
            Some(interval) => {
                let mut poll = Box::new(PollSource::new(process.clone(), interval, options));
                poll.baseline = if let Some(SourceCheckpoint::Poll(run)) = self.checkpoint { Some(run) } else { None };
                AnySource::Poll(poll)
            }
        };
        Ok(OpenedSource { source, subject, note, process: Some(process) })
    }

    fn create_authorizer(&self) -> Authorizer<'_> {
        Authorizer { host: &self.context.host, session: &self.session, call: Some(self.call) }
    }
}

pub(super) struct FirstRun {
    /// Its `until_match` is set only if the run has `until_count` matches.
    pub output: RunOutput,
    exit: ProcessExit,
    pub until_match_count: u64,
    /// Names the paths of `match` that no line has.
    field_warning: Option<String>,
}

impl FirstRun {
    fn new((mut output, exit): FinishedRun, filter: &Filter, until_count: u64) -> Self {
        let mut until_match_count = 0;
        output.search_until();
        while let Some((index, _)) = output.until_match {
            until_match_count += 1;
            if until_match_count == until_count {
                break;
            }
            let next_match = filter.find_until(&output.lines[index + 1..], &mut output.line_warnings);
            output.until_match = next_match.map(|(offset, matched)| (index + 1 + offset, matched));
        }
        let mut sample = LineSample::default();
        sample.push_text(&output.lines.iter().flat_map(|line| [line, "\n"]).collect::<String>());
        Self { output, exit, until_match_count, field_warning: filter.describe_fields(&sample) }
    }
}

/// Waits for the first run of `every_s` and makes it the baseline. The run is `None` after [`FIRST_RUN_TIMEOUT`].
pub(super) async fn wait_for_first_run(
    mut source: Box<PollSource>,
    options: &ScanOptions,
    notify: &Notify,
) -> Result<(Box<PollSource>, Option<FirstRun>), UserError> {
    let deadline = Instant::now() + FIRST_RUN_TIMEOUT;
    loop {
        let (filter, until_count) = (options.filter.clone(), options.until_count);
        let run;
        (run, source) = run_blocking(move || {
            Ok((source.advance_run(Instant::now()).0.map(|run| FirstRun::new(run, &filter, until_count)), source))
        })
        .await?;
        if let Some(FirstRun { output, exit, .. }) = &run {
            source.replace_baseline(output, exit.clone());
        }
        if run.is_some() || timeout_at(deadline.into(), notify.notified()).await.is_err() || Instant::now() > deadline {
            return Ok((source, run));
        }
    }
}

/// Renders a first run as a notice, for the call's result. It shows lines whether or not they match `pattern`.
pub(super) fn render_first_run(run: FirstRun, label: &str, job: &JobId, max_bytes: usize) -> String {
    let FirstRun { output, exit, until_match_count, field_warning } = run;
    let mut scan = ScanOutput { batch: Batch::new(max_bytes), ..ScanOutput::default() };
    // An overflowing notice keeps its last lines, so the batch ends shortly after the `until` match.
    let line_count = output.until_match.as_ref().map_or(usize::MAX, |(index, _)| index + 1 + LINES_AFTER_UNTIL);
    for (index, (line, is_excluded)) in output.lines.iter().zip(output.test_excluded()).enumerate().take(line_count) {
        let matched = output.until_match.clone().filter(|found| found.0 == index).map(|found| found.1);
        if matched.is_some() || !is_excluded {
            scan.batch.push(&mask_line(Line::new(line, matched.unwrap_or_default()), &mut String::new()), None, None);
        }
    }
    let mut messages = Vec::from_iter(output.get_truncation_warning());
    output.warnings.into_iter().chain(output.line_warnings).for_each(|warning| scan.add_warning(warning));
    messages.extend(scan.warnings.remove(&WarningKind::StepLimit));
    messages.extend(output.denial_hint.into_iter().chain(field_warning));
    if until_match_count > 0 {
        messages.push(format!("`until` has matched {until_match_count} time(s) so far; only new lines count."));
    }
    messages.push("It will be run again, and you will be woken, so do not poll; job_kill ends it.".into());
    let messages = &if output.until_match.is_some() { vec![EndReason::UntilMatched.to_string()] } else { messages };
    let end_reason = Some(&EndReason::Exited(exit));
    Notice { label, job, batch: &scan.batch, messages, end_reason, note: None, last_lines: &[], failure: None }
        .render(max_bytes)
}
