//! What an owner is doing with an execution, and what it has been asked to do.

use serde::{Deserialize, Serialize};

use super::{Execution, State};
use crate::value::{Timestamp, keywords};

/// What the owner was doing when the record was last written.
///
/// Preparing and committing are not stored, because a commit for them would slow every launch.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(tag = "name", rename_all = "snake_case")]
pub enum StoredPhase {
    Waiting {
        reason: WaitingFor,
        since: Timestamp,
        /// When the wait ends at the latest, if it has a limit.
        #[serde(skip_serializing_if = "Option::is_none")]
        until: Option<Timestamp>,
    },
    Running {
        since: Timestamp,
    },
    /// The agent has ended, and its check runs.
    Verifying {
        since: Timestamp,
    },
    Stopping {
        reason: StopReason,
        since: Timestamp,
    },
}

keywords! {
    /// What an execution in the state `waiting` waits for.
    #[non_exhaustive]
    WaitingFor {
        Children = "children",
        Slot = "slot",
        Retry = "retry",
        /// The reset of a usage limit, which it has met itself or which other work has met.
        UsageLimit = "usage_limit",
    }
}

keywords! {
    /// Why an owner stops a process.
    StopReason {
        Cancel = "cancel",
        Deadline = "deadline",
        /// Its turn was over, but it did not exit.
        Lingered = "lingered",
        /// It could get no further.
        Abort = "abort",
    }
}

/// A durable request to an execution's owner.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct Control {
    pub kind: ControlKind,
    pub sent_at: Timestamp,
    pub state: ControlState,
}

keywords! {
    ControlKind {
        /// Stop waiting for the time of a retry or for a usage limit.
        GoNow = "go_now",
        Cancel = "cancel",
    }
}

keywords! {
    /// What has become of a control.
    ControlState {
        Pending = "pending",
        /// It has taken effect.
        Applied = "applied",
        /// The execution ended in some other way first.
        Overtaken = "overtaken",
    }
}

impl StoredPhase {
    pub fn waiting_for_slot(since: Timestamp) -> Self {
        Self::Waiting { reason: WaitingFor::Slot, since, until: None }
    }
}

impl Execution {
    /// Sets the phase, and the members that follow from it.
    pub fn enter(&mut self, phase: StoredPhase) {
        self.state = match phase {
            StoredPhase::Waiting { .. } => State::Waiting,
            _ if self.attention.is_some() => State::Attention,
            _ => State::Running,
        };
        self.retry_at = match phase {
            StoredPhase::Waiting {
                reason: WaitingFor::Retry | WaitingFor::UsageLimit,
                until,
                ..
            } => until,
            _ => None,
        };
        // The phase of remote work is stored by its own host.
        self.phase = self.remote.is_none().then_some(phase);
    }

    pub fn waiting_for(&self) -> Option<WaitingFor> {
        if self.state != State::Waiting {
            return None;
        }
        Some(match self.phase {
            Some(StoredPhase::Waiting { reason, .. }) => reason,
            _ if self.remote_is_paused => WaitingFor::UsageLimit,
            // Records of format 1, and of remote work, have only these times.
            _ if self.retry_at.is_some() => WaitingFor::Retry,
            _ if self.held_until.is_some() => WaitingFor::Children,
            _ => WaitingFor::Slot,
        })
    }

    pub fn pending_controls(&self) -> impl Iterator<Item = &Control> {
        self.controls.iter().filter(|control| control.state == ControlState::Pending)
    }

    /// Says what has become of the controls that were still pending when the execution ended.
    pub(crate) fn close_controls(&mut self) {
        for control in &mut self.controls {
            control.state = match (control.state, control.kind) {
                // The exit commit honours a cancel even if the owner has not seen it.
                (ControlState::Pending, ControlKind::Cancel) if self.state == State::Cancelled => {
                    ControlState::Applied
                }
                (ControlState::Pending, _) => ControlState::Overtaken,
                (closed, _) => closed,
            };
        }
    }
}
