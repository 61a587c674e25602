//! Executes a rendered script, with `host.py` as the host.

use std::collections::BTreeMap;
use std::os::unix::{fs::symlink, process::CommandExt};
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Output, Stdio};
use std::sync::LazyLock;
use std::time::{Duration, Instant};
use std::{env, fs, thread};

use tempfile::TempDir;

use super::super::spec::{RetryPolicy, ScriptKind, ScriptSpec, WAKE_LOG};
use super::super::{powershell, render_script};

/// Above every system's highest pid.
const UNUSED_PID: u32 = 99_999_999;

static PYTHON: LazyLock<String> = LazyLock::new(|| {
    let output = Command::new("python3").args(["-c", "import sys; print(sys.executable)"]).output();
    String::from_utf8(output.expect("these tests need python3").stdout).unwrap().trim_end().to_owned()
});

#[derive(Clone, Copy, Debug)]
pub(super) enum Interpreter {
    Sh,
    /// On macOS, /bin/sh is bash.
    BashAsSh,
    PowerShell,
    /// Starts the worker directly, which saves half of PowerShell's start-up time.
    PowerShellWorker,
}

fn find_in_path(program: &str) -> Option<PathBuf> {
    env::split_paths(&env::var_os("PATH")?).map(|directory| directory.join(program)).find(|path| path.is_file())
}

fn find_powershell() -> PathBuf {
    let found = env::var_os("DSH_WATCH_PWSH").map(PathBuf::from).or_else(|| find_in_path("pwsh"));
    found.expect("Install PowerShell (pwsh), or run `npm test`, which installs it.")
}

/// What the fake host recorded.
pub(super) struct Launch {
    pub(super) cwd: String,
    pub(super) pid: u32,
    pub(super) umask: u32,
    pub(super) extra_descriptors: u32,
    pub(super) arguments: Vec<String>,
    pub(super) env: BTreeMap<String, String>,
}

pub(super) struct Harness {
    pub(super) spec: ScriptSpec,
    pub(super) root: PathBuf,
    kind: ScriptKind,
    interpreter: Interpreter,
    _directory: TempDir,
}

impl Harness {
    /// `plan` is explained in `host.py`.
    pub(super) fn new(kind: ScriptKind, interpreter: Interpreter, plan: &str) -> Self {
        Self::with_directory_name("plain", kind, interpreter, plan)
    }

    /// The program, the script, the logs and the host's directory all have `name` in their path.
    pub(super) fn with_directory_name(name: &str, kind: ScriptKind, interpreter: Interpreter, plan: &str) -> Self {
        let directory = tempfile::tempdir().unwrap();
        let root = directory.path().canonicalize().unwrap();
        let home = root.join(name);
        fs::create_dir(&home).unwrap();
        symlink(&*PYTHON, home.join("program")).unwrap();
        fs::write(root.join("host.py"), include_str!("host.py")).unwrap();
        let script_path = home.join("wake").with_extension(kind.get_extension());
        let to_string = |path: &Path| path.to_str().unwrap().to_owned();
        let mut argv = vec![to_string(&home.join("program")), "-IS".to_owned()];
        argv.extend([
            to_string(&root.join("host.py")),
            to_string(&root.join("launch")),
            to_string(&script_path),
            plan.to_owned(),
        ]);
        let env = [
            ("HOME", root.to_str().unwrap()),
            // Without a locale, Python adds a variable of its own.
            ("LC_ALL", "C"),
            ("POWERSHELL_TELEMETRY_OPTOUT", "1"),
            ("POWERSHELL_UPDATECHECK", "Off"),
        ];
        let spec = ScriptSpec {
            argv,
            cwd: to_string(&home),
            env: env.into_iter().map(|(name, value)| (name.to_owned(), value.to_owned())).collect(),
            old_pid: UNUSED_PID,
            listen_address: None,
            boot: "0a1b2c3d".to_owned(),
            reason: "load the new plugin".to_owned(),
            log_directory: home.join("logs"),
            script_path,
            retry_policy: RetryPolicy { timeout_seconds: 60, max_attempts: 3, delay_seconds: 0 },
        };
        Self { spec, root, kind, interpreter, _directory: directory }
    }

    pub(super) fn spawn_script(&self) -> Child {
        let script = render_script(self.kind, &self.spec);
        fs::write(&self.spec.script_path, &script.text).unwrap();
        let mut command = Command::new(match self.interpreter {
            Interpreter::Sh => PathBuf::from(&script.argv[0]),
            Interpreter::BashAsSh => find_in_path("bash").expect("these tests need bash"),
            Interpreter::PowerShell | Interpreter::PowerShellWorker => find_powershell(),
        });
        command.args(&script.argv[1..]).env_clear().envs(&script.env).current_dir(&self.root);
        match self.interpreter {
            Interpreter::BashAsSh => command.arg0("sh"),
            Interpreter::PowerShellWorker => command.arg(powershell::WORKER),
            Interpreter::Sh | Interpreter::PowerShell => &mut command,
        };
        command.stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap()
    }

    /// Returns once the pipes close, so after PowerShell's worker too.
    pub(super) fn run_script(&self) -> Output {
        self.spawn_script().wait_with_output().unwrap()
    }

    pub(super) fn read_log(&self, name: &str) -> String {
        fs::read_to_string(self.spec.log_directory.join(name)).unwrap_or_default()
    }

    #[track_caller]
    pub(super) fn assert_logged(&self, text: &str) {
        let log = self.read_log(WAKE_LOG);
        assert!(log.contains(text), "{:?} did not log {text:?}:\n{log}", self.interpreter);
    }

    #[track_caller]
    pub(super) fn wait_until_logged(&self, text: &str) {
        let deadline = Instant::now() + Duration::from_secs(60);
        while !self.read_log(WAKE_LOG).contains(text) && Instant::now() < deadline {
            thread::sleep(Duration::from_millis(20));
        }
        self.assert_logged(text);
    }

    pub(super) fn read_launches(&self) -> Vec<Launch> {
        let records = (0..).map_while(|index| fs::read_to_string(self.root.join(format!("launch.{index}"))).ok());
        records.map(|record| parse_launch(&record)).collect()
    }
}

fn parse_launch(record: &str) -> Launch {
    let mut fields = record.split('\0');
    let cwd = fields.next().unwrap().to_owned();
    let [pid, umask, extra_descriptors, count] = [(); 4].map(|()| fields.next().unwrap().parse::<u32>().unwrap());
    let arguments = fields.by_ref().take(count as usize).map(str::to_owned).collect();
    let env = fields.map(|field| field.split_once('=').unwrap()).map(|(name, value)| (name.into(), value.into()));
    Launch { cwd, pid, umask, extra_descriptors, arguments, env: env.collect() }
}
