use std::time::{Duration, Instant};

use agentctl_guard::internal::{Bound, ChildQuery, QueryError, ready};
use agentctl_guard::{Child, Delivery, Finished};
use agentctl_journal::internal::{Watch, now};

use super::begin_collecting;
use crate::call::Call;
use crate::caller::Caller;
use crate::documents::ExecutionDocument;
use crate::error::{Error, Result, Stopped};
use crate::{query, remote};

#[derive(Debug)]
pub struct CollectedChildren {
    pub executions: Vec<ExecutionDocument>,
    /// Still running, or left out for lack of room. Oldest first.
    pub pending: Vec<Child>,
    /// Why the wait ended while some children were still running.
    pub cut_short: Option<Error>,
    pub delivery: Delivery,
}

/// Waits for every open child of `parent` but its running services, and returns their results,
/// oldest first, until `fits` refuses one. `fits` is also given the children that would then be left.
///
/// With `only_ready`, it passes over the children that it would have to wait for.
pub fn children(
    call: &Call,
    parent: &Caller,
    ignore_attention: bool,
    only_ready: bool,
    mut fits: impl FnMut(&ExecutionDocument, &[Child]) -> bool,
) -> Result<CollectedChildren> {
    let (mut wait, mut monitor) = begin_collecting(call, ignore_attention)?;
    let (journal, give_up) = (call.journal(), call.journal().busy_deadline());
    wait.register(Watch::Children(parent.collector().watched_scope()));
    let mut has_asked = false;
    let (mut pending, cut_short) = loop {
        let children = match ChildQuery::new(parent.collector(), now()).to_collect(journal) {
            Err(QueryError::Incomplete(Bound::Lock)) if Instant::now() < give_up => {
                wait.sleep(Duration::ZERO)?;
                continue;
            }
            children => children?,
        };
        let is_ready = ready(&children);
        let (services, mut children): (Vec<_>, Vec<_>) =
            children.into_iter().partition(Child::is_running_service);
        children.retain(|child| !only_ready || is_ready(child));
        let services = services.into_iter().map(|service| service.execution);
        if !std::mem::replace(&mut has_asked, true)
            && remote::refresh_services(call, services.collect())?
        {
            continue;
        }
        let running: Vec<_> =
            children.iter().filter(|child| !child.state().is_terminal()).collect();
        if running.is_empty() {
            break (children, None);
        }
        let waited = (running.iter())
            .try_for_each(|child| Ok(wait.check_attention(&child.execution, &monitor)?))
            .and_then(|()| wait.until_children_change(&running, &children, &mut monitor));
        match waited {
            Ok(()) => {}
            // Nobody is listening any more.
            Err(error @ Error::Stopped(Stopped::Interrupted(_))) => return Err(error),
            // A timeout, or one host's refusal, must not hold back the results that are here.
            Err(error) => break (children, Some(error)),
        }
    };
    let (mut executions, mut results) = (Vec::new(), Vec::new());
    call.read(|snapshot| {
        while let Some(next) = pending.iter().position(|child| child.state().is_terminal()) {
            let child = pending.remove(next);
            let result = Finished::read(snapshot, child.execution.clone())?;
            let document = query::finished(call, snapshot, &result)?;
            if !fits(&document, &pending) {
                pending.insert(next, child);
                break;
            }
            executions.push(document);
            results.push(result);
        }
        Ok(())
    })?;
    Ok(CollectedChildren { executions, pending, cut_short, delivery: wait.deliver(results) })
}
