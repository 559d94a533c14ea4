//! Chooses the commit at which a worktree is made. For a later turn whose worktree has gone, that
//! must be one which has the work of the earlier turns.

use std::path::Path;

use agentctl_journal::internal::{BranchName, Execution, GitObjectId, Stream, Workspace};

use super::history::source_tips;
use super::site::{Site, repository};
use crate::call::Call;
use crate::call::error::{Error, NoWorktree, Result};
use crate::workspace::git::{Git, Limit};

pub(super) enum Start {
    Branch(BranchName),
    NewBranch(BranchName, GitObjectId),
    Detached(GitObjectId),
}

pub(super) fn where_to_start(
    call: &Call,
    work: &Execution,
    worktree: &Workspace,
    limit: Limit<'_>,
) -> Result<Start> {
    let git = repository(call, worktree, limit);
    let at = |commit: &GitObjectId| match &worktree.branch {
        Some(branch) => Start::NewBranch(branch.clone(), commit.clone()),
        None => Start::Detached(commit.clone()),
    };
    let Some((turn, last)) = last_turn_in(call, work, worktree)? else {
        let git_dir = worktree.worktree_of.clone().unwrap_or_default();
        let no_commit = || Error::NoWorktree(NoWorktree::NoCommit(git_dir.into()));
        return worktree.base.as_ref().map(at).ok_or_else(no_commit);
    };
    // Once agentctl has deleted its branch, one of that name is somebody else's.
    let is_ours = Site::of(worktree).description_path().exists();
    let branch = if is_ours { worktree.branch.as_ref() } else { None };
    let tip = branch.and_then(|branch| git.resolve(&format!("refs/heads/{branch}")));
    let is_all_committed = last.dirty == Some(false) || last.changed_count == Some(0);
    let has_patch = |commit: &GitObjectId| has_patch(call, &git, &turn, commit);

    if let (Some(branch), Some(tip)) = (branch, &tip) {
        // A branch that has moved has what the user has made of the work.
        if is_all_committed || last.head.as_ref() != Some(tip) || has_patch(tip) {
            return Ok(Start::Branch(branch.clone()));
        }
    } else if is_all_committed
        && let Some(head) = &last.head
        && git.resolve(&format!("{head}^{{commit}}")).is_some()
    {
        return Ok(at(head));
    } else if let Some(merged) = source_tips(&git, worktree).into_iter().find(has_patch) {
        return Ok(at(&merged));
    }
    Err(Error::NoWorktree(NoWorktree::WorkIsGone(turn.id)))
}

/// The directory without which no later turn could run in `worktree`, if one is gone. That is its
/// repository, or the worktree itself if work has run there and was never compared.
pub(crate) fn missing_for_next_turn(worktree: &Workspace, has_run: bool) -> Option<&Path> {
    let repository = worktree.worktree_of.as_deref().map(Path::new);
    if repository.is_some_and(|repository| !repository.is_dir()) {
        return repository;
    }
    let is_lost = has_run && worktree.changed_count != Some(0) && Site::of(worktree).is_vacant();
    is_lost.then(|| Path::new(&worktree.path))
}

/// The latest turn that ran in the worktree, and how it left it.
fn last_turn_in(
    call: &Call,
    work: &Execution,
    worktree: &Workspace,
) -> Result<Option<(Execution, Workspace)>> {
    let mut turn = work.clone();
    while turn.started_at.is_none() {
        let Some(continues) = turn.continues else { return Ok(None) };
        let Some(earlier) = call.read(|now| Ok(now.find(continues.previous_turn)?))? else {
            return Ok(None);
        };
        turn = earlier;
    }
    let left = turn.workspace.as_deref().filter(|it| it.path == worktree.path).cloned();
    Ok(left.map(|left| (turn, left)))
}

/// Whether `commit` has the changes that `turn` ended with: only then can they be taken out again.
fn has_patch(call: &Call, git: &Git<'_>, turn: &Execution, commit: &GitObjectId) -> bool {
    let check = || {
        let patch = std::fs::read(call.journal().side_files().log(turn.id, Stream::Diff)).ok()?;
        let scratch = tempfile::tempdir().ok()?;
        let git = git.clone().variable("GIT_INDEX_FILE", scratch.path().join("index"));
        let git = git.setting("core.splitIndex", "false");
        git.bytes(&["read-tree", commit.as_str()]).ok()?;
        git.feed(&["apply", "--cached", "--reverse", "--check", "--whitespace=nowarn"], &patch).ok()
    };
    check().is_some()
}
