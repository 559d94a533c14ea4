//! The brief replies of the commands that collect.

use std::collections::BTreeSet;

use agentctl_guard::Delivery;
use agentctl_guard::internal::QueryError;
use agentctl_journal::internal::{Execution, Scope};
use agentctl_runtime::call::caller::Caller;
use agentctl_runtime::call::lookup;
use agentctl_runtime::collect::CollectedOne;
use agentctl_runtime::documents::{Action, Awaited, Code, NextAction, Problem};
use agentctl_runtime::{Call, Error, Result, query};

use super::{Checks, judge};
use crate::brief::{Layout, Rest};
use crate::output::{self, Reply};

/// A reply that acknowledges exactly the results that `layout` shows whole. If more are to come, it
/// fails with `more_results` and the command for them, which is `again` unless it is a page.
pub(super) fn reply(
    call: &Call,
    layout: Layout,
    mut delivery: Delivery,
    checks: Checks,
    again: Option<NextAction>,
) -> Reply {
    let Layout { text, shown, rest } = layout;
    let shown = BTreeSet::from_iter(shown);
    delivery.retain(|result| shown.contains(&result.id()));
    let mut reply = Reply::brief(text);
    reply.delivery = Some(delivery);
    reply.failure = rest.map(|rest| {
        let (message, action) = match rest {
            Rest::Page { id, offset, total } => {
                let page = Action::AnswerPage { id, offset, checks: checks.words().collect() };
                let message = format!("{} bytes of this answer are still to come", total - offset);
                (message, call.suggest().offer("Read on", page))
            }
            Rest::Results(id) => {
                let rest = Action::Await(Awaited::Named(vec![id]), checks.wait_flags());
                let next = || call.suggest().offer("Collect the rest", rest);
                ("more results did not fit".into(), again.unwrap_or_else(next))
            }
        };
        Problem::new(Code::Timeout, "more_results", message).retryable().action(action)
    });
    reply
}

/// One result, with the turn before it if that was followed. `failure` gives the exit status,
/// and `passes` says that no check will fail it.
pub(super) fn one(
    call: &Call,
    collected: CollectedOne,
    failure: Option<Problem>,
    checks: Checks,
    passes: bool,
) -> Result<Reply> {
    let CollectedOne { mut document, delivery } = collected;
    let mut turns = std::mem::take(&mut document.followed);
    turns.push(document);
    let layout = output::brief(call).results(call, &turns, failure.is_none() && passes)?;
    let mut reply = reply(call, layout, delivery, checks, None);
    if reply.failure.is_none() {
        reply.failure = failure;
        reply.shows_failure = true;
    }
    Ok(reply)
}

/// The page of an answer that starts at `offset`.
pub fn page(call: &Call, collected: CollectedOne, checks: Checks, offset: u64) -> Result<Reply> {
    let (failure, shortfall) = judge(call, &collected, checks)?;
    let CollectedOne { document, delivery } = collected;
    let layout = output::brief(call).result_page(call, &document, offset)?;
    let read = if layout.rest.is_none() { delivery.results().first() } else { None };
    let next = match read.map(|read| action_after_last_page(call, &read.entry.execution, checks)) {
        // Its family has expired, so all of it was collected.
        None | Some(Err(Error::NotFound(_) | Error::Expired { .. })) => None,
        Some(next) => next?,
    };
    let mut reply = reply(call, layout, delivery, checks, None).suggest(next);
    failure.or(shortfall).into_iter().for_each(|problem| reply.fail(problem));
    Ok(reply)
}

/// The reply that began the pages offered only the next page, so the last one leads back to
/// whatever else is uncollected.
fn action_after_last_page(
    call: &Call,
    read: &Execution,
    checks: Checks,
) -> Result<Option<NextAction>> {
    let caller = call.read(|snapshot| Caller::identify(call, snapshot))?;
    let parent = match (read.parent, &read.caller) {
        _ if read.scope == Scope::Unattributed => None,
        _ if caller.collector().is_launcher_of(read) => Some(caller),
        (Some(parent), _) => Some(call.read(|snapshot| {
            Caller::named_or_calling(call, snapshot, Some(lookup::by_id(snapshot, parent)?))
        })?),
        // Another session's other children are not this caller's to take.
        (None, _) => None,
    };
    if let Some(parent) = parent {
        let collect = |label: &str| super::children::command(call, &parent, label, checks);
        let open = match query::children(call, &parent, false, false) {
            // That command is more patient than this check.
            Err(Error::Incomplete(QueryError::Incomplete(_))) => {
                return Ok(Some(collect("Collect any others")));
            }
            open => open?,
        };
        let others =
            open.count - usize::from(open.executions.iter().any(|child| child.id == read.id));
        return Ok((others > 0).then(|| collect(&format!("Collect the other {others}"))));
    }
    let open =
        |id| query::status(call, &id).map(|turn| turn.acknowledged_at.is_none().then_some(turn.id));
    let turns = [read.automatic_predecessor(), read.automatic_successor()].into_iter().flatten();
    let turns = turns.map(|id| open(id.into())).collect::<Result<Vec<_>>>()?;
    let Some(other) = turns.into_iter().flatten().next() else { return Ok(None) };
    let collect = Action::Await(Awaited::Named(vec![other]), Checks::default().wait_flags());
    Ok(Some(call.suggest().offer("Collect its other turn", collect)))
}
