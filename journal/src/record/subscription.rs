use serde::{Deserialize, Serialize};

use super::{EventKind, Record, is_default, require};
use crate::value::{ExecutionId, SubscriptionId, Table, Timestamp, keywords};

/// A standing request to be told of an execution's events.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Subscription {
    pub id: SubscriptionId,
    pub execution_id: ExecutionId,
    pub destination: Destination,
    pub target: String,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub args: Vec<String>,
    pub kinds: Vec<EventKind>,
    pub created_at: Timestamp,
    pub expires_at: Timestamp,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cancelled_at: Option<Timestamp>,
    /// Whether it stands for `notify.command`. Its target is then the config file, which is read
    /// when there is something to send, so that no token in that command is stored.
    #[serde(default, skip_serializing_if = "is_default")]
    pub configured: bool,
    /// Whether this row is a copy, with which the subscription goes on to a turn that follows.
    /// Only the original has a [`SubscriptionLink`].
    #[serde(default, skip_serializing_if = "is_default")]
    pub inherited: bool,
}

keywords! {
    /// How a notification travels.
    Destination {
        File = "file",
        Unix = "unix",
        Command = "command",
    }
}

impl Subscription {
    /// Whether an event of this kind, at this time, is to be delivered.
    pub fn wants(&self, kind: EventKind, at: Timestamp) -> bool {
        self.is_active(at) && self.kinds.contains(&kind)
    }

    pub fn is_active(&self, at: Timestamp) -> bool {
        self.cancelled_at.is_none() && at < self.expires_at
    }

    /// The row with which it goes on to `turn`.
    pub fn copy_for(&self, turn: ExecutionId) -> Self {
        Self { execution_id: turn, inherited: true, ..self.clone() }
    }
}

impl Record for Subscription {
    const TABLE: Table = Table::Subscriptions;

    fn key(&self) -> Vec<u8> {
        [self.execution_id.key(), self.id.key()].concat()
    }

    fn validate(&self) -> Result<(), &'static str> {
        let deliverable = |kind| matches!(kind, &EventKind::Terminal | &EventKind::Attention);
        require(!self.target.is_empty(), "an empty target")?;
        require(!self.kinds.is_empty() && self.kinds.iter().all(deliverable), "unknown kinds")
    }

    fn fits_format_1(&self) -> bool {
        !self.configured && !self.inherited
    }
}

/// Finds a subscription from its ID alone.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct SubscriptionLink {
    pub id: SubscriptionId,
    pub execution_id: ExecutionId,
}

impl Record for SubscriptionLink {
    const TABLE: Table = Table::SubscriptionIds;

    fn key(&self) -> Vec<u8> {
        self.id.key().into()
    }
}

/// An undelivered notification. It is queued with its event, and removed once it is delivered.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct QueuedNotification {
    pub execution_id: ExecutionId,
    /// Which of the execution's events.
    pub sequence: u32,
    pub subscription_id: SubscriptionId,
    pub attempts: u32,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub last_error: Option<String>,
}

impl Record for QueuedNotification {
    const TABLE: Table = Table::Deliveries;

    fn key(&self) -> Vec<u8> {
        let execution = self.execution_id.key();
        let subscription = self.subscription_id.key();
        [&execution[..], &self.sequence.to_be_bytes(), &subscription].concat()
    }
}
