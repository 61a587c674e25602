//! The URL paths that the ingress serves.

pub(crate) use crate::text::secrets::CALLBACK_PATH;

/// A signed source posts to `<EVENTS_PATH>/<source name>`.
pub(crate) const EVENTS_PATH: &str = "/api/relay/events";

#[derive(Clone, Copy)]
pub(super) enum Route<'a> {
    Bearer,
    Signed(&'a str),
    Callback(&'a str),
}

pub(super) fn parse_route(path: &str) -> Option<Route<'_>> {
    match path.trim_end_matches('/') {
        EVENTS_PATH => Some(Route::Bearer),
        path => match path.rsplit_once('/')? {
            (EVENTS_PATH, source) => Some(Route::Signed(source)),
            (CALLBACK_PATH, token) => Some(Route::Callback(token)),
            _ => None,
        },
    }
}

pub(crate) fn format_callback_url(base_url: Option<&str>, token: Option<String>) -> Option<String> {
    Some(format!("{}{CALLBACK_PATH}/{}", base_url?, token?))
}
