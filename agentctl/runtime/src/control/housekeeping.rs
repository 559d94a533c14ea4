//! What an owner does for the journal once its own work is safe. There is no daemon to do it.
//!
//! Failures are ignored, because there is nobody to report them to. The next owner, `reconcile` or
//! `data cleanup` does what was left.

use std::time::SystemTime;

use agentctl_guard::internal::sweep_orders;
use agentctl_journal::ExecutionId;
use agentctl_journal::internal::{now, sweep_drafts};

use crate::call::Call;
use crate::call::error::Result;
use crate::{notify, workspace};

/// Runs after the terminal commit of `id`, and after its waiters have been woken.
pub(crate) fn after_commit(call: &Call, id: ExecutionId) {
    let _ = notify::deliver(call, id);
    sweep_files(call, id);
    workspace::sweep_after_guest(call, id);
    let _ = expire_history(call);
}

/// As [`after_commit`], for a call that has settled the work of a lost owner. Retention is skipped,
/// because that call's caller is waiting.
pub(crate) fn after_settling(call: &Call, id: ExecutionId) {
    sweep_files(call, id);
    notify::dispatch_and_linger(call, id);
}

fn sweep_files(call: &Call, id: ExecutionId) {
    call.journal().side_files().sweep_owner(id);
    sweep_shared_files(call);
}

/// Removes what dead processes have left, apart from the files that are named after an execution.
pub(crate) fn sweep_shared_files(call: &Call) {
    call.journal().side_files().sweep_waiters();
    workspace::sweep_leftovers(call);
}

/// If the config cannot be read, nothing is removed: it may be one that turns retention off.
fn expire_history(call: &Call) -> Result<()> {
    let Some(period) = call.settings()?.config.journal.retention.period() else { return Ok(()) };
    let now = now();
    if call.journal().retention_step(now.before(period), now)?.executions > 0 {
        sweep_drafts(call.journal(), SystemTime::now());
        workspace::sweep_worktrees(call, false);
        sweep_orders(call.journal())?;
    }
    Ok(())
}
