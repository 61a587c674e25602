//! The config of the `dsh-watch-events` row.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::Deserialize;

use super::arguments::{WaitArguments, parse_declared_waits};
use super::pull::coverage::may_match_source;
use super::senders::SenderSet;
use super::source_config::SourceConfig;
use super::wait::WaitSpec;
use crate::common::error::{UserError, bail};
use crate::text::secrets::register_secret;

#[derive(Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct EventsConfig {
    /// The bearer token. Defaults to `RELAY_INGRESS_TOKEN`, then to the generated `ingress.token` beside the store.
    pub ingress_token: Option<String>,
    /// The address of a dedicated ingress listener, such as `127.0.0.1:7411`.
    pub ingress_listen: Option<String>,
    /// The base of callback URLs. Defaults to `ingressListen`, then to the web server.
    pub public_url: Option<String>,
    /// [Webhook senders](senders.md), by name. Each has a `kind` or a description, and a `secret` or `secretEnv`.
    pub sources: BTreeMap<String, SourceConfig>,
    /// Compiled from `sources` when the row is configured.
    #[serde(skip)]
    pub senders: SenderSet,
    /// Waits that need no call by the model, with the fields of a wait of `relay_register_waits`. They repeat by default.
    /// The daemon's session gets their events, or else the conversation that was prompted last.
    pub waits: Vec<WaitArguments>,
    /// `waits`, which [`Self::compile_waits`] has validated.
    #[serde(skip)]
    pub declared_waits: Vec<WaitSpec>,
    /// The maximum size of a request body, after decompression.
    #[schemars(range(min = 1, max = 33_554_432))]
    pub ingress_max_body_bytes: usize,
    /// The maximum number of events accepted per minute.
    #[schemars(range(min = 1, max = 1_000_000_000))]
    pub global_events_per_minute: u32,
    /// The maximum number of concurrent requests.
    #[schemars(range(min = 1, max = 10_000))]
    pub global_concurrent_events: usize,
    /// The maximum size of a message to an agent. One event uses at most a quarter of it.
    #[schemars(range(min = 4096, max = 1_048_576))]
    pub max_message_bytes: usize,
    /// How long events and ended waits are retained. Duplicates are detected within this period.
    #[schemars(range(min = 1, max = 36_500))]
    pub retention_days: u32,
    /// The interval between polls for events that another process accepted.
    #[schemars(range(min = 10, max = 3_600_000))]
    pub dispatch_poll_interval_ms: u64,
    /// The maximum number of calls to a plugin's router for one event.
    #[schemars(range(min = 1, max = 100))]
    pub routing_failure_limit: u32,
    /// A Relay database (schemas 1 to 10) whose active waits and undelivered events are copied, once per profile. It is
    /// opened read-only. Defaults to `RELAY_DATABASE_PATH`.
    pub database_path: Option<String>,
    /// Whether each event's receipt is written to standard error.
    pub debug: bool,
}

impl Default for EventsConfig {
    fn default() -> Self {
        Self {
            ingress_token: None,
            ingress_listen: None,
            public_url: None,
            sources: BTreeMap::new(),
            senders: SenderSet::default(),
            waits: Vec::new(),
            declared_waits: Vec::new(),
            ingress_max_body_bytes: 25 << 20,
            global_events_per_minute: 6000,
            global_concurrent_events: 32,
            max_message_bytes: 32 << 10,
            retention_days: 30,
            dispatch_poll_interval_ms: 500,
            routing_failure_limit: 3,
            database_path: None,
            debug: false,
        }
    }
}

impl EventsConfig {
    pub(super) fn compile_waits(&mut self) -> Result<(), UserError> {
        self.declared_waits = parse_declared_waits(std::mem::take(&mut self.waits))?;
        Ok(())
    }

    /// Whether a pull source can have an event for `type_pattern`, which then needs no listener.
    pub(super) fn can_pull(&self, type_pattern: &str) -> bool {
        self.sources.iter().any(|(name, source)| source.is_pulled() && may_match_source(type_pattern, name))
    }

    pub(super) fn register_secrets(&self) {
        self.ingress_token.iter().for_each(|token| register_secret(token, "ingress token"));
    }

    pub(super) fn validate_addresses(&self) -> Result<(), UserError> {
        let is_host_and_port = |(host, port): (&str, &str)| !host.is_empty() && port.parse::<u16>().is_ok();
        if let Some(address) = &self.ingress_listen
            && (!address.rsplit_once(':').is_some_and(is_host_and_port) || address.contains('/'))
        {
            bail!("`ingressListen` must be a host and a port, such as \"127.0.0.1:7411\".");
        }
        let is_base_url = |url: http::Uri| matches!(url.scheme_str(), Some("http" | "https")) && url.query().is_none();
        if self.public_url.as_deref().is_some_and(|url| !url.parse().is_ok_and(is_base_url)) {
            bail!("`publicUrl` must be an http or https URL with no query, such as \"https://hooks.example.com\".");
        }
        Ok(())
    }
}

/// Returns `value`, or else the environment variable `variable`. A blank string counts as unset.
pub(super) fn resolve_setting(value: &Option<String>, variable: &str) -> Option<String> {
    let candidates = [value.clone(), std::env::var(variable).ok()];
    candidates.into_iter().flatten().map(|text| text.trim().to_owned()).find(|text| !text.is_empty())
}
