//! Reminds a session of the services that it has started, so that it does not start them again.

use agentctl_guard::internal::{Child, ChildrenPrompt, inert_name};

use super::HookSession;

const MAX_LISTED: usize = 5;

/// `None` if no service runs, or there is no room after the paragraphs that come `before`.
pub(super) fn paragraph(
    session: &HookSession,
    services: &[Child],
    before: &[String],
) -> Option<String> {
    if services.is_empty() {
        return None;
    }
    let item = |service: &Child| format!("- {} {}\n", service.id(), inert_name(service.name()));
    let items = Vec::from_iter(services.iter().take(MAX_LISTED).map(item));
    let fits = |text: &str| session.has_room_at_start(before, text);
    let prompt = ChildrenPrompt {
        opening: "These services, which this session started with agentctl, still run:\n".into(),
        agentctl: &[],
        closing: "Do not wait for them or start them again. Cancel those that are no longer needed.\n",
        fits: &fits,
    };
    Some(prompt.longest(&items, services.len()).text).filter(|text| fits(text))
}
