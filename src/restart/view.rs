//! The read model of past restarts.

pub(crate) use super::repository::{RestartView, list_restarts};
