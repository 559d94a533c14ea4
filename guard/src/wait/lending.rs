//! Tells the queue what a wait is waiting for, so that its execution's slot can go to that work.

use agentctl_journal::ExecutionId;
use agentctl_journal::internal::{Execution, Loan, LoanLock, SideFiles, Until};

#[derive(Debug, Default)]
pub(super) struct Lending {
    /// The execution in which the wait runs. Outside one, there is nothing to lend.
    lender: Option<ExecutionId>,
    /// The loan that is still to be offered.
    pending: Option<Loan>,
    offered: Option<(Loan, LoanLock)>,
}

impl Lending {
    pub(super) fn of(lender: ExecutionId) -> Self {
        Self { lender: Some(lender), ..Self::default() }
    }

    pub(super) fn wait_for<'a>(&mut self, work: impl Iterator<Item = &'a Execution>, until: Until) {
        let Some(lender) = self.lender else { return };
        let awaited = work.filter(|it| it.remote.is_none()).map(|it| it.id).collect();
        let loan = Loan { lender, awaited, until };
        let is_offered = self.offered.as_ref().is_some_and(|(offered, _)| match until {
            // Work that has ended may stay listed, which saves a write for each of a long queue.
            Until::AllEnd => loan.awaited.is_subset(&offered.awaited),
            Until::OneEnds => loan.awaited == offered.awaited,
        });
        self.pending = if is_offered { None } else { Some(loan) };
    }

    /// Returns whether the queue has something new to look at. After a failure, such as a full
    /// disk, the next call tries again.
    pub(super) fn offer(&mut self, files: &SideFiles) -> bool {
        let Some(loan) = &self.pending else { return false };
        if self.offered.as_ref().is_some_and(|(_, lock)| lock.is_revoked()) {
            return false;
        }
        let Ok(lock) = files.offer_loan(loan) else { return false };
        self.offered = self.pending.take().map(|loan| (loan, lock));
        true
    }
}
