//! An external event.

use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use serde_json::{Map, Value, json};

use super::traits::{Condition, ConditionState, Observation, Probe, ProbeContext};
use crate::common::error::{UserError, bail};
use crate::common::time::UnixMillis;
use crate::feature::EventRequest;
use crate::text::{condition::validate_conditions, sanitize_line};
use crate::watch::wait_for::arguments::ConditionArguments;
use crate::watch::wait_for::event_source::EventSubscription;

/// The ingress accepts no longer type.
const MAX_TYPE_BYTES: usize = 512;
const MAX_MATCH_BYTES: usize = 64_000;
const MAX_LOOKBACK_S: u64 = 30 * 24 * 3600;

struct EventCondition {
    type_pattern: String,
    conditions: Map<String, Value>,
    lookback_s: Option<u64>,
}

pub(super) fn parse_condition(arguments: &ConditionArguments) -> Result<Box<dyn Condition>, UserError> {
    let type_pattern = arguments.event.as_deref().unwrap_or_default().trim().to_owned();
    if !(1..=MAX_TYPE_BYTES).contains(&type_pattern.len()) {
        bail!("`event` must be an event type of 1 to {MAX_TYPE_BYTES} bytes, such as \"ci.*\".");
    }
    let conditions = arguments.conditions.clone().unwrap_or_default();
    if json!(conditions).to_string().len() > MAX_MATCH_BYTES {
        bail!("`match` exceeds {MAX_MATCH_BYTES} bytes; list fewer values.");
    }
    if let Err(error) = validate_conditions(&conditions, false) {
        bail!("`match` cannot be used: {}.", sanitize_line(&error.to_string()));
    }
    if arguments.lookback_s > Some(MAX_LOOKBACK_S) {
        bail!("`lookback_s` must be at most {MAX_LOOKBACK_S} (30 days).");
    }
    Ok(Box::new(EventCondition { type_pattern, conditions, lookback_s: arguments.lookback_s }))
}

impl Condition for EventCondition {
    fn describe(&self) -> String {
        let mut text = format!("event {}", json!(self.type_pattern));
        text.extend((!self.conditions.is_empty()).then(|| format!(" matching {}", json!(self.conditions))));
        text
    }

    fn open(self: Box<Self>, context: ProbeContext) -> BoxFuture<'static, Result<Box<dyn Probe>, UserError>> {
        let Self { type_pattern, conditions, lookback_s } = *self;
        let request = EventRequest {
            session: context.session,
            owner: context.wait_key,
            key: context.key,
            type_pattern,
            conditions,
            lookback_s,
            created_at: context.created_at,
            has_timeout: context.deadline.is_some(),
            is_resumed: !context.is_model_call,
        };
        let deadline = context.deadline.filter(|_| !context.is_model_call);
        Box::pin(async move {
            let subscription = context.services.events.subscribe(request).await?;
            let timeout_hold = context.deadline.map(|deadline| subscription.create_timeout_hold(deadline));
            Ok(Box::new(EventProbe { subscription, deadline, timeout_hold, last_observation: None, occurred_at: None })
                as Box<dyn Probe>)
        })
    }
}

struct EventProbe {
    subscription: Box<dyn EventSubscription>,
    /// Set for a resumed wait, whose event may have been accepted after its deadline while it was not running.
    deadline: Option<UnixMillis>,
    timeout_hold: Option<BoxFuture<'static, ()>>,
    last_observation: Option<Observation>,
    occurred_at: Option<UnixMillis>,
}

impl EventProbe {
    async fn read_observation(&mut self) -> Observation {
        let (observation, occurred_at) = self.subscription.read_observation().await;
        self.occurred_at = occurred_at;
        apply_deadline(observation, occurred_at, self.deadline)
    }
}

/// An event after `deadline` is shown, but leaves its condition pending, so that the wait times out.
fn apply_deadline(
    observation: Observation,
    occurred_at: Option<UnixMillis>,
    deadline: Option<UnixMillis>,
) -> Observation {
    let Some((time, deadline)) = occurred_at.zip(deadline).filter(|(time, deadline)| time > deadline) else {
        return observation;
    };
    let delay_s = time.duration_since(deadline).as_millis().div_ceil(1000);
    let summary = format!("came {delay_s} s after the timeout: {}", observation.summary);
    Observation { state: ConditionState::Pending, summary, ..observation }
}

impl Probe for EventProbe {
    fn observe(&mut self) -> BoxFuture<'_, Observation> {
        Box::pin(async {
            loop {
                if self.last_observation.is_some() {
                    self.subscription.wait_for_change().await;
                }
                let observation = self.read_observation().await;
                if self.last_observation.as_ref() != Some(&observation) {
                    return self.last_observation.insert(observation).clone();
                }
            }
        })
    }

    fn take_timeout_hold(&mut self) -> Option<BoxFuture<'static, ()>> {
        self.timeout_hold.take()
    }

    fn observe_at_deadline(&mut self) -> BoxFuture<'_, Option<Observation>> {
        self.read_observation().map(Some).boxed()
    }

    fn get_occurrence_time(&self) -> Option<UnixMillis> {
        self.occurred_at
    }

    fn get_instructions(&self) -> Option<String> {
        self.subscription.describe_callback()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn describe_condition(arguments: Value) -> Result<String, UserError> {
        parse_condition(&serde_json::from_value(arguments).unwrap()).map(|condition| condition.describe())
    }

    #[test]
    fn the_description_has_the_type_and_the_match() {
        let description = describe_condition(json!({"event": " ci.* ", "match": {"sha": "abc"}}));
        assert_eq!(description.unwrap(), r#"event "ci.*" matching {"sha":"abc"}"#);
    }

    #[test]
    fn an_event_after_the_deadline_is_shown_but_not_met() {
        let met =
            Observation { state: ConditionState::Met, summary: "ci".into(), output: "{}".into(), checkpoint: None };
        let observe_event = |time, deadline| apply_deadline(met.clone(), Some(UnixMillis(time)), deadline);
        assert_eq!(observe_event(9000, None), met);
        assert_eq!(observe_event(5000, Some(UnixMillis(5000))), met);
        let (state, summary) = (ConditionState::Pending, "came 4 s after the timeout: ci".into());
        assert_eq!(observe_event(8500, Some(UnixMillis(5000))), Observation { state, summary, ..met.clone() });
    }

    #[test]
    fn an_invalid_field_is_named() {
        for (arguments, expected) in [
            (json!({"event": "e".repeat(513)}), "`event` must be"),
            (json!({"event": "e", "match": {"a": {"regex": "("}}}), "`match` cannot be used"),
            (json!({"event": "e", "match": {"a": "x".repeat(64_000)}}), "`match` exceeds"),
            (json!({"event": "e", "lookback_s": MAX_LOOKBACK_S + 1}), "`lookback_s` must be"),
        ] {
            assert!(describe_condition(arguments).unwrap_err().0.starts_with(expected), "{expected}");
        }
    }
}
