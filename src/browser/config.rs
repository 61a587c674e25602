//! The config of the `dsh-watch-browser` row.

use std::path::PathBuf;
use std::time::Duration;

use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Value, json};
use url::Url;

use crate::common::error::{UserError, bail};
use crate::host::schema::parse_input;

const MAX_SETTLE_MS: u64 = 600_000;

#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct Config {
    /// The directory for screenshots. By default `$DSH_HOME/cua-preview/artifacts`.
    pub artifacts_dir: Option<PathBuf>,
    /// The browser's executable. By default `$DSH_CUA_CHROME_PATH`, or the Chrome, Chromium or Edge that is installed.
    pub chrome_path: Option<PathBuf>,
    /// Additional command-line switches for the browser, such as `--proxy-server=…` or `--lang=zh-CN`.
    pub chrome_args: Vec<String>,
    /// Whether the browser runs without a window.
    pub headless: bool,
    /// `false`, a number for `capMs`, or any of `{graceMs: 0, idleMs: 30, capMs: 3000}`: the minimum wait after an
    /// action, how long the page must be idle, and the maximum wait. `false` waits only for a new document.
    #[schemars(with = "Value", extend("default" = true))]
    pub settle: Settle,
    /// Origins that need no approval, such as `http://localhost:5173`.
    pub allow_origins: Vec<String>,
    /// The timeout for a page to load or to respond.
    #[schemars(range(min = 1000, max = 600_000))]
    pub timeout_ms: u64,
    /// How long a session's page stays open with no call and no watch. Its cookies stay in memory.
    #[schemars(range(min = 100, max = 604_800_000))]
    pub close_after_ms: u64,
}

impl Default for Config {
    fn default() -> Self {
        Self {
            artifacts_dir: None,
            chrome_path: None,
            chrome_args: Vec::new(),
            headless: true,
            settle: Settle::Enabled(SettleTiming::default()),
            allow_origins: Vec::new(),
            timeout_ms: 30_000,
            close_after_ms: 900_000,
        }
    }
}

#[derive(Clone, Copy, Debug, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub(crate) struct SettleTiming {
    #[schemars(range(max = MAX_SETTLE_MS))]
    pub grace_ms: u64,
    #[schemars(range(max = MAX_SETTLE_MS))]
    pub idle_ms: u64,
    #[schemars(range(max = MAX_SETTLE_MS))]
    pub cap_ms: u64,
}

impl Default for SettleTiming {
    fn default() -> Self {
        Self { grace_ms: 0, idle_ms: 30, cap_ms: 3000 }
    }
}

#[derive(Clone, Copy, Debug, Deserialize)]
#[serde(try_from = "Value")]
pub(crate) enum Settle {
    Disabled,
    Enabled(SettleTiming),
}

impl TryFrom<Value> for Settle {
    type Error = UserError;

    fn try_from(value: Value) -> Result<Self, UserError> {
        let timing = match value {
            Value::Bool(false) => return Ok(Self::Disabled),
            Value::Bool(true) => json!({}),
            Value::Number(cap_ms) => json!({"capMs": cap_ms}),
            Value::Object(_) => value,
            _ => bail!("`settle` must be true, false, a number or an object with graceMs, idleMs or capMs."),
        };
        parse_input(timing).map(Self::Enabled).map_err(|error| UserError(format!("`settle` is invalid: {error}")))
    }
}

impl Config {
    /// Validates `value`, and normalizes `allowOrigins` to the form that a page reports.
    pub(crate) fn parse(value: Value) -> Result<Self, UserError> {
        let mut config: Self = parse_input(value)?;
        for entry in &mut config.allow_origins {
            let is_origin = |url: &Url| is_http_url(url) && url.path() == "/" && !entry.contains(['*', '?', '#', '@']);
            let Some(url) = Url::parse(entry).ok().filter(is_origin) else {
                bail!("`allowOrigins` has {entry:?}; give a scheme, a host and any port, as in http://localhost:5173.")
            };
            *entry = url.origin().ascii_serialization();
        }
        if let Some(switch) = config.chrome_args.iter().find(|switch| switch.contains("-remote-debugging")) {
            bail!("`chromeArgs` has {switch}, which would let any local program bypass the approvals; remove it.");
        }
        Ok(config)
    }

    pub(crate) fn get_timeout(&self) -> Duration {
        Duration::from_millis(self.timeout_ms)
    }
}

pub(super) fn is_http_url(url: &Url) -> bool {
    matches!(url.scheme(), "http" | "https")
}

pub(super) fn is_allowed_origin(origins: &[String], url: &str) -> bool {
    Url::parse(url).is_ok_and(|url| origins.contains(&url.origin().ascii_serialization()))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_allowed_origin_covers_no_other_scheme_host_or_port() {
        let origins = Config::parse(json!({"allowOrigins": ["HTTP://Dev.test:80/"]})).unwrap().allow_origins;
        assert!(is_allowed_origin(&origins, "http://dev.test/a?b"));
        for other in ["https://dev.test", "http://dev.test:81", "http://dev.test.evil", "http://dev.test@evil", "null"]
        {
            assert!(!is_allowed_origin(&origins, other), "{other}");
        }
        for entry in ["localhost:5173", "*", "http://*.test", "http://dev.test/app", "file:///"] {
            assert!(Config::parse(json!({"allowOrigins": [entry]})).is_err(), "{entry}");
        }
    }

    #[test]
    fn settle_accepts_each_of_its_forms() {
        let parse_cap_ms = |settle| match Config::parse(json!({"settle": settle})).unwrap().settle {
            Settle::Enabled(timing) => Some(timing.cap_ms),
            Settle::Disabled => None,
        };
        let forms = [json!(false), json!(true), json!(null), json!(5), json!({"idleMs": 1})];
        assert_eq!(forms.map(parse_cap_ms), [None, Some(3000), Some(3000), Some(5), Some(3000)]);
    }

    #[test]
    fn an_invalid_settle_is_rejected_by_name() {
        for settle in [json!("soon"), json!([]), json!(-1), json!(1.5), json!(600_001), json!({"idle": 1})] {
            let UserError(message) = Config::parse(json!({"settle": settle})).unwrap_err();
            assert!(message.starts_with("`settle` "), "{message}");
        }
    }

    #[test]
    fn a_debugging_port_is_rejected() {
        assert!(Config::parse(json!({"chromeArgs": ["--remote-debugging-port=9222"]})).is_err());
    }
}
