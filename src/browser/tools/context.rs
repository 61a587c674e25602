//! The resources of one tool call.

use crate::browser::artifacts::{ArtifactName, Artifacts};
use crate::browser::error::{CdpError, PageError, PageResult};
use crate::browser::page::Page;
use crate::browser::session::SessionGuard;
use crate::browser::view::PendingApprovals;
use crate::common::error::UserError;
use crate::common::task::run_blocking;
use crate::host::{Attachments, CallHandle, Host, Image, SessionId};

pub(super) const NO_PAGE_MESSAGE: &str = "No page is open; call browser_navigate first.";

pub(crate) struct ToolContext<'a> {
    pub host: &'a Host,
    pub pending_approvals: &'a PendingApprovals,
    pub artifacts: Artifacts,
    pub session_id: SessionId,
    pub handle: CallHandle,
    pub call_id: String,
    pub session: SessionGuard<'a>,
}

impl ToolContext<'_> {
    /// Retries once if the page navigates or is lost, so `read` must have no side effects. None if no page is open.
    pub(super) async fn read_page<T>(
        &mut self,
        read: impl AsyncFn(&Page) -> PageResult<T>,
    ) -> Result<Option<T>, UserError> {
        for is_last_attempt in [false, true] {
            let Some(page) = self.session.get_existing_page().await? else { break };
            match read(&page).await {
                Err(PageError::Cdp(CdpError::TargetLost | CdpError::Closed)) if !is_last_attempt => {}
                result => return Ok(Some(result?)),
            }
        }
        Ok(None)
    }

    /// Returns the file's path and its size in bytes.
    pub(super) async fn save_png(&self, name: ArtifactName, png: Vec<u8>) -> Result<(String, usize), UserError> {
        let artifacts = self.artifacts.clone();
        run_blocking(move || artifacts.save(&name, &png).map(|(path, size)| (path.display().to_string(), size))).await
    }

    /// None if the host has no image store or rejects the image. The file is kept in either case.
    pub(super) async fn attach_image(&self, path: Option<String>) -> Option<Image> {
        self.host.save_image(path?).await.unwrap_or_else(|error| {
            self.session.state.send_modify(|state| state.add_note(format!("The host rejected the image: {error}")));
            None
        })
    }

    pub(super) fn take_notes(&self) -> Vec<String> {
        let mut notes = Vec::new();
        self.session.state.send_modify(|state| notes = state.take_notes());
        notes
    }
}
