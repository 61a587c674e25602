//! Lines that another feature collects, as a [`Source`].

use std::sync::Arc;
use std::time::Instant;

use tokio::sync::Notify;

use super::traits::{ReadStatus, Source, SourceSink};
use crate::common::error::UserError;
use crate::host::SessionId;
use crate::tail::StreamId;

pub(crate) trait ExternalSource: Send {
    /// The complete lines since the last call, and the number of entries that were dropped before them.
    fn take_lines(&mut self) -> (String, u64);

    /// See [`Source::get_status`].
    fn get_status(&self) -> String;
}

/// Opens a session's source, which notifies when it has lines. If the flag is true, it starts with its buffered lines.
pub(crate) type OpenExternalSource =
    Box<dyn Fn(&SessionId, Arc<Notify>, bool) -> Result<Box<dyn ExternalSource>, UserError> + Send + Sync>;

pub(crate) struct ExternalSourceAdapter {
    pub source: Box<dyn ExternalSource>,
    pub stream: Option<StreamId>,
}

impl Source for ExternalSourceAdapter {
    fn read(&mut self, _now: Instant, sink: &mut dyn SourceSink) -> ReadStatus {
        let (lines, dropped_count) = self.source.take_lines();
        if dropped_count > 0 {
            sink.report_loss(format!("{dropped_count} errors were dropped before they could be matched."));
        }
        if !lines.is_empty() {
            sink.push(&mut self.stream, lines.as_bytes());
        }
        ReadStatus::Idle(None)
    }

    fn get_status(&self) -> String {
        self.source.get_status()
    }
}
