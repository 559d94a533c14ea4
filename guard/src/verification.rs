//! Keeps a launch that has a check from ending as a success unless that check has passed.
//!
//! The check belongs after the launch's last turn, but only the exit commit decides whether a turn
//! is the last. So the owner looks ahead, and the commit holds it to what it has seen.

use std::borrow::Cow;

use agentctl_journal::Journal;
use agentctl_journal::internal::{Ending, Execution, Failure, FailureCode, now};

use crate::children::ChildQuery;
use crate::coverage::Child;

/// The open children of `turn`, whose agent has just exited, if any of them is outstanding.
///
/// If they cannot be read, there are none: the commit would claim no automatic turn either.
pub fn children_if_any_is_outstanding(journal: &Journal, turn: &Execution) -> Vec<Child> {
    let children =
        ChildQuery::at_exit_of(turn, now()).patiently().read(journal).unwrap_or_default();
    if children.iter().any(Child::is_outstanding) { children } else { Vec::new() }
}

/// Turns a success into a failure if its check has not passed and no automatic turn will run it.
///
/// That happens when an owner has left the check to an automatic turn, and then could not claim
/// one: it died with its outcome kept aside, for example.
pub(crate) fn require_passed_check<'a>(
    execution: &Execution,
    ending: Cow<'a, Ending>,
) -> Cow<'a, Ending> {
    let is_settled = ending.failure.is_some()
        || execution.check().is_none()
        || execution.verification.as_ref().is_some_and(|verification| verification.passed)
        || execution.automatic_successor().is_some();
    if is_settled {
        return ending;
    }
    let message = "its check was left to a follow-up turn, which could not be started. Continue \
                   it to have the check run";
    let failure = Some(Failure::new(FailureCode::VerificationFailed, message));
    Cow::Owned(Ending { failure, ..ending.into_owned() })
}
