//! Hands a session's open children to the session that has taken its place.

use std::time::Duration;

use agentctl_journal::Journal;
use agentctl_journal::internal::{Digest, Scope, SessionIdentity, Snapshot, now};

use crate::budget::{Limits, QueryError};
use crate::membership::Open;
use crate::responsibility::Collector;

/// A person is waiting for the new session, so neither the search nor the write may take long.
const PATIENCE: Duration = Duration::from_secs(10);

/// Moves all the open work that `origin` answers for to `heir`, in one transaction. What has been collected stays.
///
/// Moving, unlike a link from one session to the other, leaves every query with one scope to
/// prove, and keeps the two apart if `origin` is resumed later.
pub fn inherit(
    journal: &Journal,
    origin: Digest,
    heir: &SessionIdentity,
) -> Result<(), QueryError> {
    let scope = Scope::Session(origin);
    let limits = Limits { time: PATIENCE, ..Limits::patient() };
    let open_work = |snapshot: &Snapshot<'_>| {
        let mut open =
            Collector::from(scope).open_work(snapshot, now(), &limits.start(), |_, _| {})?;
        // What a collected command left may be the work of another session that runs inside it.
        open.retain(|open| open.execution.caller.as_ref().is_none_or(|it| it.digest == origin));
        Ok::<_, QueryError>(open)
    };
    let open = journal.read(limits.start().deadline(), open_work)?;
    if open.is_empty() || origin == heir.digest {
        return Ok(());
    }
    let deadline = journal.busy_deadline().min((limits.clock)() + PATIENCE);
    journal.write_by(deadline, |transaction| {
        for Open { mut execution, .. } in open_work(transaction)? {
            transaction.reassign(&mut execution, heir)?;
            journal.side_files().forget_reminder(execution.id);
        }
        Ok(())
    })
}
