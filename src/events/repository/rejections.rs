//! The queries on `rejections`.

use rusqlite::{Connection, Result, Row, params};

use crate::common::time::UnixMillis;
use crate::events::rejection::{COUNT_RETENTION, RejectionCause, RejectionCount};
use crate::text::sanitize_and_truncate;
use crate::text::secrets::mask_secrets;

const MAX_MESSAGE_BYTES: usize = 400;

crate::store::impl_sql_enum!(RejectionCause);

/// Also deletes the expired counts.
pub(crate) fn add_counts(db: &Connection, counts: &[RejectionCount], now: UnixMillis) -> Result<()> {
    db.prepare_cached("DELETE FROM rejections WHERE last_at < ?")?.execute([now - COUNT_RETENTION])?;
    let sql = "INSERT INTO rejections VALUES (?, ?, ?, ?, ?, ?)
        ON CONFLICT DO UPDATE SET count = count + excluded.count, last_at = excluded.last_at, message = excluded.message";
    for RejectionCount { source, cause, count, first_at, last_at, message, .. } in counts {
        let message = sanitize_and_truncate(&mask_secrets(message), MAX_MESSAGE_BYTES);
        db.prepare_cached(sql)?.execute(params![source, cause, count, first_at, last_at, message])?;
    }
    Ok(())
}

/// The most recent first.
pub(crate) fn list_counts(db: &Connection, now: UnixMillis) -> Result<Vec<RejectionCount>> {
    let sql = "SELECT source, cause, count, first_at, last_at, message FROM rejections
        WHERE last_at >= ? ORDER BY last_at DESC, source, cause";
    let read_row = |row: &Row| {
        let (source, cause, count, first_at, last_at, message) = row.try_into()?;
        Ok(RejectionCount {
            source,
            cause,
            count,
            first_at,
            last_at,
            message,
            fix: RejectionCause::describe_fix(cause),
        })
    };
    db.prepare_cached(sql)?.query_map([now - COUNT_RETENTION], read_row)?.collect()
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::*;
    use crate::events::rejection::Rejection;

    #[test]
    fn a_count_accumulates_until_it_expires_and_its_message_is_one_short_line() {
        let (db, start) = (crate::store::open_in_memory(), UnixMillis(1_000_000_000));
        let add_rejection = |now| {
            let message = format!("a\nb {}", "x".repeat(5000));
            let rejection = Rejection { source: "gh".into(), cause: RejectionCause::InvalidBody, message };
            add_counts(&db, &[RejectionCount::new(rejection, now)], now).unwrap();
            list_counts(&db, now).unwrap().remove(0)
        };
        add_rejection(start);
        let total = add_rejection(start + COUNT_RETENTION);
        assert_eq!((total.count, total.first_at, total.last_at), (2, start, start + COUNT_RETENTION));
        assert!(total.message.len() <= MAX_MESSAGE_BYTES && !total.message.contains('\n'));
        let expiry = total.last_at + COUNT_RETENTION + Duration::from_secs(1);
        assert_eq!(list_counts(&db, expiry).unwrap(), []);
        assert_eq!(add_rejection(expiry).count, 1);
    }
}
