//! Identifiers that cross between Rust and the host.

use serde::{Deserialize, Serialize};
use ts_rs::TS;

use crate::common::id::generate_id;

macro_rules! text_ids {
    ($($(#[doc = $doc:literal])* $name:ident;)*) => {$(
        $(#[doc = $doc])*
        #[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, serde::Serialize, serde::Deserialize, ts_rs::TS)]
        pub(crate) struct $name(std::sync::Arc<str>);

        impl $name {
            #[allow(dead_code, reason = "not every id type needs it")]
            pub(crate) fn as_str(&self) -> &str {
                &self.0
            }
        }

        impl<T: AsRef<str>> From<T> for $name {
            fn from(id: T) -> Self {
                Self(id.as_ref().into())
            }
        }

        impl rusqlite::ToSql for $name {
            fn to_sql(&self, target: rusqlite::types::Assign) -> rusqlite::Result<()> {
                rusqlite::ToSql::to_sql(&self.0, target)
            }
        }

        impl rusqlite::types::FromSql for $name {
            fn column_result(value: rusqlite::types::ValueRef<'_>) -> rusqlite::types::FromSqlResult<Self> {
                value.as_str().map(Self::from)
            }
        }

        impl std::fmt::Display for $name {
            fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                f.write_str(&self.0)
            }
        }
    )*};
}
pub(crate) use text_ids;

text_ids! {
    /// A dsh session, and its agent.
    SessionId;
    /// The id that the host gave a job, and that the model uses.
    JobId;
    /// A message in a session's log.
    MessageId;
    /// A watch, and the job and the process that it owns. It exists before the host assigns a `JobId`.
    WatchId;
    /// The origin of a message to an agent: a watch, a feature, or a single message.
    SenderId;
}

impl WatchId {
    pub(crate) fn random() -> Self {
        generate_id().into()
    }

    pub(crate) fn to_sender_id(&self) -> SenderId {
        SenderId(self.0.clone())
    }
}

impl SenderId {
    pub(crate) fn random() -> Self {
        generate_id().into()
    }
}

/// A tool call that is running now.
#[derive(Clone, Copy, Debug, Serialize, Deserialize, TS)]
pub(crate) struct CallHandle(u32);
