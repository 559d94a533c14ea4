//! Commits an outcome, however long that takes, and keeps it in the spare file meanwhile.

use std::ops::ControlFlow::{self, Break, Continue};
use std::thread;
use std::time::Duration;

use agentctl_guard::internal::{Committed, Exit, Offer};
use agentctl_harness as harness;
use agentctl_journal::Error as JournalError;
use agentctl_journal::internal::{Execution, FailedCommit, KeptOutcome, OwnerLock, Timestamp, now};

use super::signals::Signals;
use crate::call::Call;
use crate::call::config::Settings;
use crate::call::error::Result;
use crate::control::owner_note;

const FIRST_RETRY: Duration = Duration::from_millis(100);
const SLOWEST_RETRY: Duration = Duration::from_secs(2);
/// How long an owner queues for the write lock before it keeps its outcome and says so.
const QUIET_WAIT: Duration = Duration::from_secs(5);

/// Retries through a busy journal, a full disk and a repair, and then releases the lock.
///
/// `None` if there is no record left to commit to, or if this process was told to end. In that
/// case its files stay, for whoever settles the execution.
pub(super) fn persist(
    call: &Call,
    signals: &Signals,
    execution: &Execution,
    mut lock: OwnerLock,
    mut exit: Exit,
) -> Option<Committed> {
    let quiet_wait = call.runtime.busy_budget.map_or(QUIET_WAIT, |set| set.min(QUIET_WAIT));
    let mut journal = &call.journal().clone().with_busy_budget(quiet_wait);
    let (mut keeper, mut pause) =
        (Keeper { ended_at: now(), is_kept: false, said: None }, FIRST_RETRY);
    let committed = loop {
        // Locking a successor would create the state directory again while it is away.
        if !matches!(exit.offer, Offer::Successor(_)) && journal.path().exists() {
            let settings = call.settings();
            exit.hold =
                settings.as_ref().map_or(Duration::ZERO, |read| read.profile.delegation.hold);
            exit.offer = offer(call, settings, execution, &exit);
        }
        let error = match exit.commit(journal, now) {
            Ok(committed) => break Some(committed),
            Err(error) => error,
        };
        let cause = match diagnose(call, &lock, error) {
            Continue(cause) => cause,
            Break(ended) => break ended.map(|execution| Committed { execution, claim: None }),
        };
        keeper.keep(call, execution, &mut lock, &exit, &cause);
        signals.exit_at_once(true);
        // With its lock file deleted, nobody can tell that this owner is still there.
        if signals.is_terminated() || (keeper.said.is_some() && lock.is_deleted()) {
            return None;
        }
        thread::sleep(pause);
        (journal, pause) = (call.journal(), (pause * 2).min(SLOWEST_RETRY));
    };
    signals.exit_at_once(false);
    if let Offer::Successor(unused) = exit.offer {
        unused.release();
    }
    // This is the moment at which waiters wake.
    lock.release();
    committed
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

/// What has been written to the spare file so far.
struct Keeper {
    ended_at: Timestamp,
    is_kept: bool,
    said: Option<FailedCommit>,
}

impl Keeper {
    /// Whatever fails here is tried again after the next attempt to commit.
    fn keep(
        &mut self,
        call: &Call,
        execution: &Execution,
        lock: &mut OwnerLock,
        exit: &Exit,
        cause: &JournalError,
    ) {
        if !self.is_kept || lock.is_deleted() {
            let (ending, session) = (exit.ending.clone(), exit.session.clone());
            let outcome =
                KeptOutcome { ending, started_at: exit.started_at, session, is_whole: true };
            (self.is_kept, self.said) = (lock.keep(execution, &outcome).is_ok(), None);
        }
        let why = FailedCommit {
            execution_id: execution.id,
            state: exit.ending.state(),
            ended_at: self.ended_at,
            diagnostic_code: call.explain_journal(cause).details.diagnostic_code.clone(),
            cause: cause.to_string(),
            remedy: call.journal_remedy(cause),
        };
        if self.is_kept && self.said.as_ref() != Some(&why) {
            self.said = lock.say_why(&why).is_ok().then_some(why);
        }
    }
}

/// What this owner can do if the guard finds a child outstanding.
fn offer(call: &Call, settings: Result<Settings>, execution: &Execution, exit: &Exit) -> Offer {
    let unavailable = |why: &str| Offer::Unavailable(why.into());
    // A record that was restored may no longer say so.
    if execution.automatic_predecessor().is_some() {
        return unavailable("this was already its one follow-up turn");
    }
    if settings.as_ref().is_ok_and(|read| !read.profile.delegation.child_exit_auto_continue) {
        return Offer::Disabled;
    }
    let Some(recipe) = &execution.recipe else {
        return unavailable("`run` records no recipe, so there is no session to resume");
    };
    if !harness::has_resume_route(recipe) {
        return Offer::Unavailable(format!("{} has no way to resume a session", recipe.harness));
    }
    let Some(session) = exit.session.as_ref().or(execution.session.as_deref()) else {
        return unavailable("the harness reported no session");
    };
    let resumable = settings.map_err(|error| error.to_string());
    let resumable =
        resumable.and_then(|_| harness::resumes_automatically(recipe, session, &exit.ending));
    if let Err(why) = resumable {
        return Offer::Unavailable(why);
    }
    let offer = Offer::lock(call.journal());
    if let Offer::Successor(lock) = &offer {
        owner_note::write(lock, None);
    }
    offer
}
