//! Conditions under which a running tailer has lost, or may lose, lines.

use std::fmt::{self, Display, Formatter};
use std::path::PathBuf;

use super::error::{GlobLimit, OpenError};

#[derive(Debug)]
pub(crate) enum Warning {
    /// The files were truncated or deleted while they had `byte_count` unread bytes in total.
    UnreadBytesLost {
        paths: Vec<PathBuf>,
        byte_count: u64,
    },
    /// The OS reported writes to these matches of a glob, which were deleted or moved before they could be opened.
    RemovedBeforeRead {
        paths: Vec<PathBuf>,
    },
    /// No file continues from the checkpoint's position in these files.
    LostDuringDowntime {
        paths: Vec<PathBuf>,
    },
    /// `paths` are named like new rotated files of `log`, but were not read: they are corrupt or too large to
    /// decompress, or nothing proves that their content was written to `log`.
    RotatedFilesSkipped {
        log: PathBuf,
        paths: Vec<PathBuf>,
    },
    /// `path` may have been rewritten, and has the same `byte_count` bytes, which are too many to deliver again.
    RewriteSkipped {
        path: PathBuf,
        byte_count: u64,
    },
    /// `path` was rewritten with its previous `byte_count` bytes and more, which may be a new run and not a re-upload.
    PrefixSkipped {
        path: PathBuf,
        byte_count: u64,
    },
    /// The only followed path cannot be read.
    PathUnavailable(OpenError),
    /// One file or directory of a glob cannot be read.
    EntryUnavailable(OpenError),
    LimitExceeded {
        glob: PathBuf,
        limit: GlobLimit,
    },
}

impl Display for Warning {
    fn fmt(&self, formatter: &mut Formatter) -> fmt::Result {
        match self {
            Self::UnreadBytesLost { paths, byte_count } => write!(
                formatter,
                "At least {byte_count} bytes of {} were truncated or deleted before they could be read, so a matching \
                 line may have been missed; check by other means whether it happened.",
                format_paths(paths, "more")
            ),
            Self::RemovedBeforeRead { paths } => write!(
                formatter,
                "The last lines written to {} were deleted or moved away before they could be read, so a matching line \
                 may have been missed; check by other means whether it happened.",
                format_paths(paths, "more")
            ),
            Self::LostDuringDowntime { paths } => write!(
                formatter,
                "{} {} truncated, replaced or removed while the watch was down and no readable copy was found, so \
                 lines written meanwhile may have been missed; check by other means whether a matching one was.",
                format_paths(paths, "more"),
                if paths.len() == 1 { "was" } else { "were" }
            ),
            Self::RotatedFilesSkipped { log, paths } => write!(
                formatter,
                "Lines of {} may have been rotated away unread; if they matter, look in {}.",
                log.display(),
                format_paths(paths, "more beside it")
            ),
            Self::RewriteSkipped { path, byte_count } => write!(
                formatter,
                "{} was rewritten with the same content, or touched; its {byte_count} bytes were not matched again.",
                path.display()
            ),
            Self::PrefixSkipped { path, byte_count } => write!(
                formatter,
                "{} was rewritten with its previous {byte_count} bytes and more, and only the rest was matched; if \
                 this is a new run, read the start of the file.",
                path.display()
            ),
            Self::PathUnavailable(error) => {
                write!(formatter, "{}; the watch resumes once a readable file is there.", format_error(error))
            }
            Self::EntryUnavailable(error) => {
                write!(formatter, "{}; the watch goes on without it until it can be.", format_error(error))
            }
            Self::LimitExceeded { glob, limit } => write!(
                formatter,
                "{} now covers more than {limit}, so some matches are not followed; watch a narrower glob.",
                glob.display()
            ),
        }
    }
}

fn format_paths(paths: &[PathBuf], count_label: &str) -> String {
    match paths {
        [] => String::new(),
        [only] => only.display().to_string(),
        [first, rest @ ..] => format!("{} and {} {count_label}", first.display(), rest.len()),
    }
}

fn format_error(error: &OpenError) -> String {
    match error {
        OpenError::Directory { path } => format!("{} is now a directory", path.display()),
        OpenError::SpecialFile { path, kind } => format!("{} is now a {kind}", path.display()),
        OpenError::Unreadable { path, cause } => format!("{} cannot be read ({cause})", path.display()),
        OpenError::InvalidGlob { .. } | OpenError::LimitExceeded { .. } => error.to_string(),
    }
}
