//! From an execution's record to its process. It waits for its children or for the time of a
//! retry, and then for a slot and the end of any pause. It then reads its record once more, and
//! prepares its workspace.

use std::mem;
use std::time::Instant;

use agentctl_guard::internal::{Release, deadline_from, skipped_turn};
use agentctl_journal::internal::{Failure, StoredPhase, Timestamp, WaitingFor};

use super::clock::Chore;
use super::{Check, Effect, Now, Phase, Slot, State, TICK, WriteFailure};

#[derive(Debug, Clone)]
pub(super) enum Waiting {
    Children {
        is_interrupted: bool,
    },
    /// No attempt is spent until the failed one is recorded, so a full disk costs none.
    Retry {
        until: Timestamp,
        is_recorded: bool,
    },
    /// The chore is the next look at the queue.
    Slot(Chore),
}

#[derive(Debug, Clone)]
pub(super) enum Preparing {
    /// Work that was cancelled while it waited must never be spawned.
    CheckingRecord,
    Workspace {
        is_interrupted: bool,
    },
    Spawning,
}

impl Waiting {
    /// The next moment that matters on the steady clock, and the next on the wall clock.
    pub(super) fn timers(
        &self,
        deadline: Option<Timestamp>,
    ) -> (Option<Instant>, Option<Timestamp>) {
        match *self {
            // The hold ends before the deadline, and watches the wall clock by itself.
            Self::Children { .. } => (None, None),
            Self::Retry { is_recorded: false, .. } => (None, deadline),
            Self::Retry { until, .. } => (None, Some(deadline.map_or(until, |at| at.min(until)))),
            Self::Slot(look) => (look.next_start(), deadline),
        }
    }
}

impl Preparing {
    pub(super) fn timer(&self, deadline: Option<Timestamp>) -> Option<Timestamp> {
        match self {
            Self::CheckingRecord | Self::Workspace { is_interrupted: false } => deadline,
            Self::Workspace { is_interrupted: true } | Self::Spawning => None,
        }
    }
}

impl State {
    pub(super) fn begin_turn(&mut self, now: Now) {
        if self.turn.work.waiting_for() == Some(WaitingFor::Children) {
            self.phase = Phase::Waiting(Waiting::Children { is_interrupted: false });
            self.effects.push(Effect::Hold);
        } else {
            self.seek_slot(now);
        }
    }

    pub(super) fn advance_waiting(&mut self, now: Now) {
        let failure = self.forced_failure(now);
        let Phase::Waiting(waiting) = &mut self.phase else { return };
        match (waiting, failure) {
            // The hold has the turn's lock, so the turn cannot end before the hold has.
            (Waiting::Children { is_interrupted }, failure) => {
                if failure.is_some() && !*is_interrupted {
                    *is_interrupted = true;
                    self.effects.push(Effect::InterruptJob);
                }
            }
            (_, Some(failure)) => self.fail(self.blame_pause(failure)),
            (Waiting::Retry { until, is_recorded }, None) => {
                if *is_recorded && *until <= now.wall {
                    self.seek_slot(now);
                }
            }
            (Waiting::Slot(look), None) => {
                if look.start_if_due(now.steady) {
                    self.effects.push(Effect::SeekSlot);
                }
            }
        }
    }

    pub(super) fn go_now(&mut self, now: Now) {
        if let Phase::Waiting(Waiting::Retry { until, .. }) = &mut self.phase {
            *until = now.wall;
        }
    }

    pub(super) fn hold_ended(&mut self, release: Release, now: Now) {
        self.turn.is_skipped =
            release == Release::Skip && !self.is_cancelled && !self.run_held_turn_for_messages();
        if !self.turn.is_skipped {
            self.seek_slot(now);
        } else if let Some(failure) = self.agent_failure.take() {
            // The agent never finished its task. A turn that calls no model does not change that.
            let mut result = skipped_turn(now.wall);
            result.ending.failure = Some(failure);
            self.commit(result, now);
        } else if self.turn.work.check().is_none() {
            self.commit(skipped_turn(now.wall), now);
        } else {
            if self.turn.work.schedule().needs_slot() {
                // Its check needs no model.
                self.effects.push(Effect::PassPause);
            }
            self.seek_slot(now);
        }
    }

    pub(super) fn progress_recorded(&mut self, result: Result<(), WriteFailure>, now: Now) {
        let was_latest = self.recorder.finish_write(result.is_ok(), now.steady);
        // A failure that waiting will not cure is no reason to stop: the exit commit records every
        // attempt anyway.
        if let Phase::Waiting(Waiting::Retry { is_recorded: is_recorded @ false, .. }) =
            &mut self.phase
            && was_latest
            && result != Err(WriteFailure::Temporary)
        {
            *is_recorded = true;
            // Only now, so that the journal never shows more work running than there are slots.
            self.effects.push(Effect::LeaveQueue);
        }
    }

    fn seek_slot(&mut self, now: Now) {
        if let Some(failure) = self.forced_failure(now) {
            self.fail(failure);
        } else if self.turn.work.schedule().needs_slot() || self.heeds_pauses() {
            let mut look = Chore::due_at(now.steady);
            look.start_if_due(now.steady);
            self.phase = Phase::Waiting(Waiting::Slot(look));
            self.effects.push(Effect::SeekSlot);
        } else {
            self.check_before_start(now);
        }
    }

    pub(super) fn slot_sought(&mut self, slot: Slot, now: Now) {
        let Phase::Waiting(Waiting::Slot(look)) = &mut self.phase else { return };
        match slot {
            Slot::Granted => self.check_before_start(now),
            Slot::Refused(failure) => self.fail(failure),
            Slot::Paused { until, look_after } => {
                look.finish();
                look.schedule(now.steady + look_after);
                self.check.schedule(now.steady);
                self.held_back(until, now);
            }
            Slot::NotYet(longest) => {
                look.finish();
                look.schedule(now.steady + longest);
                self.check.schedule(now.steady);
                self.recorder.update(now.steady, |progress| match progress.phase {
                    Some(StoredPhase::Waiting { reason: WaitingFor::Slot, .. }) => {}
                    _ => progress.phase = Some(StoredPhase::waiting_for_slot(now.wall)),
                });
            }
        }
    }

    pub(super) fn check_before_start(&mut self, now: Now) {
        self.phase = Phase::Preparing(Preparing::CheckingRecord);
        self.check.schedule(now.steady);
    }

    pub(super) fn checked_before_start(&mut self, check: Check, now: Now) {
        // A check that began before this phase, or before the last signal, may have missed a cancel.
        let is_stale = self.check.next_start().is_some();
        if is_stale || check == Check::Busy || self.reason_to_end(now).is_some() {
            self.check.schedule(now.steady);
            return;
        }
        self.check.schedule(now.steady + TICK);
        if self.turn.result.started_at.is_none() && self.turn.result.attempts.is_empty() {
            // Work that has waited has no deadline yet, and its checkout must not outlast one.
            self.turn.deadline = deadline_from(&self.turn.work, now.wall);
            self.phase = Phase::Preparing(Preparing::Workspace { is_interrupted: false });
            self.effects.push(Effect::PrepareWorkspace);
        } else {
            self.begin_attempt(now);
        }
    }

    pub(super) fn advance_preparing(&mut self, now: Now) {
        let Some(failure) = self.forced_failure(now) else { return };
        match &mut self.phase {
            Phase::Preparing(Preparing::CheckingRecord) => self.fail(failure),
            Phase::Preparing(Preparing::Workspace { is_interrupted: is_interrupted @ false }) => {
                *is_interrupted = true;
                self.effects.push(Effect::InterruptJob);
            }
            _ => {}
        }
    }

    pub(super) fn workspace_prepared(&mut self, result: Result<(), Failure>, now: Now) {
        match (self.forced_failure(now), result) {
            (Some(failure), _) => self.fail(failure),
            (None, Err(failure)) => self.preparation_failed(failure, now),
            (None, Ok(())) => self.begin_attempt(now),
        }
    }

    fn begin_attempt(&mut self, now: Now) {
        self.turn.attempt_began = now.wall;
        self.turn.deadline = deadline_from(&self.turn.work, now.wall);
        self.restart_clock_of_automatic_turn(now);
        if mem::take(&mut self.turn.is_skipped) {
            self.check_instead_of_skipped_turn(now);
        } else {
            self.spawn(now);
        }
    }

    pub(super) fn spawn(&mut self, now: Now) {
        if let Some(failure) = self.forced_failure(now) {
            return self.fail(failure);
        }
        let resumes_task =
            self.turn.has_worked && self.turn.work.session.is_some() && !self.is_repairing();
        self.phase = Phase::Preparing(Preparing::Spawning);
        self.offer_messages();
        self.effects.push(Effect::Spawn { resumes_task });
    }
}
