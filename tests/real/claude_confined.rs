//! Launches under Claude Code's sandbox settings, with a real bubblewrap and a stand-in for the CLI.
//! `mcp_sandbox.rs` compares them with the real shell.

use std::fs;
use std::os::unix::fs::symlink;

use serde_json::{Value, json};

use crate::support::{McpClient, Sandbox, wait_until};

const USER: &str = ".claude/settings.json";
const PROJECT: &str = "project/.claude/settings.json";
const MANAGED: &str = "managed/managed-settings.d/10-keys.json";

/// A Claude Code with no hook, which must not matter to its sandbox.
fn claude(sandbox: &Sandbox) -> McpClient {
    let server = sandbox.agentctl(["mcp"]).env("KEY", "secret");
    let server = server.env("CLAUDE_CODE_MANAGED_SETTINGS_PATH", sandbox.path("managed"));
    McpClient::connect(server, "claude-code")
}

fn script(script: &str) -> Value {
    json!({"argv": ["sh", "-c", script]})
}

fn set(sandbox: &Sandbox, file: &str, settings: Value) {
    sandbox.write(file, json!({"sandbox": settings}).to_string());
}

fn sandboxed() -> Sandbox {
    let sandbox = Sandbox::new();
    set(&sandbox, USER, json!({"enabled": true}));
    sandbox
}

fn output(sandbox: &Sandbox, arguments: Value) -> String {
    let id = claude(sandbox).launch("run", arguments);
    sandbox.run(["await", &id, "--content"]).success().text()
}

fn writes_outside(sandbox: &Sandbox) -> bool {
    output(sandbox, script("touch ~/outside; true"));
    fs::remove_file(sandbox.path("outside")).is_ok()
}

#[test]
#[ignore = "needs bubblewrap"]
fn claude_codes_sandbox_counts_in_every_file_of_an_administrators() {
    for file in [MANAGED, ".claude/remote-settings.json"] {
        let sandbox = Sandbox::new();
        let mut settings = json!({"enabled": true, "credentials": {"envVars": [{"name": "KEY"}]}});
        set(&sandbox, file, settings.clone());
        assert_eq!(output(&sandbox, script("echo ${KEY-unset}")), "unset\n", "{file}");
        assert!(!writes_outside(&sandbox));

        settings["excludedCommands"] = json!(["agentctl *"]);
        set(&sandbox, file, settings);
        assert!(writes_outside(&sandbox));
    }
}

#[test]
#[ignore = "needs bubblewrap"]
fn only_a_setting_that_claude_code_obeys_lets_work_out() {
    let exempt = json!({"excludedCommands": ["agentctl *"]});
    let off = json!({"enabled": false});
    let locked = json!({"enabled": true, "allowUnsandboxedCommands": false});
    let reserved = json!({"allowManagedExcludedCommandsOnly": true});
    for (managed, project, is_let_out) in [
        (&json!({}), &exempt, true),
        (&json!({}), &off, true),
        (&json!({}), &json!({"excludedCommands": ["agentctl await *"]}), false),
        (&locked, &exempt, false),
        (&locked, &off, false),
        (&reserved, &exempt, false),
    ] {
        let sandbox = sandboxed();
        set(&sandbox, MANAGED, managed.clone());
        set(&sandbox, PROJECT, project.clone());
        assert_eq!(writes_outside(&sandbox), is_let_out, "{managed} {project}");
    }
}

#[test]
#[ignore = "needs bubblewrap"]
fn no_flaw_in_a_settings_file_lets_work_out() {
    let sandbox = Sandbox::new();
    sandbox.write(USER, b"{\"env\": {\"WHO\": \"Jos\xe9\"}, \"sandbox\": {\"enabled\": true}}");
    assert!(!writes_outside(&sandbox));
    sandbox.write(PROJECT, r#"{"sandbox": {"enabled": false}, "permissions": {"allow": "Bash"}}"#);
    assert!(!writes_outside(&sandbox));
}

#[test]
#[ignore = "needs bubblewrap"]
fn a_job_that_fails_inside_the_sandbox_is_no_success() {
    let sandbox = sandboxed();
    let id = claude(&sandbox).launch("run", script("sh -c 'gate end; exit 1' &"));
    let child = sandbox.wait_for_end(&id)["uncollected_children"][0].clone();
    assert!(child["name"].as_str().unwrap().contains("gate end"), "{child}");
    sandbox.open("end");
    sandbox.wait_for_state(child["id"].as_str().unwrap(), "failed");
}

#[test]
#[ignore = "needs bubblewrap"]
fn neither_a_cwd_nor_a_made_up_directory_widens_the_sandbox() {
    let sandbox = sandboxed();
    sandbox.write("elsewhere/file", "");
    for argument in ["cwd", "shell_directory"] {
        let mut arguments = script("echo changed > file; pwd");
        arguments[argument] = json!(sandbox.path("elsewhere"));
        assert!(output(&sandbox, arguments).ends_with("/elsewhere\n"));
        assert_eq!(sandbox.read("elsewhere/file"), "");
    }
}

#[test]
#[ignore = "needs bubblewrap"]
fn queued_work_gets_the_mounts_of_its_start_and_follows_no_link_out() {
    let sandbox = sandboxed();
    sandbox.write("project/out/file", "");
    sandbox.write("elsewhere/file", "");
    let mut client = claude(&sandbox);
    let mut in_pool = |text| {
        let mut arguments = script(text);
        arguments["pool"] = json!("one");
        arguments["max_parallel"] = json!(1);
        client.launch("run", arguments)
    };
    in_pool("gate free");
    let queued = in_pool("echo changed | tee out/file later/file; ls /proc/self/fd");
    fs::remove_dir_all(sandbox.path("project/out")).unwrap();
    symlink(sandbox.path("elsewhere"), sandbox.path("project/out")).unwrap();
    sandbox.write("project/later/file", "");
    sandbox.open("free");
    // It holds no file that was opened outside. The last one is that of `ls`.
    assert_eq!(sandbox.run(["await", &queued, "--content"]).text(), "changed\n0\n1\n2\n3\n");
    assert_eq!(sandbox.read("elsewhere/file"), "");
    assert_eq!(sandbox.read("project/later/file"), "changed\n");
}

#[test]
#[ignore = "needs bubblewrap"]
fn a_sandboxed_claude_code_cancels_its_own_work_whole_and_no_other() {
    let sandbox = sandboxed();
    sandbox.write("project/started", "");
    let others = sandbox.launch("gate never");
    let mut client = claude(&sandbox);
    let own = client.launch("run", script("setsid gate nor-this & echo yes > started; wait"));
    let is_alive =
        || format!("{:?}", agentctl_testkit::processes_in(sandbox.home())).contains("nor-this");
    wait_until("it runs", || sandbox.read("project/started") == "yes\n" && is_alive());

    assert!(client.refused("cancel", json!({"id": others})).contains("access_exceeds_caller"));
    client.ok("cancel", json!({"id": own}));
    assert_eq!(sandbox.wait_for_end(&own)["state"], "cancelled");
    wait_until("nothing of it is left", || !is_alive());
    assert_eq!(sandbox.ok(["status", &others])["state"], "running");
}

#[test]
#[ignore = "needs bubblewrap"]
fn what_cannot_be_kept_in_claude_codes_sandbox_is_refused_with_the_cause() {
    let sandbox = sandboxed();
    sandbox.repository();
    let mut client = claude(&sandbox);
    let mut assert_refused = |tool, arguments, cause: &str| {
        let refusal = client.refused(tool, arguments);
        assert!(refusal.contains("access_exceeds_caller") && refusal.contains(cause), "{refusal}");
    };
    assert_refused("delegate", json!({"harness": "claude", "prompt": "Go."}), "needs the network");
    assert_refused("run", json!({"argv": ["true"], "worktree": true}), "a worktree");

    set(&sandbox, PROJECT, json!({"filesystem": {"denyRead": ["~/"], "allowRead": ["."]}}));
    assert_refused("run", script("true"), "the project is in it");
    sandbox.write(PROJECT, r#"{"permissions": {"blockReadsOutsideWorkingDirectories": true}}"#);
    assert_refused("run", script("true"), "blockReadsOutsideWorkingDirectories");
    sandbox.write(PROJECT, "{}");
    for number in 0..901 {
        sandbox.write(&format!("project/{number}"), "");
    }
    assert_refused("run", script("true"), "over 900 mounts");
    assert_eq!(sandbox.ok(["recent"])["count"], 0);
}
