//! What `apply` or `discard` has answered. It is read as JSON, and laid out for the pane.

use agentctl_runtime::documents::{Decided, NextAction, Problem, Warning};
use serde::Deserialize;
use serde_json::Value;

use crate::text::{Line, Page, Text, Tone};

#[derive(Deserialize)]
pub(super) struct DecisionReply {
    result: Option<Decided>,
    error: Option<Problem>,
    warnings: Vec<Warning>,
    #[serde(default)]
    next_actions: Vec<NextAction>,
}

impl DecisionReply {
    pub(super) fn parse(json: &[u8]) -> Option<Box<Self>> {
        let mut reply: Box<Self> = serde_json::from_slice(json).ok()?;
        // A refusal has the fields of the result among its details.
        if let Some(error) = &reply.error {
            reply.result = serde_json::from_value(Value::Object(error.details.more.clone())).ok();
            reply.next_actions = error.next_actions.clone();
        }
        Some(reply)
    }

    pub(super) fn is_refusal(&self) -> bool {
        self.error.is_some()
    }

    pub(super) fn needs_reading(&self) -> bool {
        self.is_refusal() || !self.warnings.is_empty()
    }

    /// The prompt of the `continue` that it offers, which has the agent rebase its work.
    pub(super) fn rebase_prompt(&self) -> Option<&str> {
        self.next_actions.iter().find_map(|next| match &next.argv[..] {
            [.., command, _id, prompt] if command == "continue" => Some(prompt.as_str()),
            _ => None,
        })
    }
}

impl Text for DecisionReply {
    fn text(&self, page: &mut Page) {
        self.result.iter().for_each(|result| result.text(page));
        if let Some(error) = &self.error {
            page.hang(Line::new(Tone::Bad, "error: "), Tone::Plain, &error.message);
        }
        for warning in &self.warnings {
            page.hang(Line::new(Tone::Warning, "warning: "), Tone::Plain, &warning.message);
        }
        if !self.next_actions.is_empty() {
            page.heading("Next");
        }
        for next in &self.next_actions {
            page.suggestion(next);
            for condition in &next.preconditions {
                page.hang(
                    Line::new(Tone::Warning, "    first make sure: "),
                    Tone::Plain,
                    condition,
                );
            }
        }
    }
}
