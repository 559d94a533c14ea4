//! Human-readable wording for a check and what it found.

use agentctl_harness::summary;
use agentctl_journal::internal::{Attempt, State, Verification};
use agentctl_runtime::documents::{ExecutionDocument, Overview};

use super::line::{Line, Tone};
use super::words::count;

/// How the check of some work stands, and its command. `None` for work that has no check.
pub fn check(work: &ExecutionDocument) -> Option<String> {
    if let Some(verification) = &work.verification {
        let attempts = work.outcome.as_ref().map_or(&work.attempts, |outcome| &outcome.attempts);
        let finding = finding(verification, attempts);
        return Some(format!("{finding}: {}", summary(&verification.command)));
    }
    let planned = planned_check(work.settings.verify.as_deref(), work.settings.repairs)?;
    let standing = match (work.verifying, work.state.is_terminal()) {
        (true, _) => "running",
        // Its owner may have been lost while the check ran.
        _ if work.state == State::Orphaned => "no verdict",
        (_, true) => "not run",
        _ => "to come",
    };
    Some(format!("{standing}: {planned}"))
}

/// The same in a word or two, for a row. It is empty until the check has begun.
pub fn column(work: &Overview) -> Line {
    match work.verification.as_deref() {
        Some(verification) => verdict(verification),
        None if work.verifying => Line::new(Tone::Busy, "checking"),
        None => Line::default(),
    }
}

pub fn verdict(verification: &Verification) -> Line {
    match verification {
        Verification { passed: false, .. } => Line::new(Tone::Bad, "check failed"),
        Verification { changed_during_check: true, .. } => Line::new(Tone::Faint, "unverified"),
        _ => Line::new(Tone::Good, "verified"),
    }
}

pub fn planned_check(command: Option<&str>, repairs: Option<u32>) -> Option<String> {
    let command = summary(command?);
    Some(match repairs {
        Some(repairs) => {
            format!("{command} (up to {})", count(repairs as usize, "repair", "repairs"))
        }
        None => command,
    })
}

/// A message also makes the check run again, so only the attempts show how many repairs were made.
fn finding(verification: &Verification, attempts: &[Attempt]) -> String {
    let failed_checks = attempts.iter().filter(|it| it.has_failed_its_check()).count();
    let (verdict, repairs) = match (verification.passed, verification.exit_code) {
        (true, _) => ("passed".into(), failed_checks),
        // The last of the failed checks is this one.
        (false, Some(code)) => {
            (format!("failed with status {code}"), failed_checks.saturating_sub(1))
        }
        (false, None) => return "did not finish".into(),
    };
    match repairs {
        0 => verdict,
        _ => format!("{verdict} after {}", count(repairs, "repair", "repairs")),
    }
}
