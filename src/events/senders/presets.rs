//! The description of each `kind`, in the form that the config takes.

use serde_json::{Value, json};

use crate::events::source_config::{SenderDescription, SenderKind};
use crate::json::remove_nulls;

/// The fields of `overrides`, and the others from the preset of `kind`.
pub(super) fn apply_preset(kind: Option<SenderKind>, overrides: &SenderDescription) -> SenderDescription {
    let description = merge_fields(kind.map_or_default(get_preset), json!(overrides));
    serde_json::from_value(description).expect("a preset is a valid description")
}

fn merge_fields(base: Value, overrides: Value) -> Value {
    remove_nulls(base).into_iter().chain(remove_nulls(overrides)).collect()
}

pub(super) fn get_preset(kind: SenderKind) -> Value {
    use SenderKind::*;
    match kind {
        Github | Gitea | Forgejo => json!({
            "signature": "{header.X-Hub-Signature-256|header.X-Gitea-Signature|header.X-Forgejo-Signature}",
            "signaturePrefix": "sha256=",
            "ping": "{header.X-GitHub-Event=ping}",
            "type": "{header.X-GitHub-Event|header.X-Gitea-Event|header.X-Forgejo-Event}[.{body.action}]",
            "id": "{header.X-GitHub-Delivery|header.X-Gitea-Delivery|header.X-Forgejo-Delivery}",
            "subject": ["{header.X-GitHub-Event|header.X-Gitea-Event|header.X-Forgejo-Event}", "review", "issue", "pull_request"],
            // A pull request has no `conclusion`, so a merge is reported under that label.
            "summary": "[name: {subject.name|subject.title|subject.tag_name|subject.app.name|subject.environment\
                    |body.workflow.name|body.pull_request.title|body.context|body.ref}]\
                [, status: {subject.status|subject.state|body.state}]\
                [, conclusion: {subject.conclusion|body.pull_request.merged_at?merged}]\
                [, commit: {subject.head_sha|subject.head.sha|subject.sha|subject.commit_id|subject.target_commitish\
                    |body.deployment.sha|body.sha|body.after}]\
                [, message: {body.head_commit.message}]\
                [, url: {body.comment.html_url|subject.html_url|subject.log_url|subject.target_url|body.target_url\
                    |body.compare|body.compare_url|subject.url}]",
        }),
        StandardWebhooks | Svix => json!({
            "signature": "{header.webhook-signature|header.svix-signature}",
            "signaturePrefix": "v1,",
            "signedContent": "{header.webhook-id|header.svix-id}.{timestamp}.{body}",
            "encoding": "base64",
            "keyEncoding": "base64",
            "timestamp": "{header.webhook-timestamp|header.svix-timestamp}",
            "id": "{header.webhook-id|header.svix-id}",
            "summary": "[name: {body.data.name|body.data.title|body.data.subject}][, status: {body.data.status}]\
                [, error: {body.data.error.message|body.data.error}][, id: {body.data.id}]",
        }),
        // `X-Gitlab-Event-UUID` is not an id: an event that a webhook causes has the same one.
        Gitlab => merge_fields(
            get_preset(StandardWebhooks),
            json!({
                "token": "{header.X-Gitlab-Token}",
                "type": "{body.object_kind|body.event_name|header.X-Gitlab-Event}\
                    [.{subject.action|subject.status|body.build_status|body.status|body.action}]",
                "id": "{header.webhook-id|header.Idempotency-Key}",
                "subject": ["object_attributes"],
                "summary": "[project: {body.project.path_with_namespace|body.project_name}]\
                    [, name: {subject.title|body.merge_request.title|body.issue.title|body.build_name|subject.name\
                        |body.environment|body.tag}]\
                    [, ref: {subject.ref|subject.source_branch|body.ref}]\
                    [, status: {subject.status|subject.state|body.build_status|body.status}]\
                    [{body.build_status=failed?}, reason: {body.build_failure_reason}][, note: {subject.note}]\
                    [, commit: {subject.sha|subject.last_commit.id|body.sha|body.checkout_sha|body.short_sha}]\
                    [, url: {subject.url|body.deployable_url|body.url}]",
            }),
        ),
        // The timestamp is when the hook was triggered, so only a resend repeats it.
        Gitee => json!({
            "token": "{header.X-Gitee-Token}",
            "signature": "{header.X-Gitee-Token}",
            "signedContent": "{timestamp}\n{secret}",
            "encoding": "base64",
            "timestamp": "{header.X-Gitee-Timestamp}",
            "toleranceS": 3600,
            "redact": ["password", "sign"],
            "ping": "{header.X-Gitee-Ping=true}",
            "type": "{body.hook_name|header.X-Gitee-Event}[.{body.action}]",
            "group": "{header.X-Gitee-Timestamp|body.timestamp}",
            "resendWindowS": 3600,
            "subject": ["pull_request", "issue"],
            "summary": "[repository: {body.repository.full_name}][, name: {subject.title|body.ref}]\
                [, status: {subject.state}][, note: {body.comment.body}][, commit: {subject.head.sha|body.after}]\
                [, url: {body.comment.html_url|subject.html_url|body.compare}]",
        }),
        Stripe => json!({
            "signature": "{header.Stripe-Signature}",
            "signaturePrefix": "v1=",
            "signedContent": "{timestamp}.{body}",
            "timestamp": "{signature.t}",
            "redact": [
                "data.object.client_secret", "data.object.confirmation_secret.client_secret",
                "data.object.source.client_secret", "data.previous_attributes.client_secret",
                "data.previous_attributes.confirmation_secret.client_secret",
            ],
            "id": "{body.id}",
            "subject": ["data.object", "related_object"],
            "summary": "[id: {subject.id}][, status: {subject.status}]\
                [, amount: {subject.amount|subject.amount_total|subject.amount_due} {subject.currency}]\
                [, error: {subject.last_payment_error.message|subject.failure_message|subject.reason}]",
        }),
        // Slack shows the response to a command to its user, and rejects any body after a form's submission.
        Slack => json!({
            "signature": "{header.X-Slack-Signature}",
            "signaturePrefix": "v0=",
            "signedContent": "v0:{timestamp}:{body}",
            "timestamp": "{header.X-Slack-Request-Timestamp}",
            "redact": ["token", "bot_access_token", "event.bot_access_token"],
            "challenge": "{body.type=url_verification?}{body.challenge}",
            "probe": "{body.ssl_check}",
            "type": "[{body.event.type|body.type|body.command?command}]",
            "id": "{body.event_id|body.trigger_id}",
            "summary": "[command: {body.command}][, action: {body.actions.action_id|body.callback_id|body.view.callback_id}]\
                [, value: {body.actions.value|body.actions.selected_option.value}][, reaction: {body.event.reaction}]\
                [, text: {body.event.text|body.event.message.text|body.text}]\
                [, user: {body.event.user.id|body.event.user|body.user.username|body.user_name}]\
                [, channel: {body.event.channel.id|body.event.channel|body.event.item.channel|body.channel.name\
                    |body.channel_name}]",
            "reply": "",
        }),
        Linear => json!({
            "signature": "{header.Linear-Signature}",
            "timestamp": "{body.webhookTimestamp}",
            "type": "[{body.type|header.Linear-Event}][.{body.action}]",
            "id": "{header.Linear-Delivery}",
            "subject": ["data", "issueData"],
            "summary": "[id: {subject.identifier|subject.issue.identifier}]\
                [, name: {subject.title|subject.name|subject.issue.title}][, status: {subject.state.name}]\
                [, text: {subject.body}][, url: {body.url|subject.url}]",
        }),
        // `Request-ID` is not an id: each retry has a new one. The retries are 5 minutes apart.
        Sentry => json!({
            "signature": "{header.Sentry-Hook-Signature|header.Sentry-App-Signature}",
            "redact": ["data.installation.code"],
            "type": "{header.Sentry-Hook-Resource}[.{body.action}]",
            "group": "{subject.event_id|subject.id|body.data.comment_id}",
            "resendWindowS": 1200,
            "subject": ["data.event", "data.error", "data.issue", "data.metric_alert"],
            "summary": "[name: {body.data.description_title|subject.title}][, level: {subject.level}]\
                [, culprit: {subject.culprit}][, rule: {body.data.triggered_rule}]\
                [, text: {body.data.description_text|body.data.comment}]\
                [, url: {subject.web_url|subject.permalink|body.data.web_url}]",
        }),
        // `X-Shopify-Event-Id` is not an id: the topics of one action share it.
        Shopify => json!({
            "signature": "{header.X-Shopify-Hmac-Sha256|header.Shopify-Hmac-Sha256}",
            "encoding": "base64",
            "type": "{header.X-Shopify-Topic|header.Shopify-Topic}[.{header.Shopify-Action}]",
            "id": "{header.X-Shopify-Webhook-Id|header.Shopify-Webhook-Id}",
            "summary": "[name: {body.name|body.title}][, status: {body.financial_status|body.status}]\
                [, total: {body.total_price} {body.currency}][, id: {body.id}]\
                [, shop: {header.X-Shopify-Shop-Domain|header.Shopify-Shop-Domain}]",
        }),
        // The window covers the first retries, and is shorter than a practical `repeat_interval`.
        Alertmanager => json!({
            "token": "{bearer|basic}",
            "format": "json",
            "type": "[{body.status}]",
            "group": "{body.receiver} {body.groupKey}",
            "resendWindowS": 10,
            "summary": "[status: {body.alerts.status|body.status}][, alerts: {body.alerts.labels.alertname|body.title}]\
                [, severity: {body.alerts.labels.severity}][, instance: {body.alerts.labels.instance}]\
                [, annotations: {body.alerts.annotations.summary|body.alerts.annotations.description\
                    |body.alerts.annotations.message|body.alerts.annotations}]\
                [{body.alerts.annotations.summary?}, {body.alerts.annotations.description}]\
                [, values: {body.alerts.values}]",
        }),
        // The timestamp is signed only if the contact point names a header for it.
        Grafana => merge_fields(
            get_preset(Alertmanager),
            json!({
                "signature": "{header.X-Grafana-Alerting-Signature|header.X-Grafana-Alert-Signature}",
                "signedContent": "[{timestamp}:]{body}",
                "timestamp": "{header.X-Grafana-Alerting-Signature-Timestamp|header.X-Grafana-Alerting-Timestamp}",
            }),
        ),
        Cloudevents => json!({
            "token": "{bearer|basic|query.access_token}",
            "format": "cloudevents",
            "type": "{body.type}",
            "id": "{body.source} {body.id}",
            "summary": "[source: {body.source}][, subject: {body.subject}][, status: {body.data.status}]\
                [, message: {body.data.message}]",
        }),
        // The secret is the Encrypt Key if the body is signed, and otherwise the Verification Token. Feishu's SDKs do not
        // check the timestamp, and a retry can come 6 hours later.
        Feishu | Lark => json!({
            "token": "{body.header.token|body.token}",
            "signature": "{header.X-Lark-Signature}",
            "signedContent": "{header.X-Lark-Request-Timestamp}{header.X-Lark-Request-Nonce}{secret}{body}",
            "algorithm": "sha256",
            "ciphertext": "{body.encrypt}",
            "redact": ["header.token", "token"],
            "challenge": "{body.type=url_verification?}{body.challenge}",
            "type": "[{body.header.event_type|body.event.type|body.type}]",
            "id": "{body.header.event_id|body.uuid}",
            "subject": ["event"],
            "summary": "[text: {subject.message.content|subject.text}][, action: {subject.action.value}]\
                [, status: {subject.status}][, user: {subject.sender.sender_id.open_id|subject.operator.open_id}]\
                [, chat: {subject.message.chat_id|subject.chat_id}]",
            "reply": "{}",
        }),
    }
}
