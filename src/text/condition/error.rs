//! The errors of compiling a `match` object.

use crate::text::regex::PatternError;

pub(super) const MAX_VALUES: usize = 1000;
pub(super) const MAX_PATHS: usize = 1000;
pub(super) const MAX_REGEXES: usize = 8;
const OPERATORS: &str = "gt, gte, lt, lte, ne, regex and exists";

/// Each message is a clause with the cause and the fix; the caller names the parameter. Paths and values are JSON text.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
pub(crate) enum ConditionError {
    #[error("it has more than {MAX_PATHS} paths or {MAX_REGEXES} `regex` operators; remove some")]
    TooLarge,
    #[error("it has an empty path; name a field, as in {{\"run.id\": 7}}")]
    EmptyPath,
    #[error(
        "the path {0} is an expression, which is not supported; give a path and its operators, as in \
         {{\"jobs[0].status\": {{\"gte\": 500}}}}. A key that contains such characters is written [\"key\"]"
    )]
    ExpressionPath(String),
    #[error("{0} is not a path; all paths must hold, so give a list for alternative values, or use one call for each")]
    LogicalOperator(String),
    #[error("{path} has the expression {value}; write {replacement}, or [{value}] for that exact text")]
    ExpressionValue { path: String, value: String, replacement: String },
    #[error("{path} has the unknown operator {operator}; write {replacement}. The operators are {OPERATORS}")]
    UnknownOperator { path: String, operator: String, replacement: String },
    #[error(
        "{path} has {key}, which is not an operator ({OPERATORS}); for a nested field, use a dotted path, as in {dotted}"
    )]
    NestedObject { path: String, key: String, dotted: String },
    #[error("{0} has no operator; give a value, or some of {OPERATORS}")]
    NoOperator(String),
    #[error("{0} needs a scalar or a list of 1 to {MAX_VALUES} scalars; for a nested field, use a dotted path")]
    InvalidList(String),
    #[error("{0} has a number that is too large to be exact; give it as a string, in quotes")]
    UnsafeNumber(String),
    #[error("`{operator}` of {path} must be {expected}")]
    InvalidOperand { path: String, operator: String, expected: &'static str },
    #[error("no value of {0} can satisfy all of its operators; correct them, or use one call for each alternative")]
    Contradiction(String),
    #[error("`regex` of {path} is invalid: {error}")]
    Regex { path: String, error: PatternError },
    #[error("the named groups of `pattern` cannot be read: {0}")]
    Captures(PatternError),
}

/// `text` as a JSON string.
pub(super) fn quote_text(text: &str) -> String {
    serde_json::Value::from(text).to_string()
}
