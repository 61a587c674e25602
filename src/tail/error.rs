//! Why a path or a glob cannot be followed.

use std::io;
use std::path::{Path, PathBuf};

/// Each message names the path, the cause and the fix.
#[derive(Debug, thiserror::Error)]
pub(crate) enum OpenError {
    #[error("{path} is a directory; give the path of a file inside it.")]
    Directory { path: PathBuf },
    #[error("{path} is a {kind}, not a regular file; watch a command that reads it instead.")]
    SpecialFile { path: PathBuf, kind: &'static str },
    #[error("{path} cannot be read ({cause}); {}.", suggest_fix(cause))]
    Unreadable { path: PathBuf, cause: io::Error },
    #[error("{path} is not a usable glob ({cause}); correct it, or give the path of one file.")]
    InvalidGlob { path: PathBuf, cause: GlobError },
    #[error("{path} covers more than {limit}; narrow it, for example by starting it in a deeper directory.")]
    LimitExceeded { path: PathBuf, limit: GlobLimit },
}

#[derive(Debug, thiserror::Error)]
pub(crate) enum GlobError {
    #[error("`..` cannot follow a wildcard")]
    ParentAfterWildcard,
    #[error("its braces make more than {0} alternatives")]
    TooManyAlternatives(usize),
    #[error("{}", .0.kind())]
    Syntax(#[from] globset::Error),
}

#[derive(Clone, Copy, Debug, strum::Display)]
pub(crate) enum GlobLimit {
    #[strum(to_string = "10,000 files")]
    Files = 10_000,
    #[strum(to_string = "2,000 directories")]
    Directories = 2_000,
    /// Directory entries in one walk, whether or not they match.
    #[strum(to_string = "100,000 names")]
    Entries = 100_000,
}

impl OpenError {
    pub(super) fn from_io(path: &Path, cause: io::Error) -> Self {
        Self::Unreadable { path: path.to_owned(), cause }
    }
}

fn suggest_fix(cause: &io::Error) -> &'static str {
    match cause.kind() {
        io::ErrorKind::PermissionDenied => "give this user read access to it, or watch another file",
        io::ErrorKind::NotADirectory => "correct the path, which uses a file as a directory",
        _ => "check the path and try again",
    }
}
