//! Finds all open work, and proves the scopes that hold any.
//!
//! The index alone shows that nothing is missed: each row is sealed, and there are as many as there
//! are executions without an acknowledgement. A proof adds a look at every record of a scope. With
//! a large backlog those looks would use up the budget, just when the inbox is needed most.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::ControlFlow;

use agentctl_journal::Error;
use agentctl_journal::internal::{
    ByTime, ExecutionId, Keys, OpenWork, Scope, ScopeCount, Snapshot, Table, Timestamp, decode,
};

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

/// What the index says of a turn that left results behind.
#[derive(Clone, Copy)]
pub(super) struct Forgetful {
    pub(super) created_at: Timestamp,
    pub(super) children: Scope,
}

pub(super) fn survey(
    snapshot: &Snapshot<'_>,
    small_backlog: usize,
    now: Timestamp,
    budget: &Budget,
) -> Result<Survey, QueryError> {
    let mut survey = Survey::default();
    let mut suspicion = snapshot.check_counts().err();
    let (mut scopes, mut rows) = (BTreeMap::<Scope, Vec<OpenWork>>::new(), 0);
    let mut running = BTreeSet::new();
    snapshot.scan_stored(Table::Open, &Keys::ALL, |key, stored| {
        rows += 1;
        let row = decode::<OpenWork>(key, stored);
        running.extend(row.iter().filter(|r| !r.state.is_terminal()).map(|r| r.execution_id));
        match row {
            Ok(row) if row.scope != Scope::Unattributed => {
                scopes.entry(row.scope).or_default().push(row)
            }
            Ok(row) if row.state.is_terminal() => survey.backlog.push(row),
            Ok(row) => {
                let entry = snapshot.entry(snapshot.execution(row.execution_id)?)?;
                OpenWork::check(Some(&row), &entry.execution, entry.acknowledgement.is_some())?;
                survey.open.push(Open::read(snapshot, entry.execution, now)?);
            }
            Err(damage) => suspicion = Some(damage),
        }
        budget.check_time().map(ControlFlow::Continue)
    })?;
    let suspicion =
        suspicion.or(Table::Open.expect_rows(rows, snapshot.sealed_count(Table::Open)?).err());

    let prove_all = suspicion.is_some() || scopes.len() <= small_backlog;
    let mut proven = BTreeSet::new();
    for (scope, rows) in scopes {
        if prove_all || !survey.take_as_backlog(rows, &running) {
            survey.prove(snapshot, scope, now, budget)?;
            proven.insert(scope);
        }
    }
    if let Some(damage) = suspicion {
        survey.locate(damage, snapshot, &proven, now, budget)?;
    }
    Ok(survey)
}

impl Survey {
    /// Takes a scope's open work from the index, if all of it has ended, and so has each turn that
    /// launched any. Otherwise it declines, and the scope is proven.
    fn take_as_backlog(&mut self, rows: Vec<OpenWork>, running: &BTreeSet<ExecutionId>) -> bool {
        let has_ended = |id| !running.contains(&id);
        let is_left_behind = |row: &OpenWork| match (row.scope, row.parent) {
            (Scope::Execution(_), None) => false,
            (_, turn) => {
                row.state.is_terminal() && turn.is_none_or(|it| has_ended(it.execution_id))
            }
        };
        if !rows.iter().all(is_left_behind) {
            return false;
        }
        for row in &rows {
            if let Some(ByTime { created_at, execution_id }) = row.parent {
                self.forgetful.insert(execution_id, Forgetful { created_at, children: row.scope });
            }
        }
        self.backlog.extend(rows);
        true
    }

    /// A failure is pinned on the scope's parent. A session has no record to pin it on.
    fn prove(
        &mut self,
        snapshot: &Snapshot<'_>,
        scope: Scope,
        now: Timestamp,
        budget: &Budget,
    ) -> Result<(), QueryError> {
        match (open_members(snapshot, scope, now, budget), scope) {
            (Ok(open), _) => self.open.extend(open),
            (Err(error), Scope::Execution(parent)) => self.unproven.push((parent, error)),
            (Err(error), _) => return Err(error),
        }
        Ok(())
    }

    /// A row was lost or forged somewhere, so the index cannot be trusted to name every scope that
    /// matters. Proves the others too, and fails unless some parent accounts for the damage.
    fn locate(
        &mut self,
        damage: Error,
        snapshot: &Snapshot<'_>,
        proven: &BTreeSet<Scope>,
        now: Timestamp,
        budget: &Budget,
    ) -> Result<(), QueryError> {
        let searched = snapshot.scan(&Keys::ALL, |ScopeCount { scope, .. }| {
            if !proven.contains(&scope) {
                self.prove(snapshot, scope, now, budget)?;
            }
            let spent = matches!(self.unproven.last(), Some((_, QueryError::Incomplete(_))));
            Ok(if spent { ControlFlow::Break(()) } else { ControlFlow::Continue(()) })
        });
        let pinned = self.unproven.iter().any(|(_, error)| matches!(error, QueryError::Journal(_)));
        match searched {
            Err(error @ QueryError::Journal(_)) => Err(error),
            _ if pinned => Ok(()),
            _ => Err(damage.into()),
        }
    }
}
