//! The `relayEvents` service, through which other plugins send events and manage waits.

use heck::ToSnakeCase;
use serde_json::{Value, json};

use super::event::IncomingEvent;
use super::intake::Intake;
use super::repository::waits;
use super::tool::WaitTools;
use super::wait::group_by_session;
use crate::common::error::{UserError, bail};
use crate::common::task::run_blocking;
use crate::host::{ServiceDeclaration, SessionId};
use crate::json::Document;

const MAX_INLINE_BYTES: usize = 1 << 20;

/// `api_version` 1 was Relay's, which had more methods, some of them synchronous.
pub(super) const SERVICE: ServiceDeclaration = ServiceDeclaration {
    name: "relayEvents",
    api_version: 2,
    methods: &["handleEvent", "registerWaits", "cancelWaits", "listWaits"],
    duplicate_router_message: "relayEvents already has a router; dispose of that one first.",
};

/// `argument` is JSON text, so that an event is stored exactly as it was given.
pub(super) async fn call_method(
    tools: &WaitTools,
    intake: &impl Intake,
    method: &str,
    argument: &str,
) -> Result<Value, UserError> {
    let parse_argument = || serde_json::from_str::<Value>(argument).map_err(|error| UserError(error.to_string()));
    match method {
        "handleEvent" => {
            let max_bytes = tools.config.get().unwrap_or_default().ingress_max_body_bytes;
            if argument.len() > max_bytes {
                bail!("The event exceeds {max_bytes} bytes (`ingressMaxBodyBytes`); send a smaller one.");
            }
            let text = argument.to_owned();
            let parse_event =
                move || IncomingEvent::from_body(Document::parse(&text).map_err(|error| UserError(error.to_string()))?);
            // A small event stays on this thread, so that calls that are not awaited keep their order.
            let event =
                if argument.len() <= MAX_INLINE_BYTES { parse_event() } else { run_blocking(parse_event).await };
            let receipt = intake.accept_event(event?).await;
            Ok(json!(receipt.map_err(|error| UserError(error.to_string()))?))
        }
        "registerWaits" => {
            let Value::Object(mut fields) = parse_argument()? else { bail!("registerWaits takes an object.") };
            let session = parse_session_id(&fields.shift_remove("sessionId").unwrap_or_default())?;
            // The service's fields are the tool's parameters in camel case.
            let arguments = fields.into_iter().map(|(name, value)| (name.to_snake_case(), value)).collect();
            tools.register_waits(session, arguments).await
        }
        "cancelWaits" => tools.cancel_waits(parse_session_id(&parse_argument()?)?, Value::Null).await,
        "listWaits" => {
            let mut waits = tools.store.read(waits::list_all_active).await?;
            waits.retain(|wait| wait.owner.is_none());
            Ok(group_by_session(&waits))
        }
        _ => bail!("relayEvents has no method {method}."),
    }
}

fn parse_session_id(value: &Value) -> Result<SessionId, UserError> {
    let id = value.as_str().filter(|id| !id.trim().is_empty());
    id.map(SessionId::from).ok_or_else(|| UserError("`sessionId` must be the id of a session.".into()))
}
