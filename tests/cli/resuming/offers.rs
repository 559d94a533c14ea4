//! Whatever shows interrupted work offers `resume`, until it has been resumed.

use serde_json::{Value, json};

use super::{block_the_pool, crash, delegate, launch, lost_in_the_queue, successor, wait_for_line};
use crate::support::{FakeClaude, Ran, Sandbox, column, wait_until};

/// The arguments of each `resume` that a JSON reply offers.
fn offers(ran: &Ran) -> Vec<String> {
    let actions = ran.json.get("next_actions").unwrap_or(&ran.json["error"]["next_actions"]);
    let arguments = |next: &Value| {
        let words = next["argv"].as_array().unwrap().iter().map(|word| word.as_str().unwrap());
        let words: Vec<_> = words.skip_while(|&word| word != "resume").collect();
        Some(words.get(1..)?.join(" "))
    };
    actions.as_array().unwrap().iter().filter_map(arguments).collect()
}

/// The line of a prompt that runs `resume`.
#[track_caller]
fn offered_line(prompt: &str) -> &str {
    let is_offer = |line: &&str| line.starts_with("  ") && line.contains(" resume ");
    prompt.lines().find(is_offer).unwrap_or_else(|| panic!("{prompt}"))
}

fn doctors_check(sandbox: &Sandbox) -> Value {
    let report = sandbox.run(["doctor"]).json;
    let checks = report["result"].get("checks").unwrap_or(&report["error"]["details"]["checks"]);
    checks.as_array().unwrap().iter().find(|it| it["name"] == "interrupted").unwrap().clone()
}

#[test]
fn every_view_offers_it_before_and_after_collection_and_then_names_what_goes_on() {
    let sandbox = Sandbox::new();
    block_the_pool(&sandbox);
    let id = lost_in_the_queue(&sandbox, "--name night", "echo done");
    let command = format!("resume {id}");
    let views =
        [&["status", &id][..], &["inbox"], &["recent"], &["tree", &id], &["reconcile", "--plan"]];
    let all_offer = |views: &[&[&str]]| {
        for view in views {
            assert_eq!(offers(&sandbox.run(*view)), [&*id], "{view:?}");
            for format in ["text", "brief"] {
                let ran = sandbox.run([view, &["--output", format][..]].concat());
                assert!((ran.text() + &ran.stderr).contains(&command), "{ran:?}");
            }
        }
    };
    let before = sandbox.state();
    all_offer(&views);
    assert!(sandbox.state().keys().eq(before.keys()), "nothing has started");
    let expected = json!({"by": "owner_lost", "needs_rerun": false, "task": "sh -c 'echo done'"});
    assert_eq!(sandbox.ok(["status", &id])["interrupted"], expected);
    assert_eq!(doctors_check(&sandbox)["status"], "warning");

    all_offer(&[&["await", &id], &["result", &id]]);
    all_offer(&views);
    let inbox = sandbox.ok(["inbox"]);
    assert_eq!(json!([inbox["total"], inbox["interrupted"][0]["collected"]]), json!([0, true]));
    let screen = sandbox.screen(160, &["inbox"]);
    assert!(screen.lines().next().unwrap().contains("1 to resume"), "{screen}");
    let check = doctors_check(&sandbox);
    assert!(check["status"] == "ok" && check["summary"].as_str().unwrap().contains(&command));

    let next = successor(&sandbox.ok(["resume", &id]), &id);
    for view in views.into_iter().chain([&["result", &id][..]]) {
        assert_eq!(offers(&sandbox.run(view)), [""; 0], "{view:?}");
    }
    assert_eq!(sandbox.ok(["status", &id])["resumed_by"], next);
    assert_eq!(sandbox.ok(["status", &next])["resumes"], id);
    for view in [&["recent"][..], &["tree", &id]] {
        assert!(sandbox.screen(200, view).contains(&format!("goes on as {next}")), "{view:?}");
    }
    assert_eq!(doctors_check(&sandbox)["summary"], "none");
}

#[test]
fn after_a_reboot_one_command_is_offered_and_another_for_what_had_begun() {
    let sandbox = Sandbox::new();
    sandbox.claude("echo done", "echo resumed");
    let blocker = block_the_pool(&sandbox);
    let agent = delegate(&sandbox, "--pool p --label a", "Mend the\nparser.");
    sandbox.kill_owner(&agent);
    let queued = lost_in_the_queue(&sandbox, "", "true");
    crash(&sandbox, &blocker);

    let inbox = sandbox.run(["inbox"]);
    assert_eq!(offers(&inbox), ["--all", "--all --rerun"]);
    assert_eq!(offers(&sandbox.run(["inbox", "--label=a"])), [&*agent]);
    assert_eq!(offers(&sandbox.run(["status", &blocker])), [format!("{blocker} --rerun")]);
    assert_eq!(offers(&sandbox.run(["recent"])).len(), 2);
    let screen = sandbox.screen(160, &["inbox"]);
    assert!(screen.contains("interrupted before it began: Mend the parser."), "{screen}");
    assert!(screen.contains("the command that had begun, if it is safe to repeat"), "{screen}");
    assert!(doctors_check(&sandbox)["fix"].as_str().unwrap().contains("resume --all --rerun"));

    let terminal = FakeClaude::open(&sandbox, &[]);
    let start = |cwd: &str| {
        let payload = json!({"hook_event_name": "SessionStart", "source": "startup", "cwd": sandbox.path(cwd)});
        terminal.hook("new", "session-start", payload).run().text().parse::<Value>().unwrap()
    };
    let answer = start("project");
    let context = answer["hookSpecificOutput"]["additionalContext"].as_str().unwrap();
    for text in [context, answer["systemMessage"].as_str().unwrap()] {
        assert!(
            text.contains("3 executions were interrupted") && !text.contains("Mend the"),
            "{text}"
        );
        assert!(offered_line(text).ends_with("resume --all"), "{text}");
    }
    let elsewhere = start("bin");
    assert_eq!(
        (elsewhere.get("hookSpecificOutput"), &elsewhere["systemMessage"]),
        (None, &answer["systemMessage"])
    );
    assert_eq!(
        offers(&terminal.agentctl("new", &["inbox"]).run()),
        [""; 0],
        "it is not this agent's"
    );
    assert_eq!(sandbox.ok(["inbox"])["interrupted_total"], 3, "nothing has restarted");

    let reply = sandbox.run_argv(&inbox.json["next_actions"][0]["argv"]).result();
    let resumed = [&agent, &queued].map(|id| successor(&reply, id));
    resumed.iter().for_each(|id| _ = sandbox.wait_for_end(id));
    let rows = column(&sandbox.ok(["inbox"])["executions"], "id");
    assert_eq!(rows, [blocker.as_str(), &resumed[0], &resumed[1]]);
    sandbox.ok(["dismiss", &blocker]);
    assert_eq!(sandbox.ok(["inbox"])["interrupted_total"], 0);
}

#[test]
fn a_session_is_offered_its_own_work_by_its_hooks_its_children_and_its_tools() {
    let sandbox = Sandbox::new();
    block_the_pool(&sandbox);
    let others = lost_in_the_queue(&sandbox, "", "true");
    let terminal = FakeClaude::open(&sandbox, &[]);
    let agentctl = |args: &[&str]| terminal.agentctl("own", args).run();
    let id = agentctl(&["run", "--detach", "--pool=p", "--", "true"]).id();
    sandbox.kill_owner(&id);
    let command = format!("resume {id}");

    assert_eq!(offers(&agentctl(&["children"])), [&*id]);
    assert_eq!(offers(&agentctl(&["inbox"])), [&*id]);
    let hook = |name, payload| terminal.hook("own", name, payload).run().text().parse::<Value>();
    let start =
        hook("session-start", json!({"hook_event_name": "SessionStart", "source": "resume"}))
            .unwrap();
    let context = start["hookSpecificOutput"]["additionalContext"].as_str().unwrap();
    assert!(offered_line(context).contains(&command), "{context}");
    let stop = hook("stop", json!({})).unwrap();
    let line = offered_line(stop["reason"].as_str().unwrap());
    assert!(line.ends_with(&format!("{command} --output brief")) && !line.contains(&others));
    assert_eq!(offers(&agentctl(&["await", "--children"])), [&*id]);

    let mut client = sandbox.mcp("a-client");
    assert!(client.ok("await", json!({"ids": [id]})).contains(&command));

    let run_line = sandbox.program("sh", ["-c", line]).env("CLAUDE_CODE_SESSION_ID", "own");
    run_line.run().success();
    assert!(sandbox.ok(["status", &id])["resumed_by"].is_string());
}

#[test]
fn an_automatic_turn_can_resume_a_child_with_the_command_in_its_prompt() {
    let sandbox = Sandbox::new();
    block_the_pool(&sandbox);
    sandbox.claude(
        "agentctl run --detach --pool p --name child -- echo ran > ~/child; gate parent; echo later",
        r#"grep '^  .* resume exec-' "$TURN/prompt" | sh > /dev/null; touch ~/slot.open
           agentctl await --children --output brief"#,
    );
    let parent = delegate(&sandbox, "", "task");
    wait_for_line(&sandbox, "child");
    let child: Value = sandbox.read("child").parse().unwrap();
    sandbox.kill_owner(child["result"]["id"].as_str().unwrap());
    sandbox.open("parent");

    let last = sandbox.ok(["await", &parent, "--follow", "--require-collected"]);
    assert!(super::answer(&last).contains("\nran"), "{last:#}");
}

#[test]
fn watch_resumes_with_a_key_also_after_reading_and_asks_before_it_repeats_a_command() {
    let sandbox = Sandbox::new();
    let id = launch(&sandbox, "--name build", "echo began >> ~/starts; gate end");
    wait_for_line(&sandbox, "starts");
    crash(&sandbox, &id);
    let terminal = sandbox.terminal(120, 30, &["watch"]);
    terminal.sees("R resume");
    sandbox.run(["await", &id]).exits(13);
    terminal.sees("Collected, and can be resumed");

    terminal.press("R");
    terminal.sees("build had begun. Is it safe to repeat?");
    terminal.press("y");
    terminal.sees("Resumed build");
    wait_until("it runs again", || sandbox.read("starts") == "began\nbegan\n");
    terminal.sees("resumed: build");
    terminal.press("GR");
    terminal.sees("it has not been interrupted");
}

#[test]
fn a_subscription_and_the_notify_command_go_on_to_the_resumed_work() {
    let sandbox = Sandbox::new();
    block_the_pool(&sandbox);
    let before_the_setting = lost_in_the_queue(&sandbox, "", "true");
    sandbox.config(json!({"notify": {"command": ["sh", "-c", "cat >> ~/rung"]}}));
    let id = lost_in_the_queue(&sandbox, "", "true");
    sandbox.ok([
        "subscribe",
        "create",
        "--execution",
        &id,
        "--destination=file",
        "--target=../told",
    ]);
    let read = |file: &str| {
        wait_until("all is sent", || {
            sandbox.ok(["reconcile", "--plan"])["undelivered"] == json!([])
        });
        Value::from_iter(sandbox.read(file).lines().map(|line| line.parse::<Value>().unwrap()))
    };
    let stopped = launch(&sandbox, "--pool p", "true");
    sandbox.terminate_owner(&stopped);

    let reply = sandbox.ok(["resume", "--all"]);
    let mut resumed = [&id, &before_the_setting, &stopped].map(|id| successor(&reply, id));
    assert_eq!(json!([read("told")[0]["final"], read("rung")]), json!([false, []]));
    sandbox.open("slot");
    resumed.iter().for_each(|id| _ = sandbox.wait_for_end(id));

    let told = read("told");
    assert_eq!(column(&told, "execution_id"), [id.as_str(), &resumed[0]]);
    assert_eq!(told[1]["final"], true);
    let mut rung = column(&read("rung"), "execution_id");
    rung.sort();
    resumed.sort();
    assert_eq!(rung, resumed);
    sandbox.run(["data", "verify"]).success();
}
