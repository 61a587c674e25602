//! Installs the library in `preload/` where every process of a command can load it.
//!
//! The plugin's own directory would not do: an upgrade deletes it, the sandbox hides it if it is under `/tmp`, a process
//! that changes its user cannot read it, and `LD_PRELOAD` cannot hold a path with a space.

use std::collections::BTreeSet;
use std::env::{home_dir, var_os};
use std::ffi::CString;
use std::fs::{self, DirBuilder, Permissions};
use std::io::{self, ErrorKind};
use std::os::unix::fs::{DirBuilderExt, MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};

use parking_lot::Mutex;
use uuid::Uuid;
use xxhash_rust::xxh3::xxh3_64;

use crate::common::diagnostics::LogError;
use crate::host::{Host, Processes, SandboxMode, SessionId};

const LIBRARY: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/libpreload.so"));
const MODE: u32 = 0o755;

/// The roots that the sandbox lets the commands of any session so far write to. A library under one could be replaced,
/// and then be loaded by a watch with wider permissions.
static WRITABLE_ROOTS: Mutex<BTreeSet<PathBuf>> = Mutex::new(BTreeSet::new());

/// A session's mode can change, so its roots count in every mode. Without a usable sandbox it has none.
pub(super) async fn record_writable_roots(host: &Host, session: &SessionId) {
    let confine = |mode| host.confine_argv(session.clone(), vec!["true".into()], mode);
    if let Some(read_only) = confine(SandboxMode::ReadOnly).await.log_error("query the read-only sandbox")
        && let Some(writable) = confine(SandboxMode::WorkspaceWrite).await.log_error("query the writable sandbox")
    {
        WRITABLE_ROOTS.lock().extend(find_added_paths(&read_only.argv, writable.argv));
    }
}

/// The absolute paths that occur more often in `argv` than in `base_argv`.
fn find_added_paths(base_argv: &[String], mut argv: Vec<String>) -> impl Iterator<Item = PathBuf> {
    for base_argument in base_argv {
        if let Some(index) = argv.iter().position(|argument| argument == base_argument) {
            argv.remove(index);
        }
    }
    argv.into_iter().map(PathBuf::from).filter(|path| path.is_absolute())
}

/// Returns the library's path. Call it before each run, because a cleaner of temporary files may have deleted it.
pub(super) fn install_library() -> Option<String> {
    let mut roots = WRITABLE_ROOTS.lock().clone();
    let temp_directories = ["TMPDIR", "TMP", "TEMP"].into_iter().filter_map(var_os).map(PathBuf::from);
    roots.extend(temp_directories.chain(["/tmp".into()]));
    let parents = [Some(PathBuf::from("/var/tmp")), home_dir().map(|home| home.join(".cache"))];
    install_outside(parents.into_iter().flatten(), &roots)
}

fn install_outside(parents: impl IntoIterator<Item = PathBuf>, writable_roots: &BTreeSet<PathBuf>) -> Option<String> {
    let roots: Vec<_> = writable_roots.iter().filter_map(|root| root.canonicalize().ok()).collect();
    // Each ancestor is resolved, because a symlink under a root could be replaced too.
    let is_writable = |parent: &Path| {
        let directory = get_directory(parent);
        let mut ancestors = directory.ancestors().filter_map(|ancestor| ancestor.canonicalize().ok());
        ancestors.any(|ancestor| roots.iter().any(|root| ancestor.starts_with(root)))
    };
    let mut parents = parents.into_iter().filter(|parent| !is_writable(parent));
    parents.find_map(|parent| install_under(&parent).log_error("install the preload library"))
}

fn get_user_id() -> u32 {
    // SAFETY: `geteuid` has no preconditions.
    unsafe { libc::geteuid() }
}

fn get_directory(parent: &Path) -> PathBuf {
    parent.join(format!("dsh-watch-preload-{}", get_user_id()))
}

fn install_under(parent: &Path) -> io::Result<String> {
    let directory = get_directory(parent);
    let path = directory.join(format!("{:016x}.so", xxh3_64(LIBRARY)));
    let Some(path) = path.to_str().filter(|path| !path.contains([' ', ':', '$'])) else {
        return Err(io::Error::new(ErrorKind::InvalidFilename, "LD_PRELOAD cannot hold its path"));
    };
    DirBuilder::new().recursive(true).mode(0o700).create(&directory)?;
    let metadata = directory.symlink_metadata()?;
    if !metadata.is_dir() || metadata.uid() != get_user_id() || metadata.mode() & 0o022 != 0 {
        return Err(io::Error::new(ErrorKind::PermissionDenied, "another user could write to its directory"));
    }
    if !fs::read(path).is_ok_and(|content| content == LIBRARY) {
        fs::set_permissions(&directory, Permissions::from_mode(MODE))?;
        // Running processes have mapped the old file, so it is replaced and not rewritten.
        let temp_path = directory.join(Uuid::new_v4().to_string());
        fs::write(&temp_path, LIBRARY)
            .and_then(|()| fs::set_permissions(&temp_path, Permissions::from_mode(MODE)))
            .and_then(|()| fs::rename(&temp_path, path))
            .inspect_err(|_| _ = fs::remove_file(&temp_path).log_error("remove a partial preload library"))?;
    }
    // SAFETY: the string ends in NUL. `X_OK` fails on a `noexec` mount, from which no library can be loaded.
    match unsafe { libc::access(CString::new(path)?.as_ptr(), libc::X_OK) } {
        0 => Ok(path.into()),
        _ => Err(io::Error::last_os_error()),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_missing_or_modified_library_is_installed_again_for_all_users() {
        let parent = tempfile::tempdir().unwrap();
        let path = PathBuf::from(install_under(parent.path()).unwrap());
        let directory = path.parent().unwrap();
        let corruptions: [&dyn Fn() -> io::Result<()>; 2] =
            [&|| fs::write(&path, "x"), &|| fs::remove_dir_all(directory)];
        for corruption in corruptions {
            corruption().unwrap();
            assert_eq!(Path::new(&install_under(parent.path()).unwrap()), path);
            assert!(fs::read(&path).unwrap() == LIBRARY);
            assert_eq!([&path, directory].map(|path| path.metadata().unwrap().mode() & 0o777), [MODE; 2]);
            assert_eq!(directory.read_dir().unwrap().count(), 1);
        }
    }

    #[test]
    fn the_library_is_never_under_a_writable_root() {
        let directory = tempfile::tempdir().unwrap();
        let [first, home, alias] = ["first", "home", "alias"].map(|name| directory.path().join(name));
        [&first, &home].into_iter().for_each(|path| fs::create_dir(path).unwrap());
        std::os::unix::fs::symlink(&first, &alias).unwrap();
        let install = |roots: &[&PathBuf]| {
            install_outside([first.clone(), home.join(".cache")], &roots.iter().copied().cloned().collect())
        };
        assert_eq!(install(&[&first, &home]), None);
        assert_eq!(install(&[&"/".into()]), None);
        assert!(Path::new(&install(&[&home]).unwrap()).starts_with(&first));
        for root in [&first, &alias, &get_directory(&first)] {
            assert!(Path::new(&install(&[root]).unwrap()).starts_with(&home), "{root:?}");
        }
    }

    #[test]
    fn the_writable_roots_are_the_paths_that_the_writable_mode_adds() {
        let split_words = |line: &str| line.split(' ').map(String::from).collect::<Vec<_>>();
        let read_only = split_words("/bin/bwrap --ro-bind / / --dev /dev -- true");
        for root in ["/var/tmp", "/"] {
            let writable = split_words(&format!("/bin/bwrap --ro-bind / / --dev /dev --bind {root} {root} -- true"));
            assert_eq!(find_added_paths(&read_only, writable).collect::<BTreeSet<_>>(), [root.into()].into());
        }
    }

    #[test]
    fn a_shared_directory_a_symlink_and_a_path_with_a_space_are_refused() {
        let parent = tempfile::tempdir().unwrap();
        let get_error_kind = |parent: &Path| install_under(parent).unwrap_err().kind();
        assert_eq!(get_error_kind(&parent.path().join("a b")), ErrorKind::InvalidFilename);
        let path = PathBuf::from(install_under(parent.path()).unwrap());
        let directory = path.parent().unwrap();
        fs::set_permissions(directory, Permissions::from_mode(0o777)).unwrap();
        assert_eq!(get_error_kind(parent.path()), ErrorKind::PermissionDenied);
        fs::remove_dir_all(directory).unwrap();
        std::os::unix::fs::symlink(parent.path(), directory).unwrap();
        assert_eq!(get_error_kind(parent.path()), ErrorKind::PermissionDenied);
    }
}
