//! Bounds the untrusted output of a condition. Its cause can be at either end, so the middle is omitted.

use crate::text::secrets::mask_secrets;
use crate::text::{QUOTE_PREFIX, sanitize_line, truncate_end};

const MAX_STORED_BYTES: usize = 4096;
/// Long lines are truncated to share the budget, but each gets at least this fraction of it.
const MAX_SHARES: usize = 4;
/// A line is truncated to less than this only if the whole budget is smaller.
const MIN_SHARE_BYTES: usize = 80;
/// A line that is truncated to less than this is not useful.
const MIN_LINE_BYTES: usize = 12;

/// `output` sanitized and masked, without blank lines, in at most [`MAX_STORED_BYTES`].
pub(super) fn clean_output(output: &str) -> String {
    let lines: Vec<_> = output.lines().map(sanitize_line).filter(|line| !line.trim().is_empty()).collect();
    fit_lines(&mask_secrets(&lines.join("\n")), "", MAX_STORED_BYTES).trim_start_matches('\n').into()
}

/// The lines of a cleaned `output`, each after a newline and `> `, in at most `max_bytes`.
pub(super) fn quote_output(output: &str, max_bytes: usize) -> String {
    fit_lines(output, QUOTE_PREFIX, max_bytes)
}

fn fit_lines(text: &str, prefix: &str, max_bytes: usize) -> String {
    let lines: Vec<_> = text.lines().collect();
    let overhead = 1 + prefix.len();
    if lines.iter().map(|line| overhead + line.len()).sum::<usize>() <= max_bytes {
        return lines.iter().flat_map(|line| ["\n", prefix, line]).collect();
    }
    let format_omitted = |count| format!("\n({count} left out)");
    let has_marker = lines.len() > 1 && max_bytes >= MIN_SHARE_BYTES;
    let mut budget = max_bytes - if has_marker { format_omitted(lines.len()).len() } else { 0 };
    let share = (budget / lines.len().min(MAX_SHARES)).max(MIN_SHARE_BYTES);
    let (mut head, mut tail, mut remaining) = (Vec::new(), Vec::new(), lines.into_iter());
    while budget >= overhead + MIN_LINE_BYTES {
        let is_tail = tail.len() <= head.len();
        let Some(line) = (if is_tail { remaining.next_back() } else { remaining.next() }) else { break };
        let line = format!("\n{prefix}{}", truncate_end(line, share.min(budget) - overhead));
        budget -= line.len();
        if is_tail { tail.push(line) } else { head.push(line) }
    }
    head.extend((has_marker && remaining.len() > 0).then(|| format_omitted(remaining.len())));
    head.into_iter().chain(tail.into_iter().rev()).collect()
}
