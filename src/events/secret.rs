//! A secret of the config: its value, or the name of a host credential or an environment variable.

use std::collections::HashMap;
use std::sync::Arc;

use parking_lot::Mutex;
use tokio::sync::{OnceCell, watch};

use crate::common::error::{UserError, bail};
use crate::host::{Credentials, Host};
use crate::text::secrets::register_secret;

/// `key` is the path of the field that holds the name, such as `sources.gh.secretEnv`.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub(crate) enum SecretError {
    #[error("`{key}` names {name}, which is not set; store it as a credential of dsh, or export it before dsh starts.")]
    NotSet { key: String, name: String },
    #[error("`{key}` names {name}, which could not be read; check the credentials of dsh.")]
    Unreadable { key: String, name: String },
    #[error("`{key}` {cause}.")]
    Invalid { key: String, cause: String },
}

type CachedValue = Arc<OnceCell<Arc<str>>>;

/// Caches each named secret until its credential changes. Clones share the cache.
#[derive(Clone, Default)]
pub(crate) struct SecretResolver {
    /// With `None`, only the environment is read.
    host: Option<Host>,
    values: Arc<Mutex<HashMap<String, CachedValue>>>,
    updates: watch::Sender<()>,
}

impl SecretResolver {
    pub(crate) fn new(host: Host) -> Self {
        Self { host: Some(host), ..Self::default() }
    }

    /// `value` is the field `key`, and `name` is the field `<key>Env`. `label` replaces the secret where it is masked.
    pub(crate) fn parse_secret(
        &self,
        key: &str,
        value: &Option<String>,
        name: &Option<String>,
        label: &'static str,
    ) -> Result<Option<Secret>, UserError> {
        let (key, origin) = match (value.as_deref().map(str::trim), name.as_deref()) {
            (None, None) => return Ok(None),
            (Some(_), Some(_)) => bail!("`{key}` and `{key}Env` are both set; remove one."),
            (Some(""), None) => {
                bail!("`{key}` is empty; set it to the secret, or give the secret's name as `{key}Env`.")
            }
            (Some(value), None) => (key.to_owned(), Origin::Literal(register_parts(value, label))),
            (None, Some(name)) if is_variable_name(name) => {
                (format!("{key}Env"), Origin::Named { name: name.into(), label, resolver: self.clone() })
            }
            // The text is not quoted, because it may be the secret itself.
            (None, Some(_)) => {
                bail!("`{key}Env` must be a name of letters, digits and `_`, with no `$`; give a value as `{key}`.")
            }
        };
        Ok(Some(Secret { key, origin }))
    }

    pub(crate) fn invalidate_credential(&self, name: &str) {
        self.values.lock().remove(name);
        self.updates.send_replace(());
    }

    pub(crate) fn subscribe_updates(&self) -> watch::Receiver<()> {
        self.updates.subscribe()
    }

    async fn read_value(&self, key: &str, name: &str, label: &'static str) -> Result<Arc<str>, SecretError> {
        // A read that is in progress during an update fills a cell that is no longer in the cache.
        let cell = self.values.lock().entry(name.into()).or_default().clone();
        let fetch_value = || async {
            let credential = match &self.host {
                Some(host) => host.resolve_credential(name.into()).await,
                None => Ok(None),
            };
            let credential = credential.map_err(|_| SecretError::Unreadable { key: key.into(), name: name.into() })?;
            match credential.or_else(|| std::env::var(name).ok()).as_deref().map(str::trim) {
                None | Some("") => Err(SecretError::NotSet { key: key.into(), name: name.into() }),
                Some(value) => Ok(register_parts(value, label)),
            }
        };
        cell.get_or_try_init(fetch_value).await.cloned()
    }
}

#[derive(Clone)]
pub(crate) struct Secret {
    /// The path of the config field that gives it.
    pub key: String,
    origin: Origin,
}

#[derive(Clone)]
enum Origin {
    Literal(Arc<str>),
    Named { name: String, label: &'static str, resolver: SecretResolver },
}

impl Secret {
    /// The current value, which is never blank. The host's credentials are available once the host is ready.
    pub(crate) async fn resolve(&self) -> Result<Arc<str>, SecretError> {
        match &self.origin {
            Origin::Literal(value) => Ok(value.clone()),
            Origin::Named { name, label, resolver } => resolver.read_value(&self.key, name, label).await,
        }
    }

    /// `cause` completes a sentence whose subject is the value.
    pub(crate) fn build_error(&self, cause: &str) -> SecretError {
        let cause = match &self.origin {
            Origin::Literal(_) => cause.into(),
            Origin::Named { name, .. } => format!("names {name}, whose value {cause}"),
        };
        SecretError::Invalid { key: self.key.clone(), cause }
    }
}

fn is_variable_name(name: &str) -> bool {
    name.starts_with(|first: char| !first.is_ascii_digit())
        && name.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'_')
}

/// Masks `value`, and each of the secrets that it holds during a rotation.
fn register_parts(value: &str, label: &'static str) -> Arc<str> {
    // The delimiters of a PEM key are not secret.
    let parts = value.split_whitespace().filter(|part| !part.contains("-----"));
    parts.chain([value]).for_each(|part| register_secret(part, label));
    value.into()
}
