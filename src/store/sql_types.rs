//! Conversions between Rust types and SQL values.

use std::any::type_name;

use rusqlite::types::{Assign, FromSql, FromSqlError, FromSqlResult, ToSql, ValueRef};
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::common::time::UnixMillis;

/// A value stored as JSON text.
pub(crate) struct Json<T>(pub T);

impl<T: Serialize> ToSql for Json<T> {
    fn to_sql(&self, target: Assign) -> rusqlite::Result<()> {
        let text =
            serde_json::to_string(&self.0).map_err(|error| rusqlite::Error::ToSqlConversionFailure(error.into()))?;
        text.into_sql(target)
    }
}

impl<T: DeserializeOwned> FromSql for Json<T> {
    fn column_result(value: ValueRef<'_>) -> FromSqlResult<Self> {
        // The text of a serde error can quote the stored value, which must not reach the diagnostic log.
        serde_json::from_str(value.as_str()?).map(Self).map_err(|error| {
            FromSqlError::Other(format!("invalid {} at byte {}", type_name::<T>(), error.column()).into())
        })
    }
}

impl ToSql for UnixMillis {
    fn to_sql(&self, target: Assign) -> rusqlite::Result<()> {
        self.0.to_sql(target)
    }
}

impl FromSql for UnixMillis {
    fn column_result(value: ValueRef<'_>) -> FromSqlResult<Self> {
        value.as_i64().map(Self)
    }
}

/// Stores each enum as its strum name, which must never change. Requires `IntoStaticStr`, `EnumString` and `Copy`.
macro_rules! impl_sql_enum {
    ($($type:ty),*) => {$(
        impl rusqlite::ToSql for $type {
            fn to_sql(&self, target: rusqlite::types::Assign) -> rusqlite::Result<()> {
                rusqlite::ToSql::to_sql(<&str>::from(*self), target)
            }
        }

        impl rusqlite::types::FromSql for $type {
            fn column_result(value: rusqlite::types::ValueRef<'_>) -> rusqlite::types::FromSqlResult<Self> {
                value.as_str()?.parse().map_err(rusqlite::types::FromSqlError::other)
            }
        }
    )*};
}
pub(crate) use impl_sql_enum;
