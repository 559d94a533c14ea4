//! Finishes what dead processes left undone: settles their work, and sends their notifications.

use std::collections::HashSet;
use std::time::SystemTime;

use agentctl_guard::internal::liveness;
use agentctl_journal::ExecutionId;
use agentctl_journal::internal::{Execution, Liveness, sweep_drafts};

use crate::call::Call;
use crate::error::Result;
use crate::{notify, owner_note};

/// Returns the executions that it settled as orphaned, and how many notifications arrived.
pub fn reconcile(call: &Call) -> Result<(Vec<ExecutionId>, usize)> {
    let orphaned = settle(call)?;
    call.journal().side_files().sweep_waiters();
    sweep_drafts(call.journal(), SystemTime::now());
    Ok((orphaned, notify::retry_all(call)?))
}

/// The running work whose owner is gone.
pub fn lost(call: &Call) -> Result<Vec<Execution>> {
    let running = || call.read(|now| Ok(now.open_executions(|row| !row.state.is_terminal())?));
    let is_lost = |work: &Execution| {
        work.remote.is_none() && liveness(call.journal().side_files(), work) == Liveness::Exited
    };
    let suspects: HashSet<_> = running()?.into_iter().filter(is_lost).map(|work| work.id).collect();
    // Only a snapshot after the probe tells a lost owner from one that has just committed.
    Ok(running()?.into_iter().filter(|work| suspects.contains(&work.id)).collect())
}

/// Repeats until nothing new is found. A killed owner's last commit may become visible only with
/// the next write, and that commit may have recorded an automatic turn, which is then lost too.
fn settle(call: &Call) -> Result<Vec<ExecutionId>> {
    let (mut orphaned, mut tried) = (Vec::new(), HashSet::new());
    loop {
        let mut round = lost(call)?;
        round.retain(|work| tried.insert(work.id));
        if round.is_empty() {
            return Ok(orphaned);
        }
        for work in round {
            if owner_note::settle_if_lost(call, &work)? {
                orphaned.push(work.id);
            }
        }
    }
}
