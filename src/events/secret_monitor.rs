//! Reports the sources whose named secret is missing or invalid, before any request is refused for it.

use std::collections::BTreeMap;
use std::time::Duration;

use tokio::sync::watch;

use super::config::EventsConfig;
use super::pull::coverage::may_match_source;
use super::secret::SecretResolver;
use crate::feature::ConfigCell;
use crate::host::{Console, Host};

/// The host sends no event when its credentials service starts.
const RETRY_INTERVAL: Duration = Duration::from_secs(30);

/// Keeps `published` equal to the error of each such source, by name. Also registers each named secret for masking.
pub(super) async fn monitor_secrets(
    host: Host,
    config: ConfigCell<EventsConfig>,
    resolver: SecretResolver,
    published: watch::Sender<BTreeMap<String, String>>,
) {
    let (mut config_changes, mut updates) = (config.subscribe(), resolver.subscribe_updates());
    loop {
        let errors = config.get().unwrap_or_default().senders.list_secret_errors().await;
        let previous = published.borrow().clone();
        for (name, error) in errors.iter().filter(|(name, error)| previous.get(*name) != Some(error)) {
            host.warn(format!("the source {name} refuses every request: {error}"));
        }
        let has_errors = !errors.is_empty();
        if errors != previous {
            published.send_replace(errors);
        }
        tokio::select! {
            _ = config_changes.changed() => {}
            _ = updates.changed() => {}
            () = tokio::time::sleep(RETRY_INTERVAL), if has_errors => {}
        }
    }
}

/// A sentence for each source in `errors` whose events one of `type_patterns` may match.
pub(super) fn describe_secret_errors(errors: &BTreeMap<String, String>, type_patterns: &[&str]) -> Vec<String> {
    let relevant =
        errors.iter().filter(|(name, _)| type_patterns.iter().any(|pattern| may_match_source(pattern, name)));
    relevant.map(|(name, error)| format!("The source {name} refuses every request: {error}")).collect()
}
