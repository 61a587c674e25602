//! Shortens a long JSON or logfmt line by its fields.

use std::borrow::Cow;
use std::ops::Range;

use super::select::select_record_lines;
use crate::text::line::Line;
use crate::text::truncate::truncate_around_match;

/// Keys, in lower case and after their last dot, in descending order of importance.
const LEVEL_KEYS: [&str; 7] = ["level", "lvl", "severity", "levelname", "loglevel", "log_level", "@l"];
const MESSAGE_KEYS: [&str; 6] = ["msg", "message", "event", "@m", "@mt", "@message"];
const ERROR_KEYS: [&str; 9] = ["err", "error", "errors", "exception", "cause", "reason", "@x", "type", "code"];
const STACK_KEYS: [&str; 6] = ["stack", "stacktrace", "stack_trace", "traceback", "exc_info", "trace"];

const ELLIPSIS: &str = "…";
const MIN_VALUE_BYTES: usize = 16;
/// A field of another key is kept only if it is this short.
const MAX_OTHER_FIELD_BYTES: usize = 120;
const MAX_DEPTH: usize = 4;

/// Offsets in the line. The key and its separator are `start..value.start`.
struct Field {
    start: usize,
    value: Range<usize>,
    /// 0 is the most important. `None` for a field that is kept only if there is space.
    rank: Option<usize>,
}

struct Shortener<'a> {
    text: &'a str,
    matched: Range<usize>,
}

/// `line` in at most `max_bytes`. JSON and logfmt keep their level, message and error; other text keeps its match.
pub(crate) fn shorten_line<'a>(line: &Line<'a>, max_bytes: usize) -> Cow<'a, str> {
    let shortener = Shortener { text: line.text, matched: line.matched.clone() };
    let is_whole = !line.is_truncated_start && !line.is_truncated_end;
    let shortened = (line.text.len() > max_bytes && is_whole).then(|| shortener.shorten_record(max_bytes)).flatten();
    shortened.filter(|text| text.len() <= max_bytes).map_or_else(|| truncate_around_match(line, max_bytes), Cow::Owned)
}

impl Shortener<'_> {
    fn shorten_record(&self, max_bytes: usize) -> Option<String> {
        let text = self.text.trim_ascii_end();
        let json_start = text.find("{\"").filter(|_| text.ends_with('}'));
        let json = json_start.and_then(|start| Some((start, self.parse_json(start..text.len())?)));
        let is_json = json.is_some();
        let (start, fields) = json.or_else(|| self.parse_logfmt())?;
        // Text before the fields that is long, or a record with no known key, is best cut around the match.
        let has_known_key = fields.iter().any(|field| field.rank.is_some_and(|rank| rank != 1));
        let budget = max_bytes.checked_sub(start).filter(|_| has_known_key && start <= max_bytes / 2)?;
        let fields =
            if is_json { self.format_object(&fields, budget, 0) } else { self.join_fields(&fields, " ", budget, 0) };
        Some([&text[..start], &fields?].concat())
    }

    fn create_field(&self, key: Range<usize>, value: Range<usize>) -> Field {
        let name = self.text[key.clone()].trim_matches('"').rsplit('.').next().unwrap_or_default();
        let is_in = |keys: &[&str]| keys.iter().any(|key| key.eq_ignore_ascii_case(name));
        let has_match = !self.matched.is_empty() && (key.start..value.end).contains(&self.matched.start);
        let ranks = [is_in(&LEVEL_KEYS), false, is_in(&MESSAGE_KEYS), is_in(&ERROR_KEYS), is_in(&STACK_KEYS)];
        Field { start: key.start, value, rank: ranks.iter().position(|&is_rank| is_rank).or(has_match.then_some(1)) }
    }

    /// The fields of the object that is all of `range`. It may have been shortened already, and so not be valid JSON.
    fn parse_json(&self, range: Range<usize>) -> Option<Vec<Field>> {
        let (mut fields, mut offset) = (Vec::new(), range.start + 1);
        // Returns the range of the next JSON value, and moves past the one separator after it.
        let mut read_value = |separators: &[u8]| {
            let rest = self.text.get(offset..range.end)?.trim_ascii_start();
            let (start, length) = (range.end - rest.len(), find_json_separator(rest.as_bytes())?);
            offset = start + length + 1;
            let is_last = offset == range.end || self.text[offset..range.end].strip_suffix('}') == Some(ELLIPSIS);
            let value = start..start + rest[..length].trim_ascii_end().len();
            (separators.contains(&rest.as_bytes()[length]) && length > 0).then_some((value, is_last))
        };
        loop {
            let ((key, _), (value, is_last)) = (read_value(b":")?, read_value(b",}")?);
            fields.push(self.create_field(key, value));
            if is_last {
                return Some(fields);
            }
        }
    }

    /// The offset of the first `key=value` pair, and the pairs. A value includes the bare words after it.
    fn parse_logfmt(&self) -> Option<(usize, Vec<Field>)> {
        let (bytes, mut fields, mut offset) = (self.text.as_bytes(), Vec::<Field>::new(), 0);
        while offset < bytes.len() {
            let is_key_byte = |byte: &&u8| byte.is_ascii_alphanumeric() || matches!(byte, b'_' | b'.' | b'-' | b'@');
            let key_end = offset + bytes[offset..].iter().take_while(is_key_byte).count();
            let is_pair = key_end > offset && bytes.get(key_end) == Some(&b'=');
            let (mut end, mut is_quoted) = (key_end, false);
            while end < bytes.len() && (is_quoted || bytes[end] != b' ') {
                is_quoted ^= is_pair && bytes[end] == b'"';
                end += if is_quoted && bytes[end] == b'\\' { 2 } else { 1 };
            }
            let end = end.min(bytes.len());
            if is_pair {
                fields.push(self.create_field(offset..key_end, key_end + 1..end));
            } else if let Some(last) = fields.pop() {
                fields.push(self.create_field(last.start..last.value.start - 1, last.value.start..end));
            }
            offset = end + 1;
        }
        Some((fields.first()?.start, fields)).filter(|(_, fields)| fields.len() > 1)
    }

    fn format_object(&self, fields: &[Field], max_bytes: usize, depth: usize) -> Option<String> {
        Some(format!("{{{}}}", self.join_fields(fields, ",", max_bytes.checked_sub(2)?, depth)?))
    }

    /// The fields that fit in `max_bytes`, in their order, and an ellipsis if any is omitted.
    fn join_fields(&self, fields: &[Field], separator: &str, max_bytes: usize, depth: usize) -> Option<String> {
        let get_overhead = |field: &Field| field.value.start - field.start + separator.len();
        let mut remaining = max_bytes.checked_sub(ELLIPSIS.len())?;
        let mut ranked: Vec<_> = (0..fields.len()).filter(|&index| fields[index].rank.is_some()).collect();
        ranked.sort_by_key(|&index| fields[index].rank);
        let get_min_bytes = |field: &Field| field.value.len().min(MIN_VALUE_BYTES);
        ranked.retain(|&index| {
            let rest = remaining.checked_sub(get_overhead(&fields[index]) + get_min_bytes(&fields[index]));
            rest.inspect(|rest| remaining = *rest).is_some()
        });
        // Short values are kept whole, and long ones share the rest equally.
        ranked.sort_by_key(|&index| fields[index].value.len());
        let mut values = vec![None; fields.len()];
        for (position, &index) in ranked.iter().enumerate() {
            let (field, share) = (&fields[index], remaining / (ranked.len() - position));
            let share =
                if field.rank == Some(1) { share.min(self.matched.len() + MAX_OTHER_FIELD_BYTES) } else { share };
            let value = self.shorten_value(field.value.clone(), get_min_bytes(field) + share, depth);
            remaining = (remaining + get_min_bytes(field)).checked_sub(value.len())?;
            values[index] = Some(value);
        }
        for (field, value) in fields.iter().zip(&mut values).filter(|(field, _)| field.rank.is_none()) {
            let cost = get_overhead(field) + field.value.len();
            if cost <= remaining.min(MAX_OTHER_FIELD_BYTES) {
                (*value, remaining) = (Some(Cow::Borrowed(&self.text[field.value.clone()])), remaining - cost);
            }
        }
        let format_field = |(field, value): (&Field, &Option<Cow<'_, str>>)| {
            Some([&self.text[field.start..field.value.start], value.as_ref()?].concat())
        };
        let mut parts: Vec<_> = fields.iter().zip(&values).filter_map(format_field).collect();
        let kept_count = parts.len();
        parts.extend((kept_count < fields.len()).then(|| ELLIPSIS.into()));
        (kept_count > 0).then(|| parts.join(separator))
    }

    fn shorten_value(&self, range: Range<usize>, max_bytes: usize, depth: usize) -> Cow<'_, str> {
        let value = &self.text[range.clone()];
        if value.len() <= max_bytes {
            return Cow::Borrowed(value);
        }
        if value.starts_with('{')
            && depth < MAX_DEPTH
            && let Some(fields) = self.parse_json(range.clone())
            && let Some(object) = self.format_object(&fields, max_bytes, depth + 1)
        {
            return Cow::Owned(object);
        }
        let is_string = value.len() >= 2 && value.starts_with('"') && value.ends_with('"');
        let is_collection = value.starts_with(['[', '{']) && value.ends_with([']', '}']);
        let quote = if is_string || is_collection { "\"" } else { "" };
        let range = range.start + usize::from(is_string)..range.end - usize::from(is_string);
        let (text, max_bytes) = (&self.text[range.clone()], max_bytes - 2 * quote.len());
        let has_match = range.contains(&self.matched.start);
        let matched = if has_match {
            self.matched.start - range.start..self.matched.end.min(range.end) - range.start
        } else {
            0..0
        };
        let shortened = shorten_stack(text, has_match.then_some(matched.start), max_bytes)
            .map_or_else(|| truncate_around_match(&Line::new(text, matched), max_bytes), Cow::Owned);
        // The result must parse again, because a notice shortens a line in several steps.
        Cow::Owned(match shortened.strip_prefix("…\"") {
            _ if is_collection => format!("\"{}\"", shortened.replace('"', "'")),
            Some(rest) if is_string => format!("\"{ELLIPSIS}{rest}\""),
            _ => [quote, &shortened, quote].concat(),
        })
    }
}

/// The offset of the first `:`, `,` or closing bracket in `bytes` that is outside strings and nested brackets.
fn find_json_separator(bytes: &[u8]) -> Option<usize> {
    let (mut offset, mut depth) = (0, 0_usize);
    loop {
        match bytes.get(offset)? {
            b'"' => loop {
                offset += 1 + memchr::memchr2(b'"', b'\\', bytes.get(offset + 1..)?)?;
                if bytes[offset] == b'"' {
                    break;
                }
                offset += 1;
            },
            b':' | b',' | b'}' | b']' if depth == 0 => return Some(offset),
            b'{' | b'[' => depth += 1,
            b'}' | b']' => depth -= 1,
            _ => {}
        }
        offset += 1;
    }
}

/// Selects among the lines of a string whose newlines are escaped. `None` if it has one line, or the first is too long.
fn shorten_stack(text: &str, match_offset: Option<usize>, max_bytes: usize) -> Option<String> {
    const NEWLINE: &str = "\\n";
    let escaped: Vec<_> = text.split(NEWLINE).collect();
    let unescaped: Vec<_> =
        escaped.iter().map(|line| line.trim_suffix("\\r").replace("\\t", "\t").replace("\\\"", "\"")).collect();
    let lines: Vec<_> = unescaped.iter().map(String::as_str).collect();
    let match_index = text[..match_offset.unwrap_or(0)].matches(NEWLINE).count();
    let marker = [NEWLINE, ELLIPSIS].concat();
    let mut budget = max_bytes.checked_sub(marker.len()).filter(|_| lines.len() > 1)?;
    // The lines are longer with their escapes.
    loop {
        let selected = select_record_lines(&lines, match_index, NEWLINE.len(), budget);
        let result = selected.iter().map(|&index| escaped[index]).collect::<Vec<_>>().join(NEWLINE) + &marker;
        if result.len() <= max_bytes || selected.len() == 1 {
            return Some(result).filter(|result| result.len() <= max_bytes);
        }
        budget = budget.checked_sub((result.len() - max_bytes).max(budget / 16))?;
    }
}
