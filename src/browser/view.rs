//! What the web UI shows in an approval card and in the row of a finished call.

use std::collections::HashMap;
use std::mem::DropGuard;
use std::path::Path;

use parking_lot::Mutex;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use ts_rs::TS;

use super::approval::Decision;
use super::page::Rectangle;
use super::state::VIEWPORT;
use crate::host::SessionId;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema, TS)]
#[serde(rename_all = "lowercase")]
pub(crate) enum CaptureStatus {
    Captured,
    /// The tab had no page to capture.
    Blank,
    #[default]
    Failed,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema, TS)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Performed {
    Yes,
    #[default]
    No,
    /// Only the first of its `fields`.
    Partly,
    Unknown,
}

#[derive(Clone, Debug, Serialize, TS)]
pub(crate) struct ScreenshotView {
    capture: CaptureStatus,
    /// The file name, for the screenshot route. None unless `capture` is `captured`.
    name: Option<String>,
    width: u32,
    height: u32,
    /// The bounding boxes of the action's targets.
    targets: Vec<Rectangle>,
}

impl ScreenshotView {
    pub(super) fn new(capture: CaptureStatus, path: Option<&str>, targets: Vec<Rectangle>) -> Self {
        let name = path.and_then(|path| Path::new(path).file_name()).map(|name| name.to_string_lossy().into());
        Self { capture, name, width: VIEWPORT.0, height: VIEWPORT.1, targets }
    }
}

/// Persisted in session logs, so every later release must be able to read it.
#[derive(Debug, Serialize, TS)]
pub(crate) struct ActionView {
    pub action: String,
    pub subject: String,
    pub decision: Decision,
    pub performed: Performed,
    pub before: ScreenshotView,
    pub after: Option<ScreenshotView>,
}

/// For each session, the id and the screenshot of the call that is waiting for an approval.
#[derive(Default)]
pub(super) struct PendingApprovals(Mutex<HashMap<SessionId, (String, ScreenshotView)>>);

impl PendingApprovals {
    /// Dropping the returned guard removes the entry.
    pub(super) fn insert(&self, session: &SessionId, call_id: &str, screenshot: ScreenshotView) -> impl Drop {
        self.0.lock().insert(session.clone(), (call_id.into(), screenshot));
        DropGuard::new(session, |session| drop(self.0.lock().remove(session)))
    }

    pub(super) fn get_screenshot(&self, session: &SessionId, call_id: &str) -> Option<ScreenshotView> {
        self.0.lock().get(session).filter(|(id, _)| id == call_id).map(|(_, screenshot)| screenshot.clone())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_pending_approval_is_visible_only_to_its_call_and_until_its_guard_is_dropped() {
        let (approvals, session) = (PendingApprovals::default(), SessionId::from("session"));
        let guard = approvals.insert(&session, "call", ScreenshotView::new(CaptureStatus::Blank, None, Vec::new()));
        assert!(approvals.get_screenshot(&session, "call").is_some());
        assert!(approvals.get_screenshot(&session, "other").is_none());
        drop(guard);
        assert!(approvals.get_screenshot(&session, "call").is_none());
    }
}
