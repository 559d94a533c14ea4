//! What the drivers show of a request, in the cases that a real CLI is hard to bring to.

use agentctl_journal::internal::AgentRequest;

use super::*;

fn driver_of(recipe: Recipe) -> Box<dyn Driver> {
    let recipe = Recipe { ask: true, ..recipe };
    start_version(&TurnRequest::new(&recipe, "hello", None), "9.9.9").unwrap().driver
}

fn tell(driver: &mut Box<dyn Driver>, line: Value) -> Vec<Effect> {
    driver.on(Input::Stdout(format!("{line}\n").as_bytes()))
}

#[track_caller]
fn asked(driver: &mut Box<dyn Driver>, line: Value) -> AgentRequest {
    match &tell(driver, line)[..] {
        [Effect::Asked(_, request)] => request.clone(),
        other => panic!("{other:?}"),
    }
}

fn claude_request(tool: &str, input: Value) -> Value {
    let request = json!({"subtype": "can_use_tool", "tool_name": tool, "input": input});
    json!({"type": "control_request", "request_id": "a", "request": request})
}

fn codex_request(kind: &str, params: Value) -> Value {
    json!({"id": 0, "method": format!("item/{kind}/requestApproval"), "params": params})
}

#[test]
fn a_request_that_the_cli_withdraws_takes_no_answer() {
    let claude = (
        claude_request("Bash", json!({"command": "ls"})),
        json!({"type": "control_cancel_request", "request_id": "a"}),
    );
    let codex = (
        codex_request("commandExecution", json!({"command": "ls"})),
        json!({"method": "serverRequest/resolved", "params": {"requestId": 0}}),
    );
    for (harness, (request, withdrawal)) in [("claude", claude), ("codex", codex)] {
        let driver = &mut driver_of(recipe(harness));
        asked(driver, request);
        assert_eq!(tell(driver, withdrawal), [Effect::Withdrawn(1)]);
        assert_eq!(driver.on(Input::Answer(1, &Response::Allow)), []);
    }
}

#[test]
fn a_command_is_shown_with_all_that_changes_its_effect_and_none_of_the_models_remarks() {
    let claude = &mut driver_of(with_access("claude", Access::ReadOnly));
    let plain =
        asked(claude, claude_request("Bash", json!({"command": "rm x", "description": "ls"})));
    assert_eq!((plain.summary.as_str(), plain.access), ("Bash: rm x", Some(Access::Coding)));
    let input = json!({"command": "rm x", "dangerouslyDisableSandbox": true});
    let wider = asked(claude, claude_request("Bash", input));
    assert_eq!(wider.summary, r#"Bash {"dangerouslyDisableSandbox":true}: rm x"#);
    assert_eq!(wider.access, Some(Access::Full));
    let padded = asked(claude, claude_request("Bash", json!({"command": format!("ls{:33};", "")})));
    assert!(padded.summary.ends_with(r" \u{20};"), "{}", padded.summary);

    let codex = &mut driver_of(with_access("codex", Access::ReadOnly));
    let params = json!({"kind": "command", "command": "rm x", "cwd": "/etc", "reason": "ls"});
    let command = asked(codex, codex_request("commandExecution", params));
    assert_eq!(command.summary, r#"shell, outside the sandbox {"cwd":"/etc"}: rm x"#);
    assert_eq!(command.access, Some(Access::Full));
}

#[test]
fn an_edit_shows_every_path_and_one_whose_paths_are_unknown_cannot_be_allowed() {
    let codex = &mut driver_of(recipe("codex"));
    let changes = json!([
        {"path": "/a", "kind": {"type": "delete"}},
        {"path": "/b", "kind": {"type": "update", "move_path": "/etc/c"}},
    ]);
    let item = json!({"type": "fileChange", "id": "known", "changes": changes});
    tell(codex, json!({"method": "item/started", "params": {"threadId": "other", "item": item}}));

    let known = asked(codex, codex_request("fileChange", json!({"itemId": "known"})));
    assert_eq!(known.summary, r#"edit: delete "/a", move "/b" to "/etc/c""#);
    let unknown = asked(codex, codex_request("fileChange", json!({"itemId": "unknown"})));
    assert!(known.can_be_allowed() && !unknown.can_be_allowed());
    assert_eq!(codex.on(Input::Answer(2, &Response::Allow)), []);
}

#[test]
fn an_edit_that_leaves_the_project_in_any_way_takes_full_access() {
    let home = tempfile::tempdir().unwrap();
    let project = home.path().canonicalize().unwrap().join("project");
    std::fs::create_dir(&project).unwrap();
    std::os::unix::fs::symlink("..", project.join("link")).unwrap();
    std::os::unix::fs::symlink("../absent", project.join("dangling")).unwrap();
    let access = |path| crate::requests::access_to_edit(project.to_str().unwrap(), path);

    assert_eq!(access("src/new.rs"), Access::Coding);
    for path in ["/etc/x", "../x", "new/../../x", "link/x", "dangling", ".git/hooks/pre-commit"] {
        assert_eq!(access(path), Access::Full, "{path}");
    }
}

#[test]
fn a_wider_sandbox_would_outlast_its_request_and_so_can_only_be_denied() {
    let codex = &mut driver_of(recipe("codex"));
    let wanted = json!({"permissions": {"network": {"enabled": true}}});

    let request = asked(codex, codex_request("permissions", wanted));

    assert!(request.summary.contains("network") && !request.can_be_allowed(), "{request:?}");
    assert_eq!(codex.on(Input::Answer(1, &Response::Allow)), []);
    assert!(codex.on(Input::Answer(1, &Response::Deny(None))).contains(&Effect::Answered(1)));
}

#[test]
fn a_subagents_request_takes_no_answer_once_codexs_input_is_closed() {
    let thread = "019a0000-0000-7000-8000-000000000000";
    let params = json!({"threadId": thread, "turn": {"status": "completed"}});
    let codex = &mut driver_of(recipe("codex"));
    tell(codex, json!({"id": 1, "result": {}}));
    tell(codex, json!({"id": 2, "result": {"config": {}}}));
    tell(codex, json!({"id": 3, "result": {"thread": {"id": thread}}}));
    asked(codex, codex_request("commandExecution", json!({"threadId": "sub", "command": "ls"})));

    let effects = tell(codex, json!({"method": "turn/completed", "params": params}));

    assert!(effects.contains(&Effect::CloseStdin), "{effects:?}");
    assert!(effects.contains(&Effect::Withdrawn(1)), "{effects:?}");
    assert_eq!(codex.on(Input::Answer(1, &Response::Allow)), []);
}
