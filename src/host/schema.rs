//! Tool arguments and row configs: JSON Schema generation and validation.

use std::any::TypeId;
use std::collections::BTreeMap;

use parking_lot::Mutex;
use schemars::generate::SchemaSettings;
use schemars::transform::RecursiveTransform;
use schemars::{JsonSchema, Schema};
use serde::de::DeserializeOwned;
use serde_json::{Map, Value};

use crate::common::error::UserError;

/// The only keywords that the host accepts in a tool's schema.
const HOST_KEYWORDS: [&str; 9] =
    ["type", "oneOf", "properties", "required", "additionalProperties", "items", "enum", "const", "description"];
/// The maximum length of an invalid value in an error message.
const MAX_QUOTED_CHARS: usize = 40;

/// Why a value does not satisfy its schema. `path` is dotted, and empty for the whole value.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub(crate) enum InputError {
    #[error("{} must be {expected}, not {actual}.", if path.is_empty() { "The input".into() } else { format!("`{path}`") })]
    InvalidValue { path: String, expected: String, actual: String },
    #[error("`{path}` is not a known field; use {}.", known_fields.join(", "))]
    UnknownField { path: String, known_fields: Vec<String> },
    #[error("`{path}` is missing; give {expected}.")]
    MissingField { path: String, expected: String },
    /// The value satisfies the schema, but a `Deserialize` implementation rejects it.
    #[error("{0}")]
    Deserialize(String),
}

impl From<InputError> for UserError {
    fn from(error: InputError) -> Self {
        Self(error.to_string())
    }
}

/// Checks `value` against the schema of `T`. A null field counts as omitted.
pub(crate) fn parse_input<T: JsonSchema + DeserializeOwned + 'static>(mut value: Value) -> Result<T, InputError> {
    if value.is_null() {
        value = Map::new().into();
    }
    validate_value(&mut value, get_schema::<T>(), "")?;
    T::deserialize(value).map_err(|error| InputError::Deserialize(error.to_string()))
}

/// Like [`parse_input`], after correcting what models commonly send where its meaning is certain.
pub(crate) fn parse_call<T: JsonSchema + DeserializeOwned + 'static>(mut value: Value) -> Result<T, InputError> {
    coerce_value(&mut value, get_schema::<T>());
    parse_input(value)
}

/// Converts `value` to the type that `schema` declares, and removes the placeholders of omitted fields.
pub(crate) fn coerce_value(value: &mut Value, schema: &Value) {
    if let Some(converted) = value.as_str().and_then(|text| convert_string(text.trim(), schema)) {
        *value = converted;
    }
    match value {
        Value::Object(_) if schema["type"] == "array" => {
            *value = Value::Array(vec![value.take()]);
            coerce_value(value, schema);
        }
        Value::Object(fields) => fields.retain(|name, value| {
            let Some(field) = schema["properties"].get(name) else { return true };
            coerce_value(value, field);
            !is_placeholder(value, field)
        }),
        Value::Array(items) => items.iter_mut().for_each(|item| coerce_value(item, &schema["items"])),
        Value::Number(number) if schema["type"] == "integer" && number.is_f64() => {
            if let Some(whole) = number.as_f64().filter(|float| float.fract() == 0.0 && float.abs() < 1e15) {
                *value = (whole as i64).into();
            }
        }
        _ => {}
    }
}

/// An enum's schema may have `synonyms`, which lists other names for each of its values.
fn convert_string(text: &str, schema: &Value) -> Option<Value> {
    if let Some(choices) = schema["enum"].as_array() {
        let is_equal = |name: &Value| name.as_str().is_some_and(|name| name.eq_ignore_ascii_case(text));
        let has_synonym =
            |choice: &str| schema["synonyms"][choice].as_array().is_some_and(|names| names.iter().any(is_equal));
        return choices.iter().find(|choice| is_equal(choice) || choice.as_str().is_some_and(has_synonym)).cloned();
    }
    let is_encoded = schema["type"].as_str().is_some_and(|kind| kind != "string");
    is_encoded.then(|| serde_json::from_str::<Value>(text).ok().filter(|parsed| !parsed.is_string())).flatten()
}

/// An empty string or object, or a 0 that is out of range.
fn is_placeholder(value: &Value, schema: &Value) -> bool {
    value == ""
        || (schema["type"] == "object" && value.as_object().is_some_and(Map::is_empty))
        || (value == 0 && schema["minimum"].as_f64().is_some_and(|minimum| minimum > 0.0))
}

/// None for a blank `field`, which models often send in place of omitting it.
pub(crate) fn non_blank(field: &Option<String>) -> Option<&str> {
    field.as_deref().filter(|text| !text.trim().is_empty())
}

/// The keys of `value` that `schema` does not declare.
pub(crate) fn find_unknown_keys<'a>(value: &'a Value, schema: &Value) -> impl Iterator<Item = &'a String> {
    value.as_object().into_iter().flat_map(Map::keys).filter(|key| schema["properties"].get(key).is_none())
}

/// The schema of `T` with its subschemas inlined, and optional fields given as their plain type. Cached for each type.
pub(crate) fn get_schema<T: JsonSchema + 'static>() -> &'static Value {
    static CACHE: Mutex<BTreeMap<TypeId, &'static Value>> = Mutex::new(BTreeMap::new());
    CACHE.lock().entry(TypeId::of::<T>()).or_insert_with(|| {
        let settings = SchemaSettings::default()
            .with(|settings| settings.inline_subschemas = true)
            .with_transform(RecursiveTransform(remove_null_type));
        Box::leak(Box::new(settings.into_generator().into_root_schema_for::<T>().into()))
    })
}

/// The schema of `T`, reduced to what the host accepts for a tool.
pub(super) fn get_tool_schema<T: JsonSchema + 'static>() -> Value {
    let mut schema = get_schema::<T>().clone();
    // The root description is the type's doc comment, which would cost tokens in every request.
    schema.as_object_mut().map(|keywords| keywords.shift_remove("description"));
    retain_host_keywords(&mut schema);
    schema
}

fn retain_host_keywords(schema: &mut Value) {
    let Some(keywords) = schema.as_object_mut() else { return };
    keywords.retain(|keyword, value| {
        HOST_KEYWORDS.contains(&keyword.as_str())
            && (keyword != "additionalProperties" || value.is_boolean())
            && value != ""
    });
    for (keyword, value) in keywords {
        match (keyword.as_str(), value) {
            ("properties", Value::Object(fields)) => fields.values_mut().for_each(retain_host_keywords),
            ("oneOf", Value::Array(choices)) => choices.iter_mut().for_each(retain_host_keywords),
            ("items", item) => retain_host_keywords(item),
            ("description", Value::String(text)) => *text = text.replace('\n', " "),
            _ => {}
        }
    }
}

fn remove_null_type(schema: &mut Schema) {
    if let Some(Value::Array(choices)) = schema.get_mut("enum") {
        choices.retain(|choice| !choice.is_null());
    }
    if let Some(kinds) = schema.get_mut("type")
        && let Some([kind, null]) = kinds.as_array().map(Vec::as_slice)
        && null == "null"
    {
        *kinds = kind.clone();
    }
}

fn validate_value(value: &mut Value, schema: &Value, path: &str) -> Result<(), InputError> {
    if !matches_schema(value, schema) {
        // YAML reads an unquoted secret of digits as a number, which must not be echoed.
        let is_unquoted = value.is_number() && matches_schema(&value.to_string().into(), schema);
        let actual = if is_unquoted { "a number; put it in quotes".into() } else { format_value(value) };
        return Err(InputError::InvalidValue { path: path.into(), expected: describe_expected(schema), actual });
    }
    match value {
        Value::Object(fields) if schema["type"] == "object" => validate_fields(fields, schema, path),
        Value::Array(items) => {
            let mut items = items.iter_mut().enumerate();
            items.try_for_each(|(index, item)| validate_value(item, &schema["items"], &format!("{path}[{index}]")))
        }
        _ => Ok(()),
    }
}

fn validate_fields(fields: &mut Map<String, Value>, schema: &Value, path: &str) -> Result<(), InputError> {
    let properties = &schema["properties"];
    let get_field_path = |name: &str| if path.is_empty() { name.to_owned() } else { format!("{path}.{name}") };
    fields.retain(|name, value| !value.is_null() || properties.get(name).is_none());
    for (name, value) in fields.iter_mut() {
        let field = properties.get(name).unwrap_or(&schema["additionalProperties"]);
        if field == false {
            let known_fields = properties.as_object().into_iter().flat_map(Map::keys).cloned().collect();
            return Err(InputError::UnknownField { path: get_field_path(name), known_fields });
        }
        validate_value(value, field, &get_field_path(name))?;
    }
    let mut required = schema["required"].as_array().into_iter().flatten().filter_map(Value::as_str);
    match required.find(|name| !fields.contains_key(*name)) {
        Some(name) => {
            Err(InputError::MissingField { path: get_field_path(name), expected: describe_expected(&properties[name]) })
        }
        None => Ok(()),
    }
}

fn matches_schema(value: &Value, schema: &Value) -> bool {
    if let Some(choices) = schema["enum"].as_array() {
        return choices.contains(value);
    }
    let in_range = |number: f64| {
        schema["minimum"].as_f64().is_none_or(|min| number >= min)
            && schema["maximum"].as_f64().is_none_or(|max| number <= max)
    };
    match schema["type"].as_str() {
        Some("string") => value.is_string(),
        Some("boolean") => value.is_boolean(),
        Some("array") => value.is_array(),
        Some("object") => value.is_object(),
        Some("integer") => value.is_i64() && value.as_f64().is_some_and(in_range),
        Some("number") => value.as_f64().is_some_and(in_range),
        _ => true,
    }
}

pub(crate) fn describe_expected(schema: &Value) -> String {
    if let Some(choices) = schema["enum"].as_array() {
        return choices.iter().map(Value::to_string).collect::<Vec<_>>().join(" or ");
    }
    let kind = match schema["type"].as_str() {
        Some("string") => "a string",
        Some("boolean") => "true or false",
        Some("array") => "a list",
        Some("object") => "an object",
        Some("integer") => "a whole number",
        Some("number") => "a number",
        _ => "a value",
    };
    match (schema["minimum"].as_f64(), schema["maximum"].as_f64()) {
        (Some(min), Some(max)) => format!("{kind} from {min} to {max}"),
        (Some(min), None) => format!("{kind} of at least {min}"),
        _ => kind.into(),
    }
}

fn format_value(value: &Value) -> String {
    let text = value.to_string();
    match text.char_indices().nth(MAX_QUOTED_CHARS) {
        Some((end, _)) => format!("{}…", &text[..end]),
        None => text,
    }
}

#[cfg(test)]
mod tests {
    use serde::Deserialize;
    use serde_json::json;

    use super::*;

    #[derive(Debug, PartialEq, Deserialize, JsonSchema)]
    #[serde(deny_unknown_fields)]
    struct Order {
        size: Size,
        #[schemars(range(min = 1, max = 9))]
        count: Option<u32>,
        #[serde(default)]
        notes: Vec<String>,
    }

    #[derive(Debug, PartialEq, Deserialize, JsonSchema)]
    #[serde(rename_all = "lowercase")]
    enum Size {
        Small,
        Large,
    }

    #[test]
    fn null_counts_as_omitted() {
        let order = parse_input::<Order>(json!({"size": "small", "count": null, "notes": null}));
        assert_eq!(order, Ok(Order { size: Size::Small, count: None, notes: vec![] }));
    }

    #[test]
    fn an_error_names_the_field_and_the_fix() {
        for (input, expected) in [
            (json!(null), r#"`size` is missing; give "small" or "large"."#),
            (json!([]), "The input must be an object, not []."),
            (json!({"size": "huge"}), r#"`size` must be "small" or "large", not "huge"."#),
            (json!({"size": "small", "count": 0}), "`count` must be a whole number from 1 to 9, not 0."),
            (json!({"size": "small", "count": 1.5}), "`count` must be a whole number from 1 to 9, not 1.5."),
            (
                json!({"size": "small", "notes": ["a", 2]}),
                "`notes[1]` must be a string, not a number; put it in quotes.",
            ),
            (json!({"size": "small", "cont": 1}), "`cont` is not a known field; use size, count, notes."),
        ] {
            assert_eq!(parse_input::<Order>(input).unwrap_err().to_string(), expected);
        }
    }
}
