//! The tools with which Claude Code and Codex start a subagent.

use serde_json::{Value, json};

use super::ToolCall;
use crate::{Conversation, Tool};

const CLAUDE_START: &str = "Agent";
const CODEX_START: &str = "spawn_agent";
const CODEX_WAIT: &str = "wait_agent";

/// Longer than any test, because Codex's default of 30 seconds would end a wait early.
const WAIT_MILLISECONDS: u32 = 600_000;

/// A call that starts a subagent, if one of `tools` can.
pub(crate) fn start(tools: &[Tool], prompt: &str, background: bool) -> Option<ToolCall> {
    if let Some(tool) = find(tools, CODEX_START) {
        return Some(ToolCall::new(tool, json!({"message": prompt})));
    }
    let arguments =
        json!({"description": "Scripted task", "prompt": prompt, "run_in_background": background});
    Some(ToolCall::new(find(tools, CLAUDE_START)?, arguments))
}

/// Whether waiting for a subagent takes a call of its own.
pub(crate) fn needs_wait(tools: &[Tool]) -> bool {
    find(tools, CODEX_WAIT).is_some()
}

/// A call that waits for the latest subagent, if there is one and a tool to wait with.
pub(crate) fn wait(conversation: &Conversation) -> Option<ToolCall> {
    let id = conversation
        .tool_results()
        .rev()
        .find_map(|result| serde_json::from_str::<Value>(result).ok()?.get("agent_id").cloned())?;
    let arguments = json!({"targets": [id], "timeout_ms": WAIT_MILLISECONDS});
    Some(ToolCall::new(find(&conversation.tools, CODEX_WAIT)?, arguments))
}

fn find<'a>(tools: &'a [Tool], name: &str) -> Option<&'a Tool> {
    tools.iter().find(|tool| tool.name == name)
}
