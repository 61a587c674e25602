//! The senders of the `sources` setting, by name.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::sender::Sender;
use crate::common::error::{UserError, bail};
use crate::events::event::DEFAULT_SOURCE;
use crate::events::secret::SecretResolver;
use crate::events::source_config::SourceConfig;

const MAX_SOURCE_NAME_BYTES: usize = 64;

#[derive(Clone, Default)]
pub(crate) struct SenderSet(BTreeMap<String, Arc<Sender>>);

impl SenderSet {
    /// The error never contains a secret.
    pub(crate) fn new(sources: &BTreeMap<String, SourceConfig>, resolver: &SecretResolver) -> Result<Self, UserError> {
        let mut senders = BTreeMap::new();
        for (name, source) in sources {
            let is_url_safe = name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_".contains(&byte));
            if !is_url_safe || !(1..=MAX_SOURCE_NAME_BYTES).contains(&name.len()) {
                bail!(
                    "`sources.{name}` needs a name of 1 to {MAX_SOURCE_NAME_BYTES} ASCII letters, digits, `-` or `_`."
                );
            }
            if name == DEFAULT_SOURCE {
                bail!("`sources.{name}` uses the default name for events with no `source`; choose another.");
            }
            senders.insert(name.clone(), Arc::new(Sender::new(name, source, resolver)?));
        }
        Ok(Self(senders))
    }

    /// `sources` is the value of the setting.
    #[cfg(any(test, fuzzing))]
    pub(crate) fn from_json(sources: serde_json::Value) -> Result<Self, UserError> {
        Self::new(&crate::host::schema::parse_input(sources)?, &SecretResolver::default())
    }

    pub(crate) fn get(&self, name: &str) -> Option<&Arc<Sender>> {
        self.0.get(name)
    }

    /// Resolves each secret, and returns the message for each source whose secret is missing or invalid.
    pub(crate) async fn list_secret_errors(&self) -> BTreeMap<String, String> {
        let mut errors = BTreeMap::new();
        for (name, sender) in &self.0 {
            errors.extend(sender.resolve_secret().await.err().map(|error| (name.clone(), error.to_string())));
        }
        errors
    }
}
