//! Validates a `watch` call, and decides whether it starts a watch, resumes a paused one or edits a running one.

use std::sync::Arc;

use serde_json::Value;

use super::edit::edit_watch;
use super::lookup::{Duplicate, find_duplicate, find_edited_watch};
use super::start::{StartRequest, start_watch};
use super::{session::CallOrigin, supervisor::Supervisor};
use crate::common::error::{UserError, bail};
use crate::common::task::run_blocking;
use crate::host::{Agents, Processes, ToolCall};
use crate::watch::{arguments::WatchArguments, edit::EditCall, tool::WatchResult};

pub(crate) async fn handle_call(supervisor: &Arc<Supervisor>, call: ToolCall) -> Result<WatchResult, UserError> {
    let Supervisor { context, registry, .. } = &**supervisor;
    let Some(session) = call.session else { bail!("Only an agent can call watch, since it is the one woken.") };
    let CallOrigin { auto_arm_entry, resumed_watch } = supervisor.take_call_origin(&call.id.into());
    let is_model_call = resumed_watch.is_none() && auto_arm_entry.is_none();
    let directory = context.host.get_working_directory(session.clone()).await?;
    let environment = context.host.get_execution_environment(session.clone()).await?;
    let is_reviewed = environment.is_auto_reviewed && is_model_call;
    let mut fields = WatchArguments::coerce_fields(&call.arguments);
    let edited_job = fields.shift_remove("edit");
    let mut edit_call = EditCall { fields, is_repeated: false, directory: directory.path.clone(), is_reviewed };

    if let Some(job) = edited_job.as_ref().and_then(Value::as_str).map(str::trim).filter(|job| !job.is_empty()) {
        if !is_model_call {
            bail!("`edit` cannot be used in an `autoArm` entry; change the entry of that watch instead.");
        }
        // A model may give the watch's id in both fields.
        edit_call.fields.retain(|name, value| name != "job_id" || value != job);
        let result = edit_watch(&find_edited_watch(registry, &session, job)?, edit_call, call.handle).await?;
        return result.ok_or_else(|| UserError(format!("The watch {job} has ended; call watch without `edit`.")));
    }

    let mut arguments = WatchArguments { is_reviewed, ..WatchArguments::from_call(call.arguments)? };
    let (options, arguments) = run_blocking(move || {
        let options = arguments.compile_options()?;
        arguments.resolve_paths(&directory.path).map(|()| (options, arguments))
    })
    .await?;
    let duplicate = if is_model_call { find_duplicate(registry, &session, &arguments)? } else { None };
    if let Some(Duplicate::Running(watch)) = &duplicate
        && let Some(result) = edit_watch(watch, EditCall { is_repeated: true, ..edit_call }, call.handle).await?
    {
        return Ok(result);
    }

    // Auto review sees only the model's calls. An `autoArm` entry is the user's own instruction.
    let is_unreviewed = resumed_watch.as_ref().is_some_and(|old| !old.read_state(|state| state.arguments.is_reviewed));
    if environment.is_auto_reviewed && is_unreviewed && auto_arm_entry.is_none() {
        bail!("It was armed before Auto review was selected; repeat the watch call to have it reviewed and resumed.");
    }
    let resumed = if let Some(Duplicate::Paused(watch)) = duplicate { Some(watch) } else { resumed_watch };
    let (handle, is_local) = (call.handle, directory.local);
    let request = StartRequest {
        session,
        handle,
        arguments,
        options,
        environment,
        is_local,
        is_model_call,
        auto_arm_entry,
        resumed,
    };
    start_watch(supervisor, request).await
}
