use agentctl_journal::ExecutionId;

use crate::admission::Refusal;
use crate::budget::QueryError;
use crate::interrupt::Interruption;

/// Why a call did not succeed.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The request could never be recorded. The message says what to change.
    #[error("{0}")]
    Invalid(String),
    /// The parent is not in this journal.
    #[error("the parent {0} is not in this journal")]
    UnknownParent(ExecutionId),
    /// This execution was cancelled, so nothing more starts in its name.
    #[error("{0} was cancelled")]
    Cancelled(ExecutionId),
    /// Launches already nest this deep, which is the limit.
    #[error("launches already nest {0} deep")]
    TooDeep(u32),
    /// The journal could not be read or written.
    #[error(transparent)]
    Journal(#[from] agentctl_journal::Error),
    /// The request key has already launched the same work, as this execution. Wait for that one.
    #[error("the request key has already launched {0}")]
    AlreadyLaunched(ExecutionId),
    /// The request key has already launched different work, as this execution.
    #[error("the request key has already launched {0} with other inputs")]
    KeyConflict(ExecutionId),
    /// This execution is not in the journal, or was collected so long ago that it has expired.
    #[error("{0} is not in this journal")]
    NotFound(ExecutionId),
    /// A query ran out of time or met damage. Assume that work is outstanding.
    #[error("the check for uncollected work did not finish: {0}")]
    Incomplete(
        #[doc(hidden)]
        #[from]
        QueryError,
    ),
    /// A wait reached its timeout. The work goes on.
    #[error("the wait timed out")]
    TimedOut,
    /// A wait ended because the work cannot go on without somebody's help.
    #[error("{id} needs attention: {request}")]
    #[non_exhaustive]
    NeedsAttention {
        /// The execution that is asking.
        id: ExecutionId,
        /// What it asks for.
        request: String,
    },
    /// This execution runs on another machine, which only `agentctl await` can contact.
    #[error("{0} runs on another machine: collect it with `agentctl await`")]
    Remote(ExecutionId),
    #[doc(hidden)]
    #[error("the wait was interrupted")]
    Interrupted(Interruption),
}

#[doc(hidden)]
impl From<Refusal> for Error {
    fn from(refusal: Refusal) -> Self {
        match refusal {
            Refusal::UnknownParent(parent) => Self::UnknownParent(parent),
            Refusal::ParentCancelled(parent) => Self::Cancelled(parent),
            Refusal::TooDeep(depth) => Self::TooDeep(depth),
            Refusal::KeyConflict(id) => Self::KeyConflict(id),
            Refusal::KeyExpired(id) => Self::AlreadyLaunched(id),
            Refusal::Journal(error) => error.into(),
            other => Self::Invalid(other.to_string()),
        }
    }
}
