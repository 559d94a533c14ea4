//! What an owner records between admission and exit. The command line's owner and the library's
//! `Claim` both write through these functions, and each is safe to repeat.

use std::time::Duration;

use agentctl_journal::internal::AgentRequest;
use agentctl_journal::internal::{
    Attempt, Control, Ending, EventKind, Execution, ExecutionId, Failure, FailureCode, LogOffsets,
    Session, State, StoredPhase, Timestamp, Transaction, WaitingFor, now,
};
use agentctl_journal::{Error, Journal};

use crate::continuation::{end_of_hold, mark_held};
use crate::exit::{Exit, record_start};

/// What an owner knows of an execution that has not ended. Each value is complete, so a later one
/// replaces one that was never written.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct TurnProgress {
    pub phase: Option<StoredPhase>,
    /// When the first attempt started.
    pub started_at: Option<Timestamp>,
    pub session: Option<Session>,
    /// What the work is asking for.
    pub attention: Option<String>,
    pub requests: Vec<AgentRequest>,
    /// The attempts that have failed and are followed by another.
    pub attempts: Vec<Attempt>,
    /// Where the output of the latest retry begins.
    pub retry_offsets: Option<LogOffsets>,
    /// The controls that the owner has dealt with, each in the state that it is to have.
    pub closed_controls: Vec<Control>,
    /// Replaces the deadline of an automatic turn that a usage limit has paused.
    pub moved_deadline: Option<Deadline>,
}

/// When work is stopped, if ever.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Deadline(pub Option<Timestamp>);

impl TurnProgress {
    /// What `record` already says.
    pub fn of(record: &Execution) -> Self {
        Self {
            phase: record.phase,
            started_at: record.started_at,
            session: record.session.as_deref().cloned(),
            attention: record.attention.clone(),
            requests: record.requests.clone(),
            attempts: record.attempts.clone(),
            retry_offsets: record.retry_offsets,
            moved_deadline: None,
            closed_controls: Vec::new(),
        }
    }
}

/// Brings the record of `id` up to `progress`, with an event for a start, a retry, and a change of
/// attention. A record that has ended is left alone: another process has settled it.
pub fn record_progress(
    journal: &Journal,
    id: ExecutionId,
    progress: &TurnProgress,
) -> Result<(), Error> {
    journal.write(|transaction| {
        let mut record = transaction.execution(id)?;
        apply_progress(transaction, &mut record, progress, now())
    })
}

fn apply_progress(
    transaction: &mut Transaction<'_>,
    record: &mut Execution,
    progress: &TurnProgress,
    now: Timestamp,
) -> Result<(), Error> {
    if record.state.is_terminal() {
        return Ok(());
    }
    let before = record.clone();
    record_start(transaction, record, progress.started_at)?;
    record.session = progress.session.clone().map(Box::new);
    if let Some(Deadline(at)) = progress.moved_deadline {
        record.deadline_at = at;
    }
    record.attempts.clone_from(&progress.attempts);
    record.retry_offsets = progress.retry_offsets;
    record.note_closed_controls(&progress.closed_controls);
    if let Some(phase) = progress.phase {
        record.enter(phase);
    }
    if record.state == State::Waiting {
        // Whatever a failed attempt had asked for has ended with it.
        record.attention = None;
        record.requests.clear();
        if record.attempts.len() > before.attempts.len() {
            transaction.append_event(record, EventKind::Retry, now)?;
        }
        let is_paused = |work: &Execution| work.waiting_for() == Some(WaitingFor::UsageLimit);
        if is_paused(record) && !is_paused(&before) {
            transaction.record_pause(record, now)?;
        }
    }
    if *record != before {
        let state = record.state;
        transaction.set_state(record, state, now)?;
    }
    if record.state == State::Waiting {
        return Ok(());
    }
    transaction.set_attention(record, progress.attention.as_deref(), &progress.requests, now)
}

/// Makes a claimed turn wait for the children, for `longest` at most. Returns its record.
pub fn record_hold(
    journal: &Journal,
    id: ExecutionId,
    longest: Duration,
) -> Result<Execution, Error> {
    journal.write(|transaction| {
        let mut turn = transaction.execution(id)?;
        if let Some(parent) = turn.automatic_predecessor()
            && !turn.state.is_terminal()
        {
            let parent = transaction.execution(parent)?;
            let now = now();
            mark_held(&mut turn, &parent, end_of_hold(&parent, longest, now));
            transaction.set_state(&mut turn, State::Waiting, now)?;
        }
        Ok(turn)
    })
}

/// Starts a claimed turn and returns its record. If it has been cancelled, this ends it instead.
pub(crate) fn start_unless_cancelled(
    journal: &Journal,
    id: ExecutionId,
) -> Result<Option<Execution>, Error> {
    journal.write(|transaction| {
        let mut turn = transaction.execution(id)?;
        let now = now();
        if turn.cancel_requested_at.is_some() {
            let ending = Ending::failed(Failure::new(FailureCode::Cancelled, "it was cancelled"));
            Exit::new(id, ending).apply(transaction, journal.side_files(), None, now)?;
            return Ok(None);
        }
        let phase = Some(StoredPhase::Running { since: now });
        let running = TurnProgress { phase, started_at: Some(now), ..TurnProgress::of(&turn) };
        apply_progress(transaction, &mut turn, &running, now)?;
        Ok(Some(turn))
    })
}
