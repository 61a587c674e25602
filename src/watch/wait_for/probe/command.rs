//! A command that is run until it exits 0.

use std::sync::Arc;
use std::time::Duration;

use futures_util::future::BoxFuture;
use tokio::sync::Notify;
use tokio::time::{Instant, timeout, timeout_at};

use super::observation::create_observation;
use super::output_tail::OutputTail;
use super::polling::{Attempt, AttemptKind, Check, PollingProbe};
use super::traits::{Condition, ConditionState, Observation, Probe, ProbeContext};
use crate::common::backoff::Backoff;
use crate::common::diagnostics::LogError;
use crate::common::error::{UserError, bail};
use crate::host::{ProcessExit, WatchId, schema::non_blank};
use crate::watch::arguments::{CommandSpec, to_duration};
use crate::watch::runtime::CommandPlanner;
use crate::watch::source::{ProcessHandle, RouteGuard};
use crate::watch::wait_for::arguments::ConditionArguments;

/// Grows with each run that times out, so that a command that is only slow can finish.
const RUN_TIMEOUT: Backoff = Backoff { initial: Duration::from_mins(2), factor: 4, max: Duration::from_hours(2) };
/// Longer than the delay between SIGTERM and SIGKILL.
const TERMINATION_TIMEOUT: Duration = Duration::from_secs(4);
/// A POSIX shell's exit codes for a program that is not executable, and one that is not found.
const NOT_RUNNABLE_CODES: [i64; 2] = [126, 127];

struct CommandCondition {
    line: String,
    interval: Option<Duration>,
}

pub(super) fn parse_condition(arguments: &ConditionArguments) -> Result<Box<dyn Condition>, UserError> {
    let Some(line) = non_blank(&arguments.command) else { bail!("`command` is blank; give a shell command.") };
    Ok(Box::new(CommandCondition { line: line.into(), interval: to_duration(arguments.every_s) }))
}

impl Condition for CommandCondition {
    fn describe(&self) -> String {
        format!("command `{}`", self.line.trim())
    }

    fn open(self: Box<Self>, context: ProbeContext) -> BoxFuture<'static, Result<Box<dyn Probe>, UserError>> {
        Box::pin(async move {
            let ProbeContext { services, session, call, is_model_call, environment, is_local, directory, .. } = context;
            let (Self { line, interval }, host) = (*self, &services.host);
            let (tty, needs_raw_bytes, requested_mode, justification) = Default::default();
            let command =
                CommandSpec { line, workdir: directory, tty, interval, needs_raw_bytes, requested_mode, justification };
            let planner = CommandPlanner { host, session: &session, call, is_model_call, environment, is_local };
            let plan = planner.plan_command(command).await?;
            // Not `context.key`: the process of a suspended wait may exit after the wait has resumed.
            let (key, notify) = (WatchId::random(), Arc::new(Notify::new()));
            let process = Arc::new(ProcessHandle::new(host.clone(), key.clone(), session, plan, notify.clone()));
            let _route = services.routes.add_route(key, process.clone());
            let check =
                CommandCheck { process, notify, _route, run: None, timeout_count: 0, is_first_run: is_model_call };
            Ok(PollingProbe::create(check, interval))
        })
    }
}

struct CommandRun {
    deadline: Instant,
    has_timed_out: bool,
    tail: OutputTail,
}

struct CommandCheck {
    process: Arc<ProcessHandle>,
    notify: Arc<Notify>,
    _route: RouteGuard,
    run: Option<CommandRun>,
    timeout_count: u32,
    is_first_run: bool,
}

impl CommandCheck {
    /// Starts a run unless one is in progress. It is cancellation safe.
    async fn finish_run(&mut self) -> (ProcessExit, CommandRun) {
        loop {
            let run = self.run.get_or_insert_with(|| {
                self.process.respawn();
                let deadline = Instant::now() + RUN_TIMEOUT.get_delay(self.timeout_count);
                CommandRun { deadline, has_timed_out: false, tail: OutputTail::default() }
            });
            let output = self.process.take_output();
            output.chunks.iter().for_each(|(_, chunk)| run.tail.push_bytes(chunk));
            if let Some(exit) = output.exit {
                return (exit, self.run.take().expect("a run is in progress"));
            }
            if run.has_timed_out {
                self.notify.notified().await;
            } else if Instant::now() < run.deadline {
                let _timed_out = timeout_at(run.deadline, self.notify.notified()).await;
            } else {
                run.has_timed_out = true;
                self.process.terminate();
            }
        }
    }
}

fn classify_exit(exit: &ProcessExit, is_first_run: bool) -> Observation {
    use ConditionState::{Impossible, Met, Pending};
    match exit {
        ProcessExit::Code { code: 0 } => create_observation(Met, "exit code 0"),
        ProcessExit::Code { code } if is_first_run && NOT_RUNNABLE_CODES.contains(code) => {
            let advice = "correct it, or append `|| false` to wait for the program";
            create_observation(
                Impossible,
                format!("exit code {code}: a program is missing or not executable; {advice}"),
            )
        }
        ProcessExit::Code { code } => create_observation(Pending, format!("exit code {code}")),
        ProcessExit::Signal { signal } => create_observation(Pending, format!("terminated by {signal}")),
        ProcessExit::NeverStarted { error } => {
            create_observation(if is_first_run { Impossible } else { Pending }, format!("failed to start: {error}"))
        }
    }
}

impl Check for CommandCheck {
    fn run_attempt(&mut self) -> BoxFuture<'_, Attempt> {
        Box::pin(async move {
            let (exit, run) = self.finish_run().await;
            let mut observation = classify_exit(&exit, std::mem::take(&mut self.is_first_run));
            // A command that handles SIGTERM may exit 0.
            if run.has_timed_out {
                let seconds = RUN_TIMEOUT.get_delay(self.timeout_count).as_secs();
                observation =
                    create_observation(ConditionState::Pending, format!("its run timed out after {seconds} s"));
                self.timeout_count += 1;
            }
            if let Some(mode) = self.process.get_denied_mode() {
                observation.summary += &format!(
                    " [sandbox: file access denied under {mode} mode]; watch with every_s accepts sandbox_permissions"
                );
            }
            Attempt::new(Observation { output: run.tail.format_last_lines(), ..observation }, AttemptKind::Command)
        })
    }

    fn describe_unfinished(&self) -> Observation {
        let output = self.run.as_ref().map_or_default(|run| run.tail.format_last_lines());
        Observation { output, ..create_observation(ConditionState::Pending, "its first run has not exited") }
    }

    fn close(&mut self) -> BoxFuture<'_, ()> {
        Box::pin(async move {
            if self.run.is_some() {
                self.process.terminate();
                timeout(TERMINATION_TIMEOUT, self.finish_run()).await.log_error("terminate a wait's command");
            }
        })
    }
}

impl Drop for CommandCheck {
    fn drop(&mut self) {
        if self.run.is_some() {
            self.process.terminate();
        }
    }
}

#[cfg(test)]
mod tests {
    use ConditionState::{Impossible, Met, Pending};

    use super::*;

    #[test]
    fn a_missing_program_ends_the_condition_only_in_the_first_run() {
        let get_states =
            |is_first_run| [0, 1, 126, 127].map(|code| classify_exit(&ProcessExit::Code { code }, is_first_run).state);
        assert_eq!(get_states(true), [Met, Pending, Impossible, Impossible]);
        assert_eq!(get_states(false), [Met, Pending, Pending, Pending]);
    }
}
