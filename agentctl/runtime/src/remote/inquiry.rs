//! Asks another machine about its work. The same request settles a launch whose receipt was lost,
//! and carries out a recorded cancel.

use std::collections::{HashMap, HashSet};
use std::time::{Duration, Instant};

use agentctl_journal::ExecutionId;
use agentctl_journal::internal::{
    Execution, Failure, FailureCode, Handover, Liveness, OwnerLock, Place,
};

use super::cancel::add_pending_cancels;
use super::protocol::{Cancel, Finding, Message, Request, Subject, launch_key};
use super::{KeepGoing, mirror, multica, ssh};
use crate::call::error::Result;
use crate::call::{Call, lookup};
use crate::documents::{Code, Problem};

/// A collector that does not wait for services spends no longer than this on asking about them.
const SERVICE_INQUIRY: Duration = Duration::from_secs(3);

/// The lock that decides whether a remote launch happens. A launcher holds it while it sends the
/// request, and a collector while it fences the launch (makes sure that it never starts). It is the
/// owner lock, which remote work has no other use for.
#[derive(Debug)]
pub(super) struct HandoverLock(Option<OwnerLock>);

impl HandoverLock {
    /// `None` if another process has it.
    pub(super) fn take(call: &Call, id: ExecutionId) -> Result<Option<Self>> {
        let lock = call.journal().side_files().lock_owner(id);
        Ok(lock.map_err(agentctl_journal::Error::Io)?.map(|lock| Self(Some(lock))))
    }
}

impl Drop for HandoverLock {
    fn drop(&mut self) {
        if let Some(lock) = self.0.take() {
            lock.release();
        }
    }
}

pub(super) fn handover(execution: &Execution) -> Option<Handover> {
    execution.remote.as_ref().map(|remote| remote.handover)
}

pub(crate) fn never_started(why: &str) -> Failure {
    let message = format!("it never started, and never will: {why}");
    Failure::new(FailureCode::SpawnFailed, message).retryable(true)
}

/// The record to ask about, with the lock to hold until the answer is stored. `None` if there is
/// nothing to ask: its launcher is still sending, or it has been settled here.
pub(super) fn prepare(
    call: &Call,
    execution: &Execution,
) -> Result<Option<(Execution, Option<HandoverLock>)>> {
    let id = execution.id;
    if handover(execution) == Some(Handover::Accepted) {
        return Ok(Some((execution.clone(), None)));
    }
    if call.journal().side_files().probe_owner(id) == Liveness::Alive {
        return Ok(None);
    }
    let Some(lock) = HandoverLock::take(call, id)? else { return Ok(None) };
    let execution = call.read(|snapshot| lookup::by_id(snapshot, id))?;
    match execution.remote.as_deref() {
        _ if execution.state.is_terminal() => Ok(None),
        Some(remote) if remote.handover == Handover::Undelivered => {
            let failure = never_started(remote.problem.as_deref().unwrap_or_default());
            mirror::store(call, vec![(id, Finding::Over(failure))]).map(|()| None)
        }
        _ => Ok(Some((execution, Some(lock)))),
    }
}

/// Asks about prepared records of one place. With `until_end`, for as long as the place can.
pub(super) fn ask(
    call: &Call,
    place: &Place,
    executions: &[Execution],
    until_end: bool,
    keep_going: KeepGoing<'_>,
    on_news: &mut dyn FnMut(ExecutionId, Finding),
) -> Result<()> {
    let host = match place {
        Place::Ssh(host) => host,
        Place::Multica(fleet) => {
            multica::poll(call, fleet, executions, keep_going, on_news);
            return Ok(());
        }
    };
    let subject = |execution: &Execution| {
        let in_doubt = handover(execution) != Some(Handover::Accepted);
        let fence = in_doubt.then(|| launch_key(execution)).transpose()?;
        Ok(Subject { id: execution.id, fence, cancel: Cancel::of(execution) })
    };
    let mut subjects = executions.iter().map(subject).collect::<Result<_>>()?;
    add_pending_cancels(call, host, &mut subjects);
    let request = Request::Inquire { subjects, until_end };
    Ok(ssh::exchange(call, host, &request, &[], keep_going, |message| {
        match message {
            // A host may report only on the work that it was asked about.
            Message::Finding(id, _) if executions.iter().all(|asked| asked.id != id) => {}
            Message::Finding(id, Finding::Trouble(error)) => {
                on_news(id, Finding::Trouble(ssh::relay(host, &error)));
            }
            Message::Finding(id, finding) => on_news(id, finding),
            _ => {}
        }
        Ok(())
    })?)
}

/// Asks once about an execution, if it is remote and has not been seen to end.
pub fn refresh(call: &Call, id: ExecutionId) -> Result<()> {
    let execution = call.read(|snapshot| lookup::by_id(snapshot, id))?;
    if execution.state.is_terminal() {
        return Ok(());
    }
    let Some(remote) = &execution.remote else { return Ok(()) };
    let Some((prepared, _lock)) = prepare(call, &execution)? else { return Ok(()) };
    let mut heard = None;
    let mut on_news = |_, finding| heard = Some(finding);
    let asked = ask(call, &remote.place, &[prepared], false, &mut || true, &mut on_news);
    let Some(finding) = heard.or(asked.err().map(|error| Finding::Trouble(call.explain(&error))))
    else {
        return Ok(());
    };
    let trouble = if let Finding::Trouble(error) = &finding { Some(error.clone()) } else { None };
    mirror::store(call, vec![(id, finding)])?;
    trouble.map_or(Ok(()), |error| Err(error.about(id).into()))
}

/// Asks once about those of `services` that are remote. Nothing waits for them, so nothing else
/// would find out that one has ended. If a host does not answer in time, its records say so.
/// Returns whether anything was stored.
pub fn refresh_services(call: &Call, services: Vec<Execution>) -> Result<bool> {
    let mut places = HashMap::<_, Vec<_>>::new();
    for service in services {
        let accepted = service.remote.as_ref().filter(|far| far.handover == Handover::Accepted);
        if let Some(place) = accepted.map(|remote| remote.place.clone()) {
            places.entry(place).or_default().push(service);
        }
    }
    let give_up = Instant::now() + SERVICE_INQUIRY;
    let mut findings = Vec::new();
    let mut in_time = || Instant::now() < give_up && call.interrupt.raised().is_none();
    for (place, services) in places {
        let mut on_news = |id, finding| findings.push((id, finding));
        let asked = ask(call, &place, &services, false, &mut in_time, &mut on_news);
        let why = match asked {
            Err(error) if in_time() => call.explain(&error),
            _ => Problem::new(Code::Timeout, "host_silent", "its host did not answer in time"),
        };
        let heard: HashSet<_> = findings.iter().map(|(id, _)| *id).collect();
        let unheard = services.iter().filter(|service| !heard.contains(&service.id));
        findings.extend(unheard.map(|service| (service.id, Finding::Trouble(why.clone()))));
    }
    if findings.is_empty() { Ok(false) } else { mirror::store(call, findings).map(|()| true) }
}
