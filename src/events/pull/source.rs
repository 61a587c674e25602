//! A validated pull source.

use std::sync::Arc;
use std::time::Duration;

use url::{Host, Url};

use super::config::PullConfig;
use crate::common::error::{UserError, bail};
use crate::events::config::EventsConfig;
use crate::events::secret::{Secret, SecretResolver};
use crate::events::senders::Sender;
use crate::events::source_config::{SenderKind, SourceConfig};

const DEFAULT_INTERVAL: Duration = Duration::from_secs(15);

#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) enum Api {
    /// `url` is that of the hook.
    Github,
    /// `url` ends with `/poller/<id>`.
    SvixIterator,
    /// `url` ends with `/polling-endpoint/<id>`. An id is generated if `consumer_id` is `None`.
    SvixOffset { consumer_id: Option<String> },
}

pub(super) enum Credential {
    Token(Secret),
    GithubApp { id: u64, private_key: Secret },
}

pub(crate) struct PullSource {
    pub(super) name: String,
    pub(super) url: Url,
    pub(super) api: Api,
    pub(super) credential: Credential,
    pub(super) interval: Duration,
    pub(super) sender: Arc<Sender>,
    /// Whether the source accepts requests too.
    pub(super) is_pushed: bool,
    pub(super) max_payload_bytes: usize,
}

/// `config.senders` must be compiled. The error never contains a secret.
pub(crate) fn compile_sources(
    config: &EventsConfig,
    secrets: &SecretResolver,
) -> Result<Vec<Arc<PullSource>>, UserError> {
    let compile_source = |(name, source): (&String, &SourceConfig)| {
        let (pull, sender) = (source.pull.as_ref()?, config.senders.get(name)?.clone());
        let key = format!("sources.{name}.pull");
        Some(parse_url(&key, &pull.url).and_then(|(url, api)| {
            if api == Api::Github && !matches!(source.kind, Some(SenderKind::Github)) {
                bail!("`{key}.url` names a GitHub webhook, so `sources.{name}.kind` must be \"github\".");
            }
            Ok(Arc::new(PullSource {
                name: name.clone(),
                credential: parse_credential(&key, pull, url.path().ends_with("/app/hook"), secrets)?,
                url,
                api,
                interval: pull.interval_ms.map_or(DEFAULT_INTERVAL, Duration::from_millis),
                sender,
                is_pushed: source.secret.is_some() || source.secret_env.is_some(),
                max_payload_bytes: config.ingress_max_body_bytes,
            }))
        }))
    };
    config.sources.iter().filter_map(compile_source).collect()
}

fn parse_url(key: &str, text: &str) -> Result<(Url, Api), UserError> {
    let forms = "give \"https://api.github.com/repos/OWNER/REPO/hooks/ID\", \".../orgs/ORG/hooks/ID\", \".../app/hook\", \
        or the URL of a Svix polling endpoint, \"https://api.REGION.svix.com/api/v1/app/APP/polling-endpoint/ID\"";
    let Ok(mut url) = Url::parse(text.trim()) else { bail!("`{key}.url` is not a URL; {forms}.") };
    let is_loopback = match url.host() {
        Some(Host::Domain(name)) => name == "localhost",
        Some(Host::Ipv4(address)) => address.is_loopback(),
        Some(Host::Ipv6(address)) => address.is_loopback(),
        None => false,
    };
    if !(url.scheme() == "https" || (url.scheme() == "http" && is_loopback)) {
        bail!("`{key}.url` must start with https://, because each request carries the token.");
    }
    if !url.username().is_empty() || url.password().is_some() || url.query().is_some() || url.fragment().is_some() {
        bail!("`{key}.url` must have no user, password, query or fragment; give the token in `{key}.tokenEnv`.");
    }
    let path = url.path().trim_end_matches('/').to_owned();
    let segments: Vec<_> = path.trim_suffix("/deliveries").split('/').collect();
    let is_hook_id = |id: &str| id.parse::<u64>().is_ok();
    let (api, suffix_count) = match segments[..] {
        [.., "repos", _, _, "hooks", id] if is_hook_id(id) => (Api::Github, 0),
        [.., "orgs", _, "hooks", id] if is_hook_id(id) => (Api::Github, 0),
        [.., "app", "hook"] => (Api::Github, 0),
        [.., "app", _, "poller", _] => (Api::SvixIterator, 0),
        [.., "app", _, "poller", _, "consumer", _] => (Api::SvixIterator, 2),
        [.., "app", _, "polling-endpoint", _] => (Api::SvixOffset { consumer_id: None }, 0),
        [.., "app", _, "polling-endpoint", _, "consumer", id] => {
            // Svix's portal shows the URL with the placeholder `{consumer_id}`.
            (Api::SvixOffset { consumer_id: (!id.starts_with("%7B")).then(|| id.into()) }, 2)
        }
        [.., "settings", "hooks", _] => bail!("`{key}.url` is the webhook's settings page, not its API URL; {forms}."),
        _ => bail!("`{key}.url` is not an API that can be pulled; {forms}."),
    };
    url.set_path(&segments[..segments.len() - suffix_count].join("/"));
    Ok((url, api))
}

fn parse_credential(
    key: &str,
    pull: &PullConfig,
    is_app_hook: bool,
    secrets: &SecretResolver,
) -> Result<Credential, UserError> {
    let token = secrets.parse_secret(&format!("{key}.token"), &pull.token, &pull.token_env, "API token")?;
    let private_key =
        secrets.parse_secret(&format!("{key}.privateKey"), &pull.private_key, &pull.private_key_env, "private key")?;
    match (is_app_hook, token, pull.app_id, private_key) {
        (false, Some(token), None, None) => Ok(Credential::Token(token)),
        (true, None, Some(id), Some(private_key)) => Ok(Credential::GithubApp { id, private_key }),
        (false, ..) => bail!("`{key}` needs `token` or `tokenEnv`; `appId` and `privateKey` are only for /app/hook."),
        (true, ..) => bail!("`{key}` needs `appId` with `privateKey` or `privateKeyEnv`; /app/hook accepts no token."),
    }
}
