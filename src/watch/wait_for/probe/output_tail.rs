//! The last lines of a command's or a job's output.

use std::sync::Arc;

use crate::text::{Line, LineSink, ScanWarning, Scanner};

/// Enough to include the header of a private key whose body is in the last lines, so that the body is masked.
const MIN_RETAINED_BYTES: usize = 32 << 10;

#[derive(Default)]
pub(super) struct OutputTail(Vec<u8>);

struct NullSink;

impl LineSink for NullSink {
    fn push_line(&mut self, _line: Line<'_>) {}
    fn push_warning(&mut self, _warning: ScanWarning) {}
}

impl OutputTail {
    pub(super) fn push_bytes(&mut self, bytes: &[u8]) {
        self.0.extend_from_slice(bytes);
        if self.0.len() > 2 * MIN_RETAINED_BYTES {
            self.0.drain(..self.0.len() - MIN_RETAINED_BYTES);
        }
    }

    pub(super) fn format_last_lines(&self) -> String {
        let mut scanner = Scanner::new(Arc::default(), None);
        scanner.push(&self.0, &mut NullSink);
        scanner.flush_partial_line(&mut NullSink);
        scanner.get_last_lines().join("\n")
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn long_output_is_reduced_to_its_last_sanitized_lines() {
        let mut tail = OutputTail::default();
        (0..50_000).for_each(|index| tail.push_bytes(format!("{index}\n").as_bytes()));
        tail.push_bytes(b"\x1b[31merror\x1b[0m");
        let expected: String = (49_991..50_000).map(|index| format!("{index}\n")).collect();
        assert_eq!(tail.format_last_lines(), expected + "error");
        assert!(tail.0.len() <= 2 * MIN_RETAINED_BYTES);
    }
}
