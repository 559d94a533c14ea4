//! The gate: the step between an execution's record and its process.
//!
//! All waiting for a turn to start happens here. The record says what the turn waits for, and each
//! such reason is one arm of [`wait`]. Meanwhile the turn has a live owner and can be cancelled.

use std::sync::atomic::{AtomicBool, Ordering};
use std::thread;
use std::time::Instant;

use agentctl_guard::internal::{Interrupt, Interruption, Release, Successor};
use agentctl_journal::Error;
use agentctl_journal::internal::{Execution, OwnerLock, WaitingFor, now};

use super::OnDrop;
use super::recorder::is_cancelled;
use super::signals::Signals;
use crate::call::Call;
use crate::handoff::CommandLine;
use crate::monitor::begin_wait;

/// An execution that this process owns and has yet to run.
pub(super) enum NextTurn {
    Launched {
        execution: Execution,
        lock: OwnerLock,
        command: Option<CommandLine>,
        prompt: Vec<u8>,
    },
    Automatic(Successor),
}

impl NextTurn {
    fn execution(&self) -> &Execution {
        let (Self::Launched { execution, .. } | Self::Automatic(Successor { execution, .. })) =
            self;
        execution
    }
}

/// Returns when the turn is due. If it has been cancelled, `signals` says so, and nothing is spawned.
pub(super) fn wait(call: &Call, signals: &Signals, turn: &mut NextTurn) -> Release {
    let release = match (turn.execution().waiting_for(), &mut *turn) {
        (Some(WaitingFor::Children), NextTurn::Automatic(successor)) => {
            heeding_signals(call, signals, |call| {
                let (wait, mut monitor) = begin_wait(call);
                successor.wait_for_children(call.journal(), wait, &mut monitor)
            })
        }
        _ => Release::Start,
    };
    check_cancel(call, signals, turn.execution());
    if signals.is_cancelled() { Release::Start } else { release }
}

/// A cancel's signal cannot cross process namespaces, and may come late, so the record decides.
fn check_cancel(call: &Call, signals: &Signals, execution: &Execution) {
    while !signals.is_cancelled() && execution.deadline_at.is_none_or(|at| now() < at) {
        match is_cancelled(call, execution.id) {
            Ok(true) => signals.cancel(),
            // The read has waited a second, and the writer that it waited for may be a cancel.
            Err(Error::Busy) => {}
            // After any other error the turn runs, and the recorder notices a cancel later.
            Ok(false) | Err(_) => return,
        }
    }
}

/// Runs `wait` with a call that the owner's signals wake or interrupt.
fn heeding_signals(call: &Call, signals: &Signals, wait: impl FnOnce(&Call) -> Release) -> Release {
    // The call starts now, so that what a host said earlier does not pass for the present.
    let mut call = call.clone();
    (call.started, call.interrupt) = (Instant::now(), Interrupt::default());
    let is_over = AtomicBool::new(false);
    thread::scope(|scope| {
        let relay = || relay(signals, &call.interrupt, &is_over);
        // A wait that is deaf to signals would outlast a shutdown.
        if thread::Builder::new().spawn_scoped(scope, relay).is_err() {
            return Release::Start;
        }
        let _end_relay = OnDrop(|| {
            is_over.store(true, Ordering::SeqCst);
            signals.wake();
        });
        wait(&call)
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
