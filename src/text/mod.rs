//! Converts byte streams to sanitized lines, and matches them against patterns. No I/O.
//!
//! A [`Scanner`] runs one stream through four stages: `container` unwraps a container runtime's records, `decode`
//! converts it to UTF-8 and skips binary data, `ansi` strips escape sequences and control characters, and `scan`
//! searches the result and adds context lines. A stage that changes nothing returns the caller's buffer, so a plain
//! log is not copied. Only text that is redrawn goes through a model of a screen.

mod ansi;
mod binary;
pub(crate) mod condition;
mod container;
mod control_scan;
mod decode;
pub(crate) mod failure;
mod filter;
#[cfg(any(test, fuzzing))]
pub(crate) mod fuzz;
mod line;
mod mixed_encoding;
mod progress;
mod quote;
pub(crate) mod record;
pub(crate) mod regex;
mod scan;
pub(crate) mod secrets;
pub(crate) mod template;
#[cfg(test)]
mod tests;
pub(crate) mod time;
mod timestamp;
mod truncate;

pub(crate) use ansi::sanitize_line;
pub(crate) use decode::Encoding;
pub(crate) use filter::Filter;
pub(crate) use line::{Line, LineRole, LineSink, ScanWarning, hash_line};
pub(crate) use mixed_encoding::starts_as_utf16le;
pub(crate) use quote::{QUOTE_PREFIX, quote_lines, take_within_budget};
pub(crate) use regex::Pattern;
pub(crate) use scan::Scanner;
pub(crate) use timestamp::strip_timestamp;
pub(crate) use truncate::{sanitize_and_truncate, truncate_around_match, truncate_end, truncate_start};
