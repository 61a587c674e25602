//! An incoming event, and the receipt that its sender gets.

use std::borrow::Cow;
use std::ops::RangeInclusive;

use serde::Serialize;
use sha2::{Digest, Sha256};

use crate::common::error::{UserError, bail};
use crate::common::time::UnixMillis;
use crate::host::SessionId;
use crate::json::{Document, Fields};
use crate::text::secrets::{compute_short_digest, mask_json, mask_secrets};

pub(super) const DEFAULT_SOURCE: &str = "webhook";
/// The limit for an event's type, source and ids, which are indexed and repeated in messages.
pub(super) const MAX_NAME_BYTES: usize = 512;
/// The limit for the events of one request, which are stored in one transaction.
pub(super) const MAX_BATCH_EVENTS: usize = 5000;

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct IncomingEvent {
    /// The event's type, which a wait's `expected_event` is matched against.
    pub kind: String,
    pub source: String,
    /// `source` with either this or `fingerprint` identifies a duplicate.
    pub source_event_id: Option<String>,
    pub fingerprint: Option<String>,
    /// The id to store the event under, if the sender chose one.
    pub event_id: Option<String>,
    /// The main fields on one line, for a provider whose payloads are long.
    pub summary: Option<String>,
    pub resend_rule: ResendRule,
    /// The sender is testing the URL, so only a wait that names the type matches.
    pub is_ping: bool,
    /// When a pulled event occurred, on this machine's clock. `None` for a pushed one.
    pub occurred_at: Option<UnixMillis>,
    pub body: Document,
    /// Set by [`Self::precompute_content`], after which no field may change.
    pub precomputed: Option<PrecomputedContent>,
}

/// The results that take a pass over the body, and need no connection.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct PrecomputedContent {
    digest: [u8; 16],
    /// `None` if the body has no secret.
    masked_body: Option<String>,
}

/// When an event that shares an id or a fingerprint with a stored one is its duplicate.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum ResendRule {
    /// The same id with other content is a conflict.
    SameContent,
    SameId,
    /// `fingerprint` identifies a group, and only its newest stored event has it. That event must have `digest`, and have
    /// been received in `window`.
    Consecutive {
        digest: [u8; 16],
        window: RangeInclusive<UnixMillis>,
    },
}

impl IncomingEvent {
    pub(super) fn new(kind: String, source: String, body: Document) -> Self {
        Self {
            kind,
            source,
            source_event_id: None,
            fingerprint: None,
            event_id: None,
            summary: None,
            resend_rule: ResendRule::SameContent,
            is_ping: false,
            occurred_at: None,
            body,
            precomputed: None,
        }
    }

    /// Reads the type, source and ids from the top-level fields of `body`.
    pub(super) fn from_body(body: Document) -> Result<Self, UserError> {
        let fields = Fields::new(&body);
        let get_field = |name: &str| match fields.get_scalar(name).map(|text| text.trim().to_owned()) {
            Some(text) if text.len() > MAX_NAME_BYTES => bail!("`{name}` exceeds {MAX_NAME_BYTES} bytes; shorten it."),
            text => Ok::<_, UserError>(text.filter(|text| !text.is_empty())),
        };
        let Some(kind) = get_field("type")? else {
            bail!("The body must be a JSON object with a `type`, such as {{\"type\":\"ci.passed\"}}.")
        };
        let (source_event_id, fingerprint) = (get_field("source_event_id")?, get_field("fingerprint")?);
        // CloudEvents with the same `source` and `id` are the same event, whatever their other attributes.
        let is_cloud_event = source_event_id.is_none() && fields.get_scalar("specversion").is_some();
        Ok(Self {
            source: get_field("source")?.unwrap_or_else(|| DEFAULT_SOURCE.into()),
            source_event_id: if is_cloud_event { get_field("id")? } else { source_event_id },
            resend_rule: if is_cloud_event { ResendRule::SameId } else { ResendRule::SameContent },
            fingerprint,
            event_id: get_field("event_id")?,
            ..Self::new(kind, String::new(), body)
        })
    }

    /// Hashes and masks the body on the calling thread, so that the store's thread does not have to.
    pub(super) fn precompute_content(&mut self) {
        let masked_body = if let Cow::Owned(masked) = mask_json(self.body.as_str()) { Some(masked) } else { None };
        self.precomputed = Some(PrecomputedContent { digest: self.compute_digest(), masked_body });
    }

    /// The form in which the body is stored.
    pub(super) fn mask_body(&self) -> Cow<'_, str> {
        match &self.precomputed {
            Some(content) => content.masked_body.as_deref().unwrap_or(self.body.as_str()).into(),
            None => mask_json(self.body.as_str()),
        }
    }

    /// Distinguishes a resend from a different event that reuses its id.
    pub(super) fn compute_digest(&self) -> [u8; 16] {
        if let Some(content) = &self.precomputed {
            return content.digest;
        }
        if let ResendRule::Consecutive { digest, .. } = self.resend_rule {
            return digest;
        }
        let hash = Sha256::digest(self.fingerprint.as_deref().unwrap_or(self.body.as_str()));
        std::array::from_fn(|index| hash[index])
    }
}

/// The form in which an event's source or id is stored. A hash follows a masked one, so that distinct ids stay distinct.
pub(super) fn mask_id(id: &str) -> Cow<'_, str> {
    match mask_secrets(id) {
        Cow::Owned(masked) => format!("{masked} {}", compute_short_digest(id)).into(),
        unchanged => unchanged,
    }
}

/// The result of routing an event. The snake_case variant names are stored in `events.disposition`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::IntoStaticStr, strum::EnumString)]
#[strum(serialize_all = "snake_case")]
pub(crate) enum Disposition {
    Matched,
    Unmatched,
    /// Matched only by repeating waits or by lookback, so other sessions' new waits can still match it.
    Shared,
    Conflict,
    Dismissed,
    Escalated,
}

/// The body of a 200 response.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub(crate) struct Receipt {
    pub accepted: bool,
    pub duplicate: bool,
    pub event_id: String,
    /// `dispatched` while a delivery is queued, otherwise `resolved`.
    pub state: &'static str,
    pub deliveries: Vec<ReceiptDelivery>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub(crate) struct ReceiptDelivery {
    pub delivery_id: String,
    pub session_id: SessionId,
    /// `queued`, `resolved` or `failed`.
    pub state: &'static str,
    pub wait_ids: Vec<String>,
}

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub(crate) enum IntakeError {
    #[error("An event with this id and different content was accepted earlier; use a unique id.")]
    IdConflict,
    #[error("No wait has this callback URL. It has fired, timed out, or been cancelled or replaced.")]
    UnknownCallback,
    /// The store failed, and the sender should retry.
    #[error("{0}")]
    Unavailable(String),
}
