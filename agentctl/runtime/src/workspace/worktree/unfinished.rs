//! Finds the worktrees whose files are not the whole of their work.

use agentctl_journal::internal::Workspace;

use super::history::source_tips;
use super::site::Site;
use crate::call::Call;
use crate::call::error::{Result, Unfinished};
use crate::workspace::git::{Limit, git_dir_of, operation_in_progress};

/// In the middle of a rebase, the files may have conflict markers and lack the later commits.
///
/// Files without changes may only mean that `HEAD` has left the branch which holds the work. With
/// changes, they are taken to replace that branch, as when the work has gone on in another.
pub(in crate::workspace) fn why_unfinished(
    call: &Call,
    worktree: &Workspace,
    has_changes: bool,
) -> Result<Option<Unfinished>> {
    let site = Site::of(worktree);
    if let Some(operation) = operation_in_progress(&git_dir_of(site.path())) {
        return Ok(Some(Unfinished::Operation(operation)));
    }
    if has_changes || !site.is_whole() {
        return Ok(None);
    }
    let Some(made) = site.description() else { return Ok(None) };
    let (Some(branch), Some(base)) = (&made.branch, &made.base) else { return Ok(None) };
    let refs = site.checkout(call, Limit::usual())?.refs(&call.environment, Limit::usual());
    let own = format!("refs/heads/{branch}");
    let words = ["rev-list", "-1", "--ignore-missing", &own, "--not", "HEAD", base.as_str()];
    let mut command = Vec::from(words.map(String::from));
    command.extend(source_tips(&refs, &made).iter().map(ToString::to_string));
    let has_left_commits = !refs.text(&command)?.is_empty();
    Ok(has_left_commits.then(|| Unfinished::LeftBranch(branch.to_string())))
}
