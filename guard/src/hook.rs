//! The guard of a session that a person started: each child may hold it back once.

use std::collections::HashSet;
use std::time::{Duration, Instant};

use agentctl_journal::internal::{ChildSummary, HookClaim, SideFiles, Snapshot, Timestamp};
use agentctl_journal::{Error, ExecutionId, Journal};

use crate::budget::{Budget, Limits, QueryError};
use crate::children::{ChildQuery, MAX_LISTED_CHILDREN};
use crate::coverage::{Child, ready};

/// A person is waiting for the prompt to come back, so the claim does not queue for long.
const CLAIM_PATIENCE: Duration = Duration::from_millis(500);

/// Why a session may not stop yet.
#[derive(Debug)]
pub struct Block {
    /// The children that hold it back now, and never again.
    pub named: Vec<ChildSummary>,
    /// All outstanding children, with those named earlier and those that did not fit.
    pub outstanding: usize,
    /// How many of the session's children are still going to end.
    pub running: usize,
}

/// The circumstances in which a session asks to stop.
#[derive(Debug, Clone, Copy, Default)]
pub struct Stop {
    /// Some hook has already kept this turn going. It may have been another tool's.
    pub follows_block: bool,
    /// It will be woken when its children end, so those that still run do not count.
    pub will_be_woken: bool,
}

impl ChildQuery {
    /// The outstanding ones of `children` that have not held their session back yet. It writes
    /// nothing, and runs on what is left of the `budget` with which they were read.
    pub fn unnamed(
        journal: &Journal,
        children: &[Child],
        stop: Stop,
        budget: &Budget,
    ) -> Result<Option<Block>, QueryError> {
        if !children.iter().any(Child::is_outstanding) {
            return Ok(None);
        }
        let files = journal.side_files();
        Ok(journal.read(budget.deadline(), |snapshot| block(snapshot, files, children, stop))?)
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
        // Without the lock, a reminder may come twice. That is better than not at all.
        let _turn = journal.side_files().lock_reminders(self.collector.scope);
        let budget = self.limits.start();
        let children = self.read_within(journal, &budget)?;
        let Some(mut block) = Self::unnamed(journal, &children, stop, &budget)? else {
            return Ok(None);
        };
        block.named.truncate(listed(&block));
        record_claims(journal, &block.named, self.now)?;
        Ok(Some(block))
    }
}

/// A journal that is busy or full must not let the session go, so side files then take the claims.
fn record_claims(journal: &Journal, named: &[ChildSummary], at: Timestamp) -> Result<(), Error> {
    let deadline = journal.busy_deadline().min(Instant::now() + CLAIM_PATIENCE);
    let written = journal.write_by(deadline, |transaction| {
        for child in named {
            // It may have been collected and removed since it was read.
            if transaction.find(child.id)?.is_some() {
                transaction.put(&HookClaim { execution_id: child.id, claimed_at: at })?;
            }
        }
        Ok(())
    });
    written.or_else(|error| {
        let mark = |child: &ChildSummary| journal.side_files().mark_reminded(child.id, at);
        named.iter().try_for_each(mark).map_err(|_| error)
    })
}

/// When a stop hook named `child`, if one has.
fn claimed_at(
    snapshot: &Snapshot<'_>,
    files: &SideFiles,
    child: ExecutionId,
) -> Result<Option<Timestamp>, Error> {
    let claim = snapshot.get::<HookClaim>(&child.key())?;
    Ok(claim.map(|claim| claim.claimed_at).or_else(|| files.reminded_at(child)))
}

/// Those of `children` that a stop hook has named since their state last changed.
pub fn reminded_since_change(
    journal: &Journal,
    children: &[Child],
) -> Result<HashSet<ExecutionId>, QueryError> {
    journal.read(Limits::default().start().deadline(), |snapshot| {
        let mut reminded = HashSet::new();
        for Child { execution, .. } in children {
            let changed_at = execution.terminal_at.unwrap_or(execution.updated_at);
            let claim = claimed_at(snapshot, journal.side_files(), execution.id)?;
            reminded.extend(claim.filter(|&at| at >= changed_at).map(|_| execution.id));
        }
        Ok(reminded)
    })
}

/// A child that does not fit the list has not been named, so it keeps its claim for a later stop.
fn block(
    snapshot: &Snapshot<'_>,
    files: &SideFiles,
    children: &[Child],
    stop: Stop,
) -> Result<Option<Block>, Error> {
    let is_ready = ready(children);
    let counts =
        |child: &&Child| child.is_outstanding() && (is_ready(child) || !stop.will_be_woken);
    let outstanding = || children.iter().filter(counts);
    let running = children.iter().filter(|it| !is_ready(it) && !it.is_running_service()).count();
    let mut unclaimed = Vec::new();
    let mut last_reminder = None;
    for child in outstanding() {
        match claimed_at(snapshot, files, child.id())? {
            Some(at) => last_reminder = last_reminder.max(Some(at)),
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
    Ok((!named.is_empty()).then(|| Block { named, outstanding: outstanding().count(), running }))
}
