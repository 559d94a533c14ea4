//! Verifies a whole journal: every page, every row, and every reference between rows.

use std::collections::HashMap;

use super::inventory::total_rows;
use super::{Phase, Progress};
use crate::record::*;
use crate::store::{Keys, Snapshot, decode, unseal};
use crate::value::{ExecutionId, Scope, Table};
use crate::{Damage, Error, Journal};

/// Further problems are counted but not listed.
pub const MAX_LISTED_PROBLEMS: usize = 100;
const FREE_PAGES_DAMAGED: &str = "the record of free pages is damaged, so writes may fail. Every \
                                  row is sound, and salvage will lose nothing";

#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Verdict {
    pub exists: bool,
    pub rows: u64,
    pub executions: u64,
    /// One fault can show in several places.
    pub problem_count: u64,
    pub problems: Vec<Damage>,
}

impl Verdict {
    /// The first problem as an error, if there is one.
    pub fn into_result(self) -> Result<Self, Error> {
        self.problems.first().cloned().map_or(Ok(self), |damage| Err(Error::Damaged(damage)))
    }

    /// Records damage and carries on. Any other error is returned.
    fn note(&mut self, result: Result<(), Error>) -> Result<(), Error> {
        let Err(Error::Damaged(damage)) = result else { return result };
        if !self.problems.contains(&damage) {
            self.problem_count += 1;
            self.problems.extend((self.problems.len() < MAX_LISTED_PROBLEMS).then_some(damage));
        }
        Ok(())
    }
}

/// Has no time limit and writes nothing. Damage is reported in the verdict, not as an error.
pub fn verify(journal: &Journal, progress: &Progress) -> Result<Verdict, Error> {
    let mut verdict = verify_contents(journal, progress)?;
    // Damage to any other page would fail this check too.
    if verdict.exists && verdict.problems.is_empty() {
        progress.begin(Phase::CheckingPages, None);
        verdict.note(journal.check_free_pages().map_err(|error| match error {
            Error::Damaged(_) => Error::damaged_file(FREE_PAGES_DAMAGED),
            other => other,
        }))?;
    }
    Ok(verdict)
}

/// Verifies all that a copy would take over, which leaves out the record of free pages.
pub(super) fn verify_contents(journal: &Journal, progress: &Progress) -> Result<Verdict, Error> {
    let mut verdict = Verdict { exists: true, ..Verdict::default() };
    let rows = journal.read(journal.busy_deadline(), |snapshot| {
        verdict = verify_snapshot(journal, snapshot, progress)?;
        Ok(())
    });
    verdict.note(rows)?;
    Ok(verdict)
}

pub(super) fn verify_snapshot(
    journal: &Journal,
    snapshot: &Snapshot<'_>,
    progress: &Progress,
) -> Result<Verdict, Error> {
    let mut verdict = Verdict { exists: snapshot.exists(), ..Verdict::default() };
    if !verdict.exists {
        return Ok(verdict);
    }
    progress.begin(Phase::CheckingPages, None);
    let pages = journal.check_pages();
    progress.begin(Phase::CheckingRows, total_rows(snapshot).ok());
    let mut verifier = Verifier { snapshot, members: HashMap::new() };
    for &table in Table::ALL {
        let mut found = 0;
        let mut previous = Vec::new();
        let scanned = snapshot.scan_stored(table, &Keys::ALL).try_for_each(|row| {
            let (key, stored) = row?;
            // A damaged branch page could make the scan loop for ever.
            if key <= previous {
                return Err(table.damaged("its rows are out of order"));
            }
            let checked = verifier.row(table, &key, &stored);
            previous = key;
            found += 1;
            progress.tick();
            verdict.note(checked)
        });
        verdict
            .note(scanned.and_then(|()| table.expect_rows(found, snapshot.stored_count(table)?)))?;
        verdict.rows += found;
        verdict.executions += if table == Table::Executions { found } else { 0 };
    }
    for scope in verifier.members.into_keys() {
        verdict.note(Err(Table::Scopes.damaged(format_args!("{scope} has no count"))))?;
    }
    verdict.note(snapshot.host().map(drop))?;
    verdict.note(snapshot.check_counts())?;
    // Reported last, because a problem with a row tells the user more than one with a page.
    verdict.note(pages)?;
    Ok(verdict)
}

struct Verifier<'a, 't> {
    snapshot: &'a Snapshot<'t>,
    /// The number of members found in each scope that has not yet been compared with its count.
    members: HashMap<Scope, u64>,
}

fn expect(holds: bool, table: Table, id: ExecutionId, otherwise: &str) -> Result<(), Error> {
    if holds { Ok(()) } else { Err(table.damaged(format_args!("{id} {otherwise}"))) }
}

impl Verifier<'_, '_> {
    /// Checks that an execution has all its rows, and that any other row belongs to an execution.
    fn row(&mut self, table: Table, key: &[u8], stored: &[u8]) -> Result<(), Error> {
        let snapshot = self.snapshot;
        let owned_by = |id: ExecutionId, agrees: &dyn Fn(&Execution) -> bool| {
            let agreed = snapshot.get(&id.key())?.is_some_and(|execution| agrees(&execution));
            expect(agreed, table, id, "has a row here, but no record that agrees with it")
        };
        match table {
            Table::Meta => unseal(table, key, stored).map(drop),
            Table::Executions => self.execution(decode(key, stored)?),
            Table::Outcomes => {
                let row: Outcome = decode(key, stored)?;
                owned_by(row.execution_id, &|execution| execution.state == row.state)
            }
            Table::Answers => {
                let size = unseal(table, key, stored)?.len();
                match snapshot.get::<Outcome>(key)?.and_then(|outcome| outcome.content) {
                    Some(content) if content.bytes == size && size > 0 => Ok(()),
                    _ => {
                        Err(table
                            .damaged(format_args!("row {}: no outcome has it", hex::encode(key))))
                    }
                }
            }
            Table::Acknowledgements => {
                let row: Acknowledgement = decode(key, stored)?;
                owned_by(row.execution_id, &|execution| execution.state.is_terminal())
            }
            Table::Events => {
                let row: Event = decode(key, stored)?;
                owned_by(row.execution_id, &|owner| (1..=owner.events).contains(&row.sequence))
            }
            Table::Members => {
                let Member { scope, execution_id } = decode(key, stored)?;
                *self.members.entry(scope).or_default() += 1;
                snapshot.retained(scope, execution_id).map(drop)
            }
            Table::Scopes => {
                let ScopeCount { scope, members } = decode(key, stored)?;
                Table::Members.expect_rows(self.members.remove(&scope).unwrap_or(0), members)
            }
            Table::Open => {
                let row: OpenWork = decode(key, stored)?;
                owned_by(row.execution_id, &|execution| row == execution.into())
            }
            Table::ByTime => {
                let row: ByTime = decode(key, stored)?;
                owned_by(row.execution_id, &|execution| row == execution.into())
            }
            Table::RequestKeys => self.request_key(&decode(key, stored)?),
            Table::Tombstones => {
                let Tombstone { execution_id, scope, .. } = decode(key, stored)?;
                let retained = snapshot.get::<Execution>(key)?.is_some();
                expect(!retained, table, execution_id, "has both a record and a tombstone")?;
                snapshot.retained(scope.unwrap_or(Scope::Unattributed), execution_id).map(drop)
            }
            Table::Expiries => {
                let Expiry { execution_id: id, scope, .. } = decode(key, stored)?;
                let tombstone: Tombstone = snapshot.require(&id.key(), id)?;
                if tombstone.key.is_none() {
                    snapshot.require::<Member>(&scope.key_with(id), id)?;
                }
                snapshot.retained(scope, id).map(drop)
            }
            Table::HookClaims => {
                owned_by(decode::<HookClaim>(key, stored)?.execution_id, &|_| true)
            }
            Table::Subscriptions => {
                let Subscription { id, execution_id, inherited, .. } = decode(key, stored)?;
                if !inherited {
                    self.has(&SubscriptionLink { id, execution_id }, execution_id)?;
                }
                owned_by(execution_id, &|execution| execution.subscriptions > 0)
            }
            Table::SubscriptionIds => {
                let SubscriptionLink { id, execution_id } = decode(key, stored)?;
                snapshot.subscription(execution_id, id).map(drop)
            }
            Table::Deliveries => {
                let row: QueuedNotification = decode(key, stored)?;
                snapshot.subscription(row.execution_id, row.subscription_id)?;
                owned_by(row.execution_id, &|owner| (1..=owner.events).contains(&row.sequence))
            }
        }
    }

    fn execution(&self, execution: Execution) -> Result<(), Error> {
        let snapshot = self.snapshot;
        let id = execution.id;
        let scope = execution.scope;
        let entry = snapshot.entry(execution)?;
        let execution = &entry.execution;
        if execution.state.is_terminal() {
            snapshot.answer(&snapshot.outcome(execution)?)?;
        }
        snapshot.events(&entry)?;
        snapshot.subscriptions(execution)?;
        self.has(&ByTime::from(execution), id)?;
        if scope != Scope::Unattributed {
            self.has(&Member { scope, execution_id: id }, id)?;
        }
        KeyedRequest::of(execution).map_or(Ok(()), |request| self.has(&request, id))?;
        self.relatives(execution)
    }

    fn relatives(&self, execution: &Execution) -> Result<(), Error> {
        let id = execution.id;
        let related = |other, agrees: &dyn Fn(Execution) -> bool, otherwise| match other {
            Some(other) => {
                expect(agrees(self.snapshot.execution(other)?), Table::Executions, id, otherwise)
            }
            None => Ok(()),
        };
        let same_session = |other: &Execution| other.first_turn() == execution.first_turn();
        let link = execution.continues;
        related(
            execution.parent,
            &|parent| parent.children_scope() == execution.scope,
            "is not in its parent's scope",
        )?;
        related(
            link.map(|link| link.first_turn),
            &|first| first.continues.is_none(),
            "names a first turn that is not one",
        )?;
        related(
            link.map(|link| link.previous_turn),
            &|previous| previous.superseded_by == Some(id) && same_session(&previous),
            "continues a turn that it does not supersede",
        )?;
        related(
            execution.superseded_by,
            &|next| next.continues.is_some_and(|link| link.previous_turn == id),
            "is superseded by a turn that does not continue it",
        )?;
        related(
            execution.resumed_by,
            &|next| execution.superseded_by == Some(next.id),
            "was resumed by a turn that does not supersede it",
        )?;
        related(
            execution.automatic_successor(),
            &|successor| same_session(&successor),
            "claimed a turn of another session",
        )
    }

    fn request_key(&self, request: &KeyedRequest) -> Result<(), Error> {
        let id = request.execution_id;
        let agrees = match self.snapshot.retained(request.scope, id)? {
            Some(execution) => KeyedRequest::of(&execution).as_ref() == Some(request),
            // A compact tombstone is enough to show that the key has been used.
            None => {
                let tombstone: Tombstone = self.snapshot.require(&id.key(), id)?;
                tombstone.key.is_none_or(|key| key == request.key)
            }
        };
        expect(agrees, Table::RequestKeys, id, "has another key")
    }

    fn has<R: Record + PartialEq>(&self, row: &R, of: ExecutionId) -> Result<(), Error> {
        let stored: R = self.snapshot.require(&row.key(), of)?;
        expect(stored == *row, R::TABLE, of, "differs from its record")
    }
}
