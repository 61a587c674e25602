//! `dsh-watch status`. It reads the store, so it also works while no host runs.

use std::collections::{BTreeMap, BTreeSet};

use serde::Serialize;
use serde_json::{Value, json};

use super::report::{Report, format_missing_profile};
use super::source_report;
use crate::common::error::{UserError, bail};
use crate::common::time::UnixMillis;
use crate::control::format::{self, format_relative_time};
use crate::control::host_record::{self, HostRecord};
use crate::control::stored_work::list_stored_work;
use crate::events::view::{self as events, EventQuery, EventView, SourceReport, WaitView};
use crate::host::{Profile, SessionId};
use crate::store::{self, StoreStatus};
use crate::text;
use crate::text::secrets::{mask_string, mask_strings};
use crate::wake::view::is_session_archived;
use crate::watch::view::{self as watches, WatchView};

const MAX_LISTED_WAITS: usize = 200;
const MAX_LISTED_EVENTS: usize = 5;
/// The list, the view's field and the `--json` key, where the two names differ.
const JSON_KEYS: [(&str, &str, &str); 2] =
    [("watches", "isAutoArmed", "isStanding"), ("events", "deliveries", "fates")];

#[derive(Default, Serialize)]
#[serde(rename_all = "camelCase")]
struct Status {
    profile: String,
    hosts: Vec<HostRecord>,
    watches: Vec<WatchView>,
    waits: Vec<WaitView>,
    wait_count: u32,
    events: Vec<EventView>,
    #[serde(flatten)]
    sources: SourceReport,
    /// Only those with a watch, a listed wait or a held message.
    archived_sessions: BTreeSet<SessionId>,
}

pub(super) fn run(profile: &Profile) -> Result<Report, UserError> {
    let mut hosts = host_record::read_records(profile);
    hosts.retain(|host| host.is_running);
    let sources = SourceReport { source_errors: host_record::collect_source_errors(&hosts), ..SourceReport::default() };
    let mut status = Status { profile: profile.name.clone(), hosts, sources, ..Status::default() };
    match store::inspect_store(&profile.get_store_path(), false)? {
        StoreStatus::Current(db) => status
            .read_store(&db)
            .map_err(|error| UserError(format!("The store cannot be read: {error}. Run `dsh-watch doctor`.")))?,
        StoreStatus::Outdated => {
            bail!("The store is from an earlier dsh-watch. Start or restart dsh, which upgrades it.")
        }
        StoreStatus::Missing if profile.get_directory().is_dir() => {}
        StoreStatus::Missing => bail!("{} Give --profile, or set DSH_HOME.", format_missing_profile(profile)),
    }
    Ok(Report { text: mask_string(status.render(UnixMillis::now())), json: status.to_json(), is_success: true })
}

impl Status {
    fn read_store(&mut self, db: &rusqlite::Connection) -> rusqlite::Result<()> {
        let base = self.hosts.iter().find_map(|host| host.ingress.as_ref()?.public_url.as_deref());
        let page = events::get_wait_page(db, None, MAX_LISTED_WAITS, base)?;
        (self.waits, self.wait_count) = (page.waits, page.total);
        self.watches = watches::list_stored_views(db, host_record::get_other_hosts_start(&self.hosts))?;
        self.events = events::get_event_page(db, &EventQuery::default())?.events;
        self.events.truncate(MAX_LISTED_EVENTS);
        self.sources = events::get_source_report(db, self.sources.source_errors.clone())?;
        let sessions = list_stored_work(db)?.into_iter().map(|(session, _)| session);
        for session in sessions.chain(self.waits.iter().map(|wait| wait.session.clone())) {
            if is_session_archived(db, &session)? {
                self.archived_sessions.insert(session);
            }
        }
        Ok(())
    }

    fn to_json(&self) -> Value {
        let mut json = json!(self);
        for (list, field, key) in JSON_KEYS {
            for item in json[list].as_array_mut().into_iter().flatten().filter_map(Value::as_object_mut) {
                item.shift_remove(field).map(|value| item.insert(key.into(), value));
            }
        }
        mask_strings(&mut json);
        json
    }

    fn render(&self, now: UnixMillis) -> String {
        let format_host = |host: &HostRecord| {
            let url = host.ingress.as_ref().and_then(|ingress| ingress.local_url.as_ref());
            let url = url.map_or_default(|url| format!(", receives events at {url}"));
            format!(
                "Profile {}: dsh {} (pid {}) started {}{url}.",
                self.profile,
                host.dsh,
                host.pid,
                format_relative_time(host.started_at, now)
            )
        };
        let mut lines: Vec<_> = self.hosts.iter().map(format_host).collect();
        lines.extend(
            lines.is_empty().then(|| format!("Profile {}: no host is running, so no agent is woken.", self.profile)),
        );

        let archived = self.archived_sessions.iter().map(|session| (session, vec![format::ARCHIVED_NOTE.to_owned()]));
        let mut sessions: BTreeMap<_, _> = archived.collect();
        let watches = self.watches.iter().map(|watch| (&watch.session, format::format_watch(watch, now)));
        for (session, entry) in
            watches.chain(self.waits.iter().map(|wait| (&wait.session, format::format_wait(wait, now))))
        {
            sessions.entry(session).or_default().push(entry);
        }
        lines.extend(sessions.is_empty().then(|| "There are no watches and no waits.".into()));
        lines.extend(
            sessions
                .iter()
                .map(|(session, entries)| format!("\n{session}\n  {}", entries.join("\n").replace('\n', "\n  "))),
        );
        let unlisted = (self.wait_count as usize).saturating_sub(self.waits.len());
        lines.extend((unlisted > 0).then(|| format!("\nAnd {unlisted} older waits.")));

        lines.extend((!self.events.is_empty()).then(|| "\nLast events".into()));
        lines.extend(self.events.iter().map(|event| {
            let (state, when) =
                (format!("{:?}", event.state).to_lowercase(), format_relative_time(event.received_at, now));
            text::sanitize_line(&format!("  {} from {}, {when}: {state}", event.kind, event.source))
        }));
        lines.extend(source_report::format_report(&self.sources, now));
        lines.join("\n")
    }
}
