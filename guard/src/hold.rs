//! The held turn: an automatic turn that waits for the children, so that its model does not.
//!
//! A hold is not a collector. It registers no waiter, covers nothing and acknowledges nothing.

use std::collections::HashSet;
use std::time::{Duration, Instant};

use agentctl_journal::internal::{
    Answer, ContentSource, Ending, Liveness, State, Timestamp, TurnResult, Watch, now,
};
use agentctl_journal::{ExecutionId, Journal};

use crate::budget::{Bound, Limits, QueryError};
use crate::children::{ChildQuery, MAX_LISTED_CHILDREN, observe_chosen};
use crate::coverage::{Child, unfinished};
use crate::exit::{Exit, Successor};
use crate::responsibility::launchers;
use crate::wait::{Monitor, POLL_INTERVAL, Wait};

/// A waiter wakes on the same lock as the hold. It gets this long to deliver and acknowledge, so
/// that no model is called for a result which somebody else is taking.
const COLLECTOR_GRACE: Duration = Duration::from_secs(5);
const COLLECTOR_POLL: Duration = Duration::from_millis(100);

/// How a hold ended.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Release {
    /// The turn is to start, unless it has been cancelled.
    Start,
    /// Nothing is outstanding, so the turn would have nothing to do.
    Skip,
}

/// What one look at the children found.
struct Look {
    children: Vec<Child>,
    watches: HashSet<Watch>,
    /// The journal was lost, and the turn recorded again without its link to its children.
    is_restored: bool,
}

/// The result of a held turn that is skipped. It counts as started, because an automatic turn that
/// ended without starting is reported as one that failed.
pub fn skipped_turn(now: Timestamp) -> TurnResult {
    let answer = Some(Answer::new([], ContentSource::Result));
    let ending = Ending { answer, ..Ending::default() };
    TurnResult { ending, started_at: Some(now), ..TurnResult::default() }
}

impl Exit {
    pub fn skipped(id: ExecutionId) -> Self {
        Self::with_result(id, skipped_turn(now()))
    }
}

impl Successor {
    /// Blocks for as long as the turn is held, and brings its list of children up to date.
    ///
    /// It cannot fail. Whatever goes wrong ends the hold, because the turn can still collect the
    /// children or report the error. Only a complete check lets the turn be skipped.
    pub fn wait_for_children(
        &mut self,
        journal: &Journal,
        wait: Wait,
        monitor: &mut impl Monitor,
    ) -> Release {
        let Some(until) = self.execution.held_until else { return Release::Start };
        // A held turn has no slot, but whoever waits for it may have one to lend to the children.
        let mut wait = wait.within(self.execution.id).until(until);
        // A child stays awaited once it has been outstanding. Otherwise a waiter that came and
        // went would use up the one automatic turn.
        let mut awaited: HashSet<_> = self.children.iter().map(|child| child.id).collect();
        let resumed_at = self.resumed_at(journal);
        let mut is_over = false;
        let mut all_ended_at = None;
        // The turn could do nothing until the journal is back.
        let is_away = || !journal.path().exists() && !self.lock.is_deleted();
        loop {
            let look = match self.look(journal, &awaited) {
                Ok(Some(look)) => look,
                Err(QueryError::Incomplete(Bound::Time | Bound::Lock))
                    if !is_over && wait.sleep(POLL_INTERVAL).is_ok() =>
                {
                    continue;
                }
                Err(_) if is_away() && wait.sleep(POLL_INTERVAL).is_ok() => continue,
                Ok(None) | Err(_) => return Release::Start,
            };
            let outstanding = || look.children.iter().filter(|child| child.is_outstanding());
            // A child that a restored journal lacks has not been collected: its record is lost.
            if !look.is_restored || outstanding().next().is_some() {
                self.outstanding = outstanding().count();
                self.children =
                    outstanding().take(MAX_LISTED_CHILDREN).map(Child::summary).collect();
            }
            awaited.extend(outstanding().map(Child::id));

            // The wait settles a child whose owner is lost, so that one shows as orphaned next. If
            // the lock file is missing, nothing settles it, and nothing says that it will ever end.
            let needs_help = outstanding().any(|child| {
                (child.state() == State::Orphaned && child.execution.terminal_at > resumed_at)
                    || (child.liveness == Liveness::Unknown && child.execution.remote.is_none())
                    || wait.check_attention(&child.execution, monitor).is_err()
            });
            let running = unfinished(&look.children, |id| awaited.contains(&id));
            is_over = if is_over || needs_help {
                break;
            } else if !running.is_empty() {
                wait = wait.until(self.end_of_hold_for(&running, until));
                wait.until_children_change(&running, &look.children, monitor).is_err() && !is_away()
            } else if outstanding().any(|child| look.is_being_collected(child))
                && all_ended_at.get_or_insert_with(Instant::now).elapsed() < COLLECTOR_GRACE
            {
                wait = wait.until(until);
                wait.sleep(COLLECTOR_POLL).is_err()
            } else {
                break;
            };
        }
        self.note_adopted(journal);
        let has_task_to_finish = self.execution.resumes.as_ref().is_some_and(|it| it.had_begun);
        if self.outstanding == 0 && !has_task_to_finish { Release::Skip } else { Release::Start }
    }

    /// When this turn or the one before it was resumed, if either was. A child that was lost before
    /// then could not be resumed, and is no reason to stop waiting for those that were.
    fn resumed_at(&self, journal: &Journal) -> Option<Timestamp> {
        let turn = match self.execution.automatic_predecessor() {
            Some(before) if self.execution.resumes.is_none() => {
                &journal.read(journal.busy_deadline(), |now| now.execution(before)).ok()?
            }
            _ => &self.execution,
        };
        turn.resumes.as_ref().map(|_| turn.created_at)
    }

    /// Adopted children have a limit of their own, which applies once no other child runs.
    fn end_of_hold_for(&self, running: &[&Child], held_until: Timestamp) -> Timestamp {
        match self.adopted_hold_ends_at {
            Some(end) if running.iter().all(|child| child.execution.adopted) => end.min(held_until),
            _ => held_until,
        }
    }

    /// `None` if the turn has been cancelled.
    fn look(
        &self,
        journal: &Journal,
        awaited: &HashSet<ExecutionId>,
    ) -> Result<Option<Look>, QueryError> {
        let budget = Limits::patient().start();
        let turn = journal.read(budget.deadline(), |now| now.execution(self.execution.id))?;
        if turn.cancel_requested_at.is_some() {
            return Ok(None);
        }
        // Waiters first: one that has left by now has already written its acknowledgement.
        let waiters = journal.side_files().live_waiters(|_| true);
        let watches = waiters.iter().map(|waiter| waiter.watch).collect();
        let is_restored = turn.continues != self.execution.continues;
        let children = if is_restored {
            observe_chosen(journal, Limits::patient(), |now| {
                now.open_executions(|row| awaited.contains(&row.execution_id))
            })?
        } else {
            ChildQuery::new(turn.children_scope(), now()).read_within(journal, &budget)?
        };
        Ok(Some(Look { children, watches, is_restored }))
    }
}

impl Look {
    fn is_being_collected(&self, child: &Child) -> bool {
        let id = child.id();
        let execution = &child.execution;
        [Watch::Exact(id), Watch::Follow(id)]
            .into_iter()
            .chain(launchers(execution).map(Watch::Children))
            .chain(execution.automatic_predecessor().map(Watch::Follow))
            .any(|watch| self.watches.contains(&watch))
    }
}
