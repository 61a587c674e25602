//! The handles that the stages of a restart share.

use std::sync::Arc;

use super::config::Config;
use super::impact::{AffectedSession, RestartImpact};
use super::ingress::Ingress;
use super::plan::RestartRequest;
use super::root_sessions::RootSessions;
use crate::feature::ConfigCell;
use crate::host::{AgentView, Host, JobId, Profile};
use crate::store::Store;
use crate::wake::Outbox;

/// Returns whether a job resumes by itself after a restart.
pub(crate) type IsJobPersistent = Box<dyn Fn(&JobId) -> bool + Send + Sync>;

pub(super) struct RestartContext {
    pub host: Host,
    pub store: Store,
    pub outbox: Arc<Outbox>,
    pub profile: Profile,
    pub is_job_persistent: IsJobPersistent,
    pub ingress: Arc<dyn Ingress>,
    pub config: ConfigCell<Config>,
    pub roots: RootSessions,
}

impl RestartContext {
    pub(super) fn list_affected(&self, agents: &[AgentView], request: &RestartRequest) -> Vec<AffectedSession> {
        let (roots, is_job_persistent) = (&self.roots.borrow().clone(), &*self.is_job_persistent);
        let (requested, wake_all) = (&request.sessions, request.config.wake_all);
        RestartImpact { agents, requested, wake_all, roots, is_job_persistent }.list_affected()
    }
}
