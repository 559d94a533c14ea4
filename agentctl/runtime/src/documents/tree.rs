//! The document of `tree`, which `watch` shows too.

use agentctl_guard::internal::Relative;
use agentctl_journal::ExecutionId;
use agentctl_journal::internal::{Liveness, Standing, Timestamp, Usage, WaiterStatus, WaitingFor};
use schemars::JsonSchema;
use serde::Serialize;

use super::{Overview, UsageSum, Warning, shortfall_warnings};

/// The result of `tree`.
#[derive(Debug, Serialize, JsonSchema)]
#[schemars(rename = "Tree")]
pub struct TreeDocument {
    /// A query that did not finish is an error, never a result.
    #[schemars(extend("const" = true))]
    pub complete: bool,
    pub as_of: Timestamp,
    pub totals: Totals,
    /// Oldest first.
    pub families: Vec<Family>,
    /// Whether filters have chosen the families. If so, having none does not mean that no work is open.
    #[serde(skip)]
    pub is_filtered: bool,
}

/// The turns of one session, and everything under them.
#[derive(Debug, Serialize, JsonSchema)]
pub struct Family {
    pub totals: Totals,
    /// Depth first: each is followed by what it launched.
    pub executions: Vec<Node>,
}

#[derive(Debug, Serialize, JsonSchema, derive_more::Deref)]
pub struct Node {
    #[serde(flatten)]
    #[deref]
    pub overview: Overview,
    /// 0 for the turns at the top of the family.
    pub depth: usize,
    /// If it has retries, how many attempts have failed.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub failed_attempts: Option<usize>,
    /// As `reason` in `children`. Null once it is collected.
    pub coverage: Option<Standing>,
    pub waiter_status: Option<WaiterStatus>,
    /// Its own, without its children's.
    pub usage: Option<Usage>,
    /// The signs that it did less than its state suggests.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub warnings: Vec<Warning>,
}

/// Sums of what was reported. A figure that no execution reported is null, never 0.
#[derive(Debug, Serialize, JsonSchema)]
pub struct Totals {
    pub executions: usize,
    /// Not yet terminal, and not known to have lost its owner.
    pub running: usize,
    /// How many of those wait for a slot or a retry.
    pub queued: usize,
    pub owner_lost: usize,
    /// Terminal, and not acknowledged.
    pub uncollected: usize,
    #[serde(flatten)]
    pub usage: UsageSum,
}

impl TreeDocument {
    pub fn new(families: Vec<Vec<Node>>, as_of: Timestamp) -> Self {
        let family =
            |executions: Vec<Node>| Family { totals: Totals::of(executions.iter()), executions };
        let families: Vec<_> = families.into_iter().map(family).collect();
        let totals = Totals::of(families.iter().flat_map(|family| &family.executions));
        Self { complete: true, as_of, totals, families, is_filtered: false }
    }

    pub fn nodes(&self) -> impl Iterator<Item = &Node> {
        self.families.iter().flat_map(|family| &family.executions)
    }
}

impl Node {
    /// The turn whose children this one will collect, if it is a held turn that is still alive.
    pub fn stands_in_for(&self) -> Option<ExecutionId> {
        let is_alive = !self.state.is_terminal() && self.liveness == Liveness::Alive;
        if is_alive && self.held_until.is_some() { self.auto_continuation_of } else { None }
    }

    pub fn new(
        overview: Overview,
        Relative { entry, depth, coverage, usage, .. }: Relative,
    ) -> Self {
        let execution = entry.execution;
        Self {
            overview,
            depth,
            warnings: shortfall_warnings(&execution),
            failed_attempts: (execution.schedule().retries > 0)
                .then(|| execution.attempts.iter().filter(|it| it.failure.is_some()).count()),
            coverage: coverage.map(|(standing, _)| standing),
            waiter_status: coverage.map(|(_, waiter)| waiter),
            usage,
        }
    }
}

impl Totals {
    fn of<'a>(nodes: impl Iterator<Item = &'a Node> + Clone) -> Self {
        let mut usage = UsageSum::default();
        for node in nodes.clone() {
            usage.add(node.usage);
        }
        let ended = || nodes.clone().filter(|node| node.state.is_terminal());
        let unfinished = || nodes.clone().filter(|node| !node.state.is_terminal());
        let owner_lost = unfinished().filter(|node| node.liveness == Liveness::Exited).count();
        let is_queued = |node: &&Node| {
            matches!(
                node.waiting_for,
                Some(WaitingFor::Slot | WaitingFor::Retry | WaitingFor::UsageLimit)
            ) && node.liveness != Liveness::Exited
        };
        Self {
            executions: nodes.clone().count(),
            running: unfinished().count() - owner_lost,
            queued: unfinished().filter(is_queued).count(),
            owner_lost,
            uncollected: ended().filter(|node| node.acknowledged_at.is_none()).count(),
            usage,
        }
    }
}
