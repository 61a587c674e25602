//! The `dsh-watch` row: the interface of this feature to the engine and to the user's controls.

use std::sync::Arc;
use std::time::Duration;

use futures_util::future::BoxFuture;
use parking_lot::Mutex;
use serde_json::{Value, json};

use super::runtime::{StopReason, Supervisor, Watch, WatchContext, handle_call};
use super::search::{self, SearchOutput};
use super::source::{OpenExternalSource, ProcessHandle, RouteTable, StatusTable};
use super::state::{WatchState, repository};
use super::subscription::to_subscription;
use super::tool::{TOOL_NAME, WatchResult, declare_row};
use super::view::{self, WatchView};
use super::wait_for::event_source::EventSource;
use super::wait_for::{self, result::WaitForResult};
use super::{config::Config, end_reason::EndReason};
use crate::common::diagnostics::LogError;
use crate::common::error::{UserError, bail};
use crate::common::time::UnixMillis;
use crate::feature::{ConfigCell, Feature, Subscription};
use crate::host::{Content, Host, HostEvent, JobId, RowDeclaration, SessionId, ToolCall, WatchId, schema};
use crate::text::secrets::set_masking_enabled;
use crate::{history::History, store::Store, tail::FsWatcher, wake::Outbox};

/// The reasons that the host gives when it cancels a job only because its owner is shutting down.
const TEARDOWN_REASONS: [&str; 2] = ["owner disposed", "jobs service disposed"];
const PRUNE_INTERVAL: Duration = Duration::from_mins(10);

pub(crate) struct WatchManager {
    supervisor: Arc<Supervisor>,
    /// Locked while the supervisor is enabled or disabled.
    is_row_started: Mutex<bool>,
}

impl WatchManager {
    pub(crate) fn new(
        host: Host,
        store: Store,
        history: History,
        outbox: Arc<Outbox>,
        open_browser: OpenExternalSource,
        events: Box<dyn EventSource>,
    ) -> Arc<Self> {
        outbox.register_session_references(repository::list_referenced_sessions);
        let (fs_watcher, routes, config) = (FsWatcher::new(), RouteTable::default(), ConfigCell::default());
        let context = Arc::new(WatchContext {
            host,
            store,
            history,
            outbox,
            fs_watcher,
            open_browser,
            events,
            routes,
            statuses: StatusTable::default(),
            config,
        });
        Arc::new(Self { supervisor: Arc::new(Supervisor::new(context)), is_row_started: Mutex::default() })
    }

    /// Queues a chunk of a command's output. Returns false if the host should pause `pipe`.
    pub(crate) fn push_process_output(&self, key: &WatchId, pipe: u32, chunk: &[u8]) -> bool {
        self.find_process(key).is_none_or(|process| process.push_output(pipe, chunk))
    }

    fn find_process(&self, key: &WatchId) -> Option<Arc<ProcessHandle>> {
        let Supervisor { context, registry, .. } = &*self.supervisor;
        registry.get(key).and_then(|watch| watch.get_process()).or_else(|| context.routes.get_process(key))
    }

    /// Whether `job` is a watch that resumes after a restart.
    pub(crate) fn survives_restart(&self, job: &JobId) -> bool {
        let is_persistent = |state: &WatchState| state.job.as_ref() == Some(job) && state.can_resume();
        self.supervisor.registry.list_all().iter().any(|watch| watch.read_state(is_persistent))
    }

    /// The watches of this process, even if the store fails, followed by those that are only in the store.
    pub(crate) async fn list_views(&self, others_since: Option<UnixMillis>) -> Vec<WatchView> {
        let Supervisor { context, registry, .. } = &*self.supervisor;
        let mut stored =
            context.store.read(move |db| view::list_stored_views(db, others_since)).await.unwrap_or_default();
        stored.retain(|view| registry.get(&view.key).is_none());
        let to_view = |watch: &Arc<Watch>| {
            let is_running = watch.is_running();
            watch.read_state(|state| WatchView::new(&watch.key, &watch.session, state, is_running))
        };
        let mut loaded: Vec<_> = registry.list_all().iter().filter_map(to_view).collect();
        loaded.sort_by(|a, b| (&a.session, &a.label, &a.key).cmp(&(&b.session, &b.label, &b.key)));
        loaded.into_iter().chain(stored).collect()
    }

    /// Does not wake the agent. Its next request includes the last notice, with any buffered lines.
    pub(crate) async fn stop_for_user(&self, key: WatchId, others_since: Option<UnixMillis>) -> Result<(), UserError> {
        let (Supervisor { context, registry, .. }, row_key) = (&*self.supervisor, key.clone());
        let services = context.clone();
        let close_stored = move |db: &rusqlite::Connection| {
            let Some(row) = repository::find_by_key(db, &row_key)? else { return Ok(true) };
            if view::is_running_elsewhere(&row, others_since) {
                return Ok(false);
            }
            let mut state = row.state?;
            state.close(EndReason::StoppedByUser);
            for (key, is_reported) in state.list_event_conditions(&row.key) {
                services.events.release_condition(db, &row.session, &key, is_reported, false)?;
            }
            repository::save(db, &row.key, &row.session, state, row.alive_at).map(|()| true)
        };
        if registry.get(&key).is_none() && !context.store.write(close_stored).await? {
            bail!("Another dsh process runs this watch; stop it there.");
        }
        // Its session may have been loaded during the query.
        if let Some(watch) = registry.get(&key).filter(|watch| !watch.read_state(WatchState::has_ended)) {
            context.outbox.clear_pending(&watch.session, &key.to_sender_id());
            let saved = watch.close(EndReason::StoppedByUser);
            watch.stop(StopReason::Ended(EndReason::StoppedByUser));
            // The store reports its own failure, and the watch has stopped in either case.
            let _ = saved.await;
        }
        Ok(())
    }

    fn set_row_started(&self, is_started: bool) {
        let mut is_row_started = self.is_row_started.lock();
        *is_row_started = is_started;
        if is_started { self.supervisor.enable() } else { self.supervisor.disable() }
    }

    async fn prune_history_periodically(self: Arc<Self>) {
        loop {
            // Without the row's config, the limits are not the user's.
            if *self.is_row_started.lock() {
                let history = self.supervisor.context.history.clone();
                tokio::task::spawn_blocking(move || history.prune()).await.log_error("prune the history");
            }
            tokio::time::sleep(PRUNE_INTERVAL).await;
        }
    }

    /// Resumes the stored watches as soon as the store can be read. The heartbeat does so only if it can also write.
    async fn handle_store_recoveries(self: Arc<Self>) {
        let Supervisor { context, registry, .. } = &*self.supervisor;
        let (mut recovery, mut replacement) =
            (context.store.subscribe_recovery(), context.store.subscribe_replacement());
        loop {
            let (from, to) = (context.outbox.get_resume_cutoff(), UnixMillis(i64::MAX));
            if *self.is_row_started.lock() {
                let sessions = context.store.read(move |db| repository::list_sessions_alive_between(db, from, to));
                sessions.await.iter().flatten().for_each(|session| context.outbox.request_load(session));
            }
            if recovery.changed().await.is_err() {
                return;
            }
            if replacement.borrow_and_update().has_changed() {
                registry.list_all().iter().for_each(|watch| drop(watch.update_state(|_| ())));
            }
            let is_row_started = self.is_row_started.lock();
            if *is_row_started {
                self.supervisor.enable();
            }
        }
    }
}

impl Feature for WatchManager {
    fn row_id(&self) -> &'static str {
        "dsh-watch"
    }

    fn config_schema(&self) -> &'static Value {
        schema::get_schema::<Config>()
    }

    fn tool_names(&self) -> &'static [&'static str] {
        &[TOOL_NAME, search::TOOL_NAME, wait_for::tool::TOOL_NAME]
    }

    fn configure(self: Arc<Self>, config: Value) -> Result<RowDeclaration, UserError> {
        let config: Config = schema::parse_input(config)?;
        let declaration = declare_row(&config);
        self.supervisor.context.outbox.set_policy(config.to_wake_policy());
        self.supervisor.context.history.set_limits(config.to_history_limits());
        set_masking_enabled(config.mask_secrets);
        self.supervisor.context.config.set(Some(config));
        self.set_row_started(true);
        Ok(declaration)
    }

    fn suspend(&self) {
        self.set_row_started(false);
    }

    fn unload(&self) {
        set_masking_enabled(true);
        for watch in self.supervisor.registry.list_all().iter().filter(|watch| watch.is_running()) {
            if watch.read_state(WatchState::can_resume) {
                watch.stop(StopReason::Suspended);
                watch.update_state(|state| state.pause("the dsh-watch plugin was unloaded.".into()));
            } else {
                watch.stop(StopReason::Ended(EndReason::Unloaded));
            }
        }
    }

    fn handle_event(self: Arc<Self>, event: &HostEvent) {
        let registry = &self.supervisor.registry;
        match event {
            HostEvent::Ready { .. } => {
                tokio::spawn(self.supervisor.clone().run_heartbeat());
                tokio::spawn(self.clone().handle_store_recoveries());
                tokio::spawn(self.clone().prune_history_periodically());
            }
            HostEvent::Closing { .. } => registry.list_all().iter().for_each(|watch| watch.stop(StopReason::Suspended)),
            HostEvent::AgentDisposed { session } => self.supervisor.remove_session(session),
            HostEvent::JobCancelled { watch: key, reason } if let Some(watch) = registry.get(key) => {
                let is_teardown = reason.as_deref().is_some_and(|reason| TEARDOWN_REASONS.contains(&reason));
                if is_teardown {
                    watch.stop(StopReason::Suspended);
                } else if self.supervisor.context.outbox.is_archived(&watch.session) {
                    self.supervisor.stop_for_archive(watch);
                } else {
                    watch.stop(StopReason::Killed);
                }
            }
            HostEvent::JobChanged { watch: key } if let Some(watch) = registry.get(key) => watch.notify_task(),
            HostEvent::ProcessEnded { watch: key, exit } if let Some(process) = self.find_process(key) => {
                process.set_exit(exit.clone());
            }
            _ => {}
        }
    }

    fn restore_session(self: Arc<Self>, session: &SessionId, is_root: bool) -> BoxFuture<'static, ()> {
        self.supervisor.clone().add_session(session.clone(), is_root)
    }

    fn list_subscriptions<'a>(&'a self, session: &'a SessionId) -> BoxFuture<'a, Vec<Subscription>> {
        let watches = self.supervisor.registry.list_by_session(session);
        let mut list: Vec<_> = watches.iter().filter_map(|watch| watch.read_state(to_subscription)).collect();
        list.sort_by(|a, b| (a.id.len(), &a.id, &a.condition).cmp(&(b.id.len(), &b.id, &b.condition)));
        Box::pin(async { list })
    }

    fn call_tool(self: Arc<Self>, call: ToolCall) -> BoxFuture<'static, Result<Value, UserError>> {
        Box::pin(async move {
            Ok(match call.tool.as_str() {
                search::TOOL_NAME => {
                    let Supervisor { context, registry, .. } = &*self.supervisor;
                    let watches = call.session.iter().flat_map(|session| registry.list_by_session(session));
                    watches.for_each(|watch| watch.flush_partial_lines());
                    json!(search::call_tool(context.history.clone(), call).await?)
                }
                wait_for::tool::TOOL_NAME => json!(wait_for::call::handle_call(&self.supervisor, call).await?),
                _ => json!(handle_call(&self.supervisor, call).await?),
            })
        })
    }

    fn render_result(&self, tool: &str, value: Value) -> Result<Vec<Content>, UserError> {
        let text = match tool {
            search::TOOL_NAME => schema::parse_input::<SearchOutput>(value)?.text,
            wait_for::tool::TOOL_NAME => schema::parse_input::<WaitForResult>(value)?.text,
            _ => schema::parse_input::<WatchResult>(value)?.render(),
        };
        Ok(vec![Content::Text { text }])
    }

    /// Resolves when every watch that is stopping has been saved.
    fn wait_for_shutdown(&self) -> BoxFuture<'_, ()> {
        Box::pin(async {
            for watch in self.supervisor.registry.list_all().iter().filter(|watch| watch.get_stop_reason().is_some()) {
                watch.wait_until_stopped().await;
            }
            let history = self.supervisor.context.history.clone();
            tokio::task::spawn_blocking(move || history.flush()).await.log_error("flush the history");
        })
    }
}
