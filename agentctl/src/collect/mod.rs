//! Turns collected results into replies, for every command that collects.

mod brief;
mod checks;
mod children;
#[cfg(test)]
mod tests;
mod until;

use agentctl_journal::ExecutionId;
use agentctl_journal::internal::{AcknowledgementSource, Availability, State};
use agentctl_runtime::collect::{self, CollectedOne};
use agentctl_runtime::documents::{
    Action, Awaited, Code, ExecutionDocument, NextAction, Problem, WaitFlags, Warning,
    deferred_check_warning,
};
use agentctl_runtime::{Call, Error, Result, Stopped, query};

pub use self::brief::page;
pub use self::checks::Checks;
use self::checks::unverified;
pub use self::children::{AwaitChildren, children_of};
use crate::output::{Aside, Format, Reply};
use crate::text::words;
use crate::waiting;

/// A wait for one execution, with the flags that would repeat it.
#[derive(Debug, Clone, Copy)]
pub struct AwaitOne {
    pub id: ExecutionId,
    /// Go on to the automatic successor.
    pub follow: bool,
    pub checks: Checks,
    pub ignore_attention: bool,
    /// For a launch, whether its request key had already started the work.
    pub reused: Option<bool>,
    pub format: Format,
}

impl AwaitOne {
    pub fn wait(&self, call: &Call) -> Result<Reply> {
        let mut collected = match collect::one(call, self.id, self.follow, self.ignore_attention) {
            Err(error @ Error::NeedsAttention { id, .. }) => {
                let again = self.again(call, "Wait again, once it has what it needs");
                let regardless =
                    Self { ignore_attention: true, ..*self }.again(call, "Wait regardless");
                return needs_attention(
                    call,
                    id,
                    call.explain(&error).action(again).action(regardless),
                );
            }
            collected => collected?,
        };
        collected.document.reused = self.reused;
        let last = collected.delivery.results().last().map(|last| &last.entry.execution);
        let later = last.and_then(|last| last.follow_up());
        let later = later.map(|id| call.suggest().collect("Read its later answer", id));
        Ok(reply(call, collected, self.checks, self.format)?.suggest(later))
    }

    /// The error for a wait that was stopped. It acknowledges nothing.
    pub fn explain(&self, call: &Call, stopped: Stopped) -> Problem {
        let again = self.again(call, "Wait again");
        let mut problem = waiting::explain(stopped, &self.id.to_string(), again, self.format);
        let work = call.read(|snapshot| Ok(snapshot.execution(self.id)?)).ok();
        if let Some(pause) = work.as_ref().and_then(words::pause) {
            problem.message = format!("{}. It waits {pause}", problem.message);
        }
        if work.as_ref().is_some_and(|work| work.service) {
            problem.message += ". It is a service, which ends only if it fails or is cancelled. \
                                To wait until it prints something, use --until";
        }
        if let Some(cause) = work.and_then(|work| work.remote?.problem) {
            problem.message = format!("{}. The last contact failed: {cause}", problem.message);
        }
        if let Some(why) = call.journal().side_files().uncommitted(self.id) {
            problem.message = format!("gave up waiting for {}: {why}", self.id);
            problem = problem.detail("cause", why.diagnostic_code);
        }
        problem.about(self.id)
    }

    fn again(&self, call: &Call, label: &str) -> NextAction {
        call.suggest().offer(label, Action::Await(Awaited::Named(vec![self.id]), self.flags()))
    }

    fn flags(&self) -> WaitFlags {
        WaitFlags {
            content: self.format == Format::Content,
            follow: self.follow,
            ignore_attention: self.ignore_attention,
            ..self.checks.wait_flags()
        }
    }
}

/// The reply of a wait that ended because `id` needs attention.
pub fn needs_attention(call: &Call, id: ExecutionId, problem: Problem) -> Result<Reply> {
    let mut reply = Reply::execution(query::status(call, &id.into())?);
    reply.failure = Some(problem.action(call.suggest().cancel(id)));
    Ok(reply)
}

/// The reply that hands over a result. Work that did not complete is an error, except to a plain
/// `result`.
pub fn reply(
    call: &Call,
    collected: CollectedOne,
    checks: Checks,
    format: Format,
) -> Result<Reply> {
    let (failure, shortfall) = judge(call, &collected, checks)?;
    let unchecked = if shortfall.is_none() { deferred_check(&collected) } else { None };
    let mut reply = match format {
        Format::Brief => brief::one(call, collected, failure, checks, shortfall.is_none())?,
        _ => in_full(collected, failure),
    };
    shortfall.into_iter().for_each(|problem| reply.fail(problem));
    Ok(reply.warn(unchecked))
}

fn deferred_check(collected: &CollectedOne) -> Option<Warning> {
    deferred_check_warning(&collected.delivery.results().last()?.entry.execution)
}

/// Why the work did not complete, or else why it does not pass `checks`.
fn judge(
    call: &Call,
    collected: &CollectedOne,
    checks: Checks,
) -> Result<(Option<Problem>, Option<Problem>)> {
    let CollectedOne { document, delivery } = collected;
    let is_plain = delivery.source() != AcknowledgementSource::Await && checks == Checks::default();
    let Some(mut failure) = not_completed(document) else {
        // A script takes the success of a wait for the check's verdict, and there is none yet.
        if !is_plain && let Some(warning) = deferred_check(collected) {
            return Ok((None, Some(unverified(document.id, warning))));
        }
        return Ok((None, checks.problem(call, delivery.results())?));
    };
    let own_status = delivery.results().last().and_then(|last| checks.own_status(&last.outcome));
    failure.exit_code = own_status.unwrap_or(failure.exit_code);
    Ok(((!is_plain).then_some(failure), None))
}

fn in_full(collected: CollectedOne, failure: Option<Problem>) -> Reply {
    let CollectedOne { document, delivery } = collected;
    let turns = || document.followed.iter().chain([&document]);
    let mut content = Vec::new();
    for outcome in turns().filter_map(|turn| turn.outcome.as_ref()) {
        if !content.is_empty() && !outcome.answer.is_empty() {
            content.extend(if content.ends_with(b"\n") { &b"\n"[..] } else { b"\n\n" });
        }
        content.extend(&outcome.answer);
    }
    let asides = turns()
        .flat_map(|turn| asides(turn, failure.is_some() && turn.id == document.id))
        .collect();
    let mut reply = Reply::execution(document);
    reply.content = content;
    reply.asides = asides;
    reply.failure = failure;
    reply.delivery = Some(delivery);
    reply
}

/// What `--content` has to say on stderr. `reported` is whether the reply's error has the failure.
fn asides(turn: &ExecutionDocument, reported: bool) -> Vec<Aside> {
    let Some(outcome) = &turn.outcome else { return Vec::new() };
    let mut asides = Vec::new();
    if !reported {
        asides.extend(not_completed(turn).map(|error| Aside::Note(error.message)));
    }
    if let Some(tail) = outcome.failure.as_ref().and_then(|failure| failure.stderr_tail.as_ref()) {
        let source = if outcome.has_ended_in_check() { "check" } else { "stderr" };
        asides.push(Aside::Stderr(format!("the {source} of {} ended with:\n{tail}", turn.id)));
    }
    if outcome.availability == Availability::OmittedByPolicy {
        asides.push(Aside::Note("the answer was not kept, because of --no-store-result".into()));
    }
    asides
}

fn not_completed(document: &ExecutionDocument) -> Option<Problem> {
    let failure = document.outcome.as_ref()?.failure.as_ref()?;
    let (code, ended) = match document.state {
        State::Cancelled => (Code::ExecutionCancelled, "did not finish"),
        State::Orphaned => (Code::ExecutionUnknown, "was orphaned"),
        _ => (Code::ExecutionFailed, "failed"),
    };
    let cause = words::cause(failure.cause, failure.resets_at).map(|cause| format!(" ({cause})"));
    let message =
        format!("{} {ended}{}: {}", document.id, cause.unwrap_or_default(), failure.message);
    Some(
        Problem::new(code, failure.code.as_str(), message)
            .retryable_if(failure.retryable)
            .about(document.id),
    )
}
