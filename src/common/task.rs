//! Spawned tasks.

use std::time::Duration;

use super::diagnostics::LogError;
use super::error::{UserError, bail};

/// Runs `work` on the blocking thread pool. A panic becomes an error.
pub(crate) async fn run_blocking<T: Send + 'static>(
    work: impl FnOnce() -> Result<T, UserError> + Send + 'static,
) -> Result<T, UserError> {
    tokio::task::spawn_blocking(work).await.unwrap_or_else(|panic| bail!("Internal error in dsh-watch: {panic}"))
}

/// Spawns `task`, and waits for it for at most `timeout`, after which it continues in the background.
pub(crate) async fn spawn_and_wait(
    task: impl Future<Output: Send> + Send + 'static,
    timeout: Duration,
    operation: &'static str,
) {
    tokio::time::timeout(timeout, tokio::spawn(task))
        .await
        .log_error(operation)
        .map(|result| result.log_error(operation));
}
