//! Names, labels and cancels of several, when the work is on another host.

use agentctl_guard::cancel;
use serde_json::json;

use super::{Hosts, UNREACHABLE, WORKS};
use crate::support::wait_until;

/// Launches work of which the first runs and the rest is queued behind it. Returns the IDs.
fn queue(hosts: &Hosts, flags: &[&str], parent: &str) -> [String; 4] {
    let flags = [&["--detach", "--pool", "p", "--max-parallel", "1"], flags].concat();
    let ids = [(); 4].map(|()| {
        let launch = hosts.call(&flags, "echo >> starts; gate never");
        launch.env("AGENTCTL_EXECUTION_ID", parent).run().id()
    });
    wait_until("the first runs", || starts(hosts) == 1);
    ids
}

fn starts(hosts: &Hosts) -> usize {
    hosts.far.read("starts").lines().count()
}

#[track_caller]
fn assert_only_the_first_started(hosts: &Hosts, ids: &[String]) {
    for id in ids {
        assert_eq!(hosts.far.wait_for_end(id)["state"], "cancelled");
    }
    for id in &ids[1..] {
        assert_eq!(hosts.far.ok(["status", id])["started_at"], json!(null));
    }
    assert_eq!(starts(hosts), 1);
}

#[test]
fn a_cancel_by_label_starts_nothing_on_the_host() {
    let hosts = Hosts::new();
    let ids = queue(&hosts, &["--label", "batch"], "");
    assert_eq!(hosts.near.ok(["cancel", "--label", "batch"])["stopped"], json!(ids));
    assert_only_the_first_started(&hosts, &ids);
}

#[test]
fn the_close_policy_starts_nothing_on_the_host() {
    let hosts = Hosts::new();
    let parent = hosts.near.launch("gate end");
    let ids = queue(&hosts, &["--on-parent-exit", "cancel"], &parent);
    hosts.near.open("end");
    assert_only_the_first_started(&hosts, &ids);
}

#[test]
fn a_waiter_for_one_execution_brings_its_host_all_the_cancels() {
    let hosts = Hosts::new();
    let parent = hosts.near.launch("gate never");
    let ids = queue(&hosts, &[], &parent);
    cancel(&hosts.near.journal(), parent.parse().unwrap(), true).unwrap();
    hosts.near.run(["await", &ids[0]]).exits(12);
    let running = hosts.far.ok(["recent", "--state", "running"]);
    assert_eq!(running["count"], 0, "{running}");
    assert_only_the_first_started(&hosts, &ids);
}

#[test]
fn a_cancel_by_label_can_abandon_all_that_it_cannot_reach() {
    let hosts = Hosts::new();
    let ids = queue(&hosts, &["--label", "batch"], "");
    hosts.link(UNREACHABLE);
    hosts.near.run(["cancel", "--label", "batch"]).exits(6);
    let abandoned = hosts.near.run(["cancel", "--label", "batch", "--abandon"]);
    assert_eq!(abandoned.success().json["warnings"][0]["details"]["abandoned"], json!(ids));
}

#[test]
fn a_name_and_a_label_choose_only_the_callers_remote_work_and_its_later_turns() {
    let hosts = Hosts::new();
    hosts.far.claude("echo first", "gate end; echo later");
    let run = |session, words: &str| {
        hosts.near.agentctl(words.split(' ')).env("CLAUDE_CODE_SESSION_ID", session).run()
    };
    let delegate = "delegate --host far --harness claude --name review --label x go";
    let [mine, _] = ["mine", "other"].map(|session| run(session, delegate).id());
    let next = run("mine", "continue name:review --detach more").result();
    assert_eq!(next["supersedes"], json!([mine]));
    assert_eq!(run("other", "cancel --label x").result()["count"], 0);
    hosts.far.open("end");
    assert_eq!(run("mine", "await --label x").result()["executions"][0]["id"], next["id"]);
}

#[test]
fn a_wait_that_could_not_ask_about_a_service_says_so() {
    let hosts = Hosts::new();
    let parent = hosts.near.launch("gate never");
    let service = hosts.call(&["--detach", "--service"], "gate never");
    service.env("AGENTCTL_EXECUTION_ID", &parent).run().success();
    let warnings = || hosts.near.run(["await", "--children", "--execution", &parent]).warnings();
    for link in [UNREACHABLE, "gate never"] {
        hosts.link(link);
        assert_eq!(warnings(), ["service_not_checked"]);
        hosts.link(WORKS);
        wait_until("the host answers in time", || warnings().is_empty());
    }
}
