//! Is a failed attempt tried again, when, and how? A pure function of facts.

use std::time::Duration;

use agentctl_harness as harness;
use agentctl_journal::internal::{
    Execution, Failure, FailureCode, Session, State, Timestamp, WaitingFor,
};

use super::limit::LimitVerdict;
use crate::call::caller::is_plain_command;

const DEFAULT_DELAY: Duration = Duration::from_secs(5);
/// The delay stops doubling here.
const LONGEST_DOUBLED_DELAY: Duration = Duration::from_hours(1);
/// If a CLI asks for more than this, its failure is reported instead.
const LONGEST_REPORTED_DELAY: Duration = Duration::from_hours(24);

/// The prompt for a session that already has its task, and has done some of it.
pub const GO_ON: &str = "A temporary failure cut your last turn short. Go on with the same task \
    from where you stopped. Do not repeat what is already done.\n";

/// How an attempt has failed.
#[derive(Debug)]
pub(super) struct Failed<'a> {
    pub failure: &'a Failure,
    /// How many attempts there have been, this one included.
    pub attempts: usize,
    pub limit: LimitVerdict,
    /// How many of the earlier attempts used no retry: those that were followed by a wait for a
    /// usage limit, and one that only found its session missing.
    pub free_attempts: u32,
    /// The session in which the agent ran.
    pub session: Option<&'a Session>,
    /// Whether the agent has called a tool, in this attempt or an earlier one.
    pub has_worked: bool,
}

#[derive(Debug, PartialEq)]
pub(super) struct Retry {
    pub reason: WaitingFor,
    pub delay: Duration,
    /// The session to resume. Without one, the work starts afresh.
    pub session: Option<Session>,
    /// The attempt has only found its session missing.
    pub has_lost_empty_session: bool,
}

pub(super) fn decide(work: &Execution, failed: &Failed<'_>, now: Timestamp) -> Option<Retry> {
    use FailureCode::{Cancelled, DeadlineExceeded, NonzeroExit, OwnerLost, SessionMismatch};
    let is_first_turn = work.is_first_turn();
    // Nor need it have saved one that was interrupted before the agent did anything. Some CLIs then
    // only exit. The attempt has done no more than find that out, so what follows is not a retry.
    let has_lost_empty_session = matches!(failed.failure.code, SessionMismatch | NonzeroExit)
        && failed.failure.cause.is_none()
        && work.resumes.is_some()
        && work.session.is_some()
        && failed.attempts == 1
        && is_first_turn
        && !failed.has_worked;
    if has_lost_empty_session {
        return Some(Retry {
            reason: WaitingFor::Retry,
            delay: Duration::ZERO,
            session: None,
            has_lost_empty_session,
        });
    }
    // A CLI may not have saved a session whose very first request failed.
    let was_never_saved = failed.failure.code == SessionMismatch
        && failed.attempts > 1
        && is_first_turn
        && !failed.has_worked;
    let may_pass = match failed.failure.code {
        Cancelled | DeadlineExceeded | OwnerLost => false,
        NonzeroExit if is_plain_command(work) => true,
        _ => failed.failure.retryable || was_never_saved,
    };
    let (reason, delay) = match failed.limit {
        LimitVerdict::None => (WaitingFor::Retry, delay_of_retry(work, failed, now)?),
        LimitVerdict::WaitUntil(reset) => (WaitingFor::UsageLimit, reset.since(now)),
        LimitVerdict::GiveUp => return None,
    };

    let resumes = |session: &&Session| {
        work.recipe
            .as_ref()
            .is_some_and(|recipe| harness::can_resume(recipe, session, State::Failed).is_ok())
    };
    let session = if was_never_saved { None } else { failed.session.filter(resumes).cloned() };
    // A later turn makes no sense without the turns before it.
    let can_start = session.is_some() || is_first_turn;
    (may_pass && can_start).then_some(Retry { reason, delay, session, has_lost_empty_session })
}

/// `None` if no retry is left, or there is no time for one.
fn delay_of_retry(work: &Execution, failed: &Failed<'_>, now: Timestamp) -> Option<Duration> {
    let schedule = work.schedule();
    // An automatic turn has its launch's retries only so that it waits for a usage limit.
    let retries = if work.automatic_predecessor().is_some() { 0 } else { schedule.retries };
    // Work without retries lists no attempts, but the one that has just failed always counts.
    let failures = (failed.attempts as u32).saturating_sub(failed.free_attempts).max(1);
    let first = schedule.retry_delay_ms.map_or(DEFAULT_DELAY, Duration::from_millis);
    let doubled = first.saturating_mul(2_u32.saturating_pow(failures - 1));
    let reported = failed.failure.resets_at.map_or(Duration::ZERO, |at| at.since(now));
    let delay = doubled.min(LONGEST_DOUBLED_DELAY.max(first)).max(reported);
    let has_time = reported <= LONGEST_REPORTED_DELAY
        && work.deadline_at.is_none_or(|at| now.after(delay) < at);
    (failures <= retries && has_time).then_some(delay)
}

#[cfg(test)]
mod tests {
    use agentctl_journal::ExecutionId;
    use agentctl_journal::internal::{Digest, Name, Schedule, now};

    use super::*;

    fn delay(code: FailureCode, attempts: usize, reported: u64, left: u64) -> Option<u64> {
        let (id, name, now) = (ExecutionId::generate().unwrap(), Name::builtin("process"), now());
        let work = Execution {
            schedule: Schedule { retries: 100, ..Schedule::default() }.stored(),
            deadline_at: Some(now.after(Duration::from_secs(left))),
            ..Execution::new(id, String::new(), name, Digest::of(b""), now)
        };
        let resets_at = Some(now.after(Duration::from_secs(reported)));
        let failure = &Failure { resets_at, ..Failure::new(code, "").retryable(true) };
        let failed = Failed {
            failure,
            attempts,
            limit: LimitVerdict::None,
            free_attempts: 0,
            session: None,
            has_worked: false,
        };
        decide(&work, &failed, now).map(|retry| retry.delay.as_secs())
    }

    #[test]
    fn the_delay_doubles_up_to_an_hour_yields_to_the_cli_and_never_outlasts_the_deadline() {
        let after =
            |attempts, reported, left| delay(FailureCode::NonzeroExit, attempts, reported, left);
        assert_eq!(
            [1, 2, 3, 100].map(|attempts| after(attempts, 0, 9999)),
            [5, 10, 20, 3600].map(Some)
        );
        assert_eq!([after(1, 2, 99), after(1, 7200, 9999)], [Some(5), Some(7200)]);
        assert_eq!([after(101, 0, 9999), after(2, 0, 10), after(1, 90_000, 999_999)], [None; 3]);
    }

    #[test]
    fn a_cancel_a_deadline_and_a_lost_owner_are_never_retried() {
        for code in [FailureCode::Cancelled, FailureCode::DeadlineExceeded, FailureCode::OwnerLost]
        {
            assert_eq!(delay(code, 1, 0, 9999), None);
        }
    }
}
