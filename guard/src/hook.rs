//! The guard of a session that a person started: each child may hold it back once.

use std::time::Duration;

use agentctl_journal::internal::{ChildSummary, HookClaim, Snapshot};
use agentctl_journal::{Error, Journal};

use crate::budget::QueryError;
use crate::children::{ChildQuery, MAX_LISTED_CHILDREN};
use crate::coverage::Child;

/// A person is waiting for the prompt to come back, so the claim does not queue for long.
const CLAIM_PATIENCE: Duration = Duration::from_secs(2);

/// Why a session may not stop yet.
#[derive(Debug)]
pub struct Block {
    /// The children that hold it back now, and never again.
    pub named: Vec<ChildSummary>,
    /// All outstanding children, with those named earlier and those that did not fit.
    pub outstanding: usize,
}

/// The circumstances in which a session asks to stop.
#[derive(Debug, Clone, Copy, Default)]
pub struct Stop {
    /// Some hook has already kept this turn going. It may have been another tool's.
    pub follows_block: bool,
}

impl ChildQuery {
    /// The outstanding children that have not held their session back yet. Writes nothing.
    pub fn unnamed(&self, journal: &Journal, stop: Stop) -> Result<Option<Block>, QueryError> {
        let budget = self.limits.start();
        let children = self.read_within(journal, &budget)?;
        if !children.iter().any(Child::is_outstanding) {
            return Ok(None);
        }
        Ok(journal.read(budget.deadline(), |snapshot| block(snapshot, &children, stop))?)
    }

    /// As [`Self::unnamed`], but spends each named child's one claim. Of two callers, one gets it.
    ///
    /// `listed` says how many of a block's children its prompt has room for. The others are left
    /// out of the block, and keep their claims.
    pub fn claim_unnamed(
        &self,
        journal: &Journal,
        stop: Stop,
        listed: impl Fn(&Block) -> usize,
    ) -> Result<Option<Block>, QueryError> {
        let deadline = journal.busy_deadline().min((self.limits.clock)() + CLAIM_PATIENCE);
        journal.write_by(deadline, |transaction| {
            let children = self.within(transaction, journal.side_files())?;
            let mut block = block(transaction, &children, stop)?;
            if let Some(block) = &mut block {
                block.named.truncate(listed(block));
            }
            for child in block.iter().flat_map(|block| &block.named) {
                transaction.put(&HookClaim { execution_id: child.id, claimed_at: self.now })?;
            }
            Ok(block)
        })
    }
}

/// A child that does not fit the list has not been named, so it keeps its claim for a later stop.
fn block(snapshot: &Snapshot<'_>, children: &[Child], stop: Stop) -> Result<Option<Block>, Error> {
    let outstanding = || children.iter().filter(|child| child.is_outstanding());
    let (mut unclaimed, mut last_reminder) = (Vec::new(), None);
    for child in outstanding() {
        match snapshot.get::<HookClaim>(&child.execution.id.key())? {
            Some(claim) => last_reminder = last_reminder.max(Some(claim.claimed_at)),
            None => unclaimed.push(child),
        }
    }
    // A reminder that has just been ignored is not repeated for the children that it only counted.
    let was_counted = |child: &Child| Some(child.execution.created_at) < last_reminder;
    if stop.follows_block && unclaimed.iter().all(|child| was_counted(child)) {
        return Ok(None);
    }
    let named: Vec<_> =
        unclaimed.into_iter().take(MAX_LISTED_CHILDREN).map(Child::summary).collect();
    Ok((!named.is_empty()).then(|| Block { named, outstanding: outstanding().count() }))
}
