//! Starts or resumes a watch: opens the source, starts the job, and passes the task to the supervisor.

use std::sync::Arc;
use std::time::Duration;

use futures_util::future::OptionFuture;
use tokio::sync::{Notify, oneshot};

use super::authorize::Authorizer;
use super::baseline::{Baseline, MAX_BASELINE_FILES, needs_baseline, read_baseline};
use super::open_source::{AnySource, OpenedSource, SourceOpener, render_first_run, wait_for_first_run};
use super::recent_lines::{MAX_RECENT_FILES, describe_recent_lines, join_lines};
use super::{job_state::StopReason, watch::Watch};
use super::{supervisor::Supervisor, task::WatchTask};
use crate::common::diagnostics::LogError;
use crate::common::error::UserError;
use crate::common::{task::run_blocking, time::UnixMillis};
use crate::host::schema::non_blank;
use crate::host::{CallHandle, ExecutionEnvironment, Jobs, SessionId, WatchId};
use crate::text::secrets::mask_string;
use crate::watch::arguments::{ScanOptions, WatchArguments};
use crate::watch::state::{Readiness, WatchState};
use crate::watch::tool::{TOOL_NAME, WatchResult, format_save_error};
use crate::watch::{end_reason::EndReason, scan::SourceReader, source::Source};

/// How long the session's first notice waits for a resumed watch to read its backlog.
const CATCH_UP_TIMEOUT: Duration = Duration::from_secs(3);

/// A validated call that does not edit a running watch.
pub(super) struct StartRequest {
    pub session: SessionId,
    pub handle: CallHandle,
    pub arguments: WatchArguments,
    pub options: ScanOptions,
    pub environment: ExecutionEnvironment,
    /// Whether the session's files are on this machine.
    pub is_local: bool,
    /// False if the supervisor made the call.
    pub is_model_call: bool,
    pub auto_arm_entry: Option<String>,
    pub resumed: Option<Arc<Watch>>,
}

pub(super) async fn start_watch(supervisor: &Arc<Supervisor>, request: StartRequest) -> Result<WatchResult, UserError> {
    let Supervisor { context, registry, .. } = &**supervisor;
    let StartRequest {
        session,
        handle,
        arguments,
        options,
        environment,
        is_local,
        is_model_call,
        auto_arm_entry,
        resumed,
    } = request;
    let key = resumed.as_ref().map_or_else(WatchId::random, |watch| watch.key.clone());
    let get_checkpoint = |old: &WatchState| old.checkpoint.clone().filter(|_| old.arguments.path == arguments.path);
    let notify = Arc::new(Notify::new());
    let opener = SourceOpener {
        context,
        session: session.clone(),
        key: key.clone(),
        notify: notify.clone(),
        call: handle,
        is_model_call,
        environment,
        is_local,
        checkpoint: resumed.as_ref().and_then(|watch| watch.read_state(get_checkpoint)),
    };
    let OpenedSource { source, subject, note, process } = opener.open(arguments.to_source_spec()?, &options).await?;
    let subject = mask_string(subject);
    let label_suffix = non_blank(&arguments.label).map_or_default(|_| format!(" ({})", options.label));
    let job_label = format!("{TOOL_NAME}: {subject}{label_suffix}");
    let (config, source_kind, label) = (context.config(), arguments.source, options.label.clone());
    let new_state = WatchState::new(arguments.clone(), label.clone(), &config, UnixMillis::now());

    let is_resumed = resumed.is_some();
    let watch = resumed.unwrap_or_else(|| Watch::new(context.clone(), key.clone(), session.clone(), new_state.clone()));
    supervisor.admit_watch(&watch, notify.clone(), process)?;
    let job = context.host.start_job(key.clone(), handle, TOOL_NAME.into(), job_label).await;
    let job = job.inspect_err(|_| {
        watch.end_job();
        registry.remove_where(|other| other.key == key && !is_resumed);
    })?;
    tracing::debug!(%key, %job, source = %source_kind, is_resumed, "watch started");

    let (source, first_run): (Box<dyn Source>, _) = match source {
        AnySource::Poll(poll) if is_model_call => {
            let (poll, first_run) = wait_for_first_run(poll, &options, &notify).await?;
            (poll, first_run)
        }
        AnySource::Poll(poll) => (poll, None),
        AnySource::Other(source) => (source, None),
    };
    // A resumed watch reads its backlog, and the result of the plugin's own call is not shown.
    let recent_files =
        if is_model_call && !is_resumed { source.list_recent_files(MAX_RECENT_FILES) } else { Vec::new() };
    // The user is not prompted for a file that may never be written.
    let authorizer = Authorizer { host: &context.host, session: &session, call: None };
    let baseline_files = if !is_resumed && needs_baseline(&arguments) {
        source.list_recent_files(MAX_BASELINE_FILES)
    } else {
        Vec::new()
    };
    let baseline = read_baseline(baseline_files, authorizer, &options.filter, options.encoding).await;
    let mut reader = SourceReader::new(source, options.filter.clone(), options.encoding);
    reader.enable_recording(&arguments);
    watch.open_history(&label, &subject, &job);
    first_run.iter().for_each(|run| watch.record_lines(&run.output.lines));
    let saved = watch.update_state(|state| {
        if is_model_call {
            state.reported_job = Some(job.clone());
        }
        // A command that runs again prints its lines again.
        if arguments.owns_process() || state.arguments.get_awaited_field() != arguments.get_awaited_field() {
            state.until_match_count = 0;
        }
        state.until_match_count = first_run.as_ref().map_or(state.until_match_count, |run| run.until_match_count);
        reader.set_until(&options, state.until_match_count);
        if !state.has_ended() && (is_model_call || state.auto_arm_entry != auto_arm_entry) {
            state.update_arguments(new_state);
        }
        (state.auto_arm_entry, state.job, state.pause) = (auto_arm_entry, Some(job.clone()), None);
        baseline.iter().for_each(|baseline| state.learn_baseline(&baseline.rows, UnixMillis::now()));
        state.checkpoint = reader.get_checkpoint();
        if state.readiness != Readiness::Waiting {
            reader.skip_ready();
        }
        if first_run.as_ref().is_some_and(|run| run.output.has_passing_line()) {
            state.record_initial_match(UnixMillis::now());
        }
    });
    let mut description = subject + &note;
    description.extend(saved.await.err().map(format_save_error));
    if first_run.as_ref().is_some_and(|run| run.output.until_match.is_some()) {
        watch.discard();
        watch.stop(StopReason::Ended(EndReason::UntilMatched));
    }

    let (catch_up_signal, caught_up) = oneshot::channel();
    let catch_up_signal = is_resumed.then_some(catch_up_signal);
    let task = WatchTask { watch, notify, reader, catch_up_signal, has_reported_denial: false };
    tokio::spawn(supervisor.clone().supervise_task(task));
    let _closed_or_timed_out = tokio::time::timeout(CATCH_UP_TIMEOUT, caught_up).await;
    let (job_id, max_bytes) = (job.to_string(), config.max_notice_bytes);
    let render = first_run.map(|run| run_blocking(move || Ok(render_first_run(run, &label, &job, max_bytes))));
    let first_run = OptionFuture::from(render).await.transpose()?;
    let recent_lines = describe_recent_lines(recent_files, authorizer, arguments).await;
    let recent_lines = recent_lines.log_error("match a file's recent lines").flatten();
    let recent_lines = join_lines([baseline.as_ref().map(Baseline::describe), recent_lines]);
    Ok(WatchResult { job_id, source: source_kind, description, settings: None, first_run, recent_lines })
}
