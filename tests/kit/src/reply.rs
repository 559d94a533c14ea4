//! What a script can make the model do.

/// The model's next move.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Reply {
    /// Answers with this text, which ends the turn.
    Say(String),
    /// Says this text, and stops as a model does at its output limit.
    Cut(String),
    /// Says this text, and stops as a model does when a content filter intervenes.
    Filtered(String),
    /// Runs a command in the background. The request fails with 400 if the shell tool cannot.
    Background(String),
    /// Calls the CLI's shell tool. If none is offered, the request fails with status 400.
    Shell {
        /// Text to send before the call.
        preamble: Option<String>,
        /// The command line.
        command: String,
    },
    /// Calls a tool of agentctl's MCP server.
    Mcp {
        /// The server's own name for the tool.
        tool: String,
        /// A JSON object.
        arguments: serde_json::Value,
    },
    /// Calls the tool through which Claude Code takes an answer under `--json-schema`.
    Structured(serde_json::Value),
    /// Starts a subagent. Only Claude Code and Codex can; elsewhere the request fails with 400.
    Subagent {
        /// The subagent's first user message.
        prompt: String,
        /// Whether Claude Code's call returns at once. Codex's always does.
        background: bool,
    },
    /// Waits for the subagent that Codex started last. Elsewhere the request fails with 400.
    WaitForSubagent,
    /// Calls the CLI's own tool of this name, with these arguments.
    Tool(String, serde_json::Value),
    /// Fails with this HTTP status. Prefer 400: OpenCode 2 retries 429 and 500 for over a minute.
    Fail(u16),
    /// Fails as the API's real provider does.
    Outage(crate::Outage),
    /// Sends nothing until the server is dropped.
    Hang,
}

impl Reply {
    /// Answers with `text`.
    pub fn say(text: impl Into<String>) -> Self {
        Self::Say(text.into())
    }

    /// Runs `command`.
    pub fn shell(command: impl Into<String>) -> Self {
        Self::Shell { preamble: None, command: command.into() }
    }

    /// Calls the MCP tool `tool`.
    pub fn mcp(tool: &str, arguments: serde_json::Value) -> Self {
        Self::Mcp { tool: tool.into(), arguments }
    }

    /// Says `text` and runs `command` in one reply, so the turn goes on.
    pub fn say_then_shell(text: impl Into<String>, command: impl Into<String>) -> Self {
        Self::Shell { preamble: Some(text.into()), command: command.into() }
    }
}
