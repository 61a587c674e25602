//! The Chrome DevTools Protocol over a pair of pipes.

mod commands;
mod connection;
mod events;
mod framing;
#[cfg(any(test, fuzzing))]
pub(crate) mod fuzz;
mod macros;

pub(super) use self::commands::*;
pub(super) use self::connection::{Connection, EventHandler};
pub(super) use self::events::*;
