//! What `apply`, `discard` and `data restore` answer with.

use std::time::Duration;

use agentctl_journal::ExecutionId;
use agentctl_journal::internal::{GitObjectId, Timestamp};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Problem, Warning};

/// What is to be done with the changes in a worktree.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Decision {
    Apply(ApplyOptions),
    Discard,
    /// Takes either of them back, by bringing back the worktree that was set aside.
    Restore,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct ApplyOptions {
    pub commit: bool,
    pub force: bool,
    /// How long each check may take, if not the usual time.
    pub check_time: Option<Duration>,
}

/// The result of `apply`, `discard` and `data restore`.
#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub struct Decided {
    /// Whether nothing was changed.
    pub plan: bool,
    /// One for each worktree, in the order in which they were taken.
    pub tasks: Vec<DecidedTask>,
    /// How many were not refused.
    pub count: usize,
}

/// What became of the changes in one worktree, or with `--plan`, what would.
#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub struct DecidedTask {
    pub id: ExecutionId,
    pub name: String,
    pub status: TaskStatus,
    /// The checkout that has the changes. For `data restore`, the worktree.
    pub checkout: Option<String>,
    /// The files that were changed there, or whose changes were given up: the first 100.
    pub files: Vec<String>,
    pub changed_count: usize,
    /// The commit that `--commit` made, or in which the changes were found to be merged already.
    pub commit: Option<GitObjectId>,
    /// The check that has passed on the merged files. With `--plan`, the one that would be run.
    pub check: Option<String>,
    pub set_aside: Option<SetAside>,
    /// Why it was refused, and what to do next.
    pub error: Option<Problem>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub warnings: Vec<Warning>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum TaskStatus {
    Applied,
    /// By an earlier `apply`, or by hand.
    AlreadyApplied,
    NoChanges,
    Discarded,
    Restored,
    Refused,
}

/// A worktree that Git no longer lists, and that `data restore` can bring back.
#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
pub struct SetAside {
    /// The execution for which it was made, which may have expired.
    pub execution_id: ExecutionId,
    /// Where its files are now.
    pub path: String,
    pub set_aside_at: Timestamp,
    pub kept_until: Timestamp,
}

impl DecidedTask {
    pub fn new(id: ExecutionId, name: &str, status: TaskStatus) -> Self {
        Self {
            id,
            name: name.into(),
            status,
            checkout: None,
            files: Vec::new(),
            changed_count: 0,
            commit: None,
            check: None,
            set_aside: None,
            error: None,
            warnings: Vec::new(),
        }
    }
}
