//! The `match` object of a watch or a wait: paths, each with a value, a list of values, or operators.
//!
//! A [`Condition`] tests the values at one path. A wait takes them from an event, and [`LineConditions`] from a line's
//! JSON objects, its logfmt pairs and the named groups of its pattern.

mod error;
mod field;
mod key_search;
mod line_conditions;
mod line_fields;
mod predicate;
mod sample;
#[cfg(test)]
mod tests;
mod validate;

pub(crate) use line_conditions::LineConditions;
pub(crate) use predicate::Condition;
pub(crate) use sample::LineSample;
pub(crate) use validate::validate_conditions;
