use serde_json::json;

use super::sandbox::{codex, profile};
use crate::steering::states;
use crate::support::Sandbox;

#[test]
fn the_tool_steers_no_agent_that_reaches_beyond_its_callers_sandbox() {
    let sandbox = Sandbox::new();
    sandbox.claude("gate end; echo Done.", "echo Heard.");
    let mut writer = codex(&sandbox, profile(&sandbox, "write"));
    let child = writer.launch("delegate", json!({"harness": "claude", "prompt": "Go."}));
    let stranger = sandbox.run(["delegate", "--harness", "claude", "--detach", "Go."]).id();
    let message = |id: &str| json!({"id": id, "text": "Go left."});

    // The same session, in a later turn that may only read.
    let mut reader = codex(&sandbox, profile(&sandbox, "read"));
    assert!(reader.refused("steer", message(&child)).contains("more than its own read_only"));
    assert!(writer.refused("steer", message(&stranger)).contains("only to its own descendants"));
    writer.refused("steer", json!({"id": child, "text": " "}));
    writer.ok("steer", message(&child));
    sandbox.open("end");

    assert_eq!(states(&sandbox.ok(["await", &child])), ["delivered"]);
    assert_eq!(sandbox.ok(["await", &stranger])["messages"], json!(null));
}

#[test]
fn a_caller_whose_sandbox_can_hold_no_agent_steers_none() {
    let sandbox = Sandbox::new();
    sandbox.claude("gate never", "");
    let mut client = sandbox.mcp("gemini-cli-mcp-client");
    let child = client.launch("delegate", json!({"harness": "claude", "prompt": "Go."}));
    let message = json!({"id": child, "text": "Go left."});
    client.ok("steer", message.clone());

    sandbox.write(".gemini/settings.json", r#"{"security": {"toolSandboxing": true}}"#);

    assert!(client.refused("steer", message).contains("an agent that runs outside it"));
}
