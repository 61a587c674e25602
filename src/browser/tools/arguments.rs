//! The tools' arguments and their validation. The model reads the fields' doc comments.

use schemars::JsonSchema;
use serde::Deserialize;
use url::Url;

use crate::browser::config::is_http_url;
use crate::browser::page::{ActionKind, Keystroke, Locator, Step};
use crate::common::error::{UserError, bail};
use crate::host::schema::non_blank;

const MAX_FIELDS: usize = 30;
const MAX_VALUE_BYTES: usize = 100_000;
const DIRECTIONS: [&str; 6] = ["down", "up", "top", "bottom", "left", "right"];

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct NavigateArguments {
    /// http or https.
    url: String,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct ActArguments {
    action: ActionKind,
    /// The target, such as e12, from a snapshot or a result.
    r#ref: Option<String>,
    /// Or the target as CSS, matching one element.
    selector: Option<String>,
    /// fill: the new text, "" to empty it. select: the option. press: a key such as Enter or Control+A. scroll: down,
    /// up, top, bottom, left or right.
    value: Option<String>,
    /// fill: several targets under one approval. A checkbox takes "true" or "false".
    fields: Option<Vec<Field>>,
    /// Accept a confirm dialog that this opens. By default it is dismissed.
    accept_dialog: Option<bool>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Field {
    r#ref: Option<String>,
    selector: Option<String>,
    value: String,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct SnapshotArguments {
    /// Only the lines with this text, and those around them.
    pub query: Option<String>,
    /// The line to start at.
    pub offset: Option<usize>,
    /// Default: 16000.
    #[schemars(range(min = 1000, max = 40_000))]
    pub max_bytes: Option<usize>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct ScreenshotArguments {
    /// A file name, not a path.
    pub name: Option<String>,
    pub full_page: Option<bool>,
}

pub(super) struct Action {
    pub kind: ActionKind,
    /// Only `fill` has more than one.
    pub steps: Vec<Step>,
    pub accepts_dialogs: bool,
}

pub(super) fn parse_url(NavigateArguments { url }: NavigateArguments) -> Result<Url, UserError> {
    match Url::parse(&url) {
        Ok(url) if is_http_url(&url) => Ok(url),
        _ => bail!("`url` must be an absolute URL that starts with http:// or https://."),
    }
}

pub(super) fn parse_action(arguments: ActArguments) -> Result<Action, UserError> {
    let ActArguments { action: kind, r#ref, selector, value, fields, accept_dialog } = arguments;
    let (locator, fields) = (parse_locator(&r#ref, &selector)?, fields.unwrap_or_default());
    let steps = if fields.is_empty() {
        vec![parse_step(kind, locator, value)?]
    } else if kind != ActionKind::Fill {
        bail!("`fields` is for fill; remove it to {kind}.")
    } else if locator.is_some() || non_blank(&value).is_some() {
        bail!("Give either `fields`, or one target and its `value`.")
    } else if fields.len() > MAX_FIELDS {
        bail!("`fields` has {} entries; give at most {MAX_FIELDS} at a time.", fields.len())
    } else {
        let parse = |Field { r#ref, selector, value }| parse_step(kind, parse_locator(&r#ref, &selector)?, Some(value));
        fields.into_iter().map(parse).collect::<Result<_, _>>()?
    };
    Ok(Action { kind, steps, accepts_dialogs: accept_dialog == Some(true) })
}

fn parse_step(kind: ActionKind, locator: Option<Locator>, value: Option<String>) -> Result<Step, UserError> {
    let value = match (kind, value) {
        (ActionKind::Fill | ActionKind::Select | ActionKind::Press, None) => {
            bail!("`value` is missing; {kind} needs one.")
        }
        (_, value) => value.unwrap_or_default(),
    };
    match kind {
        _ if value.len() > MAX_VALUE_BYTES => bail!("`value` exceeds {MAX_VALUE_BYTES} bytes; shorten it."),
        ActionKind::Click | ActionKind::Submit | ActionKind::Hover if !value.is_empty() => {
            bail!("{kind} takes no `value`; remove it.")
        }
        ActionKind::Scroll if !value.is_empty() && !DIRECTIONS.contains(&value.as_str()) => {
            bail!("`value` must be one of {}, or be omitted to scroll to the target.", DIRECTIONS.join(", "))
        }
        ActionKind::Press => drop(Keystroke::parse(&value)?),
        _ => {}
    }
    Ok(match (locator, kind) {
        (Some(locator), _) => Step { locator, value },
        (None, ActionKind::Press) => Step { locator: Locator::Focus, value },
        (None, ActionKind::Scroll) if value.is_empty() => Step { locator: Locator::Page, value: "down".into() },
        (None, ActionKind::Scroll) => Step { locator: Locator::Page, value },
        (None, _) => bail!("{kind} needs a target; give `ref` or `selector`."),
    })
}

fn parse_locator(reference: &Option<String>, selector: &Option<String>) -> Result<Option<Locator>, UserError> {
    match (non_blank(reference), non_blank(selector)) {
        (Some(_), Some(_)) => bail!("Give `ref` or `selector`, not both."),
        (Some(reference), None) => match reference.trim().trim_matches(['[', ']']).strip_prefix('e').map(str::parse) {
            Some(Ok(number)) => Ok(Some(Locator::Ref(number))),
            _ => bail!("`ref` must be like e12, from browser_snapshot; CSS goes in `selector`."),
        },
        (None, selector) => Ok(selector.map(|selector| Locator::Selector(selector.into()))),
    }
}
