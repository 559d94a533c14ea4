//! A check decides whether an agent's work is done.

mod evidence;
mod later_turns;

use nix::unistd::Pid;
use serde_json::{Value, json};

use crate::support::{Call, Ran, Sandbox, column, is_running, wait_until};

/// It passes once the file `fixed` exists. What it prints is not in its own text.
const CHECK: &str = "echo product=$((6 * 7)); echo sum=$((6 + 7)) >&2; test -e fixed";
const OUTPUT: &str = "product=42\nsum=13\n";
/// A repair that runs the command in its prompt, and keeps what that prints.
const READ_THE_LOG: &str = r#"grep '^  ' "$TURN/prompt" | env -i sh > "$TURN/read""#;

fn delegate(sandbox: &Sandbox, flags: &[&str]) -> Call {
    sandbox.agentctl([&["delegate", "--harness", "claude", "Make the tests pass."], flags].concat())
}

/// An agent that says that the tests pass, and mends nothing.
fn boastful() -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.claude("echo All tests pass.", "echo They still do.");
    sandbox
}

/// The execution that a reply is about, whether or not that has failed.
fn document(ran: &Ran) -> &Value {
    if ran.code == 0 { &ran.json["result"] } else { &ran.json["error"]["details"] }
}

#[track_caller]
fn id_of(ran: &Ran) -> &str {
    document(ran)["id"].as_str().unwrap_or_else(|| panic!("{ran:?}"))
}

#[track_caller]
fn failed_outcome(ran: &Ran) -> &Value {
    ran.error(11, "verification_failed");
    &document(ran)["outcome"]
}

fn log(sandbox: &Sandbox, id: &str, stream: &str) -> String {
    sandbox.run(["logs", id, stream, "--content"]).success().text()
}

#[test]
fn an_agent_that_only_says_that_the_tests_pass_fails_and_keeps_its_answer() {
    let sandbox = boastful();
    let ran = delegate(&sandbox, &["--verify", CHECK]).run();
    let outcome = failed_outcome(&ran);
    assert_eq!(outcome["state"], "failed");
    assert_eq!(outcome["content"]["text"], "All tests pass.");
    assert_eq!(outcome["failure"]["stderr_tail"], OUTPUT);
    let evidence =
        json!({"command": CHECK, "passed": false, "exit_code": 1, "rounds": 1, "tree": null});
    assert_eq!(outcome["verification"], evidence);
    assert_eq!(sandbox.turns().len(), 1);

    let id = id_of(&ran);
    assert_eq!(log(&sandbox, id, "--verify"), OUTPUT);
    assert_eq!(log(&sandbox, id, "--stderr"), "");
    let activity = log(&sandbox, id, "--activity");
    for entry in [format!(" check   {CHECK}\n"), format!(" exit    1: {CHECK}\n")] {
        assert!(activity.contains(&entry), "{activity}");
    }
    for format in ["text", "brief"] {
        let shown = sandbox.run(["await", id, "--output", format]);
        let shown = shown.exits(11).text() + &shown.stderr;
        for words in ["All tests pass.", "status 1", "the check's output", "sum=13", "--verify"] {
            assert!(shown.contains(words), "{words}: {shown}");
        }
    }
    sandbox.ok(["data", "verify"]);
}

#[test]
fn a_check_runs_in_the_works_directory_after_the_cli_has_exited_and_holds_the_slot() {
    let sandbox = boastful();
    sandbox.write("project/part/fixed", "");
    let pool = ["--detach", "--pool", "p", "--max-parallel", "1"];
    let check = r#"cat; test -s "$HOME/turns/1/answer" && echo begun && gate check && ls fixed"#;
    let flags = [&pool[..], &["--cwd", "part", "--verify", check]].concat();
    let id = delegate(&sandbox, &flags).run().id();
    wait_until("the check runs", || {
        let status = sandbox.ok(["status", &id]);
        status["verifying"] == true && status["activity"] == "check: begun"
    });
    assert!(sandbox.run(["tree", "--output", "text"]).text().contains("checking"));
    let next = sandbox.ok([&["run"], &pool[..], &["--", "true"]].concat());
    assert_eq!(next["queue"]["holders"], json!([id]));

    sandbox.open("check");
    let done = sandbox.ok(["await", &id, "--strict"]);
    assert_eq!(done["outcome"]["verification"]["passed"], true);
    let brief = sandbox.run(["await", &id, "--output", "brief"]).text();
    assert!(brief.contains("its check passed: cat; test"), "{brief}");
}

#[test]
fn a_repair_resumes_the_session_with_the_way_to_the_output_and_not_the_output() {
    let sandbox = Sandbox::new();
    sandbox.claude("echo All tests pass.", &format!("{READ_THE_LOG}; touch fixed; echo Mended."));
    let done = delegate(&sandbox, &["--verify", CHECK, "--repairs", "3"]).run().result();
    let outcome = &done["outcome"];
    assert_eq!(outcome["content"]["text"], "Mended.");
    assert_eq!(outcome["verification"]["rounds"], 2);
    let [first, second] = &outcome["attempts"].as_array().unwrap()[..] else { panic!("{done:#}") };
    assert_eq!(first["failure"]["code"], "verification_failed");
    assert_eq!(second["failure"], Value::Null);
    assert_eq!(sandbox.ok(["recent"])["count"], 1);

    let repair = &sandbox.turns()[1];
    assert!(repair.args.join(" ").contains("--resume scripted-session-1"), "{:?}", repair.args);
    let prompt = &repair.prompt;
    assert!(prompt.contains("test -e fixed") && prompt.contains("status 1"), "{prompt}");
    assert!(!prompt.contains("product=42"), "{prompt}");
    assert!(sandbox.read("turns/2/read").contains(OUTPUT));
}

#[test]
fn repairs_end_at_their_limit_and_the_log_has_the_last_round() {
    let sandbox = boastful();
    let check = r#"ls "$HOME/turns" | tail -1; exit 7"#;
    let ran = delegate(&sandbox, &["--verify", check, "--repairs", "2"]).run();
    let verification = &failed_outcome(&ran)["verification"];
    assert_eq!(json!([verification["rounds"], verification["exit_code"]]), json!([3, 7]));
    assert_eq!(log(&sandbox, id_of(&ran), "--verify"), "3\n");
    let events = column(&sandbox.ok(["events", id_of(&ran)])["events"], "kind");
    assert!(!events.contains(&"retry".into()), "{events:?}");
}

#[test]
fn a_follower_of_the_checks_log_sees_every_round_from_its_start() {
    let sandbox = boastful();
    let check = r#"n=$(ls "$HOME/turns" | tail -1); echo "round $n"; gate "round$n"; false"#;
    let id = delegate(&sandbox, &["--detach", "--verify", check, "--repairs", "1"]).run().id();
    let seen = std::fs::File::create(sandbox.path("seen")).unwrap();
    let follow = sandbox.agentctl(["logs", &id, "--verify", "--follow", "--content"]);
    let follower = follow.stdout(seen).spawn();
    for (gate, so_far) in [("round1", "round 1\n"), ("round2", "round 1\nround 2\n")] {
        wait_until("the round is seen", || sandbox.read("seen") == so_far);
        sandbox.open(gate);
    }
    follower.finish().success();
}

#[test]
fn a_check_that_hangs_is_stopped_by_a_cancel_and_never_passes() {
    let sandbox = boastful();
    let check = r#"trap 'exit 0' TERM; echo $$ > "$HOME/pid"; echo stuck here; gate never"#;
    let id = delegate(&sandbox, &["--detach", "--verify", check, "--repairs", "1"]).run().id();
    wait_until("the check hangs", || log(&sandbox, &id, "--verify").contains("stuck here"));
    sandbox.ok(["cancel", &id]);

    let ran = sandbox.run(["await", &id]);
    let outcome = &document(ran.exits(12))["outcome"];
    assert_eq!(outcome["content"]["text"], "All tests pass.");
    assert_eq!(outcome["verification"]["passed"], false);
    assert!(outcome["failure"]["stderr_tail"].as_str().unwrap().contains("stuck here"));
    assert!(!is_running(Pid::from_raw(sandbox.read("pid").trim().parse().unwrap())));
    assert_eq!(sandbox.turns().len(), 1);
}

#[test]
fn work_whose_owner_is_killed_during_the_check_has_no_verdict() {
    let sandbox = boastful();
    let ran = delegate(&sandbox, &["--detach", "--verify", "kill -9 $PPID"]).run();
    let shown = sandbox.run(["await", &ran.id(), "--output", "text"]);
    assert!(shown.exits(13).text().contains("no verdict: kill"), "{shown:?}");
}

#[test]
fn listings_give_the_verdict_on_work_that_has_no_worktree() {
    let sandbox = boastful();
    for check in ["true", "false"] {
        sandbox.wait_for_end(&delegate(&sandbox, &["--detach", "--verify", check]).run().id());
    }
    assert_eq!(sandbox.ok(["inbox"])["executions"][0]["verification"]["passed"], false);
    for command in ["inbox", "recent"] {
        let shown = sandbox.run([command, "--output", "text"]).text();
        assert!(shown.contains(" verified") && shown.contains(" check failed"), "{shown}");
    }
}

#[test]
fn a_check_that_floods_keeps_its_end_and_what_it_leaves_in_its_group_is_stopped() {
    let sandbox = boastful();
    let check =
        r#"gate never & echo $! > "$HOME/pid"; yes | head -c 40000000; echo the end; false"#;
    let ran = delegate(&sandbox, &["--verify", check]).run();
    let tail = failed_outcome(&ran)["failure"]["stderr_tail"].as_str().unwrap();
    assert!(tail.ends_with("y\nthe end\n") && tail.len() <= 8 << 10);
    assert_eq!(ran.warnings(), ["verify_log_cut"]);
    let kept = log(&sandbox, id_of(&ran), "--verify");
    assert!(
        kept.len() <= 16 << 20 && kept.contains("bytes cut here") && kept.ends_with("the end\n")
    );
    assert!(!is_running(Pid::from_raw(sandbox.read("pid").trim().parse().unwrap())));
}

#[test]
fn a_check_that_cannot_run_or_is_killed_fails_with_the_cause() {
    let sandbox = boastful();
    for (check, cause) in [("no-such-program", "status 127"), ("kill -9 $$", "signal 9")] {
        let ran = delegate(&sandbox, &["--verify", check]).run();
        assert!(failed_outcome(&ran)["failure"]["message"].as_str().unwrap().contains(cause));
    }
    sandbox.write("project/part/file", "");
    sandbox.claude("rm -r ../part; echo Done.", "");
    let ran = delegate(&sandbox, &["--cwd", "part", "--verify", "true", "--repairs", "1"]).run();
    let message = failed_outcome(&ran)["failure"]["message"].as_str().unwrap();
    assert!(message.contains("part is gone"), "{message}");
}

#[test]
fn a_check_or_repairs_that_could_not_work_are_refused_and_start_nothing() {
    let sandbox = boastful();
    let plain = json!({"executable": "cat"});
    sandbox.config(json!({"profiles": {"default": {"adapters": {"plain": plain}}}}));
    delegate(&sandbox, &["--repairs", "1"]).run().error(2, "repairs_without_check");
    let read_only = ["--verify", "true", "--repairs", "1", "--access", "read_only"];
    delegate(&sandbox, &read_only).run().error(2, "repairs_read_only");
    let too_long = "x".repeat(4097);
    for flags in [["--verify", " "], ["--verify", &too_long], ["--repairs", "21"]] {
        let error = delegate(&sandbox, &flags).run().exits(2).json["error"].clone();
        assert!(error["message"].as_str().unwrap().contains("expected"), "{error:#}");
    }
    let unresumable = ["delegate", "--harness", "plain", "Go.", "--verify", "true"];
    let refused = sandbox.run([&unresumable[..], &["--repairs", "1"]].concat());
    assert_eq!(refused.json["error"]["details"]["diagnostic_code"], "repairs_unsupported");
    assert_eq!(sandbox.ok(["recent"])["count"], 0);
    assert_eq!(sandbox.ok([&unresumable[..], &["--plan"]].concat())["verify"], "true");
}

#[test]
fn a_plan_names_the_check_and_a_request_key_tells_checks_apart() {
    let sandbox = boastful();
    let plan = delegate(&sandbox, &["--plan", "--verify", "true", "--repairs", "2"]).run().result();
    assert_eq!(json!([plan["verify"], plan["repairs"]]), json!(["true", 2]));
    let keyed = |check| delegate(&sandbox, &["--request-key", "k", "--verify", check]).run();
    assert_eq!(keyed("true").id(), keyed("true").id());
    keyed("false").exits(8);
}

#[test]
fn with_no_store_result_nothing_that_the_check_prints_is_kept() {
    let sandbox = boastful();
    let flags = ["--no-store-result", "--verify", CHECK, "--repairs", "1"];
    failed_outcome(&delegate(&sandbox, &flags).run());
    assert!(sandbox.turns()[1].prompt.contains("run it yourself"));
    for (path, bytes) in sandbox.state() {
        assert!(!String::from_utf8_lossy(&bytes).contains("product=42"), "{}", path.display());
    }
}
