//! What a cancel needs beyond this host. Its request is recorded like any other, and whoever next
//! asks about the work carries it out.

use std::collections::{BTreeMap, HashSet};

use agentctl_guard::internal::{CancelRequest, cancel_targets};
use agentctl_journal::ExecutionId;
use agentctl_journal::internal::{Execution, Failure, FailureCode, SshHost};

use super::protocol::{Cancel, Finding, Request, Subject};
use super::{accepting_host, by_host, mirror, ssh};
use crate::call::Call;
use crate::call::error::Result;
use crate::documents::{Problem, Warning};

/// Adds every other cancel that `host` has yet to carry out, if `subjects` hold one.
///
/// Each waiter asks only about its own work. If that one cancel arrived alone, the slot that it
/// frees could go to queued work that was cancelled together with it.
pub(super) fn add_pending_cancels(call: &Call, host: &SshHost, subjects: &mut Vec<Subject>) {
    if subjects.iter().all(|subject| subject.cancel.is_none()) {
        return;
    }
    let asked: HashSet<_> = subjects.iter().map(|subject| subject.id).collect();
    // Damage to other records must not hold back the cancel that was asked for.
    let running =
        call.read(|snapshot| Ok(snapshot.open_executions(|row| !row.state.is_terminal())?));
    for work in running.unwrap_or_default() {
        let cancel = Cancel::of(&work);
        if cancel.is_some() && accepting_host(&work) == Some(host) && !asked.contains(&work.id) {
            subjects.push(Subject { id: work.id, fence: None, cancel });
        }
    }
}

/// For each recursive request, stops the descendants that ended remote work left running on its
/// host. If a host cannot be reached, returns one of its executions and the cause.
pub fn cancel_beyond(
    call: &Call,
    requests: &[CancelRequest],
) -> Result<Option<(ExecutionId, Problem)>> {
    let mut ended = concerned(call, requests.iter().filter(|request| request.recursive))?;
    ended.retain(|turn| turn.state.is_terminal());
    let cancel = Some(Cancel { recursive: true });
    let mut unreached = None;
    for (host, turns) in by_host(&ended) {
        let mut subjects =
            turns.iter().map(|turn| Subject { id: turn.id, fence: None, cancel }).collect();
        add_pending_cancels(call, host, &mut subjects);
        let request = Request::Inquire { subjects, until_end: false };
        if let Err(failure) = ssh::exchange(call, host, &request, &[], &mut || true, |_| Ok(())) {
            let cause = call.explain(&failure.into());
            unreached = unreached.or(turns.first().map(|turn| (turn.id, cause)));
        }
    }
    Ok(unreached)
}

/// Every execution that `requests` concern, ended or not, each once.
fn concerned<'a>(
    call: &Call,
    requests: impl IntoIterator<Item = &'a CancelRequest>,
) -> Result<Vec<Execution>> {
    let mut found = BTreeMap::new();
    for &CancelRequest { id, recursive } in requests {
        let family = call.read(|snapshot| Ok(cancel_targets(snapshot, id, recursive)?))?;
        found.extend(family.into_iter().map(|work| ((work.created_at, work.id), work)));
    }
    Ok(found.into_values().collect())
}

/// Ends, in this journal only, the remote records whose hosts a cancel could not reach.
pub fn abandon(call: &Call, requests: &[CancelRequest]) -> Result<Warning> {
    let mut stuck = concerned(call, requests)?;
    stuck.retain(|execution| execution.remote.is_some() && !execution.state.is_terminal());
    let why = "it was abandoned without word from its host, where it may still run";
    let over = |id| (id, Finding::Over(Failure::new(FailureCode::OwnerLost, why)));
    let ids: Vec<_> = stuck.iter().map(|execution| execution.id).collect();
    mirror::store(call, ids.iter().copied().map(over).collect())?;
    let message = "a host was not reached, so its work was given up here and may still run there";
    Ok(Warning::new("remote_work_abandoned", message).detail("abandoned", ids))
}
