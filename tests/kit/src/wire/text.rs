//! The text in messages, and who is really speaking in it.

use serde_json::Value;

use super::items;
use crate::Entry;

/// The tags around background that CLIs send in the user's name.
const CONTEXT_TAGS: [(&str, &str); 4] = [
    ("<system-reminder>", "</system-reminder>"), // Claude Code, OMP
    ("<environment_context>", "</environment_context>"), // Codex
    ("<session_context>", "</session_context>"), // Gemini
    ("<hook_context>", "</hook_context>"),       // Gemini
];

/// Claude Code wraps a stop hook's words and a wake-up message like background, under one of these
/// headings. The other CLIs send them as the user's, and a script should not have to know that.
const PROMPT_HEADINGS: [&str; 3] =
    ["\nStop hook feedback:", "\nStop hook additional context:", "\n<task-notification>\n"];

/// All the text in `content`, which may be one string or a list of parts.
pub(super) fn joined(content: &Value) -> String {
    parts(content).collect::<Vec<_>>().join("\n")
}

/// The entries for the text in one message.
pub(super) fn entries(role: &Value, content: &Value) -> Vec<Entry> {
    let entries_of_part = |text: &str| match role.as_str() {
        _ if is_wrapped_prompt(text) => vec![Entry::User(text.into())],
        Some("assistant" | "model") => vec![Entry::Assistant(text.into())],
        Some("user") => user_entries(text),
        _ => vec![Entry::Context(text.into())],
    };
    parts(content).flat_map(entries_of_part).collect()
}

fn parts(content: &Value) -> impl Iterator<Item = &str> {
    content.as_str().into_iter().chain(items(content).filter_map(|part| part["text"].as_str()))
}

fn is_wrapped_prompt(text: &str) -> bool {
    text.starts_with("<system-reminder>") && PROMPT_HEADINGS.iter().any(|it| text.contains(it))
}

/// Separates a prompt from the background that was put in front of it.
fn user_entries(mut text: &str) -> Vec<Entry> {
    let mut entries = Vec::new();
    while let Some((context, rest)) = split_context(text) {
        entries.push(Entry::Context(context.into()));
        text = rest.trim_start();
    }
    entries.push(Entry::User(text.into()));
    entries
}

fn split_context(text: &str) -> Option<(&str, &str)> {
    CONTEXT_TAGS.iter().find_map(|(open, close)| text.strip_prefix(open)?.split_once(close))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn background_is_split_from_the_prompt() {
        assert_eq!(
            entries(&json!("user"), &json!("<hook_context>news</hook_context>\n\nhello")),
            [Entry::Context("news".into()), Entry::User("hello".into())]
        );
    }

    #[test]
    fn a_stop_hook_speaks_as_the_user() {
        let block =
            "<system-reminder>\nFrom a hook.\nStop hook feedback:\nwait\n</system-reminder>";
        assert_eq!(entries(&json!("user"), &json!(block)), [Entry::User(block.into())]);
    }
}
