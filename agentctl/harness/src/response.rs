//! The answer to an agent's request.

use agentctl_journal::internal::{AgentRequest, RequestKind};
use serde::{Deserialize, Serialize};

/// What somebody has answered to a request.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Response {
    Allow,
    /// Refuses a permission, or declines a question, perhaps with a reason for the agent.
    Deny(Option<String>),
    /// The answer to a question.
    Text(String),
}

impl Response {
    /// The reason for a denial, for a protocol in which the denial itself cannot carry one.
    pub(crate) fn reason_as_message(&self) -> Option<String> {
        let Self::Deny(Some(reason)) = self else { return None };
        Some(format!("Your request for permission was denied: {reason}"))
    }

    /// What a question's tool returns to the model.
    pub(crate) fn as_tool_result(&self) -> String {
        match self {
            Self::Text(text) => text.clone(),
            Self::Deny(Some(reason)) => format!("The user declined to answer: {reason}"),
            Self::Deny(None) | Self::Allow => "The user declined to answer.".into(),
        }
    }

    /// Whether it is a possible answer to `request`.
    pub fn suits(&self, request: &AgentRequest) -> bool {
        match self {
            Self::Allow => request.can_be_allowed(),
            Self::Deny(_) => true,
            Self::Text(_) => request.kind == RequestKind::Question,
        }
    }
}
