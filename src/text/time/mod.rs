//! Reads the timestamps and durations in lines: when a log line was written, and what changes by itself in a table.

mod clock;
mod cursor;
mod duration;
mod label;
mod log_time;
mod table;
mod timestamp;
mod volatile;

pub(crate) use clock::LogClock;
pub(crate) use volatile::{CommandHints, VolatileTimes, find_volatile_times};
