//! Connects one [`RequestHandler`] to the host's web server and to the dedicated server, and publishes their URLs.

use std::net::{Ipv4Addr, SocketAddr};
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use futures_util::future::OptionFuture;
use parking_lot::Mutex;
use serde_json::json;
use tokio::sync::{RwLock, watch};
use tokio::time::{Instant, sleep, timeout};

use super::handler::RequestHandler;
use super::host_transport::HostTransport;
use super::listener::DedicatedListener;
use super::listener_lock::{ListenerLocks, is_address_locked};
use super::route::parse_route;
use super::token::{BearerToken, load_token, restore_token_file};
use crate::common::error::UserError;
use crate::common::listener::ListenerSockets;
use crate::common::task::run_blocking;
use crate::common::time::UnixMillis;
use crate::events::config::EventsConfig;
use crate::events::gap::listener::{Listener, ListenerKind, ListenerSet, StopCause};
use crate::events::gap::tracker::GapTracker;
use crate::events::intake::Intake;
use crate::events::rejection::{Rejection, RejectionCause, UNKNOWN_SOURCE};
use crate::host::{Console, Host, HttpRequest, HttpResponse, Lifecycle, Profile};
use crate::text::secrets::register_secret;

const BIND_RETRY_INTERVAL: Duration = Duration::from_secs(2);
/// The host's web server accepts requests shortly before the host is ready.
const ENDPOINT_TIMEOUT: Duration = Duration::from_secs(20);
/// Within the engine's time limit for a shutdown.
const STOP_DRAIN_TIMEOUT: Duration = Duration::from_secs(1);
/// New requests wait for this and for the boot, and GitHub waits ten seconds.
const RESTART_DRAIN_TIMEOUT: Duration = Duration::from_secs(5);
const RESTART_RETRY_AFTER_S: u64 = 5;
/// A host that restarts keeps its port, but releases its lock until it has booted.
const LOCK_GRACE_PERIOD: Duration = Duration::from_secs(30);
/// A config edit removes the row's routes from the web server and adds them again, normally in one tick.
const MAX_RELOAD_DURATION: Duration = Duration::from_millis(500);

pub(crate) struct Endpoint {
    handler: Arc<RequestHandler>,
    /// The base of callback URLs, or the reason why there is none.
    pub base_url: Result<String, String>,
    /// The base URL for clients on this machine.
    pub local_url: Option<String>,
    /// Why `ingressListen` is not served, if it is set or the host has no web server.
    pub listen_error: Option<String>,
    pub has_listen_address: bool,
    /// `None` if the token is configured.
    pub token_file: Option<PathBuf>,
}

pub(crate) struct EndpointManager {
    host: Host,
    profile: Profile,
    intake: Arc<dyn Intake>,
    gaps: Arc<GapTracker>,
    endpoint: watch::Sender<Option<Arc<Endpoint>>>,
    /// After it, the files in the state directory may be missing.
    store_recovery: watch::Receiver<()>,
    state: tokio::sync::Mutex<ListenerState>,
    inherited_sockets: Mutex<Option<ListenerSockets>>,
    /// Set while the host stops or restarts.
    is_suspended: watch::Sender<bool>,
    /// Each request from the web server holds it for reading.
    host_requests: RwLock<()>,
    routes_removed_at: Mutex<Option<UnixMillis>>,
}

#[derive(Default)]
struct ListenerState {
    listener: Option<DedicatedListener>,
    locks: ListenerLocks,
    /// When another host last had the lock of `ingressListen`.
    foreign_lock_seen_at: Option<Instant>,
}

impl EndpointManager {
    pub(crate) fn new(
        host: Host,
        profile: Profile,
        intake: Arc<dyn Intake>,
        gaps: Arc<GapTracker>,
        store_recovery: watch::Receiver<()>,
    ) -> Self {
        let (endpoint, state, inherited_sockets, is_suspended, host_requests, routes_removed_at) = Default::default();
        Self {
            host,
            profile,
            intake,
            gaps,
            endpoint,
            store_recovery,
            state,
            inherited_sockets,
            is_suspended,
            host_requests,
            routes_removed_at,
        }
    }

    pub(crate) fn subscribe(&self) -> watch::Receiver<Option<Arc<Endpoint>>> {
        self.endpoint.subscribe()
    }

    pub(crate) async fn wait_for_endpoint(&self) -> Result<Arc<Endpoint>, String> {
        let mut receiver = self.subscribe();
        let endpoint = timeout(ENDPOINT_TIMEOUT, receiver.wait_for(Option::is_some)).await;
        endpoint.ok().and_then(|endpoint| endpoint.ok()?.clone()).ok_or_else(|| "The ingress is not running.".into())
    }

    /// Handles a request that the host's web server received.
    pub(crate) async fn handle_host_request(&self, request: HttpRequest) -> Result<HttpResponse, UserError> {
        let endpoint = self.wait_for_endpoint().await.ok().filter(|_| !*self.is_suspended.borrow());
        let (Some(endpoint), Ok(_in_flight)) = (endpoint, self.host_requests.try_read()) else {
            self.record_unavailable(&request.url);
            return Ok(build_unavailable_response());
        };
        let head = http::Request::builder().method(request.method.as_str()).uri(&request.url);
        let head = request.headers.iter().fold(head, |head, (name, value)| head.header(name, value.as_bytes()));
        let (head, ()) = head.body(()).map_err(|error| UserError(error.to_string()))?.into_parts();
        let transport = HostTransport::new(&self.host, request.handle, &head.headers);
        let (head, body) = endpoint.handler.handle_request(head, transport).await.into_parts();
        if head.status.is_success() {
            self.gaps.record_web_request();
        }
        let headers =
            head.headers.iter().filter_map(|(name, value)| Some((name.to_string(), value.to_str().ok()?.into())));
        Ok(HttpResponse { status: head.status.as_u16(), headers: headers.collect(), body })
    }

    fn record_unavailable(&self, url: &str) {
        let route = url.split('?').next().and_then(parse_route);
        let source =
            self.endpoint.borrow().as_ref().map_or(UNKNOWN_SOURCE, |endpoint| endpoint.handler.get_source_name(route));
        let message = "The host was starting or stopping.".into();
        self.intake.record_rejection(Rejection {
            source: source.into(),
            cause: RejectionCause::HostUnavailable,
            message,
        });
    }

    /// The row has stopped, so the web server no longer has its routes. `ingressListen` is still served.
    pub(crate) fn record_route_removal(&self) {
        self.routes_removed_at.lock().get_or_insert_with(UnixMillis::now);
    }

    /// Finishes the requests in flight and starts no others. Returns the sockets of `ingressListen`, if it was served.
    pub(crate) async fn suspend_serving(&self, cause: StopCause) -> Option<ListenerSockets> {
        if self.is_suspended.send_replace(true) {
            return None;
        }
        let drain_timeout = if cause == StopCause::Restarted { RESTART_DRAIN_TIMEOUT } else { STOP_DRAIN_TIMEOUT };
        let listener = self.state.lock().await.listener.take();
        self.gaps.record_stop(None, cause, UnixMillis::now());
        let (sockets, _drained, ()) = tokio::join!(
            OptionFuture::from(listener.map(|listener| listener.stop_serving(drain_timeout))),
            timeout(drain_timeout, self.host_requests.write()),
            self.gaps.flush_changes(),
        );
        sockets.flatten()
    }

    /// Serves `sockets` if their address is the configured one, and otherwise closes them.
    pub(crate) fn resume_serving(&self, sockets: Option<ListenerSockets>) {
        *self.inherited_sockets.lock() = sockets;
        self.is_suspended.send_replace(false);
    }

    /// Serves `config`, or nothing if it is `None`, until the next call. Drop the future before that call.
    pub(crate) async fn run_endpoint(&self, config: Option<Arc<EventsConfig>>) -> ! {
        let removed_at = self.routes_removed_at.lock().take();
        if let Some(time) = removed_at.filter(|time| UnixMillis::now().duration_since(*time) > MAX_RELOAD_DURATION) {
            self.gaps.record_stop(Some(ListenerKind::Web), StopCause::Unloaded, time);
        }
        match config {
            Some(config) => {
                let token = load_token(&self.host, &self.profile, &config.ingress_token).await;
                register_secret(&token.value, "ingress token");
                let restore_file = restore_token_file(token.clone(), self.store_recovery.clone());
                tokio::join!(self.open_endpoint(&config, token), restore_file);
            }
            None => self.close_endpoint().await,
        }
        std::future::pending().await
    }

    async fn close_endpoint(&self) {
        self.endpoint.send_replace(None);
        self.inherited_sockets.lock().take();
        let mut state = self.state.lock().await;
        let listener = std::mem::take(&mut *state).listener;
        self.gaps.record_stop(None, StopCause::Unloaded, UnixMillis::now());
        self.gaps.record_listeners(ListenerSet::default());
        OptionFuture::from(listener.map(|listener| listener.stop_serving(STOP_DRAIN_TIMEOUT))).await;
    }

    /// Updates the listener whenever that may have a new result. It never returns.
    async fn open_endpoint(&self, config: &EventsConfig, token: BearerToken) {
        let token_file = token.file.clone();
        let handler = Arc::new(RequestHandler::new(config, token, self.intake.clone()));
        let web_url = self.host.get_launch_info().await.ok().and_then(|launch| Some(launch.listener?.origin));
        let publish_endpoint = |listener_url: Result<String, String>| {
            let public_url = config.public_url.as_ref().map(|url| url.trim_end_matches('/').to_owned());
            let listen_error =
                listener_url.clone().err().filter(|_| web_url.is_none() || config.ingress_listen.is_some());
            let local_url = listener_url.or_else(|cause| web_url.clone().ok_or(cause));
            let base_url = local_url.clone().map(|url| public_url.unwrap_or(url));
            let (handler, local_url, token_file) = (handler.clone(), local_url.ok(), token_file.clone());
            let has_listen_address = config.ingress_listen.is_some();
            let endpoint = Endpoint { handler, base_url, local_url, listen_error, has_listen_address, token_file };
            self.endpoint.send_replace(Some(Arc::new(endpoint)));
        };
        let (mut suspension, mut store_recovery) = (self.is_suspended.subscribe(), self.store_recovery.clone());
        let mut published = None;
        loop {
            let (mut state, mut needs_retry) = (self.state.lock().await, false);
            if !*suspension.borrow_and_update() {
                let url = self.update_listener(&mut state, config, &handler).await;
                let listeners = list_listeners(&state, config, web_url.as_deref(), url.is_ok());
                let addresses = listeners.served.iter().map(|listener| listener.address.clone()).collect();
                needs_retry = !state.locks.replace_locks(&self.profile.get_state_directory(), addresses).await;
                needs_retry |= listeners.unbound_address.is_some();
                self.gaps.record_listeners(listeners);
                if published.replace(url.clone()).as_ref() != Some(&url) {
                    let bind_error = url.as_ref().err().filter(|_| config.ingress_listen.is_some());
                    bind_error.inspect(|cause| _ = self.host.warn((*cause).clone()));
                    publish_endpoint(url);
                }
            }
            drop(state);
            tokio::select! {
                _ = suspension.changed() => {}
                Ok(()) = store_recovery.changed() => self.state.lock().await.locks = ListenerLocks::default(),
                () = sleep(BIND_RETRY_INTERVAL), if needs_retry => {}
            }
        }
    }

    /// Returns the URL of `ingressListen` if a host of this profile serves it, or else the cause.
    async fn update_listener(
        &self,
        state: &mut ListenerState,
        config: &EventsConfig,
        handler: &Arc<RequestHandler>,
    ) -> Result<String, String> {
        let (address, concurrency) = (config.ingress_listen.as_ref(), config.global_concurrent_events);
        if let Some(listener) = state.listener.take_if(|listener| Some(&listener.address) != address) {
            listener.stop_serving(STOP_DRAIN_TIMEOUT).await;
        }
        let inherited = self.inherited_sockets.lock().take();
        let address = address.ok_or("This host has no web server; set `ingressListen` on the row dsh-watch-events.")?;
        let opened = match state.listener.take() {
            Some(listener) => Ok(listener),
            None => DedicatedListener::open(address, inherited, handler.clone(), concurrency).await,
        };
        let error = match opened {
            Ok(listener) => {
                listener.server.replace_handler(handler.clone(), concurrency);
                return Ok(format_local_url(&state.listener.insert(listener).local_address.to_string()));
            }
            Err(error) => error,
        };
        let (directory, lock_address) = (self.profile.get_state_directory(), address.clone());
        if run_blocking(move || Ok(is_address_locked(&directory, &lock_address))).await == Ok(true) {
            state.foreign_lock_seen_at = Some(Instant::now());
        }
        // Another host of this profile serves the address, from the same store.
        let is_served = state.foreign_lock_seen_at.is_some_and(|time| time.elapsed() < LOCK_GRACE_PERIOD);
        let cause = format!("Cannot bind `ingressListen` {address} ({error}); free or change it.");
        is_served.then(|| format_local_url(address)).ok_or(cause)
    }
}

/// `has_dedicated_url`: callback URLs name `ingressListen`, and not the web server.
fn list_listeners(
    state: &ListenerState,
    config: &EventsConfig,
    web_url: Option<&str>,
    has_dedicated_url: bool,
) -> ListenerSet {
    let dedicated = state.listener.as_ref().map(|listener| {
        let is_ephemeral = listener.address.rsplit_once(':').is_some_and(|(_, port)| port.parse() == Ok(0_u16));
        let (kind, address) = if is_ephemeral {
            (ListenerKind::Ephemeral, listener.local_address.to_string())
        } else {
            (ListenerKind::Dedicated, listener.address.clone())
        };
        Listener { address, kind, is_advertised: true, is_continuous: listener.is_continuous }
    });
    let web = web_url.and_then(|url| url.split_once("://")).map(|(_, address)| Listener {
        address: address.into(),
        kind: ListenerKind::Web,
        is_advertised: !has_dedicated_url,
        is_continuous: false,
    });
    let unbound_address = config.ingress_listen.clone().filter(|_| dedicated.is_none());
    ListenerSet { served: dedicated.into_iter().chain(web).collect(), unbound_address }
}

fn build_unavailable_response() -> HttpResponse {
    let message = format!("The host is starting or stopping; send the event again in {RESTART_RETRY_AFTER_S} s.");
    let headers = [("content-type", "application/json".into()), ("retry-after", RESTART_RETRY_AFTER_S.to_string())];
    HttpResponse {
        status: http::StatusCode::SERVICE_UNAVAILABLE.as_u16(),
        headers: headers.into_iter().map(|(name, value)| (name.into(), value)).collect(),
        body: json!({"error": "temporarily_unavailable", "message": message}).to_string() + "\n",
    }
}

/// Replaces an unspecified IP address in `address` with the loopback address.
fn format_local_url(address: &str) -> String {
    match address.parse::<SocketAddr>() {
        Ok(any) if any.ip().is_unspecified() => format!("http://{}:{}", Ipv4Addr::LOCALHOST, any.port()),
        _ => format!("http://{address}"),
    }
}
