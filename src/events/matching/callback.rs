//! Applies a request to a callback URL to its wait. The request is stored as the event `{type, body, query?}`.

use std::time::Duration;

use rusqlite::{Connection, Result};
use serde::Serialize;
use serde_json::{Value, json};

use super::apply::{self, Accepted};
use super::decision::RoutingDecision;
use crate::common::id::generate_id;
use crate::common::time::UnixMillis;
use crate::events::event::{Disposition, IncomingEvent, IntakeError, MAX_BATCH_EVENTS, Receipt};
use crate::events::repository::events::{self, EventHeader, EventRow};
use crate::events::repository::{late_callbacks, waits};
use crate::events::wait::{Wait, WaitState, find_unsatisfied};
use crate::json::{Document, Node, PathCache};
use crate::text::condition::Condition;
use crate::text::secrets::compute_short_digest;

const CALLBACK_SOURCE: &str = "callback";
/// A callback's `source_event_id` is this, the digest of its session and wait id, a colon and a unique suffix.
const ID_PREFIX: &str = "wait:";
/// How long a URL accepts requests after its wait has fired or timed out, for retries and for the next registration.
const GRACE_PERIOD: Duration = Duration::from_hours(24);

#[derive(Debug, PartialEq, Eq)]
pub(crate) struct CallbackRequest {
    pub token: String,
    /// Any JSON value.
    pub body: Option<Document>,
    /// An object.
    pub query: Option<Document>,
    /// A request with the same key and the same content is a duplicate.
    pub idempotency_key: Option<String>,
}

#[cfg(test)]
impl CallbackRequest {
    pub(crate) fn new(token: &str, body: Option<Document>) -> Self {
        Self { token: token.into(), body, query: None, idempotency_key: None }
    }
}

#[derive(Debug, Serialize)]
pub(crate) struct CallbackReceipt {
    #[serde(flatten)]
    pub receipt: Receipt,
    /// Why the request did not fire the wait.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub message: Option<String>,
}

/// The wait whose URL has `token`, if that URL accepts requests.
pub(crate) fn find_wait(db: &Connection, token: &str, now: UnixMillis) -> Result<Option<Wait>> {
    Ok(waits::find_by_callback(db, token)?.filter(|wait| match wait.state {
        WaitState::Active => true,
        WaitState::Consumed | WaitState::TimedOut => now < wait.updated_at + GRACE_PERIOD,
        WaitState::Cancelled | WaitState::Superseded => false,
    }))
}

/// Stores `request`, whether or not it fires its wait. If it does not, the string is the reason.
pub(crate) fn accept_callback(
    db: &Connection,
    request: CallbackRequest,
    now: UnixMillis,
) -> Result<Result<(Accepted, Option<String>), IntakeError>> {
    let Some(wait) = find_wait(db, &request.token, now)? else { return Ok(Err(IntakeError::UnknownCallback)) };
    let has_key = request.idempotency_key.is_some();
    let event = build_event(&wait, request);
    if has_key && events::find_previous(db, &event)?.is_some() {
        return Ok(apply::accept_event(db, &event, None, now)?.map(|accepted| (accepted, None)));
    }
    let message = if wait.is_open(now) {
        find_mismatch(&event.body, &wait.spec.compile_conditions()).map(|condition| {
            let path = json!(condition.get_path());
            format!("The request is stored, but does not satisfy `match` at {path}. The wait is still active.")
        })
    } else {
        Some(
            "The request is stored, but its wait has ended. It is delivered only if that wait is registered again."
                .into(),
        )
    };
    let decision = RoutingDecision::from_waits(Vec::from_iter(message.is_none().then_some(wait)));
    Ok(Ok((apply::store_event(db, &event, &decision, now)?, message)))
}

fn build_event(wait: &Wait, CallbackRequest { body, query, idempotency_key, .. }: CallbackRequest) -> IncomingEvent {
    let (kind, body) = (wait.spec.type_pattern.clone(), body.unwrap_or_else(|| Document::from_value(&Value::Null)));
    let members = [("type", Document::from_text(&kind)), ("body", body)];
    let body = Document::from_members(members.into_iter().chain(query.map(|query| ("query", query))));
    let compute_suffix = |key| compute_short_digest(&format!("{key}\n{}", compute_short_digest(body.as_str())));
    let id = format_id_prefix(wait) + &idempotency_key.map_or_else(generate_id, compute_suffix);
    IncomingEvent { source_event_id: Some(id), ..IncomingEvent::new(kind, CALLBACK_SOURCE.into(), body) }
}

fn format_id_prefix(wait: &Wait) -> String {
    // A declared wait keeps its URL when it moves to another session.
    let scope = if wait.is_declared { String::new() } else { wait.session.to_string() };
    format!("{ID_PREFIX}{}:", compute_short_digest(&format!("{scope}\n{}", wait.spec.id)))
}

/// The requests that came to the URL of the new `wait` while no wait had it. Their senders got a receipt, so the default
/// lookback does not limit them.
pub(super) fn list_late_requests(db: &Connection, wait: &Wait) -> Result<Vec<EventHeader>> {
    if wait.spec.lookback_s.is_some() {
        return Ok(Vec::new());
    }
    late_callbacks::list_events(db, wait, (CALLBACK_SOURCE, &format_id_prefix(wait)), wait.created_at - GRACE_PERIOD)
}

fn get_callback_id(event: &EventRow) -> Option<&str> {
    event.source_event_id.as_deref().filter(|id| event.source == CALLBACK_SOURCE && id.starts_with(ID_PREFIX))
}

/// False for a request to the URL of another session or wait id. One that fired its wait and was then withdrawn is an
/// ordinary event of that session.
pub(super) fn is_addressed_to(event: &EventRow, wait: &Wait) -> bool {
    get_callback_id(event)
        .is_none_or(|id| event.disposition == Disposition::Matched || id.starts_with(&format_id_prefix(wait)))
}

/// Whether `wait`, whose `match` compiles to `conditions`, can take `event`. `fields` is from [`build_path_cache`].
pub(super) fn matches_stored_event(
    event: &EventRow,
    fields: &mut PathCache<'_>,
    wait: &Wait,
    conditions: &[Condition],
) -> bool {
    is_addressed_to(event, wait) && find_stored_mismatch(event, fields, conditions).is_none()
}

/// The first of `conditions` that `event` does not satisfy. `fields` is from [`build_path_cache`].
pub(super) fn find_stored_mismatch<'c>(
    event: &EventRow,
    fields: &mut PathCache<'_>,
    conditions: &'c [Condition],
) -> Option<&'c Condition> {
    match get_callback_id(event) {
        Some(_) => find_mismatch(&event.body, conditions),
        None => find_unsatisfied(conditions, fields),
    }
}

/// For a callback, a path is resolved in the posted body, then in the event, then in the query.
pub(super) fn build_path_cache(event: &EventRow) -> PathCache<'_> {
    let parts = get_callback_id(event).map(|_| split_event(&event.body)).unwrap_or_default();
    PathCache::from_roots([parts.0, Some(event.body.root()), parts.1])
}

/// The paths from the root of `event` that `path` may denote.
pub(crate) fn list_stored_paths(event: &EventRow, path: &str) -> Vec<String> {
    let relative = path.trim_prefix('$').trim_prefix('.');
    let separator = if relative.starts_with('[') { "" } else { "." };
    let members: &[_] = if get_callback_id(event).is_some() { &["body", "query"] } else { &[] };
    members.iter().map(|member| format!("{member}{separator}{relative}")).chain([path.into()]).collect()
}

/// The members `body` and `query`.
fn split_event(event: &Document) -> (Option<Node<'_>>, Option<Node<'_>>) {
    let members = Vec::from_iter(event.root().iter_members());
    let get_member = |name| members.iter().find(|(key, _)| key.to_text() == name).map(|(_, value)| *value);
    (get_member("body"), get_member("query"))
}

/// The first of `conditions` that the callback's `event` does not satisfy.
fn find_mismatch<'c>(event: &Document, conditions: &'c [Condition]) -> Option<&'c Condition> {
    conditions.first()?;
    let (body, query) = split_event(event);
    let reads_whole_body = |condition: &Condition| condition.get_path().trim_start_matches(['$', '.']) == "body";
    let is_opaque =
        |body: Node| body.as_str() == "null" || (body.is_scalar() && !conditions.iter().any(reads_whole_body));
    // A request with no fields, as in `make; curl -X POST <url>`, could otherwise never fire the wait.
    if query.is_none() && body.is_some_and(is_opaque) {
        return None;
    }
    let build_cache = |body| PathCache::from_roots([body, Some(event.root()), query]);
    let items = Vec::from_iter(body.into_iter().flat_map(Node::iter_items).take(MAX_BATCH_EVENTS + 1));
    if !(1..=MAX_BATCH_EVENTS).contains(&items.len()) {
        return find_unsatisfied(conditions, &mut build_cache(body));
    }
    // Each item of a batch is tested alone. A path that starts with an index, or that the item lacks, is tested once.
    let has_index = Vec::from_iter(conditions.iter().map(|condition| starts_with_index(condition.get_path())));
    let fallbacks = Vec::from_iter(conditions.iter().zip(&has_index).map(|(condition, has_index)| {
        condition.matches_nodes(build_cache(body.filter(|_| *has_index)).get_nodes(condition.get_path()))
    }));
    let find_item_mismatch = |item| {
        let mut fields = PathCache::from_roots([Some(item), None, None]);
        (0..conditions.len()).find(|&index| match fields.get_nodes(conditions[index].get_path()) {
            nodes if nodes.is_empty() || has_index[index] => !fallbacks[index],
            nodes => !conditions[index].matches_nodes(nodes),
        })
    };
    let mismatches: Option<Vec<_>> = items.into_iter().map(find_item_mismatch).collect();
    Some(&conditions[mismatches?.into_iter().max()?])
}

fn starts_with_index(path: &str) -> bool {
    let segment = path.trim_start_matches(['$', '.', '[']).split(['.', '[', ']']).next().unwrap_or_default();
    matches!(segment, "" | "*") || segment.parse::<isize>().is_ok()
}
