//! Keeps the ingress's sockets open through `execve`.
//!
//! Node makes only the first inherited descriptors close-on-exec, so a child that another plugin spawns during the boot
//! would inherit the others. On Linux the sockets therefore travel in the queue of a Unix socket, the **carrier**, which
//! is useless once it has been read. macOS may discard sockets in such a queue, and there Node's children inherit none.

use std::io;
use std::mem::ManuallyDrop;
use std::net::SocketAddr;
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, FromRawFd, OwnedFd, RawFd};
use std::os::unix::net::UnixDatagram;

use sendfd::{RecvWithFd, SendWithFd};
use serde::{Deserialize, Serialize};
use socket2::{Socket, Type};

use crate::common::diagnostics::LogError;
use crate::common::listener::ListenerSockets;

/// Linux's `SCM_MAX_FD`.
const MAX_DESCRIPTORS_PER_MESSAGE: usize = 253;

/// The two processes may run different versions, so the keys must not change.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Manifest {
    /// Children inherit the manifest too, and must ignore it.
    pid: u32,
    address: String,
    local_address: SocketAddr,
    is_drained: bool,
    /// The carrier alone, or the listener and then its connections.
    descriptors: Vec<RawFd>,
}

/// Returns the manifest, and the descriptors that must stay open until the `execve`.
pub(super) fn export_sockets(sockets: &ListenerSockets) -> io::Result<(String, Vec<OwnedFd>)> {
    create_manifest(sockets, cfg!(target_os = "linux"))
}

fn create_manifest(sockets: &ListenerSockets, uses_carrier: bool) -> io::Result<(String, Vec<OwnedFd>)> {
    let ListenerSockets { address, listener, idle_connections, is_drained } = sockets;
    let originals: Vec<_> = [listener.as_fd()].into_iter().chain(idle_connections.iter().map(AsFd::as_fd)).collect();
    let exported = if uses_carrier {
        vec![create_carrier(&originals)?]
    } else {
        originals.iter().map(BorrowedFd::try_clone_to_owned).collect::<io::Result<_>>()?
    };
    exported.iter().try_for_each(|descriptor| socket2::SockRef::from(descriptor).set_cloexec(false))?;
    let manifest = Manifest {
        pid: std::process::id(),
        address: address.clone(),
        local_address: listener.local_addr()?,
        is_drained: *is_drained,
        descriptors: exported.iter().map(AsRawFd::as_raw_fd).collect(),
    };
    Ok((serde_json::to_string(&manifest)?, exported))
}

fn create_carrier(descriptors: &[BorrowedFd]) -> io::Result<OwnedFd> {
    let (sender, carrier) = UnixDatagram::pair()?;
    sender.set_nonblocking(true)?;
    carrier.set_nonblocking(true)?;
    for chunk in descriptors.chunks(MAX_DESCRIPTORS_PER_MESSAGE) {
        sender.send_with_fd(&[0], &Vec::from_iter(chunk.iter().map(AsRawFd::as_raw_fd)))?;
    }
    Ok(carrier.into())
}

/// Takes ownership of the descriptors in `manifest`, so call it once. `None` unless they are the exported listener.
pub(super) fn import_sockets(manifest: &str) -> Option<ListenerSockets> {
    let manifest: Manifest = serde_json::from_str(manifest).log_error("parse the socket manifest")?;
    let Manifest { pid, address, local_address, is_drained, descriptors } = manifest;
    (pid == std::process::id()).then_some(())?;
    let sockets: Vec<_> =
        descriptors.into_iter().flat_map(|descriptor| take_sockets(descriptor, local_address.port())).collect();
    let mut sockets =
        sockets.into_iter().filter(|socket| socket.set_cloexec(true).log_error("set FD_CLOEXEC").is_some());
    let listener = sockets.next().filter(|socket| is_listener(socket, local_address))?.into();
    Some(ListenerSockets { address, listener, idle_connections: sockets.map(Into::into).collect(), is_drained })
}

/// Leaves `descriptor` open, and returns nothing, unless it is a carrier or a TCP socket on `port`.
fn take_sockets(descriptor: RawFd, port: u16) -> Vec<Socket> {
    if descriptor <= libc::STDERR_FILENO {
        return Vec::new();
    }
    // SAFETY: it is only queried, which fails if it is closed or not a socket, until it is known to be an exported one.
    let socket = ManuallyDrop::new(unsafe { Socket::from_raw_fd(descriptor) });
    match (socket.r#type(), socket.local_addr()) {
        (Ok(Type::DGRAM), Ok(address)) if address.is_unix() => read_carrier(&ManuallyDrop::into_inner(socket).into()),
        (Ok(Type::STREAM), Ok(address)) if address.as_socket().is_some_and(|address| address.port() == port) => {
            vec![ManuallyDrop::into_inner(socket)]
        }
        _ => Vec::new(),
    }
}

fn read_carrier(carrier: &UnixDatagram) -> Vec<Socket> {
    let (mut sockets, mut descriptors) = (Vec::new(), [0; MAX_DESCRIPTORS_PER_MESSAGE]);
    while let Ok((1, count)) = carrier.recv_with_fd(&mut [0], &mut descriptors) {
        // SAFETY: the kernel has just created these descriptors.
        sockets.extend(descriptors[..count].iter().map(|descriptor| unsafe { Socket::from_raw_fd(*descriptor) }));
    }
    sockets
}

fn is_listener(socket: &Socket, expected_address: SocketAddr) -> bool {
    #[cfg(target_os = "linux")]
    let is_listening = socket.is_listener().unwrap_or(false);
    #[cfg(not(target_os = "linux"))]
    let is_listening = socket.peer_addr().is_err();
    is_listening && socket.local_addr().is_ok_and(|address| address.as_socket() == Some(expected_address))
}

#[cfg(test)]
mod tests {
    use std::io::{Read, Write};
    use std::net::{TcpListener, TcpStream};

    use serde_json::{Value, json};

    use super::*;

    fn create_sockets(connection_count: usize) -> (ListenerSockets, Vec<TcpStream>) {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let connect = |_| (TcpStream::connect(listener.local_addr().unwrap()).unwrap(), listener.accept().unwrap().0);
        let (clients, idle_connections) = (0..connection_count).map(connect).unzip();
        (ListenerSockets { address: "localhost:0".into(), listener, idle_connections, is_drained: true }, clients)
    }

    fn is_close_on_exec(descriptor: &impl AsRawFd) -> bool {
        // SAFETY: `F_GETFD` takes no argument.
        unsafe { libc::fcntl(descriptor.as_raw_fd(), libc::F_GETFD) == libc::FD_CLOEXEC }
    }

    #[test]
    fn connections_and_requests_that_arrive_between_the_export_and_the_import_are_kept() {
        let carrier_case = cfg!(target_os = "linux").then_some((true, MAX_DESCRIPTORS_PER_MESSAGE + 1));
        for (uses_carrier, connection_count) in [(false, 2)].into_iter().chain(carrier_case) {
            let (sockets, mut clients) = create_sockets(connection_count);
            let address = sockets.listener.local_addr().unwrap();
            let (manifest, exported) = create_manifest(&sockets, uses_carrier).unwrap();
            assert!(!exported.iter().any(is_close_on_exec) && is_close_on_exec(&sockets.listener));
            std::mem::forget(exported);
            drop(sockets);
            let late_client = TcpStream::connect(address).unwrap();
            clients.last_mut().unwrap().write_all(b"x").unwrap();

            let mut imported = import_sockets(&manifest).unwrap();
            assert_eq!((&*imported.address, imported.idle_connections.len()), ("localhost:0", connection_count));
            assert!(is_close_on_exec(&imported.listener) && imported.idle_connections.iter().all(is_close_on_exec));
            assert_eq!(imported.listener.accept().unwrap().1, late_client.local_addr().unwrap());
            assert_eq!(imported.idle_connections.last_mut().unwrap().read(&mut [0; 2]).unwrap(), 1);
        }
    }

    #[test]
    fn a_stale_manifest_adopts_and_closes_nothing() {
        let (sockets, _clients) = create_sockets(0);
        let (manifest, exported) = create_manifest(&sockets, false).unwrap();
        let (file, other_listener) = (tempfile::tempfile().unwrap(), TcpListener::bind("127.0.0.1:0").unwrap());
        for (key, value) in [
            ("pid", json!(std::process::id() + 1)),
            ("descriptors", json!([-1, 1, i32::MAX, file.as_raw_fd(), other_listener.as_raw_fd()])),
            ("descriptors", json!("none")),
        ] {
            let mut manifest: Value = serde_json::from_str(&manifest).unwrap();
            manifest[key] = value;
            assert!(import_sockets(&manifest.to_string()).is_none());
        }
        assert!(file.metadata().is_ok() && other_listener.local_addr().is_ok() && exported[0].try_clone().is_ok());
    }

    #[test]
    fn a_connection_is_not_adopted_as_the_listener() {
        let (sockets, _clients) = create_sockets(1);
        let (manifest, mut exported) = create_manifest(&sockets, false).unwrap();
        let mut manifest: Value = serde_json::from_str(&manifest).unwrap();
        manifest["descriptors"] = json!([std::os::fd::IntoRawFd::into_raw_fd(exported.remove(1))]);
        assert!(import_sockets(&manifest.to_string()).is_none());
    }
}
