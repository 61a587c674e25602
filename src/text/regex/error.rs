//! The errors of compiling a pattern and of searching with it.

use super::limits::{MAX_DEPTH, MAX_LENGTH};

pub(super) type ParseResult<T> = Result<T, PatternError>;

/// Why a pattern is invalid. Each message is a clause with the cause and the fix; the caller names the parameter.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
pub(crate) enum PatternError {
    #[error("it has a `(` that is never closed; add `)`, or write `\\(` for the character")]
    UnclosedGroup,
    #[error("it has a `)` with no matching `(`; remove it, or write `\\)` for the character")]
    UnmatchedParenthesis,
    #[error("it has a `[` that is never closed; add `]`, or write `\\[` for the character")]
    UnclosedClass,
    #[error("it ends in an unescaped backslash; remove it, or write `\\\\` for the character")]
    TrailingBackslash,
    #[error("it has a `{0}` with nothing to repeat; write `.{0}` for any text, or `\\{0}` for the character")]
    NothingToRepeat(char),
    #[error("it has a `{{min,max}}` whose `min` is greater than its `max`; swap them")]
    QuantifierOutOfOrder,
    #[error("it has a range in `[...]` that is out of order; swap its ends, or write `\\-` for a hyphen")]
    RangeOutOfOrder,
    #[error("it has inline flags such as `(?i)`, which JavaScript does not support; remove them, or use `ignore_case`")]
    InlineFlags,
    #[error("it has an unsupported `(?` group; use `(?:`, `(?=`, `(?!`, `(?<=`, `(?<!` or `(?<name>`")]
    UnknownGroup,
    #[error("it has a malformed group name; write `(?<name>...)` and `\\k<name>`, starting the name with a letter")]
    InvalidGroupName,
    #[error("it has two groups named `{0}`; rename one")]
    DuplicateGroupName(String),
    #[error("it refers to an undefined group `{0}`; correct the name")]
    UnknownGroupName(String),
    #[error("it is longer than {MAX_LENGTH} characters; shorten it")]
    TooLong,
    #[error("it nests groups more than {MAX_DEPTH} deep; flatten it")]
    TooDeep,
    #[error("it is too large to compile; shorten it, or use `*` or `+` instead of a large `{{min,max}}`")]
    TooLarge,
    #[error("it looks like a `/…/` literal; write `{0}`, or start with `\\/` to match the slashes")]
    RegexLiteral(String),
    #[error(
        "it looks like a `/…/i` literal; write `{0}` and set `ignore_case`, or start with `\\/` to match the slashes"
    )]
    CaselessRegexLiteral(String),
    #[error("it looks like a Python string; write `{0}`, or start with `[r]` to match the quotes")]
    RawString(String),
    #[error("it looks escaped twice, since `\\\\` matches a backslash; write `{0}`, or `[\\\\]` for that character")]
    DoubleEscaped(String),
    #[error(
        "its `\\{operator}` is an operator in grep, but a character in JavaScript; write `{replacement}`, or \
         `[{operator}]` for the character"
    )]
    BasicOperator { operator: char, replacement: String },
    #[error("it has `\\{0}`, which JavaScript reads as `{0}`; write `{1}`, or `\\\\{0}` for a literal backslash")]
    ForeignEscape(char, &'static str),
    #[error("it has `\\{0}`, which is not an escape in JavaScript; write `{0}`, or `\\\\{0}` for a literal backslash")]
    UnknownEscape(char),
    #[error("it has a possessive `+`, which JavaScript does not support; remove it, or write `\\+` for the character")]
    PossessiveQuantifier,
    #[error(
        "it has a set operation in `[...]`, which JavaScript reads as members; use a lookahead, as in `(?!x)[a-z]`"
    )]
    ClassSetOperation,
    #[error("it has an unknown class `[:{0}:]`; use a POSIX name, as in `[:digit:]`, or a range, as in `[0-9]`")]
    UnknownPosixClass(String),
    #[error("it has an unknown Unicode property `{0}`; use a name such as `\\p{{L}}` or `\\p{{Script=Han}}`")]
    UnknownProperty(String),
    #[error("it has an invalid code point; write `\\u{{…}}` with a hexadecimal number up to 10FFFF")]
    InvalidCodePoint,
    #[error(
        "it requires a line break, but each line is matched alone; remove the `\\n` or `\\r`, or write `$` (in YAML, a \
         `|` or `>` block ends in a newline; use single quotes)"
    )]
    RequiresLineBreak,
    #[error(
        "it requires a backspace, which is removed from lines; for a word boundary, write `\\\\b` in a double-quoted \
         YAML or JSON string, or use single quotes in YAML"
    )]
    RequiresBackspace,
    #[error(
        "it requires the control character U+{0:04X}, but colours and other controls are removed from lines; match the \
         visible text, or write `\\\\` for a backslash"
    )]
    RequiresControl(u16),
    #[error("it has a `[...]` that no character matches; add members, or write `\\[\\]` for the brackets")]
    EmptyClass,
    #[error(
        "it has a `^`, `$`, `\\b` or lookaround where that can never hold; remove it, or write `\\^` or `\\$` for the \
         character"
    )]
    ContradictoryAssertion,
    #[error("it matches only blank lines, which are dropped; match visible text")]
    MatchesOnlyBlankLines,
}

/// The search of one line reached the step limit, so whether the line matches is unknown.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) struct StepLimit;
