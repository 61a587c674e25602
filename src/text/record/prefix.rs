//! Splits off the prefix that a log collector adds to every line: compose, journald, kubectl or a CI runner.

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(in crate::text) struct Prefix<'a> {
    /// The service, pod or process that wrote the line. Empty if the prefix names none.
    pub source: &'a str,
    pub has_timestamp: bool,
}

const MAX_NAME_BYTES: usize = 160;
const MAX_MONTH_BYTES: usize = 7;

/// Returns the prefix of `line` and the text after it, with its indentation.
pub(in crate::text) fn split_prefix(line: &str) -> (Prefix<'_>, &str) {
    if let Some((source, body)) = split_syslog_prefix(line) {
        return (Prefix { source, has_timestamp: true }, body);
    }
    let after_timestamp = strip_timestamp_token(line);
    let rest = after_timestamp.unwrap_or(line);
    let syslog_tag = || split_syslog_tag(after_timestamp?, false);
    let (source, rest) = split_source_name(rest).or_else(syslog_tag).unwrap_or(("", rest));
    let body = if source.is_empty() { None } else { strip_timestamp_token(rest) };
    (Prefix { source, has_timestamp: after_timestamp.or(body).is_some() }, body.unwrap_or(rest))
}

/// Splits `text` after its leading ASCII bytes that `is_accepted`.
fn split_token(text: &str, is_accepted: impl Fn(u8) -> bool) -> (&str, &str) {
    text.split_at(text.bytes().take(MAX_NAME_BYTES).take_while(|&byte| byte.is_ascii() && is_accepted(byte)).count())
}

/// A blank line may have lost the space that ends its prefix.
fn strip_separator(text: &str) -> Option<&str> {
    if text.is_empty() { Some(text) } else { text.strip_prefix(' ') }
}

fn is_name_byte(byte: u8) -> bool {
    byte.is_ascii_alphanumeric() || matches!(byte, b'-' | b'_' | b'.' | b'/' | b'@' | b':')
}

/// `2027-01-08T10:00:00.123Z `, `10:00:00 ` or either in brackets.
fn strip_timestamp_token(text: &str) -> Option<&str> {
    let text = text.trim_prefix('[');
    let (&[b'0'..=b'9', _, b':', _, _, b':', ..] | &[b'0'..=b'9', _, _, _, b'-', _, _, b'-', _, _, b'T', ..]) =
        text.as_bytes()
    else {
        return None;
    };
    let (_, rest) = split_token(text, |byte| matches!(byte, b'+'..=b':' | b'T' | b'Z'));
    strip_separator(rest.trim_prefix(']'))
}

/// `web-1  | `, `[pod/web/app] `, Turborepo's `web:dev: `, PM2's `0|web | `, or the job and step of a GitHub log.
fn split_source_name(text: &str) -> Option<(&str, &str)> {
    if let Some(text) = text.strip_prefix('[') {
        // A name in capitals is a log level or an error code.
        let (name, rest) = split_token(text, is_name_byte);
        let is_name = name.starts_with(|first: char| first.is_ascii_lowercase() || first.is_ascii_digit());
        return Some((name, strip_separator(rest.strip_prefix(']').filter(|_| is_name)?)?));
    }
    if text.starts_with(|first: char| first.is_ascii_lowercase() || first == '@') {
        let (name, rest) = split_token(text, is_name_byte);
        if let Some(body) = rest.strip_prefix(' ').and_then(|rest| rest.trim_ascii_start().strip_prefix('|')) {
            return Some((name, strip_separator(body)?));
        }
        let task = name.strip_suffix(':').and_then(|name| name.split_once(':'));
        if task.is_some_and(|(_, task)| task.starts_with(|first: char| first.is_ascii_lowercase())) {
            return Some((name, strip_separator(rest)?));
        }
    }
    if let [b'0'..=b'9', b'|', ..] | [b'0'..=b'9', b'0'..=b'9', b'|', ..] = text.as_bytes() {
        let (name, rest) = split_token(text, |byte| byte != b' ');
        return Some((name, strip_separator(rest.trim_ascii_start().strip_prefix('|')?)?));
    }
    let mut tabs = memchr::memchr_iter(b'\t', &text.as_bytes()[..text.len().min(MAX_NAME_BYTES)]);
    let (job_end, step_end) = (tabs.next().filter(|&offset| offset > 0)?, tabs.next()?);
    let rest = &text[step_end + 1..];
    strip_timestamp_token(rest).map(|_| (&text[..job_end], rest))
}

/// `Jan  8 10:00:00 host app[12]: ` in any locale, or journalctl's `Fri 2027-01-08 10:00:00 UTC host app[12]: `.
fn split_syslog_prefix(line: &str) -> Option<(&str, &str)> {
    let line = line.trim_prefix(' ');
    let rest = &line[line.bytes().take(MAX_MONTH_BYTES + 1).position(|byte| byte == b' ')? + 1..];
    match rest.as_bytes() {
        [b' ' | b'0'..=b'3', b'0'..=b'9', b' ', ..] => split_syslog_tag(strip_timestamp_token(&rest[3..])?, true),
        [b'0'..=b'9', _, _, _, b'-', _, _, b'-', _, b'0'..=b'9', b' ', ..] => {
            let (_zone, rest) = strip_timestamp_token(&rest[11..])?.split_once(' ')?;
            split_syslog_tag(rest, false)
        }
        _ => None,
    }
}

/// `host app[12]: ` or Heroku's `app[web.1]: `. Without a process id, `host app: ` has the shape of `Caused by: `, so
/// it is accepted only if `is_pid_optional`.
fn split_syslog_tag(text: &str, is_pid_optional: bool) -> Option<(&str, &str)> {
    let (host, rest) = split_token(text, is_name_byte);
    let is_heroku = matches!(host, "app" | "heroku") && rest.starts_with('[');
    let (tag, rest) = split_token(if is_heroku { rest } else { rest.strip_prefix(' ')? }, |byte| byte != b' ');
    let is_tag = tag.ends_with("]:") || tag == "kernel:" || (is_pid_optional && tag.ends_with(':'));
    Some((&text[..text.len() - rest.len()], strip_separator(rest).filter(|_| is_tag && !host.is_empty())?))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_prefix_is_split_from_the_indented_body() {
        for (prefix, source) in [
            ("web-1  | ", "web-1"),
            ("web-1 | 2027-01-08T10:00:00.123456789Z ", "web-1"),
            ("10:00:00 web.1 | ", "web.1"),
            ("[pod/web-5d/app] ", "pod/web-5d/app"),
            ("[0] ", "0"),
            ("@shop/web:dev: ", "@shop/web:dev:"),
            ("Jan  8 10:00:00 host app[12]: ", "host app[12]:"),
            ("2027-01-08T10:00:00+0800 host app[12]: ", "host app[12]:"),
            ("Jan  8 10:00:00 host app: ", "host app:"),
            (" 1月 08 10:00:00 host app[12]: ", "host app[12]:"),
            ("janv. 08 10:00:00.123456 host app[12]: ", "host app[12]:"),
            ("Fri 2027-01-08 10:00:00 CST host app[12]: ", "host app[12]:"),
            ("2027-01-08T10:00:00.123456+00:00 app[web.1]: ", "app[web.1]:"),
            ("0|web    | ", "0|web"),
            ("Unit tests\tRun pytest\t2027-01-08T10:00:00.1234567Z ", "Unit tests"),
            ("2027-01-08T10:00:00.1234567Z ", ""),
            ("[2027-01-08T10:00:00.123Z] ", ""),
        ] {
            let line = format!("{prefix}  at f");
            assert_eq!((split_prefix(&line).0.source, split_prefix(&line).1), (source, "  at f"));
            assert_eq!(split_prefix(prefix.trim_end()).1, "", "{prefix}");
        }
    }

    #[test]
    fn other_text_has_no_prefix() {
        for line in ["12 | let x", "[ERROR] x", "[signal SIGSEGV]", "a.c:1:2: error", "a || b", "错误 | x", "a\tb\tc"]
        {
            assert_eq!(split_prefix(line), (Prefix::default(), line));
        }
    }
}
