//! Behaviour that is specific to globs.

mod events;
mod losses;
mod matching;
mod resuming;
mod rotation;
