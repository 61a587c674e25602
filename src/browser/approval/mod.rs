//! The approval of a navigation or an action.

mod policy;
mod prompt;

pub(super) use self::policy::{ApprovalResult, Decision, decide_approval};
pub(super) use self::prompt::{build_action_prompt, build_navigation_prompt};
