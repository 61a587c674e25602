//! `/watches`: a session's watches and waits, for a user with no settings page.

use super::context::Control;
use super::format;
use crate::common::error::{UserError, bail};
use crate::common::time::UnixMillis;
use crate::events::view::{self as events, WaitView};
use crate::host::{CommandCall, CommandDeclaration};
use crate::watch::view::{WatchStatus, WatchView};

pub(crate) const NAME: &str = "watches";
pub(crate) const DECLARATION: CommandDeclaration = CommandDeclaration {
    name: NAME,
    description: "List this session's watches and waits, or stop one",
    hint: "[stop <id>]",
};

const EMPTY_MESSAGE: &str =
    "This session has no watches and no waits. Ask the agent, for example, to watch a log for errors.";
const NOTIFICATION_NOTE: &str = "The agent is notified when it next runs.";
const MAX_LISTED_WAITS: usize = 50;

enum StopTarget<'a> {
    Watch(&'a WatchView),
    Wait(&'a WaitView),
}

pub(crate) async fn run_command(
    control: &Control,
    CommandCall { session, input, .. }: CommandCall,
) -> Result<String, UserError> {
    let other_hosts_start = control.get_other_hosts_start().await?;
    let mut watches = control.watches.list_views(other_hosts_start).await;
    watches.retain(|watch| watch.session == session);
    let owner = session.clone();
    let (waits, store_error) = match control.store.read(move |db| events::list_session_waits(db, &owner)).await {
        Ok(waits) => (waits, None),
        Err(error) => (Vec::new(), Some(error.to_string())),
    };
    let input = input.trim();
    let is_archived = control.outbox.is_archived(&session);
    match input.split_once(char::is_whitespace).unwrap_or((input, "")) {
        ("" | "list", "") if watches.is_empty() && waits.is_empty() && !is_archived => {
            Ok(store_error.unwrap_or(EMPTY_MESSAGE.into()))
        }
        ("" | "list", "") => {
            let now = UnixMillis::now();
            let mut parts: Vec<_> = watches.iter().map(|watch| format::format_watch(watch, now)).collect();
            parts.extend(waits.iter().take(MAX_LISTED_WAITS).map(|wait| format::format_wait(wait, now)));
            parts.extend(
                (waits.len() > MAX_LISTED_WAITS).then(|| format!("And {} more waits.", waits.len() - MAX_LISTED_WAITS)),
            );
            let credits = control.list_credits().await.into_iter().find(|credits| credits.session == session);
            let credits = match credits {
                _ if is_archived => format::ARCHIVED_NOTE.into(),
                credits => credits.map_or_default(|credits| format::format_credits(&credits, now)),
            };
            parts.extend(store_error);
            // The web UI shows only the first line until it is opened.
            let watch_count = watches.iter().filter(|watch| watch.wait.is_none()).count();
            let wait_count = watches.len() - watch_count + waits.len();
            let summary = format!("Watches: {watch_count}. Waits: {wait_count}. {credits}");
            Ok(format!("{}\n{}\nStop one with /{NAME} stop <id>.", summary.trim_end(), parts.join("\n")))
        }
        (verb @ ("stop" | "cancel"), name) if !name.is_empty() => {
            watches.retain(|watch| verb == "stop" || watch.wait.is_some());
            match find_target(&watches, &waits, name.trim())? {
                StopTarget::Watch(watch) => stop_watch(control, watch, other_hosts_start).await,
                StopTarget::Wait(wait) => {
                    control.events.cancel_wait_for_user(wait.seq).await?;
                    let dropped = (wait.queued > 0).then(|| format!(", and its {} unsent event(s)", wait.queued));
                    Ok(format!("Cancelled the wait {}{}. {NOTIFICATION_NOTE}", wait.id, dropped.unwrap_or_default()))
                }
            }
        }
        _ => bail!("Use /{NAME} to list them, or /{NAME} stop <id> to stop one."),
    }
}

async fn stop_watch(
    control: &Control,
    watch: &WatchView,
    other_hosts_start: Option<UnixMillis>,
) -> Result<String, UserError> {
    let noun = if watch.wait.is_some() { "wait" } else { "watch" };
    if watch.state == WatchStatus::Ended {
        bail!("The {noun} {} has ended already; its last notice is pending.", watch.label);
    }
    control.watches.stop_for_user(watch.key.clone(), other_hosts_start).await?;
    let command = if watch.owns_process { ", and its command" } else { "" };
    let auto_arm_note =
        if watch.is_auto_armed { " `autoArm` arms it again when the session is next loaded." } else { "" };
    Ok(format!("Stopped the {noun} {}{command}. {NOTIFICATION_NOTE}{auto_arm_note}", watch.label))
}

/// Finds `name` as an id or a label, or else as the prefix of an id.
fn find_target<'a>(watches: &'a [WatchView], waits: &'a [WaitView], name: &str) -> Result<StopTarget<'a>, UserError> {
    let find_by_id = |is_match: &dyn Fn(&str) -> bool| -> Vec<_> {
        let watches = watches.iter().filter(|watch| is_match(format::get_watch_id(watch)) || watch.label == name);
        watches
            .map(StopTarget::Watch)
            .chain(waits.iter().filter(|wait| is_match(&wait.id)).map(StopTarget::Wait))
            .collect()
    };
    let candidates = [find_by_id(&|id| id == name), find_by_id(&|id| id.starts_with(name))];
    let mut found = candidates.into_iter().find(|found| !found.is_empty()).unwrap_or_default();
    match (found.pop(), found.len()) {
        (Some(target), 0) => Ok(target),
        (Some(_), others) => {
            bail!("{name} matches {} of them; give a watch's whole id, or /{NAME} cancel <id> for a wait.", others + 1)
        }
        (None, _) => bail!("This session has no watch or wait {name}; /{NAME} lists them."),
    }
}
