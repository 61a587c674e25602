//! Which hosts this release runs on.

use std::path::{Path, PathBuf};

use semver::Version;
use serde::Deserialize;
use serde_json::Value;
use ts_rs::TS;

/// `engines.dsh` in `package.json`.
pub(crate) const SUPPORTED_HOST_RANGE: &str = ">=0.2.1-rc.2 <0.2.3-0";
pub(crate) const PACKAGE_NAME: &str = "@dshworks/dsh-watch";
pub(crate) const ADDON_VERSION: &str = env!("CARGO_PKG_VERSION");

/// What the shim detects of the host. An old host reports neither its version nor its profile.
#[derive(Deserialize, TS)]
#[serde(rename_all = "camelCase")]
pub(crate) struct HostInfo {
    pub version: Option<String>,
    pub profile: Option<String>,
    pub profile_directory: Option<PathBuf>,
    /// The services and methods that the shim would use, and did not find.
    pub missing: Vec<String>,
}

#[derive(Debug, thiserror::Error)]
pub(crate) enum CompatibilityError {
    #[error("dsh-watch {ADDON_VERSION} needs dsh {SUPPORTED_HOST_RANGE}, and {} lacks {}.",
        version.as_ref().map_or("this dsh".into(), |version| format!("dsh {version}")), missing.join(", "))]
    MissingApi { version: Option<String>, missing: Vec<String> },
    #[error("dsh-watch {ADDON_VERSION} needs dsh {SUPPORTED_HOST_RANGE}, and this is dsh {version}.")]
    UnsupportedVersion { version: String, profile: String },
}

impl CompatibilityError {
    pub(crate) fn describe_fix(&self) -> String {
        match self {
            Self::MissingApi { .. } => "Install a dsh in that range, with its stock rows.".into(),
            Self::UnsupportedVersion { version, profile } => format!(
                "Install a dsh in that range, or try this one with `dsh plugin --profile {profile} allow-version \
                 {PACKAGE_NAME}@{ADDON_VERSION} --dsh-version {version} --accept-risk` and restart it."
            ),
        }
    }
}

impl HostInfo {
    pub(crate) fn check_compatibility(self) -> Result<(), CompatibilityError> {
        let Self { version, profile, profile_directory, missing } = self;
        if !missing.is_empty() {
            return Err(CompatibilityError::MissingApi { version, missing });
        }
        let (Some(version), Some(profile)) = (version, profile) else { return Ok(()) };
        let is_allowed = is_supported(&version) || profile_directory.is_some_and(|path| is_exempt(&path, &version));
        is_allowed.ok_or(CompatibilityError::UnsupportedVersion { version, profile })
    }
}

/// Prereleases are included, as in the host's own check. `VersionReq` would reject those of other releases.
fn is_supported(host: &str) -> bool {
    let (start, end) = SUPPORTED_HOST_RANGE.trim_start_matches(">=").split_once(" <").expect("a test parses it");
    let [start, end] = [start, end].map(|bound| Version::parse(bound).expect("a test parses it"));
    Version::parse(host).is_ok_and(|host| (start..end).contains(&host))
}

/// Whether the user has run the host's `allow-version` for this pair of versions.
fn is_exempt(profile_directory: &Path, host: &str) -> bool {
    let file = std::fs::read(profile_directory.join("compatibility.json")).unwrap_or_default();
    let exemptions: Value = serde_json::from_slice(&file).unwrap_or_default();
    exemptions[format!("{PACKAGE_NAME}@{ADDON_VERSION}")].as_array().is_some_and(|hosts| hosts.contains(&host.into()))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_range_includes_prereleases() {
        for host in ["0.2.1-rc.2", "0.2.1-rc.10", "0.2.1", "0.2.2-alpha.2", "0.2.2-rc.5", "0.2.2"] {
            assert!(is_supported(host), "{host}");
        }
        for host in ["0.2.1-rc.1", "0.2.0", "0.2.3-alpha.1", "0.2.3", "0.2.9", "0.3.0", "0.1.5-rc.1", "next"] {
            assert!(!is_supported(host), "{host}");
        }
    }

    #[test]
    fn an_untested_host_is_rejected_until_its_user_allows_that_version() {
        let directory = tempfile::tempdir().unwrap();
        let check_version = |version: &str| {
            let (version, profile_directory) = (Some(version.into()), Some(directory.path().into()));
            HostInfo { version, profile: Some("web".into()), profile_directory, missing: Vec::new() }
                .check_compatibility()
        };
        assert!(check_version("0.2.3-rc.1").unwrap_err().describe_fix().contains("--dsh-version 0.2.3-rc.1"));
        let exemption = format!(r#"{{"{PACKAGE_NAME}@{ADDON_VERSION}": ["0.2.3-rc.1"]}}"#);
        std::fs::write(directory.path().join("compatibility.json"), exemption).unwrap();
        assert_eq!(
            ["0.2.1", "0.2.3-rc.1", "0.2.3-rc.2"].map(|host| check_version(host).is_err()),
            [false, false, true]
        );
    }

    #[test]
    fn constants_match_package_json() {
        let package: serde_json::Value = serde_json::from_str(include_str!("../../package.json")).unwrap();
        assert_eq!(
            [&package["name"], &package["version"], &package["engines"]["dsh"]],
            [PACKAGE_NAME, ADDON_VERSION, SUPPORTED_HOST_RANGE]
        );
    }
}
