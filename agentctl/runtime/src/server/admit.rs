//! Starts forwarded work at most once, or sees to it that it never starts.
//!
//! Both rest on the request key of the launch: it names a record, or a tombstone, or nothing yet.

use std::path::Path;

use agentctl_guard::internal::{Admission, Fence, fence_launch};
use agentctl_journal::ExecutionId;
use agentctl_journal::internal::{Execution, Failure, FailureCode, RequestKey, now};

use super::{Connection, describe};
use crate::call::Call;
use crate::call::error::Result;
use crate::control::slots::scheduling;
use crate::remote::never_started;
use crate::remote::protocol::{Finding, Message, RemoteLaunch};
use crate::task::handoff::Order;
use crate::task::{Task, handoff};
use crate::{notify, task};

const NOT_ARRIVED: &str = "its request did not reach its host. Launch it anew";

/// The order for an owner. `None` if this launch has been made already.
///
/// The work is nobody's child here, whatever session the login's environment names.
pub(super) fn prepare(
    call: &Call,
    connection: &Connection,
    work: RemoteLaunch,
    prompt: Vec<u8>,
) -> Result<Option<Order>> {
    let settings = call.settings()?;
    let request = work.options.request(Execution {
        depth: work.depth.max(1),
        request_key: Some(work.key),
        ..Execution::new(work.id, work.name, work.adapter, work.input_digest, now())
    })?;
    let mut order = Order::new(request, prompt);
    let is_agent_turn = !matches!(work.task, Task::Command { .. });
    let caveats = expand_home(call, work.task).resolve(call, &settings, &mut order)?;
    scheduling::resolve(call, &settings, &mut order.request.draft, is_agent_turn)?;
    let unnotified = notify::configured::add_to(call, &settings, &mut order.request);
    let (admission, about_checkout) =
        task::vet(call, &mut order, work.options.worktree().as_ref())?;
    settings
        .warnings
        .into_iter()
        .chain(caveats)
        .chain(unnotified)
        .chain(about_checkout)
        .for_each(|note| connection.send(&Message::Warning(note)));
    Ok(matches!(admission, Admission::New(_)).then_some(order))
}

/// No shell of this host sees `--cwd`, and the caller's would put its own home for `~`.
fn expand_home(call: &Call, mut task: Task) -> Task {
    let cwd = match &mut task {
        Task::Command { cwd, .. } => cwd.as_mut(),
        Task::Agent(delegation) => delegation.cwd.as_mut(),
        Task::Turn { overrides, .. } => overrides.cwd.as_mut(),
    };
    if let Some((cwd, home)) = cwd.zip(call.environment.path("HOME"))
        && let Ok(below) = Path::new(cwd).strip_prefix("~")
    {
        *cwd = home.join(below).into();
    }
    task
}

pub(super) fn launch(
    call: &Call,
    connection: &Connection,
    work: RemoteLaunch,
    prompt: Vec<u8>,
) -> Result<()> {
    let id = work.id;
    let key = work.key.clone();
    let start = |order: Option<Order>| order.map(|new| handoff::hand_off(call, &new)).transpose();
    // An earlier copy of the request may still be on its way, so a refusal is fenced too.
    let over = match prepare(call, connection, work, prompt).and_then(start) {
        Ok(_) => None,
        Err(error) => {
            let error = call.explain(&error);
            let refusal = Failure::new(FailureCode::SpawnFailed, &error.message);
            fence(call, id, &key, Some(refusal.retryable(error.retryable)))?
        }
    };
    let finding = match over {
        Some(failure) => Finding::Over(failure),
        None => describe::finding(call, id)?,
    };
    connection.send(&Message::Finding(id, finding));
    Ok(())
}

/// Unless the launch has a record, makes sure that it never will, and returns how it has ended.
pub(super) fn fence(
    call: &Call,
    id: ExecutionId,
    key: &RequestKey,
    refusal: Option<Failure>,
) -> Result<Option<Failure>> {
    Ok(match fence_launch(call.journal(), id, key)? {
        Fence::Launched => None,
        Fence::Placed => Some(refusal.unwrap_or_else(|| never_started(NOT_ARRIVED))),
        Fence::AlreadyPlaced => Some(never_started(NOT_ARRIVED)),
        Fence::Expired => Some(describe::expired()),
        Fence::IdTaken => {
            let cause = "its host has other work of that ID, or uses this very journal";
            Some(never_started(cause).retryable(false))
        }
    })
}
