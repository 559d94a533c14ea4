use agentctl_guard::Finished;
use agentctl_guard::internal::{
    is_live_held_turn, liveness, successor_status, uncommitted, unless_expired, with_liveness,
};
use agentctl_journal::internal::{
    ChildSummary, Entry, Execution, Liveness, SPARE_BYTES, Snapshot, Stream,
};

use super::children::advice_on_children;
use super::shortfalls::{let_it_ask, widen_access};
use super::{interrupted, trouble};
use crate::call::Call;
use crate::call::error::Result;
use crate::call::lookup::Reference;
use crate::control::slots::Places;
use crate::documents::{
    Action, Advice, ChildItem, ExecutionDocument, GuardDocument, OutcomeDocument, Overview,
    Warning, changed_during_check_warning, deferred_check_warning, notice_warning,
};
use crate::task::handoff::LaunchReceipt;
use crate::{remote, workspace};

pub fn status(call: &Call, id: &Reference) -> Result<ExecutionDocument> {
    call.read(|snapshot| execution(call, snapshot, id.find(call, snapshot)?))
}

/// Adds a warning if work that has a check is not verified as its files are now. This runs Git, so
/// listings and collectors leave it out.
pub fn compare_with_check(call: &Call, document: &mut ExecutionDocument) -> Result<()> {
    if document.settings.verify.is_none() {
        return Ok(());
    }
    let Some(work) = call.read(|snapshot| Ok(snapshot.find(document.id)?))? else { return Ok(()) };
    let found =
        deferred_check_warning(&work).or_else(|| workspace::changed_since_check(call, &work));
    let warnings = &mut document.advice.warnings;
    if let Some(found) = found
        && warnings.iter().all(|known| known.code != found.code)
    {
        warnings.push(found);
    }
    Ok(())
}

/// The work that a launch has just recorded, or found recorded.
pub fn launched(call: &Call, receipt: LaunchReceipt) -> Result<ExecutionDocument> {
    let LaunchReceipt { execution, reused, host } = receipt;
    let document = if reused || execution.remote.is_some() {
        status(call, &execution.id.into())?
    } else {
        let entry = Entry { execution, acknowledgement: None };
        let queue = Places::new(call).of(&entry.execution);
        ExecutionDocument::new(
            Overview::new(&entry, Liveness::Alive).observed(queue, None),
            entry,
            host,
        )
    };
    Ok(ExecutionDocument { reused: Some(reused), ..document })
}

/// An execution as it stands now: its liveness probed, and its forgotten children checked again.
pub fn execution(
    call: &Call,
    snapshot: &Snapshot<'_>,
    record: Execution,
) -> Result<ExecutionDocument> {
    let (entry, own_liveness) =
        with_liveness(call.journal(), snapshot.entry(record)?, call.read_deadline())?;
    let record = &entry.execution;
    let successor = record.automatic_successor().map(|id| snapshot.get::<Execution>(&id.key()));
    let held = (successor.transpose()?.flatten())
        .filter(|turn| is_live_held_turn(turn, liveness(call.journal().side_files(), turn)));
    let child_exit_guard = GuardDocument::new(record, successor_status(snapshot, record)?)
        .map(|guard| GuardDocument { held: held.is_some(), ..guard });
    let item = |child: &ChildSummary| {
        Ok(ChildItem::new(child.clone(), remote::collect_argv(call, snapshot, record, child.id)?))
    };
    let uncollected_children = record
        .alarm()
        .map(|alarm| alarm.children.iter().map(item).collect::<Result<_>>())
        .transpose()?;
    let mut advice = remote::unsettled_children(call, snapshot, record)?
        .or_else(|| Some(advice_on_children(call, record, child_exit_guard.as_ref()?)))
        .unwrap_or_default();
    let uncommitted = uncommitted(call.journal().side_files(), record);
    let runs_without_owner = trouble::runs_on(call, record, own_liveness);
    let interrupted = interrupted::described(call, record, own_liveness);
    let Advice { warnings, next_actions } =
        trouble::advice(call, record, runs_without_owner, interrupted.as_ref());
    advice.warnings.extend(warnings);
    advice.next_actions.extend(next_actions);
    advice.next_actions.extend(widen_access(call, record));
    advice.next_actions.extend(let_it_ask(call, record));
    if record.verification.as_ref().is_some_and(|it| !it.passed) && !record.omit_result {
        let log = Action::log(record.id, Stream::Verify);
        advice.next_actions.push(call.suggest().offer("Show its check's output", log));
    }
    if record.workspace.as_ref().is_some_and(|it| it.changed_count > Some(0)) {
        let diff = Action::log(record.id, Stream::Diff);
        advice.next_actions.push(call.suggest().offer("See what it changed", diff));
    }
    advice.warnings.extend(record.workspace.as_deref().into_iter().flat_map(workspace::warnings));
    advice.warnings.extend(changed_during_check_warning(record));
    let last_activity = call.journal().side_files().last_activity(record);
    let mut overview =
        Overview::new(&entry, own_liveness).observed(Places::new(call).of(record), last_activity);
    overview.recovered_by = trouble::recovered_by(call, record);
    overview.outage = trouble::outage(call, record);
    overview.interrupted = interrupted;
    let plain = ExecutionDocument::new(overview, entry, snapshot.host()?);
    advice.warnings.extend(plain.shortfalls.iter().cloned());
    Ok(ExecutionDocument {
        child_exit_guard,
        uncollected_children,
        uncommitted,
        runs_without_owner,
        advice,
        ..plain
    })
}

/// As [`execution`], with the outcome.
pub fn finished(
    call: &Call,
    snapshot: &Snapshot<'_>,
    result: &Finished,
) -> Result<ExecutionDocument> {
    let mut document = match unless_expired(snapshot, &result.entry.execution)? {
        Some(record) => execution(call, snapshot, record)?,
        // It has expired since the result was read, so its whole family had been collected.
        None => {
            let overview = Overview::new(&result.entry, Liveness::Exited);
            ExecutionDocument::new(overview, result.entry.clone(), snapshot.host()?)
        }
    };
    let id = document.id;
    let advice = &mut document.advice;
    let outcome = &result.outcome;
    let mut lost: Vec<_> = outcome.notices.iter().copied().map(notice_warning).collect();
    if let Some(content) = outcome.content.as_ref().filter(|content| content.truncated) {
        let message = match content.bytes {
            ..SPARE_BYTES => "the answer was cut, because the disk had no room to keep it",
            _ => "the answer was cut at 1 MiB",
        };
        lost.push(Warning::cut_answer(message));
        let read_all = Action::WholeAnswer { id, was_retried: document.attempts.len() > 1 };
        advice.next_actions.push(call.suggest().offer("Read the whole answer", read_all));
    }
    advice.warnings.extend(lost.into_iter().map(|warning| warning.detail("execution_id", id)));
    let attempts = std::mem::take(&mut document.attempts);
    document.outcome = Some(OutcomeDocument {
        attempts,
        workspace: document.workspace.clone(),
        verification: document.verification.clone(),
        ..OutcomeDocument::new(outcome.clone(), result.answer().into())
    });
    Ok(document)
}
