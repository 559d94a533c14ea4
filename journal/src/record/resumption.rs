//! Work that stopped short through no fault of its own, and the turn that goes on with it.

use serde::{Deserialize, Serialize};

use super::{Execution, Failure, FailureCause, FailureCode, Liveness, is_default};
use crate::value::{ExecutionId, Timestamp, keywords};

keywords! {
    /// Why work stopped short.
    InterruptedBy {
        /// Its owner was killed, as in a crash or a loss of power.
        OwnerLost = "owner_lost",
        /// Its owner was told to end by a signal, as at a shutdown.
        Signal = "signal",
        /// Its agent could not use its model, for a cause that passes.
        PassingCause = "passing_cause",
        /// It was to end with its parent, and that was interrupted.
        Parent = "parent",
    }
}

/// What a turn that `resume` has started knows of the interrupted one.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct Resumption {
    pub interrupted_by: InterruptedBy,
    /// When the work was first launched, which is its place among the work that is resumed with it.
    pub launched_at: Timestamp,
    /// If it stands in for an automatic turn, the turn that had claimed that one.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub claimed_by: Option<ExecutionId>,
    /// Whether it stands in for a first turn that had done nothing, and so can do without its session.
    #[serde(default, skip_serializing_if = "is_default")]
    pub is_first_turn: bool,
    /// Whether its agent had begun, and is to be told what has happened.
    #[serde(default, skip_serializing_if = "is_default")]
    pub had_begun: bool,
    /// Whether its agent had called a tool, which shows that its session has the task.
    #[serde(default, skip_serializing_if = "is_default")]
    pub had_worked: bool,
}

impl Failure {
    /// The failure of work that its owner has stopped because of a signal. It is the only cancel
    /// that is retryable.
    pub fn by_signal_to_owner() -> Self {
        let message = "it was cancelled by a signal to its owner, as at a shutdown";
        Self::new(FailureCode::Cancelled, message).retryable(true)
    }

    /// `None` if the work has failed by itself, or was meant to stop.
    pub fn interrupted_by(&self) -> Option<InterruptedBy> {
        match self.code {
            FailureCode::OwnerLost => Some(InterruptedBy::OwnerLost),
            FailureCode::Cancelled => self.retryable.then_some(InterruptedBy::Signal),
            _ if self.cause.is_some_and(FailureCause::is_retryable) => {
                Some(InterruptedBy::PassingCause)
            }
            _ => None,
        }
    }
}

impl Execution {
    /// The turn that follows this one as part of the same launch: the one that has resumed it, or
    /// its automatic turn. A turn that `continue` has started is a launch of its own.
    pub fn follow_up(&self) -> Option<ExecutionId> {
        self.resumed_by.or(self.automatic_successor())
    }

    /// The interrupted turn that this one resumes.
    pub fn resumed_from(&self) -> Option<ExecutionId> {
        self.resumes.as_ref().and(self.continues).map(|link| link.previous_turn)
    }

    /// Whether no earlier turn has given its session anything that it needs.
    pub fn is_first_turn(&self) -> bool {
        self.resumes.as_ref().map_or(self.continues.is_none(), |it| it.is_first_turn)
    }

    /// Why it has stopped short, unless somebody has dealt with that since. `liveness` is its
    /// owner's, so that this also knows of a lost owner that is not recorded yet.
    pub fn interruption(&self, liveness: Liveness) -> Option<InterruptedBy> {
        if self.state.is_terminal() {
            return self.interrupted;
        }
        if liveness != Liveness::Exited || self.embedded {
            return None;
        }
        match self.cancel_requested_at {
            Some(_) => self.interrupted,
            None => Some(InterruptedBy::OwnerLost),
        }
    }

    /// Whether it is interrupted, and `resume` is worth offering. Adopted work has no command line
    /// to run again, with `--no-store-result` none is kept, and work must not leave its sandbox.
    pub fn can_be_resumed(&self, liveness: Liveness) -> bool {
        self.interruption(liveness).is_some()
            && !self.adopted
            && !self.omit_result
            && self.sandbox.is_none()
    }

    /// Whether it has ended, and will not be resumed.
    pub fn has_ended_for_good(&self) -> bool {
        self.state.is_terminal() && self.interrupted.is_none()
    }

    /// When it was launched, or else the work that it resumes.
    pub fn launched_at(&self) -> Timestamp {
        self.resumes.as_ref().map_or(self.created_at, |it| it.launched_at)
    }

    /// What [`Self::interrupted`] becomes when the work ends with `failure`.
    pub(crate) fn interrupted_at_end(&self, failure: &Failure) -> Option<InterruptedBy> {
        if self.embedded || self.superseded_by.is_some() {
            return None;
        }
        match self.cancel_requested_at {
            // A cancel is meant, unless it only came from the end of an interrupted parent.
            Some(_) => self.interrupted,
            None => failure.interrupted_by(),
        }
    }
}
