//! From a turn's result to its commit, however long that takes, and on to the next turn.

use std::mem;
use std::time::{Duration, Instant};

use agentctl_guard::internal::TurnProgress;
use agentctl_journal::internal::{Attempt, Failure, FailureCode, TurnResult};

use super::{Commit, Effect, Now, Phase, State, Turn};

const FIRST_PAUSE: Duration = Duration::from_millis(100);
const LONGEST_PAUSE: Duration = Duration::from_secs(2);
/// Two writes at once would open the journal twice, so a commit lets a write of progress finish.
/// One that takes longer than this is stuck, and the result must get to the spare file meanwhile.
const PATIENCE_WITH_PROGRESS: Duration = Duration::from_secs(1);

#[derive(Debug, Clone)]
pub(super) enum Committing {
    /// The logs are being closed, and the workspace compared.
    Concluding,
    /// The result is ready, and a write of progress may be in the way.
    Ready {
        result: Box<TurnResult>,
        latest: Instant,
    },
    /// `last_pause` is `None` for the first try.
    Trying {
        last_pause: Option<Duration>,
    },
    Pausing {
        pause: Duration,
        until: Instant,
    },
}

impl Committing {
    pub(super) fn timer(&self) -> Option<Instant> {
        match *self {
            Self::Ready { latest, .. } => Some(latest),
            Self::Pausing { until, .. } => Some(until),
            Self::Concluding | Self::Trying { .. } => None,
        }
    }
}

impl State {
    /// Ends the turn while it has no process. What its last attempt printed is still its answer.
    pub(super) fn fail(&mut self, failure: Failure) {
        self.turn.result.ending.failure = Some(failure);
        self.conclude();
    }

    pub(super) fn conclude(&mut self) {
        let mut result = mem::take(&mut self.turn.result);
        result.ending.usage = Attempt::total_usage(&result.attempts).or(result.ending.usage);
        self.phase = Phase::Committing(Committing::Concluding);
        self.effects.push(Effect::Conclude(Box::new(result)));
    }

    pub(super) fn commit(&mut self, mut result: TurnResult, now: Now) {
        if let Some(failure) = &mut result.ending.failure
            && failure.code == FailureCode::Cancelled
            && self.is_terminated
        {
            let stderr_tail = failure.stderr_tail.take();
            *failure = Failure { stderr_tail, ..Failure::by_signal_to_owner() };
        }
        result.closed_controls.clone_from(&self.recorder.progress().closed_controls);
        self.note_agent_failure(&result);
        let latest = now.steady + PATIENCE_WITH_PROGRESS;
        self.phase = Phase::Committing(Committing::Ready { result: Box::new(result), latest });
    }

    pub(super) fn advance_committing(&mut self, now: Now) {
        let Phase::Committing(committing) = &mut self.phase else { return };
        match committing {
            Committing::Ready { result, latest } => {
                if !self.recorder.is_writing() || *latest <= now.steady {
                    self.effects.push(Effect::Commit(mem::take(result)));
                    *committing = Committing::Trying { last_pause: None };
                }
            }
            // After a failed try the result is in the spare file, and another process can commit it.
            Committing::Pausing { .. } | Committing::Trying { last_pause: Some(_) }
                if self.is_terminated =>
            {
                self.phase = Phase::Done;
            }
            Committing::Pausing { pause, until } => {
                if *until <= now.steady {
                    *committing = Committing::Trying { last_pause: Some(*pause) };
                    self.effects.push(Effect::CommitAgain);
                }
            }
            Committing::Concluding | Committing::Trying { .. } => {}
        }
    }

    pub(super) fn commit_tried(&mut self, commit: Commit, now: Now) {
        let Phase::Committing(Committing::Trying { last_pause }) = self.phase else { return };
        match commit {
            Commit::Failed => {
                let pause = last_pause.map_or(FIRST_PAUSE, |last| (last * 2).min(LONGEST_PAUSE));
                let until = now.steady + pause;
                self.phase = Phase::Committing(Committing::Pausing { pause, until });
            }
            Commit::Pointless => self.phase = Phase::Done,
            Commit::Done { had_open_children, successor } => {
                // Only now, so that the journal never shows more work running than there are slots.
                self.effects.push(Effect::LeaveQueue);
                self.effects.push(Effect::TidyUp { id: self.turn.work.id, had_open_children });
                self.phase = Phase::Done;
                if let Some(successor) = successor {
                    self.recorder.begin_turn(TurnProgress::of(&successor));
                    self.launch_deadline = self.turn.work.deadline_at;
                    self.turn = Turn::new(*successor);
                    self.phase = Phase::Admitted;
                }
            }
        }
    }
}
