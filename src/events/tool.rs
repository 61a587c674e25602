//! The tools `relay_register_waits` and `relay_cancel_waits`.

use std::collections::BTreeMap;
use std::sync::Arc;

use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use tokio::sync::watch;

use super::arguments::{RegisterArguments, parse_registration};
use super::config::EventsConfig;
use super::delivery::deadlines::DeadlineScheduler;
use super::delivery::dispatcher::Dispatcher;
use super::ingress::endpoint::EndpointManager;
use super::ingress::route::format_callback_url;
use super::matching::registration::{self, Cancellation, Registration};
use super::pull::coverage::PullCoverage;
use super::repository::{declared_waits, queue};
use super::secret_monitor::describe_secret_errors;
use super::wait::{Wait, quote_wait_id};
use crate::common::error::{UserError, bail};
use crate::common::task::run_blocking;
use crate::common::time::UnixMillis;
use crate::feature::ConfigCell;
use crate::host::{SessionId, ToolDeclaration, schema};
use crate::store::Store;
use crate::wake::{Outbox, format_list};

pub(super) const REGISTER_TOOL: &str = "relay_register_waits";
pub(super) const CANCEL_TOOL: &str = "relay_cancel_waits";
const REGISTER_DESCRIPTION: &str = "Be woken by repeating or many external events, even days later and across restarts. \
    End your turn afterwards. A POST to a wait's callback_url fires it if its body or query satisfies match, or is empty. \
    A wait_id keeps its URL. Replaces this session's waits of the same wait_id and, unless keep_existing is true, all that \
    do not repeat. For one event or a time, use wait_for.";
const CANCEL_DESCRIPTION: &str = "Cancel this session's waits: those in wait_ids, or all.";

#[derive(Serialize, JsonSchema)]
struct RegisterResult {
    registered: bool,
    #[serde(rename = "sessionId")]
    session_id: String,
    #[serde(rename = "waitCount")]
    wait_count: u32,
    waits: Vec<RegisteredWait>,
    replaced: Vec<String>,
    signed_sources: Vec<String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    #[schemars(default)]
    notes: Vec<String>,
}

#[derive(Serialize, JsonSchema)]
struct RegisteredWait {
    wait_id: String,
    #[schemars(schema_with = "build_nullable_string_schema")]
    callback_url: Option<String>,
}

fn build_nullable_string_schema(_: &mut SchemaGenerator) -> Schema {
    json_schema!({"oneOf": [{"type": "string"}, {"type": "null"}]})
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct CancelArguments {
    wait_ids: Option<Vec<String>>,
}

#[derive(Serialize, JsonSchema)]
struct CancelResult {
    cancelled: bool,
    #[serde(rename = "sessionId")]
    session_id: String,
    #[serde(rename = "waitCount")]
    wait_count: u32,
    wait_ids: Vec<String>,
    withdrawn_events: usize,
}

pub(super) fn declare_tools() -> Vec<ToolDeclaration> {
    vec![
        ToolDeclaration::new::<RegisterArguments, RegisterResult>(REGISTER_TOOL, REGISTER_DESCRIPTION),
        ToolDeclaration::new::<CancelArguments, CancelResult>(CANCEL_TOOL, CANCEL_DESCRIPTION),
    ]
}

pub(super) struct WaitTools {
    pub store: Store,
    pub outbox: Arc<Outbox>,
    pub config: ConfigCell<EventsConfig>,
    pub dispatcher: Arc<Dispatcher>,
    pub scheduler: Arc<DeadlineScheduler>,
    pub endpoints: Arc<EndpointManager>,
    pub secret_errors: watch::Receiver<BTreeMap<String, String>>,
}

impl WaitTools {
    pub(super) async fn register_waits(&self, session: SessionId, arguments: Value) -> Result<Value, UserError> {
        // Validation compiles each `regex`.
        let (specs, task_summary, keep_existing) = run_blocking(|| parse_registration(arguments)).await?;
        let session_id = session.to_string();
        let base_url = self.endpoints.wait_for_endpoint().await.and_then(|endpoint| endpoint.base_url.clone());
        let config = self.config.get().unwrap_or_default();
        if let Err(cause) = &base_url
            && self.outbox.is_headless_host()
            && specs.iter().any(|spec| spec.timeout_s.is_none() && !config.can_pull(&spec.type_pattern))
        {
            bail!(
                "Nothing was registered: this run would stay open forever, because no event can reach it. {cause} Or give each wait a `timeout_s`."
            );
        }
        let write = self.store.write_durably(move |db| {
            if let Some(id) = declared_waits::find_active_id(db, specs.iter().map(|spec| &spec.id))? {
                return Ok(Err(id));
            }
            registration::register_waits(db, &session, specs, &task_summary, keep_existing, UnixMillis::now()).map(Ok)
        });
        let registration = write.await.map_err(|error| UserError(format!("Nothing was registered. {error}")))?;
        let Registration { waits, replaced_ids: replaced, kept_ids, lookback, active_count: wait_count } =
            registration.map_err(|id| {
                let id = quote_wait_id(&id);
                UserError(format!(
                    "Nothing was registered: the config declares the wait {id}, which is already active. Omit it, or use another `wait_id`."
                ))
            })?;
        lookback.backlogs.iter().for_each(|backlog| self.dispatcher.notify_session(backlog));
        self.scheduler.request_poll();

        let url_note = base_url.as_ref().err().map(|cause| format!("There is no callback_url. {cause}"));
        let type_patterns = Vec::from_iter(waits.iter().map(|wait| wait.spec.type_pattern.as_str()));
        let secret_notes = describe_secret_errors(&self.secret_errors.borrow(), &type_patterns);
        let kept_note = format_list(kept_ids.iter().map(|id| quote_wait_id(id)))
            .map(|ids| format!("These repeat waits stay active until you cancel them: {ids}."));
        let coverage = self.store.read(PullCoverage::read).await;
        let pull_notes = coverage.map_or_default(|coverage| coverage.describe_failures(&type_patterns));
        let describe_wait = |wait: Wait| RegisteredWait {
            wait_id: wait.spec.id,
            callback_url: format_callback_url(base_url.as_deref().ok(), wait.callback_token),
        };
        let waits = waits.into_iter().map(describe_wait).collect();
        let signed_sources = config.sources.keys().cloned().collect();
        let notes = url_note.into_iter().chain(secret_notes).chain(pull_notes).chain(kept_note);
        let notes = notes.chain(lookback.format_notes()).collect();
        Ok(json!(RegisterResult { registered: true, session_id, wait_count, waits, replaced, signed_sources, notes }))
    }

    pub(super) async fn cancel_waits(&self, session: SessionId, arguments: Value) -> Result<Value, UserError> {
        let (CancelArguments { wait_ids }, owner) = (schema::parse_input(arguments)?, session.clone());
        let write = self.store.write_durably(move |db| {
            if let Some(id) = declared_waits::find_active_id(db, wait_ids.iter().flatten())? {
                return Ok(Err(id));
            }
            let cancellation = registration::cancel_waits(db, &owner, wait_ids.as_deref(), UnixMillis::now())?;
            Ok(Ok((cancellation, queue::get_status(db, &owner)?)))
        });
        let cancellation = write.await.map_err(|error| UserError(format!("Nothing was cancelled. {error}")))?;
        let (cancellation, status) = cancellation.map_err(|id| {
            let id = quote_wait_id(&id);
            UserError(format!(
                "Nothing was cancelled: the config declares the wait {id}. Only the user can remove it, from `waits` of the row dsh-watch-events."
            ))
        })?;
        let Cancellation { wait_ids, withdrawn_count: withdrawn_events, active_count: wait_count } = cancellation;
        let session_id = session.to_string();
        self.dispatcher.resume_queue(&session, status);
        Ok(json!(CancelResult { cancelled: true, session_id, wait_count, wait_ids, withdrawn_events }))
    }
}
