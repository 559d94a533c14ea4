//! The waits before a turn starts: for its children, and for a slot and the end of a pause.

use std::time::{Duration, Instant};

use agentctl_guard::internal::{Interrupt, Interruption, Release, Successor, record_hold};
use agentctl_journal::internal::{Execution, Failure, FailureCode, OwnerLock, now};

use super::machine::Slot;
use super::parent_watch::ParentWatch;
use super::record::is_temporary;
use super::signals::Signals;
use crate::call::Call;
use crate::control::slots::{Account, Pauses, Reservation, SlotStatus};
use crate::control::wait_monitor::begin_wait;

/// How soon to try again while the journal is away or busy, or the disk is full.
const RETRY_INTERVAL: Duration = Duration::from_secs(1);
/// How often paused work that is in no queue looks whether its pause has ended.
const PAUSE_POLL: Duration = Duration::from_secs(1);

/// Blocks until a held turn is due, or `interrupt` is raised. It takes no slot meanwhile.
pub(super) fn hold(
    call: &Call,
    signals: &Signals,
    parent: &ParentWatch,
    interrupt: &Interrupt,
    account: Option<&Account>,
    turn: &mut Successor,
) -> Release {
    let mut call = call.clone();
    // The call starts now, so that what a host said earlier does not pass for the present.
    call.started = Instant::now();
    call.interrupt = interrupt.clone();
    let work = turn.execution.clone();
    // The loop sleeps throughout, so that a hold wakes only once a second.
    let leave_if_unwanted = || {
        if signals.is_terminated() || parent.cancel_if_closed(&call, &work) {
            interrupt.raise(Interruption::Leave);
        }
    };
    let length = work.held_until.map_or(Duration::ZERO, |end| end.since(work.created_at));
    loop {
        let (wait, mut monitor) = begin_wait(&call);
        monitor.each_poll = Some(&leave_if_unwanted);
        let release = turn.wait_for_children(call.journal(), wait, &mut monitor);
        if release == Release::Skip || interrupt.raised().is_some() {
            return release;
        }
        match hold_past_pause(&call, account, turn, length) {
            Some(held_again) => turn.execution = held_again,
            None => return release,
        }
    }
}

/// A turn whose hold runs out while its own account is paused could not start anyway, and its
/// children may be paused too. So it is held for the same `length` again, from the end of the pause.
/// Returns its record, if so.
fn hold_past_pause(
    call: &Call,
    account: Option<&Account>,
    Successor { execution, children, .. }: &Successor,
    length: Duration,
) -> Option<Execution> {
    let reset = Pauses::of(call).until(account?, execution.id)?;
    let has_run_out = execution.held_until? <= now();
    let has_time = execution.deadline_at.is_none_or(|deadline| reset < deadline);
    if !has_run_out || !has_time || children.iter().all(|child| child.state.is_terminal()) {
        return None;
    }
    let held = record_hold(call.journal(), execution.id, reset.since(now()) + length).ok()?;
    (held.held_until > execution.held_until).then_some(held)
}

/// Joins the queue unless `reservation` is already in it, and looks for a slot.
pub(super) fn seek_slot<'a>(
    call: &'a Call,
    work: &Execution,
    lock: &OwnerLock,
    account: Option<&Account>,
    reservation: &mut Option<Reservation<'a>>,
) -> Slot {
    let refuse = |why: String| Slot::Refused(Failure::new(FailureCode::SpawnFailed, why));
    let is_away = || !call.journal().path().exists() && !lock.is_deleted();
    if reservation.is_none() {
        // Joining would recreate a state directory that has been moved, and may be moved back.
        if is_away() {
            return Slot::NotYet(RETRY_INTERVAL);
        }
        match Reservation::join(call, work, account) {
            Ok(joined) => *reservation = joined,
            Err(error) if is_temporary(&error) => return Slot::NotYet(RETRY_INTERVAL),
            Err(error) => return refuse(format!("cannot join the queue for a slot: {error}")),
        }
    }
    let paused = |look_after| {
        let until = Pauses::of(call).until(account?, work.id)?;
        Some(Slot::Paused { until, look_after })
    };
    match reservation.as_mut().map(|reservation| reservation.look(call)) {
        None => paused(PAUSE_POLL).unwrap_or(Slot::Granted),
        Some(SlotStatus::HasSlot) => Slot::Granted,
        Some(SlotStatus::Waits(longest)) => paused(longest).unwrap_or(Slot::NotYet(longest)),
        Some(SlotStatus::Lost) if is_away() => Slot::NotYet(RETRY_INTERVAL),
        Some(SlotStatus::Lost) => refuse("its place in the queue was deleted".into()),
    }
}
