//! Which worktrees hold changes that are neither applied nor discarded.
//!
//! The journal has no index of them. The `worktrees` directory is the list, and the records of a
//! worktree's turns say where its changes stand. So the cost follows the worktrees that exist and
//! not the journal's history, and one that an earlier release left is found like any other.

use std::fs;
use std::io;
use std::path::PathBuf;

use super::Snapshot;
use crate::Error;
use crate::record::{Disposition, Execution, State, Workspace};
use crate::side_files::{SideFiles, open_private};
use crate::value::{ExecutionId, Table};

/// What follows the ID in the name of an entry that stands for a worktree: nothing for the worktree
/// itself, one suffix while `apply` has moved it to run a check, and another if it is on another host.
const SUFFIXES: [&str; 3] = ["", ".parked", REMOTE_MARKER];
const REMOTE_MARKER: &str = ".remote";

/// The turns of one session that have the same worktree.
#[derive(Debug, Clone, PartialEq)]
pub struct WorktreeTurns {
    /// Oldest first.
    pub earlier: Vec<Execution>,
    pub latest: Execution,
}

impl WorktreeTurns {
    /// Oldest first.
    pub fn iter(&self) -> impl DoubleEndedIterator<Item = &Execution> {
        self.earlier.iter().chain([&self.latest])
    }

    /// The turn that left the files as they are: the last that ran there and has ended. Its
    /// `workspace` covers the changes of all the turns.
    pub fn last_finished(&self) -> Option<&Execution> {
        self.iter().rfind(|turn| turn.has_finished_in_worktree())
    }

    /// What was done with the changes. A turn that has run since makes them undecided again.
    pub fn disposition(&self) -> Option<Disposition> {
        self.last_finished()?.worktree()?.disposition
    }

    /// Whether it has, or may have, changes that are neither applied nor discarded.
    pub fn has_pending_changes(&self) -> bool {
        self.last_finished().is_some_and(Execution::left_pending_changes)
    }
}

impl Execution {
    /// Its workspace, if that is a worktree that agentctl makes.
    pub fn worktree(&self) -> Option<&Workspace> {
        self.workspace.as_deref().filter(|workspace| workspace.is_worktree())
    }

    /// An owner that is lost may not have recorded that its work had started.
    fn has_finished_in_worktree(&self) -> bool {
        let was_compared = self.worktree().is_some_and(|it| it.changed_count.is_some());
        let may_have_run = self.started_at.is_some() || self.state == State::Orphaned;
        self.state.is_terminal() && (was_compared || may_have_run)
    }

    /// Whether this turn left its worktree with changes on which nobody has decided. If the files
    /// were never compared, it may have.
    pub fn left_pending_changes(&self) -> bool {
        let is_pending = |worktree: &Workspace| {
            let is_unchanged =
                worktree.known_changed_count() == Some(0) && worktree.left_out_count() == 0;
            !is_unchanged && !worktree.removed && worktree.disposition.is_none()
        };
        self.has_finished_in_worktree() && self.worktree().is_some_and(is_pending)
    }
}

impl Snapshot<'_> {
    /// Every turn of the session that began with `first`, oldest first.
    pub(crate) fn session_turns(&self, first: ExecutionId) -> Result<Vec<Execution>, Error> {
        let mut turns = Vec::<Execution>::new();
        let mut next = Some(first);
        while let Some(id) = next {
            let turn = self.execution(id)?;
            // Only the first turn points back at nothing, so the chain cannot loop.
            let link = turn.continues.map(|link| (link.first_turn, link.previous_turn));
            if link != turns.last().map(|previous| (first, previous.id)) {
                return Err(Table::Executions.damaged(format_args!("{id} is out of turn")));
            }
            next = turn.superseded_by;
            turns.push(turn);
        }
        Ok(turns)
    }

    /// All the turns that have the worktree of `turn`. `None` if it has no worktree.
    pub fn worktree_turns(&self, turn: &Execution) -> Result<Option<WorktreeTurns>, Error> {
        let Some(worktree) = turn.worktree() else { return Ok(None) };
        let mut turns = self.session_turns(turn.first_turn())?;
        turns.retain(|other| other.worktree().is_some_and(|it| it.path == worktree.path));
        Ok(turns.pop().map(|latest| WorktreeTurns { earlier: turns, latest }))
    }
}

impl SideFiles {
    pub fn worktrees(&self) -> PathBuf {
        self.root().join("worktrees")
    }

    fn remote_worktree_marker(&self, id: ExecutionId) -> PathBuf {
        self.worktrees().join(format!("{id}{REMOTE_MARKER}"))
    }

    /// Puts a worktree that is on another host on the list, under one of its turns.
    pub fn mark_remote_worktree(&self, id: ExecutionId) -> io::Result<()> {
        open_private(&self.remote_worktree_marker(id)).map(drop)
    }

    pub fn unmark_remote_worktree(&self, id: ExecutionId) {
        let _ = fs::remove_file(self.remote_worktree_marker(id));
    }

    /// Whether [`Self::listed_worktrees`] has `id`. In any doubt, it has.
    pub(crate) fn lists_worktree(&self, id: ExecutionId) -> bool {
        let places = SUFFIXES.map(|suffix| self.worktrees().join(format!("{id}{suffix}")));
        places.iter().any(|place| fs::exists(place).unwrap_or(true))
    }

    /// The execution for which each worktree here was made, and each turn that left changes in a
    /// worktree on another host. Their records may have expired.
    pub fn listed_worktrees(&self) -> io::Result<Vec<ExecutionId>> {
        let entries = match fs::read_dir(self.worktrees()) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(Vec::new()),
            entries => entries?,
        };
        let mut ids = Vec::new();
        for entry in entries {
            let name = entry?.file_name();
            let name = name.to_string_lossy();
            let stems = SUFFIXES.iter().filter_map(|suffix| name.strip_suffix(suffix));
            ids.extend(stems.filter_map(|stem| stem.parse::<ExecutionId>().ok()));
        }
        ids.sort_unstable();
        ids.dedup();
        Ok(ids)
    }
}
