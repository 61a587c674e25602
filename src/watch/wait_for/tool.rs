//! The declaration of the `wait_for` tool.

use super::{arguments::WaitForArguments, result::WaitForResult};
use crate::host::ToolDeclaration;

pub(crate) const TOOL_NAME: &str = "wait_for";

const DESCRIPTION: &str =
    "Be woken once, when all (default) or any conditions hold. Returns at once if they do; otherwise end your turn.";

pub(crate) fn declare_tool() -> ToolDeclaration {
    ToolDeclaration::new::<WaitForArguments, WaitForResult>(TOOL_NAME, DESCRIPTION)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::super::arguments::MAX_CONDITION_COUNT;
    use super::*;

    #[test]
    fn the_declaration_is_under_1500_bytes_and_states_the_limit() {
        let tool = json!(declare_tool());
        let text = json!({"name": tool["name"], "description": tool["description"], "parameters": tool["parameters"]})
            .to_string();
        assert!(text.len() < 1500, "{} bytes: {text}", text.len());
        assert!(text.contains(&format!("Up to {MAX_CONDITION_COUNT},")));
    }
}
