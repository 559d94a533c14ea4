use agentctl_journal::ExecutionId;
use agentctl_journal::internal::{
    Authority, ChildSummary, Digest, Name, Remote, Standing, State, Timestamp, WaiterStatus,
};
use schemars::JsonSchema;
use serde::Serialize;

use super::Warning;

/// The result of `children`.
#[derive(Debug, Serialize, JsonSchema)]
#[schemars(rename = "Children")]
pub struct ChildrenDocument {
    pub schema_version: u32,
    /// A query that did not finish is an error, never a result.
    #[schemars(extend("const" = true))]
    pub complete: bool,
    pub coverage: Coverage,
    pub state_consistency: StateConsistency,
    pub waiter_evidence: WaiterEvidence,
    pub parent_execution_id: Option<ExecutionId>,
    pub provider: Option<Name>,
    /// The session's hash.
    pub native_session_id: Option<Digest>,
    /// How many children are outstanding.
    pub count: usize,
    pub terminal_uncollected: usize,
    pub running_without_known_waiter: usize,
    /// With the services that still run.
    pub covered: usize,
    pub has_more: bool,
    /// The oldest 200.
    pub executions: Vec<ChildItem>,
    /// The services that still run: the oldest 200. They are not outstanding.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub services: Vec<ChildItem>,
    #[serde(skip)]
    pub warnings: Vec<Warning>,
    /// The commands that resume those that were interrupted.
    #[serde(skip)]
    pub resume: Vec<super::NextAction>,
}

/// What the answer speaks of.
#[derive(Debug, Serialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Coverage {
    RetainedAttributedExecutionsOnly,
}

/// How the children's states were read: at one moment, and again for any that ended meanwhile.
#[derive(Debug, Serialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum StateConsistency {
    SnapshotWithRechecks,
}

/// What counts as watching a child: a waiter that holds its lock, or an active subscription.
#[derive(Debug, Serialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum WaiterEvidence {
    LiveWaitersAndSubscriptions,
}

/// An open child, and the command that collects it.
#[derive(Debug, Clone, Serialize, JsonSchema)]
#[schemars(rename = "Child")]
pub struct ChildItem {
    pub id: ExecutionId,
    pub name: String,
    pub created_at: Timestamp,
    pub state: State,
    pub authority: Authority,
    pub adapter: Name,
    pub remote: Option<Box<Remote>>,
    /// It is not meant to end. While it runs it is not outstanding, and nothing waits for it.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub service: bool,
    pub reason: Standing,
    pub waiter_status: WaiterStatus,
    pub collect_argv: Vec<String>,
}

impl ChildItem {
    pub fn new(child: ChildSummary, collect_argv: Vec<String>) -> Self {
        Self {
            id: child.id,
            name: child.name,
            created_at: child.created_at,
            state: child.state,
            authority: child.authority,
            adapter: child.adapter,
            remote: child.remote,
            service: child.service,
            reason: child.reason,
            waiter_status: child.waiter_status,
            collect_argv,
        }
    }
}
