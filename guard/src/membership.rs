//! Proves which executions a scope launched, and which of them are still open.

use std::collections::BTreeMap;

use agentctl_journal::Error;
use agentctl_journal::internal::{
    Acknowledgement, EventKind, Execution, ExecutionId, Keys, Member, OpenWork, Scope, ScopeCount,
    Snapshot, Table, Timestamp, decode,
};

use crate::budget::{Budget, QueryError};

/// An execution that is not yet both terminal and acknowledged.
#[derive(Debug, Clone, PartialEq)]
pub struct Open {
    pub execution: Execution,
    /// Whether an active subscription will report its end.
    pub subscribed: bool,
}

impl Open {
    pub(crate) fn read(
        snapshot: &Snapshot<'_>,
        execution: Execution,
        now: Timestamp,
    ) -> Result<Self, Error> {
        let subscribed = !execution.state.is_terminal()
            && !execution.embedded
            && snapshot
                .subscriptions(&execution)?
                .iter()
                // `notify.command` tells a person, and brings no agent back to its child.
                .any(|s| !s.configured && s.wants(EventKind::Terminal, now));
        Ok(Self { execution, subscribed })
    }
}

/// Every member of `scope` that has not expired, with proof that there is no other.
pub fn members(
    snapshot: &Snapshot<'_>,
    scope: Scope,
    budget: &Budget,
) -> Result<Vec<Execution>, QueryError> {
    let mut members = Vec::new();
    for id in member_ids(snapshot, scope, budget)? {
        budget.check_time()?;
        members.extend(snapshot.retained(scope, id)?);
    }
    Ok(members)
}

fn member_ids(
    snapshot: &Snapshot<'_>,
    scope: Scope,
    budget: &Budget,
) -> Result<Vec<ExecutionId>, QueryError> {
    budget.check_time()?;
    let prefix = scope.key();
    let mut ids = Vec::new();
    for row in snapshot.scan_stored(Table::Members, &Keys::with_prefix(&prefix)) {
        let (key, stored) = row?;
        budget.spend_member(key.len() + stored.len())?;
        ids.push(decode::<Member>(&key, &stored)?.execution_id);
    }
    let found = ids.len() as u64;
    match snapshot.get::<ScopeCount>(&prefix)? {
        Some(count) => Table::Members.expect_rows(found, count.members)?,
        None if found > 0 => Err(Table::Scopes.damaged(format_args!("{scope} has no count")))?,
        // Members and count could have been lost together.
        None => snapshot.check_count(Table::Scopes)?,
    }
    Ok(ids)
}

/// The open members of `scope`, oldest first.
///
/// They are found twice, from the acknowledgements and from the open-work index, and the two
/// must agree. So no single lost or forged row can make the answer shorter.
pub fn open_members(
    snapshot: &Snapshot<'_>,
    scope: Scope,
    now: Timestamp,
    budget: &Budget,
) -> Result<Vec<Open>, QueryError> {
    prove_members(snapshot, scope, now, budget, |_, _| {})
}

/// As [`open_members`], and shows `collected` each of the other members.
pub(crate) fn prove_members(
    snapshot: &Snapshot<'_>,
    scope: Scope,
    now: Timestamp,
    budget: &Budget,
    mut collected: impl FnMut(&Execution, &Acknowledgement),
) -> Result<Vec<Open>, QueryError> {
    let mut indexed = BTreeMap::new();
    for row in snapshot.scan(&Keys::with_prefix(&scope.key())) {
        let row: OpenWork = row?;
        indexed.insert(row.execution_id, row);
        budget.check_time()?;
    }
    let mut open = Vec::new();
    for id in member_ids(snapshot, scope, budget)? {
        budget.check_time()?;
        let Some(execution) = snapshot.retained(scope, id)? else { continue };
        let acknowledgement = snapshot.acknowledgement(&execution)?;
        OpenWork::check(indexed.remove(&id).as_ref(), &execution, acknowledgement.is_some())?;
        match acknowledgement {
            Some(acknowledgement) => collected(&execution, &acknowledgement),
            None => open.push(Open::read(snapshot, execution, now)?),
        }
    }
    if let Some(stray) = indexed.keys().next() {
        Err(Table::Open.damaged(format_args!("{stray} is open but no member of its scope")))?;
    }
    open.sort_by_key(|open| (open.execution.created_at, open.execution.id));
    Ok(open)
}
