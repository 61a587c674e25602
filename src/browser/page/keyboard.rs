//! Converts a key name, such as `Enter` or `Control+A`, to the events of a US keyboard.

use crate::browser::cdp::Command;
use crate::browser::error::{PageError, PageResult};

const ALT: u8 = 1;
const CONTROL: u8 = 2;
const META: u8 = 4;
const SHIFT: u8 = 8;

const NAMED_KEYS: [(&str, u32); 15] = [
    ("Backspace", 8),
    ("Tab", 9),
    ("Enter", 13),
    ("Escape", 27),
    ("Space", 32),
    ("PageUp", 33),
    ("PageDown", 34),
    ("End", 35),
    ("Home", 36),
    ("ArrowLeft", 37),
    ("ArrowUp", 38),
    ("ArrowRight", 39),
    ("ArrowDown", 40),
    ("Insert", 45),
    ("Delete", 46),
];
const F1_KEY_CODE: u32 = 112;

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Keystroke {
    modifiers: u8,
    key: String,
    code: String,
    key_code: u32,
}

impl Keystroke {
    pub(crate) fn parse(name: &str) -> PageResult<Self> {
        let (mut modifiers, mut rest) = (0, if name == " " { "Space" } else { name.trim() });
        while let Some((modifier, key)) = rest.split_once('+').filter(|(_, key)| !key.is_empty()) {
            modifiers |= match modifier.trim().to_lowercase().as_str() {
                "alt" | "option" => ALT,
                "control" | "ctrl" => CONTROL,
                "meta" | "cmd" | "command" => META,
                "shift" => SHIFT,
                _ => break,
            };
            rest = key.trim();
        }
        let function_keys = (0..12).map(|index| (format!("F{}", index + 1), F1_KEY_CODE + index));
        let mut named_keys = NAMED_KEYS.map(|(key, code)| (key.to_owned(), code)).into_iter().chain(function_keys);
        if let Some((code, key_code)) = named_keys.find(|(key, _)| key.eq_ignore_ascii_case(rest)) {
            return Ok(Self { modifiers, key: code.replace("Space", " "), code, key_code });
        }
        let character = rest.parse::<char>().map_err(|_| PageError::UnknownKey)?;
        let upper = character.to_ascii_uppercase();
        let (code, key_code) = match upper {
            'A'..='Z' => (format!("Key{upper}"), upper.into()),
            '0'..='9' => (format!("Digit{upper}"), upper.into()),
            _ => (String::new(), 0),
        };
        let key = match modifiers {
            0 => character,
            _ if modifiers & SHIFT != 0 => upper,
            _ => character.to_ascii_lowercase(),
        };
        Ok(Self { modifiers, key: key.into(), code, key_code })
    }

    /// Whether the keystroke inserts a character.
    pub(crate) fn is_text(&self) -> bool {
        self.key.chars().count() == 1 && self.modifiers & !SHIFT == 0
    }

    pub(crate) fn build_event(&self, is_down: bool) -> Command<'_> {
        let Self { modifiers, key, code, key_code } = self;
        let text = match key.as_str() {
            "Enter" if is_down && modifiers & !SHIFT == 0 => "\r",
            key if is_down && self.is_text() => key,
            _ => "",
        };
        // On macOS the system maps this shortcut to an editing command, and CDP events bypass that mapping.
        let selects_all = is_down && key == "a" && matches!(*modifiers, CONTROL | META);
        let commands: &[_] = if selects_all { &["selectAll"] } else { &[] };
        let r#type = if is_down { "keyDown" } else { "keyUp" };
        let (modifiers, windows_virtual_key_code) = (*modifiers, *key_code);
        Command::DispatchKeyEvent { r#type, modifiers, key, code, windows_virtual_key_code, text, commands }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_key_is_parsed_with_its_modifiers() {
        let parse_key = |name| {
            Keystroke::parse(name).ok().map(|keystroke| (keystroke.modifiers, keystroke.key, keystroke.key_code))
        };
        for (name, modifiers, key, key_code) in [
            ("enter", 0, "Enter", 13),
            ("Ctrl+A", 2, "a", 65),
            ("Control+Shift++", 10, "+", 0),
            (" ", 0, " ", 32),
            ("F5", 0, "F5", 116),
        ] {
            assert_eq!(parse_key(name), Some((modifiers, key.into(), key_code)));
        }
        assert_eq!(["hello", "", "Hyper+a", "Control+"].map(parse_key), [None, None, None, None]);
    }
}
