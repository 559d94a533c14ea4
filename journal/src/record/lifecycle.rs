//! Things that happen to an execution, each recorded once.

use serde::{Deserialize, Serialize};

use super::{Packing, Record, State, require};
use crate::value::{ExecutionId, Table, Timestamp, keywords};

keywords! {
    /// A change in an execution's life. Progress and output are not events.
    EventKind {
        Created = "created",
        Started = "started",
        Attention = "attention",
        /// It no longer needs attention.
        Resumed = "resumed",
        /// An attempt has failed, and it waits for the next.
        Retry = "retry",
        /// It has begun to wait for the reset of a usage limit.
        Paused = "paused",
        CancelRequested = "cancel_requested",
        Terminal = "terminal",
        /// Read from the acknowledgement, never stored.
        Acknowledged = "acknowledged",
    }
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Event {
    pub execution_id: ExecutionId,
    /// Counts from 1 within the execution.
    pub sequence: u32,
    pub kind: EventKind,
    /// The execution's state after the event.
    pub state: State,
    pub at: Timestamp,
}

impl Record for Event {
    const TABLE: Table = Table::Events;
    const PACKING: Option<Packing<Self>> = Some(Packing {
        body: |row| [&row.at.key(), format!("{} {}", row.kind, row.state).as_bytes()].concat(),
        read: |key, body| {
            let execution_id = key.id()?;
            let sequence = key.bytes().map(u32::from_be_bytes)?;
            Some(Self {
                execution_id,
                sequence,
                at: body.time()?,
                kind: body.keyword()?,
                state: body.last_keyword()?,
            })
        },
    });

    fn key(&self) -> Vec<u8> {
        [&self.execution_id.key()[..], &self.sequence.to_be_bytes()].concat()
    }

    fn validate(&self) -> Result<(), &'static str> {
        require(self.kind != EventKind::Acknowledged, "an acknowledgement stored as an event")?;
        let ends = self.kind == EventKind::Terminal;
        require(ends == self.state.is_terminal(), "kind and state disagree")
    }

    fn fits_format_1(&self) -> bool {
        use EventKind::{Attention, CancelRequested, Created, Resumed, Started, Terminal};
        [Created, Started, Attention, Resumed, CancelRequested, Terminal].contains(&self.kind)
    }
}

keywords! {
    /// The kind of command that collected an outcome.
    AcknowledgementSource {
        Await = "await",
        Result = "result",
        Dismissed = "dismissed",
        /// Another turn has taken its place, and will have the result.
        Resumed = "resumed",
    }
}

/// Records that an outcome was collected or dismissed. It is never replaced by a later one.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Acknowledgement {
    pub execution_id: ExecutionId,
    pub source: AcknowledgementSource,
    pub acknowledged_at: Timestamp,
}

impl Record for Acknowledgement {
    const TABLE: Table = Table::Acknowledgements;
    const PACKING: Option<Packing<Self>> = Some(Packing {
        body: |row| [&row.acknowledged_at.key(), row.source.as_str().as_bytes()].concat(),
        read: |key, body| {
            Some(Self {
                execution_id: key.id()?,
                acknowledged_at: body.time()?,
                source: body.last_keyword()?,
            })
        },
    });

    fn key(&self) -> Vec<u8> {
        self.execution_id.key().into()
    }
}

/// Records that the stop hook has blocked a session because of this child, which it does only once.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct HookClaim {
    pub execution_id: ExecutionId,
    pub claimed_at: Timestamp,
}

impl Record for HookClaim {
    const TABLE: Table = Table::HookClaims;

    fn key(&self) -> Vec<u8> {
        self.execution_id.key().into()
    }
}
