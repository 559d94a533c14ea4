//! Waits for one execution, and puts its outcome into a reply.

use agentctl_guard::internal::liveness;
use agentctl_journal::ExecutionId;
use agentctl_journal::internal::{
    AcknowledgementSource, Availability, Execution, Liveness, Snapshot, State, Watch,
};

use super::{Stopped, Waiting};
use crate::context::Context;
use crate::documents::{Advice, ExecutionDocument, outstanding_children};
use crate::error::{Code, Error, Result};
use crate::output::{Effect, Format, NextAction, Reply, Warning};
use crate::remote;

#[derive(Debug, Clone, Copy)]
pub struct Collect {
    pub id: ExecutionId,
    /// Go on to the automatic successor.
    pub follow: bool,
    pub require_collected: bool,
    pub ignore_attention: bool,
    /// For a launch, whether its request key had already started the work.
    pub reused: Option<bool>,
}

enum Sighting {
    Running(Box<Execution>),
    Over(Box<Reply>),
}

impl Collect {
    pub fn wait(&self, waiting: &mut Waiting<'_>) -> Result<Result<Reply, Stopped>> {
        let context = waiting.context;
        loop {
            let execution = match waiting.read(|snapshot| self.look(context, snapshot))? {
                Ok(Sighting::Running(execution)) => execution,
                Ok(Sighting::Over(reply)) => return Ok(Ok(*reply)),
                Err(stopped) => return Ok(Err(stopped)),
            };
            waiting.cover(if self.follow { Watch::Follow(self.id) } else { Watch::Exact(self.id) });
            if let Err(stopped) = waiting.until_news([&*execution], || true)? {
                return Ok(Err(stopped));
            }
        }
    }

    /// The error for a wait that was stopped. It acknowledges nothing.
    pub fn explain(&self, context: &Context, stopped: Stopped) -> Error {
        let again = self.again(context, "Wait again");
        let mut error = stopped.explain(context, &self.id.to_string(), again);
        let remote = context.read(|snapshot| Ok(snapshot.execution(self.id)?.remote));
        if let Some(problem) = remote.ok().flatten().and_then(|remote| remote.problem) {
            error.message = format!("{}. The last contact failed: {problem}", error.message);
        }
        error.detail("execution_id", self.id)
    }

    fn again(&self, context: &Context, label: &str) -> NextAction {
        let flags = [
            ("--content", context.format == Format::Content),
            ("--follow", self.follow),
            ("--require-collected", self.require_collected),
            ("--ignore-attention", self.ignore_attention),
        ];
        let flags = flags.into_iter().filter_map(|(flag, set)| set.then_some(flag));
        let id = self.id.to_string();
        context.suggest(
            label,
            Effect::LocalOperationalWrite,
            ["await", &id].into_iter().chain(flags),
        )
    }

    fn look(&self, context: &Context, snapshot: &Snapshot<'_>) -> Result<Sighting> {
        let named = context.find(snapshot, self.id)?;
        let (earlier, last) = match named.automatic_successor().filter(|_| self.follow) {
            Some(successor) => (Some(named), snapshot.execution(successor)?),
            None => (None, named),
        };
        if !self.ignore_attention
            && needs_attention(context, &last, liveness(context.journal.side_files(), &last))
        {
            let regardless = Self { ignore_attention: true, ..*self };
            let error = attention_error(&last)
                .action(self.again(context, "Wait again, once it has what it needs"))
                .action(regardless.again(context, "Wait regardless"))
                .action(context.cancel(last.id));
            let mut reply = ExecutionDocument::read(context, snapshot, last)?.into_reply();
            reply.failure = Some(error);
            return Ok(Sighting::Over(Box::new(reply)));
        }
        if !last.state.is_terminal() {
            return Ok(Sighting::Running(Box::new(last)));
        }
        let mut document = ExecutionDocument::collect(context, snapshot, last.clone())?;
        let earlier = earlier.map(|turn| ExecutionDocument::collect(context, snapshot, turn));
        document.followed.extend(earlier.transpose()?);
        document.reused = self.reused;
        let later =
            last.automatic_successor().map(|id| context.collect("Read its later answer", id));
        let mut reply = deliver(document, AcknowledgementSource::Await).suggest(later);
        if self.require_collected && reply.failure.is_none() {
            reply.failure = match remote::unsettled_children(context, snapshot, &last)? {
                Some(Advice { warnings, .. }) => warnings.first().map(|warning| {
                    Error::new(Code::AttentionRequired, "uncollected_children", &warning.message)
                        .detail("execution_id", last.id)
                }),
                None => left_behind(context, &last),
            };
        }
        Ok(Sighting::Over(Box::new(reply)))
    }
}

/// The reply that hands over an outcome. From `await`, work that did not complete is an error.
pub fn deliver(document: ExecutionDocument, source: AcknowledgementSource) -> Reply {
    let turns = || document.followed.iter().chain([&document]);
    let open = turns().filter(|turn| turn.acknowledged_at.is_none()).map(|turn| turn.id).collect();
    let mut content = Vec::new();
    for outcome in turns().filter_map(|turn| turn.outcome.as_ref()) {
        if !content.is_empty() && !outcome.answer.is_empty() {
            content.extend(if content.ends_with(b"\n") { &b"\n"[..] } else { b"\n\n" });
        }
        content.extend(&outcome.answer);
    }
    let failure = not_completed(&document).filter(|_| source == AcknowledgementSource::Await);
    let asides = turns()
        .flat_map(|turn| asides(turn, failure.is_some() && turn.id == document.id))
        .collect();
    let mut reply = document.into_reply();
    reply.asides = asides;
    (reply.content, reply.failure, reply.delivered) = (content, failure, Some((source, open)));
    reply
}

/// What an answer's bytes leave unsaid. `reported` is whether the reply's error has the failure.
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

fn not_completed(document: &ExecutionDocument) -> Option<Error> {
    let failure = document.outcome.as_ref()?.failure.as_ref()?;
    let (code, ended) = match document.state {
        State::Cancelled => (Code::ExecutionCancelled, "did not finish"),
        State::Orphaned => (Code::ExecutionUnknown, "was orphaned"),
        _ => (Code::ExecutionFailed, "failed"),
    };
    let message = format!("{} {ended}: {}", document.id, failure.message);
    let mut error = Error::new(code, failure.code.as_str(), message);
    error.retryable = failure.retryable;
    Some(error.detail("execution_id", document.id))
}

/// Work whose owner is lost is past attending to: it is settled instead. What remote work asked
/// for earlier it may since have been given, so that is asked again.
pub fn needs_attention(context: &Context, execution: &Execution, liveness: Liveness) -> bool {
    execution.state == State::Attention
        && liveness != Liveness::Exited
        && remote::is_current(context, execution)
}

pub fn attention_error(execution: &Execution) -> Error {
    let request = execution.attention.as_deref().unwrap_or_default();
    let message = format!("{} needs attention: {request}", execution.id);
    Error::new(Code::AttentionRequired, "attention_required", message)
        .retryable()
        .detail("execution_id", execution.id)
}

/// A check that does not finish fails too: success must mean that nothing is outstanding.
fn left_behind(context: &Context, parent: &Execution) -> Option<Error> {
    let id = parent.id;
    let error = match outstanding_children(context, parent) {
        Ok(children) if children.is_empty() => return None,
        Ok(children) => {
            let message =
                format!("{id} completed, but {} of its children are uncollected", children.len());
            Error::new(Code::AttentionRequired, "uncollected_children", message)
        }
        Err(error) => error.into(),
    };
    Some(error.detail("execution_id", id).action(context.list_children(id)))
}
