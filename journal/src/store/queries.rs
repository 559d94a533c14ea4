//! Reads about one execution, each cross-checked against the related rows.

use std::iter;
use std::ops::Bound;

use super::{Keys, Snapshot};
use crate::Error;
use crate::record::{
    Acknowledgement, ByTime, Event, EventKind, Execution, Host, KeyedRequest, OpenWork, Outcome,
    Record, Subscription, Tombstone,
};
use crate::value::{Digest, ExecutionId, HostId, IdPrefix, RequestKey, Scope, Table};

/// An execution, and whether it has been collected.
#[derive(Debug, Clone, PartialEq)]
pub struct Entry {
    pub execution: Execution,
    pub acknowledgement: Option<Acknowledgement>,
}

impl Snapshot<'_> {
    pub fn host(&self) -> Result<HostId, Error> {
        let read = || self.require(Host::KEY, "the host").map(|host: Host| host.id);
        self.host.get().map_or_else(read, Ok).inspect(|&host| self.host.set(Some(host)))
    }

    /// An execution that another row refers to. If it is missing, that is damage.
    pub fn execution(&self, id: ExecutionId) -> Result<Execution, Error> {
        self.require(&id.key(), id)
    }

    /// An execution that may not exist. `None` is checked with [`Self::prove_absent`].
    pub fn find(&self, id: ExecutionId) -> Result<Option<Execution>, Error> {
        self.get_or_prove_absent(&id.key())
    }

    /// Up to `limit` executions whose IDs begin with `prefix`.
    pub fn find_by_prefix(&self, prefix: &IdPrefix, limit: usize) -> Result<Vec<Execution>, Error> {
        let (first, last) = prefix.range().into_inner();
        let bound = |id: ExecutionId| Bound::Included(id.key().into());
        let found = self.first(&Keys::between(bound(first), bound(last)), limit)?;
        if found.is_empty() {
            self.prove_absent(Table::Executions, &first.key())?;
        }
        Ok(found)
    }

    /// An execution's acknowledgement. Unlike [`Self::entry`], this ignores the open-work index.
    pub fn acknowledgement(&self, of: &Execution) -> Result<Option<Acknowledgement>, Error> {
        let acknowledgement = self.get(&of.id.key())?;
        if acknowledgement.is_some() && !of.state.is_terminal() {
            let problem = format_args!("{} is acknowledged but has not ended", of.id);
            return Err(Table::Acknowledgements.damaged(problem));
        }
        Ok(acknowledgement)
    }

    /// Adds the acknowledgement, and checks that the execution is either open or acknowledged.
    pub fn entry(&self, execution: Execution) -> Result<Entry, Error> {
        let acknowledgement = self.acknowledgement(&execution)?;
        let open = self.get(&execution.scope.key_with(execution.id))?;
        // The record may come from an earlier snapshot, since which another session inherited it.
        if open.is_none()
            && acknowledgement.is_none()
            && let Some(moved) = self.find(execution.id)?.filter(|it| it.scope != execution.scope)
        {
            return self.entry(moved);
        }
        OpenWork::check(open.as_ref(), &execution, acknowledgement.is_some())?;
        Ok(Entry { execution, acknowledgement })
    }

    /// The outcome of a terminal execution.
    pub fn outcome(&self, of: &Execution) -> Result<Outcome, Error> {
        let outcome: Outcome = self.require(&of.id.key(), of.id)?;
        if outcome.state != of.state {
            return Err(Table::Outcomes.damaged(format_args!("{} ended in two ways", of.id)));
        }
        Ok(outcome)
    }

    /// The stored answer; empty if there is none.
    pub fn answer(&self, of: &Outcome) -> Result<Vec<u8>, Error> {
        let Some(content) = &of.content else { return Ok(Vec::new()) };
        let answer = self.body(Table::Answers, &of.execution_id.key())?.unwrap_or_default();
        if answer.len() != content.bytes || Digest::of(&answer) != content.sha256 {
            let problem = format_args!("the answer of {} is missing or altered", of.execution_id);
            return Err(Table::Answers.damaged(problem));
        }
        Ok(answer)
    }

    /// An execution's events, oldest first.
    pub fn events(&self, of: &Entry) -> Result<Vec<Event>, Error> {
        let Execution { id, state, events: stored, .. } = of.execution;
        let mut events: Vec<Event> = self.list(&id.key())?;
        Table::Events.expect_rows(events.len() as u64, stored.into())?;
        events.extend(of.acknowledgement.as_ref().map(|acknowledgement| Event {
            execution_id: id,
            sequence: stored.saturating_add(1),
            kind: EventKind::Acknowledged,
            state,
            at: acknowledgement.acknowledged_at,
        }));
        Ok(events)
    }

    pub fn subscriptions(&self, of: &Execution) -> Result<Vec<Subscription>, Error> {
        if of.subscriptions == 0 {
            return Ok(Vec::new());
        }
        let subscriptions = self.list(&of.id.key())?;
        Table::Subscriptions.expect_rows(subscriptions.len() as u64, of.subscriptions.into())?;
        Ok(subscriptions)
    }

    /// What a request key started. `None` lets the work start, so it is checked for damage.
    pub fn keyed_request(&self, key: &RequestKey) -> Result<Option<KeyedRequest>, Error> {
        self.get_or_prove_absent(key.as_str().as_bytes())
    }

    /// The execution that an index row of `scope` names, or `None` if it provably expired.
    pub fn retained(&self, scope: Scope, id: ExecutionId) -> Result<Option<Execution>, Error> {
        let damaged = |table: Table, problem| Err(table.damaged(format_args!("{id} {problem}")));
        match (self.get::<Execution>(&id.key())?, self.get::<Tombstone>(&id.key())?) {
            (Some(execution), None) if execution.scope == scope => Ok(Some(execution)),
            (Some(_), None) => damaged(Table::Members, "is indexed in a scope that is not its own"),
            (Some(_), Some(_)) => damaged(Table::Tombstones, "has both a record and a tombstone"),
            (None, None) => damaged(Table::Executions, "has neither a record nor a tombstone"),
            (None, Some(tombstone)) if self.accounts_for(&tombstone, scope)? => Ok(None),
            (None, Some(_)) => damaged(Table::Tombstones, "has a tombstone of other work"),
        }
    }

    fn accounts_for(&self, tombstone: &Tombstone, scope: Scope) -> Result<bool, Error> {
        let Some(key) = tombstone.key.clone() else { return Ok(true) };
        let Tombstone { execution_id, input_digest, .. } = *tombstone;
        let request = KeyedRequest { key, execution_id, scope, input_digest };
        Ok(tombstone.scope == Some(scope) && self.get(&request.key())? == Some(request))
    }

    /// The records of the open work that is `wanted`, oldest first.
    pub fn open_executions(
        &self,
        wanted: impl Fn(&OpenWork) -> bool,
    ) -> Result<Vec<Execution>, Error> {
        let mut rows: Vec<OpenWork> = self.list_all()?;
        rows.retain(wanted);
        rows.sort_by_key(|row| row.created_at);
        rows.iter().map(|row| self.execution(row.execution_id)).collect()
    }

    /// All executions, from the newest back. If the index has missed any, it ends in an error.
    pub fn newest_first(&self) -> Result<impl Iterator<Item = Result<Execution, Error>>, Error> {
        self.check_count(Table::ByTime)?;
        let mut seen = 0;
        let mut recorded = Some(self.sealed_count(Table::Executions)?);
        let mut rows = self.scan::<ByTime>(&Keys::ALL.descending());
        Ok(iter::from_fn(move || match rows.next().inspect(|_| seen += 1) {
            Some(row) => Some(row.and_then(|row| self.execution(row.execution_id))),
            None => Table::ByTime.expect_rows(seen, recorded.take()?).err().map(Err),
        }))
    }
}

impl OpenWork {
    /// Checks the open-work row that was `found` for an execution, or the lack of one.
    pub fn check(found: Option<&Self>, of: &Execution, acknowledged: bool) -> Result<(), Error> {
        let damaged =
            |table: Table, problem| Err(table.damaged(format_args!("{} {problem}", of.id)));
        match (found, acknowledged) {
            (None, true) => Ok(()),
            (Some(row), false) if *row == Self::from(of) => Ok(()),
            (Some(_), false) => damaged(Table::Open, "differs from its record"),
            (Some(_), true) => damaged(Table::Acknowledgements, "is both open and acknowledged"),
            (None, false) => damaged(Table::Open, "is neither open nor acknowledged"),
        }
    }
}
