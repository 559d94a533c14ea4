//! Remote parents: their guard runs on their host, and what it finds reaches the caller here.

use serde_json::json;

use super::*;
use crate::support::{column, wait_until};

const FORGET_ONE: &str = "agentctl run --detach -- echo child > /dev/null; echo forgot";
const REMOTE_SERVICE: &str = "agentctl run --host far --detach --service -- gate crash";

impl Hosts {
    fn delegate(&self, flags: &[&str]) -> Ran {
        let words = ["delegate", "--host", "far", "--harness", "claude", "the task"];
        self.near.agentctl(words.iter().chain(flags)).env("CLAUDE_CODE_SESSION_ID", "s").run()
    }

    fn children(&self) -> Vec<String> {
        let children = self.near.agentctl(["children"]).env("CLAUDE_CODE_SESSION_ID", "s").run();
        column(&children.result()["executions"], "id")
    }
}

#[test]
fn the_automatic_turn_of_a_remote_parent_is_a_child_of_the_local_caller() {
    let hosts = Hosts::new();
    hosts.far.claude(FORGET_ONE, &format!("gate go; {}", Sandbox::OBEY_THE_REMINDER));
    let id = hosts.delegate(&["--detach"]).id();

    let ran = hosts.near.run(["await", &id, "--require-collected"]);
    let first = &ran.error(10, "uncollected_children")["details"];
    assert_eq!(ran.warnings(), ["uncollected_children"]);
    assert_eq!(json!(hosts.children()), json!([first["child_exit_guard"]["continuation_id"]]));
    let over_ssh = hosts.near.run_argv(&first["uncollected_children"][0]["collect_argv"]);
    assert_eq!(over_ssh.success().text(), "child\n");

    hosts.far.open("go");
    let ran = hosts.near.run(["await", &id, "--follow", "--require-collected"]);
    let last = ran.result();
    assert_eq!((answer(&last["followed"][0]), answer(&last)), (&json!("forgot"), &json!("child")));
    assert_eq!((ran.warnings().len(), hosts.inboxes()), (0, [0, 0]));
    hosts.both_journals_are_sound();
}

#[test]
fn children_that_the_last_turn_forgot_are_collected_from_here() {
    let hosts = Hosts::new();
    let forget_a_slow_one = "agentctl run --detach -- sh -c 'gate go; echo slow'";
    hosts.far.claude(FORGET_ONE, forget_a_slow_one);
    let ran = hosts.delegate(&["--require-collected"]);
    let last = &ran.error(10, "uncollected_children")["details"];
    assert_eq!(last["child_exit_guard"]["auto_continue"], "suppressed_recursive");
    assert_eq!(
        hosts.near.ok(["inbox"])["executions"][0]["reasons"][0]["code"],
        "uncollected_children"
    );

    hosts.far.open("go");
    let collect = |child: &Value| hosts.near.run_argv(&child["collect_argv"]).success().text();
    let answers: Vec<_> =
        last["uncollected_children"].as_array().unwrap().iter().map(collect).collect();
    assert_eq!(answers, ["child\n", "slow\n"]);
    assert_eq!(hosts.inboxes(), [0, 0]);
    hosts.both_journals_are_sound();
}

#[test]
fn a_local_parent_that_forgets_a_remote_child_is_brought_back() {
    let hosts = Hosts::new();
    let forget = "agentctl run --host far --detach -- echo remote child";
    hosts.near.claude(forget, Sandbox::OBEY_THE_REMINDER);
    let last = hosts.near.ok(["delegate", "--harness", "claude", "the task"]);
    assert_eq!((answer(&last), hosts.inboxes()), (&json!("remote child"), [0, 0]));
}

#[test]
fn continue_resumes_the_session_on_its_host_even_after_a_turn_that_never_arrived() {
    let hosts = Hosts::new();
    hosts.far.claude("echo first", r#"cat "$TURN/prompt""#);
    let first = hosts.delegate(&[]).id();
    hosts.link(r#"if mkdir "$HOME/vetted" 2> /dev/null; then far; else exit 255; fi"#);
    let lost =
        subject(&hosts.near.run(["continue", &first, "lost"]).error(6, "launch_receipt_lost"));
    hosts.link(WORKS);
    hosts.near.run(["await", &lost]).error(11, "spawn_failed");

    let again = hosts.near.ok(["continue", &lost, "again"]);
    assert_eq!(answer(&again), "again");
    assert!(hosts.far.turns()[1].args.contains(&"scripted-session-1".into()));
    hosts.near.run(["continue", &first, "more"]).error(8, "continue_not_latest");

    let command = hosts.run(&[], "true").id();
    hosts.near.run(["continue", &command, "more"]).error(5, "continue_launch_plan_missing");
    assert_eq!(hosts.near.ok(["status", &command])["superseded_by"], Value::Null);
}

#[test]
fn a_recursive_cancel_reaches_remote_children_and_theirs() {
    let hosts = Hosts::new();
    hosts.far.script("branch", "agentctl run --detach -- gate never; touch branched; gate never");
    let parent = hosts.near.launch("agentctl run --host far --detach -- branch; gate never");
    wait_until("the family is complete", || hosts.far.path("branched").exists());

    assert_eq!(hosts.near.ok(["cancel", &parent, "--recursive"])["state"], "cancelled");
    for (host, count) in [(&hosts.far, 2), (&hosts.near, 3)] {
        assert_eq!(column(&host.ok(["recent"])["executions"], "state"), vec!["cancelled"; count]);
    }
}

#[test]
fn cancelling_a_remote_parent_that_has_gone_on_stops_its_automatic_turn() {
    let hosts = Hosts::new();
    hosts.far.claude(&format!("gate go; {FORGET_ONE}"), "gate never");
    let id = hosts.delegate(&["--detach"]).id();
    hosts.far.open("go");
    let successor = hosts.far.wait_for_end(&id)["superseded_by"].as_str().unwrap().to_owned();
    hosts.near.ok(["cancel", &id]);
    assert_eq!(hosts.near.ok(["status", &successor])["state"], "cancelled");
}

#[test]
fn a_remote_service_holds_nobody_up_and_its_end_is_found_out() {
    let hosts = Hosts::new();
    let parent = hosts.near.ok(["run", "--require-collected", "--", "sh", "-c", REMOTE_SERVICE]);
    let collect = ["await", "--children", "--execution", parent["id"].as_str().unwrap()];
    assert_eq!(hosts.near.ok(collect)["count"], 0);
    hosts.link(UNREACHABLE);
    assert_eq!(hosts.near.ok(collect)["count"], 0);

    hosts.link(WORKS);
    let there = hosts.far.ok(["recent"])["executions"][0].take();
    assert_eq!(there["service"], true);
    hosts.far.open("crash");
    hosts.far.wait_for_end(there["id"].as_str().unwrap());
    assert_eq!(hosts.near.ok(collect)["executions"][0]["id"], there["id"]);
    assert_eq!(hosts.inboxes(), [0, 0]);
}

#[test]
fn a_service_that_a_remote_parent_left_running_is_known_here() {
    let hosts = Hosts::new();
    hosts.far.claude("agentctl run --detach --service -- gate never", "exit 1");
    let parent = hosts.delegate(&["--require-collected"]).id();
    let children = hosts.near.ok(["children", "--all", "--execution", &parent]);
    assert_eq!(
        (&children["count"], &children["executions"][0]["service"]),
        (&json!(0), &json!(true))
    );
}

#[test]
fn a_turn_that_is_held_on_its_host_is_followed_and_cancelled_from_here() {
    for is_cancelled in [false, true] {
        let hosts = Hosts::new();
        let forget = "agentctl run --detach -- sh -c 'gate go; echo slow'";
        hosts.far.claude(forget, Sandbox::OBEY_THE_REMINDER);
        let id = hosts.delegate(&["--detach"]).id();
        let held = hosts.near.ok(["await", &id])["superseded_by"].as_str().unwrap().to_owned();
        let status = hosts.near.ok(["status", &held]);
        assert_eq!(
            json!([status["waiting_for"], status["deadline_at"]]),
            json!(["children", null])
        );
        hosts.near.run(["await", &held, "--timeout", "1s"]).exits(9);
        assert_eq!(hosts.near.ok(["status", &held])["state"], "waiting");
        hosts.both_journals_are_sound();

        if is_cancelled {
            hosts.near.ok(["cancel", &id]);
            hosts.near.run(["await", &held]).exits(12);
            assert_eq!(hosts.far.turns().len(), 1);
            hosts.far.open("go");
            let collect = &hosts.near.ok(["inbox"])["executions"][0]["next_actions"][0]["argv"];
            assert_eq!(hosts.near.run_argv(collect).success().text(), "slow\n");
        } else {
            hosts.far.open("go");
            assert_eq!(answer(&hosts.near.ok(["await", &id, "--follow"])), "slow");
        }
        assert_eq!(hosts.inboxes(), [0, 0]);
        hosts.both_journals_are_sound();
    }
}

#[test]
fn a_turn_is_held_for_a_remote_child_through_an_outage() {
    let hosts = Hosts::new();
    let forget =
        "agentctl run --host far --detach -- sh -c 'gate go; echo slow'; touch ~/sent; gate end";
    hosts.near.claude(forget, Sandbox::OBEY_THE_REMINDER);
    let caller = hosts.near.agentctl(["delegate", "--harness", "claude", "the task"]).spawn();
    wait_until("the child is on its host", || hosts.near.path("sent").exists());
    hosts.link(UNREACHABLE);
    let before = hosts.connections();
    hosts.near.open("end");
    wait_until("the hold has tried again", || hosts.connections() >= before + 3);
    assert_eq!(hosts.near.turns().len(), 1);

    hosts.link(WORKS);
    hosts.far.open("go");
    assert_eq!(answer(&caller.finish().result()), "slow");
    assert!(hosts.near.turns()[1].prompt.contains("(completed)"));
    assert_eq!(hosts.inboxes(), [0, 0]);
}
