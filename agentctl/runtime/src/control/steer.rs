//! Gives a message to an agent whose execution has not ended.

use agentctl_guard::internal::{later_turns, liveness, uncommitted};
use agentctl_harness as harness;
use agentctl_journal::ExecutionId;
use agentctl_journal::internal::{
    Authority, Control, ControlKind, Execution, Liveness, MAX_MESSAGES, Snapshot,
};

use super::send::{check_length, control_with_text, send};
use crate::call::error::{Error, NotSteered, Result};
use crate::call::{Call, lookup};
use crate::documents::{Action, Effect, NextAction, Problem};
use crate::remote;
use crate::task::access;

/// A longer message is not repeated in a suggested command.
const MAX_QUOTED_BYTES: usize = 2 << 10;

/// Records a message for `id`, or for its automatic or resumed turn, and returns that execution.
/// It does not wait: the record says later whether the message was delivered.
pub fn steer(call: &Call, id: ExecutionId, text: &str, interrupts: bool) -> Result<ExecutionId> {
    check_length(text)?;
    if text.trim().is_empty() {
        return Err(NotSteered::Empty.into());
    }
    if text.contains('\0') {
        return Err(NotSteered::HoldsNul.into());
    }
    let kind = if interrupts { ControlKind::Interrupt } else { ControlKind::Message };
    let message = control_with_text(kind)?;
    let work = call.read(|snapshot| {
        let work = present_turn(snapshot, id)?;
        // This comes first, so that nobody is sent to ask a person for what cannot be done.
        check_takes_messages(&work, kind).map_err(|why| Error::from(why).about(work.id))?;
        access::check_talk(call, snapshot, &work)?;
        Ok(work)
    })?;
    let sent = if work.remote.is_some() && !work.state.is_terminal() {
        remote::steer(call, &work, message, text)
    } else {
        steer_here(call, work.id, message, text)
    };
    sent.map_err(|error| {
        let mut problem = call.explain(&error).about(work.id);
        problem.next_actions.extend(instead(call, work.id, &problem, text));
        Error::Reported(problem)
    })?;
    Ok(call.read(|snapshot| present_turn(snapshot, id))?.id)
}

/// The same for work on this host, once the caller has been found to be allowed. It is safe to repeat.
pub(crate) fn steer_here(call: &Call, id: ExecutionId, message: Control, text: &str) -> Result<()> {
    send(call, text, |snapshot| {
        let work = present_turn(snapshot, id)?;
        if work.messages().all(|known| known.id != message.id) {
            check_takes_messages(&work, message.kind)?;
            check_is_listening(call, &work)?;
        }
        Ok((work, message))
    })
    .map(drop)
}

/// The turn that has taken the place of `id`, or else `id` itself.
fn present_turn(snapshot: &Snapshot<'_>, id: ExecutionId) -> Result<Execution> {
    let work = lookup::by_id(snapshot, id)?;
    Ok(snapshot.with_follow_ups(work.clone())?.pop().unwrap_or(work))
}

fn check_takes_messages(work: &Execution, kind: ControlKind) -> Result<(), NotSteered> {
    match &work.recipe {
        _ if work.authority() == Authority::Multica => Err(NotSteered::Multica),
        // Only its host knows how remote work was launched.
        _ if work.remote.is_some() => Ok(()),
        None => Err(NotSteered::NoAgent),
        Some(recipe) if !harness::has_resume_route(recipe) => {
            Err(NotSteered::NoResume(recipe.harness.clone()))
        }
        Some(recipe) if kind == ControlKind::Interrupt && !harness::can_be_interrupted(recipe) => {
            Err(NotSteered::NoInterrupt(recipe.harness.clone()))
        }
        Some(_) => Ok(()),
    }
}

fn check_is_listening(call: &Call, work: &Execution) -> Result<(), NotSteered> {
    let files = call.journal().side_files();
    if work.state.is_terminal() && work.can_be_resumed(Liveness::Exited) {
        Err(NotSteered::Interrupted(work.id))
    } else if work.state.is_terminal() || uncommitted(files, work).is_some() {
        Err(NotSteered::Ended(work.id))
    } else if liveness(files, work) == Liveness::Exited {
        Err(NotSteered::OwnerLost(work.id))
    } else if work.cancel_requested_at.is_some() {
        Err(NotSteered::Cancelled(work.id))
    } else if work.messages().count() >= MAX_MESSAGES {
        Err(NotSteered::TooMany(work.id))
    } else {
        Ok(())
    }
}

/// How else the agent can be given the message. It is told from the problem's code alone, so a
/// problem that another host has reported gets the same commands.
fn instead(call: &Call, id: ExecutionId, problem: &Problem, text: &str) -> Vec<NextAction> {
    let suggest = call.suggest();
    let resume = || suggest.offer("Resume it first", Action::resume(id));
    let latest = call.read(|snapshot| {
        let work = lookup::by_id(snapshot, id)?;
        Ok(later_turns(snapshot, &work)?.pop().unwrap_or(work))
    });
    match (problem.details.diagnostic_code.as_str(), latest) {
        (NotSteered::ENDED, Ok(latest)) => vec![to_latest_turn(call, id, &latest, text)],
        (NotSteered::ENDING, _) => vec![suggest.collect("Collect it first", id)],
        (NotSteered::INTERRUPTED, Ok(latest)) if latest.session.is_some() => {
            vec![resume(), to_latest_turn(call, id, &latest, text)]
        }
        (NotSteered::OWNER_LOST | NotSteered::INTERRUPTED, _) => vec![resume()],
        _ => Vec::new(),
    }
}

fn to_latest_turn(call: &Call, id: ExecutionId, latest: &Execution, text: &str) -> NextAction {
    let is_quotable = text.len() <= MAX_QUOTED_BYTES && !text.starts_with('-');
    let text = if is_quotable { text } else { "--prompt-stdin" };
    let (label, command) = match latest.state.is_terminal() || latest.id == id {
        true => ("Give it another turn", "continue"),
        false => ("Steer its latest turn", "steer"),
    };
    let mut action =
        call.suggest().action(label, Effect::External, [command, &latest.id.to_string(), text]);
    action.preconditions.extend((!is_quotable).then(|| "The message is on stdin".into()));
    action
}
