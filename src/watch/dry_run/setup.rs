//! Builds the reader and the state of a watch that has no host.

use std::fmt::Display;
use std::io::{ErrorKind, Read};
use std::sync::Arc;
use std::time::Instant;

use parking_lot::Mutex;
use serde_json::Value;

use super::field_sample::{InputSample, SampledInput};
use crate::common::buffer::ReadBuffer;
use crate::common::error::UserError;
use crate::common::time::UnixMillis;
use crate::host::ProcessExit;
use crate::tail::StreamId;
use crate::text::{Encoding, template::TemplateRow};
use crate::watch::arguments::{ScanOptions, WakeOn, WatchArguments};
use crate::watch::notice::Batch;
use crate::watch::source::{ReadStatus, Source, SourceSink};
use crate::watch::{config::Config, end_reason::EndReason, scan::SourceReader, state::WatchState};

/// Has the length of a real job id, so that the same lines fit in the notice.
const JOB_ID: &str = "watch-0000000000000000";

pub(crate) type Input = Box<dyn Read + Send>;

pub(super) struct InputSource {
    input: Input,
    buffer: ReadBuffer,
    stream: Option<StreamId>,
}

impl InputSource {
    pub(super) fn new(input: Input) -> Self {
        Self { input, buffer: ReadBuffer::default(), stream: None }
    }
}

impl Source for InputSource {
    fn read(&mut self, _now: Instant, sink: &mut dyn SourceSink) -> ReadStatus {
        let buffer = self.buffer.get_aligned(0);
        match self.input.read(buffer) {
            Ok(0) => return ReadStatus::Ended(EndReason::Exited(ProcessExit::Code { code: 0 })),
            Ok(length) => sink.push(&mut self.stream, &buffer[..length]),
            Err(error) if error.kind() == ErrorKind::Interrupted => {}
            Err(error) => return ReadStatus::Ended(EndReason::Refused(error.to_string())),
        }
        ReadStatus::More
    }

    fn get_status(&self) -> String {
        String::new()
    }
}

pub(super) fn create_read_error(name: &str, cause: impl Display) -> UserError {
    UserError(format!("{name} cannot be read: {cause}."))
}

pub(crate) struct DryRun {
    pub(super) config: Config,
    pub(super) options: ScanOptions,
    arguments: WatchArguments,
    baseline: Option<Vec<TemplateRow>>,
    sample: Arc<Mutex<InputSample>>,
}

impl DryRun {
    /// `call` has the arguments of a `watch` call on a file.
    pub(crate) fn new(call: Value, config: Config) -> Result<Self, UserError> {
        let arguments = WatchArguments::from_call(call)?;
        let options = arguments.compile_options()?;
        let config = Config { default_max_events: 0, ..config };
        Ok(Self { config, options, arguments, baseline: None, sample: Arc::default() })
    }

    /// Reads the lines that the file held before the watch started. `name` is for an error's message.
    pub(crate) fn read_baseline(&mut self, name: &str, input: Input) -> Result<(), UserError> {
        // `until` would drop the lines after its match.
        let options = WatchArguments { until: None, ready: None, until_count: None, ..self.arguments.clone() }
            .compile_options()?;
        let mut reader = SourceReader::new(Box::new(InputSource::new(input)), options.filter, options.encoding);
        let mut batch = Batch::new(self.config.max_notice_bytes);
        loop {
            let (scan, status) = reader.read(Instant::now(), self.config.max_notice_bytes);
            batch.append(scan.batch);
            match status {
                ReadStatus::Ended(EndReason::Refused(cause)) => return Err(create_read_error(name, cause)),
                ReadStatus::Ended(_) => break,
                _ => {}
            }
        }
        self.baseline = (self.arguments.wake_on == Some(WakeOn::New)).then(|| batch.to_strict_rows());
        Ok(())
    }

    /// Wraps `input` for [`Self::describe_fields`].
    pub(super) fn sample_input(&self, input: Input) -> Input {
        match self.options.filter.conditions {
            Some(_) => Box::new(SampledInput { input, sample: self.sample.clone() }),
            None => input,
        }
    }

    /// Sentences about the paths of `match` that cannot match the last lines of the input.
    pub(super) fn describe_fields(&self) -> Option<String> {
        self.sample.lock().describe_fields(&self.options)
    }

    pub(super) fn create_reader(&self, source: impl Source + 'static, encoding: Option<Encoding>) -> SourceReader {
        let mut reader = SourceReader::new(Box::new(source), self.options.filter.clone(), encoding);
        reader.set_until(&self.options, 0);
        reader
    }

    pub(super) fn create_state(&self, now: UnixMillis) -> WatchState {
        let mut state = WatchState::new(self.arguments.clone(), self.options.label.clone(), &self.config, now);
        state.job = Some(JOB_ID.into());
        self.baseline.iter().for_each(|rows| state.learn_baseline(rows, now));
        state
    }
}
