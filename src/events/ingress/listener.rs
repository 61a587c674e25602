//! The task that serves `ingressListen`. It outlives a reload of the row, unless the address changes.

use std::io;
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use socket2::SockRef;
use tokio::net::TcpListener;
use tokio::sync::oneshot;
use tokio::task::JoinHandle;

use super::handler::RequestHandler;
use super::server::{HttpServer, StoppedServer};
use crate::common::diagnostics::LogError;
use crate::common::listener::ListenerSockets;

const MAX_CONNECTIONS: usize = 512;
/// Holds the connections that arrive during a restart. The kernel lowers it to `somaxconn`.
const BACKLOG: i32 = i16::MAX as i32;

pub(super) struct DedicatedListener {
    /// As it is configured.
    pub address: String,
    pub local_address: SocketAddr,
    /// It continues another server, and no request was lost in between.
    pub is_continuous: bool,
    pub server: Arc<HttpServer>,
    /// Takes the drain timeout.
    stop_sender: oneshot::Sender<Duration>,
    task: JoinHandle<StoppedServer>,
}

impl DedicatedListener {
    /// Serves `inherited` if it has `address`. Otherwise it closes that, and binds `address`.
    pub(super) async fn open(
        address: &str,
        inherited: Option<ListenerSockets>,
        handler: Arc<RequestHandler>,
        concurrency: usize,
    ) -> io::Result<Self> {
        let (listener, connections, is_continuous) = match inherited.filter(|sockets| sockets.address == address) {
            Some(ListenerSockets { listener, idle_connections, is_drained, .. }) => {
                listener.set_nonblocking(true)?;
                (TcpListener::from_std(listener)?, idle_connections, is_drained)
            }
            None => (TcpListener::bind(address).await?, Vec::new(), false),
        };
        SockRef::from(&listener).listen(BACKLOG).log_error("enlarge the listen backlog");
        let (local_address, server) = (listener.local_addr()?, HttpServer::new(handler, MAX_CONNECTIONS, concurrency));
        let (stop_sender, stop) = oneshot::channel();
        let stop = async { stop.await.unwrap_or_default() };
        let task = tokio::spawn(server.clone().serve_sockets(listener, connections, stop));
        Ok(Self { address: address.into(), local_address, is_continuous, server, stop_sender, task })
    }

    /// Waits up to `drain_timeout` for the requests in flight. Dropping the result closes the port.
    pub(super) async fn stop_serving(self, drain_timeout: Duration) -> Option<ListenerSockets> {
        let _has_panicked = self.stop_sender.send(drain_timeout);
        let StoppedServer { listener, idle_connections, is_drained } = self.task.await.log_error("stop the ingress")?;
        let listener = listener.into_std().log_error("detach the ingress's listener")?;
        Some(ListenerSockets { address: self.address, listener, idle_connections, is_drained })
    }
}
