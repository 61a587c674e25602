//! A step of an action, and the element and document that it is bound to.

use schemars::JsonSchema;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::handle::Page;
use crate::browser::error::{ActionabilityError, PageError, PageResult, log_page_error};
use crate::browser::state::{Frame, Tab};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema, strum::Display)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub(crate) enum ActionKind {
    Click,
    Fill,
    Submit,
    Select,
    Press,
    Hover,
    Scroll,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Locator {
    Selector(String),
    Ref(u32),
    Focus,
    Page,
}

impl std::fmt::Display for Locator {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Self::Selector(selector) => f.write_str(&crate::text::sanitize_line(selector)),
            Self::Ref(number) => write!(f, "e{number}"),
            Self::Focus => f.write_str("(the focus)"),
            Self::Page => f.write_str("(the page)"),
        }
    }
}

#[derive(Clone, Debug)]
pub(crate) struct Step {
    pub locator: Locator,
    pub value: String,
}

/// The properties that an approval covers. The action fails if they change before the input is sent.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct ElementInfo {
    /// None if the target is the whole page.
    pub name: Option<String>,
    pub is_secret: bool,
    /// The label of the option to select.
    pub option: Option<String>,
    /// The URL of the element's link or form.
    pub destination: Option<String>,
    /// The origin of the element's frame.
    pub origin: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema, ts_rs::TS)]
pub(crate) struct Rectangle {
    pub x: f64,
    pub y: f64,
    pub width: f64,
    pub height: f64,
}

/// Viewport coordinates at which the element receives pointer events.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct ClickPoint {
    pub x: f64,
    pub y: f64,
}

pub(crate) struct BoundElement {
    step_index: usize,
    pub step: Step,
    pub info: ElementInfo,
    /// The element's frame and then its ancestors, as they were at binding.
    frames: Vec<Frame>,
    tab_url: String,
}

impl BoundElement {
    /// A match in the main frame takes precedence, so that a third-party frame cannot make a selector ambiguous.
    pub(crate) async fn bind(page: &Page, step_index: usize, kind: ActionKind, step: Step) -> PageResult<Self> {
        let (frames, tab_url) = page.read_tab(|tab| (tab.frames.clone(), tab.url.clone()))?;
        let is_ref = matches!(step.locator, Locator::Ref(_));
        let mut no_match_error = if is_ref { ActionabilityError::StaleRef } else { ActionabilityError::Missing };
        let mut matches = Vec::new();
        for frame in &frames {
            let arguments = json!([step_index, step.locator, kind, step.value]);
            match page.call_method::<Option<ElementInfo>>(frame, "bindTarget", arguments).await {
                Ok(info) => matches.extend(info.map(|info| (frame, info))),
                Err(PageError::Actionability(error @ ActionabilityError::Hidden)) => no_match_error = error,
                Err(error) if frame.parent.is_none() || matches!(error, PageError::Actionability(_)) => {
                    return Err(error);
                }
                error => _ = log_page_error(error, "search a child frame"),
            }
            if matches.first().is_some_and(|(frame, _)| frame.parent.is_none()) {
                break;
            }
        }
        if matches.len() > 1 {
            return Err(ActionabilityError::Ambiguous(format!("an element in each of {} frames", matches.len())).into());
        }
        let (frame, mut info) = matches.pop().ok_or(no_match_error)?;
        info.name = info.name.map(|name| page.mask_secrets(&name));
        let find_parent = |child: &&Frame| frames.iter().find(|frame| child.parent.as_ref() == Some(&frame.id));
        let frames = std::iter::successors(Some(frame), find_parent).cloned().collect();
        Ok(Self { step_index, step, info, frames, tab_url })
    }

    /// Calls a method of `injected/entry.js` that takes a step index. Those that act verify the element first.
    pub(super) async fn call_method<T: DeserializeOwned>(&self, page: &Page, method: &str) -> PageResult<T> {
        page.call_method(&self.frames[0], method, json!([self.step_index])).await
    }

    /// Verifies the URL, the documents and the element, and scrolls it into view. None if the action uses no pointer.
    pub(crate) async fn find_click_point(&self, page: &Page) -> PageResult<Option<ClickPoint>> {
        let is_unchanged = |tab: &Tab| {
            let has_same_document =
                |bound: &Frame| tab.get_frame(&bound.id).is_some_and(|now| now.isolated_world == bound.isolated_world);
            strip_anchor(&tab.url) == strip_anchor(&self.tab_url) && self.frames.iter().all(has_same_document)
        };
        page.read_tab(is_unchanged)?.ok_or(ActionabilityError::Navigated)?;
        self.locate_in_viewport(page, "getClickPoint", "mapClickPointToParent").await
    }

    /// Does not scroll. None if the target is the whole page.
    pub(crate) async fn get_rectangle(&self, page: &Page) -> PageResult<Option<Rectangle>> {
        self.locate_in_viewport(page, "getTargetRect", "mapRectToParent").await
    }

    /// Calls `method` in the element's frame, and passes its result through `map_method` in each ancestor.
    async fn locate_in_viewport<T: Serialize + DeserializeOwned>(
        &self,
        page: &Page,
        method: &str,
        map_method: &str,
    ) -> PageResult<Option<T>> {
        let Some(mut position): Option<T> = self.call_method(page, method).await? else { return Ok(None) };
        for [child, parent] in self.frames.array_windows() {
            position = page.call_method(parent, map_method, json!([child.id, position])).await?;
        }
        Ok(Some(position))
    }
}

/// Some pages change the fragment as they scroll. One that starts with `#/` or `#!` is a route, and is kept.
fn strip_anchor(url: &str) -> &str {
    url.split_once('#').filter(|(_, fragment)| !fragment.starts_with(['/', '!'])).map_or(url, |(route, _)| route)
}
