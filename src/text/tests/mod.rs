//! Each input is scanned as one chunk, split in two at up to 128 offsets, and byte by byte.

mod binary;
mod containers;
mod context;
mod encodings;
mod escapes;
mod long_lines;
mod matching;
mod mixed_encodings;
mod model;
mod records;
mod redraws;
mod segments;
mod shortening;
mod truncation;
mod until;

use std::sync::Arc;

use super::{
    Encoding, Filter, Line, LineRole, LineSink, Pattern, ScanWarning, Scanner, hash_line, truncate_around_match,
};

#[derive(Debug, Default, PartialEq)]
struct RecordingSink {
    /// Truncated to 100 bytes, with a suffix if the line is partial or its role is not `Match`.
    lines: Vec<String>,
    matches: Vec<String>,
    /// The texts of `lines`, without those that a later line replaced.
    final_lines: Vec<String>,
    replaced_count: u64,
    warnings: Vec<ScanWarning>,
    /// `is_continuation` of each of `lines`.
    continuations: Vec<bool>,
    /// The non-blank lines from `push_text`, each with a LF.
    text: String,
}

impl LineSink for RecordingSink {
    fn push_line(&mut self, line: Line<'_>) {
        let role = match line.role {
            LineRole::Match => "",
            LineRole::Context => " (context)",
            LineRole::Until => " (until)",
        };
        self.lines.push(format!(
            "{}{}{role}",
            truncate_around_match(&line, 100),
            if line.is_partial { " (partial)" } else { "" }
        ));
        if let Some(index) = self.final_lines.iter().rposition(|text| Some(hash_line(text)) == line.replaced_hash) {
            self.final_lines.remove(index);
        }
        self.continuations.push(line.is_continuation);
        self.replaced_count += line.replaced_count;
        self.final_lines.push(line.text.into());
        self.matches.push(line.text[line.matched].into());
    }

    fn push_warning(&mut self, warning: ScanWarning) {
        self.warnings.push(warning);
    }

    fn push_text(&mut self, lines: &str) {
        assert!(lines.is_empty() || lines.ends_with('\n'));
        self.text.extend(lines.lines().filter(|line| !line.trim_ascii().is_empty()).flat_map(|line| [line, "\n"]));
    }
}

/// Returns `None` for an empty `source`.
fn compile_pattern(source: &str) -> Option<Pattern> {
    (!source.is_empty()).then(|| Pattern::new(source, false).unwrap())
}

fn create_filter(pattern: &str, exclude: &str) -> Arc<Filter> {
    Arc::new(Filter { pattern: compile_pattern(pattern), exclude: compile_pattern(exclude), ..Filter::default() })
}

fn create_scanner(pattern: &str) -> Scanner {
    Scanner::new(create_filter(pattern, ""), None)
}

fn list_chunkings(bytes: &[u8]) -> impl Iterator<Item = Vec<&[u8]>> {
    let offsets = (0..=bytes.len()).step_by(1 + bytes.len() / 128);
    offsets.map(|offset| vec![&bytes[..offset], &bytes[offset..]]).chain([bytes.chunks(1).collect()])
}

fn scan_chunks<'a>(mut scanner: Scanner, chunks: impl IntoIterator<Item = &'a [u8]>) -> RecordingSink {
    let mut output = RecordingSink::default();
    chunks.into_iter().for_each(|chunk| scanner.push(chunk, &mut output));
    scanner.finish(&mut output);
    output
}

/// Asserts that every chunking of `bytes` has the same output, and returns it.
#[track_caller]
fn scan_all_chunkings(create: impl Fn() -> Scanner, bytes: impl AsRef<[u8]>) -> RecordingSink {
    let whole = scan_chunks(create(), [bytes.as_ref()]);
    for chunks in list_chunkings(bytes.as_ref()) {
        assert_eq!(scan_chunks(create(), chunks.iter().copied()), whole, "{chunks:?}");
    }
    whole
}

#[track_caller]
fn scan_input(pattern: &str, bytes: impl AsRef<[u8]>) -> RecordingSink {
    let filter = create_filter(pattern, "");
    scan_all_chunkings(|| Scanner::new(filter.clone(), None), bytes)
}

/// The lines reported when each write is followed by a flush, which must be the same for every chunking.
#[track_caller]
fn scan_with_flushes(pattern: &str, writes: &[&str]) -> Vec<String> {
    scan_filter_with_flushes(create_filter(pattern, ""), writes)
}

#[track_caller]
fn scan_filter_with_flushes(filter: Arc<Filter>, writes: &[&str]) -> Vec<String> {
    let scan = |chunking: usize| {
        let (mut scanner, mut output) = (Scanner::new(filter.clone(), None), RecordingSink::default());
        for write in writes {
            let chunks = list_chunkings(write.as_bytes()).take(chunking + 1).last().unwrap();
            chunks.into_iter().for_each(|chunk| scanner.push(chunk, &mut output));
            scanner.flush_partial_line(&mut output);
            assert!(!scanner.has_partial_line());
        }
        scanner.finish(&mut output);
        output.lines
    };
    let whole = scan(0);
    for chunking in 1..writes.iter().map(|write| list_chunkings(write.as_bytes()).count()).max().unwrap_or(0) {
        assert_eq!(scan(chunking), whole);
    }
    whole
}

fn encode_text(text: &str, label: &str) -> Vec<u8> {
    match label {
        "utf-16le" => text.encode_utf16().flat_map(u16::to_le_bytes).collect(),
        "utf-16be" => text.encode_utf16().flat_map(u16::to_be_bytes).collect(),
        _ => encoding_rs::Encoding::for_label(label.as_bytes()).unwrap().encode(text).0.into(),
    }
}
