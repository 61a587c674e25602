//! Handles a call that edits a running watch: validates it, has the watch's task apply it, and describes the result.

use std::path::Path;
use std::sync::Arc;

use super::authorize::Authorizer;
use super::baseline::{Baseline, needs_baseline, read_baseline};
use super::recent_lines::{describe_recent_lines, describe_recent_output, join_lines};
use super::{job_state::AppliedEdit, watch::Watch};
use crate::common::diagnostics::LogError;
use crate::common::{error::UserError, task::run_blocking, time::UnixMillis};
use crate::host::CallHandle;
use crate::watch::arguments::{SourceKind, SourceSpec, WatchArguments};
use crate::watch::edit::{EditCall, describe_effect, describe_repeated_call, format_settings};
use crate::watch::tool::{WatchResult, format_save_error};

/// Returns `None` if the watch ended before the edit was applied.
pub(super) async fn edit_watch(
    watch: &Arc<Watch>,
    call: EditCall,
    handle: CallHandle,
) -> Result<Option<WatchResult>, UserError> {
    let _edit_guard = watch.edit_lock.lock().await;
    if !watch.is_live() {
        return Ok(None);
    }
    let (state, is_repeated) = (watch.read_state(Clone::clone), call.is_repeated);
    let old_arguments = state.arguments.clone();
    let edit = run_blocking(move || call.compile_edit(&state)).await;
    let hint = if is_repeated { "" } else { " In an edit, an omitted field stays, and \"\" clears one." };
    let edit = edit.map_err(|error| UserError(format!("{error} The watch is unchanged.{hint}")))?;
    let (mut arguments, filter, encoding) =
        (edit.arguments.clone(), edit.options.filter.clone(), edit.options.encoding);
    let authorizer = Authorizer { host: &watch.context.host, session: &watch.session, call: Some(handle) };
    authorize_source(&authorizer, &arguments).await?;
    let Ok(AppliedEdit { effect, saved, recent_files, baseline_files, recent_output }) = watch.request_edit(edit).await
    else {
        return Ok(None);
    };

    let job_id = watch.read_state(|state| state.job.as_ref().map_or_default(ToString::to_string));
    let mut description = watch.get_subject();
    if is_repeated {
        description += &describe_repeated_call(&old_arguments, &arguments, &job_id, watch.get_uptime());
    }
    description += &describe_effect(effect, &arguments);
    description.extend(saved.await.err().map(format_save_error));
    let (source, settings) = (arguments.source, Some(format_settings(&arguments)));
    // The lines before the edit are not read again, and the user is not prompted for each file of a glob.
    arguments.from = None;
    let authorizer = Authorizer { call: None, ..authorizer };
    let baseline_files = if effect.is_rearmed && needs_baseline(&arguments) { baseline_files } else { Vec::new() };
    let baseline = read_baseline(baseline_files, authorizer, &filter, encoding).await;
    if let Some(baseline) = &baseline {
        watch.update_state(|state| state.learn_baseline(&baseline.rows, UnixMillis::now()));
    }
    if effect.is_past_ready {
        (arguments.ready, arguments.until_count) = (None, None);
    }
    let recent_lines = match source {
        _ if !effect.is_rearmed => Ok(None),
        SourceKind::File => describe_recent_lines(recent_files, authorizer, arguments).await,
        _ => describe_recent_output(watch, recent_output, arguments).await,
    };
    let recent_lines = recent_lines.log_error("match a watch's recent lines").flatten();
    let recent_lines = join_lines([baseline.as_ref().map(Baseline::describe), recent_lines]);
    Ok(Some(WatchResult { job_id, source, description, settings, first_run: None, recent_lines }))
}

/// New patterns show other lines, so the guards must still allow the source. `job_output` has all of a command's lines.
async fn authorize_source(authorizer: &Authorizer<'_>, arguments: &WatchArguments) -> Result<(), UserError> {
    match arguments.to_source_spec()? {
        // An edit can extend the time for which a poll starts processes.
        SourceSpec::Command(command) if command.interval.is_some() => {
            authorizer.authorize_command(&command).await.map(drop)
        }
        SourceSpec::Command(_) => Ok(()),
        SourceSpec::File { path, .. } => authorizer.authorize_file(Path::new(&path)).await,
        SourceSpec::Job { id, .. } => authorizer.authorize_job(&id).await,
        SourceSpec::Browser { .. } => authorizer.authorize_browser().await,
    }
}
