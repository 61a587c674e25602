//! A dsh profile and its paths.

use std::path::PathBuf;

use serde::Deserialize;
use ts_rs::TS;

#[derive(Clone, Debug, Deserialize, TS)]
pub(crate) struct Profile {
    pub name: String,
    /// `$DSH_HOME`.
    pub home: PathBuf,
}

impl Profile {
    /// The host's directory for the profile's config and plugins.
    pub(crate) fn get_directory(&self) -> PathBuf {
        self.home.join("profiles").join(&self.name)
    }

    /// Outside [`Self::get_directory`], so that it outlives the plugin and the profile.
    pub(crate) fn get_state_directory(&self) -> PathBuf {
        self.home.join("dsh-watch").join(&self.name)
    }

    pub(crate) fn get_history_directory(&self) -> PathBuf {
        self.get_state_directory().join("history")
    }

    pub(crate) fn get_store_path(&self) -> PathBuf {
        self.get_state_directory().join("state.sqlite")
    }
}
