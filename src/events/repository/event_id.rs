//! Generates event ids. They are short, because each message repeats them.

use std::sync::atomic::{AtomicU64, Ordering};

use rusqlite::{Connection, Result};

use crate::common::time::UnixMillis;

/// In ASCII order, so that increasing ids keep the writes to the id index on one page.
const DIGITS: &[u8; 62] = b"0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz";
/// Enough for the milliseconds of 111 years.
const DIGIT_COUNT: u32 = 7;

static LAST_NUMBER: AtomicU64 = AtomicU64::new(0);

/// An id that no stored event has. It is derived from `now`, so that the id of a pruned event is not reused.
pub(super) fn generate_event_id(db: &Connection, now: UnixMillis) -> Result<String> {
    LAST_NUMBER.fetch_max(now.0.unsigned_abs(), Ordering::Relaxed);
    let (mut select, mut increment) = (db.prepare_cached("SELECT 1 FROM events WHERE id = ?")?, 1);
    loop {
        let id = format_number(LAST_NUMBER.fetch_add(increment, Ordering::Relaxed) + increment);
        if !select.exists([&id])? {
            return Ok(id);
        }
        // Another process may have used a long range of ids.
        increment *= 2;
    }
}

fn format_number(number: u64) -> String {
    let base = DIGITS.len() as u64;
    (0..DIGIT_COUNT).rev().map(|exponent| char::from(DIGITS[(number / base.pow(exponent) % base) as usize])).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_id_that_is_already_stored_is_skipped() {
        let db = Connection::open_in_memory().unwrap();
        db.execute("CREATE TABLE events (id TEXT UNIQUE)", []).unwrap();
        let now = UnixMillis::now();
        let first_number = LAST_NUMBER.load(Ordering::Relaxed).max(now.0.unsigned_abs());
        let stored_ids = (first_number..first_number + 5000).map(format_number);
        let generated_ids = std::iter::repeat_with(|| generate_event_id(&db, now).unwrap()).take(100);
        let mut previous_id = String::new();
        for id in stored_ids.chain(generated_ids) {
            db.execute("INSERT INTO events VALUES (?)", [&id]).unwrap();
            assert!(id.len() == 7 && id > previous_id, "{id} follows {previous_id}");
            previous_id = id;
        }
    }
}
