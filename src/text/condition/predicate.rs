//! One path of a `match` object, and the test of its values.

use std::borrow::Cow;
use std::cmp::Ordering;
use std::collections::BTreeMap;

use serde_json::{Map, Value};

use super::error::{ConditionError, quote_text};
use super::field::{Field, trim_number};
use crate::json::{self, Node, Number};
use crate::text::regex::{Pattern, StepLimit};
use crate::text::secrets::mask_json_string;

#[derive(Debug, Default)]
pub(crate) struct Condition {
    path: String,
    allowed: Option<ValueSet>,
    /// The operand of `ne`.
    denied: Option<ValueSet>,
    bounds: Vec<Bound>,
    regex: Option<Pattern>,
    /// `exists` is false.
    requires_absence: bool,
}

#[derive(Debug)]
struct Bound {
    limit: Number<'static>,
    /// How an accepted value compares with `limit`.
    direction: Ordering,
    is_inclusive: bool,
}

impl Bound {
    fn accepts(&self, number: &Number<'_>) -> bool {
        let ordering = number.compare(&self.limit);
        ordering == self.direction || (self.is_inclusive && ordering.is_eq())
    }
}

#[derive(Debug)]
struct ValueSet {
    /// Each canonical string, in lower case if `ignore_case`, and whether it was given as a string only.
    values: BTreeMap<String, bool>,
    has_non_string: bool,
    ignore_case: bool,
}

impl ValueSet {
    fn new(operand: &Value, ignore_case: bool) -> Self {
        let mut values = BTreeMap::new();
        for value in list_values(operand) {
            let Some(text) = json::to_canonical_string(value) else { continue };
            *values.entry(if ignore_case { text.to_lowercase() } else { text }).or_insert(true) &= value.is_string();
        }
        Self { has_non_string: values.values().any(|is_string| !is_string), values, ignore_case }
    }

    fn contains(&self, field: Field<'_>) -> bool {
        match field {
            Field::Json(node) => node.iter_forms().any(|form| self.get_entry(&form).is_some()),
            Field::Text(text) => self.get_entry(text).is_some() || (self.has_non_string && self.contains_typed(text)),
        }
    }

    /// Whether `text` is another spelling of a number or a boolean in the set. The string "1.1" does not equal `1.10`.
    fn contains_typed(&self, text: &str) -> bool {
        let forms = match text {
            "True" | "False" => [Some(text.to_lowercase()), None],
            _ => Number::parse(trim_number(text)).map_or_default(|number| number.list_forms()),
        };
        forms.iter().flatten().any(|form| self.get_entry(form) == Some(false))
    }

    fn get_entry(&self, text: &str) -> Option<bool> {
        let key = if self.ignore_case { Cow::Owned(text.to_lowercase()) } else { Cow::Borrowed(text) };
        self.values.get(&*key).copied()
    }
}

impl Condition {
    /// Accepts all that a stored wait can have. New input must first pass `validate_conditions`.
    pub(crate) fn compile(path: &str, expected: &Value, ignore_case: bool) -> Result<Self, ConditionError> {
        let mut condition = Self { path: path.into(), ..Self::default() };
        match expected {
            Value::Object(operators) => condition.add_operators(operators, ignore_case)?,
            _ => condition.allowed = Some(ValueSet::new(expected, ignore_case)),
        }
        Ok(condition)
    }

    fn add_operators(&mut self, operators: &Map<String, Value>, ignore_case: bool) -> Result<(), ConditionError> {
        let path = quote_text(&self.path);
        for (operator, operand) in operators {
            let reject =
                |expected| ConditionError::InvalidOperand { path: path.clone(), operator: operator.clone(), expected };
            match operator.as_str() {
                "gt" | "gte" | "lt" | "lte" => {
                    let text = json::to_canonical_string(operand).unwrap_or_default();
                    let expected = "a number without a unit; to test text, use `regex`";
                    let limit = Number::parse(text.trim()).ok_or_else(|| reject(expected))?.into_owned();
                    let direction = if operator.starts_with('g') { Ordering::Greater } else { Ordering::Less };
                    self.bounds.push(Bound { limit, direction, is_inclusive: operator.ends_with('e') });
                }
                "ne" => self.denied = Some(ValueSet::new(operand, ignore_case)),
                "regex" => {
                    let source = operand.as_str().ok_or_else(|| reject("a string"))?;
                    // Unlike a line, a value may be blank.
                    let regex = Pattern::for_excluding(source, ignore_case);
                    self.regex = Some(regex.map_err(|error| ConditionError::Regex { path: path.clone(), error })?);
                }
                "exists" => self.requires_absence = !operand.as_bool().ok_or_else(|| reject("true or false"))?,
                _ => {
                    let dotted = quote_text(&format!("{}.{operator}", self.path));
                    return Err(ConditionError::NestedObject { path, key: quote_text(operator), dotted });
                }
            }
        }
        let are_disjoint =
            |left: &Bound, right: &Bound| left.direction != right.direction && !left.accepts(&right.limit);
        let has_empty_range = self.bounds.iter().any(|left| self.bounds.iter().any(|right| are_disjoint(left, right)));
        if has_empty_range || (self.requires_absence && operators.len() > 1) {
            return Err(ConditionError::Contradiction(path));
        }
        Ok(())
    }

    pub(crate) fn get_path(&self) -> &str {
        &self.path
    }

    /// The canonical strings of which the path must have one. `None` if the condition has operators.
    pub(crate) fn list_allowed(&self) -> Option<Vec<&str>> {
        Some(self.allowed.as_ref()?.values.keys().map(String::as_str).collect())
    }

    /// Makes each value also equal the form that it has in a stored event, whose secrets are masked.
    pub(crate) fn add_masked_values(&mut self) {
        for set in self.allowed.iter_mut().chain(&mut self.denied) {
            for masked in Vec::from_iter(set.values.keys().map(|value| mask_json_string(value))) {
                set.values.entry(masked).or_insert(true);
            }
        }
    }

    /// Tests the values at the path in a document. A step limit counts as a match, so that no event is missed.
    pub(crate) fn matches_nodes(&self, nodes: &[Node<'_>]) -> bool {
        if self.requires_absence {
            return nodes.is_empty();
        }
        !matches!(self.find_accepted(nodes.iter().copied().map(Field::Json)), Ok(None))
    }

    pub(super) fn requires_absence(&self) -> bool {
        self.requires_absence
    }

    pub(super) fn is_numeric(&self) -> bool {
        !self.bounds.is_empty()
    }

    pub(super) fn has_regex(&self) -> bool {
        self.regex.is_some()
    }

    /// Lower for a condition that is likely to be more selective, or is cheaper to test.
    pub(super) fn get_rank(&self) -> impl Ord + use<> {
        (self.requires_absence, self.regex.is_some(), self.allowed.is_none(), self.bounds.is_empty())
    }

    /// The first value that satisfies all operators, provided that no value equals the operand of `ne`.
    pub(super) fn find_accepted<'a>(
        &self,
        fields: impl IntoIterator<Item = Field<'a>>,
    ) -> Result<Option<Field<'a>>, StepLimit> {
        let tests_scalars = self.allowed.is_some() || self.regex.is_some() || self.is_numeric();
        let (mut accepted, mut is_denied) = (Ok(None), false);
        for field in fields {
            field.visit_leaves(&mut |leaf| {
                is_denied |= self.denied.as_ref().is_some_and(|denied| denied.contains(leaf));
                if tests_scalars && matches!(accepted, Ok(None)) {
                    accepted = self.accepts_scalar(leaf).map(|is_accepted| is_accepted.then_some(leaf));
                }
            });
            if !tests_scalars && matches!(accepted, Ok(None)) {
                accepted = Ok(Some(field));
            }
        }
        if is_denied { Ok(None) } else { accepted }
    }

    fn accepts_scalar(&self, field: Field<'_>) -> Result<bool, StepLimit> {
        if let Some(allowed) = &self.allowed {
            return Ok(allowed.contains(field));
        }
        let Some(text) = field.to_text().filter(|text| self.is_within_bounds(text)) else { return Ok(false) };
        let Some(regex) = &self.regex else { return Ok(true) };
        for line in text.split(['\n', '\r']).filter(|line| !line.is_empty() || text.is_empty()) {
            if regex.find(line)?.is_some() {
                return Ok(true);
            }
        }
        Ok(false)
    }

    /// NaN is within any bounds: a metric that has diverged must not be missed.
    fn is_within_bounds(&self, text: &str) -> bool {
        if self.bounds.is_empty() {
            return true;
        }
        let text = trim_number(text);
        Number::parse(text)
            .map_or_else(|| Number::is_nan(text), |number| self.bounds.iter().all(|bound| bound.accepts(&number)))
    }
}

/// The items of a list, or `operand` itself.
pub(super) fn list_values(operand: &Value) -> &[Value] {
    operand.as_array().map_or(std::slice::from_ref(operand), Vec::as_slice)
}
