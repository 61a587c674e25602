//! Edits and `until_count`, through the real reader and state, on a simulated clock.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use serde_json::{Value, json};

use super::{EditCall, EditEffect, describe_effect, describe_repeated_call, format_settings};
use crate::common::{error::UserError, time::UnixMillis};
use crate::watch::source::{ReadStatus, Source, SourceSink};
use crate::watch::state::{Phase, WatchState};
use crate::watch::{arguments::WatchArguments, config::Config, scan::SourceReader};
use crate::{tail::StreamId, wake::Urgency};

const DIRECTORY: &str = "/workspace";
const MAX_NOTICE_BYTES: usize = 1 << 16;

type WriteQueue = Arc<Mutex<VecDeque<String>>>;

struct QueueSource {
    writes: WriteQueue,
    stream: Option<StreamId>,
}

impl Source for QueueSource {
    fn read(&mut self, _now: Instant, sink: &mut dyn SourceSink) -> ReadStatus {
        if let Some(text) = self.writes.lock().pop_front() {
            sink.push(&mut self.stream, text.as_bytes());
        }
        ReadStatus::Idle(None)
    }

    fn get_status(&self) -> String {
        String::new()
    }
}

struct Harness {
    writes: WriteQueue,
    reader: SourceReader,
    state: WatchState,
    started_at: Instant,
    elapsed: Duration,
}

impl Harness {
    /// Watches a command, unless `call` has a `path`.
    fn new(mut call: Value) -> Self {
        if call.get("path").is_none() {
            call["command"] = "server".into();
        }
        let mut arguments = WatchArguments::from_call(call).unwrap();
        let options = arguments.compile_options().unwrap();
        arguments.resolve_paths(DIRECTORY).unwrap();
        let writes = WriteQueue::default();
        let source = Box::new(QueueSource { writes: writes.clone(), stream: None });
        let mut reader = SourceReader::new(source, options.filter.clone(), None);
        reader.enable_recording(&arguments);
        reader.set_until(&options, 0);
        let mut state = WatchState::new(arguments, options.label, &create_config(), UnixMillis(0));
        state.job = Some("watch-1".into());
        Self { writes, reader, state, started_at: Instant::now(), elapsed: Duration::ZERO }
    }

    fn get_time(&self) -> UnixMillis {
        UnixMillis(0) + self.elapsed
    }

    fn read_source(&mut self) {
        let (scan, _) = self.reader.read(self.started_at + self.elapsed, MAX_NOTICE_BYTES);
        self.state.until_match_count += scan.until_match_count;
        self.state.apply_scan(scan, self.get_time());
    }

    fn write_text(&mut self, text: &str) {
        self.writes.lock().push_back(text.into());
        self.read_source();
    }

    fn advance_time(&mut self, seconds: u64) {
        self.elapsed += Duration::from_secs(seconds);
        self.read_source();
        self.state.fire_timer(self.get_time(), "", Vec::new());
    }

    fn call_edit(&mut self, fields: Value, is_repeated: bool) -> Result<EditEffect, UserError> {
        let fields = serde_json::from_value(fields).unwrap();
        let edit = EditCall { fields, is_repeated, directory: DIRECTORY.into(), is_reviewed: false };
        let (edit, now) = (edit.compile_edit(&self.state)?, self.get_time());
        let effect = edit.apply_to_state(&mut self.state, &create_config(), now);
        edit.apply_to_reader(&mut self.reader, effect, self.started_at + self.elapsed);
        Ok(effect)
    }

    fn edit_fields(&mut self, fields: Value) -> EditEffect {
        self.call_edit(fields, false).unwrap()
    }

    fn get_settings(&self) -> Value {
        serde_json::from_str(&format_settings(&self.state.arguments)).unwrap()
    }

    fn take_notice(&mut self) -> String {
        self.state.take_notice(MAX_NOTICE_BYTES).unwrap_or_default()
    }

    fn take_lines(&mut self) -> Vec<String> {
        self.take_notice().lines().filter_map(|line| Some(line.strip_prefix("> ")?.into())).collect()
    }
}

fn create_config() -> Config {
    Config { max_notice_bytes: MAX_NOTICE_BYTES, ..Config::default() }
}

#[test]
fn each_numbered_line_is_tested_once_by_the_filter_that_is_current_when_it_ends() {
    type Predicate = fn(u32) -> bool;
    let filters: [(Value, Predicate); 4] = [
        (json!({"pattern": "", "exclude": "", "context": ""}), |_| true),
        (json!({"pattern": "[02468] end", "exclude": "", "context": 0}), |number| number % 2 == 0),
        (json!({"pattern": "^line", "exclude": "[05] end", "context": ""}), |number| number % 5 != 0),
        (json!({"pattern": "", "exclude": "1 end"}), |number| number % 10 != 1),
    ];
    for seed in 0..8 {
        let mut random = fastrand::Rng::with_seed(seed);
        let text: String = (0..400).map(|number| format!("line {number} end\n")).collect();
        let (mut watch, mut passes) = (Harness::new(json!({"max_events": 0})), filters[0].1);
        let (mut rest, mut next_number, mut expected, mut actual) = (text.as_str(), 0, Vec::new(), Vec::new());
        while !rest.is_empty() {
            let chunk;
            (chunk, rest) = rest.split_at(random.usize(1..80).min(rest.len()));
            watch.write_text(chunk);
            let numbers = next_number..next_number + chunk.matches('\n').count() as u32;
            next_number = numbers.end;
            expected.extend(numbers.filter(|number| passes(*number)).map(|number| format!("line {number} end")));
            if random.u8(..4) == 0 {
                let (fields, predicate) = &filters[random.usize(..filters.len())];
                watch.edit_fields(fields.clone());
                passes = *predicate;
            }
            if random.u8(..8) == 0 || rest.is_empty() {
                actual.extend(watch.take_lines());
            }
        }
        assert_eq!(actual, expected, "seed {seed}");
    }
}

#[test]
fn an_omitted_field_stays_and_an_empty_one_is_cleared_with_its_qualifier() {
    let mut watch = Harness::new(json!({
        "pattern": "a", "until": "b", "until_count": 2, "match": {"level": "error"}, "min_count": 3, "within_s": 9,
        "timeout_s": 60, "note": "why", "label": "web",
    }));
    watch.edit_fields(json!({"until": "", "match": {}, "min_count": 0, "timeout_s": 0, "note": null, "command": ""}));
    assert_eq!(watch.get_settings(), json!({"pattern": "a", "label": "web", "note": "why"}));
    assert_eq!(watch.state.deadline, None);
    watch.edit_fields(json!({"label": ""}));
    assert_eq!(watch.state.label, "server");
}

#[test]
fn a_repeated_call_replaces_the_settings_and_keeps_the_source_and_the_label() {
    let mut watch = Harness::new(json!({"ready": "up", "tty": true, "label": "web", "note": "why"}));
    watch.call_edit(json!({"command": "server", "workdir": ".", "until": "done", "label": ""}), true).unwrap();
    assert_eq!(watch.get_settings(), json!({"until": "done", "label": "web"}));
    assert_eq!((watch.state.arguments.tty, &watch.state.phase), (Some(true), &Phase::Buffering));
}

#[test]
fn an_invalid_edit_or_a_change_of_the_source_is_refused() {
    let mut watch = Harness::new(json!({"ready": "up"}));
    for (fields, expected) in [
        (json!({"command": "other"}), "`command` of a running watch cannot be changed; job_kill watch-1"),
        (json!({"path": "app.log"}), "`path` of"),
        (json!({"source": "browser"}), "`source` of"),
        (json!({"workdir": "other"}), "`workdir` of"),
        (json!({"tty": true}), "`tty` of"),
        (json!({"every_s": 1}), "`every_s` of"),
        (json!({"encoding": "gbk"}), "`encoding` of"),
        (json!({"sandbox_permissions": "danger-full-access"}), "`sandbox_permissions` of"),
        (json!({"pattern": "("}), "`pattern` cannot be used"),
        (json!({"patern": ""}), "`patern` is not a known field"),
        (json!({"until": "done"}), "`ready` cannot be used with `until`"),
    ] {
        let error = watch.call_edit(fields, false).err().unwrap().to_string();
        assert!(error.starts_with(expected), "{error}");
    }
    let mut watch = Harness::new(json!({"path": "app.log"}));
    assert!(watch.call_edit(json!({"from": "start"}), false).is_err());
    watch.edit_fields(json!({"path": "./app.log", "from": "end", "tty": false, "pattern": "a"}));
    assert_eq!(watch.state.label, "app.log");
}

#[test]
fn a_watch_stays_reviewed_only_if_the_reviewer_saw_its_source_and_every_edit() {
    for (was_reviewed, is_reviewed, is_repeated, expected) in
        [(true, true, false, true), (true, false, false, false), (false, true, false, false), (false, true, true, true)]
    {
        let mut state = Harness::new(json!({})).state;
        state.arguments.is_reviewed = was_reviewed;
        let call = EditCall { fields: Default::default(), is_repeated, directory: DIRECTORY.into(), is_reviewed };
        assert_eq!(call.compile_edit(&state).unwrap().arguments.is_reviewed, expected);
    }
}

#[test]
fn an_edit_revives_matching_after_until_and_after_the_timeout() {
    let mut watch = Harness::new(json!({"until": "built", "timeout_s": 60}));
    watch.write_text("built 1\n");
    assert_eq!(watch.take_lines(), ["built 1"]);
    watch.write_text("idle\n");
    assert!(watch.edit_fields(json!({"note": "deploy it"})).is_revived);
    watch.write_text("built 2\n");
    let notice = watch.take_notice();
    assert!(notice.contains("> built 2\n") && notice.contains("deploy it") && !notice.contains("idle"), "{notice}");

    watch.edit_fields(json!({}));
    watch.advance_time(60);
    assert!(watch.take_notice().contains("timeout_s has passed"));
    watch.edit_fields(json!({}));
    assert_eq!((watch.state.is_matching(), watch.state.deadline), (true, Some(UnixMillis(120_000))));
}

#[test]
fn lines_held_after_max_events_are_delivered_and_do_not_spend_the_new_budget() {
    let mut watch = Harness::new(json!({"pattern": "ERROR", "max_events": 1}));
    watch.write_text("ERROR 1\n");
    assert!(watch.take_notice().contains("max_events is spent"));
    watch.write_text("ERROR 2\n");
    watch.edit_fields(json!({"pattern": "FATAL"}));
    assert_eq!(watch.take_lines(), ["ERROR 2"]);
    watch.write_text("ERROR 3\nFATAL 4\n");
    assert_eq!(watch.take_lines(), ["FATAL 4"]);
    assert!(watch.state.is_event_budget_spent());
}

#[test]
fn limits_restart_only_if_the_edit_gives_them() {
    let mut watch = Harness::new(json!({"max_events": 3, "timeout_s": 60}));
    watch.write_text("a\n");
    watch.take_notice();
    watch.advance_time(10);
    watch.edit_fields(json!({"pattern": "b"}));
    assert_eq!((watch.state.remaining_events, watch.state.deadline), (Some(2), Some(UnixMillis(60_000))));
    watch.edit_fields(json!({"max_events": 3, "timeout_s": 60}));
    assert_eq!((watch.state.remaining_events, watch.state.deadline), (Some(3), Some(UnixMillis(70_000))));
}

#[test]
fn ready_is_awaited_again_only_if_it_changes_and_gives_way_to_until() {
    let mut watch = Harness::new(json!({"ready": "up"}));
    watch.write_text("up 1\n");
    assert!(watch.take_notice().contains("`ready` matched"));
    assert!(watch.edit_fields(json!({"pattern": "FATAL", "ready": "up"})).is_past_ready);
    watch.write_text("up 2\n");
    assert_eq!(watch.take_notice(), "");
    watch.edit_fields(json!({"ready": "reloaded"}));
    watch.write_text("reloaded\n");
    assert!(watch.take_notice().contains("`ready` matched"));
    watch.edit_fields(json!({"until": "done"}));
    watch.write_text("done\n");
    assert!(watch.take_notice().contains("`until` matched"));
}

#[test]
fn an_unfinished_line_is_tested_by_the_new_patterns_and_not_repeated() {
    for prompt in ["Password:", "\rPassword:"] {
        let mut watch = Harness::new(json!({"pattern": "ERROR"}));
        watch.write_text(prompt);
        watch.advance_time(5);
        watch.edit_fields(json!({"pattern": "Password"}));
        watch.advance_time(5);
        assert!(watch.take_notice().contains("> Password:"), "{prompt:?}");
        watch.edit_fields(json!({"pattern": "Pass"}));
        watch.advance_time(5);
        assert_eq!(watch.take_notice(), "", "{prompt:?}");
    }
    let mut watch = Harness::new(json!({"until": "Linking"}));
    watch.write_text("Linking...");
    watch.advance_time(5);
    assert!(watch.take_notice().contains("`until` matched"));
    watch.edit_fields(json!({"until": "done"}));
    watch.write_text(" done\n");
    assert_eq!(watch.take_lines(), ["Linking... done"]);
}

#[test]
fn until_count_counts_a_redrawn_or_unfinished_line_once() {
    let first_lines: [&[&str]; 5] = [
        &["ready\n"],
        &["ready", " to accept", " connections\n"],
        &["\rready 1%", "\rready 2%", "\rready 3%\n"],
        &["\rready", " to accept", " connections\n"],
        &["ready", " now\rready now", "\n"],
    ];
    let redrawn_rows: &[&str] = &["ready\nweb 1\n", "\x1b[2Aready\nweb 2\n", "\x1b[2Aready\nweb 3\n"];
    for writes in first_lines.into_iter().chain([redrawn_rows]) {
        for pattern in ["", "ERROR", "ready|web"] {
            let mut watch = Harness::new(json!({"until": "ready", "until_count": 2, "pattern": pattern}));
            for text in writes {
                watch.write_text(text);
                watch.advance_time(2);
            }
            assert_eq!((watch.state.until_match_count, watch.state.is_matching()), (1, true), "{writes:?} {pattern}");
            watch.write_text("ready\n");
            assert!(watch.take_notice().contains("`until` matched"), "{writes:?} {pattern}");
        }
    }
}

#[test]
fn an_early_until_match_wakes_only_if_it_matches_the_pattern() {
    let mut watch = Harness::new(json!({"ready": "ready", "until_count": 3, "pattern": "ERROR"}));
    watch.write_text("ready 1\n");
    assert_eq!(watch.state.get_urgency(), Some(Urgency::Passive));
    watch.write_text("ERROR not ready\n");
    assert!(watch.take_notice().ends_with("> ready 1\n> ERROR not ready"));
    watch.write_text("ready 3\n");
    assert!(watch.take_notice().contains("> ready 3\n`ready` matched"));
}

#[test]
fn an_edit_keeps_the_until_count_unless_it_changes_until() {
    for (fields, required_count) in
        [(json!({"note": "a"}), 1), (json!({"until": "read"}), 3), (json!({"until_count": 4}), 2)]
    {
        let mut watch = Harness::new(json!({"until": "ready", "until_count": 3}));
        watch.write_text("ready\nready\n");
        watch.edit_fields(fields);
        let is_final = |_: &u32| {
            watch.write_text("ready\n");
            !watch.state.is_matching()
        };
        assert_eq!((1..9).find(is_final), Some(required_count));
    }
}

#[test]
fn the_until_count_survives_a_timeout() {
    let mut watch = Harness::new(json!({"until": "ready", "until_count": 2, "timeout_s": 60}));
    watch.write_text("ready 1\n");
    watch.advance_time(60);
    assert!(watch.take_notice().contains("timeout_s has passed"));
    watch.edit_fields(json!({"timeout_s": 600}));
    watch.write_text("ready 2\n");
    assert!(watch.take_notice().contains("`until` matched"));
}

#[test]
fn raising_until_count_after_the_first_match_waits_for_the_second() {
    for field in ["until", "ready"] {
        let mut watch = Harness::new(json!({field: "accepting"}));
        watch.write_text("accepting 1\n");
        watch.take_notice();
        let effect = watch.edit_fields(json!({"until_count": 2}));
        assert!(describe_effect(effect, &watch.state.arguments).ends_with("has matched 1 time(s) so far"), "{field}");
        watch.write_text("accepting 2\n");
        assert!(watch.take_notice().contains(&format!("> accepting 2\n`{field}` matched")), "{field}");

        watch.edit_fields(json!({field: "migrated"}));
        watch.write_text("migrated\n");
        assert!(watch.take_notice().contains(&format!("> migrated\n`{field}` matched")), "{field}");
    }
}

#[test]
fn the_result_reports_that_until_count_is_met_and_the_next_match_fires() {
    for (until_count, fields) in [(3, json!({"until_count": 2})), (2, json!({"note": "a"}))] {
        let mut watch = Harness::new(json!({"until": "ready", "until_count": until_count}));
        watch.write_text("ready 1\nready 2\n");
        watch.take_notice();
        let description = describe_effect(watch.edit_fields(fields), &watch.state.arguments);
        assert!(description.contains("has already matched 2 time(s), and only a further match"), "{description}");
        watch.write_text("ready 3\n");
        assert!(watch.take_notice().contains("> ready 3\n`until` matched"));
    }
}

#[test]
fn a_redrawn_line_fires_until_again_after_an_edit() {
    let mut watch = Harness::new(json!({"until": "built"}));
    for text in ["\rbuilt main", "\rbuilt util"] {
        watch.write_text(text);
        watch.advance_time(5);
        assert!(watch.take_notice().contains("`until` matched"), "{text:?}");
        watch.edit_fields(json!({}));
    }
}

#[test]
fn match_replaces_the_default_pattern_of_ready_but_not_a_given_one() {
    for (call, expected) in
        [(json!({"ready": "up"}), vec!["level=warn"]), (json!({"ready": "up", "pattern": "x"}), vec![])]
    {
        let mut watch = Harness::new(call);
        watch.edit_fields(json!({"match": {"level": "warn"}}));
        watch.write_text("level=warn\n");
        assert_eq!(watch.take_lines(), expected);
    }
}

#[test]
fn a_repeated_call_returns_the_age_of_the_run_and_the_settings_that_it_replaced() {
    let [old, new] =
        [json!({"pattern": "FAIL"}), json!({"exit_only": true})].map(|call| Harness::new(call).state.arguments);
    let describe_call = |old| describe_repeated_call(old, &new, "watch-1", Duration::from_secs(40));
    assert!(describe_call(&old).contains("the run that started 40 s ago. For a new run, job_kill watch-1"));
    assert!(describe_call(&old).ends_with(r#"the earlier settings, {"pattern":"FAIL"}"#));
    assert!(!describe_call(&new).contains("replaced"));
}

#[test]
fn source_is_inferred_and_a_count_that_cannot_work_is_refused() {
    let validate_call = |call| WatchArguments::from_call(call).and_then(|call| call.compile_options().map(|_| call));
    for (call, expected) in [
        (json!({"command": "a", "path": " ", "until_count": 0, "min_count": 0, "within_s": 0, "edit": ""}), "command"),
        (json!({"source": "", "path": "a", "wake_on": "", "match": {}, "until_count": 1}), "file"),
        (json!({"job_id": "a"}), "job"),
    ] {
        assert_eq!(validate_call(call).unwrap().source.to_string(), expected);
    }
    for (call, expected) in [
        (json!({"pattern": "a"}), "`source` is missing; give `command`"),
        (json!({"command": "a", "path": "b"}), "`path` is for source \"file\""),
        (json!({"path": "a", "until_count": 2}), "`until_count` needs `until`"),
        (json!({"path": "a", "within_s": 60}), "`within_s` needs `min_count`"),
        (json!({"command": "a", "exit_only": true, "min_count": 2}), "`exit_only` cannot be used with"),
        (json!({"command": "a", "exit_only": true, "wake_on": "new"}), "`exit_only` cannot be used with"),
    ] {
        let error = validate_call(call).unwrap_err().to_string();
        assert!(error.starts_with(expected), "{error}");
    }
}
