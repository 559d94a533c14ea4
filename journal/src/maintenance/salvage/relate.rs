//! Decides which executions exist, and repairs the references between them.

use std::collections::{BTreeMap, BTreeSet};

use super::gather::{Clues, Evidence};
use super::{Job, Repair, RepairKind};
use crate::Error;
use crate::record::{Continuation, Execution, Outcome, State, Tombstone};
use crate::store::Keys;
use crate::value::{Digest, ExecutionId, Name, Scope, SessionIdentity, Table};

/// The tables whose keys begin with the ID of the execution that their rows belong to.
const OWN_ROWS: [Table; 8] = [
    Table::Executions,
    Table::Outcomes,
    Table::Answers,
    Table::Acknowledgements,
    Table::Events,
    Table::HookClaims,
    Table::Subscriptions,
    Table::Deliveries,
];

impl Job<'_, '_> {
    /// Returns the ID of every execution that the new journal is to have.
    pub(super) fn relate(&mut self, evidence: &mut Evidence) -> Result<Vec<ExecutionId>, Error> {
        self.forget_expired(evidence)?;
        // Maps each turn of a session with several turns to the session's first turn.
        let mut sessions = BTreeMap::<ExecutionId, ExecutionId>::new();
        let mut ids = BTreeSet::new();
        let mut needed = BTreeMap::<ExecutionId, ExecutionId>::new();
        for execution in self.target.scan(&Keys::ALL) {
            let execution: Execution = execution?;
            let id = execution.id;
            let first = execution.first_turn();
            let previous = execution.continues.map(|link| link.previous_turn);
            let turns = [previous, execution.superseded_by, execution.automatic_successor()];
            if turns.iter().any(Option::is_some) {
                sessions.insert(id, first);
                needed.extend(turns.into_iter().flatten().chain([first]).map(|turn| (turn, first)));
            }
            if let (Scope::Execution(first), Some(parent)) = (execution.scope, execution.parent) {
                needed.extend([(parent, first), (first, first)]);
            }
            ids.insert(id);
        }
        let mut lost: BTreeSet<ExecutionId> = needed.keys().copied().collect();
        for (&id, clues) in &evidence.clues {
            if !ids.contains(&id) && !self.has_expired(id, evidence)? {
                lost.insert(id);
                if let Some(Scope::Execution(parent)) = clues.scope {
                    lost.insert(parent);
                }
            }
        }
        while let Some(id) = lost.pop_first() {
            if ids.insert(id) {
                let clues = evidence.clues.entry(id).or_default();
                sessions.extend(needed.get(&id).map(|&first| (id, first)));
                let placeholder = self.placeholder(id, clues, evidence.open.get(&id).copied())?;
                lost.extend(placeholder.parent);
                self.target.put(&placeholder)?;
                self.repaired(id, RepairKind::RecordLost);
            }
        }
        self.relink_sessions(sessions)?;
        for &id in &ids {
            // If an execution has both a record and a tombstone, the record wins.
            self.target.remove(Table::Tombstones, &id.key())?;
            self.reattach(id)?;
        }
        Ok(ids.into_iter().collect())
    }

    fn has_expired(&self, id: ExecutionId, evidence: &Evidence) -> Result<bool, Error> {
        let tombstone = self.target.get::<Tombstone>(&id.key())?;
        let proven = match (tombstone, self.target.get::<Execution>(&id.key())?) {
            (Some(tombstone), Some(record)) => {
                evidence.recovered.contains(&id) && record.updated_at <= tombstone.expired_at
            }
            (Some(_), None) => true,
            (None, record) => {
                record.is_none() && evidence.clues.get(&id).is_some_and(|c| c.expired)
            }
        };
        Ok(proven && !evidence.open.contains_key(&id))
    }

    /// Drops what loose pages still held of executions that had expired.
    fn forget_expired(&mut self, evidence: &Evidence) -> Result<(), Error> {
        for &id in evidence.clues.keys() {
            if self.has_expired(id, evidence)? {
                OWN_ROWS.into_iter().try_for_each(|table| self.remove_rows(table, id))?;
                let kind = RepairKind::RecordRecovered;
                self.report.repairs.remove(&Repair { execution_id: id, kind });
            }
        }
        Ok(())
    }

    pub(super) fn remove_rows(&mut self, table: Table, of: ExecutionId) -> Result<(), Error> {
        let rows: Vec<_> = self.target.scan_stored(table, &Keys::with_prefix(&of.key())).collect();
        rows.into_iter().try_for_each(|row| self.target.remove(table, &row?.0).map(drop))
    }

    /// A placeholder for a lost record. Running work stays running, because its owner may still
    /// commit. `mend` fills in the other rows.
    fn placeholder(
        &self,
        id: ExecutionId,
        clues: &Clues,
        open: Option<State>,
    ) -> Result<Execution, Error> {
        let unknown = Name::builtin("unknown");
        let created_at = clues.created_at.unwrap_or(self.now);
        let inputs = clues.request.as_ref().map_or(Digest::of(&[]), |request| request.input_digest);
        let outcome = self.target.get::<Outcome>(&id.key())?;
        let state = outcome.map(|outcome| outcome.state).or(open).unwrap_or(State::Orphaned);
        let mut execution = Execution {
            revision: 1,
            events: 1,
            state,
            terminal_at: state.is_terminal().then_some(self.now),
            request_key: clues.request.as_ref().map(|request| request.key.clone()),
            ..Execution::new(id, "(record lost)".into(), unknown.clone(), inputs, created_at)
        };
        match clues.scope {
            Some(scope @ Scope::Execution(parent)) if parent != id => {
                execution.scope = scope;
                execution.parent = Some(parent);
                execution.depth = 2;
            }
            Some(scope @ Scope::Session(digest)) => {
                execution.scope = scope;
                execution.caller = Some(SessionIdentity { provider: unknown, digest });
            }
            _ => {}
        }
        Ok(execution)
    }

    /// Links each session's turns into one chain. Valid links are kept, and the other turns are
    /// ordered by age.
    fn relink_sessions(&mut self, firsts: BTreeMap<ExecutionId, ExecutionId>) -> Result<(), Error> {
        let mut sessions: BTreeMap<_, Vec<_>> =
            firsts.values().map(|&id| (id, Vec::new())).collect();
        for (id, first) in firsts {
            if !sessions.contains_key(&id) {
                sessions.entry(first).or_default().push(id);
            }
        }
        for (first, later) in sessions {
            let mut left = Vec::new();
            for id in later {
                left.push(self.target.execution(id)?);
            }
            left.sort_by_key(|turn| std::cmp::Reverse(turn.created_at));
            let ids: BTreeSet<_> = left.iter().map(|turn| turn.id).collect();
            let mut turn = Some(self.target.execution(first)?);
            let mut link = None;
            while let Some(recorded) = turn {
                let named = left.iter().rposition(|next| Some(next.id) == recorded.superseded_by);
                turn = named.map(|at| left.remove(at)).or_else(|| left.pop());
                let superseded_by = turn.as_ref().map(|next| next.id);
                let mut fixed = Execution { continues: link, superseded_by, ..recorded.clone() };
                if fixed.automatic_successor().is_some_and(|next| !ids.contains(&next)) {
                    fixed.exit = None;
                }
                if fixed.resumed_by != superseded_by {
                    fixed.resumed_by = None;
                }
                link = turn.as_ref().map(|next| Continuation {
                    first_turn: first,
                    previous_turn: fixed.id,
                    automatic: next.automatic_predecessor() == Some(fixed.id)
                        || fixed.automatic_successor() == Some(next.id),
                });
                self.store_relinked(fixed, &recorded)?;
            }
        }
        Ok(())
    }

    fn reattach(&mut self, id: ExecutionId) -> Result<(), Error> {
        let recorded = self.target.execution(id)?;
        let Some(parent) = recorded.parent else { return Ok(()) };
        let scope = self.target.execution(parent)?.children_scope();
        self.store_relinked(Execution { scope, ..recorded.clone() }, &recorded)
    }

    fn store_relinked(&mut self, mut fixed: Execution, recorded: &Execution) -> Result<(), Error> {
        if fixed.scope == fixed.children_scope() {
            fixed.scope = Scope::Unattributed;
            fixed.parent = None;
        }
        if fixed != *recorded {
            self.target.put(&fixed)?;
            self.repaired(fixed.id, RepairKind::Relinked);
        }
        Ok(())
    }
}
