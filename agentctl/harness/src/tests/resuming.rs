//! Which sessions go on, and that a fresh one never passes for them.

use super::*;

#[track_caller]
fn assert_mismatch(played: &Played) {
    assert_eq!(played.failure().code, FailureCode::SessionMismatch);
    assert_eq!((&played.session, played.answer(), played.ending.usage), (&None, None, None));
}

#[test]
fn a_turn_in_another_session_is_stopped_at_once() {
    for path in [
        "claude-2.1.358/success.jsonl",
        "codex-0.177.3/resume-unknown-name.jsonl",
        "opencode-1.19.5/success.jsonl",
        "omp-18.2.3/success.jsonl",
        "gemini-0.72.0/success.jsonl",
    ] {
        let played = replay(path, Some(&session(harness_for(path), "not-a-uuid")), 0);
        assert_mismatch(&played);
        assert_eq!(played.effects, [Effect::Abort], "{path}");
    }
    let answer = json!({"type": "result", "result": "hi", "response": "hi", "turnId": "t",
                        "session_id": "new", "sessionId": "new"});
    for recipe in [recipe("cursor"), recipe("zcode"), declared()] {
        let played = play(&recipe, Some(&session("any", "old")), format!("{answer}\n"), SUCCESS);
        assert_mismatch(&played);
        assert_eq!(played.effects, [Effect::Abort], "{recipe:?}");
    }
}

#[test]
fn a_resumed_turn_that_never_names_its_session_is_not_believed() {
    let answer = lines(&[json!({"type": "result", "result": "hi"})]);
    assert_mismatch(&play(&recipe("cursor"), Some(&session("cursor", "old")), answer, SUCCESS));
}

#[test]
fn a_typed_no_such_session_is_a_mismatch_that_does_not_repeat_the_id() {
    let lost = session("claude", "0198c0de-0000-7000-8000-00000000dead");
    let claude = replay("claude-2.1.358/resume-unknown.jsonl", Some(&lost), 1);
    assert_mismatch(&claude);
    assert!(!claude.failure().message.contains(lost.id.as_str()));
    assert_mismatch(&play(&recipe("gemini"), Some(&lost), "", ProcessExit::Code(42)));

    let new_turn = play(&recipe("gemini"), None, "", ProcessExit::Code(42));
    assert_eq!(new_turn.failure().code, FailureCode::NonzeroExit);
}

#[test]
fn opencode_2_is_resumed_only_once_the_session_is_shown_to_exist() {
    let (recipe, session) = (recipe("opencode"), session("opencode", "ID"));
    let resume = |version: &str, export_status| {
        let mut asked = Vec::new();
        let turn = TurnRequest::new(&recipe, "hello", Some(&session));
        let launch = start(&turn, &mut |probe| {
            asked.push(probe.args.join(" "));
            let status = if probe.args[0] == "session" { export_status } else { 0 };
            Ok(Probed { exit: ProcessExit::Code(status), stdout: version.into() })
        });
        (launch.map(|it| it.invocation.args.join(" ")).map_err(|failure| failure.code), asked)
    };

    let (line, asked) = resume("opencode v2.2.5\n", 0);
    assert_eq!(line.unwrap(), "run --format json --standalone --session ID");
    assert_eq!(asked, ["--version", "session export ID --standalone"]);
    assert_eq!(resume("opencode v2.10.0\n", 1).0, Err(FailureCode::SessionMismatch));
    assert_eq!(resume("1.19.5\n", 1).1, ["--version"]);
    for unsupported in ["opencode v2.2.4", "0.0.0-beta", "local"] {
        assert_eq!(resume(unsupported, 0).0, Err(FailureCode::SpawnFailed));
    }
}

#[test]
fn automatic_continuation_follows_the_table() {
    use FailureCode::{NativeTurnFailed, NonzeroExit, ResultExtractionFailed, Signal};
    // After a completed turn, after a reported failure, and by hand after a cancel.
    let table = [
        (recipe("claude"), [true, true, true]),
        (recipe("codex"), [true, true, true]),
        (with_access("zcode", Access::Coding), [true, false, true]),
        (recipe("opencode"), [true, false, true]),
        (recipe("omp"), [true, false, true]),
        (recipe("gemini"), [true, false, true]),
        (recipe("acp"), [true, false, true]),
        (recipe("devin"), [true, false, true]),
        (declared(), [true, false, true]),
        (recipe("cursor"), [true, false, false]),
        (with_args("zcode", "--mode plan"), [false; 3]),
        (with_args("devin", "-p"), [false; 3]),
        (recipe("hermes"), [false; 3]),
        (recipe("openclaw"), [false; 3]),
        (recipe("mine"), [false; 3]),
    ];
    for (recipe, expected) in table {
        let session = session("any", "ID");
        let after = |ending| resumes_automatically(&recipe, &session, &ending).is_ok();
        let failed = |code| after(Ending::failed(Failure::new(code, "")));
        let by_hand = can_resume(&recipe, &session, State::Cancelled).is_ok();
        let actual = [after(Ending::default()), failed(NativeTurnFailed), by_hand];
        assert_eq!(actual, expected, "{recipe:?}");
        assert_eq!(has_resume_route(&recipe), expected[0], "{recipe:?}");
        assert!(![NonzeroExit, Signal, ResultExtractionFailed].into_iter().any(failed));
    }
}

#[test]
fn gemini_cannot_resume_a_session_in_which_the_model_never_replied() {
    let resumable = |case| {
        let session = replay(&format!("gemini-0.72.0/{case}.jsonl"), None, 1).session.unwrap();
        can_resume(&recipe("gemini"), &session, State::Failed)
    };
    assert!(resumable("fail-500").unwrap_err().contains("replied once"));
    assert_eq!(resumable("fail-400-after-tool"), Ok(()));
}

#[test]
fn zcode_resumes_from_version_0_17() {
    let recipe = with_access("zcode", Access::Coding);
    let answer = lines(&[json!({"sessionId": "ID", "turnId": "t", "response": "hi"})]);
    for (version, resumes) in [("zcode 0.17.0", true), ("zcode 0.16.9", false), ("?", false)] {
        let turn = TurnRequest::new(&recipe, "hello", None);
        let played =
            feed(start_version(&turn, version).unwrap().driver, [answer.as_bytes()], SUCCESS);
        let verdict = resumes_automatically(&recipe, &played.session.unwrap(), &played.ending);
        assert_eq!(verdict.is_ok(), resumes, "{version}");

        let known = session("zcode", "ID");
        assert_eq!(
            start_version(&TurnRequest { resume: Some(&known), ..turn }, version).is_ok(),
            resumes
        );
    }
}

#[test]
fn totals_outlive_a_failed_turn_and_a_reset_total_is_unknown() {
    let turn = |before: Option<&Session>, last: Value| {
        let said =
            json!({"type": "item.completed", "item": {"type": "agent_message", "text": "hi"}});
        let events = [json!({"type": "thread.started", "thread_id": "ID"}), said, last];
        play(&recipe("codex"), before, lines(&events), SUCCESS)
    };
    let total = |input: u64| json!({"type": "turn.completed", "usage": {"input_tokens": input}});

    let first = turn(None, total(100));
    let failed = turn(first.session.as_ref(), json!({"type": "turn.failed"}));
    let third = turn(failed.session.as_ref(), total(130));
    let reset = turn(third.session.as_ref(), total(7));
    let inputs = [first, failed, third, reset].map(|played| played.usage().input_tokens);
    assert_eq!(inputs, [Some(100), None, Some(30), None]);
}
