//! `browser_navigate`.

use std::time::Instant;

use tokio::time::timeout_at;
use url::Url;

use super::approved_action::{ApprovalRequest, OperationResult, request_approval, run_if_granted};
use super::context::ToolContext;
use super::results::{ActionResult, NAVIGATE_ACTION};
use crate::browser::approval::build_navigation_prompt;
use crate::browser::cdp::{Command, NavigateResponse};
use crate::browser::error::{NAVIGATION_ABORTED, PageError, log_page_error};
use crate::browser::page::{Page, begin_action, read_outline};
use crate::browser::secrets::strip_credentials;
use crate::browser::state::DialogPolicy;
use crate::browser::view::Performed;
use crate::common::error::UserError;

pub(super) async fn run_navigation(context: &mut ToolContext<'_>, url: Url) -> Result<ActionResult, UserError> {
    let mut page = context.session.open_page().await?;
    let (subject, urls) = (strip_credentials(url.as_str()), vec![url.to_string()]);
    let prompt = build_navigation_prompt(&url);
    let request = ApprovalRequest { action: NAVIGATE_ACTION.into(), subject, prompt, urls, elements: &[] };
    let result = request_approval(context, &page, request).await;
    if result.granted {
        // The page may have been lost during the approval, and a navigation does not depend on it.
        page.close_popups();
        page = context.session.open_page().await?;
    }
    run_if_granted(context, &page, result, load_url(&page, url.as_str())).await
}

async fn load_url(page: &Page, url: &str) -> OperationResult {
    begin_action(page, DialogPolicy::AcceptBeforeUnload);
    let deadline = Instant::now() + page.config.get_timeout();
    let navigate = async {
        let session = page.get_session_id()?;
        Ok::<NavigateResponse, PageError>(page.connection.request(Some(&session), Command::Navigate { url }).await?)
    };
    let result = timeout_at(deadline.into(), navigate).await;
    page.wait_for_load(deadline).await;
    let (error_message, previous_outline) = match result {
        Ok(Ok(NavigateResponse { error_text })) if error_text.as_deref() != Some(NAVIGATION_ABORTED) => {
            (error_text.map(|error| format!("The page could not be loaded: {error}.")), None)
        }
        Ok(Err(error)) => (Some(error.to_string()), None),
        _aborted_or_timed_out => {
            let status = page.read_tab(|tab| tab.pending_status).ok().flatten();
            let status = status.map_or_default(|status| format!(" (HTTP {status})"));
            let message = format!("No page was opened{status}, so the tab is unchanged.");
            (Some(message), log_page_error(read_outline(page).await, "read the outline"))
        }
    };
    OperationResult { performed: Performed::Yes, error_message, previous_outline }
}
