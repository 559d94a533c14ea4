use serde::{Deserialize, Deserializer, Serialize};

use super::{Record, require};
use crate::value::{Digest, ExecutionId, RequestKey, Scope, Table, Timestamp};

/// Proves that a missing record expired. It is compact (no scope, no key) or full (both).
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Tombstone {
    pub execution_id: ExecutionId,
    pub input_digest: Digest,
    pub expired_at: Timestamp,
    #[serde(default, deserialize_with = "not_null", skip_serializing_if = "Option::is_none")]
    pub scope: Option<Scope>,
    #[serde(default, deserialize_with = "not_null", skip_serializing_if = "Option::is_none")]
    pub key: Option<RequestKey>,
}

/// Refuses `null`, so that a full tombstone with nulled fields cannot pass for a compact one.
fn not_null<'de, D: Deserializer<'de>, T: Deserialize<'de>>(
    from: D,
) -> Result<Option<T>, D::Error> {
    T::deserialize(from).map(Some)
}

impl Record for Tombstone {
    const TABLE: Table = Table::Tombstones;

    fn key(&self) -> Vec<u8> {
        self.execution_id.key().into()
    }

    fn validate(&self) -> Result<(), &'static str> {
        require(self.scope.is_some() == self.key.is_some(), "neither compact nor full")
    }
}

/// Orders tombstones by when they expire, and names the scope whose member row expires with each.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Expiry {
    pub due_at: Timestamp,
    pub execution_id: ExecutionId,
    pub scope: Scope,
}

impl Record for Expiry {
    const TABLE: Table = Table::Expiries;

    fn key(&self) -> Vec<u8> {
        [self.due_at.key(), self.execution_id.key()].concat()
    }
}
