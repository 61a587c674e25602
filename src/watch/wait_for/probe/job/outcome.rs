//! Classifies how a job or a watch has ended. No I/O.

use crate::host::ProcessExit;
use crate::watch::end_reason::EndReason;
use crate::watch::wait_for::probe::observation::create_observation;
use crate::watch::wait_for::probe::traits::ConditionState::{Failed, Impossible, Met};
use crate::watch::wait_for::probe::traits::Observation;

/// A shell's exit codes for a child that SIGINT or SIGTERM terminated.
const SIGNAL_EXIT_CODES: [i64; 2] = [130, 143];

pub(super) fn create_unknown_outcome() -> Observation {
    create_observation(Impossible, "a host restart or an archiving of the session ended it; its outcome is unknown")
}

/// The host's shell jobs are `completed` with any exit code, which only `detail` has.
fn parse_exit_code(detail: Option<&str>) -> Option<i64> {
    detail?.strip_prefix("exit code: ")?.split(';').next()?.parse().ok()
}

/// Whether a shutdown can be the cause.
pub(super) fn is_interrupted(status: &str, detail: Option<&str>) -> bool {
    status == "killed" || parse_exit_code(detail).is_some_and(|code| SIGNAL_EXIT_CODES.contains(&code))
}

pub(super) fn classify_job_end(status: &str, detail: Option<&str>) -> Observation {
    let is_success = status == "completed" && parse_exit_code(detail).is_none_or(|code| code == 0);
    let status = if status == "completed" && !is_success { "failed" } else { status };
    let summary = match detail {
        Some(detail) if parse_exit_code(Some(detail)).is_some() && status != "killed" => detail.into(),
        Some(detail) => format!("{status}, {detail}"),
        None => status.into(),
    };
    create_observation(if is_success { Met } else { Failed }, summary)
}

/// `awaits_line` is that of its `WatchStatus`. Without it, a timeout is a normal end.
pub(super) fn classify_watch_end(reason: &EndReason, awaits_line: bool) -> Observation {
    match reason {
        EndReason::Detached(reason) => classify_watch_end(reason, awaits_line),
        EndReason::JobEnded { status, detail } => classify_job_end(status, detail.as_deref()),
        EndReason::HostStopped | EndReason::SessionArchived => create_unknown_outcome(),
        EndReason::TimedOut if awaits_line => create_observation(Failed, "timeout_s passed before the awaited line"),
        EndReason::Exited(ProcessExit::Code { code: 0 }) if awaits_line => {
            create_observation(Met, "exit code: 0, without the awaited line")
        }
        _ => {
            let outcome = reason.to_job_outcome();
            classify_job_end(outcome.status.into(), Some(&outcome.detail))
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_completed_job_with_a_nonzero_exit_code_has_failed() {
        let ends = [
            ("completed", None, Met),
            ("completed", Some("exit code: 0"), Met),
            ("completed", Some("exit code: -1"), Failed),
            ("completed", Some("exit code: 1; [sandbox: file access denied]"), Failed),
            ("failed", None, Failed),
            ("killed", Some("signal: SIGTERM"), Failed),
        ];
        for (status, detail, expected) in ends {
            assert_eq!(classify_job_end(status, detail).state, expected, "{status} {detail:?}");
        }
        assert_eq!(classify_job_end("completed", Some("exit code: 2")).summary, "exit code: 2");
        assert_eq!(classify_job_end("killed", Some("signal: SIGTERM")).summary, "killed, signal: SIGTERM");
    }

    #[test]
    fn a_timeout_is_a_failure_only_for_a_watch_that_awaits_a_line() {
        let failed_job = EndReason::JobEnded { status: "completed".into(), detail: Some("exit code: 1".into()) };
        let ends = [
            (EndReason::Detached(EndReason::UntilMatched.into()), true, Met),
            (EndReason::Detached(EndReason::TimedOut.into()), true, Failed),
            (EndReason::TimedOut, false, Met),
            (failed_job, false, Failed),
            (EndReason::StoppedByUser, false, Failed),
            (EndReason::HostStopped, false, Impossible),
        ];
        for (reason, awaits_line, expected) in ends {
            assert_eq!(classify_watch_end(&reason, awaits_line).state, expected, "{reason:?}");
        }
    }
}
