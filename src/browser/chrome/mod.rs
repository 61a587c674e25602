//! The browser process. It exits when its pipe closes: when [`Chrome`] is dropped, or the host is killed.

mod locate;
mod pipes;
mod user_data_directory;

use std::path::{Path, PathBuf};
use std::process::{Child, Stdio};
use std::sync::Arc;
use std::time::{Duration, Instant};

use tokio::sync::watch;

pub(crate) use self::locate::find_executable;
use self::user_data_directory::UserDataDirectory;
use super::cdp::{Command, Connection, EmptyResponse, EventHandler, RequestPattern, TargetFilter};
use super::config::Config;
use crate::browser::error::log_page_error;
use crate::common::diagnostics::LogError;
use crate::common::error::{UserError, bail};
use crate::common::fs::open_private_file;
use crate::common::task::run_blocking;
use crate::text::{QUOTE_PREFIX, sanitize_line};

const START_TIMEOUT: Duration = Duration::from_mins(1);
const EXIT_TIMEOUT: Duration = Duration::from_secs(1);
const LOG_FILE_NAME: &str = "stderr.log";
const MAX_SHOWN_LOG_LINES: usize = 3;

/// These disable the browser's own network requests, its prompts, and the throttling of background tabs.
const SWITCHES: &[&str] = &[
    "--remote-debugging-pipe",
    "--no-startup-window",
    "--no-first-run",
    "--no-default-browser-check",
    "--no-pings",
    "--disable-background-networking",
    "--disable-breakpad",
    "--disable-client-side-phishing-detection",
    "--disable-component-extensions-with-background-pages",
    "--disable-component-update",
    "--disable-default-apps",
    "--disable-domain-reliability",
    "--disable-extensions",
    "--disable-quic",
    "--disable-search-engine-choice-screen",
    "--disable-sync",
    "--metrics-recording-only",
    "--password-store=basic",
    "--use-mock-keychain",
    "--mute-audio",
    "--hide-scrollbars",
    "--disable-smooth-scrolling",
    "--disable-back-forward-cache",
    "--disable-background-timer-throttling",
    "--disable-backgrounding-occluded-windows",
    "--disable-renderer-backgrounding",
    "--disable-features=AutofillServerCommunication,MediaRouter,NetworkTimeServiceQuerying,OptimizationHints,\
     PaintHolding,Prerender2,Translate,WebUIOmniboxAimPopup,WebUIOmniboxPopup",
];

pub(super) struct Chrome {
    pub connection: Connection,
    process: Option<ChromeProcess>,
}

struct ChromeProcess {
    child: Child,
    _directory: UserDataDirectory,
    /// Dropped last, so that its sender can wait for the exit and the directory's removal.
    _running: watch::Receiver<()>,
}

impl Chrome {
    pub(super) async fn launch(
        config: Arc<Config>,
        state_directory: PathBuf,
        running: watch::Receiver<()>,
        handler: impl EventHandler,
    ) -> Result<Self, UserError> {
        let (chrome, log_path, executable) = run_blocking(move || {
            let executable = find_executable(config.chrome_path.as_deref())?;
            let spawn = || {
                let directory = UserDataDirectory::create(&state_directory, &executable)?;
                let log_path = directory.path.join(LOG_FILE_NAME);
                let mut command = build_command(&executable, &config, &directory.path);
                command.stdin(Stdio::null()).stdout(Stdio::null()).stderr(open_private_file(&log_path)?);
                let (child, reader, writer) = pipes::spawn_with_pipes(command)?;
                tracing::debug!(pid = child.id(), "launched the browser");
                let connection = Connection::open(reader, writer, handler)?;
                let process = Some(ChromeProcess { child, _directory: directory, _running: running });
                Ok::<_, std::io::Error>((Self { connection, process }, log_path))
            };
            match spawn() {
                Ok((chrome, log_path)) => Ok((chrome, log_path, executable.display().to_string())),
                Err(error) => bail!("{} could not be started: {error}. Check `chromePath`.", executable.display()),
            }
        })
        .await?;
        // Browser-wide, because a popup's first request can precede any command to its tab.
        let patterns = &[RequestPattern { resource_type: "Document" }];
        chrome.connection.send(None, Command::EnableFetch { patterns });
        let attach = chrome.connection.request(None, Command::auto_attach(&[TargetFilter { r#type: "page" }]));
        let response = tokio::time::timeout(START_TIMEOUT, attach).await.log_error("start the browser");
        if let Some(EmptyResponse {}) = response.and_then(|result| log_page_error(result, "start the browser")) {
            return Ok(chrome);
        }
        let log = run_blocking(move || Ok(std::fs::read(log_path).log_error("read the browser's log"))).await?;
        let log = String::from_utf8_lossy_owned(log.unwrap_or_default());
        let quote_line = |line| format!("\n{QUOTE_PREFIX}{}", sanitize_line(line));
        let lines: String = log.lines().take(MAX_SHOWN_LOG_LINES).map(quote_line).collect();
        bail!("{executable} did not start. Ask the user to check that it runs, or to set `chromePath`.{lines}")
    }
}

impl Drop for Chrome {
    fn drop(&mut self) {
        self.connection.close();
        let Some(mut process) = self.process.take() else { return };
        let reap = move || {
            let deadline = Instant::now() + EXIT_TIMEOUT;
            while Instant::now() < deadline && matches!(process.child.try_wait(), Ok(None)) {
                std::thread::sleep(Duration::from_millis(10));
            }
            process.child.kill().and_then(|()| process.child.wait()).log_error("kill the browser");
            drop(process);
        };
        std::thread::Builder::new().spawn(reap).log_error("spawn the thread that reaps the browser");
    }
}

fn build_command(executable: &Path, config: &Config, user_data_directory: &Path) -> std::process::Command {
    let mut command = std::process::Command::new(executable);
    command.args(SWITCHES).arg(format!("--user-data-dir={}", user_data_directory.display()));
    // Chrome does not start its sandbox as root.
    command.args(config.headless.then_some("--headless")).args(is_root().then_some("--no-sandbox"));
    command.args(&config.chrome_args).env_remove("DEEPSEEK_API_KEY").env("CHROME_CONFIG_HOME", user_data_directory);
    if cfg!(target_os = "linux") {
        // Chrome creates a Unix socket in TMPDIR, and exits if the path is too long.
        command.env_remove("TMPDIR");
    }
    command
}

fn is_root() -> bool {
    #[cfg(unix)]
    // SAFETY: `geteuid` has no preconditions.
    return unsafe { libc::geteuid() } == 0;
    #[cfg(not(unix))]
    false
}
