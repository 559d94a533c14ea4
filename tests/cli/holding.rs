//! The held turn: an automatic turn waits for the children, so that its model does not.

use std::fs;
use std::time::Duration;

use agentctl_journal::internal::{Timestamp, now};
use nix::sys::signal::{Signal, kill};
use serde_json::{Value, json};

use crate::support::{Sandbox, column, wait_for, wait_until};

const DELEGATE: [&str; 4] = ["delegate", "--harness", "claude", "the task"];
const FORGET_A_SLOW_ONE: &str = "agentctl run --detach --name slow -- sh -c 'gate slow; echo $((6 * 7))' >/dev/null; echo later";

/// A parent that has ended its turn, the turn that is held for it, and its oldest child.
struct Family {
    parent: String,
    held: String,
    child: String,
}

fn forgetful() -> Sandbox {
    let sandbox = Sandbox::new();
    let resumed = format!(r#"grep -x more "$TURN/prompt" || {}"#, Sandbox::OBEY_THE_REMINDER);
    sandbox.claude(FORGET_A_SLOW_ONE, &resumed);
    sandbox
}

#[track_caller]
fn family_of(sandbox: &Sandbox, parent: String) -> Family {
    let ended = sandbox.wait_for_end(&parent);
    let id = |value: &Value| value.as_str().unwrap_or_else(|| panic!("{ended:#}")).to_owned();
    Family {
        parent,
        held: id(&ended["child_exit_guard"]["continuation_id"]),
        child: id(&ended["uncollected_children"][0]["id"]),
    }
}

#[track_caller]
fn hold(sandbox: &Sandbox, flags: &[&str]) -> Family {
    family_of(sandbox, sandbox.run([&DELEGATE[..], &["--detach"], flags].concat()).id())
}

fn time(document: &Value, field: &str) -> Timestamp {
    serde_json::from_value(document[field].clone()).unwrap()
}

fn answer(execution: &Value) -> &Value {
    &execution["outcome"]["content"]["text"]
}

#[test]
fn a_held_turn_starts_when_every_child_has_ended_and_is_told_how() {
    let sandbox = Sandbox::new();
    sandbox.claude(
        &format!(
            "{FORGET_A_SLOW_ONE}
             agentctl run --detach --name bad -- sh -c 'gate bad; echo SECRET; exit 3' >/dev/null
             agentctl run --detach --service -- gate never >/dev/null"
        ),
        r#"grep -m1 '^  ' "$TURN/prompt" | sh; true"#,
    );
    let Family { parent, held, child } = hold(&sandbox, &[]);
    let follower = sandbox.agentctl(["await", &parent, "--follow"]).spawn();
    let waiting = sandbox.ok(["status", &held]);
    assert_eq!(json!([waiting["state"], waiting["waiting_for"]]), json!(["waiting", "children"]));
    assert_eq!(json!([waiting["liveness"], waiting["deadline_at"]]), json!(["alive", null]));
    let length = time(&waiting, "held_until").since(time(&waiting, "created_at"));
    assert_eq!(length, Duration::from_hours(1));
    sandbox.run(["data", "verify"]).success();

    sandbox.open("slow");
    sandbox.wait_for_end(&child);
    sandbox.run(["await", &held, "--timeout", "1500ms"]).exits(9);
    assert_eq!(sandbox.turns().len(), 1, "one child still runs");
    sandbox.open("bad");

    let last = follower.finish().result();
    assert!(answer(&last).as_str().unwrap().contains("\n42\n"), "{last:#}");
    assert_eq!((answer(&last["followed"][0]), last.get("waiting_for")), (&json!("later"), None));
    let length = time(&last, "deadline_at").since(time(&last, "started_at"));
    assert_eq!(length, Duration::from_mins(30));
    let prompt = &sandbox.turns()[1].prompt;
    for words in ["All of it has ended", "- \"slow\" (completed)\n", "- \"bad\" (failed)\n"] {
        assert!(prompt.contains(words), "{words}: {prompt}");
    }
    let first_offer = prompt.lines().find(|line| line.starts_with("  ")).unwrap();
    assert!(first_offer.ends_with("agentctl await --children --output brief"), "{prompt}");
    assert!(!prompt.contains("SECRET") && !prompt.contains("gate never"), "{prompt}");
    assert_eq!(sandbox.ok(["inbox"])["total"], 0);
    sandbox.run(["data", "verify"]).success();
}

#[test]
fn a_held_turn_waits_for_the_automatic_turn_of_a_child() {
    let sandbox = Sandbox::new();
    let first_turn = format!(
        r#"if grep -q inner "$TURN/prompt"; then {FORGET_A_SLOW_ONE}
           else agentctl delegate --harness claude --detach inner; fi"#
    );
    sandbox.claude(&first_turn, "agentctl await --children --output brief");
    let outer = hold(&sandbox, &[]);
    let inner = family_of(&sandbox, outer.child);
    sandbox.run(["await", &outer.held, "--timeout", "1500ms"]).exits(9);
    assert_eq!(sandbox.turns().len(), 2);

    sandbox.open("slow");
    let last = sandbox.ok(["await", &outer.parent, "--follow", "--require-collected"]);
    assert!(answer(&last).as_str().unwrap().contains("\n42"), "{last:#}");
    assert!(time(&last, "started_at") >= time(&sandbox.ok(["status", &inner.held]), "terminal_at"));
}

#[test]
fn a_held_turn_with_nothing_left_to_collect_calls_no_model() {
    let sandbox = forgetful();
    let Family { parent, child, .. } = hold(&sandbox, &[]);
    let collector = sandbox.agentctl(["await", &child]).spawn();
    wait_until("it waits", || sandbox.ok(["children", "--execution", &parent])["covered"] == 1);
    sandbox.open("slow");
    collector.finish().success();

    let ran = sandbox.run(["await", &parent, "--follow", "--require-collected"]);
    let last = ran.result();
    assert_eq!((&last["state"], answer(&last)), (&json!("completed"), &json!("")));
    assert_eq!((sandbox.turns().len(), ran.warnings().len()), (1, 0));
    assert_eq!(sandbox.ok(["inbox"])["total"], 0);
    let brief = sandbox.run(["await", &parent, "--follow", "--output", "brief"]).success().text();
    assert!(brief.contains("\nlater\n") && brief.contains("added nothing"), "{brief}");
    sandbox.run(["continue", last["id"].as_str().unwrap(), "more"]).success();
}

#[test]
fn a_waiter_that_comes_and_goes_does_not_use_up_the_held_turn() {
    let sandbox = forgetful();
    let Family { parent, held, child } = hold(&sandbox, &[]);
    let passer_by = sandbox.agentctl(["await", &child]).spawn();
    wait_until("it waits", || sandbox.ok(["children", "--execution", &parent])["covered"] == 1);
    // A commit makes the hold look again.
    sandbox.ok(["run", "--", "true"]);
    sandbox.run(["await", &held, "--timeout", "1500ms"]).exits(9);
    drop(passer_by);
    sandbox.open("slow");
    assert_eq!(answer(&sandbox.ok(["await", &parent, "--follow"])), "42");
}

#[test]
fn a_hold_runs_out_and_leaves_time_before_the_deadline() {
    for (config, flags) in [("0s", &[][..]), ("200ms", &[]), ("1h", &["--timeout", "12s"])] {
        let sandbox = forgetful();
        sandbox.claude(FORGET_A_SLOW_ONE, "echo again");
        sandbox.hold_for(config);
        let last = sandbox.ok([&DELEGATE[..], flags].concat());
        assert_eq!(answer(&last), "again");
        assert_eq!(last["held_until"].is_null(), config == "0s");
        let prompt = &sandbox.turns()[1].prompt;
        assert!(prompt.contains("- \"slow\" (") && !prompt.contains("has ended"), "{prompt}");
        if !flags.is_empty() {
            let deadline = time(&last["followed"][0], "deadline_at");
            let quarter = deadline.since(time(&last, "created_at")) / 4;
            assert_eq!(time(&last, "held_until"), deadline.before(quarter));
            assert_eq!(time(&last, "deadline_at"), deadline);
        }
    }
    let sandbox = forgetful();
    let held = sandbox.ok(["status", &hold(&sandbox, &["--timeout", "40m"]).held]);
    assert_eq!(time(&held, "deadline_at").since(time(&held, "held_until")), Duration::from_mins(5));
}

#[test]
fn a_hold_that_is_no_duration_is_refused_by_name() {
    let sandbox = forgetful();
    for hold in [json!(60), json!("soon"), json!("-1h")] {
        sandbox.config(json!({"profiles": {"default": {"delegation": {"hold": hold}}}}));
        let error = sandbox.run(DELEGATE).error(2, "config_invalid");
        assert_eq!(error["details"]["key"], "profiles.default.delegation.hold");
        assert!(error["message"].as_str().unwrap().contains("such as"), "{error}");
    }
}

#[test]
fn a_child_that_needs_help_ends_the_hold() {
    let ask = |sandbox: &Sandbox, id: &str| {
        sandbox.wait_for_state(id, "running");
        let asked = sandbox.journal().write(|transaction| {
            let mut child = transaction.execution(id.parse().unwrap())?;
            transaction.set_attention(&mut child, Some("May I?"), &[], now())
        });
        asked.unwrap();
    };
    let lose = |sandbox: &Sandbox, id: &str| sandbox.kill_owner(id);
    let unlink = |sandbox: &Sandbox, id: &str| {
        sandbox.wait_for_state(id, "running");
        fs::remove_file(sandbox.journal().side_files().owner_lock(id.parse().unwrap())).unwrap();
    };
    let ask: fn(&Sandbox, &str) = ask;
    for (trouble, state) in [(ask, "attention"), (lose, "orphaned"), (unlink, "running")] {
        let sandbox = Sandbox::new();
        let first_turn =
            format!("{FORGET_A_SLOW_ONE}; agentctl run --detach --name b -- gate never");
        sandbox.claude(&first_turn, "echo again");
        let Family { parent, held, .. } = hold(&sandbox, &[]);
        // Not the oldest, on whose lock the hold sleeps.
        let children = sandbox.ok(["children", "--execution", &parent]);
        trouble(&sandbox, &column(&children["executions"], "id")[1]);

        assert_eq!(answer(&sandbox.ok(["await", &held])), "again");
        let prompt = &sandbox.turns()[1].prompt;
        assert!(prompt.contains(&format!("- \"b\" ({state})")), "{prompt}");
        assert!(!prompt.contains("May I?"), "{prompt}");
    }
}

#[test]
fn a_held_turn_that_is_stopped_spawns_nothing_and_its_parent_is_flagged() {
    type Stop = fn(&Sandbox, &Family);
    let stops: [(Stop, i32); 5] = [
        (|sandbox, family| _ = sandbox.ok(["cancel", &family.parent]), 12),
        (|sandbox, family| _ = sandbox.ok(["cancel", &family.held]), 12),
        // This sends no signal, as when the owner is in another process namespace.
        (
            |it, family| {
                _ = agentctl_guard::cancel(&it.journal(), family.held.parse().unwrap(), false)
            },
            12,
        ),
        (|sandbox, family| kill(sandbox.owner_pid(&family.held), Signal::SIGTERM).unwrap(), 12),
        (|sandbox, family| sandbox.kill_owner(&family.held), 13),
    ];
    for (stop, status) in stops {
        let sandbox = forgetful();
        let family = hold(&sandbox, &[]);
        stop(&sandbox, &family);
        sandbox.run(["await", &family.parent, "--follow"]).exits(status);

        assert_eq!(sandbox.turns().len(), 1);
        let flagged = sandbox.ok(["inbox"])["executions"][0].take();
        assert_eq!(flagged["id"], family.parent);
        assert_eq!(column(&flagged["uncollected_children"], "id"), [family.child.as_str()]);
        sandbox.open("slow");
        assert_eq!(answer(&sandbox.ok(["await", &family.child])), "42\n");
        sandbox.run(["continue", &family.held, "more"]).success();
        sandbox.run(["data", "verify"]).success();
    }
}

#[test]
fn a_recursive_cancel_ends_the_held_turn_with_its_children() {
    let sandbox = forgetful();
    let Family { parent, held, child } = hold(&sandbox, &[]);
    sandbox.ok(["cancel", &parent, "--recursive"]);
    for id in [held, child] {
        assert_eq!(sandbox.ok(["status", &id])["state"], "cancelled");
    }
    assert_eq!(sandbox.turns().len(), 1);
}

#[test]
fn a_foreground_launch_says_what_it_waits_for_and_ctrl_c_stops_the_hold() {
    let sandbox = forgetful();
    let stderr = fs::File::create(sandbox.path("stderr")).unwrap();
    let mut launch = sandbox.agentctl(DELEGATE);
    launch.command.stderr(stderr);
    let launch = launch.spawn();
    let notice = wait_for("it speaks", || Some(sandbox.read("stderr")).filter(|it| !it.is_empty()));
    let recent = column(&sandbox.ok(["recent"])["executions"], "id");
    let [held, child, _] = &recent[..] else { panic!("{recent:?}") };
    for words in [&format!("\"slow\" ({child})"), &format!("cancel {held}"), "Ctrl-C", "--service"]
    {
        assert!(notice.contains(words), "{words}: {notice}");
    }

    launch.signal(Signal::SIGINT);
    launch.finish().exits(130);
    assert_eq!(sandbox.ok(["status", held])["state"], "cancelled");
    assert!(sandbox.ok(["status", child])["terminal_at"].is_null());
    assert_eq!(sandbox.read("stderr"), notice);
}

#[test]
fn the_inbox_leaves_a_parent_to_its_held_turn_only_while_that_has_an_owner() {
    let sandbox = forgetful();
    let Family { parent, held, child } = hold(&sandbox, &[]);
    let listed = column(&sandbox.ok(["inbox", "--stale-after", "0"])["executions"], "id");
    assert!(listed.iter().all(|id| *id == child), "only the child can be silent: {listed:?}");
    assert_eq!(sandbox.run(["inbox", "--count"]).text(), "2 running\n");

    sandbox.kill_owner(&held);
    let inbox = sandbox.ok(["inbox"])["executions"].take();
    assert_eq!(column(&inbox, "id"), [parent, held]);
    assert_eq!(column(&inbox, "work_health"), ["child_collection_required", "orphaned"]);
}

#[test]
fn every_view_says_that_a_turn_is_held_and_none_offers_its_children() {
    let sandbox = forgetful();
    let Family { parent, held, child } = hold(&sandbox, &[]);
    let node = sandbox.ok(["tree"])["families"][0]["executions"].take();
    let node = node.as_array().unwrap().iter().find(|node| node["id"] == held).unwrap();
    assert_eq!(json!([node["state"], node["waiting_for"]]), json!(["waiting", "children"]));
    for format in ["text", "brief"] {
        for words in [&["tree"][..], &["status", &held]] {
            let shown = sandbox.run([words, &["--output", format]].concat()).success().text();
            assert!(shown.contains("until the children end") && !shown.contains("! "), "{shown}");
        }
    }
    let terminal = sandbox.terminal(120, 30, &["watch"]);
    let screen = terminal.sees("a follow-up turn waits for its children");
    assert!(screen.contains("Nothing needs you") && screen.contains(" waiting "), "{screen}");

    let brief = sandbox.run(["await", &parent, "--output", "brief"]).success().text();
    assert!(brief.contains(&format!("await {held}")) && !brief.contains(&child), "{brief}");
    let ran = sandbox.run(["await", &parent]);
    assert_eq!(ran.result()["child_exit_guard"]["held"], true);
    assert_eq!(ran.warnings(), ["uncollected_children"]);
    sandbox.run(["await", &parent, "--require-collected"]).error(10, "uncollected_children");
    for id in [&parent, &held] {
        let refusal = sandbox.run(["continue", id, "more"]).exits(8).text();
        assert!(refusal.contains("held until") && refusal.contains(&held), "{refusal}");
    }

    sandbox.open("slow");
    assert_eq!(sandbox.run_argv(&ran.json["next_actions"][0]["argv"]).success().text(), "42");
}

#[test]
fn a_hold_outlasts_a_journal_that_is_away() {
    let sandbox = forgetful();
    let family = hold(&sandbox, &[]);
    sandbox.wait_for_state(&family.child, "running");
    fs::rename(sandbox.journal_path(), sandbox.path("away")).unwrap();
    sandbox.open("slow");
    sandbox.wait_until_kept(&family.child);
    // A hold looks once a second. This wait, on a journal of its own, spans a look.
    let elsewhere = ["--journal", "other", "run", "--timeout", "1500ms", "--", "gate", "never"];
    assert_ne!(sandbox.run(elsewhere).code, 0);
    assert_eq!(sandbox.turns().len(), 1);

    fs::rename(sandbox.path("away"), sandbox.journal_path()).unwrap();
    let last = sandbox.ok(["await", &family.parent, "--follow", "--require-collected"]);
    assert_eq!(answer(&last), "42");
}

#[test]
fn a_hold_whose_journal_is_restored_still_waits_and_is_not_skipped() {
    let sandbox = forgetful();
    let family = hold(&sandbox, &[]);
    sandbox.wait_for_state(&family.child, "running");
    sandbox.owner_pid(&family.held);
    fs::remove_file(sandbox.journal_path()).unwrap();
    sandbox.ok(["reconcile"]);
    // As above, this spans a look.
    let elsewhere = ["--journal", "other", "run", "--timeout", "1500ms", "--", "gate", "never"];
    assert_ne!(sandbox.run(elsewhere).code, 0);
    assert_eq!(sandbox.ok(["status", &family.held])["state"], "waiting");

    sandbox.open("slow");
    assert_eq!(answer(&sandbox.ok(["await", &family.held])), "42");
}
