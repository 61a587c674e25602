//! A request to one of the plugin's routes on the host's web server.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use ts_rs::TS;

/// A request that awaits its response.
#[derive(Clone, Copy, Debug, Serialize, Deserialize, TS)]
pub(crate) struct RequestHandle(u32);

#[derive(Debug, Deserialize, TS)]
pub(crate) struct HttpRequest {
    pub handle: RequestHandle,
    pub method: String,
    pub url: String,
    pub headers: Vec<(String, String)>,
}

#[derive(Debug, Serialize, TS)]
pub(crate) struct HttpResponse {
    pub status: u16,
    pub headers: BTreeMap<String, String>,
    pub body: String,
}

/// A request from the web UI, which the host has authenticated.
#[derive(Debug, Deserialize, TS)]
pub(crate) struct PageRequest {
    pub path: String,
    pub query: String,
    pub body: String,
}

#[derive(Debug, Serialize, TS)]
pub(crate) struct PageResponse {
    pub status: u16,
    pub headers: BTreeMap<&'static str, &'static str>,
    pub body: String,
    #[ts(type = "'utf8' | 'base64'")]
    pub encoding: &'static str,
}
