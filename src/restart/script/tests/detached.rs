use std::fs;
use std::net::TcpListener;
use std::os::unix::fs::PermissionsExt;
use std::process::{Child, Command, Stdio};

use super::super::spec::{ERROR_LOG, OUTPUT_LOG, ScriptKind, WAKE_LOG};
use super::harness::{Harness, Interpreter};

fn create_harnesses(plan: &str) -> [Harness; 3] {
    [
        Harness::new(ScriptKind::DetachedSh, Interpreter::Sh, plan),
        Harness::new(ScriptKind::DetachedSh, Interpreter::BashAsSh, plan),
        Harness::new(ScriptKind::DetachedPowerShell, Interpreter::PowerShellWorker, plan),
    ]
}

/// Starts an old host, which runs until its standard input closes, and binds its port.
fn occupy_port(harness: &mut Harness) -> (Child, TcpListener) {
    let old_host = Command::new("cat").stdin(Stdio::piped()).spawn().unwrap();
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    harness.spec.old_pid = old_host.id();
    harness.spec.listen_address = Some(("127.0.0.1".to_owned(), listener.local_addr().unwrap().port()));
    (old_host, listener)
}

#[test]
fn the_launch_waits_for_the_old_host_and_then_for_its_port() {
    for mut harness in create_harnesses("u") {
        let (mut old_host, listener) = occupy_port(&mut harness);
        let mut script = harness.spawn_script();
        harness.wait_until_logged("Waiting for the old host");
        assert!(!harness.read_log(WAKE_LOG).contains("Waiting for port"));
        old_host.wait().unwrap();
        harness.wait_until_logged("Waiting for port");
        assert!(harness.read_launches().is_empty());
        drop(listener);
        assert!(script.wait().unwrap().success());
        assert_eq!(harness.read_launches().len(), 1);
        assert!(!harness.read_log(WAKE_LOG).contains("Timed out"));
    }
}

#[test]
fn waits_are_bounded_and_kill_no_process() {
    for mut harness in create_harnesses("u") {
        let (mut old_host, _listener) = occupy_port(&mut harness);
        harness.spec.retry_policy.timeout_seconds = 0;
        harness.run_script();
        harness.assert_logged("Timed out waiting for the old host");
        harness.assert_logged("Timed out waiting for port");
        assert_eq!(harness.read_launches().len(), 1);
        assert!(old_host.wait().unwrap().success());
    }
}

#[cfg(target_os = "linux")]
#[test]
fn an_old_host_that_is_a_zombie_counts_as_exited() {
    let mut harness = Harness::new(ScriptKind::DetachedSh, Interpreter::Sh, "u");
    let mut old_host = Command::new("true").spawn().unwrap();
    harness.spec.old_pid = old_host.id();
    harness.run_script();
    assert!(!harness.read_log(WAKE_LOG).contains("Timed out"));
    old_host.wait().unwrap();
}

#[test]
fn a_failed_boot_is_retried_and_its_output_appended_to_private_logs() {
    for harness in create_harnesses("fu") {
        fs::create_dir(&harness.spec.log_directory).unwrap();
        fs::write(harness.spec.log_directory.join(OUTPUT_LOG), "earlier\n").unwrap();
        let output = harness.run_script();
        assert!(output.status.success() && output.stdout.is_empty() && output.stderr.is_empty(), "{output:?}");
        assert_eq!(harness.read_log(OUTPUT_LOG), "earlier\noutput 0\noutput 1\n");
        assert_eq!(harness.read_log(ERROR_LOG), "error 0\nerror 1\n");
        for name in [OUTPUT_LOG, ERROR_LOG, WAKE_LOG] {
            assert_eq!(
                fs::metadata(harness.spec.log_directory.join(name)).unwrap().permissions().mode() & 0o777,
                0o600
            );
        }
    }
}

#[test]
fn a_host_that_never_starts_leaves_a_failure_record() {
    for harness in create_harnesses("fff") {
        assert_eq!(harness.run_script().status.code(), Some(1));
        assert_eq!(harness.read_launches().len(), 3);
        harness.assert_logged("The host exited with status 7 during startup.");
        harness.assert_logged("FAILED: the host did not start in 3 attempts.");
        harness.assert_logged(ERROR_LOG);
        harness.assert_logged(&harness.spec.argv[0]);
    }
}

#[test]
fn a_missing_program_leaves_a_failure_record() {
    for harness in create_harnesses("") {
        fs::remove_file(&harness.spec.argv[0]).unwrap();
        harness.run_script();
        harness.assert_logged("FAILED");
    }
}

#[test]
fn a_later_restart_at_the_same_path_is_not_treated_as_a_failed_boot() {
    for harness in create_harnesses("ru") {
        assert!(harness.run_script().status.success());
        assert_eq!(harness.read_launches().len(), 1);
    }
}

#[test]
fn neither_a_broken_log_nor_a_missing_directory_stops_the_launch() {
    for mut harness in create_harnesses("u") {
        fs::write(&harness.spec.log_directory, "not a directory").unwrap();
        harness.spec.cwd.push_str("/gone");
        assert!(harness.run_script().status.success());
        assert_eq!(harness.read_launches().len(), 1);
    }
}
