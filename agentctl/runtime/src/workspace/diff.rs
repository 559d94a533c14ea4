//! The patch of what local work has changed, and the warnings that go with a workspace.

use std::fs;

use agentctl_journal::internal::{Execution, Stream, Workspace};

use super::changes::Scan;
use super::dir_lock::DirLock;
use super::git::Limit;
use super::tracker::look;
use super::worktree::{Site, record_or_stand_in};
use crate::call::Call;
use crate::call::error::{Error, Result};
use crate::documents::Warning;

const MAX_NAMED: usize = 10;

pub(crate) struct Patch {
    pub bytes: Vec<u8>,
    /// What the patch covers, and what it leaves out.
    pub workspace: Workspace,
}

/// The patch of a launch: of `work` and of the automatic turn after it.
///
/// It is of the files as they are now for as long as the work has them to itself, which a worktree
/// always has. Otherwise it is the one that was kept at the end.
pub(crate) fn diff(call: &Call, work: &Execution) -> Result<Patch> {
    let successor = call.read(|now| Ok(now.with_follow_ups(work.clone())?.split_off(1).pop()))?;
    let live = live(call, work, successor.as_ref().unwrap_or(work));
    if let Some(Ok(patch)) = live {
        return Ok(patch);
    }
    // The work may have ended meanwhile, and taken its baseline with it.
    let last = successor.as_ref().unwrap_or(work).id;
    let last = call.read(|now| record_or_stand_in(call, now, last))?;
    let has_worktree =
        last.workspace.as_deref().is_some_and(|it| it.is_worktree() && Site::of(it).is_whole());
    match live {
        Some(Err(error)) if has_worktree || !last.state.is_terminal() => Err(error),
        _ if last.started_at.is_none() && last.id != work.id => kept(call, work),
        _ => kept(call, &last),
    }
}

/// `None` if the files are no longer the work's own, or cannot be compared from here.
fn live(call: &Call, work: &Execution, last: &Execution) -> Option<Result<Patch>> {
    // An automatic turn shares the baseline of the turn before it, unless it has been resumed.
    let first = match last.automatic_predecessor() {
        Some(before) if last.resumes.is_none() => before,
        _ => last.id,
    };
    let directory = call.journal().side_files().baseline(first);
    let mut workspace = match work
        .workspace
        .as_ref()
        .and_then(|it| it.for_next_turn(work.directory()))
    {
        Some(worktree) if Site::of(&worktree).is_whole() => {
            Workspace { head: work.workspace.as_ref()?.head.clone(), ..*worktree }
        }
        None if !last.state.is_terminal() && !work.omit_result && DirLock::is_held(&directory) => {
            Workspace::default()
        }
        _ => return None,
    };
    // A read-only sandbox has nowhere to work.
    let scratch = tempfile::tempdir().ok()?;
    let scan = Scan { call, scratch: scratch.path(), limit: Limit::usual() };
    let compared = look(&scan, &mut workspace, &directory).and_then(|(baseline, changes)| {
        if !workspace.is_worktree() {
            workspace.path = baseline.checkout.top.to_string_lossy().into();
            workspace.base = baseline.checkout.head;
        }
        changes.patch
    });
    Some(match compared {
        Ok(bytes) => Ok(Patch { bytes, workspace }),
        Err(error) => Err(Error::NoDiff { id: work.id, why: error.to_string() }),
    })
}

fn kept(call: &Call, work: &Execution) -> Result<Patch> {
    let none = |why: &str| Err(Error::NoDiff { id: work.id, why: why.into() });
    let workspace = work.workspace.as_deref().cloned().unwrap_or_default();
    let bytes = match (workspace.changed_count, &workspace.not_followed) {
        (Some(0), _) => Vec::new(),
        (_, Some(why)) => return none(why),
        (Some(_), _) => match fs::read(call.journal().side_files().log(work.id, Stream::Diff)) {
            Ok(bytes) => bytes,
            Err(_) if work.omit_result => return none("it ran with --no-store-result"),
            Err(error) => return none(&format!("its patch cannot be read: {error}")),
        },
        _ if work.started_at.is_none() => return none("it has not started"),
        _ if workspace.is_worktree() => return none("its worktree is gone, and no patch was kept"),
        _ => {
            return none(
                "changes are followed only in a worktree, and for an agent that may write in a Git \
                 checkout, if its result is stored and it has not lost its owner",
            );
        }
    };
    Ok(Patch { bytes, workspace })
}

/// What went wrong around the work, without failing it.
pub(crate) fn warnings(workspace: &Workspace) -> impl Iterator<Item = Warning> {
    let hook = workspace.hook_failure.as_ref().map(|how| {
        let message = format!("the post-checkout hook failed, and the work ran without it ({how})");
        Warning::new("checkout_hook_failed", message)
    });
    let not_followed = workspace.not_followed.as_ref().map(|why| {
        Warning::new("changes_not_followed", format!("no patch of its changes was kept: {why}"))
    });
    let set_aside = workspace.set_aside.then(|| {
        let id = workspace.path.rsplit('/').next().unwrap_or_default();
        let message = format!(
            "its only new files are ignored ones, so its worktree was set aside for seven days. \
             `agentctl data restore {id}` brings it back"
        );
        Warning::new("worktree_set_aside", message)
    });
    let not_included = workspace.not_included.as_ref().map(|what| {
        let message = format!("the work ran without part of what .worktreeinclude lists: {what}");
        Warning::new("worktreeinclude_incomplete", message)
    });
    hook.into_iter().chain(not_included).chain(not_followed).chain(set_aside)
}

/// Names what a patch leaves out, if it leaves anything out.
pub fn incomplete_diff_warning(workspace: &Workspace) -> Option<Warning> {
    let named = &workspace.not_in_diff[..workspace.not_in_diff.len().min(MAX_NAMED)];
    let more = match workspace.left_out_count().checked_sub(named.len())? {
        0 if named.is_empty() => return None,
        0 => String::new(),
        more => format!(" and {more} more"),
    };
    let message = format!(
        "the patch lacks changes to {}{more}. Take those from {}",
        named.join(", "),
        workspace.path
    );
    Some(Warning::new("diff_incomplete", message).detail("paths", workspace.not_in_diff.clone()))
}
