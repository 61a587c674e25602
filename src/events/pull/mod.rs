//! Pull sources: fetches a source's events from an API, so that it needs no public URL and loses nothing in a downtime.
//!
//! `manager` runs one `poller` per source, in one host of the profile. A poller has a reader (`github` or `svix`) fill a
//! `batch` through its `client`, and stores the events with the cursor in one transaction. `coverage`, `hold` and
//! `status` read only the stored cursors, so they work in every host, and before the config is loaded.

mod batch;
mod client;
pub(super) mod config;
pub(super) mod coverage;
mod error;
mod github;
pub(super) mod hold;
pub(super) mod manager;
pub(super) mod poller;
pub(super) mod source;
pub(crate) mod status;
mod svix;
#[cfg(test)]
mod tests;
