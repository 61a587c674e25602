//! The values of one request that a template can read.

use std::borrow::Cow;

use base64::prelude::{BASE64_STANDARD, Engine};
use http::HeaderMap;

use crate::events::ingress::headers::get_bearer_token;
use crate::json::{Document, Node, Path};

#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) enum Location {
    Header(String),
    Query(String),
    /// A path into the body.
    Body(String),
    /// A path into the subject.
    Subject(String),
    /// The value of a `name=value` entry in the signature.
    SignatureField(String),
    Bearer,
    /// The password of basic authentication, and then `user:password`.
    Basic,
    Timestamp,
    RawBody,
    Secret,
}

/// The members of an object, parsed once for several lookups.
#[derive(Default)]
pub(super) struct Members<'a>(Vec<(Cow<'a, str>, Node<'a>)>);

impl<'a> Members<'a> {
    /// Empty if `node` is not an object.
    pub(super) fn new(node: Node<'a>) -> Self {
        Self(node.iter_members().map(|(key, value)| (key.to_text(), value)).collect())
    }

    /// As in JavaScript, the last of two equal keys takes precedence.
    pub(super) fn select_nodes(&self, path: &str) -> Vec<Node<'a>> {
        let mut nodes = Vec::new();
        for path in Path::iter_readings(path) {
            for (key, value) in self.0.iter().rev() {
                if let Some(rest) = path.strip_key(key).filter(|_| nodes.is_empty()) {
                    rest.select_nodes(*value, &mut nodes);
                }
            }
        }
        nodes
    }
}

pub(super) struct RequestView<'a> {
    pub headers: &'a HeaderMap,
    pub query: &'a str,
    pub body: Members<'a>,
    pub subject: Members<'a>,
    pub signature: Option<String>,
    pub timestamp: Option<String>,
}

impl<'a> RequestView<'a> {
    pub(super) fn new(headers: &'a HeaderMap, query: &'a str, body: Option<&'a Document>) -> Self {
        let body = body.map_or_default(|body| Members::new(body.root()));
        Self { headers, query, body, subject: Members::default(), signature: None, timestamp: None }
    }

    /// The first `max_count` distinct values at `location`, trimmed. A blank string, `null` and `false` are not values.
    /// An array or an object is one only with `include_containers`.
    pub(super) fn list_values(&self, location: &Location, max_count: usize, include_containers: bool) -> Vec<String> {
        let mut values = Vec::new();
        let mut add_value = |value: &str| {
            let value = value.trim();
            if values.len() < max_count && !value.is_empty() && !values.iter().any(|other| other == value) {
                values.push(value.to_owned());
            }
        };
        let mut add_node = |node: Node<'_>| match node.as_str() {
            "null" | "false" | "{}" => {}
            // A number keeps every digit, so that distinct ids stay distinct.
            _ if node.is_scalar() => add_value(&node.to_text()),
            text if include_containers => add_value(text),
            _ => {}
        };
        match location {
            Location::Body(path) | Location::Subject(path) => {
                let members = if matches!(location, Location::Body(_)) { &self.body } else { &self.subject };
                for node in members.select_nodes(path) {
                    if include_containers { node.visit_leaves(&mut add_node) } else { add_node(node) }
                }
            }
            Location::Header(name) => {
                let texts = self.headers.get_all(name).iter().filter_map(|value| str::from_utf8(value.as_bytes()).ok());
                texts.for_each(add_value);
            }
            Location::Query(name) => {
                let parameters = form_urlencoded::parse(self.query.as_bytes());
                parameters.filter(|(key, _)| key == name).for_each(|(_, value)| add_value(&value));
            }
            Location::SignatureField(name) => {
                let entries = self.signature.iter().flat_map(|signature| signature.split([',', ';', ' ']));
                entries.filter_map(|entry| entry.strip_prefix(name.as_str())?.strip_prefix('=')).for_each(add_value);
            }
            Location::Bearer => {
                get_bearer_token(self.headers)
                    .and_then(|token| str::from_utf8(token).ok())
                    .into_iter()
                    .for_each(add_value);
            }
            Location::Basic => {
                if let Some(credentials) = self.decode_basic_credentials() {
                    add_value(credentials.split_once(':').map_or("", |(_, password)| password));
                    add_value(&credentials);
                }
            }
            Location::Timestamp => self.timestamp.iter().for_each(|timestamp| add_value(timestamp)),
            Location::RawBody | Location::Secret => {}
        }
        values
    }

    fn decode_basic_credentials(&self) -> Option<String> {
        let (scheme, encoded) = self.headers.get(http::header::AUTHORIZATION)?.to_str().ok()?.split_once(' ')?;
        scheme.eq_ignore_ascii_case("basic").then_some(())?;
        String::from_utf8(BASE64_STANDARD.decode(encoded.trim()).ok()?).ok()
    }
}
