//! Checkpoints that earlier releases stored. `golden-0.3.0/README.md` describes the scenarios.

use std::collections::BTreeMap;
use std::time::UNIX_EPOCH;

use serde_json::{Value, json};

use super::harness::*;
use crate::tail::handle::FileOpener;

const SCENARIOS: &str = include_str!("../../../__test__/fixtures/golden-0.3.0/checkpoints.json");

/// Keeps the bytes of each stream, because some scenarios are not UTF-8.
#[derive(Default)]
struct StreamRecorder {
    streams: Vec<RecordedStream>,
    indices: BTreeMap<StreamId, usize>,
    warnings: Vec<Warning>,
}

#[derive(Default)]
struct RecordedStream {
    prefix: String,
    head: Vec<u8>,
    bytes: Vec<u8>,
    replayed_length: usize,
}

impl Sink for StreamRecorder {
    fn open_stream(&mut self, stream: StreamId, head: &[u8], _: u64) {
        self.indices.insert(stream, self.streams.len());
        self.streams.push(RecordedStream { head: head.to_vec(), ..RecordedStream::default() });
    }

    fn set_stream_name(&mut self, stream: StreamId, name: &str) {
        self.streams[self.indices[&stream]].prefix = format!("{}: ", name.replace('\\', "/"));
    }

    fn push_bytes(&mut self, stream: StreamId, chunk: &[u8]) {
        self.streams[self.indices[&stream]].bytes.extend(chunk);
    }

    fn finish_replay(&mut self, stream: StreamId) {
        let stream = &mut self.streams[self.indices[&stream]];
        stream.replayed_length = stream.bytes.len();
    }

    fn close_stream(&mut self, _: StreamId) {}

    fn report_warning(&mut self, warning: Warning) {
        self.warnings.push(warning);
    }
}

impl StreamRecorder {
    /// The lines that a watch with `arguments` reports, stably sorted by file name.
    fn decode_lines(&mut self, arguments: &Value) -> Vec<String> {
        self.streams.sort_by_key(|stream| stream.prefix.trim_end_matches(": ").to_owned());
        let label = arguments["encoding"].as_str().unwrap_or("utf-8");
        let default_encoding = encoding_rs::Encoding::for_label(label.as_bytes()).unwrap();
        let mut lines = Vec::new();
        for stream in self.streams.iter().filter(|stream| stream.bytes.len() > stream.replayed_length) {
            let encoding =
                encoding_rs::Encoding::for_bom(&stream.head).map_or(default_encoding, |(encoding, _)| encoding);
            let text = encoding.decode(&stream.bytes).0;
            let matches = text.lines().filter(|line| line.contains(arguments["pattern"].as_str().unwrap_or("")));
            lines.extend(matches.map(|line| format!("{}{line}", stream.prefix)));
        }
        lines
    }
}

fn decode_content(source: &Value, filler: &Value) -> Vec<u8> {
    let filler_text = || filler["line"].as_str().unwrap().repeat(filler["count"].as_u64().unwrap() as usize);
    match source["text"].as_str() {
        Some(text) => text.replace(filler["placeholder"].as_str().unwrap(), &filler_text()).into_bytes(),
        None => hex::decode(source["hex"].as_str().unwrap()).unwrap(),
    }
}

fn append_bytes(directory: &TestDirectory, name: &str, bytes: &[u8]) {
    directory.append_nested(name, "");
    std::io::Write::write_all(&mut directory.open_writer(name), bytes).unwrap();
}

fn set_mtime(file: &File, nanos: &Value) {
    file.set_modified(UNIX_EPOCH + Duration::from_nanos(nanos.as_u64().unwrap())).unwrap();
}

fn replace_values(value: &mut Value, replacements: &[(Value, Value)]) {
    match value {
        _ if let Some((_, new)) = replacements.iter().find(|(old, _)| old == value) => *value = new.clone(),
        Value::Array(items) => items.iter_mut().for_each(|item| replace_values(item, replacements)),
        Value::Object(fields) => fields.values_mut().for_each(|field| replace_values(field, replacements)),
        _ => {}
    }
}

/// Creates the scenario's files as they are after the downtime, and returns its checkpoint.
fn create_scenario(directory: &TestDirectory, scenario: &Value, filler: &Value) -> Checkpoint {
    let log = fs::canonicalize(directory.0.path()).unwrap().join(LOG);
    let mut replacements = vec![(json!("/var/log/app/app.log"), json!(log))];
    for file in scenario["files"].as_array().unwrap() {
        let name = file["name"].as_str().unwrap();
        append_bytes(directory, name, &decode_content(file, filler));
        set_mtime(&directory.open_writer(name), &file["modified"]);
        let key = FileOpener(|_| None).open(&directory.join(name)).unwrap().unwrap().key;
        let created_at = key.created_at.map(|time| time.duration_since(UNIX_EPOCH).unwrap().as_nanos() as u64);
        replacements.push((file["identity"].clone(), json!({ "inode": key.inode, "born": created_at })));
    }
    #[cfg(unix)]
    set_mtime(&File::open(directory.0.path()).unwrap(), &scenario["directory_modified"]);
    for action in scenario["downtime_actions"].as_array().unwrap() {
        let name = action["name"].as_str().unwrap();
        match action["action"].as_str().unwrap() {
            "append" => append_bytes(directory, name, &decode_content(action, filler)),
            "rename" => directory.rename(name, action["to"].as_str().unwrap()),
            "copy" => directory.copy(name, action["to"].as_str().unwrap()),
            "truncate" => directory.overwrite(name, ""),
            other => panic!("unknown action {other}"),
        }
    }
    let mut checkpoint = scenario["checkpoint"].clone();
    replace_values(&mut checkpoint, &replacements);
    serde_json::from_value(checkpoint).unwrap()
}

#[test]
fn checkpoints_of_0_3_0_resume_with_no_line_lost_or_repeated() {
    let fixture: Value = serde_json::from_str(SCENARIOS).unwrap();
    for scenario in fixture["scenarios"].as_array().unwrap() {
        let (directory, name) = (TestDirectory::new(), &scenario["name"]);
        let checkpoint = create_scenario(&directory, scenario, &fixture["filler"]);
        let resume = |json: &str| match scenario["path"].as_str().unwrap() {
            pattern if checkpoint.is_glob() => directory.resume_glob(pattern, json),
            _ => directory.resume_path(json),
        };
        // The migrated checkpoint may be saved before the first read.
        let (mut harness, mut sink) = (resume(&serde_json::to_string(&checkpoint).unwrap()), StreamRecorder::default());
        loop {
            match harness.tailer.read(harness.now, &mut sink) {
                Progress::More => {}
                Progress::NeedsAuthorization(_) => harness.tailer.apply_authorization(true),
                Progress::CaughtUp { .. } => break,
            }
        }
        assert_eq!(json!(sink.decode_lines(&scenario["arguments"])), scenario["expected"]["lines"], "{name}");
        assert_eq!(sink.warnings.len(), scenario["expected"]["warnings"].as_array().unwrap().len(), "{name}");
        assert!(sink.warnings.iter().all(|warning| matches!(warning, Warning::LostDuringDowntime { .. })), "{name}");
        let next_checkpoint = harness.tailer.create_checkpoint(|_| Default::default());
        assert_eq!(resume(&serde_json::to_string(&next_checkpoint).unwrap()).read_lines(), NO_LINES, "{name}");
    }
}

#[test]
fn every_checkpoint_in_a_store_of_0_3_0_is_migrated() {
    let rows = include_str!("../../../__test__/fixtures/golden-0.3.0/store.sql");
    for (kind, is_glob) in [("file", false), ("glob", true)] {
        let starts: Vec<_> = rows.match_indices(&format!(r#""place":{{"{kind}""#)).map(|(index, _)| index).collect();
        assert!(!starts.is_empty());
        for start in starts {
            let json = rows[start..].trim_start_matches(r#""place":"#);
            let checkpoint: Checkpoint = serde_json::Deserializer::from_str(json).into_iter().next().unwrap().unwrap();
            assert_eq!(checkpoint.is_glob(), is_glob);
            assert_eq!(serde_json::from_value::<Checkpoint>(json!(checkpoint)).unwrap(), checkpoint);
        }
    }
}

/// Never edit this JSON: it represents the data in users' stores.
#[test]
fn version_1_is_read_and_written_unchanged() {
    let format_file = |fields: &str| {
        format!(r#"{{"name":"a.log","key":{{"inode":1,"born":200}},"position":{{"offset":3,"hash":4}}{fields}}}"#)
    };
    let roles = ["draining", "drained", "finished", "suspected_copy", "ignored"];
    let other_fields = ["", r#","head":"abÿ","bom":"a","partial_line":{"bytes":3,"shown":true},"removed":true"#];
    for fields in roles.map(|role| format!(r#","role":"{role}""#)).into_iter().chain(other_fields.map(str::to_owned)) {
        for path in ["", r#""path":{"log":"/a.log","directory_mtime":500,"min_mtime":null},"#] {
            let json = format!(r#"{{"version":"1",{path}"files":[{}]}}"#, format_file(&fields));
            assert_eq!(serde_json::to_string(&serde_json::from_str::<Checkpoint>(&json).unwrap()).unwrap(), json);
        }
    }
    assert!(serde_json::from_str::<Checkpoint>(r#"{"version":"2","files":[]}"#).is_err());
}

#[test]
fn every_field_of_a_glob_checkpoint_of_0_3_0_is_kept() {
    let legacy = r#"{"glob":{"files":[{"name":"a.log","file":{"inode":1,"born":200},"read":{"offset":3,"hash":4},"head":"abc","held":{"bytes":3,"shown":true},"standing":"maybe_copy"}]}}"#;
    let migrated = r#"{"version":"1","files":[{"name":"a.log","key":{"inode":1,"born":200},"position":{"offset":3,"hash":4},"head":"abc","bom":"abc","partial_line":{"bytes":3,"shown":true},"role":"suspected_copy"}]}"#;
    assert_eq!(serde_json::to_string(&serde_json::from_str::<Checkpoint>(legacy).unwrap()).unwrap(), migrated);
}

#[test]
fn a_closed_file_of_0_3_0_continues_from_its_position_when_it_returns_to_the_path() {
    let directory = TestDirectory::with_log("history\n");
    let current: Value = serde_json::from_str(&directory.follow_path(LOG).into_json()).unwrap();
    let legacy = json!({ "file": {
        "places": [],
        "bookmarks": [{ "file": current["files"][0]["key"], "read": current["files"][0]["position"] }],
        "history": { "log": current["path"]["log"], "folder_modified": null, "horizon": null, "files": [] },
    }});
    directory.append(LOG, "A\n");
    assert_eq!(directory.resume_path(&legacy.to_string()).read_lines(), ["A"]);
    directory.rename(LOG, "unrelated");
    assert_eq!(directory.resume_path(&legacy.to_string()).read_lines(), NO_LINES);
}
