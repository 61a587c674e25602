//! The part of the ingress's fuzz target that concerns senders.

use std::sync::LazyLock;

use futures_util::FutureExt;
use http::{HeaderMap, Request};
use jiff::Timestamp;
use serde_json::json;
use strum::VariantArray;

use super::{HeadCheck, Outcome, SenderSet};
use crate::events::event::IncomingEvent;
use crate::events::source_config::SenderKind;

/// Each preset, named by its index. The secret is random, so that the fuzzer cannot learn it.
static SENDERS: LazyLock<SenderSet> = LazyLock::new(|| {
    let secret = format!("whsec_{}", uuid::Uuid::new_v4().simple());
    let build_entry = |(index, kind): (usize, _)| (index.to_string(), json!({"kind": kind, "secret": secret}));
    SenderSet::from_json(SenderKind::VARIANTS.iter().enumerate().map(build_entry).collect()).unwrap()
});

/// Checks that no preset accepts the request, and returns the events that it would give if it were trusted.
pub(crate) fn check_presets(headers: &HeaderMap, body: &[u8]) -> Vec<IncomingEvent> {
    let (mut head, ()) = Request::post("/").body(()).unwrap().into_parts();
    head.headers = headers.clone();
    let senders = (0..SenderKind::VARIANTS.len()).map(|index| SENDERS.get(&index.to_string()).unwrap());
    let events = senders.flat_map(|sender| {
        let check = sender.check_head(&head, Timestamp::UNIX_EPOCH).now_or_never().unwrap();
        if let Ok(HeadCheck::ReadBody(verification)) = check {
            assert!(!matches!(sender.verify_body(&head, &verification, body, None), Ok(Outcome::Events(_))));
        }
        sender.convert_delivery(headers, body).unwrap_or_default()
    });
    events.collect()
}
