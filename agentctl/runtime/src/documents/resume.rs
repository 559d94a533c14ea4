//! What `resume` has done with each piece of work.

use agentctl_journal::ExecutionId;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::Warning;

/// The result of `resume`.
#[derive(Debug, Default, Serialize, Deserialize, JsonSchema)]
pub struct ResumeDocument {
    /// Whether nothing was changed.
    pub plan: bool,
    /// In the order in which it was started.
    pub resumed: Vec<ResumedWork>,
    pub skipped: Vec<SkippedWork>,
    #[serde(skip)]
    pub warnings: Vec<Warning>,
}

#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
pub struct ResumedWork {
    /// The work that was interrupted, or that was waiting.
    pub execution_id: ExecutionId,
    pub name: String,
    pub how: HowResumed,
    /// The execution that has taken its place. Null in a plan, and for work that only stops waiting.
    pub resumed_by: Option<ExecutionId>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum HowResumed {
    /// Nothing of it had been done, so it starts from the beginning.
    Start,
    /// Its agent goes on in its session, and is told what has happened.
    Session,
    /// It is an automatic turn, and waits for its children again.
    Hold,
    /// It had begun, and `--rerun` starts it from the beginning.
    Rerun,
    /// It was waiting for a retry or a usage limit, and is tried now.
    Now,
}

#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
pub struct SkippedWork {
    pub execution_id: ExecutionId,
    pub name: String,
    pub reason: SkipReason,
    /// The same in words, with what can be done about it.
    pub message: String,
    /// The execution that had already taken its place, if one had.
    pub resumed_by: Option<ExecutionId>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum SkipReason {
    /// It may have had effects, so only `--rerun` runs it again.
    MayHaveBegun,
    /// Its owner is gone, but its command still runs.
    StillRunning,
    AlreadyResumed,
    NotInterrupted,
    /// Its parent has read of its failure, and may have dealt with that.
    CollectedByParent,
    /// An agent left it running, so its command line was never known.
    Adopted,
    /// It was launched with `--no-store-result`, or by an earlier release.
    NoOrderKept,
    OrderMissing,
    OrderDamaged,
    DirectoryGone,
    ProgramGone,
    /// It is a later turn, and its session cannot be resumed.
    NoSession,
    /// It was launched inside a sandbox, or the caller is in one that it cannot outlive.
    Sandbox,
    /// The caller is an agent, and the work is not its own or has more access.
    NotAllowed,
    /// Its host could not be asked, or its owner could not be started.
    Failed,
}
