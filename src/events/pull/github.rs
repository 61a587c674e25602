//! Reads GitHub's webhook deliveries API.
//!
//! The list is newest first and has no payloads. A scan pages back to before the cursor, and then fetches the payload of
//! each delivery whose guid is not stored, oldest first. The cursor is a time, because a delivery can be listed after
//! one with a higher id.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use serde::Deserialize;
use serde_json::value::RawValue;
use tokio::time::Instant;

use super::batch::{Batch, Gap, GapCause, OVERLAP, convert_delivery, ensure_min_time, find_retention_gap};
use super::client::{ApiClient, ApiRequest, ServerClock, join_url};
use super::error::PullError;
use super::source::PullSource;
use crate::common::time::UnixMillis;
use crate::events::repository::cursors::{self, Cursor, Position, SkippedDelivery};
use crate::store::Store;

const RETENTION_DAYS: u64 = 3;
const FIRST_PAGE_QUERY: &str = "per_page=100";
const MAX_PAGE_BYTES: usize = 1 << 20;
/// For what a delivery has beside its payload: two sets of headers and the receiver's response.
const MAX_ENVELOPE_BYTES: usize = 1 << 20;
/// A listed delivery that is this much older than the cursor is ignored, because its event may have been pruned.
const MAX_LATENESS: Duration = Duration::from_hours(12);
/// A batch is stored once it has taken this long, or has this many bytes.
const MAX_BATCH_DURATION: Duration = Duration::from_millis(500);
const MAX_BATCH_BYTES: usize = 4 << 20;
/// Until then, a delivery whose request fails blocks the later ones, to preserve their order.
const MAX_ATTEMPTS: u32 = 3;
const SKIPPED_RETRY_INTERVAL: Duration = Duration::from_mins(10);
const MAX_SKIPPED: usize = 100;

#[derive(Deserialize)]
struct ListItem {
    id: u64,
    /// Shared by the redeliveries of an event.
    guid: String,
    delivered_at: Timestamp,
    event: String,
}

impl ListItem {
    fn from_skipped(SkippedDelivery { id, guid, event, time, .. }: &SkippedDelivery) -> Option<Self> {
        let delivered_at = Timestamp::from_second(time.0 / 1000).ok()?;
        Some(Self { id: *id, guid: guid.clone(), delivered_at, event: event.clone() })
    }

    /// The end of the second `delivered_at`, so that no event seems to precede a wait that it followed.
    fn get_time(&self) -> UnixMillis {
        UnixMillis(self.delivered_at.as_second() * 1000 + 999)
    }
}

#[derive(Deserialize)]
struct Delivery {
    request: DeliveryRequest,
}

#[derive(Deserialize)]
struct DeliveryRequest {
    payload: Option<Box<RawValue>>,
}

struct Scan {
    /// Of the first page.
    requested_at: UnixMillis,
    clock: ServerClock,
    /// Set if the first page was the only one.
    etag: Option<String>,
    /// The query of the next page, or `None` once the listing is complete.
    next_query: Option<String>,
    oldest_listed: Option<UnixMillis>,
    /// The deliveries to fetch. Newest first once the listing is complete.
    pending: Vec<ListItem>,
}

pub(super) struct GithubReader {
    source: Arc<PullSource>,
    store: Store,
    scan: Option<Scan>,
    /// Of the last complete scan.
    etag: Option<String>,
    /// By delivery id.
    failure_counts: HashMap<u64, u32>,
}

impl GithubReader {
    pub(super) fn new(source: Arc<PullSource>, store: Store) -> Self {
        Self { source, store, scan: None, etag: None, failure_counts: HashMap::new() }
    }

    /// Lists one page, or fetches some payloads.
    pub(super) async fn read_batch(
        &mut self,
        client: &mut ApiClient,
        cursor: &mut Cursor,
        batch: &mut Batch,
    ) -> Result<(), PullError> {
        let is_listed = self.scan.as_ref().is_some_and(|scan| scan.next_query.is_none());
        let result = match self.scan.take_if(|_| is_listed) {
            Some(mut scan) => {
                let result = self.fetch_payloads(client, &mut scan, cursor, batch).await;
                self.scan = Some(scan);
                result
            }
            None => self.list_page(client, cursor, batch).await,
        };
        if let Some(scan) = self.scan.as_ref().filter(|scan| scan.next_query.is_none()) {
            advance_cursor(cursor, scan);
        }
        match &result {
            Ok(()) => {
                if let Some(scan) = self.scan.take_if(|scan| scan.next_query.is_none() && scan.pending.is_empty()) {
                    (self.etag, batch.is_last) = (scan.etag, true);
                    self.failure_counts.clear();
                }
            }
            Err(PullError::RateLimited(_)) => {}
            Err(PullError::Network(_) | PullError::Status { status: 500.., .. }) if !is_listed => {}
            // A page's cursor may be invalid. After a payload's failure, a new listing shows whether the API is up.
            Err(_) => self.scan = None,
        }
        result
    }

    async fn list_page(
        &mut self,
        client: &mut ApiClient,
        cursor: &mut Cursor,
        batch: &mut Batch,
    ) -> Result<(), PullError> {
        let query = self.scan.as_ref().and_then(|scan| scan.next_query.clone());
        let mut request = ApiRequest::new(join_url(&self.source.url, &["deliveries"]), MAX_PAGE_BYTES);
        request.url.set_query(Some(query.as_deref().unwrap_or(FIRST_PAGE_QUERY)));
        request.etag = self.etag.clone().filter(|_| query.is_none());
        let response = client.send_request(request).await?;
        let (requested_at, clock, content) = (response.requested_at, response.clock, &response.content);
        let is_modified = content.status != 304;
        let etag = if is_modified { content.get_header("etag").map(String::from) } else { self.etag.clone() };
        let next_query = content.get_header("link").and_then(find_next_query);
        let mut items: Vec<ListItem> = if is_modified { response.parse_json().await? } else { Vec::new() };

        let min_time = ensure_min_time(cursor, clock).max(cursor.position.listed_through - MAX_LATENESS);
        let position = &mut cursor.position;
        let horizon = (position.listed_through - OVERLAP).max(min_time);
        let last_time = items.last().map(ListItem::get_time);
        let next_query = next_query.filter(|next| Some(next) != query.as_ref() && last_time >= Some(horizon));
        let retained_from = clock.to_server(requested_at) - Duration::from_hours(24 * RETENTION_DAYS);
        position.skipped.retain(|skipped| {
            skipped.time >= min_time || (skipped.retry_at.is_some() && skipped.time >= retained_from)
        });
        items.retain(|item| item.get_time() >= min_time && position.skipped.iter().all(|other| other.id != item.id));
        let is_due = |skipped: &SkippedDelivery| {
            next_query.is_none() && skipped.retry_at.is_some_and(|time| time <= requested_at)
        };
        items.extend(position.skipped.iter().filter(|skipped| is_due(skipped)).filter_map(ListItem::from_skipped));
        let items = self.remove_stored(items).await?;
        // A retry is unnecessary once a push or a redelivery has stored its event.
        position.skipped.retain(|skipped| !is_due(skipped) || items.iter().any(|item| item.id == skipped.id));

        let (oldest_listed, pending) = (None, Vec::new());
        let scan =
            self.scan.get_or_insert(Scan { requested_at, clock, etag, next_query: None, oldest_listed, pending });
        // The ETag of the first page does not change if a late delivery appears on another.
        scan.etag.take_if(|_| next_query.is_some());
        (scan.next_query, scan.oldest_listed) = (next_query, last_time.or(scan.oldest_listed));
        scan.pending.extend(items);
        if scan.next_query.is_none() {
            let mut guids = HashSet::new();
            scan.pending.sort_by_key(|item| (item.delivered_at, item.id));
            scan.pending.retain(|item| guids.insert(item.guid.clone()));
            scan.pending.reverse();
            let oldest = scan.oldest_listed.map(|time| scan.clock.to_local(time) - Duration::from_secs(1));
            batch.gaps.extend(find_retention_gap(cursor, RETENTION_DAYS, oldest));
        }
        Ok(())
    }

    async fn remove_stored(&self, items: Vec<ListItem>) -> Result<Vec<ListItem>, PullError> {
        if items.is_empty() {
            return Ok(items);
        }
        let source = self.source.clone();
        let read = self.store.read(move |db| {
            let keep_if_new = |item: ListItem| {
                cursors::is_event_stored(db, &source.name, &item.guid).map(|is_stored| (!is_stored).then_some(item))
            };
            items.into_iter().map(keep_if_new).filter_map(Result::transpose).collect()
        });
        Ok(read.await?)
    }

    async fn fetch_payloads(
        &mut self,
        client: &mut ApiClient,
        scan: &mut Scan,
        cursor: &mut Cursor,
        batch: &mut Batch,
    ) -> Result<(), PullError> {
        let (started_at, mut byte_count) = (Instant::now(), 0);
        while let Some(item) = scan.pending.last()
            && started_at.elapsed() < MAX_BATCH_DURATION
            && byte_count < MAX_BATCH_BYTES
        {
            let occurred_at = scan.clock.to_local(item.get_time()).min(UnixMillis::now());
            let is_retry = cursor.position.skipped.iter().any(|skipped| skipped.id == item.id);
            let converted = match self.fetch_payload(client, item.id).await {
                Ok(payload) => {
                    byte_count += payload.get().len();
                    let headers = [("x-github-event", &item.event), ("x-github-delivery", &item.guid)];
                    let headers = headers.map(|(name, value)| (name.into(), value.clone())).into();
                    convert_delivery(&self.source, headers, payload, occurred_at).await
                }
                Err(error) => Err(self.classify_failure(error, item.id, occurred_at, is_retry)?),
            };
            cursor.position.skipped.retain(|skipped| skipped.id != item.id);
            match converted {
                Ok(events) if events.is_empty() => add_skipped(&mut cursor.position, item, false),
                Ok(events) => batch.events.extend(events),
                Err(cause) => {
                    add_skipped(&mut cursor.position, item, matches!(cause, GapCause::MissingPayload));
                    batch.gaps.extend((!is_retry).then(|| Gap::for_delivery(occurred_at, cause)));
                }
            }
            scan.pending.pop();
        }
        Ok(())
    }

    async fn fetch_payload(&self, client: &mut ApiClient, id: u64) -> Result<Box<RawValue>, PullError> {
        let url = join_url(&self.source.url, &["deliveries", &id.to_string()]);
        let request = ApiRequest::new(url, self.source.max_payload_bytes + MAX_ENVELOPE_BYTES);
        let delivery: Delivery = client.send_request(request).await?.parse_json().await?;
        delivery.request.payload.ok_or(PullError::MissingPayload)
    }

    /// Returns why the delivery is skipped, or `error` if the scan must stop at it.
    fn classify_failure(
        &mut self,
        error: PullError,
        id: u64,
        occurred_at: UnixMillis,
        is_retry: bool,
    ) -> Result<GapCause, PullError> {
        let is_absent = matches!(error, PullError::MissingPayload | PullError::Status { status: 404 | 410, .. });
        match error {
            PullError::TooLarge => return Ok(GapCause::TooLarge),
            PullError::RateLimited(_) => return Err(error),
            _ if error.is_permanent() && !is_absent => return Err(error),
            _ => {}
        }
        let count = self.failure_counts.entry(id).or_default();
        *count += 1;
        // The payload of a recent delivery may appear after its entry in the list.
        let is_final = is_retry || *count >= MAX_ATTEMPTS || (is_absent && occurred_at < UnixMillis::now() - OVERLAP);
        if is_final { Ok(GapCause::MissingPayload) } else { Err(error) }
    }
}

/// Moves `cursor` to just before the oldest pending delivery of `scan`, or to the scan's start if there is none.
fn advance_cursor(cursor: &mut Cursor, scan: &Scan) {
    let scan_time = scan.clock.to_server(scan.requested_at);
    let next_time = scan.pending.last().map(|item| item.get_time() - Duration::from_secs(1));
    let time = next_time.map_or(scan_time, |time| time.max(cursor.position.listed_through)).min(scan_time);
    (cursor.position.listed_through, cursor.synced_through) = (time, scan.clock.to_local(time));
}

fn add_skipped(position: &mut Position, item: &ListItem, is_retried: bool) {
    let retry_at = is_retried.then(|| UnixMillis::now() + SKIPPED_RETRY_INTERVAL);
    let (guid, event) = (item.guid.clone(), item.event.clone());
    position.skipped.push(SkippedDelivery { id: item.id, guid, event, time: item.get_time(), retry_at });
    position.skipped.sort_by_key(|skipped| skipped.time);
    if position.skipped.len() > MAX_SKIPPED {
        // A delivery that is no longer in the list must not be fetched and reported again.
        position.min_time = Some(position.skipped.remove(0).time + Duration::from_millis(1));
    }
}

/// The query of the `next` link. The rest of its URL is not used, so a link cannot direct the token elsewhere.
fn find_next_query(header: &str) -> Option<String> {
    let mut links = header.split('<').filter_map(|link| link.split_once('>'));
    let (url, _) = links.find(|(_, parameters)| parameters.contains("rel=\"next\""))?;
    Some(url.split_once('?')?.1.into())
}
