//! The read position in one stream of a command that a custom shell provider runs. No I/O.

use crate::host::ShellOutput;

#[derive(Default)]
pub(super) struct ShellCursor {
    pub offset: u64,
}

impl ShellCursor {
    /// Returns the text to scan, from `output` that was read at `offset`.
    pub(super) fn advance(&mut self, output: ShellOutput, has_exited: bool) -> String {
        let ShellOutput { mut text, next_offset, lossy } = output;
        let start = std::mem::replace(&mut self.offset, next_offset);
        if lossy {
            // The lines before and after the gap must not be joined.
            text.insert(0, '\n');
        } else if !has_exited
            && let Some(complete) = text.strip_suffix(char::REPLACEMENT_CHARACTER)
            && !complete.contains(char::REPLACEMENT_CHARACTER)
        {
            // The provider decodes each read separately, so a character that this one split is read again.
            self.offset = start + complete.len() as u64;
            text.pop();
        }
        text
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn characters_that_reads_split_arrive_whole() {
        let expected = "错误 é 🙂\nend 错";
        for step in 1..8 {
            let (mut cursor, mut actual) = (ShellCursor::default(), String::new());
            for end in (0..expected.len()).step_by(step).chain([expected.len()]) {
                let text = String::from_utf8_lossy(&expected.as_bytes()[cursor.offset as usize..end]).into();
                let output = ShellOutput { text, next_offset: end as u64, lossy: false };
                actual += &cursor.advance(output, end == expected.len());
            }
            assert_eq!(actual, expected, "step {step}");
        }
    }
}
