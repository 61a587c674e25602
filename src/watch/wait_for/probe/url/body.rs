//! Decodes a response's body, and tests it against `pattern` and `match`. No I/O.

use std::fmt::Display;

use encoding_rs::{Encoding, UTF_8};

use crate::common::error::UserError;
use crate::json::{Document, PathCache};
use crate::text::condition::{Condition, validate_conditions};
use crate::text::secrets::mask_line;
use crate::text::{self, Line, Pattern, sanitize_and_truncate, sanitize_line, truncate_around_match};
use crate::watch::wait_for::arguments::ConditionArguments;

const MAX_PREVIEW_BYTES: usize = 1000;
const MAX_VALUE_BYTES: usize = 200;
/// HTML and XML must declare their encoding within this many bytes.
const DECLARATION_BYTES: usize = 1024;

pub(super) struct BodyTest {
    pattern: Option<Pattern>,
    conditions: Vec<Condition>,
}

#[derive(Debug, PartialEq, Eq)]
pub(super) struct BodyResult {
    /// `None` if the body passes.
    pub mismatch: Option<String>,
    pub output: String,
}

impl BodyTest {
    pub(super) fn compile(arguments: &ConditionArguments) -> Result<Self, UserError> {
        let source = arguments.pattern.as_deref().filter(|source| !source.is_empty());
        let pattern = source.map(|source| Pattern::for_matching(source, false)).transpose();
        let pattern = pattern.map_err(|error| format_field_error("pattern", error))?;
        let conditions = arguments.conditions.as_ref().map(|object| validate_conditions(object, false)).transpose();
        let conditions = conditions.map_err(|error| format_field_error("match", error))?;
        Ok(Self { pattern, conditions: conditions.unwrap_or_default() })
    }

    pub(super) fn is_empty(&self) -> bool {
        self.pattern.is_none() && self.conditions.is_empty()
    }

    pub(super) fn test_body(&self, body: &str) -> BodyResult {
        if let Some(result) = self.find_field_mismatch(body) {
            return result;
        }
        let Some(pattern) = &self.pattern else { return BodyResult { mismatch: None, output: format_preview(body) } };
        let mut mismatch = "`pattern` does not match";
        for line in body.split(['\n', '\r']).map(sanitize_line).filter(|line| !line.trim().is_empty()) {
            match pattern.find(&line) {
                Ok(None) => {}
                Ok(Some(matched)) => {
                    let mut buffer = String::new();
                    let line = mask_line(Line::new(&line, matched), &mut buffer);
                    return BodyResult {
                        mismatch: None,
                        output: truncate_around_match(&line, MAX_PREVIEW_BYTES).into(),
                    };
                }
                Err(_) => {
                    mismatch = "`pattern` reached its step limit, so a match may be missed; simplify it";
                    break;
                }
            }
        }
        BodyResult { mismatch: Some(mismatch.into()), output: format_preview(body) }
    }

    fn find_field_mismatch(&self, body: &str) -> Option<BodyResult> {
        if self.conditions.is_empty() {
            return None;
        }
        let Ok(document) = Document::parse(body) else {
            let mismatch = Some("`match` needs a JSON body, and this is not one".into());
            return Some(BodyResult { mismatch, output: format_preview(body) });
        };
        let mut paths = PathCache::new(&document);
        let failed = self.conditions.iter().find(|test| !test.matches_nodes(paths.get_nodes(test.get_path())))?;
        let (path, nodes) = (failed.get_path(), paths.get_nodes(failed.get_path()));
        let values = Vec::from_iter(nodes.iter().map(|node| node.as_str())).join(", ");
        // With its path, the value of a field such as `token` is recognized as a secret.
        let field = sanitize_and_truncate(&format!("\"{path}\": {values}"), path.len() + MAX_VALUE_BYTES);
        let (suffix, field) = if nodes.is_empty() { (", which is missing", String::new()) } else { ("", field + "\n") };
        let output = field + &format_preview(document.as_str());
        Some(BodyResult { mismatch: Some(format!("`match` fails at `{path}`{suffix}")), output })
    }
}

fn format_field_error(field: &str, error: impl Display) -> UserError {
    UserError(sanitize_line(&format!("`{field}` cannot be used: {error}.")))
}

/// The start of `body`, as one line.
pub(super) fn format_preview(body: &str) -> String {
    let start = text::truncate_end(body.trim_start(), 4 * MAX_PREVIEW_BYTES);
    text::truncate_end(&Vec::from_iter(sanitize_line(&start).split_whitespace()).join(" "), MAX_PREVIEW_BYTES)
}

/// The encoding is that of a BOM, of `content_type`, or of a markup declaration, in that order, and otherwise UTF-8.
pub(super) fn decode_body(bytes: &[u8], content_type: &str) -> String {
    let find_in_markup = || {
        let head = String::from_utf8_lossy(&bytes[..bytes.len().min(DECLARATION_BYTES)]);
        let encoding = find_encoding(&head, "charset=").or_else(|| find_encoding(&head, "encoding="));
        encoding.filter(|_| head.trim_start().starts_with('<')).map(Encoding::output_encoding)
    };
    find_encoding(content_type, "charset=").or_else(find_in_markup).unwrap_or(UTF_8).decode(bytes).0.into_owned()
}

fn find_encoding(text: &str, key: &str) -> Option<&'static Encoding> {
    let text = text.to_ascii_lowercase();
    let mut labels = text.split_once(key)?.1.trim_start_matches(['"', '\'']).split(['"', '\'', ';', ' ', '>', '/']);
    Encoding::for_label_no_replacement(labels.next()?.as_bytes())
}
