use std::collections::HashSet;

use agentctl_journal::ExecutionId;
use agentctl_journal::internal::{
    AcknowledgementSource, Attempt, Authority, AutoContinue, Entry, Execution, FailedCommit,
    HostId, Liveness, Name, SessionIdentity, Timestamp,
};
use schemars::JsonSchema;
use serde::Serialize;

use super::{ChildItem, NextAction, OutcomeDocument, Overview, Warning, shortfall_warnings};

/// One run of a command, or one turn of an agent.
#[derive(Debug, Clone, Serialize, JsonSchema, derive_more::Deref)]
#[schemars(rename = "Execution")]
pub struct ExecutionDocument {
    #[serde(flatten)]
    #[deref]
    pub overview: Overview,
    pub origin_host_id: HostId,
    pub revision: u64,
    pub authority: Authority,
    /// If it has retries or repairs, the attempts that have ended. Beside an outcome, they are only there.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub attempts: Vec<Attempt>,
    pub caller_identity: Option<SessionIdentity>,
    pub superseded_by: Option<ExecutionId>,
    pub started_at: Option<Timestamp>,
    pub updated_at: Timestamp,
    pub deadline_at: Option<Timestamp>,
    pub acknowledgement_source: Option<AcknowledgementSource>,
    /// What the work asks for, while its state is `attention`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub attention_message: Option<String>,
    /// The work has ended, but the journal has not taken its outcome yet.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub uncommitted: Option<FailedCommit>,
    /// Its owner is gone and its processes are not. Collecting it stops them.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub runs_without_owner: bool,
    /// Only from a collector.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub outcome: Option<OutcomeDocument>,
    /// At exit a child was open, or the check did not finish.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub child_exit_recheck: bool,
    /// The children that were outstanding at exit.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub uncollected_children: Option<Vec<ChildItem>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub child_exit_guard: Option<GuardDocument>,
    /// Only from a launch: whether its request key had already started this.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub reused: Option<bool>,
    /// Only from `await --until`: the line that ended the wait while the work still ran.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub matched_line: Option<String>,
    /// Only with `--follow`: the turn that this one automatically continues.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub followed: Vec<ExecutionDocument>,
    /// The signs that it did less than its state suggests.
    #[serde(skip)]
    pub shortfalls: Vec<Warning>,
    #[serde(skip)]
    pub advice: Advice,
}

/// What every command that shows an execution says beside it.
#[derive(Debug, Clone, Default)]
pub struct Advice {
    pub warnings: Vec<Warning>,
    pub next_actions: Vec<NextAction>,
}

/// What the guard did about a parent that left a child outstanding.
#[derive(Debug, Clone, Serialize, JsonSchema)]
#[schemars(rename = "ChildExitGuard")]
pub struct GuardDocument {
    pub checked_at: Timestamp,
    pub auto_continue: AutoContinue,
    pub continuation_id: Option<ExecutionId>,
    /// That turn was held for the children and is still alive, so they need nobody else.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub held: bool,
    pub diagnostic: Option<String>,
    pub check_error: Option<CheckError>,
}

#[derive(Debug, Clone, Copy, Serialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum CheckError {
    ChildrenQueryIncomplete,
}

/// The result of `recent`.
#[derive(Debug, Serialize, JsonSchema)]
pub struct Recent {
    /// Newest first.
    pub executions: Vec<ExecutionDocument>,
    pub count: usize,
    pub has_more: bool,
    pub usage: super::RecentUsage,
}

/// The result of `await --children`.
#[derive(Debug, Serialize, JsonSchema)]
pub struct Collected {
    /// With their outcomes. Exactly these are acknowledged.
    pub executions: Vec<ExecutionDocument>,
    pub count: usize,
    /// Still running, or left out for lack of room: the oldest, as many as fit.
    pub pending: Vec<ChildItem>,
    pub pending_count: usize,
    /// Whether they were chosen as somebody's children.
    #[serde(skip)]
    pub are_children: bool,
}

/// Whether work with this adapter is a plain command, whose output is its answer. A record names its
/// adapter and stores no kind, so everything that tells commands from agents asks here.
pub fn is_command_adapter(adapter: &Name) -> bool {
    adapter.as_str() == "process"
}

impl ExecutionDocument {
    /// Whether it is a plain command, and not an agent's turn.
    pub fn is_command(&self) -> bool {
        is_command_adapter(&self.adapter)
    }

    /// Whether its outcome holds only the start of its answer.
    pub fn is_truncated(&self) -> bool {
        let answer = self.outcome.as_ref().and_then(|outcome| outcome.content.as_ref());
        answer.is_some_and(|answer| answer.content.truncated)
    }

    /// Without exit evidence, outcome or advice.
    pub fn new(overview: Overview, entry: Entry, origin_host_id: HostId) -> Self {
        let Entry { execution, acknowledgement } = entry;
        Self {
            overview,
            origin_host_id,
            revision: execution.revision,
            authority: execution.authority(),
            shortfalls: shortfall_warnings(&execution),
            superseded_by: execution.superseded_by,
            started_at: execution.started_at,
            updated_at: execution.updated_at,
            deadline_at: execution.deadline_at,
            acknowledgement_source: acknowledgement.map(|ack| ack.source),
            child_exit_recheck: execution.exit.is_some(),
            attempts: execution.attempts,
            caller_identity: execution.caller,
            attention_message: execution.attention,
            uncommitted: None,
            runs_without_owner: false,
            outcome: None,
            uncollected_children: None,
            child_exit_guard: None,
            reused: None,
            matched_line: None,
            followed: Vec::new(),
            advice: Advice::default(),
        }
    }

    pub fn is_running_service(&self) -> bool {
        self.service
            && !self.state.is_terminal()
            && self.uncommitted.is_none()
            && self.liveness != Liveness::Exited
    }
}

impl GuardDocument {
    /// `auto_continue` is what has become of the continuation since. `None` if there was no alarm.
    pub fn new(parent: &Execution, auto_continue: Option<AutoContinue>) -> Option<Self> {
        let alarm = parent.alarm()?;
        Some(Self {
            checked_at: parent.exit.as_ref()?.checked_at,
            auto_continue: auto_continue?,
            continuation_id: alarm.continuation_id,
            held: false,
            diagnostic: alarm.diagnostic.clone(),
            check_error: (!alarm.complete).then_some(CheckError::ChildrenQueryIncomplete),
        })
    }
}

impl Advice {
    /// The advice of several executions, with no command twice.
    pub fn gather<'a>(documents: impl IntoIterator<Item = &'a ExecutionDocument>) -> Self {
        let mut all = Self::default();
        let mut seen = HashSet::new();
        for advice in documents.into_iter().map(|document| &document.advice) {
            all.warnings.extend(advice.warnings.iter().cloned());
            for action in &advice.next_actions {
                if seen.insert((&action.label, &action.argv)) {
                    all.next_actions.push(action.clone());
                }
            }
        }
        all
    }
}
