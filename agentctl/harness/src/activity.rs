//! What an agent is doing, in a form that is short enough to log and to show.

use std::fmt::Display;

use agentctl_journal::internal::{MAX_SUMMARY_BYTES, cut_at_character};

use crate::json::{Field, Text, shapes};
use crate::mentions::without_prompt;

/// A longer message is cut. The answer is kept whole elsewhere.
pub const MAX_MESSAGE_BYTES: usize = 16 << 10;
const CUT_MARK: char = '…';

/// One thing that an agent did. It never holds the prompt or a tool's output.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Activity {
    pub kind: ActivityKind,
    /// Only a message can have several lines. It may hold any character, so escape it to show it.
    pub text: String,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum ActivityKind {
    /// The agent said something.
    Message,
    /// It called a tool.
    Tool,
    /// The CLI repeats a request to its model.
    Retry,
    /// The CLI refused to run a tool.
    Refusal,
    /// It has answered, and its CLI stays for background work.
    Waiting,
    /// A message of `steer` has reached it, or has stopped its turn.
    Steer,
    /// Its check has begun.
    Check,
    /// A command of its own, or its check, has ended with this status.
    Exit,
}

impl ActivityKind {
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Message => "message",
            Self::Tool => "tool",
            Self::Retry => "retry",
            Self::Refusal => "refused",
            Self::Waiting => "waiting",
            Self::Steer => "steer",
            Self::Check => "check",
            Self::Exit => "exit",
        }
    }
}

impl Activity {
    pub(crate) fn message(text: &[u8]) -> Option<Self> {
        let whole = text.trim_ascii();
        let kept = cut_at_character(whole, MAX_MESSAGE_BYTES);
        let mut text = String::from_utf8_lossy(kept).into_owned();
        text.extend((kept.len() < whole.len()).then_some(CUT_MARK));
        (!text.is_empty()).then_some(Self { kind: ActivityKind::Message, text })
    }
}

/// Puts text on one short line.
pub fn summary(text: &str) -> String {
    let mut line = String::new();
    for word in text.split_whitespace() {
        line.extend((!line.is_empty()).then_some(' '));
        line.push_str(&word[..word.ceil_char_boundary(MAX_SUMMARY_BYTES + 1)]);
        if line.len() > MAX_SUMMARY_BYTES {
            line.truncate(line.floor_char_boundary(MAX_SUMMARY_BYTES - CUT_MARK.len_utf8()));
            line.push(CUT_MARK);
            break;
        }
    }
    line
}

shapes! {
    /// The arguments that say what a tool acts on. The CLIs mostly agree on their names.
    pub struct ToolInput<'a> {
        pub command: Text,
        pattern: Text,
        #[serde(alias = "filePath", alias = "notebook_path")]
        file_path: Text,
        #[serde(alias = "dir_path")]
        path: Text,
        url: Text,
        query: Text,
        description: Text,
    }
}

/// Names a call by its tool and what that acts on, such as `Bash: cargo test`.
pub fn tool_call(name: Field<Text>, input: Field<ToolInput>) -> String {
    let ToolInput { command, pattern, file_path, path, url, query, description } =
        input.or_default();
    let others = [pattern, file_path, path, url, query, description];
    let name = name.short().unwrap_or_else(|| "tool".into());
    let command = command.short().map(without_prompt);
    labelled(&name, command.or_else(|| others.into_iter().find_map(Field::short)))
}

/// Says which attempt at a model request comes next, and why.
pub fn retry(attempt: Option<u64>, limit: Option<u64>, cause: Option<String>) -> String {
    match (attempt, limit) {
        (Some(attempt), Some(limit)) => labelled(format_args!("{attempt} of {limit}"), cause),
        (Some(attempt), None) => labelled(attempt, cause),
        (None, _) => summary(&cause.unwrap_or_default()),
    }
}

pub fn labelled(label: impl Display, detail: Option<String>) -> String {
    summary(&detail.map_or_else(|| label.to_string(), |detail| format!("{label}: {detail}")))
}
