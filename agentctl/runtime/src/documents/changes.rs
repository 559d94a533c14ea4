//! What the inbox says of a worktree whose changes are neither applied nor discarded.

use std::path::Path;

use agentctl_journal::ExecutionId;
use agentctl_journal::internal::{
    BranchName, Execution, Label, Liveness, Remote, State, Timestamp, Verification,
};
use schemars::JsonSchema;
use serde::Serialize;

use super::NextAction;

#[derive(Debug, Clone, Serialize, JsonSchema)]
#[schemars(rename = "PendingChanges")]
pub struct ChangesRow {
    /// The latest turn in the worktree.
    pub id: ExecutionId,
    /// If its records have expired, the name of its branch.
    pub name: String,
    pub labels: Vec<Label>,
    /// Of that turn. Null if its record has expired, which an earlier release allowed.
    pub state: Option<State>,
    pub liveness: Liveness,
    /// How many files are changed, over all turns that have ended. Null if they were never compared.
    pub changed_count: Option<usize>,
    /// Whether its check passed on the files as the work left them.
    pub verified: bool,
    /// What its check found, if one was run.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub verification: Option<Box<Verification>>,
    /// The oldest 20 of the other pending worktrees that change any of the same files.
    pub overlaps: Vec<Overlap>,
    /// False if there may be more of those, as when a worktree changes more than 100 files.
    pub overlaps_complete: bool,
    pub repository: Option<String>,
    /// The top of the worktree.
    pub path: String,
    pub branch: Option<BranchName>,
    pub created_at: Option<Timestamp>,
    pub remote: Option<Box<Remote>>,
    #[schemars(length(min = 1))]
    pub next_actions: Vec<NextAction>,
}

#[derive(Debug, Clone, Serialize, JsonSchema)]
pub struct Overlap {
    pub id: ExecutionId,
    pub name: String,
}

/// For work in a worktree that agentctl has made, its own or an ancestor's, the repository.
pub fn repository_of(work: &Execution) -> Option<String> {
    if let Some(worktree) = work.worktree() {
        return worktree.worktree_of.as_deref().map(repository_path);
    }
    let is_id = |part: &str| part.parse::<ExecutionId>().is_ok();
    if !work.directory()?.split('/').any(is_id) {
        return None;
    }
    work.repository.as_deref().map(repository_path)
}

/// People know a repository by the directory that holds its `.git`.
fn repository_path(git_directory: &str) -> String {
    let path = Path::new(git_directory);
    let holder = if path.ends_with(".git") { path.parent() } else { None };
    holder.unwrap_or(path).to_string_lossy().into()
}
