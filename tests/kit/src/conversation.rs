//! A model request, in terms that do not depend on the API that carried it.

use serde_json::Value;

use crate::wire::shell;

/// Everything that one request tells the model.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Conversation {
    /// The model that was asked for.
    pub model: String,
    /// The instructions that precede the first entry.
    pub system: String,
    /// The history, oldest first.
    pub entries: Vec<Entry>,
    /// The tools on offer.
    pub tools: Vec<Tool>,
}

/// One piece of the history.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Entry {
    /// A prompt, a stop hook's reminder or a wake-up message, inside the CLI's framing.
    User(String),
    /// Text from the model.
    Assistant(String),
    /// A command that the model asked for.
    ShellCall(String),
    /// A command's output, inside whatever framing the CLI gives it.
    ShellResult(String),
    /// The name of a tool other than the shell that the model called.
    ToolCall(String),
    /// What such a tool returned.
    ToolResult(String),
    /// Background that the CLI slipped in, such as a start hook's context. CLIs put these
    /// anywhere, so the helpers that ask how the conversation ends look past them.
    Context(String),
}

/// A tool that the model may call.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Tool {
    /// The name to call it by.
    pub name: String,
    /// The group that it belongs to, which a call must name too. Only Codex groups its tools.
    pub namespace: Option<String>,
    /// The JSON Schema of its arguments.
    pub parameters: Value,
}

impl Entry {
    /// The text, command or output.
    pub fn text(&self) -> &str {
        match self {
            Self::User(text)
            | Self::Assistant(text)
            | Self::ShellCall(text)
            | Self::ShellResult(text)
            | Self::ToolCall(text)
            | Self::ToolResult(text)
            | Self::Context(text) => text,
        }
    }

    fn is_call(&self) -> bool {
        matches!(self, Self::ShellCall(_) | Self::ToolCall(_))
    }
}

impl Conversation {
    /// The user's messages, oldest first.
    pub fn user_texts(&self) -> impl DoubleEndedIterator<Item = &str> {
        self.entries.iter().filter(|entry| matches!(entry, Entry::User(_))).map(Entry::text)
    }

    /// The commands' outputs, oldest first.
    pub fn shell_outputs(&self) -> impl DoubleEndedIterator<Item = &str> {
        self.entries.iter().filter(|entry| matches!(entry, Entry::ShellResult(_))).map(Entry::text)
    }

    /// What every tool returned, the shell included, oldest first.
    pub fn tool_results(&self) -> impl DoubleEndedIterator<Item = &str> {
        let is_result =
            |entry: &&Entry| matches!(entry, Entry::ShellResult(_) | Entry::ToolResult(_));
        self.entries.iter().filter(is_result).map(Entry::text)
    }

    /// The system text, and then the background that the CLI slipped in later, oldest first.
    pub fn system_texts(&self) -> impl DoubleEndedIterator<Item = &str> {
        let context = self.entries.iter().filter(|entry| matches!(entry, Entry::Context(_)));
        [self.system.as_str()].into_iter().chain(context.map(Entry::text))
    }

    /// The latest user message; empty if there is none.
    pub fn last_user_text(&self) -> &str {
        self.user_texts().next_back().unwrap_or_default()
    }

    /// The latest command's output; empty if none has run.
    pub fn last_shell_output(&self) -> &str {
        self.shell_outputs().next_back().unwrap_or_default()
    }

    /// Whether the model is being asked what to do after a command.
    pub fn ends_with_shell_result(&self) -> bool {
        let last = self.entries.iter().rfind(|entry| !matches!(entry, Entry::Context(_)));
        matches!(last, Some(Entry::ShellResult(_)))
    }

    /// Whether `text` occurs in any entry or in the system text.
    pub fn contains(&self, text: &str) -> bool {
        self.system.contains(text) || self.entries.iter().any(|entry| entry.text().contains(text))
    }

    /// The entries after the latest user message.
    pub fn since_last_user(&self) -> &[Entry] {
        self.entries.rsplit(|entry| matches!(entry, Entry::User(_))).next().unwrap_or_default()
    }

    /// How many replies the model has given since the latest user message: 0 on a new prompt,
    /// 1 after the first command, and so on.
    pub fn steps_since_last_user(&self) -> usize {
        count_replies(self.since_last_user())
    }

    /// Whether the CLI lets the model run commands.
    pub fn offers_shell(&self) -> bool {
        self.tools.iter().any(shell::is_shell)
    }

    pub(crate) fn extend(&mut self, entries: impl IntoIterator<Item = Entry>) {
        entries.into_iter().for_each(|entry| self.push(entry));
    }

    /// Appends the result of the latest call. The scripted model makes one call at a time.
    pub(crate) fn push_result(&mut self, text: String) {
        self.push(match self.entries.iter().rfind(|entry| entry.is_call()) {
            Some(Entry::ToolCall(_)) => Entry::ToolResult(text),
            _ => Entry::ShellResult(text),
        });
    }

    /// Appends an entry. Context that precedes all other entries joins the system text.
    pub(crate) fn push(&mut self, entry: Entry) {
        match entry {
            Entry::User(text) | Entry::Assistant(text) | Entry::Context(text)
                if text.is_empty() => {}
            Entry::Context(text) if self.entries.is_empty() => {
                if !self.system.is_empty() {
                    self.system.push('\n');
                }
                self.system.push_str(&text);
            }
            entry => self.entries.push(entry),
        }
    }
}

/// Counts the model's replies. Text and the call right after it are one reply.
pub(crate) fn count_replies(entries: &[Entry]) -> usize {
    entries
        .chunk_by(|a, b| matches!(a, Entry::Assistant(_)) && b.is_call())
        .filter(|chunk| matches!(chunk[0], Entry::Assistant(_)) || chunk[0].is_call())
        .count()
}
