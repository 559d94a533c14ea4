//! The tools with which each CLI starts a subagent, and with which a subagent answers.

use serde_json::{Value, json};

use super::ToolCall;
use crate::{Conversation, Tool};

const CLAUDE_START: &str = "Agent";
const CODEX_START: &str = "spawn_agent";
const CODEX_WAIT: &str = "wait_agent";
const GEMINI_START: &str = "invoke_agent";
const GEMINI_ANSWER: &str = "complete_task";
const OPENCODE_2_START: &str = "subagent";
/// OpenCode 1's and OMP's, which differ in their arguments.
const TASK: &str = "task";
const OMP_ANSWER: &str = "yield";
const DESCRIPTION: &str = "Scripted task";

/// Longer than any test, because Codex's default of 30 seconds would end a wait early.
const WAIT_MILLISECONDS: u32 = 600_000;

/// A call that starts a subagent, if one of `tools` can.
pub(crate) fn start(tools: &[Tool], prompt: &str, background: bool) -> Option<ToolCall> {
    tools.iter().find_map(|tool| {
        let arguments = match tool.name.as_str() {
            CLAUDE_START => json!({"description": DESCRIPTION, "prompt": prompt, "run_in_background": background}),
            CODEX_START => json!({"message": prompt}),
            GEMINI_START => json!({"agent_name": "generalist", "prompt": prompt}),
            OPENCODE_2_START => json!({"agent": "general", "description": DESCRIPTION, "prompt": prompt, "background": background}),
            TASK if tool.parameters["properties"].get("tasks").is_some() => json!({"i": DESCRIPTION, "context": DESCRIPTION, "tasks": [{"task": prompt}]}),
            TASK => json!({"subagent_type": "general", "description": DESCRIPTION, "prompt": prompt}),
            _ => return None,
        };
        Some(ToolCall::new(tool, arguments))
    })
}

/// A call that gives `text` as the answer, for a subagent that has to end its turn with a tool.
pub(crate) fn answer(tools: &[Tool], text: &str) -> Option<ToolCall> {
    tools.iter().find_map(|tool| match tool.name.as_str() {
        GEMINI_ANSWER => Some(ToolCall::new(tool, json!({"result": {"response": text}}))),
        OMP_ANSWER => Some(ToolCall::new(tool, json!({"data": {"answer": text}}))),
        _ => None,
    })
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
