//! Closes results that nobody is going to read.

use std::collections::BTreeSet;

use agentctl_guard::internal::{Filter, acknowledge};
use agentctl_journal::ExecutionId;
use agentctl_journal::internal::{AcknowledgementSource, Snapshot, Timestamp};

use crate::call::error::Result;
use crate::call::lookup::choice::Choice;
use crate::call::{Call, lookup};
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

/// Those of `ids` that are not collected, or could be resumed. One that is unknown or still running refuses them all.
pub fn still_open(snapshot: &Snapshot<'_>, ids: &[ExecutionId]) -> Result<Vec<ExecutionId>> {
    let mut open = Vec::new();
    for &id in BTreeSet::from_iter(ids) {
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
) -> Result<Vec<ExecutionId>> {
    let choice = Choice::new(call, snapshot, |work| filter.matches(work))?;
    let mut ended = choice.open(snapshot, |row| row.state.is_terminal())?;
    let interrupted = snapshot.collected_interrupted(call.journal().side_files())?;
    ended.extend(choice.among(snapshot, interrupted)?);
    let ended = ended.into_iter().filter(|work| cutoff.is_none() || work.terminal_at < cutoff);
    Ok(ended.map(|work| work.id).collect())
}
