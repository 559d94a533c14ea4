use serde_json::json;

use super::script;
use crate::support::{Sandbox, column};

#[test]
fn the_tool_list_is_small_truthful_and_needs_neither_journal_nor_config() {
    let sandbox = Sandbox::new();
    sandbox.write(".config/agentctl/config.json", "not JSON");
    let mut client = sandbox.mcp("any");
    let tools = client.request("tools/list", json!({}))["result"]["tools"].take();
    let names = [
        "run", "delegate", "continue", "steer", "answer", "await", "children", "inbox", "logs",
        "cancel", "apply", "discard",
    ];
    assert_eq!(column(&tools, "name"), names);
    let bytes = tools.to_string().len() + client.greeting["instructions"].as_str().unwrap().len();
    assert!(bytes <= 7000, "{bytes}");
    assert!(!sandbox.path(".local").exists());

    let named = |hint: &str, value: bool| {
        let hinted = tools.as_array().unwrap().iter().filter(|it| it["annotations"][hint] == value);
        column(&hinted.cloned().collect(), "name")
    };
    assert_eq!(named("readOnlyHint", true), ["children", "inbox", "logs"]);
    assert_eq!(named("destructiveHint", false), ["await"]);
    assert_eq!(named("openWorldHint", false), ["await"]);
}

#[test]
fn each_tool_does_what_its_command_does() {
    let sandbox = Sandbox::new();
    sandbox.claude("echo first", "echo second");
    let mut client = sandbox.mcp("any");
    let mut slow = script("pwd; echo complaint >&2; gate never");
    (slow["name"], slow["cwd"]) = (json!("slow one"), json!("../bin"));
    let slow = client.launch("run", slow);
    crate::support::wait_until("it prints", || {
        client.ok("logs", json!({"id": slow, "stream": "stderr"})).contains("\ncomplaint\n")
    });
    assert!(client.ok("logs", json!({"id": "name:slow one"})).contains("/bin\n"));
    assert!(client.ok("children", json!({})).contains("slow one"));
    assert!(client.ok("await", json!({"timeout": "10ms"})).ends_with("  tool await {}\n"));
    client.ok("cancel", json!({"id": slow}));
    assert!(client.ok("inbox", json!({})).contains("slow one"));
    assert!(client.ok("await", json!({"ids": [slow]})).starts_with("[agentctl] cancelled"));

    let turn =
        client.launch("delegate", json!({"harness": "claude", "prompt": "--one", "model": null}));
    assert!(client.ok("await", json!({})).ends_with("\nfirst\n"));
    client.launch("continue", json!({"id": turn, "prompt": "two"}));
    assert!(client.ok("await", json!({})).ends_with("\nsecond\n"));
    assert_eq!(
        sandbox.turns().iter().map(|turn| &turn.prompt).collect::<Vec<_>>(),
        ["--one", "two"]
    );
    client.settle();
    assert_eq!(sandbox.ok(["inbox"])["total"], 0);
}

#[test]
fn each_bad_message_gets_its_error_and_the_server_goes_on() {
    let sandbox = Sandbox::new();
    let mut client = sandbox.mcp("any");
    let call = |params: &str| {
        format!(r#"{{"jsonrpc":"2.0","id":77,"method":"tools/call","params":{params}}}"#)
    };
    let huge = call(&format!(r#"{{"name":"{}"}}"#, "x".repeat(17 << 20)));
    for (line, code, id) in [
        ("{not json".into(), -32700, None),
        ("[".repeat(100_000), -32700, None),
        ("[]".into(), -32600, None),
        (r#"{"id":77,"method":"ping"}"#.into(), -32600, Some(77)),
        (r#"{"jsonrpc":"2.0","id":{},"method":"ping"}"#.into(), -32600, None),
        (r#"{"jsonrpc":"2.0","id":77,"method":"no/such"}"#.into(), -32601, Some(77)),
        (huge, -32600, Some(77)),
        (call(r#"{"name":"launch"}"#), -32602, Some(77)),
        (call(r#"{"name":"run","arguments":[]}"#), -32602, Some(77)),
        (call("{}"), -32602, Some(77)),
    ] {
        client.send_line(&line);
        let response = client.receive();
        assert_eq!(
            (&response["error"]["code"], &response["id"]),
            (&json!(code), &json!(id)),
            "{line:.80}"
        );
    }
    client.send_line("\r\n{\"jsonrpc\":\"2.0\",\"id\":9,\"result\":{}}");
    client.send_line("\u{feff}{\"jsonrpc\":\"2.0\",\"id\":\"a\",\"method\":\"ping\"}\r");
    assert_eq!(client.receive()["id"], "a");

    for (tool, arguments, cause) in [
        ("run", json!({}), "`argv` is wrong: it is missing"),
        ("run", json!({"argv": []}), "expected a program"),
        ("run", json!({"argv": "ls -l"}), "expected a list of strings"),
        ("run", json!({"argv": ["a\0b"]}), "no NUL"),
        ("run", json!({"argv": ["true"], "detach": true}), "run takes argv,"),
        ("run", json!({"argv": ["true"], "timeout": "soon"}), "expected a duration"),
        ("run", json!({"argv": ["true"], "retries": 101}), "`retries` is wrong: expected 0 to 100"),
        (
            "run",
            json!({"argv": ["true"], "on_parent_exit": "x"}),
            "expected one of abandon, cancel",
        ),
        ("delegate", json!({"harness": "", "prompt": "x"}), "`harness` is wrong: it is empty"),
        ("delegate", json!({"harness": "a", "prompt": "x", "access": "x"}), "`access` is wrong"),
        ("run", json!({"argv": ["no-such-program"]}), "no-such-program"),
        ("delegate", json!({"harness": "claude", "prompt": " "}), "prompt_empty"),
        (
            "delegate",
            json!({"harness": "claude", "prompt": "x".repeat(9 << 20)}),
            "prompt_too_large",
        ),
        ("await", json!({"offset": 5}), "a single ID"),
        ("await", json!({"offset": -5}), "a whole number"),
        ("cancel", json!({"id": "what?"}), "`id` is wrong"),
    ] {
        let refusal = client.refused(tool, arguments);
        assert!(refusal.contains(cause), "{refusal}");
    }
    assert!(!sandbox.path(".local").exists());
}

#[test]
fn a_damaged_journal_fails_each_call_until_it_is_mended() {
    let sandbox = Sandbox::new();
    let mut client = sandbox.mcp("any");
    let (path, journal) = (".local/state/agentctl/journal.redb", sandbox.journal_path());
    sandbox.write(path, "not a journal".repeat(1000));
    for (tool, arguments) in [("inbox", json!({})), ("await", json!({})), ("run", script("true"))] {
        assert!(client.refused(tool, arguments).contains("journal"));
    }
    std::fs::remove_file(journal).unwrap();
    client.launch("run", script("echo mended"));
    assert!(client.ok("await", json!({})).contains("\nmended\n"));

    // An idle server is in the way of no maintenance.
    client.settle();
    sandbox.ok(["data", "compact"]);
    client.launch("run", script("echo compacted"));
    assert!(client.ok("await", json!({})).contains("\ncompacted\n"));
}

#[test]
fn calls_past_the_limit_are_refused_and_the_rest_go_on() {
    let sandbox = Sandbox::new();
    let mut client = sandbox.mcp("any");
    let id = client.launch("run", script("gate go"));
    let waits: Vec<_> = (0..129).map(|_| client.begin("await", json!({"ids": [id]}))).collect();
    let refusal = client.receive();
    assert_eq!((&refusal["id"], &refusal["error"]["code"]), (&json!(waits[128]), &json!(-32600)));
    waits[1..].iter().for_each(|&wait| client.cancel(wait));
    // Messages are read in order, so this answer shows that every cancellation has arrived.
    client.request("ping", json!({}));
    sandbox.open("go");
    assert!(client.result(waits[0], false).contains("completed"));
}
