//! The diagnostic log, which is off unless `DSH_WATCH_LOG` is set. It must never record a secret or users' content.

use std::fmt::Display;
use std::io::{self, Write};
use std::panic::Location;
use std::path::{Path, PathBuf};

use tracing::level_filters::{LevelFilter, ParseLevelFilterError};

use super::fs::open_private_file;

pub(crate) const LEVEL_VARIABLE: &str = "DSH_WATCH_LOG";
/// A larger log is rotated. One rotated file is retained.
const MAX_LOG_BYTES: u64 = 10 << 20;

/// Appends the events of this process at `level` or above to the file at `path`, each after `mask_secrets`.
pub(crate) fn start_log(
    level: &str,
    path: PathBuf,
    mask_secrets: fn(String) -> String,
) -> Result<(), ParseLevelFilterError> {
    let open_writer = move || EventWriter { path: path.clone(), mask_secrets };
    let subscriber = tracing_subscriber::fmt().with_max_level(level.parse::<LevelFilter>()?).with_writer(open_writer);
    subscriber.try_init().log_error("start the diagnostic log");
    tracing::info!(pid = std::process::id(), version = env!("CARGO_PKG_VERSION"), "log started");
    Ok(())
}

struct EventWriter {
    path: PathBuf,
    mask_secrets: fn(String) -> String,
}

impl Write for EventWriter {
    /// `event` is one whole formatted event. It is dropped if the log cannot be opened.
    fn write(&mut self, event: &[u8]) -> io::Result<usize> {
        if let Ok(mut file) = open_log(&self.path) {
            file.write_all((self.mask_secrets)(String::from_utf8_lossy(event).into()).as_bytes())?;
        }
        Ok(event.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

/// Opened for each event, because the processes of a profile share the file and any of them may rotate it.
fn open_log(path: &Path) -> io::Result<std::fs::File> {
    if path.metadata().is_ok_and(|metadata| metadata.len() > MAX_LOG_BYTES) {
        std::fs::rename(path, path.with_added_extension("1"))?;
    }
    open_private_file(path)
}

/// Discards an error after recording it in the diagnostic log.
pub(crate) trait LogError<T> {
    /// `operation` completes "failed to". The error's text must not contain a secret or users' content.
    fn log_error(self, operation: &'static str) -> Option<T>;
}

impl<T, E: Display> LogError<T> for Result<T, E> {
    #[track_caller]
    fn log_error(self, operation: &'static str) -> Option<T> {
        let location = Location::caller();
        self.inspect_err(|error| tracing::warn!(%location, %error, "failed to {operation}")).ok()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_log_over_the_size_limit_is_rotated() {
        let directory = tempfile::tempdir().unwrap();
        let path = directory.path().join("diagnostic.log");
        let get_size = |path: &Path| path.metadata().unwrap().len();
        std::fs::File::create(&path).unwrap().set_len(MAX_LOG_BYTES).unwrap();
        open_log(&path).unwrap().write_all(b"a").unwrap();
        open_log(&path).unwrap().write_all(b"bc").unwrap();
        assert_eq!([get_size(&path), get_size(&path.with_added_extension("1"))], [2, MAX_LOG_BYTES + 1]);
    }
}
