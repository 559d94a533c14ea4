//! The programs that run sessions and hooks: servers, editors, and others that borrow a CLI's hooks.

use std::os::unix::fs::symlink;

use serde_json::{Value, json};

use crate::hooks::{answer, context, named};
use crate::support::{FakeClaude, Running, Sandbox, wait_for, wait_until};

const HOOKS: [&str; 6] = ["session-start", "prompt", "pre-tool-use", "mcp-call", "stop", "wake"];
const CLOSED: &str = "agentctl run --detach --output brief --on-parent-exit cancel --";

/// Starts `codex SUBCOMMAND`. This Codex is bash, so the subcommand is a script on `PATH`.
fn codex(sandbox: &Sandbox, subcommand: &str, script: &str) -> Running {
    let _ = symlink("/bin/bash", sandbox.path("bin/codex"));
    let started = format!("{subcommand}.started");
    sandbox.script(subcommand, &format!("{script}\ntouch ~/{started}; gate {subcommand}"));
    let running = sandbox.program("codex", [subcommand]).spawn();
    wait_until("Codex has run its script", || sandbox.path(&started).exists());
    running
}

fn launched(sandbox: &Sandbox, file: &str) -> String {
    let id =
        || sandbox.read(file).split_whitespace().find(|it| it.starts_with("exec-")).map(Into::into);
    wait_for("the work is launched", id)
}

#[test]
fn work_of_a_servers_session_ends_with_that_server_and_with_no_other_process() {
    for unrelated in ["exec", "resume"] {
        let sandbox = Sandbox::new();
        let other = codex(&sandbox, unrelated, "");
        // Work that waits for a slot has its parent checked once more, just before it starts.
        let launches = format!(
            "export CODEX_THREAD_ID=editor
             agentctl run --detach --max-parallel 1 -- gate slot
             {CLOSED} gate never > ~/running
             {} true > ~/queued",
            CLOSED.replace("--detach", "--detach --max-parallel 1")
        );
        let server = codex(&sandbox, "app-server", &launches);
        let running = launched(&sandbox, "running");
        assert!(sandbox.read("running").contains("cancelled only when that server ends"));

        drop(other);
        sandbox.open("slot");
        assert_eq!(sandbox.wait_for_end(&launched(&sandbox, "queued"))["state"], "completed");
        assert_eq!(sandbox.wait_for_state(&running, "running")["cancel_requested_at"], Value::Null);
        drop(server);
        assert_eq!(sandbox.wait_for_end(&running)["state"], "cancelled");
    }
}

/// A container that is given the variables of a session has other process ids.
#[test]
fn a_process_that_cannot_be_seen_is_not_taken_to_have_ended() {
    let sandbox = Sandbox::new();
    let launch = sandbox.agentctl(["run", "--on-parent-exit", "cancel", "--", "true"]);
    let ran = launch.env("CLAUDE_CODE_SESSION_ID", "s").env("CLAUDE_PID", "99999999").run();
    assert_eq!(ran.result()["state"], "completed");
    assert_eq!(ran.warnings(), ["parent_not_followed"]);
}

#[test]
fn an_editors_open_session_is_not_offered_to_others_when_an_unrelated_process_ends() {
    let transcript = r#"{"payload":{"source":"vscode"}}"#;
    let stop = r#"echo '{"session_id":"editor","transcript_path":"rollout"}' | agentctl hook stop --provider codex"#;
    for (unrelated, turn_end) in [("exec", ""), ("resume", stop)] {
        let sandbox = Sandbox::new();
        sandbox.write("project/rollout", transcript);
        let other = codex(&sandbox, unrelated, "");
        let turn = format!("CODEX_THREAD_ID=editor agentctl run --detach -- true\n{turn_end}");
        let server = codex(&sandbox, "app-server", &turn);
        let claude = FakeClaude::open(&sandbox, &[]);
        let is_offered = || {
            let start = claude.hook("new", "session-start", json!({"source": "startup"}));
            context(&answer(start.run())).to_string().contains("exec-")
        };
        drop(other);
        assert!(!is_offered(), "{unrelated}");
        drop(server);
        assert!(is_offered(), "{unrelated}");
    }
}

#[test]
fn claude_codes_hooks_are_silent_under_other_programs_that_run_them() {
    let sandbox = Sandbox::new();
    let claude = FakeClaude::open(&sandbox, &[]);
    let child = claude.launch("s", "true");
    sandbox.wait_for_end(&child);
    drop(claude);
    let before = sandbox.state();
    for program in [
        json!({"sessionId": "s", "hookEventName": "Stop", "timestamp": "2026-01-01T00:00:00Z"}),
        json!({"session_id": "s", "hook_event_name": "Stop", "timestamp": "2026-01-01T00:00:00Z"}),
        json!({"conversation_id": "s", "hook_event_name": "stop", "cursor_version": "3.2"}),
        json!({"session_id": "s", "conversation_id": "s", "cursor_version": "3.2", "cwd": []}),
        json!({"thread": "s"}),
    ] {
        let mut payload = json!({"source": "startup", "agent_id": "a", "tool_name": "Bash"});
        payload["tool_input"] = json!({"command": "agentctl inbox"});
        payload.as_object_mut().unwrap().extend(program.as_object().unwrap().clone());
        for hook in HOOKS {
            let hook = sandbox.agentctl(["hook", hook, "--provider", "claude"]);
            let hook = hook.env("CLAUDE_CODE_SESSION_ID", "inherited").stdin(payload.to_string());
            let ran = hook.run();
            assert_eq!(ran.success().text() + &ran.stderr, "", "{program}");
        }
    }
    assert!(sandbox.state() == before);

    // Claude Code itself may come to send such a member.
    let claude = FakeClaude::open(&sandbox, &[]);
    assert_eq!(named(&answer(claude.hook("s", "stop", json!({"timestamp": 1})).run())), [&child]);
}

#[test]
fn a_hook_changes_only_the_tools_that_it_is_installed_for() {
    let sandbox = Sandbox::new();
    for (provider, hook, ours, others) in [
        ("claude", "mcp-call", "mcp__agentctl__run", ["Bash", "mcp__my_mcp__agentctl__run"]),
        ("gemini", "mcp-call", "mcp_agentctl_run", ["run_shell_command", "mcp_other_run"]),
        ("claude", "pre-tool-use", "Bash", ["run_in_terminal", "mcp__ssh__Bash"]),
    ] {
        let changes = |tool: &str| {
            let input = json!({"command": "agentctl inbox"});
            let payload =
                json!({"session_id": "s", "agent_id": "a", "tool_name": tool, "tool_input": input});
            let hook = sandbox.agentctl(["hook", hook, "--provider", provider]);
            !answer(hook.stdin(payload.to_string()).run()).is_null()
        };
        assert!(changes(ours), "{ours}");
        assert_eq!(others.map(changes), [false; 2], "{others:?}");
    }
}

#[test]
fn the_start_hook_adds_to_the_shells_script_once() {
    let sandbox = Sandbox::new();
    let script = sandbox.write("env", "export THEIRS=1");
    let start = || {
        let hook = sandbox.agentctl(["hook", "session-start", "--provider", "claude"]);
        hook.stdin(r#"{"session_id":"s"}"#).env("CLAUDE_ENV_FILE", &script).spawn()
    };
    for racing in [(); 3].map(|()| start()) {
        racing.finish().success();
    }
    let text = sandbox.read("env");
    assert!(text.starts_with("export THEIRS=1\n"), "{text}");
    assert_eq!(text.matches("unset AGENTCTL_CALLER_SUBAGENT_ID").count(), 1, "{text}");
}
