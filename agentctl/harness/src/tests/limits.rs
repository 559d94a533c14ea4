//! Each limit, at its edge.

use agentctl_journal::internal::{MAX_ANSWER_BYTES, MAX_DETAIL_BYTES, Notice};

use super::*;
use crate::answer::MAX_TEXT_BYTES;
use crate::lines::MAX_LINE_BYTES;

const PIPE: usize = 64 << 10;

#[test]
fn a_line_over_the_limit_is_skipped_and_the_run_goes_on() {
    let long = |length: usize| {
        let event = r#"{"session_id":"ID"}"#;
        event.to_owned() + &" ".repeat(length - event.len())
    };
    for (length, skipped) in [(MAX_LINE_BYTES, false), (MAX_LINE_BYTES + 1, true)] {
        let stdout = long(length) + "\n" + r#"{"type":"result","result":"hi"}"#;
        for size in [PIPE, stdout.len()] {
            let played =
                feed(launch(&declared(), None).driver, stdout.as_bytes().chunks(size), SUCCESS);
            assert_eq!(played.result(), "hi");
            assert_eq!(played.session.is_none(), skipped);
            assert_eq!(played.ending.notices.contains(&Notice::OutputLineSkipped), skipped);
        }
    }
}

#[test]
fn a_long_answer_is_whole_up_to_the_limit_and_then_cut_between_characters() {
    for (tail, kept) in [("x", MAX_TEXT_BYTES), ("é", MAX_TEXT_BYTES - 1)] {
        let text = "x".repeat(MAX_TEXT_BYTES - 1) + tail;
        let played = play(&recipe("hermes"), None, &text, SUCCESS);
        assert_eq!(played.result().len(), kept);
        assert_eq!(played.ending.answer.unwrap().truncated, kept < text.len());
    }
}

#[test]
fn a_command_keeps_just_enough_to_cut_its_answer() {
    for (length, truncated) in [(MAX_ANSWER_BYTES, false), (2 * MAX_ANSWER_BYTES, true)] {
        let played =
            feed(driver(&name("process")).unwrap(), vec![b'x'; length].chunks(PIPE), SUCCESS);
        let answer = played.ending.answer.unwrap();
        assert_eq!(
            (answer.bytes.len(), answer.truncated),
            (length.min(MAX_ANSWER_BYTES + 4), truncated)
        );
    }
}

#[test]
fn a_cause_is_cut_to_what_a_record_keeps() {
    let cause = "€".repeat(MAX_DETAIL_BYTES);
    let failed = json!({"type": "result", "is_error": true, "result": cause});
    assert_eq!(play_events("mine", &[failed]).failure().message, "€".repeat(MAX_DETAIL_BYTES / 3));
}

#[test]
fn claude_keeps_the_latest_text_and_context_however_much_follows_them() {
    let said = |parent: Value, block: Value, tokens: u64| {
        let message = json!({"content": [block], "usage": {"input_tokens": tokens}});
        format!(r#"{{"type":"assistant","parent_tool_use_id":{parent},"message":{message}}}"#)
    };
    let text = |text| json!({"type": "text", "text": text});
    for (count, bytes) in [(1, 0), (9, 1 << 20), (1, 5 << 20)] {
        let call = json!({"type": "tool_use", "input": {"text": "x".repeat(bytes)}});
        let mut events = vec![said(Value::Null, text("old"), 1), said(Value::Null, text("new"), 2)];
        events.extend(vec![said(Value::Null, call, 3); count]);
        events.push(said(json!("task"), text("a subagent"), 4));

        let played = play(&recipe("claude"), None, events.join("\n"), ProcessExit::Code(1));

        assert_eq!(played.answer(), Some(("new", ContentSource::Partial)));
        assert_eq!(played.usage().context_tokens, Some(3));
    }
}
