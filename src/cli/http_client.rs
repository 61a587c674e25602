//! One request to a host's ingress on this machine.

use std::error::Error;
use std::time::Duration;

use http::Method;
use http::header::{AUTHORIZATION, CONTENT_TYPE, HOST};
use http_body_util::{BodyExt, Limited};
use hyper_util::rt::TokioIo;
use serde_json::Value;
use url::{Position, Url};

use crate::common::error::UserError;
use crate::control::host_record::IngressRecord;
use crate::events::ingress::EVENTS_PATH;
use crate::events::{TOKEN_VARIABLE, read_token};

const REQUEST_TIMEOUT: Duration = Duration::from_secs(30);
const MAX_RESPONSE_BYTES: usize = 16 << 20;

/// Prefers the host's token file, because the environment variable may belong to another profile.
pub(super) fn read_ingress_token(ingress: &IngressRecord) -> Result<Option<String>, UserError> {
    let Some(path) = &ingress.token_file else {
        return Ok(std::env::var(TOKEN_VARIABLE).ok().map(|token| token.trim().into()));
    };
    read_token(path).map(Some).map_err(|error| UserError(format!("{} cannot be read: {error}.", path.display())))
}

/// Returns the status and the response.
pub(super) fn post_event(base: &str, token: Option<&str>, body: String) -> Result<(u16, Value), UserError> {
    send_request(Method::POST, base, token, body)
}

/// Needs no token, and is not counted as a refused request. Returns the status.
pub(super) fn probe_ingress(base: &str) -> Result<u16, UserError> {
    Ok(send_request(Method::OPTIONS, base, None, String::new())?.0)
}

fn send_request(method: Method, base: &str, token: Option<&str>, body: String) -> Result<(u16, Value), UserError> {
    let exchange = async {
        let url = Url::parse(base)?;
        if url.scheme() != "http" {
            return Err("only http is supported; set `ingressListen` to a loopback address".into());
        }
        let stream = tokio::net::TcpStream::connect(&*url.socket_addrs(|| None)?).await?;
        let (mut sender, connection) = hyper::client::conn::http1::handshake(TokioIo::new(stream)).await?;
        tokio::spawn(connection);
        let request = http::Request::builder()
            .method(method)
            .uri(EVENTS_PATH)
            .header(HOST, &url[Position::BeforeHost..Position::AfterPort])
            .header(CONTENT_TYPE, "application/json");
        let request =
            token.iter().fold(request, |request, token| request.header(AUTHORIZATION, format!("Bearer {token}")));
        let (head, response) = sender.send_request(request.body(body)?).await?.into_parts();
        let response = Limited::new(response, MAX_RESPONSE_BYTES).collect().await?.to_bytes();
        Ok::<_, Box<dyn Error + Send + Sync>>((
            head.status.as_u16(),
            serde_json::from_slice(&response).unwrap_or_default(),
        ))
    };
    let run_exchange = || {
        tokio::runtime::Builder::new_current_thread()
            .enable_all()
            .build()?
            .block_on(async { tokio::time::timeout(REQUEST_TIMEOUT, exchange).await? })
    };
    run_exchange().map_err(|error| UserError(format!("The host did not respond at {base}: {error}.")))
}
