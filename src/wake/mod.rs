//! The outbox: the only code that sends messages to an agent.
//!
//! No message is queued in the host's inbox. A busy agent receives its pending messages at its next step. An idle
//! agent is sent a placeholder, which opens a turn and is replaced by the pending messages at the turn's first step.
//! A message is stored before it is sent, and counts as delivered once the session's log has it on disk.

mod archive;
mod continuation;
mod delivery;
mod dispatcher;
mod mailbox;
mod maintenance;
mod outbox;
mod recovery;
pub(crate) mod repository;
mod session_loader;
mod simulator;
mod state;
mod step;
mod throttle;
mod token_bucket;
pub(crate) mod view;

pub(crate) use continuation::{format_list, format_unknown_outcomes};
pub(crate) use delivery::{Delivery, DeliveryOutcome, Urgency};
pub(crate) use dispatcher::STORE_TIMEOUT;
pub(crate) use mailbox::WakeDecision;
pub(crate) use outbox::Outbox;
pub(crate) use simulator::WakeSimulator;
pub(crate) use state::{MessageSource, WakePolicy};
pub(crate) use token_bucket::WakeBudget;
