//! Records that a worktree's changes have been applied or discarded.

use agentctl_journal::internal::{AcknowledgementSource, Disposition, Execution, now};
use agentctl_journal::{Error, ExecutionId, Journal};

/// Records what was done with the changes of `turn` and of the earlier turns in its worktree, and
/// counts their results as collected. Returns the turns whose results were still open.
///
/// Pass the latest turn that the caller has seen: a turn that has been added since stays undecided.
/// It is safe to repeat, and a journal that is still in format 1 can hold it.
pub fn record_disposition(
    journal: &Journal,
    turn: ExecutionId,
    disposition: Disposition,
) -> Result<Vec<Execution>, Error> {
    let mut decided = Vec::new();
    let closed = journal.write(|transaction| {
        let now = now();
        // A worktree of an earlier release may have outlived its records.
        let Some(record) = transaction.find(turn)? else { return Ok(Vec::new()) };
        let Some(mut turns) = transaction.worktree_turns(&record)? else {
            return Err(Error::Invalid(format!("{turn} has no worktree")));
        };
        while turns.latest.id != turn
            && let Some(previous) = turns.earlier.pop()
        {
            turns.latest = previous;
        }
        let last_finished = turns.last_finished().map(|it| it.id);
        let mut closed = Vec::new();
        for mut record in turns.iter().cloned() {
            // This fails for a turn that has not ended, and then nothing is recorded.
            if transaction.acknowledge(&record, AcknowledgementSource::Dismissed, now)? {
                closed.push(record.clone());
            }
            transaction.drop_interruption(&mut record)?;
            decided.push(record.id);
            // An earlier turn keeps the decision that was made about its own changes.
            let is_current = Some(record.id) == last_finished;
            if let Some(worktree) = &mut record.workspace
                && worktree.disposition != Some(disposition)
                && (is_current || worktree.disposition.is_none())
            {
                worktree.disposition = Some(disposition);
                transaction.update(&mut record, None, now)?;
            }
        }
        Ok(closed)
    })?;
    for id in decided {
        journal.side_files().unmark_remote_worktree(id);
        journal.side_files().remove_order(id);
    }
    Ok(closed)
}

/// Makes the changes in the worktree of `turn` pending again. The results stay collected.
pub fn reopen_changes(journal: &Journal, turn: ExecutionId) -> Result<(), Error> {
    let reopened = journal.write(|transaction| {
        let turns = transaction.worktree_turns(&transaction.execution(turn)?)?;
        let mut last = turns.and_then(|turns| turns.last_finished().cloned());
        if let Some(record) = &mut last
            && record.workspace.as_mut().and_then(|it| it.disposition.take()).is_some()
        {
            transaction.update(record, None, now())?;
        }
        Ok::<_, Error>(last)
    })?;
    match reopened {
        Some(turn) if turn.remote.is_some() && turn.left_pending_changes() => {
            Ok(journal.side_files().mark_remote_worktree(turn.id)?)
        }
        _ => Ok(()),
    }
}
