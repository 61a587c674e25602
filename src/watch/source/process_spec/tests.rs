//! Runs real programs under the wrapper and the preloaded library.

use std::io::{BufRead, BufReader, Read};
use std::os::fd::OwnedFd;
use std::os::unix::net::{UnixDatagram, UnixStream};
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Child, Command, Stdio};
use std::time::Duration;

use tempfile::{TempDir, tempdir};

use super::*;
use crate::watch::source::preload::install_library;

const READ_TIMEOUT: Duration = Duration::from_secs(60);
const BURST_SOURCE: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/__test__/fixtures/programs/burst.c");
/// As in `BURST_SOURCE`.
const BURST_LINE_COUNT: usize = 100_000;

/// Dropping it closes standard input, upon which the wrapper kills the process group.
struct WrappedCommand(Child);

impl WrappedCommand {
    fn spawn(directory: &Path, line: &str, stdout: impl Into<OwnedFd>) -> Self {
        let argv = build_bash_argv(line, false, install_library());
        let mut command = Command::new(&argv[0]);
        command.args(&argv[1..]).envs(get_local_env()).current_dir(directory).process_group(0);
        Self(command.stdin(Stdio::piped()).stdout(stdout.into()).stderr(Stdio::null()).spawn().unwrap())
    }
}

impl Drop for WrappedCommand {
    fn drop(&mut self) {
        self.0.wait().unwrap();
    }
}

/// Its output is a socket, as it is under the host.
fn spawn_wrapped(directory: &Path, line: &str) -> (WrappedCommand, BufReader<UnixStream>) {
    let (reader, writer) = UnixStream::pair().unwrap();
    reader.set_read_timeout(Some(READ_TIMEOUT)).unwrap();
    (WrappedCommand::spawn(directory, line, writer), BufReader::new(reader))
}

fn run_wrapped(directory: &Path, line: &str) -> String {
    let (_command, mut reader) = spawn_wrapped(directory, line);
    let mut output = String::new();
    reader.read_to_string(&mut output).expect(line);
    output
}

fn run_unwrapped(directory: &Path, line: &str) -> String {
    let output = Command::new("bash").args(["-c", line]).current_dir(directory).output().unwrap();
    assert!(output.status.success(), "{line}: {}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8(output.stdout).unwrap()
}

fn compile_burst(flags: &str) -> TempDir {
    let directory = tempdir().unwrap();
    run_unwrapped(directory.path(), &format!("cc -O1 -pthread {flags} '{BURST_SOURCE}' -o burst"));
    directory
}

fn format_numbers(count: usize) -> String {
    (1..=count).map(|number| format!("{number}\n")).collect()
}

/// Asserts that `line`, which never exits, prints `expected`.
fn assert_prints_while_running(directory: &Path, line: &str, expected: &str) {
    let (_command, reader) = spawn_wrapped(directory, line);
    let lines = reader.lines().take(expected.lines().count()).map(|result| result.expect(line));
    assert!(lines.eq(expected.lines()), "{line}");
}

#[test]
fn filters_deliver_a_single_line_and_the_end_of_a_burst() {
    let directory = tempdir().unwrap();
    let filters = "grep . | sed s/x/y/ | mawk '{ print }' | perl -pe 1 | tr x y | uniq | cut -c1-80";
    for count in [1, 30_000] {
        let line = format!("{{ seq {count}; sleep 600; }} | {filters}");
        assert_prints_while_running(directory.path(), &line, &format_numbers(count));
    }
}

#[test]
fn a_burst_is_delivered_when_the_program_then_blocks_or_computes() {
    let directory = compile_burst("");
    for arguments in ["block", "spin", "flockfile", "late_flockfile", "block > log & tail -Fn+1 log 2>/dev/null"] {
        assert_prints_while_running(
            directory.path(),
            &format!("./burst {arguments}"),
            &format_numbers(BURST_LINE_COUNT),
        );
    }
}

#[test]
fn a_burst_is_written_in_blocks_of_whole_lines() {
    let directory = compile_burst("");
    // Each write is one datagram.
    let (reader, writer) = UnixDatagram::pair().unwrap();
    reader.set_read_timeout(Some(READ_TIMEOUT)).unwrap();
    let _command = WrappedCommand::spawn(directory.path(), "./burst exit", writer);
    let (expected, mut output, mut write_count) = (format_numbers(BURST_LINE_COUNT), Vec::new(), 0);
    let mut buffer = vec![0; 1 << 16];
    while output.len() < expected.len() {
        let byte_count = reader.recv(&mut buffer).unwrap();
        output.extend(&buffer[..byte_count]);
        assert_eq!(output.last(), Some(&b'\n'));
        write_count += 1;
    }
    assert!(output == expected.as_bytes());
    assert!(write_count < BURST_LINE_COUNT / 2, "{write_count} writes");
}

#[test]
fn no_line_of_a_burst_is_lost_repeated_or_reordered() {
    let directory = compile_burst("");
    let numbers = format_numbers(BURST_LINE_COUNT);
    let modes = ["stderr", "fork", "system", "pause", "cancel", "setvbuf"].map(|mode| (mode, 0));
    for (mode, status) in modes.into_iter().chain([("abort", 134), ("segfault", 139)]) {
        // The shell reports a crash on its own stderr, and the cancelled thread prints empty lines.
        let line = format!("ulimit -c 0; exec 2>/dev/null; ./burst {mode} 2>&1; echo $?");
        assert!(run_wrapped(directory.path(), &line).trim_start() == format!("{numbers}{status}\n"), "{mode}");
    }
    assert_eq!(run_wrapped(directory.path(), "./burst ftell > log"), format!("{}\n", numbers.len()));
}

/// Returns what follows the numbers, which must be complete: any other output, and then the exit status.
fn run_burst(directory: &Path, arguments: &str) -> String {
    // A background job would inherit an ignored SIGINT, and `nohup` an ignored SIGHUP.
    let line = format!("ulimit -c 0 -s 1024; exec 2>/dev/null; env --default-signal ./burst {arguments} 2>&1; echo $?");
    let output = run_wrapped(directory, &line);
    output.strip_prefix(&format_numbers(BURST_LINE_COUNT)).expect(arguments).into()
}

#[test]
fn a_burst_is_delivered_when_the_process_ends_without_flushing() {
    let directory = compile_burst("");
    let exits = [("_exit", 3), ("_Exit", 3), ("quick_exit", 3), ("overflow", 139), ("disposition", 143)];
    for (mode, status) in exits {
        assert_eq!(run_burst(directory.path(), mode), format!("{status}\n"), "{mode}");
    }
    for signal in [libc::SIGHUP, libc::SIGINT, libc::SIGPIPE, libc::SIGALRM, libc::SIGTERM] {
        assert_eq!(run_burst(directory.path(), &format!("signal {signal}")), format!("{}\n", 128 + signal));
    }
}

#[test]
fn a_burst_is_written_before_later_output_that_bypasses_stdout() {
    let directory = compile_burst("");
    for mode in ["write", "writev", "dprintf", "posix_spawn", "popen", "vfork", "execv", "execlp"] {
        assert_eq!(run_burst(directory.path(), mode), "end\n0\n", "{mode}");
    }
    assert_eq!(run_burst(directory.path(), "warnx"), "burst: end 1.5\n0\n");
    assert!(run_burst(directory.path(), "assert").ends_with("failed.\n134\n"));
    let output = run_burst(compile_burst("-DUSE_ERR").path(), "err");
    assert!(output.starts_with("burst: end: ") && output.ends_with("\n3\n"), "{output}");
}

#[test]
fn mawk_is_prompt_unless_its_program_may_set_the_record_separator() {
    let directory = tempdir().unwrap();
    std::fs::write(directory.path().join("print.awk"), "# RS\n/a|RS/ { print }\n").unwrap();
    for arguments in ["'/a|RS/{print}'", r#"'$0 != "RS" { ORS = "\n"; print }'"#, "-f print.awk"] {
        assert_prints_while_running(directory.path(), &format!("{{ echo a; sleep 600; }} | mawk {arguments}"), "a");
    }
    std::fs::write(directory.path().join("set.awk"), r#"NR==1{RS=""} {print NF}"#).unwrap();
    for arguments in [
        "-f set.awk",
        "-fset.awk",
        "-f <(cat set.awk)",
        "-W exec set.awk",
        r#"'NR == 1 { x = 4 / 2; RS = ""; x = x / 2 } { print NF }'"#,
        r#"'NR == 1 { print /"/; RS = ""; print /"/ } { print NF }'"#,
        r##"'NR == 1 { x = "#"; sub(/\n/, "", RS) } { print NF }'"##,
    ] {
        let line = format!(r"printf 'head\na\nb\n\nc\n' | mawk {arguments}");
        assert_eq!(run_wrapped(directory.path(), &line), run_unwrapped(directory.path(), &line), "{line}");
    }
}

#[test]
fn sanitized_and_static_programs_print_only_their_own_output() {
    let line = "ASAN_OPTIONS=detect_leaks=0 ./burst exit | tail -n 1; echo ${PIPESTATUS[0]}";
    for flags in ["-fsanitize=address", "-fsanitize=address -static-libasan", "-static"] {
        assert_eq!(run_wrapped(compile_burst(flags).path(), line), format!("{BURST_LINE_COUNT}\n0\n"), "{flags}");
    }
}

#[test]
fn stdout_and_stderr_keep_their_order() {
    let directory = tempdir().unwrap();
    for line in [
        "for n in {1..200}; do echo $n >&$((n % 2 + 1)); done",
        r#"perl -e 'print { $_ % 2 ? STDERR : STDOUT } "$_\n" for 1..200'"#,
        "python3 -c 'import sys\nfor n in range(1, 201): print(n, file=sys.stderr if n % 2 else sys.stdout)'",
    ] {
        assert_eq!(run_wrapped(directory.path(), line), format_numbers(200), "{line}");
    }
}

#[test]
fn commands_compute_what_they_do_unwrapped() {
    let directory = tempdir().unwrap();
    for line in [
        r#"perl -e 'print "a\0b\n\n", "c" x 20000, "\0\n", "d" x 9000, "\n\0\ne\0f"' | mawk '{ print length, $0 }'"#,
        r#"printf 'head\na\nb\n\nc\n' | mawk 'NR == 1 { RS = "" } { print NF }'"#,
        "echo a > log; timeout 1 sed s/a/b/ log >> log; head log",
        r#"perl -Mstrict -we 'use v5.10; say -t STDIN || -t STDOUT || 0'; [ -t 1 ] || echo pipe; cat"#,
    ] {
        assert!(run_wrapped(directory.path(), line) == run_unwrapped(directory.path(), line), "{line}");
    }
}

#[test]
fn a_library_that_the_command_cannot_read_is_not_preloaded() {
    let argv = build_bash_argv("echo yes | grep y", false, Some("/nonexistent.so".into()));
    let mut command = Command::new(&argv[0]);
    command.args(&argv[1..]).process_group(0).stdin(Stdio::piped()).stdout(Stdio::piped());
    let mut command = WrappedCommand(command.spawn().unwrap());
    assert_eq!(std::io::read_to_string(command.0.stdout.take().unwrap()).unwrap(), "yes\n");
}
