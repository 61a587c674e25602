//! Compares the `autoArm` config with a session's watches. An entry is identified by its JSON text. No I/O.

use std::collections::HashSet;

use serde_json::{Map, Value};

use crate::watch::config::Config;

/// The config's entries, with sorted keys and defaults applied.
pub(super) fn get_auto_arm_entries(config: &Config) -> Vec<String> {
    let normalize = |mut arguments: Map<String, Value>| {
        // No limit by default, because nothing would arm the watch again.
        arguments.entry("max_events").or_insert(0.into());
        arguments.sort_keys();
        Value::from(arguments).to_string()
    };
    config.auto_arm.iter().cloned().map(normalize).collect()
}

pub(super) fn parse_entry(entry: &str) -> Value {
    serde_json::from_str(entry).unwrap_or_default()
}

pub(super) fn get_entry_path(entry: &str) -> Option<String> {
    parse_entry(entry)["path"].as_str().filter(|path| !path.trim().is_empty()).map(Into::into)
}

/// Returns the `watches` whose entry is not in `entries`, and the entries that still have to be armed. Afterwards
/// `armed_entries` equals `entries`.
pub(super) fn diff_auto_arm<'a, W>(
    entries: &'a [String],
    mut watches: Vec<(String, W)>,
    armed_entries: &mut HashSet<String>,
) -> (Vec<(String, W)>, Vec<&'a String>) {
    armed_entries.extend(watches.extract_if(.., |(entry, _)| entries.contains(entry)).map(|(entry, _)| entry));
    armed_entries.retain(|entry| entries.contains(entry));
    (watches, entries.iter().filter(|entry| armed_entries.insert(entry.to_string())).collect())
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn only_new_entries_are_armed_and_only_removed_entries_are_obsolete() {
        let [running, killed, added, removed] = ["a", "b", "c", "d"].map(|path| json!({"path": path}).to_string());
        let entries = [running.clone(), killed.clone(), added.clone(), added.clone()];
        let mut armed_entries = HashSet::from([killed.clone(), removed.clone()]);
        let watches = vec![(running.clone(), 1), (removed.clone(), 2)];
        let diff = diff_auto_arm(&entries, watches, &mut armed_entries);
        assert_eq!(diff, (vec![(removed.clone(), 2)], vec![&added]));
        assert_eq!(armed_entries, entries.iter().cloned().collect());
    }
}
