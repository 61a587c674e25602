//! Keeps the end of an input, to name the paths of `match` that none of its lines has.

use std::io::{self, Read};
use std::sync::Arc;

use parking_lot::Mutex;

use crate::text::condition::LineSample;
use crate::text::{Line, LineSink, ScanWarning, Scanner};
use crate::watch::arguments::ScanOptions;

const MAX_SUFFIX_BYTES: usize = 64 << 10;
/// Enough for a BOM.
const HEAD_BYTES: usize = 4;

#[derive(Default)]
pub(super) struct InputSample {
    head: Vec<u8>,
    suffix: Vec<u8>,
    byte_count: u64,
}

impl InputSample {
    fn push_bytes(&mut self, bytes: &[u8]) {
        self.head.extend(bytes.iter().take(HEAD_BYTES - self.head.len()));
        self.suffix.extend(&bytes[bytes.len().saturating_sub(MAX_SUFFIX_BYTES)..]);
        self.suffix.drain(..self.suffix.len().saturating_sub(MAX_SUFFIX_BYTES));
        self.byte_count += bytes.len() as u64;
    }

    pub(super) fn describe_fields(&self, options: &ScanOptions) -> Option<String> {
        let offset = self.byte_count - self.suffix.len() as u64;
        let mut scanner = Scanner::starting_at(Arc::default(), options.encoding, &self.head, offset);
        let mut sink = SampleSink::default();
        scanner.push(&self.suffix, &mut sink);
        scanner.finish(&mut sink);
        options.filter.describe_fields(&sink.0)
    }
}

pub(super) struct SampledInput<R> {
    pub input: R,
    pub sample: Arc<Mutex<InputSample>>,
}

impl<R: Read> Read for SampledInput<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.input.read(buffer).inspect(|byte_count| self.sample.lock().push_bytes(&buffer[..*byte_count]))
    }
}

#[derive(Default)]
struct SampleSink(LineSample);

impl LineSink for SampleSink {
    fn push_line(&mut self, _line: Line<'_>) {}

    fn push_warning(&mut self, _warning: ScanWarning) {}

    fn push_text(&mut self, lines: &str) {
        self.0.push_text(lines);
    }
}
