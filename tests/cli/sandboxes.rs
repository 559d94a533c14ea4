//! Telling Codex's sandbox from an ordinary pid namespace.

#![cfg(target_os = "linux")]

use std::os::unix::fs::symlink;

use serde_json::Value;

use crate::support::{Call, Sandbox};

/// Runs `script` in a new pid namespace, under a first process that is called `init`.
fn in_namespace(sandbox: &Sandbox, init: &str, own_proc: bool, script: &str) -> Call {
    let _ = symlink("/bin/sh", sandbox.path("bin").join(init));
    let flags = ["--map-current-user", "--pid", "--kill-child"].into_iter();
    // The last command keeps the shell from handing its process over.
    let script = format!("{script}; exit");
    sandbox.program(
        "unshare",
        flags.chain(own_proc.then_some("--mount-proc")).chain([init, "-c", &script]),
    )
}

fn document(call: Call, code: i32) -> Value {
    serde_json::from_slice(&call.run().exits(code).stdout).unwrap()
}

#[test]
#[ignore = "needs the right to create namespaces"]
fn detaching_is_refused_only_under_codexs_own_first_process() {
    for own_proc in [true, false] {
        let sandbox = Sandbox::new();
        let launch = "agentctl run --detach -- true";
        let refused = document(in_namespace(&sandbox, "codex-linux-sandbox", own_proc, launch), 5);
        assert_eq!(refused["error"]["details"]["diagnostic_code"], "sandbox_kills_detached_work");
        assert!(!sandbox.path(".local").exists());

        // The second is a container whose entry point is Codex.
        for init in ["tini", "codex"] {
            let script = format!("{launch} > /dev/null && agentctl await --children");
            let container = in_namespace(&sandbox, init, own_proc, &script);
            let container =
                container.env("CODEX_THREAD_ID", "t").env("CODEX_SANDBOX_NETWORK_DISABLED", "1");
            assert_eq!(document(container, 0)["result"]["count"], 1);
        }
    }
}

#[test]
#[ignore = "needs the right to create namespaces"]
fn a_foreground_launch_in_the_sandbox_outwaits_the_shell_tool_and_then_leaves_its_result_open() {
    let sandbox = Sandbox::new();
    let launch = |work: &str| {
        let script = format!("agentctl run -- sh -c '{work}'");
        let call = in_namespace(&sandbox, "codex-linux-sandbox", true, &script);
        document(call.env("CODEX_THREAD_ID", "t"), 0)
    };
    launch("echo quick");
    assert_eq!(sandbox.ok(["inbox"])["total"], 0);

    let late = launch("sleep 9; echo slow");
    assert_eq!(late["result"]["outcome"]["content"]["text"], "slow\n");
    assert_eq!(late["warnings"][0]["code"], "result_left_uncollected");
    assert_eq!(sandbox.ok(["inbox"])["executions"][0]["id"], late["result"]["id"]);
}

#[test]
#[ignore = "needs the right to create namespaces"]
fn a_sandboxed_shell_can_deny_a_request_but_not_allow_it() {
    let sandbox = Sandbox::new();
    sandbox.asker(&[&["make".into()]]);
    let launch = sandbox.agentctl(["delegate", "--harness", "acp", "--ask", "--detach", "Go."]);
    let id = launch.env("CODEX_THREAD_ID", "t").run().id();
    sandbox.wait_for_requests(&id, 1);
    let answer = |flag: &str| {
        let script = format!("agentctl answer {id} {flag}");
        in_namespace(&sandbox, "codex-linux-sandbox", true, &script).env("CODEX_THREAD_ID", "t")
    };

    let refused = document(answer("--allow"), 7);
    assert_eq!(refused["error"]["details"]["diagnostic_code"], "access_exceeds_caller");
    document(answer("--deny"), 0);

    sandbox.wait_for_end(&id);
    assert_eq!(sandbox.responses(), ["1 reject"]);
}
