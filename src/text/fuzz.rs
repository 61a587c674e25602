//! Checks that any input yields sanitized lines, and that the lines do not depend on the chunk size.

use std::sync::{Arc, LazyLock};

use super::decode::Encoding;
use super::filter::Filter;
use super::line::{Line, LineRole, LineSink, ScanWarning};
use super::regex::Pattern;
use super::scan::Scanner;
use super::timestamp::strip_timestamp;
use super::truncate::truncate_around_match;

static FILTERS: LazyLock<[Arc<Filter>; 4]> = LazyLock::new(|| {
    let compile = |source| Pattern::new(source, false).ok();
    let create_error_filter = || Filter { pattern: compile("Error|panic|错$"), ..Filter::default() };
    let with_context = Filter { context: Some(2), exclude: compile("x"), ..create_error_filter() };
    [
        Filter::default(),
        create_error_filter(),
        with_context,
        Filter { until: compile("^done"), ..create_error_filter() },
    ]
    .map(Arc::new)
});

#[derive(Default)]
struct CheckingSink {
    lines: Vec<(String, LineRole)>,
    has_changed_encoding: bool,
}

impl LineSink for CheckingSink {
    fn push_line(&mut self, line: Line<'_>) {
        let is_unsafe = |character: char| {
            (character.is_control() && character != '\t') || matches!(character, '\u{2028}' | '\u{2029}')
        };
        assert!(!line.text.contains(is_unsafe) && !line.text.trim_ascii().is_empty(), "{line:?}");
        assert!(truncate_around_match(&line, 40).len() <= 40 && strip_timestamp(line.text).len() <= line.text.len());
        self.lines.push((line.text.into(), line.role));
    }

    fn push_warning(&mut self, warning: ScanWarning) {
        self.has_changed_encoding |= matches!(warning, ScanWarning::MixedEncodings { .. } | ScanWarning::Binary);
    }
}

/// The first three bytes of `input` select the filter, the encoding and the chunk size.
pub(crate) fn check(input: &[u8]) {
    let Some((selectors, bytes)) = input.split_first_chunk::<3>() else { return };
    let [filter, encoding, chunk_size] = selectors.map(usize::from);
    let encoding = Encoding::for_label(["utf-8", "utf-16le", "gbk", "iso-2022-jp"][encoding % 4]);
    let scan_in_chunks = |chunk_size| {
        let (mut scanner, mut sink) = (Scanner::new(FILTERS[filter % 4].clone(), encoding), CheckingSink::default());
        bytes.chunks(chunk_size).for_each(|chunk| scanner.push(chunk, &mut sink));
        scanner.finish(&mut sink);
        sink
    };
    let (whole, chunked) = (scan_in_chunks(usize::MAX), scan_in_chunks(chunk_size % 32 + 1));
    // A change of encoding, or to binary data, is detected only where one chunk has enough of a line.
    if !whole.has_changed_encoding && !chunked.has_changed_encoding {
        assert_eq!(whole.lines, chunked.lines);
    }
}
