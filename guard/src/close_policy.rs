//! Cancels the work that is to end with its parent, in the transaction that ends the parent.

use agentctl_journal::Error;
use agentctl_journal::internal::{Execution, InterruptedBy, Snapshot, Timestamp, Transaction};

use crate::budget::QueryError;
use crate::cancel::request_cancel_as;
use crate::coverage::Child;

/// `parent` has ended with no automatic turn, and `open` is what its exit check found. Work that
/// has ended is left as it is, so a result that is already there stays open.
pub(crate) fn apply(
    transaction: &mut Transaction<'_>,
    parent: &Execution,
    open: &[Child],
    now: Timestamp,
) -> Result<(), QueryError> {
    let interrupted = parent.interrupted.map(|_| InterruptedBy::Parent);
    if parent.schedule().cancel_children && !open.is_empty() {
        return request_cancel_as(transaction, parent.id, true, interrupted, now).map(drop);
    }
    for Child { execution: child, .. } in open {
        if child.scope == parent.children_scope() && child.schedule().ends_with_parent() {
            request_cancel_as(transaction, child.id, false, interrupted, now)?;
        }
    }
    Ok(())
}

/// The turn that launched `work`, the turn that launched that one, and so on.
pub fn ancestors(snapshot: &Snapshot<'_>, work: &Execution) -> Result<Vec<Execution>, Error> {
    let mut above: Vec<Execution> = Vec::new();
    // The depth bounds the walk, even if damaged records form a loop.
    for _ in 0..work.depth {
        let parent = above.last().unwrap_or(work).parent.map(|id| snapshot.find(id));
        let Some(parent) = parent.transpose()?.flatten() else { break };
        above.push(parent);
    }
    Ok(above)
}
