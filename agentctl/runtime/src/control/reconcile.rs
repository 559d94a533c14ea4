//! Finishes what dead processes left undone: settles their work, and sends their notifications.

use std::collections::HashSet;
use std::time::SystemTime;

use agentctl_guard::internal::{liveness, restore_records, sweep_orders, uncommitted};
use agentctl_journal::internal::{Execution, Liveness, sweep_drafts};
use agentctl_journal::{Error as JournalError, ExecutionId};

use crate::call::Call;
use crate::call::error::Result;
use crate::control::owner_note;
use crate::notify;

/// The executions that were put right, or would be.
#[derive(Debug, Default)]
pub struct Repairs {
    /// Recorded again, because the journal had lost them.
    pub restored: Vec<ExecutionId>,
    /// Ended with the outcome that their owner had kept.
    pub committed: Vec<ExecutionId>,
    pub orphaned: Vec<ExecutionId>,
    /// Their changes have been merged by hand, so their worktrees are set aside.
    pub merged: Vec<ExecutionId>,
}

/// Also returns how many notifications arrived.
pub fn reconcile(call: &Call) -> Result<(Repairs, usize)> {
    let mut repairs = Repairs { restored: restore_records(call.journal())?, ..Repairs::default() };
    let journal = call.journal();
    // This may write, which can bring to light a killed owner's admission. So it comes first.
    let _ = sweep_orders(journal);
    settle(call, &mut repairs)?;
    journal.side_files().sweep_spares(|id| {
        let record = journal.read_complete(call.read_deadline(), |now| now.find(id));
        record.map_or(true, |found| found.is_some_and(|it| !it.state.is_terminal()))
    });
    journal.side_files().sweep_waiters();
    sweep_drafts(journal, SystemTime::now());
    crate::workspace::sweep_leftovers(call);
    crate::workspace::sweep_worktrees(call, false);
    repairs.merged = crate::workspace::notice_merged(call, false)?;
    Ok((repairs, notify::retry_all(call)?))
}

/// What [`reconcile`] would do to executions. Work that has no record is listed only as restored.
pub fn plan(call: &Call) -> Result<Repairs> {
    let mut repairs = Repairs::default();
    match call.journal().check_complete(call.read_deadline()) {
        Err(JournalError::Unrecorded(lost)) => repairs.restored = lost,
        complete => complete?,
    }
    if call.journal().path().exists() {
        for work in unsettled(call)? {
            match uncommitted(call.journal().side_files(), &work) {
                Some(_) => repairs.committed.push(work.id),
                None => repairs.orphaned.push(work.id),
            }
        }
        repairs.merged = crate::workspace::notice_merged(call, true)?;
    }
    Ok(repairs)
}

/// The work that is recorded as running, but whose owner is gone or has kept an outcome.
pub(crate) fn unsettled(call: &Call) -> Result<Vec<Execution>> {
    let files = call.journal().side_files();
    let running = || call.read(|now| Ok(now.open_executions(|row| !row.state.is_terminal())?));
    let is_suspect = |work: &Execution| {
        (work.remote.is_none() && liveness(files, work) == Liveness::Exited)
            || uncommitted(files, work).is_some()
    };
    let suspects: HashSet<_> = running()?.into_iter().filter(is_suspect).map(|it| it.id).collect();
    // Only a snapshot after the probe tells a lost owner from one that has just committed.
    Ok(running()?.into_iter().filter(|work| suspects.contains(&work.id)).collect())
}

/// Repeats until nothing new is found. A killed owner's last commit may become visible only with
/// the next write, and that commit may have recorded an automatic turn, which is then lost too.
fn settle(call: &Call, repairs: &mut Repairs) -> Result<()> {
    let mut tried = HashSet::new();
    loop {
        let mut round = unsettled(call)?;
        round.retain(|work| tried.insert(work.id));
        if round.is_empty() {
            return Ok(());
        }
        for work in round {
            match owner_note::settle(call, &work)?.map(|settled| settled.lost_owners_note) {
                Some(Some(_)) => repairs.orphaned.push(work.id),
                Some(None) => repairs.committed.push(work.id),
                None => {}
            }
        }
    }
}
