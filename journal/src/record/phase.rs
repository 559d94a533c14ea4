//! What an owner is doing with an execution, and what it has been asked to do.

use serde::{Deserialize, Serialize};

use super::{Execution, State};
use crate::value::{ControlId, Timestamp, keywords};

/// The longest text of a message or an answer. Some CLIs take their prompt as one argument, which
/// Linux limits to twice this.
pub const MAX_CONTROL_TEXT_BYTES: usize = 64 << 10;
/// Every message is listed in the execution's record, which must stay small.
pub const MAX_MESSAGES: usize = 100;
/// Of the other controls that are no longer pending, a record keeps only the latest.
const MAX_CLOSED_CONTROLS: usize = 32;
/// Room in a record for its messages, and for as many other controls.
pub(crate) const MAX_CONTROLS_BYTES: usize = 2 * MAX_MESSAGES * 200;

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
        /// A message was sent with `--interrupt`, and the execution goes on with it.
        Interrupt = "interrupt",
    }
}

/// A durable request to an execution's owner.
#[serde_with::skip_serializing_none]
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct Control {
    pub kind: ControlKind,
    pub sent_at: Timestamp,
    pub state: ControlState,
    /// Present if it carries text. The text is in a side file of this name while the control is
    /// pending, and is never in the journal.
    pub id: Option<ControlId>,
    /// For an answer, the number of the request that it answers.
    pub request: Option<u32>,
}

keywords! {
    ControlKind {
        /// Stop waiting for the time of a retry or for a usage limit.
        GoNow = "go_now",
        Cancel = "cancel",
        /// Text for the agent.
        Message = "message",
        /// A message for which the agent's turn is stopped first.
        Interrupt = "interrupt",
        /// The answer to something that the agent has asked.
        Answer = "answer",
    }
}

keywords! {
    /// What has become of a control.
    ControlState {
        Pending = "pending",
        /// It has taken effect.
        Applied = "applied",
        /// It has not taken effect and never will, as when the execution ended first.
        Overtaken = "overtaken",
    }
}

impl Control {
    /// A pending control without text.
    pub fn new(kind: ControlKind, sent_at: Timestamp) -> Self {
        Self { kind, sent_at, state: ControlState::Pending, id: None, request: None }
    }

    /// Whether both are the same control, whatever has become of either.
    pub fn is_same(&self, other: &Self) -> bool {
        *self == Self { state: self.state, ..*other }
    }

    pub fn is_pending(&self) -> bool {
        self.state == ControlState::Pending
    }

    pub fn is_message(&self) -> bool {
        matches!(self.kind, ControlKind::Message | ControlKind::Interrupt)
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
        self.controls.iter().filter(|control| control.is_pending())
    }

    /// The messages that it has been sent, oldest first.
    pub fn messages(&self) -> impl Iterator<Item = &Control> {
        self.controls.iter().filter(|control| control.is_message())
    }

    /// Adds a control, and forgets the oldest of those that nobody will ask about again.
    pub fn add_control(&mut self, control: Control) {
        let is_history =
            |it: &Control| !it.is_pending() && !it.is_message() && it.kind != ControlKind::Cancel;
        if self.controls.iter().filter(|it| is_history(it)).count() >= MAX_CLOSED_CONTROLS
            && let Some(oldest) = self.controls.iter().position(is_history)
        {
            self.controls.remove(oldest);
        }
        self.controls.push(control);
    }

    /// Takes over what the owner says has become of some controls.
    pub fn note_closed_controls(&mut self, closed: &[Control]) {
        for control in &mut self.controls {
            if let Some(closed) = closed.iter().find(|closed| closed.is_same(control)) {
                control.state = closed.state;
            }
        }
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
