//! Finds the session's watch that a call refers to, by its job id or by its source.

use std::sync::Arc;

use super::{registry::WatchRegistry, watch::Watch};
use crate::common::error::{UserError, bail};
use crate::host::{JobId, SessionId, schema::non_blank};
use crate::text::sanitize_and_truncate;
use crate::watch::arguments::{SourceKind, WatchArguments};
use crate::watch::{edit::format_settings, state::WatchState};

const MAX_QUOTED_ID_BYTES: usize = 60;
const AUTO_ARM_ADVICE: &str = "belongs to the user, who can change it in `autoArm` of the dsh-watch config";

/// The watch that `edit` names. Also accepts the id that it had before a restart, until a notice reports the new one.
pub(super) fn find_edited_watch(
    registry: &WatchRegistry,
    session: &SessionId,
    job: &str,
) -> Result<Arc<Watch>, UserError> {
    let (watches, id) = (registry.list_by_session(session), Some(JobId::from(job)));
    let has_id = |watch: &&Arc<Watch>| watch.read_state(|state| state.job == id || state.reported_job == id);
    let rank = |watch: &&Arc<Watch>| (watch.is_live(), watch.read_state(|state| state.job == id));
    let Some(watch) = watches.iter().filter(has_id).max_by_key(rank) else {
        let job = sanitize_and_truncate(job, MAX_QUOTED_ID_BYTES);
        let is_editable = |watch: &&Arc<Watch>| watch.is_live() && watch.read_state(|state| state.wait.is_none());
        let advice = match format_job_ids(watches.iter().filter(is_editable)) {
            ids if ids.is_empty() => "omit `edit` to start one".into(),
            ids => format!("give one of {ids}, or omit `edit` to start one"),
        };
        bail!("`edit` names {job}, which is not a running watch of this session; {advice}.")
    };
    watch.read_state::<Result<(), UserError>>(|state| match &state.pause {
        _ if state.wait.is_some() => {
            bail!("{job} is a wait, which cannot be edited; end it with job_kill, and call wait_for again.")
        }
        _ if state.has_ended() => Ok(()),
        _ if state.auto_arm_entry.is_some() => bail!("The watch {job} {AUTO_ARM_ADVICE}; start another watch instead."),
        Some(pause) => bail!(
            "The watch {job} is paused, so it cannot be edited; repeat the call that armed it, and then edit it. \
             Its settings: {}. The cause: {}",
            format_settings(&state.arguments),
            pause.reason
        ),
        None => Ok(()),
    })?;
    Ok(watch.clone())
}

/// The running watch whose command a call with `new` would start a second time.
fn find_running_duplicate(
    registry: &WatchRegistry,
    session: &SessionId,
    new: &WatchArguments,
) -> Result<Option<Arc<Watch>>, UserError> {
    let mut watches = registry.list_by_session(session);
    watches.retain(|watch| watch.is_live() && watch.read_state(|state| has_same_command(state, new)));
    let has_same_label =
        |watch: &Arc<Watch>| watch.read_state(|state| non_blank(&state.arguments.label) == non_blank(&new.label));
    if watches.iter().any(has_same_label) {
        watches.retain(has_same_label);
    }
    let ids = format_job_ids(&watches);
    if watches.len() > 1 {
        bail!("This command is already running as {ids}; give `edit` to change one, or a new `label` to run another.");
    }
    if watches.iter().any(|watch| watch.read_state(|state| state.auto_arm_entry.is_some())) {
        bail!("This command is already running as {ids}, which {AUTO_ARM_ADVICE}; give a new `label` to run another.");
    }
    Ok(watches.pop())
}

/// The watch that a call without `edit` refers to.
pub(super) enum Duplicate {
    Running(Arc<Watch>),
    /// An agent that is notified of a paused watch may repeat its call, which resumes the watch.
    Paused(Arc<Watch>),
}

pub(super) fn find_duplicate(
    registry: &WatchRegistry,
    session: &SessionId,
    new: &WatchArguments,
) -> Result<Option<Duplicate>, UserError> {
    let watches = registry.list_by_session(session).into_iter().filter(|watch| !watch.is_running());
    let ranked = watches.filter_map(|watch| Some((watch.read_state(|state| rank_paused_watch(state, new))?, watch)));
    Ok(match ranked.max_by_key(|(rank, _)| *rank) {
        // Editing a running watch with the same command would replace that one's patterns, and resume nothing.
        Some((rank, watch)) if rank.has_same_patterns && rank.has_same_command => Some(Duplicate::Paused(watch)),
        paused => find_running_duplicate(registry, session, new)?
            .map(Duplicate::Running)
            .or(paused.map(|(_, watch)| Duplicate::Paused(watch))),
    })
}

/// How closely a call repeats a paused watch's arguments. Earlier fields outrank later ones.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
struct PausedRank {
    has_same_command: bool,
    has_same_patterns: bool,
    has_same_label: bool,
}

/// `None` if a call with `new` does not resume the watch.
fn rank_paused_watch(state: &WatchState, new: &WatchArguments) -> Option<PausedRank> {
    let old = &state.arguments;
    let has_same_selection = (&old.command, &old.workdir, &old.path, &old.pattern, &old.conditions)
        == (&new.command, &new.workdir, &new.path, &new.pattern, &new.conditions);
    let rank = PausedRank {
        has_same_command: has_same_command(state, new),
        has_same_patterns: has_same_selection && old.get_awaited_field() == new.get_awaited_field(),
        has_same_label: non_blank(&old.label) == non_blank(&new.label),
    };
    let is_paused = state.pause.is_some() && state.auto_arm_entry.is_none() && !state.has_ended();
    (is_paused && old.source == new.source && (has_same_selection || rank.has_same_command)).then_some(rank)
}

/// A poll and a single run of one command are different watches.
fn has_same_command(state: &WatchState, new: &WatchArguments) -> bool {
    let old = &state.arguments;
    let has_other_label =
        non_blank(&new.label).is_some_and(|label| Some(label) != non_blank(&old.label) && label != state.label);
    new.source == SourceKind::Command
        && old.command.as_deref().map(str::trim) == new.command.as_deref().map(str::trim)
        && (&old.workdir, old.owns_process()) == (&new.workdir, new.owns_process())
        && !has_other_label
}

fn format_job_ids<'a>(watches: impl IntoIterator<Item = &'a Arc<Watch>>) -> String {
    let get_id = |watch: &Arc<Watch>| watch.read_state(|state| state.job.as_ref().map(JobId::to_string));
    let mut ids: Vec<_> = watches.into_iter().filter_map(get_id).collect();
    ids.sort();
    ids.join(", ")
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;
    use crate::common::time::UnixMillis;
    use crate::watch::config::Config;

    fn parse_poll(mut call: Value) -> WatchArguments {
        (call["command"], call["every_s"]) = ("kubectl get pods".into(), 5.into());
        WatchArguments::from_call(call).unwrap()
    }

    #[test]
    fn of_the_paused_watches_with_one_command_a_call_resumes_the_one_that_it_repeats() {
        let calls =
            [json!({"pattern": "web"}), json!({"until": "db"}), json!({"until": "db", "label": "db"}), json!({})];
        let states = calls.clone().map(|call| {
            let mut state = WatchState::new(parse_poll(call), "kubectl".into(), &Config::default(), UnixMillis(0));
            state.pause("refused".into());
            state
        });
        for (index, call) in calls.into_iter().enumerate() {
            let call = parse_poll(call);
            let mut ranks: Vec<_> = states.iter().map(|state| rank_paused_watch(state, &call)).collect();
            let expected = ranks.remove(index);
            assert!(ranks.iter().all(|rank| *rank < expected), "call {index}: {ranks:?}");
        }
    }
}
