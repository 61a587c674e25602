//! A followed file, or every file that a glob matches, as a [`Source`].

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, Instant};

use tokio::sync::Notify;

use super::checkpoint::SourceCheckpoint;
use super::private_mount::PrivatePath;
use super::traits::{ReadStatus, Source, SourceSink};
use crate::common::error::{UserError, bail};
use crate::store::is_store_file;
use crate::tail::{
    Checkpoint, FsWatcher, Progress, RecentFile, StartPosition, TailOptions, TailTarget, Tailer, is_glob,
};

/// Returns the source, and a suffix for its path in the tool result. Blocks on the file system. A `private_path` is
/// followed only if its writer appears to be outside the sandbox.
pub(crate) fn open_file_source(
    path: PathBuf,
    start: StartPosition,
    checkpoint: Option<Checkpoint>,
    private_path: Option<PrivatePath>,
    watcher: &FsWatcher,
    poll_interval: Duration,
    notify: Arc<Notify>,
) -> Result<(Box<dyn Source>, String), UserError> {
    let literal_prefix = find_literal_prefix(&path);
    let is_glob = checkpoint.as_ref().map_or_else(|| is_glob(&path, literal_prefix), Checkpoint::is_glob);
    let target = if is_glob { TailTarget::Glob { pattern: &path, literal_prefix } } else { TailTarget::Path(&path) };
    let options = TailOptions { target, start, checkpoint, exclusion: exclude_store_files, watcher, poll_interval };
    let tailer = Tailer::open(options, move || notify.notify_one()).map_err(|error| UserError(error.to_string()))?;
    let mut suffix = match tailer.count_matches() {
        count if is_glob => format!(" (a glob that has {count} file(s) now)"),
        0 if !path.is_file() => " (it does not exist yet, and will be read once it does)".to_owned(),
        _ => String::new(),
    };
    if let Some(private_path) = private_path {
        let (exists, directory) = (tailer.count_matches() > 0 || path.is_file(), private_path.mount_point.display());
        if !exists || private_path.has_sandboxed_copy() {
            bail!(
                "Each sandboxed command has its own {directory}, so no watch or other command can see what it writes to \
                 {}. Write the log in the workspace, or watch the command or its job. If a process outside the sandbox \
                 writes this file, call watch once it exists.",
                path.display()
            );
        }
        suffix += &format!(" (the host's; a sandboxed command has its own {directory}, which cannot be watched)");
    }
    let authorized_path = (!is_glob).then(|| path.canonicalize().unwrap_or_else(|_| path.clone()));
    Ok((Box::new(FileSource { tailer, path, authorized_path }), suffix))
}

/// The part of `path` that exists is literal, even if its names contain wildcard characters.
pub(crate) fn find_literal_prefix(path: &Path) -> &Path {
    path.ancestors().skip(1).find(|directory| directory.exists()).unwrap_or(Path::new(""))
}

/// Checks the name first, because `is_store_file` resolves the whole path.
fn exclude_store_files(path: &Path) -> Option<&'static str> {
    let has_store_name = path.file_name()?.to_str()?.to_ascii_lowercase().starts_with("state.sqlite");
    (has_store_name && is_store_file(path)).then_some("live dsh-watch database")
}

struct FileSource {
    tailer: Tailer,
    path: PathBuf,
    /// What `path` resolved to when it was last authorized. `None` for a glob, whose files are authorized one by one.
    authorized_path: Option<PathBuf>,
}

impl Source for FileSource {
    fn read(&mut self, now: Instant, sink: &mut dyn SourceSink) -> ReadStatus {
        if let Some(authorized_path) = &mut self.authorized_path
            && let Some(real_path) = self.path.canonicalize().ok().filter(|real_path| real_path != authorized_path)
        {
            authorized_path.clone_from(&real_path);
            return ReadStatus::NeedsAuthorization(real_path);
        }
        match self.tailer.read(now, sink) {
            Progress::More => ReadStatus::More,
            Progress::CaughtUp { next_poll_at } => ReadStatus::Idle(next_poll_at),
            Progress::NeedsAuthorization(real_path) => ReadStatus::NeedsAuthorization(real_path),
        }
    }

    fn get_status(&self) -> String {
        if self.authorized_path.is_none() {
            return format!("The glob has {} file(s).", self.tailer.count_matches());
        }
        match self.path.metadata().and_then(|metadata| metadata.modified()) {
            Ok(time) => format!("The file was last written {} s ago.", time.elapsed().unwrap_or_default().as_secs()),
            Err(_) => "The file does not exist.".into(),
        }
    }

    fn get_checkpoint(&self, sink: &dyn SourceSink) -> Option<SourceCheckpoint> {
        Some(SourceCheckpoint::File(self.tailer.create_checkpoint(|stream| sink.get_partial_line(stream))))
    }

    fn list_recent_files(&self, max_count: usize) -> Vec<RecentFile> {
        self.tailer.list_recent_files(max_count)
    }

    fn apply_authorization(&mut self, is_allowed: bool) -> bool {
        self.tailer.apply_authorization(is_allowed);
        // A glob continues without a denied file.
        is_allowed || self.authorized_path.is_none()
    }
}

#[cfg(all(test, unix))]
mod tests {
    use std::fs;

    use super::*;

    #[test]
    fn the_store_is_rejected_directly_and_through_symlinks() {
        let directory = tempfile::tempdir().unwrap();
        let resolve = |name| directory.path().join(name);
        fs::create_dir_all(resolve("dsh-watch/web")).unwrap();
        fs::write(resolve("dsh-watch/web/state.sqlite"), "").unwrap();
        std::os::unix::fs::symlink("dsh-watch/web/state.sqlite", resolve("app.log")).unwrap();
        std::os::unix::fs::symlink("dsh-watch/web", resolve("link")).unwrap();
        for path in ["dsh-watch/web/state.sqlite", "app.log", "link/state.sqlite"].map(resolve) {
            let result = open_file_source(
                path,
                StartPosition::End,
                None,
                None,
                &FsWatcher::new(),
                Duration::MAX,
                Arc::default(),
            );
            assert!(result.err().unwrap().to_string().contains("dsh-watch database"));
        }
    }
}
