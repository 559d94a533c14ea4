//! Human-readable wording for a check and what it found.

use agentctl_harness::summary;
use agentctl_journal::internal::Verification;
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
        (_, true) => "not run",
        _ => "to come",
    };
    Some(format!("{standing}: {planned}"))
}

/// The same in a word or two, for a row. It is empty until the check has begun.
pub fn column(work: &Overview) -> Line {
    match work.verification.as_deref() {
        Some(Verification { passed: false, .. }) => Line::new(Tone::Bad, "check failed"),
        Some(Verification { changed_during_check: true, .. }) => {
            Line::new(Tone::Faint, "unverified")
        }
        Some(_) => Line::new(Tone::Good, "verified"),
        None if work.verifying => Line::new(Tone::Busy, "checking"),
        None => Line::default(),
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
