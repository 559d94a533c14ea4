//! Carries out a plan. Other processes go on working meanwhile, so each transaction checks again.

use std::collections::{HashSet, VecDeque};
use std::fs;
use std::ops::Bound;

use super::CleanupPlan;
use super::erase::due_tombstones;
use super::family::{Family, TurnSummary, for_each_child, launcher};
use crate::record::{ByTime, Execution};
use crate::side_files::{SideFiles, Stream};
use crate::store::{Keys, Snapshot, Transaction};
use crate::value::ExecutionId;
use crate::{Error, Journal};

/// Large enough to spread the cost of a commit, and small enough not to delay other writers.
pub const EXECUTIONS_PER_TRANSACTION: usize = 256;

/// What retention did.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct Removed {
    pub executions: u64,
    pub tombstones: u64,
    /// Executions that were planned, but whose family has changed since.
    pub skipped: u64,
}

/// What is left to remove of one family.
struct Remainder {
    pieces: VecDeque<Vec<TurnSummary>>,
    /// The family's sessions, if it needs more than one piece.
    sessions: HashSet<ExecutionId>,
}

impl From<&Family> for Remainder {
    fn from(family: &Family) -> Self {
        let pieces = VecDeque::from(family.pieces(EXECUTIONS_PER_TRANSACTION));
        let turns = if pieces.len() > 1 { family.turns() } else { &[] };
        Self { pieces, sessions: turns.iter().map(|turn| turn.session).collect() }
    }
}

impl CleanupPlan {
    /// Removes what was planned, and tells `committed` the total after each transaction.
    ///
    /// The journal is consistent after each transaction. After an error or a kill, plan again.
    pub fn apply(
        &self,
        journal: &Journal,
        mut committed: impl FnMut(Removed),
    ) -> Result<Removed, Error> {
        let mut total = Removed::default();
        let mut work = self.families.iter().map(Remainder::from).peekable();
        while work.peek().is_some() {
            let (erased, skipped) = journal.write(|transaction| {
                transaction.check_counts()?;
                let mut erased = Vec::new();
                let mut skipped = 0;
                while erased.len() + skipped < EXECUTIONS_PER_TRANSACTION
                    && let Some(family) = work.peek_mut()
                {
                    skipped += self.erase_piece(transaction, family, &mut erased)?;
                    work.next_if(|family| family.pieces.is_empty());
                }
                // Remove the files before the commit. A kill then leaves a record for the next
                // cleanup, rather than files that nothing refers to.
                erased.iter().for_each(|&id| remove_files(journal.side_files(), id));
                Ok::<_, Error>((erased.len(), skipped))
            })?;
            total.executions += erased as u64;
            total.skipped += skipped as u64;
            committed(total);
        }
        while total.tombstones < self.due_tombstones {
            let tombstones = journal.write(|transaction| {
                transaction.check_counts()?;
                let due = due_tombstones(transaction, self.now, EXECUTIONS_PER_TRANSACTION)?;
                due.iter().try_for_each(|expiry| transaction.erase_tombstone(expiry))?;
                Ok::<_, Error>(due.len() as u64)
            })?;
            if tombstones == 0 {
                break;
            }
            total.tombstones += tombstones;
            committed(total);
        }
        Ok(total)
    }

    /// Erases a family's next piece. If the family has changed, skips all that is left of it and
    /// returns the number of executions skipped.
    fn erase_piece(
        &self,
        transaction: &mut Transaction<'_>,
        family: &mut Remainder,
        erased: &mut Vec<ExecutionId>,
    ) -> Result<usize, Error> {
        let piece = family.pieces.pop_front().unwrap_or_default();
        let joined =
            !family.sessions.is_empty() && self.has_new_work(transaction, &family.sessions)?;
        let executions = match unchanged(transaction, &piece)? {
            Some(executions) if !joined => executions,
            _ => return Ok(piece.len() + family.pieces.drain(..).flatten().count()),
        };
        for execution in executions {
            transaction.erase(&execution, self.now)?;
            erased.push(execution.id);
        }
        Ok(0)
    }

    /// Whether new work has joined a family that is too large to read again for every piece.
    fn has_new_work(
        &self,
        snapshot: &Snapshot<'_>,
        sessions: &HashSet<ExecutionId>,
    ) -> Result<bool, Error> {
        let newer = Keys::between(Bound::Excluded(self.newest.clone()), Bound::Unbounded);
        for row in snapshot.scan::<ByTime>(&newer) {
            let new = snapshot.execution(row?.execution_id)?;
            if [new.first_turn()].iter().chain(&launcher(&new)).any(|it| sessions.contains(it)) {
                return Ok(true);
            }
        }
        Ok(false)
    }
}

/// The records of a piece, if each is as it was planned and nothing outside refers to one.
fn unchanged(
    snapshot: &Snapshot<'_>,
    piece: &[TurnSummary],
) -> Result<Option<Vec<Execution>>, Error> {
    let inside: HashSet<ExecutionId> = piece.iter().map(|turn| turn.id).collect();
    let mut executions = Vec::with_capacity(piece.len());
    for planned in piece {
        // Another cleanup may have removed it already.
        let Some(execution) = snapshot.find(planned.id)? else { return Ok(None) };
        let entry = snapshot.entry(execution)?;
        let mut same = TurnSummary::from(&entry) == *planned;
        if planned.id == planned.session {
            for_each_child(snapshot, planned.id, |child| same &= inside.contains(&child.id))?;
        }
        if !same {
            return Ok(None);
        }
        executions.push(entry.execution);
    }
    Ok(Some(executions))
}

fn remove_files(files: &SideFiles, id: ExecutionId) {
    for &stream in Stream::ALL {
        let _ = fs::remove_file(files.log(id, stream));
    }
    let _ = fs::remove_file(files.opened(id));
    let _ = fs::remove_dir_all(files.baseline(id));
    files.remove_order(id);
    files.forget_reminder(id);
    files.unmark_remote_worktree(id);
    files.sweep_owner(id);
}
