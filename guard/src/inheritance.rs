//! Hands a session's open children to the session that has taken its place.

use std::time::Duration;

use agentctl_journal::Journal;
use agentctl_journal::internal::{Digest, Scope, SessionIdentity, now};

use crate::budget::{Limits, QueryError};
use crate::membership::{Open, open_members};

/// A person is waiting for the new session, so the write does not queue for long.
const WRITE_PATIENCE: Duration = Duration::from_secs(10);

/// Moves all that `origin` has open to `heir`, in one transaction. What has been collected stays.
///
/// Moving, unlike a link from one session to the other, leaves every query with one scope to
/// prove, and keeps the two apart if `origin` is resumed later.
pub fn inherit(
    journal: &Journal,
    origin: Digest,
    heir: &SessionIdentity,
) -> Result<(), QueryError> {
    let (scope, limits) = (Scope::Session(origin), Limits::default());
    let budget = limits.start();
    let open = journal.read(budget.deadline(), |it| open_members(it, scope, now(), &budget))?;
    if open.is_empty() || origin == heir.digest {
        return Ok(());
    }
    let deadline = journal.busy_deadline().min((limits.clock)() + WRITE_PATIENCE);
    journal.write_by(deadline, |transaction| {
        for Open { mut execution, .. } in open_members(transaction, scope, now(), &limits.start())?
        {
            transaction.reassign(&mut execution, heir)?;
        }
        Ok(())
    })
}
