//! The gate: the step between an execution's record and its process.
//!
//! All waiting for work to start happens here: for its children, for the time of a retry, and for a
//! slot, in that order. It also waits for room on the disk, if it has to write. Meanwhile the work has
//! a live owner and can be cancelled.

use std::sync::atomic::{AtomicBool, Ordering};
use std::thread;
use std::time::{Duration, Instant};

use agentctl_guard::internal::{ChangeDetector, Interrupt, Interruption, Release, Successor};
use agentctl_journal::Error;
use agentctl_journal::internal::{
    Execution, Failure, FailureCode, OwnerLock, WaitingFor, is_disk_full, now,
};

use super::recorder::is_cancelled;
use super::signals::Signals;
use super::supervisor::Stop;
use super::{OnDrop, Owner};
use crate::call::Call;
use crate::control::slots::{Reservation, SlotStatus};
use crate::control::wait_monitor::begin_wait;
use crate::platform;

/// A cancel's signal cannot cross process namespaces, so the record is also read this often.
const POLL_INTERVAL: Duration = Duration::from_secs(1);

/// Returns when a held turn is due. It takes no slot until then.
pub(super) fn hold(owner: &Owner<'_>, successor: &mut Successor) -> Release {
    if successor.execution.waiting_for() != Some(WaitingFor::Children) {
        return Release::Start;
    }
    let execution = successor.execution.clone();
    let release = heeding_signals(owner, |call| {
        let (wait, mut monitor) = begin_wait(call);
        let check_parent = || owner.check_parent(&execution);
        monitor.each_poll = Some(&check_parent);
        successor.wait_for_children(call.journal(), wait, &mut monitor)
    });
    check_cancel(owner, &execution);
    release.filter(|_| !owner.signals.is_cancelled()).unwrap_or(Release::Start)
}

/// Waits for `delay` to pass and then for a slot, if the work needs one. It fails if the work is
/// cancelled or reaches its deadline first.
pub(super) fn wait<'a>(
    owner: &Owner<'a>,
    execution: &Execution,
    lock: &OwnerLock,
    delay: Duration,
    reservation: &mut Option<Reservation<'a>>,
) -> Result<(), Failure> {
    let cannot_start = |why: String| Failure::new(FailureCode::SpawnFailed, why);
    let is_away = || !owner.call.journal().path().exists() && !lock.is_deleted();
    let due = Instant::now() + delay;
    let left =
        || Some(due.saturating_duration_since(Instant::now())).filter(|left| !left.is_zero());
    if !delay.is_zero() {
        sleep_while(owner, execution, |_| Ok(left().map(|left| left.min(POLL_INTERVAL))))?;
    }
    if reservation.is_none() && !owner.signals.is_cancelled() {
        // Joining would create the state directory again, in the place to which it is to return.
        if execution.schedule().needs_slot() && is_away() {
            sleep_while(owner, execution, |_| Ok(is_away().then_some(POLL_INTERVAL)))?;
        }
        *reservation =
            write_patiently(owner, execution, || Reservation::join(owner.call, execution))?
                .map_err(|error| {
                    cannot_start(format!("cannot join the queue for a slot: {error}"))
                })?;
    }
    if let Some(reservation) = reservation.as_mut().filter(|reservation| !reservation.has_slot()) {
        sleep_while(owner, execution, |call| match reservation.look(call) {
            SlotStatus::HasSlot => Ok(None),
            SlotStatus::Waits(longest) => Ok(Some(longest)),
            SlotStatus::Lost if is_away() => Ok(Some(POLL_INTERVAL)),
            SlotStatus::Lost => Err(cannot_start("its place in the queue was deleted".into())),
        })?;
    }
    check_cancel(owner, execution);
    stopped(owner.signals, execution).map_or(Ok(()), Err)
}

/// Repeats `write` for as long as the disk is full or the journal is busy, and returns its last
/// result. It fails if the work is cancelled or reaches its deadline first.
pub(super) fn write_patiently<T>(
    owner: &Owner<'_>,
    execution: &Execution,
    mut write: impl FnMut() -> Result<T, Error>,
) -> Result<Result<T, Error>, Failure> {
    let may_pass = |result: &Result<T, Error>| match result {
        Err(Error::Io(error)) => is_disk_full(error.kind()),
        Err(Error::Busy) => true,
        _ => false,
    };
    let mut result = write();
    if may_pass(&result) {
        sleep_while(owner, execution, |_| {
            result = write();
            Ok(may_pass(&result).then_some(POLL_INTERVAL))
        })?;
    }
    Ok(result)
}

/// Sleeps for as long as `next` gives a time. A signal ends a sleep early.
fn sleep_while(
    owner: &Owner<'_>,
    execution: &Execution,
    mut next: impl FnMut(&Call) -> Result<Option<Duration>, Failure>,
) -> Result<(), Failure> {
    let waited = heeding_signals(owner, |call| {
        let (mut changes, mut wakes) = (ChangeDetector::default(), 0);
        while let Some(longest) = next(call)? {
            if changes.has_changed(call.journal()) {
                check_cancel(owner, execution);
                call.journal().close_reader();
            } else {
                owner.check_parent(execution);
            }
            stopped(owner.signals, execution).map_or(Ok(()), Err)?;
            platform::release_memory();
            let until_deadline = execution.deadline_at.map(|at| at.since(now()));
            let _ = call
                .interrupt
                .sleep(until_deadline.map_or(longest, |it| it.min(longest)), &mut wakes);
        }
        Ok(())
    });
    waited.unwrap_or_else(|| Err(Failure::new(FailureCode::SpawnFailed, "cannot start a thread")))
}

pub(super) fn stopped(signals: &Signals, execution: &Execution) -> Option<Failure> {
    let is_late = execution.deadline_at.is_some_and(|at| at <= now());
    signals.is_cancelled().then_some(Stop::Cancel).or(is_late.then_some(Stop::Deadline))?.failure()
}

/// A cancel's signal cannot cross process namespaces, and may come late, so the record decides.
pub(super) fn check_cancel(owner: &Owner<'_>, execution: &Execution) {
    owner.check_parent(execution);
    while stopped(owner.signals, execution).is_none() {
        match is_cancelled(owner.call, execution.id) {
            Ok(true) => owner.signals.cancel(),
            // The read has waited a second, and the writer that it waited for may be a cancel.
            Err(Error::Busy) => {}
            // After any other error the turn runs, and the recorder notices a cancel later.
            Ok(false) | Err(_) => return,
        }
    }
}

/// Runs `wait` with a call that the owner's signals wake or interrupt. `None` if that cannot be
/// arranged: a wait that is deaf to signals would outlast a shutdown.
fn heeding_signals<T>(owner: &Owner<'_>, wait: impl FnOnce(&Call) -> T) -> Option<T> {
    // The call starts now, so that what a host said earlier does not pass for the present.
    let (mut call, signals) = (owner.call.clone(), owner.signals);
    (call.started, call.interrupt) = (Instant::now(), Interrupt::default());
    let is_over = AtomicBool::new(false);
    thread::scope(|scope| {
        let relay = || relay(signals, &call.interrupt, &is_over);
        thread::Builder::new().spawn_scoped(scope, relay).ok()?;
        let _end_relay = OnDrop(|| {
            is_over.store(true, Ordering::SeqCst);
            signals.wake();
        });
        Some(wait(&call))
    })
}

/// Passes the owner's signals on to a wait, which sleeps on `interrupt` and not on a descriptor.
fn relay(signals: &Signals, interrupt: &Interrupt, is_over: &AtomicBool) {
    while !is_over.load(Ordering::SeqCst) {
        if signals.is_cancelled() {
            return interrupt.raise(Interruption::Leave);
        }
        if signals.take_check_request() {
            interrupt.waker().wake();
        }
        signals.sleep();
    }
}
