//! Applies a validated edit to a watch's state and to its reader, between two reads.

use std::time::Instant;

use crate::common::time::UnixMillis;
use crate::wake::Urgency;
use crate::watch::arguments::{ScanOptions, WatchArguments};
use crate::watch::state::{Phase, Readiness, WatchState};
use crate::watch::{config::Config, scan::SourceReader};

pub(crate) struct Edit {
    pub arguments: WatchArguments,
    pub options: ScanOptions,
    /// `timeout_s` counts from the edit, even if its value is the same.
    pub(super) restarts_timeout: bool,
    /// Likewise for `max_events`.
    pub(super) restarts_event_budget: bool,
}

#[derive(Clone, Copy)]
pub(crate) struct EditEffect {
    /// Matching had stopped, or `max_events` was spent.
    pub is_revived: bool,
    /// It is revived, or selects other lines.
    pub is_rearmed: bool,
    pub is_past_ready: bool,
    pub until_match_count: u64,
}

impl Edit {
    /// Whether `state` has an unreported outcome that the edit would erase, so that its notice must be rendered first.
    pub(crate) fn erases_outcome(&self, state: &WatchState) -> bool {
        matches!(state.phase, Phase::AwaitingExit(Some(_)))
            || (state.readiness == Readiness::Matched && self.awaits_other_match(state))
    }

    /// Whether it changes `until` or `ready`, or raises `until_count` above the matches so far.
    fn awaits_other_match(&self, state: &WatchState) -> bool {
        let (old, new) = (&state.arguments, &self.arguments);
        old.get_awaited_field() != new.get_awaited_field()
            || new.get_until_count() > old.get_until_count().max(state.until_match_count)
    }

    /// Keeps the batch and the checkpoint. `state` must not have ended.
    pub(crate) fn apply_to_state(&self, state: &mut WatchState, config: &Config, now: UnixMillis) -> EditEffect {
        let new = WatchState::new(self.arguments.clone(), self.options.label.clone(), config, now);
        let (old_arguments, was_active) = (&state.arguments, state.phase == Phase::Active);
        let is_revived = !state.is_matching() || state.is_event_budget_spent();
        let awaits_other_line = old_arguments.get_awaited_field() != new.arguments.get_awaited_field();
        let awaits_other_match = self.awaits_other_match(state);
        let is_rearmed = is_revived || awaits_other_match || !selects_same_lines(old_arguments, &new.arguments);
        let restarts_event_budget = self.restarts_event_budget
            || state.is_event_budget_spent()
            || old_arguments.max_events != new.arguments.max_events
            || old_arguments.wakes_on_new() != new.arguments.wakes_on_new();
        // The next notice that fires repeats the note.
        state.has_fired &= !is_rearmed && old_arguments.note == new.arguments.note;
        if awaits_other_match {
            state.readiness = Readiness::Waiting;
        }
        if awaits_other_line {
            state.until_match_count = 0;
        }
        if self.restarts_timeout || (!state.is_matching() && state.deadline.is_some_and(|deadline| deadline <= now)) {
            state.deadline = new.deadline;
        }
        if restarts_event_budget {
            state.remaining_events = new.remaining_events;
        }
        (state.label, state.phase) = (new.label, new.phase);
        state.replace_arguments(new.arguments, is_rearmed, now);
        // The notice with the lines from before the edit must not use up the event that the caller now waits for.
        let has_earlier_event = state.phase == Phase::Active
            && state.count_held_matches() > 0
            && state.get_urgency() == Some(Urgency::Credit);
        if has_earlier_event && (restarts_event_budget || !was_active) {
            state.remaining_events = state.remaining_events.map(|count| count + 1);
        }
        let is_past_ready = state.arguments.has_ready() && state.readiness != Readiness::Waiting;
        EditEffect { is_revived, is_rearmed, is_past_ready, until_match_count: state.until_match_count }
    }

    /// Keeps the streams, with their unfinished lines.
    pub(crate) fn apply_to_reader(&self, reader: &mut SourceReader, effect: EditEffect, now: Instant) {
        reader.enable_recording(&self.arguments);
        reader.set_filter(self.options.filter.clone());
        reader.set_until(&self.options, effect.until_match_count);
        if effect.is_past_ready {
            reader.skip_ready();
        }
        if effect.is_rearmed {
            reader.recheck_partial_lines(now);
        }
    }
}

fn selects_same_lines(old: &WatchArguments, new: &WatchArguments) -> bool {
    (&old.pattern, &old.exclude, &old.conditions) == (&new.pattern, &new.exclude, &new.conditions)
        && old.wakes_on_new() == new.wakes_on_new()
        && (old.ignore_case == Some(true)) == (new.ignore_case == Some(true))
}
