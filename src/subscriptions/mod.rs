//! Keeps the host's agent loop consistent with each session's subscriptions: its live watches and waits.
//!
//! - `listing` renders them into the model's context, so that they survive compaction.
//! - `goal` suspends a goal's rounds while the agent waits.
//! - A one-shot run (a subagent, or the `headless` profile) ends with its turn, so that turn is kept open.
//! - A fork is told that it inherited none.
//!
//! `policy` has the decisions, and `tracker` applies them to the host's events.

mod goal;
mod listing;
mod policy;
mod repository;
mod tracker;

pub(crate) use tracker::SubscriptionTracker;
