//! Compares a `match` object with recent lines, to report a path that cannot match them.

use std::collections::BTreeSet;

use super::error::quote_text;
use super::field::{Field, trim_number};
use super::line_conditions::LineConditions;
use super::line_fields::{LineItem, parse_items};
use crate::json::{Node, Number};
use crate::text::line::is_blank;
use crate::text::secrets::mask_secrets;
use crate::text::truncate::sanitize_and_truncate;

const SAMPLE_BYTES: usize = 32 << 10;
const MAX_KNOWN_PATHS: usize = 500;
const MAX_PATH_DEPTH: usize = 8;
const MAX_REPORTED_PATHS: usize = 3;
const MAX_SIMILAR_PATHS: usize = 3;
const MAX_LISTED_PATHS: usize = 10;
const MAX_QUOTED_BYTES: usize = 60;
/// The Jaro-Winkler similarity from which a key may be a misspelling.
const MIN_SIMILARITY: f64 = 0.8;

/// The latest lines of a source: at least the last one, and those that overlap the last [`SAMPLE_BYTES`].
#[derive(Debug, Default)]
pub(crate) struct LineSample(String);

impl LineSample {
    /// Each of `lines` has its newline.
    pub(crate) fn push_text(&mut self, lines: &str) {
        let start = find_sample_start(lines);
        if start > 0 {
            self.0.clear();
        } else if self.0.len() > 2 * SAMPLE_BYTES {
            self.0.drain(..find_sample_start(&self.0));
        }
        self.0.push_str(&lines[start..]);
    }

    /// Sentences about each path that no line has, or that is compared with a number and has none.
    pub(crate) fn describe_fields(&self, conditions: &LineConditions) -> Option<String> {
        // Masked as a whole, because a secret may be recognized only by the text around it.
        let text = mask_secrets(&self.0);
        let lines = Vec::from_iter(text.split(['\n', '\r']).filter(|line| !is_blank(line)));
        let mut values = Vec::from_iter(conditions.iter_conditions().map(|_| Vec::new()));
        let mut known = BTreeSet::from_iter(conditions.get_group_names().iter().cloned());
        for line in &lines {
            let items = parse_items(line);
            items.iter().for_each(|item| collect_item_paths(item, &mut known));
            // The scanner reports a step limit itself.
            let fields = conditions.list_fields(line, &items).ok()?;
            values.iter_mut().zip(fields).for_each(|(values, fields)| values.extend(fields));
        }
        let line_count = Some(lines.len()).filter(|count| *count > 0)?;
        if known.is_empty() {
            return Some(format!(
                "None of the last {line_count} line(s) is JSON or logfmt, so `match` finds no field in them; capture \
                 values with named groups in `pattern`, or print each JSON object on one line."
            ));
        }
        let sentences = conditions.iter_conditions().zip(values).filter_map(|(condition, values)| {
            let path = condition.get_path();
            if !values.is_empty() {
                return condition.is_numeric().then(|| describe_non_numeric(path, &values))?;
            }
            let (path, hint) = (quote_value(path), describe_known_paths(path, &known));
            Some(format!("None of the last {line_count} line(s) has the `match` path {path}{hint}."))
        });
        Some(Vec::from_iter(sentences.take(MAX_REPORTED_PATHS)).join(" ")).filter(|text| !text.is_empty())
    }
}

fn find_sample_start(lines: &str) -> usize {
    let excess = &lines.as_bytes()[..lines.len().saturating_sub(SAMPLE_BYTES)];
    memchr::memrchr(b'\n', excess).map_or(0, |newline| newline + 1)
}

fn collect_item_paths(item: &LineItem<'_>, paths: &mut BTreeSet<String>) {
    match *item {
        LineItem::Object(object) => collect_paths(object, "", MAX_PATH_DEPTH, paths),
        LineItem::Pair(key, Field::Json(node)) => collect_paths(node, key, MAX_PATH_DEPTH, paths),
        LineItem::Pair(key, Field::Text(_)) => add_path(key, paths),
    }
}

fn collect_paths(node: Node<'_>, path: &str, depth: usize, paths: &mut BTreeSet<String>) {
    node.visit_leaves(&mut |leaf| {
        if leaf.is_scalar() || depth == 0 {
            return add_path(path, paths);
        }
        for (key, value) in leaf.iter_members() {
            let separator = if path.is_empty() { "" } else { "." };
            collect_paths(value, &format!("{path:.200}{separator}{}", key.to_text()), depth - 1, paths);
        }
    });
}

fn add_path(path: &str, paths: &mut BTreeSet<String>) {
    if paths.len() < MAX_KNOWN_PATHS && !paths.contains(path) {
        paths.insert(path.into());
    }
}

/// A clause with the paths that resemble `path`, or else with the shallowest paths.
fn describe_known_paths(path: &str, known: &BTreeSet<String>) -> String {
    let mut others = Vec::from_iter(
        known.iter().filter(|other| *other != path).map(|other| (compute_similarity(path, other), other)),
    );
    others.sort_by(|left, right| right.0.total_cmp(&left.0));
    let similar_count = others.iter().take(MAX_SIMILAR_PATHS).filter(|(score, _)| *score >= MIN_SIMILARITY).count();
    let (label, count) =
        if similar_count > 0 { ("similar paths", similar_count) } else { ("their paths include", MAX_LISTED_PATHS) };
    if similar_count == 0 {
        others.sort_by_key(|(_, other)| (other.matches('.').count(), *other));
    }
    let listed = Vec::from_iter(others.iter().take(count).map(|(_, other)| quote_value(other)));
    if listed.is_empty() { String::new() } else { format!("; {label}: {}", listed.join(", ")) }
}

/// From 0 to 1, by their last keys, ignoring case.
fn compute_similarity(left: &str, right: &str) -> f64 {
    let [left, right] = [left, right].map(|path| format!("{path:.200}").to_lowercase());
    let [left_key, right_key] = [&left, &right].map(|path| path.rsplit('.').next().unwrap_or_default());
    let is_contained = |part: &str, whole: &str| part.len() > 2 && whole.contains(part);
    let floor = if is_contained(left_key, &right) || is_contained(right_key, left_key) { MIN_SIMILARITY } else { 0.0 };
    strsim::jaro_winkler(left_key, right_key).max(floor)
}

/// `None` if one of `fields` is a number.
fn describe_non_numeric(path: &str, fields: &[Field<'_>]) -> Option<String> {
    let mut has_number = false;
    for field in fields {
        field.visit_leaves(&mut |leaf| {
            let text = leaf.to_text().unwrap_or_default();
            has_number |= Number::parse(trim_number(&text)).is_some() || Number::is_nan(trim_number(&text));
        });
    }
    let last = fields.last().filter(|_| !has_number)?;
    let (path, example) = (quote_value(path), quote_value(&last.to_text().unwrap_or(last.as_str().into())));
    Some(format!(
        "The `match` path {path} has no number in recent lines, but values such as {example}; capture the digits with a \
         named group in `pattern`."
    ))
}

fn quote_value(text: &str) -> String {
    quote_text(&sanitize_and_truncate(text, MAX_QUOTED_BYTES))
}
