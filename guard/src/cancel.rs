//! Records a request to cancel. Exit commits and admissions honour it from then on.

use std::collections::HashSet;

use agentctl_journal::internal::{
    Control, ControlKind, EventKind, Execution, ExecutionId, InterruptedBy, OpenWork, Snapshot,
    State, Timestamp, Transaction, now,
};
use agentctl_journal::{Error as JournalError, Journal};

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
    let choose = |snapshot: &Snapshot<'_>| {
        snapshot.find(id)?.ok_or(Error::NotFound(id))?;
        Ok(vec![CancelRequest { id, recursive }])
    };
    cancel_together(journal, choose).map(|cancellation| cancellation.marked)
}

/// One execution that is to stop.
#[derive(Debug, Clone, Copy)]
pub struct CancelRequest {
    pub id: ExecutionId,
    /// Whether its descendants are to stop too.
    pub recursive: bool,
}

/// Cancel requests that have been recorded.
#[derive(Debug)]
pub struct Cancellation {
    pub requests: Vec<CancelRequest>,
    /// The executions that they concern and that had not ended, each once and parents first.
    pub marked: Vec<ExecutionId>,
}

/// Records the requests that `choose` makes, in the transaction in which it makes them.
///
/// Work that stops frees its slot. If the requests were recorded one by one, that slot would go to
/// queued work whose own request had yet to come.
pub fn cancel_together<E: From<JournalError> + From<QueryError>>(
    journal: &Journal,
    choose: impl FnOnce(&Snapshot<'_>) -> Result<Vec<CancelRequest>, E>,
) -> Result<Cancellation, E> {
    let mut given_up = Vec::new();
    let cancellation = journal.write(|transaction| {
        let requests = choose(transaction)?;
        let mut marked = Vec::new();
        for &CancelRequest { id, recursive } in &requests {
            let family = request_cancel(transaction, id, recursive, now())?;
            marked.extend(family.iter().map(|execution| execution.id));
            // What was interrupted is now meant to stay stopped.
            for mut work in cancel_targets(transaction, id, recursive)? {
                if transaction.drop_interruption(&mut work)? {
                    given_up.push(work.id);
                }
            }
        }
        let mut seen = HashSet::new();
        marked.retain(|&id| seen.insert(id));
        Ok::<_, E>(Cancellation { requests, marked })
    })?;
    given_up.into_iter().for_each(|id| journal.side_files().remove_order(id));
    Ok(cancellation)
}

/// Cancels work whose parent has ended. If the parent's own commit has done that already, the work
/// can still be resumed with it.
pub fn cancel_with_parent(journal: &Journal, id: ExecutionId) -> Result<(), QueryError> {
    journal.write(|transaction| request_cancel(transaction, id, false, now()).map(drop))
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
    request_cancel_as(transaction, id, recursive, None, now)
}

/// As [`request_cancel`]. With `interrupted`, the work that this stops can be resumed.
pub(crate) fn request_cancel_as(
    transaction: &mut Transaction<'_>,
    id: ExecutionId,
    recursive: bool,
    interrupted: Option<InterruptedBy>,
    now: Timestamp,
) -> Result<Vec<Execution>, QueryError> {
    let mut family = cancel_targets(transaction, id, recursive)?;
    family.retain(|execution| !execution.state.is_terminal());
    for execution in &mut family {
        mark(transaction, execution, recursive, interrupted, now)?;
    }
    if !recursive {
        for parent in &family {
            // Damage among its children must not keep the parent from being cancelled.
            for mut queued in queued_to_end_with(transaction, parent).unwrap_or_default() {
                mark(transaction, &mut queued, false, interrupted, now)?;
            }
        }
    }
    Ok(family)
}

fn mark(
    transaction: &mut Transaction<'_>,
    execution: &mut Execution,
    recursive: bool,
    interrupted: Option<InterruptedBy>,
    now: Timestamp,
) -> Result<(), JournalError> {
    let remote = execution.remote.as_mut().filter(|far| recursive && !far.cancel_recursive);
    let is_widened = remote.map(|far| far.cancel_recursive = true).is_some();
    let event = execution.cancel_requested_at.is_none().then_some(EventKind::CancelRequested);
    if event.is_some() {
        execution.cancel_requested_at = Some(now);
        // Another host takes every cancel as meant.
        if execution.remote.is_none() && !execution.embedded {
            execution.interrupted = interrupted;
        }
        execution.add_control(Control::new(ControlKind::Cancel, now));
    }
    if is_widened || event.is_some() {
        transaction.update(execution, event, now)?;
    }
    Ok(())
}

/// The waiting work that the close policy will cancel when `parent` ends. A cancelled parent may
/// take seconds to end, and this work must not get a slot meanwhile.
fn queued_to_end_with(
    snapshot: &Snapshot<'_>,
    parent: &Execution,
) -> Result<Vec<Execution>, QueryError> {
    let mut closing = Vec::new();
    if parent.schedule().cancel_children {
        closing = cancel_targets(snapshot, parent.id, true)?;
    } else {
        for row in snapshot.list::<OpenWork>(&parent.children_scope().key())? {
            closing.push(snapshot.execution(row.execution_id)?);
        }
        closing.retain(|child| child.schedule().ends_with_parent());
    }
    closing.retain(|work| work.state == State::Waiting);
    Ok(closing)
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
    let mut family = vec![root];
    let is_same_launch =
        |turn: &Execution| turn.automatic_predecessor().is_some() || turn.resumes.is_some();
    family.extend(std::iter::from_fn(|| later.next_if(is_same_launch)));
    // What a later `continue` launched is not this turn's to cancel.
    let spared: HashSet<_> = later.map(|turn| Some(turn.id)).collect();

    let budget = Limits::none().start();
    let mut walked = HashSet::new();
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
