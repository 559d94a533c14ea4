//! The parameters that choose lines, end a wait early, or stop several executions.

use serde_json::json;

use super::script;
use crate::support::{Sandbox, offered_call, quoted};

#[test]
fn they_do_what_their_flags_do() {
    let sandbox = Sandbox::new();
    let mut client = sandbox.mcp("any");
    let server = client.launch("run", script("seq 30; echo listening >&2; gate never"));
    let early = client.ok("await", json!({"ids": [server], "until": "never", "timeout": "0"}));
    assert_eq!(offered_call(&early).unwrap().1, json!({"ids": [server], "until": "never"}));
    let ready = client.ok("await", json!({"ids": [server], "until": "^listen"}));
    assert_eq!(quoted(&ready), "listening\n");
    client.ok("await", json!({"ids": [server], "until": "^30$"}));
    let lines = client.ok("logs", json!({"id": server, "grep": "0$", "tail": 2}));
    assert_eq!(quoted(&lines), "20\n30\n");
    assert!(lines.contains("add `stream: stderr`"), "{lines}");

    let [second, third, _] =
        ["gate never", "gate never", "exit 1"].map(|it| client.launch("run", script(it)));
    let failure = client.ok("await", json!({"fail_fast": true}));
    assert!(failure.contains("3 not ended"), "{failure}");
    assert!(client.ok("cancel", json!({"ids": [second, third]})).contains("Stopped 2"));
    client.refused("cancel", json!({}));
    assert!(client.ok("cancel", json!({"children": true})).contains("Stopped 1"));
}

#[test]
fn an_error_names_parameters_and_no_flags() {
    let sandbox = Sandbox::new();
    sandbox.claude("echo one", "echo two");
    let mut client = sandbox.mcp("any");
    let task = json!({"harness": "claude", "prompt": "Go.", "access": "read_only", "verify": "true", "repairs": 1});
    let refusal = client.refused("delegate", task);
    assert!(refusal.contains("Leave out `repairs`") && !refusal.contains("--"), "{refusal}");

    let id = client.launch("run", script("true"));
    client.ok("await", json!({}));
    let empty = client.ok("logs", json!({"id": id, "stream": "activity"}));
    assert!(empty.contains("only an agent has one: leave out `stream: activity`"), "{empty}");
    let refusal = client.refused("logs", json!({"id": id, "stream": "diff"}));
    assert!(refusal.contains("changes are followed only") && !refusal.contains("--"), "{refusal}");
}
