use serde_json::{Value, json};

use super::{delegate, launch, named, run};
use crate::support::{Sandbox, column, wait_until};

/// Sets `$n` to the number of the attempt.
const COUNT: &str = r#"echo >> "$HOME/attempts"; n=$(($(wc -l < "$HOME/attempts")));"#;

fn attempts(sandbox: &Sandbox) -> usize {
    sandbox.read("attempts").len()
}

#[test]
fn a_command_is_retried_inside_one_execution_with_its_input_and_one_outcome() {
    let sandbox = Sandbox::new();
    let script = format!("{COUNT} echo $n $(cat); [ $n = 3 ] || exit $((n + 10))");
    let done = run(&sandbox, "--retries 5 --retry-delay 1ms --prompt-stdin", &script)
        .stdin("in")
        .run()
        .result();
    let (id, outcome) = (done["id"].as_str().unwrap(), &done["outcome"]);
    assert_eq!(outcome["content"]["text"], "3 in\n");
    let statuses =
        outcome["attempts"].as_array().unwrap().iter().map(|it| it["native_exit_code"].clone());
    assert_eq!(Value::from_iter(statuses), json!([11, 12, 0]));
    assert_eq!(outcome["attempts"][0]["failure"]["code"], "nonzero_exit");
    assert_eq!(sandbox.run(["logs", id, "--content"]).text(), "1 in\n2 in\n3 in\n");
    assert_eq!(
        column(&sandbox.ok(["events", id])["events"], "kind"),
        ["created", "started", "retry", "retry", "terminal", "acknowledged"]
    );
    assert_eq!(sandbox.ok(["recent"])["count"], 1);
    sandbox.ok(["data", "verify"]);

    let spent =
        run(&sandbox, "--retries 2 --retry-delay 0", "exit 1").run().error(11, "nonzero_exit");
    assert_eq!(spent["details"]["outcome"]["attempts"].as_array().unwrap().len(), 3);
}

#[test]
fn a_long_answer_is_that_of_the_last_attempt() {
    let sandbox = Sandbox::new();
    let script = format!("{COUNT} [ $n = 1 ] && {{ echo wrong; exit 1; }}; seq 200000");
    let id = run(&sandbox, "--retries 1 --retry-delay 0", &script).run().id();
    let whole = sandbox.run(["result", &id, "--content", "--offset", "0"]).text();
    assert!(whole.starts_with("1\n2\n") && whole.ends_with("\n200000\n"), "{whole:.20}");
}

#[test]
fn between_attempts_it_waits_without_its_slot_and_a_cancel_ends_it() {
    let sandbox = Sandbox::new();
    let id = launch(
        &sandbox,
        "--max-parallel 1 --retries 3 --retry-delay 1h",
        &format!("{COUNT} echo partial; exit 1"),
    );
    wait_until("it backs off", || sandbox.ok(["status", &id])["waiting_for"] == "retry");
    let text = sandbox.run(["status", &id, "--output", "text"]).text();
    assert!(text.contains("next attempt, due in ") && text.contains("1 failed"), "{text}");
    sandbox.ok(["data", "verify"]);
    run(&sandbox, "--max-parallel 1", "true").run().success();
    sandbox.ok(["cancel", &id]);
    let outcome = &sandbox.ok(["result", &id])["outcome"];
    assert_eq!([&outcome["state"], &outcome["content"]["text"]], ["cancelled", "partial\n"]);
    assert_eq!(attempts(&sandbox), 1);
}

#[test]
fn a_later_attempt_shows_as_running_and_a_cancel_a_deadline_or_a_lost_owner_ends_them_all() {
    type Stop = fn(&Sandbox, &str);
    let stops: [(&str, Stop, i32); 3] = [
        ("", |sandbox, id| _ = sandbox.ok(["cancel", id]), 12),
        ("--timeout 4s", |_, _| {}, 11),
        ("", |sandbox, id| sandbox.kill_owner(id), 13),
    ];
    for (flags, stop, status) in stops {
        let sandbox = Sandbox::new();
        let script = format!("trap 'exit 1' TERM; {COUNT} [ $n = 1 ] || gate never; exit 1");
        let id = launch(&sandbox, &format!("--retries 5 --retry-delay 0 {flags}"), &script);
        wait_until("the second attempt begins", || attempts(&sandbox) == 2);
        assert_eq!(sandbox.wait_for_state(&id, "running").get("retry_at"), None);
        stop(&sandbox, &id);
        let ended = sandbox.run(["await", &id]);
        let first = &ended.exits(status).json["error"]["details"]["outcome"]["attempts"][0];
        assert_eq!((&first["failure"]["code"], attempts(&sandbox)), (&json!("nonzero_exit"), 2));
    }
}

/// A Claude Code whose first turn prints `events` and fails with `status`, and whose next completes.
fn failing_claude(sandbox: &Sandbox, before: &str, events: &[Value], status: u16) {
    let result = |more: Value| {
        let mut event = json!({"type": "result", "subtype": "success", "session_id": "the-session", "result": "Text.", "usage": {"input_tokens": 10, "output_tokens": 1}});
        event.as_object_mut().unwrap().extend(more.as_object().unwrap().clone());
        event
    };
    let init = json!({"type": "system", "subtype": "init", "session_id": "the-session"});
    let failure = result(json!({"is_error": true, "api_error_status": status}));
    let lines =
        |events: Vec<Value>| events.iter().map(|event| format!("{event}\n")).collect::<String>();
    sandbox.write("events.1", lines([std::slice::from_ref(&init), events, &[failure]].concat()));
    sandbox.write("events.2", lines(vec![init, result(json!({}))]));
    let script = format!(
        r#"{COUNT} echo "$@" > $HOME/args.$n; cat > $HOME/prompt.$n; {before}
        cat $HOME/events.$((n > 1 ? 2 : 1)); [ $n != 1 ]"#
    );
    sandbox.script("claude", &script);
}

#[test]
fn an_agent_resumes_its_session_and_is_given_its_task_again_only_if_it_had_not_begun() {
    let tool = json!({"type": "assistant", "message": {"content": [{"type": "tool_use", "name": "Edit"}]}});
    for (events, is_repeated) in [(vec![], true), (vec![tool], false)] {
        let sandbox = Sandbox::new();
        failing_claude(&sandbox, "", &events, 429);
        let outcome =
            &sandbox.ok(["await", &delegate(&sandbox, "--retries 1 --retry-delay 0")])["outcome"];
        assert!(sandbox.read("args.2").contains("--resume the-session"));
        assert_eq!(sandbox.read("prompt.2") == "Go.", is_repeated);
        assert_eq!(
            [&outcome["attempts"][0]["usage"]["input_tokens"], &outcome["usage"]["input_tokens"]],
            [10, 20]
        );
    }
}

#[test]
fn an_agents_lasting_failure_is_not_retried() {
    let sandbox = Sandbox::new();
    failing_claude(&sandbox, "", &[], 401);
    sandbox.run(["await", &delegate(&sandbox, "--retries 1 --retry-delay 0")]).exits(11);
    assert_eq!(attempts(&sandbox), 1);
}

#[test]
fn a_delay_that_the_cli_reports_is_honoured() {
    let in_two_hours = std::time::SystemTime::UNIX_EPOCH.elapsed().unwrap().as_secs() + 9000;
    for event in [
        json!({"type": "system", "subtype": "api_retry", "retry_delay_ms": 9_000_000}),
        json!({"type": "rate_limit_event", "rate_limit_info": {"status": "rejected", "resetsAt": in_two_hours}}),
    ] {
        let sandbox = Sandbox::new();
        failing_claude(&sandbox, "", &[event], 429);
        let id = delegate(&sandbox, "--retries 1 --retry-delay 0");
        sandbox.wait_for_state(&id, "waiting");
        assert!(sandbox.run(["status", &id, "--output", "text"]).text().contains("Z (in 2h"));
    }
}

#[test]
fn the_children_of_an_earlier_attempt_are_checked_once_at_the_end() {
    let sandbox = Sandbox::new();
    failing_claude(
        &sandbox,
        "[ $n = 1 ] && agentctl run --detach --name early -- true > /dev/null",
        &[],
        429,
    );
    let id = delegate(&sandbox, "--retries 1 --retry-delay 0");
    let last = sandbox.ok(["await", &id, "--follow"]);
    let child = named(&sandbox, "early");
    assert_eq!(column(&last["followed"][0]["uncollected_children"], "id"), [child.as_str()]);
    assert!(sandbox.read("prompt.3").contains(&child));
}

#[test]
fn a_waiter_that_a_failed_attempt_left_behind_acknowledges_nothing() {
    let sandbox = Sandbox::new();
    let script = format!(
        r#"{COUNT} [ $n = 2 ] && exec gate never
        agentctl run --detach --name child -- gate child
        (agentctl await --children; touch "$HOME/waited") &
        gate fail; exit 1"#
    );
    launch(&sandbox, "--retries 1 --retry-delay 0", &script);
    let child = named(&sandbox, "child");
    wait_until("it waits", || !sandbox.journal().side_files().live_waiters(|_| true).is_empty());
    sandbox.open("fail");
    wait_until("the second attempt begins", || attempts(&sandbox) == 2);
    sandbox.open("child");
    wait_until("the waiter ends", || sandbox.path("waited").exists());
    assert_eq!(sandbox.ok(["status", &child])["acknowledged_at"], json!(null));
}

#[test]
fn the_warnings_of_every_attempt_count() {
    const HOLD_THE_OUTPUT: &str = r#"[ $n = 1 ] &&
        agentctl run --detach --service --name server -- gate never > "$HOME/out" &&
        (agentctl await name:server &)"#;
    let denied = json!({"type": "system", "subtype": "permission_denied", "tool_name": "Edit"});
    let task = json!({"type": "system", "subtype": "task_started", "task_id": "t", "is_backgrounded": true, "description": "make"});
    let filtered = json!({"type": "user", "isSynthetic": true, "refusal_retry": true});
    for (before, events, code) in [
        ("", vec![denied], "permissions_denied"),
        ("", vec![task], "native_work_abandoned"),
        ("", vec![filtered], "reply_filtered"),
        (r#"[ $n = 1 ] && echo '{"type":"torn'"#, vec![], "output_line_skipped"),
        (HOLD_THE_OUTPUT, vec![], "output_abandoned"),
    ] {
        let sandbox = Sandbox::new();
        failing_claude(&sandbox, before, &events, 429);
        let id = delegate(&sandbox, "--retries 1 --retry-delay 0");
        let error = sandbox.run(["await", &id, "--strict"]).error(10, code);
        assert_eq!(error["details"]["state"], "completed");
    }
}

#[test]
fn the_warnings_of_a_failed_turn_count_when_its_automatic_turn_completes() {
    let sandbox = Sandbox::new();
    let denied = json!({"type": "system", "subtype": "permission_denied", "tool_name": "Edit"});
    let children = "if [ $n = 1 ]; then agentctl run --detach -- true; else agentctl await --children; fi > $HOME/out";
    failing_claude(&sandbox, children, &[denied], 400);
    let id = delegate(&sandbox, "");
    sandbox.run(["await", &id, "--follow", "--strict"]).error(10, "permissions_denied");
}

#[test]
fn a_retry_that_is_due_while_the_state_directory_is_away_leaves_its_place_free() {
    let sandbox = Sandbox::new();
    let script = format!("{COUNT} [ $n = 2 ]");
    let id = launch(&sandbox, "--max-parallel 1 --retries 1 --retry-delay 3s", &script);
    let holding = sandbox.journal().side_files().slots().join("holding").join(&id);
    wait_until("it backs off", || attempts(&sandbox) == 1 && !holding.exists());
    let (state, away) = (sandbox.path(".local/state"), sandbox.path(".local/away"));
    std::fs::rename(&state, &away).unwrap();
    // This outlasts the delay.
    let journal = away.join("agentctl/journal.redb");
    sandbox.run(["await", &id, "--timeout", "4s", "--journal", journal.to_str().unwrap()]).exits(9);
    assert!(!state.exists());
    std::fs::rename(&away, &state).unwrap();
    sandbox.ok(["await", &id]);
}
