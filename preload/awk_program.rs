//! Whether an awk command line may set `RS`. When in doubt, it may.

use core::ffi::CStr;

use crate::sys;

pub(crate) fn may_set_separator<'a>(mut arguments: impl Iterator<Item = &'a CStr>) -> bool {
    while let Some(argument) = arguments.next() {
        let may_set = match argument.to_bytes() {
            b"-f" => arguments.next().is_none_or(search_file),
            [b'-', b'f', ..] => search_file(&argument[2..]),
            // These options can name a program file too.
            [b'-', b'W', ..] | [b'-', b'-', _, ..] => true,
            [b'-', b'v', text @ ..] | text => search_program(text),
        };
        if may_set {
            return true;
        }
    }
    false
}

fn search_file(path: &CStr) -> bool {
    path == c"-" || sys::inspect_file(path, search_program).unwrap_or(true)
}

/// Skips comments, strings and regular expressions, up to the first token in a line that it cannot classify.
fn search_program(text: &[u8]) -> bool {
    let (mut index, mut previous_byte, mut is_ambiguous) = (0, b'\n', false);
    while let Some(&byte) = text.get(index) {
        let rest = &text[index..];
        let mut length = rest.iter().take_while(|byte| byte.is_ascii_alphanumeric() || **byte == b'_').count().max(1);
        // An element of `ARGV` can be an assignment.
        if rest.starts_with(b"\"RS=") || (length == 2 && rest.starts_with(b"RS")) {
            return true;
        }
        match byte {
            b'\n' if previous_byte != b'\\' => is_ambiguous = false,
            _ if is_ambiguous => {}
            b'#' => length = rest.iter().take_while(|byte| **byte != b'\n').count(),
            b'"' | b'/' => {
                match measure_literal(rest).filter(|_| byte == b'"' || b"\n(,{};!~&|=".contains(&previous_byte)) {
                    Some(literal_length) => length = literal_length,
                    None => is_ambiguous = true,
                }
            }
            b'\\' => is_ambiguous = true,
            _ => {}
        }
        index += length;
        if !b" \t\r".contains(&byte) {
            previous_byte = byte;
        }
    }
    false
}

/// The length of the literal that starts `text`. `None` if it is unterminated, or its `/` may be in a bracket expression.
fn measure_literal(text: &[u8]) -> Option<usize> {
    let (mut index, mut bracket_depth, mut first_member_index) = (1, 0, 0);
    loop {
        match *text.get(index)? {
            b'\n' => return None,
            b'\\' => index += 1,
            byte if byte == text[0] => return (byte == b'"' || bracket_depth == 0).then_some(index + 1),
            b'[' => {
                bracket_depth += 1;
                first_member_index = index + 1 + usize::from(text.get(index + 1) == Some(&b'^'));
            }
            b']' if bracket_depth > 0 && index != first_member_index => bracket_depth -= 1,
            _ => {}
        }
        index += 1;
    }
}
