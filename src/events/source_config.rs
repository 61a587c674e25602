//! One entry of the `sources` setting.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::pull::config::PullConfig;

// serde cannot combine `deny_unknown_fields` with `flatten`, so only the schema refuses an unknown key.
#[derive(Clone, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(extend("additionalProperties" = false))]
pub(crate) struct SourceConfig {
    /// The preset that supplies each field of the description that is not given.
    pub kind: Option<SenderKind>,
    /// The secret shared with the sender. To rotate it, give the old and the new, separated by a space.
    pub secret: Option<String>,
    /// The name of the host credential or environment variable that holds the secret.
    pub secret_env: Option<String>,
    /// The API from which its events are fetched.
    pub pull: Option<PullConfig>,
    #[serde(flatten)]
    pub description: SenderDescription,
}

impl SourceConfig {
    /// Whether its events are fetched, so that it needs no secret.
    pub(crate) fn is_pulled(&self) -> bool {
        self.pull.is_some()
    }
}

#[derive(Clone, Copy, Debug, Deserialize, JsonSchema)]
#[cfg_attr(any(test, fuzzing), derive(Serialize, strum::VariantArray))]
#[serde(rename_all = "kebab-case")]
pub(crate) enum SenderKind {
    Github,
    Gitea,
    Forgejo,
    StandardWebhooks,
    Svix,
    Gitlab,
    Gitee,
    Stripe,
    Slack,
    Linear,
    Sentry,
    Shopify,
    Grafana,
    Alertmanager,
    Cloudevents,
    Feishu,
    Lark,
}

/// How a sender authenticates, and how its requests become events. The strings are templates, except for
/// `signature_prefix`, `redact` and `reply`. An empty template removes a preset's.
#[derive(Clone, Default, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub(crate) struct SenderDescription {
    /// Where the secret itself is sent. A request needs a valid token or a valid signature.
    pub token: Option<String>,
    /// Where the signature, or a list of signatures, is sent.
    pub signature: Option<String>,
    /// The text before each signature, such as `sha256=`.
    pub signature_prefix: Option<String>,
    /// What is signed. Defaults to `{body}`.
    pub signed_content: Option<String>,
    pub algorithm: Option<Algorithm>,
    pub encoding: Option<SignatureEncoding>,
    pub key_encoding: Option<KeyEncoding>,
    /// Where the time of signing is sent.
    pub timestamp: Option<String>,
    /// The maximum difference between `timestamp` and this machine's clock. Defaults to 300.
    #[schemars(range(min = 1, max = 31_536_000))]
    pub tolerance_s: Option<u32>,
    pub format: Option<BodyFormat>,
    /// Where the ciphertext of an encrypted body is.
    pub ciphertext: Option<String>,
    /// Paths into the body whose values are masked.
    pub redact: Option<Vec<String>>,
    /// A request for which this has a value is answered with that value, and is not an event.
    pub challenge: Option<String>,
    /// A request for which this has a value is answered with 200 even if it is not authenticated, and is not an event.
    pub probe: Option<String>,
    /// An event for which this has a value has the type `<name>.ping`, which `*` does not match.
    pub ping: Option<String>,
    /// The event's type, after `<name>.`.
    #[serde(rename = "type")]
    pub event_type: Option<String>,
    /// The id that a resend repeats.
    pub id: Option<String>,
    /// An event with no id is a resend if it equals the previous event of its `group` within this time. Defaults to 0.
    #[schemars(range(min = 0, max = 31_536_000))]
    pub resend_window_s: Option<u32>,
    pub group: Option<String>,
    /// Paths into the body. The first that has an object is `{subject}`.
    pub subject: Option<Vec<String>>,
    pub summary: Option<String>,
    /// The body of the response to a stored event, in place of the receipt.
    pub reply: Option<String>,
}

#[derive(Clone, Copy, Default, PartialEq, Eq, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub(crate) enum Algorithm {
    #[default]
    HmacSha256,
    HmacSha1,
    HmacSha512,
    Sha256,
}

#[derive(Clone, Copy, Default, Deserialize, Serialize, JsonSchema, strum::Display)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub(crate) enum SignatureEncoding {
    #[default]
    Hex,
    Base64,
}

#[derive(Clone, Copy, Default, PartialEq, Eq, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub(crate) enum KeyEncoding {
    #[default]
    Text,
    Base64,
}

#[derive(Clone, Copy, Default, PartialEq, Eq, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub(crate) enum BodyFormat {
    #[default]
    JsonOrForm,
    Json,
    Cloudevents,
}
