//! Splits a pattern of any dialect into escapes, classes and single characters.

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Token<'a> {
    Char(char),
    /// The character after a backslash, and the `{…}` that belongs to it, as in `\p{L}`.
    Escape(char, &'a str),
    /// The text between the brackets of a closed class.
    Class(&'a str),
    /// The text of `\Q…\E`.
    Quoted(&'a str),
}

impl Token<'_> {
    pub(super) fn is_alphanumeric(self) -> bool {
        matches!(self, Self::Char(character) if character.is_alphanumeric())
    }

    pub(super) fn is_any_char(self, characters: &str) -> bool {
        matches!(self, Self::Char(character) if characters.contains(character))
    }

    pub(super) fn is_any_escape(self, characters: &str) -> bool {
        matches!(self, Self::Escape(character, _) if characters.contains(character))
    }

    pub(super) fn to_source(self) -> String {
        match self {
            Self::Char(character) => character.into(),
            Self::Escape(character, argument) => format!("\\{character}{argument}"),
            Self::Class(body) => format!("[{body}]"),
            Self::Quoted(text) => format!("\\Q{text}\\E"),
        }
    }
}

pub(super) fn tokenize(mut source: &str) -> Vec<Token<'_>> {
    std::iter::from_fn(|| {
        let token;
        (token, source) = if let Some(rest) = source.strip_prefix("\\Q") {
            let (text, rest) = rest.split_once("\\E").unwrap_or((rest, ""));
            (Token::Quoted(text), rest)
        } else if let Some(rest) = source.strip_prefix('[')
            && let Some(end) = find_class_end(rest)
        {
            (Token::Class(&rest[..end]), &rest[end + 1..])
        } else {
            split_first_item(source)?
        };
        Some(token)
    })
    .collect()
}

/// The first escape or character of `source`, and the rest.
pub(super) fn split_first_item(source: &str) -> Option<(Token<'_>, &str)> {
    let mut chars = source.chars();
    let (first, after_first) = (chars.next()?, chars.as_str());
    let Some(escaped) = chars.next().filter(|_| first == '\\') else { return Some((Token::Char(first), after_first)) };
    let rest = chars.as_str();
    let closing_brace = ("pPuxbN".contains(escaped) && rest.starts_with('{')).then(|| rest.find('}')).flatten();
    let (argument, rest) = rest.split_at(closing_brace.map_or(0, |end| end + 1));
    Some((Token::Escape(escaped, argument), rest))
}

/// The name in the `[:name:]` that `text` starts with, and the rest.
pub(super) fn split_posix_class(text: &str) -> Option<(&str, &str)> {
    let (name, rest) = text.strip_prefix("[:")?.split_once(":]")?;
    let is_word = |name: &str| !name.is_empty() && name.bytes().all(|byte| byte.is_ascii_alphabetic());
    (is_word(name.trim_prefix('^')) || matches!(name, "<" | ">")).then_some((name, rest))
}

/// The offset of the `]` that closes the class whose body starts `text`.
fn find_class_end(text: &str) -> Option<usize> {
    let mut rest = text.trim_prefix('^');
    // Outside JavaScript a leading `]` is a member, as in `[^]]`. That is the intent if another `]` would be unpaired.
    if let Some(after) = rest.strip_prefix(']')
        && (after.starts_with("[]") || find_first_bracket(after) == Some(']'))
    {
        rest = after;
    }
    while !rest.starts_with(']') {
        rest = split_posix_class(rest).map(|(_, rest)| rest).or_else(|| Some(split_first_item(rest)?.1))?;
    }
    Some(text.len() - rest.len())
}

/// The first unescaped square bracket that is not part of a `[:name:]`.
fn find_first_bracket(mut text: &str) -> Option<char> {
    loop {
        text = match (split_posix_class(text), split_first_item(text)?) {
            (Some((_, rest)), _) => rest,
            (None, (Token::Char(bracket @ ('[' | ']')), _)) => return Some(bracket),
            (None, (_, rest)) => rest,
        };
    }
}
