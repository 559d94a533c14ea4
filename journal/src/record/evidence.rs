//! What the guard saw when a parent ended. It is history, and is never rewritten.

use serde::{Deserialize, Serialize};

use super::{Authority, Remote, State, is_default, require};
use crate::value::{ExecutionId, Name, Timestamp, keywords};

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct ExitEvidence {
    pub checked_at: Timestamp,
    /// Absent if every open child was covered.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub alarm: Option<Alarm>,
}

/// A child was outstanding, or the check did not finish.
#[serde_with::skip_serializing_none]
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Alarm {
    pub complete: bool,
    /// The exact number of outstanding children, even if `children` lists fewer.
    pub outstanding: usize,
    pub children: Vec<ChildSummary>,
    pub auto_continue: AutoContinue,
    pub continuation_id: Option<ExecutionId>,
    pub diagnostic: Option<String>,
}

/// One open child, and whether it had a collector.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct ChildSummary {
    pub id: ExecutionId,
    pub name: String,
    pub created_at: Timestamp,
    pub state: State,
    pub authority: Authority,
    pub adapter: Name,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub remote: Option<Box<Remote>>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub service: bool,
    pub reason: Standing,
    pub waiter_status: WaiterStatus,
}

keywords! {
    /// Why an open child is outstanding, or that it is not.
    Standing {
        TerminalUncollected = "terminal_uncollected",
        RunningWithoutKnownWaiter = "running_without_known_waiter",
        Covered = "covered",
    }
}

keywords! {
    /// What watches an open child.
    WaiterStatus {
        Unknown = "unknown",
        NotApplicable = "not_applicable",
        LiveWaiter = "live_waiter",
        Subscription = "subscription",
    }
}

keywords! {
    /// What became of the one automatic continuation.
    AutoContinue {
        Unavailable = "unavailable",
        SuppressedRecursive = "suppressed_recursive",
        ParentNotCompleted = "parent_not_completed",
        Disabled = "disabled",
        Attempted = "attempted",
        /// Read from the successor, never stored.
        Launched = "launched",
        /// Read from the successor, never stored.
        Failed = "failed",
    }
}

impl ExitEvidence {
    pub(super) fn validate(&self) -> Result<(), &'static str> {
        let Some(alarm) = &self.alarm else { return Ok(()) };
        let claimed = alarm.auto_continue == AutoContinue::Attempted;
        let derived = matches!(alarm.auto_continue, AutoContinue::Launched | AutoContinue::Failed);
        require(!derived, "the successor's fate is stored in its parent")?;
        require(claimed == alarm.continuation_id.is_some(), "claim and continuation_id disagree")?;
        require(alarm.complete || !claimed, "a claim rests on an incomplete check")?;
        require(alarm.complete == (alarm.outstanding > 0), "an alarm without a cause")?;
        require(alarm.children.len() <= alarm.outstanding, "more children listed than counted")
    }
}
