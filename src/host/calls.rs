//! The calls that Rust makes on dsh.

use std::collections::BTreeMap;

use serde::Deserialize;
use serde_json::Value;
use ts_rs::TS;

use super::ids::{CallHandle, JobId, MessageId, SessionId, WatchId};
use super::rpc::calls;
use super::types::*;

calls! {
    /// Agents and their sessions.
    pub trait Agents {
        /// Opens a turn with the message if the agent is idle.
        fn wake_agent(session: SessionId, message: Message) -> WakeResult;
        /// Loads a stored session with its preset, as the web UI does.
        fn load_session(session: SessionId) -> LoadResult;
        /// Whether a root session of this id is stored, and not archived.
        fn is_open_root(session: SessionId) -> bool;
        /// The subset of `ids` that is in the session's log.
        fn find_logged_messages(session: SessionId, ids: Vec<MessageId>) -> Vec<MessageId>;
        /// The last turn that has ended.
        fn get_last_turn(session: SessionId) -> Option<Turn>;
        /// Resolves once the session's log is on disk.
        fn flush_session(session: SessionId) -> ();
        /// The session's current working directory.
        fn get_working_directory(session: SessionId) -> WorkingDirectory;
    }

    /// What the host's agent loop does between requests.
    pub trait AgentLoop {
        /// Sets this plugin's entry in the agent's runtime context. Empty text removes it.
        fn set_context(session: SessionId, text: String) -> ();
        /// Stops the host from starting rounds of the session's goal, which stays active.
        fn disarm_goal(session: SessionId) -> ();
        /// Arms the goal, if it is still the session's and is active.
        fn rearm_goal(session: SessionId, goal: String) -> ();
        /// Where the session and its history come from.
        fn get_lineage(session: SessionId) -> Lineage;
    }

    /// The daemon's session, which keeps the process alive.
    pub trait DaemonSession {
        /// Sets the prompt section of this session. Call it before the session is opened.
        fn set_brief(section: PromptSection) -> ();
        /// Returns false if there is no such session.
        fn resume_session(session: SessionId) -> bool;
        /// Creates the session in the host's working directory, with the default model.
        fn create_session(session: SessionId) -> ();
        /// Disposes of its agent.
        fn close_session() -> ();
    }

    /// The background jobs that `job_list`, `job_output` and `job_kill` act on.
    pub trait Jobs {
        /// Registers a job for the caller. `HostEvent::JobCancelled` identifies it by `watch`.
        fn start_job(watch: WatchId, call: CallHandle, kind: String, label: String) -> JobId;
        /// Appends to what `job_output` reads. `gap_before` means that earlier text was dropped.
        fn append_to_job(watch: WatchId, text: String, gap_before: bool) -> ();
        /// Ends the job. With `silently`, the host sends its owner no completion notice.
        fn complete_job(watch: WatchId, outcome: JobOutcome, silently: bool) -> ();
        /// Reads any of the session's jobs from `offset`, and consumes nothing.
        fn read_job(session: SessionId, job: JobId, offset: u64) -> JobRead;
        /// Subscribes to `HostEvent::JobChanged` for `job`.
        fn subscribe_job(watch: WatchId, session: SessionId, job: JobId) -> ();
        /// Ends that subscription.
        fn unsubscribe_job(watch: WatchId) -> ();
        /// Resolves to true when `job` has ended, for which the host then sends no notice, and to false if cancelled.
        fn wait_for_job(key: WatchId, session: SessionId, job: JobId) -> bool;
        /// Cancels that wait.
        fn cancel_job_wait(key: WatchId) -> ();
    }

    /// The tool pipeline. Auto review is not applied to a call that is made here, because it is not in the log.
    pub trait Tools {
        /// The first of `names` that the session's agent may call.
        fn find_first_tool(session: SessionId, names: Vec<String>) -> Option<VisibleTool>;
        /// Runs the guards and hooks of a call to `tool`, without running the tool. Fails if they reject it.
        fn check_tool_call(session: SessionId, call: Option<CallHandle>, tool: String, args: Value) -> ();
        /// Calls a tool for an agent with no open turn. Fails with the tool's error.
        fn execute_tool(session: SessionId, call_id: WatchId, tool: String, args: Value) -> ();
        /// Makes the call the last of its turn. Fails if the call has been cancelled.
        fn conclude_turn(call: CallHandle) -> ();
        /// Resolves if the call is cancelled, and when it has ended.
        fn wait_for_cancellation(call: CallHandle) -> ();
        /// The variables that the shell tool would add for this caller.
        fn get_shell_environment(call: CallHandle) -> BTreeMap<String, String>;
    }

    /// Child processes.
    pub trait Processes {
        /// The providers, the sandbox mode and the review that apply to the session now.
        fn get_execution_environment(session: SessionId) -> ExecutionEnvironment;
        /// Wraps `argv` in the session's sandbox, with `mode` in place of the session's mode.
        fn confine_argv(session: SessionId, argv: Vec<String>, mode: SandboxMode) -> ConfinedArgv;
        /// Has the session's shell provider run a command.
        fn start_shell_command(watch: WatchId, session: SessionId, request: ShellRequest) -> ();
        /// Reads that command's stdout and stderr from `offsets`. The read that returns its exit is the last.
        fn read_shell_output(watch: WatchId, offsets: Vec<u64>) -> ShellRead;
        /// How the host's PowerShell executor would run the command.
        fn get_powershell_argv(command: String) -> Vec<String>;
        /// Starts `spec.argv` as it is. Its output goes to `push_process_output`, followed by `HostEvent::ProcessEnded`.
        fn spawn_process(watch: WatchId, session: SessionId, spec: ProcessSpec) -> ();
        /// Resumes reading after `push_process_output` returned false.
        fn resume_output(watch: WatchId) -> ();
        /// Terminates the process and its group.
        fn terminate_process(watch: WatchId) -> ();
    }

    /// The host's approval service.
    pub trait Approvals {
        /// The session's sandbox mode and approval policy.
        fn get_permission(session: SessionId) -> Permission;
        /// Asks the caller's user about the call.
        fn request_approval(call: CallHandle, prompt: ApprovalPrompt, timeout_ms: Option<u32>) -> ApprovalResponse;
    }

    /// The host's store for images.
    pub trait Attachments {
        /// Copies the PNG file at `path` into the store. Null if the profile has no such store.
        fn save_image(path: String) -> Option<Image>;
    }

    /// The host's store for secrets.
    pub trait Credentials {
        /// The stored value, or else that of the host's environment. Null if there is none, or no such store.
        fn resolve_credential(name: String) -> Option<String>;
    }

    /// Node's cryptography.
    pub trait Crypto {
        /// The RSASSA-PKCS1-v1_5 signature of `content` with SHA-256, in base64url. `private_key` is PEM.
        fn sign_rs256(private_key: String, content: String) -> String;
    }

    /// The host's own process.
    pub trait Lifecycle {
        /// The version of dsh.
        fn get_version() -> String;
        /// How the process was started.
        fn get_launch_info() -> LaunchInfo;
        /// The enabled rows that are not running.
        fn list_failed_rows() -> Vec<FailedRow>;
        /// Every loaded agent.
        fn list_agents() -> Vec<AgentView>;
        /// Shuts the host down, and returns the agents' state in the same tick. A signal cancels `handoff`.
        fn stop_host(handoff: Handoff) -> Vec<AgentView>;
        /// Puts messages back at the front of the inbox without waking the agent, except those already queued or logged.
        fn requeue_messages(session: SessionId, queues: Queues) -> ();
    }

    /// Requests to our routes on the host's web server.
    pub trait Web {
        /// The next part of the body in base64, or null at its end.
        fn read_body_chunk(request: RequestHandle) -> Option<String>;
    }

    /// Outbound connections.
    pub trait Network {
        /// Sends a request with the user's proxy settings. Call it through `fetch_url`.
        fn fetch(id: String, request: FetchRequest) -> Result<FetchResponse, FetchError>;
        /// Aborts that request.
        fn abort_fetch(id: String) -> ();
        /// Whether the session's shell commands are known to have the same network access as the host's process.
        fn uses_host_network(session: SessionId) -> bool;
    }

    /// Extensions that other plugins have registered.
    pub trait Plugins {
        /// Asks the event router for its decision.
        fn route_event(request: Value) -> PluginValue;
    }

    /// The operator's console.
    pub trait Console {
        /// Writes a line to standard error.
        fn warn(line: String) -> ();
        /// Writes a line to standard output.
        fn print(line: String) -> ();
        /// Shuts the host down.
        fn exit(code: u8) -> ();
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, TS)]
#[serde(rename_all = "camelCase")]
pub(crate) enum WakeResult {
    Opened,
    Busy,
    Archived,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, TS)]
#[serde(rename_all = "camelCase")]
pub(crate) enum LoadResult {
    Loaded,
    Archived,
    /// Deleted, or a subagent's, which only its parent can load.
    NotFound,
    /// Another process holds the session's lock.
    Locked,
}

/// An unvalidated value from another plugin.
#[derive(Debug, Deserialize, TS)]
pub(crate) struct PluginValue(#[ts(type = "unknown")] pub Value);

#[derive(Debug, Deserialize, TS)]
pub(crate) struct VisibleTool {
    pub name: String,
    pub parameters: Vec<String>,
}

#[derive(Debug, Deserialize, TS)]
pub(crate) struct WorkingDirectory {
    pub path: String,
    /// False when the session's files are on another machine.
    pub local: bool,
}
