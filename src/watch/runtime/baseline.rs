//! Learns the templates of the lines that a watch's files already have, for `wake_on: "new"`.

use std::sync::Arc;
use std::time::{Duration, Instant};

use super::authorize::Authorizer;
use crate::common::diagnostics::LogError;
use crate::common::task::run_blocking;
use crate::tail::{FileSuffix, RecentFile};
use crate::text::secrets::LineMasker;
use crate::text::template::TemplateRow;
use crate::text::{Encoding, Filter, Line, LineSink, ScanWarning, Scanner};
use crate::watch::arguments::{FromArgument, WatchArguments};
use crate::watch::notice::Batch;

/// For a glob, only this many of the most recently written files are read.
pub(super) const MAX_BASELINE_FILES: usize = 32;
/// Of all files together.
const MAX_BASELINE_BYTES: u64 = 16 << 20;
/// Bounds the call's delay if the pattern or the file system is slow.
const READ_TIMEOUT: Duration = Duration::from_secs(1);
const CHUNK_BYTES: usize = 256 << 10;
/// Lines are shortened as for a notice of the default size.
const BATCH_CAPACITY: usize = 4096;

pub(super) struct Baseline {
    pub rows: Vec<TemplateRow>,
    match_count: u64,
    line_count: u64,
    is_complete: bool,
}

impl Baseline {
    pub(super) fn describe(&self) -> String {
        let Self { rows, match_count, line_count, is_complete } = self;
        let scope = if *is_complete { "existing" } else { "recent" };
        format!(
            "Baseline: {} known template(s), from {match_count} match(es) in {line_count} {scope} line(s). They wake you \
             only if their rate jumps, or after a long absence.",
            rows.len()
        )
    }
}

pub(super) fn needs_baseline(arguments: &WatchArguments) -> bool {
    arguments.wakes_on_new() && arguments.from != Some(FromArgument::Start)
}

/// `None` if there is no file to read.
pub(super) async fn read_baseline(
    files: Vec<RecentFile>,
    authorizer: Authorizer<'_>,
    filter: &Arc<Filter>,
    encoding: Option<Encoding>,
) -> Option<Baseline> {
    let mut allowed_files = Vec::new();
    for file in files {
        // A single path was authorized when it was opened.
        if file.name.is_none() || authorizer.authorize_file(&file.real_path).await.is_ok() {
            allowed_files.push(file);
        }
    }
    if allowed_files.is_empty() {
        return None;
    }
    let mut reader = BaselineReader::new(filter.clone(), encoding);
    let read = move || {
        let (deadline, mut remaining_bytes) = (Instant::now() + READ_TIMEOUT, MAX_BASELINE_BYTES);
        reader.is_complete = allowed_files.len() < MAX_BASELINE_FILES;
        for (index, file) in allowed_files.iter().enumerate() {
            let max_bytes = remaining_bytes / (allowed_files.len() - index) as u64;
            match (Instant::now() < deadline).then(|| file.read_suffix(max_bytes)).flatten() {
                Some(suffix) => {
                    remaining_bytes -= suffix.bytes.len() as u64;
                    reader.scan_suffix(&suffix, deadline);
                }
                None => reader.is_complete = false,
            }
        }
        Ok(reader.into_baseline())
    };
    run_blocking(read).await.log_error("read a baseline")
}

struct BaselineReader {
    filter: Arc<Filter>,
    encoding: Option<Encoding>,
    masker: LineMasker,
    batch: Batch,
    line_count: u64,
    is_complete: bool,
}

impl BaselineReader {
    fn new(filter: Arc<Filter>, encoding: Option<Encoding>) -> Self {
        let (masker, batch) = (LineMasker::default(), Batch::new(BATCH_CAPACITY));
        Self { filter, encoding, masker, batch, line_count: 0, is_complete: true }
    }

    fn scan_suffix(&mut self, FileSuffix { head, offset, bytes }: &FileSuffix, deadline: Instant) {
        // The first line of a suffix is usually incomplete.
        let start = memchr::memchr(b'\n', bytes).filter(|_| *offset > 0).map_or(0, |end| end + 1);
        let mut scanner = Scanner::starting_at(self.filter.clone(), self.encoding, head, offset + start as u64);
        let mut chunks = bytes[start..].chunks(CHUNK_BYTES);
        while Instant::now() < deadline
            && let Some(chunk) = chunks.next()
        {
            scanner.push(chunk, self);
        }
        scanner.finish(self);
        self.line_count += scanner.take_line_count();
        self.is_complete &= *offset == 0 && chunks.next().is_none();
    }

    fn into_baseline(self) -> Baseline {
        let Self { batch, line_count, is_complete, .. } = self;
        Baseline { rows: batch.to_strict_rows(), match_count: batch.match_count, line_count, is_complete }
    }
}

impl LineSink for BaselineReader {
    fn push_line(&mut self, line: Line<'_>) {
        // A mask changes the template, so lines are masked as the watch will mask them.
        let mut buffer = String::new();
        let line = self.masker.mask_line(line, &mut buffer);
        self.batch.push(&line, line.replaced_hash, None);
    }

    /// The watch reports a warning when its own lines cause it.
    fn push_warning(&mut self, _warning: ScanWarning) {}
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn the_baseline_has_the_matches_of_complete_lines_and_stops_at_the_deadline() {
        let call = json!({"source": "file", "path": "app.log", "pattern": "ERROR", "wake_on": "new"});
        let options = serde_json::from_value::<WatchArguments>(call).unwrap().compile_options().unwrap();
        let bytes = b"ERROR cut\nERROR request 1 failed\nINFO idle\nERROR request 2 failed\nERROR disk full\n".into();
        let suffix = FileSuffix { head: b"INFO".into(), offset: 9, bytes };
        let [baseline, expired] = [Duration::from_hours(1), Duration::ZERO].map(|timeout| {
            let mut reader = BaselineReader::new(options.filter.clone(), None);
            reader.scan_suffix(&suffix, Instant::now() + timeout);
            reader.into_baseline()
        });
        assert!(
            baseline.describe().starts_with("Baseline: 2 known template(s), from 3 match(es) in 4 recent line(s).")
        );
        assert_eq!((baseline.rows[0].count, expired.rows.len()), (2, 0));
    }
}
