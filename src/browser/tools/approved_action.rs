//! The sequence that navigations and actions share: screenshot, approval, operation, settling, second screenshot.

use futures_util::future::join_all;

use super::context::ToolContext;
use super::results::{ActionResult, CaptureStatuses};
use crate::browser::approval::{ApprovalResult, Decision, decide_approval};
use crate::browser::artifacts::{AFTER_PREFIX, APPROVAL_PREFIX, ArtifactName};
use crate::browser::config::is_allowed_origin;
use crate::browser::error::log_page_error;
use crate::browser::page::{BoundElement, Outline, Page, SettleResult, read_outline, wait_until_settled};
use crate::browser::quote::quote_text;
use crate::browser::state::BLANK_URL;
use crate::browser::view::{CaptureStatus, Performed, ScreenshotView};
use crate::common::error::{UserError, bail};
use crate::host::{ApprovalPrompt, Tools};

const MAX_SHOWN_ERRORS: usize = 3;

pub(super) struct ApprovalRequest<'a> {
    pub action: String,
    pub subject: String,
    pub prompt: ApprovalPrompt,
    /// Every URL that the operation runs on or is known to navigate to.
    pub urls: Vec<String>,
    pub elements: &'a [BoundElement],
}

pub(super) struct OperationResult {
    pub performed: Performed,
    pub error_message: Option<String>,
    /// The baseline for the reported changes. Without one, the page is reported as new.
    pub previous_outline: Option<Outline>,
}

/// Returns the result as it is before the operation, for [`run_if_granted`] to complete.
pub(super) async fn request_approval(
    context: &ToolContext<'_>,
    page: &Page,
    request: ApprovalRequest<'_>,
) -> ActionResult {
    let ApprovalRequest { action, subject, prompt, urls, elements } = request;
    let locate = async |element: &BoundElement| log_page_error(element.get_rectangle(page).await, "locate a target")?;
    let screenshot = capture_screenshot(context, page, format!("{APPROVAL_PREFIX}{action}"));
    let ((before, path), targets) = tokio::join!(screenshot, join_all(elements.iter().map(locate)));
    let targets: Vec<_> = targets.into_iter().flatten().collect();
    let view = ScreenshotView::new(before, path.as_deref(), targets.clone());
    let _pending = context.pending_approvals.insert(&context.session_id, &context.call_id, view);
    let is_origin_allowed = urls.iter().all(|url| is_allowed_origin(&page.config.allow_origins, url));
    let ApprovalResult { decision, prompts_disabled } =
        decide_approval(context.host, &context.session_id, context.handle, prompt, is_origin_allowed).await;
    ActionResult {
        action,
        selector: subject,
        granted: decision.is_granted(),
        decision,
        prompts_disabled,
        frames: CaptureStatuses { before, after: None },
        targets,
        screenshot_path: path.clone().unwrap_or_default(),
        approval_screenshot_path: path,
        ..ActionResult::default()
    }
}

/// Polls `operation` only if `result.granted` is set.
pub(super) async fn run_if_granted(
    context: &ToolContext<'_>,
    page: &Page,
    mut result: ActionResult,
    operation: impl Future<Output = OperationResult>,
) -> Result<ActionResult, UserError> {
    let attach_approval_image = context.attach_image(result.approval_screenshot_path.clone());
    if result.granted {
        let origins = (result.decision == Decision::AllowedOrigin).then(|| page.config.allow_origins.clone());
        page.state.send_modify(|state| state.allowed_origins = origins);
        let run = async {
            tokio::select! {
                biased;
                _ = context.host.wait_for_cancellation(context.handle) => bail!("The call was cancelled."),
                after_path = run_operation(context, page, &mut result, operation) => Ok::<_, UserError>(after_path),
            }
        };
        let (after_path, approval_image) = tokio::join!(run, attach_approval_image);
        (result.approval_image, result.image) = (approval_image, context.attach_image(after_path?).await);
    } else {
        result.approval_image = attach_approval_image.await;
        result.image = result.approval_image.clone();
    }
    result.selector = page.mask_secrets(&result.selector);
    result.url = page.get_masked_url();
    result.title = log_page_error(page.read_title().await, "read the title").unwrap_or_default();
    result.notes = context.take_notes();
    Ok(result)
}

/// Records the operation's effects in `result`, and returns the path of the second screenshot.
async fn run_operation(
    context: &ToolContext<'_>,
    page: &Page,
    result: &mut ActionResult,
    operation: impl Future<Output = OperationResult>,
) -> Option<String> {
    let previous_error_count = page.state.borrow().errors.total_count;
    let OperationResult { performed, error_message, previous_outline } = operation.await;
    let SettleResult { is_settled, is_network_busy, duration, interim_outline } = wait_until_settled(page).await;
    let screenshot = capture_screenshot(context, page, format!("{AFTER_PREFIX}{}", result.action));
    let ((after, path), outline) = tokio::join!(screenshot, read_outline(page));
    result.changes = match (outline, previous_outline) {
        _ if after == CaptureStatus::Blank => String::new(),
        (Ok(outline), Some(previous)) if outline.is_same_document(&previous) => {
            outline.render_changes(&previous, interim_outline.as_ref())
        }
        (Ok(outline), _) => {
            result.status = page.read_tab(|tab| tab.status).unwrap_or_default();
            outline.render_new_page()
        }
        (Err(error), _) => format!("The page could not be read. {error}"),
    };
    report_page_errors(page, previous_error_count);
    (result.performed, result.problem) = (performed, error_message.map(|message| page.mask_secrets(&message)));
    (result.frames.after, result.screenshot_path) = (Some(after), path.clone().unwrap_or_default());
    (result.settled, result.network_busy) = (is_settled, is_network_busy);
    result.settle_ms = duration.as_millis().try_into().unwrap_or(u32::MAX);
    path
}

/// Also returns the file's path. A failure becomes a note, and does not stop the operation.
async fn capture_screenshot(context: &ToolContext<'_>, page: &Page, prefix: String) -> (CaptureStatus, Option<String>) {
    if page.get_masked_url() == BLANK_URL && page.state.borrow().tabs.len() < 2 {
        return (CaptureStatus::Blank, None);
    }
    let name = ArtifactName::with_timestamp(&prefix);
    match async { context.save_png(name, page.capture_png(false).await?).await }.await {
        Ok((path, _)) => (CaptureStatus::Captured, Some(path)),
        Err(error) => {
            page.add_note(format!("A screenshot was not saved. {error}"));
            (CaptureStatus::Failed, None)
        }
    }
}

/// Adds no note if a watch is subscribed, because its notice has the same errors.
fn report_page_errors(page: &Page, previous_count: u64) {
    page.state.send_modify(|state| {
        let count = state.errors.total_count - previous_count;
        let entries = state.errors.read_from(previous_count).1.take(MAX_SHOWN_ERRORS);
        let first_lines: Vec<_> = entries.filter_map(|entry| Some(quote_text(entry.lines().next()?, 200))).collect();
        if count > 0 && !state.errors.has_subscribers() && !state.tabs.is_empty() {
            state.add_note(format!("Errors in the page ({count}): {}", first_lines.join(", ")));
        }
    });
}
