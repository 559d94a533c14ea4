//! Answers the app server's requests. Nobody is there to approve anything, so all are refused.

use serde_json::{Value, json};

use crate::json::{Any, Field, Text, shapes};
use crate::json_rpc;
use crate::transcript::Transcript;

shapes! {
    #[serde(rename_all = "camelCase")]
    struct Elicitation<'a> {
        server_name: Text,
        #[serde(rename = "_meta")]
        meta: Meta<'a>,
    }

    struct Meta<'a> {
        codex_approval_kind: &'a str,
    }
}

/// Records what is refused, and returns the line to send. The turn goes on after each answer.
pub fn refuse(id: Value, method: &str, params: Field<Any>, transcript: &mut Transcript) -> Vec<u8> {
    let result = match method {
        "item/commandExecution/requestApproval" => {
            transcript.refused(Some("shell".into()));
            json!({"decision": "decline"})
        }
        "item/fileChange/requestApproval" => {
            transcript.refused(Some("edit".into()));
            json!({"decision": "decline"})
        }
        "item/permissions/requestApproval" => {
            transcript.refused(Some("request_permissions".into()));
            json!({"permissions": {}, "scope": "turn"})
        }
        "mcpServer/elicitation/request" => {
            // Any other elicitation is a question from a tool that is already running.
            let request: Elicitation = params.cast().or_default();
            if request.meta.or_default().codex_approval_kind.is("mcp_tool_call") {
                transcript.refused(request.server_name.short().map(|it| format!("mcp__{it}")));
            }
            json!({"action": "cancel"})
        }
        _ => return json_rpc::method_not_found(id),
    };
    json_rpc::response(id, result)
}
