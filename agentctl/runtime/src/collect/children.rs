use std::time::{Duration, Instant};

use agentctl_guard::internal::{Bound, Limits, QueryError, ready, unless_expired};
use agentctl_guard::{Child, Delivery, Finished};
use agentctl_journal::internal::{AcknowledgementSource, State, Until, Watch};

use super::{Selection, begin_collecting, late_reader};
use crate::call::Call;
use crate::call::error::{Error, Result, Stopped};
use crate::control::owner_note;
use crate::documents::ExecutionDocument;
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

/// How long a wait for several executions goes on.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Patience {
    UntilAllEnd,
    /// Or until one has ended without completing. That result then comes first.
    UntilOneFails,
    /// It passes over the work that it would have to wait for.
    OnlyReady,
}

/// Waits for all of `selection` that is open, but for running services, and returns their results,
/// oldest first, until `fits` refuses one. `fits` is also given all the open children, and the
/// result's place among them.
pub fn children(
    call: &Call,
    selection: &Selection,
    ignore_attention: bool,
    patience: Patience,
    mut fits: impl FnMut(&ExecutionDocument, &[Child], usize) -> bool,
) -> Result<CollectedChildren> {
    let (mut wait, mut monitor) = begin_collecting(call, ignore_attention)?;
    let look = selection.prepare(call)?;
    let give_up = call.journal().busy_deadline();
    if let Selection::Children(parent) = selection {
        wait.register(Watch::Children(parent.collector().watched_scope()));
    }
    let mut has_asked = false;
    let (children, cut_short) = loop {
        let unread = late_reader::unread(call);
        let mut children = match look(Limits::patient_until(call.deadline)) {
            Err(QueryError::Incomplete(Bound::Lock)) if Instant::now() < give_up => {
                wait.sleep(Duration::ZERO)?;
                continue;
            }
            children => children?,
        };
        // The work that a child left behind is listed only once that child is collected. Until then
        // the child stays in the list, or the answer would wrongly say that nothing is left.
        children.retain(|it| !unread.contains(&it.execution.id) || it.execution.alarm().is_some());
        // A script such as `(agentctl await --children; …) &` must not wait for itself.
        children.retain(|it| !owner_note::runs_inside_adopted(call, &it.execution));
        let is_ready = ready(&children);
        let (services, mut children): (Vec<_>, Vec<_>) =
            children.into_iter().partition(Child::is_running_service);
        children.retain(|child| patience != Patience::OnlyReady || is_ready(child));
        // A turn that has failed is not final while its automatic turn runs.
        let has_failed = |child: &Child| {
            child.state().is_terminal() && child.state() != State::Completed && is_ready(child)
        };
        if patience == Patience::UntilOneFails && children.iter().any(has_failed) {
            children.sort_by_key(|child| !has_failed(child));
            break (children, None);
        }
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
        if !matches!(selection, Selection::Children(_)) {
            wait.register_each(&running);
        }
        let waited = (running.iter())
            .try_for_each(|child| Ok(wait.check_attention(&child.execution, &monitor)?))
            .and_then(|()| {
                if patience != Patience::UntilOneFails {
                    return wait.until_children_change(&running, &children, &mut monitor);
                }
                // The end of any one may end this wait, so it watches the owners of all.
                let all = Vec::from_iter(running.iter().map(|child| &child.execution));
                wait.lend_slot(all.iter().copied(), Until::AllEnd, &mut monitor);
                wait.until_commit(&all, &mut monitor, || true)
            });
        match waited {
            Ok(()) => {}
            // Nobody is listening any more.
            Err(error @ Error::Stopped(Stopped::Interrupted(_))) => return Err(error),
            // A timeout, or one host's refusal, must not hold back the results that are here.
            Err(error) => break (children, Some(error)),
        }
    };
    let mut executions = Vec::new();
    let mut results = Vec::new();
    let stopped_at = call.read(|snapshot| {
        for (at, child) in children.iter().enumerate().filter(|(_, it)| it.state().is_terminal()) {
            // Another collector may have taken it, and a cleanup removed it.
            let Some(record) = unless_expired(snapshot, &child.execution)? else { continue };
            let result = Finished::read(snapshot, record)?;
            let document = query::finished(call, snapshot, &result)?;
            if !fits(&document, &children, at) {
                return Ok(at);
            }
            executions.push(document);
            results.push(result);
        }
        Ok(children.len())
    })?;
    let is_pending = |at, child: &Child| at >= stopped_at || !child.state().is_terminal();
    let pending = (children.into_iter().enumerate())
        .filter_map(|(at, child)| is_pending(at, &child).then_some(child))
        .collect();
    let delivery = match selection {
        Selection::Ended(_) => {
            Delivery::new(call.journal(), results, AcknowledgementSource::Result)
        }
        _ => wait.deliver(results),
    };
    Ok(CollectedChildren { executions, pending, cut_short, delivery })
}
