//! What an agent asks, the commands that answer it, and what `answer` replies.

use agentctl_journal::ExecutionId;
use agentctl_journal::internal::{AgentRequest, RequestKind};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::suggest::Suggest;
use super::{Action, NextAction, Problem};

/// Stands for the text in a suggested answer to a question.
pub const ANSWER_PLACEHOLDER: &str = "YOUR_ANSWER";

/// The result of `answer`. The agent has been given the answer.
#[derive(Debug, Serialize, JsonSchema)]
pub struct Answered {
    pub id: ExecutionId,
    /// The ID of the request.
    pub request: String,
    pub answer: AnswerKind,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum AnswerKind {
    Allowed,
    Denied,
    /// A question was answered with a text.
    Answered,
}

impl Suggest {
    /// Each names its request, so that one which is run late cannot approve a later request. None
    /// has a word of the agent's.
    pub fn answers(&self, id: ExecutionId, requests: &[AgentRequest]) -> Vec<NextAction> {
        let mut actions = Vec::new();
        for request in requests {
            let name = &request.id;
            let offer = |label: String, kind| {
                self.offer(&label, Action::Answer { id, request: name.clone(), kind })
            };
            if request.kind == RequestKind::Question {
                let label = format!("Answer {name}, with your text for {ANSWER_PLACEHOLDER}");
                actions.push(offer(label, AnswerKind::Answered));
            } else if request.can_be_allowed() {
                actions.push(offer(format!("Allow {name}, this once"), AnswerKind::Allowed));
            }
            actions.push(offer(format!("Deny {name}"), AnswerKind::Denied));
        }
        actions
    }
}

impl Problem {
    /// The requests that it is about.
    pub fn requests(&self) -> Vec<AgentRequest> {
        let listed = self.details.more.get("requests");
        listed.and_then(|listed| Vec::deserialize(listed).ok()).unwrap_or_default()
    }
}
