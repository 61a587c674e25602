//! The features of one process, wired to the outbox, the store and the host.

#[cfg(test)]
mod config_docs;
mod event_source;
mod rows;

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use serde_json::{Value, json};

use self::rows::Rows;
use crate::browser::{Browser, ErrorSubscription};
use crate::common::diagnostics::{LEVEL_VARIABLE, LogError, start_log};
use crate::common::error::{UserError, bail};
use crate::common::listener::ListenerSockets;
use crate::common::time::UnixMillis;
use crate::control::{Control, host_record, slash_command, web_api};
use crate::daemon::Daemon;
use crate::events::EventManager;
use crate::feature::Feature;
use crate::history::History;
use crate::host::RowDeclaration;
use crate::host::{Console, Content, Host, HostEvent, HostRequest, Profile, StepChange, WatchId};
use crate::restart::{self, RestartManager, preflight};
use crate::store::{Store, StoreEvent};
use crate::subscriptions::SubscriptionTracker;
use crate::text::secrets::{mask_string, register_secret};
use crate::wake::Outbox;
use crate::watch::{self, WatchManager};

/// Applies twice, within the host's shutdown limit of five seconds.
const SHUTDOWN_TIMEOUT: Duration = Duration::from_secs(2);
const MIN_HOST_SECRET_BYTES: usize = 16;

pub(crate) struct Engine {
    host: Host,
    store: Store,
    outbox: Arc<Outbox>,
    /// In the order in which they restore a session. A re-armed goal starts a turn at once, so `restart`, which
    /// re-arms goals, follows `watch` and `events`.
    features: [Arc<dyn Feature>; 5],
    subscriptions: Arc<SubscriptionTracker>,
    rows: Rows,
    control: Control,
    started_at: UnixMillis,
    /// Set in a preflight boot, in which the rows only validate their config.
    preflight_report_path: Option<PathBuf>,
}

impl Engine {
    pub(crate) fn new(host: Host, profile: &Profile) -> std::io::Result<Self> {
        if let Some(level) = std::env::var(LEVEL_VARIABLE).ok().filter(|level| !level.is_empty())
            && start_log(&level, profile.get_state_directory().join("diagnostic.log"), mask_string).is_err()
        {
            host.warn(format!("{LEVEL_VARIABLE}={level} is not a log level, so the log is off; use warn or debug."));
        }
        let (console, path) = (host.clone(), profile.get_store_path());
        let store = Store::open(path.clone(), move |event| report_store_event(&console, &path, event))?;
        let outbox = Outbox::new(host.clone(), store.clone());
        let browser = Browser::new(host.clone(), profile.clone());
        let open_browser_source = Box::new({
            let browser = browser.clone();
            move |session: &_, notify, from_start| {
                Ok(Box::new(browser.subscribe_to_errors(session, notify, from_start)?)
                    as Box<dyn watch::ExternalSource>)
            }
        });
        let history = History::new(profile.get_history_directory());
        let events = EventManager::new(host.clone(), store.clone(), outbox.clone(), profile.clone());
        let event_source = Box::new(events.owned_waits.clone());
        let watches =
            WatchManager::new(host.clone(), store.clone(), history, outbox.clone(), open_browser_source, event_source);
        let is_job_persistent = Box::new({
            let watches = watches.clone();
            move |job: &_| watches.survives_restart(job)
        });
        let restarts = RestartManager::new(
            host.clone(),
            store.clone(),
            outbox.clone(),
            profile.clone(),
            is_job_persistent,
            events.clone(),
        );
        let control = Control {
            profile: profile.clone(),
            store: store.clone(),
            outbox: outbox.clone(),
            watches: watches.clone(),
            events: events.clone(),
            restarts: restarts.clone(),
            browser: browser.clone(),
        };
        let daemon = Daemon::new(host.clone(), store.clone(), outbox.clone());
        let features: [Arc<dyn Feature>; _] = [watches, events, restarts, browser, daemon];
        Ok(Self {
            subscriptions: SubscriptionTracker::new(host.clone(), store.clone(), outbox.clone(), features.to_vec()),
            features,
            control,
            started_at: UnixMillis::now(),
            preflight_report_path: preflight::get_report_path(),
            rows: Rows::new(host.clone()),
            host,
            store,
            outbox,
        })
    }

    pub(crate) fn start_row(&self, row_id: &str, config: Value) -> Result<RowDeclaration, UserError> {
        let Some(feature) = self.find_row(row_id) else { bail!("dsh-watch has no row named {row_id}.") };
        let mut declaration = self.rows.start_row(feature, config)?;
        // This row carries the client half.
        if row_id == self.control.watches.row_id() {
            declaration.commands.push(slash_command::DECLARATION);
            declaration.page_routes.extend(web_api::ROUTES);
        }
        Ok(declaration)
    }

    pub(crate) fn stop_row(&'static self, row_id: &str) {
        if let Some(feature) = self.find_row(row_id) {
            self.rows.stop_row(feature);
        }
    }

    pub(crate) fn handle_event(&self, event: &HostEvent) {
        if let Some(path) = &self.preflight_report_path {
            if let HostEvent::Ready { .. } = event {
                tokio::spawn(preflight::write_report_and_exit(self.host.clone(), path.clone()));
            }
            return;
        }
        if let HostEvent::AgentLoaded { session, root, busy } = event {
            self.store.adopt_spools();
            let restores = self.features.clone().map(|feature| feature.restore_session(session, *root));
            let restore_subscriptions = self.subscriptions.clone().restore_session(session, *root);
            let restore = async {
                for restore in restores.into_iter().chain([restore_subscriptions]) {
                    restore.await;
                }
            };
            self.outbox.restore_session(session.clone(), *busy, restore.boxed());
        }
        if let HostEvent::Ready { .. } = event {
            let Control { profile, events, browser, .. } = &self.control;
            tokio::spawn(host_record::publish_record(
                self.host.clone(),
                profile.clone(),
                self.store.subscribe_recovery(),
                events.clone(),
                browser.clone(),
                self.started_at,
                self.rows.on_change.clone(),
            ));
        }
        self.outbox.handle_event(event);
        self.subscriptions.handle_event(event);
        self.features.iter().for_each(|feature| feature.clone().handle_event(event));
    }

    pub(crate) async fn handle_request(&self, request: HostRequest) -> Result<Value, UserError> {
        match request {
            HostRequest::Step(_) | HostRequest::Shutdown if self.preflight_report_path.is_some() => {
                Ok(json!(StepChange::Edit { remove: Vec::new(), add: Vec::new() }))
            }
            HostRequest::TurnStopping { .. } if self.preflight_report_path.is_some() => Ok(false.into()),
            _ if self.preflight_report_path.is_some() => bail!("This host is only a trial boot."),
            HostRequest::Command(call) => match call.command.as_str() {
                restart::tool::COMMAND => {
                    Ok(self.control.restarts.restart_for_user(Some(call.session), &call.input).await?.into())
                }
                slash_command::NAME => Ok(mask_string(slash_command::run_command(&self.control, call).await?).into()),
                command => bail!("dsh-watch has no command named {command}."),
            },
            HostRequest::Http(request) => Ok(json!(self.control.events.handle_http_request(request).await?)),
            HostRequest::Page(request) => Ok(json!(web_api::handle_page_request(&self.control, request).await)),
            HostRequest::Service { method, argument } => self.control.events.call_service(&method, &argument).await,
            HostRequest::Step(step) => {
                self.subscriptions.begin_step(&step);
                self.control.events.handle_step(&step).await;
                let change = self.outbox.handle_step(&step).await;
                self.subscriptions.update_context(&step.session).await;
                Ok(json!(change))
            }
            HostRequest::TurnStopping { session, goal } => {
                Ok(self.subscriptions.handle_turn_stopping(&session, goal).await.into())
            }
            HostRequest::WaitForSubscriptions { session } => {
                self.subscriptions.wait_for_subscriptions(&session).await;
                Ok(Value::Null)
            }
            HostRequest::Tool(call) => self.find_tool(&call.tool)?.clone().call_tool(call).await,
            HostRequest::Shutdown => {
                let shutdown = async {
                    for feature in &self.features {
                        feature.wait_for_shutdown().await;
                    }
                };
                tokio::time::timeout(SHUTDOWN_TIMEOUT, shutdown).await.log_error("shut the features down");
                self.store.flush_before_exit(SHUTDOWN_TIMEOUT).await;
                Ok(Value::Null)
            }
        }
    }

    /// Masks a credential of the host. A short `value` is a stand-in for a provider that needs no key, such as `ollama`.
    pub(crate) fn register_host_secret(&self, value: &str) {
        if value.len() >= MIN_HOST_SECRET_BYTES {
            register_secret(value, "dsh credential");
        }
    }

    pub(crate) fn push_process_output(&self, watch: &WatchId, stream: u32, chunk: &[u8]) -> bool {
        self.control.watches.push_process_output(watch, stream, chunk)
    }

    pub(crate) fn render_result(&self, tool: &str, value: Value) -> Result<Vec<Content>, UserError> {
        self.find_tool(tool)?.render_result(tool, value)
    }

    fn find_row(&self, row_id: &str) -> Option<&Arc<dyn Feature>> {
        self.features.iter().find(|feature| feature.row_id() == row_id)
    }

    fn find_tool(&self, tool: &str) -> Result<&Arc<dyn Feature>, UserError> {
        let feature = self.features.iter().find(|feature| feature.tool_names().contains(&tool));
        feature.ok_or_else(|| UserError(format!("dsh-watch has no tool named {tool}.")))
    }
}

fn report_store_event(host: &Host, path: &Path, event: StoreEvent) {
    let path = path.display();
    host.warn(match event {
        StoreEvent::Failed(error) => format!("{error} Until then, watches work, and waits and events are refused."),
        StoreEvent::Reopened => return,
        StoreEvent::Recovered => format!("the store {path} works again, and is up to date."),
        StoreEvent::Recreated => {
            format!("the store {path} was deleted or moved, and was written again. To discard it, stop dsh first.")
        }
        StoreEvent::Replaced => {
            format!("the store {path} was replaced. Running watches are saved to the new file; waits that it lacks have ended.")
        }
    });
}

impl watch::ExternalSource for ErrorSubscription {
    fn take_lines(&mut self) -> (String, u64) {
        self.take_errors()
    }

    fn get_status(&self) -> String {
        self.get_status()
    }
}

impl restart::Ingress for EventManager {
    fn suspend_serving(&self) -> BoxFuture<'_, Option<ListenerSockets>> {
        self.suspend_for_restart().boxed()
    }

    fn resume_serving(&self, sockets: Option<ListenerSockets>) {
        self.resume_ingress(sockets);
    }
}
