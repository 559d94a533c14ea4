//! An agent goes on in its session, and only an agent that has done nothing starts again.

use serde_json::{Value, json};

use super::{answer, block_the_pool, crash, delegate, lost_in_the_queue, successor};
use super::{wait_for_line, why_skipped};
use crate::support::{Sandbox, column, wait_until};

/// Has the scripted agent report a call of a tool. Its own stdout is the answer, so this goes past that.
const CALL_A_TOOL: &str = r#"echo '{"type":"assistant","message":{"content":[{"type":"tool_use","id":"t","name":"Bash","input":{"command":"make"}}]}}' >&3"#;

/// A CLI whose turn fails for a cause that passes.
pub(super) const OVERLOADED: &str = r#"cat > /dev/null; echo '{"type":"system","subtype":"init","session_id":"scripted-session-0"}'
        echo '{"type":"result","subtype":"success","is_error":true,"api_error_status":529,"result":"API Error: 529 Overloaded","session_id":"scripted-session-0"}'; exit 1"#;

/// As `Sandbox::claude`, with the CLI's stdout on descriptor 3.
pub(super) fn install(sandbox: &Sandbox, first_turn: &str, resumed_turn: &str) {
    sandbox.claude(first_turn, resumed_turn);
    let script = sandbox.read("bin/claude");
    sandbox.script("claude", &format!("exec 3>&1\n{script}"));
}

pub(super) fn wait_for_session(sandbox: &Sandbox, id: &str) {
    let read = || {
        sandbox
            .journal()
            .read(sandbox.journal().busy_deadline(), |now| now.execution(id.parse().unwrap()))
    };
    wait_until("its session is recorded", || read().unwrap().session.is_some());
}

fn wait_for_tool_call(sandbox: &Sandbox, id: &str) {
    wait_for_session(sandbox, id);
    let path = sandbox.journal().side_files().order(id.parse().unwrap());
    wait_until("its order has the call", || std::fs::read(&path).unwrap()[16..32] == [0; 16]);
}

#[test]
fn an_agent_that_had_worked_goes_on_in_its_session_and_its_worktree_and_is_checked() {
    let sandbox = Sandbox::new();
    sandbox.repository();
    let first_turn = format!("echo half > made; {CALL_A_TOOL}; gate never");
    install(&sandbox, &first_turn, "echo whole >> made; echo Done.");
    sandbox.script("has-both", "grep -q half made && grep -q whole made");
    let id = delegate(&sandbox, "--worktree --verify has-both --access coding", "Make the walrus.");
    wait_for_tool_call(&sandbox, &id);
    crash(&sandbox, &id);

    assert_eq!(sandbox.ok(["resume", "--all"])["resumed"][0]["how"], "session");
    let last = sandbox.ok(["await", &id, "--follow", "--strict"]);
    assert_eq!(
        json!([answer(&last), last["outcome"]["verification"]["passed"]]),
        json!(["Done.", true])
    );
    let turns = sandbox.turns();
    assert!(turns[1].args.windows(2).any(|it| it == ["--resume", "scripted-session-1"]));
    assert!(turns[1].prompt.starts_with("Your last turn was interrupted"), "{}", turns[1].prompt);
    assert!(!turns[1].prompt.contains("walrus"), "its session has the task");
    assert_eq!(turns[1].cwd, turns[0].cwd);
    assert!(sandbox.run(["diff", &id]).success().text().contains("+half\n+whole\n"));
    sandbox.ok(["apply", &id]);
    assert_eq!(sandbox.read("project/made"), "half\nwhole\n");
    assert_eq!(sandbox.ok(["inbox"])["total"], 0);
}

#[test]
fn an_agent_that_had_called_no_tool_gets_its_task_again_even_if_its_session_was_never_saved() {
    let sandbox = Sandbox::new();
    sandbox.claude("gate go; echo Done.", "");
    let id = delegate(&sandbox, "", "Make the walrus.");
    wait_for_session(&sandbox, &id);
    sandbox.terminate_owner(&id);
    let forgetful = r#"case "$*" in *--resume*) cat > "$HOME/resumed"; echo 'No conversation found with session ID' >&2; exit 1;; esac"#;
    sandbox.script("claude", &format!("{forgetful}\n{}", sandbox.read("bin/claude")));

    sandbox.open("go");
    sandbox.ok(["resume", &id]);
    assert_eq!(answer(&sandbox.ok(["await", &id, "--follow"])), "Done.");
    let told = sandbox.read("resumed");
    assert!(told.contains("at a shutdown") && told.contains("Make the walrus."), "{told}");
    assert_eq!(sandbox.turns()[1].prompt, sandbox.turns()[0].prompt);
}

#[test]
fn an_agent_that_had_worked_is_not_started_again_when_its_session_has_gone() {
    let sandbox = Sandbox::new();
    install(&sandbox, &format!("{CALL_A_TOOL}; gate never"), "");
    let id = delegate(&sandbox, "--retries 2 --retry-delay 1ms", "Make the walrus.");
    wait_for_tool_call(&sandbox, &id);
    crash(&sandbox, &id);
    sandbox.script(
        "claude",
        r#"echo x >> "$HOME/tries"; echo 'No conversation found with session ID' >&2; exit 1"#,
    );
    sandbox.ok(["resume", &id]);
    let failed = sandbox.run(["await", &id, "--follow"]);
    let failure = &failed.exits(11).json["error"]["details"]["outcome"]["failure"];
    assert!(failure.to_string().contains("No conversation found"), "{failure}");
    assert_eq!(sandbox.read("tries"), "x\n");
}

#[test]
fn an_agent_that_was_killed_before_it_named_its_session_needs_rerun() {
    let sandbox = Sandbox::new();
    sandbox.script("claude", r#"echo x >> "$HOME/began"; gate never"#);
    let id = delegate(&sandbox, "", "Make the walrus.");
    wait_for_line(&sandbox, "began");
    crash(&sandbox, &id);
    sandbox.claude("echo Done.", "");
    assert_eq!(why_skipped(&sandbox.ok(["resume", "--all"]), &id), "may_have_begun");
    sandbox.ok(["resume", "--all", "--rerun"]);
    assert_eq!(answer(&sandbox.ok(["await", &id, "--follow"])), "Done.");
    assert_eq!(sandbox.turns()[0].prompt.trim_end(), "Make the walrus.");
}

#[test]
fn a_later_turn_that_never_began_gets_its_own_prompt_in_the_session() {
    let sandbox = Sandbox::new();
    sandbox.claude("echo One.", "echo Two.");
    let first = delegate(&sandbox, "", "First.");
    sandbox.ok(["await", &first]);
    block_the_pool(&sandbox);
    let id = sandbox.run(["continue", &first, "--detach", "--pool", "p", "Second."]).id();
    sandbox.kill_owner(&id);
    sandbox.ok(["resume", "--all"]);
    sandbox.open("slot");
    assert_eq!(answer(&sandbox.ok(["await", &id, "--follow"])), "Two.");
    assert_eq!(sandbox.turns()[1].prompt.trim_end(), "Second.");
}

#[test]
fn a_later_turn_whose_session_cannot_be_resumed_is_skipped_even_with_rerun() {
    let sandbox = Sandbox::new();
    sandbox.claude("echo One.", "echo Two.");
    let first = delegate(&sandbox, "", "First.");
    sandbox.ok(["await", &first]);
    block_the_pool(&sandbox);
    let id = sandbox.run(["continue", &first, "--detach", "--pool", "p", "Second."]).id();
    sandbox.kill_owner(&id);
    let forgotten = sandbox.journal().write(|transaction| {
        let mut work = transaction.execution(id.parse().unwrap())?;
        work.session = None;
        transaction.put(&work)
    });
    forgotten.unwrap();
    let reply = sandbox.ok(["resume", "--all", "--rerun"]);
    assert_eq!((why_skipped(&reply, &id), &reply["resumed"]), ("no_session".into(), &json!([])));
}

#[test]
fn a_resumed_agent_still_asks_and_a_message_that_it_never_got_is_named() {
    let sandbox = Sandbox::new();
    sandbox.asker(&[&[json!("make")]]);
    block_the_pool(&sandbox);
    let id = sandbox.run("delegate --detach --harness acp --ask --pool p Go.".split(' ')).id();
    sandbox.ok(["steer", &id, "Mind the walrus."]);
    sandbox.kill_owner(&id);

    let reply = sandbox.run(["resume", "--all"]);
    assert_eq!(reply.warnings(), ["message_not_delivered"]);
    let next = successor(&reply.result(), &id);
    sandbox.open("slot");
    sandbox.wait_for_requests(&next, 1);
    sandbox.ok(["answer", &next, "--allow"]);
    assert_eq!(answer(&sandbox.ok(["await", &id, "--follow"])), "Done.");
    assert_eq!(sandbox.responses(), ["1 allow"]);
}

#[test]
fn a_turn_that_failed_for_a_passing_cause_goes_on_and_one_that_was_continued_does_not() {
    let sandbox = Sandbox::new();
    sandbox.script("claude", OVERLOADED);
    let [id, continued] = [(); 2].map(|()| delegate(&sandbox, "", "Make the walrus."));
    for id in [&id, &continued] {
        let failed = sandbox.run(["await", id]);
        assert_eq!(
            failed.exits(11).json["error"]["details"]["outcome"]["failure"]["cause"],
            "overloaded"
        );
    }
    sandbox.claude("", "echo Done.");
    sandbox.ok(["continue", &continued, "By hand."]);
    assert!(!super::orders(&sandbox).contains(&continued));
    assert_eq!(column(&sandbox.ok(["resume", "--all"])["resumed"], "execution_id"), [id.as_str()]);
    assert_eq!(answer(&sandbox.ok(["await", &id, "--follow"])), "Done.");
}

#[test]
fn an_agent_resumes_only_its_own_work() {
    let sandbox = Sandbox::new();
    block_the_pool(&sandbox);
    let persons = lost_in_the_queue(&sandbox, "", "true");
    let as_session = |session: &str, words: &[&str]| -> Value {
        sandbox.agentctl(words).env("CLAUDE_CODE_SESSION_ID", session).run().result()
    };
    let own = as_session("mine", &["run", "--detach", "--pool", "p", "--", "true"])["id"].take();
    let own = own.as_str().unwrap();
    sandbox.kill_owner(own);

    let refused = as_session("another", &["resume", own, &persons]);
    assert_eq!(column(&refused["skipped"], "reason"), ["not_allowed"; 2]);
    assert_eq!(sandbox.ok(["status", own])["state"], "waiting", "it was not even settled");
    let reply = as_session("mine", &["resume", "--all"]);
    assert_eq!(
        json!([column(&reply["resumed"], "execution_id"), reply["skipped"]]),
        json!([[own], []])
    );
    assert_eq!(sandbox.children_of_session("claude", "mine"), [successor(&reply, own)]);
}

#[test]
fn finding_that_a_session_was_never_saved_uses_no_retry_and_adds_none() {
    for retries in [0, 1] {
        let sandbox = Sandbox::new();
        sandbox.claude("gate never", "");
        let flags = if retries == 0 { "" } else { "--retries 1 --retry-delay 1ms" };
        let id = delegate(&sandbox, flags, "Make the walrus.");
        wait_for_session(&sandbox, &id);
        sandbox.terminate_owner(&id);
        let forgetful = r#"case "$*" in *scripted-session-1*) echo 'No conversation found with session ID' >&2; exit 1;; esac"#;
        sandbox.script("claude", &format!("{forgetful}\necho x >> ~/tries\n{OVERLOADED}"));

        sandbox.ok(["resume", &id]);
        sandbox.run(["await", &id, "--follow"]).exits(11);
        assert_eq!(sandbox.read("tries").lines().count(), 1 + retries);
    }
}
