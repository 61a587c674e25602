//! Reads the active waits and the undelivered events of a Relay database, without writing to it.
//!
//! Only the columns common to schemas 1 to 10 are read. The oldest lack the tables `activations` and `monitors`.

use std::collections::HashMap;
use std::ffi::OsString;
use std::path::Path;
use std::time::Duration;

use rusqlite::{Connection, OpenFlags, Result, Row};
use serde::Deserialize;
use serde_json::{Value, json};

use super::payload;
use crate::common::time::UnixMillis;
use crate::events::event::IncomingEvent;
use crate::events::wait::WaitSpec;
use crate::host::SessionId;

pub(super) const MAX_SCHEMA_VERSION: i64 = 10;
const BUSY_TIMEOUT: Duration = Duration::from_secs(5);
/// The state `running` exists in the schemas in which Relay ran the agent itself.
const UNDELIVERED: &str = "FROM deliveries WHERE state IN ('queued', 'running', 'failed')";

#[derive(Debug, PartialEq)]
pub(super) struct RelayWait {
    pub session: SessionId,
    pub task_summary: String,
    pub created_at: UnixMillis,
    pub spec: WaitSpec,
}

#[derive(Debug, PartialEq)]
pub(super) struct RelayDelivery {
    pub session: SessionId,
    /// The waits that the delivery claimed. May be empty for a monitor's failure or a router's decision.
    pub waits: Vec<WaitSpec>,
    /// The message id under which Relay may already have written it to the session log. A batch shares one.
    pub activation_id: Option<String>,
}

#[derive(Debug, PartialEq)]
pub(super) struct RelayEvent {
    /// Has Relay's id, and a fingerprint only if its sender gave one.
    pub event: IncomingEvent,
    pub received_at: UnixMillis,
    /// Only the undelivered ones. Empty for an event that was never routed.
    pub deliveries: Vec<RelayDelivery>,
}

/// `waits` and `events` are sorted oldest first.
#[derive(Debug, Default, PartialEq)]
pub(super) struct RelayData {
    pub waits: Vec<RelayWait>,
    pub events: Vec<RelayEvent>,
    /// A message for each row that cannot be imported.
    pub skipped: Vec<String>,
}

#[derive(Debug, thiserror::Error)]
pub(super) enum ImportError {
    #[error("{0}. Correct the path, or remove the setting.")]
    InvalidPath(#[from] std::io::Error),
    #[error("it has no Relay schema version. Name the file that Relay used, by default ~/.relay/relay.sqlite.")]
    NoSchemaVersion,
    #[error("its schema {0} is newer than {MAX_SCHEMA_VERSION}. Update dsh-watch, or name an older backup.")]
    NewerSchema(i64),
    #[error("{0}. Check that this is Relay's database and that it is readable, or name a backup of it.")]
    Sqlite(#[from] rusqlite::Error),
}

pub(super) fn read_database(path: &Path) -> Result<RelayData, ImportError> {
    let mut db = open_read_only(path)?;
    // Relay may be running, and a wait that it claims concurrently must be read either as a wait or in a delivery.
    let db = db.transaction()?;
    let tables: Vec<String> = query_rows(&db, "SELECT name FROM sqlite_schema WHERE type = 'table'", |row| row.get(0))?;
    let has_table = |table: &str| tables.iter().any(|name| name == table);
    let read_version = || db.query_row("SELECT max(version) FROM relay_schema", [], |row| row.get::<_, Option<i64>>(0));
    let mut data = RelayData::default();
    match has_table("relay_schema").then(read_version).transpose()?.flatten() {
        None if tables.iter().all(|name| name == "relay_schema") => return Ok(data),
        None => return Err(ImportError::NoSchemaVersion),
        Some(version) if version > MAX_SCHEMA_VERSION => return Err(ImportError::NewerSchema(version)),
        Some(_) => data.read_waits(&db)?,
    }
    let deliveries = data.read_deliveries(&db, has_table("activations"))?;
    data.read_events(&db, deliveries)?;
    if has_table("monitors") {
        data.skipped.extend(describe_dropped_monitors(&db)?);
    }
    Ok(data)
}

fn open_read_only(path: &Path) -> Result<Connection, ImportError> {
    let path = path.canonicalize()?;
    let has_sidecar = |suffix: &str| Path::new(&OsString::from_iter([path.as_os_str(), suffix.as_ref()])).exists();
    let is_immutable = !has_sidecar("-wal") && !has_sidecar("-journal");
    // Without `immutable`, even a reader creates a write-ahead log beside a closed database.
    let escaped: String = path.as_os_str().as_encoded_bytes().iter().map(|byte| format!("%{byte:02x}")).collect();
    let uri = format!("file:{escaped}?immutable={}", u8::from(is_immutable));
    let db = Connection::open_with_flags(uri, OpenFlags::SQLITE_OPEN_READ_ONLY | OpenFlags::SQLITE_OPEN_URI)?;
    db.busy_timeout(BUSY_TIMEOUT)?;
    Ok(db)
}

impl RelayData {
    fn read_waits(&mut self, db: &Connection) -> Result<()> {
        let sql = "SELECT waits.*, coalesce(task_summary, '') AS task_summary
            FROM waits LEFT JOIN sessions ON sessions.id = session_id WHERE status = 'active' ORDER BY waits.rowid";
        query_rows(db, sql, |row| {
            let Some(spec) = self.read_spec(row)? else { return Ok(()) };
            let (session, task_summary) = (row.get("session_id")?, row.get("task_summary")?);
            self.waits.push(RelayWait { session, task_summary, created_at: read_time(row, "created_at")?, spec });
            Ok(())
        })
    }

    /// Groups them by event id. A wait's spec is immutable, so the snapshots of later schemas are not needed.
    fn read_deliveries(&mut self, db: &Connection, has_activations: bool) -> Result<DeliveriesByEvent> {
        let mut activations = if has_activations { read_activations(db)? } else { HashMap::new() };
        let mut claimed = db.prepare(
            "SELECT waits.* FROM delivery_waits JOIN waits ON waits.id = wait_id
             WHERE delivery_id = ? ORDER BY delivery_waits.rowid",
        )?;
        let mut by_event = DeliveriesByEvent::new();
        query_rows::<_, ()>(db, &format!("SELECT id, event_id, session_id {UNDELIVERED}"), |row| {
            let (id, event_id, session): (String, _, _) = row.try_into()?;
            let specs = claimed.query_map([&id], |row| self.read_spec(row))?;
            let waits = specs.filter_map(Result::transpose).collect::<Result<_>>()?;
            let activation_id = activations.remove(&id);
            by_event.entry(event_id).or_default().push(RelayDelivery { session, waits, activation_id });
            Ok(())
        })?;
        Ok(by_event)
    }

    fn read_events(&mut self, db: &Connection, mut deliveries: DeliveriesByEvent) -> Result<()> {
        let sql = format!(
            "SELECT * FROM events WHERE state IN ('received', 'routing') OR id IN (SELECT event_id {UNDELIVERED})
             ORDER BY received_at, rowid"
        );
        query_rows(db, &sql, |row| {
            let (id, json): (String, String) = (row.get("id")?, row.get("payload_json")?);
            let source_event_id = row.get::<_, Option<String>>("source_event_id")?.filter(|id| !id.trim().is_empty());
            match payload::parse_event(&json, row.get("source")?, row.get("fingerprint")?) {
                Ok(event) => self.events.push(RelayEvent {
                    received_at: read_time(row, "received_at")?,
                    deliveries: deliveries.remove(&id).unwrap_or_default(),
                    event: IncomingEvent { event_id: Some(id), source_event_id, ..event },
                }),
                Err(cause) => self.skipped.push(format!("Event {id} was skipped because {cause}; send it again.")),
            }
            Ok(())
        })
    }

    /// `row` is a row of Relay's `waits`. If its JSON is invalid, adds a message to `skipped` and returns `None`.
    fn read_spec(&mut self, row: &Row) -> Result<Option<WaitSpec>> {
        let (id, session): (String, SessionId) = (row.get("id")?, row.get("session_id")?);
        let parsed = serde_json::from_str::<RelaySpec>(&row.get::<_, String>("wait_card_json")?).map_err(|cause| {
            self.skipped.push(format!("Wait {id} of session {session} is invalid ({cause}); register it again."));
        });
        let Ok(RelaySpec { expected_event, caused_by, actors, entities, prior_exchange, continuation }) = parsed else {
            return Ok(None);
        };
        let notes = crate::json::remove_nulls(json!({
            "phase": row.get::<_, String>("phase")?, "caused_by": caused_by.unwrap_or_default(),
            "prior_exchange": prior_exchange.unwrap_or_default(), "actors": stringify_items(actors),
            "entities": stringify_items(entities), "continuation": continuation,
        }));
        let is_exclusive = row.get("exclusive")?;
        Ok(Some(WaitSpec { id, type_pattern: expected_event, is_exclusive, notes, ..WaitSpec::default() }))
    }
}

type DeliveriesByEvent = HashMap<String, Vec<RelayDelivery>>;

#[derive(Deserialize)]
struct RelaySpec {
    expected_event: String,
    caused_by: Option<String>,
    actors: Option<Vec<Value>>,
    entities: Option<Vec<Value>>,
    prior_exchange: Option<String>,
    continuation: Option<Value>,
}

/// Relay's service allowed any JSON value in these lists.
fn stringify_items(items: Option<Vec<Value>>) -> Vec<String> {
    items.into_iter().flatten().map(|item| item.as_str().map_or_else(|| item.to_string(), String::from)).collect()
}

/// The latest activation id of each undelivered delivery, by delivery id.
fn read_activations(db: &Connection) -> Result<HashMap<String, String>> {
    let sql = format!(
        "SELECT member.value, activations.id
         FROM activations, json_each(iif(json_valid(delivery_ids_json), delivery_ids_json, '[]')) AS member
         WHERE member.value IN (SELECT id {UNDELIVERED}) ORDER BY activations.rowid"
    );
    query_rows(db, &sql, |row| <(String, String)>::try_from(row))
}

fn describe_dropped_monitors(db: &Connection) -> Result<Vec<String>> {
    let sql = "SELECT id, session_id, wait_id FROM monitors WHERE state IN ('active', 'degraded', 'triggered')";
    query_rows(db, sql, |row| {
        let (id, session, wait): (String, SessionId, String) = row.try_into()?;
        let fix = "replace it with a `watch`, or a timer with `timeout_s`";
        Ok(format!("Monitor {id} of session {session} was dropped and will not fire wait {wait}; {fix}."))
    })
}

fn query_rows<T, C: FromIterator<T>>(db: &Connection, sql: &str, read: impl FnMut(&Row) -> Result<T>) -> Result<C> {
    db.prepare(sql)?.query_map([], read)?.collect()
}

/// An invalid timestamp becomes the current time, so that its row is still imported.
fn read_time(row: &Row, column: &str) -> Result<UnixMillis> {
    let time = row.get::<_, String>(column)?.parse::<jiff::Timestamp>();
    Ok(time.map_or_else(|_| UnixMillis::now(), |time| UnixMillis(time.as_millisecond())))
}
