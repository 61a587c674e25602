//! Selects values by path: `a.b`, `a[0].b`, `a.0.b`, `a[-1]`, `a[*].b`, `a["b.c"]` or `$.a`.
//!
//! A path is not parsed in advance. Each key of the document is tested as a prefix of it, so a key may contain dots
//! or brackets.

use std::collections::{HashMap, HashSet};

use serde_json::Value;

use super::document::Document;
use super::node::{MAX_DEPTH, Node};

/// The part of a path that has not been traversed.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Path<'p>(Option<&'p str>);

impl<'p> Path<'p> {
    /// The readings of `text`, by precedence: as written, then without a leading `$` or `.`.
    pub(crate) fn iter_readings(text: &'p str) -> impl Iterator<Item = Self> {
        let relative =
            Self::from_remainder(text.trim_prefix('$')).filter(|path| path.0.is_some_and(|rest| rest != text));
        std::iter::once(Self(Some(text))).chain(relative)
    }

    pub(crate) fn is_end(self) -> bool {
        self.0.is_none()
    }

    /// The rest of the path, if it starts with `key`.
    pub(crate) fn strip_key(self, key: &str) -> Option<Self> {
        let text = self.0?;
        let Some(bracketed) = text.strip_prefix('[').filter(|_| !key.starts_with('[')) else {
            return Self::from_remainder(text.strip_prefix(key)?);
        };
        let rest = bracketed.strip_prefix(['"', '\''])?.strip_prefix(key)?.strip_prefix(['"', '\''])?;
        Self::from_remainder(rest.strip_prefix(']')?)
    }

    /// For an array: the index that the path selects, or `None` for every item, and the path within an item.
    pub(super) fn split_index(self, count_items: impl FnOnce() -> usize) -> (Option<usize>, Self) {
        let Some(text) = self.0 else { return (None, self) };
        let bracketed = text.strip_prefix('[').and_then(|rest| rest.split_once(']'));
        let (segment, rest) = bracketed.unwrap_or_else(|| text.split_at(text.find(['.', '[']).unwrap_or(text.len())));
        match (segment.parse::<isize>(), Self::from_remainder(rest)) {
            (Ok(index @ 0..), Some(rest)) => (Some(index.unsigned_abs()), rest),
            (Ok(index), Some(rest)) if bracketed.is_some() => (Some(count_items().wrapping_add_signed(index)), rest),
            (_, Some(rest)) if segment == "*" || (segment.is_empty() && bracketed.is_some()) => (None, rest),
            _ => (None, self),
        }
    }

    /// Appends the values at this path in `node`. An array at the end of the path is one value.
    pub(crate) fn select_nodes<'a>(self, node: Node<'a>, selected: &mut Vec<Node<'a>>) {
        self.select_within(node, MAX_DEPTH + 1, selected);
    }

    fn select_within<'a>(self, node: Node<'a>, depth: usize, selected: &mut Vec<Node<'a>>) {
        if self.is_end() {
            return selected.push(node);
        }
        let Some(depth) = depth.checked_sub(1) else { return };
        if node.is_array() {
            let (index, rest) = self.split_index(|| node.iter_items().count());
            let items = node.iter_items().skip(index.unwrap_or(0)).take(index.map_or(usize::MAX, |_| 1));
            return items.for_each(|item| rest.select_within(item, depth, selected));
        }
        let mut members: Vec<(Self, Node<'a>)> = Vec::new();
        for (key, value) in node.iter_members() {
            let Some(rest) = self.strip_key(&key.to_text()) else { continue };
            // As in JavaScript, the last of two equal keys takes precedence.
            members.retain(|(other, _)| other.0 != rest.0);
            members.push((rest, value));
        }
        // The shortest key that leads to a value takes precedence.
        members.sort_by_key(|(rest, _)| std::cmp::Reverse(rest.0.map(str::len)));
        let initial_count = selected.len();
        for (rest, value) in members {
            if selected.len() == initial_count {
                rest.select_within(value, depth, selected);
            }
        }
    }

    /// `text` follows a key or an index.
    fn from_remainder(text: &'p str) -> Option<Self> {
        match text.as_bytes().first() {
            None => Some(Self(None)),
            Some(b'.') => Some(Self(Some(&text[1..]))),
            Some(b'[') => Some(Self(Some(text))),
            Some(_) => None,
        }
    }
}

/// A document's top-level members, parsed once for several lookups.
pub(crate) struct Fields<'a>(Vec<(Node<'a>, Node<'a>)>);

impl<'a> Fields<'a> {
    pub(crate) fn new(document: &'a Document) -> Self {
        Self(document.root().iter_members().collect())
    }

    /// The string or number at the dotted `path`, which must traverse only objects.
    pub(crate) fn get_scalar(&self, path: &str) -> Option<String> {
        let mut keys = path.split('.');
        let first = find_member(self.0.iter().copied(), keys.next()?)?;
        let node = keys.try_fold(first, |node, key| find_member(node.iter_members(), key))?;
        node.to_canonical_string().filter(|_| !matches!(node.as_str(), "null" | "true" | "false"))
    }
}

/// Memoizes the values at each path of one document.
pub(crate) struct PathCache<'a>([Option<Node<'a>>; 3], HashMap<String, Vec<Node<'a>>>);

impl<'a> PathCache<'a> {
    pub(crate) fn new(document: &'a Document) -> Self {
        Self::from_roots([Some(document.root()), None, None])
    }

    /// A path is resolved in the first of `roots` that has a value at it.
    pub(crate) fn from_roots(roots: [Option<Node<'a>>; 3]) -> Self {
        Self(roots, HashMap::new())
    }

    pub(crate) fn get_nodes(&mut self, path: &str) -> &[Node<'a>] {
        self.1.entry(path.into()).or_insert_with(|| {
            let mut nodes = Vec::new();
            for root in self.0.into_iter().flatten() {
                for reading in Path::iter_readings(path) {
                    if nodes.is_empty() {
                        reading.select_nodes(root, &mut nodes);
                    }
                }
            }
            nodes
        })
    }

    /// Each canonical string that a scalar at `path` equals.
    pub(crate) fn collect_forms(&mut self, path: &str) -> HashSet<String> {
        let mut forms = HashSet::new();
        for node in self.get_nodes(path) {
            node.visit_leaves(&mut |leaf| forms.extend(leaf.iter_forms().map(String::from)));
        }
        forms
    }
}

/// The canonical string of a scalar. `None` for an object or an array.
pub(crate) fn to_canonical_string(value: &Value) -> Option<String> {
    value.as_str().map(String::from).or_else(|| Document::from_value(value).root().to_canonical_string())
}

/// As in JavaScript, the last of two equal keys takes precedence.
fn find_member<'a>(members: impl Iterator<Item = (Node<'a>, Node<'a>)>, key: &str) -> Option<Node<'a>> {
    members.filter(|(name, _)| name.to_text() == key).last().map(|(_, value)| value)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_scalar_preserves_every_digit() {
        let document = Document::parse(r#"{"b": 123456789012345678901234567890}"#).unwrap();
        assert_eq!(Fields::new(&document).get_scalar("b").unwrap(), "123456789012345678901234567890");
    }

    #[test]
    fn paths_traverse_objects_and_arrays() {
        let text = r#"{"run":{"id":7,"ok":true,"t":1.50},"tags":[{"n":"a"},{"n":["b","c"]}],"x.y":null,"\u952e":"值",
            "log":{"file":1,"dup":1},"log.level":"warn","log.dup":2,"http.req":{"id":3},"form[0]":4,"$":{"own":5},
            "twice":1,"twice":2,"grid":[[1,2],[3,4]]}"#;
        let document = Document::parse(text).unwrap();
        for (path, expected) in [
            ("run.id", &["7"][..]),
            ("run.ok", &["true"]),
            ("run.t", &["1.5", "1.50"]),
            ("tags.n", &["a", "b", "c"]),
            ("tags.1.n.0", &["b"]),
            ("x.y", &["null"]),
            ("键", &["值"]),
            ("run", &[]),
            ("run.id.more", &[]),
            ("tags[0].n", &["a"]),
            ("$.tags[-1].n[-2]", &["b"]),
            ("tags[-3].n", &[]),
            ("tags[2].n", &[]),
            ("tags[*].n", &["a", "b", "c"]),
            (".tags[].n[1]", &["c"]),
            ("grid[1][0]", &["3"]),
            ("$['x.y']", &["null"]),
            ("run[\"id\"]", &["7"]),
            ("log.level", &["warn"]),
            ("log.dup", &["1"]),
            ("http.req.id", &["3"]),
            ("form[0]", &["4"]),
            ("$.own", &["5"]),
            ("twice", &["2"]),
        ] {
            let mut forms = Vec::from_iter(PathCache::new(&document).collect_forms(path));
            forms.sort();
            assert_eq!(forms, expected, "{path}");
        }
    }
}
