//! Formats a session's console errors and uncaught exceptions, and keeps a bounded log of the most recent errors.

use std::collections::VecDeque;
use std::sync::{Arc, Weak};

use serde_json::Value;
use tokio::sync::Notify;

use crate::browser::cdp::{Exception, Property, RemoteObject, StackTrace};
use crate::browser::injected::SOURCE_URL;

const MAX_LOG_BYTES: usize = 1 << 20;
const MAX_ENTRY_BYTES: usize = 8192;

#[derive(Default)]
pub(crate) struct ErrorLog {
    entries: VecDeque<String>,
    byte_size: usize,
    /// Includes evicted entries.
    pub total_count: u64,
    subscribers: Vec<Weak<Notify>>,
}

impl ErrorLog {
    pub(crate) fn add(&mut self, text: &str) {
        let text = &text[..text.floor_char_boundary(MAX_ENTRY_BYTES)];
        self.byte_size += text.len();
        self.total_count += 1;
        self.entries.push_back(text.into());
        while self.byte_size > MAX_LOG_BYTES {
            self.byte_size -= self.entries.pop_front().map_or(0, |oldest| oldest.len());
        }
        self.subscribers.iter().filter_map(Weak::upgrade).for_each(|notify| notify.notify_one());
    }

    /// Of the errors from `index` on, returns the number evicted and the remaining entries.
    pub(crate) fn read_from(&self, index: u64) -> (u64, impl Iterator<Item = &String>) {
        let first_index = self.total_count - self.entries.len() as u64;
        (first_index.saturating_sub(index), self.entries.iter().skip(index.saturating_sub(first_index) as usize))
    }

    /// Signals `notify` for each new error, until the caller drops it.
    pub(crate) fn subscribe(&mut self, notify: &Arc<Notify>) {
        self.subscribers.retain(|notify| notify.strong_count() > 0);
        self.subscribers.push(Arc::downgrade(notify));
    }

    pub(crate) fn has_subscribers(&self) -> bool {
        self.subscribers.iter().any(|notify| notify.strong_count() > 0)
    }
}

pub(super) fn format_console_error(arguments: &[RemoteObject], trace: Option<&StackTrace>) -> String {
    let mut values = arguments.iter().map(format_object);
    let format = values.next().unwrap_or_default();
    let mut parts = format.split('%');
    let mut text = parts.next().unwrap_or_default().to_owned();
    for part in parts {
        match part.strip_prefix(['s', 'd', 'i', 'f', 'o', 'O', 'c']).and_then(|rest| Some((values.next()?, rest))) {
            Some((_style, rest)) if part.starts_with('c') => text += rest,
            Some((value, rest)) => text.extend([&value, rest]),
            None => text.extend(["%", part]),
        }
    }
    values.for_each(|value| text.extend([" ", &value]));
    let caller = trace.and_then(|trace| trace.call_frames.first());
    append_location(format!("console.error: {text}"), caller.map(|caller| (caller.url.as_str(), caller.line_number)))
}

pub(crate) fn format_exception(Exception { text, exception, url, line_number }: &Exception) -> String {
    let thrown = exception.as_ref().map_or_default(format_object);
    append_location(format!("{text} {thrown}"), url.as_deref().map(|url| (url, *line_number)))
}

/// Appends `location` unless `text` has a stack trace, from which the injected scripts' frames are removed.
fn append_location(text: String, location: Option<(&str, i64)>) -> String {
    match location.filter(|(url, _)| !url.is_empty() && !text.contains("\n    at ")) {
        Some((url, line)) => format!("{text} ({url}:{})", line + 1),
        None => text.lines().filter(|line| !line.contains(SOURCE_URL)).collect::<Vec<_>>().join("\n"),
    }
}

fn format_object(object: &RemoteObject) -> String {
    let plain = object.preview.as_ref().filter(|preview| matches!(preview.subtype.as_deref(), None | Some("array")));
    match (&object.value, plain, &object.description) {
        (Value::String(text), ..) => text.clone(),
        (_, Some(preview), _) => {
            let format_property = |Property { name, value }: &_| format!("{name}: {}", value.as_deref().unwrap_or("…"));
            format!("{{{}}}", preview.properties.iter().map(format_property).collect::<Vec<_>>().join(", "))
        }
        (_, _, Some(description)) => description.clone(),
        _ if object.r#type == "undefined" => object.r#type.clone(),
        (value, ..) => value.to_string(),
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_console_call_substitutes_its_format_specifiers() {
        let text = |value: &str| json!({"type": "string", "value": value});
        let object = json!({"type": "object", "preview": {"properties": [{"name": "id", "value": "7"}]}});
        let arguments =
            json!([text("%cWarning: %s is 100% %o"), text("color: red"), text("key"), object, {"type": "undefined"}]);
        let arguments: Vec<RemoteObject> = serde_json::from_value(arguments).unwrap();
        assert_eq!(format_console_error(&arguments, None), "console.error: Warning: key is 100% {id: 7} undefined");
    }

    #[test]
    fn evicted_entries_are_counted() {
        let mut errors = ErrorLog::default();
        (0..300).for_each(|_| errors.add(&"x".repeat(100_000)));
        let (evicted_count, entries) = errors.read_from(10);
        assert_eq!((evicted_count, entries.count()), (162, 128));
    }
}
