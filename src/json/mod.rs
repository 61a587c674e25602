//! JSON kept as its original text, so that numbers and key order are preserved.

mod document;
mod format;
mod node;
mod number;
mod path;
mod truncate;

pub(crate) use document::{Document, JsonError, remove_nulls};
pub(crate) use format::{format_indented, format_long_strings, format_multiline};
pub(crate) use node::Node;
pub(crate) use number::Number;
pub(crate) use path::{Fields, Path, PathCache, to_canonical_string};
pub(crate) use truncate::{PreservedPath, truncate_json};
