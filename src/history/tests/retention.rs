use std::time::Duration;

use super::*;

fn measure_segments(harness: &Harness) -> u64 {
    let paths = harness.list_segments().into_iter().flat_map(|segment| [segment.get_index_path(), segment.path]);
    paths.filter_map(|path| path.metadata().ok()).map(|metadata| metadata.len()).sum()
}

#[test]
fn a_watch_over_its_size_loses_its_oldest_lines() {
    let harness = Harness::with_limits(HistoryLimits { max_watch_bytes: 40_000, ..HistoryLimits::default() });
    for index in 0..100 {
        harness.write(index, &generate_lines(index as u64, 30));
        harness.wait_until_idle();
    }
    harness.history.prune();
    assert!((25_000..=40_000).contains(&measure_segments(&harness)));
    let result = harness.read_all();
    let Dropped { line_count, last_time, reason } = result.dropped.unwrap();
    assert_eq!((reason, line_count + result.line_count, &result.gaps[..]), (DropReason::WatchSize, 3000, &[][..]));
    assert_eq!((result.matches[0].line.index, result.matches[0].line.time.0), (line_count, last_time.0 + 1));
}

#[test]
fn the_total_size_drops_the_oldest_watch_first() {
    let harness = Harness::new();
    harness.write(1, &generate_lines(1, 300));
    let file = std::fs::File::options().write(true).open(&harness.list_segments()[0].path).unwrap();
    file.set_modified(std::time::SystemTime::now() - Duration::from_hours(1)).unwrap();
    harness.history.open_writer(create_info("newer", "watch-2")).append(UnixMillis(2), None, generate_lines(2, 300));
    harness.history.flush();
    harness.history.set_limits(HistoryLimits { max_total_bytes: 15_000, ..harness.limits });
    harness.history.prune();
    let expected = Dropped { line_count: 300, last_time: UnixMillis(1), reason: DropReason::TotalSize };
    assert_eq!(harness.read_all(), SearchResult { dropped: Some(expected), ..SearchResult::default() });
    assert_eq!(harness.search_key("newer", &Query::default()).line_count, 300);
}

#[test]
fn expired_lines_are_counted_and_numbering_continues() {
    let harness = Harness::new();
    harness.write(1, "old\n");
    let file = std::fs::File::options().write(true).open(&harness.list_segments()[0].path).unwrap();
    file.set_modified(std::time::SystemTime::now() - 2 * harness.limits.max_age).unwrap();
    drop(file);
    harness.history.prune();
    harness.write(2, "new\n");
    let result = harness.read_all();
    assert_eq!(result.dropped, Some(Dropped { line_count: 1, last_time: UnixMillis(1), reason: DropReason::Age }));
    assert_eq!((get_texts(&result), result.matches[0].line.index, result.gaps.len()), (vec!["new"], 1, 0));
}

#[test]
fn a_watch_with_only_expired_files_is_removed() {
    let harness = Harness::new();
    harness.write(1, "old\n");
    harness.history.recorder.prune(UnixMillis::now() + 2 * harness.limits.max_age);
    assert!(!harness.get_directory().parent().unwrap().exists());
}

#[test]
fn a_limit_of_zero_records_nothing() {
    let harness = Harness::with_limits(HistoryLimits { max_total_bytes: 0, ..HistoryLimits::default() });
    harness.write(1, "line\n");
    harness.history.prune();
    assert!(!harness.history.recorder.root.exists());
}

#[test]
fn single_lines_are_compacted_once_the_watch_is_inactive() {
    let harness = Harness::new();
    (0..300).for_each(|index| harness.write(index * 1000, &format!("INFO health check {index} passed in 3 ms\n")));
    let (expected, byte_count) = (harness.read_all(), measure_segments(&harness));
    let get_modified_time = || harness.list_segments()[0].path.metadata().unwrap().modified().unwrap();
    let modified_time = get_modified_time();
    harness.history.recorder.prune(UnixMillis::now() + Duration::from_hours(1));
    harness.wait_until_idle();
    assert!(measure_segments(&harness) < byte_count / 10);
    assert_eq!((harness.read_all(), get_modified_time()), (expected, modified_time));
    harness.write(300_000, "last\n");
    assert_eq!(harness.read_all().matches[300].line.index, 300);
}
