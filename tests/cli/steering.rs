//! `steer`, with a scripted agent on a one-way route. The real CLIs are in `tests/real/steering.rs`.

use std::fs;
use std::os::unix::fs::PermissionsExt;

use serde_json::{Value, json};

use crate::support::{Ran, Sandbox, column, is_running, wait_for, wait_until};

const CALL_TOOL: &str = r#"echo '{"type":"assistant","message":{"id":"m","content":[{"type":"tool_use","name":"Bash"}]}}' >&3"#;
const SAY: &str = r#"echo '{"type":"assistant","message":{"id":"m","content":[{"type":"text","text":"Hm."}]}}' >&3"#;
const OVERLOADED: &str =
    r#"echo '{"type":"result","is_error":true,"api_error_status":529}' >&3; kill -9 $PPID"#;
const RETRIES: [&str; 4] = ["--retries", "2", "--retry-delay", "1ms"];

/// As [`Sandbox::claude`], but a turn can also run `say` or `call-tool`, or fail for now with `. overloaded`.
fn agent(first_turn: &str, resumed_turn: &str) -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.claude(first_turn, resumed_turn);
    fs::rename(sandbox.path("bin/claude"), sandbox.path("bin/scripted")).unwrap();
    sandbox.script("claude", r#"scripted "$@" 3>&1"#);
    sandbox.script("say", SAY);
    sandbox.script("call-tool", CALL_TOOL);
    sandbox.script("overloaded", OVERLOADED);
    sandbox
}

fn delegate(sandbox: &Sandbox, flags: &[&str]) -> String {
    sandbox
        .run([&["delegate", "--harness", "claude", "--detach", "The task."], flags].concat())
        .id()
}

/// Launches an agent, and waits until it has read its prompt.
fn begin(sandbox: &Sandbox, flags: &[&str]) -> String {
    let turn = sandbox.turns().len() + 1;
    let id = delegate(sandbox, flags);
    wait_for_turn(sandbox, turn);
    id
}

fn wait_for_turn(sandbox: &Sandbox, number: usize) {
    wait_until("the turn begins", || sandbox.path(&format!("turns/{number}/answer")).exists());
}

pub fn states(execution: &Value) -> Vec<&str> {
    let messages = execution["messages"].as_array().into_iter().flatten();
    messages.filter_map(|message| message["state"].as_str()).collect()
}

fn answer(execution: &Value) -> &Value {
    &execution["outcome"]["content"]["text"]
}

/// How often each turn's prompt has `text`.
fn occurrences(sandbox: &Sandbox, text: &str) -> Vec<usize> {
    sandbox.turns().iter().map(|turn| turn.prompt.matches(text).count()).collect()
}

fn files_with(sandbox: &Sandbox, text: &str) -> Vec<std::path::PathBuf> {
    let has_it = |bytes: &[u8]| memchr::memmem::find(bytes, text.as_bytes()).is_some();
    sandbox.state().into_iter().filter(|(_, bytes)| has_it(bytes)).map(|(path, _)| path).collect()
}

#[track_caller]
fn assert_reported(sandbox: &Sandbox, id: &str, text: &str) {
    let status = sandbox.run(["status", id]);
    assert_eq!(states(&status.result()), ["undelivered"]);
    assert!(status.warnings().contains(&"message_not_delivered".into()), "{status:?}");
    wait_until("the text is removed", || files_with(sandbox, text).is_empty());
}

#[test]
fn messages_get_one_further_round_of_the_same_execution_and_their_text_is_then_gone() {
    let sandbox = agent("gate end; echo First.", "echo Second.");
    let id = begin(&sandbox, &["--retries", "1"]);

    sandbox.ok(["steer", &id, "Secret one."]);
    let sent = sandbox.agentctl(["steer", &id, "--prompt-stdin"]).stdin("Secret two.").run();

    assert_eq!(states(&sent.result()), ["queued", "queued"]);
    let [file] = &files_with(&sandbox, "Secret one.")[..] else { panic!("it is in one file") };
    let file = sandbox
        .journal()
        .side_files()
        .root()
        .join("texts")
        .join(&id)
        .join(file.file_name().unwrap());
    assert_eq!(fs::metadata(file).unwrap().permissions().mode() & 0o777, 0o600);
    assert!(!sandbox.run(["data", "export"]).text().contains("Secret "));
    for command in [&["status", &id][..], &["tree"]] {
        let text = sandbox.run([command, &["--output", "text"]].concat()).text();
        assert!(text.contains("2 queued") || text.contains("2 messages queued"), "{text}");
    }
    sandbox.open("end");

    let ended = sandbox.ok(["await", &id, "--strict"]);
    assert_eq!(states(&ended), ["delivered", "delivered"]);
    assert_eq!(answer(&ended), "First.\n\nSecond.");
    assert_eq!(ended["outcome"]["attempts"].as_array().unwrap().len(), 1);
    assert_eq!(sandbox.run(["logs", &id, "--content"]).text(), "First.\n\nSecond.");
    let round = &sandbox.turns()[1];
    assert!(round.prompt.ends_with("\n\nSecret one.\n\nSecret two.\n"), "{}", round.prompt);
    assert!(round.args.ends_with(&["--resume".into(), "scripted-session-1".into()]));
    assert_eq!(occurrences(&sandbox, "The task."), [1, 0]);
    assert_eq!(files_with(&sandbox, "Secret "), [""; 0].map(std::path::PathBuf::from));
}

#[test]
fn a_message_that_the_agent_sends_itself_as_it_exits_is_not_too_late() {
    // Without the owner's note no signal reaches it, as none does from another process namespace.
    let steer = r#"id=$AGENTCTL_EXECUTION_ID; : > "$(cat ~/owners)/$id"
        env -i HOME="$HOME" PATH="$PATH" agentctl steer "$id" Late. > /dev/null; echo First."#;
    let sandbox = agent(&format!("gate end; {steer}"), "echo Second.");
    sandbox.write("owners", sandbox.journal().side_files().owners().to_str().unwrap());
    let id = begin(&sandbox, &[]);
    sandbox.work_pid(&id);
    sandbox.open("end");

    assert_eq!(states(&sandbox.ok(["await", &id])), ["delivered"]);
}

#[test]
fn bad_messages_and_work_that_takes_none_are_refused() {
    let sandbox = agent("gate end; echo Done.", "echo More.");
    let id = begin(&sandbox, &[]);
    let steer =
        |id: &str, text: &[u8]| sandbox.agentctl(["steer", id, "--prompt-stdin"]).stdin(text).run();

    steer(&id, b" \n").error(2, "prompt_empty");
    steer(&id, b"a\0b").error(2, "prompt_unreadable");
    steer(&id, &[b'a'; (64 << 10) + 1]).error(2, "text_too_long");
    steer(&sandbox.launch("gate never"), b"Stop.").error(5, "steer_unavailable");
    assert_eq!(sandbox.ok(["status", &id])["messages"], Value::Null);

    steer(&id, &[b'a'; 64 << 10]).success();
    for _ in 1..100 {
        steer(&id, b"Again.").success();
    }
    steer(&id, b"Again.").error(8, "too_many_messages");
    sandbox.open("end");
    assert_eq!(states(&sandbox.ok(["await", &id])), ["delivered"; 100]);
    assert_eq!(occurrences(&sandbox, "Again."), [0, 0, 99]);

    let ended = steer(&id, b"Too late.").error(8, "execution_ended");
    sandbox.run_argv(&ended["next_actions"][0]["argv"]).success();
    assert_eq!(sandbox.turns()[3].prompt, "Too late.");
}

#[test]
fn a_harness_that_cannot_resume_is_refused() {
    let sandbox = Sandbox::new();
    let launch = |harness, program| {
        sandbox.script(program, "gate never");
        sandbox.run(["delegate", "--harness", harness, "--detach", "The task."]).id()
    };

    sandbox.run(["steer", &launch("openclaw", "openclaw"), "Stop."]).error(5, "steer_unavailable");
    let cursor = launch("cursor", "cursor-agent");
    sandbox.run(["steer", &cursor, "--interrupt", "Stop."]).error(5, "interrupt_unavailable");
    sandbox.ok(["steer", &cursor, "Stop."]);
}

#[test]
fn every_ending_reports_a_pending_message_and_removes_its_text() {
    let endings: [fn(&Sandbox, &str); 3] = [
        |sandbox, id| _ = sandbox.ok(["cancel", id]),
        |sandbox, id| {
            sandbox.kill_owner(id);
            sandbox.run(["steer", id, "Another."]).error(8, "owner_lost");
            sandbox.ok(["reconcile"]);
        },
        |sandbox, _| sandbox.open("fail"),
    ];
    for end in endings {
        let sandbox = agent("gate fail; false", "echo Never.");
        let id = begin(&sandbox, &[]);
        sandbox.ok(["steer", &id, "Secret one."]);

        end(&sandbox, &id);

        sandbox.wait_for_end(&id);
        assert_reported(&sandbox, &id, "Secret one.");
        assert_eq!(sandbox.turns().len(), 1);
    }
}

#[test]
fn resumed_work_reports_the_message_that_it_has_lost_and_takes_new_ones() {
    let sandbox = agent("echo Done.", "");
    let pool = ["--pool", "one", "--max-parallel", "1"];
    sandbox.ok([&["run", "--detach"], &pool[..], &["--", "gate", "slot"]].concat());
    let id = delegate(&sandbox, &pool);
    sandbox.ok(["steer", &id, "Secret one."]);
    sandbox.kill_owner(&id);

    let resumed = sandbox.run(["resume", &id]);
    assert!(resumed.success().warnings().contains(&"message_not_delivered".into()), "{resumed:?}");
    let steered = sandbox.ok(["steer", &id, "Secret two."]);
    assert_eq!(states(&steered), ["undelivered", "queued"]);
    sandbox.open("slot");

    sandbox.run(["await", &id, "--follow", "--strict"]).error(10, "message_not_delivered");
    assert_eq!(occurrences(&sandbox, "Secret two."), [1]);
    assert!(files_with(&sandbox, "Secret ").is_empty());
}

#[test]
fn a_message_without_a_receipt_is_not_sent_again_by_a_retry_and_fails_strict() {
    let resumed = "[ -e ~/failed ] || { touch ~/failed; . overloaded; }; echo Second.";
    let sandbox = agent("gate end; echo First.", resumed);
    let id = begin(&sandbox, &RETRIES);
    sandbox.ok(["steer", &id, "Secret one."]);
    sandbox.open("end");

    sandbox.run(["await", &id, "--strict"]).error(10, "message_not_delivered");

    assert_reported(&sandbox, &id, "Secret one.");
    assert_eq!(occurrences(&sandbox, "Secret one."), [0, 1, 0]);
    assert_eq!(occurrences(&sandbox, "The task."), [1, 0, 0]);
}

#[test]
fn a_retry_gets_a_message_once_after_its_prompt() {
    let resumed = "call-tool; [ -e ~/failed ] || { touch ~/failed; . overloaded; }; echo Done.";
    let sandbox = agent("call-tool; gate end; . overloaded", resumed);
    let id = begin(&sandbox, &RETRIES);
    sandbox.ok(["steer", &id, "Secret one."]);
    sandbox.open("end");

    assert_eq!(states(&sandbox.ok(["await", &id, "--strict"])), ["delivered"]);

    assert_eq!(occurrences(&sandbox, "Secret one."), [0, 1, 0]);
    assert!(sandbox.turns()[1].prompt.starts_with("A temporary failure"));
}

#[test]
fn an_interrupt_waits_until_the_session_has_the_task_and_then_stops_the_command() {
    let first = "gate respond; echo $$ > ~/command.pid; call-tool; gate never";
    let sandbox = agent(first, "echo Stopped.");
    let id = begin(&sandbox, &[]);

    sandbox.ok(["steer", &id, "--interrupt", "Stop that."]);
    sandbox.open("respond");

    let ended = sandbox.ok(["await", &id, "--strict"]);
    assert_eq!((answer(&ended), states(&ended)), (&json!("Stopped."), vec!["delivered"]));
    let command = sandbox.read("command.pid").trim().parse().expect("it was not stopped early");
    assert!(!is_running(nix::unistd::Pid::from_raw(command)));
    assert!(sandbox.turns()[1].prompt.starts_with("Your turn was interrupted"));
}

#[test]
fn a_message_during_the_check_makes_the_check_run_again_on_the_final_files() {
    for flags in [&[][..], &["--interrupt"]] {
        let sandbox = agent("echo First.", "touch broken; echo Second.");
        sandbox.repository();
        let check = "[ ! -e broken ] && touch ~/checking && gate end";
        let id = delegate(&sandbox, &["--verify", check]);
        wait_until("the check runs", || sandbox.path("checking").exists());

        sandbox.ok([&["steer", &id, "Break it."], flags].concat());
        if flags.is_empty() {
            sandbox.open("end");
        }

        sandbox.run(["await", &id]).error(11, "verification_failed");
        let ended = sandbox.ok(["status", &id]);
        assert_eq!(states(&ended), ["delivered"]);
        assert_eq!(
            json!([ended["verification"]["passed"], ended["verification"]["rounds"]]),
            json!([false, 2])
        );
    }
}

#[test]
fn a_repair_gets_a_message_after_its_prompt_and_the_next_repair_does_not() {
    let sandbox = agent("echo First.", "echo Mended.");
    let check = "touch ~/checking; gate end; [ -e ~/turns/3 ]";
    let id = delegate(&sandbox, &["--verify", check, "--repairs", "2"]);
    wait_until("the check runs", || sandbox.path("checking").exists());

    sandbox.ok(["steer", &id, "Secret one."]);
    sandbox.open("end");

    assert_eq!(states(&sandbox.ok(["await", &id, "--strict"])), ["delivered"]);
    assert_eq!(occurrences(&sandbox, "Secret one."), [0, 1, 0]);
    assert_eq!(occurrences(&sandbox, "Your work is not done yet."), [0, 1, 1]);
}

const FORGETS_A_CHILD: &str = "agentctl run --detach --name child -- gate child > /dev/null";

fn held_turn(sandbox: &Sandbox, parent: &str) -> String {
    let turn = || sandbox.ok(["status", parent])["superseded_by"].as_str().map(String::from);
    wait_for("the automatic turn is claimed", turn)
}

#[test]
fn a_message_for_a_parent_that_has_ended_goes_to_its_held_turn() {
    let sandbox = agent(&format!("{FORGETS_A_CHILD}; echo Later."), "echo Collected.");
    let parent = delegate(&sandbox, &[]);
    let held = held_turn(&sandbox, &parent);

    assert_eq!(sandbox.run(["steer", &parent, "Secret one."]).id(), held);
    sandbox.open("child");

    assert_eq!(states(&sandbox.ok(["await", &parent, "--follow"])), ["delivered"]);
    assert_eq!(occurrences(&sandbox, "Secret one."), [0, 1]);
    assert!(sandbox.turns()[1].prompt.starts_with("You ended your turn"));
}

#[test]
fn a_held_turn_with_nothing_to_collect_is_not_skipped_if_it_has_a_message() {
    let sandbox = agent(&format!("{FORGETS_A_CHILD}; echo Later."), "echo Heard.");
    let parent = delegate(&sandbox, &[]);
    let held = held_turn(&sandbox, &parent);
    sandbox.ok(["steer", &held, "Secret one."]);

    let collector = sandbox.agentctl(["await", "name:child"]).spawn();
    wait_until("the child is watched", || {
        !sandbox.journal().side_files().live_waiters(|_| true).is_empty()
    });
    sandbox.open("child");
    collector.finish().success();

    let ended = sandbox.ok(["await", &held, "--strict"]);
    assert_eq!((answer(&ended), states(&ended)), (&json!("Heard."), vec!["delivered"]));
    assert!(sandbox.turns()[1].prompt.starts_with("This message was sent"));
}

#[test]
fn a_message_that_a_failed_parent_has_not_had_passes_to_its_automatic_turn() {
    let sandbox = agent(&format!("{FORGETS_A_CHILD}; gate end; false"), "echo Collected.");
    let parent = begin(&sandbox, &[]);
    sandbox.ok(["steer", &parent, "Secret one."]);
    sandbox.open("end");
    let held = held_turn(&sandbox, &parent);
    sandbox.open("child");

    assert_eq!(states(&sandbox.wait_for_end(&held)), ["delivered"]);
    assert_eq!(occurrences(&sandbox, "Secret one."), [0, 1]);
    wait_until("the text is removed", || files_with(&sandbox, "Secret one.").is_empty());
}

#[test]
fn an_agent_steers_only_its_descendants_and_none_with_more_access() {
    let sandbox = agent("gate never", "");
    let as_caller = |caller: &str, words: &[&str]| -> Ran {
        sandbox.agentctl(words).env("AGENTCTL_EXECUTION_ID", caller).run()
    };
    let launch = ["delegate", "--harness", "claude", "--detach", "The task.", "--access"];
    let under = |caller: &str, access| as_caller(caller, &[&launch[..], &[access]].concat()).id();
    let parent = delegate(&sandbox, &["--access", "read_only"]);
    let stranger = delegate(&sandbox, &["--access", "read_only"]);
    let child = under(&parent, "read_only");
    let grandchild = under(&child, "read_only");

    for descendant in [&child, &grandchild] {
        as_caller(&parent, &["steer", descendant, "Go on."]).success();
    }
    for other in [&child, &parent, &stranger] {
        as_caller(&child, &["steer", other, "Secret one."]).error(7, "not_a_descendant");
    }
    let session = sandbox.agentctl(["steer", &child, "Secret one."]);
    session.env("CLAUDE_CODE_SESSION_ID", "another").run().error(7, "not_a_descendant");

    // An agent that states no level may delegate at any, so its descendant can outrank its parent.
    let writer = delegate(&sandbox, &["--access", "coding"]);
    let unstated = as_caller(&writer, &launch[..5]).id();
    let mighty = under(&unstated, "full");
    as_caller(&writer, &["steer", &unstated, "Go on."]).success();
    as_caller(&writer, &["steer", &mighty, "Secret one."]).error(7, "access_exceeds_caller");
    assert!(files_with(&sandbox, "Secret one.").is_empty());
    sandbox.ok(["steer", &mighty, "A person may."]);
}

#[test]
fn watch_sends_what_is_typed_or_pasted_and_takes_none_of_it_for_keys() {
    let sandbox = agent("call-tool; gate never", "echo Stopped.");
    let id = begin(&sandbox, &["--name", "worker"]);
    let terminal = sandbox.terminal(80, 24, &["watch"]);
    terminal.sees("s steer");

    terminal.press("s-cyqX\x7f\x1b[200~ one\rtwo\x1b[201~\t");
    terminal.sees("Interrupt worker: -cyq one↵two");
    terminal.press("\r");

    assert_eq!(states(&sandbox.ok(["await", &id])), ["delivered"]);
    assert!(sandbox.turns()[1].prompt.ends_with("\n\n-cyq one\ntwo\n"));
}

#[test]
fn the_answer_of_a_completed_round_outlasts_a_later_round_that_is_retried_or_interrupted() {
    for (cut_short, is_interrupted) in [(". overloaded", false), ("call-tool; gate never", true)] {
        let resumed = format!("[ -e ~/turns/3 ] || {{ say; {cut_short}; }}; echo Second.");
        let sandbox = agent("gate end; echo First.", &resumed);
        let id = begin(&sandbox, &RETRIES);
        sandbox.ok(["steer", &id, "One more thing."]);
        sandbox.open("end");
        if is_interrupted {
            wait_for_turn(&sandbox, 2);
            sandbox.ok(["steer", &id, "--interrupt", "Stop that."]);
        }

        assert_eq!(answer(&sandbox.ok(["await", &id, "--strict"])), "First.\n\nSecond.");
    }
}

#[test]
fn a_message_for_interrupted_work_offers_to_resume_it_first() {
    let sandbox = agent("echo Done.", "");
    let pool = ["--pool", "one", "--max-parallel", "1"];
    sandbox.ok([&["run", "--detach"], &pool[..], &["--", "gate", "slot"]].concat());
    let id = delegate(&sandbox, &pool);
    sandbox.terminate_owner(&id);

    let refused = sandbox.run(["steer", &id, "Secret one."]).error(8, "execution_interrupted");
    assert_eq!(column(&refused["next_actions"], "label"), ["Resume it first"]);
    sandbox.run_argv(&refused["next_actions"][0]["argv"]).success();
    sandbox.ok(["steer", &id, "Secret one."]);
    sandbox.open("slot");

    assert_eq!(states(&sandbox.ok(["await", &id, "--follow", "--strict"])), ["delivered"]);
    assert_eq!(occurrences(&sandbox, "Secret one."), [1]);

    let sandbox = agent("say; . overloaded", "");
    let id = delegate(&sandbox, &[]);
    sandbox.wait_for_end(&id);
    let refused = sandbox.run(["steer", &id, "Secret one."]).error(8, "execution_interrupted");
    let offers = column(&refused["next_actions"], "label");
    assert_eq!(offers, ["Resume it first", "Give it another turn"]);
}

#[test]
fn a_run_of_the_check_that_a_message_has_caused_is_not_called_a_repair() {
    let one_repair = "[ ! -e ~/turns/2 ] || [ -e ~/turns/3 ]";
    for (verdict, finding) in [("true", "passed: "), (one_repair, "passed after 1 repair: ")] {
        let sandbox = agent("echo First.", "echo Second.");
        let check = format!("touch ~/checking; gate end; {verdict}");
        let id = delegate(&sandbox, &["--verify", &check, "--repairs", "2"]);
        wait_until("the check runs", || sandbox.path("checking").exists());
        sandbox.ok(["steer", &id, "One more thing."]);
        sandbox.open("end");

        for command in ["await", "status"] {
            let text = sandbox.run([command, &id, "--output", "brief"]).success().text();
            assert!(text.contains(finding), "{text}");
        }
    }
}

#[test]
fn resume_warns_of_a_delivered_message_only_if_the_new_turn_reports_it() {
    for (reply, is_lost) in [("say", true), ("call-tool", false)] {
        let sandbox = agent(&format!("{reply}; gate never"), "echo Done.");
        let pool = ["--pool", "one", "--max-parallel", "1"];
        sandbox.ok([&["run", "--detach"], &pool[..], &["--", "gate", "slot"]].concat());
        let id = delegate(&sandbox, &pool);
        sandbox.ok(["steer", &id, "Secret one."]);
        sandbox.open("slot");
        wait_until("it is delivered", || states(&sandbox.ok(["status", &id])) == ["delivered"]);
        sandbox.terminate_owner(&id);

        let warns =
            |reply: Ran| reply.success().warnings().contains(&"message_not_delivered".into());
        assert_eq!(warns(sandbox.run(["resume", &id, "--plan"])), is_lost);
        assert_eq!(warns(sandbox.run(["resume", &id])), is_lost);
        assert_eq!(warns(sandbox.run(["await", &id, "--follow"])), is_lost);
    }
}
