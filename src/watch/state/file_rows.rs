//! Saves each file of a glob's checkpoint as its own row, and the known templates as another, so that a save writes
//! only those that changed.

use std::mem;

use super::repository;
use super::watch_state::{Phase, WatchState};
use crate::host::WatchId;
use crate::store::Save;
use crate::tail::Checkpoint;
use crate::watch::source::SourceCheckpoint;

#[derive(Default)]
pub(crate) struct FileRowTracker {
    /// The checkpoint whose files the store has, once the saves that were returned so far are committed.
    saved: Option<Checkpoint>,
    templates_revision: u64,
}

impl FileRowTracker {
    /// Removes those rows from `state`, a copy that is about to be saved. The result must be saved with it.
    pub(crate) fn extract_saves(&mut self, key: &WatchId, state: &mut WatchState) -> Vec<Save> {
        let mut saves = self.extract_files(key, state);
        saves.extend(self.extract_templates(key, state));
        saves
    }

    fn extract_templates(&mut self, key: &WatchId, state: &mut WatchState) -> Option<Save> {
        let (key, templates) = (key.clone(), mem::take(&mut state.novelty.as_mut()?.known));
        let has_changed = mem::replace(&mut self.templates_revision, templates.revision) != templates.revision;
        (has_changed && state.phase != Phase::Closed).then(|| {
            Save::replace(format!("watch {key} templates"), move |db| repository::save_templates(db, &key, templates))
        })
    }

    fn extract_files(&mut self, key: &WatchId, state: &mut WatchState) -> Vec<Save> {
        let checkpoint = match &mut state.checkpoint {
            Some(SourceCheckpoint::File(checkpoint)) if checkpoint.is_glob() && state.phase != Phase::Closed => {
                checkpoint.take_files()
            }
            _ => return Vec::new(),
        };
        let Some(previous) = self.saved.replace(checkpoint.clone()) else {
            let key = key.clone();
            return vec![Save::replace(format!("watch {key} files"), move |db| {
                repository::replace_files(db, &key, checkpoint.iter_records())
            })];
        };
        let create_save = |(id, record): (String, _)| {
            let key = key.clone();
            Save::replace(format!("watch {key} file {id}"), move |db| repository::save_file(db, &key, &id, record))
        };
        checkpoint.iter_changed_records(&previous).map(create_save).collect()
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeMap;

    use serde_json::json;

    use super::*;
    use crate::common::time::UnixMillis;
    use crate::store::Store;

    fn create_state(offsets: &BTreeMap<u64, u64>) -> WatchState {
        let format_file = |(inode, offset)| json!({"name": "a.log", "key": {"inode": inode, "born": null}, "position": {"offset": offset, "hash": 0}});
        let files = Vec::from_iter(offsets.iter().map(format_file));
        let checkpoint = serde_json::from_value(json!({"version": "1", "archive_mtime": 100, "files": files})).unwrap();
        WatchState { checkpoint: Some(SourceCheckpoint::File(checkpoint)), ..WatchState::default() }
    }

    #[tokio::test]
    async fn a_save_writes_only_the_changed_files_and_a_load_returns_all() {
        let directory = tempfile::tempdir().unwrap();
        let store = Store::open(directory.path().join("state.sqlite"), |_| {}).unwrap();
        let (mut tracker, mut rng) = (FileRowTracker::default(), fastrand::Rng::with_seed(1));
        let mut offsets = BTreeMap::from_iter((0..100).map(|inode| (inode, 0)));
        for round in 1..20 {
            let removed_inode = rng.choice(offsets.keys().copied().skip(1)).unwrap();
            offsets.remove(&removed_inode);
            offsets.extend([(0, round), (100 + round, 0)]);
            let mut state = create_state(&offsets);
            let mut saves = tracker.extract_saves(&"a".into(), &mut state);
            assert_eq!(saves.len(), if round == 1 { 1 } else { 3 });
            assert_eq!(state.checkpoint, create_state(&BTreeMap::new()).checkpoint);
            saves.push(Save::append(|db| repository::save(db, &"a".into(), &"s".into(), state, UnixMillis(0))));
            store.save(saves).await.unwrap();
            let row = store.read(|db| repository::find_by_key(db, &"a".into())).await.unwrap().unwrap();
            assert_eq!(row.state.unwrap().checkpoint, create_state(&offsets).checkpoint);
        }
        let delete_session = |db: &rusqlite::Connection| {
            db.execute("DELETE FROM sessions", [])?;
            db.query_row("SELECT count(*) FROM watch_files", [], |row| row.get::<_, i64>(0))
        };
        assert_eq!(store.write(delete_session).await.unwrap(), 0);
    }
}
