//! Runs a [`PathMonitor`] off the runtime's thread, and authorizes each file before it is reported.

use std::collections::HashSet;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::{Duration, Instant};

use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use parking_lot::Mutex;
use tokio::sync::Notify;
use tokio::time::{sleep_until, timeout_at};

use super::summary::format_summary;
use crate::common::error::UserError;
use crate::common::task::run_blocking;
use crate::tail::{PathMonitor, PathReport, PathStatus, ReportedFile, WriteState};
use crate::watch::runtime::Authorizer;
use crate::watch::wait_for::probe::traits::{ConditionState, Observation, Probe, ProbeContext};

/// The first observation waits this long for a file that was written just before the call, which saves a wake.
const MAX_INITIAL_DELAY: Duration = Duration::from_millis(1600);
/// Limits the pending observations of a growing file.
const MIN_OBSERVATION_INTERVAL: Duration = Duration::from_secs(1);
/// Under a flood of events, scans are this far apart, or `SCAN_COST_FACTOR` times their duration.
const MIN_SCAN_INTERVAL: Duration = Duration::from_millis(50);
const SCAN_COST_FACTOR: u32 = 20;
/// Scans are not delayed until their intervals add up to this.
const SCAN_BURST: Duration = Duration::from_secs(1);

pub(super) struct PathProbe {
    context: ProbeContext,
    monitor: Arc<Mutex<PathMonitor>>,
    is_glob: bool,
    authorized_paths: HashSet<PathBuf>,
    notify: Arc<Notify>,
    next_poll_at: Option<Instant>,
    /// When the intervals of the scans so far will have elapsed.
    scan_quota_at: Instant,
    last_observation: Option<(String, Instant)>,
}

impl PathProbe {
    /// `context.checkpoint` is that of every observation.
    pub(super) fn new(
        context: ProbeContext,
        monitor: PathMonitor,
        is_glob: bool,
        authorized_paths: [PathBuf; 2],
        notify: Arc<Notify>,
    ) -> Self {
        Self {
            context,
            monitor: Arc::new(Mutex::new(monitor)),
            is_glob,
            authorized_paths: authorized_paths.into(),
            notify,
            next_poll_at: Some(Instant::now()),
            scan_quota_at: Instant::now(),
            last_observation: None,
        }
    }

    async fn wait_for_observation(&mut self) -> Result<(ConditionState, String), UserError> {
        let initial_deadline = Instant::now() + MAX_INITIAL_DELAY;
        loop {
            self.wait_for_change().await;
            let report = self.create_authorized_report().await?;
            let summary = format_summary(&report, self.is_glob.then(|| self.context.directory.as_ref()));
            if report.is_met {
                return Ok((ConditionState::Met, summary));
            }
            self.next_poll_at = report.next_poll_at;
            let is_deferred = match &self.last_observation {
                None => {
                    matches!(report.status, PathStatus::Found(ReportedFile { state: WriteState::Recent, .. }))
                        && report.next_poll_at.is_some_and(|time| time <= initial_deadline)
                }
                Some((last_summary, _)) if *last_summary == summary => true,
                Some((_, time)) if time.elapsed() < MIN_OBSERVATION_INTERVAL => {
                    self.next_poll_at = report.next_poll_at.into_iter().chain([*time + MIN_OBSERVATION_INTERVAL]).min();
                    true
                }
                Some(_) => false,
            };
            if !is_deferred {
                self.last_observation = Some((summary.clone(), Instant::now()));
                return Ok((ConditionState::Pending, summary));
            }
        }
    }

    async fn wait_for_change(&mut self) {
        match self.next_poll_at {
            Some(time) if time <= Instant::now() => {}
            Some(time) => drop(timeout_at(time.into(), self.notify.notified()).await),
            None => self.notify.notified().await,
        }
        let delay = self.scan_quota_at.saturating_duration_since(Instant::now() + SCAN_BURST);
        if !delay.is_zero() && self.last_observation.is_some() {
            sleep_until((Instant::now() + delay).into()).await;
        }
    }

    /// A glob continues without a denied match. For a literal path, a denial is an error.
    async fn create_authorized_report(&mut self) -> Result<PathReport, UserError> {
        let mut denied_path = None;
        loop {
            let (monitor, excluded_path) = (self.monitor.clone(), denied_path.take());
            let (report, duration) = run_blocking(move || {
                let (mut monitor, started_at) = (monitor.lock(), Instant::now());
                match excluded_path {
                    Some(path) => monitor.exclude_match(path),
                    None => monitor.refresh(started_at),
                }
                Ok((monitor.create_report(started_at), started_at.elapsed()))
            })
            .await?;
            let interval = (duration * SCAN_COST_FACTOR).clamp(MIN_SCAN_INTERVAL, SCAN_BURST * 2);
            let now = Instant::now();
            self.scan_quota_at = (self.scan_quota_at.max(now) + interval).min(now + SCAN_BURST + interval);
            let PathStatus::Found(ReportedFile { real_path, .. }) = &report.status else { return Ok(report) };
            if self.authorized_paths.contains(real_path) {
                return Ok(report);
            }
            let authorizer = Authorizer { call: None, ..self.context.create_authorizer() };
            match authorizer.authorize_file(real_path).await {
                Ok(()) => {
                    self.authorized_paths.insert(real_path.clone());
                    return Ok(report);
                }
                Err(_) if self.is_glob => denied_path = Some(real_path.clone()),
                Err(error) => return Err(error),
            }
        }
    }
}

impl Probe for PathProbe {
    fn observe(&mut self) -> BoxFuture<'_, Observation> {
        async move {
            let result = self.wait_for_observation().await;
            let (state, summary) = result.unwrap_or_else(|error| (ConditionState::Impossible, error.to_string()));
            Observation { state, summary, output: String::new(), checkpoint: self.context.checkpoint.clone() }
        }
        .boxed()
    }

    fn observe_at_deadline(&mut self) -> BoxFuture<'_, Option<Observation>> {
        (self.last_observation, self.next_poll_at) = (None, Some(Instant::now()));
        self.observe().map(Some).boxed()
    }
}
