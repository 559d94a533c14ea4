//! Removes the worktrees that hold nothing, and what an interrupted checkout has left.

use std::fs;
use std::io;
use std::path::Path;

use agentctl_journal::ExecutionId;
use agentctl_journal::internal::{Execution, Liveness, State, Workspace};

use super::applied::AppliedPatch;
use super::aside::{set_aside, sweep_set_aside};
use super::claim::Claim;
use super::history::head_log;
use super::site::{Site, directory, kept_worktrees, repository};
use crate::call::Call;
use crate::call::error::{Error, Result};
use crate::platform::directories_in_use;
use crate::workspace::changes::{Baseline, Changes, Scan};
use crate::workspace::dir_lock::DirLock;
use crate::workspace::disk::remove_tree;
use crate::workspace::git::Limit;

/// How a worktree without changes has gone.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(in crate::workspace) enum Removal {
    Deleted,
    /// It had new files that Git ignores.
    SetAside,
}

/// Whether nothing but `ending` runs in the worktree, or is queued to. In any doubt, something does.
pub(in crate::workspace) fn is_idle(
    call: &Call,
    worktree: &Workspace,
    ending: Option<ExecutionId>,
) -> bool {
    has_no_other_work(call, worktree, ending)
        && !directories_in_use().any(|directory| directory.starts_with(&worktree.path))
}

fn has_no_other_work(call: &Call, worktree: &Workspace, ending: Option<ExecutionId>) -> bool {
    let live = call.journal().read_complete(call.read_deadline(), |now| {
        now.open_executions(|row| row.state != State::Completed)
    });
    let Ok(live) = live else { return false };
    // An interrupted guest cannot make the worktree again when it is resumed.
    let needs_its_directory = |work: &Execution| {
        !work.state.is_terminal()
            || (work.worktree().is_none() && work.can_be_resumed(Liveness::Exited))
    };
    let others = live.iter().filter(|work| Some(work.id) != ending && needs_its_directory(work));
    !others.filter_map(|work| work.directory()).any(|it| Path::new(it).starts_with(&worktree.path))
}

/// Removes the worktree and its branch if they hold no change and no commit.
///
/// `changes` must have been found after [`is_idle`] held, or a process could have written since.
pub(in crate::workspace) fn remove_if_empty(
    call: &Call,
    worktree: &Workspace,
    baseline: &Baseline,
    changes: &Changes,
    ending: Option<ExecutionId>,
) -> Option<Removal> {
    let site = Site::of(worktree);
    let made = site.description()?;
    if !changes.are_none()
        || !holds_no_commit(call, &made, baseline).ok()?
        || baseline.may_hide_changes()
        || AppliedPatch::has_changes(worktree)
    {
        return None;
    }
    let has_other_files = !baseline.accounts_for_every_file();
    let claim = Claim::try_take(site)?;
    let is_locked_by_user = baseline.checkout.git_dir.join("locked").exists();
    if is_locked_by_user || !has_no_other_work(call, worktree, ending) {
        return None;
    }
    if has_other_files {
        // Even if a later step has failed, the worktree is gone once its files have moved.
        let _ = set_aside(call, &claim, &made);
        return (!site.path().exists()).then_some(Removal::SetAside);
    }
    let _turn = lock_repository(&made, Limit::usual()).ok()?;
    discard(call, worktree).ok()?;
    delete_unused_branch(call, &made);
    Some(Removal::Deleted)
}

fn holds_no_commit(call: &Call, made: &Workspace, baseline: &Baseline) -> Result<bool> {
    let (Some(base), Some(branch)) = (&made.base, &made.branch) else { return Ok(false) };
    let refs = baseline.checkout.refs(&call.environment, Limit::usual());
    let tips = refs.start(&["rev-parse", "HEAD", &format!("refs/heads/{branch}")], b"")?;
    // A commit that was made and then left is only in the worktree's own log of HEAD.
    let visits = head_log(&refs)?;
    let tips = String::from_utf8_lossy(&tips.finish()?.success()?).into_owned();
    let mut commits = tips.lines().chain(visits.iter().map(|visit| visit.commit.as_str()));
    Ok(commits.all(|commit| commit == base.as_str()))
}

/// Clears the site of a worktree in which nothing has run, or whose directory is gone.
pub(super) fn discard_unfinished(
    call: &Call,
    worktree: &Workspace,
    limit: Limit<'_>,
) -> Result<()> {
    let _turn = lock_repository(worktree, limit)?;
    discard(call, worktree)
}

/// The directory is renamed, so that nobody sees half of it and nobody waits for its deletion.
/// [`sweep_unfinished`] deletes it.
fn discard(call: &Call, worktree: &Workspace) -> Result<()> {
    let site = Site::of(worktree);
    let _ = fs::remove_dir_all(site.removed());
    match fs::rename(site.path(), site.removed()) {
        Err(error) if error.kind() != io::ErrorKind::NotFound => {
            return Err(Error::system("remove the worktree", error));
        }
        _ => {}
    }
    let _ = fs::remove_dir_all(site.baseline_directory());
    // The second `--force` is for the lock that an interrupted `git worktree add` leaves.
    repository(call, worktree, Limit::usual()).run(&[
        "worktree",
        "remove",
        "--force",
        "--force",
        &worktree.path,
    ])?;
    Ok(())
}

/// The branch goes only if it is still at the base, and nobody has it checked out.
pub(super) fn delete_unused_branch(call: &Call, made: &Workspace) {
    let (Some(branch), Some(base)) = (&made.branch, &made.base) else { return };
    let git = repository(call, made, Limit::usual());
    let reference = format!("refs/heads/{branch}");
    let Ok(checkouts) = git.text(&["worktree", "list", "--porcelain"]) else { return };
    if checkouts.lines().any(|line| line.strip_prefix("branch ") == Some(&reference)) {
        return;
    }
    if git.bytes(&["update-ref", "-d", &reference, base.as_str()]).is_ok() {
        let _ = fs::remove_file(Site::of(made).description_path());
    }
}

/// Two of Git's worktree commands at once can each fail on the other's unfinished files, so they take
/// turns in each repository. `None` on a file system that cannot lock a directory.
pub(super) fn lock_repository(worktree: &Workspace, limit: Limit<'_>) -> Result<Option<DirLock>> {
    let git_dir = Path::new(worktree.worktree_of.as_deref().unwrap_or_default());
    match DirLock::wait_for(git_dir, limit) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
        taken => taken.map_err(|error| Error::system("lock the repository's worktrees", error)),
    }
}

/// Deletes removed worktrees, those whose maker has died or whose time aside is up, and the baselines
/// of those that are gone.
pub(in crate::workspace) fn sweep_unfinished(call: &Call) {
    for entry in fs::read_dir(directory(call)).into_iter().flatten().flatten() {
        let found = entry.path();
        let path = found.with_extension("");
        let site = Site::at(&path);
        if found == site.making() {
            discard_abandoned(call, site);
        } else if found == site.claim() || found == site.parked() {
            // Taking the claim undoes what a holder that was killed has left.
            Claim::try_take(site);
        } else if found == site.aside() {
            sweep_set_aside(call, site);
        } else if found == site.baseline_directory() && site.is_vacant() {
            let _ = fs::remove_dir_all(&found);
        }
        if found == site.making() || found == site.removed() {
            remove_tree(&site.removed());
        }
    }
}

fn discard_abandoned(call: &Call, site: Site<'_>) {
    let Some(made) = site.description() else { return };
    // The Git that its maker started may still be writing.
    if !is_idle(call, &made, None) {
        return;
    }
    let Ok(_making) = DirLock::try_take(&site.making()) else { return };
    // Its maker may have finished between the listing and the lock.
    if site.making().exists() && discard_unfinished(call, &made, Limit::usual()).is_ok() {
        delete_unused_branch(call, &made);
        let _ = fs::remove_dir(site.making());
    }
}

/// Removes the worktrees that hold nothing after all: those that were in use when their work ended,
/// and those whose first execution has expired, since its owner may have been lost. An expired one
/// that has been found to hold work is looked at again only if `thorough`.
pub fn sweep_worktrees(call: &Call, thorough: bool) {
    for (id, worktree) in kept_worktrees(call) {
        if !(thorough || worktree.dirty.is_none()) || !Site::of(&worktree).is_whole() {
            continue;
        }
        let turns = call.read(|now| match now.find(id)? {
            Some(first) => Ok(now.worktree_turns(&first)?),
            None => Ok(None),
        });
        let Ok(turns) = turns else { continue };
        let has_expired = turns.is_none();
        let is_due = turns.is_none_or(|turns| {
            let left = turns.last_finished().and_then(Execution::worktree);
            left.is_some_and(|it| it.may_have_changes && it.disposition.is_none())
        });
        if is_due && !remove_if_unused(call, &worktree).unwrap_or(false) && has_expired {
            let _ =
                Site::of(&worktree).describe(&Workspace { dirty: Some(true), ..worktree.clone() });
        }
    }
    sweep_unfinished(call);
}

/// If `ended` ran in the worktree of other work, it may have been the last thing to keep that there.
pub(crate) fn sweep_after_guest(call: &Call, ended: ExecutionId) {
    let Ok(Some(work)) = call.read(|now| Ok(now.find(ended)?)) else { return };
    let is_in_a_worktree = |it: &str| Path::new(it).starts_with(directory(call));
    if work.worktree().is_none() && work.directory().is_some_and(is_in_a_worktree) {
        sweep_worktrees(call, false);
    }
}

fn remove_if_unused(call: &Call, worktree: &Workspace) -> Result<bool> {
    let Some(base) = &worktree.base else { return Ok(false) };
    if !is_idle(call, worktree, None) {
        return Ok(false);
    }
    let scan = Scan { call, scratch: &std::env::temp_dir(), limit: Limit::usual() };
    let mut baseline = Site::of(worktree).baseline(&scan, base)?;
    let changes = baseline.compare(&scan, Some(base), Some(base))?;
    Ok(remove_if_empty(call, worktree, &baseline, &changes, None).is_some())
}
