//! Finds where a log line's message starts, after its time, host, level, thread and logger.

use std::ops::Range;

use super::severity::{is_upper_case, parse_level};
use super::words::is_date_word;

const MAX_HEADER_TOKENS: usize = 16;
const MAX_BRACKET_BYTES: usize = 256;
/// A header has at most this many words that could be prose, such as a host's name.
const MAX_LOWER_CASE_WORDS: usize = 1;
const MAX_PLAIN_WORDS: usize = 3;
const MAX_PROGRAM_WORDS: usize = 4;

#[derive(Debug, Default)]
pub(super) struct Header {
    /// The parts that are worth writing once: a container's name, and the level or program.
    pub labels: Vec<Range<usize>>,
    /// The start of what follows the time and level, which may be a thread or a logger.
    pub detail_start: usize,
    pub message_start: usize,
}

/// Splits at spaces and `|`, except within brackets.
fn split_tokens(line: &str) -> Vec<Range<usize>> {
    let (bytes, mut tokens, mut end) = (line.as_bytes(), Vec::new(), 0);
    let is_separator = |byte: &u8| matches!(byte, b' ' | b'\t' | b'|');
    while tokens.len() < MAX_HEADER_TOKENS
        && let Some(length) = bytes[end..].iter().position(|byte| !is_separator(byte))
    {
        let (start, mut depth) = (end + length, 0);
        let closes_bracket = |byte: &u8| {
            depth += i32::from(*byte == b'[') - i32::from(*byte == b']');
            depth <= 0
        };
        end = start + bytes[start..].iter().take(MAX_BRACKET_BYTES).position(closes_bracket).unwrap_or(0);
        end += bytes[end..].iter().take_while(|byte| !is_separator(byte)).count();
        tokens.push(start..end);
    }
    tokens
}

fn has_time(token: &str) -> bool {
    let is_time = |part: &[u8]| matches!(part, [b'0'..=b'9', b':', b'0'..=b'5', b'0'..=b'9', b':', b'0'..=b'9']);
    let is_date = |part: &[u8]| matches!(part, [b'1' | b'2', _, _, b'0'..=b'9', b'-' | b'/' | b'.', b'0' | b'1']);
    token.as_bytes().windows(6).any(is_time) || token.as_bytes().get(..6).is_some_and(is_date)
}

/// `rest` is the text after `token`.
fn is_level(token: &str, rest: &str) -> bool {
    let word = token.trim_matches(|next: char| !next.is_alphabetic());
    let is_marked = is_upper_case(word.as_bytes()) || token.starts_with('[') || rest.starts_with("  ");
    (is_marked && parse_level(word.as_bytes()).is_some()) || matches!(token, "V" | "D" | "I" | "W" | "E" | "F")
}

/// Whether `token`, which follows the level and precedes `next`, is a thread, a logger or a separator.
fn is_detail(token: &str, next: &str) -> bool {
    let name = token.trim_end_matches(':');
    let is_logger = name.contains('.')
        && name.starts_with(|first: char| first.is_ascii_lowercase())
        && name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"._$".contains(&byte))
        && !(name.ends_with("Error") || name.ends_with("Exception"))
        && (token.ends_with(':') || next.starts_with(['[', '-', ':']));
    is_logger || matches!(token, "-" | "---" | ":") || next == "---" || (token.starts_with('[') && name.ends_with(']'))
}

/// `Jan 2 15:04:05 host Program Name[pid] (domain):`. As on macOS, the name may have spaces and be followed by a domain.
fn find_syslog_header(line: &str, tokens: &[Range<usize>]) -> Option<Header> {
    let get_token = |range: &Range<usize>| &line[range.clone()];
    let [month, _, time, _, rest @ ..] = tokens else { return None };
    if !is_date_word(get_token(month).as_bytes()) || !has_time(get_token(time)) {
        return None;
    }
    let is_name_word = |token: &str| token.starts_with(char::is_uppercase) && token.chars().all(char::is_alphabetic);
    let index = rest.iter().take(MAX_PROGRAM_WORDS).position(|range| !is_name_word(get_token(range)))?;
    let (name, pid) = get_token(&rest[index]).trim_end_matches(':').strip_suffix(']')?.split_once('[')?;
    let has_domain = get_token(rest.get(index + 1)?).starts_with('(') && get_token(&rest[index + 1]).ends_with("):");
    let (detail_start, message_start) = (rest[index + 1].start, rest.get(index + 1 + usize::from(has_domain))?.start);
    let labels = std::iter::once(rest[0].start..rest[index].end).collect();
    (!name.is_empty() && pid.parse::<u32>().is_ok()).then_some(Header { labels, detail_start, message_start })
}

pub(super) fn find_header(line: &str) -> Header {
    let tokens = split_tokens(line);
    if let Some(header) = find_syslog_header(line, &tokens) {
        return header;
    }
    let get_token = |index: usize| tokens.get(index).map_or("", |range| &line[range.clone()]);
    let is_plain = |token: &str| token.chars().all(char::is_alphabetic) && !is_date_word(token.as_bytes());
    let (mut labels, mut header_count, mut has_level) = (Vec::new(), 0, false);
    let (mut time_index, mut plain_count, mut lower_case_count) = (None, 0, 0);
    for (index, range) in tokens.iter().cloned().enumerate() {
        let (token, rest) = (get_token(index), &line[range.end..]);
        // "Jan 2 15:04:05 host program:"
        let is_syslog_tag =
            index >= 4 && time_index == Some(index - 2) && is_date_word(get_token(index - 4).as_bytes());
        if (time_index.is_some() || index == header_count) && is_level(token, rest) {
            let has_component = index > header_count && is_plain(get_token(index - 1));
            labels.push(tokens[index - usize::from(has_component)].start..range.end);
            (header_count, has_level) = (index + 1, true);
            break;
        } else if has_time(token) {
            (header_count, time_index) = (index + 1, Some(index));
        } else if time_index.is_some() && (token.ends_with("]:") || (is_syslog_tag && token.ends_with(':'))) {
            labels.push(range);
            header_count = index + 1;
            break;
        } else if index == header_count && (index == 0 || time_index.is_some()) && rest.trim_start().starts_with('|') {
            labels.extend(token.contains(char::is_alphabetic).then_some(range));
            header_count = index + 1;
        } else if is_plain(token) {
            plain_count += 1;
            lower_case_count += usize::from(!is_upper_case(token.as_bytes()));
            if plain_count > MAX_PLAIN_WORDS || lower_case_count > MAX_LOWER_CASE_WORDS {
                break;
            }
        }
    }
    let Some(detail_start) = tokens.get(header_count).map(|range| range.start) else { return Header::default() };
    while has_level
        && header_count + 1 < tokens.len()
        && is_detail(get_token(header_count), get_token(header_count + 1))
    {
        header_count += 1;
        if get_token(header_count - 1).ends_with(':') {
            break;
        }
    }
    Header { labels, detail_start, message_start: tokens[header_count].start }
}
