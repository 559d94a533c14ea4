//! Records again the work that a journal has lost, from the copies in its spare files.

use agentctl_journal::internal::{
    Digest, Execution, ExecutionId, Name, Scope, SessionIdentity, Timestamp, Transaction, now,
};
use agentctl_journal::{Error, Journal};

use crate::resumption::supersede;

/// Returns what it recorded, oldest first. If the journal is missing, it starts a new one.
///
/// Call it only on an explicit request. A missing journal is never recreated automatically, because
/// the original may be moved back.
pub fn restore_records(journal: &Journal) -> Result<Vec<ExecutionId>, Error> {
    match journal.check_complete(journal.busy_deadline()) {
        Err(Error::Unrecorded(_)) => {}
        complete => return complete.map(|()| Vec::new()),
    }
    journal.create_anew()?;
    let files = journal.side_files();
    journal.write(|transaction| {
        let mut copies = Vec::new();
        for id in transaction.unrecorded(files, files.spare_ids()) {
            copies.push(match files.spare_record(id) {
                Err(Error::Damaged(_)) => unknown_work(id),
                copy => copy?,
            });
        }
        // Parents come before their children.
        copies.sort_by_key(|copy| (copy.created_at, copy.depth));
        copies.into_iter().map(|copy| restore(transaction, copy, now())).collect()
    })
}

/// An owner can still commit to a record that has only the ID.
fn unknown_work(id: ExecutionId) -> Execution {
    Execution::new(id, "unknown work".into(), Name::builtin("process"), Digest::of(b""), now())
}

/// Whatever the copy refers to may be lost for good, so each link is kept only if it still holds.
fn restore(
    transaction: &mut Transaction<'_>,
    mut copy: Execution,
    now: Timestamp,
) -> Result<ExecutionId, Error> {
    let find = |id: Option<ExecutionId>| id.map_or(Ok(None), |id| transaction.find(id));
    let parent = find(copy.parent)?;
    let source = find(copy.continues.filter(|it| !it.automatic).map(|it| it.previous_turn))?
        .filter(|source| source.state.is_terminal() && source.superseded_by.is_none());
    let session = copy.caller.as_ref().map_or(Scope::Unattributed, SessionIdentity::scope);
    copy.scope = parent.as_ref().map_or(session, Execution::children_scope);
    copy.parent = parent.as_ref().map(|parent| parent.id);
    copy.parent_created_at = parent.map(|parent| parent.created_at);
    if source.is_none() {
        copy.continues = None;
        copy.resumes = None;
    }
    if let Some(key) = &copy.request_key
        && transaction.keyed_request(key)?.is_some()
    {
        copy.request_key = None;
    }
    copy.events = 0;
    copy.subscriptions = 0;
    transaction.insert(&mut copy)?;
    transaction.mark_host_of(&copy)?;
    if let Some(mut source) = source {
        supersede(transaction, &mut source, &copy, now)?;
    }
    Ok(copy.id)
}
