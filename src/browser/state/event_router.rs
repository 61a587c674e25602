//! Routes each CDP event to the session that owns its tab, and initializes each new tab, frame and worker.

use std::collections::HashMap;
use std::sync::Arc;

use parking_lot::Mutex;

use super::reducer::{EventSource, apply_event, check_navigation, report_download};
use super::session_state::{SharedState, Tab};
use crate::browser::cdp::{
    CdpSessionId, Command, Connection, ContextId, Event, EventHandler, FrameId, TargetFilter, TargetInfo,
};
use crate::browser::injected::{ISOLATED_WORLD_NAME, ISOLATED_WORLD_SCRIPT, MAIN_WORLD_SCRIPT};

pub(crate) const VIEWPORT: (u32, u32) = (1280, 800);
const MAX_TABS: usize = 8;
/// The browser retains each logged object until its console entry is discarded.
const CONSOLE_CALLS_PER_DISCARD: u64 = 200;
const CHILD_TARGETS: &[TargetFilter] =
    &[TargetFilter { r#type: "iframe" }, TargetFilter { r#type: "worker" }, TargetFilter { r#type: "worklet" }];

/// The session that owns each browser context of one browser process.
pub(crate) type ContextRegistry = Arc<Mutex<HashMap<ContextId, SharedState>>>;

#[derive(Clone)]
struct Route {
    state: SharedState,
    tab: FrameId,
    is_tab: bool,
}

pub(crate) struct EventRouter {
    registry: ContextRegistry,
    routes: HashMap<CdpSessionId, Route>,
    console_call_count: u64,
}

impl EventRouter {
    pub(crate) fn new(registry: ContextRegistry) -> Self {
        Self { registry, routes: HashMap::new(), console_call_count: 0 }
    }

    fn attach_target(&mut self, connection: &Connection, parent: Option<Route>, id: CdpSessionId, target: TargetInfo) {
        let route = parent.map(|parent| Route { is_tab: false, ..parent }).or_else(|| {
            let state = self.registry.lock().get(target.browser_context_id.as_ref()?)?.clone();
            Some(Route { state, tab: target.target_id.clone(), is_tab: true })
        });
        let Some(route) = route else { return connection.send(Some(&id), Command::RunIfWaitingForDebugger {}) };
        initialize_target(connection, &id, &target.r#type);
        if route.is_tab {
            route.state.send_modify(|state| {
                if state.tabs.len() == MAX_TABS {
                    state.add_note(format!("A popup was closed, since {MAX_TABS} tabs are open."));
                    return connection.send(None, Command::CloseTab { target_id: &route.tab });
                }
                if !state.tabs.is_empty() {
                    state.add_note("A popup opened. It is active until it closes or until browser_navigate.".into());
                }
                state.tabs.push(Tab::new(route.tab.clone(), id.clone()));
                state.network.activity_count += 1;
            });
        }
        self.routes.insert(id, route);
    }

    fn remove_tab(&mut self, Route { state, tab, .. }: &Route, has_crashed: bool) {
        self.routes.retain(|_, route| route.tab != *tab);
        state.send_modify(|state| {
            let Some(index) = state.tabs.iter().position(|other| other.id == *tab) else { return };
            state.tabs.remove(index);
            state.network.clear_deadlines();
            match (has_crashed, state.tabs.len()) {
                (true, _) => state.report_page_lost("its tab crashed"),
                (false, 0) => state.report_page_lost("its tab was closed"),
                (false, tab_count) if tab_count == index => {
                    state.add_note("The popup closed, so the previous tab is active.".into())
                }
                _ => {}
            }
        });
    }
}

impl EventHandler for EventRouter {
    fn handle_event(&mut self, connection: &Connection, session: Option<CdpSessionId>, event: Event) {
        let route = session.as_ref().and_then(|session| self.routes.get(session)).cloned();
        if matches!(event, Event::ConsoleCalled { .. }) {
            self.console_call_count += 1;
            if self.console_call_count.is_multiple_of(CONSOLE_CALLS_PER_DISCARD) {
                connection.send(session.as_ref(), Command::DiscardConsoleEntries {});
            }
        }
        match (event, route.zip(session)) {
            (Event::Attached { session_id, target_info }, source) => {
                self.attach_target(connection, source.map(|(parent, _)| parent), session_id, target_info);
            }
            (Event::Detached { session_id }, _) => {
                if let Some(route) = self.routes.remove(&session_id).filter(|route| route.is_tab) {
                    self.remove_tab(&route, false);
                }
            }
            (Event::Crashed {}, Some((route, _))) if route.is_tab => {
                self.remove_tab(&route, true);
                connection.send(None, Command::CloseTab { target_id: &route.tab });
            }
            (Event::DownloadWillBegin { frame_id, url, suggested_filename }, _) => {
                for state in self.registry.lock().values() {
                    state.send_modify(|state| report_download(state, &frame_id, &url, &suggested_filename));
                }
            }
            (Event::RequestPaused { request_id, request, frame_id }, _) => {
                let mut is_allowed = true;
                for state in self.registry.lock().values() {
                    state.send_modify(|state| {
                        is_allowed &= check_navigation(state, connection, &frame_id, &request.url)
                    });
                }
                let request_id = &request_id;
                let abort = Command::FailRequest { request_id, error_reason: "Aborted" };
                connection.send(None, if is_allowed { Command::ContinueRequest { request_id } } else { abort });
            }
            (event, Some((Route { state, tab, is_tab }, session))) => {
                let source = EventSource { connection, session: &session, tab: &tab, is_tab };
                state.send_modify(|state| apply_event(state, &source, event));
            }
            (_, None) => {}
        }
    }

    fn handle_close(&mut self) {
        tracing::debug!("the browser closed its pipe");
        for (_, state) in self.registry.lock().drain() {
            state.send_modify(|state| {
                if state.has_page() {
                    state.report_page_lost("the browser exited");
                }
                state.tabs.clear();
            });
        }
    }
}

fn initialize_target(connection: &Connection, session: &CdpSessionId, kind: &str) {
    let send = |command| connection.send(Some(session), command);
    let has_document = matches!(kind, "page" | "iframe");
    if has_document {
        send(Command::EnablePage {});
        send(Command::InterceptFileChooser { enabled: true });
    }
    send(Command::EnableRuntime {});
    send(Command::EnableLog {});
    send(Command::EnableNetwork { max_total_buffer_size: 0, max_resource_buffer_size: 0, max_post_data_size: 1 });
    if has_document {
        let world_name = Some(ISOLATED_WORLD_NAME);
        send(Command::AddScript { source: &ISOLATED_WORLD_SCRIPT, world_name, run_immediately: true });
        send(Command::AddScript { source: &MAIN_WORLD_SCRIPT, world_name: None, run_immediately: true });
    }
    if kind == "page" {
        send(Command::SetViewport { width: VIEWPORT.0, height: VIEWPORT.1, device_scale_factor: 1, mobile: false });
        send(Command::EmulateFocus { enabled: true });
    }
    send(Command::auto_attach(CHILD_TARGETS));
    send(Command::RunIfWaitingForDebugger {});
}
