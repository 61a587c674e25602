//! Detects that a file was written again with the content that was already read, which no fingerprint can show.

use std::time::{Duration, Instant, SystemTime};

use super::content_stat::ContentStat;
use super::fs_watcher::FileEvents;

/// How long a rewritten file must keep its previous size. An append changes the modification time before the size.
pub(super) const SETTLE_DELAY: Duration = Duration::from_millis(250);
/// A larger log is not delivered again for having been rewritten with the same content.
pub(super) const MAX_REWRITTEN_LOG_BYTES: u64 = 64 << 10;
/// A new run can repeat this much of the previous run's output exactly, so skipping it is reported.
pub(super) const MAX_RERUN_PREFIX_BYTES: u64 = 4 << 10;

#[derive(Clone, Copy, Default)]
pub(super) struct WriteHistory {
    /// As of the last read. `None` if it is unknown, or if the file is padded, in which case it proves nothing.
    pub modified_at: Option<SystemTime>,
    pub is_padded: bool,
    /// Another file with the same first bytes has taken the path since the last read.
    pub is_replaced: bool,
    /// That file was created while the previous one existed, as by an editor or rsync and not by a new run.
    pub is_atomic_save: bool,
    /// The last read was in a previous process.
    is_resumed: bool,
    is_appended: bool,
    pending_change: Option<MtimeChange>,
}

/// A new modification time at the same size, whose cause is decided at `deadline`.
#[derive(Clone, Copy)]
struct MtimeChange {
    deadline: Instant,
    /// `touch` sets both times. So does a write that another process reads within the same clock tick.
    has_equal_times: bool,
    events: FileEvents,
}

pub(super) enum RewriteCheck {
    NotRewritten,
    UndecidedUntil(Instant),
    Rewritten,
    /// Rewritten, but larger than [`MAX_REWRITTEN_LOG_BYTES`].
    TooLarge,
    /// Replaced by a file that has the same short content and more, which may be a new run.
    PossibleRerun,
}

impl WriteHistory {
    pub(super) fn new(modified_at: Option<SystemTime>) -> Self {
        Self { modified_at, ..Self::default() }
    }

    pub(super) fn from_saved(modified_at: Option<SystemTime>) -> Self {
        Self { modified_at, is_resumed: true, is_appended: cfg!(windows), ..Self::default() }
    }

    /// The file must still have the `read_offset` bytes that were read. `events` are those since the last call.
    pub(super) fn check_rewrite(
        &mut self,
        stat: ContentStat,
        read_offset: u64,
        events: FileEvents,
        now: Instant,
    ) -> RewriteCheck {
        // A restore from a backup replaces the file too, but keeps its modification time.
        let has_new_mtime = self.modified_at.is_some()
            && if self.is_resumed { stat.modified_at > self.modified_at } else { stat.modified_at != self.modified_at };
        let has_grown = read_offset > 0 && stat.size > read_offset;
        let mut check = RewriteCheck::NotRewritten;
        if has_new_mtime && read_offset > 0 && stat.size == read_offset && !stat.is_padded() {
            let change = self.record_change(stat, events, now);
            if !self.is_replaced && !self.is_resumed && now < change.deadline {
                return RewriteCheck::UndecidedUntil(change.deadline);
            }
            if self.is_replaced || self.is_mtime_from_write(change, stat.size) {
                let is_large = stat.size > MAX_REWRITTEN_LOG_BYTES;
                check = if is_large { RewriteCheck::TooLarge } else { RewriteCheck::Rewritten };
            }
        } else if self.is_replaced && !self.is_atomic_save && has_grown && read_offset <= MAX_RERUN_PREFIX_BYTES {
            check = RewriteCheck::PossibleRerun;
        }
        *self = Self {
            modified_at: stat.modified_at.filter(|_| !stat.is_padded()),
            is_padded: stat.is_padded(),
            is_appended: self.is_appended || (has_new_mtime && has_grown),
            ..Self::default()
        };
        check
    }

    fn record_change(&mut self, stat: ContentStat, events: FileEvents, now: Instant) -> MtimeChange {
        let has_equal_times = stat.accessed_at == stat.modified_at;
        let change =
            self.pending_change.get_or_insert(MtimeChange { deadline: now + SETTLE_DELAY, has_equal_times, events });
        change.events.has_write |= events.has_write;
        change.events.has_metadata_change |= events.has_metadata_change;
        *change
    }

    fn is_mtime_from_write(&self, change: MtimeChange, size: u64) -> bool {
        // Only inotify distinguishes the two kinds of event reliably, and even it reports `touch -m` as a write. The
        // absence of both proves nothing, because a network file system sends none.
        let events = if cfg!(target_os = "linux") { change.events } else { FileEvents::default() };
        if events.has_metadata_change && !events.has_write {
            false
        } else if self.is_appended {
            // Windows may update the time when a writer closes the file, and an append's event can arrive late. A
            // failed append also changes only the time, whereas the truncation of a large log is seen.
            !change.has_equal_times && !cfg!(windows) && size <= MAX_REWRITTEN_LOG_BYTES
        } else {
            !change.has_equal_times || events.has_write
        }
    }
}
