//! `resume`: work that was interrupted goes on, and nothing is run twice unless somebody asks.

mod agents;
mod families;
#[cfg(target_os = "linux")]
mod fan_out;
mod offers;
mod orders;

use std::fs;

use nix::sys::signal::{Signal, kill, killpg};
use serde_json::{Value, json};

use crate::support::{Sandbox, column, wait_until};

/// Launches a shell script with these flags, which are parted by spaces.
#[track_caller]
fn launch(sandbox: &Sandbox, flags: &str, script: &str) -> String {
    let flags = flags.split_whitespace();
    sandbox.run(["run", "--detach"].into_iter().chain(flags).chain(["--", "sh", "-c", script])).id()
}

#[track_caller]
fn delegate(sandbox: &Sandbox, flags: &str, prompt: &str) -> String {
    let words = ["delegate", "--detach", "--harness", "claude", prompt];
    sandbox.run(words.into_iter().chain(flags.split_whitespace())).id()
}

/// Takes the only slot of the pool `p` until the gate `slot` opens. It has begun when this returns.
fn block_the_pool(sandbox: &Sandbox) -> String {
    let id = launch(sandbox, "--pool p --max-parallel 1 --name blocker", "gate slot");
    sandbox.wait_for_state(&id, "running");
    id
}

/// A command that never began, and whose owner has been killed.
fn lost_in_the_queue(sandbox: &Sandbox, flags: &str, script: &str) -> String {
    let id = launch(sandbox, &format!("--pool p {flags}"), script);
    sandbox.kill_owner(&id);
    id
}

/// Kills running work together with its owner.
fn crash(sandbox: &Sandbox, id: &str) {
    let group = sandbox.work_pid(id);
    sandbox.kill_owner(id);
    killpg(group, Signal::SIGKILL).unwrap();
    wait_until("the work dies", || sandbox.ok(["status", id]).get("runs_without_owner").is_none());
}

fn wait_for_line(sandbox: &Sandbox, file: &str) {
    wait_until(&format!("{file} is written"), || sandbox.read(file).ends_with('\n'));
}

fn answer(execution: &Value) -> &str {
    execution["outcome"]["content"]["text"].as_str().unwrap_or_else(|| panic!("{execution:#}"))
}

/// The execution that has taken the place of `id`.
#[track_caller]
fn successor(reply: &Value, id: &str) -> String {
    let entry = reply["resumed"].as_array().unwrap().iter().find(|it| it["execution_id"] == id);
    entry.unwrap_or_else(|| panic!("{id}: {reply:#}"))["resumed_by"].as_str().unwrap().into()
}

#[track_caller]
fn why_skipped(reply: &Value, id: &str) -> String {
    let entry = reply["skipped"].as_array().unwrap().iter().find(|it| it["execution_id"] == id);
    entry.unwrap_or_else(|| panic!("{id}: {reply:#}"))["reason"].as_str().unwrap().into()
}

fn orders(sandbox: &Sandbox) -> Vec<String> {
    let entries = fs::read_dir(sandbox.journal().side_files().orders()).into_iter().flatten();
    let mut names: Vec<_> =
        entries.map(|it| it.unwrap().file_name().into_string().unwrap()).collect();
    names.sort();
    names
}

#[test]
fn a_queue_goes_on_in_its_old_order_with_all_that_it_was_launched_with() {
    let sandbox = Sandbox::new();
    let blocker = block_the_pool(&sandbox);
    let names = ["a", "b", "c", "d"];
    let queue = |name: &str| {
        let script = format!("echo {name} >> ran; cat; pwd");
        let flags = "--pool p --label night --retries 2 --timeout 1h --prompt-stdin --cwd ../bin";
        let words = ["run", "--detach", "--name", name].into_iter().chain(flags.split(' '));
        sandbox.agentctl(words.chain(["--", "sh", "-c", &script])).stdin("input\n").run().id()
    };
    let ids = names.map(queue);
    let launched = sandbox.ok(["status", &ids[0]]);
    sandbox.kill_owner(&ids[3]);
    sandbox.terminate_owner(&ids[2]);
    let hung_up = sandbox.owner_exit(&ids[1]);
    kill(sandbox.owner_pid(&ids[1]), Signal::SIGHUP).unwrap();
    hung_up();
    sandbox.kill_owner(&ids[0]);
    crash(&sandbox, &blocker);
    // One of them is resumed and interrupted once more, and still keeps its place.
    let second_blocker = block_the_pool(&sandbox);
    sandbox.kill_owner(&successor(&sandbox.ok(["resume", &ids[0]]), &ids[0]));

    let before = sandbox.state();
    let plan = sandbox.ok(["resume", "--label", "night", "--plan"]);
    assert_eq!(column(&plan["resumed"], "name"), names);
    assert!(sandbox.state() == before, "a plan changes nothing");

    let reply = sandbox.ok(["resume", "--all"]);
    assert_eq!(column(&reply["resumed"], "name"), names);
    assert_eq!(column(&reply["resumed"], "how"), ["start"; 4]);
    assert_eq!(why_skipped(&reply, &blocker), "may_have_begun");
    let resumed = sandbox.ok(["status", reply["resumed"][0]["resumed_by"].as_str().unwrap()]);
    for member in ["name", "labels", "pool", "retries", "timeout_ms", "cwd", "state"] {
        assert!(!launched[member].is_null() && resumed[member] == launched[member], "{member}");
    }

    sandbox.open("slot");
    sandbox.wait_for_end(reply["resumed"][3]["resumed_by"].as_str().unwrap());
    let inbox = sandbox.ok(["inbox", "--label", "night"]);
    assert_eq!(column(&inbox["executions"], "id"), column(&reply["resumed"], "resumed_by"));
    let collected = sandbox.ok(["await", "--label", "night"]);
    assert_eq!(column(&collected["executions"], "name"), names);
    assert_eq!(sandbox.read("bin/ran"), "a\nb\nc\nd\n");
    let first = sandbox.ok(["await", &ids[0], "--follow"]);
    assert_eq!(answer(&first), format!("input\n{}\n", sandbox.path("bin").display()));
    assert_eq!(first.get("followed"), None, "the interrupted turns have no result to show");
    sandbox.wait_for_end(&second_blocker);
    sandbox.run(["data", "verify"]).success();
}

#[test]
fn a_command_that_had_begun_runs_again_only_with_rerun() {
    let sandbox = Sandbox::new();
    let id = launch(&sandbox, "--timeout 1h", "echo x >> ran; gate end; echo done");
    wait_for_line(&sandbox, "project/ran");
    let deadline = sandbox.ok(["status", &id])["deadline_at"].take();
    sandbox.kill_owner(&id);
    assert_eq!(why_skipped(&sandbox.ok(["resume", "--all"]), &id), "still_running");
    assert_eq!(sandbox.ok(["status", &id])["runs_without_owner"], true, "it was left alone");

    sandbox.run(["await", &id]).exits(13);
    assert_eq!(why_skipped(&sandbox.ok(["resume", "--all"]), &id), "may_have_begun");
    let again = sandbox.run(["resume", &id, "--rerun"]);
    assert_eq!(again.result()["resumed"][0]["how"], "rerun");
    sandbox.open("end");
    let collected = sandbox.run_argv(&again.json["next_actions"][0]["argv"]).result();
    assert_eq!(answer(&collected), "done\n");
    assert!(collected["deadline_at"].as_str() > deadline.as_str(), "{collected:#}");
    assert_eq!(sandbox.read("project/ran"), "x\nx\n");
}

#[test]
fn a_command_is_known_to_have_begun_before_its_record_says_so() {
    let sandbox = Sandbox::new();
    block_the_pool(&sandbox);
    let id = launch(&sandbox, "--pool p", "echo x >> ran; gate never");
    let blocker = sandbox.ok(["recent", "--name", "blocker"])["executions"][0]["id"].take();
    // While this transaction lasts, the owner can record nothing.
    let crashed = sandbox.journal().write(|_| {
        sandbox.kill_owner(blocker.as_str().unwrap());
        wait_for_line(&sandbox, "project/ran");
        crash(&sandbox, &id);
        Ok::<_, agentctl_journal::Error>(())
    });
    crashed.unwrap();
    assert_eq!(sandbox.ok(["status", &id])["started_at"], Value::Null);
    assert_eq!(why_skipped(&sandbox.ok(["resume", &id]), &id), "may_have_begun");
}

#[test]
fn a_command_that_gets_term_before_its_owner_can_be_resumed() {
    for handler in ["", "trap 'exit 143' TERM;"] {
        let sandbox = Sandbox::new();
        let id = launch(&sandbox, "", &format!("{handler} echo x >> ran; gate end; echo done"));
        wait_for_line(&sandbox, "project/ran");
        sandbox.terminate_work_and_then_owner(&id);
        assert_eq!(sandbox.ok(["status", &id])["interrupted"]["by"], "signal");
        sandbox.open("end");
        sandbox.ok(["resume", "--all", "--rerun"]);
        assert_eq!(answer(&sandbox.ok(["await", &id, "--follow"])), "done\n");
    }
}

#[test]
fn a_command_that_waited_for_a_retry_gets_that_attempt() {
    let sandbox = Sandbox::new();
    let script = "echo x >> ran; [ $(wc -l < ran) -ge 3 ]";
    let id = launch(&sandbox, "--retries 1 --retry-delay 1h", script);
    let waits = |id: &str| sandbox.ok(["status", id])["waiting_for"] == "retry";
    wait_until("it waits", || waits(&id));
    sandbox.kill_owner(&id);
    let next = successor(&sandbox.ok(["resume", "--here"]), &id);
    wait_until("it waits again", || waits(&next));

    let reply = sandbox.ok(["resume", &id]);
    assert_eq!(json!([reply["resumed"][0]["how"], reply["skipped"]]), json!(["now", []]));
    assert_eq!(sandbox.ok(["await", &id, "--follow"])["id"], next);
    assert_eq!(sandbox.read("project/ran"), "x\nx\nx\n");
}

#[test]
fn resume_is_safe_to_repeat_and_to_race() {
    let sandbox = Sandbox::new();
    block_the_pool(&sandbox);
    let ids =
        [1, 2, 3].map(|n| lost_in_the_queue(&sandbox, "--label l", &format!("echo {n} >> ran")));
    let racers = [(); 4].map(|()| sandbox.agentctl(["resume", "--all"]).spawn());
    let replies = racers.map(|racer| racer.finish().result());
    let resumed = replies.iter().flat_map(|reply| column(&reply["resumed"], "execution_id"));
    assert_eq!(resumed.collect::<Vec<_>>(), ids);

    let again = sandbox.ok(["resume", &ids[0]]);
    assert_eq!(why_skipped(&again, &ids[0]), "already_resumed");
    sandbox.open("slot");
    sandbox.ok(["await", "--label", "l"]);
    assert_eq!(sandbox.read("project/ran"), "1\n2\n3\n");
    assert_eq!(
        sandbox.ok(["resume", "--all"]),
        json!({"plan": false, "resumed": [], "skipped": []})
    );
}

#[test]
fn what_was_cancelled_dismissed_or_failed_by_itself_is_not_resumed() {
    let sandbox = Sandbox::new();
    block_the_pool(&sandbox);
    let cancelled = launch(&sandbox, "--pool p", "true");
    sandbox.ok(["cancel", &cancelled]);
    let failed = launch(&sandbox, "", "exit 3");
    sandbox.wait_for_end(&failed);
    let [given_up, cancelled_later, dismissed, collected] =
        [(); 4].map(|()| lost_in_the_queue(&sandbox, "", "true"));
    sandbox.ok(["cancel", &given_up]);
    sandbox.ok(["reconcile"]);
    sandbox.ok(["cancel", &cancelled_later]);
    for id in [&dismissed, &collected] {
        sandbox.run(["await", id]).exits(13);
    }
    assert_eq!(sandbox.ok(["dismiss", &dismissed])["count"], 1);

    for id in [&cancelled, &failed, &given_up, &cancelled_later, &dismissed] {
        wait_until("its order is removed", || !orders(&sandbox).contains(id));
        assert_eq!(sandbox.ok(["resume", id, "--rerun"])["resumed"], json!([]));
    }
    let reply = sandbox.ok(["resume", "--all"]);
    assert_eq!(column(&reply["resumed"], "execution_id"), [collected]);
    assert_eq!(reply["skipped"], json!([]));
}

#[test]
fn a_request_key_says_that_its_work_is_interrupted_and_then_finds_the_resumed_work() {
    let sandbox = Sandbox::new();
    block_the_pool(&sandbox);
    let keyed = |flags: &[&str]| {
        let launch = ["run", "--pool", "p", "--request-key", "k"];
        sandbox.run([&launch[..], flags, &["--", "sh", "-c", "echo x >> ran; echo done"]].concat())
    };
    let id = keyed(&["--detach"]).id();
    sandbox.kill_owner(&id);
    let error = keyed(&["--detach"]).error(8, "request_key_interrupted");
    assert_eq!(keyed(&[]).exits(13).warnings()[0], "request_key_interrupted");

    let next = successor(&sandbox.run_argv(&error["next_actions"][0]["argv"]).result(), &id);
    let found = keyed(&["--detach"]).result();
    assert_eq!(json!([found["id"], found["reused"]]), json!([next, true]));
    sandbox.open("slot");
    assert_eq!(answer(&keyed(&[]).result()), "done\n");
    assert_eq!(sandbox.read("project/ran"), "x\n");
}

#[test]
fn variables_that_the_launch_had_are_named_if_the_caller_lacks_them() {
    let sandbox = Sandbox::new();
    block_the_pool(&sandbox);
    let launch = sandbox.agentctl(["run", "--detach", "--pool", "p", "--", "true"]);
    let id =
        launch.env("API_TOKEN", "hunter2").env("TERM", "xterm").env("TMUX_PANE", "%1").run().id();
    sandbox.kill_owner(&id);
    let lacking = sandbox.run(["resume", "--all", "--plan"]);
    assert_eq!(lacking.warnings(), ["environment_differs"]);
    assert_eq!(lacking.json["warnings"][0]["details"]["missing"], json!(["API_TOKEN"]));
    let same = sandbox.agentctl(["resume", "--all"]).env("API_TOKEN", "other").run();
    assert_eq!(
        (column(&same.result()["resumed"], "execution_id"), same.warnings()),
        (vec![id], vec![])
    );
}

#[test]
fn here_chooses_by_directory_and_text_names_what_was_skipped() {
    let sandbox = Sandbox::new();
    let blocker = block_the_pool(&sandbox);
    let near = lost_in_the_queue(&sandbox, "--name near", "true");
    lost_in_the_queue(&sandbox, "--cwd ../bin", "true");
    crash(&sandbox, &blocker);
    for format in ["text", "brief"] {
        let text = sandbox.run(["resume", "--here", "--plan", "--output", format]).success().text();
        for words in ["Would resume 1, and skip 1", &near, &blocker, "add --rerun"] {
            assert!(text.contains(words), "{words}: {text}");
        }
    }
    sandbox.run(["resume"]).exits(2);
    sandbox.run(["resume", "--label", "typo"]).exits(3);
}

#[test]
fn dismiss_gives_up_work_that_has_lost_its_owner_unless_it_still_runs() {
    let sandbox = Sandbox::new();
    let blocker = block_the_pool(&sandbox);
    let [named, queued] = [(); 2].map(|()| lost_in_the_queue(&sandbox, "--label l", "true"));
    // No owner is left that could change a file.
    sandbox.terminate_owner(&blocker);
    let [crashed, runs_on] = [(); 2].map(|()| launch(&sandbox, "--label l", "gate never"));
    for id in [&crashed, &runs_on] {
        sandbox.wait_for_state(id, "running");
    }
    crash(&sandbox, &crashed);
    sandbox.work_pid(&runs_on);
    sandbox.kill_owner(&runs_on);
    let dismissed = |flags: &[&str]| sandbox.ok([&["dismiss"], flags].concat())["dismissed"].take();

    let before = sandbox.state();
    assert_eq!(dismissed(&["--label", "l", "--plan"]), json!([named, queued, crashed]));
    assert_eq!(dismissed(&["--state", "orphaned", "--plan"]), json!([named, queued, crashed]));
    assert_eq!(dismissed(&["--state", "failed"]), json!([]));
    assert_eq!(dismissed(&["--before", "7d"]), json!([]));
    sandbox.run(["dismiss", &named, &runs_on]).error(8, "execution_not_terminal");
    assert!(sandbox.state() == before, "nothing has been changed so far");

    assert_eq!(dismissed(&[&named]), json!([named]));
    assert_eq!(dismissed(&["--label", "l"]), json!([queued, crashed]));
    assert_eq!(sandbox.ok(["status", &runs_on])["runs_without_owner"], true);
    for id in [&named, &queued, &crashed] {
        assert!(!orders(&sandbox).contains(id));
        assert_eq!(sandbox.ok(["resume", id, "--rerun"])["resumed"], json!([]));
    }
}
