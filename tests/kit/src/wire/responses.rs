//! OpenAI Responses, spoken by Codex.

use serde_json::{Value, json};

use super::{
    INPUT_TOKENS, Message, OUTPUT_TOKENS, Stop, Wire, call_entry, errors, items, string, text, tool,
};
use crate::http::Response;
use crate::{Conversation, Outage, Tool};

pub(super) struct Responses;

impl Wire for Responses {
    fn parse(&self, request: &Value) -> Conversation {
        let mut conversation = Conversation {
            model: string(&request["model"]),
            system: string(&request["instructions"]),
            tools: items(&request["tools"]).flat_map(tools).collect(),
            entries: Vec::new(),
        };
        for item in items(&request["input"]) {
            match item["type"].as_str() {
                // This is how Codex's default model is given its tools.
                Some("additional_tools") => {
                    conversation.tools.extend(items(&item["tools"]).flat_map(tools));
                }
                Some("function_call") => {
                    conversation.push(call_entry(&item["name"], &item["arguments"]))
                }
                Some("function_call_output") => {
                    conversation.push_result(text::joined(&item["output"]))
                }
                _ => conversation.extend(text::entries(&item["role"], &item["content"])),
            }
        }
        conversation
    }

    fn error(&self, outage: Outage, _: &Value) -> Response {
        errors::responses(outage)
    }

    fn render(&self, message: &Message) -> Response {
        let serial = message.serial;
        let text = message.text.iter().map(|text| {
            json!({
                "type": "message",
                "id": format!("msg_{serial}"),
                "role": "assistant",
                "content": [{"type": "output_text", "text": text}],
            })
        });
        let call = message.call.iter().map(|call| {
            json!({
                "type": "function_call",
                "namespace": call.namespace,
                "call_id": format!("call_{serial}"),
                "name": call.name,
                "arguments": call.arguments.to_string(),
            })
        });
        let id = format!("resp_{serial}");
        let usage = json!({
            "input_tokens": INPUT_TOKENS,
            "output_tokens": OUTPUT_TOKENS,
            "total_tokens": INPUT_TOKENS + OUTPUT_TOKENS,
        });

        let mut events = vec![json!({"type": "response.created", "response": {"id": id}})];
        for item in text.chain(call) {
            events.push(json!({"type": "response.output_item.done", "item": item}));
        }
        let incomplete = |reason: &str| {
            let response =
                json!({"id": id, "usage": usage, "incomplete_details": {"reason": reason}});
            json!({"type": "response.incomplete", "response": response})
        };
        events.push(match message.stop {
            Stop::OutputLimit => incomplete("max_output_tokens"),
            Stop::Filter => incomplete("content_filter"),
            Stop::Done => {
                json!({"type": "response.completed", "response": {"id": id, "usage": usage}})
            }
        });
        Response::typed_events(events)
    }
}

/// The tools in one declaration, which is a tool or a namespace of them.
fn tools(declaration: &Value) -> Vec<Tool> {
    if declaration["type"] != "namespace" {
        return vec![tool(declaration, "parameters")];
    }
    let namespace = Some(string(&declaration["name"]));
    items(&declaration["tools"])
        .map(|member| Tool { namespace: namespace.clone(), ..tool(member, "parameters") })
        .collect()
}
