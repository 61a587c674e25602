//! The `dsh-watch-restart` row. It takes a request through the guards and the trial boot to the stored decision.

use std::sync::Arc;
use std::time::Duration;

use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use serde_json::{Value, json};
use tokio::sync::Mutex;

use super::approval::check_approval;
use super::config::Config;
use super::context::{IsJobPersistent, RestartContext};
use super::ingress::{Ingress, import_sockets};
use super::plan::{PreparedRestart, RestartRequest};
use super::preflight::Preflight;
use super::prepare::{check_rate_limit, check_reason, prepare_restart};
use super::recovery::RestartRecovery;
use super::root_sessions::TurnState;
use super::shutdown::Shutdown;
use super::tool::{self, Arguments, Report, Status};
use super::{crash_recovery, paths};
use crate::common::error::{UserError, bail};
use crate::common::task::run_blocking;
use crate::feature::Feature;
use crate::host::{
    Agents, CallHandle, Content, Host, HostEvent, Profile, RowDeclaration, SessionId, ToolCall, Tools, schema,
};
use crate::store::Store;
use crate::wake::Outbox;

const DEFAULT_REASON: &str = "The user asked for a restart.";

pub(crate) struct RestartManager {
    context: Arc<RestartContext>,
    recovery: Arc<RestartRecovery>,
    /// Held from the approval of a request until this process exits or the restart is refused.
    restart_lock: Arc<Mutex<()>>,
    /// Held by work that the host's exit must not interrupt: a trial boot, or the final write of the continuations.
    exit_lock: Mutex<()>,
}

impl RestartManager {
    pub(crate) fn new(
        host: Host,
        store: Store,
        outbox: Arc<Outbox>,
        profile: Profile,
        is_job_persistent: IsJobPersistent,
        ingress: Arc<dyn Ingress>,
    ) -> Arc<Self> {
        ingress.resume_serving(import_sockets());
        let (config, roots) = Default::default();
        let context =
            Arc::new(RestartContext { host, store, outbox, profile, is_job_persistent, ingress, config, roots });
        let recovery = RestartRecovery::new(context.clone());
        Arc::new(Self { context, recovery, restart_lock: Arc::default(), exit_lock: Mutex::default() })
    }

    pub(crate) async fn restart_for_user(
        self: &Arc<Self>,
        session: Option<SessionId>,
        reason: &str,
    ) -> Result<String, UserError> {
        let reason = Some(reason.trim()).filter(|reason| !reason.is_empty()).unwrap_or(DEFAULT_REASON);
        check_reason(reason)?;
        self.handle_request(reason.into(), session.into_iter().collect(), None, false).await?;
        Ok("The trial boot passed, and the host is restarting. This page reconnects automatically.".into())
    }

    /// Only invalid arguments are an error. A refusal is a result, so that the model does not retry it.
    async fn handle_call(self: Arc<Self>, call: ToolCall) -> Result<Value, UserError> {
        let Some(caller) = call.session else { bail!("Only an agent can call dsh_restart.") };
        let Arguments { reason, session_id, dry_run } = schema::parse_input(call.arguments)?;
        check_reason(&reason)?;
        let other =
            session_id.map(|id| SessionId::from(id.trim())).filter(|id| !id.as_str().is_empty() && *id != caller);
        if let Some(id) = &other
            && !self.context.host.is_open_root(id.clone()).await?
        {
            bail!("`session_id` {id} is unknown, archived or a subagent's; pass a root session's id, or omit it.");
        }
        let sessions = [caller].into_iter().chain(other).collect();
        let report = self.handle_request(reason, sessions, Some(call.handle), dry_run == Some(true)).await;
        Ok(json!(report.unwrap_or_else(|error| {
            let message = format!("The host was NOT restarted. {error}");
            Report { status: Status::Refused, message, plan: None, script: None }
        })))
    }

    async fn handle_request(
        self: &Arc<Self>,
        reason: String,
        sessions: Vec<SessionId>,
        call: Option<CallHandle>,
        is_dry_run: bool,
    ) -> Result<Report, UserError> {
        let RestartContext { host, store, config, .. } = &*self.context;
        let Some(config) = config.get() else { bail!("The row dsh-watch-restart is not loaded.") };
        let request = RestartRequest { reason, sessions, call, config };
        let app = self.recovery.wait_for_boot().await.app;
        let (restart, affected) = prepare_restart(&self.context, app, request).await?;
        let plan = Some(restart.plan.clone());
        if is_dry_run {
            let message = "Dry run: nothing was changed, and the profile was not trial-booted.".into();
            let script = restart.script.map(|script| script.text);
            return Ok(Report { status: Status::DryRun, message, plan, script });
        }
        check_rate_limit(store, &restart.request.config).await?;
        check_approval(host, app, &restart.request, &affected).await?;
        // Locked after the approval, so that an unanswered approval request does not block /restart.
        let Ok(restart_guard) = self.restart_lock.clone().try_lock_owned() else {
            bail!("Another restart is in progress; wait for it.")
        };
        self.run_preflight(&restart).await?;
        if let Some(call) = call {
            host.conclude_turn(call).await?;
        }
        let message = format!(
            "The trial boot passed, and the host restarts as this turn ends (boot={}). A RESTART-CONTINUE message follows; do not call dsh_restart again for this.",
            restart.plan.boot
        );
        *self.recovery.next_boot.lock() = Some(restart.plan.boot.clone());
        let (shutdown, manager) = (Shutdown::begin(self.context.clone(), restart).await?, self.clone());
        tokio::spawn(async move {
            shutdown.run(&manager.exit_lock).await;
            drop(restart_guard);
        });
        Ok(Report { status: Status::Restarting, message, plan, script: None })
    }

    async fn run_preflight(&self, restart: &PreparedRestart) -> Result<(), UserError> {
        let PreparedRestart { request, plan, launch, .. } = restart;
        let (context, caller) = (self.context.clone(), request.get_calling_agent().cloned());
        let failed_at_boot = self.recovery.wait_for_boot().await.failed_row_ids.iter();
        let preflight = Preflight {
            launch: launch.clone(),
            directory: paths::get_directory(&context.profile).join(format!("dsh-restart-trial-{}", plan.boot)),
            ignored_rows: failed_at_boot.chain(&request.config.ignore_rows).cloned().collect(),
            timeout: Duration::from_millis(request.config.preflight_timeout_ms),
            is_cancelled: Box::new(move || {
                let caller = caller.as_ref().and_then(|caller| context.roots.get(caller));
                context.outbox.is_closing() || caller.is_some_and(|root| root.turn_state == TurnState::Stopped)
            }),
        };
        let _exit_guard = self.exit_lock.lock().await;
        run_blocking(move || preflight.run()).await
    }
}

impl Feature for RestartManager {
    fn row_id(&self) -> &'static str {
        "dsh-watch-restart"
    }

    fn config_schema(&self) -> &'static Value {
        schema::get_schema::<Config>()
    }

    fn tool_names(&self) -> &'static [&'static str] {
        &[tool::NAME]
    }

    fn configure(self: Arc<Self>, config: Value) -> Result<RowDeclaration, UserError> {
        self.context.config.set(Some(schema::parse_input(config)?));
        Ok(tool::declare_row())
    }

    fn unload(&self) {
        self.context.config.set(None);
    }

    fn handle_event(self: Arc<Self>, event: &HostEvent) {
        let turn_change = self.context.roots.handle_event(event);
        crash_recovery::handle_event(&self.context, event, turn_change);
        if let HostEvent::Ready { app } = *event {
            tokio::spawn(self.recovery.clone().recover_after_boot(app));
        }
    }

    fn restore_session(self: Arc<Self>, session: &SessionId, _is_root: bool) -> BoxFuture<'static, ()> {
        self.recovery.clone().restore_session(session.clone()).boxed()
    }

    fn call_tool(self: Arc<Self>, call: ToolCall) -> BoxFuture<'static, Result<Value, UserError>> {
        self.handle_call(call).boxed()
    }

    fn render_result(&self, _tool: &str, value: Value) -> Result<Vec<Content>, UserError> {
        Ok(vec![Content::Text { text: schema::parse_input::<Report>(value)?.render_text() }])
    }

    fn wait_for_shutdown(&self) -> BoxFuture<'_, ()> {
        self.exit_lock.lock().map(drop).boxed()
    }
}
