//! The model APIs. Each turns a request into a [`Conversation`] and a [`Message`] into a response.

mod anthropic;
mod chat;
mod errors;
mod gemini;
pub(crate) mod mcp;
mod responses;
pub(crate) mod shell;
pub(crate) mod subagent;
mod text;

use serde_json::Value;

use crate::http::Response;
use crate::{Conversation, Entry, Outage, Tool};

/// The usage reported for every reply.
const INPUT_TOKENS: u32 = 100;
const OUTPUT_TOKENS: u32 = 10;

pub(crate) trait Wire {
    fn parse(&self, request: &Value) -> Conversation;
    fn render(&self, message: &Message) -> Response;
    fn error(&self, outage: Outage, request: &Value) -> Response;
}

/// A reply to send: text, a tool call, or text and then a call.
pub(crate) struct Message {
    /// Tells this message and its call from the others in the session.
    pub serial: usize,
    pub model: String,
    pub text: Option<String>,
    pub call: Option<ToolCall>,
    pub stop: Stop,
}

/// Why the model stopped.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Stop {
    Done,
    OutputLimit,
    Filter,
}

pub(crate) struct ToolCall {
    pub name: String,
    pub namespace: Option<String>,
    pub arguments: Value,
}

impl ToolCall {
    fn new(tool: &Tool, arguments: Value) -> Self {
        Self { name: tool.name.clone(), namespace: tool.namespace.clone(), arguments }
    }
}

pub(crate) fn for_path(path: &str) -> Option<Box<dyn Wire>> {
    match path {
        "/v1/messages" => Some(Box::new(anthropic::Messages)),
        "/v1/responses" => Some(Box::new(responses::Responses)),
        "/v1/chat/completions" => Some(Box::new(chat::Completions)),
        _ => Some(Box::new(gemini::GenerateContent::for_path(path)?)),
    }
}

pub(crate) fn structured_output(tools: &[Tool], answer: Value) -> Option<ToolCall> {
    tools.iter().find(|tool| tool.name == "StructuredOutput").map(|it| ToolCall::new(it, answer))
}

/// The elements of an array; nothing for any other value.
fn items(value: &Value) -> impl Iterator<Item = &Value> {
    value.as_array().into_iter().flatten()
}

/// The contents of a string; empty for any other value.
fn string(value: &Value) -> String {
    value.as_str().unwrap_or_default().to_owned()
}

fn tool(declaration: &Value, schema_key: &str) -> Tool {
    Tool {
        name: string(&declaration["name"]),
        namespace: None,
        parameters: declaration[schema_key].clone(),
    }
}

/// Reads back a call from the history.
fn call_entry(name: &Value, arguments: &Value) -> Entry {
    match string(name) {
        name if shell::NAMES.contains(&name.as_str()) => shell::entry(arguments),
        name => Entry::ToolCall(name),
    }
}
