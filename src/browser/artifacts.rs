//! The screenshot directory. Only a file that contains this plugin's marker is replaced, served or pruned.

use std::fs::{self, File};
use std::io::{self, Read, Write};
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicI64, AtomicU32, Ordering};
use std::time::{Duration, SystemTime};

use super::config::Config;
use crate::common::diagnostics::LogError;
use crate::common::error::{UserError, bail};
use crate::common::fs::create_private_parent;
use crate::common::time::UnixMillis;

/// A PNG text chunk, with its length and checksum.
const MARKER: &[u8] = b"\0\0\0\x12tEXtSoftware\0dsh-watch\x91\x37\x7c\x8c";
/// The length of the PNG signature and the IHDR chunk.
const MARKER_OFFSET: usize = 33;
const RETENTION: Duration = Duration::from_hours(14 * 24);
const MAX_TOTAL_BYTES: u64 = 500_000_000;
const SAVES_PER_PRUNE: u32 = 200;
const MAX_NAME_BYTES: usize = 200;
/// The file name prefixes of an action's two screenshots.
pub(super) const APPROVAL_PREFIX: &str = "approval-";
pub(super) const AFTER_PREFIX: &str = "after-";
const TIMESTAMP_DIGITS: usize = 13;
const WINDOWS_DEVICES: [&str; 6] = ["CON", "PRN", "AUX", "NUL", "COM", "LPT"];

/// The name of a PNG file, without a directory.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) struct ArtifactName(String);

impl ArtifactName {
    /// Rejects reserved names, so that `browser_screenshot` cannot replace a screenshot that a user approved.
    pub(super) fn parse(name: &str) -> Result<Self, UserError> {
        let name = Self::parse_file_name(name)?;
        if name.is_reserved() {
            bail!("`name` is reserved for the screenshots of actions; choose another.");
        }
        Ok(name)
    }

    pub(super) fn parse_reserved(name: &str) -> Option<Self> {
        Self::parse_file_name(name).ok().filter(Self::is_reserved)
    }

    fn is_reserved(&self) -> bool {
        let name = self.0.to_lowercase();
        let suffix = name.trim_end_matches(".png").rsplit('-').next().unwrap_or_default();
        let has_timestamp = suffix.len() >= TIMESTAMP_DIGITS && suffix.parse::<u64>().is_ok();
        has_timestamp && [APPROVAL_PREFIX, AFTER_PREFIX].iter().any(|prefix| name.starts_with(prefix))
    }

    fn parse_file_name(name: &str) -> Result<Self, UserError> {
        let stem = name.split('.').next().unwrap_or_default().trim_end().trim_end_matches(|c: char| c.is_ascii_digit());
        let is_device = cfg!(windows) && WINDOWS_DEVICES.contains(&stem.to_uppercase().as_str());
        let is_special = |c: char| c.is_control() || r#"/\:*?"<>|"#.contains(c);
        if name.starts_with('.') || name.contains(is_special) || name.len() > MAX_NAME_BYTES || is_device {
            bail!("`name` must be a short, plain file name such as checkout, without a directory.");
        }
        Ok(Self(if name.to_lowercase().ends_with(".png") { name.into() } else { format!("{name}.png") }))
    }

    /// The timestamp is unique within the process.
    pub(super) fn with_timestamp(prefix: &str) -> Self {
        static NEXT_TIMESTAMP: AtomicI64 = AtomicI64::new(0);
        NEXT_TIMESTAMP.fetch_max(UnixMillis::now().0, Ordering::Relaxed);
        Self(format!("{prefix}-{}.png", NEXT_TIMESTAMP.fetch_add(1, Ordering::Relaxed)))
    }
}

#[derive(Clone)]
pub(super) struct Artifacts(PathBuf);

impl Artifacts {
    pub(super) fn new(config: &Config, home_directory: &Path) -> Self {
        Self(match &config.artifacts_dir {
            Some(path) => std::path::absolute(path).log_error("resolve artifactsDir").unwrap_or_else(|| path.clone()),
            None => home_directory.join("cua-preview").join("artifacts"),
        })
    }

    /// Returns the file's path and its size in bytes.
    pub(super) fn save(&self, name: &ArtifactName, png: &[u8]) -> Result<(PathBuf, usize), UserError> {
        static SAVE_COUNT: AtomicU32 = AtomicU32::new(0);
        let path = self.0.join(&name.0);
        let (header, rest) = png.split_at(MARKER_OFFSET.min(png.len()));
        let write = || {
            create_private_parent(&path)?;
            if has_marker(&path) {
                fs::remove_file(&path)?;
            }
            File::create_new(&path)?.write_all(&[header, MARKER, rest].concat())
        };
        match write() {
            Err(error) if error.kind() == io::ErrorKind::AlreadyExists => {
                bail!("{} exists and was not written by dsh-watch; choose another `name`.", path.display())
            }
            Err(error) => bail!("{} could not be written: {error}. Check `artifactsDir`.", path.display()),
            Ok(()) => {}
        }
        if SAVE_COUNT.fetch_add(1, Ordering::Relaxed).is_multiple_of(SAVES_PER_PRUNE) {
            self.prune(SystemTime::now() - RETENTION, MAX_TOTAL_BYTES);
        }
        Ok((path, png.len() + MARKER.len()))
    }

    pub(super) fn read(&self, name: &ArtifactName) -> Option<Vec<u8>> {
        fs::read(Some(self.0.join(&name.0)).filter(|path| has_marker(path))?).log_error("read a screenshot")
    }

    fn prune(&self, older_than: SystemTime, max_bytes: u64) {
        let entries = fs::read_dir(&self.0).log_error("list the screenshots").into_iter().flatten().flatten();
        let stat_file = |entry: fs::DirEntry| {
            let metadata = entry.metadata().log_error("stat a screenshot")?;
            Some((metadata.modified().ok()?, metadata.len(), entry.path()))
        };
        let mut files: Vec<_> = entries.filter(|entry| has_marker(&entry.path())).filter_map(stat_file).collect();
        files.sort_unstable_by(|a, b| b.cmp(a));
        let mut bytes = 0;
        for (modified, size, path) in files {
            bytes += size;
            if modified < older_than || bytes > max_bytes {
                fs::remove_file(path).log_error("remove an expired screenshot");
            }
        }
    }
}

fn has_marker(path: &Path) -> bool {
    let mut start = [0; MARKER_OFFSET + MARKER.len()];
    path.symlink_metadata().is_ok_and(|file| file.is_file())
        && File::open(path).and_then(|mut file| file.read_exact(&mut start)).is_ok()
        && start.ends_with(MARKER)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_cannot_escape_the_directory() {
        for name in ["../x", "/tmp/x", r"..\x", "C:x", "a/b", "..", "a\0b", &"x".repeat(300)] {
            assert!(ArtifactName::parse(name).is_err(), "{name}");
        }
        assert_eq!(["结账", "a.PNG"].map(|name| ArtifactName::parse(name).unwrap().0), ["结账.png", "a.PNG"]);
    }

    #[test]
    fn a_screenshot_cannot_use_a_reserved_name() {
        let ArtifactName(reserved) = ArtifactName::with_timestamp(&format!("{APPROVAL_PREFIX}click"));
        assert!(ArtifactName::parse(&reserved).is_err() && ArtifactName::parse_reserved(&reserved).is_some());
        assert!(
            ArtifactName::parse("after-login-2").is_ok() && ArtifactName::parse_reserved("after-login-2").is_none()
        );
        assert_eq!(ArtifactName::parse_reserved(&format!("after-/../{reserved}")), None);
    }

    #[test]
    fn pruning_removes_the_oldest_marked_files_and_no_others() {
        let directory = tempfile::tempdir().unwrap();
        let artifacts = Artifacts(directory.path().into());
        fs::write(directory.path().join("foreign.png"), [0; 500]).unwrap();
        assert!(artifacts.save(&ArtifactName::parse("foreign").unwrap(), &[1; 70]).is_err());
        let now = SystemTime::now();
        for (name, age) in [("new", 0), ("middle", 100), ("old", 200), ("new", 0)] {
            let (path, _) = artifacts.save(&ArtifactName::parse(name).unwrap(), &[1; 70]).unwrap();
            File::options().write(true).open(path).unwrap().set_modified(now - Duration::from_secs(age)).unwrap();
        }
        let get_existence =
            || ["foreign", "new", "middle", "old"].map(|name| directory.path().join(format!("{name}.png")).exists());
        artifacts.prune(now - Duration::from_secs(150), 1000);
        assert_eq!(get_existence(), [true, true, true, false]);
        artifacts.prune(SystemTime::UNIX_EPOCH, 150);
        assert_eq!(get_existence(), [true, true, false, false]);
    }
}
