//! A check that is asked for through a tool has its caller's limits.

use serde_json::json;

use super::sandbox::{codex, profile};
use crate::support::{McpClient, Sandbox};

#[test]
fn the_tools_take_a_check_and_repairs_and_lead_to_the_checks_output() {
    let sandbox = Sandbox::new();
    sandbox.claude("echo one", "echo two");
    let mut client = sandbox.mcp("any");
    let check = "echo product=$((6 * 7)); false";
    let task = json!({"harness": "claude", "prompt": "Go.", "verify": check, "repairs": 1});
    let id = client.launch("delegate", task);
    assert_eq!(sandbox.wait_for_end(&id)["verification"]["rounds"], 2);
    assert!(client.ok("logs", json!({"id": id, "stream": "verify"})).contains("product=42"));

    let both = json!({"id": id, "prompt": "More.", "verify": "true", "no_verify": true});
    assert!(client.refused("continue", both).contains("verify_conflict"));
    let next = client.launch("continue", json!({"id": id, "prompt": "More.", "no_verify": true}));
    assert_eq!(sandbox.wait_for_end(&next)["state"], "completed");
}

#[test]
fn a_check_runs_in_the_sandbox_of_whoever_gave_it_or_continued_its_turn() {
    let sandbox = Sandbox::new();
    sandbox.claude("echo one", "echo two");
    let mut client = codex(&sandbox, profile(&sandbox, "write"));
    let was_confined = |id: &str| {
        assert_eq!(sandbox.wait_for_end(id)["verification"]["passed"], true);
        std::fs::remove_file(sandbox.path("policy")).is_ok()
    };
    let check = r#"test "$(pwd)" = "$HOME/project""#;
    let own =
        client.launch("delegate", json!({"harness": "claude", "prompt": "Go.", "verify": check}));
    assert!(was_confined(&own));
    let inherited = sandbox.run(["continue", &own, "More."]).id();
    assert!(was_confined(&inherited));
    let users = sandbox.run(["continue", &inherited, "More.", "--verify", check]).id();
    assert!(!was_confined(&users));
    assert!(was_confined(&client.launch("continue", json!({"id": users, "prompt": "More."}))));
}

#[test]
fn a_check_does_not_give_a_read_only_agent_a_shell() {
    let sandbox = Sandbox::new();
    let read_only = ["delegate", "--harness", "claude", "--access", "read_only", "Go."];
    sandbox.claude("echo one", "echo two");
    let checked = sandbox.run([&read_only[..], &["--verify", "true"]].concat()).id();
    sandbox.claude("gate end", "echo two");
    let parent = sandbox.run([&read_only[..], &["--detach"]].concat()).id();
    let server = sandbox.agentctl(["mcp"]).env("AGENTCTL_EXECUTION_ID", parent);
    let mut client = McpClient::connect(server, "any");
    let task = json!({"harness": "claude", "prompt": "Go.", "access": "read_only", "verify": "id"});
    for (tool, arguments) in
        [("delegate", task), ("continue", json!({"id": checked, "prompt": "Go."}))]
    {
        assert!(client.refused(tool, arguments).contains("access_exceeds_caller"));
    }
}
