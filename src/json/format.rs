//! Formats a document on several lines, for readers that page by line or truncate long lines.

use super::document::Document;
use super::node::Node;

const MAX_INLINE_BYTES: usize = 200;

/// Writes each object or array of more than `MAX_INLINE_BYTES` with one child per line, without indentation.
pub(crate) fn format_multiline(document: &Document) -> String {
    let mut text = String::with_capacity(document.as_str().len() * 9 / 8);
    write_multiline(document.root(), &mut text);
    text + "\n"
}

fn write_multiline(node: Node<'_>, text: &mut String) {
    let source = node.as_str();
    let children = if source.len() > MAX_INLINE_BYTES { parse_children(node) } else { Vec::new() };
    if children.is_empty() {
        return *text += source;
    }
    for (index, (key, value)) in children.into_iter().enumerate() {
        text.extend([if index == 0 { &source[..1] } else { "," }, "\n"]);
        text.extend(key.iter().flat_map(|key| [key.as_str(), ":"]));
        write_multiline(value, text);
    }
    text.extend(["\n", &source[source.len() - 1..]]);
}

/// An object's members, or an array's items, which have no key.
fn parse_children(node: Node<'_>) -> Vec<(Option<Node<'_>>, Node<'_>)> {
    let members = node.iter_members().map(|(key, value)| (Some(key), value));
    members.chain(node.iter_items().map(|item| (None, item))).collect()
}

/// Indents by two spaces. Stops at the first value that would start after `max_bytes`.
pub(crate) fn format_indented(document: &Document, max_bytes: usize) -> String {
    let mut text = String::new();
    write_indented(document.root(), "\n", max_bytes, &mut text);
    text
}

fn write_indented(node: Node<'_>, line_start: &str, max_bytes: usize, text: &mut String) {
    let children = parse_children(node);
    if children.is_empty() {
        return *text += node.as_str();
    }
    let (child_start, source) = (format!("{line_start}  "), node.as_str());
    for (index, (key, value)) in children.into_iter().enumerate() {
        if text.len() > max_bytes {
            return;
        }
        text.extend([if index == 0 { &source[..1] } else { "," }, &child_start]);
        text.extend(key.iter().flat_map(|key| [key.as_str(), ": "]));
        write_indented(value, &child_start, max_bytes, text);
    }
    text.extend([line_start, &source[source.len() - 1..]]);
}

/// Each string of more than `line_width` bytes, wrapped at `line_width` characters, under its path from `root_name`.
pub(crate) fn format_long_strings(document: &Document, root_name: &str, line_width: usize) -> Option<String> {
    let mut text = String::new();
    write_long_strings(document.root(), root_name, line_width, &mut text);
    (!text.is_empty()).then_some(text)
}

fn write_long_strings(node: Node<'_>, path: &str, line_width: usize, text: &mut String) {
    for (index, (key, value)) in parse_children(node).into_iter().enumerate() {
        if value.as_str().len() > line_width {
            let segment = key.map_or_else(|| index.to_string(), |key| key.to_canonical_string().unwrap_or_default());
            write_long_strings(value, &format!("{path}.{segment:.60}"), line_width, text);
        }
    }
    let Some(string) = node.to_canonical_string().filter(|_| node.as_str().len() > line_width) else { return };
    *text += &format!("==> {path} <==\n");
    for line in string.lines() {
        let chunks: Vec<_> = Vec::from_iter(line.chars()).chunks(line_width).map(String::from_iter).collect();
        *text += &(chunks.join("\n") + "\n");
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    #[test]
    fn formatting_is_lossless_and_long_strings_are_wrapped() {
        let event = json!({"run": {"logs": ["short", format!("first\n{}the end", "字".repeat(4000))]}});
        let document = Document::parse(&event.to_string()).unwrap();
        assert_eq!(serde_json::from_str::<Value>(&format_multiline(&document)).unwrap(), event);
        assert_eq!(format_indented(&document, usize::MAX), format!("{event:#}"));
        let text = format_long_strings(&document, "event", 1500).unwrap();
        assert!(text.starts_with("==> event.run.logs.1 <==\nfirst\n") && text.ends_with("the end\n"));
        assert!(text.lines().all(|line| line.chars().count() <= 1500));
    }
}
