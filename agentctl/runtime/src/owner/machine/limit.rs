//! What a usage limit means for the turn that meets it, and for a turn that its pause holds back.
//!
//! The turn that meets a limit pauses its account before it gives up its slot. If it has retries,
//! it then waits at the gate like the rest of that account's work, so that all of it goes on
//! together and in its old order, whatever ends the pause.

use std::fmt::Write as _;
use std::time::Duration;

use agentctl_guard::internal::Deadline;
use agentctl_journal::internal::{
    Execution, Failure, FailureCause, FailureCode, InterruptedBy, MAX_LIMIT_WAITS, StoredPhase,
    Timestamp, WaitingFor,
};

use super::{Effect, Now, State};
use crate::call::caller::is_plain_command;

/// A weekly limit is the longest that is worth waiting for.
const LONGEST_WAIT: Duration = Duration::from_hours(8 * 24);
/// How long to wait if the CLI names no time. The allowed number of such waits outlasts a day.
const WAIT_WITHOUT_RESET: Duration = Duration::from_hours(1);
/// How far the provider's clock may be behind ours. Some CLIs also leave out the seconds.
const CLOCK_SKEW: Duration = Duration::from_mins(1);

/// What a failed attempt's usage limit, if it has met one, means for the next attempt.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum LimitVerdict {
    /// There is no limit to wait for, so the rules for retries apply.
    None,
    WaitUntil(Timestamp),
    GiveUp,
}

/// Whether somebody has asked for this work just now. It is then tried in spite of a pause, since
/// they may know that the limit is gone. Resuming work after a reboot says no such thing.
pub fn is_new_launch(work: &Execution) -> bool {
    match &work.resumes {
        Some(resumption) => resumption.interrupted_by == InterruptedBy::PassingCause,
        None => work.automatic_predecessor().is_none(),
    }
}

impl State {
    /// Pauses or frees the account, according to how the last attempt has ended. If a limit is not
    /// to be waited for although the work has retries, its failure is made to say why.
    pub(super) fn weigh_usage_limit(&mut self, now: Now) -> LimitVerdict {
        let Some(failure) = &self.turn.result.ending.failure else {
            // A round that was interrupted has no failure, but may have had no answer either.
            if !is_plain_command(&self.turn.work) && !self.is_interrupting() {
                self.effects.push(Effect::EndPause { began: self.turn.attempt_began });
            }
            return LimitVerdict::None;
        };
        if failure.cause != Some(FailureCause::UsageLimit) {
            return LimitVerdict::None;
        }
        let until = match failure.resets_at {
            None => {
                self.explain("No time for the reset could be read, so the pause lasts an hour");
                now.wall.after(WAIT_WITHOUT_RESET)
            }
            Some(at) if at > now.wall.after(LONGEST_WAIT) => {
                self.explain(&format!(
                    "The limit is said to reset at {at:.0}, which is more than eight days away, so \
                     nothing waits for it"
                ));
                return LimitVerdict::GiveUp;
            }
            Some(at) if at > now.wall => at,
            Some(at) if at.after(CLOCK_SKEW) > now.wall => at.after(CLOCK_SKEW),
            Some(at) => {
                self.explain(&format!(
                    "The limit is said to reset at {at:.0}, which has already passed, so nothing \
                     waits for it. Check this machine's clock and time zone"
                ));
                return LimitVerdict::None;
            }
        };
        self.effects.push(Effect::BeginPause { until });
        if self.turn.work.schedule().retries == 0 {
            return LimitVerdict::GiveUp;
        }
        if self.turn.limit_waits >= MAX_LIMIT_WAITS {
            self.explain(&format!(
                "It has waited for a usage limit {MAX_LIMIT_WAITS} times, which is the most"
            ));
            return LimitVerdict::GiveUp;
        }
        if let Some(deadline) = self.deadline_during_pause().filter(|&at| at <= until) {
            self.explain(&format!(
                "It did not wait for the limit until {until:.0}, because its --timeout ends at \
                 {deadline:.0}"
            ));
            return LimitVerdict::GiveUp;
        }
        LimitVerdict::WaitUntil(until)
    }

    fn explain(&mut self, sentence: &str) {
        if let Some(Failure { message, .. }) = &mut self.turn.result.ending.failure {
            *message = format!("{}. {sentence}", message.trim_end().trim_end_matches('.'));
        }
    }

    /// The account's file now holds the turn back, so the turn needs no timer of its own. Without
    /// that file, as on a full disk, the timer stays.
    pub(super) fn pause_stored(&mut self, now: Now) {
        self.go_now(now);
    }

    /// Whether a pause can hold back a turn that needs no slot.
    pub(super) fn heeds_pauses(&self) -> bool {
        let is_first_try = is_new_launch(&self.turn.work) && self.turn.result.attempts.is_empty();
        !is_plain_command(&self.turn.work) && !is_first_try && !self.turn.is_skipped
    }

    pub(super) fn held_back(&mut self, until: Timestamp, now: Now) {
        self.stop_clock_of_automatic_turn(now);
        self.recorder.update(now.steady, |progress| {
            let reason = WaitingFor::UsageLimit;
            let since = match progress.phase {
                Some(StoredPhase::Waiting { reason: WaitingFor::UsageLimit, since, .. }) => since,
                _ => now.wall,
            };
            progress.phase = Some(StoredPhase::Waiting { reason, since, until: Some(until) });
        });
    }

    /// The time limit that an automatic turn has of its own is meant for a model that dawdles. It
    /// must not run out during a pause, so only the deadline of the launch counts then.
    fn deadline_during_pause(&self) -> Option<Timestamp> {
        match self.turn.work.automatic_predecessor() {
            Some(_) => self.launch_deadline,
            None => self.turn.work.deadline_at,
        }
    }

    pub(super) fn stop_clock_of_automatic_turn(&mut self, now: Now) {
        if self.turn.work.automatic_predecessor().is_some() {
            self.move_deadline(self.deadline_during_pause(), now);
        }
    }

    /// Call this once the deadline of a new attempt is known.
    pub(super) fn restart_clock_of_automatic_turn(&mut self, now: Now) {
        if self.recorder.progress().moved_deadline.is_some() {
            self.move_deadline(self.turn.deadline, now);
        }
    }

    fn move_deadline(&mut self, at: Option<Timestamp>, now: Now) {
        self.turn.deadline = at;
        self.turn.work.deadline_at = at;
        self.recorder.update(now.steady, |progress| progress.moved_deadline = Some(Deadline(at)));
    }

    /// Makes a deadline that has come during a pause say so.
    pub(super) fn blame_pause(&self, mut failure: Failure) -> Failure {
        if failure.code == FailureCode::DeadlineExceeded
            && let Some(StoredPhase::Waiting {
                reason: WaitingFor::UsageLimit,
                until: Some(until),
                ..
            }) = self.recorder.progress().phase
        {
            let _ = write!(failure.message, " while a usage limit had paused it until {until:.0}");
        }
        failure
    }
}
