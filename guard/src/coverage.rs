//! Is this child covered? A pure function of facts that were read elsewhere.

use std::collections::HashSet;

use agentctl_journal::internal::{
    ChildSummary, Execution, ExecutionId, Liveness, Standing, State, WaiterStatus, Watch,
};

use crate::membership::Open;
use crate::responsibility::launchers;

/// An open execution, and whether anything will collect it.
#[derive(Debug, Clone, PartialEq)]
#[non_exhaustive]
pub struct Child {
    #[doc(hidden)]
    pub execution: Execution,
    #[doc(hidden)]
    pub liveness: Liveness,
    #[doc(hidden)]
    pub standing: Standing,
    #[doc(hidden)]
    pub waiter_status: WaiterStatus,
}

impl Child {
    /// The ID by which `agentctl` knows it.
    pub fn id(&self) -> ExecutionId {
        self.execution.id
    }

    /// The name under which it was launched.
    pub fn name(&self) -> &str {
        &self.execution.name
    }

    /// Where it stands.
    pub fn state(&self) -> State {
        self.execution.state
    }

    /// Whether it is a [service](crate::Launch::service) that still runs. Do not wait for it: it
    /// is not meant to end.
    pub fn is_running_service(&self) -> bool {
        is_running_service(&self.execution, self.liveness)
    }

    /// Whether it lacks a collector: it has ended, or it runs and nothing waits for it. A service
    /// needs none while it runs.
    pub fn is_outstanding(&self) -> bool {
        self.standing != Standing::Covered
    }

    #[doc(hidden)]
    pub fn summary(&self) -> ChildSummary {
        let execution = &self.execution;
        ChildSummary {
            id: execution.id,
            name: execution.name.clone(),
            created_at: execution.created_at,
            state: execution.state,
            authority: execution.authority(),
            adapter: execution.adapter.clone(),
            remote: execution.remote.clone(),
            service: execution.service,
            reason: self.standing,
            waiter_status: self.waiter_status,
        }
    }
}

/// Judges open executions, given the liveness of each and what the live waiters watch.
pub fn judge(open: Vec<(Open, Liveness)>, watched: &HashSet<Watch>) -> Vec<Child> {
    let working: HashSet<ExecutionId> = (open.iter())
        .filter(|(open, liveness)| will_end_unaided(&open.execution, *liveness))
        .map(|(open, _)| open.execution.id)
        .collect();
    let deferred: HashSet<ExecutionId> = (open.iter())
        .filter(|(open, _)| working.contains(&open.execution.id))
        .filter_map(|(open, _)| open.execution.automatic_predecessor())
        .collect();
    let judge_one = |(Open { execution, subscribed }, liveness): (Open, Liveness)| {
        let follows = |id| {
            watched.contains(&Watch::Follow(id))
                || launchers(&execution).any(|scope| watched.contains(&Watch::Children(scope)))
        };
        let (standing, waiter_status) = if execution.state.is_terminal() {
            // Its answer will be delivered together with its successor's.
            if deferred.contains(&execution.id) && follows(execution.id) {
                (Standing::Covered, WaiterStatus::LiveWaiter)
            } else {
                (Standing::TerminalUncollected, WaiterStatus::NotApplicable)
            }
        } else if is_running_service(&execution, liveness) {
            (Standing::Covered, WaiterStatus::NotApplicable)
        } else {
            let awaited = watched.contains(&Watch::Exact(execution.id))
                || follows(execution.id)
                || execution.automatic_predecessor().is_some_and(follows);
            let status = match (awaited, subscribed) {
                (true, _) => WaiterStatus::LiveWaiter,
                // Remote work has no owner here to send a notification.
                (false, true) if execution.remote.is_none() => WaiterStatus::Subscription,
                (false, _) => WaiterStatus::Unknown,
            };
            if status != WaiterStatus::Unknown && working.contains(&execution.id) {
                (Standing::Covered, status)
            } else {
                (Standing::RunningWithoutKnownWaiter, status)
            }
        };
        Child { execution, liveness, standing, waiter_status }
    };
    open.into_iter().map(judge_one).collect()
}

/// The children that a held turn waits for: those that are outstanding and have not ended, and the
/// automatic turns of those that have. `was_outstanding` adds some that are covered by now.
pub(crate) fn unfinished(
    children: &[Child],
    was_outstanding: impl Fn(ExecutionId) -> bool,
) -> Vec<&Child> {
    let owed: HashSet<_> = (children.iter())
        .filter(|child| child.is_outstanding() || was_outstanding(child.id()))
        .map(Child::id)
        .collect();
    let is_unfinished = |child: &&Child| {
        let turns = [
            Some(child.id()),
            child.execution.automatic_predecessor(),
            child.execution.resumed_from(),
        ];
        turns.into_iter().flatten().any(|id| owed.contains(&id))
            && !child.state().is_terminal()
            && !child.is_running_service()
    };
    children.iter().filter(is_unfinished).collect()
}

/// Tells which of `children` need their collector now, since waiting will not change them: those
/// that have ended, with their automatic turn, or that need attention or have lost their owner.
pub fn ready(children: &[Child]) -> impl Fn(&Child) -> bool + use<> {
    let is_working =
        |it: &&Child| will_end_unaided(&it.execution, it.liveness) || it.is_running_service();
    let unready: HashSet<_> = (children.iter().filter(is_working))
        .flat_map(|child| [Some(child.id()), child.execution.automatic_predecessor()])
        .flatten()
        .collect();
    move |child| !unready.contains(&child.id())
}

/// Whether the work will end if it is only waited for.
fn will_end_unaided(execution: &Execution, liveness: Liveness) -> bool {
    is_running(execution, liveness) && execution.state != State::Attention
}

fn is_running_service(execution: &Execution, liveness: Liveness) -> bool {
    execution.service && is_running(execution, liveness)
}

fn is_running(execution: &Execution, liveness: Liveness) -> bool {
    !execution.state.is_terminal() && (execution.remote.is_some() || liveness == Liveness::Alive)
}
