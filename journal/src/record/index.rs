//! Rows that only point at executions. All of them can be rebuilt from the other tables.

use serde::{Deserialize, Serialize};

use super::packed::Fields;
use super::{Execution, Packing, Record, State, require};
use crate::value::{Digest, ExecutionId, RequestKey, Scope, Table, Timestamp};

/// Records that a scope launched an execution.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Member {
    pub scope: Scope,
    pub execution_id: ExecutionId,
}

impl Record for Member {
    const TABLE: Table = Table::Members;
    const PACKING: Option<Packing<Self>> = Some(Packing {
        body: |_| Vec::new(),
        read: |key, _| Some(Self { scope: key.scope()?, execution_id: key.id()? }),
    });

    fn key(&self) -> Vec<u8> {
        self.scope.key_with(self.execution_id)
    }

    fn validate(&self) -> Result<(), &'static str> {
        require(self.scope != Scope::Unattributed, "a member of no scope")
    }
}

/// How many members a scope has, so that a scan can tell when it misses one.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct ScopeCount {
    pub scope: Scope,
    pub members: u64,
}

impl Record for ScopeCount {
    const TABLE: Table = Table::Scopes;
    const PACKING: Option<Packing<Self>> = Some(Packing {
        body: |row| row.members.to_be_bytes().into(),
        read: |key, body| Some(Self { scope: key.scope()?, members: body.number()? }),
    });

    fn key(&self) -> Vec<u8> {
        self.scope.key()
    }

    fn validate(&self) -> Result<(), &'static str> {
        require(self.scope != Scope::Unattributed && self.members > 0, "a count of nothing")
    }
}

/// Exists from an execution's admission to its acknowledgement.
///
/// It repeats enough of the record for the inbox to rank the execution and its parent without
/// reading their records.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct OpenWork {
    pub scope: Scope,
    pub execution_id: ExecutionId,
    pub state: State,
    pub created_at: Timestamp,
    /// The turn that launched it, if the record has `parent_created_at`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub parent: Option<ByTime>,
}

impl From<&Execution> for OpenWork {
    fn from(execution: &Execution) -> Self {
        let Execution { scope, id, state, created_at, .. } = *execution;
        let parent = execution.parent.zip(execution.parent_created_at);
        let parent = parent.map(|(execution_id, created_at)| ByTime { created_at, execution_id });
        Self { scope, execution_id: id, state, created_at, parent }
    }
}

impl Record for OpenWork {
    const TABLE: Table = Table::Open;
    const PACKING: Option<Packing<Self>> = Some(Packing {
        body: |row| {
            let parent = row.parent.map_or(vec![0], |parent| [vec![1], parent.key()].concat());
            [&row.created_at.key()[..], &parent, row.state.as_str().as_bytes()].concat()
        },
        read: |key, body| {
            let scope = key.scope()?;
            let execution_id = key.id()?;
            let created_at = body.time()?;
            let parent = if body.flag()? { Some(ByTime::read(body)?) } else { None };
            Some(Self { scope, execution_id, created_at, parent, state: body.last_keyword()? })
        },
    });

    fn key(&self) -> Vec<u8> {
        self.scope.key_with(self.execution_id)
    }
}

/// Orders executions by age.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct ByTime {
    pub created_at: Timestamp,
    pub execution_id: ExecutionId,
}

impl ByTime {
    fn read(fields: &mut Fields<'_>) -> Option<Self> {
        Some(Self { created_at: fields.time()?, execution_id: fields.id()? })
    }
}

impl From<&Execution> for ByTime {
    fn from(execution: &Execution) -> Self {
        Self { created_at: execution.created_at, execution_id: execution.id }
    }
}

impl Record for ByTime {
    const TABLE: Table = Table::ByTime;
    const PACKING: Option<Packing<Self>> =
        Some(Packing { body: |_| Vec::new(), read: |key, _| Self::read(key) });

    fn key(&self) -> Vec<u8> {
        [self.created_at.key(), self.execution_id.key()].concat()
    }
}

/// Names the execution that a request key started.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct KeyedRequest {
    pub key: RequestKey,
    pub execution_id: ExecutionId,
    pub scope: Scope,
    pub input_digest: Digest,
}

impl KeyedRequest {
    /// The row for an execution that was launched with a request key.
    pub fn of(execution: &Execution) -> Option<Self> {
        let Execution { id, scope, input_digest, .. } = *execution;
        Some(Self { key: execution.request_key.clone()?, execution_id: id, scope, input_digest })
    }
}

impl Record for KeyedRequest {
    const TABLE: Table = Table::RequestKeys;

    fn key(&self) -> Vec<u8> {
        self.key.as_str().into()
    }
}
