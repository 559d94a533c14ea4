//! Puts a new turn in the place of an interrupted one, or records that none will follow.
//!
//! The new turn continues the old one. So both have the same children and the same worktree, and
//! the transaction that links them is what lets only one `resume` win.

use std::time::Duration;

use agentctl_journal::internal::{
    AcknowledgementSource, Continuation, Control, ControlState, Execution, ExecutionId, Liveness,
    Resumption, SideFiles, Snapshot, State, StoredPhase, Timestamp, Transaction,
};
use agentctl_journal::{Error, Journal};

use crate::continuation::{end_of_hold, mark_held, successor};

/// The record of a turn that resumes `interrupted`. Admission gives it its state and its times.
pub fn resumed_turn(
    interrupted: &Execution,
    id: ExecutionId,
    resumption: Resumption,
    now: Timestamp,
) -> Execution {
    Execution {
        state: State::Starting,
        phase: None,
        deadline_at: None,
        schedule: interrupted.schedule.clone(),
        service: interrupted.service,
        continues: Some(Continuation {
            first_turn: interrupted.first_turn(),
            previous_turn: interrupted.id,
            automatic: false,
        }),
        controls: lost_messages(interrupted, resumption),
        resumes: Some(Box::new(resumption)),
        ..successor(interrupted, id, now)
    }
}

/// The messages that the resumed turn's session may lack. Their text went with the interrupted turn,
/// whose result nobody will read, so the resumed turn reports them.
pub fn lost_messages(interrupted: &Execution, resumption: Resumption) -> Vec<Control> {
    let is_lost = |it: &&Control| it.state != ControlState::Applied || resumption.is_first_turn;
    let lost = interrupted.messages().filter(is_lost);
    lost.map(|&message| Control { state: ControlState::Overtaken, ..message }).collect()
}

/// `draft` as it is to be recorded `now`. Its time starts afresh, and so does its `hold`.
pub(crate) fn as_admitted(
    snapshot: &Snapshot<'_>,
    draft: &Execution,
    interrupted: &Execution,
    hold: Duration,
    now: Timestamp,
) -> Result<Execution, Error> {
    let mut turn = Execution {
        created_at: now,
        updated_at: now,
        // Another session may have inherited the work since the draft was made.
        scope: interrupted.scope,
        caller: interrupted.caller.clone(),
        ..draft.clone()
    };
    if let Some(claimant) = turn.automatic_predecessor() {
        let mut claimant = snapshot.execution(claimant)?;
        claimant.deadline_at = time_allowed(&claimant).map(|time| now.after(time));
        mark_held(&mut turn, &claimant, end_of_hold(&claimant, hold, now));
    } else if turn.schedule().needs_slot() {
        turn.enter(StoredPhase::waiting_for_slot(now));
    } else {
        turn.deadline_at = time_allowed(interrupted).map(|time| now.after(time));
    }
    turn.check_admissible()?;
    Ok(turn)
}

/// The `--timeout` of a turn that is not an automatic one.
fn time_allowed(turn: &Execution) -> Option<Duration> {
    let queued = turn.schedule().timeout_ms.map(Duration::from_millis);
    queued.or(turn.deadline_at.map(|deadline| deadline.since(turn.created_at)))
}

/// Records that `next` goes on from `source`, by `continue` or by `resume`. A turn that has been
/// resumed needs no collector, since the result will be that of the turn in its place.
pub(crate) fn supersede(
    transaction: &mut Transaction<'_>,
    source: &mut Execution,
    next: &Execution,
    now: Timestamp,
) -> Result<(), Error> {
    source.superseded_by = Some(next.id);
    source.interrupted = None;
    if next.resumes.is_some() {
        source.resumed_by = Some(next.id);
        transaction.acknowledge(source, AcknowledgementSource::Resumed, now)?;
    }
    transaction.update(source, None, now)
}

/// Removes the orders that a killed process has left: those of work that has ended for good, and of
/// work that was never recorded.
pub fn sweep_orders(journal: &Journal) -> Result<(), Error> {
    let files = journal.side_files();
    let listed = files.listed_orders()?;
    if listed.is_empty() || !journal.path().exists() {
        return Ok(());
    }
    let spent = journal.read(journal.busy_deadline(), |now| spent_orders(now, files, &listed))?;
    if spent.is_empty() {
        return Ok(());
    }
    // A dead writer's commit can appear late, so only a write can tell that there is no record.
    journal.write(|transaction| {
        spent_orders(transaction, files, &spent)?.into_iter().for_each(|id| files.remove_order(id));
        Ok(())
    })
}

fn spent_orders(
    snapshot: &Snapshot<'_>,
    files: &SideFiles,
    ids: &[ExecutionId],
) -> Result<Vec<ExecutionId>, Error> {
    let mut spent = Vec::new();
    for &id in ids.iter().filter(|&&id| files.probe_owner(id) != Liveness::Alive) {
        let is_spent = match snapshot.find(id)? {
            Some(work) => work.has_ended_for_good(),
            // With a spare file, the journal has lost the record, and it can be restored.
            None => !files.spare(id).exists(),
        };
        if is_spent {
            spent.push(id);
        }
    }
    Ok(spent)
}
