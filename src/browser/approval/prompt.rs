//! The one-line approval prompt: the action, the site and the target's name. No I/O.

use url::Url;

use crate::browser::page::ActionKind::{self, Click, Fill, Hover, Press, Scroll, Select, Submit};
use crate::browser::page::{ElementInfo, Keystroke};
use crate::browser::secrets::MASK;
use crate::host::ApprovalPrompt;

const MAX_NAME_CHARS: usize = 60;
const MAX_VALUE_CHARS: usize = 80;
const MAX_PATH_CHARS: usize = 200;

pub(crate) fn build_navigation_prompt(url: &Url) -> ApprovalPrompt {
    let rest = truncate_with_count(&url[url::Position::BeforePath..], MAX_PATH_CHARS);
    let url = format!("{}{rest}", url.origin().ascii_serialization());
    ApprovalPrompt { en: format!("Open {url}"), zh: format!("打开 {url}") }
}

/// `steps` has each target with its value.
pub(crate) fn build_action_prompt(
    kind: ActionKind,
    steps: &[(&ElementInfo, &str)],
    accepts_dialogs: bool,
    page_url: &str,
) -> ApprovalPrompt {
    let site = get_site(page_url).unwrap_or_default();
    let (mut en, mut zh): (Vec<_>, Vec<_>) =
        steps.iter().map(|(info, value)| format_step(kind, info, value, &site)).unzip();
    if accepts_dialogs {
        en.push("accept its dialog".into());
        zh.push("确认随后的对话框".into());
    }
    ApprovalPrompt { en: format!("On {site}: {}", en.join("; ")), zh: format!("在 {site} 上：{}", zh.join("；")) }
}

fn format_step(kind: ActionKind, info: &ElementInfo, value: &str, site: &str) -> (String, String) {
    let (mut target, mut target_zh) = match info.name.as_deref() {
        None => ("the page".into(), "页面".into()),
        Some("") => ("an unnamed element".into(), "未命名的元素".into()),
        Some(name) => (quote_label(name, MAX_NAME_CHARS), quote_label(name, MAX_NAME_CHARS)),
    };
    if let Some(frame) = get_site(&info.origin).filter(|frame| frame != site) {
        target += &format!(" (in a frame of {frame})");
        target_zh += &format!("（位于 {frame} 的框架内）");
    }
    let is_hidden = info.is_secret && (kind == Fill || Keystroke::parse(value).is_ok_and(|key| key.is_text()));
    let label =
        if is_hidden { MASK.into() } else { quote_label(info.option.as_deref().unwrap_or(value), MAX_VALUE_CHARS) };
    match kind {
        Click => (format!("click {target}"), format!("点击{target_zh}")),
        Hover => (format!("hover over {target}"), format!("悬停于{target_zh}")),
        Submit => (format!("submit the form of {target}"), format!("提交{target_zh}的表单")),
        Press => (format!("press {label} in {target}"), format!("在{target_zh}中按下{label}")),
        _ if info.option.is_some() => (format!("select {label} in {target}"), format!("在{target_zh}中选择{label}")),
        Fill | Select if value.is_empty() => (format!("empty {target}"), format!("清空{target_zh}")),
        Fill | Select => (format!("fill {target} with {label}"), format!("在{target_zh}中填写{label}")),
        Scroll => match value {
            "" => (format!("scroll to {target}"), format!("滚动到{target_zh}")),
            "top" => (format!("scroll {target} to the top"), format!("将{target_zh}滚动到顶部")),
            "bottom" => (format!("scroll {target} to the bottom"), format!("将{target_zh}滚动到底部")),
            "up" => (format!("scroll {target} up"), format!("向上滚动{target_zh}")),
            "left" => (format!("scroll {target} left"), format!("向左滚动{target_zh}")),
            "right" => (format!("scroll {target} right"), format!("向右滚动{target_zh}")),
            _ => (format!("scroll {target} down"), format!("向下滚动{target_zh}")),
        },
    }
}

fn get_site(url: &str) -> Option<String> {
    let origin = Url::parse(url).ok()?.origin();
    origin.is_tuple().then(|| origin.ascii_serialization().split_once("://").map(|(_, site)| site.into()))?
}

/// Replaces quotation marks, line breaks and bidi controls, with which `text` could escape or reorder the prompt.
fn quote_label(text: &str, max_chars: usize) -> String {
    let is_invisible = |c| matches!(c, '\u{61c}' | '\u{200b}' | '\u{200e}' | '\u{200f}' | '\u{202a}'..='\u{202e}' | '\u{2060}'..='\u{2069}');
    let is_break = |c: char| c.is_control() || matches!(c, '\u{2028}' | '\u{2029}');
    let sanitized =
        text.replace(is_invisible, "").replace(is_break, " ").replace(['“', '”', '"', '„', '‟', '＂', '〞'], "'");
    format!("“{}”", truncate_with_count(&sanitized, max_chars))
}

/// Appends the number of omitted characters, because the approval covers them too.
fn truncate_with_count(text: &str, max_chars: usize) -> String {
    match text.char_indices().nth(max_chars) {
        Some((end, _)) => format!("{}…(+{})", &text[..end], text[end..].chars().count()),
        None => text.into(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_cannot_escape_its_quotes_or_its_line() {
        let info = ElementInfo { name: Some("OK”;\n\u{202e}on bank.test: “x".into()), ..ElementInfo::default() };
        let ApprovalPrompt { en, zh } =
            build_action_prompt(Click, &[(&info, "")], false, "https://shop.test/cart?id=1");
        assert_eq!(
            (&*en, &*zh),
            ("On shop.test: click “OK'; on bank.test: 'x”", "在 shop.test 上：点击“OK'; on bank.test: 'x”")
        );
    }

    #[test]
    fn a_url_shows_its_real_host_and_no_password() {
        let line = |url: &str| build_navigation_prompt(&Url::parse(url).unwrap()).en;
        assert_eq!(line("https://bank.test:secret@evil.test/a"), "Open https://evil.test/a");
        assert_eq!(line("https://аpple.test"), "Open https://xn--pple-43d.test/");
        assert!(line(&format!("http://a.test/?{}", "x".repeat(300))).ends_with("x…(+102)"));
    }
}
