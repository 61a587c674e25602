//! Refuses a `match` object that would not mean what its author intends.

use serde_json::{Map, Value, json};

use super::error::{ConditionError, MAX_PATHS, MAX_REGEXES, MAX_VALUES, quote_text};
use super::predicate::{Condition, list_values};
use crate::json::Number;

/// A larger number has already lost precision in the host.
const MAX_SAFE_INTEGER: f64 = 9_007_199_254_740_991.0;
const OPERATORS: [&str; 7] = ["gt", "gte", "lt", "lte", "ne", "regex", "exists"];
/// Longer symbols come first. An empty operator stands for equality.
const SYMBOLS: [(&str, &str); 7] =
    [(">=", "gte"), ("<=", "lte"), ("!=", "ne"), ("==", ""), ("=~", "regex"), (">", "gt"), ("<", "lt")];

/// Returns the compiled conditions.
pub(crate) fn validate_conditions(
    object: &Map<String, Value>,
    ignore_case: bool,
) -> Result<Vec<Condition>, ConditionError> {
    let regex_count = object.values().filter(|expected| expected.get("regex").is_some()).count();
    if object.len() > MAX_PATHS || regex_count > MAX_REGEXES {
        return Err(ConditionError::TooLarge);
    }
    let compile_condition = |(path, expected): (&String, &Value)| {
        check_path(path, expected)?;
        match expected {
            Value::Object(operators) => check_operators(path, operators)?,
            Value::String(text) => check_string(path, text)?,
            _ => check_values(path, expected)?,
        }
        Condition::compile(path, expected, ignore_case)
    };
    object.iter().map(compile_condition).collect()
}

fn check_path(path: &str, expected: &Value) -> Result<(), ConditionError> {
    let has_objects = list_values(expected).iter().any(Value::is_object);
    let is_logical =
        matches!(path, "$or" | "$and" | "$not" | "$nor") || (matches!(path, "or" | "and") && expected.is_array());
    let unquoted = path.split("[\"").next().unwrap_or_default().split("['").next().unwrap_or_default();
    if path.is_empty() {
        Err(ConditionError::EmptyPath)
    } else if is_logical && has_objects {
        Err(ConditionError::LogicalOperator(quote_text(path)))
    } else if ["==", "!=", ">", "<", "[?", "$..", " | "].iter().any(|token| unquoted.contains(token)) {
        Err(ConditionError::ExpressionPath(quote_text(path)))
    } else {
        Ok(())
    }
}

fn check_values(path: &str, operand: &Value) -> Result<(), ConditionError> {
    let values = list_values(operand);
    if !(1..=MAX_VALUES).contains(&values.len()) || values.iter().any(|value| value.is_object() || value.is_array()) {
        return Err(ConditionError::InvalidList(quote_text(path)));
    }
    if values.iter().filter_map(Value::as_f64).any(|number| number.abs() > MAX_SAFE_INTEGER) {
        return Err(ConditionError::UnsafeNumber(quote_text(path)));
    }
    Ok(())
}

/// Refuses `">= 500"` and `"!= ok"`, but not `"<nil>"` or `">=1.2.3"`.
fn check_string(path: &str, text: &str) -> Result<(), ConditionError> {
    let split_symbol =
        |(symbol, operator): &(&str, &'static str)| Some((*operator, text.trim().strip_prefix(symbol)?.trim()));
    let Some((operator, operand)) = SYMBOLS.iter().find_map(split_symbol) else { return Ok(()) };
    let first_word = operand.split(' ').next().unwrap_or_default();
    let operand = match operator {
        "" | "ne" | "regex" if operand.is_empty() || operand.starts_with('=') => return Ok(()),
        "" | "ne" | "regex" => serde_json::from_str(operand).unwrap_or_else(|_| operand.into()),
        _ if Number::parse(first_word).is_some() => {
            serde_json::from_str(first_word).unwrap_or_else(|_| first_word.into())
        }
        _ => return Ok(()),
    };
    let replacement = format_replacement(path, operator, &operand);
    Err(ConditionError::ExpressionValue { path: quote_text(path), value: quote_text(text), replacement })
}

fn check_operators(path: &str, operators: &Map<String, Value>) -> Result<(), ConditionError> {
    if operators.is_empty() {
        return Err(ConditionError::NoOperator(quote_text(path)));
    }
    for (operator, operand) in operators {
        if operator == "ne" || (OPERATORS.contains(&operator.as_str()) && operand.is_number()) {
            check_values(path, operand)?;
        } else if let Some(equivalent) = find_equivalent(operator).filter(|equivalent| equivalent != operator) {
            let replacement = format_replacement(path, equivalent, operand);
            let (path, operator) = (quote_text(path), quote_text(operator));
            return Err(ConditionError::UnknownOperator { path, operator, replacement });
        }
    }
    Ok(())
}

/// The operator that another query language's `name` stands for. It is empty for equality.
fn find_equivalent(name: &str) -> Option<&'static str> {
    let name = name.trim_prefix('$').to_ascii_lowercase();
    let known = OPERATORS.into_iter().find(|operator| *operator == name);
    known.or_else(|| SYMBOLS.iter().find(|(symbol, _)| *symbol == name).map(|(_, operator)| *operator)).or(
        match name.as_str() {
            "=" | "eq" | "equals" | "is" | "in" => Some(""),
            "<>" | "neq" | "not" | "nin" | "not_in" => Some("ne"),
            "ge" | "min" => Some("gte"),
            "le" | "max" => Some("lte"),
            "~" | "re" | "regexp" | "pattern" | "match" | "matches" | "contains" | "like" => Some("regex"),
            _ => None,
        },
    )
}

fn format_replacement(path: &str, operator: &str, operand: &Value) -> String {
    if operator.is_empty() { json!({path: operand}) } else { json!({path: {operator: operand}}) }.to_string()
}
