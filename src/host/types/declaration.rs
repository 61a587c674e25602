//! What a row registers with the host: tools, prompt sections, slash commands, routes and a service.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use ts_rs::TS;

use crate::host::ids::{CallHandle, SessionId};
use crate::host::schema::get_tool_schema;

#[derive(Debug, Default, Serialize, TS)]
#[serde(rename_all = "camelCase")]
pub(crate) struct RowDeclaration {
    pub tools: Vec<ToolDeclaration>,
    pub sections: Vec<PromptSection>,
    pub commands: Vec<CommandDeclaration>,
    /// Path prefixes on the host's web server.
    pub routes: Vec<&'static str>,
    pub page_routes: Vec<PageRoute>,
    pub service: Option<ServiceDeclaration>,
}

/// A path that only the web UI's signed-in user reaches.
#[derive(Debug, Serialize, TS)]
pub(crate) struct PageRoute {
    pub path: &'static str,
    pub method: &'static str,
}

/// A service for other plugins. Each method takes one argument and is asynchronous.
#[derive(Debug, Serialize, TS)]
#[serde(rename_all = "camelCase")]
pub(crate) struct ServiceDeclaration {
    pub name: &'static str,
    pub api_version: u32,
    pub methods: &'static [&'static str],
    /// The error for a second `registerRouter` call.
    pub duplicate_router_message: &'static str,
}

/// A slash command.
#[derive(Debug, Serialize, TS)]
pub(crate) struct CommandDeclaration {
    pub name: &'static str,
    pub description: &'static str,
    pub hint: &'static str,
}

#[derive(Debug, Deserialize, TS)]
pub(crate) struct CommandCall {
    pub command: String,
    pub session: SessionId,
    /// The text after the command's name.
    pub input: String,
}

#[derive(Debug, Serialize, TS)]
#[serde(rename_all = "camelCase")]
pub(crate) struct ToolDeclaration {
    name: &'static str,
    description: &'static str,
    parameters: Value,
    output: Value,
    /// The web UI renders its results from the value of `create_action_view`.
    has_view: bool,
}

impl ToolDeclaration {
    pub(crate) fn new<Arguments: JsonSchema + 'static, Output: JsonSchema + 'static>(
        name: &'static str,
        description: &'static str,
    ) -> Self {
        Self {
            name,
            description,
            parameters: get_tool_schema::<Arguments>(),
            output: get_tool_schema::<Output>(),
            has_view: false,
        }
    }

    pub(crate) fn with_view(self) -> Self {
        Self { has_view: true, ..self }
    }
}

#[derive(Debug, Serialize, TS)]
pub(crate) struct PromptSection {
    pub name: &'static str,
    pub order: i32,
    pub text: String,
}

#[derive(Debug, Deserialize, TS)]
pub(crate) struct ToolCall {
    pub tool: String,
    pub handle: CallHandle,
    /// The host's id for the call.
    pub id: String,
    /// None when no agent made the call.
    pub session: Option<SessionId>,
    /// False for a subagent.
    pub root: bool,
    #[ts(type = "unknown")]
    pub arguments: Value,
}

/// A block of a message or of a tool's result.
#[derive(Clone, Debug, Serialize, TS)]
#[serde(tag = "type", rename_all = "lowercase")]
pub(crate) enum Content {
    Text { text: String },
    Image { attachment: Image },
}

/// An image in the host's store.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema, TS)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Image {
    attachment_id: String,
    media_type: String,
    bytes: u32,
    width: u32,
    height: u32,
    #[serde(skip_serializing_if = "Option::is_none")]
    name: Option<String>,
}
