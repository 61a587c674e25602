//! Tests whether a TCP port accepts connections.

use std::io::{self, ErrorKind};
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};
use std::time::Duration;

use futures_util::StreamExt;
use futures_util::stream::FuturesUnordered;
use tokio::net::{TcpStream, lookup_host};
use tokio::time::timeout;
use url::Host;

use crate::common::diagnostics::LogError;

/// Windows takes 2 s to report a refused connection.
const CONNECT_TIMEOUT: Duration = Duration::from_secs(5);
const MAX_ADDRESS_COUNT: usize = 8;

/// Of the statuses of a host's addresses, the greatest is the host's.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum PortStatus {
    /// This machine cannot use the IPv6 address.
    Unroutable(String),
    Refused,
    /// The error does not show whether the port is open.
    Unknown(String),
    Open,
}

pub(super) fn is_loopback(host: &Host) -> bool {
    list_loopback_addresses(host).is_some()
}

/// `localhost` has both addresses whatever the resolver says, because a server may listen on only one of them.
fn list_loopback_addresses(host: &Host) -> Option<Vec<IpAddr>> {
    let both = || vec![Ipv4Addr::LOCALHOST.into(), Ipv6Addr::LOCALHOST.into()];
    let address = match host {
        Host::Domain(name) => return (name == "localhost").then(both),
        Host::Ipv4(address) => IpAddr::from(*address),
        Host::Ipv6(address) => address.to_canonical(),
    };
    if address.is_unspecified() { Some(both()) } else { address.is_loopback().then(|| vec![address]) }
}

async fn resolve_addresses(host: &Host, port: u16) -> io::Result<Vec<SocketAddr>> {
    Ok(match list_loopback_addresses(host) {
        Some(addresses) => addresses.into_iter().map(|address| (address, port).into()).collect(),
        None => lookup_host(format!("{host}:{port}")).await?.take(MAX_ADDRESS_COUNT).collect(),
    })
}

pub(super) async fn get_port_status(host: &Host, port: u16) -> PortStatus {
    let connect_all = async {
        let addresses = match resolve_addresses(host, port).await {
            Ok(addresses) => addresses,
            Err(error) => return PortStatus::Unknown(format!("the host name cannot be resolved: {error}")),
        };
        let mut attempts = FuturesUnordered::from_iter(addresses.into_iter().map(get_address_status));
        let mut status = PortStatus::Unroutable(String::new());
        while status != PortStatus::Open
            && let Some(next) = attempts.next().await
        {
            status = status.max(next);
        }
        status
    };
    timeout(CONNECT_TIMEOUT, connect_all).await.unwrap_or_else(|_| PortStatus::Unknown("connection timed out".into()))
}

async fn get_address_status(address: SocketAddr) -> PortStatus {
    match TcpStream::connect(address).await {
        Ok(stream) => classify_stream(&stream, address),
        Err(error) => classify_error(&error, address),
    }
}

/// A socket connects to itself if the OS assigns it the target port, which shows that nothing listens there.
fn classify_stream(stream: &TcpStream, address: SocketAddr) -> PortStatus {
    if stream.local_addr().ok() != Some(address) {
        return PortStatus::Open;
    }
    // In TIME_WAIT, the socket would prevent the awaited server from binding the port.
    stream.set_zero_linger().log_error("reset a self-connected socket");
    PortStatus::Refused
}

fn classify_error(error: &io::Error, address: SocketAddr) -> PortStatus {
    use ErrorKind::{ConnectionRefused, ConnectionReset, HostUnreachable, TimedOut};
    match error.kind() {
        ConnectionRefused => PortStatus::Refused,
        ConnectionReset | HostUnreachable | TimedOut => PortStatus::Unknown(error.to_string()),
        _ if address.is_ipv6() => PortStatus::Unroutable(error.to_string()),
        _ => PortStatus::Unknown(error.to_string()),
    }
}

#[cfg(test)]
mod tests {
    use tokio::net::TcpListener;

    use super::*;

    #[tokio::test]
    async fn localhost_is_open_while_either_address_listens() {
        let localhost = Host::Domain("localhost".into());
        let ipv4_listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        // The machine may have no IPv6.
        for listener in [ipv4_listener].into_iter().chain(TcpListener::bind("[::1]:0").await) {
            let port = listener.local_addr().unwrap().port();
            assert_eq!(get_port_status(&localhost, port).await, PortStatus::Open);
        }
    }

    #[cfg(target_os = "linux")]
    #[tokio::test]
    async fn a_self_connected_socket_is_not_an_open_port() {
        let socket = tokio::net::TcpSocket::new_v4().unwrap();
        socket.bind("127.0.0.1:0".parse().unwrap()).unwrap();
        let address = socket.local_addr().unwrap();
        assert_eq!(classify_stream(&socket.connect(address).await.unwrap(), address), PortStatus::Refused);
    }

    #[test]
    fn a_port_is_closed_only_if_every_usable_address_refuses() {
        let is_refused = |kinds: [ErrorKind; 2]| {
            let addresses = ["127.0.0.1:1", "[::1]:1"].map(|address| address.parse().unwrap());
            let statuses =
                kinds.into_iter().zip(addresses).map(|(kind, address)| classify_error(&kind.into(), address));
            statuses.max() == Some(PortStatus::Refused)
        };
        assert!(is_refused([ErrorKind::ConnectionRefused, ErrorKind::AddrNotAvailable]));
        assert!(!is_refused([ErrorKind::ConnectionRefused, ErrorKind::TimedOut]));
        assert!(!is_refused([ErrorKind::AddrNotAvailable, ErrorKind::ConnectionRefused]));
    }
}
