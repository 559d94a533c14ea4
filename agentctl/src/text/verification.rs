//! Human-readable wording for a check and what it found.

use agentctl_harness::summary;
use agentctl_journal::internal::{State, Verification};
use agentctl_runtime::documents::Overview;

use super::line::{Line, Tone};
use super::words::count;

/// How the check of some work stands, and its command. `None` for work that has no check.
pub fn check(work: &Overview) -> Option<String> {
    if let Some(verification) = &work.verification {
        return Some(format!("{}: {}", finding(verification), summary(&verification.command)));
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

fn finding(verification: &Verification) -> String {
    let verdict = match (verification.passed, verification.exit_code) {
        (true, _) => "passed".into(),
        (false, Some(code)) => format!("failed with status {code}"),
        (false, None) => "did not finish".into(),
    };
    match verification.rounds {
        0 | 1 => verdict,
        rounds => format!("{verdict} after {}", count(rounds as usize - 1, "repair", "repairs")),
    }
}
