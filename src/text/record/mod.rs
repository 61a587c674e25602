//! A *record* is a line and the lines that continue it: an indented block, a code frame, a stack trace or a test's
//! failure. This module finds where records end, and shortens them.

mod line_kind;
mod prefix;
mod select;
mod shorten;
mod state;

pub(super) use line_kind::{LineKind, ParsedLine};
pub(super) use prefix::split_prefix;
pub(crate) use select::{find_cause_lines, select_record_lines};
pub(crate) use shorten::shorten_line;
pub(super) use state::{Link, RecordState};
