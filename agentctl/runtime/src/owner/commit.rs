//! Tries to commit a turn's result, and keeps it in the spare file if the journal does not take it.

use std::ops::ControlFlow::{self, Break, Continue};
use std::time::Duration;

use agentctl_guard::Child;
use agentctl_guard::internal::{Committed, Exit, Offer, children_if_any_is_outstanding, decide};
use agentctl_harness as harness;
use agentctl_journal::Error as JournalError;
use agentctl_journal::internal::{
    AutoContinue, Execution, FailedCommit, OwnerLock, Timestamp, TurnResult, now,
};

use crate::call::Call;
use crate::call::config::Settings;
use crate::call::error::Result;
use crate::control::owner_note;
use crate::task::kept_order::KeptInput;

/// How long an owner queues for the write lock before it keeps its result and says so.
const QUIET_WAIT: Duration = Duration::from_secs(5);

/// A result that is not committed yet. Dropping it leaves its files for whoever settles the work.
pub(super) struct PendingCommit {
    work: Execution,
    lock: OwnerLock,
    exit: Exit,
    ended_at: Timestamp,
    has_failed: bool,
    /// Whether the spare file has the result.
    is_kept: bool,
    /// The error that the spare file gives for it.
    written_error: Option<FailedCommit>,
}

pub(super) enum Tried {
    /// The lock has been released.
    Committed(Box<Committed>),
    Failed(Box<PendingCommit>),
    /// There is no record left to commit to.
    NoRecord,
}

impl PendingCommit {
    pub(super) fn new(
        work: Execution,
        lock: OwnerLock,
        result: TurnResult,
        check_deferred_for: Vec<Child>,
    ) -> Self {
        let exit = Exit { check_deferred_for, ..Exit::with_result(work.id, result) };
        let ended_at = now();
        Self { work, lock, exit, ended_at, has_failed: false, is_kept: false, written_error: None }
    }

    pub(super) fn try_once(mut self: Box<Self>, call: &Call) -> Tried {
        let mut journal = call.journal().clone();
        if !self.has_failed {
            let patience = call.runtime.busy_budget.map_or(QUIET_WAIT, |set| set.min(QUIET_WAIT));
            journal = journal.with_busy_budget(patience);
        }
        // Locking a successor would create the state directory again while it is away.
        if !matches!(self.exit.offer, Offer::Successor(_)) && journal.path().exists() {
            let settings = call.settings();
            let delegation = settings.as_ref().ok().map(|read| &read.profile.delegation);
            self.exit.hold = delegation.map_or(Duration::ZERO, |it| it.hold());
            self.exit.hold_for_adopted = delegation.map(|it| it.hold_for_adopted());
            self.exit.offer = offer(call, settings, &self.work, &self.exit.result);
        }
        let error = match self.exit.commit(&journal, now) {
            Ok(committed) => return self.release(call, Some(committed)),
            Err(error) => error,
        };
        let cause = match diagnose(call, &self.lock, error) {
            Continue(cause) => cause,
            Break(ended) => {
                return self
                    .release(call, ended.map(|execution| Committed { execution, claim: None }));
            }
        };
        self.has_failed = true;
        self.keep(call, &cause);
        // With its lock file deleted, nobody can tell that this owner is still there.
        if self.written_error.is_some() && self.lock.is_deleted() {
            return Tried::NoRecord;
        }
        Tried::Failed(self)
    }

    fn release(self, call: &Call, committed: Option<Committed>) -> Tried {
        let files = call.journal().side_files();
        if let Some(Committed { execution, claim }) = &committed {
            files.remove_spent_order(execution);
            // An automatic turn has no prompt to keep, and can be resumed even if this fails.
            if let Some(turn) = claim.as_ref().filter(|turn| !turn.execution.omit_result) {
                let order = KeptInput::encode(None, b"", &call.environment);
                let _ = files.keep_order(&turn.execution, &order);
            }
        }
        if let Offer::Successor(unused) = self.exit.offer {
            unused.release();
        }
        // This is the moment at which waiters wake.
        self.lock.release();
        committed.map_or(Tried::NoRecord, |committed| Tried::Committed(Box::new(committed)))
    }

    /// Writes the result and the cause to the spare file. Whatever fails here is tried again after
    /// the next try to commit.
    fn keep(&mut self, call: &Call, cause: &JournalError) {
        if !self.is_kept || self.lock.is_deleted() {
            self.is_kept = self.lock.keep(&self.work, &self.exit.result).is_ok();
            self.written_error = None;
        }
        let error = FailedCommit {
            execution_id: self.work.id,
            state: self.exit.result.ending.state(),
            ended_at: self.ended_at,
            diagnostic_code: call.explain_journal(cause).details.diagnostic_code.clone(),
            cause: cause.to_string(),
            remedy: call.journal_remedy(cause),
        };
        if self.is_kept && self.written_error.as_ref() != Some(&error) {
            self.written_error = self.lock.write_commit_error(&error).is_ok().then_some(error);
        }
    }
}

/// Why a commit failed, if it is to be repeated. Otherwise the terminal record, if there is one.
fn diagnose(
    call: &Call,
    lock: &OwnerLock,
    error: JournalError,
) -> ControlFlow<Option<Execution>, JournalError> {
    let id = lock.id();
    match call.journal().read(call.read_deadline(), |now| Ok((now.exists(), now.find(id)?))) {
        // It went through after all, or another process made it. If it holds a claim, only a
        // repeated commit takes that.
        Ok((_, Some(it))) if it.state.is_terminal() && it.automatic_successor().is_none() => {
            Break(Some(it))
        }
        // The whole state directory was deleted.
        Ok((false, _)) if lock.is_deleted() => Break(None),
        // It was committed and collected, and a cleanup has removed it.
        Ok((true, None)) if lock.has_lost_spare() && !lock.is_deleted() => Break(None),
        Ok((true, None)) | Err(JournalError::Unrecorded(_)) => {
            Continue(JournalError::Unrecorded(vec![id]))
        }
        Ok(_) | Err(_) => Continue(error),
    }
}

/// The open children of `work`, if committing `result` now would give it an automatic turn.
pub(super) fn children_that_get_a_turn(
    call: &Call,
    work: &Execution,
    result: &TurnResult,
) -> Vec<Child> {
    let children = children_if_any_is_outstanding(call.journal(), work);
    if children.is_empty() {
        return children;
    }
    let offer = offer(call, call.settings(), work, result);
    let decision = decide(work, &result.ending, &offer, now());
    if let Offer::Successor(unused) = offer {
        unused.release();
    }
    if decision == AutoContinue::Attempted { children } else { Vec::new() }
}

/// What this owner can do if the guard finds a child outstanding.
fn offer(
    call: &Call,
    settings: Result<Settings>,
    execution: &Execution,
    result: &TurnResult,
) -> Offer {
    let unavailable = |why: &str| Offer::Unavailable(why.into());
    // A record that was restored may no longer say so.
    if execution.automatic_predecessor().is_some() {
        return unavailable("this was already its one follow-up turn");
    }
    if settings.as_ref().is_ok_and(|read| !read.profile.delegation.child_exit_auto_continue) {
        return Offer::Disabled;
    }
    let Some(recipe) = &execution.recipe else {
        return unavailable("it was launched by `run`, so there is no session to resume");
    };
    if !harness::has_resume_route(recipe) {
        return Offer::Unavailable(format!("{} has no way to resume a session", recipe.harness));
    }
    let Some(session) = result.session.as_ref().or(execution.session.as_deref()) else {
        return unavailable("the harness reported no session");
    };
    let resumable = settings.map_err(|error| error.to_string());
    let resumable =
        resumable.and_then(|_| harness::resumes_automatically(recipe, session, &result.ending));
    if let Err(why) = resumable {
        return Offer::Unavailable(why);
    }
    let offer = Offer::lock(call.journal());
    if let Offer::Successor(lock) = &offer {
        owner_note::write(lock, None);
    }
    offer
}
