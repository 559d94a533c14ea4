//! The tools `apply` and `discard`.

use serde_json::json;

use super::sandbox::{codex, profile};
use crate::support::{McpClient, Sandbox, offered_call};

/// Has an agent add the file `name` in a worktree, and collects it.
fn change(sandbox: &Sandbox, client: &mut McpClient, name: &str, verify: &str) -> String {
    sandbox.claude(&format!("echo new > {name}; echo done"), "exit 1");
    let task = json!({"harness": "claude", "prompt": "Go.", "access": "coding", "worktree": true, "verify": verify});
    let id = client.launch("delegate", task);
    client.ok("await", json!({"ids": [id]}));
    id
}

#[test]
fn changes_are_applied_or_discarded_and_a_refusal_offers_tools() {
    let sandbox = Sandbox::new();
    sandbox.repository();
    let mut client = sandbox.mcp("any");
    let good = change(&sandbox, &mut client, "good", "true");
    let bad = change(&sandbox, &mut client, "bad", "false");

    assert!(client.ok("apply", json!({"ids": [good], "plan": true})).contains("Would apply"));
    assert_eq!(sandbox.read("project/good"), "");
    client.ok("apply", json!({"ids": [good]}));
    assert_eq!(sandbox.read("project/good"), "new\n");

    let refusal = client.refused("apply", json!({"ids": [bad]}));
    assert!(!refusal.contains("--force"), "{refusal}");
    let forced = ("apply".into(), json!({"ids": [bad], "force": true}));
    assert_eq!(offered_call(&refusal), Some(forced));
    client.ok("discard", json!({"ids": [bad]}));
    assert_eq!(sandbox.ok(["inbox"])["changes"], json!([]));
    assert_eq!(sandbox.read("project/bad"), "");
}

#[test]
fn a_caller_in_a_sandbox_decides_only_on_its_own_work_and_writes_only_where_it_may() {
    let sandbox = Sandbox::new();
    sandbox.repository();
    let others = sandbox.run(["run", "--worktree", "--", "touch", "others"]).id();
    let mut client = codex(&sandbox, profile(&sandbox, "write"));
    let own = change(&sandbox, &mut client, "own", "");
    for tool in ["apply", "discard"] {
        let refusal = client.refused(tool, json!({"ids": [others]}));
        assert!(refusal.contains("which another caller launched"), "{refusal}");
    }

    let refusal =
        codex(&sandbox, profile(&sandbox, "read")).refused("apply", json!({"ids": [own]}));
    assert!(refusal.contains("does not allow changes to the checkout"), "{refusal}");
    assert_eq!(sandbox.shell("git status --porcelain"), "");
    client.ok("apply", json!({"ids": [own]}));
    assert_eq!(sandbox.shell("git status --porcelain"), "?? own\n");
}

#[test]
fn a_hook_gives_apply_the_shells_variables_for_its_check() {
    let sandbox = Sandbox::new();
    sandbox.repository();
    sandbox.claude("echo new > added; echo done", "exit 1");
    let task = ["delegate", "--harness=claude", "--worktree", "--verify=test -n \"$MINE\"", "Go."];
    let id = sandbox.agentctl(task).env("MINE", "set").run().id();
    sandbox.shell("echo later > other && git add . && git commit -qm Later");

    let call = json!({"session_id": "s", "hook_event_name": "PreToolUse", "cwd": sandbox.path("project"),
        "tool_name": "mcp__agentctl__apply", "tool_input": {"ids": [id]}});
    let hook = sandbox.agentctl(["hook", "mcp-call", "--provider", "claude"]).env("MINE", "set");
    let answer: serde_json::Value = hook.stdin(call.to_string()).run().text().parse().unwrap();
    let arguments = answer["hookSpecificOutput"]["updatedInput"].clone();
    let reply = sandbox.mcp("claude-code").ok("apply", arguments);
    assert!(reply.contains("passed on the merged files"), "{reply}");
}
