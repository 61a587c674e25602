use crate::tail::tests::harness::*;

#[test]
fn resuming_reads_the_new_bytes_and_completes_partial_lines() {
    let directory = TestDirectory::with_log("history\n");
    let mut harness = directory.follow_glob("**/*.log");
    directory.append(LOG, "received\nhal");
    assert_eq!(harness.read_lines(), ["received"]);
    assert_eq!(harness.create_checkpoint(), harness.create_checkpoint());
    harness.sink.is_partial_line_emitted = true;
    let json = harness.to_json();
    assert_eq!(serde_json::from_str::<Checkpoint>(&json).unwrap(), harness.create_checkpoint());
    directory.append(LOG, "f\n");
    directory.rotate_log();
    directory.append_nested("x/new.log", "new\n");
    let mut harness = directory.resume_glob("**/*.log", &json);
    assert_eq!(harness.read_lines(), ["half", "new"]);
    assert_eq!(harness.sink.replayed, ["hal"]);
}

#[test]
fn files_removed_while_down_are_reported_in_one_warning() {
    let directory = TestDirectory::with_log("history\n");
    directory.append_nested("x/b.log", "history\n");
    let json = directory.follow_glob("**/*.log").to_json();
    directory.remove(LOG);
    fs::remove_dir_all(directory.join("x")).unwrap();
    let (_, warnings) = directory.resume_glob("**/*.log", &json).read_with_warnings();
    assert!(matches!(&warnings[..], [only] if only.contains("app.log and 1 more")), "{warnings:?}");
}
