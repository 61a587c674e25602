//! The sockets of a server that has stopped serving them, for another server to continue.

use std::net::{TcpListener, TcpStream};

/// The kernel queues new connections and requests while these stay open.
pub(crate) struct ListenerSockets {
    /// The address as it was configured, which may have a host name or port 0.
    pub address: String,
    pub listener: TcpListener,
    /// Keep-alive connections that are between two requests.
    pub idle_connections: Vec<TcpStream>,
    /// Whether every request that had started was answered.
    pub is_drained: bool,
}
