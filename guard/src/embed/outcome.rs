use std::sync::Arc;

use agentctl_journal::ExecutionId;
use agentctl_journal::internal::{
    AcknowledgementSource, Answer, ContentSource, Ending, Execution, Failure, FailureCode,
};

use super::Claim;
use super::turn::Setting;
use crate::delivery::acknowledge;
use crate::error::Error;

/// How a turn ended.
#[derive(Debug, Clone)]
pub struct Outcome(pub(super) Ending);

impl Outcome {
    /// It gave this answer, of which the first 1 MiB is stored.
    pub fn completed(answer: impl Into<Vec<u8>>) -> Self {
        Self(Ending {
            answer: Some(Answer::new(answer, ContentSource::Result)),
            ..Ending::default()
        })
    }

    /// It failed for this reason. It can still be granted the extra turn.
    pub fn failed(message: impl Into<String>) -> Self {
        Self(Ending::failed(Failure::new(FailureCode::NativeTurnFailed, message)))
    }

    /// The user stopped it. It gets no extra turn.
    pub fn cancelled() -> Self {
        Self(Ending::failed(Failure::new(FailureCode::Cancelled, "it was cancelled")))
    }

    /// It ran out of time. It gets no extra turn.
    pub fn timed_out() -> Self {
        Self(Ending::failed(Failure::new(FailureCode::DeadlineExceeded, "it ran out of time")))
    }
}

/// What the commit of a turn decided.
#[derive(Debug)]
#[non_exhaustive]
#[must_use = "it may hold the claim to an extra turn"]
pub struct Ended {
    /// What the guard proved about the turn's children.
    pub children: Children,
    /// The extra turn, if a child is outstanding and this turn may be continued.
    pub claim: Option<Claim>,
    /// Closes the turn, once its answer has been delivered.
    pub receipt: Receipt,
}

/// Whether a turn's children had collectors when it ended.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub enum Children {
    /// Each was collected, or had a live collector.
    Accounted,
    /// Some had no collector.
    #[non_exhaustive]
    Outstanding {
        /// Exactly how many.
        count: usize,
        /// The oldest of them, 200 at most.
        oldest: Vec<ExecutionId>,
    },
    /// The check ran out of time or met damage. Never treat this as [`Self::Accounted`].
    #[non_exhaustive]
    Unknown {
        /// What stopped the check.
        reason: String,
    },
}

impl Children {
    pub(super) fn at_exit_of(parent: &Execution) -> Self {
        match parent.alarm() {
            None => Self::Accounted,
            Some(alarm) if alarm.complete => Self::Outstanding {
                count: alarm.outstanding,
                oldest: alarm.children.iter().map(|child| child.id).collect(),
            },
            Some(alarm) => Self::Unknown { reason: alarm.diagnostic.clone().unwrap_or_default() },
        }
    }
}

/// A turn that has ended and is not yet collected.
///
/// Drop it to leave the answer for `agentctl await`. Until then it is in the inbox, and its parent
/// owes it.
#[derive(Debug)]
pub struct Receipt {
    setting: Arc<Setting>,
    id: ExecutionId,
}

impl Receipt {
    pub(super) fn new(setting: Arc<Setting>, id: ExecutionId) -> Self {
        Self { setting, id }
    }

    /// The turn that ended.
    pub fn id(&self) -> ExecutionId {
        self.id
    }

    /// Records that the answer reached whoever asked for it. Call it only after the answer has
    /// been flushed. It is safe to repeat.
    pub fn acknowledge(&self) -> Result<(), Error> {
        acknowledge(&self.setting.journal, AcknowledgementSource::Result, &[self.id])?;
        Ok(())
    }
}
