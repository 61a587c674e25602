//! Decides whether a request proves that its sender has the secret, by a token or by a signature.

use jiff::Timestamp;
use sha2::{Digest, Sha256};
use subtle::ConstantTimeEq;

use super::error::{DenialCause, SenderError};
use super::request::RequestView;
use super::signature::{SignatureScheme, SignedContent, decode_base64};
use super::template::Template;
use crate::common::error::{UserError, bail};
use crate::events::source_config::{KeyEncoding, SenderDescription};

const MIN_ROTATED_SECRET_BYTES: usize = 16;
const BASE64_KEY_PREFIX: &str = "whsec_";

pub(super) struct Authenticator {
    /// The source's path in the config.
    key: String,
    pub token: Option<Template>,
    pub signature: Option<SignatureScheme>,
    key_encoding: KeyEncoding,
}

impl Authenticator {
    pub(super) fn new(key: &str, description: &SenderDescription) -> Result<Self, UserError> {
        let token = Template::parse_variable(&format!("{key}.token"), &description.token, &["bearer", "basic"])?;
        if token.as_ref().is_some_and(|token| !token.is_locator()) {
            bail!("`{key}.token` must be one placeholder, such as '{{bearer}}'; put any other text in the secret.");
        }
        let (signature, key_encoding) = (SignatureScheme::new(key, description)?, description.key_encoding);
        Ok(Self { key: key.into(), token, signature, key_encoding: key_encoding.unwrap_or_default() })
    }

    /// Whether the body must be parsed before the request can be authenticated.
    pub(super) fn reads_body(&self) -> bool {
        self.token.as_ref().is_some_and(Template::reads_body)
            || self.signature.as_ref().is_some_and(SignatureScheme::reads_body)
    }

    /// The error completes a sentence whose subject is the secret.
    pub(super) fn validate_secret(&self, secret: &str) -> Result<(), &'static str> {
        if self.key_encoding == KeyEncoding::Text || self.token.is_some() {
            return Ok(());
        }
        if secret.starts_with("whpk_") {
            return Err("is a public key, which is not supported; ask the sender for a `whsec_` secret");
        }
        let is_complete = self.list_keys(secret).len() == secret.split_whitespace().count();
        is_complete.ok_or("is not `whsec_` followed by base64; copy the complete secret from the sender")
    }

    pub(super) fn has_valid_token(&self, view: &RequestView, secret: &str) -> bool {
        // Digests have one length, so the time does not reveal the secret's.
        let is_secret = |token: &String| {
            let digest = Sha256::digest(token);
            split_secret(secret).any(|secret| digest.ct_eq(&Sha256::digest(secret)).into())
        };
        self.token.iter().flat_map(|token| token.list_candidates(view)).any(|token| is_secret(&token))
    }

    /// For a request with no valid token. Makes every check that needs no key.
    pub(super) fn parse_signature(
        &self,
        view: &mut RequestView,
        now: Timestamp,
    ) -> Result<SignedContent<'_>, SenderError> {
        let parsed = self.signature.as_ref().map_or(Ok(None), |scheme| scheme.parse_request(view, now));
        match parsed {
            Ok(Some(content)) => Ok(content),
            Ok(None) | Err(SenderError::Denied(DenialCause::WrongSignature, _)) if self.has_token(view) => {
                Err(self.build_token_error())
            }
            Ok(None) => {
                let signature = self.signature.as_ref().map(|scheme| format!("signature in `{}`", scheme.locator.text));
                let token = self.token.as_ref().map(|token| format!("token in `{}`", token.text));
                let missing = Vec::from_iter(signature.into_iter().chain(token)).join(" and no ");
                let message = format!(
                    "The request has no {missing}; give the sender the value of `{}.secret` or `secretEnv`.",
                    self.key
                );
                Err(SenderError::Denied(DenialCause::MissingCredentials, message))
            }
            Err(error) => Err(error),
        }
    }

    /// `bodies` are the forms in which the sender may have signed the body.
    pub(super) fn authenticate_request(
        &self,
        view: &mut RequestView,
        bodies: &[&[u8]],
        secret: &str,
        now: Timestamp,
    ) -> Result<(), SenderError> {
        if self.has_valid_token(view, secret) {
            return Ok(());
        }
        let (content, keys) = (self.parse_signature(view, now)?, self.list_keys(secret));
        bodies.iter().any(|body| keys.iter().any(|key| content.is_signed_with(key, body))).ok_or_else(|| {
            if self.has_token(view) {
                return self.build_token_error();
            }
            let fix = format!("sign the exact bytes of the body with `{}.secret` or `secretEnv`", self.key);
            SenderError::Denied(DenialCause::WrongSignature, format!("The signature does not match; {fix}."))
        })
    }

    fn has_token(&self, view: &RequestView) -> bool {
        self.token.as_ref().is_some_and(|token| !token.list_candidates(view).is_empty())
    }

    fn build_token_error(&self) -> SenderError {
        let message = format!("The token is wrong; give the sender the value of `{}.secret` or `secretEnv`.", self.key);
        SenderError::Denied(DenialCause::WrongToken, message)
    }

    fn list_keys(&self, secret: &str) -> Vec<Vec<u8>> {
        // A word of a token or a passphrase can be valid base64, and short enough to be guessed.
        let is_key = |part: &&str| {
            part.starts_with(BASE64_KEY_PREFIX)
                || (self.token.is_none() && (*part == secret || part.len() >= MIN_ROTATED_SECRET_BYTES))
        };
        match self.key_encoding {
            KeyEncoding::Text => split_secret(secret).map(Into::into).collect(),
            KeyEncoding::Base64 => {
                let parts = secret.split_whitespace().filter(is_key);
                parts.filter_map(|part| decode_base64(part.trim_prefix(BASE64_KEY_PREFIX))).collect()
            }
        }
    }
}

/// A secret can contain spaces, so its parts are separate secrets only if none is short enough to be guessed.
pub(super) fn split_secret(secret: &str) -> impl Iterator<Item = &str> {
    let is_list = secret.split_whitespace().all(|part| (MIN_ROTATED_SECRET_BYTES..secret.len()).contains(&part.len()));
    secret.split_whitespace().filter(move |_| is_list).chain([secret])
}
