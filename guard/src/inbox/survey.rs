//! Finds all open work, and verifies ("proves") the scopes that hold any.
//!
//! The open-work index is enough to show that nothing is missed: each row has a checksum, and the
//! row count must equal the number of unacknowledged executions. Proving a scope also reads each of
//! its records. With a large backlog that would exhaust the query's budget, so scopes whose work
//! has all ended are then taken from the index alone. So is a scope with a long history, which
//! would otherwise use up the budget that all scopes share.

use std::collections::{BTreeMap, BTreeSet};

use agentctl_journal::Error;
use agentctl_journal::internal::{
    ByTime, ExecutionId, Keys, OpenWork, Scope, ScopeCount, Snapshot, Table, Timestamp, decode,
};

use super::InboxQuery;
use crate::budget::{Budget, QueryError};
use crate::membership::{Open, open_members};

#[derive(Default)]
pub(super) struct Survey {
    pub(super) open: Vec<Open>,
    /// Results that are ranked from the index alone.
    pub(super) backlog: Vec<OpenWork>,
    /// Turns that have ended, with children in the backlog. Each is proven when it is listed.
    pub(super) forgetful: BTreeMap<ExecutionId, Forgetful>,
    /// The parents whose proof failed.
    pub(super) unproven: Vec<(ExecutionId, QueryError)>,
}

/// What the index records about a turn that ended with uncollected children.
#[derive(Clone, Copy)]
pub(super) struct Forgetful {
    pub(super) created_at: Timestamp,
    pub(super) children: Scope,
}

pub(super) fn survey(
    snapshot: &Snapshot<'_>,
    query: &InboxQuery,
    budget: &Budget,
) -> Result<Survey, QueryError> {
    let now = query.now;
    let mut survey = Survey::default();
    let mut suspicion = snapshot.check_counts().err();
    let mut scopes = BTreeMap::<Scope, Vec<OpenWork>>::new();
    let mut rows = 0;
    let mut running = BTreeSet::new();
    for row in snapshot.scan_stored(Table::Open, &Keys::ALL) {
        rows += 1;
        let row = row.map(|(key, stored)| decode::<OpenWork>(&key, &stored))?;
        running.extend(row.iter().filter(|r| !r.state.is_terminal()).map(|r| r.execution_id));
        match row {
            Ok(row) if row.scope != Scope::Unattributed => {
                scopes.entry(row.scope).or_default().push(row)
            }
            Ok(row) => survey.take_from_index(snapshot, row, now)?,
            Err(damage) => suspicion = Some(damage),
        }
        budget.check_time()?;
    }
    let suspicion =
        suspicion.or(Table::Open.expect_rows(rows, snapshot.sealed_count(Table::Open)?).err());

    let is_small_backlog = scopes.len() <= query.small_backlog;
    let mut proven = BTreeSet::new();
    for (scope, rows) in scopes {
        if suspicion.is_some() {
            survey.add(scope, open_members(snapshot, scope, now, budget))?;
            proven.insert(scope);
        } else if !is_small_backlog && is_left_behind(&rows, &running) {
            survey.take_as_backlog(rows);
        } else if matches!(scope, Scope::Session(_)) && query.is_large(snapshot, scope)? {
            for row in rows {
                budget.check_time()?;
                survey.take_from_index(snapshot, row, now)?;
            }
        } else {
            survey.add(scope, query.open_in(snapshot, scope, budget))?;
        }
    }
    if let Some(damage) = suspicion {
        survey.locate(damage, snapshot, &proven, now, budget)?;
    }
    Ok(survey)
}

impl InboxQuery {
    fn is_large(&self, snapshot: &Snapshot<'_>, scope: Scope) -> Result<bool, Error> {
        let count = snapshot.get::<ScopeCount>(&scope.key())?;
        Ok(count.is_some_and(|count| count.members > self.small_scope))
    }

    /// The open members of a scope, oldest first. The open-work index must be known to be whole.
    pub(super) fn open_in(
        &self,
        snapshot: &Snapshot<'_>,
        scope: Scope,
        budget: &Budget,
    ) -> Result<Vec<Open>, QueryError> {
        if !self.is_large(snapshot, scope)? {
            return open_members(snapshot, scope, self.now, budget);
        }
        let mut open = Vec::new();
        for row in snapshot.scan(&Keys::with_prefix(&scope.key())) {
            open.push(read_indexed(snapshot, &row?, self.now)?);
            budget.check_time()?;
        }
        open.sort_by_key(|open| (open.execution.created_at, open.execution.id));
        Ok(open)
    }
}

fn read_indexed(snapshot: &Snapshot<'_>, row: &OpenWork, now: Timestamp) -> Result<Open, Error> {
    let entry = snapshot.entry(snapshot.execution(row.execution_id)?)?;
    OpenWork::check(Some(row), &entry.execution, entry.acknowledgement.is_some())?;
    Open::read(snapshot, entry.execution, now)
}

/// Whether all of a scope's open work, and every turn that launched it, has ended.
fn is_left_behind(rows: &[OpenWork], running: &BTreeSet<ExecutionId>) -> bool {
    let has_ended = |id| !running.contains(&id);
    rows.iter().all(|row| match (row.scope, row.parent) {
        (Scope::Execution(_), None) => false,
        (_, turn) => row.state.is_terminal() && turn.is_none_or(|it| has_ended(it.execution_id)),
    })
}

impl Survey {
    /// Adds work that has no parent execution, without a proof of its scope.
    fn take_from_index(
        &mut self,
        snapshot: &Snapshot<'_>,
        row: OpenWork,
        now: Timestamp,
    ) -> Result<(), Error> {
        if row.state.is_terminal() {
            self.backlog.push(row);
        } else {
            self.open.push(read_indexed(snapshot, &row, now)?);
        }
        Ok(())
    }

    /// Adds the open work of a scope that [`is_left_behind`].
    fn take_as_backlog(&mut self, rows: Vec<OpenWork>) {
        for row in &rows {
            if let Some(ByTime { created_at, execution_id }) = row.parent {
                self.forgetful.insert(execution_id, Forgetful { created_at, children: row.scope });
            }
        }
        self.backlog.extend(rows);
    }

    /// Adds a scope's open work, or records the failure against its parent execution. A native
    /// session has no execution record, so a failure in its scope fails the whole query.
    fn add(&mut self, scope: Scope, open: Result<Vec<Open>, QueryError>) -> Result<(), QueryError> {
        match (open, scope) {
            (Ok(open), _) => self.open.extend(open),
            (Err(error), Scope::Execution(parent)) => self.unproven.push((parent, error)),
            (Err(error), _) => return Err(error),
        }
        Ok(())
    }

    /// The index has a missing or invalid row, so it may omit a scope with open work. Proves all
    /// remaining scopes, and fails unless the damage can be attributed to some parent's scope.
    fn locate(
        &mut self,
        damage: Error,
        snapshot: &Snapshot<'_>,
        proven: &BTreeSet<Scope>,
        now: Timestamp,
        budget: &Budget,
    ) -> Result<(), QueryError> {
        for row in snapshot.scan(&Keys::ALL) {
            let ScopeCount { scope, .. } = row?;
            if !proven.contains(&scope) {
                match self.add(scope, open_members(snapshot, scope, now, budget)) {
                    Err(QueryError::Incomplete(_)) => break,
                    added => added?,
                }
            }
            if matches!(self.unproven.last(), Some((_, QueryError::Incomplete(_)))) {
                break;
            }
        }
        let pinned = self.unproven.iter().any(|(_, error)| matches!(error, QueryError::Journal(_)));
        if pinned { Ok(()) } else { Err(damage.into()) }
    }
}
