//! Turns that a CLI reports as a success although they did less than that suggests.

use agentctl_journal::internal::{Notice, Shortfalls};

use super::*;

fn recorded(name: &str) -> Played {
    replay(&format!("{name}.jsonl"), None, 0)
}

#[test]
fn a_refused_tool_is_named() {
    for (name, tool) in [
        ("claude-2.1.358/denied", "Bash"),
        ("opencode-1.19.5/denied", "bash"),
        ("opencode-2.2.5/denied", "shell"),
        ("opencode-2.2.5/unapproved", "shell"),
        ("omp-18.2.3/denied", "bash"),
        ("gemini-0.72.0/denied", "run_shell_command"),
    ] {
        let played = recorded(name);
        assert_eq!(played.result(), "Done", "{name}");
        assert_eq!(played.ending.shortfalls.denied_tools, [tool], "{name}");
        let refusals = played.activity.iter().filter(|(kind, _)| *kind == ActivityKind::Refusal);
        assert_eq!(refusals.count(), 1, "{name}");
    }
    let declined = json!({"type": "item.completed",
        "item": {"id": "1", "type": "command_execution", "command": "rm x", "status": "declined"}});
    let rejected = json!({"type": "tool_call", "subtype": "completed",
        "tool_call": {"shellToolCall": {"result": {"rejected": {}}}}});
    let listed = json!({"type": "result", "permission_denials": [{"tool_name": "Edit"}]});
    for (harness, event, tool) in [
        ("codex", declined, "shell"),
        ("cursor", rejected, "shellToolCall"),
        ("claude", listed, "Edit"),
    ] {
        assert_eq!(play_events(harness, &[event]).ending.shortfalls.denied_tools, [tool]);
    }
}

#[test]
fn a_tool_that_only_failed_was_not_refused() {
    let error = "Permission denied: /etc/shadow";
    let opencode = json!({"type": "tool_use", "part": {"tool": "read", "state": {"error": error}}});
    let omp = json!({"type": "tool_execution_end", "toolName": "bash", "isError": true,
        "result": {"content": [{"type": "text", "text": error}]}});
    let gemini = json!({"type": "tool_result", "error": {"type": "permission_denied"}});
    for (harness, event) in [("opencode", opencode), ("omp", omp), ("gemini", gemini)] {
        assert_eq!(play_events(harness, &[event]).ending.shortfalls, Shortfalls::default());
    }
}

#[test]
fn work_that_the_cli_left_unfinished_is_named() {
    for (name, work) in [
        ("claude-2.1.358/background-killed", "sleep 40; touch done"),
        ("claude-2.1.358/subagent-killed", "Scripted task"),
        ("codex-0.177.3/background-killed", "shell: /bin/bash -lc 'sleep 15; touch done'"),
        ("codex-0.177.3/subagent-killed", "a subagent"),
        ("opencode-2.2.5/background-killed", "shell: sleep 20; touch done"),
        ("opencode-2.2.5/subagent-killed", "subagent: Scripted task"),
        ("omp-18.2.3/background-killed", "bash: sleep 20; touch done"),
        ("gemini-0.72.0/background-killed", "run_shell_command: sleep 20; touch done"),
    ] {
        let played = recorded(name);
        assert_eq!(played.ending.failure, None, "{name}");
        assert_eq!(played.ending.shortfalls.abandoned_work, [work], "{name}");
    }
}

#[test]
fn work_that_ended_or_that_the_agent_stopped_was_not_abandoned() {
    for name in [
        "claude-2.1.358/background-ended",
        "claude-2.1.358/subagent-ended",
        "codex-0.177.3/background-ended",
        "codex-0.177.3/subagent",
        "omp-18.2.3/background-ended",
    ] {
        assert_eq!(recorded(name).ending.shortfalls, Shortfalls::default(), "{name}");
    }
    let stopped = play_events(
        "claude",
        &[
            json!({"type": "system", "subtype": "task_started", "task_id": "t", "is_backgrounded": true}),
            json!({"type": "assistant", "message": {"content": [{"type": "tool_use", "name": "TaskStop"}]}}),
            json!({"type": "system", "subtype": "task_notification", "task_id": "t", "status": "stopped"}),
        ],
    );
    assert_eq!(stopped.ending.shortfalls, Shortfalls::default());
}

#[test]
fn a_task_killed_after_a_silent_end_is_abandoned_unless_it_only_awaited() {
    for (command, named) in [
        ("make; agentctl await x", Some("make; agentctl await x")),
        ("cd ~/src/codex && make", Some("cd ~/src/codex && make")),
        ("cd here && codex exec secret", Some("… codex …")),
        ("cd here && agentctl await --children 2>&1", None),
    ] {
        let events = [
            json!({"type": "assistant", "message": {"content": [{"type": "tool_use", "name": "Bash"}]}}),
            json!({"type": "system", "subtype": "task_started", "task_id": "t", "is_backgrounded": true, "description": command}),
            json!({"type": "result", "result": ""}),
            json!({"type": "system", "subtype": "task_notification", "task_id": "t", "status": "killed"}),
        ];
        let abandoned = play_events("claude", &events).ending.shortfalls.abandoned_work;
        assert_eq!(abandoned, Vec::from_iter(named), "{command}");
    }
}

#[test]
fn a_background_command_has_ended_once_its_cli_runs_none() {
    let server = RunningCommand { pid: 7, argv: words("sleep 20") };
    for name in ["opencode-2.2.5", "gemini-0.72.0"] {
        let stream = recording(&format!("{name}/background-killed.jsonl"));
        let answer = stream.rfind("REPORT").unwrap();
        let before_answer = stream[..answer].rfind('\n').unwrap() + 1;
        let abandons = |at: usize, running: &[RunningCommand]| {
            let mut driver = launch(&recipe(harness_for(name)), None).driver;
            let effects = driver.on(Input::Stdout(&stream.as_bytes()[..at]));
            assert!(effects.iter().any(|effect| matches!(effect, Effect::WatchCommands { .. })));
            driver.on(Input::Commands(running));
            let played = feed(driver, [&stream.as_bytes()[at..]], SUCCESS);
            !played.ending.shortfalls.abandoned_work.is_empty()
        };
        assert!(!abandons(before_answer, &[]), "{name}");
        assert!(abandons(before_answer, std::slice::from_ref(&server)), "{name}");
        assert!(abandons(stream.len(), &[]), "{name} has killed it by then");
    }
}

#[test]
fn a_turn_that_a_safeguard_halted_has_failed() {
    for (name, cause) in [
        ("claude-2.1.358/veto", "stopped by hook"),
        ("claude-2.1.358/hook-halt", "stop_hook_prevented"),
        ("codex-0.177.3/cut", "max_output_tokens"),
        ("gemini-0.72.0/loop", "Loop detected"),
    ] {
        let played = recorded(name);
        assert_eq!(played.failure().code, FailureCode::NativeTurnFailed, "{name}");
        assert!(played.failure().message.contains(cause), "{name}: {played:?}");
    }
    assert!(recorded("claude-2.1.358/filtered").ending.shortfalls.reply_filtered);
}

/// What Claude Code itself says to the model, in the user's name.
fn told(text: &str) -> Value {
    json!({"type": "user", "isSynthetic": true, "message": {"content": [{"type": "text", "text": text}]}})
}

#[test]
fn only_a_message_that_was_cut_is_joined_to_the_next() {
    let said = |text: &str| json!({"type": "assistant", "message": {"content": [{"type": "text", "text": text}]}});
    for (request, answer) in [
        ("Your response above was cut off mid-stream. Resume directly.", "AB"),
        ("Output token limit hit. Your caller does not receive an answer in pieces.", "B"),
        ("The previous response failed to produce a valid tool call.", "B"),
        ("Some reminder of a later version.", "B"),
    ] {
        let events =
            [said("A"), told(request), said("B"), json!({"type": "result", "result": "B"})];
        assert_eq!(play_events("claude", &events).result(), answer, "{request}");
    }
}

#[test]
fn structured_output_is_the_whole_answer_and_its_absence_is_a_shortfall() {
    let init = json!({"type": "system", "subtype": "init", "tools": ["StructuredOutput"]});
    let prose = json!({"type": "result", "result": "Prose."});
    let structured = json!({"type": "result", "result": "", "structured_output": {"n": 1}});
    for (results, answer, is_missing) in [
        (vec![&prose], "Prose.", true),
        (vec![&prose, &structured], r#"{"n":1}"#, false),
        (vec![&structured, &prose], r#"{"n":1}"#, false),
    ] {
        let rounds: Vec<_> =
            results.into_iter().flat_map(|it| [init.clone(), it.clone()]).collect();
        let played = play_events("claude", &rounds);
        assert_eq!(played.result(), answer);
        assert_eq!(played.ending.shortfalls.structured_output_missing, is_missing);
    }

    let argv = ["codex", "exec", "--json", "--output-schema=s.json"].map(OsString::from);
    for (text, is_missing) in [("Prose.", true), (r#"{"n":1}"#, false)] {
        let message =
            json!({"type": "item.completed", "item": {"type": "agent_message", "text": text}});
        let stdout = lines(&[message, json!({"type": "turn.completed"})]);
        let played =
            feed(driver_for_command(&name("codex"), &argv).unwrap(), [stdout.as_bytes()], SUCCESS);
        assert_eq!(played.result(), text);
        assert_eq!(played.ending.shortfalls.structured_output_missing, is_missing);
    }
}

#[test]
fn an_answer_in_several_parts_is_whole_and_in_order() {
    for (name, answer) in [
        ("claude-2.1.358/cut", "FIRST HALF, SECOND HALF"),
        ("opencode-2.2.5/cut", "FIRST HALF, SECOND HALF"),
        ("claude-2.1.358/background-ended", "REPORT\n\nREMARK"),
        ("claude-2.1.358/subagent-ended", "REPORT\n\nREMARK"),
    ] {
        assert_eq!(recorded(name).result(), answer, "{name}");
    }
    let said = |id: &str, block: Value| json!({"type": "assistant", "message": {"id": id, "content": [block]}});
    let text = |id, text: &str| said(id, json!({"type": "text", "text": text}));
    let cut = told("Output token limit hit. Resume directly.");
    let call = json!({"type": "tool_use"});
    let result = json!({"type": "result", "result": "C"});
    let blocks = [text("1", "A"), text("2", "B"), text("2", "C"), result.clone()];
    assert_eq!(play_events("claude", &blocks).result(), "B\n\nC");
    let replaced = [text("1", "A"), cut.clone(), text("2", "B"), text("3", "C"), result.clone()];
    assert_eq!(play_events("claude", &replaced).result(), "C");
    let preamble = [text("1", "A"), cut, text("2", "B"), said("2", call), text("3", "C"), result];
    assert_eq!(play_events("claude", &preamble).result(), "C");
}

#[test]
fn an_unreadable_event_is_never_a_clean_success() {
    let (torn, cli) = (r#"{"type":"result","is_error":true,"res"#, recipe("claude"));
    let success = r#"{"type":"result","result":"hi"}"#;
    let after = play(&cli, None, format!("{success}\n{torn}"), SUCCESS);
    assert_eq!(after.failure().code, FailureCode::ResultExtractionFailed);
    assert_eq!(after.answer(), Some(("hi", ContentSource::Partial)));
    for stdout in
        [format!("{torn}\n{success}"), format!("{success}\n{{"), format!("{success}\nnoise{torn}")]
    {
        let played = play(&cli, None, stdout, SUCCESS);
        assert_eq!(
            (played.result(), &played.ending.notices[..]),
            ("hi", &[Notice::OutputLineSkipped][..])
        );
    }
    let document = json!({"sessionId": "ID", "turnId": "t", "response": "hi"});
    let cut = play(&recipe("zcode"), None, format!("{document:#}\n{{\n  \"error\": {{"), SUCCESS);
    assert_eq!(cut.failure().code, FailureCode::ResultExtractionFailed);
}

#[test]
fn claude_counts_the_tokens_of_the_subagents_that_it_charges_for() {
    let usage = recorded("claude-2.1.358/subagent").usage();
    assert_eq!((usage.input_tokens, usage.output_tokens), (Some(400), Some(40)));
    assert_eq!(usage.cost_usd, Some(0.0012));
}

#[test]
fn codex_may_succeed_later_after_a_rate_limit_but_not_after_a_refusal() {
    assert!(replay("codex-0.177.3/fail-429.jsonl", None, 1).failure().retryable);
    assert!(!replay("codex-0.177.3/fail-401.jsonl", None, 1).failure().retryable);
}

#[test]
fn a_prompt_for_another_agent_is_left_out_of_a_call() {
    for command in ["agentctl --json continue name:a 'hush'", "echo hush | npx @openai/codex exec"]
    {
        let call = json!({"type": "tool_use", "name": "Bash", "input": {"command": command}});
        let played =
            play_events("claude", &[json!({"type": "assistant", "message": {"content": [call]}})]);
        assert!(
            matches!(&played.activity[..], [(_, line)] if !line.contains("hush")),
            "{played:?}"
        );
    }
}

#[test]
fn a_nested_member_of_another_type_does_not_spoil_its_event() {
    for item in [json!(null), json!(true), json!(-1), json!(1), json!(0.5), json!("x"), json!([{}])]
    {
        let played = play_events("codex", &[json!({"type": "turn.failed", "item": item})]);
        assert_eq!(played.failure().code, FailureCode::NativeTurnFailed, "{item}");
    }
}

#[test]
fn a_refused_tool_is_named_whole_although_its_name_has_a_colon() {
    let codex = [json!({"type": "item.completed",
        "item": {"id": "1", "type": "mcp_tool_call", "tool": "db:drop", "status": "declined"}})];
    let gemini = [
        json!({"type": "tool_use", "tool_id": "1", "tool_name": "db:drop"}),
        json!({"type": "tool_result", "tool_id": "1", "error": {"type": "policy_violation"}}),
    ];
    for (harness, events) in [("codex", &codex[..]), ("gemini", &gemini)] {
        assert_eq!(play_events(harness, events).ending.shortfalls.denied_tools, ["db:drop"]);
    }
}
