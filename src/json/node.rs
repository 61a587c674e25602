//! The text of one value, and iteration over its children without building a tree.
//!
//! The text need not be valid, because a log line may be truncated or be a Python `repr`. Iteration ends at the first
//! child that cannot be read.

use std::borrow::Cow;

use super::number::Number;

pub(super) const MAX_DEPTH: usize = 32;

/// Never empty. A string includes both of its quotes.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Node<'a>(pub(super) &'a str);

impl<'a> Node<'a> {
    /// Splits off the value at the start of `text`. An unclosed object or array extends to the end of `text`.
    /// `None` for an unterminated scalar, which may be incomplete.
    pub(crate) fn split_first(text: &'a str) -> Option<(Self, &'a str)> {
        let text = text.trim_ascii_start();
        let end = find_value_end(text.as_bytes()).or_else(|| text.starts_with(['{', '[']).then_some(text.len()))?;
        (end > 0).then(|| (Self(text[..end].trim_ascii_end()), &text[end..]))
    }

    /// Like [`Self::split_first`], if `text` starts with `{`, a quoted key and a colon.
    pub(crate) fn split_object(text: &'a str) -> Option<(Self, &'a str)> {
        split_key(text.strip_prefix('{')?).and_then(|_| Self::split_first(text))
    }

    pub(crate) fn as_str(self) -> &'a str {
        self.0
    }

    pub(crate) fn is_array(self) -> bool {
        self.0.starts_with('[')
    }

    pub(crate) fn is_scalar(self) -> bool {
        !self.0.starts_with(['{', '['])
    }

    /// Whether the text has the end of the value.
    pub(crate) fn is_complete(self) -> bool {
        self.is_scalar() || find_value_end(self.0.as_bytes()).is_some()
    }

    /// The keys and values. Empty if this is not an object.
    pub(crate) fn iter_members(self) -> impl Iterator<Item = (Self, Self)> {
        let mut remainder = self.0.strip_prefix('{');
        std::iter::from_fn(move || {
            let (key, rest) = split_key(remainder.take()?)?;
            let (value, rest) = Self::split_first(rest)?;
            remainder = rest.trim_ascii_start().strip_prefix(',');
            Some((key, value))
        })
    }

    /// Empty if this is not an array.
    pub(crate) fn iter_items(self) -> impl Iterator<Item = Self> {
        let mut remainder = self.0.strip_prefix('[');
        std::iter::from_fn(move || {
            let (item, rest) = Self::split_first(remainder.take()?)?;
            remainder = rest.trim_ascii_start().strip_prefix(',');
            Some(item)
        })
    }

    /// Calls `visit` on this value or, for an array, on each item at any depth.
    pub(crate) fn visit_leaves(self, visit: &mut impl FnMut(Self)) {
        self.visit_leaves_within(MAX_DEPTH, visit);
    }

    fn visit_leaves_within(self, depth: usize, visit: &mut impl FnMut(Self)) {
        match depth.checked_sub(1).filter(|_| self.is_array()) {
            Some(depth) => self.iter_items().for_each(|item| item.visit_leaves_within(depth, visit)),
            None => visit(self),
        }
    }

    /// The decoded content of a string, or the text of any other value.
    pub(crate) fn to_text(self) -> Cow<'a, str> {
        if !self.is_string() {
            return self.0.into();
        }
        let content = &self.0[1..self.0.len() - 1];
        if !content.bytes().any(|byte| byte == b'\\') {
            return content.into();
        }
        let unescape_quotes = |_| content.replace("\\'", "'").replace("\\\"", "\"");
        serde_json::from_str::<String>(&format!("\"{content}\"")).unwrap_or_else(unescape_quotes).into()
    }

    /// A scalar's form for comparison, in which the number `7` equals the string `"7"`. `None` for an object or array.
    pub(crate) fn to_canonical_string(self) -> Option<String> {
        match self.0.as_bytes().first()? {
            b'{' | b'[' => None,
            b'"' => serde_json::from_str(self.0).ok(),
            b'-' | b'0'..=b'9' if self.0.contains(['.', 'e', 'E']) => Some(self.0.parse::<f64>().ok()?.to_string()),
            _ => Some(self.0.into()),
        }
    }

    /// The canonical strings that a scalar equals: the number `1.50` equals both "1.50" and "1.5".
    pub(crate) fn iter_forms(self) -> impl Iterator<Item = Cow<'a, str>> {
        let [first, second] = match self.0 {
            _ if self.is_string() || !self.is_scalar() => [None, None],
            "True" => [Some("true".into()), None],
            "False" => [Some("false".into()), None],
            "None" => [Some("null".into()), None],
            text if text.contains(['.', 'e', 'E']) => Number::parse(text).map_or_default(|number| number.list_forms()),
            _ => [None, None],
        };
        let text = self.is_scalar().then(|| self.to_text());
        text.into_iter().chain([first, second].into_iter().flatten().map(Cow::Owned))
    }

    fn is_string(self) -> bool {
        matches!(self.0.as_bytes().first(), Some(b'"' | b'\''))
    }
}

/// Splits `text` after a quoted key and its colon.
fn split_key(text: &str) -> Option<(Node<'_>, &str)> {
    let text = text.trim_ascii_start();
    matches!(text.as_bytes().first()?, b'"' | b'\'').then_some(())?;
    let (key, rest) = text.split_at(find_string_end(text.as_bytes(), 0)? + 1);
    Some((Node(key), rest.trim_ascii_start().strip_prefix(':')?))
}

/// The length of the value at the start of `bytes`, or `None` if `bytes` ends first.
fn find_value_end(bytes: &[u8]) -> Option<usize> {
    let (mut index, mut depth) = (0, 0_usize);
    loop {
        match *bytes.get(index)? {
            b'"' | b'\'' => {
                index = find_string_end(bytes, index)?;
                if depth == 0 {
                    return Some(index + 1);
                }
            }
            b'{' | b'[' | b'(' => depth += 1,
            b'}' | b']' | b')' | b',' if depth == 0 => return Some(index),
            b'}' | b']' | b')' if depth == 1 => return Some(index + 1),
            b'}' | b']' | b')' => depth -= 1,
            _ => {}
        }
        index += 1;
    }
}

/// The index of the quote that closes the string opened at `start`.
pub(super) fn find_string_end(bytes: &[u8], start: usize) -> Option<usize> {
    let (quote, mut index) = (bytes[start], start + 1);
    loop {
        index += memchr::memchr2(quote, b'\\', bytes.get(index..)?)?;
        if bytes[index] == quote {
            return Some(index);
        }
        index += 2;
    }
}
