//! The owner's reads and writes of its record while the turn goes on.

use std::io::ErrorKind::{InvalidData, NotFound};
use std::time::{Duration, Instant};
use std::{fs, io};

use agentctl_guard::internal::{TurnProgress, record_progress};
use agentctl_journal::internal::{Control, Execution, StoredPhase, WaitingFor, is_disk_full};
use agentctl_journal::{Error, ExecutionId};

use super::machine::{Check, Event, WriteFailure};
use super::parent_watch::ParentWatch;
use crate::call::Call;
use crate::notify;

const READ_PATIENCE: Duration = Duration::from_secs(1);

/// What a look at the record and at the parent has found.
pub(super) struct Findings {
    pub id: ExecutionId,
    /// The controls, and whatever else ends the work.
    pub requests: Vec<Event>,
    pub check: Check,
    /// If not, the record is read next time even if nothing more has been committed.
    pub was_read: bool,
}

pub(super) fn check(call: &Call, parent: &ParentWatch, work: &Execution) -> Findings {
    let record = call.journal().read(Instant::now() + READ_PATIENCE, |it| it.execution(work.id));
    let controls = record.iter().flat_map(Execution::pending_controls);
    let mut requests = Vec::new();
    let mut was_read = record.is_ok();
    for &control in controls {
        match event_for(call, work.id, control) {
            Ok(event) => requests.push(event),
            Err(_) => was_read = false,
        }
    }
    let is_cancelled = record.as_ref().is_ok_and(|record| record.cancel_requested_at.is_some());
    if !is_cancelled && parent.cancel_if_closed(call, work) {
        requests.push(Event::Unwanted);
    }
    let check = match &record {
        Ok(record) if record.started_at.is_none() => Check::NotStarted,
        Err(Error::Busy) => Check::Busy,
        // After any other error the turn goes on, and a later check finds its controls.
        Ok(_) | Err(_) => Check::Done,
    };
    Findings { id: work.id, requests, check, was_read }
}

/// Fails if the control's text cannot be read now, but may be later.
fn event_for(call: &Call, work: ExecutionId, control: Control) -> io::Result<Event> {
    let Some(id) = control.id else { return Ok(Event::Control(control)) };
    match fs::read_to_string(call.journal().side_files().control_text(work, id)) {
        Ok(text) => Ok(Event::ControlWithText(control, text)),
        Err(error) if matches!(error.kind(), NotFound | InvalidData) => Ok(Event::Control(control)),
        Err(error) => Err(error),
    }
}

pub(super) fn write(
    call: &Call,
    id: ExecutionId,
    progress: &TurnProgress,
) -> Result<(), WriteFailure> {
    record_progress(call.journal(), id, progress).map_err(|error| match is_temporary(&error) {
        true => WriteFailure::Temporary,
        false => WriteFailure::Other,
    })?;
    let is_paused =
        matches!(progress.phase, Some(StoredPhase::Waiting { reason: WaitingFor::UsageLimit, .. }));
    if progress.attention.is_some() || !progress.requests.is_empty() || is_paused {
        notify::dispatch(call, id);
    }
    Ok(())
}

/// Whether the journal is only busy, or the disk full.
pub(super) fn is_temporary(error: &Error) -> bool {
    match error {
        Error::Io(error) => is_disk_full(error.kind()),
        Error::Busy => true,
        _ => false,
    }
}
