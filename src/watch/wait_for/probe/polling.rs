//! Repeats a [`Check`] with backoff, for the conditions that the OS cannot notify of.

use std::time::Duration;

use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use parking_lot::Mutex;
use tokio::time::{Instant, sleep, timeout};

use super::traits::{ConditionState, Observation, Probe};
use crate::common::backoff::Backoff;

/// How long a probe polls at its shortest interval.
const FAST_PERIOD: Duration = Duration::from_mins(1);
/// How many times more CPU time the probes in their [`FAST_PERIOD`] may use than the others.
const FAST_BUDGET_FACTOR: u64 = 100;
/// The budget applies in full to this many probes. Fewer get a proportionally shorter interval, so that they stay prompt.
const FULL_BUDGET_PROBE_COUNT: u64 = 100;
const MAX_LOAD_INTERVAL: Duration = Duration::from_mins(5);
/// Shorter than the wait's own timeout for [`Probe::observe_at_deadline`].
const LAST_ATTEMPT_TIMEOUT: Duration = Duration::from_millis(2500);

/// Commands have their own budget, so that one of them does not delay the far cheaper network probes.
static COMMAND_BUDGET: Budget = Budget::new();
static NETWORK_BUDGET: Budget = Budget::new();

/// The loads of the probes that are in, and past, their [`FAST_PERIOD`].
struct Budget {
    fast: Mutex<Load>,
    slow: Mutex<Load>,
}

impl Budget {
    const fn new() -> Self {
        let empty = Load { probe_count: 0, total_ms: 0 };
        Self { fast: Mutex::new(empty), slow: Mutex::new(empty) }
    }
}

#[derive(Clone, Copy)]
struct Load {
    probe_count: u64,
    /// The sum of [`AttemptKind::get_load_ms`].
    total_ms: u64,
}

/// What an attempt did, which determines the delay after it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum AttemptKind {
    LoopbackConnect,
    LoopbackRequest,
    RemoteConnect,
    /// Also a loopback request that is too expensive to repeat often.
    RemoteRequest,
    Command,
}

impl AttemptKind {
    /// The first delay is the interval of the [`FAST_PERIOD`].
    fn get_backoff(self) -> Backoff {
        let (initial_ms, max_ms) = match self {
            Self::LoopbackConnect => (25, 1000),
            Self::LoopbackRequest => (50, 1000),
            Self::RemoteConnect | Self::RemoteRequest => (2000, 30_000),
            Self::Command => (1000, 30_000),
        };
        Backoff { initial: Duration::from_millis(initial_ms), factor: 2, max: Duration::from_millis(max_ms) }
    }

    /// The interval at which such attempts use less than 0.1% of a core.
    fn get_load_ms(self) -> u64 {
        match self {
            Self::LoopbackConnect | Self::RemoteConnect => 300,
            Self::LoopbackRequest | Self::RemoteRequest => 2500,
            Self::Command => 25_000,
        }
    }

    /// `slow_attempt_count` is 0 in the [`FAST_PERIOD`]. `load` is that of all probes in the same period.
    fn get_delay(self, slow_attempt_count: u32, load: Load) -> Duration {
        let load_interval = match slow_attempt_count {
            0 => load.total_ms / FAST_BUDGET_FACTOR,
            _ => load.total_ms * load.probe_count.min(FULL_BUDGET_PROBE_COUNT) / FULL_BUDGET_PROBE_COUNT,
        };
        self.get_backoff()
            .get_delay(slow_attempt_count)
            .max(Duration::from_millis(load_interval).min(MAX_LOAD_INTERVAL))
    }
}

/// A probe's part of a total load, which it removes when it is dropped.
struct LoadShare {
    total: &'static Mutex<Load>,
    load_ms: u64,
}

impl LoadShare {
    fn new(total: &'static Mutex<Load>, load_ms: u64) -> Self {
        let mut load = total.lock();
        *load = Load { probe_count: load.probe_count + 1, total_ms: load.total_ms + load_ms };
        Self { total, load_ms }
    }
}

impl Drop for LoadShare {
    fn drop(&mut self) {
        let mut load = self.total.lock();
        *load = Load { probe_count: load.probe_count - 1, total_ms: load.total_ms - self.load_ms };
    }
}

pub(super) struct Attempt {
    pub observation: Observation,
    pub kind: AttemptKind,
    /// The minimum delay that the server has requested.
    pub retry_after: Duration,
}

impl Attempt {
    pub(super) fn new(observation: Observation, kind: AttemptKind) -> Self {
        Self { observation, kind, retry_after: Duration::ZERO }
    }
}

pub(super) trait Check: Send + 'static {
    /// Must have a timeout. If the future is dropped, this may be called again.
    fn run_attempt(&mut self) -> BoxFuture<'_, Attempt>;

    /// The observation if the wait times out during the first attempt.
    fn describe_unfinished(&self) -> Observation;

    fn close(&mut self) -> BoxFuture<'_, ()> {
        async {}.boxed()
    }
}

pub(super) struct PollingProbe<C> {
    check: C,
    /// `every_s`, which replaces the backoff.
    interval: Option<Duration>,
    started_at: Instant,
    slow_attempt_count: u32,
    next_delay: Duration,
    load: Option<LoadShare>,
    last_observation: Option<Observation>,
}

impl<C: Check> PollingProbe<C> {
    pub(super) fn create(check: C, interval: Option<Duration>) -> Box<dyn Probe> {
        let (slow_attempt_count, next_delay, load, last_observation) = Default::default();
        let started_at = Instant::now();
        Box::new(Self { check, interval, started_at, slow_attempt_count, next_delay, load, last_observation })
    }

    fn compute_delay(&mut self, kind: AttemptKind) -> Duration {
        if let Some(interval) = self.interval {
            return interval;
        }
        let is_slow = self.started_at.elapsed() >= FAST_PERIOD;
        self.slow_attempt_count = self.slow_attempt_count.saturating_add(is_slow.into());
        let budget = if kind == AttemptKind::Command { &COMMAND_BUDGET } else { &NETWORK_BUDGET };
        let total = if is_slow { &budget.slow } else { &budget.fast };
        self.load = Some(LoadShare::new(total, kind.get_load_ms()));
        kind.get_delay(self.slow_attempt_count, *total.lock())
    }
}

impl<C: Check> Probe for PollingProbe<C> {
    fn observe(&mut self) -> BoxFuture<'_, Observation> {
        Box::pin(async move {
            loop {
                sleep(self.next_delay).await;
                let Attempt { observation, kind, retry_after } = self.check.run_attempt().await;
                self.next_delay = self.compute_delay(kind).max(retry_after);
                // The wait keeps a finished probe until all of its conditions have finished.
                self.load.take_if(|_| observation.state != ConditionState::Pending);
                if self.last_observation.as_ref() != Some(&observation) {
                    return self.last_observation.insert(observation).clone();
                }
            }
        })
    }

    fn observe_at_deadline(&mut self) -> BoxFuture<'_, Option<Observation>> {
        Box::pin(async move {
            match timeout(LAST_ATTEMPT_TIMEOUT, self.check.run_attempt()).await {
                Ok(attempt) => Some(attempt.observation),
                Err(_) => self.last_observation.is_none().then(|| self.check.describe_unfinished()),
            }
        })
    }

    fn close(mut self: Box<Self>, _is_final: bool) -> BoxFuture<'static, ()> {
        Box::pin(async move { self.check.close().await })
    }
}

#[cfg(test)]
mod tests {
    use AttemptKind::{Command, LoopbackConnect, LoopbackRequest, RemoteRequest};

    use super::super::observation::create_observation;
    use super::*;
    use ConditionState::{Met, Pending};

    /// Is met at its `met_index`th attempt.
    struct ScriptedCheck {
        attempt_count: u32,
        met_index: u32,
        duration: Duration,
        retry_after: Duration,
    }

    impl Check for ScriptedCheck {
        fn run_attempt(&mut self) -> BoxFuture<'_, Attempt> {
            Box::pin(async move {
                sleep(self.duration).await;
                let state = if self.attempt_count == self.met_index { Met } else { Pending };
                self.attempt_count += 1;
                Attempt { observation: create_observation(state, ""), kind: Command, retry_after: self.retry_after }
            })
        }

        fn describe_unfinished(&self) -> Observation {
            create_observation(Pending, "unfinished")
        }
    }

    fn create_probe(met_index: u32, [duration, retry_after]: [u64; 2], every_s: Option<u64>) -> Box<dyn Probe> {
        let [duration, retry_after] = [duration, retry_after].map(Duration::from_secs);
        let check = ScriptedCheck { attempt_count: 0, met_index, duration, retry_after };
        PollingProbe::create(check, every_s.map(Duration::from_secs))
    }

    async fn measure_seconds_until_met(mut probe: Box<dyn Probe>) -> u64 {
        let start = Instant::now();
        assert_eq!([probe.observe().await.state, probe.observe().await.state], [Pending, Met]);
        start.elapsed().as_secs()
    }

    #[tokio::test(start_paused = true)]
    async fn backoff_starts_after_a_minute_and_yields_to_every_s_and_retry_after() {
        assert_eq!(measure_seconds_until_met(create_probe(65, [0, 0], None)).await, 60 + 2 + 4 + 8 + 16 + 30);
        assert_eq!(measure_seconds_until_met(create_probe(65, [0, 0], Some(3))).await, 65 * 3);
        assert_eq!(measure_seconds_until_met(create_probe(2, [0, 20], Some(3))).await, 40);
    }

    #[tokio::test(start_paused = true)]
    async fn the_deadline_causes_one_more_attempt() {
        assert_eq!(create_probe(0, [1, 0], None).observe_at_deadline().await.unwrap().state, Met);
        let mut slow_probe = create_probe(9, [5, 0], None);
        assert_eq!(slow_probe.observe_at_deadline().await.unwrap().summary, "unfinished");
        slow_probe.observe().await;
        assert_eq!(slow_probe.observe_at_deadline().await, None);
    }

    #[test]
    fn many_probes_share_a_cpu_budget_and_a_few_stay_prompt() {
        let get_delays_ms = |kind: AttemptKind, slow_attempt_count| {
            let create_load = |probe_count| Load { probe_count, total_ms: probe_count * kind.get_load_ms() };
            [1, 6, 20, 100].map(|probe_count| kind.get_delay(slow_attempt_count, create_load(probe_count)).as_millis())
        };
        assert_eq!(get_delays_ms(LoopbackConnect, 0), [25, 25, 60, 300]);
        assert_eq!(get_delays_ms(LoopbackConnect, 9), [1000, 1000, 1200, 30_000]);
        assert_eq!(get_delays_ms(LoopbackRequest, 0), [50, 150, 500, 2500]);
        assert_eq!(get_delays_ms(LoopbackRequest, 9), [1000, 1000, 10_000, 250_000]);
        assert_eq!(get_delays_ms(RemoteRequest, 9), [30_000, 30_000, 30_000, 250_000]);
        assert_eq!(get_delays_ms(Command, 0), [1000, 1500, 5000, 25_000]);
        assert_eq!(get_delays_ms(Command, 9), [30_000, 30_000, 100_000, 300_000]);
    }
}
