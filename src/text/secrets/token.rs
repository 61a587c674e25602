//! Recognizes tokens in and around long runs of token characters.

use std::ops::Range;

use super::catalog::{Alphabet, Format, PREFIXED_FORMATS, SEPARATED_FORMATS};
use super::runs::{MIN_RUN_BYTES, is_token_byte, visit_runs};
use super::span::{Span, count_prefix, count_suffix};

const JWT_PREFIX: &str = "eyJ";
/// A shorter start of a token's body is not masked at the end of a partial text.
const MIN_PARTIAL_BODY_BYTES: usize = 4;
/// Limits the search for the start of a token at the end of a partial text.
const MAX_PARTIAL_TOKEN_BYTES: usize = 256;
/// A body is judged by its first bytes, which keeps the cost of a rejected candidate constant.
const SAMPLE_BYTES: usize = 256;
/// The most words of a name that precede a token in the same run.
const MAX_NAME_WORDS: usize = 8;
/// The most bytes of a webhook URL that precede its token, after the scheme.
const MAX_WEBHOOK_PATH_BYTES: usize = 96;

/// A Bloom filter of the first three bytes of each prefix.
static PREFIX_FILTER: [u64; 128] = {
    let (mut filter, mut index) = ([0; _], 0);
    while index <= PREFIXED_FORMATS.len() {
        let prefix = if index < PREFIXED_FORMATS.len() { PREFIXED_FORMATS[index].prefix } else { JWT_PREFIX };
        let hash = hash_prefix(prefix.as_bytes());
        filter[hash / 64] |= 1 << (hash % 64);
        index += 1;
    }
    filter
};

const fn hash_prefix(bytes: &[u8]) -> usize {
    (u32::from_le_bytes([bytes[0], bytes[1], bytes[2], 0]).wrapping_mul(0x9E37_79B1) >> 19) as usize
}

pub(super) fn find_tokens(text: &str, is_partial: bool, spans: &mut Vec<Span>) {
    let mut search = TokenSearch { bytes: text.as_bytes(), is_partial, searched_end: 0, spans };
    visit_runs(text.as_bytes(), |run| search.search_run(run));
    if is_partial {
        let tail = &text.as_bytes()[text.len().saturating_sub(MAX_PARTIAL_TOKEN_BYTES)..];
        let run_bytes = count_suffix(tail, is_token_byte);
        if (1..MIN_RUN_BYTES).contains(&run_bytes) {
            search.search_run(text.len() - run_bytes..text.len());
        }
    }
}

struct TokenSearch<'a> {
    bytes: &'a [u8],
    is_partial: bool,
    /// The end of the last token, which may span several runs.
    searched_end: usize,
    spans: &'a mut Vec<Span>,
}

impl TokenSearch<'_> {
    fn search_run(&mut self, run: Range<usize>) {
        if run.start < self.searched_end {
            return;
        }
        let start = (run.start + self.count_escape_bytes(run.start)).min(run.end);
        let span = self.match_prefixed(start).or_else(|| self.match_by_context(run.clone()));
        // A token can follow a name, as in `token_ghp_…`.
        let search_words = || {
            let word_starts = memchr::memchr2_iter(b'_', b'-', &self.bytes[run.clone()]).take(MAX_NAME_WORDS);
            word_starts.map(|index| run.start + index + 1).find_map(|start| self.match_prefixed(start))
        };
        if let Some(span) = span.or_else(search_words) {
            self.searched_end = span.range.end;
            self.spans.push(span);
        }
    }

    /// The number of bytes from `start` that belong to an escape sequence, such as `\n`, `\u003d` or `%20`.
    fn count_escape_bytes(&self, start: usize) -> usize {
        match (self.bytes[..start].last(), &self.bytes[start..]) {
            (Some(b'\\'), [b'u', ..]) => 5,
            (Some(b'\\'), [b'n' | b'r' | b't' | b'b' | b'f', ..]) => 1,
            (Some(b'%'), [high, low, ..]) if high.is_ascii_digit() && low.is_ascii_hexdigit() => 2,
            _ => 0,
        }
    }

    fn match_prefixed(&self, start: usize) -> Option<Span> {
        let rest = &self.bytes[start..];
        let hash = hash_prefix(rest.get(..3)?);
        if PREFIX_FILTER[hash / 64] & 1 << (hash % 64) == 0 {
            return None;
        }
        let mut formats = PREFIXED_FORMATS.iter().filter(|format| rest.starts_with(format.prefix.as_bytes()));
        let match_format = |format: &Format| {
            Some(Span { range: start..self.find_body_end(start + format.prefix.len(), format)?, kind: format.kind })
        };
        formats.find_map(match_format).or_else(|| self.match_jwt(start))
    }

    fn find_body_end(&self, start: usize, format: &Format) -> Option<usize> {
        let Format { alphabet, min_body_bytes, .. } = *format;
        let rest = &self.bytes[start..];
        let sample = &rest[..rest.len().min(SAMPLE_BYTES)];
        let sample = &sample[..count_prefix(sample, |byte| alphabet.contains(byte))];
        let is_cut = self.is_partial && sample.len() == rest.len() && sample.len() >= MIN_PARTIAL_BODY_BYTES;
        let is_valid = match alphabet {
            _ if sample.len() < min_body_bytes && !is_cut => false,
            _ if sample.iter().all(|byte| b"xX0_-.".contains(byte)) => false,
            // These prefixes also start words, so the length must be exact.
            Alphabet::Uppercase => {
                sample.len() <= min_body_bytes && !rest.get(sample.len()).is_some_and(u8::is_ascii_alphanumeric)
            }
            Alphabet::Hex => true,
            _ if is_cut && sample.iter().any(|byte| byte.is_ascii_uppercase() || byte.is_ascii_digit()) => true,
            _ => is_random(sample),
        };
        let body = &rest[..is_valid.then(|| count_prefix(rest, |byte| alphabet.contains(byte)))?];
        Some(start + body.len() - count_suffix(body, |byte| byte == b'.'))
    }

    /// A JWT has three segments, or five if it is encrypted. Its first is a JSON object in base64url.
    fn match_jwt(&self, start: usize) -> Option<Span> {
        let rest = Some(&self.bytes[start..]).filter(|rest| rest.starts_with(JWT_PREFIX.as_bytes()))?;
        let header_bytes = count_prefix(rest, is_token_byte);
        let mut end = header_bytes;
        let mut segment_count = 1;
        while rest.get(end) == Some(&b'.') && segment_count < 5 {
            end += 1 + count_prefix(&rest[end + 1..], is_token_byte);
            segment_count += 1;
        }
        let is_cut = self.is_partial && end == rest.len();
        let is_valid = header_bytes >= 16 && (is_cut || segment_count >= 3 && end >= header_bytes + 20);
        let end = end - count_suffix(&rest[..end], |byte| byte == b'.');
        is_valid.then_some(Span { range: start..start + end, kind: "JWT" })
    }

    /// Matches the formats in which `run` is identified by the text around it.
    fn match_by_context(&self, run: Range<usize>) -> Option<Span> {
        let (before, body, after) = (&self.bytes[..run.start], &self.bytes[run.clone()], &self.bytes[run.end..]);
        // Zhipu: 32 hexadecimal digits, `.` and 16 letters or digits.
        if body.len() == 32
            && let Some(secret) = after.strip_prefix(b".").and_then(|rest| rest.get(..16))
            && body.iter().all(u8::is_ascii_hexdigit)
            && secret.iter().all(u8::is_ascii_alphanumeric)
            && count_case_changes(secret) >= 3
            && !after.get(17).is_some_and(|byte| is_token_byte(*byte))
        {
            return Some(Span { range: run.start..run.end + 17, kind: "API key" });
        }
        let separator = *before.last().filter(|byte| matches!(byte, b'.' | b'/' | b'=' | b'~' | b':'))?;
        // Telegram: a bot's id, `:` and 35 characters.
        if separator == b':' {
            let id_digits = count_suffix(&before[..before.len() - 1], |byte| byte.is_ascii_digit());
            let is_match = (8..=12).contains(&id_digits) && body.starts_with(b"AA") && (34..=35).contains(&body.len());
            return is_match.then_some(Span { range: run, kind: "bot token" });
        }
        // Comparing two bytes is much faster than comparing slices, and rejects nearly every format.
        let has_same_end = |format: &&Format| format.prefix.as_bytes().last_chunk::<2>() == before.last_chunk();
        let has_prefix = |format: &&Format| {
            let is_word = format.prefix.starts_with(|first: char| first.is_ascii_alphabetic());
            let rest = before.strip_suffix(format.prefix.as_bytes());
            rest.is_some_and(|rest| !is_word || !rest.last().is_some_and(u8::is_ascii_uppercase))
        };
        if let Some(format) = SEPARATED_FORMATS.iter().filter(has_same_end).find(has_prefix) {
            return Some(Span { range: run.start..self.find_body_end(run.start, format)?, kind: format.kind });
        }
        let is_webhook = separator == b'/' && is_webhook_path(before) && is_random(body);
        is_webhook.then_some(Span { range: run, kind: "webhook token" })
    }
}

/// Whether `before` ends with the ids that precede the token in a webhook URL of Slack or Discord.
fn is_webhook_path(before: &[u8]) -> bool {
    let path = &before[before.len().saturating_sub(MAX_WEBHOOK_PATH_BYTES)..];
    let id_bytes =
        count_suffix(path, |byte| byte.is_ascii_uppercase() || byte.is_ascii_digit() || b"/\\".contains(&byte));
    let path = &path[..path.len() - id_bytes];
    let Some(name_start) = path.iter().rposition(|byte| !byte.is_ascii_lowercase()).filter(|_| id_bytes > 8) else {
        return false;
    };
    let host = match &path[name_start..] {
        b"/services" | b"/workflows" | b"/triggers" => "hooks.slack.com",
        b"/webhooks" => "discord",
        _ => return false,
    };
    memchr::memmem::find(path, host.as_bytes()).is_some()
}

/// Distinguishes a generated `body` from a name such as `sk-learn-pipeline-2024`.
pub(super) fn is_random(body: &[u8]) -> bool {
    let has_digit_and_letter =
        |word: &[u8]| word.iter().any(u8::is_ascii_digit) && word.iter().any(u8::is_ascii_alphabetic);
    let is_random_word = |word: &[u8]| {
        word.len() >= 32
            || word.len() >= 12 && (has_digit_and_letter(word) || count_case_changes(word) * 3 >= word.len())
    };
    let is_uuid = body.len() >= 36 && body.iter().rev().take(36).all(|byte| byte.is_ascii_hexdigit() || *byte == b'-');
    let is_mixed = has_digit_and_letter(body) && count_case_changes(body) * 4 >= body.len().max(16);
    is_uuid || is_mixed || body.split(|byte| !byte.is_ascii_alphanumeric()).any(is_random_word)
}

fn count_case_changes(word: &[u8]) -> usize {
    word.array_windows().filter(|[left, right]| left.is_ascii_uppercase() != right.is_ascii_uppercase()).count()
}
