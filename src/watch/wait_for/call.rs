//! Handles a `wait_for` call: opens the conditions, and returns their outcome or starts a job that waits for it.

use std::sync::Arc;

use futures_util::future::join_all;
use serde_json::json;
use tokio::sync::Notify;

use super::arguments::{Mode, WaitForArguments, add_condition_index};
use super::observation::ConditionState;
use super::probe::parse_conditions;
use super::probe::traits::{Condition, Probe, ProbeContext};
use super::progress::{ConditionProgress, WaitProgress, get_condition_key};
use super::render::{format_job_lines, render_conditions};
use super::result::{WaitForResult, WaitStatus};
use super::{probe_set::ProbeSet, task::WaitTask, tool::TOOL_NAME};
use crate::common::error::{UserError, bail};
use crate::common::{task::run_blocking, time::UnixMillis};
use crate::host::{Agents, CallHandle, ExecutionEnvironment, JobId, Jobs, Processes, ToolCall, WatchId};
use crate::watch::arguments::{SourceKind, WatchArguments};
use crate::watch::end_reason::{EndReason, WaitOutcome};
use crate::watch::runtime::{Supervisor, Watch};
use crate::watch::{config::Config, state::WatchState, tool::format_save_error};
use crate::{store::PendingQuery, text::truncate_end};

const MAX_LABEL_BYTES: usize = 300;

pub(crate) async fn handle_call(supervisor: &Arc<Supervisor>, call: ToolCall) -> Result<WaitForResult, UserError> {
    let context = &supervisor.context;
    let Some(session) = call.session else { bail!("Only an agent can call wait_for, since it is the one woken.") };
    let resumed = supervisor.take_call_origin(&call.id.into()).resumed_watch;
    let get_creation_time = |watch: &Arc<Watch>| watch.read_state(|state| Some(state.wait.as_ref()?.created_at));
    let created_at = resumed.as_ref().and_then(get_creation_time).unwrap_or_else(UnixMillis::now);
    let directory = context.host.get_working_directory(session.clone()).await?;
    let environment = context.host.get_execution_environment(session.clone()).await?;
    let (conditions, arguments) = run_blocking(move || {
        let arguments = WaitForArguments::from_call(call.arguments)?;
        Ok((parse_conditions(&arguments, created_at)?, arguments))
    })
    .await?;
    // Auto review sees only the model's calls.
    let is_unreviewed = resumed.as_ref().is_some_and(|old| !old.read_state(|state| state.arguments.is_reviewed));
    if environment.is_auto_reviewed && is_unreviewed {
        bail!("It was started before Auto review was selected; repeat the wait_for call to have it reviewed.");
    }
    let is_model_call = resumed.is_none();
    let watch = resumed.unwrap_or_else(|| {
        let progress = WaitProgress {
            call: json!(arguments),
            mode: arguments.mode.unwrap_or_default(),
            created_at,
            directory: directory.path,
            conditions: conditions.iter().map(|condition| ConditionProgress::new(&condition.describe())).collect(),
            has_unreported_loss: false,
        };
        let state = create_state(arguments, progress, environment.is_auto_reviewed, &context.config());
        Watch::new(context.clone(), WatchId::random(), session, state)
    });
    let notify = Arc::new(Notify::new());
    supervisor.admit_watch(&watch, notify.clone(), None)?;
    let is_local = directory.local;
    let starter = WaitStarter { supervisor, watch: &watch, call: call.handle, is_model_call, environment, is_local };
    let result = starter.start_wait(conditions, notify).await;
    if !result.as_ref().is_ok_and(|result| result.status == WaitStatus::Pending) {
        if is_model_call {
            // The store logs a failure, and a row without a job is never resumed.
            let _ = watch.discard().await;
        }
        watch.end_job();
    }
    result
}

pub(super) fn create_state(
    arguments: WaitForArguments,
    progress: WaitProgress,
    is_reviewed: bool,
    config: &Config,
) -> WatchState {
    let descriptions: Vec<_> = progress.conditions.iter().map(|condition| &*condition.description).collect();
    let separator = if progress.mode == Mode::Any { " or " } else { " and " };
    let label = truncate_end(&descriptions.join(separator), MAX_LABEL_BYTES);
    let WaitForArguments { timeout_s, note, .. } = arguments;
    let (source, max_events) = (SourceKind::Wait, Some(0));
    let arguments = WatchArguments { source, timeout_s, note, max_events, is_reviewed, ..WatchArguments::default() };
    let mut state = WatchState::new(arguments, label, config, progress.created_at);
    state.wait = Some(progress.into());
    state
}

struct WaitStarter<'a> {
    supervisor: &'a Arc<Supervisor>,
    watch: &'a Arc<Watch>,
    call: CallHandle,
    is_model_call: bool,
    environment: ExecutionEnvironment,
    is_local: bool,
}

impl WaitStarter<'_> {
    /// The wait has a job and a task only if the result's status is pending.
    async fn start_wait(
        &self,
        conditions: Vec<Box<dyn Condition>>,
        notify: Arc<Notify>,
    ) -> Result<WaitForResult, UserError> {
        let Self { supervisor, watch, is_model_call, .. } = *self;
        let (context, label) = (&supervisor.context, watch.read_state(|state| state.label.clone()));
        // The row precedes whatever a probe stores, so that a crash during the call leaves nothing without an owner.
        watch.update_state(|_| ());
        let mut progress = watch.read_state(|state| state.wait.as_deref().cloned()).unwrap_or_default();
        let mut probes = ProbeSet::start(self.open_probes(conditions, &progress).await?);
        let instructions = probes.collect_first_observations(&mut progress).await;
        let max_bytes = context.config().max_notice_bytes;
        if let Some(outcome) = progress.get_outcome().filter(|_| is_model_call) {
            probes.close(true).await;
            watch.update_state_lazily(|state| state.wait = Some(progress.clone().into()));
            return Ok(create_final_result(&progress, outcome, max_bytes));
        }
        let job_label = format!("{TOOL_NAME}: {label}");
        let job = match context.host.start_job(watch.key.clone(), self.call, TOOL_NAME.into(), job_label).await {
            Ok(job) => job,
            Err(error) => {
                probes.close(is_model_call).await;
                return Err(error.into());
            }
        };
        tracing::debug!(key = %watch.key, %job, is_model_call, "wait started");
        watch.open_history(&label, &label, &job);
        let saved = self.attach_job(&job, &progress);
        let mut description = format!("Waiting ({job}) for {} of these conditions", describe_mode(&progress));
        let conditions = render_conditions(&progress, None, max_bytes);

        let task = WaitTask { watch: watch.clone(), notify, probes, progress };
        if !is_model_call {
            // The session's first notice after a restart then includes what happened during the downtime.
            task.publish_progress(None);
        }
        let (supervisor, watch) = (supervisor.clone(), watch.clone());
        let deadline = watch.read_state(|state| state.deadline);
        tokio::spawn(async move { supervisor.complete_job(&watch, Err(task.run().await)).await });

        description.extend(deadline.map(|deadline| format!(", until {}", deadline.to_iso_string())));
        description.extend(saved.await.err().map(format_save_error));
        let instructions: String = instructions.iter().flat_map(|text| ["\n", text]).collect();
        let advice = "End your turn: you will be woken once, so do not poll; job_kill cancels the wait.";
        let text = format!("{description}.{conditions}{instructions}\n{advice}");
        Ok(WaitForResult { job_id: Some(job.to_string()), status: WaitStatus::Pending, text })
    }

    /// Opens the pending conditions in order, because each may prompt the user.
    async fn open_probes(
        &self,
        conditions: Vec<Box<dyn Condition>>,
        progress: &WaitProgress,
    ) -> Result<Vec<(usize, Box<dyn Probe>)>, UserError> {
        let mut probes = Vec::new();
        for (index, (condition, stored)) in conditions.into_iter().zip(&progress.conditions).enumerate() {
            if stored.state != ConditionState::Pending {
                continue;
            }
            let context = ProbeContext {
                services: self.supervisor.context.clone(),
                session: self.watch.session.clone(),
                wait_key: self.watch.key.clone(),
                key: get_condition_key(&self.watch.key, index),
                call: self.call,
                is_model_call: self.is_model_call,
                environment: self.environment,
                is_local: self.is_local,
                directory: progress.directory.clone(),
                created_at: progress.created_at,
                deadline: self.watch.read_state(|state| state.deadline),
                checkpoint: stored.checkpoint.clone(),
            };
            match condition.open(context).await {
                Ok(probe) => probes.push((index, probe)),
                Err(error) => {
                    join_all(probes.into_iter().map(|(_, probe)| probe.close(self.is_model_call))).await;
                    return Err(add_condition_index(index, &error));
                }
            }
        }
        Ok(probes)
    }

    /// Stores `job`, and the first observations if the call's result reports them. Starts the job's output.
    fn attach_job(&self, job: &JobId, progress: &WaitProgress) -> PendingQuery<()> {
        let mut conditions = Vec::new();
        let saved = self.watch.update_state(|state| {
            (state.job, state.pause) = (Some(job.clone()), None);
            if self.is_model_call {
                (state.reported_job, state.wait) = (Some(job.clone()), Some(progress.clone().into()));
            }
            conditions = state.wait.as_ref().map_or_default(|wait| wait.conditions.clone());
        });
        let lines = conditions.iter().enumerate().flat_map(|(index, condition)| format_job_lines(index, condition));
        self.watch.record_lines(&lines.collect::<Vec<_>>());
        saved
    }
}

fn describe_mode(progress: &WaitProgress) -> &'static str {
    if progress.mode == Mode::Any { "any" } else { "all" }
}

fn create_final_result(progress: &WaitProgress, outcome: WaitOutcome, max_bytes: usize) -> WaitForResult {
    let status = match outcome {
        WaitOutcome::Met => WaitStatus::Met,
        WaitOutcome::Failed => WaitStatus::Failed,
        WaitOutcome::Impossible => WaitStatus::Impossible,
        WaitOutcome::TimedOut => WaitStatus::TimedOut,
    };
    let reason = EndReason::WaitEnded(outcome);
    let heading = format!("{reason} No wake follows; go on now.");
    let conditions = render_conditions(progress, Some(&reason), max_bytes - heading.len());
    WaitForResult { job_id: None, status, text: heading + &conditions }
}
