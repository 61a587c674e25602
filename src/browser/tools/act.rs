//! `browser_act`.

use super::approved_action::{ApprovalRequest, OperationResult, request_approval, run_if_granted};
use super::arguments::Action;
use super::context::{NO_PAGE_MESSAGE, ToolContext};
use super::results::ActionResult;
use crate::browser::approval::build_action_prompt;
use crate::browser::error::{PageError, log_page_error};
use crate::browser::page::{self, BoundElement, InputError, Page, Step};
use crate::browser::state::DialogPolicy;
use crate::browser::view::Performed;
use crate::common::error::{UserError, bail};

pub(super) async fn run_action(context: &mut ToolContext<'_>, action: Action) -> Result<ActionResult, UserError> {
    let Some(page) = context.session.get_existing_page().await? else { bail!("{NO_PAGE_MESSAGE}") };
    page::register_child_frames(&page).await;
    let reject_step =
        |step: &Step, error| UserError(format!("Nobody was asked, since {} cannot be used. {error}", step.locator));
    let mut elements = Vec::new();
    for (index, step) in action.steps.iter().enumerate() {
        let result = BoundElement::bind(&page, index, action.kind, step.clone()).await;
        elements.push(result.map_err(|error| reject_step(step, error))?);
    }
    verify_elements(&page, &elements).await.map_err(|(step, error)| reject_step(step, error))?;

    let page_url = page.read_tab(|tab| tab.url.clone())?;
    let steps: Vec<_> = elements.iter().map(|element| (&element.info, element.step.value.as_str())).collect();
    let prompt = build_action_prompt(action.kind, &steps, action.accepts_dialogs, &page_url);
    let is_request = |url: &&String| !url.starts_with("javascript:");
    let urls = steps.iter().flat_map(|(info, _)| info.destination.iter().filter(is_request).chain([&info.origin]));
    let urls = urls.chain([&page_url]).cloned().collect();
    let subject = action.steps.iter().map(|step| step.locator.to_string()).collect::<Vec<_>>().join(", ");
    let request = ApprovalRequest { action: action.kind.to_string(), subject, prompt, urls, elements: &elements };
    let result = request_approval(context, &page, request).await;
    run_if_granted(context, &page, result, perform_steps(&page, &action, &elements)).await
}

/// Iterates in reverse, so that the first element ends up in view.
async fn verify_elements<'a>(page: &Page, elements: &'a [BoundElement]) -> Result<(), (&'a Step, PageError)> {
    for element in elements.iter().rev() {
        element.find_click_point(page).await.map_err(|error| (&element.step, error))?;
    }
    Ok(())
}

async fn perform_steps(page: &Page, action: &Action, elements: &[BoundElement]) -> OperationResult {
    let previous_outline = log_page_error(page::read_outline(page).await, "read the outline");
    page::begin_action(page, if action.accepts_dialogs { DialogPolicy::AcceptAll } else { DialogPolicy::Dismiss });
    let mut completed_count = 0;
    let perform_all = async {
        if elements.len() > 1 {
            verify_elements(page, elements).await.map_err(|(step, error)| (step, InputError::NotDelivered(error)))?;
        }
        for element in elements {
            page::perform_step(page, action.kind, element).await.map_err(|error| (&element.step, error))?;
            completed_count += 1;
        }
        Ok(())
    };
    let Err((step, error)) = perform_all.await else {
        return OperationResult { performed: Performed::Yes, error_message: None, previous_outline };
    };
    let performed = match error {
        InputError::MaybeDelivered(_) => Performed::Unknown,
        InputError::NotDelivered(_) if completed_count > 0 => Performed::Partly,
        InputError::NotDelivered(_) => Performed::No,
    };
    let message = match elements.len() {
        1 => error.to_string(),
        count => format!("It stopped at {}, after {completed_count} of {count} fields. {error}", step.locator),
    };
    OperationResult { performed, error_message: Some(message), previous_outline }
}
