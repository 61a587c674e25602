//! Reads the body of a request to the host's web server, in chunks that do not stall the host's event loop.

use base64::prelude::{BASE64_STANDARD, Engine};
use http::HeaderMap;
use hyper::body::Bytes;

use super::body::Transport;
use super::headers::get_content_length;
use super::response::RequestError;
use crate::host::{Host, RequestHandle, Web};

pub(super) struct HostTransport<'a> {
    host: &'a Host,
    handle: RequestHandle,
    /// From Content-Length. It saves the call that would find the end of the body.
    remaining_bytes: Option<usize>,
}

impl<'a> HostTransport<'a> {
    pub(super) fn new(host: &'a Host, handle: RequestHandle, headers: &HeaderMap) -> Self {
        Self { host, handle, remaining_bytes: get_content_length(headers) }
    }
}

impl Transport for HostTransport<'_> {
    async fn read_chunk(&mut self) -> Result<Option<Bytes>, RequestError> {
        if self.remaining_bytes == Some(0) {
            return Ok(None);
        }
        let base64 = self.host.read_body_chunk(self.handle).await.map_err(|_| RequestError::IncompleteBody)?;
        let Some(base64) = base64 else { return Ok(None) };
        let chunk = BASE64_STANDARD.decode(base64).map_err(|_| RequestError::IncompleteBody)?;
        self.remaining_bytes = self.remaining_bytes.map(|byte_count| byte_count.saturating_sub(chunk.len()));
        Ok(Some(chunk.into()))
    }
}
