//! The output of a subcommand.

use serde_json::Value;

use crate::host::Profile;

pub(super) struct Report {
    pub text: String,
    /// Printed in place of `text` with `--json`.
    pub json: Value,
    pub is_success: bool,
}

pub(super) fn format_missing_profile(profile: &Profile) -> String {
    format!("There is no profile {} in {}.", profile.name, profile.home.display())
}
