//! What a cancel needs beyond this host. Its request is recorded like any other, and whoever next
//! asks about the work carries it out.

use agentctl_guard::internal::cancel_targets;
use agentctl_journal::ExecutionId;
use agentctl_journal::internal::{Failure, FailureCode};

use super::protocol::{Cancel, Finding, Request, Subject};
use super::{by_host, mirror, ssh};
use crate::call::Call;
use crate::documents::Warning;
use crate::error::Result;

/// Stops what the remote members of a family that have ended left running on their hosts.
pub fn cancel_beyond(call: &Call, id: ExecutionId) -> Result<()> {
    let mut ended = call.read(|snapshot| Ok(cancel_targets(snapshot, id, true)?))?;
    ended.retain(|turn| turn.state.is_terminal());
    let cancel = Some(Cancel { recursive: true });
    let mut outcome = Ok(());
    for (host, turns) in by_host(&ended) {
        let subjects = turns.iter().map(|turn| Subject { id: turn.id, fence: None, cancel });
        let request = Request::Inquire { subjects: subjects.collect(), until_end: false };
        outcome = outcome.and(ssh::exchange(call, host, &request, &[], &mut || true, |_| Ok(())));
    }
    Ok(outcome?)
}

/// Ends, in this journal only, the remote records whose hosts a cancel could not reach.
pub fn abandon(call: &Call, id: ExecutionId, recursive: bool) -> Result<Warning> {
    let mut stuck = call.read(|snapshot| Ok(cancel_targets(snapshot, id, recursive)?))?;
    stuck.retain(|execution| execution.remote.is_some() && !execution.state.is_terminal());
    let why = "it was abandoned without word from its host, where it may still run";
    let over = |id| (id, Finding::Over(Failure::new(FailureCode::OwnerLost, why)));
    let ids: Vec<_> = stuck.iter().map(|execution| execution.id).collect();
    mirror::store(call, ids.iter().copied().map(over).collect())?;
    let message = "a host was not reached, so its work was given up here and may still run there";
    Ok(Warning::new("remote_work_abandoned", message).detail("abandoned", ids))
}
