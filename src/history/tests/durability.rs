use std::fs;

use super::*;
use crate::history::layout::WriteLock;

fn get_gaps(result: &SearchResult) -> Vec<(GapReason, u64)> {
    result.gaps.iter().map(|gap| (gap.reason, gap.line_count)).collect()
}

#[test]
fn writing_continues_after_a_frame_that_is_cut_at_any_byte() {
    let mut harness = Harness::new();
    harness.write(1, "first\n");
    let path = harness.list_segments().remove(0).path;
    let first_length = fs::read(&path).unwrap().len();
    harness.write(2, "second\n");
    let bytes = fs::read(&path).unwrap();
    for length in (0..bytes.len()).step_by(3) {
        fs::write(&path, &bytes[..length]).unwrap();
        let mut expected = Vec::from_iter((length >= first_length).then_some("first"));
        assert_eq!(get_texts(&harness.read_all()), expected);
        harness = harness.restart();
        harness.write(3, "third\n");
        expected.push("third");
        let result = harness.read_all();
        assert_eq!((get_texts(&result), get_gaps(&result)), (expected, vec![]));
    }
}

#[test]
fn a_changed_byte_loses_one_frame_and_is_reported() {
    let (harness, lines) = (Harness::new(), ["first", "second", "third"]);
    lines.iter().for_each(|line| harness.write(1, &format!("{line}\n")));
    let path = harness.list_segments().remove(0).path;
    let original = fs::read(&path).unwrap();
    for offset in 0..original.len() {
        let mut bytes = original.clone();
        bytes[offset] ^= 0x10;
        fs::write(&path, bytes).unwrap();
        let result = harness.read_all();
        assert_eq!(Vec::from_iter(result.gaps.iter().map(|gap| gap.reason)), [GapReason::Damaged], "{offset}");
        assert_eq!(lines.iter().filter(|line| get_texts(&result).contains(line)).count(), 2, "{offset}");
    }
}

#[test]
fn a_missing_segment_is_a_gap() {
    let harness = Harness::new();
    (0..3).for_each(|index| harness.write(index * 10 * 86_400_000, &format!("a{index}\nb{index}\n")));
    harness.wait_until_idle();
    fs::remove_file(&harness.list_segments()[1].path).unwrap();
    let result = harness.read_all();
    assert_eq!((get_texts(&result), get_gaps(&result)), (vec!["a0", "b0", "a2", "b2"], vec![(GapReason::Damaged, 2)]));
}

#[test]
fn a_deleted_directory_is_created_again() {
    let harness = Harness::new();
    harness.write(1, "old\n");
    fs::remove_dir_all(&harness.history.recorder.root).unwrap();
    assert_eq!(harness.history.list_watches(None).unwrap(), []);
    harness.write(2, "new\n");
    assert_eq!(get_texts(&harness.read_all()), ["new"]);
}

#[test]
fn a_failed_write_is_a_gap_before_and_after_writing_resumes() {
    let harness = Harness::new();
    harness.history.flush();
    let path = SegmentPath::new(&harness.get_directory(), 0).path;
    fs::create_dir(&path).unwrap();
    harness.write(1, "a\nb\n");
    harness.write(2, "c\n");
    fs::remove_dir(&path).unwrap();
    let (first_time, last_time) = (UnixMillis(1), UnixMillis(2));
    let expected = [Gap { reason: GapReason::WriteFailed, line_count: 3, first_time, last_time }];
    assert_eq!(harness.read_all().gaps, expected);

    harness.write(3, "d\n");
    let harness = harness.restart();
    let result = harness.read_all();
    assert_eq!((get_texts(&result), &result.gaps[..]), (vec!["d"], &expected[..]));
    assert_eq!(harness.search(&Query { start_time: Some(UnixMillis(3)), ..Query::default() }).gaps, []);
}

#[test]
fn a_full_queue_is_a_gap_and_does_not_block() {
    let harness = Harness::new();
    harness.history.flush();
    harness.history.recorder.set_max_queue_bytes(1);
    let lock = WriteLock::acquire(&harness.history.recorder.root).unwrap();
    ["a\n", "b\nc\n", "d\n"].into_iter().for_each(|text| harness.writer.append(UnixMillis(1), None, text.into()));
    drop(lock);
    harness.history.flush();
    harness.write(2, "e\n");
    let result = harness.read_all();
    assert_eq!(get_texts(&result), ["a", "e"]);
    assert!(result.gaps.iter().all(|gap| gap.reason == GapReason::Overflow));
    assert_eq!(result.gaps.iter().map(|gap| gap.line_count).sum::<u64>(), 3);
}

#[test]
fn a_backlog_is_compressed_to_fit_in_the_queue() {
    let harness = Harness::new();
    harness.history.flush();
    harness.history.recorder.set_max_queue_bytes(5 << 20);
    let lock = WriteLock::acquire(&harness.history.recorder.root).unwrap();
    let lines = Vec::from_iter((0..100).map(|index| format!("{index} {}", "x".repeat(100_000))));
    for line in &lines {
        harness.writer.append(UnixMillis(1), None, format!("{line}\n"));
        harness.writer.compress_backlog();
    }
    drop(lock);
    assert!(get_texts(&harness.read_all()) == lines);
}

#[test]
fn two_processes_append_to_one_watch() {
    let harness = Harness::new();
    std::thread::scope(|scope| {
        for name in ["a", "b"] {
            let history = History::new(harness.history.recorder.root.clone());
            scope.spawn(move || {
                let writer = history.open_writer(create_info("key", name));
                for index in 0..50 {
                    writer.append(UnixMillis(index), None, format!("{name} {index}\n"));
                    history.flush();
                }
            });
        }
    });
    assert!(harness.read_all().matches.iter().map(|found| found.line.index).eq(0..100));
    assert_eq!(harness.search(&create_pattern_query("^a")).match_count, 50);
}

#[cfg(unix)]
#[test]
fn only_the_owner_can_read_the_files() {
    use std::os::unix::fs::PermissionsExt;

    let harness = Harness::new();
    harness.write(1, "line\n");
    harness.optimize();
    let (directory, root) = (harness.get_directory(), &harness.history.recorder.root);
    let get_mode = |path: &std::path::Path| path.metadata().unwrap().permissions().mode() & 0o777;
    assert_eq!([&directory, directory.parent().unwrap(), root].map(get_mode), [0o700; 3]);
    assert_eq!(Vec::from_iter(directory.read_dir().unwrap().map(|file| get_mode(&file.unwrap().path()))), [0o600; 3]);
}
