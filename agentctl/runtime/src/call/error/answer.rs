//! Why an answer did not reach an agent.

use agentctl_journal::internal::{Access, AgentRequest, RequestKind};

use crate::documents::Code;

#[derive(Debug, thiserror::Error)]
pub enum NotAnswered {
    #[error("the text is empty. Say what the agent is to be told")]
    Empty,
    #[error("the text is longer than {limit} bytes. Put it in a file, and name that file instead")]
    TooLong { limit: usize },
    #[error("it has ended. Collect its result, and give it another turn if it needs one")]
    Ended,
    #[error("its owner is lost, so nothing can reach it. Resume it, and it can ask again")]
    OwnerLost,
    #[error("it waits for no answer. Only an agent that was launched with `ask` ever does")]
    NothingAsked,
    #[error("it has {0} requests. Name the one that this answer is for")]
    Several(usize),
    #[error(
        "its request {0:.40} does not wait for an answer: it was withdrawn, answered, or never made"
    )]
    NotWaiting(String),
    #[error("its request {0} has been answered already")]
    AlreadyAnswered(String),
    #[error("its request {0} is for permission. Allow it, or deny it with that text as the reason")]
    NotAQuestion(String),
    #[error("its request {0} is a question. Answer it with a text, or deny it")]
    NotAPermission(String),
    #[error("its request {0} can only be denied, for the reason that its summary gives")]
    OnlyDeniable(String),
    #[error(
        "allowing this takes {needed} access, which is more than the caller's {own}. Deny it, or \
         leave it to the person who started the caller"
    )]
    BeyondAccess { own: Access, needed: Access },
    #[error(
        "what is allowed would run outside the caller's sandbox. Deny it, or leave it to the person \
         who started the caller"
    )]
    BeyondSandbox,
    #[error("the answer is recorded, but its owner has not taken it yet. Do not send it again")]
    Unconfirmed,
}

impl NotAnswered {
    pub(crate) fn of_wrong_kind(request: &AgentRequest, allows: bool) -> Self {
        let id = request.id.clone();
        match request.kind {
            RequestKind::Question => Self::NotAPermission(id),
            RequestKind::Permission if allows => Self::OnlyDeniable(id),
            RequestKind::Permission => Self::NotAQuestion(id),
        }
    }

    pub(crate) fn codes(&self) -> (Code, &'static str) {
        match self {
            Self::Empty => (Code::Usage, "answer_empty"),
            Self::TooLong { .. } => (Code::Usage, "text_too_long"),
            Self::Ended => (Code::InvalidState, "execution_ended"),
            Self::OwnerLost => (Code::InvalidState, "owner_lost"),
            Self::NothingAsked => (Code::InvalidState, "nothing_asked"),
            Self::Several(_) => (Code::Usage, "request_required"),
            Self::NotWaiting(_) => (Code::InvalidState, "request_not_waiting"),
            Self::AlreadyAnswered(_) => (Code::Conflict, "request_already_answered"),
            Self::NotAQuestion(_) | Self::NotAPermission(_) => (Code::Usage, "answer_wrong_kind"),
            Self::OnlyDeniable(_) => (Code::InvalidState, "request_cannot_be_allowed"),
            Self::BeyondAccess { .. } | Self::BeyondSandbox => {
                (Code::AuthorizationDenied, "access_exceeds_caller")
            }
            Self::Unconfirmed => (Code::Timeout, "answer_unconfirmed"),
        }
    }
}
