//! The dedicated HTTP server, for `ingressListen`.
//!
//! Closing an idle keep-alive connection would lose a request that is already on its way. So a server that stops
//! returns those connections open, and closes the others with a `Connection: close` response.

use std::future::poll_fn;
use std::pin::Pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use http::HeaderValue;
use http::header::CONNECTION;
use http_body_util::BodyExt;
use hyper::body::{Body, Bytes, Incoming};
use hyper::server::conn::http1;
use hyper_util::rt::{TokioIo, TokioTimer};
use parking_lot::Mutex;
use socket2::SockRef;
use tokio::io::{self, AsyncReadExt};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::{Notify, OwnedSemaphorePermit, Semaphore, SetOnce};
use tokio::task::JoinSet;
use tokio::time::timeout;

use super::body::Transport;
use super::handler::RequestHandler;
use super::pending_limiter::PendingLimiter;
use super::response::RequestError;
use crate::common::diagnostics::LogError;
use crate::events::rejection::UNKNOWN_SOURCE;

/// Measured from the previous response to the end of the next head, so it also closes idle connections.
const HEAD_TIMEOUT: Duration = Duration::from_secs(15);
const MAX_BUFFER_BYTES: usize = 64 << 10;
const LINGER_TIMEOUT: Duration = Duration::from_secs(2);
const ACCEPT_RETRY_DELAY: Duration = Duration::from_millis(50);
/// How long stalled senders can delay each of the connections that waited for this server.
const CATCH_UP_TIMEOUT: Duration = Duration::from_millis(100);

/// Each task returns its connection if that is idle when the server stops.
type ConnectionTasks = JoinSet<Option<TcpStream>>;

pub(super) struct HttpServer {
    handler: Mutex<Arc<RequestHandler>>,
    max_connections: usize,
    /// Limits the requests that waited for this server, which could otherwise overflow the handler's queue.
    catch_up_permits: Arc<Semaphore>,
    unauthenticated: PendingLimiter,
    /// The connections that have carried an authenticated request.
    authenticated: PendingLimiter,
    on_stop: SetOnce<()>,
}

pub(super) struct StoppedServer {
    pub listener: TcpListener,
    pub idle_connections: Vec<std::net::TcpStream>,
    /// Whether every request in flight was answered.
    pub is_drained: bool,
}

impl HttpServer {
    /// `max_connections` applies to each limiter. `authenticated` is raised to at least twice `concurrency`.
    pub(super) fn new(handler: Arc<RequestHandler>, max_connections: usize, concurrency: usize) -> Arc<Self> {
        let server = Arc::new(Self {
            handler: Mutex::new(handler.clone()),
            max_connections,
            catch_up_permits: Arc::new(Semaphore::new(concurrency.div_ceil(2))),
            unauthenticated: PendingLimiter::new(max_connections),
            authenticated: PendingLimiter::new(max_connections),
            on_stop: SetOnce::new(),
        });
        server.replace_handler(handler, concurrency);
        server
    }

    /// The requests in flight keep the previous handler.
    pub(super) fn replace_handler(&self, handler: Arc<RequestHandler>, concurrency: usize) {
        *self.handler.lock() = handler;
        self.authenticated.set_capacity(self.max_connections.max(concurrency.saturating_mul(2)));
    }

    fn get_handler(&self) -> Arc<RequestHandler> {
        self.handler.lock().clone()
    }

    /// Serves `listener` and `connections` until `stop` resolves to the time limit for the requests in flight. Dropping
    /// the future closes the connections.
    pub(super) async fn serve_sockets(
        self: Arc<Self>,
        listener: TcpListener,
        mut connections: Vec<std::net::TcpStream>,
        stop: impl Future<Output = Duration>,
    ) -> StoppedServer {
        let mut tasks = ConnectionTasks::new();
        let serve = async {
            self.catch_up(&listener, &mut connections, &mut tasks).await;
            self.accept_connections(&listener, &mut tasks).await
        };
        let drain_timeout = tokio::select! {
            drain_timeout = stop => drain_timeout,
            drain_timeout = serve => drain_timeout,
        };
        self.on_stop.set(()).log_error("stop the ingress's connections");
        let drain = async {
            while let Some(result) = tasks.join_next().await {
                let stream = result.log_error("drain an ingress connection").flatten();
                connections.extend(stream.and_then(|stream| stream.into_std().log_error("detach a connection")));
            }
        };
        let is_drained = timeout(drain_timeout, drain).await.log_error("drain the ingress").is_some();
        StoppedServer { listener, idle_connections: connections, is_drained }
    }

    /// Starts serving `connections` and the listener's backlog. If it is cancelled, no connection is closed.
    async fn catch_up(
        self: &Arc<Self>,
        listener: &TcpListener,
        connections: &mut Vec<std::net::TcpStream>,
        tasks: &mut ConnectionTasks,
    ) {
        // Unlike Tokio's, this `accept` reports an empty backlog.
        let accept_queued = || Some(SockRef::from(listener).accept().ok()?.0.into());
        loop {
            let permit = timeout(CATCH_UP_TIMEOUT, self.catch_up_permits.clone().acquire_owned()).await;
            let Some(stream) = connections.pop().or_else(accept_queued) else { return };
            let register_stream = || {
                stream.set_nonblocking(true)?;
                io::Result::Ok((stream.peek(&mut [0]).is_ok(), TcpStream::from_std(stream)?))
            };
            if let Some((has_request, stream)) = register_stream().log_error("register an ingress connection") {
                let permit = permit.ok().and_then(Result::ok).filter(|_| has_request);
                tasks.spawn(self.clone().handle_connection(stream, permit));
            }
        }
    }

    async fn accept_connections(self: &Arc<Self>, listener: &TcpListener, tasks: &mut ConnectionTasks) -> ! {
        loop {
            if let Some((stream, _)) = listener.accept().await.log_error("accept an ingress connection") {
                while tasks.try_join_next().is_some() {}
                tasks.spawn(self.clone().handle_connection(stream, None));
                // In a burst, this lets each connection authenticate before later ones can evict it.
                tokio::task::yield_now().await;
            } else {
                // The probable cause is that the process has no free file descriptors.
                self.unauthenticated.evict_oldest();
                tokio::time::sleep(ACCEPT_RETRY_DELAY).await;
            }
        }
    }

    async fn handle_connection(
        self: Arc<Self>,
        stream: TcpStream,
        catch_up_permit: Option<OwnedSemaphorePermit>,
    ) -> Option<TcpStream> {
        let on_eviction = Arc::new(Notify::new());
        let slot = Mutex::new(Some(self.unauthenticated.acquire_slot(&on_eviction)));
        let is_authenticated = AtomicBool::new(false);
        // Each request and each part of a long body acquires a new slot, so the least recently active is evicted first.
        let renew_slot = |has_authenticated: bool| {
            let was_authenticated = is_authenticated.fetch_or(has_authenticated, Ordering::Relaxed);
            let limiter =
                if was_authenticated || has_authenticated { &self.authenticated } else { &self.unauthenticated };
            let mut slot = slot.lock();
            slot.take();
            *slot = Some(limiter.acquire_slot(&on_eviction));
        };
        tokio::select! {
            stream = self.serve_http(stream, &renew_slot, catch_up_permit) => stream,
            () = on_eviction.notified() => None,
        }
    }

    /// Holds `catch_up_permit` until the first response. Returns `stream` if it is idle when the server stops.
    async fn serve_http(
        &self,
        mut stream: TcpStream,
        renew_slot: &(dyn Fn(bool) + Sync),
        catch_up_permit: Option<OwnedSemaphorePermit>,
    ) -> Option<TcpStream> {
        let (is_idle, catch_up_permit) = (&AtomicBool::new(true), &Mutex::new(catch_up_permit));
        let service = hyper::service::service_fn(|request: http::Request<Incoming>| {
            is_idle.store(false, Ordering::Relaxed);
            let (permit, (head, body)) = (catch_up_permit.lock().take(), request.into_parts());
            Box::pin(async move {
                let mut response = self.get_handler().handle_request(head, SocketTransport { body, renew_slot }).await;
                drop(permit);
                if self.on_stop.initialized() {
                    response.headers_mut().insert(CONNECTION, HeaderValue::from_static("close"));
                }
                is_idle.store(!response.headers().contains_key(CONNECTION), Ordering::Relaxed);
                Ok::<_, !>(response)
            })
        });
        stream.set_nodelay(true).log_error("set TCP_NODELAY");
        let mut partial_head = Bytes::new();
        let result = loop {
            let (reader, writer) = stream.split();
            let transport = io::join(std::io::Cursor::new(partial_head).chain(reader), writer);
            let mut connection = http1::Builder::new()
                .timer(TokioTimer::new())
                .header_read_timeout(HEAD_TIMEOUT)
                .max_buf_size(MAX_BUFFER_BYTES)
                // An event is accepted even if its sender closes the connection before the response.
                .half_close(true)
                .serve_connection(TokioIo::new(transport), service);
            tokio::select! {
                biased;
                result = &mut connection => break result,
                _ = self.on_stop.wait() => {}
            }
            if is_idle.load(Ordering::Relaxed) {
                // This flushes the last response.
                Pin::new(&mut connection).graceful_shutdown();
                if let Err(error) = poll_fn(|context| connection.poll_without_shutdown(context)).await {
                    break Err(error);
                }
            }
            if !is_idle.swap(false, Ordering::Relaxed) {
                break connection.await;
            }
            partial_head = connection.into_parts().read_buf;
            if partial_head.is_empty() {
                return Some(stream);
            }
        };
        result.as_ref().log_error("serve an ingress connection");
        if result.as_ref().is_err_and(hyper::Error::is_parse) {
            self.get_handler().reporter.report_rejection(UNKNOWN_SOURCE, &RequestError::MalformedHttp);
        }
        // Closing with unread bytes resets the connection, and a sender that is still writing would lose the response.
        if !result.is_err_and(|error| error.is_timeout()) {
            let _drained = timeout(LINGER_TIMEOUT, io::copy(&mut stream, &mut io::sink())).await;
        }
        None
    }
}

struct SocketTransport<'a> {
    body: Incoming,
    /// Takes whether the request has just been authenticated.
    renew_slot: &'a (dyn Fn(bool) + Sync),
}

impl Transport for SocketTransport<'_> {
    async fn read_chunk(&mut self) -> Result<Option<Bytes>, RequestError> {
        let frame = self.body.frame().await.transpose().map_err(|_| RequestError::IncompleteBody)?;
        if frame.is_some() && !self.body.is_end_stream() {
            (self.renew_slot)(false);
        }
        Ok(frame.map(|frame| frame.into_data().unwrap_or_default()))
    }

    fn mark_authenticated(&self) {
        (self.renew_slot)(true);
    }
}
