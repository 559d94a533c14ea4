//! Removes the rows of one execution, and later those of its tombstone.

use std::time::Duration;

use super::plan::older_than;
use crate::Error;
use crate::record::{
    ByTime, Event, Execution, Expiry, HookClaim, KeyedRequest, Member, QueuedNotification, Record,
    ScopeCount, Tombstone,
};
use crate::store::{Snapshot, Transaction};
use crate::value::{ExecutionId, Scope, Table, Timestamp};

const DAY: Duration = Duration::from_secs(24 * 60 * 60);
/// How long a session's scope remembers an expired child.
pub const TOMBSTONE_LIFE: Duration = DAY.saturating_mul(30);
/// How long a request key refuses to start its work a second time.
pub const KEYED_TOMBSTONE_LIFE: Duration = DAY.saturating_mul(365);
/// A session's scope with more members than this does not remember an expired child. Each one that
/// it remembers counts against the bounds of a child query, which a cleanup must be able to relieve.
pub const MAX_REMEMBERED_MEMBERS: u64 = 1_000;

impl Expiry {
    /// The expiry of the tombstone of a member of `scope`.
    pub fn of(tombstone: &Tombstone, scope: Scope) -> Self {
        let life = if tombstone.key.is_some() { KEYED_TOMBSTONE_LIFE } else { TOMBSTONE_LIFE };
        let Tombstone { execution_id, expired_at, .. } = *tombstone;
        Self { due_at: expired_at.after(life), execution_id, scope }
    }
}

pub(super) fn due_tombstones(
    snapshot: &Snapshot<'_>,
    now: Timestamp,
    limit: usize,
) -> Result<Vec<Expiry>, Error> {
    snapshot.first(&older_than(now, None), limit)
}

impl Transaction<'_> {
    /// Removes a collected execution. Its rows are read first, so that damage is reported rather
    /// than erased.
    pub(super) fn erase(&mut self, execution: &Execution, now: Timestamp) -> Result<(), Error> {
        let id = execution.id;
        let key = execution.id.key();
        if self.outcome(execution)?.content.is_some_and(|content| content.bytes > 0) {
            self.remove_expected(Table::Answers, &key, id)?;
        }
        for subscription in self.subscriptions(execution)? {
            self.remove(Table::Subscriptions, &subscription.key())?;
            if !subscription.inherited {
                self.remove_expected(Table::SubscriptionIds, &subscription.id.key(), id)?;
            }
        }
        Table::Events.expect_rows(self.remove_all::<Event>(&key)?, execution.events.into())?;
        self.remove_all::<QueuedNotification>(&key)?;
        self.remove_all::<HookClaim>(&key)?;
        self.remove_expected(Table::ByTime, &ByTime::from(execution).key(), id)?;
        for table in [Table::Acknowledgements, Table::Outcomes, Table::Executions] {
            self.remove_expected(table, &key, id)?;
        }
        self.leave_tombstone(execution, now)
    }

    /// Leaves a tombstone if a session's scope or a request key still refers to the execution. A
    /// managed parent's scope needs none, because it is removed with the family.
    fn leave_tombstone(&mut self, execution: &Execution, now: Timestamp) -> Result<(), Error> {
        let Execution { id, scope, input_digest, .. } = *execution;
        if scope != Scope::Unattributed {
            self.require::<Member>(&scope.key_with(id), id)?;
        }
        let is_remembered = matches!(scope, Scope::Session(_))
            && self.require::<ScopeCount>(&scope.key(), scope)?.members <= MAX_REMEMBERED_MEMBERS;
        if !is_remembered && scope != Scope::Unattributed {
            self.leave_scope(scope, id)?;
        }
        let key = execution.request_key.clone();
        if key.is_none() && !is_remembered {
            return Ok(());
        }
        let tombstone = Tombstone {
            execution_id: id,
            input_digest,
            expired_at: now,
            scope: key.is_some().then_some(scope),
            key,
        };
        self.put(&tombstone)?;
        self.put(&Expiry::of(&tombstone, scope))?;
        // Proves that the request key's row agrees.
        self.retained(scope, id).map(drop)
    }

    /// Removes a tombstone together with every row that it accounts for.
    pub(super) fn erase_tombstone(&mut self, expiry: &Expiry) -> Result<(), Error> {
        let Expiry { execution_id: id, scope, .. } = *expiry;
        let tombstone: Tombstone = self.require(&id.key(), id)?;
        self.retained(scope, id)?;
        if let Some(key) = &tombstone.key {
            self.remove(KeyedRequest::TABLE, key.as_str().as_bytes())?;
        }
        if self.get::<Member>(&scope.key_with(id))?.is_some() {
            self.leave_scope(scope, id)?;
        } else if tombstone.key.is_none() {
            return Err(Table::Members.damaged(format_args!("the row of {id} is missing")));
        }
        self.remove(Table::Tombstones, &id.key())?;
        self.remove_expected(Table::Expiries, &expiry.key(), id)
    }

    fn remove_all<R: Record>(&mut self, prefix: &[u8]) -> Result<u64, Error> {
        let records = self.list::<R>(prefix)?;
        for record in &records {
            self.remove(R::TABLE, &record.key())?;
        }
        Ok(records.len() as u64)
    }

    fn remove_expected(&mut self, table: Table, key: &[u8], of: ExecutionId) -> Result<(), Error> {
        if self.remove(table, key)? {
            return Ok(());
        }
        Err(table.damaged(format_args!("the row of {of} is missing")))
    }
}
