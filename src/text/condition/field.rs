//! A value that a path selects.

use std::borrow::Cow;

use crate::json::Node;

#[derive(Clone, Copy, Debug)]
pub(super) enum Field<'a> {
    Json(Node<'a>),
    /// An unquoted logfmt value or a named group, which has no type.
    Text(&'a str),
}

impl<'a> Field<'a> {
    /// The source text, with any quotes.
    pub(super) fn as_str(self) -> &'a str {
        match self {
            Self::Json(node) => node.as_str(),
            Self::Text(text) => text,
        }
    }

    /// `None` for an object or an array.
    pub(super) fn to_text(self) -> Option<Cow<'a, str>> {
        match self {
            Self::Json(node) => node.is_scalar().then(|| node.to_text()),
            Self::Text(text) => Some(text.into()),
        }
    }

    /// Calls `visit` on this value or, for an array, on each item.
    pub(super) fn visit_leaves(self, visit: &mut impl FnMut(Self)) {
        match self {
            Self::Json(node) => node.visit_leaves(&mut |leaf| visit(Self::Json(leaf))),
            Self::Text(_) => visit(self),
        }
    }
}

/// Removes a percent sign, and the punctuation that a group such as `(?<loss>\S+)` captures after a number.
pub(super) fn trim_number(text: &str) -> &str {
    let is_suffix = |last| matches!(last, '%' | ',' | ';' | ':' | '.' | ')' | ']' | '}') || is_cjk_punctuation(last);
    text.trim_ascii().trim_end_matches(is_suffix)
}

pub(super) fn is_cjk_punctuation(character: char) -> bool {
    matches!(character, '，' | '；' | '、' | '。' | '：' | '！' | '？' | '（' | '）' | '【' | '】' | '\u{3000}')
}
