//! What an agent asks, for the model that is to answer it.

use agentctl_journal::internal::{AgentRequest, MAX_REQUEST_BYTES};
use agentctl_runtime::documents::{Action, NextAction};

use super::Brief;
use crate::text::requests::{body, title};

/// Each request brings two commands, and the one that waits again must fit beside them.
const MAX_SHOWN: usize = 2;

/// The first requests, as many as any tool carries whole. The others come at the next wait.
fn shown(requests: &[AgentRequest]) -> &[AgentRequest] {
    let mut bytes = 0;
    let fits = |request: &&AgentRequest| {
        bytes += body(request).len();
        bytes <= MAX_REQUEST_BYTES
    };
    let count = requests.iter().take(MAX_SHOWN).take_while(fits).count();
    &requests[..count.max(1).min(requests.len())]
}

/// Drops the commands that would answer a request which the reader has not seen.
pub fn keep_answers_to_shown(actions: &mut Vec<NextAction>, requests: &[AgentRequest]) {
    actions.retain(|next| match &next.action {
        Action::Answer { request, .. } => shown(requests).iter().any(|it| it.id == *request),
        _ => true,
    });
}

impl Brief<'_> {
    pub fn requests(&self, requests: &[AgentRequest]) -> String {
        let shown = shown(requests);
        let mut text = String::new();
        for request in shown {
            text += &self.line(&format!("{}, in the agent's words:", title(request)));
            text += &self.quote(&body(request));
        }
        if let more @ 1.. = requests.len() - shown.len() {
            text += &self.line(&format!("{more} more will be shown once these are answered"));
        }
        text
    }
}
