//! What a restart needs from the ingress, and how its sockets reach the new host.

use std::collections::BTreeMap;

use futures_util::future::BoxFuture;

#[cfg(unix)]
use super::socket_handoff;
use crate::common::listener::ListenerSockets;

/// Contains the manifest of the sockets that this process inherited.
pub(super) const SOCKETS_VARIABLE: &str = "DSH_WATCH_SOCKETS";

pub(crate) trait Ingress: Send + Sync {
    /// Finishes the requests in flight and starts no others. Returns the sockets of `ingressListen`, if it was served.
    fn suspend_serving(&self) -> BoxFuture<'_, Option<ListenerSockets>>;

    /// Serves again, on `sockets` if their address is the configured one.
    fn resume_serving(&self, sockets: Option<ListenerSockets>);
}

/// Makes `sockets` inheritable, and names them in `env`. They stay open until the result is dropped.
#[cfg(unix)]
pub(super) fn export_sockets(
    sockets: &ListenerSockets,
    env: &mut BTreeMap<String, String>,
) -> Option<impl Send + use<>> {
    use crate::common::diagnostics::LogError;

    let (manifest, descriptors) = socket_handoff::export_sockets(sockets).log_error("export the ingress's sockets")?;
    env.insert(SOCKETS_VARIABLE.into(), manifest);
    Some(descriptors)
}

#[cfg(not(unix))]
pub(super) fn export_sockets(_: &ListenerSockets, _: &mut BTreeMap<String, String>) -> Option<Box<dyn Send>> {
    None
}

/// The sockets that the previous host left open for this one. Call it once.
pub(super) fn import_sockets() -> Option<ListenerSockets> {
    cfg_select! {
        unix => { socket_handoff::import_sockets(&std::env::var(SOCKETS_VARIABLE).ok()?) }
        _ => { None }
    }
}
