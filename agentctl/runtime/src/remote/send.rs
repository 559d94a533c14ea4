//! Launches work elsewhere: the record first, then the request.

use std::collections::HashSet;
use std::time::{Duration, Instant};

use agentctl_guard::internal::{
    Admission, Request as Admit, admit_forwarded, record_resend, record_undelivered,
};
use agentctl_journal::ExecutionId;
use agentctl_journal::internal::{Execution, Fleet, Handover, Place, Schedule, SshHost};

use super::inquiry::{HandoverLock, handover, never_started};
use super::protocol::{Finding, Message, RemoteLaunch, Request, launch_key};
use super::{NewIssue, TransportError, accepting_host, mirror, multica, ssh};
use crate::call::error::{Error, NoNextTurn, Result};
use crate::call::{Call, lookup};
use crate::documents::Warning;
use crate::task::handoff::{LaunchReceipt, Order};
use crate::task::{LaunchOptions, Overrides, Task};

/// How long to wait for another process that is sending the same request. By then it has given up,
/// unless it is making progress.
const LOCK_TIMEOUT: Duration = Duration::from_secs(28);

/// A task, with the machine that is to do it.
#[derive(Debug)]
pub(crate) enum RemoteTask {
    Ssh(SshHost, Task),
    Multica(Fleet, NewIssue),
}

impl RemoteTask {
    pub fn place(&self) -> Place {
        match self {
            Self::Ssh(host, _) => Place::Ssh(host.clone()),
            Self::Multica(fleet, _) => Place::Multica(fleet.clone()),
        }
    }

    /// What must be the same for a request key to be reused. The program's path need not be, so
    /// that a launch can be repeated once that has been put right.
    pub fn inputs(&self) -> serde_json::Result<Vec<u8>> {
        match self {
            // Stored request keys have a digest of such a turn in this form.
            Self::Ssh(ssh, Task::Turn { after, overrides }) if !overrides.is_empty() => {
                let turn =
                    serde_json::json!({"turn_with": {"after": after, "overrides": overrides}});
                serde_json::to_vec(&(&ssh.host, turn))
            }
            Self::Ssh(ssh, task) => serde_json::to_vec(&(&ssh.host, task)),
            Self::Multica(Fleet { profile, workspace, server, .. }, new_issue) => {
                serde_json::to_vec(&(profile, workspace, server, new_issue))
            }
        }
    }
}

/// The task that gives a remote session another turn. `None` if `source` ran here.
pub fn next_turn(
    call: &Call,
    source: &Execution,
    overrides: Overrides,
) -> Result<Option<RemoteTask>> {
    let host = match source.remote.as_ref().map(|remote| &remote.place) {
        None => return Ok(None),
        Some(Place::Ssh(host)) => host.clone(),
        Some(Place::Multica(_)) => {
            return Err(Error::CannotContinue { id: source.id, why: NoNextTurn::Multica });
        }
    };
    // The host knows nothing of turns that never reached it.
    let mut after = source.clone();
    let mut passed = HashSet::new();
    while let Some(link) = after.continues
        && accepting_host(&after).is_none()
        && passed.insert(after.id)
    {
        after = call.read(|snapshot| lookup::by_id(snapshot, link.previous_turn))?;
    }
    Ok(Some(RemoteTask::Ssh(host, Task::Turn { after: after.id, overrides })))
}

impl RemoteTask {
    /// Records the work and sends it. A request key whose work is still in doubt sends it again,
    /// which the far end takes at most once.
    pub fn send(
        &self,
        call: &Call,
        order: &Order,
        options: &LaunchOptions,
        vetted: &Admission,
        warnings: &mut Vec<Warning>,
    ) -> Result<LaunchReceipt> {
        let keep_going = &mut || call.interrupt.raised().is_none();
        if let (Admission::New(draft), RemoteTask::Ssh(host, task)) = (vetted, self) {
            vet_on_host(call, host, remote_launch(draft, order, options, task)?)?;
        }
        let (id, reused, _lock) = record(call, &order.request, vetted)?;
        let read = || {
            call.read(|now| {
                Ok(LaunchReceipt { execution: lookup::by_id(now, id)?, reused, host: now.host()? })
            })
        };
        let receipt = read()?;
        let execution = &receipt.execution;
        if !is_in_doubt(execution) || execution.cancel_requested_at.is_some() {
            return Ok(receipt);
        }
        let is_first = !reused || handover(execution) == Some(Handover::Undelivered);
        if reused {
            record_resend(call.journal(), id, self.place())?;
        }
        match self.transmit(call, execution, order, options, is_first, warnings) {
            Ok(finding) => mirror::store(call, vec![(id, finding)])?,
            // The wait that follows explains the signal.
            Err(_) if !keep_going() => {}
            Err(TransportError { error, undelivered: true }) if is_first => {
                return Err(not_sent(call, execution, &error)?);
            }
            Err(TransportError { error, .. }) => return Err(receipt_lost(call, id, &error)),
        }
        read()
    }

    fn transmit(
        &self,
        call: &Call,
        execution: &Execution,
        order: &Order,
        options: &LaunchOptions,
        is_first: bool,
        warnings: &mut Vec<Warning>,
    ) -> Result<Finding, TransportError> {
        let keep_going = &mut || call.interrupt.raised().is_none();
        let (host, task) = match self {
            RemoteTask::Ssh(host, task) => (host, task),
            RemoteTask::Multica(fleet, new_issue) => {
                let id = execution.id;
                let prompt = &order.prompt;
                return multica::submit(call, fleet, new_issue, id, prompt, is_first);
            }
        };
        let request = Request::Launch(remote_launch(execution, order, options, task)?);
        let mut receipt = None;
        let ended = ssh::exchange(call, host, &request, &order.prompt, keep_going, |message| {
            match message {
                Message::Finding(_, finding) => receipt = Some(finding),
                Message::Warning(warning) => {
                    let message = format!("on {}: {}", host.host, warning.message);
                    warnings.push(Warning { message, ..warning });
                }
                _ => {}
            }
            Ok(())
        });
        let silent = || Error::system("launch", "the far end sent no receipt").into();
        receipt.ok_or_else(|| ended.err().unwrap_or_else(silent))
    }
}

/// Asks the host in advance whether it would accept the launch, in the cases where a refusal must
/// leave no record. A refused turn must not become the session's latest, and only the host knows
/// whether it can give the work a pool or a worktree.
fn vet_on_host(call: &Call, host: &SshHost, launch: Box<RemoteLaunch>) -> Result<()> {
    let is_turn = matches!(launch.task, Task::Turn { .. });
    if !is_turn && launch.options.schedule() == Schedule::default() && !launch.options.many.worktree
    {
        return Ok(());
    }
    let keep_going = &mut || call.interrupt.raised().is_none();
    ssh::exchange(call, host, &Request::Vet(launch), &[], keep_going, |_| Ok(()))
        .map_err(|failure| failure.error)
}

/// With a request key the record stays open, so that repeating the launch can still start it.
fn not_sent(call: &Call, execution: &Execution, error: &Error) -> Result<Error> {
    let id = execution.id;
    let stays_open = execution.request_key.is_some();
    let cause = call.explain(error);
    record_undelivered(call.journal(), id, &cause.message)?;
    if !stays_open {
        mirror::store(call, vec![(id, Finding::Over(never_started(&cause.message)))])?;
    }
    Ok(Error::NotSent { id, stays_open, cause })
}

fn is_in_doubt(execution: &Execution) -> bool {
    !execution.state.is_terminal() && handover(execution) != Some(Handover::Accepted)
}

/// Makes the record durable, and returns whether it already existed. The lock is taken first, so
/// that no collector mistakes a request that is about to be sent for one that was lost.
fn record(
    call: &Call,
    request: &Admit,
    vetted: &Admission,
) -> Result<(ExecutionId, bool, Option<HandoverLock>)> {
    let first = match vetted {
        Admission::Reused(first) => first.clone(),
        Admission::New(draft) => {
            call.journal().create()?;
            let lock = wait_for_lock(call, draft.id)?;
            match admit_forwarded(call.journal(), request)? {
                Admission::New(_) => return Ok((draft.id, false, Some(lock))),
                Admission::Reused(first) => first,
            }
        }
    };
    let lock = is_in_doubt(&first).then(|| wait_for_lock(call, first.id)).transpose()?;
    Ok((first.id, true, lock))
}

fn wait_for_lock(call: &Call, id: ExecutionId) -> Result<HandoverLock> {
    let give_up = Instant::now() + LOCK_TIMEOUT;
    while Instant::now() < give_up {
        if let Some(lock) = HandoverLock::take(call, id)? {
            return Ok(lock);
        }
    }
    Err(Error::LaunchInProgress(id))
}

fn remote_launch(
    execution: &Execution,
    order: &Order,
    options: &LaunchOptions,
    task: &Task,
) -> Result<Box<RemoteLaunch>> {
    let mut options = options.clone();
    // A turn inherits these from the turn before it, which may never have reached the host.
    options.general.labels.clone_from(&execution.labels);
    options.general.no_store_result = execution.omit_result;
    // The parent is here, and its end reaches the host as a cancel.
    options.many.on_parent_exit = None;
    Ok(Box::new(RemoteLaunch {
        id: execution.id,
        key: launch_key(execution)?,
        input_digest: execution.input_digest,
        name: execution.name.clone(),
        adapter: execution.adapter.clone(),
        depth: execution.depth,
        options,
        task: task.clone(),
        prompt_bytes: order.prompt.len(),
    }))
}

fn receipt_lost(call: &Call, id: ExecutionId, error: &Error) -> Error {
    let cause = call.explain(error);
    // If the note cannot be stored, the caller should still hear of the lost receipt.
    let _ = mirror::store(call, vec![(id, Finding::Trouble(cause.clone()))]);
    Error::RemoteReceiptLost { id, cause }
}
