//! The waits before a turn starts: for its children, and for a slot.

use std::time::{Duration, Instant};

use agentctl_guard::internal::{Interrupt, Interruption, Release, Successor};
use agentctl_journal::internal::{Execution, Failure, FailureCode, OwnerLock};

use super::machine::Slot;
use super::parent_watch::ParentWatch;
use super::record::is_temporary;
use super::signals::Signals;
use crate::call::Call;
use crate::control::slots::{Reservation, SlotStatus};
use crate::control::wait_monitor::begin_wait;

/// How soon to try again while the journal is away or busy, or the disk is full.
const RETRY_INTERVAL: Duration = Duration::from_secs(1);

/// Blocks until a held turn is due, or `interrupt` is raised. It takes no slot meanwhile.
pub(super) fn hold(
    call: &Call,
    signals: &Signals,
    parent: &ParentWatch,
    interrupt: &Interrupt,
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
    let (wait, mut monitor) = begin_wait(&call);
    monitor.each_poll = Some(&leave_if_unwanted);
    turn.wait_for_children(call.journal(), wait, &mut monitor)
}

/// Joins the queue unless `reservation` is already in it, and looks for a slot.
pub(super) fn seek_slot<'a>(
    call: &'a Call,
    work: &Execution,
    lock: &OwnerLock,
    reservation: &mut Option<Reservation<'a>>,
) -> Slot {
    let refuse = |why: String| Slot::Refused(Failure::new(FailureCode::SpawnFailed, why));
    let is_away = || !call.journal().path().exists() && !lock.is_deleted();
    if reservation.is_none() {
        // Joining would recreate a state directory that has been moved, and may be moved back.
        if is_away() {
            return Slot::NotYet(RETRY_INTERVAL);
        }
        match Reservation::join(call, work) {
            Ok(joined) => *reservation = joined,
            Err(error) if is_temporary(&error) => return Slot::NotYet(RETRY_INTERVAL),
            Err(error) => return refuse(format!("cannot join the queue for a slot: {error}")),
        }
    }
    match reservation.as_mut().map(|reservation| reservation.look(call)) {
        None | Some(SlotStatus::HasSlot) => Slot::Granted,
        Some(SlotStatus::Waits(longest)) => Slot::NotYet(longest),
        Some(SlotStatus::Lost) if is_away() => Slot::NotYet(RETRY_INTERVAL),
        Some(SlotStatus::Lost) => refuse("its place in the queue was deleted".into()),
    }
}
