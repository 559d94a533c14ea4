use agentctl_guard::Reason;
use agentctl_journal::ExecutionId;
use agentctl_journal::internal::{
    AgentRequest, Authority, Label, LastActivity, Liveness, Name, Remote, RunSettings, State,
    Timestamp, Verification, WaitingFor,
};
use schemars::JsonSchema;
use serde::{Serialize, Serializer};

use super::{
    ChangesRow, ChildItem, GuardDocument, InterruptedRow, InterruptionDocument, MessageDocument,
    NextAction, Outage, Warning,
};

/// The result of `inbox`.
#[derive(Debug, Serialize, JsonSchema)]
#[schemars(rename = "Inbox")]
pub struct InboxDocument {
    /// By most urgent reason, then oldest first.
    pub executions: Vec<InboxRow>,
    pub count: usize,
    pub total: usize,
    pub has_more: bool,
    pub next_cursor: Option<String>,
    /// The oldest 200 worktrees whose changes are neither applied nor discarded. They are not counted
    /// in `total`, and every page has them all.
    pub changes: Vec<ChangesRow>,
    /// How many such worktrees there are.
    pub changes_total: usize,
    /// The oldest 200 executions that `resume` can go on with, collected or not. Every page has them.
    pub interrupted: Vec<InterruptedRow>,
    /// How many such executions there are.
    pub interrupted_total: usize,
    /// The commands that resume those of them that the caller may.
    #[serde(skip)]
    pub resume: Vec<NextAction>,
    /// False if some parent's children, or some worktree, could not be checked.
    pub complete: bool,
    /// Why it is not complete, or does not list all changes.
    #[serde(skip)]
    pub warnings: Vec<Warning>,
    pub as_of: Timestamp,
    /// Only this host's journal was read. Remote work is shown as it was at the last contact.
    #[schemars(extend("const" = true))]
    pub host_local: bool,
    /// The value of `--stale-after`.
    pub stale_after_seconds: f64,
}

#[derive(Debug, Serialize, JsonSchema)]
#[schemars(rename = "InboxItem")]
pub struct InboxRow {
    pub id: ExecutionId,
    pub name: String,
    pub labels: Vec<Label>,
    pub adapter: Name,
    #[serde(flatten)]
    pub settings: RunSettings,
    /// If it runs in a worktree that agentctl has made, the repository that this belongs to.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub repository: Option<String>,
    pub authority: Authority,
    pub mode: Mode,
    pub state: State,
    /// What its agent waits to have answered, oldest first.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub requests: Vec<AgentRequest>,
    /// What it waits for, while its state is `waiting`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub waiting_for: Option<WaitingFor>,
    /// When its wait for a usage limit or for its next attempt ends.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub retry_at: Option<Timestamp>,
    /// If it did not complete, a later turn of its session that did.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub recovered_by: Option<ExecutionId>,
    /// If it failed because it could not use its model, why.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub outage: Option<Outage>,
    /// Present for as long as it can be resumed.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub interrupted: Option<InterruptionDocument>,
    /// What the last run of its check has shown.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub verification: Option<Box<Verification>>,
    /// What `steer` has sent it, oldest first.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub messages: Vec<MessageDocument>,
    pub liveness: Liveness,
    /// The same as `liveness`.
    pub tool_health: Liveness,
    /// How old the knowledge of its state is. Zero if its owner was probed for this answer.
    pub observation_age_seconds: f64,
    /// While it runs.
    #[serde(flatten)]
    pub last_activity: Option<LastActivity>,
    pub created_at: Timestamp,
    pub updated_at: Timestamp,
    pub remote: Option<Box<Remote>>,
    /// It was launched as a service, so it was not meant to end.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub service: bool,
    /// Its parent left it running, and did not launch it through agentctl.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub adopted: bool,
    /// Whether it has ended and is not acknowledged.
    pub unreconciled: bool,
    pub work_health: Health,
    #[schemars(length(min = 1))]
    pub reasons: Vec<ReasonDocument>,
    #[schemars(length(min = 1))]
    pub next_actions: Vec<NextAction>,
    /// The signs that it did less than its state suggests.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub warnings: Vec<Warning>,
    /// The children that are outstanding now.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub uncollected_children: Option<Vec<ChildItem>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub child_exit_guard: Option<GuardDocument>,
}

/// Whether agentctl runs the work, here or over ssh, or Multica does.
#[derive(Debug, Clone, Copy, Serialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Mode {
    Direct,
    Multica,
}

#[derive(Debug, Serialize, JsonSchema)]
#[schemars(rename = "Reason")]
pub struct ReasonDocument {
    #[serde(serialize_with = "reason_code")]
    #[schemars(with = "String")]
    pub code: Reason,
    pub domain: Domain,
    pub summary: String,
}

fn reason_code<S: Serializer>(reason: &Reason, to: S) -> Result<S::Ok, S::Error> {
    to.serialize_str(reason.code())
}

#[derive(Debug, Clone, Copy, Serialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Domain {
    Collection,
    Work,
    Observation,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Health {
    ChildCollectionRequired,
    AttentionRequired,
    Orphaned,
    Failed,
    ResultReady,
    ObservationStale,
    Paused,
}
