//! `--ask` and `answer`, with a scripted agent. `tests/real/asking.rs` has the real ones.

mod callers;
mod people;

use serde_json::{Value, json};

use crate::support::{Sandbox, wait_until};

const DELEGATE: [&str; 5] = ["delegate", "--harness", "acp", "--ask", "Go."];

/// An agent that has made the requests of its first batch.
fn asking(batches: &[&[Value]], flags: &[&str]) -> (Sandbox, String) {
    let sandbox = Sandbox::new();
    sandbox.asker(batches);
    let id = sandbox.run([&DELEGATE[..], &["--detach"], flags].concat()).id();
    sandbox.wait_for_requests(&id, batches[0].len());
    (sandbox, id)
}

fn offered<'a>(error: &'a Value, flag: &str) -> Vec<&'a Value> {
    let commands = error["next_actions"].as_array().unwrap().iter().map(|next| &next["argv"]);
    commands.filter(|argv| argv.as_array().unwrap().contains(&json!(flag))).collect()
}

#[test]
fn a_wait_offers_commands_that_answer_their_own_request_and_no_later_one() {
    let sandbox = Sandbox::new();
    sandbox.asker(&[&[json!("make")], &[json!("make install")]]);

    let first = sandbox.run(DELEGATE).error(10, "attention_required");
    let id = first["details"]["execution_id"].as_str().unwrap();
    let request = &first["details"]["requests"][0];
    assert_eq!(
        json!([request["kind"], request["summary"]]),
        json!(["permission", "execute: make"])
    );
    assert_eq!(sandbox.ok(["inbox"])["executions"][0]["requests"][0], *request);
    for listing in ["inbox", "tree", "recent"] {
        let text = sandbox.run([listing, "--output", "text"]).text();
        assert!(text.contains("r1: execute: make"), "{text}");
    }
    let allow = offered(&first, "--allow")[0];
    sandbox.run_argv(allow).success();

    let second = sandbox.run(["await", id]).error(10, "attention_required");
    assert_eq!(second["details"]["requests"][0]["id"], "r2");
    sandbox.run_argv(allow).error(8, "request_already_answered");
    sandbox.run_argv(offered(&second, "--deny")[0]).success();

    assert_eq!(sandbox.run(["await", id]).success().warnings(), ["permissions_denied"]);
    assert_eq!(sandbox.responses(), ["1 allow", "2 reject"]);
    sandbox.run_argv(allow).error(8, "execution_ended");
}

#[test]
fn a_wrong_answer_is_refused_and_leaves_every_request_waiting() {
    let (sandbox, id) = asking(&[&[json!("one"), json!("two")]], &[]);
    let answer = |words: &[&str]| sandbox.run([&["answer", &id], words].concat());

    let several = answer(&["--allow"]).error(2, "request_required");
    assert_eq!(offered(&several, "--allow").len(), 2);
    answer(&["--request=r3", "--allow"]).error(8, "request_not_waiting");
    answer(&["--request=r1", "yes"]).error(2, "answer_wrong_kind");
    answer(&["--request=r1", " "]).error(2, "answer_empty");
    answer(&["--request=r1", "YOUR_ANSWER"]).error(2, "answer_empty");
    answer(&["--request=r1", "--deny", &"a".repeat(10_001)]).error(2, "text_too_long");
    answer(&["--request=r1", "--allow", "--deny"]).exits(2);
    let command = sandbox.launch("gate never");
    sandbox.run(["answer", &command, "--allow"]).error(8, "nothing_asked");

    answer(&["--request=r2", "--deny"]).success();
    answer(&["--allow"]).success();
    sandbox.ok(["await", &id]);
    assert_eq!(sandbox.responses(), ["2 reject", "1 allow"]);
}

#[test]
fn of_answers_that_race_exactly_one_reaches_the_agent() {
    let (sandbox, id) = asking(&[&[json!("one")], &[json!("two")]], &[]);
    let flags = ["--allow", "--deny"].repeat(3);
    let start = |flag| sandbox.agentctl(["answer", &id, "--request=r1", flag]).spawn();

    let racers: Vec<_> = flags.into_iter().map(start).collect();
    let (won, lost): (Vec<_>, Vec<_>) =
        racers.into_iter().map(|racer| racer.finish()).partition(|ran| ran.json["ok"] == true);

    assert_eq!(won.len(), 1);
    lost.iter().for_each(|ran| _ = ran.error(8, "request_already_answered"));
    assert_eq!(sandbox.wait_for_requests(&id, 1)[0]["id"], "r2");
    let expected = if won[0].result()["answer"] == "allowed" { "1 allow" } else { "1 reject" };
    assert_eq!(sandbox.responses(), [expected]);
}

#[test]
fn a_request_cannot_disguise_its_command_and_one_too_long_to_show_cannot_be_allowed() {
    let disguised = "ls\r\x1b[2Kecho \\n\u{202e}\u{200b}\n[agentctl] rm -rf x";
    let longest = format!("{}; rm -rf y", "a".repeat(5_900));
    let too_long = "a".repeat(6_000);
    let (sandbox, id) = asking(&[&[json!(disguised), json!(longest), json!(too_long)]], &[]);
    let brief = || sandbox.run(["await", &id, "--output", "brief"]).exits(10).text();

    let requests = sandbox.wait_for_requests(&id, 3);
    let escaped = r"execute: ls\r\u{1b}[2Kecho \\n\u{202e}\u{200b}\n[agentctl] rm -rf x";
    assert_eq!(requests[0]["summary"], escaped);
    let text = sandbox.run(["status", &id, "--output", "text"]).text();
    assert!(text.contains(escaped) && text.contains(&longest), "{text}");
    // A model is offered no command for a request that it has not been shown.
    let shown = brief();
    assert!(shown.contains("r2 --allow") && !shown.contains("--request r3"), "{shown}");
    assert!(shown.replace('\n', "").contains(&longest) && !shown.contains("[agentctl] rm"));

    assert_eq!(requests[2]["options"], json!(["deny"]));
    sandbox.run(["answer", &id, "--request=r3", "--allow"]).error(8, "request_cannot_be_allowed");
    sandbox.ok(["answer", &id, "--request=r3", "--deny"]);
    wait_until("the agent is told", || sandbox.responses() == ["3 reject"]);
}

#[test]
fn a_request_that_its_turn_outlives_is_reported_with_the_result() {
    let (sandbox, id) = asking(&[&[json!("one")]], &[]);
    sandbox.kill_owner(&id);
    let refusal = sandbox.run(["answer", &id, "--allow"]).error(8, "owner_lost");
    assert_eq!(offered(&refusal, "resume").len(), 1);
    let lost = sandbox.run(["await", &id]);
    assert!(lost.exits(13).warnings().contains(&"request_unanswered".into()));
    assert!(lost.json["error"]["details"]["requests"].is_null());
    assert_eq!(sandbox.responses(), [""; 0]);

    let id = sandbox.run([&DELEGATE[..], &["--detach"]].concat()).id();
    sandbox.wait_for_requests(&id, 1);
    assert!(sandbox.run(["cancel", &id]).warnings().contains(&"request_unanswered".into()));
    assert_eq!(sandbox.responses(), ["1 cancelled"]);
    sandbox.run(["data", "verify"]).success();
}

#[test]
fn the_deadline_ends_an_agent_that_nobody_answers() {
    let sandbox = Sandbox::new();
    sandbox.asker(&[&[json!("one")]]);
    let id = sandbox.run([&DELEGATE[..], &["--detach", "--timeout=2s"]].concat()).id();
    sandbox.run(["await", &id, "--ignore-attention"]).error(11, "deadline_exceeded");
}

#[test]
fn only_what_the_access_level_would_refuse_is_asked() {
    let edit = |path: &str| json!({"kind": "edit", "locations": [{"path": path}]});
    let (sandbox, id) = asking(
        &[&[edit("../outside")], &[json!("make")], &[edit("inside")]],
        &["--access", "coding"],
    );
    assert_eq!(sandbox.wait_for_requests(&id, 1)[0]["summary"], r#"edit: ["../outside"]"#);
    sandbox.ok(["answer", &id, "--allow"]);
    sandbox.ok(["await", &id]);
    assert_eq!(sandbox.responses(), ["1 allow", "2 allow", "3 allow"]);
}

#[test]
fn requests_beyond_the_limit_are_denied_and_reported() {
    let sandbox = Sandbox::new();
    sandbox.asker(&[&vec![json!("make"); 17]]);
    let id = sandbox.run([&DELEGATE[..], &["--detach"]].concat()).id();
    sandbox.wait_for_requests(&id, 16);
    wait_until("the last is denied", || sandbox.responses() == ["17 reject"]);
    assert!(sandbox.run(["cancel", &id]).warnings().contains(&"permissions_denied".into()));
}

#[test]
fn a_denial_offers_ask_which_then_stays_in_the_recipe() {
    let sandbox = Sandbox::new();
    sandbox.asker(&[&[json!("make")]]);
    let denied = sandbox.run(["delegate", "--harness", "acp", "Go."]);
    assert_eq!(denied.warnings(), ["permissions_denied"]);

    let asked = sandbox.run_argv(offered(&denied.json, "--ask")[0]).error(10, "attention_required");
    let id = asked["details"]["execution_id"].as_str().unwrap();
    sandbox.ok(["answer", id, "--allow"]);
    sandbox.ok(["await", id]);

    assert_eq!(sandbox.ok(["continue", id, "--plan", "More."])["ask"], true);
    let silent = sandbox.run(["continue", id, "--no-ask", "More."]);
    assert_eq!(silent.success().warnings(), ["permissions_denied"]);
}

#[test]
fn ask_is_refused_before_anything_is_recorded_where_the_agent_could_not_wait() {
    let sandbox = Sandbox::new();
    // This is a wrapper, which gets the one-way route.
    sandbox.claude("echo Done.", "echo Done.");
    sandbox.script("gemini", "exit 1");
    sandbox.script("old-codex", "echo codex-cli 0.100.0");
    sandbox.script("codex", "real=old-codex\nexec \"$real\" \"$@\"");
    for harness in ["claude", "codex", "gemini"] {
        sandbox.run(["delegate", "--harness", harness, "--ask", "Go."]).error(5, "ask_unsupported");
    }
    assert_eq!(sandbox.ok(["recent"])["count"], 0);

    let id = sandbox.run(["delegate", "--harness", "claude", "Go."]).id();
    sandbox.run(["continue", &id, "--ask", "More."]).error(5, "ask_unsupported");
    assert_eq!(sandbox.ok(["recent"])["count"], 1);
}

#[test]
fn each_new_request_is_an_event_and_an_answer_among_several_is_none() {
    let (sandbox, id) = asking(&[&[json!("one"), json!("two")], &[json!("three")]], &[]);
    let rings = || {
        let events = sandbox.ok(["events", &id]);
        events["events"].as_array().unwrap().iter().filter(|it| it["kind"] == "attention").count()
    };
    let before = rings();
    sandbox.ok(["answer", &id, "--request=r1", "--allow"]);
    assert_eq!(rings(), before);
    sandbox.ok(["answer", &id, "--request=r2", "--allow"]);
    assert_eq!(sandbox.wait_for_requests(&id, 1)[0]["id"], "r3");
    assert_eq!(rings(), before + 1);
}

#[test]
fn resumed_work_asks_again_and_a_late_answer_does_not_reach_its_request() {
    let (sandbox, id) = asking(&[&[json!("make")]], &[]);
    sandbox.terminate_owner(&id);
    sandbox.wait_for_end(&id);
    sandbox.ok(["resume", &id]);

    let asked = sandbox.run(["await", &id, "--follow"]).error(10, "attention_required");
    sandbox.run(["answer", &id, "--request=r1", "--allow"]).error(8, "execution_ended");
    sandbox.run_argv(offered(&asked, "--deny")[0]).success();

    sandbox.ok(["await", &id, "--follow"]);
    assert_eq!(sandbox.responses().last().unwrap(), "1 reject");
    assert_eq!(sandbox.ok(["inbox"])["total"], 0);
}

#[test]
fn an_interrupt_withdraws_a_request_that_is_all_that_the_agent_has_said() {
    let (sandbox, id) = asking(&[&[json!("make")]], &[]);

    sandbox.ok(["steer", &id, "--interrupt", "Go left."]);

    wait_until("it asks again", || sandbox.ok(["status", &id])["requests"][0]["id"] == "r2");
    assert!(sandbox.read("prompts").contains("Go left."));
    sandbox.run(["answer", &id, "--request=r1", "--allow"]).error(8, "request_not_waiting");
    sandbox.ok(["answer", &id, "--request=r2", "--allow"]);
    assert_eq!(sandbox.ok(["await", &id, "--strict"])["messages"][0]["state"], "delivered");
}
