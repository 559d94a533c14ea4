//! Spells a suggested action as a call of the MCP tool that does it.

use agentctl_journal::internal::Stream;
use agentctl_runtime::documents::{ANSWER_PLACEHOLDER, Action, AnswerKind, Awaited};
use serde_json::{Map, json};

/// `None` if no tool does that.
pub(super) fn spell(action: &Action) -> Option<String> {
    let (tool, arguments) = match action {
        Action::Collect(id) | Action::StopAndCollect(id) | Action::AnswerAgain(id) => {
            ("await", json!({"ids": [id]}))
        }
        Action::Await(_, flags) if flags.ignore_attention => return None,
        Action::Await(Awaited::Named(ids), flags) => (
            "await",
            json!({"ids": ids, "ready": flags.only_ready, "fail_fast": flags.fail_fast, "until": flags.until}),
        ),
        // A caller's children include whatever its collected children have left open.
        Action::Await(Awaited::Children { .. } | Awaited::OwnChildren, flags) => {
            ("await", json!({"ready": flags.only_ready, "fail_fast": flags.fail_fast}))
        }
        Action::AnswerPage { id, offset, .. } => ("await", json!({"ids": [id], "offset": offset})),
        Action::WholeAnswer { id, was_retried: true } => ("await", json!({"ids": [id]})),
        Action::WholeAnswer { id, was_retried: false } => ("logs", json!({"id": id})),
        Action::Log { id, stream: Stream::Stdout, offset, .. } => {
            ("logs", json!({"id": id, "offset": offset}))
        }
        Action::Log { id, stream, offset, .. } => {
            ("logs", json!({"id": id, "stream": stream, "offset": offset}))
        }
        Action::Cancel { id, recursive, abandon: false } => {
            ("cancel", json!({"id": id, "recursive": recursive}))
        }
        Action::Apply { id, force } => ("apply", json!({"ids": [id], "force": force})),
        Action::Discard(id) => ("discard", json!({"ids": [id]})),
        Action::Answer { id, request, kind } => {
            let mut arguments = json!({"id": id, "request": request});
            match kind {
                AnswerKind::Allowed => arguments["allow"] = true.into(),
                AnswerKind::Denied => arguments["deny"] = true.into(),
                AnswerKind::Answered => arguments["text"] = ANSWER_PLACEHOLDER.into(),
            }
            ("answer", arguments)
        }
        Action::Inbox => ("inbox", json!({})),
        Action::Await(Awaited::Labelled { .. } | Awaited::Ended { .. }, _)
        | Action::Cancel { abandon: true, .. }
        | Action::Resume { .. }
        | Action::ShellOnly(..)
        | Action::Verbatim => return None,
    };
    // Arguments that have their default would only cost the model tokens.
    let mut arguments: Map<_, _> = arguments.as_object()?.clone();
    arguments.retain(|_, value| !value.is_null() && *value != false);
    Some(format!("tool {tool} {}", json!(arguments)))
}
