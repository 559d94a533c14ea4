//! A worktree can outlive the records of its executions: an earlier release let them expire. It
//! then gets a stand-in record, which is never stored, so that it can be reviewed like any other.

use agentctl_journal::ExecutionId;
use agentctl_journal::internal::{Digest, Execution, Name, Snapshot, State, Workspace, now};

use super::site::kept_worktree;
use crate::call::error::{Error, Result};
use crate::call::{Call, lookup};

/// The record of `id`, or a stand-in if only the worktree that was made for it is left.
pub fn record_or_stand_in(
    call: &Call,
    snapshot: &Snapshot<'_>,
    id: ExecutionId,
) -> Result<Execution> {
    match lookup::by_id(snapshot, id) {
        Err(gone @ (Error::NotFound(_) | Error::Expired { .. })) => stand_in(call, id).ok_or(gone),
        found => found,
    }
}

/// How the work ended is no longer known. It counts as completed, so that it can be applied.
pub(crate) fn stand_in(call: &Call, id: ExecutionId) -> Option<Execution> {
    let worktree = kept_worktree(call, id).filter(Workspace::is_worktree)?;
    let name = worktree.branch.as_ref().map_or_else(|| id.to_string(), ToString::to_string);
    let now = now();
    Some(Execution {
        state: State::Completed,
        started_at: Some(now),
        terminal_at: Some(now),
        cwd: Some(worktree.path.clone()),
        workspace: Some(Box::new(worktree)),
        ..Execution::new(id, name, Name::builtin("process"), Digest::of(b""), now)
    })
}

/// A stored record has been written at least once.
pub(in crate::workspace) fn is_stand_in(work: &Execution) -> bool {
    work.revision == 0
}
