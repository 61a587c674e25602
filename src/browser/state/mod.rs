//! Each session's tabs, requests and errors, as reported by the browser's events.

mod error_log;
mod event_router;
mod network;
mod reducer;
mod session_state;
mod subscription;

pub(super) use self::error_log::format_exception;
pub(super) use self::event_router::{ContextRegistry, EventRouter, VIEWPORT};
pub(super) use self::session_state::{
    BLANK_URL, DialogPolicy, Frame, LoadState, SessionState, SharedState, Tab, World,
};
pub(crate) use self::subscription::ErrorSubscription;
