//! Has the host that keeps some worktrees apply, discard or restore them there.

use agentctl_journal::internal::{Execution, Place};

use super::protocol::{Message, Request};
use super::ssh;
use crate::call::Call;
use crate::call::error::{NotApplied, Result};
use crate::documents::{DecidedTask, Decision};

/// All of `works` must be in one place. `answers` gets what became of each, in their order.
pub(crate) fn decide(
    call: &Call,
    works: &[&Execution],
    decision: Decision,
    plan: bool,
    answers: &mut Vec<DecidedTask>,
) -> Result<()> {
    let remote = works.first().and_then(|work| work.remote.as_ref());
    let Some(Place::Ssh(host)) = remote.map(|remote| &remote.place) else {
        return Err(NotApplied::NoWorktree.into());
    };
    let request = Request::Decide { ids: works.iter().map(|it| it.id).collect(), decision, plan };
    let mut keep_going = || call.interrupt.raised().is_none();
    Ok(ssh::exchange(call, host, &request, &[], &mut keep_going, |message| {
        if let Message::Decided(mut task) = message {
            task.error = task.error.map(|problem| ssh::relay(host, &problem));
            task.checkout = task.checkout.map(|path| format!("{}:{path}", host.host));
            answers.push(*task);
        }
        Ok(())
    })?)
}
