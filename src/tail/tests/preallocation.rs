//! Logs that are created at their full size and filled in place.

use super::harness::*;
use crate::tail::loss_tracker::LOSS_GRACE_PERIOD;
use crate::tail::padding_scan::{SCAN_INTERVAL, SCAN_SLICE_BYTES};
use crate::tail::read_step::PADDED_POLL_INTERVAL;

#[test]
fn each_line_is_read_once_up_to_the_last_byte_and_across_restarts() {
    for (target, padding_length) in
        TARGETS.into_iter().flat_map(|target| [0, 1, 3, 100_000].map(|length| (target, length)))
    {
        let (directory, lines) = (TestDirectory::new(), generate_lines("line", 400));
        directory.write_in_place(LOG, 0, b"history\n", 40_008 + padding_length);
        let mut harness = directory.follow_target(target);
        for (index, part) in lines.chunks(50).enumerate() {
            directory.write_in_place(LOG, 8 + 5000 * index as u64, join_lines(part).as_bytes(), 0);
            if index % 3 == 2 {
                harness = directory.resume_target(target, &harness.into_json());
            }
            assert_eq!(harness.read_through(LOSS_GRACE_PERIOD), part);
        }
        directory.write_in_place(LOG, 40_008, b"last\n", 50_000);
        assert_eq!(harness.read_lines(), ["last"]);
        File::options().write(true).open(directory.join(LOG)).unwrap().set_len(40_013).unwrap();
        assert_eq!(harness.read_through(LOSS_GRACE_PERIOD), NO_LINES);
    }
}

#[test]
fn a_padded_file_is_polled_because_a_mapped_write_causes_no_event() {
    let directory = TestDirectory::new();
    directory.write_in_place(LOG, 0, b"", 4096);
    let mut harness = directory.follow_glob("*.log");
    assert_eq!(harness.read_lines(), NO_LINES);
    assert_eq!(harness.next_poll_at, Some(harness.now + PADDED_POLL_INTERVAL));
    directory.write_in_place(LOG, 0, b"A\n", 0);
    harness.advance_time(PADDED_POLL_INTERVAL).read_to_end();
    assert_eq!(harness.sink.lines, ["A"]);
}

#[test]
fn the_last_nul_of_utf16_is_not_padding() {
    for file_size in [0, 4096] {
        let directory = TestDirectory::new();
        let mut harness = directory.follow_path(LOG);
        directory.write_in_place(LOG, 0, b"A\0\n\0", file_size);
        assert_eq!(harness.read_lines(), ["A\0"]);
        assert_eq!(Vec::from_iter(harness.sink.open.values()), [b"\0"]);
    }
}

#[test]
fn lines_after_a_run_of_nuls_are_read() {
    let file_size = 3 * SCAN_SLICE_BYTES;
    for (target, is_sparse, offset) in
        [(LOG, true, 100_000), ("*.log", false, 100_000), (LOG, false, SCAN_SLICE_BYTES + 100_000)]
    {
        let directory = TestDirectory::new();
        directory.write_in_place(LOG, 0, &vec![0; if is_sparse { 0 } else { file_size as usize }], file_size);
        directory.write_in_place(LOG, 0, b"start\n", 0);
        let mut harness = directory.follow_target(target);
        assert_eq!(harness.read_lines(), NO_LINES);
        wait_for_clock_tick();
        directory.write_in_place(LOG, 6, b"near\n", 0);
        directory.write_in_place(LOG, offset, b"ERROR far\n", 0);
        let mut lines = harness.read_lines();
        // Only the tailer's own deadlines drive the scan, which must end.
        for _ in 0..12 {
            harness.now = harness.next_poll_at.unwrap();
            harness.read_to_end();
        }
        assert!(harness.next_poll_at > Some(harness.now + SCAN_INTERVAL));
        lines.append(&mut harness.sink.lines);
        assert_eq!(Vec::from_iter(lines.iter().map(|line| line.trim_start_matches('\0'))), ["near", "ERROR far"]);
    }
}
