//! Anthropic Messages, spoken by Claude Code.

use serde_json::{Value, json};

use super::{
    INPUT_TOKENS, Message, OUTPUT_TOKENS, Stop, Wire, call_entry, errors, items, string, text, tool,
};
use crate::http::Response;
use crate::{Conversation, Outage};

pub(super) struct Messages;

impl Wire for Messages {
    fn parse(&self, request: &Value) -> Conversation {
        let mut conversation = Conversation {
            model: string(&request["model"]),
            system: text::joined(&request["system"]),
            tools: items(&request["tools"]).map(|it| tool(it, "input_schema")).collect(),
            entries: Vec::new(),
        };
        for message in items(&request["messages"]) {
            // The API puts results before a message's text, and calls follow it.
            let blocks_of = |kind| items(&message["content"]).filter(move |it| it["type"] == kind);
            for result in blocks_of("tool_result") {
                conversation.push_result(text::joined(&result["content"]));
            }
            conversation.extend(text::entries(&message["role"], &message["content"]));
            for call in blocks_of("tool_use") {
                conversation.push(call_entry(&call["name"], &call["input"]));
            }
        }
        conversation
    }

    fn error(&self, outage: Outage, request: &Value) -> Response {
        errors::anthropic(outage, request["stream"] == true)
    }

    fn render(&self, message: &Message) -> Response {
        let mut events = vec![json!({"type": "message_start", "message": {
            "id": format!("msg_{}", message.serial),
            "type": "message",
            "role": "assistant",
            "model": message.model,
            "content": [],
            "stop_reason": null,
            "usage": {"input_tokens": INPUT_TOKENS, "output_tokens": 1},
        }})];
        for (index, (block, delta)) in blocks(message).enumerate() {
            events.extend([
                json!({"type": "content_block_start", "index": index, "content_block": block}),
                json!({"type": "content_block_delta", "index": index, "delta": delta}),
                json!({"type": "content_block_stop", "index": index}),
            ]);
        }
        let stop_reason = match message.stop {
            Stop::OutputLimit => "max_tokens",
            Stop::Filter => "refusal",
            Stop::Done if message.call.is_some() => "tool_use",
            Stop::Done => "end_turn",
        };
        events.push(json!({
            "type": "message_delta",
            "delta": {"stop_reason": stop_reason},
            "usage": {"output_tokens": OUTPUT_TOKENS},
        }));
        events.push(json!({"type": "message_stop"}));
        Response::typed_events(events)
    }
}

/// Each content block as it opens, empty, with the one delta that fills it.
fn blocks(message: &Message) -> impl Iterator<Item = (Value, Value)> {
    let text = message.text.iter().map(|text| {
        (json!({"type": "text", "text": ""}), json!({"type": "text_delta", "text": text}))
    });
    let call = message.call.iter().map(|call| {
        let id = format!("toolu_{}", message.serial);
        (
            json!({"type": "tool_use", "id": id, "name": call.name, "input": {}}),
            json!({"type": "input_json_delta", "partial_json": call.arguments.to_string()}),
        )
    });
    text.chain(call)
}
