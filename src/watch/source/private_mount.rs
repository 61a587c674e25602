//! Directories, such as `/tmp`, of which each command under bubblewrap has its own empty copy.

use std::fs;
use std::path::{Path, PathBuf};

use globset::Glob;

use crate::common::{diagnostics::LogError, error::UserError, task::run_blocking};
use crate::host::{Host, Processes, SandboxMode, SessionId};

const MAX_SYMLINKS: u32 = 40;

/// A path that a sandboxed command and the host resolve to different files.
pub(crate) struct PrivatePath {
    pub mount_point: PathBuf,
    real_path: PathBuf,
}

impl PrivatePath {
    /// `None` if a command that is confined to `mode` shares `path` with the host.
    pub(crate) async fn find(
        host: &Host,
        session: &SessionId,
        mode: Option<SandboxMode>,
        path: &str,
    ) -> Result<Option<Self>, UserError> {
        // The other platforms' sandboxes have no mounts, and confining a command on Windows changes ACLs.
        let Some(mode) = mode.filter(|mode| mode.is_confined() && cfg!(target_os = "linux")) else { return Ok(None) };
        let confined = host.confine_argv(session.clone(), vec!["true".into()], mode).await;
        // Without a usable sandbox, no command runs.
        let Some(confined) = confined.log_error("list the sandbox's mounts") else { return Ok(None) };
        let path = PathBuf::from(path);
        let real_path = run_blocking(move || Ok(resolve_real_path(&path))).await?;
        Ok(find_mount_point(&confined.argv, &real_path).map(|mount_point| Self { mount_point, real_path }))
    }

    pub(crate) fn is_mount_point(&self) -> bool {
        self.real_path == self.mount_point
    }

    /// Whether a running descendant of the host has a file at this path, or at a match of it, that the host does not
    /// have. Blocks.
    pub(crate) fn has_sandboxed_copy(&self) -> bool {
        let get_identity = |path: &Path| path.metadata().ok().map(|metadata| get_file_identity(&metadata));
        list_descendant_pids().any(|pid| {
            let root = PathBuf::from(format!("/proc/{pid}/root"));
            let is_copy = |path: &PathBuf| {
                let file = get_identity(&root.join(path));
                file.is_some() && file != get_identity(&Path::new("/").join(path))
            };
            expand_components(&root, &self.real_path).iter().any(is_copy)
        })
    }
}

/// The paths, relative to `root`, that `pattern` may name. Each component matches one level, even `**`.
fn expand_components(root: &Path, pattern: &Path) -> Vec<PathBuf> {
    pattern.iter().skip(1).fold(vec![PathBuf::new()], |directories, component| {
        let matcher = Glob::new(&component.to_string_lossy()).map(|glob| glob.compile_matcher());
        let list_matches = |directory: &PathBuf| {
            let names =
                fs::read_dir(root.join(directory)).into_iter().flatten().flatten().map(|entry| entry.file_name());
            let names =
                names.filter(|name| name == component || matcher.as_ref().is_ok_and(|glob| glob.is_match(name)));
            names.map(|name| directory.join(name)).collect::<Vec<_>>()
        };
        directories.iter().flat_map(list_matches).collect()
    })
}

#[cfg(unix)]
fn get_file_identity(metadata: &fs::Metadata) -> (u64, u64) {
    use std::os::unix::fs::MetadataExt;
    (metadata.dev(), metadata.ino())
}

#[cfg(not(unix))]
fn get_file_identity(metadata: &fs::Metadata) -> u64 {
    metadata.len()
}

/// The host and its descendants, on Linux.
pub(crate) fn list_descendant_pids() -> impl Iterator<Item = u32> {
    let processes = fs::read_dir("/proc").into_iter().flatten().flatten();
    let pids = processes.filter_map(|entry| entry.file_name().to_str()?.parse::<u32>().ok());
    pids.filter(|pid| iter_ancestor_pids(*pid).any(|pid| pid == std::process::id()))
}

/// `pid` and its ancestors, on Linux.
pub(crate) fn iter_ancestor_pids(pid: u32) -> impl Iterator<Item = u32> {
    std::iter::successors(Some(pid), |pid| read_parent_pid(*pid))
}

fn read_parent_pid(pid: u32) -> Option<u32> {
    let status = fs::read_to_string(format!("/proc/{pid}/status")).ok()?;
    status.lines().find_map(|line| line.strip_prefix("PPid:"))?.trim().parse().ok()
}

/// The last mount in bubblewrap's `argv` that contains `path`, unless that is a bind mount.
fn find_mount_point(argv: &[String], path: &Path) -> Option<PathBuf> {
    let mounts = argv.array_windows().filter_map(|[option, first, second]| match option.as_str() {
        "--tmpfs" | "--dev" => Some((first, true)),
        "--bind" | "--ro-bind" | "--dev-bind" => Some((second, false)),
        _ => None,
    });
    let (mount_point, is_private) = mounts.rev().find(|(mount_point, _)| path.starts_with(mount_point))?;
    is_private.then(|| mount_point.into())
}

/// Unlike `canonicalize`, it accepts a missing file and a dangling symlink.
pub(crate) fn resolve_real_path(path: &Path) -> PathBuf {
    resolve_symlinks(path, &mut { MAX_SYMLINKS })
}

fn resolve_symlinks(path: &Path, remaining_links: &mut u32) -> PathBuf {
    path.canonicalize().unwrap_or_else(|_| {
        let (Some(parent), Some(name)) = (path.parent(), path.file_name()) else { return path.into() };
        let parent = resolve_symlinks(parent, remaining_links);
        match path.read_link() {
            Ok(target) if *remaining_links > 0 => {
                *remaining_links -= 1;
                resolve_symlinks(&parent.join(target), remaining_links)
            }
            _ => parent.join(name),
        }
    })
}

#[cfg(all(test, unix))]
mod tests {
    use super::*;

    #[test]
    fn the_last_mount_that_contains_a_path_decides() {
        let argv = "bwrap --ro-bind / / --dev /dev --tmpfs /tmp --bind /tmp/work /tmp/work -- true";
        let argv: Vec<_> = argv.split(' ').map(String::from).collect();
        let paths = ["/tmp/a.log", "/tmp/work2/*.log", "/dev/shm/a", "/tmp/work/a.log", "/tmpfiles/a", "/var/tmp/a"];
        let expected = [Some("/tmp"), Some("/tmp"), Some("/dev"), None, None, None];
        assert_eq!(paths.map(|path| find_mount_point(&argv, path.as_ref())), expected.map(|path| path.map(Into::into)));
    }

    #[test]
    fn dangling_symlinks_are_resolved_and_a_cycle_terminates() {
        let directory = tempfile::tempdir().unwrap();
        let root = directory.path().canonicalize().unwrap();
        std::os::unix::fs::symlink("missing/logs", root.join("link")).unwrap();
        std::os::unix::fs::symlink("cycle/cycle", root.join("cycle")).unwrap();
        let resolve = |path| resolve_symlinks(&root.join(path), &mut { MAX_SYMLINKS });
        assert_eq!(resolve("link/a.log"), root.join("missing/logs/a.log"));
        assert!(resolve("cycle").starts_with(root.join("cycle")));
    }
}
