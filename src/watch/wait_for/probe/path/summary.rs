//! Describes what is at a path.

use std::path::Path;

use crate::tail::{Change, FileKind, PathReport, PathStatus, ReportedFile, WriteState};

/// `glob_directory` is `None` for a literal path. A glob's match is named relative to it.
pub(super) fn format_summary(report: &PathReport, glob_directory: Option<&Path>) -> String {
    let is_glob = glob_directory.is_some();
    match &report.status {
        PathStatus::Found(file) => match glob_directory {
            Some(directory) => {
                format!("{}: {}", file.path.strip_prefix(directory).unwrap_or(&file.path).display(), format_file(file))
            }
            None => format_file(file),
        },
        PathStatus::Missing { is_dangling_link: true, .. } => "is a symlink whose target does not exist".into(),
        PathStatus::Missing { has_directory: true, .. } if is_glob => "has no match that this agent may read".into(),
        PathStatus::Missing { .. } if is_glob => "has no match; its directory does not exist".into(),
        PathStatus::Missing { has_directory: true, .. } => "does not exist".into(),
        PathStatus::Missing { .. } => "does not exist; its directory does not either".into(),
        PathStatus::Unchanged if is_glob => "no match has changed".into(),
        PathStatus::Unchanged => "has not changed".into(),
        PathStatus::Removed { count: 1 } if is_glob => "1 match was removed".into(),
        PathStatus::Removed { count } if is_glob => format!("{count} matches were removed"),
        PathStatus::Removed { .. } => "was removed".into(),
        PathStatus::Unreadable(message) => message.clone(),
    }
}

fn format_file(file: &ReportedFile) -> String {
    let change = match file.change {
        None => "",
        Some(Change::Created) => "created, ",
        Some(Change::Modified) => "modified, ",
        Some(Change::Replaced) => "replaced, ",
    };
    let kind = match file.kind {
        FileKind::Regular { size } => format_size(size),
        FileKind::Directory => "a directory".into(),
        FileKind::Special => "a socket, FIFO or device".into(),
    };
    let state = match file.state {
        WriteState::Complete => "",
        WriteState::Idle => {
            "; it has stopped growing, but a process still has it open for writing, so it may be incomplete"
        }
        WriteState::Recent => "; it may still be growing",
        WriteState::Open => "; a process still has it open for writing",
    };
    format!("{change}{kind}{state}")
}

fn format_size(size: u64) -> String {
    let units = [(1e12, "TB"), (1e9, "GB"), (1e6, "MB"), (1e3, "kB")];
    match (size, units.into_iter().find(|(scale, _)| size as f64 >= *scale)) {
        (_, Some((scale, unit))) => format!("{:.1} {unit}", size as f64 / scale),
        (0, None) => "an empty file".into(),
        (1, None) => "1 byte".into(),
        (_, None) => format!("{size} bytes"),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_match_is_named_relative_to_the_directory_with_its_size_and_state() {
        let path = Path::new("work").join("数据.zip");
        let kind = FileKind::Regular { size: 12_340_000 };
        let file = ReportedFile { real_path: path.clone(), path, kind, change: None, state: WriteState::Recent };
        let report = PathReport { is_met: false, status: PathStatus::Found(file), next_poll_at: None };
        assert_eq!(format_summary(&report, None), "12.3 MB; it may still be growing");
        assert_eq!(format_summary(&report, Some("work".as_ref())), "数据.zip: 12.3 MB; it may still be growing");
    }
}
