//! Reads families: trees of executions under the turns that launched them, with their coverage.

use std::collections::{BTreeMap, BTreeSet};

use agentctl_journal::internal::{
    Entry, Execution, ExecutionId, Keys, Liveness, OpenWork, Snapshot, Standing, Table, Timestamp,
    Usage, WaiterStatus,
};
use agentctl_journal::{Error, Journal};

use crate::admission::later_turns;
use crate::budget::{Budget, QueryError};
use crate::children::{liveness, observe};
use crate::membership::{Open, members};

/// Which families to read.
#[derive(Debug, Clone, Copy)]
pub enum Roots<'a> {
    /// The turns of this execution's session, and all that they launched. Nothing, if it has
    /// expired.
    At(ExecutionId),
    /// The families of these executions.
    Above(&'a [ExecutionId]),
    WithOpenWork,
    WithRunningWork,
}

/// One execution of a family.
#[derive(Debug, Clone)]
pub struct Relative {
    pub entry: Entry,
    /// 0 for the turns at the top.
    pub depth: usize,
    pub liveness: Liveness,
    /// `None` once it is collected.
    pub coverage: Option<(Standing, WaiterStatus)>,
    pub usage: Option<Usage>,
}

/// The executions of all the families read. Each has at most one parent, so it is in one family.
#[derive(Default)]
struct Forest {
    all: BTreeMap<ExecutionId, Relative>,
    tops: BTreeSet<ExecutionId>,
}

impl Roots<'_> {
    /// The families, oldest first. In each, an execution comes before what it launched.
    pub fn read(
        self,
        journal: &Journal,
        now: Timestamp,
        budget: &Budget,
    ) -> Result<Vec<Vec<Relative>>, QueryError> {
        let (mut forest, open) = journal.read_complete(budget.deadline(), |snapshot| {
            let forest = Forest::gather(snapshot, self.tops(snapshot, budget)?, budget)?;
            let open = forest.open().map(|open| Open::read(snapshot, open.clone(), now));
            let open = open.collect::<Result<Vec<_>, _>>()?;
            Ok::<_, QueryError>((forest, open))
        })?;
        let observed = observe(journal, open, None, now, budget)?;

        // The probes may have found that some ended after the snapshot.
        let mut ended: BTreeSet<_> =
            forest.open().filter(|open| !open.state.is_terminal()).map(|open| open.id).collect();
        for child in observed.iter().filter(|child| !child.execution.state.is_terminal()) {
            ended.remove(&child.execution.id);
        }
        if !ended.is_empty() {
            journal.read(budget.deadline(), |later| forest.catch_up(later, ended))?;
        }
        for child in observed {
            if let Some(relative) = forest.all.get_mut(&child.execution.id)
                && relative.coverage.is_some()
                && relative.entry.execution.state.is_terminal()
                    == child.execution.state.is_terminal()
            {
                relative.liveness = child.liveness;
                relative.coverage = Some((child.standing, child.waiter_status));
            }
        }
        // Accept only `Alive` here. A free lock may mean that the work has just ended normally,
        // and telling that from a lost owner would take another snapshot.
        for relative in forest.all.values_mut().filter(|one| one.liveness == Liveness::Unknown) {
            if liveness(journal.side_files(), &relative.entry.execution) == Liveness::Alive {
                relative.liveness = Liveness::Alive;
            }
        }
        Ok(forest.into_families())
    }

    fn tops(self, snapshot: &Snapshot<'_>, budget: &Budget) -> Result<Vec<Execution>, QueryError> {
        if let Self::At(id) = self {
            let Some(turn) = snapshot.find(id)? else { return Ok(Vec::new()) };
            return Ok(session(snapshot, &turn)?);
        }
        if let Self::Above(ids) = self {
            // They were chosen in an earlier snapshot, so some may have expired since.
            let mut retained = Vec::new();
            for &id in ids {
                retained.extend(snapshot.find(id)?.map(|found| found.id));
            }
            return tops_above(snapshot, &retained, budget);
        }
        snapshot.check_counts()?;
        let mut wanted = Vec::new();
        let mut rows = 0;
        for row in snapshot.scan(&Keys::ALL) {
            let row: OpenWork = row?;
            rows += 1;
            if matches!(self, Self::WithOpenWork) || !row.state.is_terminal() {
                wanted.push(row.execution_id);
            }
            budget.check_time()?;
        }
        Table::Open.expect_rows(rows, snapshot.sealed_count(Table::Open)?)?;
        tops_above(snapshot, &wanted, budget)
    }
}

/// The turns at the top of the families of `ids`.
fn tops_above(
    snapshot: &Snapshot<'_>,
    ids: &[ExecutionId],
    budget: &Budget,
) -> Result<Vec<Execution>, QueryError> {
    let mut tops = BTreeMap::new();
    let mut climbed = BTreeSet::new();
    for &start in ids {
        let mut next = Some(start);
        while let Some(id) = next.filter(|&id| climbed.insert(id)) {
            budget.spend_member(0)?;
            let execution = snapshot.execution(id)?;
            next = execution.parent;
            if next.is_none() && !tops.contains_key(&id) {
                // A turn that another agent started is that agent's child, not a root.
                let turns = session(snapshot, &execution)?.into_iter();
                tops.extend(turns.filter(|turn| turn.parent.is_none()).map(|t| (t.id, t)));
            }
        }
        budget.check_time()?;
    }
    Ok(tops.into_values().collect())
}

fn session(snapshot: &Snapshot<'_>, turn: &Execution) -> Result<Vec<Execution>, Error> {
    let first = snapshot.execution(turn.first_turn())?;
    let later = later_turns(snapshot, &first)?;
    Ok([first].into_iter().chain(later).collect())
}

impl Relative {
    /// Until the locks are probed, open work counts as outstanding.
    fn read(snapshot: &Snapshot<'_>, execution: Execution) -> Result<Self, Error> {
        let (liveness, coverage, usage) = if execution.state.is_terminal() {
            let coverage = (Standing::TerminalUncollected, WaiterStatus::NotApplicable);
            (Liveness::Exited, coverage, snapshot.outcome(&execution)?.usage)
        } else {
            (Liveness::Unknown, (Standing::RunningWithoutKnownWaiter, WaiterStatus::Unknown), None)
        };
        let entry = snapshot.entry(execution)?;
        let coverage = entry.acknowledgement.is_none().then_some(coverage);
        Ok(Self { entry, depth: 0, liveness, coverage, usage })
    }
}

impl Forest {
    fn gather(
        snapshot: &Snapshot<'_>,
        tops: Vec<Execution>,
        budget: &Budget,
    ) -> Result<Self, QueryError> {
        let mut forest = Self { tops: tops.iter().map(|top| top.id).collect(), ..Self::default() };
        let mut unread = tops;
        let mut proven = BTreeSet::new();
        // All turns of a session share one scope, so group its members by the launching turn.
        let mut launched = BTreeMap::<_, Vec<_>>::new();
        while let Some(execution) = unread.pop() {
            budget.check_time()?;
            if proven.insert(execution.children_scope()) {
                for child in members(snapshot, execution.children_scope(), budget)? {
                    launched.entry(child.parent).or_default().push(child);
                }
            }
            unread.extend(launched.remove(&Some(execution.id)).unwrap_or_default());
            forest.all.insert(execution.id, Relative::read(snapshot, execution)?);
        }
        Ok(forest)
    }

    fn open(&self) -> impl Iterator<Item = &Execution> {
        let open = self.all.values().filter(|relative| relative.coverage.is_some());
        open.map(|relative| &relative.entry.execution)
    }

    /// Rereads executions that ended after the first snapshot, and adds their automatic turns.
    fn catch_up(
        &mut self,
        later: &Snapshot<'_>,
        mut ended: BTreeSet<ExecutionId>,
    ) -> Result<(), QueryError> {
        while let Some(id) = ended.pop_first() {
            let Some(execution) = later.find(id)? else {
                // It has also been collected, and has expired.
                self.all.remove(&id);
                continue;
            };
            if let Some(next) =
                execution.automatic_successor().filter(|n| !self.all.contains_key(n))
            {
                ended.insert(next);
                self.tops.extend(self.tops.contains(&id).then_some(next));
            }
            self.all.insert(id, Relative::read(later, execution)?);
        }
        Ok(())
    }

    fn into_families(self) -> Vec<Vec<Relative>> {
        let mut relatives: Vec<_> = self.all.into_values().collect();
        relatives.sort_by_key(|relative| relative.entry.execution.created_at);
        // Siblings are sorted by age, except that the turns of a session stay together.
        let mut rank = BTreeMap::new();
        for (place, relative) in relatives.iter().enumerate() {
            rank.entry(relative.entry.execution.first_turn()).or_insert(place);
        }
        relatives.sort_by_key(|relative| rank.get(&relative.entry.execution.first_turn()));
        let mut under = BTreeMap::<_, Vec<_>>::new();
        for relative in relatives.into_iter().rev() {
            let Execution { id, parent, .. } = relative.entry.execution;
            let parent = if self.tops.contains(&id) { None } else { parent };
            under.entry(parent).or_default().push(relative);
        }

        let mut families = Vec::<Vec<_>>::new();
        let mut session = None;
        let mut stack = under.remove(&None).unwrap_or_default();
        while let Some(relative) = stack.pop() {
            let execution = &relative.entry.execution;
            let depth = relative.depth + 1;
            let children = under.remove(&Some(execution.id)).unwrap_or_default();
            stack.extend(children.into_iter().map(|child| Relative { depth, ..child }));
            let first_turn = execution.first_turn();
            let is_new = relative.depth == 0 && session.replace(first_turn) != Some(first_turn);
            match families.last_mut() {
                Some(family) if !is_new => family.push(relative),
                _ => families.push(vec![relative]),
            }
        }
        families
    }
}
