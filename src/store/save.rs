//! A save records something that has already happened, so the store retries it until it is committed.

use rusqlite::types::{Assign, FromSql, FromSqlError, FromSqlResult, Null, ValueRef};
use rusqlite::{Connection, Result, ToSql, params_from_iter};
use serde::{Deserialize, Serialize};

/// Executes statements that return no rows. A save cannot read, because its statements are recorded to run later.
pub(crate) trait Writer {
    fn write(&self, sql: &str, values: &[&dyn ToSql]) -> Result<()>;
}

impl Writer for Connection {
    fn write(&self, sql: &str, values: &[&dyn ToSql]) -> Result<()> {
        self.prepare_cached(sql)?.execute(values).map(drop)
    }
}

/// How a save relates to the earlier, uncommitted saves with the same key. Persisted in the spool.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Effect {
    Append,
    Replace(String),
    Insert(String),
    Finalize(String),
}

/// It may change only the tables in `SAVED_TABLES`.
pub(crate) struct Save {
    effect: Effect,
    write: WriteFunction,
}

type WriteFunction = Box<dyn FnOnce(&dyn Writer) -> Result<()> + Send>;

impl Save {
    /// Supersedes the earlier saves with `key`, so `write` must overwrite everything that they wrote.
    pub(crate) fn replace(
        key: impl Into<String>,
        write: impl FnOnce(&dyn Writer) -> Result<()> + Send + 'static,
    ) -> Self {
        Self { effect: Effect::Replace(key.into()), write: Box::new(write) }
    }

    /// Creates the row `key`, which [`Self::finalize`] later turns into history.
    pub(crate) fn insert(key: String, write: impl FnOnce(&dyn Writer) -> Result<()> + Send + 'static) -> Self {
        Self { effect: Effect::Insert(key), write: Box::new(write) }
    }

    /// During a long outage, it is discarded together with an uncommitted [`Self::insert`] of `key`.
    pub(crate) fn finalize(key: String, write: impl FnOnce(&dyn Writer) -> Result<()> + Send + 'static) -> Self {
        Self { effect: Effect::Finalize(key), write: Box::new(write) }
    }

    /// Stays in memory until it is committed, so it is only for rare writes.
    pub(crate) fn append(write: impl FnOnce(&dyn Writer) -> Result<()> + Send + 'static) -> Self {
        Self { effect: Effect::Append, write: Box::new(write) }
    }

    /// `scratch` is any connection. It converts the parameters to values.
    pub(super) fn record_change(self, scratch: &Connection) -> Result<Change> {
        let recorder = Recorder { scratch, statements: Default::default() };
        (self.write)(&recorder)?;
        Ok(Change { effect: self.effect, statements: recorder.statements.into_inner(), task_id: 0 })
    }
}

/// A recorded save. Persisted in the spool.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(super) struct Change {
    pub effect: Effect,
    statements: Vec<(String, Vec<SqlValue>)>,
    /// Identifies the caller that awaits the result. 0 if there is none.
    #[serde(skip)]
    pub task_id: u64,
}

impl Change {
    /// Applies all of its statements or none.
    pub(super) fn apply(&self, db: &Connection) -> Result<()> {
        db.write("SAVEPOINT change", &[])?;
        let mut statements = self.statements.iter();
        let result = statements
            .try_for_each(|(sql, values)| db.prepare_cached(sql)?.execute(params_from_iter(values)).map(drop));
        // A failure of the store may have rolled back the whole transaction.
        if !db.is_autocommit() {
            if result.is_err() {
                db.write("ROLLBACK TO change", &[])?;
            }
            db.write("RELEASE change", &[])?;
        }
        result
    }

    /// Whether it only deletes or finalizes rows. Such a change is small, and without it finished work runs again.
    pub(super) fn is_removal(&self) -> bool {
        matches!(self.effect, Effect::Finalize(_)) || self.statements.iter().all(|(sql, _)| sql.starts_with("DELETE "))
    }

    /// Approximate.
    pub(super) fn count_bytes(&self) -> usize {
        let count_value = |value: &SqlValue| if let SqlValue::Text(text) = value { text.len() } else { 8 };
        self.statements.iter().map(|(sql, values)| sql.len() + values.iter().map(count_value).sum::<usize>()).sum()
    }
}

struct Recorder<'a> {
    scratch: &'a Connection,
    statements: std::cell::RefCell<Vec<(String, Vec<SqlValue>)>>,
}

impl Writer for Recorder<'_> {
    fn write(&self, sql: &str, values: &[&dyn ToSql]) -> Result<()> {
        let mut select = self.scratch.prepare_cached("SELECT ?")?;
        let values = values.iter().map(|value| select.query_row([*value], |row| row.get(0))).collect::<Result<_>>()?;
        self.statements.borrow_mut().push((sql.into(), values));
        Ok(())
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(untagged)]
enum SqlValue {
    Null,
    Integer(i64),
    Real(f64),
    Text(String),
    Blob(Vec<u8>),
}

impl FromSql for SqlValue {
    fn column_result(value: ValueRef<'_>) -> FromSqlResult<Self> {
        Ok(match value {
            ValueRef::Null => Self::Null,
            ValueRef::Integer(number) => Self::Integer(number),
            ValueRef::Real(number) => Self::Real(number),
            ValueRef::Text(text) => Self::Text(str::from_utf8(text).map_err(FromSqlError::other)?.into()),
            ValueRef::Blob(bytes) => Self::Blob(bytes.into()),
        })
    }
}

impl ToSql for SqlValue {
    fn to_sql(&self, target: Assign) -> Result<()> {
        match self {
            Self::Null => Null.to_sql(target),
            Self::Integer(number) => number.to_sql(target),
            Self::Real(number) => number.to_sql(target),
            Self::Text(text) => text.to_sql(target),
            Self::Blob(bytes) => bytes.to_sql(target),
        }
    }
}
