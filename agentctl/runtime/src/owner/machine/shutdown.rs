//! Tells a shutdown from a failure of the work itself.
//!
//! A shutdown signals processes one after another, so the work may die of its TERM before the owner
//! gets one. A failure of the work itself can never be resumed. So an ending that looks like the
//! effect of such a signal is held back for a moment, in case the owner's own signal follows.

use std::time::{Duration, Instant};

use agentctl_journal::internal::{Ending, Failure, FailureCode, StopReason};
use nix::libc::{SIGHUP, SIGTERM};

use super::{AttemptEnd, Now, Phase, State, failure_of};

/// How long after the work's signal the owner's may come.
pub(super) const SHUTDOWN_GRACE: Duration = Duration::from_secs(2);
/// A program that handles a signal and then exits adds this to the signal's number, as shells do.
const EXIT_STATUS_OF_SIGNALS: i32 = 128;

/// A failure that is being held back.
#[derive(Debug, Clone)]
pub(super) struct SuspectedShutdown {
    failed: Failed,
    pub until: Instant,
}

#[derive(Debug, Clone)]
enum Failed {
    Process(Box<AttemptEnd>),
    /// Nothing shows whether Git, or one of the programs that it runs, had got a signal.
    Preparation(Failure),
}

pub fn is_shutdown_signal(signal: i32) -> bool {
    matches!(signal, SIGTERM | SIGHUP)
}

fn looks_like_shutdown(ending: &Ending) -> bool {
    let Some(failure) = &ending.failure else { return false };
    match (ending.signal, ending.native_exit_code) {
        (Some(signal), _) => is_shutdown_signal(signal),
        // Some CLIs answer TERM with a clean exit in the middle of their turn.
        (_, Some(0)) => failure.code == FailureCode::ResultExtractionFailed,
        (_, Some(status)) => is_shutdown_signal(status.saturating_sub(EXIT_STATUS_OF_SIGNALS)),
        (None, None) => false,
    }
}

impl State {
    pub(super) fn process_judged(&mut self, end: Box<AttemptEnd>, now: Now) {
        let was_stopped_by_owner = match self.phase {
            // A check's process group is cleared in this way after the check itself has exited.
            Phase::Collecting(Some(StopReason::Abort)) => !self.turn.is_checking,
            Phase::Collecting(stopped_for) => stopped_for.is_some(),
            _ => false,
        };
        // Adopted work could not be resumed in any case.
        if !was_stopped_by_owner && !self.turn.work.adopted && looks_like_shutdown(&end.ending) {
            self.suspect_shutdown(Failed::Process(end), now);
        } else {
            self.attempt_ended(*end, now);
        }
    }

    pub(super) fn preparation_failed(&mut self, failure: Failure, now: Now) {
        self.suspect_shutdown(Failed::Preparation(failure), now);
    }

    fn suspect_shutdown(&mut self, failed: Failed, now: Now) {
        let until = now.steady + SHUTDOWN_GRACE;
        self.phase = Phase::SuspectingShutdown(SuspectedShutdown { failed, until });
    }

    pub(super) fn advance_suspecting_shutdown(&mut self, now: Now) {
        let Phase::SuspectingShutdown(suspected) = &self.phase else { return };
        if !self.is_cancelled && now.steady < suspected.until {
            return;
        }
        // It ends just as if the owner had got its signal first, and had stopped the work itself.
        let stopped = if self.is_terminated { failure_of(StopReason::Cancel) } else { None };
        match suspected.failed.clone() {
            Failed::Preparation(failure) => self.fail(stopped.unwrap_or(failure)),
            Failed::Process(mut end) => {
                if let (Some(stopped), Some(failure)) = (stopped, &mut end.ending.failure) {
                    *failure = Failure { stderr_tail: failure.stderr_tail.take(), ..stopped };
                }
                self.attempt_ended(*end, now);
            }
        }
    }
}
