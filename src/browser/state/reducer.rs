//! Applies a tab's events to its session's state, and responds to those that block the page.

use std::time::Instant;

use super::error_log::{format_console_error, format_exception};
use super::session_state::{BLANK_URL, DialogPolicy, LoadState, SessionState, Tab, World};
use crate::browser::cdp::{CdpSessionId, Command, Connection, Event, FrameId, FrameInfo, Request, Response, WorldInfo};
use crate::browser::config::is_allowed_origin;
use crate::browser::injected::ISOLATED_WORLD_NAME;
use crate::browser::secrets::strip_credentials;
use crate::text::secrets::mask_string;

/// The request id under which the network tracker waits for a popup to open.
const POPUP_REQUEST_ID: &str = "popup";
const MAX_URL_BYTES: usize = 2000;

pub(super) struct EventSource<'a> {
    pub connection: &'a Connection,
    pub session: &'a CdpSessionId,
    pub tab: &'a FrameId,
    /// False for an out-of-process frame and for a worker.
    pub is_tab: bool,
}

pub(super) fn apply_event(state: &mut SessionState, source: &EventSource, event: Event) {
    let now = Instant::now();
    if let Some(tab) = state.get_tab_mut(source.tab) {
        apply_tab_event(tab, source, &event);
    }
    match event {
        Event::DialogOpening { r#type, message, default_prompt } => {
            handle_dialog(state, source, &r#type, &message, default_prompt)
        }
        Event::FileChooserOpened {} => {
            state.add_note("The page opened a file chooser, which was cancelled: files cannot be uploaded.".into())
        }
        Event::WindowOpen { url } if url.starts_with("http") => state.network.expect_response(POPUP_REQUEST_ID, now),
        Event::NavigationRequested {} => state.network.activity_count += 1,
        Event::FrameNavigated { frame } if frame.id == *source.tab && frame.url != BLANK_URL => {
            state.network.clear_deadlines();
            // A response from a service worker bypasses request interception, so check the committed URL too.
            if frame.url.starts_with("http") && !check_navigation(state, source.connection, &frame.id, &frame.url) {
                source.connection.send(Some(source.session), Command::Navigate { url: BLANK_URL });
            }
        }

        Event::RequestSent { request_id, request: Request { url, method }, r#type, loader_id, .. }
            if !url.ends_with("/favicon.ico") =>
        {
            let url = mask_string(strip_credentials(&url));
            let description = format!("{method} {}", &url[..url.floor_char_boundary(MAX_URL_BYTES)]);
            // A worker's script request finishes in the worker's CDP session, where the event can be missed.
            let kind = r#type.as_deref().filter(|_| !(source.is_tab && loader_id.is_empty()));
            state.network.start_request(&request_id, kind, description, now);
        }
        Event::ResponseReceived { request_id, response: Response { status } } => {
            if let Some(request) = state.network.receive_headers(&request_id, now).filter(|_| status >= 400).cloned() {
                record_error(state, &format!("request failed: {request}: HTTP {status}"));
            }
        }
        Event::LoadingFailed { request_id, error_text, canceled } => {
            if let Some(request) = state.network.finish_request(&request_id).filter(|_| canceled != Some(true)) {
                record_error(state, &format!("request failed: {request}: {error_text}"));
            }
        }
        Event::LoadingFinished { request_id } | Event::SocketReceived { request_id } => {
            drop(state.network.finish_request(&request_id))
        }
        Event::SocketSent { request_id } => state.network.expect_response(&request_id, now),

        Event::ConsoleCalled { r#type, args, stack_trace } if r#type == "error" || r#type == "assert" => {
            record_error(state, &format_console_error(&args, stack_trace.as_ref()));
        }
        Event::ExceptionThrown { exception_details } => record_error(state, &format_exception(&exception_details)),
        // A failed request was already recorded from its network event.
        Event::LogEntryAdded { entry }
            if entry.level == "error" && !(entry.source == "network" && entry.network_request_id.is_some()) =>
        {
            record_error(state, &format!("console.error: {}", entry.text));
        }
        _ => {}
    }
}

fn apply_tab_event(tab: &mut Tab, source: &EventSource, event: &Event) {
    let is_pending = |id: &String| matches!(&tab.load_state, LoadState::Requested(pending_id) if pending_id == id);
    match event {
        Event::FrameAttached { frame_id, parent_frame_id } => {
            tab.get_or_insert_frame(frame_id).parent = Some(parent_frame_id.clone())
        }
        Event::FrameDetached { frame_id, reason } if reason != "swap" && *frame_id != tab.id => {
            tab.remove_children(frame_id);
            tab.frames.retain(|frame| frame.id != *frame_id);
        }
        Event::WorldCreated { context: WorldInfo { id, unique_id, name, aux_data } } => {
            let world = Some(World { session: source.session.clone(), id: *id, unique_id: unique_id.clone() });
            let frame = tab.get_or_insert_frame(&aux_data.frame_id);
            if aux_data.is_default {
                frame.main_world = world;
            } else if name == ISOLATED_WORLD_NAME {
                frame.isolated_world = world;
            }
        }
        Event::FrameNavigated { frame: FrameInfo { id, url, url_fragment, unreachable_url } } => {
            tab.remove_children(id);
            if *id == tab.id {
                let fragment = url_fragment.as_deref().unwrap_or_default();
                tab.url = unreachable_url.clone().unwrap_or_else(|| [url, fragment].concat());
                (tab.load_state, tab.status) = (LoadState::Parsing, tab.pending_status.take());
            }
        }
        Event::NavigatedWithinDocument { frame_id, url } if *frame_id == tab.id => tab.url.clone_from(url),
        Event::RequestSent { request_id, r#type: Some(kind), frame_id: Some(frame), .. }
            if kind == "Document" && *frame == tab.id =>
        {
            (tab.load_state, tab.pending_status) = (LoadState::Requested(request_id.clone()), None);
        }
        Event::ResponseReceived { request_id, response } if is_pending(request_id) => {
            tab.pending_status = Some(response.status)
        }
        // Any other failure commits an error page.
        Event::LoadingFailed { request_id, canceled: Some(true), .. } if is_pending(request_id) => {
            tab.load_state = LoadState::Done
        }
        Event::DomContentLoaded {} if source.is_tab && tab.load_state == LoadState::Parsing => {
            tab.load_state = LoadState::Done
        }
        Event::StoppedLoading { frame_id } if *frame_id == tab.id => tab.load_state = LoadState::Done,
        _ => {}
    }
}

fn record_error(state: &mut SessionState, text: &str) {
    state.errors.add(&state.secrets.mask(text));
}

/// Dismisses a dialog that `dialog_policy` does not cover, because the user has not approved it.
fn handle_dialog(state: &mut SessionState, source: &EventSource, kind: &str, message: &str, default: Option<String>) {
    let is_unload = kind == "beforeunload";
    let policy = state.dialog_policy;
    let is_approved = policy == DialogPolicy::AcceptAll || (policy == DialogPolicy::AcceptBeforeUnload && is_unload);
    let (accept, prompt_text) = (kind == "alert" || is_approved, &default.unwrap_or_default());
    source.connection.send(Some(source.session), Command::HandleDialog { accept, prompt_text });
    let description = match is_unload {
        true => "The page warned of unsaved changes before it was left".into(),
        false => format!("A dialog ({kind}) displayed {}", state.quote_masked(message)),
    };
    let outcome =
        if accept { "It was accepted." } else { "It was dismissed; to accept it, act again with accept_dialog." };
    state.add_note(format!("{description}. {outcome}"));
}

/// Whether `allowed_origins` lets `frame` navigate to `url`. It restricts only main frames. Adds a note if not.
pub(super) fn check_navigation(state: &mut SessionState, connection: &Connection, frame: &FrameId, url: &str) -> bool {
    let allowed_origins = state.allowed_origins.as_ref().filter(|_| state.get_tab(frame).is_some());
    if allowed_origins.is_none_or(|origins| is_allowed_origin(origins, url)) {
        return true;
    }
    let quoted_url = state.quote_masked(url);
    state.add_note(format!(
        "The page led to {quoted_url}, which allowOrigins does not cover, so it was not opened; browser_navigate would ask the user."
    ));
    if state.tabs.iter().skip(1).any(|popup| popup.id == *frame && popup.url == BLANK_URL) {
        connection.send(None, Command::CloseTab { target_id: frame });
    }
    false
}

pub(super) fn report_download(state: &mut SessionState, frame: &FrameId, url: &str, name: &str) {
    if state.tabs.iter().any(|tab| tab.get_frame(frame).is_some()) {
        state.network.finish_request(POPUP_REQUEST_ID);
        let (name, url) = (state.quote_masked(name), state.quote_masked(url));
        state.add_note(format!("The download of {name} from {url} was blocked: the browser saves no files."));
    }
}
