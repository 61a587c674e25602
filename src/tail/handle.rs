//! Opening, identifying and reading files.

use std::fs::{self, File, Metadata};
use std::io;
use std::path::Path;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use file_id::FileId;
use parking_lot::Mutex;

use super::database::{LockSafeFile, SQLITE_HEADER, has_database_name};
use super::error::OpenError;
use super::gzip::{DecompressionBudget, GzipReader};
use crate::common::diagnostics::LogError;

const DATABASE_KIND: &str = "SQLite database";

/// Identifies a file across a reboot, which may renumber devices. Inodes are reused and `created_at` is coarse, so a
/// file that is not held open must also be compared by content.
#[derive(Clone, Copy, Debug, Eq, Hash, Ord, PartialEq, PartialOrd)]
pub(super) struct FileKey {
    pub inode: u64,
    pub created_at: Option<SystemTime>,
}

/// The part of `id` that does not identify the device.
pub(super) fn get_inode(id: FileId) -> u64 {
    match id {
        FileId::Inode { inode_number, .. } => inode_number,
        FileId::LowRes { file_index, .. } => file_index,
        FileId::HighRes { file_id, .. } => file_id as u64 ^ (file_id >> 64) as u64,
    }
}

/// Returns the kind of file, such as "database", if the file must never be opened. The last component of the path is
/// not a symlink.
pub(crate) type Exclusion = fn(&Path) -> Option<&'static str>;

#[derive(Clone, Copy)]
pub(super) struct FileOpener(pub Exclusion);

impl FileOpener {
    /// Opens a regular file without blocking. Returns `None` if `path` does not exist.
    pub(super) fn open(self, path: &Path) -> Result<Option<Handle>, OpenError> {
        match self.open_regular_file(path) {
            Ok(result) => result.map(Some),
            Err(cause) if cause.kind() == io::ErrorKind::NotFound => Ok(None),
            Err(cause) => Err(OpenError::from_io(path, cause)),
        }
    }

    /// Opens `path` if it is readable and is still the file `key`.
    pub(super) fn open_if_key(self, path: &Path, key: FileKey) -> Option<Handle> {
        self.open(path).ok()?.filter(|handle| handle.key == key)
    }

    /// Opens a gzip file. The handle reads its decompressed content.
    pub(super) fn open_archive(self, path: &Path, budget: DecompressionBudget) -> Option<Handle> {
        let handle = self.open(path).ok()??;
        let source = SequentialReader { file: Arc::clone(&handle.file), offset: 0 };
        let decoder = GzipReader::new(source, budget).log_error("decompress a rotated file")?;
        Some(Handle { decoder: Some(Arc::new(Mutex::new(decoder))), ..handle })
    }

    fn open_regular_file(self, path: &Path) -> io::Result<Result<Handle, OpenError>> {
        let mut metadata = fs::symlink_metadata(path)?;
        let mut target = None;
        if metadata.is_symlink() {
            (metadata, target) = (fs::metadata(path)?, fs::canonicalize(path).ok());
        }
        let real_path = target.as_deref().unwrap_or(path);
        if let Some(kind) = self.0(real_path).or_else(|| has_database_name(real_path).then_some(DATABASE_KIND)) {
            return Ok(Err(OpenError::SpecialFile { path: path.to_owned(), kind }));
        }
        // Checked before the open, because opening a FIFO or a device has side effects.
        if metadata.is_file() {
            let (mut file, id) = platform::open(path, &metadata)?;
            metadata = file.metadata()?;
            if metadata.is_file() {
                let mut header = [0; SQLITE_HEADER.len()];
                file.is_database = platform::read_at(&file, &mut header, 0).is_ok() && header == *SQLITE_HEADER;
                if file.is_database {
                    return Ok(Err(OpenError::SpecialFile { path: path.to_owned(), kind: DATABASE_KIND }));
                }
                let key = FileKey { inode: get_inode(id), created_at: platform::get_creation_time(&metadata) };
                return Ok(Ok(Handle { file: Arc::new(file), decoder: None, id, key }));
            }
        }
        Ok(Err(if metadata.is_dir() {
            OpenError::Directory { path: path.to_owned() }
        } else {
            OpenError::SpecialFile { path: path.to_owned(), kind: platform::get_special_kind(&metadata) }
        }))
    }
}

/// An open regular file. While it is open, no other file can reuse its id.
#[derive(Clone, Debug)]
pub(super) struct Handle {
    file: Arc<LockSafeFile>,
    /// For an archive. All sizes and offsets then refer to the decompressed content.
    decoder: Option<Arc<Mutex<GzipReader<SequentialReader>>>>,
    pub id: FileId,
    pub key: FileKey,
}

impl Handle {
    pub(super) fn is_at(&self, path: &Path) -> bool {
        file_id::get_file_id(path).is_ok_and(|id| id == self.id)
    }

    pub(super) fn is_archive(&self) -> bool {
        self.decoder.is_some()
    }

    /// Whether this is an archive that was found too large to decompress.
    pub(super) fn is_oversized(&self) -> bool {
        self.decoder.as_ref().is_some_and(|decoder| decoder.lock().is_oversized())
    }

    pub(super) fn get_metadata(&self) -> io::Result<Metadata> {
        self.file.metadata()
    }

    pub(super) fn get_size(&self) -> io::Result<u64> {
        match &self.decoder {
            Some(decoder) => decoder.lock().get_size(),
            None => Ok(self.file.metadata()?.len()),
        }
    }

    /// Whether the file's last link was removed; `None` if that is unknown.
    pub(super) fn is_deleted(&self) -> Option<bool> {
        platform::is_deleted(&self.file)
    }

    /// When the file's content, metadata or link count last changed; `None` if that is unknown.
    pub(super) fn get_change_time(&self) -> Option<SystemTime> {
        let (seconds, nanoseconds) = platform::get_change_time(&self.file.metadata().ok()?);
        let elapsed = Duration::new(seconds.try_into().ok()?, nanoseconds.try_into().ok()?);
        SystemTime::UNIX_EPOCH.checked_add(elapsed).filter(|_| !elapsed.is_zero())
    }

    /// Fills `buffer` from `offset`, stopping short only at the end of the file.
    pub(super) fn read_at<'a>(&self, offset: u64, buffer: &'a mut [u8]) -> io::Result<&'a [u8]> {
        if let Some(decoder) = &self.decoder {
            return decoder.lock().read_at(offset, buffer).map(|count| &buffer[..count]);
        }
        let mut filled = 0;
        while filled < buffer.len() {
            match platform::read_at(&self.file, &mut buffer[filled..], offset + filled as u64) {
                Ok(0) => break,
                Ok(count) => filled += count,
                Err(cause) if cause.kind() == io::ErrorKind::Interrupted => {}
                Err(cause) => return Err(cause),
            }
        }
        Ok(&buffer[..filled])
    }

    /// The first offset from `offset` that may be outside a sparse hole, or `None` if there is none.
    #[cfg(any(target_os = "linux", target_os = "macos"))]
    pub(super) fn find_data(&self, offset: u64) -> Option<u64> {
        use std::os::fd::AsRawFd;
        if self.is_archive() {
            return Some(offset);
        }
        // SAFETY: the descriptor is open, and no read depends on its position.
        let result = unsafe { libc::lseek(self.file.as_raw_fd(), offset as libc::off_t, libc::SEEK_DATA) };
        let is_unsupported = || io::Error::last_os_error().raw_os_error() != Some(libc::ENXIO);
        u64::try_from(result).ok().or_else(|| is_unsupported().then_some(offset))
    }

    #[cfg(not(any(target_os = "linux", target_os = "macos")))]
    pub(super) fn find_data(&self, offset: u64) -> Option<u64> {
        Some(offset)
    }
}

#[derive(Clone, Debug)]
struct SequentialReader {
    file: Arc<LockSafeFile>,
    offset: u64,
}

impl io::Read for SequentialReader {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        platform::read_at(&self.file, buffer, self.offset).inspect(|&count| self.offset += count as u64)
    }
}

/// The result of a `stat`. A write, a replacement or a change of permissions changes it.
#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub(super) struct FileStat {
    pub id: Option<FileId>,
    pub modified_at: Option<SystemTime>,
    pub created_at: Option<SystemTime>,
    pub size: u64,
    pub is_file: bool,
    pub changed_at: (i64, i64),
}

impl FileStat {
    pub(super) fn from_path(path: &Path) -> Option<Self> {
        Some(Self::from_metadata(path, &fs::metadata(path).ok()?))
    }

    pub(super) fn from_metadata(path: &Path, metadata: &Metadata) -> Self {
        Self {
            id: platform::get_id(path, metadata),
            modified_at: metadata.modified().ok(),
            created_at: platform::get_creation_time(metadata),
            size: metadata.len(),
            is_file: metadata.is_file(),
            changed_at: platform::get_change_time(metadata),
        }
    }
}

#[cfg(unix)]
mod platform {
    use std::os::unix::fs::{FileExt, FileTypeExt, MetadataExt, OpenOptionsExt};

    use super::{File, FileId, LockSafeFile, Metadata, Path, SystemTime, io};

    /// The access time distinguishes `touch` from a write, so a read must not change it. Only the owner may ask for that.
    #[cfg(target_os = "linux")]
    const KEEP_ACCESS_TIME: i32 = libc::O_NOATIME;
    #[cfg(not(target_os = "linux"))]
    const KEEP_ACCESS_TIME: i32 = 0;

    pub(super) fn open(path: &Path, metadata: &Metadata) -> io::Result<(LockSafeFile, FileId)> {
        // The path may have become a FIFO or a terminal since it was checked.
        let open_with =
            |flags: i32| File::options().read(true).custom_flags(libc::O_NONBLOCK | libc::O_NOCTTY | flags).open(path);
        let file = match LockSafeFile::take_retained(metadata) {
            Some(file) => file,
            None => LockSafeFile::new(open_with(KEEP_ACCESS_TIME).or_else(|_| open_with(0))?),
        };
        let metadata = file.metadata()?;
        Ok((file, FileId::new_inode(metadata.dev(), metadata.ino())))
    }

    pub(super) fn get_id(_: &Path, metadata: &Metadata) -> Option<FileId> {
        Some(FileId::new_inode(metadata.dev(), metadata.ino()))
    }

    pub(super) fn get_creation_time(metadata: &Metadata) -> Option<SystemTime> {
        metadata.created().ok()
    }

    pub(super) fn get_change_time(metadata: &Metadata) -> (i64, i64) {
        (metadata.ctime(), metadata.ctime_nsec())
    }

    pub(super) fn is_deleted(file: &File) -> Option<bool> {
        file.metadata().ok().map(|metadata| metadata.nlink() == 0)
    }

    pub(super) fn read_at(file: &File, buffer: &mut [u8], offset: u64) -> io::Result<usize> {
        file.read_at(buffer, offset)
    }

    pub(super) fn get_special_kind(metadata: &Metadata) -> &'static str {
        match metadata.file_type() {
            kind if kind.is_fifo() => "FIFO",
            kind if kind.is_socket() => "socket",
            _ => "device",
        }
    }
}

#[cfg(windows)]
mod platform {
    use std::os::windows::fs::FileExt;
    use std::os::windows::io::AsRawHandle;

    use windows_sys::Win32::Storage::FileSystem::{FILE_STANDARD_INFO, FileStandardInfo, GetFileInformationByHandleEx};

    use super::{File, FileId, LockSafeFile, Metadata, Path, SystemTime, io};

    pub(super) fn open(path: &Path, metadata: &Metadata) -> io::Result<(LockSafeFile, FileId)> {
        // The id is only available by path, so it is valid only if it is the same before and after the open.
        let id = file_id::get_file_id(path)?;
        let file = LockSafeFile::take_retained(metadata).map_or_else(|| File::open(path).map(LockSafeFile::new), Ok)?;
        if file_id::get_file_id(path)? != id {
            return Err(io::Error::other("it was replaced while being opened"));
        }
        Ok((file, id))
    }

    pub(super) fn get_id(path: &Path, _: &Metadata) -> Option<FileId> {
        file_id::get_file_id(path).ok()
    }

    /// A file that is renamed to a name just vacated inherits that name's creation time, as in every rotation. NTFS
    /// ids are not reused, so they are sufficient.
    pub(super) fn get_creation_time(_: &Metadata) -> Option<SystemTime> {
        None
    }

    pub(super) fn get_change_time(_: &Metadata) -> (i64, i64) {
        (0, 0)
    }

    pub(super) fn is_deleted(file: &File) -> Option<bool> {
        let mut info = FILE_STANDARD_INFO::default();
        let (buffer, size) = ((&raw mut info).cast(), size_of::<FILE_STANDARD_INFO>() as u32);
        // SAFETY: the handle is open, and the buffer is of the type and size that this class fills.
        let status = unsafe { GetFileInformationByHandleEx(file.as_raw_handle(), FileStandardInfo, buffer, size) };
        (status != 0).then_some(info.DeletePending != 0 || info.NumberOfLinks == 0)
    }

    pub(super) fn read_at(file: &File, buffer: &mut [u8], offset: u64) -> io::Result<usize> {
        file.seek_read(buffer, offset)
    }

    pub(super) fn get_special_kind(_: &Metadata) -> &'static str {
        "device"
    }
}
