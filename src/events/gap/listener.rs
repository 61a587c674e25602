//! The addresses on which a host receives events, and their stored state.

use crate::common::time::UnixMillis;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum ListenerKind {
    Web,
    Dedicated,
    /// `ingressListen` with port 0, so no later host has its address.
    Ephemeral,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Listener {
    pub address: String,
    pub kind: ListenerKind,
    /// Callback URLs name this address.
    pub is_advertised: bool,
    /// It continues the socket of the previous listener, and no request was lost in between.
    pub is_continuous: bool,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct ListenerSet {
    pub served: Vec<Listener>,
    /// `ingressListen`, while this host cannot bind it.
    pub unbound_address: Option<String>,
}

/// The snake_case variant names are stored in `listeners.stop_cause`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::IntoStaticStr, strum::EnumString)]
#[strum(serialize_all = "snake_case")]
pub(crate) enum StopCause {
    /// Stored while the listener runs, because a crash stores nothing.
    Crashed,
    Stopped,
    Restarted,
    Unloaded,
    Reconfigured,
}

impl StopCause {
    pub(super) fn as_str(self) -> &'static str {
        match self {
            Self::Crashed => "The host had crashed or was killed.",
            Self::Stopped => "The host was not running.",
            Self::Restarted => "The host was restarting.",
            Self::Unloaded => "The row dsh-watch-events was not running.",
            Self::Reconfigured => "`ingressListen` was changed.",
        }
    }
}

#[derive(Debug)]
pub(crate) struct ListenerRow {
    pub address: String,
    /// The last heartbeat, or the time at which it stopped.
    pub alive_at: UnixMillis,
    /// The last time at which callback URLs named it, or 0.
    pub advertised_at: UnixMillis,
    pub stop_cause: StopCause,
    pub is_ephemeral: bool,
    /// A host has queued the gap since `alive_at`, which has not ended yet.
    pub is_gap_queued: bool,
}
