//! The tab that a session's tools act on. Every command to it has a timeout.

use std::sync::Arc;
use std::time::{Duration, Instant};

use base64::prelude::{BASE64_STANDARD, Engine};
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};
use tokio::time::{sleep, timeout_at};

use crate::browser::cdp::{
    CdpSessionId, Clip, Command, Connection, EmptyResponse, EvaluateResponse, ScreenshotResponse,
};
use crate::browser::config::Config;
use crate::browser::error::{ActionabilityError, CdpError, PageError, PageResult};
use crate::browser::secrets::strip_credentials;
use crate::browser::state::{BLANK_URL, Frame, LoadState, SessionState, SharedState, Tab, World, format_exception};

/// For commands whose timeout does not close the tab, such as those to a child frame, and screenshots.
const SHORT_TIMEOUT: Duration = Duration::from_secs(10);
/// The host rejects a larger image.
const MAX_IMAGE_SIDE_PX: u32 = 8192;

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct MethodResponse<T> {
    outcome: Result<T, ActionabilityError>,
    next_ref: u64,
}

pub(crate) struct Page {
    pub connection: Connection,
    pub state: SharedState,
    pub config: Arc<Config>,
}

impl Page {
    pub(crate) fn read_tab<T>(&self, read: impl FnOnce(&Tab) -> T) -> PageResult<T> {
        self.state.borrow().tabs.last().map(read).ok_or(CdpError::TargetLost.into())
    }

    pub(super) fn get_main_frame(&self) -> PageResult<Frame> {
        self.read_tab(|tab| tab.frames[0].clone())
    }

    pub(crate) fn get_session_id(&self) -> PageResult<CdpSessionId> {
        self.read_tab(|tab| tab.session.clone())
    }

    pub(crate) fn get_masked_url(&self) -> String {
        let url = strip_credentials(self.state.borrow().tabs.last().map_or(BLANK_URL, |tab| &tab.url));
        self.mask_secrets(&url)
    }

    pub(crate) fn mask_secrets(&self, text: &str) -> String {
        self.state.borrow().secrets.mask(text).into()
    }

    pub(crate) fn add_note(&self, note: String) {
        self.state.send_modify(|state| state.add_note(note));
    }

    /// Returns false if `deadline` passes first.
    pub(super) async fn wait_until(&self, deadline: Instant, condition: impl FnMut(&SessionState) -> bool) -> bool {
        timeout_at(deadline.into(), self.state.subscribe().wait_for(condition)).await.is_ok()
    }

    /// Waits until the document is parsed. At `deadline`, stops the loading and returns false.
    pub(crate) async fn wait_for_load(&self, deadline: Instant) -> bool {
        if self.wait_until(deadline, |state| state.tabs.last().is_none_or(Tab::is_ready)).await {
            return true;
        }
        let seconds = self.config.get_timeout().as_secs();
        self.state.send_modify(|state| {
            let Some(tab) = state.tabs.last_mut() else { return };
            self.connection.send(Some(&tab.session), Command::StopLoading {});
            let note = if let LoadState::Requested(_) = std::mem::take(&mut tab.load_state) {
                format!("The server did not respond in {seconds} s, so the loading was stopped.")
            } else {
                format!("The page had not finished loading after {seconds} s, and was stopped; it may be incomplete.")
            };
            state.add_note(note);
        });
        false
    }

    /// Sends `command` to a renderer. Fails once the tab requests a new document, since the old one stops responding.
    pub(super) async fn request<T: DeserializeOwned>(
        &self,
        session: &CdpSessionId,
        command: Command<'_>,
        closes_tab_on_timeout: bool,
    ) -> PageResult<T> {
        let tab_id = self.read_tab(|tab| tab.id.clone())?;
        let timeout = if closes_tab_on_timeout { self.config.get_timeout() } else { SHORT_TIMEOUT };
        let response = self.connection.request(Some(session), command);
        let mut changes = self.state.subscribe();
        let is_navigating = |tab: &Tab| matches!(tab.load_state, LoadState::Requested(_));
        let is_lost = |state: &SessionState| state.get_tab(&tab_id).is_none_or(is_navigating);
        tokio::select! {
            biased;
            response = response => return Ok(response?),
            _ = changes.wait_for(is_lost) => return Err(CdpError::TargetLost.into()),
            () = sleep(timeout) => {}
        }
        if closes_tab_on_timeout {
            self.connection.send(None, Command::CloseTab { target_id: &tab_id });
            self.state.send_modify(|state| {
                state.tabs.retain(|tab| tab.id != tab_id);
                state.report_page_lost(&format!("it did not respond for {} s, and was closed", timeout.as_secs()));
            });
        }
        Err(PageError::Timeout)
    }

    pub(super) async fn dispatch_input(&self, command: Command<'_>) -> PageResult<()> {
        self.request::<EmptyResponse>(&self.get_session_id()?, command, true).await.map(drop)
    }

    pub(super) async fn evaluate<T: DeserializeOwned>(
        &self,
        world: &World,
        expression: &str,
        closes_tab_on_timeout: bool,
    ) -> PageResult<T> {
        let EvaluateResponse { result, exception_details } =
            self.request(&world.session, world.build_evaluate_command(expression), closes_tab_on_timeout).await?;
        if let Some(exception) = exception_details {
            return Err(PageError::Script(self.state.borrow().quote_masked(&format_exception(&exception))));
        }
        T::deserialize(result.value).map_err(|error| CdpError::InvalidResponse(error.to_string()).into())
    }

    /// Calls a method of `injected/entry.js` in the document that `frame` had when it was cloned from the state.
    pub(super) async fn call_method<T: DeserializeOwned>(
        &self,
        frame: &Frame,
        method: &str,
        arguments: Value,
    ) -> PageResult<T> {
        let world = frame.isolated_world.as_ref().ok_or(CdpError::TargetLost)?;
        let source = format!("dshWatch.callMethod('{method}', {arguments}, {})", self.state.borrow().next_ref.max(1));
        let MethodResponse { outcome, next_ref } = self.evaluate(world, &source, frame.parent.is_none()).await?;
        self.state.send_modify(|state| state.next_ref = state.next_ref.max(next_ref));
        Ok(outcome?)
    }

    pub(crate) async fn read_title(&self) -> PageResult<String> {
        let title: String = self.call_method(&self.get_main_frame()?, "getTitle", json!([])).await?;
        Ok(crate::text::sanitize_line(&self.mask_secrets(&title)))
    }

    pub(crate) async fn capture_png(&self, is_full_page: bool) -> PageResult<Vec<u8>> {
        let mut clip = None;
        if is_full_page {
            let size: [u32; 2] = self.call_method(&self.get_main_frame()?, "getPageSize", json!([])).await?;
            let [width, height] = size.map(|side| side.min(MAX_IMAGE_SIDE_PX));
            if size != [width, height] {
                let size = format!("{}×{} px", size[0], size[1]);
                self.add_note(format!("The page is {size}, and was cut at {MAX_IMAGE_SIDE_PX}; scroll for the rest."));
            }
            clip = Some(Clip { x: 0, y: 0, width, height, scale: 1 });
        }
        let command =
            Command::CaptureScreenshot { optimize_for_speed: true, capture_beyond_viewport: is_full_page, clip };
        let ScreenshotResponse { data } = self.request(&self.get_session_id()?, command, false).await?;
        BASE64_STANDARD.decode(data).map_err(|error| CdpError::InvalidResponse(error.to_string()).into())
    }

    pub(crate) fn close_popups(&self) {
        self.state.send_modify(|state| {
            for popup in state.tabs.split_off(state.tabs.len().min(1)) {
                self.connection.send(None, Command::CloseTab { target_id: &popup.id });
                self.connection.send(Some(&state.tabs[0].session), Command::BringToFront {});
            }
        });
    }
}
