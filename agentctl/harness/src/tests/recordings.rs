//! What the real CLIs printed.

use super::*;

const RESUMABLE: [&str; 6] = [
    "claude-2.1.358",
    "codex-0.177.3",
    "opencode-1.19.5",
    "opencode-2.2.5",
    "omp-18.2.3",
    "gemini-0.72.0",
];

fn tokens(played: &Played) -> [Option<u64>; 2] {
    [played.usage().input_tokens, played.usage().output_tokens]
}

#[test]
fn the_answer_is_what_follows_the_last_tool_call() {
    for cli in RESUMABLE {
        let played = replay(&format!("{cli}/tool-call.jsonl"), None, 0);
        assert_eq!(played.result(), "TOOL ANSWER", "{cli}");
        assert_eq!(tokens(&played), [Some(200), Some(20)], "{cli}");
        assert_eq!(played.effects, [Effect::Session(played.session.unwrap().id)]);
    }
}

#[test]
fn the_answer_is_what_follows_a_hook_that_blocked() {
    for cli in ["claude-2.1.358", "gemini-0.72.0"] {
        assert_eq!(replay(&format!("{cli}/hook-block.jsonl"), None, 0).result(), "AFTER HOOK");
    }
}

#[test]
fn a_resumed_turn_reports_only_its_own_usage() {
    for cli in RESUMABLE {
        let first = replay(&format!("{cli}/success.jsonl"), None, 0);
        let second = replay(&format!("{cli}/resume.jsonl"), first.session.as_ref(), 0);
        assert_eq!([first.result(), second.result()], ["FIRST ANSWER", "SECOND ANSWER"]);
        assert_eq!(tokens(&first), [Some(100), Some(10)], "{cli}");
        assert_eq!(second.usage(), first.usage(), "{cli}");
    }
}

#[test]
fn context_is_the_last_call_and_an_unreported_figure_is_null() {
    for (cli, expected) in [
        ("claude-2.1.358", (Some(101), Some(1_000_000), Some(0.0006))),
        ("codex-0.177.3", (None, None, None)),
        ("opencode-1.19.5", (Some(110), None, Some(0.0))),
        ("opencode-2.2.5", (Some(110), None, Some(0.0))),
        ("omp-18.2.3", (Some(110), None, Some(0.0))),
        ("gemini-0.72.0", (None, None, None)),
    ] {
        let usage = replay(&format!("{cli}/tool-call.jsonl"), None, 0).usage();
        assert_eq!((usage.context_tokens, usage.context_window, usage.cost_usd), expected, "{cli}");
    }
    let failed_call = replay("omp-18.2.3/fail-400-after-tool.jsonl", None, 1);
    assert_eq!(failed_call.usage().context_tokens, Some(110));
    assert_eq!(replay("claude-2.1.358/fail-400.jsonl", None, 1).usage().context_tokens, None);
}

#[test]
fn a_failure_keeps_its_cause_its_partial_text_and_its_session() {
    let said = Some(("Running it.", ContentSource::Partial));
    for (path, status, cause, retryable, partial) in [
        ("claude-2.1.358/fail-400.jsonl", 1, "mock failure 400", false, None),
        ("claude-2.1.358/fail-429.jsonl", 1, "mock failure 429", true, None),
        ("codex-0.177.3/fail-401.jsonl", 1, "mock failure 401", false, None),
        ("opencode-1.19.5/fail-429.jsonl", 1, "mock failure 429", true, None),
        ("opencode-1.19.5/fail-400-after-tool.jsonl", 1, "mock failure 400", false, said),
        ("opencode-2.2.5/fail-400-after-tool.jsonl", 1, "mock failure 400", false, said),
        ("omp-18.2.3/fail-400-after-tool.jsonl", 1, "mock failure 400", false, said),
        ("gemini-0.72.0/fail-400-after-tool.jsonl", 144, "mock failure 400", false, said),
        ("gemini-0.72.0/fail-500.jsonl", 244, "mock failure 500", true, None),
        ("openclaw-2026.9.6/fail-400.json", 1, "provider rejected the request", false, None),
    ] {
        let played = replay(path, None, status);
        let failure = played.failure();
        assert_eq!(failure.code, FailureCode::NativeTurnFailed, "{path}");
        assert!(failure.message.contains(cause), "{path}: {failure:?}");
        assert_eq!((failure.retryable, played.answer()), (retryable, partial), "{path}");
        assert!(played.session.is_some(), "{path}");
        assert_eq!(replay(path, None, 0).failure().code, failure.code, "{path} with exit 0");
    }
}

#[test]
fn a_turn_that_was_stopped_keeps_what_it_had_said() {
    for (cli, status) in [("claude-2.1.358", 143), ("codex-0.177.3", 1)] {
        let played = replay(&format!("{cli}/sigterm-in-tool.jsonl"), None, status);
        assert_eq!(played.failure().code, FailureCode::NonzeroExit);
        assert_eq!(played.answer(), Some(("Running it.", ContentSource::Partial)));
    }
}

#[test]
fn opencode_that_was_refused_a_permission_has_no_answer() {
    let played = replay("opencode-1.19.5/perm-default.jsonl", None, 0);
    assert_eq!(played.failure().code, FailureCode::ResultExtractionFailed);
    assert_eq!(played.answer(), Some(("Running it.", ContentSource::Partial)));
}

#[test]
fn openclaw_answers_in_one_document() {
    let played = replay("openclaw-2026.9.6/success.json", None, 0);
    assert_eq!((played.result(), tokens(&played)), ("FIRST ANSWER", [Some(100), Some(10)]));

    let local = replay("openclaw-2026.9.6/local.json", None, 0);
    assert_eq!((local.result(), local.usage().context_tokens), ("SECOND ANSWER", Some(110)));
}

#[test]
fn hermes_answers_in_plain_text_and_names_its_session_on_stderr() {
    let mut driver = launch(&recipe("hermes"), None).driver;
    driver.on(Input::Stderr(recording("hermes-0.19.0/success.stderr").as_bytes()));
    let played = feed(driver, [recording("hermes-0.19.0/success.txt").as_bytes()], SUCCESS);
    assert_eq!(played.result(), "FIRST ANSWER\n");
    assert_eq!(played.session, Some(session("hermes", "20261225_102808_8d314c")));

    let failed = replay("hermes-0.19.0/fail-400.txt", None, 1);
    assert_eq!(failed.failure().code, FailureCode::NonzeroExit);
    assert_eq!(failed.answer(), Some(("HTTP 400: mock failure 400\n", ContentSource::Partial)));
}
