//! What has become of the messages that `steer` has sent.

use agentctl_journal::internal::{ControlKind, ControlState, Execution, Timestamp};
use schemars::JsonSchema;
use serde::Serialize;

use super::Warning;

/// A message from `steer`. Its text is never shown.
#[derive(Debug, Clone, Serialize, JsonSchema)]
#[schemars(rename = "Message")]
pub struct MessageDocument {
    pub sent_at: Timestamp,
    pub state: MessageState,
    /// It was sent with `--interrupt`.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub interrupt: bool,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum MessageState {
    Queued,
    /// The agent's CLI has confirmed it.
    Delivered,
    /// The CLI has not confirmed it, and it will not be sent again.
    Undelivered,
}

impl MessageDocument {
    pub fn all_of(execution: &Execution) -> Vec<Self> {
        let messages = execution.messages().map(|message| Self {
            sent_at: message.sent_at,
            state: match message.state {
                ControlState::Pending => MessageState::Queued,
                ControlState::Applied => MessageState::Delivered,
                ControlState::Overtaken => MessageState::Undelivered,
            },
            interrupt: message.kind == ControlKind::Interrupt,
        });
        messages.collect()
    }
}

pub(super) fn undelivered_warning(execution: &Execution) -> Option<Warning> {
    let undelivered = execution.messages().filter(|it| it.state == ControlState::Overtaken);
    let times: Vec<_> = undelivered.map(|message| message.sent_at).collect();
    let which = match times[..] {
        [] => return None,
        [time] => format!("the message sent at {time}"),
        [first, ..] => format!("{} messages, the first of which was sent at {first}", times.len()),
    };
    let again = if execution.state.is_terminal() { "continue" } else { "steer" };
    let cli = &execution.adapter;
    let message = format!(
        "{cli} never confirmed {which}. If that still matters, say it again with `{again}`"
    );
    Some(Warning::new("message_not_delivered", message).detail("sent_at", times))
}
