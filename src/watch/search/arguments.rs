//! The arguments of `watch_search`, and their validation.

use jiff::ZonedDateTime;
use schemars::JsonSchema;
use serde::Deserialize;

use super::time_range::TimeRange;
use crate::common::error::UserError;
use crate::history::{GroupBy, Query, SearchPattern};
use crate::host::schema::non_blank;
use crate::text::sanitize_line;

/// The doc comments of the fields are what the model reads.
#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct SearchArguments {
    /// Any id that the watch has had; or give label.
    pub job_id: Option<String>,
    pub label: Option<String>,
    /// JavaScript regex.
    pub pattern: Option<String>,
    pub ignore_case: Option<bool>,
    /// A row's #id.
    pub template_id: Option<String>,
    /// When the line was read: ISO 8601, local 03:00, or an age such as 10m.
    pub start_time: Option<String>,
    pub end_time: Option<String>,
    /// Lines around each match. Default: its block.
    #[schemars(range(max = 50))]
    pub context: Option<usize>,
    /// Counts instead of lines; or failure: the lines that explain one.
    pub group_by: Option<GroupArgument>,
    /// Results to skip; negative counts from the end.
    pub offset: Option<i64>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, JsonSchema, clap::ValueEnum)]
#[serde(rename_all = "lowercase")]
pub(crate) enum GroupArgument {
    Template,
    Minute,
    Failure,
}

impl SearchArguments {
    /// It compiles the pattern, so it must not run on the host's thread.
    pub(super) fn to_query(&self, now: &ZonedDateTime) -> Result<Query, UserError> {
        let source = self.pattern.as_deref().filter(|source| !source.is_empty());
        let pattern = source.map(|source| SearchPattern::new(source, self.ignore_case == Some(true))).transpose();
        let template = non_blank(&self.template_id).map(str::parse).transpose();
        let TimeRange { start, end } = TimeRange::parse(non_blank(&self.start_time), non_blank(&self.end_time), now)?;
        Ok(Query {
            pattern: pattern
                .map_err(|error| UserError(sanitize_line(&format!("`pattern` cannot be used: {error}."))))?,
            template: template.map_err(|error| UserError(format!("`template_id` cannot be used: {error}.")))?,
            start_time: start,
            end_time: end,
            context: self.context,
            group_by: self.group_by.and_then(|group| match group {
                GroupArgument::Template => Some(GroupBy::Template),
                GroupArgument::Minute => Some(GroupBy::Minute),
                GroupArgument::Failure => None,
            }),
            ..Query::default()
        })
    }
}
