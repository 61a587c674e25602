//! What one step of a reader has fetched, and its conversion to events.

use std::sync::Arc;
use std::time::Duration;

use http::{HeaderMap, HeaderValue, header};
use serde_json::value::RawValue;

use super::client::ServerClock;
use super::source::PullSource;
use crate::common::task::run_blocking;
use crate::common::time::UnixMillis;
use crate::events::event::IncomingEvent;
use crate::events::repository::cursors::Cursor;
use crate::text::sanitize_and_truncate;

/// How far a reader looks behind its cursor, because a delivery can take a few minutes to appear.
pub(super) const OVERLAP: Duration = Duration::from_mins(10);
const MAX_CAUSE_BYTES: usize = 300;

/// It is stored with the cursor, even if the step ends in an error.
#[derive(Default)]
pub(super) struct Batch {
    /// Oldest first.
    pub events: Vec<IncomingEvent>,
    pub gaps: Vec<Gap>,
    /// Whether the API had nothing more, so that the next step waits for the poll interval.
    pub is_last: bool,
}

/// An interval in which an event may be lost.
pub(super) struct Gap {
    pub from: UnixMillis,
    pub to: UnixMillis,
    pub cause: GapCause,
}

impl Gap {
    pub(super) fn for_delivery(occurred_at: UnixMillis, cause: GapCause) -> Self {
        Self { from: occurred_at, to: occurred_at, cause }
    }
}

/// The text follows "The source <name>" in a message.
#[derive(Debug, thiserror::Error)]
pub(super) enum GapCause {
    #[error("was not fetched for over {days} days, and its API keeps no older deliveries.")]
    Retention { days: u64 },
    #[error("had a delivery whose payload its API does not return.")]
    MissingPayload,
    #[error("had a delivery whose payload is too large.")]
    TooLarge,
    #[error("had a delivery that is not an event of its `kind`. {0}")]
    Invalid(String),
}

impl GapCause {
    pub(super) fn describe_fix(&self) -> &'static str {
        match self {
            Self::Retention { .. } | Self::MissingPayload => "Check the sender for what happened then.",
            Self::TooLarge => "Raise `ingressMaxBodyBytes`, and redeliver it.",
            Self::Invalid(_) => "Check the source's `kind`.",
        }
    }
}

/// The events that the source's sender would get from a request with `headers` and `payload`.
pub(super) async fn convert_delivery(
    source: &Arc<PullSource>,
    headers: Vec<(String, String)>,
    payload: Box<RawValue>,
    occurred_at: UnixMillis,
) -> Result<Vec<IncomingEvent>, GapCause> {
    if payload.get().len() > source.max_payload_bytes {
        return Err(GapCause::TooLarge);
    }
    let headers = headers.into_iter().filter_map(|(name, value)| Some((name.parse().ok()?, value.parse().ok()?)));
    let mut headers: HeaderMap = headers.collect::<HeaderMap<HeaderValue>>();
    // The API has decoded the original body.
    headers.remove(header::CONTENT_ENCODING);
    headers.insert(header::CONTENT_TYPE, HeaderValue::from_static("application/json"));
    let sender = source.sender.clone();
    let converted = run_blocking(move || Ok(sender.convert_delivery(&headers, payload.get().as_bytes()))).await;
    let to_cause = |cause: String| GapCause::Invalid(sanitize_and_truncate(&cause, MAX_CAUSE_BYTES));
    let mut events = converted.map_err(|error| to_cause(error.0))?.map_err(|error| to_cause(error.to_string()))?;
    events.iter_mut().for_each(|event| event.occurred_at = Some(occurred_at));
    Ok(events)
}

/// The local time from which a reader with no position reads.
pub(super) fn get_start_time(cursor: &Cursor) -> UnixMillis {
    cursor.started_at.max(cursor.synced_through - OVERLAP).min(UnixMillis::now())
}

/// Returns the position's `min_time`, after setting it if this is the first response.
pub(super) fn ensure_min_time(cursor: &mut Cursor, clock: ServerClock) -> UnixMillis {
    let start = clock.to_server(get_start_time(cursor));
    *cursor.position.min_time.get_or_insert(start)
}

/// The gap from the cursor to the oldest event that the API still has. `oldest` is that event's local time, if known.
pub(super) fn find_retention_gap(cursor: &Cursor, days: u64, oldest: Option<UnixMillis>) -> Option<Gap> {
    let retained_from = UnixMillis::now() - Duration::from_hours(24 * days);
    let (from, to) = (cursor.synced_through, oldest.map_or(retained_from, |time| time.min(retained_from)));
    (from < to).then_some(Gap { from, to, cause: GapCause::Retention { days } })
}
