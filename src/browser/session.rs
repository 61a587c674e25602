//! Each session's browser context, which is opened on first use and after it is lost, and the process that they share.

use std::path::PathBuf;
use std::sync::{Arc, Weak};
use std::time::{Duration, Instant};

use serde_json::Value;
use tokio::sync::{Mutex, MutexGuard, watch};
use tokio::time::timeout;

use super::cdp::{Command, ContextId, CookiesResponse, CreateContextResponse, EmptyResponse};
use super::chrome::Chrome;
use super::config::Config;
use super::error::{CdpError, PageError, PageResult, log_page_error};
use super::page::Page;
use super::state::{BLANK_URL, ContextRegistry, DialogPolicy, EventRouter, SessionState, SharedState};
use crate::common::error::UserError;
use crate::feature::ConfigCell;

const OPEN_TAB_TIMEOUT: Duration = Duration::from_mins(1);
const GET_COOKIES_TIMEOUT: Duration = Duration::from_secs(5);

/// Launches a browser on demand. It runs while any [`BrowserContext`] refers to it.
pub(super) struct ChromePool {
    state_directory: PathBuf,
    current: Mutex<(Weak<Chrome>, ContextRegistry)>,
    /// Each running process holds a receiver.
    running: watch::Sender<()>,
}

impl ChromePool {
    pub(super) fn new(state_directory: PathBuf) -> Self {
        Self { state_directory, current: Mutex::default(), running: watch::Sender::default() }
    }

    pub(super) async fn wait_for_exit(&self) {
        self.running.closed().await;
    }

    async fn get_or_launch(&self, config: &Arc<Config>) -> Result<(Arc<Chrome>, ContextRegistry), UserError> {
        let mut current = self.current.lock().await;
        if let Some(chrome) = current.0.upgrade().filter(|chrome| chrome.connection.is_open()) {
            return Ok((chrome, current.1.clone()));
        }
        let registry = ContextRegistry::default();
        let (router, directory) = (EventRouter::new(registry.clone()), self.state_directory.clone());
        let chrome = Arc::new(Chrome::launch(config.clone(), directory, self.running.subscribe(), router).await?);
        *current = (Arc::downgrade(&chrome), registry.clone());
        Ok((chrome, registry))
    }
}

struct BrowserContext {
    chrome: Arc<Chrome>,
    registry: ContextRegistry,
    id: ContextId,
}

impl Drop for BrowserContext {
    fn drop(&mut self) {
        self.registry.lock().remove(&self.id);
        self.chrome.connection.send(None, Command::DisposeContext { browser_context_id: &self.id });
    }
}

#[derive(Default)]
struct ContextState {
    context: Option<BrowserContext>,
    /// From the context that was closed for being idle. They are never written to disk.
    saved_cookies: Vec<Value>,
    last_used_at: Option<Instant>,
}

#[derive(Default)]
pub(super) struct BrowserSession {
    pub state: SharedState,
    /// Locked for the whole of a tool call, including its approval.
    context_state: Mutex<ContextState>,
}

impl BrowserSession {
    /// Also spawns the task that closes the context after `closeAfterMs` without use.
    pub(super) fn new(config: ConfigCell<Config>) -> Arc<Self> {
        let session = Arc::<Self>::default();
        let weak = Arc::downgrade(&session);
        tokio::spawn(async move {
            while let Some((session, config)) = weak.upgrade().zip(config.get()) {
                let next_check_at = session.close_if_idle(Duration::from_millis(config.close_after_ms)).await;
                drop(session);
                tokio::time::sleep_until(next_check_at.into()).await;
            }
        });
        session
    }

    pub(super) async fn lock_session<'a>(&'a self, pool: &'a ChromePool, config: Arc<Config>) -> SessionGuard<'a> {
        SessionGuard { pool, config, state: &self.state, locked: self.context_state.lock().await }
    }

    /// Returns the time of the next check.
    async fn close_if_idle(&self, idle_timeout: Duration) -> Instant {
        let mut locked = self.context_state.lock().await;
        if let Some(deadline) = locked.last_used_at.map(|time| time + idle_timeout).filter(|end| *end > Instant::now())
        {
            return deadline;
        }
        let is_watched = |state: &SessionState| state.errors.has_subscribers() && !state.tabs.is_empty();
        if let Some(context) = locked.context.take_if(|_| !is_watched(&self.state.borrow())) {
            self.state.send_modify(|state| {
                if state.has_page() {
                    state.add_note("The page was closed for being idle; its cookies are kept.".into());
                }
                state.tabs.clear();
            });
            let command = Command::GetCookies { browser_context_id: &context.id };
            let response = timeout(GET_COOKIES_TIMEOUT, context.chrome.connection.request(None, command)).await;
            let response = response.map_or(Err(PageError::Timeout), |result| Ok(result?));
            if let Some(CookiesResponse { cookies }) = log_page_error(response, "get the cookies") {
                locked.saved_cookies = cookies;
            }
        }
        Instant::now() + idle_timeout
    }
}

/// A tool call's exclusive access to a session.
pub(super) struct SessionGuard<'a> {
    pool: &'a ChromePool,
    config: Arc<Config>,
    pub state: &'a SharedState,
    locked: MutexGuard<'a, ContextState>,
}

impl SessionGuard<'_> {
    /// The active tab, loaded and responding. Opens a blank one if there is none.
    pub(super) async fn open_page(&mut self) -> Result<Page, UserError> {
        match self.try_open_page().await? {
            Err(error) if error.is_page_unavailable() => Ok(self.try_open_page().await??),
            result => Ok(result?),
        }
    }

    /// None, without launching a browser, if no tab has a page.
    pub(super) async fn get_existing_page(&mut self) -> Result<Option<Page>, UserError> {
        if !self.state.borrow().has_page() {
            return Ok(None);
        }
        let page = self.open_page().await?;
        Ok(self.state.borrow().has_page().then_some(page))
    }

    /// The outer error is a failed launch, which is not retried.
    async fn try_open_page(&mut self) -> Result<PageResult<Page>, UserError> {
        self.locked.context.take_if(|context| !context.chrome.connection.is_open());
        let (chrome, registry) = match &self.locked.context {
            Some(context) => (context.chrome.clone(), context.registry.clone()),
            None => self.pool.get_or_launch(&self.config).await?,
        };
        let page =
            Page { connection: chrome.connection.clone(), state: self.state.clone(), config: self.config.clone() };
        let result = timeout(OPEN_TAB_TIMEOUT, self.ensure_tab(&chrome, registry)).await.unwrap_or_else(|_| {
            chrome.connection.close();
            Err(CdpError::Closed)
        });
        if let Err(error) = result {
            return Ok(Err(error.into()));
        }
        page.wait_for_load(Instant::now() + self.config.get_timeout()).await;
        Ok(page.read_title().await.map(|_| page))
    }

    async fn ensure_tab(&mut self, chrome: &Arc<Chrome>, registry: ContextRegistry) -> Result<(), CdpError> {
        let request = |command: Command<'_>| chrome.connection.request::<EmptyResponse>(None, command);
        if self.locked.context.is_none() {
            self.state.send_modify(|state| state.tabs.clear());
            let CreateContextResponse { browser_context_id: id } =
                chrome.connection.request(None, Command::CreateContext {}).await?;
            registry.lock().insert(id.clone(), self.state.clone());
            let context = BrowserContext { chrome: chrome.clone(), registry, id };
            let browser_context_id = &context.id;
            request(Command::SetDownloads { behavior: "deny", browser_context_id, events_enabled: true }).await?;
            let cookies = std::mem::take(&mut self.locked.saved_cookies);
            let set_cookies = |cookies| request(Command::SetCookies { cookies, browser_context_id });
            // If Chrome rejects one cookie of a batch, it sets none.
            if set_cookies(&cookies).await.is_err() {
                let results = futures_util::future::join_all(cookies.chunks(1).map(set_cookies)).await;
                let count = results
                    .into_iter()
                    .map(|result| log_page_error(result, "restore a cookie"))
                    .filter(Option::is_none)
                    .count();
                self.state.send_modify(|state| state.add_note(format!("{count} cookie(s) could not be restored.")));
            }
            self.locked.context = Some(context);
        }
        if let Some(context) = self.locked.context.as_ref().filter(|_| self.state.borrow().tabs.is_empty()) {
            // The tab's `Target.attachedToTarget` event precedes the response.
            request(Command::CreateTab { url: BLANK_URL, browser_context_id: &context.id }).await?;
        }
        Ok(())
    }
}

impl Drop for SessionGuard<'_> {
    fn drop(&mut self) {
        self.locked.last_used_at = Some(Instant::now());
        self.state.send_modify(|state| {
            state.dialog_policy = DialogPolicy::Dismiss;
            state.network.set_action_running(false);
        });
    }
}
