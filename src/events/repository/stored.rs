//! The storage formats. Field names are JSON keys in users' stores: never rename one, and give a new one a default.

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use crate::events::event::Disposition;
use crate::events::wait::{EntryDetail, Relation, WaitSpec, WaitState};

crate::store::impl_sql_enum!(Disposition, WaitState);

/// The column `waits.card`.
#[derive(Serialize, Deserialize)]
pub(super) struct StoredSpec {
    wait_id: String,
    expected_event: String,
    #[serde(default, skip_serializing_if = "Map::is_empty")]
    r#match: Map<String, Value>,
    #[serde(skip_serializing_if = "Option::is_none")]
    timeout_s: Option<u64>,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    repeat: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    lookback_s: Option<u64>,
    exclusive: bool,
    #[serde(flatten)]
    notes: Map<String, Value>,
}

/// The column `arrivals.detail`. The queries in `queue.rs` name `relation`, `waits` and `relay_message`.
#[derive(Serialize, Deserialize)]
pub(crate) struct StoredDetail {
    relation: Relation,
    waits: Vec<(i64, String)>,
    #[serde(skip_serializing_if = "Option::is_none")]
    note: Option<String>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    evidence: Vec<String>,
    /// For an imported entry: the message id under which Relay may already have logged it.
    #[serde(skip_serializing_if = "Option::is_none")]
    relay_message: Option<String>,
}

impl From<WaitSpec> for StoredSpec {
    fn from(spec: WaitSpec) -> Self {
        let WaitSpec { id: wait_id, type_pattern: expected_event, conditions: r#match, notes, .. } = spec;
        let WaitSpec { timeout_s, is_repeating: repeat, lookback_s, is_exclusive: exclusive, .. } = spec;
        Self { wait_id, expected_event, r#match, timeout_s, repeat, lookback_s, exclusive, notes }
    }
}

impl From<StoredSpec> for WaitSpec {
    fn from(stored: StoredSpec) -> Self {
        let StoredSpec { wait_id: id, expected_event: type_pattern, r#match: conditions, mut notes, .. } = stored;
        // 0.3.0 and Relay stored this key, which a registration rejects.
        notes.get_mut("continuation").and_then(Value::as_object_mut).map(|fields| fields.shift_remove("version"));
        let StoredSpec { timeout_s, repeat: is_repeating, lookback_s, exclusive: is_exclusive, .. } = stored;
        Self { id, type_pattern, conditions, timeout_s, is_repeating, lookback_s, is_exclusive, notes }
    }
}

impl From<EntryDetail> for StoredDetail {
    fn from(EntryDetail { relation, waits, note, evidence }: EntryDetail) -> Self {
        Self { relation, waits, note, evidence, relay_message: None }
    }
}

impl From<StoredDetail> for EntryDetail {
    fn from(StoredDetail { relation, waits, note, evidence, .. }: StoredDetail) -> Self {
        Self { relation, waits, note, evidence }
    }
}
