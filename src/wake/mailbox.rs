//! One session's undelivered messages, and the decision to wake its agent. It does no I/O and reads no clock.

use std::collections::{HashSet, VecDeque};
use std::time::{Duration, Instant};

use super::delivery::{Delivery, Urgency, has_continuation_prefix};
use super::throttle::Throttle;
use super::token_bucket::{TokenBucket, WakeBudget};
use crate::common::backoff::Backoff;
use crate::host::{MessageId, SenderId, TurnEnd};

const RETRY_BACKOFF: Backoff = Backoff { initial: Duration::from_secs(1), factor: 4, max: Duration::from_mins(5) };
/// How long the Stop button suppresses wakes. A user message ends it early.
const STOP_COOLDOWN: Duration = Duration::from_mins(1);
/// Far more messages than can be logged during one read of the store.
const MAX_RECENTLY_REMOVED: usize = 1024;

#[derive(Debug, PartialEq, Eq)]
pub(crate) enum WakeDecision {
    Wake,
    RecheckAt(Instant),
    Idle,
}

/// Why a pending message has not woken the agent.
#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Serialize, ts_rs::TS)]
#[serde(rename_all = "camelCase")]
pub(crate) enum DelayReason {
    /// The message is held until the user restores the session.
    Archived,
    /// The agent receives the message at its next step.
    Busy,
    /// The session is being restored, or waits for other sessions to catch up.
    CatchingUp,
    /// The message is overdue, and is deferred until something else starts a turn.
    Prompt,
    /// The previous wake failed.
    Retry,
    /// The user pressed Stop.
    Stopped,
    /// The message duplicates one after which the agent called no tool.
    Repeat,
    DailyLimit,
    Credit,
}

/// A reason, and the time at which it expires, if it does.
type Delay = (DelayReason, Option<Instant>);

/// Tells the agent why its wake was delayed.
#[derive(Clone, Copy, Debug)]
pub(super) enum DelayNotice {
    RateLimited,
    DailyLimit(u32),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum AgentState {
    Idle,
    /// A placeholder was sent, and its turn has not started.
    Waking,
    Busy,
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct Activity {
    /// The agent has no running turn, and has not been sent a wake.
    pub is_idle: bool,
    /// The highest among the pending messages.
    pub urgency: Urgency,
}

struct PendingSource<S> {
    sender: SenderId,
    source: S,
    urgency: Urgency,
    is_duplicate: bool,
    /// Neither the duplicate backoff nor the daily limit delays it.
    is_exempt: bool,
}

/// `S` is a message source, which is rendered only when a model request is about to be made.
pub(super) struct Mailbox<S> {
    agent: AgentState,
    pub bucket: TokenBucket,
    pub throttle: Throttle,
    /// Suppresses wakes. Steps still receive the pending messages.
    pub is_paused: bool,
    /// Suppresses wakes, whose steps the host would reject.
    pub is_archived: bool,
    /// The open turn received a message that is not passive.
    pub has_open_wake: bool,
    sources: Vec<PendingSource<S>>,
    /// Rendered, and not yet in the session's log.
    deliveries: Vec<Delivery>,
    /// The store may still list these as pending.
    recently_removed: VecDeque<MessageId>,
    /// Consecutive wakes whose turn did not complete.
    failed_wake_count: u32,
    not_before: Option<Instant>,
    /// While it is set, sources are not rendered, so that a model outage does not spend their `max_events`.
    has_request_failed: bool,
    is_rate_limited: bool,
    /// For the next step.
    delay_notice: Option<DelayNotice>,
}

impl<S> Mailbox<S> {
    pub(super) fn new(is_busy: bool, now: Instant) -> Self {
        Self {
            agent: if is_busy { AgentState::Busy } else { AgentState::Idle },
            bucket: TokenBucket::new(now),
            throttle: Throttle::default(),
            is_paused: false,
            is_archived: false,
            has_open_wake: false,
            sources: Vec::new(),
            deliveries: Vec::new(),
            recently_removed: VecDeque::new(),
            failed_wake_count: 0,
            not_before: None,
            has_request_failed: false,
            is_rate_limited: false,
            delay_notice: None,
        }
    }

    pub(super) fn mark_pending(&mut self, sender: SenderId, source: S, urgency: Urgency, is_duplicate: bool) {
        match self.sources.iter_mut().find(|pending| pending.sender == sender) {
            Some(pending) => (pending.urgency, pending.is_duplicate) = (pending.urgency.max(urgency), is_duplicate),
            None => self.sources.push(PendingSource { sender, source, urgency, is_duplicate, is_exempt: false }),
        }
    }

    pub(super) fn exempt_from_throttle(&mut self, sender: &SenderId) {
        self.sources.iter_mut().for_each(|pending| pending.is_exempt |= pending.sender == *sender);
    }

    pub(super) fn clear_pending(&mut self, sender: &SenderId) {
        self.sources.retain(|pending| pending.sender != *sender);
    }

    pub(super) fn is_known(&self, id: &MessageId) -> bool {
        self.recently_removed.contains(id) || self.deliveries.iter().any(|delivery| delivery.id == *id)
    }

    pub(super) fn has_continuation(&self) -> bool {
        self.deliveries.iter().any(|delivery| has_continuation_prefix(&delivery.id))
    }

    pub(super) fn add_delivery(&mut self, delivery: Delivery) {
        if !self.is_known(&delivery.id) {
            self.deliveries.push(delivery);
        }
    }

    pub(super) fn remove_deliveries(&mut self, mut predicate: impl FnMut(&Delivery) -> bool) -> Vec<Delivery> {
        let removed: Vec<_> = self.deliveries.extract_if(.., |delivery| predicate(delivery)).collect();
        self.recently_removed.extend(removed.iter().map(|delivery| delivery.id.clone()));
        self.recently_removed.retain_back(MAX_RECENTLY_REMOVED);
        removed
    }

    pub(super) fn withdraw_messages(&mut self, sender: &SenderId) {
        self.clear_pending(sender);
        self.remove_deliveries(|delivery| delivery.sender == *sender);
    }

    pub(super) fn set_busy(&mut self, is_busy: bool, now: Instant) {
        self.agent = if is_busy { AgentState::Busy } else { AgentState::Idle };
        if !is_busy && self.failed_wake_count > 0 {
            self.not_before = Some(now + RETRY_BACKOFF.get_delay(self.failed_wake_count - 1));
        }
    }

    /// The placeholder opened no turn. Returns false if no placeholder was outstanding.
    pub(super) fn handle_failed_wake(&mut self, now: Instant) -> bool {
        let was_waking = self.agent == AgentState::Waking;
        if was_waking {
            self.set_busy(false, now);
        }
        was_waking
    }

    pub(super) fn handle_turn_end(&mut self, end: &TurnEnd, now: Instant) {
        match end {
            // `has_open_wake` stays set, so that the next process that loads the session continues the turn.
            _ if end.is_interrupted() => return,
            TurnEnd::Completed | TurnEnd::Truncated => self.reset_retries(),
            TurnEnd::Stopped => {
                self.reset_retries();
                self.not_before = Some(now + STOP_COOLDOWN);
            }
            TurnEnd::Failed { .. } => {
                self.failed_wake_count = self.failed_wake_count.max(self.has_open_wake.into());
                self.has_request_failed = self.has_open_wake;
            }
            _ => {}
        }
        self.has_open_wake = false;
        self.throttle.handle_turn_end();
    }

    pub(super) fn handle_user_message(&mut self, now: Instant) {
        self.bucket = TokenBucket::new(now);
        self.throttle.handle_user_message();
        self.reset_retries();
    }

    pub(super) fn reset_retries(&mut self) {
        self.failed_wake_count = 0;
        self.has_request_failed = false;
        self.not_before = None;
    }

    pub(super) fn is_holding_wake(&self) -> bool {
        self.is_archived && self.get_max_urgency() > Urgency::Passive
    }

    /// Makes every pending message passive. Returns whether any could wake the agent.
    pub(super) fn make_passive(&mut self) -> bool {
        let could_wake = self.get_max_urgency() > Urgency::Passive;
        self.sources.iter_mut().for_each(|pending| pending.urgency = Urgency::Passive);
        self.deliveries.iter_mut().for_each(|delivery| delivery.urgency = Urgency::Passive);
        could_wake
    }

    pub(super) fn is_idle(&self) -> bool {
        self.agent == AgentState::Idle
    }

    pub(super) fn get_activity(&self) -> Activity {
        Activity { is_idle: self.is_idle(), urgency: self.get_max_urgency() }
    }

    pub(super) fn needs_wake(&self) -> bool {
        self.is_idle() && self.get_max_urgency() > Urgency::Passive
    }

    pub(super) fn decide_wake(&mut self, budget: WakeBudget, now: Instant) -> WakeDecision {
        if self.is_paused || self.is_archived || !self.needs_wake() {
            self.is_rate_limited = false;
            return WakeDecision::Idle;
        }
        if let Some((reason, until)) = self.get_idle_delay(budget, now) {
            self.is_rate_limited |= reason == DelayReason::Credit;
            return until.map_or(WakeDecision::Idle, WakeDecision::RecheckAt);
        }
        if self.needs_credit() && self.bucket.take_credit(budget, now).is_ok() {
            let senders = self.iter_waking_senders().map(|(sender, _)| sender.clone()).collect();
            self.throttle.record_wake(senders, budget.per_day, now);
            let reached_limit = self.throttle.get_digest_time(budget.per_day, now).and(budget.per_day);
            self.delay_notice =
                reached_limit.map(DelayNotice::DailyLimit).or(self.is_rate_limited.then_some(DelayNotice::RateLimited));
        }
        self.agent = AgentState::Waking;
        self.failed_wake_count += 1;
        WakeDecision::Wake
    }

    pub(super) fn get_delay(&self, budget: WakeBudget, now: Instant) -> Option<Delay> {
        match self.agent {
            _ if self.get_max_urgency() == Urgency::Passive => None,
            _ if self.is_archived => Some((DelayReason::Archived, None)),
            AgentState::Busy => Some((DelayReason::Busy, None)),
            AgentState::Waking => None,
            AgentState::Idle if self.is_paused => Some((DelayReason::CatchingUp, None)),
            AgentState::Idle => self.get_idle_delay(budget, now),
        }
    }

    /// The sources to render for this step. A sender whose previous message is undelivered waits for the next step.
    pub(super) fn take_due_sources(&mut self, now: Instant) -> Vec<S> {
        // The flag applies to one step: a second step implies that the model responded to the first.
        if std::mem::take(&mut self.has_request_failed) {
            return Vec::new();
        }
        let is_due =
            |pending: &mut PendingSource<S>| self.deliveries.iter().all(|other| other.sender != pending.sender);
        let record_message = |PendingSource { sender, source, is_duplicate, .. }| {
            self.throttle.record_message(sender, is_duplicate, now);
            source
        };
        self.sources.extract_if(.., is_due).map(record_message).collect()
    }

    pub(super) fn take_all_sources(&mut self) -> Vec<S> {
        self.sources.drain(..).map(|pending| pending.source).collect()
    }

    /// Returns each sender's oldest delivery, and the notice that precedes them. They stay here until they are logged.
    pub(super) fn begin_step(&mut self) -> (Vec<Delivery>, Option<DelayNotice>) {
        let mut senders = HashSet::new();
        let due: Vec<_> = self.deliveries.iter().filter(|delivery| senders.insert(&delivery.sender)).cloned().collect();
        self.has_open_wake |= due.iter().any(Delivery::can_wake);
        (due, self.delay_notice.take())
    }

    fn get_idle_delay(&self, budget: WakeBudget, now: Instant) -> Option<Delay> {
        if self.not_before > Some(now) {
            let reason = if self.failed_wake_count > 0 { DelayReason::Retry } else { DelayReason::Stopped };
            return Some((reason, self.not_before));
        }
        if !self.needs_credit() {
            return None;
        }
        let get_sender_delay = |(sender, is_duplicate): (&SenderId, bool)| {
            let delays = [
                (DelayReason::Repeat, self.throttle.get_duplicate_time(sender).filter(|_| is_duplicate)),
                (DelayReason::DailyLimit, self.throttle.get_sender_digest_time(sender, budget.per_day, now)),
            ];
            delays.into_iter().filter(|(_, until)| *until > Some(now)).max_by_key(|(_, until)| *until)
        };
        // The sender with the shortest delay, or with none, wakes the agent for all.
        let delay = self.iter_waking_senders().map(get_sender_delay).min_by_key(|delay| delay.map(|(_, until)| until));
        let is_exempt = self.sources.iter().any(|pending| pending.is_exempt && pending.urgency > Urgency::Passive);
        delay
            .flatten()
            .filter(|_| !is_exempt)
            .or_else(|| Some((DelayReason::Credit, self.bucket.clone().take_credit(budget, now).err()?)))
    }

    /// A retry needs no credit, because the first attempt spent one.
    fn needs_credit(&self) -> bool {
        self.get_max_urgency() == Urgency::Credit && self.failed_wake_count == 0
    }

    /// The sender of each message that can wake the agent, and whether that message is a duplicate.
    fn iter_waking_senders(&self) -> impl Iterator<Item = (&SenderId, bool)> {
        let sources = self.sources.iter().filter(|pending| pending.urgency > Urgency::Passive);
        let deliveries = self.deliveries.iter().filter(|delivery| delivery.can_wake());
        let senders = sources.map(|pending| (&pending.sender, pending.is_duplicate));
        senders.chain(deliveries.map(|delivery| (&delivery.sender, false)))
    }

    fn get_max_urgency(&self) -> Urgency {
        let urgencies = self.sources.iter().map(|pending| pending.urgency);
        urgencies.chain(self.deliveries.iter().map(|delivery| delivery.urgency)).max().unwrap_or(Urgency::Passive)
    }
}

#[cfg(test)]
mod tests;
