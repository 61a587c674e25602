//! A cancellable HTTP request through the host's `fetch`.

use std::mem::DropGuard;

use super::calls::Network;
use super::error::HostError;
use super::rpc::Host;
use super::types::{FetchError, FetchRequest, FetchResponse};
use crate::common::id::generate_id;

/// Dropping the future aborts the request.
pub(crate) async fn fetch_url(
    host: &Host,
    request: FetchRequest,
) -> Result<Result<FetchResponse, FetchError>, HostError> {
    let id = DropGuard::new(generate_id(), |id| drop(host.abort_fetch(id)));
    let result = host.fetch(id.clone(), request).await;
    DropGuard::dismiss(id);
    result
}
