//! Checks that framing yields one message per NUL for any read size, and that valid JSON remains valid.

use std::io::BufReader;

use serde::de::IgnoredAny;

use super::events::Event;
use super::framing::read_message;

const LIMIT: usize = 300;

/// The first byte is the read size.
pub(crate) fn check(input: &[u8]) {
    let Some((size, bytes)) = input.split_first() else { return };
    let mut pipe = BufReader::with_capacity(usize::from(*size).max(1), bytes);
    for sent in bytes.split_inclusive(|byte| *byte == 0).filter_map(|message| message.strip_suffix(b"\0")) {
        let message = read_message(&mut pipe, LIMIT as u64).unwrap().unwrap();
        if sent.len() > LIMIT {
            assert_eq!(message, "");
        } else if sent.starts_with(b"\"") && serde_json::from_slice::<IgnoredAny>(sent).is_ok() {
            serde_json::from_str::<String>(&message).unwrap();
        } else if let Ok(value) = serde_json::from_slice::<serde_json::Value>(sent) {
            assert_eq!(serde_json::from_str::<serde_json::Value>(&message).unwrap(), value);
        }
        let _must_not_panic = serde_json::from_str::<Event>(&message);
    }
    assert!(read_message(&mut pipe, LIMIT as u64).unwrap().is_none_or(|partial| partial.is_empty()));
}
