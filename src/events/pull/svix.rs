//! Reads a Svix polling endpoint, whose messages are oldest first and include their payloads.
//!
//! With `poller`, the client keeps an iterator. With `polling-endpoint`, the server leases a page to a consumer, which
//! commits the page's last offset. That commit follows the transaction that stores the page.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use serde::Deserialize;
use serde_json::json;
use serde_json::value::RawValue;
use url::Url;

use super::batch::{Batch, Gap, GapCause, convert_delivery, ensure_min_time, find_retention_gap, get_start_time};
use super::client::{ApiClient, ApiRequest, join_url};
use super::error::PullError;
use super::source::{Api, PullSource};
use crate::common::id::generate_id;
use crate::common::time::UnixMillis;
use crate::events::event::{IncomingEvent, ResendRule};
use crate::events::repository::cursors::Cursor;

const RETENTION_DAYS: u64 = 90;
const PAGE_SIZE: usize = 50;
const MAX_LOST_IDS: usize = 2 * PAGE_SIZE;
/// After this many, the next request waits for the poll interval.
const MAX_EMPTY_PAGES: u32 = 20;
/// Beyond this, messages are requested one at a time.
const MAX_PAGE_BYTES: usize = 8 << 20;
/// Exceeds the maximum of `ingressMaxBodyBytes`.
const MAX_MESSAGE_BYTES: usize = 33 << 20;
/// Short, because the first poll after a crash waits for its end. A page that is delivered again is deduplicated.
const LEASE_DURATION: Duration = Duration::from_secs(4);
/// The server's clock is unknown until its first response.
const MAX_CLOCK_SKEW: Duration = Duration::from_hours(24);
/// The `eventType` of every message that Svix Ingest received.
const INGEST_EVENT_TYPE: &str = "svix.in";
/// What replaces a payload after its retention period.
const EXPIRED_PAYLOAD: &str = r#"{"expired":true}"#;

#[derive(Deserialize)]
struct Page {
    data: Vec<Message>,
    done: bool,
    iterator: Option<String>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Message {
    id: String,
    event_type: String,
    payload: Option<Box<RawValue>>,
    /// With Svix Ingest, those of the original request.
    headers: Option<BTreeMap<String, String>>,
    timestamp: Timestamp,
    deliver_at: Option<Timestamp>,
    offset: Option<u64>,
}

/// The lease on this consumer's next page.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Lease {
    None,
    /// Committing the last page releases it.
    Held,
    /// The response to a poll may be lost. During the lease a poll does not return that page, so none is made.
    Unknown,
}

pub(super) struct SvixReader {
    source: Arc<PullSource>,
    lease: Lease,
    page_size: usize,
    /// The consecutive pages that were empty and not `done`.
    empty_page_count: u32,
}

impl SvixReader {
    pub(super) fn new(source: Arc<PullSource>, cursor: &Cursor) -> Self {
        let lease = if cursor.position.consumer_id.is_some() { Lease::Unknown } else { Lease::None };
        Self { source, lease, page_size: PAGE_SIZE, empty_page_count: 0 }
    }

    /// Reads one page.
    pub(super) async fn read_batch(
        &mut self,
        client: &mut ApiClient,
        cursor: &mut Cursor,
        batch: &mut Batch,
    ) -> Result<(), PullError> {
        let mut url = match (&self.source.api, cursor.position.consumer_id.clone()) {
            (Api::SvixOffset { consumer_id }, None) => {
                // The step ends here, so that the id is stored before the server sees it.
                cursor.position.consumer_id =
                    consumer_id.clone().or_else(|| Some(format!("dsh-watch-{}", generate_id())));
                return Ok(());
            }
            (Api::SvixOffset { .. }, Some(id)) => self.prepare_lease(client, cursor, &id).await?,
            _ => self.build_iterator_url(cursor),
        };
        url.query_pairs_mut().append_pair("limit", &self.page_size.to_string());
        let max_bytes = if self.page_size > 1 { MAX_PAGE_BYTES } else { MAX_MESSAGE_BYTES };
        let response = match client.send_request(ApiRequest::new(url, max_bytes)).await {
            Err(PullError::TooLarge) if self.page_size > 1 => {
                self.page_size = 1;
                return Ok(());
            }
            Err(error) => {
                if matches!(&error, PullError::Status { status: 400, code, .. } if code == "invalid_iterator") {
                    (cursor.position.iterator, cursor.position.min_time) = (None, None);
                }
                return Err(error);
            }
            Ok(response) => response,
        };
        let (requested_at, clock) = (response.requested_at, response.clock);
        let Page { data: messages, done, iterator } = response.parse_json().await?;
        if self.source.api == Api::SvixIterator {
            cursor.position.iterator =
                Some(iterator.ok_or(PullError::InvalidResponse)?).filter(|text| !text.is_empty());
        } else {
            let offset = messages.last().map(|message| message.offset.ok_or(PullError::InvalidResponse)).transpose()?;
            cursor.position.uncommitted_offset = offset;
            self.lease = if offset.is_some() { Lease::Held } else { Lease::None };
        }
        self.empty_page_count =
            if messages.is_empty() && !done { self.empty_page_count % MAX_EMPTY_PAGES + 1 } else { 0 };
        batch.is_last = (done && self.lease == Lease::None) || self.empty_page_count == MAX_EMPTY_PAGES;

        let min_time = ensure_min_time(cursor, clock);
        if let Some(gap) = find_retention_gap(cursor, RETENTION_DAYS, None) {
            // The margin prevents a report of each later page.
            cursor.synced_through = gap.to + Duration::from_hours(1);
            batch.gaps.push(gap);
        }
        for message in messages {
            let created_at = UnixMillis(message.timestamp.as_millisecond());
            let time = message.deliver_at.map_or(created_at, |time| created_at.max(UnixMillis(time.as_millisecond())));
            if time < min_time || cursor.position.lost_ids.contains(&message.id) {
                continue;
            }
            let (id, occurred_at) = (message.id.clone(), clock.to_local(time).min(UnixMillis::now()));
            match self.convert_message(message, occurred_at).await {
                Ok(events) => batch.events.extend(events),
                Err(cause) => {
                    batch.gaps.push(Gap::for_delivery(occurred_at, cause));
                    let lost_ids = &mut cursor.position.lost_ids;
                    lost_ids.push(id);
                    lost_ids.drain(..lost_ids.len().saturating_sub(MAX_LOST_IDS));
                }
            }
            cursor.synced_through = cursor.synced_through.max(occurred_at.min(requested_at) - Duration::from_millis(1));
        }
        if done {
            (cursor.synced_through, self.page_size) = (requested_at, PAGE_SIZE);
        }
        Ok(())
    }

    fn build_iterator_url(&self, cursor: &Cursor) -> Url {
        let parameter = match &cursor.position.iterator {
            Some(iterator) => ("iterator", iterator.clone()),
            None => ("after", (get_start_time(cursor) - MAX_CLOCK_SKEW).to_iso_string()),
        };
        let mut url = self.source.url.clone();
        url.query_pairs_mut().extend_pairs([parameter]);
        url
    }

    /// Commits the stored page, and waits until no lease is in force. Returns the URL of the next poll.
    async fn prepare_lease(
        &mut self,
        client: &mut ApiClient,
        cursor: &mut Cursor,
        consumer_id: &str,
    ) -> Result<Url, PullError> {
        let mut url = join_url(&self.source.url, &["consumer", consumer_id]);
        if let Some(offset) = cursor.position.uncommitted_offset {
            let request = ApiRequest::new(join_url(&url, &["commit"]), MAX_PAGE_BYTES);
            let result = client.send_request(ApiRequest { body: Some(json!({"offset": offset})), ..request }).await;
            // After a rejected offset, the server delivers the page again.
            if matches!(result, Ok(_) | Err(PullError::Status { status: 400 | 409 | 422, .. })) {
                cursor.position.uncommitted_offset = None;
            }
            result?;
            if self.lease == Lease::Held {
                self.lease = Lease::None;
            }
        }
        if std::mem::replace(&mut self.lease, Lease::Unknown) != Lease::None {
            tokio::time::sleep(LEASE_DURATION).await;
        }
        // `latest` would lose the messages from the cursor's start to the first successful poll.
        url.query_pairs_mut()
            .append_pair("starting_position", "earliest")
            .append_pair("lease_duration_ms", &LEASE_DURATION.as_millis().to_string());
        Ok(url)
    }

    async fn convert_message(&self, message: Message, occurred_at: UnixMillis) -> Result<Vec<IncomingEvent>, GapCause> {
        let Message { id, event_type, payload, headers, .. } = message;
        let payload = payload.filter(|payload| payload.get() != EXPIRED_PAYLOAD).ok_or(GapCause::MissingPayload)?;
        let mut headers = Vec::from_iter(headers.into_iter().flatten());
        let is_id_header = |name: &str| name.eq_ignore_ascii_case("svix-id") || name.eq_ignore_ascii_case("webhook-id");
        if !headers.iter().any(|(name, _)| is_id_header(name)) {
            headers.push(("svix-id".into(), id.clone()));
        }
        let mut events = convert_delivery(&self.source, headers, payload, occurred_at).await?;
        for (index, event) in events.iter_mut().enumerate() {
            if event.source_event_id.is_none() {
                event.source_event_id = Some(if index == 0 { id.clone() } else { format!("{id}/{index}") });
                // A pushed copy is recognized only by the sender's own rule.
                if !self.source.is_pushed {
                    (event.fingerprint, event.resend_rule) = (None, ResendRule::SameId);
                }
            }
            // A pushed copy has no `eventType`, and both copies must have the same type.
            if event.kind == self.source.name && event_type != INGEST_EVENT_TYPE && !self.source.is_pushed {
                event.kind = format!("{}.{event_type:.256}", event.kind);
            }
        }
        Ok(events)
    }
}
