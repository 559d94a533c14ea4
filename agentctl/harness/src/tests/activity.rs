//! What the adapters say that an agent is doing.

use std::collections::BTreeSet;

use ActivityKind::{Exit, Message, Retry, Tool};
use agentctl_journal::internal::MAX_SUMMARY_BYTES;

use super::*;
use crate::activity::MAX_MESSAGE_BYTES;

#[test]
fn a_turn_shows_each_message_and_tool_call_once() {
    for (cli, call) in [
        ("claude-2.1.358", "Bash: echo hello"),
        ("codex-0.177.3", "shell: /bin/bash -lc 'echo hello'"),
        ("opencode-1.19.5", "bash: echo hello"),
        ("opencode-2.2.5", "shell: echo hello"),
        ("omp-18.2.3", "bash: echo hello"),
        ("gemini-0.72.0", "run_shell_command: echo hello"),
    ] {
        let exit = format!("0: {call}");
        let mut expected =
            vec![(Message, "Running it."), (Tool, call), (Exit, &exit), (Message, "TOOL ANSWER")];
        // Gemini CLI does not report a command's status.
        expected.retain(|&(kind, _)| kind != Exit || !cli.starts_with("gemini"));
        let played = replay(&format!("{cli}/tool-call.jsonl"), None, 0);
        let shown = Vec::from_iter(played.activity.iter().map(|(kind, text)| (*kind, &**text)));
        assert_eq!(shown, expected, "{cli}");
    }
}

#[test]
fn a_retry_shows_with_its_cause() {
    let (kind, text) = &replay("codex-0.177.3/fail-401.jsonl", None, 1).activity[0];
    assert!(*kind == Retry && text.contains("1/5 (unexpected status 401"), "{text}");

    let claude = json!({"type": "system", "subtype": "api_retry", "attempt": 2, "max_retries": 10,
                        "error": "rate_limit"});
    let omp = json!({"type": "auto_retry_start", "attempt": 2, "maxAttempts": 10,
                     "errorMessage": "rate_limit"});
    for (harness, event) in [("claude", claude), ("omp", omp)] {
        assert_eq!(
            play_events(harness, &[event]).activity,
            [(Retry, "2 of 10: rate_limit".into())]
        );
    }
}

#[test]
fn a_message_is_bounded_and_a_tool_call_is_one_short_line() {
    let long = "é\n".repeat(MAX_MESSAGE_BYTES);
    let content = json!([{"type": "text", "text": long},
        {"type": "tool_use", "name": "Bash", "input": {"command": long}},
        {"type": "tool_use", "name": "Agent", "input": {"prompt": "private"}}]);
    let played =
        play_events("claude", &[json!({"type": "assistant", "message": {"content": content}})]);
    let [(Message, said), (Tool, call), (Tool, subagent)] = &played.activity[..] else {
        panic!("{:?}", played.activity)
    };
    assert_eq!(said, &format!("{}…", &long[..MAX_MESSAGE_BYTES - 1]));
    assert!(call.starts_with("Bash: é é") && call.ends_with('…'), "{call}");
    assert!(call.len() <= MAX_SUMMARY_BYTES);
    assert_eq!(subagent, "Agent");
}

#[test]
fn every_program_in_the_table_is_known_to_take_a_prompt() {
    let known: BTreeSet<_> = crate::mentions::AGENT_PROGRAMS.into();
    assert_eq!(known, CLIS.iter().flat_map(|cli| cli.adapter.programs).copied().collect());
}
