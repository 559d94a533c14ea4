//! Cancels this owner's work when the parent that it is to end with has ended.
//!
//! A parent's exit commit does that too. This covers a parent that makes no such commit: its owner
//! was killed, it is a session, or it ended before the launch.

use std::sync::{Mutex, PoisonError};

use agentctl_guard::internal::{ancestors, cancel_with_parent};
use agentctl_journal::ExecutionId;
use agentctl_journal::internal::{Execution, Liveness};

use crate::call::Call;
use crate::call::error::Result;
use crate::control::owner_note;
use crate::platform::ProcessIdentity;

#[derive(Debug)]
pub(super) struct ParentWatch {
    /// The processes of the calling session, if the work is to end with them.
    session: Vec<ProcessIdentity>,
    /// The present turn of each ancestor that it is to end with. `None` until they have been read.
    turns: Mutex<Option<Vec<ExecutionId>>>,
}

impl ParentWatch {
    pub(super) fn new(session: Vec<ProcessIdentity>) -> Self {
        Self { session, turns: Mutex::default() }
    }

    /// Whether [`Self::cancel_if_closed`] would certainly do nothing. This never blocks.
    pub(super) fn is_surely_open(&self, call: &Call, work: &Execution) -> bool {
        let is_alive =
            |&turn: &ExecutionId| call.journal().side_files().probe_owner(turn) == Liveness::Alive;
        let ancestors_live = || {
            let turns = self.turns.try_lock();
            turns.is_ok_and(|turns| turns.as_ref().is_some_and(|turns| turns.iter().all(is_alive)))
        };
        !self.has_session_ended() && (work.parent.is_none() || ancestors_live())
    }

    /// Returns whether `work` is to be cancelled. While its parents live, this only probes their locks.
    pub(super) fn cancel_if_closed(&self, call: &Call, work: &Execution) -> bool {
        let has_closed = self.has_session_ended()
            || (work.parent.is_some() && self.has_an_ancestor_ended(call, work).unwrap_or(false));
        if has_closed {
            // The record also keeps the work from launching more while it is being stopped.
            let _ = cancel_with_parent(call.journal(), work.id);
        }
        has_closed
    }

    fn has_session_ended(&self) -> bool {
        !self.session.is_empty() && self.session.iter().all(ProcessIdentity::has_ended)
    }

    fn has_an_ancestor_ended(&self, call: &Call, work: &Execution) -> Result<bool> {
        let mut turns = self.turns.lock().unwrap_or_else(PoisonError::into_inner);
        if turns.is_none() {
            let above = call.read(|snapshot| Ok(ancestors(snapshot, work)?))?;
            let closes = |ancestor: &&Execution| {
                ancestor.schedule().cancel_children
                    || (work.schedule().ends_with_parent() && work.parent == Some(ancestor.id))
            };
            *turns = Some(above.iter().filter(closes).map(|ancestor| ancestor.id).collect());
        }
        for turn in turns.iter_mut().flatten() {
            while call.journal().side_files().probe_owner(*turn) != Liveness::Alive {
                let record = call.read(|snapshot| Ok(snapshot.execution(*turn)?))?;
                // `resume` starts children before their parents.
                let may_follow = work.resumes.is_some()
                    && record.interrupted.is_some()
                    && record.terminal_at.is_some_and(|ended_at| ended_at <= work.created_at);
                match record.follow_up() {
                    Some(next) => *turn = next,
                    None if may_follow => break,
                    None if record.state.is_terminal() => return Ok(true),
                    None if owner_note::settle(call, &record)?.is_some() => {}
                    None => break,
                }
            }
        }
        Ok(false)
    }
}
