//! The coverage proof: what the journal says is open, against what the kernel says is alive.

use std::collections::HashSet;
use std::time::Instant;

use agentctl_journal::internal::{
    AcknowledgementSource, Entry, Execution, ExecutionId, Liveness, OpenWork, Scope, SideFiles,
    Snapshot, Timestamp, Transaction, Waiter, Watch, now,
};
use agentctl_journal::{Error, Journal};

use crate::budget::{Budget, Limits, QueryError};
use crate::coverage::{Child, judge};
use crate::membership::Open;
use crate::parent::Parent;
use crate::responsibility::Collector;

/// Lists of children stop here. Counts stay exact.
pub const MAX_LISTED_CHILDREN: usize = 200;

/// The children of `parent` that are not yet collected, oldest first, with whatever its collected
/// children left open. It writes nothing.
///
/// If the check does not finish within 1.5 s or meets damage, the result is an error, never a
/// shorter list.
pub fn children(journal: &Journal, parent: impl Into<Parent>) -> Result<Vec<Child>, crate::Error> {
    let parent = parent.into();
    let budget = Limits::default().start();
    // The error is passed out as a value, so that a failed read is reported as an unfinished check.
    let find = |snapshot: &Snapshot<'_>| Ok::<_, QueryError>(parent.collector(snapshot));
    let collector = journal.read(budget.deadline(), find)??;
    Ok(ChildQuery::new(collector, now()).read_within(journal, &budget)?)
}

/// One question: which work is a caller's to collect, and is it covered?
#[derive(Debug, Clone)]
pub struct ChildQuery {
    pub collector: Collector,
    pub now: Timestamp,
    pub limits: Limits,
    /// Waiters that this caller started do not count, because it will never see what they print.
    pub ignore_waiters_of: Option<Scope>,
}

impl ChildQuery {
    pub fn new(collector: impl Into<Collector>, now: Timestamp) -> Self {
        Self {
            collector: collector.into(),
            now,
            limits: Limits::default(),
            ignore_waiters_of: None,
        }
    }

    /// The same question, from an owner or a waiter.
    pub fn patiently(self) -> Self {
        Self { limits: Limits::patient(), ..self }
    }

    /// The question at the end of `turn`. Its lock is still held, but nobody is left to read what
    /// its waiters print.
    pub(crate) fn at_exit_of(turn: &Execution, now: Timestamp) -> Self {
        let ignore_waiters_of = Some(Scope::Execution(turn.id));
        Self { ignore_waiters_of, ..Self::new(turn.children_scope(), now) }
    }

    /// Answers without writing, oldest child first.
    pub fn read(&self, journal: &Journal) -> Result<Vec<Child>, QueryError> {
        self.read_within(journal, &self.limits.start())
    }

    /// As [`Self::read`], on what is left of a budget that is already running.
    pub fn read_within(
        &self,
        journal: &Journal,
        budget: &Budget,
    ) -> Result<Vec<Child>, QueryError> {
        let open =
            journal.read_complete(budget.deadline(), |snapshot| self.open(snapshot, budget))?;
        let watched = self.watches(journal.side_files(), &open);
        judge_after_probes(journal, open, &watched, self.now, budget)
    }

    /// What `await --children` waits for. It leaves inherited work to any collector that it has.
    pub fn to_collect(&self, journal: &Journal) -> Result<Vec<Child>, QueryError> {
        let budget = self.limits.start();
        let open =
            journal.read_complete(budget.deadline(), |snapshot| self.open(snapshot, &budget))?;
        let mut children = observe(journal, open, self.ignore_waiters_of, self.now, &budget)?;
        children.retain(|it| it.is_outstanding() || self.collector.is_launcher_of(&it.execution));
        Ok(children)
    }

    /// The work that somebody has collected since `cutoff`, the latest first.
    pub fn collected_since(
        &self,
        journal: &Journal,
        cutoff: Timestamp,
    ) -> Result<Vec<ExecutionId>, QueryError> {
        let budget = self.limits.start();
        let mut found = Vec::new();
        journal.read(budget.deadline(), |snapshot| {
            self.collector.open_work(snapshot, self.now, &budget, |child, how| {
                let was_read = matches!(
                    how.source,
                    AcknowledgementSource::Await | AcknowledgementSource::Result
                );
                if how.acknowledged_at >= cutoff && was_read {
                    found.push((how.acknowledged_at, child.created_at, child.id));
                }
            })
        })?;
        found.sort_unstable();
        Ok(found.into_iter().rev().map(|(.., id)| id).collect())
    }

    /// Answers inside a write, where nothing can end between the proof and the probes.
    pub fn within(
        &self,
        transaction: &Transaction<'_>,
        files: &SideFiles,
    ) -> Result<Vec<Child>, QueryError> {
        let budget = self.limits.start();
        // An exit is checked only once, so the loss of other callers' work must not spoil it.
        let mut lost = transaction.unrecorded(files, files.spare_ids());
        lost.retain(|&id| {
            files.spare_record(id).map_or(true, |it| self.collector.is_launcher_of(&it))
        });
        if !lost.is_empty() {
            return Err(Error::Unrecorded(lost).into());
        }
        let open = self.open(transaction, &budget)?;
        let watched = self.watches(files, &open);
        Ok(judge(probe_owners(files, open, &budget)?, &watched))
    }

    fn open(&self, snapshot: &Snapshot<'_>, budget: &Budget) -> Result<Vec<Open>, QueryError> {
        self.collector.open_work(snapshot, self.now, budget, |_, _| {})
    }

    /// A wait for all of the caller's children also takes what it has inherited.
    fn watches(&self, files: &SideFiles, open: &[Open]) -> HashSet<Watch> {
        let mut watched = watches(files, open, self.ignore_waiters_of);
        if watched.contains(&Watch::Children(self.collector.watched_scope())) {
            watched.extend(open.iter().map(|open| Watch::Follow(open.execution.id)));
        }
        watched
    }
}

/// Probes the locks of work that a snapshot showed as open.
pub(crate) fn observe(
    journal: &Journal,
    open: Vec<Open>,
    ignore_waiters_of: Option<Scope>,
    now: Timestamp,
    budget: &Budget,
) -> Result<Vec<Child>, QueryError> {
    // Waiters first: if one has left because its work ended, the owner is then seen to be gone.
    let watched = watches(journal.side_files(), &open, ignore_waiters_of);
    judge_after_probes(journal, open, &watched, now, budget)
}

/// How the open executions that `choose` returns stand now, whoever launched them.
pub fn observe_chosen(
    journal: &Journal,
    limits: Limits,
    choose: impl FnOnce(&Snapshot<'_>) -> Result<Vec<Execution>, Error>,
) -> Result<Vec<Child>, QueryError> {
    let budget = limits.start();
    let now = now();
    let open = journal.read_complete(budget.deadline(), |snapshot| {
        let open = choose(snapshot)?.into_iter().map(|work| Open::read(snapshot, work, now));
        Ok::<_, QueryError>(open.collect::<Result<_, _>>()?)
    })?;
    observe(journal, open, None, now, &budget)
}

fn judge_after_probes(
    journal: &Journal,
    open: Vec<Open>,
    watched: &HashSet<Watch>,
    now: Timestamp,
    budget: &Budget,
) -> Result<Vec<Child>, QueryError> {
    let mut probed = probe_owners(journal.side_files(), open, budget)?;
    if probed.iter().any(|(open, liveness)| may_have_ended(&open.execution, *liveness)) {
        probed = journal.read(budget.deadline(), |later| {
            read_again(later, journal.side_files(), probed, now, budget)
        })?;
    }
    Ok(judge(probed, watched))
}

/// Whether an execution's owner is alive at this instant. Never contacts another host.
pub fn liveness(files: &SideFiles, execution: &Execution) -> Liveness {
    match &execution.remote {
        _ if execution.state.is_terminal() => Liveness::Exited,
        Some(remote) => remote.liveness,
        None => files.probe_owner(execution.id),
    }
}

/// Adds its liveness to an entry, reading it again if it may have ended since.
pub fn with_liveness(
    journal: &Journal,
    entry: Entry,
    deadline: Instant,
) -> Result<(Entry, Liveness), Error> {
    let probed = liveness(journal.side_files(), &entry.execution);
    if !may_have_ended(&entry.execution, probed) {
        return Ok((entry, probed));
    }
    let found = journal.read(deadline, |later| {
        unless_expired(later, &entry.execution)?.map(|current| later.entry(current)).transpose()
    });
    // If it has been collected and removed since, its owner was not lost.
    let Some(entry) = found? else { return Ok((entry, Liveness::Unknown)) };
    let liveness = if entry.execution.state.is_terminal() { Liveness::Exited } else { probed };
    Ok((entry, liveness))
}

/// The record as it is now. Retention removes only closed work, so a record that has gone while
/// its open-work row has not is damage.
pub fn unless_expired(
    later: &Snapshot<'_>,
    earlier: &Execution,
) -> Result<Option<Execution>, Error> {
    match later.get::<OpenWork>(&earlier.scope.key_with(earlier.id))? {
        Some(_) => later.execution(earlier.id).map(Some),
        None => later.find(earlier.id),
    }
}

/// An owner also releases its lock after committing, so a free lock proves a lost owner only if a
/// later snapshot still shows the work as running.
fn may_have_ended(execution: &Execution, liveness: Liveness) -> bool {
    !execution.state.is_terminal() && execution.remote.is_none() && liveness != Liveness::Alive
}

fn watches(files: &SideFiles, open: &[Open], ignore_waiters_of: Option<Scope>) -> HashSet<Watch> {
    if open.iter().all(|open| open.execution.state.is_terminal()) {
        return HashSet::new();
    }
    // A waiter covers only while its reader lives, and a turn lives while its owner holds the lock.
    let counts = |waiter: &Waiter| match waiter.started_by {
        reader if Some(reader) == ignore_waiters_of => false,
        Scope::Execution(turn) => files.probe_owner(turn) == Liveness::Alive,
        _ => true,
    };
    files.live_waiters(counts).into_iter().map(|waiter| waiter.watch).collect()
}

fn probe_owners(
    files: &SideFiles,
    open: Vec<Open>,
    budget: &Budget,
) -> Result<Vec<(Open, Liveness)>, QueryError> {
    let probe = |open: Open| {
        let liveness = liveness(files, &open.execution);
        budget.check_time().map(|()| (open, liveness))
    };
    open.into_iter().map(probe).collect()
}

fn read_again(
    later: &Snapshot<'_>,
    files: &SideFiles,
    probed: Vec<(Open, Liveness)>,
    now: Timestamp,
    budget: &Budget,
) -> Result<Vec<(Open, Liveness)>, QueryError> {
    let mut current = Vec::with_capacity(probed.len());
    for (open, owner) in probed {
        if !may_have_ended(&open.execution, owner) {
            current.push((open, owner));
            continue;
        }
        budget.check_time()?;
        let Some(execution) = unless_expired(later, &open.execution)? else { continue };
        if !execution.state.is_terminal() {
            current.push((Open { execution, ..open }, owner));
            continue;
        }
        // It may have left a successor, which the first snapshot could not show.
        for turn in later.with_follow_ups(execution)? {
            if let Entry { execution, acknowledgement: None } = later.entry(turn)? {
                let liveness = match liveness(files, &execution) {
                    // No snapshot follows this probe, so it cannot show a lost owner.
                    Liveness::Exited if !execution.state.is_terminal() => Liveness::Unknown,
                    liveness => liveness,
                };
                current.push((Open::read(later, execution, now)?, liveness));
            }
        }
    }
    Ok(current)
}
