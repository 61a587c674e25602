//! Selects the lines of a command's output that explain its failure.
//!
//! While the command runs, `collector` finds lines with a `keyword`, has `classify` say what they are, and keeps a
//! bounded number as `evidence`, with the text around them. At the exit, `rank` orders that text and the tail by
//! usefulness, and `report` shows as much as fits.

mod classify;
mod collector;
mod evidence;
mod keyword;
mod rank;
mod report;
#[cfg(test)]
mod tests;

pub(crate) use collector::FailureCollector;
pub(crate) use report::FailureReport;
