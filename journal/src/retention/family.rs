//! Finds a family, and the order in which its executions can be removed.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use crate::Error;
use crate::record::{Execution, Member, OpenWork, ScopeCount};
use crate::side_files::SideFiles;
use crate::store::{Entry, Snapshot, WorktreeTurns};
use crate::value::{ExecutionId, Scope, Table, Timestamp, keywords};

keywords! {
    /// Why an execution is kept.
    Protection {
        /// It has not ended.
        Running = "running",
        /// Nobody has collected its outcome.
        Uncollected = "uncollected",
        /// Its worktree has changes that are neither applied nor discarded.
        PendingChanges = "pending_changes",
        /// It ended, or was collected, after the cut-off.
        Recent = "recent",
        /// Another execution of its family is running, is uncollected or has pending changes.
        FamilyOpen = "family_open",
        /// Another execution of its family is recent.
        FamilyRecent = "family_recent",
    }
}

/// As much of an execution as retention needs, so that a million fit in memory.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) struct TurnSummary {
    pub(super) id: ExecutionId,
    /// The first turn of its session.
    pub(super) session: ExecutionId,
    /// The session of its parent.
    launcher: Option<ExecutionId>,
    superseded_by: Option<ExecutionId>,
    pub(super) created_at: Timestamp,
    pub(super) last_active: Timestamp,
    open: Option<Protection>,
    has_worktree: bool,
}

impl From<&Entry> for TurnSummary {
    fn from(Entry { execution, acknowledgement }: &Entry) -> Self {
        let Execution { id, superseded_by, created_at, updated_at, .. } = *execution;
        let collected_at = acknowledgement.as_ref().map(|by| by.acknowledged_at);
        Self {
            id,
            session: execution.first_turn(),
            launcher: launcher(execution),
            superseded_by,
            created_at,
            last_active: created_at.max(updated_at).max(collected_at.unwrap_or(created_at)),
            open: match collected_at {
                Some(_) => None,
                None if execution.state.is_terminal() => Some(Protection::Uncollected),
                None => Some(Protection::Running),
            },
            has_worktree: execution.worktree().is_some(),
        }
    }
}

impl TurnSummary {
    /// Why this execution must be kept, regardless of the rest of its family.
    pub(super) fn protection(&self, before: Timestamp) -> Option<Protection> {
        self.open.or((self.last_active >= before).then_some(Protection::Recent))
    }
}

pub(super) fn launcher(execution: &Execution) -> Option<ExecutionId> {
    match execution.scope {
        Scope::Execution(session) => Some(session),
        Scope::Session(_) | Scope::Unattributed => None,
    }
}

/// Whole sessions, each with its turns in order.
#[derive(Debug)]
pub(super) struct Family(Vec<TurnSummary>);

impl Family {
    /// Follows every link in both directions. A link that is recorded at only one end is damage.
    pub(super) fn of(snapshot: &Snapshot<'_>, start: &Execution) -> Result<Self, Error> {
        let mut turns = Vec::new();
        let mut members = BTreeSet::new();
        let mut unvisited = vec![start.first_turn()];
        let mut visited = BTreeSet::new();
        while let Some(session) = unvisited.pop() {
            if !visited.insert(session) {
                continue;
            }
            let known = turns.len();
            turns.extend(session_turns(snapshot, session)?);
            unvisited.extend(turns[known..].iter().filter_map(|turn| turn.launcher));
            for_each_child(snapshot, session, |child| {
                members.insert(child.id);
                unvisited.push(child.first_turn());
            })?;
        }
        let launched = turns.iter().filter(|turn| turn.launcher.is_some()).map(|turn| turn.id);
        if members != launched.collect() || !turns.iter().any(|turn| turn.id == start.id) {
            let problem = format_args!("the family of {} disagrees on who is in it", start.id);
            return Err(Table::Members.damaged(problem));
        }
        Ok(Self(turns))
    }

    /// Protects the turns of each worktree that is still there with changes on which nobody has
    /// decided. Without their records, `apply` could not take those changes.
    pub(super) fn protect_pending_changes(
        &mut self,
        snapshot: &Snapshot<'_>,
        files: &SideFiles,
    ) -> Result<(), Error> {
        let mut pending = BTreeSet::new();
        for turn in self.0.iter().filter(|it| it.has_worktree && files.lists_worktree(it.id)) {
            let turns = snapshot.worktree_turns(&snapshot.execution(turn.id)?)?;
            if let Some(turns) = turns.filter(WorktreeTurns::has_pending_changes) {
                pending.extend(turns.iter().map(|turn| turn.id));
            }
        }
        for turn in self.0.iter_mut().filter(|turn| pending.contains(&turn.id)) {
            turn.open.get_or_insert(Protection::PendingChanges);
        }
        Ok(())
    }

    pub(super) fn turns(&self) -> &[TurnSummary] {
        &self.0
    }

    /// Cuts the family into pieces of about `size`, such that nothing in a later piece refers to
    /// an earlier one. Turns of a session refer to each other, so a session is never cut.
    pub(super) fn pieces(&self, size: usize) -> Vec<Vec<TurnSummary>> {
        if self.0.len() <= size {
            return vec![self.0.clone()];
        }
        let mut sessions: BTreeMap<ExecutionId, &[TurnSummary]> =
            self.0.chunk_by(|a, b| a.session == b.session).map(|s| (s[0].session, s)).collect();
        let mut children_left = HashMap::<ExecutionId, usize>::new();
        for launcher in self.0.iter().filter_map(|turn| turn.launcher) {
            *children_left.entry(launcher).or_default() += 1;
        }
        let mut childless: Vec<_> =
            sessions.keys().filter(|id| !children_left.contains_key(id)).copied().collect();
        let mut pieces = Vec::new();
        let mut piece = Vec::new();
        while let Some(turns) = childless.pop().and_then(|id| sessions.remove(&id)) {
            if piece.len() >= size {
                pieces.push(std::mem::take(&mut piece));
            }
            piece.extend(turns);
            for launcher in turns.iter().filter_map(|turn| turn.launcher) {
                if *children_left.entry(launcher).and_modify(|left| *left -= 1).or_default() == 0 {
                    childless.push(launcher);
                }
            }
        }
        // Any sessions left form a cycle, having continued each other. They are removed together.
        piece.extend(sessions.into_values().flatten());
        pieces.push(piece);
        pieces
    }
}

fn session_turns(snapshot: &Snapshot<'_>, first: ExecutionId) -> Result<Vec<TurnSummary>, Error> {
    let summarise = |turn| Ok(TurnSummary::from(&snapshot.entry(turn)?));
    snapshot.session_turns(first)?.into_iter().map(summarise).collect()
}

/// Visits what a session launched and has not expired, and proves that there is nothing else.
pub(super) fn for_each_child(
    snapshot: &Snapshot<'_>,
    session: ExecutionId,
    mut visit: impl FnMut(Execution),
) -> Result<(), Error> {
    let scope = Scope::Execution(session);
    let members = snapshot.list::<Member>(&scope.key())?;
    let counted = snapshot.get::<ScopeCount>(&scope.key())?.map_or(0, |count| count.members);
    Table::Members.expect_rows(members.len() as u64, counted)?;
    for open in snapshot.list::<OpenWork>(&scope.key())? {
        snapshot.require::<Member>(&scope.key_with(open.execution_id), open.execution_id)?;
    }
    for member in members {
        snapshot.retained(scope, member.execution_id)?.map(&mut visit);
    }
    Ok(())
}
