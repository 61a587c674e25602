//! A watch's process, with a bounded queue between its output and the reader. The stock shell provider's commands are
//! spawned with raw pipes. Any other provider runs the command itself, and its output is polled.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use parking_lot::Mutex;
use tokio::sync::Notify;

use super::process_spec::CommandPlan;
use super::sandbox::{DenialDetector, format_denial_hint};
use super::shell_cursor::ShellCursor;
use crate::common::error::UserError;
use crate::host::{Host, ProcessExit, Processes, ProviderKind, SandboxMode, SessionId, ShellRead, WatchId};

/// At this many unread bytes the host pauses the pipes, which applies backpressure to the command.
const MAX_QUEUED_BYTES: usize = 1 << 20;
/// The delays between reads of a custom provider's output, after a read with output and after one without.
const ACTIVE_POLL_INTERVAL: Duration = Duration::from_millis(10);
const IDLE_POLL_INTERVAL: Duration = Duration::from_millis(100);

pub(super) const LOST_OUTPUT_MESSAGE: &str =
    "The shell provider dropped some output before it was read, so matches may be missed; make the command print less.";

#[derive(Default)]
pub(crate) struct ProcessOutput {
    /// A pipe's number, and bytes from it.
    pub chunks: Vec<(u32, Vec<u8>)>,
    pub byte_count: usize,
    pub has_gap: bool,
    pub exit: Option<ProcessExit>,
}

/// The host pushes the output and the exit, and the source takes them.
pub(crate) struct ProcessHandle {
    host: Host,
    key: WatchId,
    session: SessionId,
    plan: CommandPlan,
    queue: Mutex<ProcessOutput>,
    detector: Mutex<Option<DenialDetector>>,
    /// The sandbox mode that denied the last run.
    denied_mode: Mutex<Option<SandboxMode>>,
    notify: Arc<Notify>,
    is_terminating: AtomicBool,
}

impl ProcessHandle {
    pub(crate) fn new(host: Host, key: WatchId, session: SessionId, plan: CommandPlan, notify: Arc<Notify>) -> Self {
        let (queue, detector, denied_mode, is_terminating) = Default::default();
        Self { host, key, session, plan, queue, detector, denied_mode, notify, is_terminating }
    }

    pub(super) fn get_command_line(&self) -> &str {
        &self.plan.command.line
    }

    pub(super) fn spawn(self: &Arc<Self>) {
        let process = self.clone();
        tokio::spawn(async move {
            if let Err(UserError(error)) = process.start_run().await {
                process.set_exit(ProcessExit::NeverStarted { error });
            }
        });
    }

    /// Starts another run, to which an earlier termination does not apply. The last run must have exited.
    pub(crate) fn respawn(self: &Arc<Self>) {
        self.is_terminating.store(false, Ordering::SeqCst);
        self.spawn();
    }

    /// The provider and the mode are resolved for each run, because either may have changed since the call.
    async fn start_run(&self) -> Result<(), UserError> {
        let Self { host, key, session, plan, .. } = self;
        let environment = host.get_execution_environment(session.clone()).await?;
        plan.command.check_provider(environment.shell)?;
        let mode = plan.grant.resolve_mode(environment.sandbox_mode);
        if environment.shell != ProviderKind::Stock {
            host.start_shell_command(key.clone(), session.clone(), plan.build_shell_request(mode)).await?;
            self.repeat_termination();
            return self.poll_shell_output().await.inspect_err(|_| drop(host.terminate_process(key.clone())));
        }
        #[cfg(target_os = "linux")]
        if mode.is_some() {
            super::preload::record_writable_roots(host, session).await;
        }
        let mut spec = plan.build_process_spec(host).await?;
        if let Some(mode) = mode.filter(|mode| mode.is_confined()) {
            let confined = host.confine_argv(session.clone(), spec.argv, mode).await?;
            let error_pipe = plan.get_error_pipe();
            *self.detector.lock() = Some(DenialDetector::new(mode, confined.denial_signatures, error_pipe));
            spec.argv = confined.argv;
        }
        host.spawn_process(key.clone(), session.clone(), spec).await?;
        self.repeat_termination();
        Ok(())
    }

    async fn poll_shell_output(&self) -> Result<(), UserError> {
        let mut cursors: [ShellCursor; 2] = Default::default();
        loop {
            let offsets = cursors.iter().map(|cursor| cursor.offset).collect();
            let ShellRead { streams, exit, denied_mode } =
                self.host.read_shell_output(self.key.clone(), offsets).await?;
            let mut interval = IDLE_POLL_INTERVAL;
            for (pipe, (cursor, output)) in (0..).zip(cursors.iter_mut().zip(streams)) {
                self.queue.lock().has_gap |= output.lossy;
                let text = cursor.advance(output, exit.is_some());
                if !text.is_empty() {
                    self.push_output(pipe, text.as_bytes());
                    interval = ACTIVE_POLL_INTERVAL;
                }
            }
            if let Some(exit) = exit {
                self.finish_run(exit, denied_mode);
                return Ok(());
            }
            tokio::time::sleep(interval).await;
            while self.queue.lock().byte_count >= MAX_QUEUED_BYTES && !self.is_terminating.load(Ordering::SeqCst) {
                tokio::time::sleep(interval).await;
            }
        }
    }

    /// Terminates the process, even if it is still being spawned.
    pub(crate) fn terminate(&self) {
        self.is_terminating.store(true, Ordering::SeqCst);
        self.host.terminate_process(self.key.clone());
    }

    /// The host ignores a termination that precedes the spawn.
    fn repeat_termination(&self) {
        if self.is_terminating.load(Ordering::SeqCst) {
            self.terminate();
        }
    }

    /// Returns false if the host should pause `pipe`.
    pub(crate) fn push_output(&self, pipe: u32, chunk: &[u8]) -> bool {
        self.detector.lock().iter_mut().for_each(|detector| detector.push_output(pipe, chunk));
        let chunk = chunk.to_vec();
        let mut queue = self.queue.lock();
        queue.byte_count += chunk.len();
        queue.chunks.push((pipe, chunk));
        self.notify.notify_one();
        queue.byte_count < MAX_QUEUED_BYTES
    }

    pub(crate) fn set_exit(&self, exit: ProcessExit) {
        let denied_mode = self.detector.lock().take().and_then(|detector| detector.find_denial(&exit));
        self.finish_run(exit, denied_mode);
    }

    fn finish_run(&self, exit: ProcessExit, denied_mode: Option<SandboxMode>) {
        *self.denied_mode.lock() = denied_mode;
        self.queue.lock().exit = Some(exit);
        self.notify.notify_one();
    }

    /// The message for the model, if the sandbox denied the last run that has exited.
    pub(crate) fn get_denial_hint(&self) -> Option<String> {
        self.get_denied_mode().map(format_denial_hint)
    }

    pub(crate) fn get_denied_mode(&self) -> Option<SandboxMode> {
        *self.denied_mode.lock()
    }

    pub(crate) fn take_output(&self) -> ProcessOutput {
        let output = std::mem::take(&mut *self.queue.lock());
        if output.byte_count >= MAX_QUEUED_BYTES {
            self.host.resume_output(self.key.clone());
        }
        output
    }
}
