//! Closes results that nobody is going to read.

use std::collections::BTreeSet;

use agentctl_guard::internal::{Filter, acknowledge, liveness, uncommitted};
use agentctl_journal::ExecutionId;
use agentctl_journal::internal::{
    AcknowledgementSource, Execution, Liveness, Snapshot, State, Timestamp,
};

use crate::call::error::Result;
use crate::call::lookup::choice::Choice;
use crate::call::{Call, lookup};
use crate::control::{owner_note, reconcile};
use crate::documents::Warning;
use crate::remote;

/// Keeps each transaction short, so that other writers get their turn.
const BATCH: usize = 512;

/// Acknowledges terminal executions without a delivery. Returns a warning for each host that could
/// not be told.
pub fn dismiss(
    call: &Call,
    source: AcknowledgementSource,
    ids: &[ExecutionId],
) -> Result<Vec<Warning>> {
    let mut unreached = Vec::new();
    for batch in ids.chunks(BATCH) {
        let closed = acknowledge(call.journal(), source, batch)?;
        unreached.extend(remote::acknowledge(call, source, &closed));
    }
    Ok(unreached)
}

/// The work that has ended with its owner, as in a reboot, and is still recorded as running. Each
/// has the state that settling will give it. Settling stops processes, which is not for `dismiss`
/// to do, so work that runs on without its owner is left out. So is work whose owner has kept an
/// outcome, which nobody has had the chance to see.
pub fn ended_unrecorded(call: &Call) -> Result<Vec<Execution>> {
    let files = call.journal().side_files();
    // Looking for processes is slow, and a long queue has none.
    let runs_on =
        |id| owner_note::has_spawned(call, id) && owner_note::is_work_still_running(call, id);
    let mut lost = reconcile::unsettled(call)?;
    lost.retain(|work| {
        liveness(files, work) == Liveness::Exited
            && uncommitted(files, work).is_none()
            && !runs_on(work.id)
    });
    for work in &mut lost {
        work.state = State::Orphaned;
    }
    Ok(lost)
}

/// Records the end of those of `unrecorded` that are `chosen`, so that they can be dismissed.
pub fn record_ends(call: &Call, unrecorded: &[Execution], chosen: &[ExecutionId]) -> Result<()> {
    for work in unrecorded.iter().filter(|work| chosen.contains(&work.id)) {
        if let Some(record) = call.read(|snapshot| Ok(snapshot.find(work.id)?))? {
            owner_note::settle(call, &record)?;
        }
    }
    Ok(())
}

/// Those of `ids` that are not collected, or could be resumed. One that is unknown or still running refuses them all.
pub fn still_open(
    snapshot: &Snapshot<'_>,
    ids: &[ExecutionId],
    unrecorded: &[Execution],
) -> Result<Vec<ExecutionId>> {
    let mut open = Vec::new();
    for &id in BTreeSet::from_iter(ids) {
        if unrecorded.iter().any(|work| work.id == id) {
            open.push(id);
            continue;
        }
        let entry = snapshot.entry(lookup::ended(snapshot, id)?)?;
        if entry.acknowledgement.is_none() || entry.execution.interrupted.is_some() {
            open.push(id);
        }
    }
    Ok(open)
}

/// The uncollected results and the interrupted work that the caller means by `filter`, and that
/// ended before `cutoff` if there is one.
pub fn ended(
    call: &Call,
    snapshot: &Snapshot<'_>,
    filter: &Filter,
    cutoff: Option<Timestamp>,
    unrecorded: &[Execution],
) -> Result<Vec<ExecutionId>> {
    let choice = Choice::new(call, snapshot, |work| filter.matches(work))?;
    let mut ended = choice.open(snapshot, |row| row.state.is_terminal())?;
    let interrupted = snapshot.collected_interrupted(call.journal().side_files())?;
    ended.extend(choice.among(snapshot, interrupted)?);
    // Nobody knows when these ended, so no cutoff chooses them.
    if cutoff.is_none() {
        // Another process may have settled one since it was found.
        ended.retain(|work| unrecorded.iter().all(|lost| lost.id != work.id));
        ended.extend(choice.among(snapshot, unrecorded.to_vec())?);
    }
    let ended = ended.into_iter().filter(|work| cutoff.is_none() || work.terminal_at < cutoff);
    Ok(ended.map(|work| work.id).collect())
}
