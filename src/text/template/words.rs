//! Splits plain text into its constant words. A change of the result requires a new `TEMPLATE_VERSION`.

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum WordKind {
    Text,
    /// A run of a script that has no spaces, which may be a whole sentence.
    Ideographs,
    /// A status or error code.
    Code,
    /// The value of a level field.
    Level,
}

const LETTER: u8 = 1;
const DIGIT: u8 = 2;
const NON_HEX: u8 = 4;
/// Punctuation within a word.
const JOINER: u8 = 8;
const DOT: u8 = 16;
const SLASH: u8 = 32;
const NON_ASCII: u8 = 64;

/// A prefix such as `ch_` and eight letters.
const MIN_RANDOM_ID_BYTES: usize = 11;

/// A delimiter has the class 0.
static BYTE_CLASSES: [u8; 256] = {
    let (mut classes, mut byte) = ([0; 256], 0);
    while byte < classes.len() {
        classes[byte] = match byte as u8 {
            b'a'..=b'f' | b'A'..=b'F' => LETTER,
            b'g'..=b'z' | b'G'..=b'Z' => LETTER | NON_HEX,
            b'0'..=b'9' => DIGIT,
            b'-' | b'_' | b'+' | b'@' | b'%' | b'~' => JOINER,
            b'.' => DOT,
            b'/' | b'\\' => SLASH,
            0x80.. => NON_ASCII,
            _ => 0,
        };
        byte += 1;
    }
    classes
};

/// What the preceding words say about a number.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Expectation {
    Nothing,
    Code,
    HttpStatus,
}

/// Calls `visit` for each word of `text` that is not a number, identifier, path, address, date or unit.
pub(super) fn visit_text_words(text: &str, visit: &mut impl FnMut(&[u8], WordKind)) {
    let bytes = text.as_bytes();
    // The previous token, if it is a word or a path.
    let mut previous: &[u8] = &[];
    let mut follows_method = false;
    let mut end = 0;
    while end < bytes.len() {
        let start = end;
        let first_class = BYTE_CLASSES[usize::from(bytes[start])];
        if first_class & !DOT == 0 {
            end += 1;
            continue;
        }
        if first_class == NON_ASCII {
            let first = get_char(text, start);
            if is_ideograph(first) {
                end = text[start..].find(|next| !is_ideograph(next)).map_or(text.len(), |length| start + length);
                previous = &bytes[start..end];
                if !is_chinese_time(&text[start..end]) {
                    visit(previous, WordKind::Ideographs);
                }
                continue;
            } else if !first.is_alphabetic() {
                end += first.len_utf8();
                if is_status_symbol(first) {
                    visit(&bytes[start..end], WordKind::Code);
                }
                continue;
            }
        }
        let classes;
        (end, classes) = find_token_end(text, start);
        if can_be_zero_count(bytes, start, end)
            && let Some(count_end) = find_zero_count_end(bytes, start, end)
        {
            visit(&bytes[start..count_end], WordKind::Code);
            (end, previous, follows_method) = (count_end, &[], false);
            continue;
        }
        let token = &bytes[start..end];
        if classes & SLASH != 0 {
            follows_method = is_http_method(previous);
            previous = token;
            continue;
        }
        if classes & DIGIT != 0 {
            let (before, after) = (&bytes[..start], &bytes[end..]);
            if token.len() <= 10 && is_code(token, classes, before, after, || get_expectation(previous, follows_method))
            {
                visit(token, WordKind::Code);
            } else if classes & NON_HEX != 0
                && let Some(word) = find_constant_part(token, classes, after)
            {
                visit(word, WordKind::Text);
            }
            (previous, follows_method) = (&[], false);
        } else if token.len() >= MIN_RANDOM_ID_BYTES && classes & DOT == 0 && is_random_id(token) {
            (previous, follows_method) = (&[], false);
        } else if classes & LETTER != 0 {
            let is_hex = classes == LETTER
                && (token.len() >= 6
                    || (matches!(token.len(), 2 | 4) && is_in_address(&bytes[..start], &bytes[end..])));
            if !is_hex && !is_date_word(token) && !(previous.is_empty() && start > 0 && is_unit(token)) {
                visit(token, WordKind::Text);
            }
            // As in "exited with 1" and "status is 500".
            if !matches!(token, b"with" | b"is" | b"was" | b"of") || previous.is_empty() {
                (previous, follows_method) = (token, false);
            }
        }
    }
}

/// A necessary condition of [`find_zero_count_end`], which is cheap enough for each token.
#[inline(always)]
fn can_be_zero_count(bytes: &[u8], start: usize, end: usize) -> bool {
    matches!(bytes[start..], [b'0', b' ', ..]) || matches!(bytes[end..], [b'=', b'0', ..] | [b':', b' ', b'0', ..])
}

/// The end of a count such as `0 errors` or `failed=0` that starts with the token at `start..end`. It reports a success,
/// so it must not have the template or the severity of other counts.
#[inline(always)]
fn find_zero_count_end(bytes: &[u8], start: usize, end: usize) -> Option<usize> {
    let is_plural = |word: &[u8]| word.eq_ignore_ascii_case(b"errors") || word.eq_ignore_ascii_case(b"failures");
    let is_counted = |word: &[u8]| is_plural(word) || word.eq_ignore_ascii_case(b"failed");
    match (&bytes[start..end], &bytes[end..]) {
        (b"0", [b' ', rest @ ..]) => {
            let word = &rest[..rest.iter().take_while(|byte| byte.is_ascii_alphabetic()).count()];
            // "worker 0 failed" is not a count.
            let is_in_list = matches!(bytes[..start], [.., b',' | b';' | b'|', b' ']);
            (is_plural(word) || (is_in_list && is_counted(word))).then_some(end + 1 + word.len())
        }
        (word, [b'=', b'0'] | [b'=', b'0', b' ' | b',' | b';' | b')', ..]) => is_counted(word).then_some(end + 2),
        (word, [b':', b' ', b'0'] | [b':', b' ', b'0', b',' | b';' | b')', ..]) => is_counted(word).then_some(end + 3),
        _ => None,
    }
}

/// Whether `token`, which has no digit, ends with random letters of both cases, as in `ch_haGazgGVHW`. Most letters of
/// a name in camel case are in words. Without a prefix the test is stricter, because a wrong result hides a template.
fn is_random_id(token: &[u8]) -> bool {
    let letters = token.rsplit(|byte| matches!(byte, b'_' | b'-')).next().unwrap_or_default();
    let is_word_start = |pair: &&[u8]| pair[0].is_ascii_lowercase() && pair[1].is_ascii_uppercase();
    let word_start_count = letters.windows(2).filter(is_word_start).count();
    let (min_length, min_word_starts, divisor) = if letters.len() < token.len() { (8, 1, 2) } else { (16, 3, 3) };
    if letters.len() < min_length || word_start_count < min_word_starts || !letters.iter().all(u8::is_ascii_alphabetic)
    {
        return false;
    }
    let is_word = |run: &&[u8]| run.len() >= 3 && run.iter().any(|byte| b"aeiouy".contains(byte));
    let runs = letters.chunk_by(|_, next| next.is_ascii_lowercase());
    let word_bytes: usize = runs.filter(is_word).map(<[u8]>::len).sum();
    word_bytes * divisor < letters.len()
}

fn get_char(text: &str, offset: usize) -> char {
    text[offset..].chars().next().unwrap_or_default()
}

/// The end of the token at `start`, and the union of the classes of its bytes.
#[inline(always)]
fn find_token_end(text: &str, start: usize) -> (usize, u8) {
    let bytes = text.as_bytes();
    let get_class = |offset: usize| bytes.get(offset).map_or(0, |byte| BYTE_CLASSES[usize::from(*byte)]);
    let (mut end, mut classes) = (start, 0);
    loop {
        let class = get_class(end);
        if class.wrapping_sub(1) < DOT - 1 {
            classes |= class;
            end += 1;
        } else if class == DOT && get_class(end + 1) & (LETTER | DIGIT | JOINER) != 0 {
            classes |= DOT;
            end += 1;
        } else if class == SLASH {
            return (find_path_end(text, end), classes | SLASH);
        } else if class == NON_ASCII
            && let next = get_char(text, end)
            && next.is_alphabetic()
            && !is_ideograph(next)
        {
            classes |= LETTER | NON_HEX;
            end += next.len_utf8();
        } else {
            return (end, classes);
        }
    }
}

/// Ideographs belong to a path only if they start one of its components, because no space need follow a path.
fn find_path_end(text: &str, mut end: usize) -> usize {
    let bytes = text.as_bytes();
    while let Some(&byte) = bytes.get(end) {
        match byte {
            b' ' | b'\t' | b'"' | b'\'' | b',' | b';' | b'|' | b'(' | b')' | b'[' | b']' | b'<' | b'>' => break,
            // As in "/10.0.0.1:80:Worker" and "test.py::test_name".
            b':' if bytes.get(end + 1).is_some_and(u8::is_ascii_alphabetic) && bytes[end - 1] != b':' => break,
            0x80.. => {
                let next = get_char(text, end);
                let starts_component = matches!(bytes[end - 1], b'/' | b'\\');
                if !next.is_alphabetic() || (is_ideograph(next) && !starts_component) {
                    break;
                }
                let is_run = |other: char| !other.is_ascii() && other.is_alphabetic();
                end = text[end..].find(|other| !is_run(other)).map_or(text.len(), |length| end + length);
            }
            _ => end += 1,
        }
    }
    end
}

/// Thai, kana and Han characters. Korean has spaces.
pub(super) fn is_ideograph(character: char) -> bool {
    matches!(character, '\u{e01}'..='\u{e4e}' | '\u{3041}'..='\u{30fa}' | 'ー' | '\u{3400}'..='\u{9fff}')
}

/// Check marks, crosses and coloured circles, by which test runners report a result.
fn is_status_symbol(character: char) -> bool {
    matches!(character, '×' | '√' | '⚠' | '✅' | '✓'..='✘' | '❌' | '🔴' | '🟢')
}

fn is_chinese_time(word: &str) -> bool {
    let is_weekday =
        |prefix| word.strip_prefix(prefix).is_some_and(|day| day.len() == 3 && "一二三四五六日天".contains(day));
    matches!(word, "上午" | "下午") || is_weekday("星期") || is_weekday("周")
}

#[rustfmt::skip]
pub(super) fn is_date_word(word: &[u8]) -> bool {
    word.first().is_some_and(u8::is_ascii_uppercase) && matches!(word,
        b"Jan" | b"Feb" | b"Mar" | b"Apr" | b"May" | b"Jun" | b"Jul" | b"Aug" | b"Sep" | b"Oct" | b"Nov" | b"Dec"
        | b"Mon" | b"Tue" | b"Wed" | b"Thu" | b"Fri" | b"Sat" | b"Sun" | b"AM" | b"PM"
        | b"January" | b"February" | b"March" | b"April" | b"June" | b"July" | b"August" | b"September"
        | b"October" | b"November" | b"December"
        | b"Monday" | b"Tuesday" | b"Wednesday" | b"Thursday" | b"Friday" | b"Saturday" | b"Sunday")
}

#[rustfmt::skip]
fn is_unit(word: &[u8]) -> bool {
    matches!(word, b"ns" | b"us" | b"ms" | b"s" | b"sec" | b"min" | b"B" | b"bytes" | b"kB" | b"KB" | b"MB" | b"GB"
        | b"KiB" | b"MiB" | b"GiB")
}

fn is_http_method(word: &[u8]) -> bool {
    matches!(word, b"GET" | b"POST" | b"PUT" | b"PATCH" | b"DELETE" | b"HEAD" | b"OPTIONS")
}

/// Whether the text between `before` and `after` is a group of a MAC or IPv6 address.
fn is_in_address(before: &[u8], after: &[u8]) -> bool {
    matches!(before, [.., other, b':'] if other.is_ascii_hexdigit() || *other == b':')
        || matches!(after, [b':', other, ..] if other.is_ascii_hexdigit() || *other == b':')
}

/// Whether `name` is that of a status or error code, such as `status`, `exit_code` or `statusCode`.
pub(super) fn is_code_name(name: &[u8]) -> bool {
    let strip_suffix = |suffix: &[u8]| {
        let (stem, rest) = name.split_at(name.len().checked_sub(suffix.len())?);
        rest.eq_ignore_ascii_case(suffix).then_some(stem)
    };
    let is_one_of = |word: &[u8], names: &[&str]| names.iter().any(|name| word.eq_ignore_ascii_case(name.as_bytes()));
    match name.last().map(u8::to_ascii_lowercase) {
        Some(b'e') if let Some(stem) = strip_suffix(b"code") => {
            let stem = stem.strip_suffix(b"_").or(stem.strip_suffix(b"-")).unwrap_or(stem);
            let stem = stem.rsplit(|byte| matches!(byte, b'.' | b'_' | b'-')).next().unwrap_or_default();
            is_one_of(stem, &["", "status", "exit", "err", "error", "return", "ret", "response", "result", "http"])
        }
        Some(b's') => strip_suffix(b"status").is_some(),
        Some(b'e' | b'o' | b'c' | b't' | b'd' | b'l') => {
            is_one_of(name, &["errno", "rc", "exit", "exited", "signal", "hresult", "sqlstate"])
        }
        Some(0x80..) => ["状态码", "错误码", "退出码", "返回码", "响应码", "代码", "状态"]
            .iter()
            .any(|suffix| name.strip_suffix("为".as_bytes()).unwrap_or(name).ends_with(suffix.as_bytes())),
        _ => false,
    }
}

fn get_expectation(previous: &[u8], follows_method: bool) -> Expectation {
    if previous.is_empty() {
        Expectation::Nothing
    } else if follows_method
        || previous.starts_with(b"HTTP")
        || matches!(previous, b"returned" | b"responded" | b"response" | b"Response" | b"http")
    {
        Expectation::HttpStatus
    } else if is_code_name(previous) {
        Expectation::Code
    } else {
        Expectation::Nothing
    }
}

/// Whether `token`, which has a digit and is between `before` and `after`, is a status or error code.
fn is_code(token: &[u8], classes: u8, before: &[u8], after: &[u8], get_expectation: impl Fn() -> Expectation) -> bool {
    if classes & DOT != 0 || matches!(after, [b':', b'0'..=b'9', ..]) {
        return false;
    }
    if classes & LETTER == 0 {
        let digits = token.strip_prefix(b"-").unwrap_or(token);
        let is_http_status = matches!(token, [b'1'..=b'5', _, _]);
        return digits.len() <= 6
            && digits.iter().all(u8::is_ascii_digit)
            && match get_expectation() {
                Expectation::Code => true,
                Expectation::HttpStatus => is_http_status,
                Expectation::Nothing => {
                    (is_http_status && before.ends_with(b"| ") && after.starts_with(b" |"))
                        || before.ends_with(b"os error ")
                        || before.ends_with(b"with error ")
                        || before.ends_with(b"] Error ")
                        || (before.ends_with(b"ERROR ") && after.starts_with(b" ("))
                }
            };
    }
    // An HRESULT or an NTSTATUS.
    if matches!(token, [b'0', b'x', b'8' | b'c' | b'C', b'0', _, _, _, _, _, _])
        && before.trim_ascii_end().strip_suffix(b":").unwrap_or(before.trim_ascii_end()).ends_with(b"rror")
    {
        return true;
    }
    let letter_count = token.iter().take_while(|byte| byte.is_ascii_uppercase()).count();
    let digits = token[letter_count..].strip_prefix(b"-").unwrap_or(&token[letter_count..]);
    let is_diagnostic =
        (1..=5).contains(&letter_count) && (3..=5).contains(&digits.len()) && digits.iter().all(u8::is_ascii_digit);
    // glog starts a line with its level and date, as in "E0102 15:04:05".
    let precedes_time = matches!(after, [b' ', b'0'..=b'9', b'0'..=b'9', b':', ..]);
    let is_labelled = || {
        let labels: [&[u8]; 6] = [b": ", b"rror ", b"RROR ", b"arning ", b"rror[", b"arning["];
        after.starts_with(b":") || labels.iter().any(|label| before.ends_with(label))
    };
    (is_diagnostic && !precedes_time && (before.is_empty() || is_labelled()))
        || (classes & JOINER == 0 && get_expectation() == Expectation::Code)
}

/// The constant part of a `token` that has a digit: the name of a class, or of a numbered field.
fn find_constant_part<'a>(token: &'a [u8], classes: u8, after: &[u8]) -> Option<&'a [u8]> {
    if token.ends_with(b"Error") || token.ends_with(b"Exception") {
        return Some(token);
    }
    if after.starts_with(b"=") {
        return token.split(u8::is_ascii_digit).next().filter(|name| !name.is_empty());
    }
    let name = token.rsplit(|byte| *byte == b'.').next().filter(|_| classes & DOT != 0)?;
    (matches!(name, [b'A'..=b'Z', _, _, ..]) && name.iter().all(u8::is_ascii_alphabetic)).then_some(name)
}
