//! Validates and authorizes a `path` condition.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, UNIX_EPOCH};

use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use serde::{Deserialize, Serialize};
use tokio::sync::Notify;

use super::probe::PathProbe;
use crate::common::diagnostics::LogError;
use crate::common::error::{UserError, bail};
use crate::common::fs::expand_home;
use crate::common::task::run_blocking;
use crate::common::time::UnixMillis;
use crate::host::ProviderKind;
use crate::tail::{Baseline, MonitorOptions, PathGoal, PathMonitor, is_glob};
use crate::watch::source::{PrivatePath, find_literal_prefix, resolve_real_path};
use crate::watch::wait_for::arguments::{ConditionArguments, TargetState};
use crate::watch::wait_for::probe::traits::{Condition, Probe, ProbeContext};

/// Only a file system without events depends on this poll, and each wait pays for it while it is idle.
const MIN_POLL_INTERVAL: Duration = Duration::from_secs(3);

struct PathCondition {
    text: String,
    goal: PathGoal,
}

#[derive(Serialize, Deserialize)]
struct StoredPath {
    /// For a glob, the number of leading components that are literal. It depends on what existed at the call.
    literal_depth: Option<usize>,
    baseline: Option<Baseline>,
}

pub(in crate::watch::wait_for::probe) fn parse_condition(
    arguments: &ConditionArguments,
) -> Result<Box<dyn Condition>, UserError> {
    let text = arguments.path.clone().unwrap_or_default();
    let goal = match arguments.state {
        None | Some(TargetState::Exists) => PathGoal::Exists,
        Some(TargetState::Changed) => PathGoal::Changed,
        Some(TargetState::Gone) => PathGoal::Gone,
        Some(TargetState::Open | TargetState::Closed) => {
            bail!(
                "The `state` of a path is \"exists\", \"changed\" or \"gone\"; \"open\" and \"closed\" are for a port."
            )
        }
    };
    Ok(Box::new(PathCondition { text, goal }))
}

impl Condition for PathCondition {
    fn describe(&self) -> String {
        let state = match self.goal {
            PathGoal::Exists => "exists",
            PathGoal::Changed => "changed",
            PathGoal::Gone => "gone",
        };
        format!("path {} {state}", self.text)
    }

    fn open(self: Box<Self>, context: ProbeContext) -> BoxFuture<'static, Result<Box<dyn Probe>, UserError>> {
        open_probe(*self, context).boxed()
    }
}

async fn open_probe(
    PathCondition { text, goal }: PathCondition,
    context: ProbeContext,
) -> Result<Box<dyn Probe>, UserError> {
    if !context.is_local || context.environment.fs != ProviderKind::Stock {
        bail!(
            "This session's files are on another machine or behind a custom provider, so `path` cannot see them; use \
             `command`, such as \"test -e FILE\"."
        );
    }
    let Some(path) = expand_home(Path::new(&text)) else {
        bail!("The home directory in {text} is unknown; give an absolute path.")
    };
    let path: PathBuf = Path::new(&context.directory).join(path).components().collect();
    let authorized_paths = authorize_path(&context, &path).await?;
    // A resumed wait must survive a boot at which its file does not exist.
    let is_checked = context.is_model_call && context.environment.shell == ProviderKind::Stock;
    let mode = context.environment.sandbox_mode.filter(|_| is_checked);
    let private_path =
        PrivatePath::find(&context.services.host, &context.session, mode, &path.to_string_lossy()).await?;
    let notify = Arc::new(Notify::new());
    run_blocking(move || {
        let (monitor, literal_depth) = open_monitor(&context, &path, goal, notify.clone())?;
        if let Some(private_path) =
            private_path.filter(|path| monitor.count_matches() == 0 || path.has_sandboxed_copy())
        {
            bail!(
                "Each sandboxed command has its own {}, so no wait can see what it does to {}. Use a path in the \
                 workspace, or wait for the command's `job_id`.",
                private_path.mount_point.display(),
                path.display()
            );
        }
        let stored = StoredPath { literal_depth, baseline: monitor.baseline().cloned() };
        let checkpoint = serde_json::to_value(stored).log_error("serialize a path's checkpoint");
        let context = ProbeContext { checkpoint, ..context };
        Ok(Box::new(PathProbe::new(context, monitor, literal_depth.is_some(), authorized_paths, notify))
            as Box<dyn Probe>)
    })
    .await
}

/// Authorizes `path`, and what its symlinks lead to. Returns both.
async fn authorize_path(context: &ProbeContext, path: &Path) -> Result<[PathBuf; 2], UserError> {
    context.create_authorizer().authorize_file(path).await?;
    let link = path.to_owned();
    let real_path = run_blocking(move || Ok(resolve_real_path(&link))).await?;
    if real_path != path {
        context.create_authorizer().authorize_file(&real_path).await?;
    }
    Ok([path.to_owned(), real_path])
}

/// Also returns [`StoredPath::literal_depth`]. Blocks.
fn open_monitor(
    context: &ProbeContext,
    path: &Path,
    goal: PathGoal,
    notify: Arc<Notify>,
) -> Result<(PathMonitor, Option<usize>), UserError> {
    let stored = context.checkpoint.as_ref().and_then(|value| StoredPath::deserialize(value).ok());
    let StoredPath { literal_depth, baseline } = stored.unwrap_or_else(|| {
        let prefix = find_literal_prefix(path);
        StoredPath { literal_depth: is_glob(path, prefix).then(|| prefix.components().count()), baseline: None }
    });
    let literal_prefix: Option<PathBuf> = literal_depth.map(|depth| path.components().take(depth).collect());
    let options = MonitorOptions {
        path,
        literal_prefix: literal_prefix.as_deref(),
        goal,
        baseline,
        started_at: (!context.is_model_call).then(|| UNIX_EPOCH + context.created_at.duration_since(UnixMillis(0))),
        watcher: &context.services.fs_watcher,
        poll_interval: context.services.config().poll_interval().max(MIN_POLL_INTERVAL),
    };
    let monitor =
        PathMonitor::open(options, move || notify.notify_one()).map_err(|error| UserError(error.to_string()))?;
    match monitor.get_limit_error().filter(|_| context.is_model_call) {
        Some(error) => bail!("{error}"),
        None => Ok((monitor, literal_depth)),
    }
}
