//! The JSON that Claude Code, Codex and Gemini share, and that agentctl's own plugins imitate.

use std::collections::HashMap;
use std::fmt::Display;
use std::io::{self, IsTerminal};
use std::ops::Not;
use std::path::PathBuf;

use agentctl_harness::{AgentCli, InputKey};
use agentctl_journal::internal::{Name, NativeSessionId};
use agentctl_runtime::call::input;
use agentctl_runtime::documents::{Problem, json_line};
use agentctl_runtime::sessions::Beginning;
use agentctl_runtime::{Call, Result};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;
use serde_json::{Map, Value};

const MAX_PAYLOAD_BYTES: u64 = 8 << 20;

/// What a CLI tells its hook.
#[derive(Debug, Deserialize)]
pub struct Payload {
    pub session_id: NativeSessionId,
    /// Whether a stop hook has already kept this turn going.
    #[serde(default)]
    pub stop_hook_active: bool,
    hook_event_name: Option<String>,
    /// Why the session starts.
    source: Option<String>,
    pub(super) cwd: Option<PathBuf>,
    pub(super) transcript_path: Option<PathBuf>,
    /// It is read apart, since text that is not valid Unicode must not spoil the rest.
    #[serde(skip)]
    pub(super) prompt: String,
    /// The subagent that caused the event.
    pub(super) agent_id: Option<String>,
    /// Before a tool call, the tool.
    pub tool_name: Option<String>,
    /// Before a tool call, its arguments.
    pub(super) tool_input: Option<Map<String, Value>>,
    /// At a stop, the subagents and commands that still run.
    pub(super) background_tasks: Option<Vec<BackgroundTask>>,
}

#[derive(Debug, Deserialize)]
pub(super) struct BackgroundTask {
    pub id: Option<String>,
    pub status: Option<String>,
}

#[derive(Default, Deserialize)]
struct Prompt {
    prompt: String,
}

impl Payload {
    pub(super) fn is_start(&self) -> bool {
        self.source.is_some()
    }

    /// `None` if the person has not turned to the session just now, as after compaction.
    pub(super) fn beginning(&self) -> Option<Beginning> {
        // Gemini runs the start hook with each prompt, and gives no source.
        match self.source.as_deref().or(self.hook_event_name.as_deref())? {
            "startup" | "resume" | "BeforeAgent" => Some(Beginning::Opened),
            "clear" => Some(Beginning::Cleared),
            "fork" => Some(Beginning::Forked),
            _ => None,
        }
    }

    /// Whether the event is about another tool than those that `is_ours` accepts. The matcher in the
    /// settings should keep such events away, but not every program obeys it.
    pub(super) fn is_for_another_tool(&self, is_ours: impl FnOnce(&str) -> bool) -> bool {
        self.tool_name.as_deref().is_some_and(|tool| !is_ours(tool))
    }

    /// `None` if it is not from `provider`, but from another program that runs that CLI's hooks.
    pub fn read(call: &Call, provider: &Name) -> Result<Option<Self>, Problem> {
        let refuse = |problem: &dyn Display| {
            let message = format!(
                "the hook's input is unusable: {problem}. An agent CLI passes it a JSON object \
                 with a session_id"
            );
            Problem::usage("hook_input_invalid", message)
        };
        if io::stdin().is_terminal() {
            return Err(refuse(&"it is a terminal"));
        }
        let bytes = input::read_limited(io::stdin(), MAX_PAYLOAD_BYTES).map_err(|e| refuse(&e))?;
        if AgentCli::named(provider.as_str()).is_some_and(|cli| is_foreign(call, cli, &bytes)) {
            return Ok(None);
        }
        // serde's own message could quote the input, and so a session's id.
        let payload = serde_json::from_slice(&bytes).map_err(|error| {
            let what =
                if error.is_data() { "a field is missing or wrong" } else { "it is not JSON" };
            refuse(&format_args!("{what} at line {}, column {}", error.line(), error.column()))
        })?;
        let Prompt { prompt } = serde_json::from_slice(&bytes).unwrap_or_default();
        Ok(Some(Self { prompt, ..payload }))
    }
}

/// Whether a hook's input comes from a program other than the CLI whose settings hold the hook.
fn is_foreign(call: &Call, cli: &AgentCli, input: &[u8]) -> bool {
    let signs = cli.integration.as_ref().map_or(&[][..], |it| it.foreign_members);
    if signs.is_empty() {
        return false;
    }
    let members: HashMap<String, &RawValue> = serde_json::from_slice(input).unwrap_or_default();
    let Some(session) = members.get("session_id") else { return !members.is_empty() };
    // The CLI's own variable outweighs any sign, in case the CLI comes to send such a member too.
    let own_session = cli.session_variable.and_then(|name| call.environment.variable(name));
    let is_own = own_session.is_some() && own_session == serde_json::from_str(session.get()).ok();
    !is_own && signs.iter().any(|&sign| members.contains_key(sign))
}

/// What a hook prints, if it has anything to say.
#[serde_with::skip_serializing_none]
#[derive(Debug, Default, PartialEq, Eq, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(rename = "HookAnswer")]
pub struct Answer {
    decision: Option<Decision>,
    /// With a block, the model's next message.
    reason: Option<String>,
    hook_specific_output: Option<EventOutput>,
    /// A warning for the person.
    pub system_message: Option<String>,
    /// Tells agentctl's plugin to name the session in the environment of shell commands.
    #[serde(skip_serializing_if = "Not::not")]
    pub export_session: bool,
    /// Tells agentctl's plugin that the context names children, and so goes out of date.
    #[serde(skip_serializing_if = "Not::not")]
    pub names_children: bool,
    /// Tells agentctl's plugin to run the start hook at the next prompt, in place of a reminder now.
    #[serde(skip_serializing_if = "Not::not")]
    start_again: bool,
    /// Tells agentctl's plugin to wake the session with this message.
    wake: Option<String>,
}

#[derive(Debug, PartialEq, Eq, Serialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
enum Decision {
    Block,
}

#[derive(Debug, PartialEq, Eq, Serialize, JsonSchema)]
#[serde(untagged)]
enum EventOutput {
    Context(AddedContext),
    Input(UpdatedInput),
    ToolInput(ToolInput),
}

/// Background for the model.
#[derive(Debug, PartialEq, Eq, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
struct AddedContext {
    hook_event_name: String,
    additional_context: String,
}

/// New arguments for a tool call. They come with no decision, so the CLI's permission rules apply.
#[derive(Debug, PartialEq, Eq, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
struct UpdatedInput {
    hook_event_name: &'static str,
    updated_input: Map<String, Value>,
}

/// The same, as Gemini spells it.
#[derive(Debug, PartialEq, Eq, Serialize, JsonSchema)]
struct ToolInput {
    #[serde(rename = "hookEventName")]
    hook_event_name: &'static str,
    tool_input: Map<String, Value>,
}

impl Answer {
    pub(super) fn block(reason: String) -> Self {
        Self { decision: Some(Decision::Block), reason: Some(reason), ..Self::default() }
    }

    pub(super) fn remind_at_next_prompt() -> Self {
        Self { start_again: true, ..Self::default() }
    }

    pub(super) fn wake(message: String) -> Self {
        Self { wake: Some(message), ..Self::default() }
    }

    pub(super) fn warning(message: String) -> Self {
        Self { system_message: Some(message), ..Self::default() }
    }

    /// Adds a warning to an answer that has none.
    pub fn with_warning(answer: Option<Self>, warning: Option<String>) -> Option<Self> {
        let Some(warning) = warning else { return answer };
        let mut answer = answer.unwrap_or_default();
        answer.system_message.get_or_insert(warning);
        Some(answer)
    }

    pub(super) fn add_context(&mut self, to: &Payload, additional_context: String) {
        let hook_event_name = to.hook_event_name.as_deref().unwrap_or("SessionStart").into();
        self.hook_specific_output =
            Some(EventOutput::Context(AddedContext { hook_event_name, additional_context }));
    }

    pub(super) fn rewrite(
        hook_event_name: &'static str,
        key: InputKey,
        input: Map<String, Value>,
    ) -> Self {
        let output = match key {
            InputKey::UpdatedInput => {
                EventOutput::Input(UpdatedInput { hook_event_name, updated_input: input })
            }
            InputKey::ToolInput => {
                EventOutput::ToolInput(ToolInput { hook_event_name, tool_input: input })
            }
        };
        Self { hook_specific_output: Some(output), ..Self::default() }
    }

    pub fn line(&self) -> Vec<u8> {
        json_line(self)
    }
}
