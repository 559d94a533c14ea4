use serde::{Deserialize, Serialize};

use super::{EventKind, Record, require};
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
        self.cancelled_at.is_none() && at < self.expires_at && self.kinds.contains(&kind)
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
