//! `wake_on: "new"` and `min_count`, on a virtual clock.

use std::time::Duration;

use serde_json::{Value, json};

use super::watch_state::WatchState;
use super::{FileRowTracker, repository};
use crate::common::time::UnixMillis;
use crate::host::ProcessExit;
use crate::store::{Save, Store};
use crate::text::{Line, LineRole, hash_line};
use crate::wake::Urgency;
use crate::watch::{arguments::WatchArguments, config::Config, end_reason::EndReason, notice::Batch, scan::ScanOutput};

const HOUR: u64 = 3600;
const TIMEOUT_LINE: &str = "ERROR request 17 timed out";
const DISK_LINE: &str = "ERROR disk full on /data";

fn to_timestamp(second: u64) -> UnixMillis {
    UnixMillis(1_800_000_000_000) + Duration::from_secs(second)
}

fn parse_arguments(mut arguments: Value) -> WatchArguments {
    (arguments["source"], arguments["pattern"]) = ("file".into(), "ERROR".into());
    serde_json::from_value(arguments).unwrap()
}

/// An indented line continues a record.
fn build_batch<S: AsRef<str>>(lines: impl IntoIterator<Item = S>) -> Batch {
    let mut batch = Batch::new(4096);
    for text in lines {
        let line = match text.as_ref() {
            text if text.starts_with(' ') || text.contains("Error:") => {
                Line { role: LineRole::Context, is_continuation: true, ..Line::new(text, 0..0) }
            }
            text => Line::new(text, 0..5),
        };
        batch.push(&line, None, None);
    }
    batch
}

/// A line that differs from those of other indices in three words.
fn format_distinct_line(index: u64) -> String {
    let word: String = format!("{index:06}").bytes().map(|digit| char::from(digit - b'0' + b'n')).collect();
    format!("ERROR module {word} rejects {word} for {word}")
}

/// Delivers each notice as soon as it is due.
struct Harness {
    state: WatchState,
    max_bytes: usize,
    notices: Vec<String>,
}

impl Harness {
    fn new(arguments: Value) -> Self {
        let mut state = WatchState::new(parse_arguments(arguments), "app".into(), &Config::default(), to_timestamp(0));
        state.job = Some("job".into());
        Self { state, max_bytes: 4096, notices: Vec::new() }
    }

    fn with_baseline(lines: &[&str]) -> Self {
        let mut harness = Self::new(json!({"wake_on": "new"}));
        harness.state.learn_baseline(&build_batch(lines).to_strict_rows(), to_timestamp(0));
        harness
    }

    fn deliver_notice(&mut self) -> Option<String> {
        let notice = self.state.take_notice(self.max_bytes)?;
        assert!(notice.len() <= self.max_bytes, "{notice}");
        Some(self.notices.push_mut(notice).clone())
    }

    fn advance_time(&mut self, second: u64) {
        while let Some(time) = self.state.get_next_timer().filter(|time| *time <= to_timestamp(second)) {
            self.state.fire_timer(time, "", Vec::new());
            self.deliver_notice();
        }
    }

    fn apply_lines<S: AsRef<str>>(&mut self, lines: impl IntoIterator<Item = S>, second: u64) {
        let scan = ScanOutput { batch: build_batch(lines), byte_count: 1, ..ScanOutput::default() };
        self.state.apply_scan(scan, to_timestamp(second));
    }

    /// The notice that the lines cause at once.
    fn write_lines<S: AsRef<str>>(&mut self, lines: impl IntoIterator<Item = S>, second: u64) -> Option<String> {
        self.advance_time(second);
        self.apply_lines(lines, second);
        self.deliver_notice()
    }

    fn write_at_rate(&mut self, per_minute: usize, minutes: std::ops::Range<u64>) {
        minutes.for_each(|minute| drop(self.write_lines(vec![TIMEOUT_LINE; per_minute], minute * 60)));
    }

    fn count_notices(&self, text: &str) -> usize {
        self.notices.iter().filter(|notice| notice.contains(text)).count()
    }

    /// Returns the number of saves.
    async fn save_state(&self, store: &Store, tracker: &mut FileRowTracker) -> usize {
        let mut state = self.state.clone();
        let mut saves = tracker.extract_saves(&"a".into(), &mut state);
        saves.push(Save::append(|db| repository::save(db, &"a".into(), &"s".into(), state, UnixMillis(0))));
        let save_count = saves.len();
        store.save(saves).await.unwrap();
        save_count
    }
}

#[test]
fn a_new_template_wakes_once_and_known_ones_join_the_next_notice() {
    let mut harness = Harness::with_baseline(&[TIMEOUT_LINE]);
    assert_eq!(harness.write_lines([TIMEOUT_LINE, "ERROR request 18 timed out"], 100), None);
    assert_eq!(harness.state.count_held_matches(), 2);
    let notice = harness.write_lines([DISK_LINE], 200).unwrap();
    let lines = Vec::from_iter(notice.lines());
    assert_eq!(
        [lines[0], lines[2], lines[5]],
        ["[watch app · job] 3 lines:", "> ERROR disk full on /data", "> ERROR request 17 timed out"]
    );
    assert!(lines[3].ends_with(" new") && lines[6].ends_with(" ×2") && lines.len() == 7, "{notice}");
    assert_eq!(harness.write_lines([DISK_LINE], 300), None);
}

#[test]
fn a_record_that_spans_reads_is_keyed_by_its_cause_and_shown_whole() {
    let mut harness = Harness::new(json!({"wake_on": "new"}));
    let notices = [(1, "KeyError: 1"), (2, "KeyError: 2"), (3, "OSError: full")].map(|(second, cause)| {
        harness.apply_lines(["ERROR job failed", "  File \"a.py\", line 3, in f"], second);
        harness.write_lines(["    g()", cause], second)
    });
    assert_eq!(notices.each_ref().map(Option::is_some), [true, false, true]);
    let record = "> ERROR job failed\n>   File \"a.py\", line 3, in f\n>     g()\n> OSError: full\n#";
    assert!(harness.notices[1].contains(record), "{notices:?}");
}

#[test]
fn the_late_lines_of_a_reported_record_join_the_next_request() {
    let mut harness = Harness::new(json!({"wake_on": "new"}));
    harness.write_lines(["ERROR job failed"], 1).unwrap();
    harness.apply_lines(["    g()", "OSError: full"], 2);
    assert_eq!(harness.state.get_urgency(), Some(Urgency::Passive));
    assert!(harness.deliver_notice().unwrap().ends_with("> OSError: full"));
}

#[test]
fn an_unfinished_line_is_replaced_by_its_later_state() {
    let mut harness = Harness::with_baseline(&[DISK_LINE]);
    harness.apply_lines(["ERROR disk"], 1);
    let mut batch = Batch::new(4096);
    batch.push(&Line::new(DISK_LINE, 0..5), Some(hash_line("ERROR disk")), None);
    harness.state.apply_scan(ScanOutput { batch, ..ScanOutput::default() }, to_timestamp(1));
    assert_eq!(harness.deliver_notice(), None);
}

#[test]
fn a_storm_wakes_once_and_again_if_it_grows_and_its_end_is_a_digest() {
    let mut harness = Harness::with_baseline(&[TIMEOUT_LINE]);
    harness.write_at_rate(3, 0..60);
    assert!(harness.notices.is_empty());
    harness.write_at_rate(100, 60..70);
    harness.write_at_rate(300, 70..80);
    assert_eq!((harness.notices.len(), harness.count_notices("rate jumped from 3/min to 100 in 1 s")), (1, 1));
    harness.write_at_rate(1000, 80..90);
    harness.write_at_rate(3, 90..120);
    assert_eq!((harness.notices.len(), harness.count_notices("rate jumped from 100/min to 1000")), (3, 1));
    let digest = &harness.notices[2];
    assert!(digest.contains("back to normal") && digest.contains(" ×90"), "{digest}");
    harness.write_at_rate(100, 120..121);
    assert_eq!(harness.count_notices("rate jumped from 3/min"), 2);
}

#[test]
fn a_steady_rate_is_no_jump_and_hourly_bursts_become_one_storm() {
    let mut harness = Harness::new(json!({"wake_on": "new"}));
    (0..300).for_each(|second| drop(harness.write_lines([TIMEOUT_LINE; 200], second)));
    assert_eq!(harness.notices.len(), 1);

    let mut harness = Harness::with_baseline(&[TIMEOUT_LINE]);
    (1..48).for_each(|hour| drop(harness.write_lines([TIMEOUT_LINE; 50], hour * HOUR)));
    assert_eq!(harness.count_notices("rate jumped"), 4);
}

#[test]
fn a_burst_soon_after_the_first_occurrence_is_a_jump() {
    for mut harness in [Harness::with_baseline(&[TIMEOUT_LINE]), Harness::new(json!({"wake_on": "new"}))] {
        harness.write_lines([TIMEOUT_LINE], 1);
        assert!(harness.write_lines([TIMEOUT_LINE; 500], 3).unwrap().contains(" ×500 rate jumped"));
    }
}

#[test]
fn a_template_returns_after_a_long_absence_unless_such_gaps_are_usual() {
    let mut harness = Harness::with_baseline(&[DISK_LINE]);
    assert_eq!(harness.write_lines([DISK_LINE], HOUR), None);
    assert!(harness.write_lines([DISK_LINE], 10 * HOUR).unwrap().contains(" returned after 9 h"));
    (1..5).for_each(|day| assert_eq!(harness.write_lines([DISK_LINE], (10 + 24 * day) * HOUR), None));
}

#[test]
fn digests_back_off_and_spend_no_max_events_and_the_default_idle_timeout_is_disabled() {
    let mut harness = Harness::new(json!({"wake_on": "new", "max_events": 2}));
    assert_eq!(harness.state.get_next_timer(), None);
    harness.write_at_rate(1, 0..24 * 60);
    assert_eq!((harness.notices.len(), harness.count_notices("Digest: nothing is new.")), (3, 2));
    assert_eq!(harness.state.remaining_events, Some(1));
    assert_eq!(Harness::new(json!({"wake_on": "new"})).state.remaining_events, None);
}

#[test]
fn new_templates_that_do_not_fit_follow_in_later_notices_and_each_line_is_counted_once() {
    for max_bytes in [256, 700, 4096] {
        let mut harness = Harness { max_bytes, ..Harness::new(json!({"wake_on": "new"})) };
        harness.write_lines((0..100).map(format_distinct_line), 1);
        assert!(harness.state.has_deferred_alerts());
        harness.advance_time(2);
        assert!((0..100).all(|index| harness.count_notices(&format_distinct_line(index)) == 1), "{max_bytes}");
        let parse_count = |notice: &String| notice.split(' ').nth(4).unwrap().parse::<u64>().unwrap();
        assert_eq!(harness.notices.iter().map(parse_count).sum::<u64>(), 100);
    }
}

#[test]
fn endless_new_templates_cost_bounded_wakes_and_memory_and_a_more_severe_one_still_wakes() {
    let mut harness = Harness::new(json!({"wake_on": "new"}));
    (0..24 * 60).for_each(|minute| drop(harness.write_lines([format_distinct_line(minute)], minute * 60)));
    assert!((48..=90).contains(&harness.notices.len()), "{}", harness.notices.len());
    let notice = harness.write_lines(["FATAL out of memory"], 24 * HOUR - 59).unwrap();
    assert_eq!(notice.lines().nth(2), Some("> FATAL out of memory"));

    for start in (2000..8000).step_by(1500) {
        let rows = build_batch((start..start + 1500).map(format_distinct_line)).to_strict_rows();
        harness.state.learn_baseline(&rows, to_timestamp(24 * HOUR));
    }
    let known = &harness.state.novelty.as_ref().unwrap().known;
    assert!(known.rates.len() <= 4096 && known.wildcard_counts.len() <= 8192);
}

#[test]
fn templates_that_differ_in_one_word_stop_waking_once_they_form_a_wildcard() {
    let mut harness = Harness::new(json!({"wake_on": "new"}));
    for (second, user) in (0..).zip(["ann", "bob", "cy", "dora", "eli", "flo", "gus", "hal"]) {
        let notice = harness.write_lines([format!("ERROR invalid user {user} from 10.0.0.1")], second);
        assert_eq!(notice.is_some(), second < 6);
    }
}

#[test]
fn warnings_and_the_end_of_the_source_wake_with_the_held_counts() {
    let mut harness = Harness::with_baseline(&[TIMEOUT_LINE]);
    let mut batch = build_batch([TIMEOUT_LINE]);
    batch.warnings.push("Lines were lost.".into());
    harness.state.apply_scan(ScanOutput { batch, ..ScanOutput::default() }, to_timestamp(1));
    assert!(harness.deliver_notice().unwrap().ends_with("Lines were lost."));
    harness.write_lines([TIMEOUT_LINE; 3], 2);
    harness.state.close(EndReason::Exited(ProcessExit::Code { code: 1 }));
    assert!(harness.deliver_notice().unwrap().ends_with(" ×3\nThe command exited with code 1."));
}

#[tokio::test]
async fn what_was_learnt_is_saved_when_it_changes_and_a_backlog_is_no_jump_or_return() {
    let directory = tempfile::tempdir().unwrap();
    let store = Store::open(directory.path().join("state.sqlite"), |_| {}).unwrap();
    let (mut harness, mut tracker) = (Harness::with_baseline(&[TIMEOUT_LINE]), FileRowTracker::default());
    harness.write_at_rate(10, 0..30);
    harness.write_lines([DISK_LINE], 1800);
    assert_eq!(harness.save_state(&store, &mut tracker).await, 2);
    harness.apply_lines([TIMEOUT_LINE, "ERROR queue is stuck"], 1801);
    assert_eq!(harness.save_state(&store, &mut tracker).await, 1);

    let row = store.read(|db| repository::find_by_key(db, &"a".into())).await.unwrap().unwrap();
    harness.state = row.state.unwrap();
    assert!(harness.deliver_notice().unwrap().contains("> ERROR queue is stuck\n"));
    assert_eq!(harness.write_lines([TIMEOUT_LINE; 6000].into_iter().chain([DISK_LINE]), 630 * 60), None);
    harness.write_at_rate(10, 631..640);
    assert_eq!(harness.notices.len(), 2);
}

#[test]
fn an_edit_of_wake_on_keeps_what_was_shown_and_what_is_held() {
    let mut harness = Harness::new(json!({}));
    harness.write_lines([TIMEOUT_LINE], 1).unwrap();
    harness.state.replace_arguments(parse_arguments(json!({"wake_on": "new"})), false, to_timestamp(2));
    assert_eq!(harness.write_lines([TIMEOUT_LINE; 2], 3), None);
    harness.state.replace_arguments(parse_arguments(json!({})), false, to_timestamp(4));
    let notice = harness.write_lines([DISK_LINE], 5).unwrap();
    assert!(notice.contains("3 lines:\n> ERROR disk full") && notice.ends_with(" ×2"), "{notice}");
}

#[test]
fn by_default_only_a_template_that_was_not_shown_is_exempt_from_the_throttle_within_a_quota() {
    let mut harness = Harness::new(json!({"max_events": 0}));
    let mut is_exempt = |line: &str, second| {
        harness.apply_lines([line], second);
        (harness.state.has_new_template(), harness.deliver_notice().unwrap()).0
    };
    assert_eq!([TIMEOUT_LINE, "ERROR request 18 timed out"].map(|line| is_exempt(line, 0)), [true, false]);
    let exempt_count = (1..600).filter(|minute| is_exempt(&format_distinct_line(*minute), minute * 60)).count();
    assert!((39..=60).contains(&exempt_count), "{exempt_count}");
    assert!(is_exempt("FATAL out of memory", 600 * 60));
}

#[test]
fn min_count_wakes_once_for_each_burst_and_earlier_lines_join_the_notice() {
    let mut harness = Harness::new(json!({"min_count": 3, "within_s": 10}));
    let seconds = [0, 20, 40, 41, 42, 43, 51, 53, 54, 100, 101, 102];
    let woken =
        Vec::from_iter(seconds.into_iter().filter(|second| harness.write_lines([DISK_LINE], *second).is_some()));
    assert_eq!(woken, [42, 102]);
    let expected =
        "[watch app · job] 5 lines:\n> ERROR disk full on /data\n(5 times)\nmin_count was reached: 3 within 10 s.";
    assert_eq!(harness.notices[0], expected);
}

#[test]
fn min_count_without_a_window_wakes_at_every_nth_match_and_a_large_one_has_bounded_samples() {
    let mut harness = Harness::new(json!({"min_count": 3}));
    let woken = Vec::from_iter((1..8).filter(|hour| harness.write_lines([DISK_LINE], hour * HOUR).is_some()));
    assert_eq!(woken, [3, 6]);

    let mut harness = Harness::new(json!({"min_count": 1000, "within_s": 2000}));
    assert_eq!((1..2000).find(|second| harness.write_lines([DISK_LINE], *second).is_some()), Some(1000));
    assert!(harness.state.match_counter.samples.len() <= 129);
}

#[test]
fn with_wake_on_new_min_count_ignores_known_templates() {
    let mut harness = Harness::new(json!({"wake_on": "new", "min_count": 3, "within_s": 10}));
    harness.state.learn_baseline(&build_batch([TIMEOUT_LINE]).to_strict_rows(), to_timestamp(0));
    let woken =
        Vec::from_iter((1..8).filter(|second| harness.write_lines([TIMEOUT_LINE, DISK_LINE], *second).is_some()));
    assert_eq!(woken, [3]);
    assert!(harness.write_lines(["ERROR queue is stuck"; 3], 8).unwrap().contains(" ×3 new"));
}

const SERVICES: [&str; 8] = ["redis", "postgres", "kafka", "stripe", "vault", "consul", "mongo", "nats"];

#[test]
fn errors_that_differ_in_a_word_that_is_not_a_name_each_wake_up_to_a_limit() {
    let lines = SERVICES.map(|service| format!("ERROR cannot connect to {service}"));
    let mut harness = Harness::new(json!({"wake_on": "new"}));
    assert!((0..).zip(&lines).all(|(second, line)| harness.write_lines([line], second).is_some()));

    let mut harness = Harness::new(json!({"wake_on": "new"}));
    let notice = harness.write_lines(&lines, 1).unwrap();
    assert!(SERVICES.iter().all(|service| notice.contains(service)), "{notice}");

    let mut harness = Harness::with_baseline(&Vec::from_iter(lines[..7].iter().map(String::as_str)));
    assert!(harness.write_lines([&lines[7]], 1).is_some());
    for (second, letter) in (2..).zip('a'..='z') {
        harness.write_lines([format!("ERROR cannot connect to shard{letter}")], second);
    }
    assert_eq!(harness.notices.len(), 24 - 7);
}

#[test]
fn by_default_a_template_that_differs_from_shown_ones_in_one_word_is_exempt_from_the_throttle() {
    let lines = SERVICES.map(|service| format!("ERROR cannot connect to {service}"));
    let mut harness = Harness::new(json!({"max_events": 0}));
    harness.write_lines(&lines[..7], 1).unwrap();
    for (line, is_expected) in [(&lines[0], false), (&lines[7], true)] {
        harness.apply_lines([line], 2);
        assert_eq!(harness.state.has_new_template(), is_expected, "{line}");
    }
}

#[test]
fn the_baseline_of_an_edit_does_not_hide_a_template_that_awaits_a_notice() {
    let mut harness = Harness::new(json!({"wake_on": "new"}));
    let lines = Vec::from_iter((0..100).map(format_distinct_line));
    harness.apply_lines(&lines, 1);
    harness.state.learn_baseline(&build_batch(&lines).to_strict_rows(), to_timestamp(1));
    harness.deliver_notice();
    harness.advance_time(2);
    assert!(lines.iter().all(|line| harness.count_notices(line) == 1));
}

#[test]
fn new_templates_that_are_read_with_the_ready_match_and_do_not_fit_follow_in_later_notices() {
    for max_bytes in [256, 4096] {
        let mut harness = Harness { max_bytes, ..Harness::new(json!({"wake_on": "new", "ready": "listening"})) };
        let mut batch = build_batch((0..150).map(format_distinct_line));
        batch.push(&Line { role: LineRole::Until, ..Line::new("listening", 0..9) }, None, None);
        let scan = ScanOutput { batch, byte_count: 1, has_ready_match: true, ..ScanOutput::default() };
        harness.state.apply_scan(scan, to_timestamp(1));
        assert!(harness.deliver_notice().unwrap().contains("`ready` matched"));
        harness.advance_time(2);
        assert!((0..150).all(|index| harness.count_notices(&format_distinct_line(index)) > 0), "{max_bytes}");
        assert_eq!(harness.count_notices("> listening"), 1);
    }
}

#[test]
fn the_last_notice_shows_a_new_template_before_known_ones() {
    let known_lines = Vec::from_iter((0..150).map(format_distinct_line));
    let mut harness = Harness::with_baseline(&Vec::from_iter(known_lines.iter().map(String::as_str)));
    let new_line = "ERROR the replica of the orders database has stopped applying its write-ahead log";
    let batch = build_batch([new_line].into_iter().chain(known_lines.iter().map(String::as_str)));
    harness.state.apply_scan(ScanOutput { batch, has_until_match: true, ..ScanOutput::default() }, to_timestamp(1));
    assert!(harness.deliver_notice().unwrap().contains(new_line));
}

#[test]
fn the_removal_of_a_polled_line_is_held_by_min_count_and_by_wake_on_new() {
    const MESSAGE: &str = "1 line(s) are gone.";
    let apply_removal = |harness: &mut Harness| {
        let batch = Batch { match_count: 1, ..Batch::default() };
        let scan = ScanOutput { batch, removal_message: Some(MESSAGE.into()), ..ScanOutput::default() };
        harness.state.apply_scan(scan, to_timestamp(1));
        harness.deliver_notice()
    };
    assert!(apply_removal(&mut Harness::new(json!({}))).unwrap().ends_with(MESSAGE));

    let mut harness = Harness::new(json!({"min_count": 2}));
    assert_eq!([apply_removal(&mut harness), apply_removal(&mut harness)], [None, None]);
    assert!(harness.write_lines([DISK_LINE; 2], 2).unwrap().ends_with(MESSAGE));

    let mut harness = Harness::new(json!({"wake_on": "new"}));
    assert_eq!(apply_removal(&mut harness), None);
    harness.advance_time(24 * HOUR);
    assert_eq!((harness.notices.len(), harness.count_notices(MESSAGE)), (1, 1));
}

#[test]
fn a_random_id_without_a_digit_is_not_a_new_template() {
    let mut harness = Harness::with_baseline(&["ERROR charge ch_3Nq8xTbLw0 was declined"]);
    let mut random = fastrand::Rng::with_seed(1);
    for second in 1..200 {
        // An id in lower case cannot be told from a word.
        let letters: String = (0..11).map(|_| random.alphabetic()).chain(['X']).collect();
        assert_eq!(harness.write_lines([format!("ERROR charge ch_{letters} was declined")], second * 60), None);
    }
    assert!(harness.write_lines(["ERROR refund re_poleTanker was declined"], 200 * 60).is_some());
}
