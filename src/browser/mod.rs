//! The `browser_*` tools: the user's own Chrome, with an approval for each navigation and action.
//!
//! `chrome` is the process and `cdp` the DevTools protocol connection to it. `state` applies its events to each
//! `session`. `page` reads and acts on the active tab through the `injected` scripts, and `tools` adds the `approval`.

mod approval;
mod artifacts;
pub(crate) mod cdp;
pub(crate) mod chrome;
mod config;
mod error;
mod injected;
mod page;
mod quote;
mod secrets;
mod session;
mod state;
pub(crate) mod tools;
pub(crate) mod view;

use std::collections::HashMap;
use std::path::PathBuf;
use std::sync::Arc;

use futures_util::future::{BoxFuture, FutureExt};
use parking_lot::Mutex;
use serde_json::Value;
use tokio::sync::Notify;

use self::artifacts::{ArtifactName, Artifacts};
use self::config::Config;
use self::session::{BrowserSession, ChromePool};
pub(crate) use self::state::ErrorSubscription;
use self::tools::ToolContext;
use self::view::{PendingApprovals, ScreenshotView};
use crate::common::error::{UserError, bail};
use crate::common::task::run_blocking;
use crate::feature::{ConfigCell, Feature};
use crate::host::{Content, Host, HostEvent, Profile, RowDeclaration, SessionId, ToolCall, schema};

pub(crate) struct Browser {
    host: Host,
    home_directory: PathBuf,
    config: ConfigCell<Config>,
    sessions: Mutex<HashMap<SessionId, Arc<BrowserSession>>>,
    pool: ChromePool,
    pending_approvals: PendingApprovals,
}

impl Browser {
    pub(crate) fn new(host: Host, profile: Profile) -> Arc<Self> {
        let (config, sessions, pending_approvals) = Default::default();
        let pool = ChromePool::new(profile.get_state_directory());
        Arc::new(Self { host, home_directory: profile.home, config, sessions, pool, pending_approvals })
    }

    pub(crate) fn subscribe_to_errors(
        &self,
        id: &SessionId,
        notify: Arc<Notify>,
        from_start: bool,
    ) -> Result<ErrorSubscription, UserError> {
        Ok(ErrorSubscription::new(self.get_session(id)?.1.state.clone(), notify, from_start))
    }

    pub(crate) fn get_chrome_path(&self) -> Option<PathBuf> {
        self.config.get()?.chrome_path.clone()
    }

    pub(crate) fn is_loaded(&self) -> bool {
        self.config.get().is_some()
    }

    /// None unless the call is waiting for an approval.
    pub(crate) fn get_approval_screenshot(&self, session: &SessionId, call_id: &str) -> Option<ScreenshotView> {
        self.pending_approvals.get_screenshot(session, call_id)
    }

    /// None unless `name` is an action's screenshot that this plugin wrote.
    pub(crate) async fn read_screenshot(&self, name: &str) -> Result<Option<Vec<u8>>, UserError> {
        let Some(name) = ArtifactName::parse_reserved(name) else { return Ok(None) };
        let artifacts = Artifacts::new(&self.config.get().unwrap_or_default(), &self.home_directory);
        run_blocking(move || Ok(artifacts.read(&name))).await
    }

    /// Creates the session on first use.
    fn get_session(&self, id: &SessionId) -> Result<(Arc<Config>, Arc<BrowserSession>), UserError> {
        let Some(config) = self.config.get() else {
            bail!("The browser is turned off; ask the user to enable the row dsh-watch-browser.")
        };
        let mut sessions = self.sessions.lock();
        Ok((config, sessions.entry(id.clone()).or_insert_with(|| BrowserSession::new(self.config.clone())).clone()))
    }
}

impl Feature for Browser {
    fn row_id(&self) -> &'static str {
        "dsh-watch-browser"
    }

    fn config_schema(&self) -> &'static Value {
        schema::get_schema::<Config>()
    }

    fn tool_names(&self) -> &'static [&'static str] {
        &tools::TOOL_NAMES
    }

    fn configure(self: Arc<Self>, config: Value) -> Result<RowDeclaration, UserError> {
        self.config.set(Some(Config::parse(config)?));
        Ok(tools::declare_tools())
    }

    fn unload(&self) {
        self.config.set(None);
        for (_, session) in self.sessions.lock().drain() {
            session.state.send_modify(|state| {
                state.tabs.clear();
                state.report_page_lost("the browser tools were unloaded");
            });
        }
    }

    fn handle_event(self: Arc<Self>, event: &HostEvent) {
        match event {
            HostEvent::AgentDisposed { session } => drop(self.sessions.lock().remove(session)),
            HostEvent::Closing { .. } => self.sessions.lock().clear(),
            _ => {}
        }
    }

    fn call_tool(self: Arc<Self>, call: ToolCall) -> BoxFuture<'static, Result<Value, UserError>> {
        let ToolCall { tool, handle, id: call_id, session, arguments, .. } = call;
        Box::pin(async move {
            let Some(session_id) = session else { bail!("Only an agent can call {tool}; each has its own page.") };
            let (config, session) = self.get_session(&session_id)?;
            let Self { host, pending_approvals, .. } = &*self;
            let artifacts = Artifacts::new(&config, &self.home_directory);
            let session = session.lock_session(&self.pool, config).await;
            let context = ToolContext { host, pending_approvals, artifacts, session_id, handle, call_id, session };
            tools::call_tool(context, &tool, arguments).await
        })
    }

    fn render_result(&self, tool: &str, value: Value) -> Result<Vec<Content>, UserError> {
        tools::render_result(tool, value)
    }

    fn wait_for_shutdown(&self) -> BoxFuture<'_, ()> {
        self.pool.wait_for_exit().boxed()
    }
}
