//! What the words before a time say about it.

use super::log_time::is_record_time_key;

const MAX_LABEL_BYTES: usize = 64;
/// A time with one of these in its label changes only when something has happened again.
const EVENT_PARTS: &str = "since start creat finish complet fail error expir modif chang succe deployed backup exit \
    stop crash 开始 启动 重启 创建 完成 结束 失败 错误 异常 过期 修改 成功 部署 备份 发布 退出";
/// A time with one of these in its label advances although nothing has happened.
const REFRESH_PARTS: &str = "updat check heartbeat handshake seen now current server local system generat refresh reconcil sync \
    poll ping probe renew fetch scrape sampl observ as_of asof 更新 检查 检测 心跳 当前 系统 刷新 同步 查询 采集";

/// Whether `text` names a time that advances although nothing has happened, as that of a heartbeat does.
pub(super) fn names_refresh(text: &str) -> bool {
    contains_any_part(text, REFRESH_PARTS) && !names_event(text)
}

/// Whether `text` names the time of an event, such as a start or a failure.
pub(super) fn names_event(text: &str) -> bool {
    contains_any_part(text, EVENT_PARTS)
}

fn contains_any_part(text: &str, parts: &str) -> bool {
    let text = text.to_ascii_lowercase();
    parts.split(' ').any(|part| text.contains(part))
}

pub(super) fn is_label_char(next: char) -> bool {
    next.is_alphanumeric() || next == '_'
}

/// The word before a value, except an `at`, an `on` or the `Time` of `Start Time:`, and whether the two are a field.
pub(super) fn find_label(before: &str) -> (&str, bool) {
    let before = &before[before.ceil_char_boundary(before.len().saturating_sub(MAX_LABEL_BYTES))..];
    let text = before.trim_end_matches([' ', '\t', '"', '\'']);
    let key = text.strip_suffix([':', '=', '：']).map(|key| key.trim_end_matches([' ', '"', '\'']));
    let is_logfmt = text.ends_with('=');
    // Chinese has no space before a value.
    let text = key.or_else(|| before.strip_suffix(' ')).unwrap_or(before);
    let text = text.strip_suffix(" at").or_else(|| text.strip_suffix(" on")).unwrap_or(text);
    let label = get_last_word(text);
    let qualifier = text[..text.len() - label.len()].strip_suffix(' ').map_or("", get_last_word);
    let is_qualified = !is_logfmt && is_record_time_key(label.as_bytes()) && names_event(qualifier);
    (if is_qualified { qualifier } else { label }, key.is_some())
}

fn get_last_word(text: &str) -> &str {
    text.rsplit(|next| !is_label_char(next) && next != '-').next().unwrap_or_default()
}
