//! Answers what an agent has asked.

use std::thread;
use std::time::{Duration, Instant};

use agentctl_guard::internal::liveness;
use agentctl_harness::Response;
use agentctl_journal::ExecutionId;
use agentctl_journal::internal::{
    AgentRequest, Control, ControlKind, ControlState, Execution, Liveness,
};

use super::send::{control_with_text, send};
use crate::call::error::{Error, NotAnswered, Result};
use crate::call::{Call, lookup};
use crate::documents::{AnswerKind, Answered};
use crate::remote;
use crate::task::access;

/// It fits a control's text even if every byte is escaped.
pub const MAX_ANSWER_TEXT_BYTES: usize = 10_000;
/// An owner that gets no signal looks at its record every second.
const PATIENCE: Duration = Duration::from_secs(20);
const POLL: Duration = Duration::from_millis(10);

pub(crate) fn request_id(number: u32) -> String {
    format!("r{number}")
}

fn request_number(id: &str) -> Option<u32> {
    id.strip_prefix('r')?.parse().ok()
}

/// Answers the request of `id` that is `named`, or else its only one. It returns once the agent has
/// been given the answer, so a wait that follows does not find the request again.
pub fn answer(
    call: &Call,
    id: ExecutionId,
    named: Option<&str>,
    response: &Response,
) -> Result<Answered> {
    check_text(response).map_err(|why| Error::NotAnswered { id, why })?;
    remote::refresh(call, id)?;
    let (work, request) = call.read(|snapshot| {
        let work = lookup::by_id(snapshot, id)?;
        access::check_talk(call, snapshot, &work)?;
        let request = choose(call, &work, named, response)?.clone();
        if let (Response::Allow, Some(needed)) = (response, request.access) {
            access::check_allowance(call, snapshot, id, needed)?;
        }
        Ok((work, request.id))
    })?;
    // From here on the request is named, so the answer cannot reach one that was not checked.
    if work.remote.is_some() {
        remote::answer(call, &work, &request, response)?;
    } else {
        deliver(call, id, &request, response)?;
    }
    let answer = match response {
        Response::Allow => AnswerKind::Allowed,
        Response::Deny(_) => AnswerKind::Denied,
        Response::Text(_) => AnswerKind::Answered,
    };
    Ok(Answered { id, request, answer })
}

fn check_text(response: &Response) -> Result<(), NotAnswered> {
    let (Response::Text(text) | Response::Deny(Some(text))) = response else { return Ok(()) };
    if text.trim().is_empty() {
        return Err(NotAnswered::Empty);
    }
    if text.len() > MAX_ANSWER_TEXT_BYTES {
        return Err(NotAnswered::TooLong { limit: MAX_ANSWER_TEXT_BYTES });
    }
    Ok(())
}

/// The request that `response` is for, if it can be answered in that way.
fn choose<'a>(
    call: &Call,
    work: &'a Execution,
    named: Option<&str>,
    response: &Response,
) -> Result<&'a AgentRequest> {
    let refuse = |why| Err(Error::NotAnswered { id: work.id, why });
    if let Some(why) = why_nobody_listens(call, work) {
        return refuse(why);
    }
    let request = match (named, &work.requests[..]) {
        (None, [only]) => only,
        (None, []) => return refuse(NotAnswered::NothingAsked),
        (None, several) => return refuse(NotAnswered::Several(several.len())),
        (Some(named), all) => match all.iter().find(|request| request.id == named) {
            Some(request) => request,
            None => return refuse(why_not_waiting(work, named)),
        },
    };
    if answer_to(work, &request.id).is_some() {
        return refuse(NotAnswered::AlreadyAnswered(request.id.clone()));
    }
    if !response.suits(request) {
        return refuse(NotAnswered::of_wrong_kind(request, *response == Response::Allow));
    }
    Ok(request)
}

fn why_nobody_listens(call: &Call, work: &Execution) -> Option<NotAnswered> {
    if work.state.is_terminal() {
        return Some(NotAnswered::Ended);
    }
    let has_owner = liveness(call.journal().side_files(), work) != Liveness::Exited;
    (!has_owner).then_some(NotAnswered::OwnerLost)
}

fn why_not_waiting(work: &Execution, request: &str) -> NotAnswered {
    match answer_to(work, request) {
        Some(_) => NotAnswered::AlreadyAnswered(request.into()),
        None => NotAnswered::NotWaiting(request.into()),
    }
}

/// The answer that has reached this request, or is on its way there.
fn answer_to<'a>(work: &'a Execution, request: &str) -> Option<&'a Control> {
    let number = request_number(request)?;
    let counts = |it: &&Control| it.request == Some(number) && it.state != ControlState::Overtaken;
    work.controls.iter().find(counts)
}

/// Gives an answer to the owner of work on this host. The caller's right to do so has been checked.
pub(crate) fn deliver(
    call: &Call,
    id: ExecutionId,
    request: &str,
    response: &Response,
) -> Result<()> {
    let text =
        serde_json::to_string(response).map_err(|it| Error::system("encode the answer", it))?;
    let control =
        Control { request: request_number(request), ..control_with_text(ControlKind::Answer)? };
    // Of two answers that race, the second finds the first in this transaction.
    send(call, &text, |snapshot| {
        let work = lookup::by_id(snapshot, id)?;
        choose(call, &work, Some(request), response)?;
        Ok((work, control))
    })?;
    let give_up_at = Instant::now() + PATIENCE;
    loop {
        // Liveness comes first, since an owner that has gone has written all that it ever will.
        let has_owner = call.journal().side_files().probe_owner(id) != Liveness::Exited;
        let work = call.read(|snapshot| lookup::by_id(snapshot, id))?;
        let state = work.controls.iter().find(|it| it.is_same(&control)).map(|it| it.state);
        let why = match state {
            Some(ControlState::Applied) => return Ok(()),
            Some(ControlState::Overtaken) if !work.state.is_terminal() => {
                NotAnswered::NotWaiting(request.into())
            }
            Some(ControlState::Overtaken) => NotAnswered::Ended,
            _ if !has_owner => NotAnswered::OwnerLost,
            _ if give_up_at <= Instant::now() || call.check_stopped().is_err() => {
                NotAnswered::Unconfirmed
            }
            _ => {
                thread::sleep(POLL);
                continue;
            }
        };
        return Err(Error::NotAnswered { id, why });
    }
}
