//! Lines that have not yet been appended to the watch's job, where `job_output` reads them.

/// Slightly more than the default size of the host's ring buffer, which would drop anything older.
const MAX_BYTES: usize = 288 << 10;

#[derive(Debug, Default)]
pub(crate) struct JobOutputBuffer {
    pub text: String,
    /// Older lines were dropped.
    pub gap_before: bool,
}

impl JobOutputBuffer {
    pub(super) fn push_line(&mut self, file: Option<&str>, line: &str) {
        self.text.extend(file.into_iter().flat_map(|file| [file, ": "]));
        self.text.push_str(line);
        self.text.push('\n');
        // Trimming only at twice the size keeps the copying linear.
        self.trim_if_over(2 * MAX_BYTES);
    }

    /// `lines` are complete, and end in LF or CRLF.
    pub(super) fn push_lines(&mut self, lines: &str) {
        self.text.push_str(lines);
        self.trim_if_over(2 * MAX_BYTES);
    }

    pub(crate) fn append(&mut self, later: Self) {
        if later.gap_before {
            *self = later;
        } else {
            self.text.push_str(&later.text);
        }
        self.trim_if_over(MAX_BYTES);
    }

    fn trim_if_over(&mut self, threshold: usize) {
        if self.text.len() > threshold
            && let Some(line_end) = memchr::memrchr(b'\n', &self.text.as_bytes()[..self.text.len() - MAX_BYTES])
        {
            self.text.drain(..=line_end);
            self.gap_before = true;
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn overflow_keeps_the_newest_complete_lines_and_marks_the_gap() {
        let (mut buffer, mut later) = (JobOutputBuffer::default(), JobOutputBuffer::default());
        buffer.push_line(None, "before");
        (0..200_000).for_each(|number| later.push_line(None, &format!("行 {number}")));
        buffer.append(later);
        assert!(buffer.gap_before);
        assert!((MAX_BYTES..MAX_BYTES + 20).contains(&buffer.text.len()));
        let newest_first = buffer.text.lines().rev().zip((0..200_000).rev());
        newest_first.for_each(|(line, number)| assert_eq!(line, format!("行 {number}")));
    }
}
