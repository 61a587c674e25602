//! Patterns in the syntax of other tools, which JavaScript would accept with a meaning that nobody intends.
//!
//! A construct with one plausible meaning is translated. One with two is refused, with the syntax for each.

mod ambiguity;
mod token;
mod translate;

use super::error::ParseResult;

/// The JavaScript equivalent of `source`, in which `\p{…}` and `\u{…}` have the meaning of the `u` flag.
pub(super) fn to_javascript(source: &str) -> ParseResult<String> {
    let tokens = token::tokenize(source);
    ambiguity::check_tokens(&tokens)?;
    translate::translate_tokens(&tokens)
}
