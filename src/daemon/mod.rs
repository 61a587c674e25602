//! The `dsh-watch-daemon` row: runs one agent that has a brief and no client, for the lifetime of the process.

mod config;
mod journal;
mod repository;

use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use serde_json::Value;
use tokio::sync::{Notify, watch};

use self::config::{Config, ConfigResult};
use self::journal::Journal;
use self::repository::DaemonRow;
use crate::common::error::{UserError, bail};
use crate::feature::{ConfigCell, Feature};
use crate::host::{
    Agents, App, Console, DaemonSession, Host, HostEvent, PromptSection, RowDeclaration, SessionId, schema,
};
use crate::store::Store;
use crate::wake::{Delivery, Outbox, Urgency};

const WEB_PROFILE_ERROR: &str = "its agent would have no tools in the web profile; use a separate profile.";
const RESUME_ERROR_HINT: &str =
    "Stop any other daemon on this profile, or set `resume: false` to create a new session.";
const BRIEF_SENDER: &str = "daemon-brief";

type ConfigReceiver = watch::Receiver<Option<Arc<ConfigResult>>>;

pub(crate) struct Daemon {
    host: Host,
    store: Store,
    outbox: Arc<Outbox>,
    config: ConfigCell<ConfigResult>,
    journal: Journal,
    session: Mutex<Option<SessionId>>,
    /// Notified when the agent of `session` becomes idle.
    on_idle: Notify,
}

impl Daemon {
    pub(crate) fn new(host: Host, store: Store, outbox: Arc<Outbox>) -> Arc<Self> {
        let config = ConfigCell::default();
        let journal = Journal { host: host.clone(), config: config.clone() };
        Arc::new(Self { host, store, outbox, config, journal, session: Mutex::default(), on_idle: Notify::new() })
    }

    async fn run(self: Arc<Self>, app: App) {
        let mut configs = self.config.subscribe();
        loop {
            let config = configs.borrow_and_update().as_deref().cloned();
            let result = match config {
                Some(Ok(_)) if app.is_web() => Err(UserError(WEB_PROFILE_ERROR.into())),
                Some(Ok(config)) => self.run_session(config, &mut configs).await,
                Some(Err(error)) => Err(error),
                None => Ok(()),
            };
            if let Err(error) = result {
                self.host.warn(format!("the daemon cannot start: {error}"));
                // A supervisor must see the failure, but a host with a client must keep serving it.
                if app == App::None {
                    self.host.exit(1);
                }
            }
            if configs.changed().await.is_err() {
                return;
            }
        }
    }

    /// Returns when the row is unloaded.
    async fn run_session(&self, mut config: Config, configs: &mut ConfigReceiver) -> Result<(), UserError> {
        let mut replacement = self.store.subscribe_replacement();
        let stored = self.read_row().await;
        // A row that could not be read is not overwritten: a later boot may still resume its session.
        let can_save = stored.is_some();
        let row = stored.flatten().filter(|_| config.resume);
        let (session, mut sent_brief) = self.open_session(&config.brief, row, can_save).await?;
        self.journal.write_entry(&format!("up — session {session}"));
        let mut last_turn_number = self.host.get_last_turn(session.clone()).await?.map(|turn| turn.number);
        loop {
            if sent_brief.as_ref() != Some(&config.brief) {
                sent_brief = Some(config.brief.clone());
                self.set_prompt_section(&config.brief);
                let delivery = Delivery::new(config.brief.clone(), Urgency::Now).with_sender(BRIEF_SENDER.into());
                if can_save {
                    self.outbox.enqueue_with(
                        &session,
                        delivery,
                        [repository::prepare_save((session.clone(), sent_brief.clone()))],
                    );
                } else {
                    self.outbox.enqueue(&session, delivery);
                }
            }
            tokio::select! {
                () = self.on_idle.notified() => {
                    if let Ok(Some(turn)) = self.host.get_last_turn(session.clone()).await
                        && last_turn_number.replace(turn.number) != Some(turn.number)
                    {
                        self.journal.write_turn(&turn);
                    }
                }
                () = tokio::time::sleep(Duration::from_millis(config.flush_interval_ms)) => {
                    if let Err(error) = self.host.flush_session(session.clone()).await {
                        self.journal.write_entry(&format!("the session could not be saved: {error}"));
                    }
                }
                Ok(()) = replacement.changed(), if can_save => {
                    self.store.save([repository::prepare_save((session.clone(), sent_brief.clone()))]);
                }
                _ = configs.changed() => {
                    let Some(Ok(edited)) = configs.borrow_and_update().as_deref().cloned() else { break };
                    config = edited;
                }
            }
        }
        Ok(self.host.close_session().await?)
    }

    /// `None` if the row is unreadable. Retries during a transient failure, because a new session would repeat the old
    /// one's work.
    async fn read_row(&self) -> Option<Option<DaemonRow>> {
        match self.store.read(repository::get_daemon).await {
            Err(error) if error.kind.is_store_failure() && error.kind.is_transient() => {
                if self.store.is_missing().await {
                    return Some(None);
                }
                self.host.warn("the daemon starts when its session's id can be read from the store.".into());
                self.store.retry_query(|store| store.read(repository::get_daemon)).await
            }
            result => result.ok(),
        }
    }

    /// Resumes the session in `row` if it exists, and otherwise creates one.
    async fn open_session(&self, brief: &str, row: Option<DaemonRow>, can_save: bool) -> Result<DaemonRow, UserError> {
        let is_new = row.is_none();
        let (session, sent_brief) = row.unwrap_or_else(|| (format!("session-{}", uuid::Uuid::new_v4()).into(), None));
        let journal = self.journal.clone();
        self.outbox.register_daemon_session(session.clone(), Arc::new(move |entry| journal.write_entry(entry)));
        *self.session.lock() = Some(session.clone());
        self.set_prompt_section(brief);
        let add_hint = |error| UserError(format!("{error}. {RESUME_ERROR_HINT}"));
        if !is_new && self.host.resume_session(session.clone()).await.map_err(add_hint)? {
            return Ok((session, sent_brief));
        }
        self.outbox.withdraw_messages(&session, &BRIEF_SENDER.into());
        if can_save {
            self.store.save([repository::prepare_save((session.clone(), None))]);
        }
        self.host.create_session(session.clone()).await?;
        Ok((session, None))
    }

    /// Puts `brief` in the system prompt, which compaction does not change.
    fn set_prompt_section(&self, brief: &str) {
        let text =
            format!("You run unattended: no user reads your replies or answers questions. Your brief:\n\n{brief}");
        self.host.set_brief(PromptSection { name: "dsh-watch:brief", order: 109, text });
    }
}

impl Feature for Daemon {
    fn row_id(&self) -> &'static str {
        "dsh-watch-daemon"
    }

    fn config_schema(&self) -> &'static Value {
        schema::get_schema::<Config>()
    }

    fn configure(self: Arc<Self>, config: Value) -> Result<RowDeclaration, UserError> {
        let config: Config = schema::parse_input(config)?;
        if config.brief.trim().is_empty() {
            bail!("`brief` is blank; set it to the agent's instructions.");
        }
        self.config.set(Some(Ok(config)));
        Ok(RowDeclaration::default())
    }

    fn handle_config_error(&self, error: &UserError) {
        self.config.set(Some(Err(error.clone())));
    }

    fn unload(&self) {
        self.config.set(None);
    }

    fn handle_event(self: Arc<Self>, event: &HostEvent) {
        match event {
            HostEvent::Ready { app } => drop(tokio::spawn(self.run(*app))),
            HostEvent::AgentStatus { session, busy: false } if self.session.lock().as_ref() == Some(session) => {
                self.on_idle.notify_one();
            }
            _ => {}
        }
    }
}
