//! The restart's files in `$DSH_HOME/tmp`. Only their owner can read them: they contain prompts and the login URL.

use std::fs;
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use crate::common::diagnostics::LogError;
use crate::common::fs::open_private_file;
use crate::common::time::UnixMillis;
use crate::host::Profile;

const MAX_LOG_BYTES: u64 = 1 << 20;

pub(super) fn get_directory(profile: &Profile) -> PathBuf {
    profile.home.join("tmp")
}

pub(super) fn get_decision_log_path(profile: &Profile) -> PathBuf {
    get_directory(profile).join("dsh-restart-decisions.log")
}

/// The name contains `boot`, because two profiles of one home may restart concurrently. The new host, which may be a
/// later version, must compute the same path.
pub(super) fn get_script_path(profile: &Profile, boot: &str, extension: &str) -> PathBuf {
    get_directory(profile).join(format!(".dsh-restart-wake.{boot}.generated.{extension}"))
}

pub(super) fn append_private_file(path: &Path, text: &str) -> io::Result<()> {
    open_private_file(path)?.write_all(text.as_bytes())
}

/// Rotates the log at [`MAX_LOG_BYTES`], and keeps one rotated file.
pub(super) fn log_decision(profile: &Profile, entry: &str) -> io::Result<()> {
    let path = get_decision_log_path(profile);
    if path.metadata().is_ok_and(|metadata| metadata.len() > MAX_LOG_BYTES) {
        fs::rename(&path, path.with_added_extension("1"))?;
    }
    append_private_file(&path, &format!("{entry}\n"))
}

/// Deletes the wake script of `boot`, which signals to a detached script that the host has started, and logs the boot.
pub(super) fn confirm_boot(profile: &Profile, boot: &str) {
    for path in
        ["sh", "ps1"].map(|extension| get_script_path(profile, boot, extension)).iter().filter(|path| path.exists())
    {
        fs::remove_file(path).log_error("delete the wake script");
    }
    let entry = format!("{} up boot={boot} pid={}", UnixMillis::now().to_iso_string(), std::process::id());
    log_decision(profile, &entry).log_error("write the decision log");
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_boot_deletes_only_its_own_scripts_under_the_names_of_version_0_3_0() {
        let home = tempfile::tempdir().unwrap();
        let profile = Profile { home: home.path().into(), name: "web".into() };
        let suffixes = ["0a1b2c3d.generated.sh", "0a1b2c3d.generated.ps1", "99999999.generated.sh"];
        let scripts = suffixes.map(|suffix| home.path().join(format!("tmp/.dsh-restart-wake.{suffix}")));
        scripts.iter().for_each(|path| append_private_file(path, "").unwrap());
        confirm_boot(&profile, "0a1b2c3d");
        assert_eq!(scripts.map(|path| path.exists()), [false, false, true]);
        assert!(fs::read_to_string(get_decision_log_path(&profile)).unwrap().contains(" up boot=0a1b2c3d pid="));
    }
}
