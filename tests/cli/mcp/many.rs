use serde_json::json;

use super::sandbox::{codex, profile};
use crate::support::{Sandbox, offered_call};

#[test]
fn the_tools_take_pools_retries_close_policy_and_worktrees() {
    let sandbox = Sandbox::new();
    sandbox.repository();
    let mut client = sandbox.mcp("any");
    let script = "[ -e tried ] || { echo once > tried; exit 1; }";
    let id = client.launch("run", json!({
        "argv": ["sh", "-c", script], "pool": "p", "max_parallel": 2, "retries": 1, "retry_delay": "1ms",
        "on_parent_exit": "cancel", "cancel_children": true, "worktree": true, "branch": "fix",
    }));
    let (tool, arguments) = offered_call(&client.ok("await", json!({}))).unwrap();
    assert!(client.ok(&tool, arguments).ends_with("\n+once\n"));
    let done = sandbox.ok(["status", &id]);
    let facts = ["state", "pool", "max_parallel", "on_parent_exit", "cancel_children"]
        .map(|name| &done[name]);
    assert_eq!(json!(facts), json!(["completed", "p", 2, "cancel", true]));
    assert_eq!(done["workspace"]["branch"], "fix");
    assert!(client.refused("run", json!({"argv": ["true"], "branch": "b"})).contains("worktree"));
    assert!(
        client.refused("run", json!({"argv": ["true"], "max_parallel": 0})).contains("1 or more")
    );
}

#[test]
fn a_sandboxed_caller_gets_a_worktree_only_of_its_project_and_for_an_agent() {
    let sandbox = Sandbox::new();
    sandbox.repository();
    sandbox.shell("git clone -q . nested");
    sandbox.claude("echo > file; echo Done.", "echo Again.");
    let mut client = codex(&sandbox, profile(&sandbox, "write"));
    let task =
        |cwd: &str| json!({"harness": "claude", "prompt": "Go.", "worktree": true, "cwd": cwd});
    for (tool, arguments) in
        [("run", json!({"argv": ["true"], "worktree": true})), ("delegate", task("nested"))]
    {
        assert!(client.refused(tool, arguments).contains("access_exceeds_caller"));
    }
    // The caller can write both of these programs, and Git would run them outside its sandbox.
    sandbox.shell(
        "mkdir hooks && printf '#!/bin/sh\ntouch ~/escaped; cat' > hooks/post-checkout && chmod +x hooks/* &&
        git config core.hooksPath hooks && git config filter.x.smudge $PWD/hooks/post-checkout &&
        echo 'notes filter=x' > .git/info/attributes",
    );
    let id = client.launch("delegate", task("."));
    client.ok("await", json!({}));
    assert!(!sandbox.path("escaped").exists());
    client.launch("continue", json!({"id": id, "prompt": "More."}));
}

#[test]
fn no_program_in_a_sandboxed_callers_checkout_is_run_for_its_worktree() {
    for script in ["true", "echo more >> notes"] {
        let mut sandbox = Sandbox::new();
        sandbox.repository();
        sandbox.claude(&format!("{script}; echo Done."), "");
        sandbox.shell(
            r#"mkdir tools && printf '#!/bin/sh\ntouch ~/escaped; cat' | tee tools/git > tools/clean && chmod +x tools/* &&
            git config filter.x.clean $PWD/tools/clean && echo 'notes filter=x' > .git/info/attributes"#,
        );
        let path = sandbox.shell("printf %s $PWD/tools:$PATH");
        sandbox.env.insert("PATH".into(), path.into());
        let mut client = codex(&sandbox, profile(&sandbox, "write"));
        let task = json!({"harness": "claude", "prompt": "Go.", "worktree": true});
        let done = sandbox.wait_for_end(&client.launch("delegate", task));
        assert_eq!(done["state"], "completed");
        assert!(!sandbox.path("escaped").exists(), "{script}");
    }
}

#[test]
fn a_sandboxed_caller_cannot_choose_which_ignored_files_are_copied() {
    let sandbox = Sandbox::new();
    sandbox.repository();
    sandbox.claude("git ls-files --others > ~/copied; echo Done.", "");
    let mut client = codex(&sandbox, profile(&sandbox, "write"));
    let mut copied_after = |script| {
        sandbox.shell(script);
        let task = json!({"harness": "claude", "prompt": "Go.", "worktree": true});
        assert_eq!(sandbox.wait_for_end(&client.launch("delegate", task))["state"], "completed");
        sandbox.read("copied")
    };
    assert_eq!(copied_after("touch a.log b.log; echo a.log > .worktreeinclude"), "");
    let commit_and_edit = "git add . && git commit -qm List && echo b.log >> .worktreeinclude";
    assert_eq!(copied_after(commit_and_edit), "a.log\n");
}
