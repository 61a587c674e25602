//! Rewrites the constructs of POSIX, GNU, PCRE, Python and Rust patterns that have one plausible meaning.

use super::token::{Token, split_first_item, split_posix_class};
use crate::text::regex::char_set::CharSet;
use crate::text::regex::error::{ParseResult, PatternError};

const WORD_START: &str = r"\b(?=\w)";
const WORD_END: &str = r"\b(?<=\w)";
/// `\b`, and also the ends of a word that is not ASCII, as in Python, Rust and `grep`.
const UNICODE_WORD_BOUNDARY: &str = r"(?:\b|(?=[^\0-\x7f])(?<!\p{L})|(?<=[^\0-\x7f])(?!\p{L}))";
const HORIZONTAL_SPACE: &str = r"\t\p{Zs}";

pub(super) fn translate_tokens(tokens: &[Token]) -> ParseResult<String> {
    let has_non_ascii_word = tokens.iter().any(|token| is_non_ascii_letter(*token));
    let (flags, mut rest) = split_leading_flags(tokens);
    let (mut output, mut previous) = (String::new(), None);
    while let Some((&token, after)) = rest.split_first() {
        rest = after;
        let is_ascii_word = |token: &Token| token.is_alphanumeric() && !is_non_ascii_letter(*token);
        let is_unicode_boundary = has_non_ascii_word && !previous.iter().chain(after.first()).any(is_ascii_word);
        output += &match token {
            Token::Escape('b', "") if is_unicode_boundary => UNICODE_WORD_BOUNDARY.into(),
            // JavaScript reads these two as `<` and `>`, so both meanings match.
            Token::Escape('<', _) => {
                format!("(?:<|{})", if is_unicode_boundary { UNICODE_WORD_BOUNDARY } else { WORD_START })
            }
            Token::Escape('>', _) => {
                format!("(?:>|{})", if is_unicode_boundary { UNICODE_WORD_BOUNDARY } else { WORD_END })
            }
            Token::Escape('b', "{start}") | Token::Class("[:<:]") => WORD_START.into(),
            Token::Escape('b', "{end}") | Token::Class("[:>:]") => WORD_END.into(),
            // GNU's anchors, unless they are one of a pair of quotes.
            Token::Escape('`', _) if previous.is_none() && !after.contains(&token) => "(?:`|^)".into(),
            Token::Escape('\'', _) if after.is_empty() && !output.contains('\'') => "(?:'|$)".into(),
            Token::Escape('A', _) => "^".into(),
            Token::Escape('z' | 'Z', _) => "$".into(),
            Token::Escape('h', _) => format!("[{HORIZONTAL_SPACE}]"),
            Token::Escape('H', _) => format!("[^{HORIZONTAL_SPACE}]"),
            Token::Escape('N', "") => ".".into(),
            // It only moves the start of the reported match.
            Token::Escape('K', _) => "(?:)".into(),
            Token::Escape('B', _) => token.to_source(),
            Token::Escape('k', _) if after.first() == Some(&Token::Char('<')) => token.to_source(),
            Token::Escape(escaped, argument) => translate_escape(escaped, argument, after)?,
            Token::Class(body) => translate_class(body)?,
            Token::Quoted(text) => text.chars().map(escape_literal).collect(),
            Token::Char('{') if is_upper_bound(after) && previous.is_some() => "{0".into(),
            // Rust and Perl allow a space in `\d{1, 3}`.
            Token::Char('{')
                if matches!(
                    previous,
                    Some(Token::Class(_) | Token::Char('.' | ')') | Token::Escape('d' | 's' | 'w' | 'S', _))
                ) && let (bounds, after_bounds @ [Token::Char('}'), ..]) = split_while(after, "0123456789, ") =>
            {
                rest = after_bounds;
                let bounds = bounds.iter().filter(|token| !token.is_any_char(" "));
                [token].iter().chain(bounds).map(|token| token.to_source()).collect()
            }
            Token::Char('+') if previous.is_some_and(|token| token.is_any_char("*+")) => {
                return Err(PatternError::PossessiveQuantifier);
            }
            Token::Char('(') if let [Token::Char('?'), Token::Char('P'), Token::Char('<'), name @ ..] = after => {
                rest = name;
                "(?<".into()
            }
            Token::Char('(')
                if let [Token::Char('?'), Token::Char('P'), Token::Char('='), name @ ..] = after
                    && let Some(end) = name.iter().position(|token| token.is_any_char(")")) =>
            {
                rest = &name[end + 1..];
                format!("\\k<{}>", String::from_iter(name[..end].iter().map(|token| token.to_source())))
            }
            Token::Char(character) => character.into(),
        };
        previous = Some(token);
    }
    // `m`, `s` and `u` change nothing in one line.
    Ok(if flags.contains(&Token::Char('i')) { format!("(?i:{output})") } else { output })
}

/// The flags of a leading `(?i)`, and the remaining tokens.
fn split_leading_flags<'t, 'a>(tokens: &'t [Token<'a>]) -> (&'t [Token<'a>], &'t [Token<'a>]) {
    if let [Token::Char('('), Token::Char('?'), rest @ ..] = tokens
        && let (flags @ [_, ..], [Token::Char(')'), body @ ..]) = split_while(rest, "imsu")
    {
        return (flags, body);
    }
    (&[], tokens)
}

/// The leading tokens that are among `characters`, and the remaining tokens.
fn split_while<'t, 'a>(tokens: &'t [Token<'a>], characters: &str) -> (&'t [Token<'a>], &'t [Token<'a>]) {
    tokens.split_at(tokens.iter().take_while(|token| token.is_any_char(characters)).count())
}

fn is_non_ascii_letter(token: Token) -> bool {
    match token {
        Token::Char(character) => !character.is_ascii() && character.is_alphabetic(),
        Token::Class(body) => {
            body.contains("\\p") || body.chars().any(|member| is_non_ascii_letter(Token::Char(member)))
        }
        _ => token.is_any_escape("p"),
    }
}

/// Whether `tokens` starts with the `,n}` of `{,n}`.
fn is_upper_bound(tokens: &[Token]) -> bool {
    let [Token::Char(','), rest @ ..] = tokens else { return false };
    matches!(split_while(rest, "0123456789"), ([_, ..], [Token::Char('}'), ..]))
}

fn escape_literal(character: char) -> String {
    if character.is_ascii_punctuation() { format!("\\{character}") } else { character.into() }
}

/// An escape that has the same meaning inside and outside a class. `following` is the tokens after it.
fn translate_escape(escaped: char, argument: &str, following: &[Token]) -> ParseResult<String> {
    let has_hex_digits = |count| split_while(following, "0123456789abcdefABCDEF").0.len() >= count;
    let is_javascript = match escaped {
        'x' | 'u' if !argument.is_empty() => return Ok(format!("\\u{argument}")),
        'e' => return Ok("\\x1b".into()),
        'a' => return Ok("\\x07".into()),
        'x' => has_hex_digits(2),
        'u' => has_hex_digits(4),
        // The parser reads Python's `\U0001F600`, and PCRE's `\pL`.
        'U' => has_hex_digits(8),
        'p' | 'P' => !argument.is_empty() || following.first().is_some_and(|token| token.is_any_char("LMNPSZC")),
        'c' => following.first().is_some_and(|token| token.is_alphanumeric()),
        _ => !escaped.is_ascii_alphabetic() || "bdDsSwWfnrtv".contains(escaped),
    };
    if is_javascript {
        return Ok(format!("\\{escaped}{argument}"));
    }
    Err(match escaped {
        'y' | 'm' | 'M' => PatternError::ForeignEscape(escaped, "\\b"),
        'g' | 'k' => PatternError::ForeignEscape(escaped, "\\1"),
        'X' => PatternError::ForeignEscape(escaped, "."),
        'R' => PatternError::ForeignEscape(escaped, "$"),
        'G' => PatternError::ForeignEscape(escaped, "^"),
        _ => PatternError::UnknownEscape(escaped),
    })
}

fn translate_class(body: &str) -> ParseResult<String> {
    // `[:digit:]` without its outer brackets.
    let whole = format!("[{body}]");
    if let Some((name, "")) = split_posix_class(&whole)
        && let Ok(members) = get_posix_members(name)
    {
        return Ok(format!("[{members}]"));
    }
    let mut rest = body.trim_prefix('^');
    let mut output = String::from(&whole[..1 + body.len() - rest.len()]);
    while let Some((token, after)) = split_first_item(rest) {
        let has_members = !matches!(&*output, "[" | "[^");
        let is_set_operation =
            has_members && ["&&[", "&&\\", "--[", "~~["].iter().any(|operator| rest.starts_with(operator));
        if is_set_operation {
            return Err(PatternError::ClassSetOperation);
        }
        if let Some((name, after)) = split_posix_class(rest) {
            output += &get_posix_members(name)?;
            rest = after;
            continue;
        }
        output += &match token {
            Token::Char(']') => "\\]".into(),
            Token::Escape('h', _) => HORIZONTAL_SPACE.into(),
            Token::Escape(escaped, argument) => {
                translate_escape(escaped, argument, &Vec::from_iter(after.chars().take(8).map(Token::Char)))?
            }
            _ => token.to_source(),
        };
        rest = after;
    }
    Ok(output + "]")
}

/// The members of `[:name:]`, as the body of a JavaScript class.
fn get_posix_members(name: &str) -> ParseResult<String> {
    let ranges: &[(u8, u8)] = match name.trim_prefix('^') {
        "alnum" => &[(b'0', b'9'), (b'A', b'Z'), (b'a', b'z')],
        "alpha" => &[(b'A', b'Z'), (b'a', b'z')],
        "ascii" => &[(0, 0x7F)],
        "blank" => &[(b'\t', b'\t'), (b' ', b' ')],
        "cntrl" => &[(0, 0x1F), (0x7F, 0x7F)],
        "digit" => &[(b'0', b'9')],
        "graph" => &[(b'!', b'~')],
        "lower" => &[(b'a', b'z')],
        "print" => &[(b' ', b'~')],
        "punct" => &[(b'!', b'/'), (b':', b'@'), (b'[', b'`'), (b'{', b'~')],
        "space" => &[(b'\t', b'\r'), (b' ', b' ')],
        "upper" => &[(b'A', b'Z')],
        "word" => &[(b'0', b'9'), (b'A', b'Z'), (b'_', b'_'), (b'a', b'z')],
        "xdigit" => &[(b'0', b'9'), (b'A', b'F'), (b'a', b'f')],
        _ => return Err(PatternError::UnknownPosixClass(name.into())),
    };
    let set = CharSet::new(ranges.iter().map(|&(first, last)| (first.into(), last.into())).collect());
    let set = if name.starts_with('^') { set.to_complement() } else { set };
    Ok(set.as_ranges().iter().map(|(first, last)| format!("\\u{first:04x}-\\u{last:04x}")).collect())
}
