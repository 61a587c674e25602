//! Finds the JSON objects and logfmt pairs of a line, wherever they start.

use memchr::memchr2;

use super::field::{Field, is_cjk_punctuation};
use crate::json::{Node, Path};

pub(super) enum LineItem<'a> {
    Object(Node<'a>),
    Pair(&'a str, Field<'a>),
}

/// Text inside a JSON object or a pair's value is not searched for further items.
pub(super) fn parse_items(line: &str) -> Vec<LineItem<'_>> {
    let (mut items, mut rest) = (Vec::new(), line);
    while let Some(offset) = memchr2(b'{', b'=', rest.as_bytes()) {
        let (before, text) = rest.split_at(offset);
        rest = &text[1..];
        if let Some((object, after)) = Node::split_object(text) {
            items.push(LineItem::Object(object));
            rest = after;
        } else if text.starts_with('=') {
            let key = &before[before.trim_end_matches(is_key_char).len()..];
            if !key.is_empty() {
                let value;
                (value, rest) = split_value(rest);
                items.push(LineItem::Pair(key, value));
            }
        }
    }
    items
}

/// Replaces the content of `fields` with the values at `path`.
pub(super) fn select_fields<'a>(items: &[LineItem<'a>], path: &str, fields: &mut Vec<Field<'a>>) {
    fields.clear();
    let mut nodes = Vec::new();
    for path in Path::iter_readings(path) {
        for item in items {
            let (key, value) = match *item {
                LineItem::Object(object) => (None, Field::Json(object)),
                LineItem::Pair(key, value) => (Some(key), value),
            };
            // Python's default log format puts `INFO:root:` directly before the first key.
            let rest = key.and_then(|key| path.strip_key(key).or_else(|| path.strip_key(key.rsplit_once(':')?.1)));
            match value {
                // In `data={"id":1}`, both `data.id` and `id` select the value.
                Field::Json(node) => rest.unwrap_or(path).select_nodes(node, &mut nodes),
                Field::Text(_) => fields.extend(rest.is_some_and(Path::is_end).then_some(value)),
            }
        }
        fields.extend(nodes.drain(..).map(Field::Json));
        if !fields.is_empty() {
            return;
        }
    }
}

/// Splits off the logfmt value at the start of `text`.
pub(super) fn split_value(text: &str) -> (Field<'_>, &str) {
    let first_item = text.strip_prefix('[').unwrap_or(text);
    let is_json = first_item.starts_with(['"', '\'']) || (text.starts_with('[') && first_item.starts_with('{'));
    if let Some((node, rest)) = Node::split_object(text).or_else(|| is_json.then(|| Node::split_first(text))?) {
        return (Field::Json(node), rest);
    }
    // A progress bar ends with `loss=0.5, acc=0.9]`.
    let (mut depth, mut is_ascii) = (0_usize, true);
    let is_end = |&(index, character): &(usize, char)| {
        let follows_ascii = index > 0 && is_ascii;
        is_ascii &= character.is_ascii();
        match character {
            ' ' | '\t' => true,
            // Chinese text has no space after its punctuation.
            _ if follows_ascii && is_cjk_punctuation(character) => true,
            '(' | '[' | '{' | '（' | '【' => {
                depth += 1;
                false
            }
            ')' | ']' | '}' | '）' | '】' => depth.checked_sub(1).map(|outer| depth = outer).is_none(),
            ',' | ';' | '|' | '，' | '；' | '、' | '。' => {
                depth == 0 && is_pair_boundary(text[index + character.len_utf8()..].trim_prefix('|'))
            }
            _ => false,
        }
    };
    let (value, rest) = text.split_at(text.char_indices().find(is_end).map_or(text.len(), |(index, _)| index));
    (Field::Text(value), rest)
}

/// Whether the separator before `rest` ends a pair, and so is not part of its value.
fn is_pair_boundary(rest: &str) -> bool {
    let after_key = rest.trim_start_matches(is_key_char);
    let key_length = rest.len() - after_key.len();
    matches!((key_length, after_key.as_bytes()), (0, [] | [b' ' | b'\t', ..] | [b'{', b'"', ..]) | (1.., [b'=', ..]))
}

fn is_key_char(character: char) -> bool {
    !matches!(character, ' ' | '\t' | '=' | '"' | '\'' | ',' | ';' | '|' | '(' | ')' | '[' | ']' | '{' | '}')
        && !is_cjk_punctuation(character)
}
