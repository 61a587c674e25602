//! Quotes text as one literal word of a shell command.

/// PowerShell also ends a single-quoted string at each typographic single quote.
const POWERSHELL_QUOTES: [char; 5] = ['\'', '\u{2018}', '\u{2019}', '\u{201a}', '\u{201b}'];

pub(crate) fn quote_posix(text: &str) -> String {
    format!("'{}'", text.replace('\'', r"'\''"))
}

pub(crate) fn quote_powershell(text: &str) -> String {
    let escaped = text.chars().flat_map(|c| std::iter::repeat_n(c, if POWERSHELL_QUOTES.contains(&c) { 2 } else { 1 }));
    format!("'{}'", escaped.collect::<String>())
}
