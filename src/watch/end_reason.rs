//! Why a watch stopped matching, as a job outcome and as the message in its notice.

use std::fmt;

use crate::host::{JobOutcome, JobStatus, ProcessExit};
use crate::text::sanitize_line;

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum EndReason {
    Exited(ProcessExit),
    MaxEventsReached,
    /// Matching stopped for the inner reason, and the command keeps running.
    Detached(Box<EndReason>),
    UntilMatched,
    TimedOut,
    JobEnded {
        status: String,
        detail: Option<String>,
    },
    /// The plugin was disabled or removed.
    Unloaded,
    /// The host stopped, and the source cannot be resumed.
    HostStopped,
    /// The user archived the session, and the source cannot be resumed.
    SessionArchived,
    /// Its `autoArm` entry was removed.
    RemovedFromConfig,
    /// A permission check no longer allows the source.
    Refused(String),
    StoppedByUser,
    InternalError,
    WaitEnded(WaitOutcome),
}

/// How its conditions or its deadline ended a wait.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum WaitOutcome {
    Met,
    Failed,
    Impossible,
    TimedOut,
}

impl fmt::Display for WaitOutcome {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Met => "is satisfied",
            Self::Failed => "ended on a failure",
            Self::Impossible => "can no longer be satisfied",
            Self::TimedOut => "timed out",
        })
    }
}

impl EndReason {
    pub(super) fn to_job_outcome(&self) -> JobOutcome {
        use JobStatus::{Completed, Failed, Killed};
        let (status, detail) = match self {
            Self::Exited(ProcessExit::Code { code: 0 }) => (Completed, "exit code: 0".into()),
            Self::Exited(ProcessExit::Code { code }) => (Failed, format!("exit code: {code}")),
            Self::Exited(ProcessExit::Signal { signal }) => (Killed, format!("signal: {signal}")),
            Self::Exited(ProcessExit::NeverStarted { error }) => (Failed, format!("stream failed to start: {error}")),
            Self::MaxEventsReached => (Completed, "max_events reached".into()),
            Self::UntilMatched => (Completed, "until matched".into()),
            Self::TimedOut => (Completed, "timeout_s passed".into()),
            Self::JobEnded { status, .. } => (Completed, format!("its job is {status}")),
            Self::Detached(reason) => return reason.to_job_outcome(),
            Self::Unloaded => (Killed, "plugin unloaded".into()),
            Self::HostStopped | Self::RemovedFromConfig => (Killed, "suspended".into()),
            Self::SessionArchived => (Killed, "session archived".into()),
            Self::StoppedByUser => (Killed, "stopped by the user".into()),
            Self::Refused(_) => (Failed, "refused".into()),
            Self::InternalError => (Failed, "internal error".into()),
            Self::WaitEnded(outcome @ WaitOutcome::Met) => (Completed, format!("the wait {outcome}")),
            Self::WaitEnded(outcome) => (Failed, format!("the wait {outcome}")),
        };
        JobOutcome { status, detail }
    }

    /// Whether only the matching stops. These reasons never terminate a process.
    pub(super) fn keeps_process_running(&self) -> bool {
        matches!(self, Self::MaxEventsReached | Self::UntilMatched | Self::TimedOut)
    }

    pub(super) fn is_failure(&self) -> bool {
        matches!(self, Self::JobEnded { status, .. } if status == "failed")
            || self.to_job_outcome().status != JobStatus::Completed
    }

    fn describe_limit(&self) -> &'static str {
        match self {
            Self::UntilMatched => "`until` matched",
            Self::TimedOut => "timeout_s has passed",
            _ => "max_events is spent",
        }
    }
}

impl fmt::Display for EndReason {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Exited(ProcessExit::Code { code }) => write!(f, "The command exited with code {code}."),
            Self::Exited(ProcessExit::Signal { signal }) => write!(f, "The command was ended by {signal}."),
            Self::Exited(ProcessExit::NeverStarted { error }) => {
                write!(f, "The stream failed to start: {}", sanitize_line(error))
            }
            Self::MaxEventsReached | Self::UntilMatched | Self::TimedOut => {
                write!(f, "{}, so this watch has ended.", self.describe_limit())
            }
            Self::Detached(reason) => {
                write!(f, "{}. The command runs on until job_kill; its exit will be reported.", reason.describe_limit())
            }
            Self::JobEnded { status, detail } => {
                let detail = detail.as_ref().map_or_default(|detail| format!(" ({})", sanitize_line(detail)));
                write!(f, "The job is {status}{detail}, so this watch has ended.")
            }
            Self::Unloaded => f.write_str("This watch has ended, because the dsh-watch plugin was unloaded."),
            Self::HostStopped => f.write_str(
                "The host stopped, and this command, job or page with it; its outcome is unknown. It was not run again.",
            ),
            Self::SessionArchived => f.write_str(
                "The user archived this session, which stopped this watch and any command or job that it followed; the outcome is unknown. It was not run again.",
            ),
            Self::RemovedFromConfig => f.write_str("This autoArm watch was removed from the configuration."),
            Self::Refused(reason) => write!(f, "This watch has ended. {}", sanitize_line(reason)),
            Self::StoppedByUser => f.write_str("The user stopped this watch; do not arm it again unless they ask."),
            Self::InternalError => f.write_str("This watch has ended on an internal error; arm it again."),
            Self::WaitEnded(outcome) => write!(f, "The wait {outcome}."),
        }
    }
}
