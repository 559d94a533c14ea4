//! Checks a request for a worktree and decides where it will be. The owner creates it later, when
//! the work is about to start.

use std::path::{Path, PathBuf};

use agentctl_guard::internal::git_directory;
use agentctl_harness::{self as harness, Unsupported};
use agentctl_journal::internal::{Access, BranchName, Execution, Workspace};
use serde::{Deserialize, Serialize};

use super::include::Includes;
use super::site;
use crate::call::Call;
use crate::call::error::{Error, NoWorktree, PathError, Result};
use crate::documents::Warning;
use crate::workspace::changes::Scan;
use crate::workspace::git::{Checkout, Git, Limit};

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct WorktreeRequest {
    /// By default, the branch is named after the execution.
    pub branch: Option<BranchName>,
}

/// A worktree that can be made.
pub(crate) struct WorktreePlan {
    pub workspace: Workspace,
    /// The directory in it that matches the one from which the work was launched.
    pub cwd: String,
    pub warning: Option<Warning>,
}

/// `turn` is the record that the work would have without a worktree. `None` if it has one already.
pub(crate) fn plan_worktree(
    call: &Call,
    turn: &Execution,
    request: &WorktreeRequest,
) -> Result<Option<WorktreePlan>> {
    if let Some(own) = &turn.workspace {
        return match &request.branch {
            Some(other) if own.branch.as_ref() != Some(other) => {
                Err(Error::NoWorktree(NoWorktree::HasOne(own.path.clone())))
            }
            _ => Ok(None),
        };
    }
    if let Some(recipe) = turn
        .recipe
        .as_ref()
        .filter(|it| turn.continues.is_some() && !harness::can_change_directory(it))
    {
        let message = format!(
            "{} keeps a session in its first directory. Delegate a new task with --worktree",
            recipe.harness
        );
        return Err(Error::Unsupported(Unsupported { diagnostic_code: "cwd_fixed", message }));
    }
    let cwd = Path::new(turn.directory().unwrap_or("."));
    let outside = || Error::NoWorktree(NoWorktree::NoRepository(cwd.into()));
    let repository = git_directory(cwd).ok_or_else(outside)?;
    if call.bubblewrap().is_some() {
        return Err(Error::OutsideSandbox("a worktree".into()));
    }
    // Git runs outside the caller's sandbox, with the settings of this repository. The
    // sandbox protects those of the project's own, and of no other.
    if call.confinement().is_some_and(|sandbox| {
        turn.recipe.is_none()
            || sandbox.access() < Access::Coding
            || git_directory(&sandbox.directory).as_ref() != Some(&repository)
    }) {
        return Err(Error::OutsideSandbox(
            "a worktree, except of its own project and for an agent".into(),
        ));
    }
    let checkout = Checkout::around(&call.environment, cwd, Limit::usual())?;
    let top = &checkout.top;
    let no_commit = || Error::NoWorktree(NoWorktree::NoCommit(top.clone()));
    let base = checkout.head.clone().ok_or_else(no_commit)?;
    let git = checkout.refs(&call.environment, Limit::usual());
    let branch = match &request.branch {
        Some(branch) => vet_branch(call, &git, branch, &repository)?,
        None => default_branch(&git, turn)?,
    };

    let path = site::directory(call).join(turn.id.to_string());
    let moved = |from: &Path| {
        Some(
            path.components().chain(from.strip_prefix(top).ok()?.components()).collect::<PathBuf>(),
        )
    };
    let new_cwd = as_text(moved(cwd).ok_or_else(outside)?)?;
    let workspace = Workspace {
        path: as_text(path)?,
        worktree_of: Some(as_text(repository)?),
        made_from: Some(as_text(top.clone())?),
        // A hook may run any of the checkout's files, which a sandboxed caller can write.
        hooks_skipped: call.confinement().is_some(),
        branch: Some(branch),
        base: Some(base),
        ..Workspace::default()
    };

    let scan = Scan { call, scratch: &std::env::temp_dir(), limit: Limit::usual() };
    // The owner looks again, but by then a detached launch could no longer be refused.
    Includes::find(&scan, &workspace)?;
    let is_dirty = scan.is_dirty(&checkout)?;
    let message = format!(
        "{} has uncommitted changes, which the worktree will not have. If the work needs them, commit them and launch it again",
        top.display()
    );
    let warning = is_dirty.then(|| Warning::new("uncommitted_changes_left_out", message));
    Ok(Some(WorktreePlan { workspace, cwd: new_cwd, warning }))
}

fn default_branch(git: &Git<'_>, turn: &Execution) -> Result<BranchName> {
    // Git cannot have both `agentctl` and `agentctl/…`.
    let prefix =
        if git.resolve("refs/heads/agentctl").is_some() { "agentctl-" } else { "agentctl/" };
    let name = turn.id.to_string().replacen("exec-", prefix, 1);
    name.parse().map_err(|why| Error::system("name a branch", why))
}

fn vet_branch(
    call: &Call,
    git: &Git<'_>,
    branch: &BranchName,
    repository: &Path,
) -> Result<BranchName> {
    let branch = branch.clone();
    let reference = format!("refs/heads/{branch}");
    if git.run(&["check-ref-format", &reference])?.status != Some(0) || branch.as_str() == "HEAD" {
        return Err(Error::NoWorktree(NoWorktree::BranchInvalid(branch)));
    }
    // Git cannot have both `a` and `a/b`. As a pattern, each part of the name finds all below it.
    let first_part =
        format!("refs/heads/{}", branch.as_str().split('/').next().unwrap_or_default());
    let related = git.text(&["for-each-ref", "--format=%(refname)", &first_part])?;
    let clashes = |other: &str| {
        Path::new(other).starts_with(&reference) || Path::new(&reference).starts_with(other)
    };
    // Work that is still queued has not made its branch yet.
    let is_promised = |work: &Execution| {
        (work.workspace.as_ref()).is_some_and(|it| {
            it.branch.as_ref().is_some_and(|other| clashes(&format!("refs/heads/{other}")))
                && it.worktree_of.as_deref().map(Path::new) == Some(repository)
        })
    };
    let live = || call.read(|now| Ok(now.open_executions(|row| !row.state.is_terminal())?));
    if related.lines().any(clashes) || live()?.iter().any(is_promised) {
        return Err(Error::NoWorktree(NoWorktree::BranchExists(branch)));
    }
    Ok(branch)
}

fn as_text(path: PathBuf) -> Result<String> {
    Ok(path.into_os_string().into_string().map_err(PathError::NotUtf8)?)
}
