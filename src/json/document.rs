//! A validated JSON text.

use serde_json::value::RawValue;
use serde_json::{Map, Value};

use super::node::{MAX_DEPTH, Node, find_string_end};

#[derive(Debug, thiserror::Error)]
pub(crate) enum JsonError {
    #[error("The input is not valid JSON: {0}.")]
    Syntax(#[from] serde_json::Error),
    #[error("The JSON is nested more than {MAX_DEPTH} levels deep; flatten it.")]
    TooDeep,
}

/// Valid JSON with no whitespace between tokens, and no unescaped control character or line separator.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Document(String);

impl Document {
    pub(crate) fn parse(text: &str) -> Result<Self, JsonError> {
        serde_json::from_str::<&RawValue>(text)?;
        let (mut compact, mut depth) = (String::with_capacity(text.len()), 0);
        let (bytes, mut index, mut copy_start) = (text.as_bytes(), 0, 0);
        while let Some(byte) = bytes.get(index) {
            match byte {
                b'"' => index = find_string_end(bytes, index).expect("a valid string is closed"),
                b' ' | b'\t' | b'\r' | b'\n' => {
                    compact += &text[copy_start..index];
                    copy_start = index + 1;
                }
                b'{' | b'[' if depth > MAX_DEPTH => return Err(JsonError::TooDeep),
                b'{' | b'[' => depth += 1,
                b'}' | b']' => depth -= 1,
                _ => {}
            }
            index += 1;
        }
        Ok(Self(escape_line_breaks(compact + &text[copy_start..])))
    }

    pub(crate) fn from_value(value: &Value) -> Self {
        Self(escape_line_breaks(value.to_string()))
    }

    /// A JSON string with the content `text`.
    pub(crate) fn from_text(text: &str) -> Self {
        Self::from_value(&text.into())
    }

    pub(crate) fn from_members(members: impl IntoIterator<Item = (impl AsRef<str>, Self)>) -> Self {
        let mut text = String::from("{");
        for (key, value) in members {
            text.extend([if text.len() > 1 { "," } else { "" }, &Self::from_text(key.as_ref()).0, ":", &value.0]);
        }
        Self(text + "}")
    }

    pub(crate) fn from_items(items: &[Self]) -> Self {
        Self(format!("[{}]", items.iter().map(Self::as_str).collect::<Vec<_>>().join(",")))
    }

    /// Skips validation: `text` must be the text of a `Document`.
    pub(crate) fn from_valid_json(text: String) -> Self {
        Self(text)
    }

    pub(crate) fn as_str(&self) -> &str {
        &self.0
    }

    pub(crate) fn root(&self) -> Node<'_> {
        Node(&self.0)
    }
}

/// The non-null members of `object`. Nested values are unchanged.
pub(crate) fn remove_nulls(object: Value) -> Map<String, Value> {
    let Value::Object(mut members) = object else { return Map::new() };
    members.retain(|_, value| !value.is_null());
    members
}

/// Escapes U+007F to U+009F, U+2028 and U+2029, which JSON allows unescaped in a string.
fn escape_line_breaks(json: String) -> String {
    let (mut escaped, mut copy_start) = (String::new(), 0);
    for index in memchr::memchr3_iter(0x7F, 0xC2, 0xE2, json.as_bytes()) {
        if let Some(character @ ('\u{7f}'..='\u{9f}' | '\u{2028}' | '\u{2029}')) = json[index..].chars().next() {
            escaped += &format!("{}\\u{:04x}", &json[copy_start..index], u32::from(character));
            copy_start = index + character.len_utf8();
        }
    }
    if copy_start == 0 { json } else { escaped + &json[copy_start..] }
}

#[cfg(test)]
mod tests {
    use std::assert_matches;

    use proptest::prelude::*;

    use super::*;

    #[test]
    fn parsing_gives_one_line_and_preserves_every_digit() {
        let document =
            Document::parse("{ \"b\" : 123456789012345678901234567890,\r\n \"a\": \"x \\\" \u{2028}\\\\\" }").unwrap();
        assert_eq!(document.as_str(), r#"{"b":123456789012345678901234567890,"a":"x \" \u2028\\"}"#);
    }

    #[test]
    fn depth_is_limited_and_brackets_in_strings_do_not_count() {
        let build_nested = |depth| format!("{}{}", "[".repeat(depth), "]".repeat(depth));
        assert!(Document::parse(&build_nested(MAX_DEPTH + 1)).is_ok());
        assert_matches!(Document::parse(&build_nested(MAX_DEPTH + 2)), Err(JsonError::TooDeep));
        assert_matches!(Document::parse(&build_nested(500_000)), Err(JsonError::TooDeep));
        assert!(Document::parse(&format!("{:?}", build_nested(99))).is_ok());
        assert_matches!(Document::parse("{'a':1}"), Err(JsonError::Syntax(_)));
    }

    proptest! {
        #[test]
        fn a_constructed_document_equals_the_parsed_one(
            members in prop::collection::btree_map("[a\"\\\\\n\u{85}\u{2028}]{0,3}", prop::collection::vec(any::<String>(), 0..3), 0..4),
        ) {
            let build_array = |texts: &[String]| Document::from_items(&Vec::from_iter(texts.iter().map(|text| Document::from_text(text))));
            let constructed = Document::from_members(members.iter().map(|(key, texts)| (key, build_array(texts))));
            prop_assert_eq!(constructed, Document::parse(&serde_json::to_string(&members).unwrap()).unwrap());
        }
    }
}
