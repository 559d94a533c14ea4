//! Finds the worktrees whose files are not the whole of their work.

use agentctl_journal::internal::Workspace;

use super::history::source_tips;
use super::site::Site;
use crate::call::Call;
use crate::call::error::{Result, Unfinished};
use crate::workspace::git::{Limit, git_dir_of, operation_in_progress};

/// In the middle of a rebase, the files may have conflict markers and lack the later commits.
///
/// If `HEAD` has left the branch that holds the work's commits, the files lack them. They are taken
/// to replace that branch only if the work has gone on elsewhere, with changes and new commits.
pub(in crate::workspace) fn why_unfinished(
    call: &Call,
    worktree: &Workspace,
    has_changes: bool,
) -> Result<Option<Unfinished>> {
    let site = Site::of(worktree);
    if let Some(operation) = operation_in_progress(&git_dir_of(site.path())) {
        return Ok(Some(Unfinished::Operation(operation)));
    }
    if !site.is_whole() {
        return Ok(None);
    }
    let Some(made) = site.description() else { return Ok(None) };
    let (Some(branch), Some(base)) = (&made.branch, &made.base) else { return Ok(None) };
    let refs = site.checkout(call, Limit::usual())?.refs(&call.environment, Limit::usual());
    let own = format!("refs/heads/{branch}");
    let has_commits_beyond = |tip: &str, others: &[String]| -> Result<bool> {
        let mut command = Vec::from(["rev-list", "-1", "--ignore-missing", tip].map(String::from));
        command.extend(others.iter().map(|other| format!("^{other}")));
        Ok(!refs.text(&command)?.is_empty())
    };
    // This is the usual case, and is settled without a look at the checkout.
    if !has_commits_beyond(&own, &["HEAD".into()])? {
        return Ok(None);
    }
    let mut not_own = vec![base.to_string()];
    not_own.extend(source_tips(&refs, &made).iter().map(ToString::to_string));
    let has_own_commits =
        |tip, other: &str| has_commits_beyond(tip, &[&not_own[..], &[other.into()]].concat());
    let has_gone_on = has_changes && has_own_commits("HEAD", &own)?;
    let has_left_commits = !has_gone_on && has_own_commits(&own, "HEAD")?;
    Ok(has_left_commits.then(|| Unfinished::LeftBranch(branch.to_string())))
}
