//! Validates a request, and builds its plan and wake script. It has no side effects.

use std::time::Duration;

use super::command_line::build_command;
use super::config::{Config, Mode};
use super::context::RestartContext;
use super::impact::AffectedSession;
use super::ingress::SOCKETS_VARIABLE;
use super::plan::{Plan, PreparedRestart, RestartRequest};
use super::script::{RETRY_POLICY, ScriptKind, ScriptSpec, render_script};
use super::{paths, repository};
use crate::common::error::{UserError, bail};
use crate::common::id::generate_id;
use crate::host::{App, Lifecycle};
use crate::store::Store;

const MAX_REASON_CHARS: usize = 2000;
const BOOT_ID_CHARS: usize = 8;

pub(super) fn check_reason(reason: &str) -> Result<(), UserError> {
    if reason.trim().is_empty() || reason.chars().count() > MAX_REASON_CHARS || reason.contains('\0') {
        bail!("`reason` must be 1 to {MAX_REASON_CHARS} characters of text that explain why the host must restart.");
    }
    Ok(())
}

pub(super) async fn check_rate_limit(store: &Store, config: &Config) -> Result<(), UserError> {
    let window = Duration::from_millis(config.restart_window_ms);
    let count = store.read(move |db| repository::count_restarts(db, window)).await;
    let count = count.map_err(|error| UserError(format!("Sessions cannot be continued without the store. {error}")))?;
    if count >= config.max_restarts {
        bail!("It restarted {count} times in {} s, the limit of maxRestarts. Stop and ask the user.", window.as_secs());
    }
    Ok(())
}

fn check_client(profile_name: &str, app: App) -> Result<(), UserError> {
    let client = match app {
        _ if profile_name == "desktop" => "the desktop app",
        App::Web | App::None => return Ok(()),
        App::Sdk => "an SDK client",
        App::Acp => "an ACP client",
        App::Headless => "a one-shot headless run",
    };
    bail!("This host belongs to {client}, which a restart would break. Ask the user to restart that instead.")
}

pub(super) async fn prepare_restart(
    context: &RestartContext,
    app: App,
    request: RestartRequest,
) -> Result<(PreparedRestart, Vec<AffectedSession>), UserError> {
    let RestartContext { host, profile, roots, .. } = context;
    check_client(&profile.name, app)?;
    if request.sessions.first().is_some_and(|caller| roots.get(caller).is_none()) {
        bail!("Only a root agent may restart it; report to your parent agent that a restart is needed.");
    }
    let mut launch = host.get_launch_info().await?;
    launch.env.remove(SOCKETS_VARIABLE);
    let affected = context.list_affected(&host.list_agents().await?, &request);
    let mode = request.config.mode.unwrap_or(if launch.can_exec { Mode::Exec } else { Mode::Detached });
    let script_kind = match mode {
        Mode::Exec if !launch.can_exec => {
            bail!("`mode: exec` is unsupported here; remove it from the config.")
        }
        Mode::Exec => Some(ScriptKind::Exec),
        Mode::Detached => Some(if cfg!(windows) { ScriptKind::DetachedPowerShell } else { ScriptKind::DetachedSh }),
        Mode::Exit => None,
    };
    let listener = launch.listener.as_ref();
    let woken = affected.iter().filter(|entry| entry.continuation.needs_wake);
    let plan = Plan {
        boot: generate_id()[..BOOT_ID_CHARS].into(),
        mode,
        command: build_command(&launch, listener.map(|listener| listener.port), None),
        cwd: launch.cwd.clone(),
        url: launch.env.get("DSH_WEB_URL").or(listener.map(|listener| &listener.origin)).cloned(),
        log: paths::get_decision_log_path(profile).to_string_lossy().into(),
        sessions: woken.map(|entry| entry.session.to_string()).collect(),
        lost: affected.iter().flat_map(|entry| entry.continuation.lost_work.clone()).collect(),
    };
    let script = script_kind.map(|kind| {
        let spec = ScriptSpec {
            argv: plan.command.clone(),
            cwd: launch.cwd.clone(),
            env: launch.env.clone(),
            old_pid: std::process::id(),
            listen_address: listener.map(|listener| (listener.host.clone(), listener.port)),
            boot: plan.boot.clone(),
            reason: request.reason.clone(),
            log_directory: paths::get_directory(profile),
            script_path: paths::get_script_path(profile, &plan.boot, kind.get_extension()),
            retry_policy: RETRY_POLICY,
        };
        render_script(kind, &spec)
    });
    Ok((PreparedRestart { request, plan, launch, script }, affected))
}
