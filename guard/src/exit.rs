//! The exit commit: terminal state, outcome, evidence, claim and successor in one transaction.

use std::borrow::Cow;
use std::collections::HashMap;
use std::mem;
use std::time::Duration;

use agentctl_journal::internal::{
    Alarm, AutoContinue, ChildSummary, Ending, EventKind, Execution, ExecutionId, ExitEvidence,
    Failure, FailureCode, MAX_RECORD_BYTES, OwnerLock, Session, SideFiles, Snapshot, State, Table,
    Timestamp, Transaction, TurnResult, encode,
};
use agentctl_journal::{Error, Journal};

use crate::budget::Limits;
use crate::children::{ChildQuery, MAX_LISTED_CHILDREN};
use crate::close_policy;
use crate::continuation::{Offer, decide, end_of_hold, mark_held, mark_started, successor};
use crate::control::pass_on_messages;
use crate::coverage::{Child, unfinished};
use crate::fate::Fate;
use crate::verification::require_passed_check;

/// Room for what a record gains after its evidence: a state, times and counters.
const LAST_FIELDS_BYTES: usize = 1 << 10;

/// An execution that has ended and is not yet committed.
#[derive(Debug)]
pub struct Exit {
    pub id: ExecutionId,
    pub result: TurnResult,
    pub offer: Offer,
    /// How long the automatic turn may wait for children that are still running.
    pub hold: Duration,
    /// The same for adopted children, if it is less.
    pub hold_for_adopted: Option<Duration>,
    pub limits: Limits,
    /// If the owner has left the check to an automatic turn, the children that it saw then.
    pub check_deferred_for: Vec<Child>,
}

#[derive(Debug)]
pub struct Committed {
    pub execution: Execution,
    pub claim: Option<Successor>,
}

/// The one automatic turn, as claimed. The value owns that turn's lock, so only its holder runs it.
#[derive(Debug)]
pub struct Successor {
    pub execution: Execution,
    pub lock: OwnerLock,
    /// The oldest of the outstanding children, and how many there are.
    pub children: Vec<ChildSummary>,
    pub outstanding: usize,
    /// Those of `children` that were adopted, and how each stands.
    pub adopted: HashMap<ExecutionId, Fate>,
    /// When adopted children stop holding the turn, if that may be before its `held_until`.
    pub adopted_hold_ends_at: Option<Timestamp>,
}

impl Successor {
    /// A turn whose children have yet to be listed.
    pub fn new(execution: Execution, lock: OwnerLock) -> Self {
        Self {
            execution,
            lock,
            children: Vec::new(),
            outstanding: 0,
            adopted: HashMap::new(),
            adopted_hold_ends_at: None,
        }
    }
}

impl Exit {
    /// An exit that offers no continuation.
    pub fn new(id: ExecutionId, ending: Ending) -> Self {
        Self::with_result(id, TurnResult { ending, ..TurnResult::default() })
    }

    /// As [`Self::new`], for an owner that knows more than how the work ended.
    pub fn with_result(id: ExecutionId, result: TurnResult) -> Self {
        let offer = Offer::Unavailable("it has no session to resume".into());
        let limits = Limits::patient();
        Self {
            id,
            result,
            offer,
            hold: Duration::ZERO,
            hold_for_adopted: None,
            limits,
            check_deferred_for: Vec::new(),
        }
    }

    /// Commits, checking the children inside the transaction. After an error, call it again: it
    /// checks afresh, and if the failed attempt did go through, it finds its own claim.
    pub fn commit(
        &mut self,
        journal: &Journal,
        clock: impl Fn() -> Timestamp,
    ) -> Result<Committed, Error> {
        let attempt = |damage: Option<String>| {
            journal.write(|transaction| {
                let execution = self.apply(transaction, journal.side_files(), damage, clock())?;
                let successor = execution.automatic_successor().map(|id| transaction.execution(id));
                Ok((successor.transpose()?, execution))
            })
        };
        let (successor, execution) = match attempt(None) {
            // The check or the claim met damage that spoiled the transaction. Save the outcome.
            Err(Error::Damaged(damage)) => attempt(Some(damage.to_string()))?,
            result => result?,
        };
        let alarm = execution.alarm();
        let claim = match (mem::replace(&mut self.offer, Offer::Disabled), successor, alarm) {
            (Offer::Successor(mut lock), Some(successor), Some(alarm))
                if successor.id == lock.id() =>
            {
                // The claim is spent, so the turn runs even without a spare file.
                let _ = lock.reserve_spare();
                let _ = lock.copy_record(&successor);
                let claimed_at = successor.created_at;
                let mut turn = Successor {
                    children: alarm.children.clone(),
                    outstanding: alarm.outstanding,
                    adopted_hold_ends_at: self.hold_for_adopted.map(|it| claimed_at.after(it)),
                    ..Successor::new(successor, lock)
                };
                turn.note_adopted(journal);
                Some(turn)
            }
            (Offer::Successor(unused), ..) => {
                unused.release();
                None
            }
            _ => None,
        };
        Ok(Committed { execution, claim })
    }

    /// The commit's changes, for a caller that has more to do in the same transaction.
    ///
    /// With `damage`, the children are not checked, and the evidence says why.
    pub fn apply(
        &self,
        transaction: &mut Transaction<'_>,
        files: &SideFiles,
        damage: Option<String>,
        now: Timestamp,
    ) -> Result<Execution, Error> {
        let mut execution = transaction.execution(self.id)?;
        if execution.state.is_terminal() {
            return Ok(execution);
        }
        let room = room_for_record(transaction, &execution)?;
        let TurnResult {
            ending,
            started_at,
            session,
            attempts,
            workspace,
            verification,
            closed_controls,
        } = &self.result;
        record_start(transaction, &mut execution, *started_at)?;
        if let Some(session) = session {
            let unresumable = session.unresumable.as_deref().map(brief);
            execution.session = Some(Box::new(Session { unresumable, ..session.clone() }));
        }
        if !attempts.is_empty() {
            execution.attempts.clone_from(attempts);
        }
        execution.workspace = workspace.clone().or(execution.workspace);
        execution.verification.clone_from(verification);
        execution.note_closed_controls(closed_controls);
        let ending = honour_cancel(&execution, ending);
        let query = ChildQuery { limits: self.limits, ..ChildQuery::at_exit_of(&execution, now) };
        let mut checked = match damage {
            Some(damage) => Err(damage),
            None => query.within(transaction, files).map_err(|error| error.to_string()),
        };
        // Those children have been collected since. The turn is claimed all the same, as it would
        // have been a moment ago, and its hold finds that it has only the check to run.
        let is_for_check_only = ending.failure.is_none()
            && !self.check_deferred_for.is_empty()
            && checked.as_ref().is_ok_and(|children| !children.iter().any(Child::is_outstanding));
        if is_for_check_only {
            checked = Ok(self.check_deferred_for.clone());
        }
        let hold = checked.as_ref().map_or(Duration::ZERO, |children| self.hold_for(children));
        execution.exit = match &checked {
            Ok(children) if children.is_empty() => None,
            Ok(children) => Some(self.alarm(&execution, &ending, children, now)),
            Err(diagnostic) => Some(Some(incomplete_alarm(diagnostic.clone()))),
        }
        .map(|alarm| Box::new(ExitEvidence { checked_at: now, alarm }));
        if let Some(id) = execution.automatic_successor() {
            let mut turn = successor(&execution, id, now);
            if !hold.is_zero() || is_for_check_only {
                mark_held(&mut turn, &execution, end_of_hold(&execution, hold, now));
            }
            pass_on_messages(files, &mut execution, &mut turn);
            transaction.insert(&mut turn)?;
            execution.superseded_by = Some(id);
        }
        let ending = require_passed_check(&execution, ending);
        cut_evidence_to_fit(&mut execution, room, now);
        transaction.finish(&mut execution, &ending, now)?;
        files.list_if_resumable(&execution);
        if let (None, Ok(children)) = (execution.automatic_successor(), &checked) {
            // Nothing may keep the outcome from being saved. The children's owners also watch for this.
            let _ = close_policy::apply(transaction, &execution, children, now);
        }
        Ok(execution)
    }

    /// The longest that any of `children` may hold the automatic turn.
    fn hold_for(&self, children: &[Child]) -> Duration {
        let longest = |child: &Child| match self.hold_for_adopted {
            Some(shorter) if child.execution.adopted => shorter,
            _ => self.hold,
        };
        unfinished(children, |_| false).into_iter().map(longest).max().unwrap_or_default()
    }

    fn alarm(
        &self,
        parent: &Execution,
        ending: &Ending,
        children: &[Child],
        now: Timestamp,
    ) -> Option<Alarm> {
        let outstanding = || children.iter().filter(|child| child.is_outstanding());
        outstanding().next()?;
        let auto_continue = decide(parent, ending, &self.offer, now);
        let (continuation_id, diagnostic) = match (auto_continue, &self.offer) {
            (AutoContinue::Attempted, Offer::Successor(lock)) => (Some(lock.id()), None),
            (AutoContinue::Unavailable, Offer::Unavailable(why)) => (None, Some(brief(why))),
            _ => (None, None),
        };
        Some(Alarm {
            complete: true,
            outstanding: outstanding().count(),
            children: outstanding().take(MAX_LISTED_CHILDREN).map(Child::summary).collect(),
            auto_continue,
            continuation_id,
            diagnostic,
        })
    }
}

/// Adds the `started` event, unless the record has it. The caller stores the record.
pub(crate) fn record_start(
    transaction: &mut Transaction<'_>,
    record: &mut Execution,
    started_at: Option<Timestamp>,
) -> Result<(), Error> {
    if let (None, Some(started_at)) = (record.started_at, started_at) {
        mark_started(record, started_at);
        transaction.append_event(record, EventKind::Started, started_at)?;
    }
    Ok(())
}

/// A parent that exits 0 on TERM was still cancelled. Remote work is decided by its own host.
fn honour_cancel<'a>(execution: &Execution, ending: &'a Ending) -> Cow<'a, Ending> {
    use FailureCode::{Cancelled, DeadlineExceeded, OwnerLost};
    let code = ending.failure.as_ref().map(|failure| failure.code);
    let told = matches!(code, Some(Cancelled | OwnerLost | DeadlineExceeded));
    if told || execution.cancel_requested_at.is_none() || execution.remote.is_some() {
        return Cow::Borrowed(ending);
    }
    let failure = Some(Failure::new(Cancelled, "it was cancelled"));
    Cow::Owned(Ending { failure, ..ending.clone() })
}

/// What became of the automatic continuation of `parent`. `None` if it left nothing outstanding.
pub fn successor_status(
    snapshot: &Snapshot<'_>,
    parent: &Execution,
) -> Result<Option<AutoContinue>, Error> {
    let Some(alarm) = parent.alarm() else { return Ok(None) };
    let successor = alarm.continuation_id.map(|id| snapshot.get::<Execution>(&id.key()));
    Ok(Some(match successor.transpose()?.flatten() {
        Some(successor) if successor.started_at.is_some() => AutoContinue::Launched,
        Some(successor) if successor.state.is_terminal() => AutoContinue::Failed,
        _ => alarm.auto_continue,
    }))
}

/// The alarm of a check that did not finish.
pub fn incomplete_alarm(diagnostic: String) -> Alarm {
    Alarm {
        complete: false,
        outstanding: 0,
        children: Vec::new(),
        auto_continue: AutoContinue::Unavailable,
        continuation_id: None,
        diagnostic: Some(brief(&diagnostic)),
    }
}

fn brief(diagnostic: &str) -> String {
    diagnostic[..diagnostic.floor_char_boundary(1 << 10)].to_owned()
}

/// How large a record may grow. A rewrite also keeps the members that a later release added.
fn room_for_record(snapshot: &Snapshot<'_>, stored: &Execution) -> Result<usize, Error> {
    let whole = snapshot.body(Table::Executions, &stored.id.key())?.unwrap_or_default().len();
    let unknown = whole.saturating_sub(encode(stored)?.len());
    Ok(MAX_RECORD_BYTES.saturating_sub(unknown + LAST_FIELDS_BYTES))
}

fn cut_evidence_to_fit(execution: &mut Execution, room: usize, now: Timestamp) {
    let fits = |execution: &Execution| {
        let ended = Execution { state: State::Failed, terminal_at: Some(now), ..execution.clone() };
        encode(&ended).is_ok_and(|json| json.len() <= room)
    };
    while execution.exit.is_some() && !fits(execution) {
        match execution.exit.as_mut().and_then(|exit| exit.alarm.as_mut()) {
            Some(Alarm { children, .. }) if !children.is_empty() => {
                children.truncate(children.len() / 2);
            }
            _ => return,
        }
    }
}
