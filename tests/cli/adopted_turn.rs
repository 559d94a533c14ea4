//! The automatic turn of an agent that has left work running its own way.

use std::time::Duration;

use agentctl_journal::internal::Timestamp;
use serde_json::{Value, json};

use crate::adopting::with_jobs;
use crate::support::{McpClient, Sandbox, column};

const DELEGATE: [&str; 4] = ["delegate", "--harness", "claude", "the task"];
const RUN_THE_OFFER: &str = r#"grep '^  ' "$TURN/prompt" | sh; true"#;

fn time(document: &Value, field: &str) -> Timestamp {
    serde_json::from_value(document[field].clone()).unwrap()
}

#[test]
fn adopted_work_holds_a_turn_for_ten_minutes_unless_the_config_says_otherwise() {
    for (hold, minutes) in [(None, 10), (Some("1h"), 60)] {
        let sandbox = with_jobs(Sandbox::new());
        hold.into_iter().for_each(|hold| sandbox.hold_for(hold));
        sandbox.claude("job watcher 0 > log 2>&1 & started watcher; echo later", RUN_THE_OFFER);

        let parent = sandbox.run([&DELEGATE[..], &["--detach"]].concat()).id();

        let ended = sandbox.wait_for_end(&parent);
        let turn = sandbox.ok(["status", ended["superseded_by"].as_str().unwrap()]);
        let held_for = time(&turn, "held_until").since(time(&turn, "created_at"));
        assert_eq!(held_for, Duration::from_mins(minutes));
    }
}

#[test]
fn the_model_is_not_made_to_wait_for_work_that_outlasted_the_hold() {
    let sandbox = with_jobs(Sandbox::new());
    sandbox.hold_for("1s");
    sandbox.claude("job watcher 0 > log 2>&1 & started watcher; echo later", RUN_THE_OFFER);

    let ran = sandbox.run([&DELEGATE[..], &["--strict"]].concat());

    ran.error(10, "uncollected_children");
    let turn = sandbox.turns().pop().unwrap();
    assert!(turn.prompt.contains("job watcher 0\" is still running"), "{}", turn.prompt);
    let offer = turn.prompt.lines().find_map(|line| line.strip_prefix("  ")).unwrap();
    assert_eq!(turn.args.last(), Some(&format!("Bash({offer})")));
}

#[test]
fn the_server_of_a_turn_with_no_shell_has_no_tool_but_await() {
    let sandbox = Sandbox::new();
    let server = sandbox.agentctl(["mcp", "--collect-only"]);
    let mut client = McpClient::connect(server, "claude-code");

    let listed = client.request("tools/list", json!({}));
    let refused =
        client.request("tools/call", json!({"name": "run", "arguments": {"argv": ["true"]}}));

    assert_eq!(column(&listed["result"]["tools"], "name"), ["await"]);
    assert_eq!(refused["error"]["code"], -32602, "{refused}");
}
