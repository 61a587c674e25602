//! Untrusted text inside a message.

/// `text` as a JSON string of about `max_bytes`, so that it cannot be read as part of the surrounding message.
pub(super) fn quote_text(text: &str, max_bytes: usize) -> String {
    serde_json::json!(crate::text::sanitize_and_truncate(text, max_bytes)).to_string()
}
