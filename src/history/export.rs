//! Reads the text of a time range, without the lines' times and files.

use std::io;
use std::path::Path;

use super::block::BlockText;
use super::layout::list_segments;
use super::query::Query;
use super::segment::SegmentReader;

/// Uses only the times of `query`. Skips gaps and damaged blocks.
pub(super) fn read_text(directory: &Path, query: &Query, visit: &mut dyn FnMut(&str)) -> io::Result<()> {
    let mut text = BlockText::default();
    for segment in list_segments(directory)? {
        let (mut reader, list) = match SegmentReader::open(&segment.path) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => continue,
            result => result?,
        };
        for frame in list.frames.iter().filter(|frame| frame.header.gap_reason.is_none()) {
            let header = &frame.header;
            if !query.overlaps_times(header.min_time, header.max_time) || reader.read_text(frame, &mut text).is_none() {
                continue;
            }
            if query.includes_time(header.min_time) && query.includes_time(header.max_time) {
                visit(text.get_text(0..text.as_bytes().len()));
            } else if let Some(runs) = reader.read_runs(frame) {
                let rows = (0..header.line_count as u32).filter(|row| query.includes_time(runs.get_run(*row).time));
                visit(&rows.flat_map(|row| [text.get_line(row), "\n"]).collect::<String>());
            }
        }
    }
    Ok(())
}
