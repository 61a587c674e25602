//! The end of a background job.

mod host_job;
mod outcome;
mod watch_job;

use futures_util::future::BoxFuture;

use self::host_job::HostJobProbe;
use self::watch_job::WatchProbe;
use super::traits::{Condition, Probe, ProbeContext};
use crate::common::error::{UserError, bail};
use crate::host::{JobId, Jobs, schema::non_blank};
use crate::text::sanitize_and_truncate;
use crate::watch::wait_for::arguments::ConditionArguments;

const MAX_QUOTED_ID_BYTES: usize = 60;

struct JobCondition(JobId);

pub(super) fn parse_condition(arguments: &ConditionArguments) -> Result<Box<dyn Condition>, UserError> {
    let Some(id) = non_blank(&arguments.job_id) else { bail!("`job_id` is blank; job_list shows the ids.") };
    Ok(Box::new(JobCondition(id.trim().into())))
}

impl Condition for JobCondition {
    fn describe(&self) -> String {
        format!("job {}", self.0)
    }

    fn open(self: Box<Self>, context: ProbeContext) -> BoxFuture<'static, Result<Box<dyn Probe>, UserError>> {
        Box::pin(async move {
            let Self(job) = *self;
            context.create_authorizer().authorize_job(&job).await?;
            if let Some(probe) = WatchProbe::find(&context, &job) {
                return Ok(Box::new(probe) as Box<dyn Probe>);
            }
            let (host, session) = (&context.services.host, context.session.clone());
            if context.is_model_call && host.read_job(session, job.clone(), 0).await.is_err() {
                let job = sanitize_and_truncate(job.as_str(), MAX_QUOTED_ID_BYTES);
                bail!("`job_id` {job} is not one of this session's jobs; job_list shows them.");
            }
            Ok(Box::new(HostJobProbe::new(context, job)))
        })
    }
}
