//! What the server does with Codex's policy. The real Codex enforces it in `tests/real/mcp.rs`.

use serde_json::{Value, json};

use super::script;
use crate::support::{McpClient, Sandbox};

/// Connects as a Codex with this permission profile, whose `sandbox` command only takes notes.
pub fn codex(sandbox: &Sandbox, profile: Value) -> McpClient {
    let launcher =
        sandbox.script("launcher", r#"printf %s "$3" > "$HOME/policy"; shift 4; cd /; exec "$@""#);
    let mut client = sandbox.mcp("codex-mcp-client");
    let cwd = format!("file://{}", sandbox.path("%70roject").display());
    client.meta = json!({
        "threadId": "main",
        "sessionId": "main",
        "codex/sandbox-state": {"permissionProfile": profile, "sandboxCwd": cwd, "codexLinuxSandboxExe": "/gone"},
        "codex/sandbox-launcher": {"codexExecutable": launcher},
    });
    client
}

pub fn profile(sandbox: &Sandbox, access: &str) -> Value {
    let entry =
        json!({"path": {"type": "path", "path": sandbox.path("project")}, "access": access});
    json!({"type": "managed", "file_system": {"entries": [entry]}})
}

#[test]
fn a_command_runs_under_the_callers_own_policy_wherever_it_asks_to_start() {
    let sandbox = Sandbox::new();
    let mut client = codex(&sandbox, profile(&sandbox, "write"));
    let receipt = client.ok("run", json!({"argv": ["pwd"], "cwd": "../bin"}));
    assert!(receipt.contains("started \"pwd\""), "{receipt}");
    assert!(
        client.ok("await", json!({})).ends_with(&format!("\n{}\n", sandbox.path("bin").display()))
    );
    let mut sent = client.meta["codex/sandbox-state"].clone();
    sent["codexLinuxSandboxExe"] = Value::Null;
    assert_eq!(sandbox.read("policy").parse::<Value>().unwrap(), sent);
}

#[test]
fn a_call_from_codex_without_its_policy_starts_and_stops_nothing() {
    let sandbox = Sandbox::new();
    sandbox.claude("echo one", "echo two");
    let id = sandbox.launch("gate never");
    for (name, missing) in [
        ("codex-mcp-client", "codex/sandbox-state"),
        ("codex-mcp-client", "codex/sandbox-launcher"),
        ("renamed", "codex/sandbox-state"),
    ] {
        let (mut meta, mut client) =
            (codex(&sandbox, profile(&sandbox, "write")).meta, sandbox.mcp(name));
        meta.as_object_mut().unwrap().remove(missing);
        if name == "renamed" {
            meta["x-codex-turn-metadata"] = json!({});
        }
        client.meta = meta;
        let calls = [
            ("run", script("true")),
            ("delegate", json!({"harness": "claude", "prompt": "Go."})),
            ("continue", json!({"id": id, "prompt": "Go."})),
            ("cancel", json!({"id": id})),
        ];
        for (tool, arguments) in calls {
            assert!(client.refused(tool, arguments).contains("sandbox_policy_missing"));
        }
    }
    assert_eq!(sandbox.ok(["recent"])["count"], 1);
}

#[test]
fn an_agent_gets_no_more_access_than_its_sandboxed_caller() {
    let sandbox = Sandbox::new();
    sandbox.claude("echo one", "echo two");
    let task = |more: Value| {
        let mut arguments = json!({"harness": "claude", "prompt": "Go."});
        arguments.as_object_mut().unwrap().extend(more.as_object().unwrap().clone());
        arguments
    };
    let earlier = |flags: &[&str]| {
        sandbox.run([&["delegate", "--harness", "claude", "Go."], flags].concat()).id()
    };
    for (entry, own, wider) in [("write", "coding", "full"), ("read", "read_only", "coding")] {
        let mut client = codex(&sandbox, profile(&sandbox, entry));
        let launched = client.launch("delegate", task(json!({})));
        let continued = client.launch("continue", json!({"id": earlier(&[]), "prompt": "More."}));
        for id in [&launched, &continued] {
            assert_eq!(sandbox.wait_for_end(id)["access"], own);
        }
        for (tool, arguments) in [
            ("delegate", task(json!({"access": wider}))),
            ("delegate", task(json!({"access": "coding", "cwd": ".."}))),
            ("continue", json!({"id": launched, "prompt": "More.", "access": wider})),
            ("continue", json!({"id": earlier(&["--access", wider]), "prompt": "More."})),
            (
                "continue",
                json!({"id": earlier(&["--access", "coding", "--cwd", ".."]), "prompt": "More."}),
            ),
        ] {
            assert!(client.refused(tool, arguments).contains("access_exceeds_caller"));
        }
    }
}

#[test]
fn a_sandboxed_caller_cancels_only_its_own_work() {
    let sandbox = Sandbox::new();
    let mut client = codex(&sandbox, profile(&sandbox, "write"));
    let (own, anothers) =
        (client.launch("run", script("gate never")), sandbox.launch("gate never"));
    assert!(client.refused("cancel", json!({"id": anothers})).contains("another caller launched"));
    for id in [sandbox.launch_under(&own, "gate never"), own] {
        client.ok("cancel", json!({"id": id}));
        assert_eq!(sandbox.ok(["status", &id])["state"], "cancelled");
    }
}

#[test]
fn an_agent_may_not_write_where_the_policy_closes_a_part_of_the_project() {
    let sandbox = Sandbox::new();
    sandbox.claude("echo one", "echo two");
    sandbox.write("project/.git/hooks/README", "");
    let mut profile = profile(&sandbox, "write");
    let closed =
        json!({"path": {"type": "path", "path": sandbox.path("project/.git")}, "access": "read"});
    profile["file_system"]["entries"].as_array_mut().unwrap().push(closed);
    let task = json!({"harness": "claude", "prompt": "Go.", "cwd": ".git/hooks"});
    assert!(codex(&sandbox, profile).refused("delegate", task).contains("access_exceeds_caller"));
}

#[test]
fn another_codex_gets_its_callers_network_setting_and_no_further_directories() {
    let sandbox = Sandbox::new();
    sandbox.script("codex", r#"printf '%s\n' "$@" > "$HOME/flags""#);
    let task = json!({"harness": "codex", "prompt": "Go."});
    sandbox.wait_for_end(&codex(&sandbox, profile(&sandbox, "write")).launch("delegate", task));
    let flags = sandbox.read("flags");
    assert!(
        flags.contains("network_access=false") && flags.contains("writable_roots=[]"),
        "{flags}"
    );
}

#[test]
fn the_tools_do_not_give_a_read_only_agent_back_the_shell_that_its_cli_took_away() {
    let sandbox = Sandbox::new();
    sandbox.claude("gate end", "");
    let anothers = sandbox.launch("gate never");
    let parent = ["delegate", "--detach", "--harness", "claude", "--access", "read_only", "Go."];
    let server = sandbox.agentctl(["mcp"]).env("AGENTCTL_EXECUTION_ID", sandbox.run(parent).id());
    let mut client = McpClient::connect(server, "any");
    for (tool, arguments) in [
        ("run", script("true")),
        ("delegate", json!({"harness": "claude", "prompt": "Go."})),
        ("cancel", json!({"id": anothers})),
    ] {
        assert!(client.refused(tool, arguments).contains("access_exceeds_caller"));
    }
    let task = json!({"harness": "claude", "prompt": "Go.", "access": "read_only"});
    let own = client.launch("delegate", task);
    client.ok("cancel", json!({"id": own}));
}
