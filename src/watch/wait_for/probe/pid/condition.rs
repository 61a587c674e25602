//! Validates a `pid` condition, and observes the process.

use std::time::Duration;

use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::namespace::{RESERVED_PID_COUNT, has_private_pids, is_kernel_thread, is_sandbox_pid};
use super::process::Process;
use crate::common::error::{UserError, bail};
use crate::common::task::run_blocking;
use crate::host::ProviderKind;
use crate::watch::wait_for::arguments::ConditionArguments;
use crate::watch::wait_for::probe::traits::{Condition, ConditionState, Observation, Probe, ProbeContext};

const JOB_FIX: &str = "Start the command with run_in_background, and wait for its `job_id`.";
/// How long the OS is given to report an exit that has already happened.
const EXIT_EVENT_TIMEOUT: Duration = Duration::from_millis(20);

struct PidCondition(u32);

#[derive(Serialize, Deserialize)]
struct StoredProcess {
    identity: String,
}

enum PidProbe {
    Running { process: Process, is_reported: bool, summary: &'static str },
    Absent { summary: &'static str },
}

pub(in crate::watch::wait_for::probe) fn parse_condition(
    arguments: &ConditionArguments,
) -> Result<Box<dyn Condition>, UserError> {
    match arguments.pid.unwrap_or_default() {
        1 => bail!("`pid` 1 is the init process of the system or of a sandbox; give the process's own id. {JOB_FIX}"),
        pid if pid == 0 || i32::try_from(pid).is_err() => {
            bail!("`pid` {pid} is not a process id; give a running process's.")
        }
        pid => Ok(Box::new(PidCondition(pid))),
    }
}

impl Condition for PidCondition {
    fn describe(&self) -> String {
        format!("pid {} exited", self.0)
    }

    fn open(self: Box<Self>, context: ProbeContext) -> BoxFuture<'static, Result<Box<dyn Probe>, UserError>> {
        let pid = self.0;
        async move {
            if !context.is_local || context.environment.shell == ProviderKind::Custom {
                bail!(
                    "This session's commands run on another machine or through a custom provider, so `pid` cannot see \
                     their processes; use `job_id`, or `command` with \"! kill -0 {pid}\"."
                );
            }
            let is_sandboxed = context.is_model_call && has_private_pids(&context).await;
            let probe = run_blocking(move || {
                if context.is_model_call {
                    check_pid(pid, is_sandboxed)?;
                }
                PidProbe::open(pid, context.checkpoint.as_ref(), is_sandboxed)
            });
            Ok(Box::new(probe.await?) as Box<dyn Probe>)
        }
        .boxed()
    }
}

/// Blocks.
fn check_pid(pid: u32, is_sandboxed: bool) -> Result<(), UserError> {
    if is_sandboxed && is_sandbox_pid(pid) {
        bail!(
            "`pid` {pid} seems to come from a sandboxed command. Each one numbers its own processes, which end with it, \
             so that pid does not identify a process outside it. {JOB_FIX}"
        );
    }
    if pid == std::process::id() || is_kernel_thread(pid) {
        bail!("`pid` {pid} will not exit while dsh is running; check the number. {JOB_FIX}");
    }
    Ok(())
}

impl PidProbe {
    /// Blocks.
    fn open(pid: u32, checkpoint: Option<&Value>, is_sandboxed: bool) -> Result<Self, UserError> {
        let process = Process::open(pid).map_err(|error| {
            UserError(format!(
                "`pid` {pid} cannot be observed ({error}); wait for its `job_id`, or for a file that it writes."
            ))
        })?;
        let stored = checkpoint.and_then(|value| StoredProcess::deserialize(value).ok());
        let process =
            process.filter(|process| stored.as_ref().is_none_or(|stored| stored.identity == process.identity));
        Ok(match process {
            Some(process) => {
                let summary = if is_sandboxed { "still running, outside the sandbox" } else { "still running" };
                Self::Running { process, is_reported: false, summary }
            }
            None if stored.is_some() => Self::Absent { summary: "while the wait was not running" },
            // Reported as met, a process that the sandbox killed would look as if it had finished its work.
            None if is_sandboxed && pid < RESERVED_PID_COUNT => bail!(
                "`pid` {pid} seems to come from a sandboxed command, and no longer exists. A process that such a \
                 command leaves running is killed when the command returns, even with nohup, so it may not have \
                 finished. {JOB_FIX}"
            ),
            None if is_sandboxed => Self::Absent {
                summary: "no such process exists; if a sandboxed command started it, it was killed when that command returned",
            },
            None => Self::Absent { summary: "no such process exists: it has already exited, or the pid is wrong" },
        })
    }
}

impl Probe for PidProbe {
    fn observe(&mut self) -> BoxFuture<'_, Observation> {
        async move {
            let (process, is_reported, summary) = match self {
                Self::Running { process, is_reported, summary } => (process, is_reported, *summary),
                Self::Absent { summary } => {
                    return Observation {
                        state: ConditionState::Met,
                        summary: (*summary).into(),
                        ..Observation::default()
                    };
                }
            };
            let (state, summary) = if std::mem::replace(is_reported, true) {
                match process.wait_for_exit().await {
                    Ok(()) => (ConditionState::Met, String::new()),
                    Err(error) => (ConditionState::Impossible, format!("cannot be observed ({error})")),
                }
            } else {
                (ConditionState::Pending, summary.into())
            };
            let checkpoint = Some(json!(StoredProcess { identity: process.identity.clone() }));
            Observation { state, summary, output: String::new(), checkpoint }
        }
        .boxed()
    }

    fn observe_at_deadline(&mut self) -> BoxFuture<'_, Option<Observation>> {
        tokio::time::timeout(EXIT_EVENT_TIMEOUT, self.observe()).map(Result::ok).boxed()
    }
}

#[cfg(all(test, unix))]
mod tests {
    use std::process::{Child, Command, Stdio};

    use super::*;

    /// It exits when its stdin is closed.
    fn spawn_child() -> Child {
        Command::new("cat").stdin(Stdio::piped()).spawn().unwrap()
    }

    async fn observe_once(pid: u32, checkpoint: Option<&Value>) -> Observation {
        PidProbe::open(pid, checkpoint, false).unwrap().observe().await
    }

    #[tokio::test]
    async fn an_exit_is_observed_before_the_process_is_reaped() {
        let mut child = spawn_child();
        let mut probe = PidProbe::open(child.id(), None, false).unwrap();
        assert_eq!(probe.observe().await.state, ConditionState::Pending);
        let mut exit = probe.observe();
        assert!((&mut exit).now_or_never().is_none());
        drop(child.stdin.take());
        let observation = exit.await;
        assert_eq!((observation.state, observation.summary.as_str()), (ConditionState::Met, ""));
        assert_eq!(observe_once(child.id(), None).await.state, ConditionState::Met);
        child.wait().unwrap();
        assert!(observe_once(child.id(), None).await.summary.starts_with("no such process exists"));
    }

    #[tokio::test]
    async fn a_resumed_probe_distinguishes_its_process_from_a_reused_pid() {
        let mut child = spawn_child();
        let checkpoint = observe_once(child.id(), None).await.checkpoint;
        assert_eq!(observe_once(child.id(), checkpoint.as_ref()).await.state, ConditionState::Pending);
        let other_checkpoint = observe_once(1, None).await.checkpoint;
        let observation = observe_once(child.id(), other_checkpoint.as_ref()).await;
        assert_eq!(observation.state, ConditionState::Met);
        assert_eq!(observation.summary, "while the wait was not running");
        child.wait().unwrap();
    }

    #[cfg(target_os = "linux")]
    #[test]
    fn an_absent_pid_from_a_sandbox_is_refused() {
        let pid = (2..RESERVED_PID_COUNT).find(|pid| matches!(Process::open(*pid), Ok(None))).unwrap();
        let error = PidProbe::open(pid, None, true).err().unwrap().to_string();
        assert!(error.contains("may not have finished") && error.contains("`job_id`"), "{error}");
        assert!(matches!(PidProbe::open(pid, None, false), Ok(PidProbe::Absent { .. })));
    }

    #[test]
    fn pids_that_cannot_exit_are_refused() {
        for pid in [0, 1, u32::MAX] {
            assert!(parse_condition(&ConditionArguments { pid: Some(pid), ..Default::default() }).is_err());
        }
        assert!(check_pid(std::process::id(), false).unwrap_err().to_string().contains("`job_id`"));
    }
}
