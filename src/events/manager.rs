//! The `dsh-watch-events` row: constructs the feature's parts, and forwards the engine's calls to them.

use std::collections::BTreeMap;
use std::sync::Arc;

use futures_util::future::BoxFuture;
use serde_json::Value;
use tokio::sync::watch;

use super::config::EventsConfig;
use super::declared::DeclaredWaits;
use super::delivery::deadlines::DeadlineScheduler;
use super::delivery::dispatcher::Dispatcher;
use super::delivery::owner_notifier::OwnerNotifier;
use super::delivery::retention::run_retention;
use super::gap::listener::StopCause;
use super::gap::tracker::GapTracker;
use super::ingress::endpoint::{Endpoint, EndpointManager};
use super::ingress::route::{CALLBACK_PATH, EVENTS_PATH};
use super::intake::StoreIntake;
use super::owned::OwnedWaitRegistry;
use super::pull::manager::PullManager;
use super::pull::poller::PullContext;
use super::pull::source::compile_sources;
use super::repository::{queue, waits};
use super::secret::SecretResolver;
use super::secret_monitor::monitor_secrets;
use super::senders::SenderSet;
use super::subscriptions::WaitLister;
use super::tool::{CANCEL_TOOL, REGISTER_TOOL, WaitTools, declare_tools};
use super::{relay_import, service, user_actions};
use crate::common::error::{UserError, bail};
use crate::common::listener::ListenerSockets;
use crate::common::time::UnixMillis;
use crate::feature::{ConfigCell, Feature, Subscription};
use crate::host::{
    Agents, Host, HostEvent, HttpRequest, HttpResponse, Profile, RowDeclaration, SessionId, Step, ToolCall, schema,
};
use crate::store::Store;
use crate::text::sanitize_and_truncate;
use crate::wake::{Delivery, Outbox, Urgency, format_list};

const MAX_QUOTED_ID_BYTES: usize = 200;

pub(crate) struct EventManager {
    host: Host,
    store: Store,
    outbox: Arc<Outbox>,
    /// While the row is not loaded the parts use the defaults, so that accepted events are still delivered.
    config: ConfigCell<EventsConfig>,
    dispatcher: Arc<Dispatcher>,
    scheduler: Arc<DeadlineScheduler>,
    intake: Arc<StoreIntake>,
    endpoints: Arc<EndpointManager>,
    gaps: Arc<GapTracker>,
    tools: WaitTools,
    lister: WaitLister,
    secrets: SecretResolver,
    pull: Arc<PullManager>,
    secret_errors: watch::Sender<BTreeMap<String, String>>,
    declared_waits: Arc<DeclaredWaits>,
    pub owned_waits: Arc<OwnedWaitRegistry>,
}

impl EventManager {
    pub(crate) fn new(host: Host, store: Store, outbox: Arc<Outbox>, profile: Profile) -> Arc<Self> {
        outbox.register_session_references(waits::list_referenced_sessions);
        let (config, payload_directory) = (ConfigCell::default(), profile.get_state_directory().join("events"));
        let dispatcher = Arc::new(Dispatcher::new(store.clone(), outbox.clone(), config.clone(), payload_directory));
        let scheduler = Arc::new(DeadlineScheduler::new(store.clone(), outbox.clone()));
        let notifier = Arc::new(OwnerNotifier::new(outbox.clone()));
        let gaps = GapTracker::new(store.clone(), outbox.clone(), profile.get_state_directory());
        let intake = Arc::new(StoreIntake::new(
            host.clone(),
            store.clone(),
            config.clone(),
            dispatcher.clone(),
            notifier.clone(),
            gaps.clone(),
        ));
        let secrets = SecretResolver::new(host.clone());
        let context = PullContext {
            host: host.clone(),
            store: store.clone(),
            intake: intake.clone(),
            scheduler: scheduler.clone(),
        };
        let pull = Arc::new(PullManager::new(context, secrets.clone(), profile.get_state_directory()));
        let endpoints = Arc::new(EndpointManager::new(
            host.clone(),
            profile,
            intake.clone(),
            gaps.clone(),
            store.subscribe_recovery(),
        ));
        let secret_errors = watch::Sender::default();
        let tools = WaitTools {
            secret_errors: secret_errors.subscribe(),
            store: store.clone(),
            outbox: outbox.clone(),
            config: config.clone(),
            dispatcher: dispatcher.clone(),
            scheduler: scheduler.clone(),
            endpoints: endpoints.clone(),
        };
        let lister = WaitLister::new(store.clone(), dispatcher.clone());
        let declared_waits = DeclaredWaits::new(
            host.clone(),
            store.clone(),
            outbox.clone(),
            config.clone(),
            dispatcher.clone(),
            scheduler.clone(),
        );
        let owned_waits = Arc::new(OwnedWaitRegistry {
            secret_errors: secret_errors.subscribe(),
            store: store.clone(),
            outbox: outbox.clone(),
            config: config.clone(),
            scheduler: scheduler.clone(),
            endpoints: endpoints.clone(),
            notifier,
            payload_directory: dispatcher.payload_directory.as_path().into(),
        });
        Arc::new(Self {
            secrets,
            pull,
            secret_errors,
            host,
            store,
            outbox,
            config,
            dispatcher,
            scheduler,
            intake,
            endpoints,
            gaps,
            tools,
            lister,
            declared_waits,
            owned_waits,
        })
    }

    /// The value is `None` while the row is not loaded, and until the host is ready.
    pub(crate) fn subscribe_endpoint(&self) -> watch::Receiver<Option<Arc<Endpoint>>> {
        self.endpoints.subscribe()
    }

    /// Why each source whose `secretEnv` has no valid value refuses requests, by the source's name.
    pub(crate) fn subscribe_secret_errors(&self) -> watch::Receiver<BTreeMap<String, String>> {
        self.secret_errors.subscribe()
    }

    pub(crate) async fn handle_http_request(&self, request: HttpRequest) -> Result<HttpResponse, UserError> {
        self.endpoints.handle_host_request(request).await
    }

    /// Finishes the requests in flight and starts no others. Returns the sockets of `ingressListen`, if it was served.
    pub(crate) async fn suspend_for_restart(&self) -> Option<ListenerSockets> {
        self.endpoints.suspend_serving(StopCause::Restarted).await
    }

    pub(crate) fn resume_ingress(&self, sockets: Option<ListenerSockets>) {
        self.endpoints.resume_serving(sockets);
    }

    pub(crate) async fn call_service(&self, method: &str, argument: &str) -> Result<Value, UserError> {
        service::call_method(&self.tools, &*self.intake, method, argument).await
    }

    /// Call it before the outbox handles `step`.
    pub(crate) async fn handle_step(&self, step: &Step) {
        self.declared_waits.handle_step(step).await;
    }

    /// Does not wake the agent, which is informed in its next request.
    pub(crate) async fn cancel_wait_for_user(&self, seq: i64) -> Result<(), UserError> {
        if self.store.read(move |db| waits::get(db, seq)).await?.is_some_and(|wait| wait.is_declared) {
            bail!("The config declares this wait; remove it from `waits` of the row dsh-watch-events.");
        }
        let cancelled = self.store.write_durably(move |db| user_actions::cancel_wait(db, seq)).await?;
        let Some((session, delivery, status)) = cancelled else {
            bail!("This wait has already ended: it fired, timed out or was replaced.")
        };
        self.dispatcher.resume_queue(&session, status);
        self.outbox.enqueue_stored(&session, delivery);
        Ok(())
    }

    pub(crate) async fn retry_delivery(&self, seq: i64) -> Result<(), UserError> {
        let session = self.store.read(move |db| queue::find_failed_session(db, seq)).await?;
        let Some(session) = session else { return Ok(()) };
        if !self.outbox.is_archived(&session) && !self.host.is_open_root(session).await? {
            bail!("Its conversation is deleted, so the event cannot be delivered.");
        }
        let backlog = self.store.write_durably(move |db| queue::requeue_failed(db, seq, UnixMillis::now())).await?;
        backlog.iter().for_each(|backlog| self.dispatcher.notify_session(backlog));
        Ok(())
    }

    async fn handle_store_recoveries(self: Arc<Self>) {
        let (mut recovery, mut replacement) = (self.store.subscribe_recovery(), self.store.subscribe_replacement());
        while recovery.changed().await.is_ok() {
            if replacement.borrow_and_update().has_changed() {
                self.dispatcher.reset_progress();
                self.declared_waits.apply_config();
                for (session, ids) in self.lister.take_lost_waits().await {
                    let ids = format_list(ids.iter().map(|id| sanitize_and_truncate(id, MAX_QUOTED_ID_BYTES)));
                    let text = format!(
                        "[RELAY] The store was replaced, so these will not wake you: {}. Register again those that you still need.",
                        ids.unwrap_or_default()
                    );
                    self.outbox.enqueue(&session, Delivery::new(text, Urgency::Now));
                }
            }
            self.scheduler.request_poll();
        }
    }

    /// Starts the Relay import and reopens the endpoint after each config change.
    async fn apply_config_changes(self: Arc<Self>) {
        let mut changes = self.config.subscribe();
        loop {
            let config = changes.borrow_and_update().clone();
            if let Some(config) = config.clone() {
                let manager = self.clone();
                tokio::spawn(async move {
                    relay_import::run_import(&manager.host, &manager.store, &config.database_path).await;
                    manager.scheduler.request_poll();
                });
            }
            tokio::select! {
                _ = self.endpoints.run_endpoint(config) => {}
                _ = changes.changed() => {}
            }
        }
    }
}

impl Feature for EventManager {
    fn row_id(&self) -> &'static str {
        "dsh-watch-events"
    }

    fn config_schema(&self) -> &'static Value {
        schema::get_schema::<EventsConfig>()
    }

    fn tool_names(&self) -> &'static [&'static str] {
        &[REGISTER_TOOL, CANCEL_TOOL]
    }

    fn configure(self: Arc<Self>, config: Value) -> Result<RowDeclaration, UserError> {
        let mut config: EventsConfig = schema::parse_input(config)?;
        config.validate_addresses()?;
        config.compile_waits()?;
        config.senders = SenderSet::new(&config.sources, &self.secrets)?;
        let pull_sources = compile_sources(&config, &self.secrets)?;
        config.register_secrets();
        self.config.set(Some(config));
        self.declared_waits.apply_config();
        self.pull.sources.set(Some(pull_sources));
        self.scheduler.request_poll();
        let (routes, service) = (vec![EVENTS_PATH, CALLBACK_PATH], Some(service::SERVICE));
        Ok(RowDeclaration { tools: declare_tools(), routes, service, ..RowDeclaration::default() })
    }

    fn suspend(&self) {
        self.endpoints.record_route_removal();
    }

    fn unload(&self) {
        self.config.set(None);
        self.pull.sources.set(None);
    }

    fn handle_event(self: Arc<Self>, event: &HostEvent) {
        match event {
            HostEvent::Ready { app } => {
                self.declared_waits.start(*app);
                self.gaps.clone().start_heartbeat();
                tokio::spawn(self.clone().apply_config_changes());
                tokio::spawn(self.clone().handle_store_recoveries());
                tokio::spawn(self.pull.clone().run_pollers());
                let (secrets, secret_errors) = (self.secrets.clone(), self.secret_errors.clone());
                tokio::spawn(monitor_secrets(self.host.clone(), self.config.clone(), secrets, secret_errors));
                let (dispatcher, owners) = (self.dispatcher.clone(), self.owned_waits.notifier.clone());
                tokio::spawn(self.scheduler.clone().run_poll_loop(
                    dispatcher,
                    owners,
                    self.gaps.clone(),
                    self.config.clone(),
                ));
                let directory = self.dispatcher.payload_directory.clone();
                tokio::spawn(run_retention(self.store.clone(), self.config.clone(), directory));
            }
            HostEvent::AgentDisposed { session } => {
                self.dispatcher.remove_session(session);
                self.lister.remove_session(session);
                self.declared_waits.remove_session(session);
            }
            HostEvent::ArchiveChanged { .. } => {
                tokio::spawn(self.declared_waits.clone().assign_waits(None));
                self.scheduler.request_poll();
            }
            HostEvent::CredentialUpdated { name } => self.secrets.invalidate_credential(name),
            HostEvent::RouterChanged { present } => self.intake.set_router_present(*present),
            _ => {}
        }
    }

    fn restore_session(self: Arc<Self>, session: &SessionId, is_root: bool) -> BoxFuture<'static, ()> {
        let session = session.clone();
        self.dispatcher.add_session(session.clone());
        let assign_declared_waits = self.declared_waits.add_session(&session, is_root);
        Box::pin(async move {
            assign_declared_waits.await;
            self.gaps.restore_notices().await;
            let read_backlog = || async { self.scheduler.poll_queues(Some(session.clone())).await.ok()?.1.pop() };
            let mut backlog = read_backlog().await;
            if backlog.is_some()
                && relay_import::dequeue_logged_entries(&self.host, &self.store, &session).await.is_some()
            {
                backlog = read_backlog().await;
            }
            backlog.iter().for_each(|backlog| self.dispatcher.restore_backlog(backlog));
            self.scheduler.request_poll();
        })
    }

    fn list_subscriptions<'a>(&'a self, session: &'a SessionId) -> BoxFuture<'a, Vec<Subscription>> {
        Box::pin(self.lister.list_subscriptions(session, self.config.get().is_some()))
    }

    fn wait_for_shutdown(&self) -> BoxFuture<'_, ()> {
        Box::pin(async { drop(self.endpoints.suspend_serving(StopCause::Stopped).await) })
    }

    fn call_tool(self: Arc<Self>, call: ToolCall) -> BoxFuture<'static, Result<Value, UserError>> {
        Box::pin(async move {
            match call.session.filter(|_| call.root) {
                None => bail!(
                    "Only a root agent can have waits; use wait_for with `event`, or ask your parent agent to register them."
                ),
                Some(session) if call.tool == REGISTER_TOOL => self.tools.register_waits(session, call.arguments).await,
                Some(session) => self.tools.cancel_waits(session, call.arguments).await,
            }
        })
    }
}
