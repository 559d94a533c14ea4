//! Shows what an agent asks. A request for permission is shown whole, or not at all.

use agentctl_journal::internal::{AgentRequest, RequestKind};

use super::Page;

/// A listing shows a request that is no longer than this.
const MAX_LISTED_BYTES: usize = 300;

pub fn title(request: &AgentRequest) -> String {
    match request.kind {
        RequestKind::Permission => format!("Request {}, for permission", request.id),
        RequestKind::Question => format!("Request {}, a question", request.id),
    }
}

/// The agent's own words: one line, and then one for each answer that it proposes.
pub fn body(request: &AgentRequest) -> String {
    let mut body = request.summary.clone();
    if request.kind == RequestKind::Question {
        for (place, option) in request.options.iter().enumerate() {
            body += &format!("\n{}. {option}", place + 1);
        }
    }
    body
}

pub fn show(page: &mut Page, requests: &[AgentRequest]) {
    for request in requests {
        page.heading(&title(request));
        page.quote(&body(request));
    }
}

/// The lines under a row of a listing.
pub(super) fn notes(requests: &[AgentRequest]) -> impl Iterator<Item = String> {
    requests.iter().map(|AgentRequest { id, summary, .. }| match summary.len() {
        ..=MAX_LISTED_BYTES => format!("{id}: {summary}"),
        _ => format!("{id} is too long for this list, and `status` shows it"),
    })
}
