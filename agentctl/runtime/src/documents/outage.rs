use agentctl_journal::internal::{FailureCause, Timestamp};
use schemars::JsonSchema;
use serde::Serialize;

/// The `cause` and `resets_at` of a failure, for the views that leave the outcome out.
#[derive(Debug, Clone, Copy, Serialize, JsonSchema)]
pub struct Outage {
    pub cause: FailureCause,
    pub resets_at: Option<Timestamp>,
}
