use std::net::SocketAddr;

use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpListener, TcpStream};
use tokio::task::JoinHandle;

use super::super::server::{HttpServer, StoppedServer};
use super::*;

const HEAD_PREFIX: &str = "POST /api/relay/events HTTP/1.1\r\nHost: test\r\nAuthorization: Bearer secret\r\n";

async fn start_server(harness: &Harness, max_connections: usize) -> (SocketAddr, JoinHandle<StoppedServer>) {
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let server =
        HttpServer::new(harness.handler.clone(), max_connections, EventsConfig::default().global_concurrent_events);
    (listener.local_addr().unwrap(), tokio::spawn(server.serve_sockets(listener, Vec::new(), std::future::pending())))
}

pub(super) fn format_request(body: &str) -> String {
    format!("{HEAD_PREFIX}Content-Length: {}\r\n\r\n{body}", body.len())
}

pub(super) async fn connect_and_send(address: SocketAddr, text: &str) -> TcpStream {
    let mut stream = TcpStream::connect(address).await.unwrap();
    stream.write_all(text.as_bytes()).await.unwrap();
    stream
}

/// Reads one response.
pub(super) async fn read_status(stream: &mut TcpStream) -> u16 {
    let mut response = Vec::new();
    while !response.ends_with(b"}\n") && !response.ends_with(b"Continue\r\n\r\n") {
        assert_ne!(stream.read_buf(&mut response).await.unwrap(), 0, "closed with no response");
    }
    str::from_utf8(&response[9..12]).unwrap().parse().unwrap()
}

async fn assert_closed(stream: &mut TcpStream) {
    assert!(matches!(stream.read(&mut [0]).await, Ok(0) | Err(_)));
}

#[tokio::test]
async fn a_connection_carries_many_requests_and_ends_with_the_server() {
    let (address, server) = start_server(&Harness::new(), 8).await;
    let mut stream = connect_and_send(address, "GET / HTTP/1.1\r\nHost: test\r\n\r\n").await;
    assert_eq!(read_status(&mut stream).await, 404);
    let chunked =
        format!("{HEAD_PREFIX}Transfer-Encoding: chunked\r\n\r\n8\r\n{{\"type\":\r\n4\r\n\"a\"}}\r\n0\r\n\r\n");
    for text in [format_request(EVENT), chunked] {
        stream.write_all(text.as_bytes()).await.unwrap();
        assert_eq!(read_status(&mut stream).await, 200);
    }
    server.abort();
    assert!(server.await.is_err_and(|error| error.is_cancelled()));
    // Shorter than `HEAD_TIMEOUT`, which would also close the connection.
    let timeout = std::time::Duration::from_secs(10);
    tokio::time::timeout(timeout, assert_closed(&mut stream)).await.unwrap();
}

#[tokio::test]
async fn a_sender_that_writes_all_of_a_huge_body_still_reads_the_error_response() {
    let harness = Harness::with_config(|config| config.ingress_max_body_bytes = 1 << 20);
    let (address, _server) = start_server(&harness, 8).await;
    let huge = "x".repeat(8 << 20);
    for text in
        [format_request(&huge), format!("{HEAD_PREFIX}Transfer-Encoding: chunked\r\n\r\n800000\r\n{huge}\r\n0\r\n\r\n")]
    {
        assert_eq!(read_status(&mut connect_and_send(address, &text).await).await, 413);
    }
}

#[tokio::test]
async fn a_half_closed_request_is_accepted_only_if_its_body_is_complete() {
    let (address, _server) = start_server(&Harness::new(), 8).await;
    for (text, expected) in
        [(format_request(EVENT), 200), (format!("{HEAD_PREFIX}Content-Length: 99\r\n\r\n{EVENT}"), 400)]
    {
        let mut stream = connect_and_send(address, &text).await;
        stream.shutdown().await.unwrap();
        assert_eq!(read_status(&mut stream).await, expected);
    }
}

#[tokio::test]
async fn silent_half_sent_and_idle_connections_time_out() {
    let (address, _server) = start_server(&Harness::new(), 8).await;
    let (silent, half_head) = (connect_and_send(address, "").await, connect_and_send(address, HEAD_PREFIX).await);
    let mut idle = connect_and_send(address, &format_request(EVENT)).await;
    assert_eq!(read_status(&mut idle).await, 200);
    let mut no_body =
        connect_and_send(address, &format!("{HEAD_PREFIX}Expect: 100-continue\r\nContent-Length: 9\r\n\r\n")).await;
    assert_eq!(read_status(&mut no_body).await, 100);
    // Pausing earlier would auto-advance the clock while bytes are in transit.
    tokio::time::pause();
    assert_eq!(read_status(&mut no_body).await, 408);
    for mut stream in [silent, half_head, idle, no_body] {
        assert_closed(&mut stream).await;
    }
}

#[tokio::test]
async fn idle_connections_evict_only_the_oldest_unauthenticated_connection() {
    let harness = Harness::new();
    let (address, _server) = start_server(&harness, 4).await;
    let store_lock = harness.intake.store_lock.write().await;
    let mut sender = connect_and_send(address, &format_request(EVENT)).await;
    while harness.intake.events.lock().is_empty() {
        tokio::task::yield_now().await;
    }
    let mut unauthenticated = Vec::new();
    for _ in 0..12 {
        unauthenticated.push(connect_and_send(address, "").await);
    }
    for client in &mut unauthenticated[..8] {
        assert_closed(client).await;
    }
    drop(store_lock);
    assert_eq!(read_status(&mut sender).await, 200);
    unauthenticated[8].write_all(format_request(EVENT).as_bytes()).await.unwrap();
    assert_eq!(read_status(&mut unauthenticated[8]).await, 200);
    assert_eq!(read_status(&mut connect_and_send(address, &format_request(EVENT)).await).await, 200);
}
