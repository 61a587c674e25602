//! The schema.

/// Each raises the schema version by one. A released migration never changes.
pub(super) const MIGRATIONS: &[&str] = &[include_str!("v1.sql"), include_str!("v2.sql"), include_str!("v3.sql")];

/// The tables that saves change, each after those that it refers to. While saves are uncommitted, a read sees only the
/// rows that meet the condition.
pub(super) const SAVED_TABLES: [(&str, &str); 11] = [
    ("sessions", "true"),
    (
        "deliveries",
        "outcome IS NULL UNION ALL SELECT * FROM (SELECT rowid FROM main.deliveries ORDER BY rowid DESC LIMIT 10)",
    ),
    ("watches", "true"),
    ("watch_files", "true"),
    ("daemon", "true"),
    ("restarts", "true"),
    ("continuations", "true"),
    ("open_turns", "true"),
    ("marks", "true"),
    ("suspended_goals", "true"),
    ("wait_releases", "true"),
];
