//! A running command as a [`Source`].

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Instant;

use super::process::{LOST_OUTPUT_MESSAGE, ProcessHandle, ProcessOutput};
use super::traits::{ReadStatus, Source, SourceSink};
use crate::tail::StreamId;
use crate::watch::end_reason::EndReason;

/// Spawns its process on the first read.
pub(crate) struct CommandSource {
    process: Arc<ProcessHandle>,
    is_spawned: bool,
    streams: HashMap<u32, Option<StreamId>>,
}

impl CommandSource {
    pub(crate) fn new(process: Arc<ProcessHandle>) -> Self {
        Self { process, is_spawned: false, streams: HashMap::new() }
    }
}

impl Source for CommandSource {
    fn read(&mut self, _now: Instant, sink: &mut dyn SourceSink) -> ReadStatus {
        if !std::mem::replace(&mut self.is_spawned, true) {
            self.process.spawn();
        }
        let ProcessOutput { chunks, has_gap, exit, .. } = self.process.take_output();
        if has_gap {
            sink.report_loss(LOST_OUTPUT_MESSAGE.into());
        }
        chunks.into_iter().for_each(|(pipe, chunk)| sink.push(self.streams.entry(pipe).or_default(), &chunk));
        exit.map_or(ReadStatus::Idle(None), |exit| ReadStatus::Ended(EndReason::Exited(exit)))
    }

    fn get_status(&self) -> String {
        "The command is still running.".into()
    }

    fn begin_shutdown(&mut self) -> bool {
        self.is_spawned
    }
}
