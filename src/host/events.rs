//! Events and requests from dsh to Rust.

use serde::Deserialize;
use ts_rs::TS;

use super::ids::{MessageId, SessionId, WatchId};
use super::types::{
    ActiveGoal, CommandCall, HttpRequest, PageRequest, ProcessExit, RawTurnEnd, Step, ToolCall, TurnEnd,
};

/// The kind of client that the host serves.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, TS)]
#[serde(rename_all = "lowercase")]
pub(crate) enum App {
    Web,
    Sdk,
    Acp,
    Headless,
    /// No client at all, as under the daemon.
    None,
}

impl App {
    pub(crate) fn is_web(self) -> bool {
        self == Self::Web
    }
}

/// Something that happened in the host. Events are handled on the host's thread, in order, and do no I/O.
#[derive(Debug, Deserialize, TS)]
#[serde(tag = "type", rename_all = "camelCase")]
pub(crate) enum HostEvent {
    /// Every row has started.
    Ready {
        app: App,
    },
    /// The host has begun to shut down.
    Closing {
        /// An unhandled error is the cause.
        crashed: bool,
    },
    AgentLoaded {
        session: SessionId,
        root: bool,
        busy: bool,
    },
    AgentStatus {
        session: SessionId,
        busy: bool,
    },
    AgentDisposed {
        session: SessionId,
    },
    /// Every session that is now archived. On archiving, it precedes the cancellation of the session's turn and jobs.
    ArchiveChanged {
        sessions: Vec<SessionId>,
    },
    /// Sent twice for a cancelled turn: on cancellation, and when the turn has finished.
    TurnEnded {
        session: SessionId,
        #[ts(as = "RawTurnEnd")]
        end: TurnEnd,
    },
    /// The turn is kept open after its last step, and can be woken like an idle agent. `AgentStatus` follows.
    TurnSuspended {
        session: SessionId,
    },
    /// A message is in the session's log, though perhaps not yet on disk.
    MessageLogged {
        session: SessionId,
        id: MessageId,
    },
    /// A message left the inbox without reaching a step.
    MessageDiscarded {
        session: SessionId,
        id: MessageId,
    },
    /// Another plugin has registered or unregistered an event router.
    RouterChanged {
        present: bool,
    },
    /// A credential of the host was stored, changed or removed.
    CredentialUpdated {
        name: String,
    },
    /// Includes the calls that a `run_code` program makes.
    ToolCalled {
        session: SessionId,
        tool: String,
    },
    /// A job that `subscribe_job` named has new output, or has ended.
    JobChanged {
        watch: WatchId,
    },
    JobCancelled {
        watch: WatchId,
        reason: Option<String>,
    },
    ProcessEnded {
        watch: WatchId,
        exit: ProcessExit,
    },
}

/// A request whose response the host awaits.
#[derive(Debug, Deserialize, TS)]
#[serde(tag = "type", rename_all = "camelCase")]
pub(crate) enum HostRequest {
    /// Responds with the tool's value.
    Tool(ToolCall),
    /// Responds with the text to show.
    Command(CommandCall),
    /// Responds with an `HttpResponse`.
    Http(HttpRequest),
    /// Responds with a `PageResponse`.
    Page(PageRequest),
    /// A call on the plugin's service, with its argument as JSON text.
    Service { method: String, argument: String },
    /// Responds with a `StepChange`.
    Step(Step),
    /// The turn has had its last step. Responds with whether it must be suspended.
    TurnStopping { session: SessionId, goal: Option<ActiveGoal> },
    /// Responds when a suspended turn must continue or end.
    WaitForSubscriptions { session: SessionId },
    /// Responds when the features have stopped and their writes are committed.
    Shutdown,
}
