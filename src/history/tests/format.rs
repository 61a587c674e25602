//! Every release must read these files. Never change them.

use super::*;

const DIRECTORY: &str = "b29d8e22daf6e8de7abb3c62ab6ab18e/a4bdf4e564564cf8bbea0d63a05165e3";
const INFO: &str = r#"{"key":"key","session":"session","label":"build","subject":"make","job_ids":[["watch-1",5]]}"#;
const DROPPED: &str = r#"{"line_count":7,"last_time":900,"reason":"watch_size"}"#;
const SEGMENT: &str = "\
    ff44570107000000000000000300000000000000e803000000000000d00700000000000000000000330000001d000000d0b76cfd20000000\
    fed52b504638744d17000000f0080105612e6c6f6702e807000198f8ffffffffffffff010133000000af6d616b6520616c6c2c200a0009d0\
    0ae99499e8afaf0a646f6e650aff4457010a000000000000000400000000000000b80b000000000000a00f00000000000001000000000000\
    0000000000000000000000000000000000641b2b2a";

#[test]
fn version_1_is_readable() {
    let root = tempfile::tempdir().unwrap();
    let directory = root.path().join(DIRECTORY);
    std::fs::create_dir_all(&directory).unwrap();
    std::fs::write(directory.join("watch.json"), INFO).unwrap();
    std::fs::write(directory.join("dropped.json"), DROPPED).unwrap();
    std::fs::write(directory.join("0000000000000007.seg"), hex::decode(SEGMENT).unwrap()).unwrap();

    let history = History::new(root.path().into());
    let [watch] = history.list_watches(Some("session")).unwrap().try_into().unwrap();
    assert_eq!((&*watch.label, &*watch.subject), ("build", "make"));
    assert_eq!(watch.job_ids, [("watch-1".into(), UnixMillis(5))]);
    let result = history.search(&watch, &Query::default()).unwrap();
    let lines =
        result.matches.iter().map(|Match { line, .. }| (line.index, line.time.0, line.file.as_deref(), &*line.text));
    let expected = [
        (7, 2000, None, "make all, make all, make all, make all"),
        (8, 2000, None, "错误"),
        (9, 1000, Some("a.log"), "done"),
    ];
    assert_eq!(Vec::from_iter(lines), expected);
    let (first_time, last_time) = (UnixMillis(3000), UnixMillis(4000));
    assert_eq!(result.gaps, [Gap { reason: GapReason::Overflow, line_count: 4, first_time, last_time }]);
    let dropped = Dropped { line_count: 7, last_time: UnixMillis(900), reason: DropReason::WatchSize };
    assert_eq!(result.dropped, Some(dropped));
}
