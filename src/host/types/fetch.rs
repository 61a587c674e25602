//! An outbound HTTP request.

use std::collections::BTreeMap;

use base64::prelude::{BASE64_STANDARD, Engine};
use serde::{Deserialize, Serialize};
use ts_rs::TS;

use crate::host::error::HostError;

/// It has no `Debug`, because its headers may hold a secret.
#[derive(Serialize, TS)]
#[serde(rename_all = "camelCase")]
pub(crate) struct FetchRequest {
    pub method: String,
    pub url: String,
    pub headers: Vec<(String, String)>,
    pub body: Option<String>,
    pub redirect: RedirectMode,
    /// Until the response's headers.
    pub timeout_ms: u64,
    /// From the headers to the end of the body.
    pub body_timeout_ms: u64,
    /// After decompression.
    pub max_body_bytes: usize,
}

#[derive(Clone, Copy, Debug, Serialize, TS)]
#[serde(rename_all = "lowercase")]
pub(crate) enum RedirectMode {
    #[expect(dead_code, reason = "a probe must authorize each redirect")]
    Follow,
    /// A redirect is returned as the response.
    Manual,
}

#[derive(Deserialize, TS)]
#[serde(rename_all = "camelCase")]
pub(crate) struct FetchResponse {
    pub status: u16,
    /// The names are in lower case.
    headers: BTreeMap<String, String>,
    /// In base64.
    body: String,
    pub body_end: BodyEnd,
}

impl FetchResponse {
    /// `name` must be in lower case.
    pub(crate) fn get_header(&self, name: &str) -> Option<&str> {
        self.headers.get(name).map(String::as_str)
    }

    pub(crate) fn get_encoded_body_size(&self) -> usize {
        self.body.len()
    }

    pub(crate) fn decode_body(&self) -> Result<Vec<u8>, HostError> {
        BASE64_STANDARD.decode(&self.body).map_err(|error| HostError::InvalidResponse(error.to_string()))
    }
}

/// Why no more of a body was read.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, TS)]
#[serde(rename_all = "camelCase")]
pub(crate) enum BodyEnd {
    Complete,
    SizeLimit,
    Timeout,
    Interrupted,
}

/// Why a request has no response.
#[derive(Clone, Debug, PartialEq, Eq, Deserialize, TS)]
#[serde(tag = "kind", rename_all = "camelCase")]
pub(crate) enum FetchError {
    Timeout,
    /// The Fetch standard forbids the port, such as 6000.
    BlockedPort,
    /// The innermost cause. `code` is Node's, such as `ENOTFOUND` or `CERT_HAS_EXPIRED`.
    Network {
        code: Option<String>,
        message: String,
    },
}

impl FetchError {
    pub(crate) fn is_connection_refused(&self) -> bool {
        matches!(self, Self::Network { code: Some(code), .. } if code == "ECONNREFUSED")
    }
}
