//! Tells a session that starts about work which no session is going to collect.

use agentctl_guard::internal::{Child, ChildrenPrompt};
use agentctl_runtime::Call;
use agentctl_runtime::sessions::{Beginning, Session};

use super::{HookSession, cause};

/// This work may have nothing to do with the new session, so the list is very short.
const MAX_LISTED: usize = 5;

/// Names what ended sessions left open in this directory, if there is any. What the model cannot
/// be told, because a check failed or there is no room after the paragraphs that come `before`, goes
/// to `warn` for the person.
pub(super) fn paragraph(
    call: &Call,
    session: &HookSession,
    (place, beginning): (&Session, Beginning),
    before: &[String],
    mut warn: impl FnMut(String),
) -> Option<String> {
    let unchecked = |error| {
        let cause = cause(call, error);
        warn(format!("agentctl could not check an earlier session of this directory: {cause}"));
    };
    let mut left = place.left_by_others(call, beginning, unchecked);
    left.retain(|child| !child.is_running_service());
    if left.is_empty() {
        return None;
    }
    let listed: Vec<_> = left.iter().take(MAX_LISTED).map(Child::summary).collect();
    let fits = |text: &str| session.has_room_at_start(before, text);
    let by_tool = match session.may_need_tools(call) {
        true => "In a sandbox, pass its ID to agentctl's MCP tool await instead.\n",
        false => "",
    };
    let prompt = ChildrenPrompt {
        opening:
            "Earlier sessions in this directory started work with agentctl, and ended without \
                  collecting it:\n\n"
                .into(),
        agentctl: &session.agentctl_as_itself(call),
        closing: &format!(
            "\nTell the user. If an item bears on their request, its command collects it.\n{by_tool}"
        ),
        fits: &fits,
    };
    let text = prompt.write(&listed, left.len()).text;
    if !fits(&text) {
        warn(format!(
            "Earlier sessions in this directory left work uncollected ({}): see `agentctl inbox`",
            left.len()
        ));
        return None;
    }
    Some(text)
}
