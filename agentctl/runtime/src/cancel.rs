//! Cancels work, and waits until it has ended.

use std::time::Duration;

use agentctl_guard::Error as GuardError;
use agentctl_journal::ExecutionId;
use agentctl_journal::internal::{Execution, Snapshot};

use crate::call::Call;
use crate::error::{Error, Result};
use crate::monitor::begin_wait;
use crate::{owner_note, remote};

/// Work gets 5 s between TERM and KILL. An owner that takes this long is stopped or stuck.
const TIMEOUT: Duration = Duration::from_secs(60);

/// Returns the executions that had not ended, once they all have. If a host cannot be reached,
/// everything else is still stopped first. It has its own time limit, not the call's.
pub fn cancel(call: &Call, id: ExecutionId, recursive: bool) -> Result<Vec<ExecutionId>> {
    let marked = agentctl_guard::cancel(call.journal(), id, recursive)?;
    marked.iter().for_each(|&id| owner_note::wake(call, id));
    let unreached = recursive.then(|| remote::cancel_beyond(call, id).err()).flatten();
    let mut unreached = unreached.map(|error| call.explain(&error));
    let (wait, mut monitor) = begin_wait(call);
    monitor.reports_uncommitted = true;
    let (mut wait, mut pending) = (wait.timeout(TIMEOUT), marked.clone());
    loop {
        let mut running = wait.read(|snapshot| still_running(snapshot, &pending))?;
        running.retain(|execution| {
            let trouble = monitor.remote.trouble(execution);
            unreached = unreached.take().or_else(|| trouble.cloned());
            trouble.is_none()
        });
        if running.is_empty() {
            let pending = |cause| Err(Error::CancelPending { id, recursive, cause });
            return unreached.map_or(Ok(marked), pending);
        }
        pending = running.iter().map(|execution| execution.id).collect();
        // All must end, so one local owner is enough to wait on. Each host has yet to be told.
        let (here, mut watched): (Vec<_>, Vec<_>) =
            running.iter().partition(|e| e.remote.is_none());
        watched.extend(here.first());
        wait.until_change(&watched, &mut monitor)?;
    }
}

/// Remote work may turn out to have gone on with an automatic turn, which then takes its place.
fn still_running(
    snapshot: &Snapshot<'_>,
    ids: &[ExecutionId],
) -> Result<Vec<Execution>, GuardError> {
    let mut running = Vec::new();
    for &id in ids {
        // Only work that has ended and been collected expires.
        let Some(mut execution) = snapshot.find(id)? else { continue };
        if let Some(successor) = execution.automatic_successor() {
            execution = snapshot.execution(successor)?;
        }
        running.extend((!execution.state.is_terminal()).then_some(execution));
    }
    Ok(running)
}
