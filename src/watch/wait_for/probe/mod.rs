//! One module for each kind of condition.

mod command;
mod connect;
mod event;
mod job;
mod output_tail;
mod path;
mod pid;
mod polling;
mod port;
mod time;
pub(super) mod traits;
mod url;

use self::traits::Condition;
use super::arguments::{ConditionArguments, ConditionKind, WaitForArguments, add_condition_index};
use super::observation;
use crate::common::error::UserError;
use crate::common::time::UnixMillis;

/// Validates the conditions of a call made at `created_at`. It compiles patterns and reads the time zone database, so
/// it must run on a blocking thread.
pub(crate) fn parse_conditions(
    arguments: &WaitForArguments,
    created_at: UnixMillis,
) -> Result<Vec<Box<dyn Condition>>, UserError> {
    let parse = |condition| {
        time::check_timeout(condition, arguments, created_at)?;
        parse_condition(condition)
    };
    let conditions = arguments.conditions.iter().enumerate();
    conditions.map(|(index, condition)| parse(condition).map_err(|error| add_condition_index(index, &error))).collect()
}

fn parse_condition(arguments: &ConditionArguments) -> Result<Box<dyn Condition>, UserError> {
    match arguments.get_kind()? {
        ConditionKind::Path => path::parse_condition(arguments),
        ConditionKind::Port => port::parse_condition(arguments),
        ConditionKind::Url => url::parse_condition(arguments),
        ConditionKind::Pid => pid::parse_condition(arguments),
        ConditionKind::JobId => job::parse_condition(arguments),
        ConditionKind::Command => command::parse_condition(arguments),
        ConditionKind::Event => event::parse_condition(arguments),
        ConditionKind::AfterS | ConditionKind::At => time::parse_condition(arguments),
    }
}
