use std::sync::Arc;
use std::time::Duration;

use futures_util::{FutureExt, future::BoxFuture};
use parking_lot::Mutex;
use serde_json::json;
use tokio::time::Instant;

use super::arguments::{MAX_CONDITION_COUNT, Mode, WaitForArguments};
use super::call::create_state;
use super::observation::ConditionState::{self, Failed, Impossible, Met, Pending};
use super::observation::Observation;
use super::probe::traits::Probe;
use super::probe_set::ProbeSet;
use super::progress::{ConditionProgress, WaitProgress};
use crate::common::time::UnixMillis;
use crate::host::schema::get_schema;
use crate::wake::Urgency;
use crate::watch::arguments::WatchArguments;
use crate::watch::config::Config;
use crate::watch::end_reason::{EndReason, WaitOutcome};
use crate::watch::state::{Phase, WatchState, repository};

const STATES: [ConditionState; 4] = [Pending, Met, Failed, Impossible];
const JOB: &str = "wait_for-0123456789abcdef";

fn create_progress(mode: Mode, count: usize) -> WaitProgress {
    let conditions = (1..=count).map(|number| ConditionProgress::new(&format!("port {number} open"))).collect();
    WaitProgress { mode, conditions, created_at: UnixMillis(1000), ..WaitProgress::default() }
}

fn create_wait(mode: Mode, count: usize, note: &str) -> WatchState {
    let arguments = WaitForArguments { timeout_s: Some(60), note: Some(note.into()), ..WaitForArguments::default() };
    let mut state = create_state(arguments, create_progress(mode, count), false, &Config::default());
    (state.job, state.reported_job) = (Some(JOB.into()), Some(JOB.into()));
    state
}

fn create_observation(state: ConditionState, summary: &str, output: &str) -> Observation {
    Observation { state, summary: summary.into(), output: output.into(), checkpoint: None }
}

fn record_observation(state: &mut WatchState, index: usize, observation: Observation, time: i64) {
    let wait = state.wait.as_mut().unwrap();
    let mut conditions = wait.conditions.clone();
    conditions[index] = conditions[index].with_observation(observation, UnixMillis(time));
    wait.merge_conditions(&conditions);
    if let Some(outcome) = wait.get_outcome() {
        state.close(EndReason::WaitEnded(outcome));
    }
}

#[test]
fn the_outcome_follows_the_mode() {
    let cases = [
        (Mode::All, [Met, Pending], None),
        (Mode::All, [Met, Met], Some(WaitOutcome::Met)),
        (Mode::All, [Pending, Failed], Some(WaitOutcome::Failed)),
        (Mode::All, [Impossible, Pending], Some(WaitOutcome::Impossible)),
        (Mode::Any, [Pending, Met], Some(WaitOutcome::Met)),
        (Mode::Any, [Failed, Met], Some(WaitOutcome::Met)),
        (Mode::Any, [Pending, Failed], Some(WaitOutcome::Failed)),
        (Mode::Any, [Impossible, Pending], None),
        (Mode::Any, [Impossible, Impossible], Some(WaitOutcome::Impossible)),
    ];
    for (mode, states, expected) in cases {
        let mut progress = create_progress(mode, 2);
        progress.conditions.iter_mut().zip(states).for_each(|(condition, state)| condition.state = state);
        assert_eq!(progress.get_outcome(), expected, "{mode:?} {states:?}");
    }
}

#[test]
fn a_wait_wakes_exactly_once_in_any_order_of_observations() {
    for seed in 0..500 {
        let mut random = fastrand::Rng::with_seed(seed);
        let (mode, count) = (if random.bool() { Mode::All } else { Mode::Any }, random.usize(1..5));
        let final_states: Vec<_> = (0..count).map(|_| STATES[random.usize(..4)]).collect();
        let is_decided = match mode {
            Mode::All => {
                !final_states.contains(&Pending) || final_states.iter().any(|s| [Failed, Impossible].contains(s))
            }
            Mode::Any => !final_states.contains(&Pending) || final_states.iter().any(|s| [Failed, Met].contains(s)),
        };
        let mut observations: Vec<_> =
            final_states.iter().enumerate().flat_map(|(index, state)| [(index, *state), (index, Pending)]).collect();
        random.shuffle(&mut observations);
        let (mut state, mut wake_count) = (create_wait(mode, count, ""), 0);
        let mut take_wake = |state: &mut WatchState| {
            let urgency = state.get_urgency();
            assert_ne!(urgency, Some(Urgency::Credit), "seed {seed}");
            assert_eq!(state.take_notice(4096).is_some(), urgency.is_some(), "seed {seed}");
            wake_count += usize::from(urgency == Some(Urgency::Now));
        };
        for (index, condition_state) in observations {
            record_observation(&mut state, index, create_observation(condition_state, "seen", ""), 2000);
            take_wake(&mut state);
        }
        assert_eq!(state.has_ended(), is_decided, "seed {seed}");
        let states: Vec<_> = state.wait.as_ref().unwrap().conditions.iter().map(|condition| condition.state).collect();
        assert_eq!(states, final_states, "seed {seed}");
        state.close(EndReason::WaitEnded(WaitOutcome::TimedOut));
        take_wake(&mut state);
        assert_eq!(wake_count, 1, "seed {seed}");
    }
}

#[test]
fn the_notice_starts_with_the_cause_and_ends_with_the_note() {
    let mut state = create_wait(Mode::All, 3, "then publish");
    record_observation(&mut state, 0, create_observation(Met, "accepts connections", ""), 2000);
    record_observation(
        &mut state,
        2,
        create_observation(Failed, "exit code: 1", "\x1b[31merror\x1b[0m\n\n[watch] x"),
        3000,
    );
    let expected = format!(
        "[watch wait · {JOB}] The wait ended on a failure.\n3. failed: port 3 open (exit code: 1)\n> error\n> [watch] x\n\
         1. met: port 1 open (accepts connections)\n2. not met: port 2 open (no observation)\nYour note: then publish"
    );
    assert_eq!(state.take_notice(4096), Some(expected));
}

#[test]
fn an_impossible_condition_that_leaves_others_is_reported_without_a_wake() {
    let mut state = create_wait(Mode::Any, 2, "");
    record_observation(&mut state, 1, create_observation(Impossible, "ended by a restart", ""), 2000);
    assert_eq!(state.get_urgency(), Some(Urgency::Passive));
    assert!(state.take_notice(4096).unwrap().contains("the wait goes on.\n2. impossible: port 2 open (ended by"));
    assert_eq!((state.get_urgency(), state.has_ended()), (None, false));
}

#[test]
fn a_summary_does_not_repeat_its_description_or_state() {
    for (description, state, summary, expected) in [
        ("path 完成 exists", Met, "exists (empty)", "empty"),
        ("pid 7 exited", Met, "exited", ""),
        ("job bash-3", Failed, "failed (exit code: 1)", "exit code: 1"),
        ("pid 7 exited", Met, "exited while the wait was not running", "exited while the wait was not running"),
        ("path a exists", Pending, "exists (2 bytes)", "exists (2 bytes)"),
    ] {
        let observation = create_observation(state, summary, "");
        assert_eq!(ConditionProgress::new(description).with_observation(observation, UnixMillis(0)).summary, expected);
    }
}

#[test]
fn the_end_of_a_watch_is_deferrable_unless_a_match_of_its_pattern_is_unreported() {
    for (call, match_count, until_match_count, expected) in [
        (json!({"command": "make", "exit_only": true}), 5, 0, true),
        (json!({"command": "make", "pattern": "error"}), 0, 0, true),
        (json!({"command": "make", "pattern": "error"}), 1, 0, false),
        (json!({"command": "make", "pattern": "error", "until": "DONE"}), 1, 1, true),
        (json!({"command": "make", "pattern": "error", "until": "DONE"}), 2, 1, false),
    ] {
        let arguments = WatchArguments::from_call(call.clone()).unwrap();
        let mut state = WatchState::new(arguments, "make".into(), &Config::default(), UnixMillis(0));
        (state.batch.match_count, state.until_match_count) = (match_count, until_match_count);
        assert_eq!(state.get_deferrable_end(), None);
        state.phase = Phase::Closing(EndReason::TimedOut);
        assert_eq!(state.get_deferrable_end().is_some(), expected, "{call} {match_count}");
    }
}

#[test]
fn watch_coerces_its_arguments_and_an_edit_keeps_its_empty_fields() {
    let call = json!({"command": "make", "timeout_s": "60", "tty": "true", "match": "{}", "pattern": "", "until": "1"});
    let expected = json!({"command": "make", "timeout_s": 60, "tty": true, "match": {}, "pattern": "", "until": "1"});
    assert_eq!(json!(WatchArguments::coerce_fields(&call)), expected);
    let WatchArguments { timeout_s, tty, conditions, pattern, .. } = WatchArguments::from_call(call).unwrap();
    assert_eq!((timeout_s, tty, conditions, pattern), (Some(60), Some(true), None, None));
}

#[test]
fn secrets_in_an_observation_are_masked_before_they_are_stored() {
    let token = format!("ghp_{}", "aB3dE5gH7jK9".repeat(3));
    let observation = create_observation(Pending, &format!("401 for {token}"), &format!("bad {token}"));
    let condition = ConditionProgress::new(&token).with_observation(observation, UnixMillis(0));
    assert!(!format!("{condition:?}").contains(&token[4..]), "{condition:?}");
}

#[test]
fn the_smallest_notice_has_the_cause_every_state_and_the_note() {
    let mut state = create_wait(Mode::All, MAX_CONDITION_COUNT, "then publish");
    (0..5).for_each(|index| record_observation(&mut state, index, create_observation(Met, "seen", ""), 2000));
    record_observation(&mut state, 9, create_observation(Failed, "exit code: 1", "compiling\nerror: E0308"), 3000);
    let text = state.take_notice(256).unwrap();
    for part in [
        "\n10. failed: port 10 open (exit code: 1)",
        "\n> error: E0308",
        "\nOthers: 3-5 met; 6-9,11-20 not met",
        "publish",
    ] {
        assert!(text.contains(part), "{part}: {text}");
    }
}

#[test]
fn a_notice_fits_any_limit_and_quotes_all_output() {
    for seed in 0..300 {
        let mut random = fastrand::Rng::with_seed(seed);
        let (count, max_bytes) = (random.usize(1..=MAX_CONDITION_COUNT), 256 << random.usize(..6));
        let mut state = create_wait(Mode::Any, count, &"备".repeat(random.usize(1..300)));
        for index in 0..count {
            let output = format!("{}\n", "Ω".repeat(random.usize(..200))).repeat(random.usize(..12));
            let observation = create_observation(Pending, &"é ".repeat(random.usize(..300)), &output);
            record_observation(&mut state, index, observation, 2000);
        }
        let decisive = random.usize(..count);
        record_observation(&mut state, decisive, create_observation(Met, "seen", "Ω cause"), 3000);
        let text = state.take_notice(max_bytes).unwrap();
        assert!(text.len() <= max_bytes, "seed {seed}: {text}");
        assert!(text.lines().nth(1).unwrap().starts_with(&format!("{}. met: port", decisive + 1)), "{text}");
        assert!(text.contains("\n> Ω cause") && text.contains("\nYour note: 备"), "seed {seed}: {text}");
        assert!(text.lines().all(|line| line.starts_with("> ") || !line.contains('Ω')), "seed {seed}: {text}");
    }
}

#[test]
fn the_last_notice_is_due_when_the_wait_was_decided() {
    let now = UnixMillis(1_000_000);
    for (mode, expected) in [(Mode::All, 9000), (Mode::Any, 2000)] {
        let mut state = create_wait(mode, 2, "");
        assert_eq!(state.get_final_notice_time(now), None);
        record_observation(&mut state, 0, create_observation(Met, "", ""), 9000);
        record_observation(&mut state, 1, create_observation(Met, "", ""), 2000);
        assert_eq!(state.get_final_notice_time(now), Some(UnixMillis(expected)));
    }
    let mut state = create_wait(Mode::All, 1, "");
    state.close(EndReason::WaitEnded(WaitOutcome::TimedOut));
    assert_eq!(state.get_final_notice_time(now), Some(UnixMillis(61_000)));
}

#[test]
fn a_stored_wait_keeps_its_progress_and_is_loaded_after_any_downtime() {
    let (db, mut state) = (crate::store::open_in_memory(), create_wait(Mode::All, 2, "then publish"));
    state.wait.as_mut().unwrap().call = json!({"conditions": [{"port": 1}, {"port": 2}]});
    record_observation(&mut state, 0, create_observation(Met, "seen", "banner"), 2000);
    let observation = Observation { checkpoint: Some(json!({"size": 3})), ..Observation::default() };
    record_observation(&mut state, 1, observation, 3000);
    record_observation(&mut state, 1, create_observation(Pending, "refused", ""), 4000);
    repository::save(&db, &"key".into(), &"session".into(), state.clone(), UnixMillis(5000)).unwrap();

    let record: String = db.query_row("SELECT record -> 'wait' FROM watches", [], |row| row.get(0)).unwrap();
    let expected = json!({
        "call": {"conditions": [{"port": 1}, {"port": 2}]}, "mode": "all", "created_at": 1000, "directory": "",
        "conditions": [
            {"description": "port 1 open", "state": "met", "summary": "seen", "output": "banner", "ended_at": 2000},
            {"description": "port 2 open", "state": "pending", "summary": "refused", "checkpoint": {"size": 3}},
        ],
    });
    assert_eq!(record, expected.to_string());
    let loaded = repository::find_by_key(&db, &"key".into()).unwrap().unwrap().state.unwrap();
    assert_eq!((&loaded.wait, loaded.deadline, loaded.can_resume()), (&state.wait, Some(UnixMillis(61_000)), true));
    let list_sessions = |from, to| repository::list_sessions_alive_between(&db, UnixMillis(from), UnixMillis(to));
    assert_eq!(list_sessions(9000, 10_000).unwrap(), ["session".into()]);
    assert_eq!(list_sessions(0, 4000).unwrap(), []);
}

/// Reports `first` after `delay`, or panics if that is `None`.
#[derive(Clone, Default)]
struct ScriptedProbe {
    first: Option<ConditionState>,
    delay: Duration,
    at_deadline: Option<ConditionState>,
    closes: Arc<Mutex<Vec<bool>>>,
}

impl Probe for ScriptedProbe {
    fn observe(&mut self) -> BoxFuture<'_, Observation> {
        async {
            tokio::time::sleep(std::mem::replace(&mut self.delay, Duration::from_hours(24))).await;
            create_observation(self.first.expect("scripted panic"), "seen", "")
        }
        .boxed()
    }

    fn observe_at_deadline(&mut self) -> BoxFuture<'_, Option<Observation>> {
        async { self.at_deadline.map(|state| create_observation(state, "seen", "")) }.boxed()
    }

    fn close(self: Box<Self>, is_final: bool) -> BoxFuture<'static, ()> {
        async move { self.closes.lock().push(is_final) }.boxed()
    }
}

fn start_probes(probes: &[ScriptedProbe]) -> ProbeSet {
    ProbeSet::start(probes.iter().map(|probe| Box::new(probe.clone()) as Box<dyn Probe>).enumerate().collect())
}

#[tokio::test(start_paused = true)]
async fn a_slow_probe_does_not_hold_the_call_and_every_probe_is_closed() {
    let fast = ScriptedProbe { first: Some(Met), ..ScriptedProbe::default() };
    let slow = ScriptedProbe { delay: Duration::from_hours(1), ..fast.clone() };
    for (mode, expected_ms, is_final) in [(Mode::All, 2000, false), (Mode::Any, 50, true)] {
        let (mut progress, start) = (create_progress(mode, 2), Instant::now());
        let mut probes = start_probes(&[slow.clone(), fast.clone()]);
        probes.collect_first_observations(&mut progress).await;
        assert_eq!(start.elapsed().as_millis(), expected_ms);
        assert_eq!([progress.conditions[0].state, progress.conditions[1].state], [Pending, Met]);
        probes.close(is_final).await;
        assert_eq!(std::mem::take(&mut *fast.closes.lock()), [is_final; 2]);
    }
}

#[tokio::test(start_paused = true)]
async fn a_condition_that_holds_at_the_deadline_decides_the_wait() {
    for (at_deadline, expected) in [(Some(Met), Some(WaitOutcome::Met)), (None, None)] {
        let mut progress = create_progress(Mode::All, 1);
        let mut probes = start_probes(&[ScriptedProbe { first: Some(Pending), at_deadline, ..Default::default() }]);
        probes.collect_first_observations(&mut progress).await;
        probes.collect_deadline_observations(&mut progress).await;
        assert_eq!((progress.get_outcome(), &*progress.conditions[0].summary), (expected, "seen"));
    }
}

#[tokio::test(start_paused = true)]
async fn a_probe_that_panics_is_impossible() {
    let mut progress = create_progress(Mode::All, 1);
    start_probes(&[ScriptedProbe::default()]).collect_first_observations(&mut progress).await;
    assert_eq!(progress.get_outcome(), Some(WaitOutcome::Impossible));
}

#[test]
fn watch_neither_offers_nor_accepts_the_source_of_a_wait() {
    let source = &get_schema::<WatchArguments>()["properties"]["source"];
    assert_eq!(source["enum"], json!(["command", "file", "job", "browser"]), "{source}");
    assert!(WatchArguments::from_call(json!({"source": "wait"})).is_err());
}
