//! Decides whether an agent may restart the host, and asks the user if necessary.

use super::impact::AffectedSession;
use super::plan::RestartRequest;
use crate::common::error::{UserError, bail};
use crate::host::{App, ApprovalPrompt, ApprovalResponse, Approvals, Host, SessionId};
use crate::wake::format_list;

/// Without a timeout, the host waits indefinitely for an absent user.
const APPROVAL_TIMEOUT_MS: u32 = 15 * 60 * 1000;

/// A user's own request needs no approval.
pub(super) async fn check_approval(
    host: &Host,
    app: App,
    request: &RestartRequest,
    affected: &[AffectedSession],
) -> Result<(), UserError> {
    let Some((call, caller)) = request.call.zip(request.sessions.first()) else { return Ok(()) };
    let cause = match app {
        App::None if request.config.allow_unattended => return Ok(()),
        App::None => "There is no user to approve it, and the operator has not set `allowUnattended: true`.",
        _ => match host.get_permission(caller.clone()).await? {
            permission if permission.is_full_access() => return Ok(()),
            permission if permission.is_approval_disabled() => {
                "This session's approval policy is \"never\", so approval was not requested; the user can run /restart."
            }
            _ => {
                let prompt = render_prompt(&request.reason, caller, affected);
                match host.request_approval(call, prompt, Some(APPROVAL_TIMEOUT_MS)).await? {
                    ApprovalResponse::AllowedOnce => return Ok(()),
                    ApprovalResponse::Rejected => "The user rejected it.",
                    ApprovalResponse::Cancelled => "The approval request was cancelled or timed out.",
                    ApprovalResponse::Unavailable => "No approval service is available.",
                }
            }
        },
    };
    bail!("{cause} Do not try again or restart it another way; stop and ask the user.")
}

/// `reason` comes last, because it is text from the model.
fn render_prompt(reason: &str, caller: &SessionId, affected: &[AffectedSession]) -> ApprovalPrompt {
    let others = affected.iter().filter(|entry| entry.session != *caller && entry.continuation.needs_wake);
    let others = format_list(others.map(|entry| &entry.display_name));
    let lost = format_list(affected.iter().flat_map(|entry| &entry.continuation.lost_work));
    let (others, lost) = (others.as_deref(), lost.as_deref());
    ApprovalPrompt {
        en: format!(
            "Restart the dsh host? Other sessions interrupted: {}. Lost: {}. Reason: {reason}",
            others.unwrap_or("none"),
            lost.unwrap_or("nothing")
        ),
        zh: format!(
            "重启 dsh 主机？将中断的其他会话：{}。将丢失：{}。原因：{reason}",
            others.unwrap_or("无"),
            lost.unwrap_or("无")
        ),
    }
}
