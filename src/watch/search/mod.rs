//! The `watch_search` tool, which `dsh-watch search` shares.

mod arguments;
mod page;
mod render;
mod run;
mod select;
mod templates;
#[cfg(test)]
mod tests;
mod time_range;

pub(crate) use arguments::{GroupArgument, SearchArguments};
pub(crate) use run::{DEFAULT_PAGE_BYTES, SearchOutput, Searcher};
pub(super) use run::{TOOL_NAME, call_tool, declare_tool};
