//! Google's `generateContent`, spoken by Gemini CLI.

use serde_json::{Value, json};

use super::{
    INPUT_TOKENS, Message, OUTPUT_TOKENS, Stop, Wire, call_entry, errors, items, string, text, tool,
};
use crate::http::Response;
use crate::{Conversation, Outage};

pub(super) struct GenerateContent {
    model: String,
    streaming: bool,
}

impl GenerateContent {
    pub fn for_path(path: &str) -> Option<Self> {
        let (model, method) = path.strip_prefix("/v1beta/models/")?.rsplit_once(':')?;
        let streaming = match method {
            "streamGenerateContent" => true,
            "generateContent" => false,
            _ => return None,
        };
        Some(Self { model: model.to_owned(), streaming })
    }
}

impl Wire for GenerateContent {
    fn parse(&self, request: &Value) -> Conversation {
        let declarations =
            items(&request["tools"]).flat_map(|it| items(&it["functionDeclarations"]));
        let mut conversation = Conversation {
            model: self.model.clone(),
            system: text::joined(&request["systemInstruction"]["parts"]),
            tools: declarations.map(|it| tool(it, "parametersJsonSchema")).collect(),
            entries: Vec::new(),
        };
        for content in items(&request["contents"]) {
            for part in items(&content["parts"]) {
                if let Some(call) = part.get("functionCall") {
                    conversation.push(call_entry(&call["name"], &call["args"]));
                } else if let Some(result) = part.get("functionResponse") {
                    let response = &result["response"];
                    let output = response.get("output").unwrap_or(&response["error"]);
                    conversation.push_result(string(output));
                } else {
                    conversation.extend(text::entries(&content["role"], &part["text"]));
                }
            }
        }
        conversation
    }

    fn error(&self, outage: Outage, _: &Value) -> Response {
        errors::google(outage)
    }

    fn render(&self, message: &Message) -> Response {
        let text = message.text.iter().map(|text| json!({"text": text}));
        let call = (message.call.iter())
            .map(|call| json!({"functionCall": {"name": call.name, "args": call.arguments}}));
        let parts: Vec<_> = text.chain(call).collect();
        let reason = match message.stop {
            Stop::OutputLimit => "MAX_TOKENS",
            Stop::Filter => "SAFETY",
            Stop::Done => "STOP",
        };
        let document = json!({
            "candidates": [{"content": {"role": "model", "parts": parts}, "finishReason": reason}],
            "usageMetadata": {
                "promptTokenCount": INPUT_TOKENS,
                "candidatesTokenCount": OUTPUT_TOKENS,
                "totalTokenCount": INPUT_TOKENS + OUTPUT_TOKENS,
            },
        });
        if self.streaming {
            Response::events([document.to_string()])
        } else {
            Response::json(&document)
        }
    }
}
