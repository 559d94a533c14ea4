use agentctl_journal::ExecutionId;
use agentctl_journal::internal::{
    AgentRequest, Entry, Label, LastActivity, Liveness, Name, QueuePlace, Remote, RunSettings,
    Schedule, State, StoredPhase, Timestamp, Verification, WaitingFor, Workspace,
};
use schemars::JsonSchema;
use serde::Serialize;

use super::{InterruptionDocument, MessageDocument, Outage, repository_of};

// What `status` and `tree` both say of an execution. Its fields stand among theirs.
#[derive(Debug, Clone, Serialize, JsonSchema)]
pub struct Overview {
    pub id: ExecutionId,
    pub name: String,
    pub labels: Vec<Label>,
    pub adapter: Name,
    #[serde(flatten)]
    pub settings: RunSettings,
    /// Its worktree, or the checkout of an agent that has ended.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub workspace: Option<Box<Workspace>>,
    /// If it runs in a worktree that agentctl has made, the repository that this belongs to.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub repository: Option<String>,
    pub state: State,
    /// What its agent waits to have answered, oldest first.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub requests: Vec<AgentRequest>,
    /// If it did not complete, a later turn of its session that did.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub recovered_by: Option<ExecutionId>,
    /// If it failed because it could not use its model, why.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub outage: Option<Outage>,
    /// Present for as long as it can be resumed.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub interrupted: Option<InterruptionDocument>,
    /// The execution that `resume` has started in its place.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub resumed_by: Option<ExecutionId>,
    /// The interrupted execution whose place it has taken.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub resumes: Option<ExecutionId>,
    /// The agent has finished, and its check is running.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub verifying: bool,
    /// What its check found, once the work has ended.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub verification: Option<Box<Verification>>,
    /// What it waits for, while its state is `waiting`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub waiting_for: Option<WaitingFor>,
    /// What is ahead of it, while it waits for a slot.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub queue: Option<QueuePlace>,
    /// When its wait for a usage limit or for its next attempt ends.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub retry_at: Option<Timestamp>,
    /// For an automatic turn that is or was held for its children: its latest start.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub held_until: Option<Timestamp>,
    /// What `steer` has sent it, oldest first.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub messages: Vec<MessageDocument>,
    #[serde(flatten)]
    pub schedule: Schedule,
    pub liveness: Liveness,
    /// While it runs.
    #[serde(flatten)]
    pub last_activity: Option<LastActivity>,
    pub parent_execution_id: Option<ExecutionId>,
    pub supersedes: Vec<ExecutionId>,
    pub auto_continuation_of: Option<ExecutionId>,
    pub created_at: Timestamp,
    pub terminal_at: Option<Timestamp>,
    pub acknowledged_at: Option<Timestamp>,
    pub remote: Option<Box<Remote>>,
    /// It is not meant to end. While it runs it is not outstanding, and nothing waits for it.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub service: bool,
    /// Its parent left it running, and did not launch it through agentctl.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub adopted: bool,
}

impl Overview {
    /// What the record alone says.
    pub fn new(Entry { execution, acknowledgement }: &Entry, liveness: Liveness) -> Self {
        Self {
            id: execution.id,
            name: execution.name.clone(),
            labels: execution.labels.clone(),
            adapter: execution.adapter.clone(),
            settings: execution.settings(),
            workspace: execution.workspace.clone(),
            repository: repository_of(execution),
            state: execution.state,
            requests: execution.requests.clone(),
            recovered_by: None,
            outage: None,
            interrupted: None,
            resumed_by: execution.resumed_by,
            resumes: execution.resumed_from(),
            verifying: matches!(execution.phase, Some(StoredPhase::Verifying { .. })),
            verification: execution.verification.clone(),
            waiting_for: execution.waiting_for(),
            queue: None,
            retry_at: execution.retry_at,
            held_until: execution.held_until,
            messages: MessageDocument::all_of(execution),
            schedule: execution.schedule().clone(),
            liveness,
            last_activity: None,
            parent_execution_id: execution.parent,
            supersedes: execution.continues.iter().map(|turn| turn.previous_turn).collect(),
            auto_continuation_of: execution.automatic_predecessor(),
            created_at: execution.created_at,
            terminal_at: execution.terminal_at,
            acknowledged_at: acknowledgement.as_ref().map(|ack| ack.acknowledged_at),
            remote: execution.remote.clone(),
            service: execution.service,
            adopted: execution.adopted,
        }
    }

    /// Adds what the side files say: its place in the queue, and its latest sign of life.
    pub fn observed(self, queue: Option<QueuePlace>, last_activity: Option<LastActivity>) -> Self {
        let waiting_for = queue.as_ref().map(|_| WaitingFor::Slot).or(self.waiting_for);
        Self { queue, waiting_for, last_activity, ..self }
    }
}
