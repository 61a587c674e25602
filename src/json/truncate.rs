//! Truncates a document to a size limit. The preserved paths have priority, then the shallowest values.

use std::collections::HashMap;
use std::rc::Rc;

use super::document::Document;
use super::node::{MAX_DEPTH, Node};
use super::path::Path;

/// The maximum bytes per string and items per array, in decreasing order.
const VALUE_LIMITS: [(usize, usize); 3] = [(1000, 10), (200, 3), (60, 1)];

/// A path to preserve, and a test of its values, which selects the array items on that path that are preserved.
pub(crate) type PreservedPath<'a> = (Path<'a>, &'a dyn Fn(&[Node<'_>]) -> bool);

/// Returns at most `max_bytes` of JSON, or `"…"` if nothing fits. A member whose value is a string that starts with
/// `omitted_prefix` is omitted, unless it is preserved.
pub(crate) fn truncate_json(
    document: &Document,
    preserved: &[PreservedPath],
    omitted_prefix: Option<&str>,
    max_bytes: usize,
) -> Document {
    let (mut cache, omitted_prefix) = (ParseCache::default(), omitted_prefix.map(|prefix| format!("\"{prefix}")));
    let mut try_limits = |depth, (max_string_bytes, max_items), max_members| {
        let (cache, omitted_prefix, text) = (&mut cache, omitted_prefix.as_deref(), String::new());
        let mut writer = Truncator { cache, omitted_prefix, text, max_string_bytes, max_items, max_members, max_bytes };
        writer.write_value(document.root(), depth, preserved).map(|()| Document::from_valid_json(writer.text))
    };
    let [.., min_limits] = VALUE_LIMITS;
    let depth = (1..=MAX_DEPTH).take_while(|depth| try_limits(*depth, min_limits, usize::MAX).is_some()).take(6).last();
    let truncated = match depth {
        Some(depth) => VALUE_LIMITS.into_iter().find_map(|limits| try_limits(depth, limits, usize::MAX)),
        // The top level alone exceeds `max_bytes`.
        None => [64, 16, 4, 0].into_iter().find_map(|max_members| try_limits(1, min_limits, max_members)),
    };
    truncated.unwrap_or_else(|| Document::from_text("…"))
}

/// The parsed objects and arrays, by the address of their text. Every attempt traverses the same ones.
#[derive(Default)]
struct ParseCache<'a> {
    objects: HashMap<*const u8, Rc<[(Node<'a>, Node<'a>)]>>,
    arrays: HashMap<*const u8, Rc<[Node<'a>]>>,
}

/// Each method returns `None` if `text` would exceed `max_bytes`.
struct Truncator<'c, 'a> {
    cache: &'c mut ParseCache<'a>,
    omitted_prefix: Option<&'c str>,
    text: String,
    max_string_bytes: usize,
    max_items: usize,
    max_members: usize,
    max_bytes: usize,
}

impl<'a> Truncator<'_, 'a> {
    /// `preserved` has the remainder of each preserved path that passes through `node`.
    fn write_value(&mut self, node: Node<'a>, depth: usize, preserved: &[PreservedPath]) -> Option<()> {
        let source = node.as_str();
        let is_collapsed = source.len() > 2 && depth == 0 && preserved.is_empty();
        let max_scalar_bytes = if preserved.is_empty() { self.max_string_bytes } else { VALUE_LIMITS[0].0 };
        match source.as_bytes()[0] {
            b'{' if is_collapsed => self.push_text("\"{…}\""),
            b'[' if is_collapsed => self.push_text("\"[…]\""),
            b'{' => self.write_object(node, depth, preserved),
            b'[' => self.write_array(node, depth, preserved),
            _ if source.len() <= max_scalar_bytes => self.push_text(source),
            _ => {
                let text = node.to_canonical_string().unwrap_or_default();
                let prefix = &text[..text.floor_char_boundary(self.max_string_bytes)];
                self.push_text(Document::from_text(&format!("{prefix}…")).as_str())
            }
        }
    }

    fn write_object(&mut self, node: Node<'a>, depth: usize, preserved: &[PreservedPath]) -> Option<()> {
        let entry = self.cache.objects.entry(node.as_str().as_ptr());
        let members = entry.or_insert_with(|| node.iter_members().collect()).clone();
        self.push_text("{")?;
        let mut omitted_count = 0;
        for (index, (key, value)) in members.iter().enumerate() {
            let nested = Vec::from_iter(
                preserved.iter().filter_map(|&(path, test)| Some((path.strip_key(&key.to_text())?, test))),
            );
            let has_omitted_prefix = self.omitted_prefix.is_some_and(|prefix| value.as_str().starts_with(prefix));
            if nested.is_empty() && (depth == 0 || index >= self.max_members || has_omitted_prefix) {
                omitted_count += 1;
                continue;
            }
            self.start_element(key.as_str())?;
            self.push_text(":")?;
            self.write_value(*value, depth.saturating_sub(1), &nested)?;
        }
        if omitted_count > 0 {
            self.start_element(&format!("\"…\":\"{omitted_count} more\""))?;
        }
        self.push_text("}")
    }

    fn write_array<'p>(&mut self, node: Node<'a>, depth: usize, preserved: &[PreservedPath<'p>]) -> Option<()> {
        let entry = self.cache.arrays.entry(node.as_str().as_ptr());
        let items = entry.or_insert_with(|| node.iter_items().collect()).clone();
        self.push_text("[")?;
        let (mut preserved_count, mut other_count) = (0, 0);
        for (index, item) in items.iter().enumerate() {
            let descend_path = |&(path, test): &PreservedPath<'p>| {
                let (selected_index, rest) = path.split_index(|| items.len());
                let has_value = || {
                    let mut nodes = Vec::new();
                    rest.select_nodes(*item, &mut nodes);
                    test(&nodes)
                };
                let is_preserved = selected_index
                    .map_or_else(|| preserved_count < VALUE_LIMITS[0].1 && has_value(), |selected| selected == index);
                is_preserved.then_some((rest, test))
            };
            let nested = Vec::from_iter(preserved.iter().filter_map(descend_path));
            match nested.is_empty() {
                true if other_count == self.max_items => continue,
                true => other_count += 1,
                false => preserved_count += 1,
            }
            self.start_element("")?;
            self.write_value(*item, depth.saturating_sub(1), &nested)?;
        }
        if let omitted_count @ 1.. = items.len() - preserved_count - other_count {
            self.start_element(&format!("\"… {omitted_count} more\""))?;
        }
        self.push_text("]")
    }

    /// Writes `text`, preceded by a comma unless it starts the first element of its object or array.
    fn start_element(&mut self, text: &str) -> Option<()> {
        self.push_text(if self.text.ends_with(['{', '[']) { "" } else { "," })?;
        self.push_text(text)
    }

    fn push_text(&mut self, text: &str) -> Option<()> {
        (self.text.len() + text.len() <= self.max_bytes).then(|| self.text.push_str(text))
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    fn preserve_path(path: &str) -> Vec<PreservedPath<'_>> {
        fn has_job(nodes: &[Node<'_>]) -> bool {
            nodes.iter().any(|node| node.to_text() == "job42")
        }
        Path::iter_readings(path).map(|path| (path, &has_job as _)).collect()
    }

    fn generate_value(random: &mut fastrand::Rng, depth: usize) -> Value {
        let width = [0, 2, 6, 400][random.usize(..if depth == 1 { 4 } else { 3 })];
        match random.u8(..if depth == 0 { 2 } else { 4 }) {
            0 => random.u64(..).into(),
            1 => "字\"\n".repeat([1, 10, 300][random.usize(..3)]).into(),
            2 => (0..width).map(|_| generate_value(random, depth - 1)).collect(),
            _ => (0..width).map(|index| (format!("key{index}"), generate_value(random, depth - 1))).collect(),
        }
    }

    #[test]
    fn the_result_is_json_within_the_limit_and_has_the_preserved_path() {
        let mut random = fastrand::Rng::with_seed(5);
        for _ in 0..60 {
            let mut event = json!({"status": "done"});
            for index in 0..[3, 300][random.usize(..2)] {
                event[format!("part{index}")] = generate_value(&mut random, if index < 3 { 3 } else { 0 });
            }
            event["run"] = json!({"log": "x".repeat(5000), "head": {"commit": {"sha": "ab12"}}});
            let max_bytes = random.usize(1024..8192);
            let truncated = truncate_json(
                &Document::parse(&event.to_string()).unwrap(),
                &preserve_path("run.head.commit.sha"),
                None,
                max_bytes,
            );
            let truncated = truncated.as_str();
            let value: Value = serde_json::from_str(truncated).unwrap();
            assert!(truncated.len() <= max_bytes);
            assert_eq!(
                (&value["status"], &value["run"]["head"]["commit"]["sha"]),
                (&json!("done"), &json!("ab12")),
                "{truncated}"
            );
        }
    }

    #[test]
    fn a_matching_array_item_is_preserved_at_any_index() {
        let jobs: Vec<_> = (0..50).map(|n| json!({"name": format!("job{n}"), "log": "x".repeat(900)})).collect();
        let document = Document::parse(&json!({"jobs": jobs}).to_string()).unwrap();
        for path in ["jobs.name", "jobs.42.name", "$.jobs[42].name", "jobs[*].name", "jobs[-8].name"] {
            assert!(truncate_json(&document, &preserve_path(path), None, 2000).as_str().contains("job42"), "{path}");
        }
    }

    #[test]
    fn a_string_with_the_omitted_prefix_is_omitted_unless_preserved() {
        let document = Document::parse(r#"{"a":"api/1","b":"api/2","c":"page"}"#).unwrap();
        let truncated = truncate_json(&document, &preserve_path("b"), Some("api/"), 1000);
        assert_eq!(truncated.as_str(), r#"{"b":"api/2","c":"page","…":"1 more"}"#);
    }
}
