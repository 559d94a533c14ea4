//! What an agent is told after somebody has denied its request.
//!
//! The protocol's rejection has no member for a reason, and OpenCode ends its turn at one. A prompt
//! may not be sent into a running turn, so both are made up for by one that follows it.

use std::mem::take;

use crate::literal::{self, Attaches};
use crate::response::Response;

const GO_ON: &str = "Your request for permission was denied. Go on without it.";

#[derive(Debug, Default)]
pub struct Denials {
    has_any: bool,
    reasons: Vec<String>,
}

impl Denials {
    pub fn note(&mut self, response: &Response) {
        self.has_any |= *response != Response::Allow;
        self.reasons.extend(response.reason_as_message());
    }

    /// The prompt to send now that a turn has ended, if one is needed.
    pub fn take_prompt(&mut self, has_answered: bool) -> Option<String> {
        let Self { has_any, reasons } = take(self);
        if reasons.is_empty() {
            return (has_any && !has_answered).then(|| GO_ON.into());
        }
        Some(literal::escape(&reasons.join("\n"), Attaches::Anywhere))
    }
}
