//! Stopping the dedicated listener, and continuing on its sockets.

use std::time::Duration;

use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;

use super::super::listener::DedicatedListener;
use super::server::{connect_and_send, format_request, read_status};
use super::*;
use crate::common::listener::ListenerSockets;

const ADDRESS: &str = "127.0.0.1:0";
const DRAIN_TIMEOUT: Duration = Duration::from_mins(1);

async fn open_listener(harness: &Harness, inherited: Option<ListenerSockets>) -> DedicatedListener {
    let concurrency = EventsConfig::default().global_concurrent_events;
    DedicatedListener::open(ADDRESS, inherited, harness.handler.clone(), concurrency).await.unwrap()
}

async fn wait_for_events(harness: &Harness, count: usize) {
    while harness.intake.events.lock().len() < count {
        tokio::task::yield_now().await;
    }
}

async fn read_until_closed(stream: &mut TcpStream) -> String {
    let mut text = String::new();
    stream.read_to_string(&mut text).await.unwrap();
    stream.shutdown().await.unwrap();
    text
}

#[tokio::test]
async fn idle_connections_and_a_backlog_beyond_the_concurrency_limit_are_served_by_the_next_listener() {
    let (harness, request) = (Harness::new(), format_request(EVENT));
    let listener = open_listener(&harness, None).await;
    let address = listener.local_address;
    let mut clients = vec![connect_and_send(address, "").await, connect_and_send(address, &request).await];
    assert_eq!(read_status(&mut clients[1]).await, 200);
    let sockets = listener.stop_serving(DRAIN_TIMEOUT).await.unwrap();
    assert_eq!((sockets.idle_connections.len(), sockets.is_drained), (2, true));

    for client in &mut clients {
        client.write_all(request.as_bytes()).await.unwrap();
    }
    // macOS queues at most 128.
    for _ in 0..if cfg!(target_os = "linux") { 200 } else { 100 } {
        clients.push(connect_and_send(address, &request).await);
    }
    let next_harness = Harness::new();
    let store_lock = next_harness.intake.store_lock.write().await;
    let listener = open_listener(&next_harness, Some(sockets)).await;
    wait_for_events(&next_harness, EventsConfig::default().global_concurrent_events / 2).await;
    drop(store_lock);
    for client in &mut clients {
        assert_eq!(read_status(client).await, 200);
    }
    assert_eq!((listener.is_continuous, next_harness.intake.events.lock().len()), (true, clients.len()));
}

#[tokio::test]
async fn a_request_that_has_started_is_answered_and_closes_its_connection() {
    let (harness, request) = (Harness::new(), format_request(EVENT));
    let listener = open_listener(&harness, None).await;
    let (address, mut clients) = (listener.local_address, Vec::new());
    // Each is split in its head or in its body, on a new and on a reused connection.
    for (prefix, split_index) in [("", 10), (&*request, 10), ("", request.len() - 1), (&*request, request.len() - 1)] {
        let mut client = connect_and_send(address, &format!("{prefix}{}", &request[..split_index])).await;
        if !prefix.is_empty() {
            assert_eq!(read_status(&mut client).await, 200);
        }
        clients.push((client, &request[split_index..]));
    }
    let mut idle_client = connect_and_send(address, &request).await;
    assert_eq!(read_status(&mut idle_client).await, 200);

    let finish_requests = async {
        tokio::task::yield_now().await;
        for (client, rest) in &mut clients {
            client.write_all(rest.as_bytes()).await.unwrap();
            let response = read_until_closed(client).await;
            assert!(response.starts_with("HTTP/1.1 200") && response.contains("connection: close"), "{response}");
        }
    };
    let (sockets, ()) = tokio::join!(listener.stop_serving(DRAIN_TIMEOUT), finish_requests);
    assert_eq!(sockets.map(|sockets| (sockets.idle_connections.len(), sockets.is_drained)), Some((1, true)));
}

#[tokio::test]
async fn a_request_that_outlasts_the_drain_makes_the_next_listener_discontinuous() {
    let harness = Harness::new();
    let listener = open_listener(&harness, None).await;
    let _store_lock = harness.intake.store_lock.write().await;
    let _client = connect_and_send(listener.local_address, &format_request(EVENT)).await;
    wait_for_events(&harness, 1).await;
    let sockets = listener.stop_serving(Duration::ZERO).await;
    assert!(!open_listener(&harness, sockets).await.is_continuous);
}

#[tokio::test]
async fn sockets_of_another_address_are_closed() {
    let harness = Harness::new();
    let listener = open_listener(&harness, None).await;
    let mut client = connect_and_send(listener.local_address, &format_request(EVENT)).await;
    assert_eq!(read_status(&mut client).await, 200);
    let sockets = listener.stop_serving(DRAIN_TIMEOUT).await.unwrap();
    let listener = open_listener(&harness, Some(ListenerSockets { address: "localhost:0".into(), ..sockets })).await;
    assert_eq!((listener.is_continuous, read_until_closed(&mut client).await), (false, String::new()));
}

#[tokio::test]
async fn a_new_handler_takes_the_next_request_of_an_open_connection() {
    let (harness, next_harness, request) = (Harness::new(), Harness::new(), format_request(EVENT));
    let listener = open_listener(&harness, None).await;
    let store_lock = harness.intake.store_lock.write().await;
    let mut client = connect_and_send(listener.local_address, &request).await;
    wait_for_events(&harness, 1).await;
    listener.server.replace_handler(next_harness.handler.clone(), 1);
    drop(store_lock);
    assert_eq!(read_status(&mut client).await, 200);
    client.write_all(request.as_bytes()).await.unwrap();
    assert_eq!(read_status(&mut client).await, 200);
    assert_eq!([&harness, &next_harness].map(|harness| harness.intake.events.lock().len()), [1, 1]);
}
