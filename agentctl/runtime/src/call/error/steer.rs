//! Why a message was not taken.

use agentctl_journal::ExecutionId;
use agentctl_journal::internal::{MAX_MESSAGES, Name};

use crate::documents::{Code, Problem};

#[derive(Debug, thiserror::Error)]
pub enum NotSteered {
    #[error("the message is empty: say what the agent is to do")]
    Empty,
    #[error("the message holds a NUL byte, which some agent CLIs cannot take. Remove it")]
    HoldsNul,
    #[error(
        "only an agent from `delegate` takes messages, and this is a command. Cancel it, and start \
         it again"
    )]
    NoAgent,
    #[error("Multica decides how its work goes on. Comment on its issue instead")]
    Multica,
    #[error("{0} cannot resume a session, so it takes no messages. Cancel it, and delegate again")]
    NoResume(Name),
    #[error(
        "{0} cannot resume a turn that was stopped. Leave out --interrupt, and it gets the message \
         when its turn ends"
    )]
    NoInterrupt(Name),
    #[error("{0} has ended, so the message was not sent. Give it to the agent with `continue`")]
    Ended(ExecutionId),
    #[error(
        "{0} has lost its owner, so the message was not sent. `resume` it, and send the message again"
    )]
    OwnerLost(ExecutionId),
    #[error(
        "{0} was interrupted, so the message was not sent. `resume` it, and send the message again"
    )]
    Interrupted(ExecutionId),
    #[error(
        "{0} is being cancelled, so the message was not sent. Collect it, and then `continue` it"
    )]
    Cancelled(ExecutionId),
    #[error(
        "{0} has had {MAX_MESSAGES} messages, which is the limit. Await it, and then `continue` it"
    )]
    TooMany(ExecutionId),
    #[error(
        "the message may or may not have reached its host: {0}. Before you send it again, await the \
         work with a short --timeout, and look for it in `status`"
    )]
    Unconfirmed(String),
}

impl NotSteered {
    pub(crate) const ENDED: &str = "execution_ended";
    pub(crate) const OWNER_LOST: &str = "owner_lost";
    pub(crate) const INTERRUPTED: &str = "execution_interrupted";
    pub(crate) const ENDING: &str = "execution_ending";

    pub(crate) fn explain(&self) -> Problem {
        let (code, diagnostic) = match self {
            Self::Empty => (Code::Usage, "prompt_empty"),
            Self::HoldsNul => (Code::Usage, "prompt_unreadable"),
            Self::NoAgent | Self::Multica | Self::NoResume(_) => {
                (Code::CapabilityUnavailable, "steer_unavailable")
            }
            Self::NoInterrupt(_) => (Code::CapabilityUnavailable, "interrupt_unavailable"),
            Self::Ended(_) => (Code::InvalidState, Self::ENDED),
            Self::OwnerLost(_) => (Code::InvalidState, Self::OWNER_LOST),
            Self::Interrupted(_) => (Code::InvalidState, Self::INTERRUPTED),
            Self::Cancelled(_) => (Code::InvalidState, Self::ENDING),
            Self::TooMany(_) => (Code::InvalidState, "too_many_messages"),
            Self::Unconfirmed(_) => (Code::DependencyUnavailable, "message_unconfirmed"),
        };
        Problem::new(code, diagnostic, self.to_string())
    }
}
