//! Read models and user actions across the features: the web page's API, `/watches`, and the record that a running
//! host writes for the command line.

mod context;
mod curl;
pub(crate) mod format;
pub(crate) mod host_record;
pub(crate) mod slash_command;
pub(crate) mod stored_work;
pub(crate) mod web_api;

pub(crate) use context::Control;
