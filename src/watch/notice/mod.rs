//! The content of a notice: the batch of lines, when it is complete, and its text. No I/O and no clock.

mod batch;
mod debounce;
mod entry;
mod lines;
mod overflow;
mod render;
mod report;
mod search_call;
mod shown;
mod summary;
#[cfg(test)]
mod tests;

pub(super) use batch::{Batch, MessageList};
pub(super) use debounce::{CONTEXT_DELAY, Debouncer};
pub(super) use entry::{BatchEntry, LINE_OVERHEAD};
pub(super) use render::Notice;
pub(super) use report::{Alert, AlertReason, TemplateReport, to_known_example};
pub(super) use search_call::SearchFilter;
pub(super) use shown::ShownTemplates;
pub(super) use summary::{Record, Summary};
