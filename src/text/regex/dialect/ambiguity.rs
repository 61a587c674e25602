//! Detects valid JavaScript patterns that were probably written for another reader. Only the author can decide.

use super::token::Token;
use crate::text::regex::error::{ParseResult, PatternError};

/// Between slashes, text that has one of these is more likely a regex literal than a segment of a path.
const STATUS_WORDS: &str = "error fail fatal warn panic exception critical crash killed denied refused timeout ready \
    done success passed finished started listening compiled completed deployed built";
/// The flags that people put on a literal. Other combinations, as in `/static/img` or `/user/id`, are usually names.
const COMMON_FLAGS: [&str; 15] =
    ["i", "g", "m", "s", "u", "gi", "ig", "gm", "im", "mi", "is", "iu", "gu", "gim", "gmi"];

pub(super) fn check_tokens(tokens: &[Token]) -> ParseResult<()> {
    check_delimiters(tokens)?;
    if is_double_escaped(tokens) {
        return Err(PatternError::DoubleEscaped(join_tokens(tokens).replace("\\\\|", "|").replace("\\\\", "\\")));
    }
    match find_basic_operator(tokens) {
        Some(operator) => {
            Err(PatternError::BasicOperator { operator, replacement: unescape_operators(tokens, operator) })
        }
        None => Ok(()),
    }
}

fn join_tokens(tokens: &[Token]) -> String {
    tokens.iter().map(|token| token.to_source()).collect()
}

/// Refuses JavaScript's `/…/flags` and Python's `r"…"`.
fn check_delimiters(tokens: &[Token]) -> ParseResult<()> {
    if let [Token::Char('r'), Token::Char(opening @ ('"' | '\'')), body @ .., Token::Char(closing)] = tokens
        && opening == closing
        && !body.contains(&Token::Char(*opening))
    {
        return Err(PatternError::RawString(join_tokens(body)));
    }
    let [Token::Char('/'), rest @ ..] = tokens else { return Ok(()) };
    let Some(end @ 1..) = rest.iter().rposition(|token| *token == Token::Char('/')) else { return Ok(()) };
    let (body, flags) = (&rest[..end], join_tokens(&rest[end + 1..]));
    let has_valid_flags =
        flags.char_indices().all(|(index, flag)| "dgimsuvy".contains(flag) && !flags[..index].contains(flag));
    let is_literal = match body.contains(&Token::Char('/')) {
        true => matches!(&*flags, "i" | "gi"),
        false => COMMON_FLAGS.contains(&&*flags) || (has_valid_flags && !is_path_segment(body)),
    };
    match (is_literal, flags.contains('i')) {
        (false, _) => Ok(()),
        (true, false) => Err(PatternError::RegexLiteral(join_tokens(body))),
        (true, true) => Err(PatternError::CaselessRegexLiteral(join_tokens(body))),
    }
}

fn is_path_segment(tokens: &[Token]) -> bool {
    let mut depth = 0;
    let has_line_syntax = tokens.iter().any(|token| {
        depth += i32::from(token.is_any_char("(")) - i32::from(token.is_any_char(")"));
        token.is_any_char(" ^$:=") || token.is_any_escape("sb[") || (depth == 0 && token.is_any_char("|"))
    });
    let text: String = tokens.iter().filter(|token| token.is_alphanumeric()).map(|token| token.to_source()).collect();
    let is_capitalized =
        text.starts_with(char::is_uppercase) && !matches!(&*text, "Users" | "Library" | "Applications" | "Volumes");
    !(has_line_syntax || is_capitalized || STATUS_WORDS.split(' ').any(|word| text.to_lowercase().contains(word)))
}

/// Whether some `\\` looks like the start of an escape, and nothing shows that backslashes are escaped correctly.
fn is_double_escaped(tokens: &[Token]) -> bool {
    let is_backslash = |token: &Token| token.is_any_escape("\\");
    let source = join_tokens(tokens);
    if source.replace("\\\\", "").contains('\\') {
        return false;
    }
    let has_set_escape = |body: &str| ["\\\\d", "\\\\w", "\\\\s", "\\\\S"].iter().any(|escape| body.contains(escape));
    let mut has_escape = tokens.iter().any(|token| matches!(token, Token::Class(body) if has_set_escape(body)));
    let backslash_count = tokens.iter().filter(|token| is_backslash(token)).count();
    for (index, _) in tokens.iter().enumerate().filter(|(_, token)| is_backslash(token)) {
        let (before, after) = (&tokens[..index], &tokens[index + 1..]);
        if let [rest @ .., drive, Token::Char(':')] = before
            && drive.is_alphanumeric()
            && !rest.last().is_some_and(|token| token.is_alphanumeric() || is_backslash(token))
        {
            return false;
        }
        let second = after.get(1).and_then(|token| if let Token::Char(next) = token { Some(*next) } else { None });
        has_escape |= match after.first() {
            Some(Token::Char('b')) if before.is_empty() && backslash_count == 1 => true,
            // `\\data` may be a directory, and `\\berror\\b` is decided by its second escape.
            Some(Token::Char('b' | 'd' | 's' | 'w')) => {
                !second.is_some_and(|next| next.is_lowercase() || next.is_numeric())
            }
            Some(Token::Char('B' | 'D' | 'S' | 'W')) if !second.is_some_and(char::is_alphanumeric) => true,
            Some(Token::Char('p' | 'P' | 'u')) if second == Some('{') => true,
            Some(Token::Char('n' | 'r' | 't' | 'u' | 'x')) => false,
            Some(token) if token.is_alphanumeric() => return false,
            Some(Token::Char('.')) => !matches!(second, Some('*' | '+')),
            Some(Token::Char('|')) => {
                before.last().is_some_and(|token| token.is_alphanumeric() || token.is_any_char(" "))
            }
            Some(Token::Char('(')) => source.contains("\\\\)") && !source.contains("|\\\\)"),
            Some(Token::Class(body)) => body.ends_with("\\\\") && body.len() > 2 && !body.starts_with(['^', '/']),
            _ => false,
        };
    }
    has_escape
}

/// An escaped character that is probably an operator of the basic regular expressions of `grep` and `sed`.
fn find_basic_operator(tokens: &[Token]) -> Option<char> {
    if has_basic_alternation(tokens) {
        return Some('|');
    }
    if tokens.iter().any(|token| token.is_any_char("|()+?{")) {
        return None;
    }
    (1..tokens.len()).find_map(|index| {
        let (previous, next) = (tokens[index - 1], join_tokens(&tokens[index + 1..tokens.len().min(index + 12)]));
        let follows_set = matches!(previous, Token::Class(_) | Token::Char('.')) || previous.is_any_escape("dswSW");
        let is_count = |text: &str| !text.is_empty() && text.chars().all(|next| next.is_ascii_digit() || next == ',');
        // As in a UTC offset or a sum.
        let precedes_number = next.starts_with(|next: char| next.is_ascii_digit())
            || next.starts_with("\\d")
            || next.starts_with("[0-9]");
        let is_infix = tokens.get(index + 1) == Some(&previous);
        match tokens[index] {
            Token::Escape('+', _) if follows_set && !precedes_number && !is_infix => Some('+'),
            Token::Escape(')', _) if next.starts_with('*') => Some('('),
            Token::Escape('1', _) if tokens[..index].iter().any(|token| token.is_any_escape(")")) => Some('('),
            Token::Escape('?', _) if follows_set || (previous.is_alphanumeric() && next.starts_with(':')) => Some('?'),
            Token::Escape('{', _) if next.split_once("\\}").is_some_and(|(count, _)| is_count(count)) => Some('{'),
            _ => None,
        }
    })
}

/// Whether each `\|` separates two texts that could each be a pattern. A column separator has spaces on both sides, or
/// is before a wildcard or at the end of the pattern.
fn has_basic_alternation(tokens: &[Token]) -> bool {
    let branches: Vec<_> = tokens.split(|token| token.is_any_escape("|")).collect();
    let has_text = |branch: &&[Token]| {
        let mut is_in_count = false;
        branch.iter().any(|token| {
            is_in_count = token.is_any_char("{") || (is_in_count && !token.is_any_char("}"));
            !is_in_count && (token.is_alphanumeric() || matches!(token, Token::Char(symbol) if !symbol.is_ascii()))
        })
    };
    let is_space = |token: &Token| token.is_any_char(" \t") || token.is_any_escape("st");
    let is_padded = |[left, right]: &[&[Token]; 2]| {
        left.iter().rfind(|token| !token.is_any_char("*+?")).is_some_and(is_space)
            && right.first().is_some_and(is_space)
    };
    // `web.*\|.*ERROR` skips to a column, whereas each branch of `.*ERROR\|.*FATAL` has the same form.
    let starts_with_wildcard = |branch: &&[Token]| matches!(branch, [Token::Char('.'), Token::Char('*' | '+'), ..]);
    let skips_to_column = !starts_with_wildcard(&branches[0]) && branches.iter().any(starts_with_wildcard);
    branches.len() > 1
        && !skips_to_column
        && !tokens.contains(&Token::Char('|'))
        && branches.iter().all(has_text)
        && !branches.array_windows().any(is_padded)
}

/// The pattern with `operator` unescaped. If it has no unescaped operator, all the basic operators are.
fn unescape_operators(tokens: &[Token], operator: char) -> String {
    let is_basic = !tokens.iter().any(|token| token.is_any_char("()+?{"));
    let unescape = |token: &Token| match *token {
        Token::Escape(escaped, _) if escaped == operator || (is_basic && "|()+?{}".contains(escaped)) => escaped.into(),
        _ => token.to_source(),
    };
    tokens.iter().map(unescape).collect()
}
