//! The `watch` tool. A `source` yields bytes, `scan` filters them into lines, `state` collects the lines in a batch,
//! and `notice` renders the batch as one message. `runtime` runs that pipeline and resumes stored watches.
//! `search` is the `watch_search` tool, which reads what the pipeline has recorded.

mod arguments;
mod config;
pub(crate) mod dry_run;
mod edit;
mod end_reason;
mod manager;
mod notice;
mod runtime;
mod scan;
pub(crate) mod search;
mod source;
mod state;
mod subscription;
mod tool;
mod trigger;
pub(crate) mod view;
mod wait_for;

pub(crate) use config::Config;
pub(crate) use manager::WatchManager;
pub(crate) use source::ExternalSource;
pub(crate) use wait_for::event_source::{EventSource, EventSubscription};
pub(crate) use wait_for::observation::{ConditionState, Observation};
