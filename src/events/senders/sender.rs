//! One source's sender: takes a request from its head to a handshake's reply or to events.

use std::sync::Arc;

use http::request::Parts;
use http::{HeaderMap, Method, Response};
use jiff::Timestamp;

use super::authentication::{Authenticator, split_secret};
use super::cipher::decrypt_text;
use super::error::{DenialCause, SenderError};
use super::handshake::{answer_cloudevents_validation, build_challenge_reply, build_json_reply, build_text_reply};
use super::mapping::EventMapper;
use super::payload::{decode_payload, extract_payload_field};
use super::presets::apply_preset;
use super::request::RequestView;
use super::template::Template;
use crate::common::error::{UserError, bail};
use crate::common::time::UnixMillis;
use crate::events::event::IncomingEvent;
use crate::events::secret::{Secret, SecretError, SecretResolver};
use crate::events::source_config::{Algorithm, BodyFormat, SenderDescription, SenderKind, SourceConfig};
use crate::json::Document;

/// A larger body is not parsed before it is authenticated.
const MAX_UNVERIFIED_PARSE_BYTES: usize = 1 << 20;
const ENCRYPTION_HINT: &str = "The body is encrypted, so the secret must be the encryption key.";

pub(crate) enum HeadCheck {
    /// The request is a handshake.
    Reply(Response<String>),
    ReadBody(Verification),
}

/// What [`Sender::check_head`] passes to [`Sender::verify_body`].
pub(crate) struct Verification {
    secret: Arc<str>,
    /// When the head arrived, so that a slow upload does not make a timestamp stale.
    received_at: Timestamp,
    is_authenticated: bool,
}

impl Verification {
    /// Whether the head has a valid token.
    pub(crate) fn is_authenticated(&self) -> bool {
        self.is_authenticated
    }
}

#[derive(Debug)]
pub(crate) enum Outcome {
    /// The request is a handshake.
    Reply(Response<String>),
    Events(Vec<IncomingEvent>),
}

pub(crate) struct Sender {
    /// The source's path in the config.
    key: String,
    /// `None` for a source that is only pulled.
    secret: Option<Secret>,
    authenticator: Authenticator,
    format: BodyFormat,
    ciphertext: Option<Template>,
    challenge: Option<Template>,
    probe: Option<Template>,
    mapper: EventMapper,
    reply: Option<String>,
}

impl Sender {
    /// The error never contains a secret.
    pub(super) fn new(name: &str, source: &SourceConfig, resolver: &SecretResolver) -> Result<Self, UserError> {
        let key = format!("sources.{name}");
        let secret =
            resolver.parse_secret(&format!("{key}.secret"), &source.secret, &source.secret_env, "webhook secret")?;
        let sender = Self::from_description(name, &apply_preset(source.kind, &source.description), secret)?;
        let Self { secret, authenticator, .. } = &sender;
        if secret.is_none() && !source.is_pulled() {
            bail!("`{key}.secret` is missing; give the secret, or its name as `{key}.secretEnv`.");
        }
        if secret.is_some() && authenticator.token.is_none() && authenticator.signature.is_none() {
            bail!("`{key}` needs a `kind`, such as github, or else a `signature` or a `token`, such as '{{bearer}}'.");
        }
        if let Some(Err(cause)) = source.secret.as_deref().map(|value| authenticator.validate_secret(value.trim())) {
            bail!("`{key}.secret` {cause}.");
        }
        Ok(sender)
    }

    /// A preset with no secret, for [`Self::convert_delivery`].
    pub(crate) fn from_kind(name: &str, kind: SenderKind) -> Self {
        let description = apply_preset(Some(kind), &SenderDescription::default());
        Self::from_description(name, &description, None).expect("a preset is a valid description")
    }

    fn from_description(
        name: &str,
        description: &SenderDescription,
        secret: Option<Secret>,
    ) -> Result<Self, UserError> {
        let key = format!("sources.{name}");
        let authenticator = Authenticator::new(&key, description)?;
        let format = match (description.algorithm, description.format) {
            // Anyone can append bytes to a body that has a plain hash, and only JSON is then sure to be invalid.
            (Some(Algorithm::Sha256), _) => BodyFormat::Json,
            (_, format) => format.unwrap_or_default(),
        };
        let parse_field = |field, text| Template::parse_variable(&format!("{key}.{field}"), text, &[]);
        Ok(Self {
            secret,
            format,
            ciphertext: parse_field("ciphertext", &description.ciphertext)?,
            challenge: parse_field("challenge", &description.challenge)?,
            probe: parse_field("probe", &description.probe)?,
            mapper: EventMapper::new(name, description, authenticator.token.as_ref())?,
            reply: description.reply.clone(),
            authenticator,
            key,
        })
    }

    /// Makes every check that does not need the body.
    pub(crate) async fn check_head(&self, head: &Parts, now: Timestamp) -> Result<HeadCheck, SenderError> {
        let mut view = build_view(head, None);
        let validation =
            (self.format == BodyFormat::Cloudevents).then(|| answer_cloudevents_validation(head)).flatten();
        let challenge = || render_value(&self.challenge, &view).map(build_text_reply);
        let probe = || render_value(&self.probe, &view).map(|_| build_text_reply(String::new()));
        if let Some(reply) = validation.or_else(challenge).or_else(probe) {
            return Ok(HeadCheck::Reply(reply));
        }
        if !matches!(head.method, Method::POST | Method::PUT) {
            return Err(SenderError::MethodNotAllowed);
        }
        let Some(secret) = self.resolve_secret().await? else {
            let message = format!("This source is only pulled; to post to it, set `{}.secret`.", self.key);
            return Err(SenderError::Denied(DenialCause::MissingCredentials, message));
        };
        let is_authenticated = self.authenticator.has_valid_token(&view, &secret);
        if !is_authenticated && !self.parses_unverified_body() {
            self.authenticator.parse_signature(&mut view, now)?;
        }
        Ok(HeadCheck::ReadBody(Verification { secret, received_at: now, is_authenticated }))
    }

    /// `compressed` is the body as it was sent, if `body` was decompressed. A signature of either is valid.
    pub(crate) fn verify_body(
        &self,
        head: &Parts,
        verification: &Verification,
        body: &[u8],
        compressed: Option<&[u8]>,
    ) -> Result<Outcome, SenderError> {
        let Verification { secret, received_at, is_authenticated } = verification;
        let decode_body = || decode_payload(self.format, &head.headers, body);
        let unverified = (self.parses_unverified_body() && body.len() <= MAX_UNVERIFIED_PARSE_BYTES).then(decode_body);
        let mut view = build_view(head, unverified.as_ref().and_then(|decoded| decoded.as_ref().ok()?.first()));
        if render_value(&self.probe, &view).is_some() {
            return Ok(Outcome::Reply(build_text_reply(String::new())));
        }
        // Gitea signs the JSON in a form, where GitHub signs the form.
        let payload = extract_payload_field(self.format, body);
        let bodies = Vec::from_iter([body].into_iter().chain(compressed).chain(payload.as_deref().map(str::as_bytes)));
        if !is_authenticated
            && let Err(error) = self.authenticator.authenticate_request(&mut view, &bodies, secret, *received_at)
        {
            if unverified.is_none() && self.authenticator.reads_body() {
                return Err(append_size_hint(error));
            }
            return self.answer_encrypted_challenge(head, &view, secret, error);
        }
        let documents = unverified.unwrap_or_else(decode_body)?.into_iter();
        let documents = documents.map(|document| self.decrypt_document(head, document, secret));
        let documents = documents.collect::<Result<Vec<_>, _>>()?;
        if let Some(scheme) = self.authenticator.signature.as_ref().filter(|scheme| scheme.has_timestamp_in_body()) {
            scheme.check_timestamp(&mut build_view(head, documents.first()), *received_at)?;
        }
        if let Some(reply) = documents.first().and_then(|document| self.answer_challenge(head, document)) {
            return Ok(Outcome::Reply(reply));
        }
        let (query, now) = (head.uri.query().unwrap_or_default(), UnixMillis(received_at.as_millisecond()));
        self.mapper.convert_documents(&head.headers, query, documents, now).map(Outcome::Events)
    }

    /// The events of a delivery that is already trusted, which equal those of the same delivery when it is pushed.
    pub(crate) fn convert_delivery(&self, headers: &HeaderMap, body: &[u8]) -> Result<Vec<IncomingEvent>, SenderError> {
        self.mapper.convert_documents(headers, "", decode_payload(self.format, headers, body)?, UnixMillis::now())
    }

    /// The response to stored events, for a sender that would misinterpret a receipt.
    pub(crate) fn build_reply(&self) -> Option<Response<String>> {
        let body = self.reply.clone()?;
        Some(if Document::parse(&body).is_ok() { build_json_reply(body) } else { build_text_reply(body) })
    }

    pub(super) async fn resolve_secret(&self) -> Result<Option<Arc<str>>, SecretError> {
        let Some(secret) = &self.secret else { return Ok(None) };
        let value = secret.resolve().await?;
        self.authenticator.validate_secret(&value).map_err(|cause| secret.build_error(cause))?;
        Ok(Some(value))
    }

    fn parses_unverified_body(&self) -> bool {
        self.authenticator.reads_body()
            || [&self.probe, &self.ciphertext].into_iter().flatten().any(Template::reads_body)
    }

    fn answer_challenge(&self, head: &Parts, document: &Document) -> Option<Response<String>> {
        self.challenge.as_ref()?;
        render_value(&self.challenge, &build_view(head, Some(document))).map(build_challenge_reply)
    }

    /// Feishu encrypts its challenge, but does not sign it. CBC does not authenticate, so no event is accepted this way,
    /// and every failure gives the same error.
    fn answer_encrypted_challenge(
        &self,
        head: &Parts,
        view: &RequestView,
        secret: &str,
        error: SenderError,
    ) -> Result<Outcome, SenderError> {
        match (render_value(&self.ciphertext, view), error) {
            (Some(ciphertext), SenderError::Denied(cause, message)) => {
                let reply =
                    decrypt_json(&ciphertext, secret).and_then(|document| self.answer_challenge(head, &document));
                reply
                    .map(Outcome::Reply)
                    .ok_or_else(|| SenderError::Denied(cause, format!("{message} {ENCRYPTION_HINT}")))
            }
            (_, error) => Err(error),
        }
    }

    fn decrypt_document(&self, head: &Parts, document: Document, secret: &str) -> Result<Document, SenderError> {
        let ciphertext =
            self.ciphertext.as_ref().and_then(|locator| locator.render_value(&build_view(head, Some(&document))));
        let Some(ciphertext) = ciphertext else { return Ok(document) };
        let message = || format!("`{}.secret` does not decrypt the body. {ENCRYPTION_HINT}", self.key);
        decrypt_json(&ciphertext, secret).ok_or_else(|| SenderError::Invalid(message()))
    }
}

fn build_view<'a>(head: &'a Parts, body: Option<&'a Document>) -> RequestView<'a> {
    RequestView::new(&head.headers, head.uri.query().unwrap_or_default(), body)
}

fn append_size_hint(mut error: SenderError) -> SenderError {
    if let SenderError::Denied(_, message) = &mut error {
        *message += &format!(" Credentials are not read from a body over {MAX_UNVERIFIED_PARSE_BYTES} bytes.");
    }
    error
}

fn render_value(template: &Option<Template>, view: &RequestView) -> Option<String> {
    template.as_ref()?.render_value(view)
}

fn decrypt_json(ciphertext: &str, secret: &str) -> Option<Document> {
    split_secret(secret).find_map(|secret| Document::parse(&decrypt_text(ciphertext, secret)?).ok())
}
