//! Cancels work, and waits until it has ended.

use std::collections::HashSet;
use std::time::Duration;

use agentctl_guard::Error as GuardError;
use agentctl_guard::internal::{CancelRequest, Cancellation, cancel_targets, cancel_together};
use agentctl_journal::ExecutionId;
use agentctl_journal::internal::{AcknowledgementSource, Execution, Label, Snapshot};

use crate::call::Call;
use crate::call::caller::Caller;
use crate::call::error::{Error, Result};
use crate::call::lookup::choice::Choice;
use crate::control::owner_note;
use crate::control::wait_monitor::begin_wait;
use crate::remote;
use crate::task::access;

/// Work gets 5 s between TERM and KILL. An owner that takes this long is stopped or stuck.
const TIMEOUT: Duration = Duration::from_secs(60);

/// Returns the executions that had not ended, once they all have. See [`carry_out`].
pub fn cancel(call: &Call, id: ExecutionId, recursive: bool) -> Result<Vec<ExecutionId>> {
    access::check_cancel(call, id)?;
    let mut interrupted = call.read(|snapshot| Ok(cancel_targets(snapshot, id, recursive)?))?;
    interrupted.retain(|work| work.interrupted.is_some());
    let marked = agentctl_guard::cancel(call.journal(), id, recursive)?;
    // Their hosts keep their orders. Their results are here already.
    remote::acknowledge(call, AcknowledgementSource::Dismissed, &interrupted);
    let cancellation = Cancellation { requests: vec![CancelRequest { id, recursive }], marked };
    match carry_out(call, &cancellation) {
        Ok(()) => Ok(cancellation.marked),
        // The command that is to be repeated names `id`, whichever descendant was not reached.
        Err(Error::CancelPending { cause, .. }) => {
            Err(Error::CancelPending { id, recursive, cause })
        }
        Err(error) => Err(error),
    }
}

/// Records a cancel of all the work that has these labels and has not ended.
pub fn request_by_labels(call: &Call, labels: &[Label], recursive: bool) -> Result<Cancellation> {
    let choice = labelled(call, labels)?;
    cancel_together(call.journal(), |snapshot| {
        let running = choice.open(snapshot, |row| !row.state.is_terminal())?;
        Ok(running.iter().map(|work| CancelRequest { id: work.id, recursive }).collect())
    })
}

/// Records a cancel of all of `ids`, or of none if the caller may not cancel one of them.
pub fn request_each(call: &Call, ids: &[ExecutionId], recursive: bool) -> Result<Cancellation> {
    ids.iter().try_for_each(|&id| access::check_cancel(call, id))?;
    let requests = Vec::from_iter(ids.iter().map(|&id| CancelRequest { id, recursive }));
    if requests.is_empty() {
        return Ok(Cancellation { requests, marked: Vec::new() });
    }
    cancel_together(call.journal(), |_| Ok(requests))
}

/// The children of `parent` that have not ended, its services among them, oldest first.
pub fn running_children(call: &Call, parent: &Caller) -> Result<Vec<ExecutionId>> {
    let mut children = agentctl_guard::children(call.journal(), parent.as_parent())?;
    // A script such as `(agentctl cancel --children; …) &` must not stop itself.
    children.retain(|child| {
        !child.state().is_terminal() && !owner_note::runs_inside_adopted(call, &child.execution)
    });
    Ok(children.iter().map(|child| child.id()).collect())
}

/// The work that has these labels and has not ended, oldest first.
pub fn running_with(call: &Call, labels: &[Label]) -> Result<Vec<ExecutionId>> {
    let choice = labelled(call, labels)?;
    let running =
        call.read(|snapshot| Ok(choice.open(snapshot, |row| !row.state.is_terminal())?))?;
    Ok(running.iter().map(|work| work.id).collect())
}

fn labelled(call: &Call, labels: &[Label]) -> Result<Choice<'static>> {
    call.journal()
        .read_complete(call.read_deadline(), |snapshot| Choice::by_labels(call, snapshot, labels))
}

/// Tells the owners and hosts of cancelled work, and waits until all of it has ended. If a host
/// cannot be reached, everything else is still stopped first. It has its own time limit, not the
/// call's.
pub fn carry_out(call: &Call, cancellation: &Cancellation) -> Result<()> {
    let Cancellation { requests, marked } = cancellation;
    marked.iter().for_each(|&id| owner_note::wake(call, id));
    let recursive = requests.iter().any(|request| request.recursive);
    let mut unreached = remote::cancel_beyond(call, requests)?;
    let (wait, mut monitor) = begin_wait(call);
    monitor.reports_uncommitted = true;
    let mut wait = wait.timeout(TIMEOUT);
    let mut pending = marked.clone();
    loop {
        let mut running = wait.read(|snapshot| still_running(snapshot, &pending))?;
        running.retain(|execution| {
            let Some(trouble) = monitor.remote.trouble(execution) else { return true };
            unreached.get_or_insert_with(|| (execution.id, trouble.clone()));
            false
        });
        if running.is_empty() {
            let not_reached = |(id, cause)| Err(Error::CancelPending { id, recursive, cause });
            return unreached.map_or(Ok(()), not_reached);
        }
        // A long queue takes a while to drain, so the limit is on the time without progress.
        if running.len() < pending.len() {
            wait = wait.timeout(TIMEOUT);
        }
        pending = running.iter().map(|execution| execution.id).collect();
        // Every target must end, so it is enough to wait on one local owner at a time. All remote
        // work is watched, because watching is how its host learns of the cancel.
        let (here, mut watched): (Vec<_>, Vec<_>) =
            running.iter().partition(|e| e.remote.is_none());
        watched.extend(here.first());
        wait.until_change(&watched, &mut monitor)?;
    }
}

/// What a cancel of `ids` would stop now, as far as this journal knows.
pub fn targets(call: &Call, ids: &[ExecutionId], recursive: bool) -> Result<Vec<ExecutionId>> {
    call.read(|snapshot| {
        let mut targets = Vec::new();
        let mut seen = HashSet::new();
        for &id in ids {
            let family = cancel_targets(snapshot, id, recursive)?.into_iter();
            targets.extend(
                family.filter(|it| !it.state.is_terminal() && seen.insert(it.id)).map(|it| it.id),
            );
        }
        Ok(targets)
    })
}

/// Remote work may turn out to have gone on with an automatic turn, which then takes its place.
fn still_running(
    snapshot: &Snapshot<'_>,
    ids: &[ExecutionId],
) -> Result<Vec<Execution>, GuardError> {
    let mut running = Vec::new();
    for &id in ids {
        // Only work that has ended and been collected expires.
        let Some(execution) = snapshot.find(id)? else { continue };
        let last = snapshot.with_follow_ups(execution)?.pop();
        running.extend(last.filter(|last| !last.state.is_terminal()));
    }
    Ok(running)
}
