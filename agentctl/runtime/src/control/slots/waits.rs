//! Which executions are waiting for which.

use std::collections::{BTreeMap, BTreeSet};

use agentctl_journal::ExecutionId;
use agentctl_journal::internal::Loan;

/// For each execution that is waiting, all that it waits for.
#[derive(Debug, Default)]
pub(super) struct Waits(BTreeMap<ExecutionId, BTreeSet<ExecutionId>>);

impl Waits {
    pub(super) fn of(loans: impl IntoIterator<Item = Loan>) -> Self {
        let mut waits = Self::default();
        for loan in loans {
            waits.0.entry(loan.lender).or_default().extend(loan.awaited);
        }
        waits
    }

    pub(super) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub(super) fn is_waiting(&self, id: ExecutionId) -> bool {
        self.0.contains_key(&id)
    }

    pub(super) fn iter(&self) -> impl Iterator<Item = (&ExecutionId, &BTreeSet<ExecutionId>)> {
        self.0.iter()
    }

    /// Those that wait for `id` itself.
    pub(super) fn direct_waiters(&self, id: ExecutionId) -> Vec<ExecutionId> {
        self.iter()
            .filter(|(_, awaited)| awaited.contains(&id))
            .map(|(waiter, _)| *waiter)
            .collect()
    }

    /// Those that wait for `id`, those that wait for one of them, and so on.
    pub(super) fn transitive_waiters(&self, id: ExecutionId) -> BTreeSet<ExecutionId> {
        let mut found = BTreeSet::new();
        let mut next = self.direct_waiters(id);
        while let Some(waiter) = next.pop() {
            if found.insert(waiter) {
                next.extend(self.direct_waiters(waiter));
            }
        }
        found
    }
}
