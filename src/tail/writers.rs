//! Asks the OS whether any process has a file open for writing.
//!
//! A lease or a share mode would be exact, but while either is held, another process's `open` can fail.

use std::path::Path;

/// The writers at one moment. Its methods block.
#[derive(Default)]
pub(super) struct WriterLookup {
    /// The device and inode of each candidate that has a writer.
    #[cfg(target_os = "linux")]
    written_files: std::cell::OnceCell<std::collections::HashSet<(u64, u64)>>,
}

impl WriterLookup {
    /// `None` if the OS cannot tell. `candidates` has the real path of every file that this lookup will be asked for.
    #[cfg_attr(not(target_os = "linux"), expect(unused_variables, clippy::unused_self))]
    pub(super) fn has_writer<'a>(&self, path: &Path, candidates: impl Iterator<Item = &'a Path>) -> Option<bool> {
        cfg_select! {
            target_os = "linux" => {
                use std::os::unix::fs::MetadataExt;

                let metadata = path.metadata().ok()?;
                let written_files = self.written_files.get_or_init(|| list_written_files(candidates));
                let has_writer = written_files.contains(&(metadata.dev(), metadata.ino()));
                (has_writer || (is_owned_by_user(path) && is_on_local_file_system(path))).then_some(has_writer)
            }
            _ => { query_writers(path) }
        }
    }
}

/// Only this user's processes can be inspected, so the writers of another user's file are unknown.
#[cfg(unix)]
fn is_owned_by_user(path: &Path) -> bool {
    use std::os::unix::fs::MetadataExt;

    // SAFETY: `geteuid` has no preconditions.
    path.metadata().is_ok_and(|metadata| metadata.uid() == unsafe { libc::geteuid() })
}

#[cfg(target_os = "linux")]
fn list_written_files<'a>(candidates: impl Iterator<Item = &'a Path>) -> std::collections::HashSet<(u64, u64)> {
    use std::fs::{DirEntry, read_dir};
    use std::os::unix::fs::MetadataExt;

    // A container has other paths for the same file, and `stat` on an unrelated network file can hang.
    let names: std::collections::HashSet<_> = candidates.filter_map(Path::file_name).collect();
    let is_candidate = |link: &DirEntry| {
        link.path().read_link().is_ok_and(|target| target.file_name().is_some_and(|name| names.contains(name)))
    };
    let is_process = |entry: &DirEntry| entry.file_name().as_encoded_bytes().iter().all(u8::is_ascii_digit);
    let processes = read_dir("/proc").into_iter().flatten().flatten().filter(is_process);
    processes
        .flat_map(|process| read_dir(process.path().join("fd")).into_iter().flatten().flatten())
        .filter(is_candidate)
        // The link's own mode is the descriptor's access mode.
        .filter(|link| link.metadata().is_ok_and(|metadata| metadata.mode() & libc::S_IWUSR != 0))
        .filter_map(|link| link.path().metadata().ok())
        .map(|metadata| (metadata.dev(), metadata.ino()))
        .collect()
}

#[cfg(target_os = "linux")]
fn is_on_local_file_system(path: &Path) -> bool {
    /// ext4, XFS, Btrfs, tmpfs, overlayfs, F2FS, ZFS and bcachefs. NFS, SMB and FUSE may have remote writers.
    const LOCAL_FILE_SYSTEMS: [u32; 8] =
        [0xEF53, 0x5846_5342, 0x9123_683E, 0x0102_1994, 0x794C_7630, 0xF2F5_2010, 0x2FC1_2FC1, 0xCA45_1A4E];

    let Ok(path) = std::ffi::CString::new(path.as_os_str().as_encoded_bytes()) else { return false };
    // SAFETY: all zeros is a valid `statfs`, and `path` ends with NUL.
    unsafe {
        let mut file_system: libc::statfs = std::mem::zeroed();
        libc::statfs(path.as_ptr(), &raw mut file_system) == 0
            && LOCAL_FILE_SYSTEMS.contains(&(file_system.f_type as u32))
    }
}

#[cfg(all(unix, not(target_os = "linux")))]
fn query_writers(path: &Path) -> Option<bool> {
    use crate::common::diagnostics::LogError;

    let output = std::process::Command::new("/usr/sbin/lsof").args(["-w", "-Fa", "--"]).arg(path).output();
    let output = output.log_error("list a file's writers")?;
    let has_writer = output.stdout.split(|byte| *byte == b'\n').any(|line| matches!(line, b"aw" | b"au"));
    (has_writer || is_owned_by_user(path)).then_some(has_writer)
}

/// Windows does not report the access mode, so a reader in another process counts too.
#[cfg(windows)]
fn query_writers(path: &Path) -> Option<bool> {
    use std::os::windows::{fs::OpenOptionsExt, io::AsRawHandle};

    use windows_sys::Wdk::Storage::FileSystem::{FileProcessIdsUsingFileInformation, NtQueryInformationFile};
    use windows_sys::Win32::Storage::FileSystem::FILE_READ_ATTRIBUTES;
    use windows_sys::Win32::System::IO::IO_STATUS_BLOCK;

    // A handle without data access is exempt from share modes.
    let file = std::fs::File::options().access_mode(FILE_READ_ATTRIBUTES).open(path).ok()?;
    // `FILE_PROCESS_IDS_USING_FILE_INFORMATION`: a 32-bit count, then pointer-sized pids.
    let mut buffer = [0_usize; 256];
    let (mut status_block, size) = (IO_STATUS_BLOCK::default(), size_of_val(&buffer) as u32);
    // SAFETY: the handle is open and synchronous, and `buffer` has `size` bytes.
    let status = unsafe {
        let (handle, output) = (file.as_raw_handle(), buffer.as_mut_ptr().cast());
        NtQueryInformationFile(handle, &raw mut status_block, output, size, FileProcessIdsUsingFileInformation)
    };
    let [pid_count, pids @ ..] = buffer;
    (status >= 0).then(|| pids.iter().take(pid_count as u32 as usize).any(|pid| *pid != std::process::id() as usize))
}

#[cfg(all(test, unix))]
mod tests {
    use std::fs::{File, Permissions};
    use std::os::unix::fs::PermissionsExt;

    use super::*;

    #[test]
    fn only_a_writer_of_that_file_counts_and_no_access_to_it_is_needed() {
        let directories = [(); 2].map(|()| tempfile::tempdir().unwrap());
        let [written_path, read_path] = directories.each_ref().map(|directory| directory.path().join("数据.sqlite"));
        let _writer = File::create(&written_path).unwrap();
        File::create(directories[1].path().join("original")).unwrap();
        std::fs::hard_link(directories[1].path().join("original"), &read_path).unwrap();
        let _reader = File::open(&read_path).unwrap();
        std::fs::set_permissions(&written_path, Permissions::from_mode(0o000)).unwrap();
        let has_writer = |path: &Path| WriterLookup::default().has_writer(path, [path].into_iter());
        assert_eq!([has_writer(&written_path), has_writer(&read_path)], [Some(true), Some(false)]);
    }
}
