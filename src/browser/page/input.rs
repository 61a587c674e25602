//! Performs one step of an approved action. Input that may have reached the page is never retried.

use std::time::Duration;

use super::element::{ActionKind, BoundElement, ClickPoint};
use super::handle::Page;
use super::keyboard::Keystroke;
use crate::browser::cdp::Command;
use crate::browser::error::{ActionabilityError, CdpError, PageError, PageResult};

const MAX_POINTER_MOVES: usize = 20;
const POINTER_MOVE_INTERVAL: Duration = Duration::from_millis(30);

#[derive(Debug, thiserror::Error)]
pub(crate) enum InputError {
    #[error(transparent)]
    NotDelivered(#[from] PageError),
    /// The page timed out or was lost after the input was sent.
    #[error(transparent)]
    MaybeDelivered(PageError),
}

pub(crate) async fn perform_step(page: &Page, kind: ActionKind, element: &BoundElement) -> Result<(), InputError> {
    let point = element.find_click_point(page).await?;
    match kind {
        ActionKind::Hover => move_pointer(page, element, point).await.map(drop)?,
        ActionKind::Click => click_element(page, element, move_pointer(page, element, point).await?).await?,
        ActionKind::Submit => check_delivery(page, element.call_method(page, "submitForm").await)?,
        ActionKind::Fill | ActionKind::Select => fill_element(page, element).await?,
        ActionKind::Press => {
            element.call_method::<()>(page, "focusTarget").await?;
            confirm_input(page, element, press_key(page, &element.step.value).await).await?;
        }
        ActionKind::Scroll => {
            let [offset, max]: [i64; 2] = check_delivery(page, element.call_method(page, "scrollTarget").await)?;
            page.add_note(format!("It is scrolled to {offset} of {max} px."));
        }
    }
    Ok(())
}

/// Moves the pointer until the click point is stable, because hovering can move or replace elements.
async fn move_pointer(page: &Page, element: &BoundElement, mut next: Option<ClickPoint>) -> PageResult<ClickPoint> {
    for _ in 0..MAX_POINTER_MOVES {
        let point = next.ok_or(ActionabilityError::Hidden)?;
        page.dispatch_input(build_mouse_event("mouseMoved", point)).await?;
        next = element.find_click_point(page).await?;
        if next.is_some_and(|next| (next.x - point.x).abs() < 1.0 && (next.y - point.y).abs() < 1.0) {
            return Ok(point);
        }
        tokio::time::sleep(POINTER_MOVE_INTERVAL).await;
    }
    Err(ActionabilityError::Moved.into())
}

async fn click_element(page: &Page, element: &BoundElement, point: ClickPoint) -> Result<(), InputError> {
    element.call_method::<()>(page, "expectInput").await?;
    let events = ["mousePressed", "mouseReleased"].map(|event_type| build_mouse_event(event_type, point));
    let is_received = confirm_input(page, element, dispatch_pair(page, events).await).await?;
    (is_received != Some(false)).ok_or(InputError::MaybeDelivered(PageError::ClickNotDelivered))
}

async fn fill_element(page: &Page, element: &BoundElement) -> Result<(), InputError> {
    let text = &element.step.value;
    if element.info.is_secret {
        page.state.send_modify(|state| state.secrets.add(text));
    }
    let result = match check_delivery(page, element.call_method(page, "beginFill").await)? {
        false => return Ok(()),
        true if text.is_empty() => press_key(page, "Delete").await,
        true => page.dispatch_input(Command::InsertText { text }).await,
    };
    confirm_input(page, element, result).await.map(drop)
}

async fn press_key(page: &Page, name: &str) -> PageResult<()> {
    let keystroke = Keystroke::parse(name)?;
    dispatch_pair(page, [keystroke.build_event(true), keystroke.build_event(false)]).await
}

/// Sends `up` without waiting for the response to `down`.
async fn dispatch_pair(page: &Page, [down, up]: [Command<'_>; 2]) -> PageResult<()> {
    let (down, up) = tokio::join!(page.dispatch_input(down), page.dispatch_input(up));
    down.and(up)
}

/// Whether the injected guard received the input whose dispatch returned `sent`. None if its document is gone.
async fn confirm_input(page: &Page, element: &BoundElement, sent: PageResult<()>) -> Result<Option<bool>, InputError> {
    check_delivery(page, sent)?;
    check_delivery(page, element.call_method(page, "confirmInput").await)
}

/// If the page navigated or a popup closed during the input, the input counts as delivered.
fn check_delivery<T: Default>(page: &Page, result: PageResult<T>) -> Result<T, InputError> {
    match result {
        Err(PageError::Cdp(CdpError::TargetLost)) if page.read_tab(|_| ()).is_ok() => Ok(T::default()),
        Err(error @ PageError::Actionability(_)) => Err(InputError::NotDelivered(error)),
        result => result.map_err(InputError::MaybeDelivered),
    }
}

fn build_mouse_event(r#type: &str, ClickPoint { x, y }: ClickPoint) -> Command<'_> {
    let (button, click_count) = if r#type == "mouseMoved" { ("none", 0) } else { ("left", 1) };
    Command::DispatchMouseEvent { r#type, x, y, button, click_count }
}
