//! Turns collected results into replies, for every command that collects.

mod brief;
mod children;
#[cfg(test)]
mod tests;

use agentctl_journal::ExecutionId;
use agentctl_journal::internal::{AcknowledgementSource, Availability, State};
use agentctl_runtime::collect::{self, CollectedOne};
use agentctl_runtime::documents::{Code, ExecutionDocument, NextAction, Problem, Warning};
use agentctl_runtime::{Call, Error, Result, Stopped, query};

pub use self::brief::page;
pub use self::children::{AwaitChildren, command as children_command};
use crate::output::{Format, Reply};
use crate::waiting;

/// A wait for one execution, with the flags that would repeat it.
#[derive(Debug, Clone, Copy)]
pub struct AwaitOne {
    pub id: ExecutionId,
    /// Go on to the automatic successor.
    pub follow: bool,
    pub require_collected: bool,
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
        let later = last.and_then(|last| last.automatic_successor());
        let later = later.map(|id| call.suggest().collect("Read its later answer", id));
        let checked = last.filter(|last| self.require_collected && last.state == State::Completed);
        let left_behind = checked.map(|last| query::left_behind(call, last)).transpose()?.flatten();
        let mut reply = reply(call, collected, self.format)?;
        if let (None, Some(problem)) = (&reply.failure, left_behind) {
            (reply.failure, reply.shows_failure) = (Some(problem), false);
        }
        let reply = reply.suggest(later);
        Ok(reply)
    }

    /// The error for a wait that was stopped. It acknowledges nothing.
    pub fn explain(&self, call: &Call, stopped: Stopped) -> Problem {
        let again = self.again(call, "Wait again");
        let mut problem = waiting::explain(stopped, &self.id.to_string(), again, self.format);
        let remote = call.read(|snapshot| Ok(snapshot.execution(self.id)?.remote));
        if let Some(cause) = remote.ok().flatten().and_then(|remote| remote.problem) {
            problem.message = format!("{}. The last contact failed: {cause}", problem.message);
        }
        if let Some(why) = call.journal().side_files().uncommitted(self.id) {
            problem.message = format!("gave up waiting for {}: {why}", self.id);
            problem = problem.detail("cause", why.diagnostic_code);
        }
        problem.about(self.id)
    }

    fn again(&self, call: &Call, label: &str) -> NextAction {
        let flags = [
            ("--content", self.format == Format::Content),
            ("--follow", self.follow),
            ("--require-collected", self.require_collected),
            ("--ignore-attention", self.ignore_attention),
        ];
        let flags = flags.into_iter().filter_map(|(flag, set)| set.then_some(flag));
        call.suggest().write(label, ["await", &self.id.to_string()].into_iter().chain(flags))
    }
}

/// The reply of a wait that ended because `id` needs attention.
pub fn needs_attention(call: &Call, id: ExecutionId, problem: Problem) -> Result<Reply> {
    let mut reply = Reply::execution(query::status(call, &id.into())?);
    reply.failure = Some(problem.action(call.suggest().cancel(id)));
    Ok(reply)
}

/// The reply that hands over a result. From `await`, work that did not complete is an error.
pub fn reply(call: &Call, collected: CollectedOne, format: Format) -> Result<Reply> {
    let is_await = collected.delivery.source() == AcknowledgementSource::Await;
    let failure = not_completed(&collected.document).filter(|_| is_await);
    if format == Format::Brief {
        return brief::one(call, collected, failure);
    }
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
    (reply.content, reply.asides) = (content, asides);
    (reply.failure, reply.delivery) = (failure, Some(delivery));
    Ok(reply)
}

/// What `--content` has to say on stderr. `reported` is whether the reply's error has the failure.
fn asides(turn: &ExecutionDocument, reported: bool) -> Vec<Warning> {
    let Some(outcome) = &turn.outcome else { return Vec::new() };
    let failure = not_completed(turn).filter(|_| !reported).map(|error| error.message.clone());
    let stderr = outcome.failure.as_ref().and_then(|failure| failure.stderr_tail.as_ref());
    let stderr = stderr.map(|tail| format!("the stderr of {} ended with:\n{tail}", turn.id));
    let omitted = outcome.availability == Availability::OmittedByPolicy;
    let omitted = omitted.then(|| "the answer was not kept, because of --no-store-result".into());
    [failure, stderr, omitted]
        .into_iter()
        .flatten()
        .map(|text| Warning::new("aside", text))
        .collect()
}

fn not_completed(document: &ExecutionDocument) -> Option<Problem> {
    let failure = document.outcome.as_ref()?.failure.as_ref()?;
    let (code, ended) = match document.state {
        State::Cancelled => (Code::ExecutionCancelled, "did not finish"),
        State::Orphaned => (Code::ExecutionUnknown, "was orphaned"),
        _ => (Code::ExecutionFailed, "failed"),
    };
    let message = format!("{} {ended}: {}", document.id, failure.message);
    Some(
        Problem::new(code, failure.code.as_str(), message)
            .retryable_if(failure.retryable)
            .about(document.id),
    )
}
