//! Reduces a line to its constant words. Of a JSON or logfmt record, only the level, message, error and codes count.
//! A change of the result requires a new `TEMPLATE_VERSION`.

use memchr::{memchr, memchr_iter, memchr2};

use super::words::{WordKind, is_code_name, visit_text_words};

/// Text after this offset of a message is ignored, which bounds the work for one line.
const MAX_TEXT_BYTES: usize = 2048;
/// A JSON record may follow a prefix of this length, such as a container's name and a time.
const MAX_PREFIX_BYTES: usize = 128;
const MAX_FIELDS: usize = 12;
const PYTHON_TRACEBACK: &str = "Traceback (most recent call last)";

#[derive(Clone, Copy, Default, PartialEq, Eq)]
enum FieldKind {
    Level,
    #[default]
    Message,
    Error,
    /// A stack trace, of which only the exception and its root cause count.
    Trace,
    Code,
}

#[derive(Default)]
struct Fields<'a> {
    items: [(FieldKind, &'a str); MAX_FIELDS],
    count: usize,
}

impl<'a> Fields<'a> {
    fn push(&mut self, kind: FieldKind, value: &'a str) {
        // The last slot is reserved for the message, which may be the last field.
        if self.count < MAX_FIELDS - usize::from(kind != FieldKind::Message) {
            self.items[self.count] = (kind, value);
            self.count += 1;
        }
    }

    fn contains(&self, kind: FieldKind) -> bool {
        self.items[..self.count].iter().any(|(other, _)| *other == kind)
    }
}

pub(super) fn visit_words(line: &str, visit: &mut impl FnMut(&[u8], WordKind)) {
    let Some((prefix, fields)) = parse_json(line).or_else(|| parse_logfmt(line)) else {
        return visit_text_words(&line[..line.floor_char_boundary(MAX_TEXT_BYTES)], visit);
    };
    visit_text_words(prefix, visit);
    let mut buffer = [0; MAX_TEXT_BYTES];
    for &(kind, value) in &fields.items[..fields.count] {
        match kind {
            FieldKind::Level => visit(value.as_bytes(), WordKind::Level),
            FieldKind::Code if value.len() <= 10 && !value.contains([' ', '.']) => {
                visit(value.as_bytes(), WordKind::Code);
            }
            // Python's traceback ends with its exception, which may be after `MAX_TEXT_BYTES`.
            FieldKind::Trace | FieldKind::Error if kind == FieldKind::Trace || value.starts_with(PYTHON_TRACEBACK) => {
                list_exception_lines(value).for_each(|line| visit_text_words(unescape(line, &mut buffer), visit));
            }
            _ => visit_text_words(unescape(value, &mut buffer), visit),
        }
    }
}

/// The lines of `trace`, a string with JSON escapes, that name its exception and its root cause.
fn list_exception_lines(trace: &str) -> impl Iterator<Item = &str> {
    let mut lines = trace.split("\\n").filter(|line| !line.is_empty());
    let first_line = lines.next();
    let root_cause = if trace.starts_with(PYTHON_TRACEBACK) {
        lines.find(|line| !line.starts_with(' '))
    } else {
        lines.filter(|line| line.starts_with("Caused by: ")).last()
    };
    first_line.into_iter().chain(root_cause)
}

pub(super) fn is_structured(line: &str) -> bool {
    parse_json(line).or_else(|| parse_logfmt(line)).is_some()
}

fn classify_field(name: &[u8]) -> Option<FieldKind> {
    Some(match name {
        b"level" | b"lvl" | b"severity" | b"levelname" | b"log.level" | b"@level" | b"@l" | b"Level" | b"LogLevel" => {
            FieldKind::Level
        }
        b"msg" | b"message" | b"event" | b"log" | b"@message" | b"@m" | b"@mt" | b"Message" | b"MESSAGE" => {
            FieldKind::Message
        }
        b"err" | b"error" | b"exception" | b"reason" | b"error.type" | b"error.message" | b"error_type"
        | b"errorType" | b"exception.type" | b"Exception" | b"Error" | b"error_message" | b"errorMessage"
        | b"exception.message" | b"cause" => FieldKind::Error,
        b"stack" | b"stack_trace" | b"stackTrace" | b"stacktrace" | b"error.stack" | b"error.stack_trace"
        | b"exc_info" | b"traceback" | b"@x" => FieldKind::Trace,
        _ if is_code_name(name) => FieldKind::Code,
        _ => return None,
    })
}

/// The offset of the quote that ends the string whose content begins at `start`.
fn find_string_end(bytes: &[u8], mut start: usize) -> usize {
    while let Some(length) = bytes.get(start..).and_then(|rest| memchr2(b'"', b'\\', rest)) {
        if bytes[start + length] == b'"' {
            return start + length;
        }
        start += length + 2;
    }
    bytes.len()
}

/// The text before a JSON object that ends `line`, and its fields. `None` if it has no message or error.
fn parse_json(line: &str) -> Option<(&str, Fields<'_>)> {
    let bytes = line.trim_ascii_end().as_bytes();
    if !bytes.ends_with(b"}") {
        return None;
    }
    let start = memchr(b'{', &bytes[..bytes.len().min(MAX_PREFIX_BYTES)])?;
    let mut fields = Fields::default();
    let (mut offset, mut depth, mut error_depth) = (start, 0_isize, None);
    while let Some(&byte) = bytes.get(offset) {
        offset += 1;
        match byte {
            b'{' => depth += 1,
            b'}' => {
                error_depth.take_if(|error_depth| *error_depth == depth);
                depth -= 1;
            }
            b'"' => {
                let name_end = find_string_end(bytes, offset);
                let name = &bytes[offset..name_end];
                offset = name_end + 1;
                let Some([b':', rest @ ..]) = bytes.get(offset..).map(<[u8]>::trim_ascii_start) else { continue };
                let rest = rest.trim_ascii_start();
                offset = bytes.len() - rest.len();
                let is_error_type =
                    error_depth == Some(depth) && matches!(name, b"type" | b"name" | b"kind" | b"class");
                let kind = if is_error_type { Some(FieldKind::Error) } else { classify_field(name) };
                let Some(kind) = kind.filter(|_| depth <= 2) else { continue };
                match rest.first() {
                    Some(b'{') if kind == FieldKind::Error => error_depth = Some(depth + 1),
                    Some(b'"') => {
                        let end = find_string_end(bytes, offset + 1);
                        fields.push(kind, &line[offset + 1..end]);
                        offset = end + 1;
                    }
                    Some(b'-' | b'0'..=b'9') => {
                        let length = rest.iter().take_while(|byte| matches!(byte, b'-' | b'.' | b'0'..=b'9')).count();
                        fields.push(kind, &line[offset..offset + length]);
                    }
                    _ => {}
                }
            }
            _ => {}
        }
    }
    (fields.contains(FieldKind::Message) || fields.contains(FieldKind::Error)).then(|| (&line[..start], fields))
}

/// The text before the first `name=value` pair of `line`, and its fields. `None` if it lacks a level or a message.
fn parse_logfmt(line: &str) -> Option<(&str, Fields<'_>)> {
    let bytes = line.as_bytes();
    let is_message_name = |end: usize| bytes[..end].ends_with(b"msg") || bytes[..end].ends_with(b"message");
    if !memchr_iter(b'=', bytes).any(is_message_name) {
        return None;
    }
    let (mut fields, mut offset, mut prefix_end) = (Fields::default(), 0, None);
    while let Some(length) = bytes.get(offset..).and_then(|rest| memchr(b'=', rest)) {
        let name = bytes[offset..offset + length].rsplit(|byte| *byte == b' ').next().unwrap_or_default();
        prefix_end.get_or_insert(offset + length - name.len());
        let is_quoted = bytes.get(offset + length + 1) == Some(&b'"');
        let start = offset + length + 1 + usize::from(is_quoted);
        let end = match is_quoted {
            true => find_string_end(bytes, start),
            false => memchr(b' ', &bytes[start..]).map_or(bytes.len(), |length| start + length),
        };
        match classify_field(name) {
            // An unquoted message of several words is not logfmt.
            Some(FieldKind::Message) if line[end..].split(' ').nth(1).is_some_and(is_bare_word) => return None,
            Some(kind) => fields.push(kind, &line[start..end]),
            None => {}
        }
        offset = end + 1;
    }
    let prefix = &line[..prefix_end?];
    (fields.contains(FieldKind::Message) && fields.contains(FieldKind::Level)).then_some((prefix, fields))
}

fn is_bare_word(token: &str) -> bool {
    !token.is_empty() && !token.contains('=')
}

/// The start of `value`, with its JSON escapes decoded into `buffer`.
fn unescape<'a>(value: &'a str, buffer: &'a mut [u8; MAX_TEXT_BYTES]) -> &'a str {
    let value = &value[..value.floor_char_boundary(MAX_TEXT_BYTES)];
    if !value.contains('\\') {
        return value;
    }
    let (mut characters, mut length) = (value.chars(), 0);
    while let Some(mut character) = characters.next() {
        if character == '\\' {
            character = match characters.next() {
                Some('u') => {
                    let code =
                        characters.by_ref().take(4).try_fold(0, |code, digit| Some(code * 16 + digit.to_digit(16)?));
                    code.and_then(char::from_u32).unwrap_or(' ')
                }
                Some('n' | 'r' | 't') | None => ' ',
                Some(other) => other,
            };
        }
        // No character is longer than its escape, so the buffer cannot overflow.
        length += character.encode_utf8(&mut buffer[length..]).len();
    }
    str::from_utf8(&buffer[..length]).unwrap_or_default()
}
