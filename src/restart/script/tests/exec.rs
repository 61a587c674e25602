use std::fs;

use super::super::spec::{ScriptKind, WAKE_LOG};
use super::harness::{Harness, Interpreter};

const INTERPRETERS: [Interpreter; 2] = [Interpreter::Sh, Interpreter::BashAsSh];

#[test]
fn the_host_keeps_the_pid_umask_and_descriptors() {
    let direct = Harness::new(ScriptKind::Exec, Interpreter::Sh, "f");
    std::process::Command::new(&direct.spec.argv[0]).args(&direct.spec.argv[1..]).output().unwrap();
    let direct = &direct.read_launches()[0];
    for interpreter in INTERPRETERS {
        for directory in ["plain", "a=b"] {
            let harness = Harness::with_directory_name(directory, ScriptKind::Exec, interpreter, "u");
            let child = harness.spawn_script();
            let pid = child.id();
            let output = child.wait_with_output().unwrap();
            assert_eq!((&*output.stdout, &*output.stderr), (&b"output 0\n"[..], &b"error 0\n"[..]));
            let launch = &harness.read_launches()[0];
            assert_eq!(launch.pid, pid);
            assert_eq!((launch.umask, launch.extra_descriptors), (direct.umask, direct.extra_descriptors));
        }
    }
}

#[test]
fn each_restart_appends_one_timestamped_line() {
    let mut harness = Harness::new(ScriptKind::Exec, Interpreter::Sh, "uu");
    harness.spec.reason = "first\nsecond\0".to_owned();
    harness.run_script();
    harness.run_script();
    let log = harness.read_log(WAKE_LOG);
    assert_eq!(log.lines().count(), 2);
    for line in log.lines() {
        let shape = line.replace(|c: char| c.is_ascii_digit(), "0");
        assert!(shape.starts_with("0000-00-00T00:00:00Z "), "{line}");
        assert!(line.contains("[boot=0a1b2c3d]") && line.ends_with(r"Reason: first\nsecond\u{0}"), "{line}");
    }
}

#[test]
fn neither_a_broken_log_nor_a_missing_directory_stops_the_launch() {
    for interpreter in INTERPRETERS {
        let mut harness = Harness::new(ScriptKind::Exec, interpreter, "u");
        fs::write(&harness.spec.log_directory, "not a directory").unwrap();
        harness.spec.cwd.push_str("/gone");
        assert_eq!(harness.run_script().stderr, b"error 0\n");
    }
}
