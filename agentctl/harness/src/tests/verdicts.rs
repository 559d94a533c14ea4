//! Streams that no recording holds.

use super::*;

fn result(text: &str) -> Value {
    json!({"type": "result", "subtype": "success", "is_error": false, "result": text})
}

fn assistant(text: &str) -> Value {
    json!({"type": "assistant", "message": {"content": [{"type": "text", "text": text}]}})
}

#[test]
fn a_command_is_judged_by_its_exit_status_alone() {
    let run =
        |stdout: &str, exit| feed(driver(&name("process")).unwrap(), [stdout.as_bytes()], exit);
    for text in ["", r#"{"type":"result","is_error":true,"result":"timed out"}"#] {
        let played = run(text, SUCCESS);
        assert_eq!(played.ending.failure, None);
        assert_eq!(played.answer(), Some((text, ContentSource::Stdout)));
    }
    let failed = run("marker", ProcessExit::Code(23));
    assert_eq!(failed.failure().code, FailureCode::NonzeroExit);
    assert_eq!(failed.answer(), Some(("marker", ContentSource::Stdout)));
    assert_eq!(run("", ProcessExit::Signal(9)).failure().code, FailureCode::Signal);
}

#[test]
fn exit_0_without_an_answer_is_a_failure_in_every_harness() {
    for harness in names().chain(["mine"]) {
        let played = play(&recipe(harness), None, "\n", SUCCESS);
        assert_eq!(played.failure().code, FailureCode::ResultExtractionFailed, "{harness}");
        assert_eq!((played.answer(), played.ending.usage), (None, None), "{harness}");
    }
    let empty = play_events("claude", &[assistant("so far"), result(" \n\t ")]);
    assert_eq!(empty.failure().code, FailureCode::ResultExtractionFailed);
    assert_eq!(empty.answer(), Some(("so far", ContentSource::Partial)));
}

#[test]
fn a_reported_success_still_needs_a_clean_exit() {
    let played = play(&recipe("claude"), None, lines(&[result("hi")]), ProcessExit::Code(3));
    assert_eq!(played.failure().code, FailureCode::NonzeroExit);
    assert_eq!(played.answer(), Some(("hi", ContentSource::Partial)));
}

#[test]
fn words_in_text_decide_nothing() {
    let alarming = "API Error: 429 rate limit, timed out";
    assert_eq!(play_events("claude", &[result(alarming)]).result(), alarming);
    let said =
        json!({"type": "item.completed", "item": {"type": "agent_message", "text": alarming}});
    let failed =
        play_events("codex", &[said, json!({"type": "turn.failed", "error": {"message": "No."}})]);
    assert!(!failed.failure().retryable);
}

#[test]
fn unknown_events_and_members_of_the_wrong_type_lose_nothing_else() {
    let odd = json!({"type": "result", "result": "hi", "session_id": 7, "total_cost_usd": "free",
                     "usage": {"input_tokens": -1, "output_tokens": 5}, "modelUsage": [1]});
    let noise = [json!({"type": "new"}), json!({"type": 3}), json!(["result"]), json!(null)];
    let played = play_events("claude", &[&[odd][..], &noise].concat());
    assert_eq!(played.result(), "hi");
    assert_eq!(played.usage(), Usage { output_tokens: Some(5), ..Usage::default() });

    let unclear = json!({"type": "result", "result": "hi", "is_error": "true"});
    assert_eq!(play_events("mine", &[unclear]).failure().code, FailureCode::NativeTurnFailed);
}

#[test]
fn broken_text_is_repaired_and_a_last_line_needs_no_newline() {
    let stdout =
        b"banner\r\n\xff\n{\"type\":\"result\",\"result\":\"a\xffb \\ud83d \\ud83d\\ude00\"}";
    assert_eq!(play(&declared(), None, stdout, SUCCESS).result(), "a\u{fffd}b \u{fffd} 😀");
}

#[test]
fn claude_is_judged_by_its_last_round() {
    let init = json!({"type": "system", "subtype": "init"});
    let spent = |text| json!({"type": "result", "result": text, "usage": {"output_tokens": 5}});
    let twice = play_events("claude", &[spent("first"), init.clone(), spent("second")]);
    assert_eq!((twice.result(), twice.usage().output_tokens), ("first\n\nsecond", Some(10)));
    assert_eq!(twice.effects, []);

    let unfinished = play_events("claude", &[result("first"), init]);
    assert_eq!(unfinished.failure().code, FailureCode::ResultExtractionFailed);
    let limit = play_events("claude", &[json!({"type": "result", "subtype": "error_max_turns"})]);
    assert_eq!(limit.failure().message, "error_max_turns");
}

#[test]
fn claude_counts_its_cache_as_input_and_no_helper_as_context() {
    let usage = json!({"input_tokens": 1, "cache_read_input_tokens": 20,
                       "cache_creation_input_tokens": 300, "output_tokens": 4000});
    let played = play_events(
        "claude",
        &[
            json!({"type": "assistant", "message": {"model": "main", "usage": usage}}),
            json!({"type": "assistant", "parent_tool_use_id": "t",
               "message": {"model": "small", "usage": {"input_tokens": 9}}}),
            json!({"type": "result", "result": "hi", "usage": usage, "modelUsage": {
            "main[1m]": {"canonicalModel": "main", "contextWindow": 1_000_000},
            "small": {"contextWindow": 200_000}}}),
        ],
    );
    let expected = Usage {
        input_tokens: Some(321),
        cached_input_tokens: Some(20),
        output_tokens: Some(4000),
        context_tokens: Some(4321),
        context_window: Some(1_000_000),
        cost_usd: None,
    };
    assert_eq!(played.usage(), expected);
}

#[test]
fn codex_notices_of_a_retry_are_not_failures() {
    let notice = json!({"type": "error", "message": "Reconnecting... 1/5"});
    let said = json!({"type": "item.completed", "item": {"type": "agent_message", "text": "hi"}});
    let ends = |last| play_events("codex", &[notice.clone(), said.clone(), notice.clone(), last]);
    assert_eq!(ends(json!({"type": "turn.completed"})).result(), "hi");

    let failed = ends(json!({"type": "turn.failed", "error": {"message": "gone"}}));
    assert_eq!(failed.failure().message, "gone");
    assert_eq!(failed.answer(), Some(("hi", ContentSource::Partial)));
}

#[test]
fn an_answer_that_the_model_could_not_finish_is_partial() {
    let opencode = [
        json!({"type": "text", "part": {"text": "half"}}),
        json!({"type": "step_finish", "part": {"reason": "length"}}),
    ];
    let omp = [json!({"type": "message_end", "message": {"role": "assistant",
                      "stopReason": "length", "content": [{"type": "text", "text": "half"}]}})];
    for played in [play_events("opencode", &opencode), play_events("omp", &omp)] {
        assert!(played.failure().message.ends_with("length"));
        assert_eq!(played.answer(), Some(("half", ContentSource::Partial)));
    }
}

#[test]
fn cursor_is_finished_at_its_result() {
    let events = lines(&[assistant("last words"), result(""), assistant("too late")]);
    let played = play(&recipe("cursor"), None, events, ProcessExit::Dismissed);
    assert_eq!(played.result(), "last words");
    assert_eq!(played.effects, [Effect::Finished]);

    let failed = json!({"type": "result", "is_error": true, "result": "no credit"});
    assert_eq!(play_events("cursor", &[failed]).failure().message, "no credit");
}

#[test]
fn what_cursor_says_before_a_tool_call_is_not_the_answer() {
    let call = |subtype| {
        json!({"type": "tool_call", "subtype": subtype, "call_id": "c",
               "tool_call": {"readToolCall": {"args": {"path": "a"}}}})
    };
    let turn = |before: &[Value], after: &[Value], joined| {
        let calls = [call("started"), call("completed")];
        play_events("cursor", &[before, &calls, after, &[result(joined)]].concat())
    };
    let narration = [assistant("I will look.")];
    assert_eq!(turn(&narration, &[assistant("42")], "I will look.42").result(), "42");

    let unanswered = turn(&narration, &[], "I will look.");
    assert_eq!(unanswered.failure().code, FailureCode::ResultExtractionFailed);
    assert_eq!(unanswered.answer(), Some(("I will look.", ContentSource::Partial)));

    // As `run` reads a command line with `--stream-partial-output`.
    let with = |mut event: Value, member: &str| {
        event[member] = 1.into();
        event
    };
    let piece = |text| with(assistant(text), "timestamp_ms");
    let before = [piece("I will "), piece("look."), with(piece("I will look."), "model_call_id")];
    let after = [piece("4"), piece(" "), piece("2"), assistant("I will look.4 2")];
    assert_eq!(turn(&before, &after, "I will look.4 2").result(), "4 2");
}

#[test]
fn zcode_is_read_past_banners_colours_and_logs() {
    let log = json!({"level": "warn", "sessionId": "other", "error": {"message": "slow"}});
    let printed = |last: Value| {
        let stdout = format!("ZCode\n{{ banner\n{log:#}\n\x1b[1;32m{last:#}\x1b[0m\n{log}\n");
        play(&recipe("zcode"), None, stdout, SUCCESS)
    };
    let played = printed(json!({"sessionId": "ID", "turnId": "t", "response": "a\n}\nb"}));
    assert_eq!(played.result(), "a\n}\nb");
    assert_eq!(played.session, Some(session("zcode", "ID")));

    assert_eq!(
        printed(json!({"sessionId": "ID", "response": "no turn id"})).result(),
        "no turn id"
    );
    let unfinished = printed(json!({"sessionId": "ID"}));
    assert_eq!(unfinished.failure().code, FailureCode::ResultExtractionFailed);
}

#[test]
fn zcode_gives_the_answer_of_every_round_and_its_usage() {
    let summary = json!({
        "sessionId": "ID", "response": "remark", "turnResponses": ["report", "remark"],
        "usage": {"inputTokens": 100, "cacheReadTokens": 80, "cacheWriteTokens": 5,
                  "outputTokens": 10, "totalTokens": 110},
        "projection": {"contextUsed": 60, "contextWindow": 200_000},
    });
    let played = play_events("zcode", &[summary]);
    assert_eq!(played.result(), "report\n\nremark");
    let expected = Usage {
        input_tokens: Some(100),
        cached_input_tokens: Some(80),
        output_tokens: Some(10),
        cost_usd: None,
        context_tokens: Some(60),
        context_window: Some(200_000),
    };
    assert_eq!(played.usage(), expected);
}

#[test]
fn the_notices_of_hermes_are_no_part_of_its_answer() {
    let denied = "\r\n  ⏱ Timeout — denying command\r\n";
    let printed = |stdout: &str| {
        feed(launch(&recipe("hermes"), None).driver, stdout.as_bytes().chunks(1), SUCCESS)
    };
    let played = printed(&format!("{denied}{denied}\n  Done."));
    assert_eq!(played.result(), "\n  Done.");
    assert_eq!(played.ending.shortfalls.denied_tools, ["terminal"]);

    for answer in [format!("It printed:\n{denied}"), format!("{}{denied}", " ".repeat(1 << 10))] {
        let played = printed(&answer);
        assert_eq!((played.result(), played.ending.shortfalls.denied_tools.len()), (&*answer, 0));
    }

    let halted = printed("⚠️  Reached maximum iterations (1). Requesting summary...\nSo far.");
    assert_eq!(halted.failure().code, FailureCode::NativeTurnFailed);
    assert_eq!(halted.answer(), Some(("So far.", ContentSource::Partial)));

    let cut = printed("The\n\n⚠️ No reply: streaming stopped early.\n");
    assert_eq!(cut.failure().message, "hermes has no reply: streaming stopped early.");
}

#[test]
fn openclaw_gives_the_cost_of_the_whole_run() {
    let envelope = json!({"ok": true, "status": "ok", "final": "hi", "costUsd": 0.0021,
                          "usage": {"input": 120, "output": 8, "total": 128}});
    assert_eq!(play_events("openclaw", &[envelope]).usage().cost_usd, Some(0.0021));
}

#[test]
fn generic_lines_are_observed_only_when_something_changes() {
    let progress = json!({"type": "progress", "session_id": "ID"});
    let attention = json!({"type": "attention", "message": "approve?", "session_id": "--flag"});
    let events = [&progress, &attention, &attention, &progress, &progress].map(Value::clone);
    let expected = [
        Effect::Session("ID".parse().unwrap()),
        Effect::Attention("approve?".into()),
        Effect::Progress,
    ];
    assert_eq!(play_events("mine", &events).effects, expected);
}

#[test]
fn a_generic_line_of_any_type_can_name_a_new_session() {
    let log = |id: &str| json!({"type": "log", "was": {"session_id": "ID"}, "session_id": id});
    let expected = ["ID", "ID2", "ID"].map(|id| Effect::Session(id.parse().unwrap()));
    assert_eq!(play_events("mine", &["ID", "ID", "ID2", "ID"].map(log)).effects, expected);
}
