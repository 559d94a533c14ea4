//! Which route a program is given, and what is sent on the two-way one.

use std::fs;

use serde_json::Value;

use crate::support::Sandbox;

const DELEGATE: [&str; 4] = ["delegate", "--harness", "claude", "see @notes"];

#[test]
fn a_script_that_ignores_its_arguments_and_reads_stdin_to_its_end_runs_once() {
    let sandbox = Sandbox::new();
    sandbox.claude("echo Done.", "");

    sandbox.ok(DELEGATE);

    let prompts: Vec<_> = sandbox.turns().into_iter().map(|turn| turn.prompt).collect();
    assert_eq!(prompts, ["see @notes"]);
}

#[test]
fn the_prompt_of_an_automatic_turn_is_marked_as_agentctls_own_and_the_users_is_not() {
    let sandbox = Sandbox::new();
    sandbox.claude("agentctl run --detach -- true > /dev/null; echo Later.", "echo Done.");
    fs::rename(sandbox.path("bin/claude"), sandbox.path("bin/scripted")).unwrap();
    // It takes one message, prints its result, and exits with its stdin still open.
    let converses = r#"[ "$1" = --version ] && echo 2.1.358 && exit; head -n 1 | scripted "$@""#;
    sandbox.script("converses", converses);
    sandbox.script("claude", "real=converses\nexec \"$real\" \"$@\"");

    sandbox.ok(DELEGATE);

    let turns = sandbox.turns().into_iter();
    let messages: Vec<Value> = turns.map(|it| serde_json::from_str(&it.prompt).unwrap()).collect();
    assert_eq!(messages[0]["message"]["content"], "see @notes");
    let is_marked: Vec<_> = messages.iter().map(|it| it["client_composed"] == true).collect();
    assert_eq!(is_marked, [false, true]);
}
