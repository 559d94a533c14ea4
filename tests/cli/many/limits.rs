//! Usage limits pause the work that shares them.

use std::fs;

use serde_json::{Value, json};

use super::{named, run, side_directory};
use crate::support::{Sandbox, column, wait_until};

const POOL: &str = "--pool p --max-parallel 1";
const HOURS_5: i64 = 5 * 3600;

fn limited(seconds: i64) -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.limited_claude();
    sandbox.limit_for(seconds);
    sandbox
}

/// Launches an agent whose task is a shell script.
#[track_caller]
fn task(sandbox: &Sandbox, flags: &str, script: &str) -> String {
    let launch = ["delegate", "--detach", "--harness", "claude", script];
    sandbox.run(launch.into_iter().chain(flags.split_whitespace())).id()
}

/// The tasks for which the agent has been started, in order.
fn started(sandbox: &Sandbox) -> Vec<String> {
    sandbox.read("started").lines().map(Into::into).collect()
}

#[track_caller]
fn wait_for_pause(sandbox: &Sandbox, id: &str) -> Value {
    wait_until("it is paused", || sandbox.ok(["status", id])["waiting_for"] == "usage_limit");
    sandbox.ok(["status", id])
}

/// Four tasks in one slot, of which the first has met the limit.
fn paused_queue(sandbox: &Sandbox, flags: &str) -> [String; 4] {
    let flags = format!("{POOL} {flags}");
    let ids = ["gate go", ": 2", ": 3", ": 4"].map(|script| task(sandbox, &flags, script));
    sandbox.open("go");
    ids[1..].iter().for_each(|id| _ = wait_for_pause(sandbox, id));
    ids
}

#[test]
fn a_queue_stays_queued_holds_no_slot_and_goes_on_in_order_once_a_new_launch_succeeds() {
    let sandbox = limited(HOURS_5);
    let ids = paused_queue(&sandbox, "");
    let failed = sandbox.run(["await", &ids[0]]);
    let failure = &failed.exits(11).json["error"]["details"]["outcome"]["failure"];
    assert_eq!(failure["cause"], "usage_limit");
    let status = sandbox.ok(["status", &ids[1]]);
    assert_eq!((&status["retry_at"], status.get("queue")), (&failure["resets_at"], None));
    run(&sandbox, POOL, "true").run().success();

    sandbox.run(["await", &task(&sandbox, POOL, ": too early")]).exits(11);
    assert_eq!(started(&sandbox), ["gate go", ": too early"]);
    sandbox.lift_limit();
    sandbox.ok(["await", &task(&sandbox, "", ": new")]);
    ids[1..].iter().for_each(|id| _ = sandbox.ok(["await", id]));
    assert_eq!(started(&sandbox)[2..], [": new", ": 2", ": 3", ": 4"]);
    sandbox.ok(["data", "verify"]);
}

#[test]
fn with_retries_everything_completes_in_order_at_the_reset() {
    let sandbox = limited(3);
    let flags = format!("{POOL} --retries 1");
    let ids = ["gate go", ": 2", ": 3"].map(|script| task(&sandbox, &flags, script));
    sandbox.open("go");
    ids.iter().for_each(|id| _ = sandbox.ok(["await", id]));
    assert_eq!(started(&sandbox), ["gate go", "gate go", ": 2", ": 3"]);
}

#[test]
fn every_view_says_what_the_work_waits_for_and_until_when() {
    let sandbox = limited(HOURS_5);
    let launch = "agentctl delegate --harness claude --name job --retries 1 : 2> $HOME/notice";
    let foreground = sandbox.program("sh", ["-c", launch]).spawn();
    let id = named(&sandbox, "job");
    let status = wait_for_pause(&sandbox, &id);
    let phrase = format!("for a usage limit until {:.19}Z", status["retry_at"].as_str().unwrap());

    for format in ["text", "brief"] {
        for view in [&["status", &id][..], &["inbox"], &["tree"], &["recent"]] {
            let text = sandbox.run([view, &["--output", format]].concat()).text();
            assert!(text.contains(&phrase), "{view:?} as {format}: {text}");
        }
    }
    let row = &sandbox.ok(["inbox"])["executions"][0];
    assert_eq!(column(&row["reasons"], "code"), ["paused_by_usage_limit"]);
    assert_eq!([&row["work_health"], &row["retry_at"]], [&json!("paused"), &status["retry_at"]]);
    let gave_up = sandbox.run(["await", &id, "--timeout", "1ms"]);
    assert!(gave_up.json["error"]["message"].as_str().unwrap().contains(&phrase));
    wait_until("the launch says so", || sandbox.read("notice").contains(&phrase));
    let watch = sandbox.terminal(120, 24, &["watch"]);
    watch.sees("Paused");
    watch.sees(&phrase);

    sandbox.ok(["cancel", &id]);
    foreground.finish().exits(12);
    assert_eq!(sandbox.read("notice").matches(&phrase).count(), 1);
}

#[test]
fn another_model_or_account_is_not_paused_and_no_key_is_stored() {
    let mut sandbox = limited(HOURS_5);
    let mut launch = |key: &str, flags: &str, script: &str| {
        sandbox.env.insert("ANTHROPIC_API_KEY".into(), key.into());
        task(&sandbox, &format!("{POOL} {flags}"), script)
    };
    launch("sk-the-first-key", "", "gate go");
    let same = launch("sk-the-first-key", "", ": same");
    let other_key = launch("sk-the-second-key", "", "exit");
    let other_model = launch("sk-the-first-key", "--model haiku", "exit");
    sandbox.open("go");
    for id in [&other_key, &other_model] {
        sandbox.wait_for_end(id);
    }
    wait_for_pause(&sandbox, &same);
    assert_eq!(started(&sandbox), ["gate go", "exit", "exit"]);
    for (path, bytes) in sandbox.state() {
        assert!(!String::from_utf8_lossy(&bytes).contains("sk-the-"), "{path:?}");
    }
}

#[test]
fn the_success_of_work_that_began_before_the_limit_does_not_end_the_pause() {
    let sandbox = limited(HOURS_5);
    let earlier = task(&sandbox, "", "gate finish; rm $HOME/limit");
    wait_until("it has begun", || started(&sandbox).len() == 1);
    let ids = paused_queue(&sandbox, "");
    sandbox.open("finish");
    sandbox.ok(["await", &earlier]);
    // It would be behind the others if they had been let through.
    run(&sandbox, POOL, "true").run().success();
    assert_eq!(started(&sandbox).len(), 2);
    wait_for_pause(&sandbox, &ids[1]);
}

#[test]
fn a_reset_that_is_absurd_or_past_is_named_and_the_rest_of_the_queue_goes_on() {
    for (seconds, reason) in [(400 * 86_400, "eight days away"), (-3600, "has already passed")] {
        let sandbox = limited(seconds);
        let flags = format!("{POOL} --retries 1 --retry-delay 0");
        let ids = ["gate go", ": 2"].map(|script| task(&sandbox, &flags, script));
        sandbox.open("go");
        for id in ids {
            let error = &sandbox.run(["await", &id]).json["error"];
            let message = error["details"]["outcome"]["failure"]["message"].as_str().unwrap();
            assert!(message.contains(reason), "{message}");
        }
    }
}

#[test]
fn a_damaged_pause_holds_nothing_back() {
    let sandbox = limited(HOURS_5);
    let ids = paused_queue(&sandbox, "--retries 1");
    sandbox.lift_limit();
    for file in fs::read_dir(side_directory(&sandbox, "pauses")).unwrap() {
        fs::write(file.unwrap().path(), "{\"until\":").unwrap();
    }
    ids.iter().for_each(|id| _ = sandbox.ok(["await", id]));
}

/// A parent that launches a child and forgets it. The child meets the limit and waits.
fn forgetful_parent(sandbox: &Sandbox, child_flags: &str) -> String {
    let child = format!("--detach --harness claude --name child --retries 1 {child_flags}");
    let script = format!(
        "id=$(agentctl delegate {child} : --output json | grep -o 'exec-[a-z-]*' | head -1); \
         until agentctl status $id --output json | grep -q 'waiting_for.: *.usage_limit'; \
         do sleep 0.05; done; is_spared=yes"
    );
    task(sandbox, "--access full", &script)
}

#[test]
fn a_hold_that_runs_out_in_the_parents_own_pause_goes_on_until_the_child_has_ended() {
    let sandbox = limited(HOURS_5);
    sandbox.hold_for("1s");
    let parent = forgetful_parent(&sandbox, "");
    let turn = sandbox.wait_for_end(&parent)["child_exit_guard"]["continuation_id"].clone();
    let child = named(&sandbox, "child");
    let reset = wait_for_pause(&sandbox, &child)["retry_at"].clone();
    let held_until = || sandbox.ok(["status", turn.as_str().unwrap()])["held_until"].clone();
    wait_until("it is held past the reset", || held_until().as_str() > reset.as_str());
    assert_eq!(column(&sandbox.ok(["inbox"])["executions"], "id"), [child.as_str()]);

    sandbox.lift_limit();
    task(&sandbox, "", ": new");
    sandbox.ok(["await", &parent, "--follow"]);
    assert!(sandbox.read("reminder").contains("(completed)"), "{}", sandbox.read("reminder"));
}

#[test]
fn a_parent_that_is_not_paused_itself_is_told_of_its_paused_child_and_does_not_wait_for_it() {
    let sandbox = limited(HOURS_5);
    sandbox.hold_for("1s");
    let parent = forgetful_parent(&sandbox, "--model haiku");
    sandbox.run(["await", &parent, "--follow"]);
    let reset = wait_for_pause(&sandbox, &named(&sandbox, "child"))["retry_at"].clone();
    let reminder = sandbox.read("reminder");
    let standing = format!("(waits for a usage limit until {:.19}Z)", reset.as_str().unwrap());
    assert!(reminder.contains(&standing) && reminder.contains(" --ready\n"), "{reminder}");
}

#[test]
fn an_automatic_turn_that_meets_the_limit_waits_without_its_own_deadline() {
    let sandbox = limited(HOURS_5);
    sandbox.write("limit-all", "");
    let parent = task(&sandbox, "--retries 1", "agentctl run --detach -- true; is_spared=yes");
    let turn = sandbox.wait_for_end(&parent)["child_exit_guard"]["continuation_id"].clone();
    let turn = turn.as_str().unwrap();
    assert_eq!(wait_for_pause(&sandbox, turn)["deadline_at"], Value::Null);

    sandbox.lift_limit();
    task(&sandbox, "", ": new");
    assert_eq!(sandbox.wait_for_end(turn)["state"], "completed");
}

#[test]
fn one_pause_notifies_once_however_much_work_it_holds_back() {
    for flags in ["", "--retries 1"] {
        let sandbox = limited(HOURS_5);
        let log = ["sh", "-c", r#"echo "$AGENTCTL_MESSAGE" >> "$HOME/told""#];
        sandbox.config(json!({"notify": {"command": log}}));
        let ids = paused_queue(&sandbox, flags);
        let told = || sandbox.read("told").matches("paused by a usage limit").count();
        wait_until("somebody is told", || told() > 0);
        // This sends whatever else is owed.
        sandbox.ok(["reconcile"]);
        assert_eq!(told(), 1, "{}", sandbox.read("told"));
        let events = column(&sandbox.ok(["events", &ids[3]])["events"], "kind");
        assert_eq!(events, ["created", "paused"]);
    }
}

#[test]
fn resume_tries_only_the_work_that_it_names_and_a_second_refusal_pauses_the_rest_again() {
    let sandbox = limited(HOURS_5);
    let ids = paused_queue(&sandbox, "--retries 1");
    let attempts = |id: &str| sandbox.ok(["status", id])["attempts"].as_array().map_or(0, Vec::len);
    let offered = &sandbox.ok(["inbox"])["executions"][2]["next_actions"][1]["argv"];
    sandbox.run_argv(offered).success();
    wait_until("it has been tried", || attempts(&ids[2]) == 1);
    sandbox.ok(["resume", "--all"]);
    wait_until("the first has been tried again", || attempts(&ids[0]) == 2);
    ids.iter().for_each(|id| _ = wait_for_pause(&sandbox, id));
    assert_eq!(started(&sandbox), ["gate go", ": 3", "gate go"]);

    sandbox.lift_limit();
    sandbox.ok(["resume", "--all"]);
    ids.iter().for_each(|id| _ = sandbox.ok(["await", id]));
    assert_eq!(started(&sandbox)[3..], ["gate go", ": 2", ": 3", ": 4"]);
}

#[test]
fn resume_ends_the_wait_for_a_retry() {
    let sandbox = Sandbox::new();
    let id = super::launch(&sandbox, "--retries 1 --retry-delay 1h", "! mkdir $HOME/tried");
    sandbox.wait_for_state(&id, "waiting");
    sandbox.ok(["resume", &id]);
    sandbox.ok(["await", &id]);
}

#[test]
fn a_pause_outlives_every_process_and_holds_back_the_work_that_is_resumed() {
    let sandbox = limited(HOURS_5);
    let ids = paused_queue(&sandbox, "--retries 1");
    wait_for_pause(&sandbox, &ids[0]);
    ids.iter().for_each(|id| sandbox.kill_owner(id));
    sandbox.ok(["resume", "--all"]);
    for id in &ids {
        wait_for_pause(&sandbox, sandbox.ok(["status", id])["resumed_by"].as_str().unwrap());
    }
    assert_eq!(started(&sandbox), ["gate go"]);

    sandbox.lift_limit();
    task(&sandbox, "", ": new");
    ids.iter().for_each(|id| _ = sandbox.ok(["await", id, "--follow"]));
}
