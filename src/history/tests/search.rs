use std::time::Duration;

use super::*;
use crate::history::search::groups::MAX_TEMPLATE_GROUPS;
use crate::history::segment::SegmentReader;
use crate::history::template_index::TemplateIndex;
use crate::text::template::TemplateId;

/// A line whose template differs for each `number`.
fn format_distinct_line(number: usize) -> String {
    let words = ["alpha", "bravo", "charlie", "delta", "echo", "foxtrot", "golf", "hotel", "india", "juliet"];
    [1000, 100, 10, 1].map(|unit| words[number / unit % 10]).join(" ") + "\n"
}

fn create_grouped_query() -> Query {
    Query { group_by: Some(GroupBy::Template), ..Query::default() }
}

#[test]
fn a_match_brings_its_record_by_default() {
    let trace = [
        "Traceback (most recent call last):",
        "  File \"app.py\", line 3, in <module>",
        "    run()",
        "ValueError: port [80] is in use",
    ];
    let harness = Harness::new();
    harness.write(1, &format!("starting\n{}\nexiting\n", trace.join("\n")).repeat(2));
    let template_query = Query { template: Some(TemplateId::from_line(trace[3])), ..Query::default() };
    for query in [create_pattern_query("ValueError"), template_query] {
        let get_record = |found: &Match| {
            Vec::from_iter(found.before.iter().chain([&found.line]).chain(&found.after).map(|line| line.text.clone()))
        };
        assert_eq!(Vec::from_iter(harness.search(&query).matches.iter().map(get_record)), [trace, trace]);
    }
}

#[test]
fn the_text_of_a_time_range_is_read_in_order() {
    let harness = Harness::new();
    harness.writer.append(UnixMillis(1), None, "early\n".into());
    [(2, "a\r\nb\n"), (3, "c\n"), (4, "late\n")].into_iter().for_each(|(time, text)| harness.write(time, text));
    let (watch, mut text) = (harness.history.list_watches(None).unwrap().remove(0), String::new());
    let (start_time, end_time) = (Some(UnixMillis(2)), Some(UnixMillis(4)));
    harness.history.read_text(&watch, start_time, end_time, &mut |block| text.push_str(block)).unwrap();
    assert_eq!(text, "a\nb\nc\n");
}

#[test]
fn a_page_ends_at_its_byte_limit() {
    let harness = Harness::new();
    harness.write(1, &generate_lines(1, 10));
    let result = harness.search(&Query { max_page_bytes: 70, ..Query::default() });
    assert_eq!((result.match_count, result.matches.len()), (10, 3));
}

#[test]
fn a_large_output_is_indexed_without_a_request() {
    let harness = Harness::new();
    harness.write(1, &"tick 1\nping 2\n".repeat(10_000));
    harness.wait_until_idle();
    let segment = &harness.list_segments()[0];
    let header = SegmentReader::open(&segment.path).unwrap().1.frames[0].header;
    let column = TemplateIndex::read(&segment.get_index_path()).get_column(&header).unwrap();
    assert_eq!(column.ids, ["tick 1", "ping 2"].map(TemplateId::from_line));
}

#[test]
fn an_index_with_two_byte_codes_or_with_damage_gives_the_same_groups() {
    let harness = Harness::new();
    harness.write(1, &(0..900).map(|number| format_distinct_line(number % 300)).collect::<String>());
    let expected = harness.search(&create_grouped_query());
    assert_eq!(expected.templates.len(), 300);
    harness.optimize();
    assert_eq!(harness.search(&create_grouped_query()), expected);

    let path = harness.list_segments()[0].get_index_path();
    let mut bytes = std::fs::read(&path).unwrap();
    bytes[100] ^= 1;
    std::fs::write(&path, bytes).unwrap();
    assert_eq!(harness.search(&create_grouped_query()), expected);
}

#[test]
fn endless_templates_bound_the_index_and_the_groups() {
    let harness = Harness::new();
    harness.write(1, &(0..MAX_TEMPLATE_GROUPS + 7).map(format_distinct_line).collect::<String>());
    harness.optimize();
    assert!(harness.list_segments()[0].get_index_path().metadata().unwrap().len() < 100);
    let result = harness.search(&create_grouped_query());
    assert_eq!((result.templates.len(), result.ungrouped_count), (MAX_TEMPLATE_GROUPS, 7));
}

#[test]
fn lines_at_the_step_limit_are_counted() {
    let harness = Harness::new();
    harness.write(1, &format!("aab\n{}c b\n", "a".repeat(60)));
    let result = harness.search(&create_pattern_query(r"^(a+)+\1b"));
    assert_eq!((get_texts(&result), result.step_limit_count), (vec!["aab"], 1));
}

#[test]
fn a_timeout_reports_what_is_unsearched() {
    let harness = Harness::new();
    harness.write(5, "error\n");
    let result = harness.search(&Query { timeout: Duration::ZERO, ..create_pattern_query("error") });
    assert_eq!((result.match_count, result.line_count, result.unsearched_from), (0, 1, Some(UnixMillis(5))));
}

#[test]
fn a_watch_keeps_its_job_ids_and_is_listed_only_in_its_session() {
    let harness = Harness::new().restart();
    harness.history.open_writer(WatchInfo { label: "tests".into(), ..create_info("key", "watch-2") });
    harness.history.open_writer(WatchInfo { session: "other".into(), ..create_info("key", "watch-3") });
    harness.history.flush();
    let reader = History::new(harness.history.recorder.root.clone());
    let [watch] = reader.list_watches(Some("session")).unwrap().try_into().unwrap();
    let job_ids = Vec::from_iter(watch.job_ids.iter().map(|(id, _)| id.as_str()));
    assert_eq!((watch.label.as_str(), job_ids), ("tests", vec!["watch-1", "watch-2"]));
    assert_eq!(reader.list_watches(None).unwrap().len(), 2);
    assert_eq!(reader.list_watches(Some("unknown")).unwrap(), []);
}
