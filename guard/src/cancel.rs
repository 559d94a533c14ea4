//! Records a request to cancel. Exit commits and admissions honour it from then on.

use std::collections::HashSet;

use agentctl_journal::Journal;
use agentctl_journal::internal::{
    EventKind, Execution, ExecutionId, Snapshot, Timestamp, Transaction, now,
};

use crate::admission::later_turns;
use crate::budget::{Limits, QueryError};
use crate::error::Error;
use crate::membership::members;

/// Asks for `id` and its extra turn to stop, and with `recursive` all their descendants too.
/// Returns those that had not ended, parents first.
///
/// It does not wait. An `agentctl` owner notices within a second, and an embedded turn when it asks
/// [`Turn::is_cancelled`](crate::Turn::is_cancelled). Work on another machine is told when
/// `agentctl` next contacts it. A cancelled execution still has to be collected.
pub fn cancel(
    journal: &Journal,
    id: ExecutionId,
    recursive: bool,
) -> Result<Vec<ExecutionId>, Error> {
    journal.write(|transaction| {
        transaction.find(id)?.ok_or(Error::NotFound(id))?;
        let marked = request_cancel(transaction, id, recursive, now())?;
        Ok(marked.iter().map(|execution| execution.id).collect())
    })
}

/// Marks `id`, its automatic turn and, if `recursive`, all their descendants.
///
/// Returns those that have not ended, parents first. One transaction marks them all, so no
/// descendant can slip in a launch or a continuation between two steps.
pub fn request_cancel(
    transaction: &mut Transaction<'_>,
    id: ExecutionId,
    recursive: bool,
    now: Timestamp,
) -> Result<Vec<Execution>, QueryError> {
    let mut family = cancel_targets(transaction, id, recursive)?;
    family.retain(|execution| !execution.state.is_terminal());
    for execution in &mut family {
        let remote = execution.remote.as_mut().filter(|far| recursive && !far.cancel_recursive);
        let is_widened = remote.map(|far| far.cancel_recursive = true).is_some();
        let event = execution.cancel_requested_at.is_none().then_some(EventKind::CancelRequested);
        if is_widened || event.is_some() {
            execution.cancel_requested_at.get_or_insert(now);
            transaction.update(execution, event, now)?;
        }
    }
    Ok(family)
}

/// Everything that a cancel of `id` concerns, ended or not, parents first. Nothing, if it has
/// expired.
pub fn cancel_targets(
    snapshot: &Snapshot<'_>,
    id: ExecutionId,
    recursive: bool,
) -> Result<Vec<Execution>, QueryError> {
    let Some(root) = snapshot.find(id)? else { return Ok(Vec::new()) };
    let mut later = later_turns(snapshot, &root)?.into_iter().peekable();
    let automatic = later.next_if(|turn| turn.automatic_predecessor().is_some());
    // What a later `continue` launched is not this turn's to cancel.
    let spared: HashSet<_> = later.map(|turn| Some(turn.id)).collect();

    let mut family: Vec<_> = [Some(root), automatic].into_iter().flatten().collect();
    let (budget, mut walked) = (Limits::none().start(), HashSet::new());
    let mut next = 0;
    while recursive && let Some(scope) = family.get(next).map(Execution::children_scope) {
        next += 1;
        if walked.insert(scope) {
            let children = members(snapshot, scope, &budget)?.into_iter();
            family.extend(children.filter(|child| !spared.contains(&child.parent)));
        }
    }
    Ok(family)
}
