//! The tools' results and their rendering for the model. The keys are persisted in session logs. No I/O.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::browser::approval::Decision;
use crate::browser::page::Rectangle;
use crate::browser::quote::quote_text;
use crate::browser::view::{ActionView, CaptureStatus, Performed, ScreenshotView};
use crate::host::{Content, Image};
use crate::text::truncate_end;

pub(super) const NAVIGATE_ACTION: &str = "navigate";
const MAX_TITLE_BYTES: usize = 200;
const MAX_URL_BYTES: usize = 1000;

#[derive(Debug, Default, Serialize, Deserialize, JsonSchema)]
pub(super) struct CaptureStatuses {
    pub before: CaptureStatus,
    /// None if denied.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub after: Option<CaptureStatus>,
}

/// The result of `browser_navigate` and `browser_act`.
#[derive(Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub(super) struct ActionResult {
    pub action: String,
    /// The target, or the requested URL.
    pub selector: String,
    pub url: String,
    pub title: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub status: Option<u16>,
    pub granted: bool,
    pub decision: Decision,
    pub prompts_disabled: bool,
    pub performed: Performed,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub problem: Option<String>,
    pub frames: CaptureStatuses,
    /// The targets' boxes in the approval screenshot.
    pub targets: Vec<Rectangle>,
    /// If denied, the approval screenshot.
    pub screenshot_path: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub image: Option<Image>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub approval_screenshot_path: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub approval_image: Option<Image>,
    pub settled: bool,
    pub settle_ms: u32,
    pub network_busy: bool,
    pub changes: String,
    pub notes: Vec<String>,
}

#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub(super) struct SnapshotResult {
    pub url: String,
    pub title: String,
    pub text: String,
    pub notes: Vec<String>,
}

#[derive(Debug, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub(super) struct ScreenshotResult {
    pub path: String,
    pub byte_length: usize,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub image: Option<Image>,
    pub notes: Vec<String>,
}

impl ActionResult {
    pub(super) fn render(self, tool: &str) -> Vec<Content> {
        let is_navigation = self.action == NAVIGATE_ACTION;
        let request =
            format!("{}{}{}", self.action, if is_navigation { " -> " } else { " " }, truncate_url(&self.selector));
        let mut lines = match self.format_warning(tool) {
            Some(warning) => vec![warning, String::new(), format!("request: {request}")],
            None => vec![request],
        };
        let basis = match self.decision {
            Decision::FullAccess => "; nobody was asked, since this session has full access",
            Decision::AllowedOrigin => "; nobody was asked, since allowOrigins has this site",
            _ => "",
        };
        lines.push(format!("approval: {} (granted: {}{basis})", self.decision, self.granted));
        let is_redirected = is_navigation && self.status.is_some() && self.url != self.selector;
        lines.push(format!("{}: {}", if is_redirected { "landed at" } else { "page" }, truncate_url(&self.url)));
        lines.extend(self.status.map(|status| format!("status: {status}")));
        lines.extend((!self.title.is_empty()).then(|| format_title(&self.title)));
        let before = format_capture(self.frames.before, self.approval_screenshot_path.as_deref());
        lines.push(format!("screenshot before the action (not its result): {before}"));
        let after = self.frames.after.map(|after| format_capture(after, Some(&self.screenshot_path)));
        lines.extend(after.map(|after| format!("screenshot after it: {after}")));
        lines.extend(self.notes);
        let Self { settled, settle_ms, network_busy, changes, .. } = self;
        if self.granted && !settled && self.frames.after != Some(CaptureStatus::Blank) {
            let cause = if network_busy { "a request is still open" } else { "it keeps changing" };
            lines.push(format!("The page had not settled after {settle_ms} ms ({cause}), so it may still change."));
        }
        lines.extend((!changes.is_empty()).then_some(changes));
        build_content(&lines, self.image.filter(|_| self.granted))
    }

    fn format_warning(&self, tool: &str) -> Option<String> {
        let problem = self.problem.as_deref().unwrap_or_default();
        let cause = match (self.decision, self.performed) {
            _ if self.prompts_disabled => {
                "this session's approval policy is \"never\", so nobody was asked; the user can change it with /permission".into()
            }
            (Decision::Rejected, _) => format!("the user rejected tool \"{tool}\""),
            (Decision::Cancelled, _) => "the approval request was cancelled".into(),
            (Decision::Unavailable, _) => "there is no way to ask the user here".into(),
            (_, Performed::Yes) => return self.problem.clone(),
            (_, Performed::No) => return Some(format!("{tool} was NOT performed, although it was allowed. {problem}")),
            (_, Performed::Partly) => return Some(format!("{tool} was only PARTLY performed. {problem}")),
            (_, Performed::Unknown) => {
                return Some(format!("{tool} may or may not have been performed, and was not repeated; check before you try again. {problem}"));
            }
        };
        Some(format!(
            "{tool} was NOT performed: {cause}. Nothing ran. Do not try again or another way; stop and ask the user."
        ))
    }
}

impl From<ActionResult> for ActionView {
    fn from(result: ActionResult) -> Self {
        let ActionResult { action, selector, decision, performed, frames, targets, .. } = result;
        let before = ScreenshotView::new(frames.before, result.approval_screenshot_path.as_deref(), targets);
        let after = frames.after.map(|after| ScreenshotView::new(after, Some(&result.screenshot_path), Vec::new()));
        Self { action, subject: selector, decision, performed, before, after }
    }
}

impl SnapshotResult {
    pub(super) fn render(self) -> Vec<Content> {
        let header = vec![truncate_url(&self.url), format_title(&self.title)];
        build_content(&[header, self.notes, vec![String::new(), self.text]].concat(), None)
    }
}

impl ScreenshotResult {
    pub(super) fn render(self) -> Vec<Content> {
        let header = vec![format!("screenshot -> {} ({} bytes)", self.path, self.byte_length)];
        build_content(&[header, self.notes].concat(), self.image)
    }
}

fn format_title(title: &str) -> String {
    format!("title: {}", quote_text(title, MAX_TITLE_BYTES))
}

fn truncate_url(url: &str) -> String {
    truncate_end(url, MAX_URL_BYTES)
}

fn format_capture(capture: CaptureStatus, path: Option<&str>) -> &str {
    match capture {
        CaptureStatus::Captured => path.unwrap_or_default(),
        CaptureStatus::Blank => "none, the tab was blank",
        CaptureStatus::Failed => "none, the capture failed",
    }
}

fn build_content(lines: &[String], image: Option<Image>) -> Vec<Content> {
    let text = Content::Text { text: lines.join("\n") };
    std::iter::once(text).chain(image.map(|attachment| Content::Image { attachment })).collect()
}
