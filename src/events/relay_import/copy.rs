//! Copies the rows read from a Relay database into the store.

use std::path::Path;

use rusqlite::Connection;

use super::read::{RelayData, RelayEvent, read_database};
use crate::common::error::UserError;
use crate::common::fs::expand_home;
use crate::common::task::run_blocking;
use crate::common::time::UnixMillis;
use crate::events::config::resolve_setting;
use crate::events::event::Disposition;
use crate::events::matching::apply;
use crate::events::matching::decision::RoutingDecision;
use crate::events::repository::{events, queue, waits};
use crate::events::wait::WaitState;
use crate::host::{Agents, Console, Host, SessionId};
use crate::store::{Store, metadata};

/// Imports `database_path`, or suggests Relay's default database if no path is set. Reports on standard error.
pub(crate) async fn run_import(host: &Host, store: &Store, database_path: &Option<String>) {
    let report = match resolve_setting(database_path, "RELAY_DATABASE_PATH").filter(|path| path != ":memory:") {
        Some(path) => import_database(store, path.as_ref()).await,
        None => suggest_import(store).await,
    };
    report.unwrap_or_else(|error| vec![error.0]).into_iter().for_each(|line| _ = host.warn(line));
}

async fn import_database(store: &Store, path: &Path) -> Result<Vec<String>, UserError> {
    let path = path.to_owned();
    let path = run_blocking(move || {
        let path = expand_home(&path).unwrap_or(path);
        Ok(std::path::absolute(&path).unwrap_or(path))
    })
    .await?;
    let (name, key) = (path.display().to_string(), format!("relay import of {}", path.display()));
    let lookup_key = key.clone();
    if store.read(move |db| metadata::get_timestamp(db, &lookup_key)).await?.is_some() {
        return Ok(Vec::new());
    }
    let data = run_blocking(move || Ok(read_database(&path))).await?;
    let data = data.map_err(|cause| UserError(format!("The Relay database {name} was not imported: {cause}")))?;
    let write = store.write_durably(move |db| match metadata::replace_timestamp(db, &key, UnixMillis::now())? {
        None => copy_rows(db, data),
        Some(_) => Ok(Vec::new()),
    });
    Ok(write.await?)
}

async fn suggest_import(store: &Store) -> Result<Vec<String>, UserError> {
    let found = run_blocking(|| Ok(expand_home("~/.relay/relay.sqlite".as_ref()).filter(|path| path.is_file())));
    let Some(path) = found.await? else { return Ok(Vec::new()) };
    let previous = store.write(|db| metadata::replace_timestamp(db, "relay import suggested", UnixMillis::now())).await;
    let hint = format!("to import Relay's waits, set `databasePath: {}` on the row dsh-watch-events.", path.display());
    Ok(matches!(previous, Ok(None)).then_some(hint).into_iter().collect())
}

/// Dequeues the imported entries whose message Relay wrote to the session log but did not record as delivered.
/// Returns `None` if the queue has no imported entry, or on an error.
pub(crate) async fn dequeue_logged_entries(host: &Host, store: &Store, session: &SessionId) -> Option<()> {
    let owner = session.clone();
    let entries = store.read(move |db| queue::list_relay_messages(db, &owner)).await;
    let mut entries = entries.ok().filter(|entries| !entries.is_empty())?;
    let ids = entries.iter().map(|(_, id)| id.clone()).collect();
    let logged = host.find_logged_messages(session.clone(), ids).await.ok()?;
    entries.retain(|(_, id)| logged.contains(id));
    store.write(move |db| entries.iter().try_for_each(|(seq, id)| queue::dequeue(db, *seq, Some(id)))).await.ok()
}

/// Returns the lines to report.
pub(super) fn copy_rows(db: &Connection, data: RelayData) -> rusqlite::Result<Vec<String>> {
    let (mut wait_count, event_count) = (0, data.events.len());
    let (routed, unrouted): (Vec<_>, Vec<_>) = data.events.into_iter().partition(|event| !event.deliveries.is_empty());
    for RelayEvent { event, received_at, deliveries } in routed {
        let mut decision = RoutingDecision { disposition: Disposition::Matched, ..RoutingDecision::from_waits(vec![]) };
        for delivery in &deliveries {
            let claimed = decision.sessions.entry(delivery.session.clone()).or_default();
            for spec in &delivery.waits {
                if waits::find_active(db, &delivery.session, &spec.id)?.is_none() {
                    let wait = waits::insert(db, &delivery.session, spec.clone(), "", received_at)?;
                    waits::deactivate(db, wait.seq, WaitState::Consumed, UnixMillis::now())?;
                    claimed.push(wait);
                }
            }
            crate::wake::repository::touch_session(db, &delivery.session, UnixMillis::now())?;
        }
        if events::find_previous(db, &event)?.is_none() {
            for backlog in apply::store_event(db, &event, &decision, received_at)?.backlogs {
                let delivery = deliveries.iter().find(|delivery| delivery.session == backlog.session);
                let message_id = delivery.and_then(|delivery| delivery.activation_id.as_ref());
                message_id.map(|id| queue::set_relay_message(db, backlog.last_seq, id)).transpose()?;
            }
        }
    }
    for wait in data.waits {
        if waits::find_active(db, &wait.session, &wait.spec.id)?.is_none() {
            waits::insert(db, &wait.session, wait.spec, &wait.task_summary, wait.created_at)?;
            wait_count += 1;
        }
    }
    for RelayEvent { event, received_at, .. } in unrouted {
        // The inner error means that an event with this id is already stored.
        let _id_conflict = apply::accept_event(db, &event, None, received_at)?;
    }
    let summary = format!("imported {wait_count} wait(s) and {event_count} undelivered event(s) from Relay.");
    Ok(std::iter::once(summary).chain(data.skipped).collect())
}
