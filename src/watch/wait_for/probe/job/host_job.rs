//! Follows a job of the host, whose own completion notice the wait replaces.

use std::sync::Arc;

use futures_util::FutureExt;
use futures_util::future::{BoxFuture, Shared};

use super::outcome::{classify_job_end, create_unknown_outcome, is_interrupted};
use crate::common::time::UnixMillis;
use crate::host::{JobId, JobRead, Jobs, SessionId, WatchId};
use crate::text::sanitize_line;
use crate::wake::{Delivery, Urgency};
use crate::watch::runtime::{SHUTDOWN_GRACE_PERIOD, WatchContext};
use crate::watch::wait_for::probe::observation::create_observation;
use crate::watch::wait_for::probe::output_tail::OutputTail;
use crate::watch::wait_for::probe::traits::{ConditionState, Observation, Probe, ProbeContext};

pub(super) struct HostJobProbe {
    services: Arc<WatchContext>,
    session: SessionId,
    job: JobId,
    /// Set if the wait was resumed. A job that started later only reuses the id.
    resumed_wait_created_at: Option<UnixMillis>,
    key: WatchId,
    /// Resolves to whether the host's notice was suppressed. `None` once the wait reports the end.
    waiter: Option<Shared<BoxFuture<'static, bool>>>,
}

impl HostJobProbe {
    pub(super) fn new(context: ProbeContext, job: JobId) -> Self {
        let ProbeContext { services, session, is_model_call, created_at, .. } = context;
        let resumed_wait_created_at = (!is_model_call).then_some(created_at);
        Self { services, session, job, resumed_wait_created_at, key: WatchId::random(), waiter: None }
    }

    async fn read_job(&self) -> Option<JobRead> {
        let read = self.services.host.read_job(self.session.clone(), self.job.clone(), 0).await.ok();
        read.filter(|read| self.resumed_wait_created_at.is_none_or(|created_at| read.started_at <= created_at))
    }

    async fn observe_job(&mut self) -> Observation {
        let Some(read) = self.read_job().await else { return self.wait_for_suspension().await };
        let observation = match (read.status.as_str(), read.detail.as_deref()) {
            ("running" | "stopping", _) => create_observation(ConditionState::Pending, "still running"),
            (status, detail) if !is_interrupted(status, detail) => classify_job_end(status, detail),
            // It was killed while the wait was suspended.
            _ if self.waiter.is_none() && self.resumed_wait_created_at.is_some() => create_unknown_outcome(),
            (status, detail) => {
                tokio::time::sleep(SHUTDOWN_GRACE_PERIOD).await;
                let outbox = &self.services.outbox;
                if outbox.is_closing() || outbox.is_archived(&self.session) {
                    return self.wait_for_suspension().await;
                }
                classify_job_end(status, detail)
            }
        };
        let mut tail = OutputTail::default();
        // The channel `log` is hidden from the model.
        let chunks = read.chunks.iter().filter(|chunk| chunk.channel != "log");
        chunks.for_each(|chunk| tail.push_bytes(chunk.text.as_bytes()));
        Observation { output: tail.format_last_lines(), ..observation }
    }

    /// If the wait is suspended meanwhile, it reports the unknown outcome when it is resumed.
    async fn wait_for_suspension(&self) -> Observation {
        if self.waiter.is_some() {
            tokio::time::sleep(SHUTDOWN_GRACE_PERIOD).await;
        }
        create_unknown_outcome()
    }

    /// Restores the host's notice, and replaces it if it was suppressed and the wait has not observed the end.
    fn release_job(&mut self, is_final: bool) -> Option<impl Future<Output = ()> + use<>> {
        let waiter = self.waiter.take()?;
        let (services, session, job) = (self.services.clone(), self.session.clone(), self.job.clone());
        services.host.cancel_job_wait(self.key.clone());
        is_final.then_some(async move {
            if waiter.await
                && let Ok(read) = services.host.read_job(session.clone(), job.clone(), 0).await
            {
                let summary = classify_job_end(&read.status, read.detail.as_deref()).summary;
                let text = sanitize_line(&format!("[wait_for] The job {job} has ended: {summary}; see job_output."));
                services.outbox.enqueue(&session, Delivery::new(text, Urgency::Now));
            }
        })
    }
}

impl Probe for HostJobProbe {
    fn observe(&mut self) -> BoxFuture<'_, Observation> {
        Box::pin(async move {
            if let Some(waiter) = self.waiter.clone() {
                waiter.await;
            }
            let mut observation = self.observe_job().await;
            self.waiter = (observation.state == ConditionState::Pending).then(|| {
                // These lines would be outdated when they are shown.
                observation.output.clear();
                let response =
                    self.services.host.wait_for_job(self.key.clone(), self.session.clone(), self.job.clone());
                response.map(Result::unwrap_or_default).boxed().shared()
            });
            observation
        })
    }

    fn observe_at_deadline(&mut self) -> BoxFuture<'_, Option<Observation>> {
        Box::pin(async move {
            let observation = self.observe_job().await;
            self.waiter.take_if(|_| observation.state != ConditionState::Pending);
            Some(observation)
        })
    }

    fn close(mut self: Box<Self>, is_final: bool) -> BoxFuture<'static, ()> {
        self.release_job(is_final).map(tokio::spawn);
        async {}.boxed()
    }
}

impl Drop for HostJobProbe {
    fn drop(&mut self) {
        if let Ok(runtime) = tokio::runtime::Handle::try_current() {
            self.release_job(true).map(|release| runtime.spawn(release));
        }
    }
}
