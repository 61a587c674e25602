//! The wakes of one sender in an otherwise idle session, on a virtual clock.

use std::time::Instant;

use super::delivery::Urgency;
use super::mailbox::{Mailbox, WakeDecision};
use super::token_bucket::WakeBudget;
use crate::host::TurnEnd;

const SENDER: &str = "simulated";

pub(crate) struct WakeSimulator {
    mailbox: Mailbox<()>,
    budget: WakeBudget,
}

impl WakeSimulator {
    pub(crate) fn new(budget: WakeBudget, now: Instant) -> Self {
        Self { mailbox: Mailbox::new(false, now), budget }
    }

    /// As `Outbox::mark_pending`, followed by `Outbox::exempt_from_throttle` if `is_exempt`.
    pub(crate) fn mark_pending(&mut self, urgency: Urgency, is_duplicate: bool, is_exempt: bool) {
        self.mailbox.mark_pending(SENDER.into(), (), urgency, is_duplicate);
        if is_exempt {
            self.mailbox.exempt_from_throttle(&SENDER.into());
        }
    }

    /// If the agent is woken at `now`, runs a turn of no duration, which receives the pending message.
    pub(crate) fn run_turn(&mut self, now: Instant, calls_tool: bool) -> WakeDecision {
        let mailbox = &mut self.mailbox;
        let decision = mailbox.decide_wake(self.budget, now);
        if decision == WakeDecision::Wake {
            mailbox.set_busy(true, now);
            mailbox.take_due_sources(now);
            if calls_tool {
                mailbox.throttle.handle_tool_call();
            }
            mailbox.handle_turn_end(&TurnEnd::Completed, now);
            mailbox.set_busy(false, now);
        }
        decision
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::*;

    #[test]
    fn an_exempt_message_skips_the_backoff_and_the_daily_limit_but_needs_a_credit() {
        let now = Instant::now();
        for (is_duplicate, per_day) in [(true, None), (false, Some(1))] {
            let budget = WakeBudget { burst: 2, refill: Some(Duration::from_mins(1)), per_day };
            let mut simulator = WakeSimulator::new(budget, now);
            let is_woken = [false, false, true, true].map(|is_exempt| {
                simulator.mark_pending(Urgency::Credit, is_duplicate, is_exempt);
                simulator.run_turn(now, false) == WakeDecision::Wake
            });
            assert_eq!(is_woken, [true, false, true, false]);
        }
    }
}
