//! Runs the probes of one wait, each in its own task, and collects their observations.

use std::collections::BTreeSet;
use std::panic::AssertUnwindSafe;
use std::time::Duration;

use futures_util::future::{BoxFuture, join_all};
use futures_util::{FutureExt, stream::FuturesUnordered};
use tokio::sync::{mpsc, watch};
use tokio::task::JoinHandle;
use tokio::time::{Instant, timeout_at};

use super::observation::{ConditionState, Observation};
use super::probe::traits::Probe;
use super::progress::WaitProgress;
use crate::common::{task::spawn_and_wait, time::UnixMillis};

/// How long a call waits for the first observations.
const FIRST_OBSERVATION_TIMEOUT: Duration = Duration::from_secs(2);
/// How long the other first observations are awaited once one has decided the wait.
const DECIDED_TIMEOUT: Duration = Duration::from_millis(50);
/// How long the observations at the deadline can delay a timeout.
const DEADLINE_OBSERVATION_TIMEOUT: Duration = Duration::from_secs(3);
const CLOSE_TIMEOUT: Duration = Duration::from_secs(5);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Command {
    Observe,
    ObserveAtDeadline,
    Close { is_final: bool },
}

pub(super) struct Report {
    pub index: usize,
    /// `None` if the last observation still applies.
    observation: Option<Observation>,
    observed_at: UnixMillis,
    instructions: Option<String>,
    /// The probe makes no further observation.
    is_last: bool,
}

impl Report {
    pub(super) fn apply(self, progress: &mut WaitProgress) {
        if let Some(observation) = self.observation {
            let condition = &mut progress.conditions[self.index];
            *condition = condition.with_observation(observation, self.observed_at);
        }
    }
}

/// Dropping it closes the probes as if the wait will be resumed.
pub(super) struct ProbeSet {
    command: watch::Sender<Command>,
    reports: mpsc::Receiver<Report>,
    tasks: Vec<JoinHandle<()>>,
    /// The indexes of the probes that have not sent their last report.
    active: BTreeSet<usize>,
    /// See [`Probe::take_timeout_hold`].
    pub timeout_holds: FuturesUnordered<BoxFuture<'static, ()>>,
}

impl ProbeSet {
    /// `probes` are paired with the indexes of their conditions.
    pub(super) fn start(mut probes: Vec<(usize, Box<dyn Probe>)>) -> Self {
        let (command, (sender, reports)) = (watch::Sender::new(Command::Observe), mpsc::channel(probes.len().max(1)));
        let active = probes.iter().map(|(index, _)| *index).collect();
        let timeout_holds = probes.iter_mut().filter_map(|(_, probe)| probe.take_timeout_hold()).collect();
        let spawn = |(index, probe)| tokio::spawn(run_probe(index, probe, command.subscribe(), sender.clone()));
        let tasks = probes.into_iter().map(spawn).collect();
        Self { command, reports, tasks, active, timeout_holds }
    }

    /// Never resolves once every probe has sent its last report. Cancellation loses no report.
    pub(super) async fn receive_report(&mut self) -> Report {
        let Some(report) = self.reports.recv().await else { return std::future::pending().await };
        if report.is_last {
            self.active.remove(&report.index);
        }
        report
    }

    /// Applies each probe's first observation to `progress`, unless it is slow. Returns their numbered instructions.
    pub(super) async fn collect_first_observations(&mut self, progress: &mut WaitProgress) -> Vec<String> {
        let (mut awaited, mut deadline) = (self.active.clone(), Instant::now() + FIRST_OBSERVATION_TIMEOUT);
        let mut instructions = vec![None; progress.conditions.len()];
        while !awaited.is_empty()
            && let Ok(mut report) = timeout_at(deadline, self.receive_report()).await
        {
            awaited.remove(&report.index);
            let format_instructions = |text| format!("Condition {}: {text}", report.index + 1);
            instructions[report.index] = report.instructions.take().map(format_instructions);
            report.apply(progress);
            if progress.get_outcome().is_some() {
                deadline = deadline.min(Instant::now() + DECIDED_TIMEOUT);
            }
        }
        instructions.into_iter().flatten().collect()
    }

    /// Applies one more observation of each pending condition to `progress`, until that has an outcome.
    pub(super) async fn collect_deadline_observations(&mut self, progress: &mut WaitProgress) {
        self.command.send_replace(Command::ObserveAtDeadline);
        let deadline = Instant::now() + DEADLINE_OBSERVATION_TIMEOUT;
        while !self.active.is_empty()
            && progress.get_outcome().is_none()
            && let Ok(report) = timeout_at(deadline, self.receive_report()).await
        {
            report.apply(progress);
        }
    }

    pub(super) async fn close(self, is_final: bool) {
        self.command.send_replace(Command::Close { is_final });
        drop(self.reports);
        spawn_and_wait(join_all(self.tasks), CLOSE_TIMEOUT, "close a wait's probes").await;
    }
}

async fn run_probe(
    index: usize,
    mut probe: Box<dyn Probe>,
    mut command: watch::Receiver<Command>,
    reports: mpsc::Sender<Report>,
) {
    let is_close = |command: &Command| matches!(command, Command::Close { .. });
    let observe = AssertUnwindSafe(report_observations(index, &mut *probe, command.clone(), &reports)).catch_unwind();
    let has_panicked = tokio::select! {
        biased;
        () = command.wait_for(is_close).map(drop) => false,
        result = observe => result.is_err(),
    };
    if has_panicked {
        // The panic's message is not logged, because it may quote output.
        tracing::error!(index, "a probe panicked");
        let (state, summary) = (ConditionState::Impossible, "internal error in dsh-watch".into());
        let observation = Some(Observation { state, summary, ..Observation::default() });
        let report = Report { index, observation, observed_at: UnixMillis::now(), instructions: None, is_last: true };
        let _wait_has_ended = reports.send(report).await;
    }
    let is_final = command.wait_for(is_close).await.is_ok_and(|command| *command == Command::Close { is_final: true });
    probe.close(is_final).await;
}

async fn report_observations(
    index: usize,
    probe: &mut dyn Probe,
    mut command: watch::Receiver<Command>,
    reports: &mpsc::Sender<Report>,
) {
    loop {
        let observation = tokio::select! {
            biased;
            observation = probe.observe() => Some(observation),
            () = command.wait_for(|command| *command != Command::Observe).map(drop) => None,
        };
        let is_last = observation.as_ref().is_none_or(|observation| observation.state != ConditionState::Pending);
        let observation = if observation.is_some() { observation } else { probe.observe_at_deadline().await };
        let observed_at = probe.get_occurrence_time().unwrap_or_else(UnixMillis::now);
        let report = Report { index, observation, observed_at, instructions: probe.get_instructions(), is_last };
        if reports.send(report).await.is_err() || is_last {
            return;
        }
    }
}
