//! Puts into words why work that has a check is not verified, although it has completed.

use agentctl_journal::ExecutionId;
use agentctl_journal::internal::{Execution, FailureCode, State};

use super::{OutcomeDocument, Warning};

const STALE: &str = "verification_stale";

pub(crate) fn stale_check_warning(id: ExecutionId, cause: &str) -> Warning {
    let message = format!("{cause}, so that check says nothing about them as they are now");
    Warning::new(STALE, message).detail("execution_id", id)
}

/// What the record alone shows: that the files were changed under a check that passed.
pub fn changed_during_check_warning(work: &Execution) -> Option<Warning> {
    let verification = work.verification.as_deref()?;
    let cause = "the files were changed while its check ran";
    (verification.passed && verification.changed_during_check)
        .then(|| stale_check_warning(work.id, cause))
}

/// For a turn that has completed, and has left its check to its automatic turn.
pub fn deferred_check_warning(turn: &Execution) -> Option<Warning> {
    let next = turn.automatic_successor()?;
    let has_passed = turn.verification.as_ref().is_some_and(|it| it.passed);
    if turn.state != State::Completed || has_passed || turn.settings().verify.is_none() {
        return None;
    }
    let message =
        format!("this turn is not verified: its check runs after its follow-up turn {next}");
    Some(Warning::new("verification_deferred", message).detail("execution_id", turn.id))
}

impl OutcomeDocument {
    /// Whether its failure's `stderr_tail` is the end of the check's output, and not the agent's.
    pub fn has_ended_in_check(&self) -> bool {
        let Some((failure, verification)) = self.failure.as_ref().zip(self.verification.as_ref())
        else {
            return false;
        };
        match failure.code {
            FailureCode::VerificationFailed => true,
            // A check that is stopped has no exit status.
            FailureCode::Cancelled | FailureCode::DeadlineExceeded => {
                verification.exit_code.is_none()
            }
            _ => false,
        }
    }
}
