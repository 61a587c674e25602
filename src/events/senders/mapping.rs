//! Converts the documents of an authenticated request to events.

use std::cell::LazyCell;
use std::time::Duration;

use http::HeaderMap;
use sha2::{Digest, Sha256};

use super::error::SenderError;
use super::request::{Location, Members, RequestView};
use super::template::Template;
use crate::common::error::UserError;
use crate::common::time::UnixMillis;
use crate::events::event::{IncomingEvent, MAX_NAME_BYTES, ResendRule};
use crate::events::source_config::SenderDescription;
use crate::json::Document;

const DEFAULT_TYPE: &str = "[{body.type}]";
const REDACTED_VALUE: &str = "\"[token masked by dsh-watch]\"";

pub(super) struct EventMapper {
    source: String,
    redacted_paths: Vec<String>,
    subject_paths: Vec<Template>,
    ping: Option<Template>,
    event_type: Template,
    id: Option<Template>,
    group: Option<Template>,
    resend_window: Duration,
    summary: Option<Template>,
}

impl EventMapper {
    /// A path into the body that `token` reads is always redacted.
    pub(super) fn new(
        source: &str,
        description: &SenderDescription,
        token: Option<&Template>,
    ) -> Result<Self, UserError> {
        let (get_key, extra) = (|field: &str| format!("sources.{source}.{field}"), &["subject.<path>"]);
        let token_paths = token.into_iter().flat_map(Template::iter_locations).filter_map(|location| match location {
            Location::Body(path) => Some(path.clone()),
            _ => None,
        });
        let subject_paths =
            description.subject.iter().flatten().map(|path| Template::parse(&get_key("subject"), path, &[]));
        let summary = description.summary.as_ref().map(|text| Template::parse(&get_key("summary"), text, extra));
        Ok(Self {
            source: source.into(),
            redacted_paths: description.redact.iter().flatten().cloned().chain(token_paths).collect(),
            subject_paths: subject_paths.collect::<Result<_, _>>()?,
            ping: Template::parse_variable(&get_key("ping"), &description.ping, extra)?,
            event_type: Template::parse(
                &get_key("type"),
                description.event_type.as_deref().unwrap_or(DEFAULT_TYPE),
                extra,
            )?,
            id: Template::parse_variable(&get_key("id"), &description.id, extra)?,
            group: Template::parse_variable(&get_key("group"), &description.group, extra)?,
            resend_window: Duration::from_secs(description.resend_window_s.unwrap_or(0).into()),
            summary: summary.transpose()?,
        })
    }

    pub(super) fn convert_documents(
        &self,
        headers: &HeaderMap,
        query: &str,
        documents: Vec<Document>,
        now: UnixMillis,
    ) -> Result<Vec<IncomingEvent>, SenderError> {
        let documents = Vec::from_iter(documents.into_iter().map(|document| self.redact_document(document)));
        let request_id = LazyCell::new(|| self.render_id(&RequestView::new(headers, query, None)));
        let request_hash = (!self.resend_window.is_zero())
            .then(|| documents.iter().map(Document::as_str).fold(Sha256::new(), Sha256::chain_update));
        let convert_document = |(index, document): (usize, Document)| {
            let view = self.build_view(headers, query, &document);
            let is_ping = self.ping.as_ref().and_then(|ping| ping.render_value(&view)).is_some();
            let kind = if is_ping { format!("{}.ping", self.source) } else { self.render_type(&view)? };
            let summary = self.summary.as_ref().and_then(|summary| summary.render_summary(&view));
            let (mut source_event_id, mut fingerprint, mut resend_rule) = (None, None, ResendRule::SameId);
            if let Some(id) = self.render_id(&view) {
                // The events of a batch share an id that is in the head.
                let id = if index > 0 && request_id.as_ref() == Some(&id) { format!("{id}#{index}") } else { id };
                source_event_id = Some(if id.len() > MAX_NAME_BYTES { hex::encode(Sha256::digest(id)) } else { id });
            } else if let Some(hash) = request_hash.clone() {
                let group = self.group.as_ref().and_then(|group| group.render(&view)).unwrap_or_default();
                let hash = hash.chain_update(&kind).finalize();
                // The window has an end, so that a clock rollback does not prolong it.
                let window = now - self.resend_window..=now + self.resend_window;
                fingerprint = Some(format!("{}#{index}", hex::encode(&Sha256::digest(group)[..16])));
                resend_rule = ResendRule::Consecutive { digest: std::array::from_fn(|index| hash[index]), window };
            }
            let event = IncomingEvent::new(kind, self.source.clone(), document);
            Ok(IncomingEvent { source_event_id, fingerprint, resend_rule, summary, is_ping, ..event })
        };
        documents.into_iter().enumerate().map(convert_document).collect()
    }

    fn build_view<'a>(&self, headers: &'a HeaderMap, query: &'a str, document: &'a Document) -> RequestView<'a> {
        let mut view = RequestView::new(headers, query, Some(document));
        let mut nodes = self
            .subject_paths
            .iter()
            .filter_map(|path| view.body.select_nodes(&path.render(&view)?).into_iter().next());
        let subject = nodes.find(|node| !node.is_scalar() && !node.is_array());
        view.subject = subject.map_or_default(Members::new);
        view
    }

    fn render_type(&self, view: &RequestView) -> Result<String, SenderError> {
        let kind = match self.event_type.render(view).as_deref() {
            None => {
                let fix = format!("send it, or change `sources.{}.type`", self.source);
                let message = format!("The request lacks a value of its type, `{}`; {fix}.", self.event_type.text);
                return Err(SenderError::Invalid(message));
            }
            Some("") => self.source.clone(),
            Some(suffix) => format!("{}.{}", self.source, suffix.trim_prefix('.')),
        };
        if kind.len() > MAX_NAME_BYTES {
            return Err(SenderError::Invalid(format!("The event's type exceeds {MAX_NAME_BYTES} bytes; shorten it.")));
        }
        Ok(kind)
    }

    fn render_id(&self, view: &RequestView) -> Option<String> {
        self.id.as_ref()?.render_value(view)
    }

    fn redact_document(&self, document: Document) -> Document {
        if self.redacted_paths.is_empty() {
            return document;
        }
        let (text, members) = (document.as_str(), Members::new(document.root()));
        let nodes = self.redacted_paths.iter().flat_map(|path| members.select_nodes(path));
        let values = nodes.map(|node| node.as_str()).filter(|value| !matches!(*value, "null" | "\"\""));
        let mut spans = Vec::from_iter(values.map(|value| (value.as_ptr().addr() - text.as_ptr().addr(), value.len())));
        spans.sort_unstable();
        let (mut redacted, mut copy_start) = (String::with_capacity(text.len()), 0);
        for (start, length) in spans {
            // Otherwise the value is within one that is already redacted.
            if start >= copy_start {
                redacted.extend([&text[copy_start..start], REDACTED_VALUE]);
                copy_start = start + length;
            }
        }
        Document::from_valid_json(redacted + &text[copy_start..])
    }
}
