//! Groups lines by template: a message without its variable parts.
//!
//! `words` and `structured` reduce a line to its constant words, and `id` hashes them. `grouper` counts lines by id,
//! and merges templates that differ in one word. `render` writes the resulting rows, which `header` and `abbreviate`
//! shorten.

mod abbreviate;
mod grouper;
mod header;
mod id;
mod render;
mod severity;
mod structured;
#[cfg(test)]
mod tests;
mod words;

pub(crate) use grouper::{Example, TemplateGrouper, TemplateRow};
pub(crate) use id::{TEMPLATE_VERSION, TemplateId};
pub(crate) use render::{RowLayout, render_row, render_rows};
pub(crate) use severity::{Severity, get_severity};
