//! OpenAI Chat Completions, spoken by OpenCode and OMP.

use serde_json::{Value, json};

use super::{
    INPUT_TOKENS, Message, OUTPUT_TOKENS, Stop, Wire, call_entry, errors, items, string, text, tool,
};
use crate::http::Response;
use crate::{Conversation, Outage};

pub(super) struct Completions;

impl Wire for Completions {
    fn parse(&self, request: &Value) -> Conversation {
        let mut conversation = Conversation {
            model: string(&request["model"]),
            tools: items(&request["tools"]).map(|it| tool(&it["function"], "parameters")).collect(),
            ..Conversation::default()
        };
        for message in items(&request["messages"]) {
            let (role, content) = (&message["role"], &message["content"]);
            if role == "tool" {
                conversation.push_result(text::joined(content));
            } else {
                conversation.extend(text::entries(role, content));
            }
            for call in items(&message["tool_calls"]) {
                let function = &call["function"];
                conversation.push(call_entry(&function["name"], &function["arguments"]));
            }
        }
        conversation
    }

    fn error(&self, outage: Outage, _: &Value) -> Response {
        errors::chat(outage)
    }

    fn render(&self, message: &Message) -> Response {
        let chunk = |choice: Value| {
            json!({
                "id": format!("chatcmpl_{}", message.serial),
                "object": "chat.completion.chunk",
                "model": message.model,
                "choices": [choice],
            })
        };

        let mut delta = json!({"role": "assistant", "content": message.text});
        if let Some(call) = &message.call {
            delta["tool_calls"] = json!([{
                "index": 0,
                "id": format!("call_{}", message.serial),
                "type": "function",
                "function": {"name": call.name, "arguments": call.arguments.to_string()},
            }]);
        }
        let content = chunk(json!({"index": 0, "delta": delta}));

        let finish_reason = match message.stop {
            Stop::OutputLimit => "length",
            Stop::Filter => "content_filter",
            Stop::Done if message.call.is_some() => "tool_calls",
            Stop::Done => "stop",
        };
        let mut end = chunk(json!({"index": 0, "delta": {}, "finish_reason": finish_reason}));
        end["usage"] = json!({
            "prompt_tokens": INPUT_TOKENS,
            "completion_tokens": OUTPUT_TOKENS,
            "total_tokens": INPUT_TOKENS + OUTPUT_TOKENS,
        });
        Response::events([content.to_string(), end.to_string(), "[DONE]".to_owned()])
    }
}
