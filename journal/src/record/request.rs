//! What an agent has asked, and waits to have answered.

use serde::{Deserialize, Serialize};

use super::Access;
use crate::value::keywords;

/// How many requests of one agent may wait at once. Further ones are refused.
pub const MAX_REQUESTS: usize = 16;
/// The limit for a request's summary and options together. Every agent's shell tool carries this
/// much, so whoever is to allow a command sees all of it.
pub const MAX_REQUEST_BYTES: usize = 6_000;

/// A request for permission, or a question, for whose answer an agent waits.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
pub struct AgentRequest {
    /// Such as `r1`. No other request of the same execution ever has it.
    pub id: String,
    pub kind: RequestKind,
    /// The agent's own text, escaped to one line. A permission has the whole command or path.
    pub summary: String,
    /// For a permission, `allow` and `deny`, or only `deny` if it cannot be shown whole. For a
    /// question, the answers that the agent proposes.
    pub options: Vec<String>,
    /// The access that an agent needs in order to allow it. Absent if nobody can allow it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub access: Option<Access>,
}

keywords! {
    RequestKind {
        Permission = "permission",
        Question = "question",
    }
}

impl AgentRequest {
    pub fn can_be_allowed(&self) -> bool {
        self.kind == RequestKind::Permission && self.access.is_some()
    }

    pub fn fits_in_record(&self) -> bool {
        let texts = self.options.iter().chain([&self.summary]);
        self.id.len() <= 16 && texts.map(|text| text.len() + 1).sum::<usize>() <= MAX_REQUEST_BYTES
    }

    /// What is kept of it if it never gets an answer. A command is left out, because it may hold a
    /// prompt.
    pub fn reminder(&self) -> String {
        match self.kind {
            RequestKind::Permission => "a request for permission".into(),
            RequestKind::Question => self.summary.clone(),
        }
    }
}

/// Says that `requests` wait, with no word of the agent's, so that it is safe in a prompt.
pub(crate) fn attention_for(requests: &[AgentRequest]) -> Option<String> {
    Some(match requests {
        [] => return None,
        [AgentRequest { kind: RequestKind::Permission, .. }] => "it asks for permission".into(),
        [AgentRequest { kind: RequestKind::Question, .. }] => "it asks a question".into(),
        several => format!("it waits for {} answers", several.len()),
    })
}
