//! Applies, discards and restores the changes in worktrees, here or on the host that has them.

mod next_steps;

use std::collections::HashSet;

use agentctl_guard::internal::{record_disposition, reopen_changes};
use agentctl_journal::ExecutionId;
use agentctl_journal::internal::{Access, Disposition, Execution, Label, Snapshot};

use self::next_steps::next_steps;
use crate::call::error::{Error, NotApplied, Result};
use crate::call::lookup::choice::Choice;
use crate::call::{Call, lookup};
use crate::documents::{Decided, DecidedTask, Decision, TaskStatus, Warning};
use crate::task::access;
use crate::workspace::{Batch, record_or_stand_in};
use crate::{control, remote};

/// Takes the worktrees of `ids` in turn. One that is refused does not keep the others from going on.
pub fn decide(call: &Call, ids: &[ExecutionId], decision: Decision, plan: bool) -> Result<Decided> {
    if !plan {
        access::check(call, Access::Coding, Access::Full)?;
        ids.iter().try_for_each(|&id| access::check_decision(call, id))?;
    }
    let records = call.read(|snapshot| {
        let find = |&id| match decision {
            // A worktree can be brought back after its records have expired.
            Decision::Restore => Ok((id, snapshot.find(id)?)),
            _ => Ok((id, Some(record_or_stand_in(call, snapshot, id)?))),
        };
        ids.iter().map(find).collect::<Result<Vec<_>>>()
    })?;
    let mut seen = HashSet::new();
    let is_first = |(_, work): &(_, Option<Execution>)| {
        work.as_ref().and_then(Execution::worktree).is_none_or(|it| seen.insert(it.path.clone()))
    };
    let records = Vec::from_iter(records.into_iter().filter(is_first));

    let batch = Batch::new(call, plan)?;
    let mut tasks = Vec::new();
    // A host gets its tasks together, so that its plan can foresee how they meet.
    let place = |work: &Option<Execution>| Some(work.as_ref()?.remote.as_ref()?.place.clone());
    for group in records.chunk_by(|(_, one), (_, other)| place(one) == place(other)) {
        let remote = Vec::from_iter(group.iter().flat_map(|(_, work)| work));
        if group.first().is_some_and(|(_, work)| place(work).is_some()) {
            tasks.extend(on_host(call, &remote, decision, plan));
            continue;
        }
        for (id, work) in group {
            let decided = call.check_stopped().and_then(|()| {
                if let Some(work) = work.as_ref().filter(|it| !plan && !it.state.is_terminal()) {
                    control::owner_note::settle(call, work)?;
                }
                batch.decide(*id, decision)
            });
            let name = work.as_ref().map_or("", |work| &work.name);
            tasks.push(decided.unwrap_or_else(|error| refused(call, *id, name, error)));
        }
    }
    for task in &mut tasks {
        let record = records.iter().find(|(id, _)| *id == task.id);
        if let (Some(problem), Some((_, Some(work)))) = (&mut task.error, record) {
            let steps = next_steps(call, work, problem);
            problem.next_actions.extend(steps);
        }
    }
    let count = tasks.iter().filter(|task| task.error.is_none()).count();
    Ok(Decided { plan, tasks, count })
}

fn refused(call: &Call, id: ExecutionId, name: &str, error: Error) -> DecidedTask {
    // A signal makes whatever was running fail, and is the real cause.
    let mut problem = call.explain(&call.check_stopped().err().unwrap_or(error));
    if !problem.details.more.contains_key("execution_id") {
        problem = problem.about(id);
    }
    DecidedTask { error: Some(problem), ..DecidedTask::new(id, name, TaskStatus::Refused) }
}

/// Has the host decide, and then records here what it has done.
fn on_host(call: &Call, works: &[&Execution], decision: Decision, plan: bool) -> Vec<DecidedTask> {
    let mut answers = Vec::new();
    let failure = remote::decide(call, works, decision, plan, &mut answers).err();
    let failure = failure.map(|error| call.explain(&error));
    let mut answers = answers.into_iter();
    let conclude = |work: &&Execution| {
        let Some(mut task) = answers.next() else {
            let error = failure.clone().map_or(NotApplied::NoWorktree.into(), Error::from);
            return refused(call, work.id, &work.name, error);
        };
        // The host may name a later turn, which this journal has not heard of yet.
        task.id = work.id;
        if !plan && let Err(error) = mirror(call, work, task.status) {
            let message = format!("the host has done it, but it is still listed here ({error})");
            task.warnings.push(Warning::new("apply_not_recorded", message));
        }
        task
    };
    works.iter().map(conclude).collect()
}

fn mirror(call: &Call, work: &Execution, status: TaskStatus) -> Result<()> {
    let disposition = match status {
        TaskStatus::Refused => return Ok(()),
        TaskStatus::Restored => return Ok(reopen_changes(call.journal(), work.id)?),
        TaskStatus::Discarded => Disposition::Discarded,
        TaskStatus::Applied | TaskStatus::AlreadyApplied | TaskStatus::NoChanges => {
            Disposition::Applied
        }
    };
    let latest =
        || call.read(|snapshot| lookup::latest_turn(snapshot, snapshot.execution(work.id)?));
    remote::refresh(call, latest()?.id)?;
    record_disposition(call.journal(), latest()?.id, disposition)?;
    Ok(())
}

/// The work with all of `labels` that has pending changes, or may yet have, oldest first.
pub fn labelled(call: &Call, labels: &[Label]) -> Result<Vec<ExecutionId>> {
    let choose = |snapshot: &Snapshot<'_>| {
        let choice = Choice::by_labels(call, snapshot, labels)?;
        // Of remote work, only its host knows whether it has a worktree until it has been heard from.
        let mut chosen = choice.open(snapshot, |row| !row.state.is_terminal())?;
        chosen.retain(|work| work.worktree().is_some() || work.remote.is_some());
        let listed = call.journal().side_files().listed_worktrees();
        for id in listed.map_err(|error| Error::system("list the worktrees", error))? {
            let Some(first) = snapshot.find(id)? else { continue };
            if let Some(turns) = snapshot.worktree_turns(&first)?
                && turns.has_pending_changes()
            {
                chosen.extend(choice.among(snapshot, vec![turns.latest])?);
            }
        }
        Ok(chosen)
    };
    let mut chosen = call.read(choose)?;
    chosen.sort_by_key(|work| (work.created_at, work.id));
    chosen.dedup_by_key(|work| work.id);
    Ok(chosen.into_iter().map(|work| work.id).collect())
}
