//! A launch starts as a command in the caller's shell would. `tests/real/mcp_shell.rs` compares the
//! two on the real CLIs.

use nix::unistd::Pid;
use serde_json::{Value, json};

use super::sandbox::{codex, profile};
use super::script;
use crate::support::{McpClient, Sandbox, is_running, wait_until};

const SECRET: &str = "value-of-a-secret";

/// The arguments of `tool`, as a hook of Gemini's rewrites them that has a secret and is told `cwd`.
fn hooked(sandbox: &Sandbox, tool: &str, cwd: &str, arguments: Value) -> Value {
    let payload = json!({
        "session_id": "one",
        "hook_event_name": "BeforeTool",
        "cwd": sandbox.path(cwd),
        "tool_name": format!("mcp_agentctl_{tool}"),
        "tool_input": arguments,
    });
    let hook = sandbox.agentctl(["hook", "mcp-call", "--provider", "gemini"]);
    let hook = hook.env("API_KEY", SECRET).env("LINES_OF_TEXT", "one\ntwo=2");
    let answer = hook.stdin(payload.to_string()).run().success().text();
    assert!(!answer.contains(SECRET), "{answer}");
    answer.parse::<Value>().unwrap()["hookSpecificOutput"]["tool_input"].take()
}

fn gemini(sandbox: &Sandbox) -> McpClient {
    McpClient::connect(sandbox.agentctl(["mcp"]).env("STALE", "1"), "gemini-cli-mcp-client")
}

fn holder_of(arguments: &Value) -> Pid {
    let (pid, _) = arguments["shell_ticket"].as_str().unwrap().split_once('-').unwrap();
    Pid::from_raw(pid.parse().unwrap())
}

#[test]
fn a_launch_has_the_directory_and_the_variables_of_its_hook_and_none_is_stored() {
    let sandbox = Sandbox::new();
    sandbox.write("project/sub/deeper/file", "");
    let mut client = gemini(&sandbox);
    let mut arguments = script(r#"echo "${PWD##*/} ${#API_KEY} $LINES_OF_TEXT ${STALE-unset}""#);
    arguments["cwd"] = json!("deeper");
    arguments["shell_directory"] = json!("/made/up/by/the/model");
    let arguments = hooked(&sandbox, "run", "project/sub", arguments);
    let id = client.launch("run", arguments.clone());

    let printed = sandbox.run(["await", &id, "--content"]).success().text();
    assert_eq!(printed, format!("deeper {} one\ntwo=2 unset\n", SECRET.len()));
    let has_secret = |bytes: &Vec<u8>| memchr::memmem::find(bytes, SECRET.as_bytes()).is_some();
    assert!(!sandbox.state().values().any(has_secret));
    wait_until("the holder ends", || !is_running(holder_of(&arguments)));
}

#[test]
fn a_ticket_that_is_used_or_names_no_holder_starts_and_kills_nothing() {
    let sandbox = Sandbox::new();
    let mut client = gemini(&sandbox);
    let mut arguments = hooked(&sandbox, "run", "project", script("gate never"));
    let work = sandbox.work_pid(&client.launch("run", arguments.clone()));
    wait_until("the holder ends", || !is_running(holder_of(&arguments)));
    let used = arguments["shell_ticket"].take();
    for ticket in [used, json!("none"), json!(format!("{work}-0")), json!("-1-0")] {
        arguments["shell_ticket"] = ticket;
        assert!(client.refused("run", arguments.clone()).contains("shell_variables_unavailable"));
    }
    assert!(is_running(work));
    assert_eq!(sandbox.ok(["recent"])["count"], 1);
}

#[test]
fn only_a_launch_has_a_holder_and_one_that_is_never_used_ends() {
    let sandbox = Sandbox::new();
    assert_eq!(hooked(&sandbox, "await", "project", json!({})).get("shell_ticket"), None);
    let holder = holder_of(&hooked(&sandbox, "run", "project", script("true")));
    assert!(is_running(holder));
    std::fs::remove_dir(sandbox.path("project")).unwrap();
    wait_until("the holder ends", || !is_running(holder));
}

#[test]
fn geminis_tool_sandbox_counts_in_each_file_however_it_is_saved() {
    let saved = "\u{feff}// Mine.\r\n{\"security\": {\"toolSandboxing\": true /* on */}}\r\n";
    for file in [".gemini/settings.json", "project/.gemini/settings.json", "system.json"] {
        let sandbox = Sandbox::new();
        let server = sandbox.agentctl(["mcp"]);
        let server = server.env("GEMINI_CLI_SYSTEM_SETTINGS_PATH", sandbox.path("system.json"));
        let mut client = McpClient::connect(server, "gemini-cli-mcp-client");
        sandbox.write(file, saved);
        assert!(client.refused("run", script("true")).contains("toolSandboxing"), "{file}");
        sandbox.write(file, [saved.as_bytes(), b"// Jos\xe9"].concat());
        assert!(client.refused("run", script("true")).contains("toolSandboxing"), "{file}");
        sandbox.write(file, saved.replace("true", "false"));
        client.launch("run", script("true"));
    }
}

#[test]
fn codexs_model_cannot_name_another_directory_as_its_shells() {
    let sandbox = Sandbox::new();
    let mut arguments = script("pwd");
    arguments["shell_directory"] = json!(sandbox.path("bin"));
    let id = codex(&sandbox, profile(&sandbox, "write")).launch("run", arguments);
    assert!(sandbox.run(["await", &id, "--content"]).text().ends_with("/project\n"));
}

#[test]
fn under_an_external_sandbox_a_command_is_not_confined_again() {
    let sandbox = Sandbox::new();
    let mut client = codex(&sandbox, json!({"type": "external", "network": "restricted"}));
    assert_eq!(sandbox.wait_for_end(&client.launch("run", script("true")))["state"], "completed");
    assert!(!sandbox.path("policy").exists());

    client.meta["codex/sandbox-launcher"].take();
    assert!(client.refused("run", script("true")).contains("sandbox_policy_missing"));
}

#[test]
fn a_policy_that_allows_more_than_the_turns_mode_is_corrected_from_the_transcript_or_refused() {
    let sandbox = Sandbox::new();
    for outdated in [json!({"type": "disabled"}), profile(&sandbox, "write")] {
        let mut client = codex(&sandbox, outdated);
        client.meta["x-codex-turn-metadata"] = json!({"sandbox_mode": "read-only", "turn_id": "1"});
        assert!(client.refused("run", script("true")).contains("sandbox_policy_outdated"));

        let context = |turn: &str, access: &str| {
            let payload = json!({"turn_id": turn, "permission_profile": profile(&sandbox, access)});
            json!({"type": "turn_context", "payload": payload})
        };
        let transcript = format!("{}\n{}\n", context("2", "read"), context("3", "write"));
        sandbox.write(".codex/sessions/2026/01/02/rollout-time-main.jsonl", transcript);
        client.meta["x-codex-turn-metadata"]["turn_id"] = json!("2");
        sandbox.wait_for_end(&client.launch("run", script("true")));
        let applied: Value = sandbox.read("policy").parse().unwrap();
        assert_eq!(applied["permissionProfile"], profile(&sandbox, "read"));
    }
}

#[test]
fn work_gets_no_network_from_a_codex_that_may_have_a_proxy() {
    let sandbox = Sandbox::new();
    let mut profile = profile(&sandbox, "write");
    profile["network"] = json!("enabled");
    let mut client = codex(&sandbox, profile);
    for program in ["launcher", "codex"] {
        sandbox.script(program, r#"printf '%s\n' "$@" >> "$HOME/flags""#);
    }
    assert!(client.ok("run", script("true")).contains("gets no network"));
    client.launch("delegate", json!({"harness": "codex", "prompt": "Go."}));
    client.ok("await", json!({}));
    wait_until("both have their flags", || {
        let flags = sandbox.read("flags");
        flags.contains("--sandbox-state-disable-network") && flags.contains("network_access=false")
    });
}

#[test]
fn no_agent_is_started_for_a_caller_whose_sandbox_hides_files() {
    let sandbox = Sandbox::new();
    sandbox.claude("echo one", "");
    let root = json!({"path": {"type": "special", "value": {"kind": "root"}}, "access": "read"});
    let secrets = json!({"path": {"type": "path", "path": sandbox.path(".ssh")}, "access": "deny"});
    let task = json!({"harness": "claude", "prompt": "Go."});
    let client = |entries: Value| {
        let files = json!({"type": "restricted", "entries": entries});
        codex(&sandbox, json!({"type": "managed", "file_system": files}))
    };
    for entries in [json!([root, secrets]), json!([])] {
        assert!(
            client(entries).refused("delegate", task.clone()).contains("access_exceeds_caller")
        );
    }
    client(json!([root])).launch("delegate", task);
}

#[test]
fn the_one_version_of_the_protocol_that_has_batches_is_not_agreed_to() {
    let sandbox = Sandbox::new();
    for (asked, agreed) in [
        ("2024-11-05", "2024-11-05"),
        ("2025-03-26", "2024-11-05"),
        ("2025-06-18", "2025-06-18"),
        ("2025-11-25", "2025-11-25"),
    ] {
        let mut client = McpClient::connect_with_version(sandbox.agentctl(["mcp"]), "any", asked);
        assert_eq!(client.greeting["protocolVersion"], agreed);
        client.ok("inbox", json!({}));
    }
}
