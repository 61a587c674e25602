//! Estimates how severe a line is, from its level or else from its words.

use super::structured::visit_words;
use super::words::WordKind;

/// An upper-case level is a line's own only among this many first words.
const MAX_LEVEL_POSITION: usize = 6;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Severity {
    #[default]
    Info,
    Warning,
    Error,
    Fatal,
}

pub(crate) fn get_severity(line: &str) -> Severity {
    let (mut level, mut highest, mut position) = (find_letter_level(line), Severity::Info, 0);
    visit_words(line, &mut |word, kind| {
        let is_level = kind == WordKind::Level || (position < MAX_LEVEL_POSITION && is_upper_case(word));
        if is_level && level.is_none() {
            level = parse_level(word);
        }
        highest = highest.max(get_word_severity(word, kind));
        position += 1;
    });
    match level {
        None => highest,
        // A message that mentions a failure ranks above others of a low level, but below a real error.
        Some(Severity::Info | Severity::Warning) if highest == Severity::Fatal => Severity::Error,
        Some(Severity::Info) => highest.min(Severity::Warning),
        Some(Severity::Error) => highest.max(Severity::Error),
        Some(level) => level,
    }
}

/// A level of one letter: logcat's, which follows the time and process ids or precedes `/tag`, or glog's, as in `E0102`.
fn find_letter_level(line: &str) -> Option<Severity> {
    let tokens = line.split_ascii_whitespace().map(str::as_bytes).enumerate();
    let (index, token) = tokens.take(MAX_LEVEL_POSITION).find(|(_, token)| !token[0].is_ascii_digit())?;
    let is_level = match token {
        [_] => index >= 2,
        [_, b'/', b'A'..=b'Z' | b'a'..=b'z', ..] => true,
        [_, b'0' | b'1', b'0'..=b'9', b'0'..=b'3', b'0'..=b'9'] => index == 0 && line.as_bytes().get(8) == Some(&b':'),
        _ => false,
    };
    match is_level.then_some(token[0])? {
        b'V' | b'D' | b'I' => Some(Severity::Info),
        b'W' => Some(Severity::Warning),
        b'E' => Some(Severity::Error),
        b'F' => Some(Severity::Fatal),
        _ => None,
    }
}

pub(super) fn is_upper_case(word: &[u8]) -> bool {
    word.len() > 1 && word.iter().all(|byte| byte.is_ascii_uppercase() || *byte == b'_')
}

/// `word` in lower case, or nothing if it is longer than `buffer`.
fn to_lower_case<'a>(word: &[u8], buffer: &'a mut [u8; 16]) -> &'a [u8] {
    let Some(copy) = buffer.get_mut(..word.len()) else { return &[] };
    copy.copy_from_slice(word);
    copy.make_ascii_lowercase();
    copy
}

/// The numbers are the levels of pino and Bunyan.
pub(super) fn parse_level(word: &[u8]) -> Option<Severity> {
    Some(match to_lower_case(word, &mut [0; 16]) {
        b"trace" | b"debug" | b"dbg" | b"info" | b"inf" | b"notice" | b"10" | b"20" | b"30" => Severity::Info,
        b"warn" | b"warning" | b"wrn" | b"40" => Severity::Warning,
        b"error" | b"err" | b"severe" | b"50" => Severity::Error,
        b"fatal" | b"ftl" | b"crit" | b"critical" | b"alert" | b"emerg" | b"panic" | b"60" => Severity::Fatal,
        _ => return None,
    })
}

#[rustfmt::skip]
pub(super) fn get_word_severity(word: &[u8], kind: WordKind) -> Severity {
    match kind {
        WordKind::Level => Severity::Info,
        WordKind::Code => match word {
            [b'5', b'0'..=b'2', b'0'..=b'9'] => Severity::Error,
            [b'4', b'0'..=b'2', b'0'..=b'9'] => Severity::Warning,
            _ if matches!(str::from_utf8(word), Ok("×" | "✕" | "✖" | "✗" | "✘" | "❌" | "🔴")) => Severity::Error,
            _ => Severity::Info,
        },
        WordKind::Ideographs => {
            let text = str::from_utf8(word).unwrap_or_default();
            let contains_any = |keywords: &[&str]| keywords.iter().any(|keyword| text.contains(keyword));
            match () {
                () if contains_any(&["致命", "崩溃", "严重", "宕机", "内存溢出"]) => Severity::Fatal,
                () if contains_any(&["错误", "失败", "异常", "拒绝", "无法", "出错", "损坏"]) => Severity::Error,
                () if contains_any(&[
                    "警告", "告警", "超时", "丢失", "断开", "中断", "不足", "离线", "不可", "耗尽", "已满", "终止", "停止",
                ]) => Severity::Warning,
                () => Severity::Info,
            }
        }
        WordKind::Text if word.ends_with(b"OutOfMemoryError") => Severity::Fatal,
        WordKind::Text if word.ends_with(b"Error") || word.ends_with(b"Exception") => Severity::Error,
        WordKind::Text => match to_lower_case(word, &mut [0; 16]) {
            b"fatal" | b"panic" | b"panicked" | b"crit" | b"emerg" | b"segfault" | b"segmentation" | b"sigsegv"
            | b"sigabrt" | b"oom" | b"oomkilled" | b"oom-killer" | b"crashed" => Severity::Fatal,
            b"error" | b"err" | b"exception" | b"traceback" | b"fail" | b"failed" | b"failure" | b"critical"
            | b"denied" | b"refused" | b"killed" | b"aborted" | b"deadlock" | b"corrupt" | b"corrupted" => Severity::Error,
            b"warn" | b"warning" | b"invalid" | b"timeout" | b"cannot" | b"unable" | b"deprecated" | b"errors"
            | b"failures" | b"timed" | b"lost" | b"down" | b"dead" | b"died" | b"crash" | b"broken" | b"stuck" | b"hung"
            | b"offline" | b"unhealthy" | b"unreachable" | b"unavailable" | b"exhausted" | b"exceeded" | b"rejected"
            | b"forbidden" | b"unauthorized" | b"overflow" | b"nan" => Severity::Warning,
            _ => Severity::Info,
        },
    }
}
