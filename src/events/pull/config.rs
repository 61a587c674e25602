//! The `pull` key of a source.

use schemars::JsonSchema;
use serde::Deserialize;

#[derive(Clone, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub(crate) struct PullConfig {
    /// The API URL of a GitHub webhook, or the URL of a Svix polling endpoint.
    pub url: String,
    /// The API token.
    pub token: Option<String>,
    /// The name of the host credential or environment variable that has the token.
    pub token_env: Option<String>,
    /// The id of the GitHub App whose webhook `url` names.
    pub app_id: Option<u64>,
    /// That app's private key, as PEM.
    pub private_key: Option<String>,
    /// The name of the host credential or environment variable that has the private key.
    pub private_key_env: Option<String>,
    /// The interval between polls.
    #[schemars(range(min = 100, max = 3_600_000))]
    pub interval_ms: Option<u64>,
}
