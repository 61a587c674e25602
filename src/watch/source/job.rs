//! A background job that is already running, as a [`Source`]. Its output is not consumed.
//!
//! The host buffers only the end of a job's output, but writes each channel to a spill file, up to a size limit. After
//! its first gap, a channel is read from that file for as long as the file is available.

use std::collections::HashMap;
use std::fs::File;
use std::io::{Read, Seek, SeekFrom};
use std::time::Instant;

use tokio::runtime::Handle;

use super::traits::{ReadStatus, Source, SourceSink};
use crate::common::diagnostics::LogError;
use crate::common::error::{UserError, bail};
use crate::host::{Host, JobChunk, JobId, JobRead, Jobs, SessionId, WatchId};
use crate::tail::{StartPosition, StreamId};
use crate::watch::end_reason::EndReason;

const MAX_READ_BYTES: u64 = 1 << 20;

#[derive(Default)]
struct JobChannel {
    stream: Option<StreamId>,
    /// The read position in the job's raw output.
    offset: u64,
    spill_file: Option<File>,
    /// Output was lost, so `offset` is no longer a position in the spill file.
    has_lost_output: bool,
}

impl JobChannel {
    /// Returns whether the file may have more bytes.
    fn read_spill_file(&mut self, sink: &mut dyn SourceSink) -> bool {
        let Some(file) = &mut self.spill_file else { return false };
        let mut bytes = Vec::new();
        let count = file.take(MAX_READ_BYTES).read_to_end(&mut bytes).log_error("read a spill file").unwrap_or(0);
        if count > 0 {
            sink.push(&mut self.stream, &bytes);
        }
        count as u64 == MAX_READ_BYTES
    }

    /// Continues from the spill file at `path` after a gap, or reports the loss if that is impossible.
    fn recover_gap(&mut self, name: &str, path: Option<&String>, sink: &mut dyn SourceSink) {
        let open = |path| File::open(path).and_then(|mut file| file.seek(SeekFrom::Start(self.offset)).map(|_| file));
        let path = path.filter(|_| !self.has_lost_output);
        self.spill_file = path.and_then(|path| open(path).log_error("open a spill file"));
        if self.spill_file.is_none() {
            self.report_loss(name, sink);
        }
    }

    fn report_loss(&mut self, name: &str, sink: &mut dyn SourceSink) {
        // Closing the stream keeps the partial line before the gap from being joined to a later line.
        self.stream.take().into_iter().for_each(|stream| sink.close_stream(stream));
        self.spill_file = None;
        if !std::mem::replace(&mut self.has_lost_output, true) {
            sink.report_loss(format!("The host dropped output of this job, so a matching line on {name} may have been missed; for a fast command, use source \"command\"."));
        }
    }

    fn advance_offset(&mut self, text: &str) {
        // The host decodes each fragment of a split character as U+FFFD. Counting one byte for each may repeat output,
        // but never skips any.
        self.offset += (text.len() - 2 * text.matches('\u{fffd}').count()) as u64;
    }
}

pub(crate) struct JobSource {
    host: Host,
    key: WatchId,
    session: SessionId,
    job: JobId,
    cursor: u64,
    channels: HashMap<String, JobChannel>,
}

impl JobSource {
    /// Returns the source and the job's label.
    pub(crate) async fn open(
        host: Host,
        key: WatchId,
        session: SessionId,
        job: JobId,
        start: StartPosition,
    ) -> Result<(Self, String), UserError> {
        let Ok(read) = host.read_job(session.clone(), job.clone(), 0).await else {
            bail!("`job_id` {job} is not one of this session's jobs; job_list shows them.")
        };
        host.subscribe_job(key.clone(), session.clone(), job.clone()).await?;
        let mut source = Self { host, key, session, job, cursor: 0, channels: HashMap::new() };
        if let StartPosition::End = start {
            source.cursor = read.next;
            for JobChunk { text, channel, .. } in &read.chunks {
                let metadata = read.find_spill_path(channel).map(std::fs::metadata);
                let metadata = metadata.and_then(|result| result.log_error("get the size of a spill file"));
                let channel = source.channels.entry(channel.clone()).or_default();
                channel.advance_offset(text);
                channel.offset = metadata.map_or(channel.offset, |metadata| metadata.len());
            }
        }
        Ok((source, read.label))
    }

    fn push_chunks(&mut self, read: &JobRead, sink: &mut dyn SourceSink) {
        // The channel `log` is hidden from the model.
        let mut skipped_channels = vec!["log".to_owned()];
        for (name, channel) in &mut self.channels {
            if channel.spill_file.is_some() && read.find_spill_path(name).is_none() {
                while channel.read_spill_file(sink) {}
                channel.report_loss(name, sink);
                // This read's chunks may overlap the end of the file.
                skipped_channels.push(name.clone());
            }
        }
        // `lossy` does not name the channel, and a channel with little output has no spill file.
        for name in ["stdout", "stderr"].into_iter().filter(|_| read.lossy) {
            let channel = self.channels.entry(name.into()).or_default();
            if channel.spill_file.is_none() {
                channel.recover_gap(name, read.find_spill_path(name), sink);
            }
        }
        for chunk in read.chunks.iter().filter(|chunk| !skipped_channels.contains(&chunk.channel)) {
            let channel = self.channels.entry(chunk.channel.clone()).or_default();
            if chunk.gap_before && channel.spill_file.is_none() {
                channel.recover_gap(&chunk.channel, read.find_spill_path(&chunk.channel), sink);
            }
            if channel.spill_file.is_none() {
                channel.advance_offset(&chunk.text);
                sink.push(&mut channel.stream, chunk.text.as_bytes());
            }
        }
    }
}

impl Source for JobSource {
    fn read(&mut self, _now: Instant, sink: &mut dyn SourceSink) -> ReadStatus {
        let request = self.host.read_job(self.session.clone(), self.job.clone(), self.cursor);
        let Ok(read) = Handle::current().block_on(request) else {
            return ReadStatus::Ended(EndReason::JobEnded { status: "removed".into(), detail: None });
        };
        self.cursor = read.next;
        self.push_chunks(&read, sink);
        let has_more = self.channels.values_mut().fold(false, |any, channel| channel.read_spill_file(sink) | any);
        match read.status.as_str() {
            _ if has_more => ReadStatus::More,
            "running" | "stopping" => ReadStatus::Idle(None),
            _ => ReadStatus::Ended(EndReason::JobEnded { status: read.status, detail: read.detail }),
        }
    }

    fn get_status(&self) -> String {
        "The job is still running.".into()
    }
}

impl Drop for JobSource {
    fn drop(&mut self) {
        self.host.unsubscribe_job(self.key.clone());
    }
}
