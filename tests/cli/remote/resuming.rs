//! Work that was interrupted on another host is resumed there, and collected here.

use serde_json::json;

use super::{COUNTED, Hosts, LOSES_THE_RECEIPT, UNREACHABLE, WORKS, answer};
use crate::support::{column, wait_until};

/// Queues a command on the far host, and kills its owner there.
fn interrupted(hosts: &Hosts) -> String {
    let pool = ["--detach", "--pool", "p", "--max-parallel", "1"];
    hosts.far.ok([&["run"], &pool[..], &["--", "gate", "slot"]].concat());
    let id = hosts.run(&pool, COUNTED).id();
    hosts.far.kill_owner(&id);
    id
}

#[test]
fn resume_asks_the_host_and_the_result_comes_here() {
    let hosts = Hosts::new();
    let id = interrupted(&hosts);
    hosts.launch("gate end");
    let plan = hosts.near.ok(["resume", "--host", "far", "--plan"]);
    assert_eq!(
        json!([column(&plan["resumed"], "execution_id"), plan["skipped"]]),
        json!([[id], []])
    );

    let reply = hosts.near.ok(["resume", "--host", "far"]);
    assert_eq!(hosts.near.ok(["inbox"])["total"], 0, "the interrupted turn needs nobody");
    hosts.far.open("slot");
    let last = hosts.near.ok(["await", &id, "--follow"]);
    assert_eq!(
        json!([last["id"], answer(&last)]),
        json!([reply["resumed"][0]["resumed_by"], "done\n"])
    );
    assert_eq!(hosts.far.read("starts"), "started\n");
    hosts.both_journals_are_sound();
}

#[test]
fn a_host_that_is_unreachable_or_whose_answer_is_lost_can_be_asked_again() {
    let hosts = Hosts::new();
    let id = interrupted(&hosts);
    hosts.near.run(["await", &id]).exits(13);
    for link in [UNREACHABLE, LOSES_THE_RECEIPT] {
        hosts.link(link);
        assert_eq!(column(&hosts.near.ok(["resume", "--all"])["skipped"], "reason"), ["failed"]);
    }
    hosts.link(WORKS);
    assert_eq!(
        column(&hosts.near.ok(["resume", "--all"])["skipped"], "reason"),
        ["already_resumed"]
    );
    hosts.far.open("slot");
    assert_eq!(answer(&hosts.near.ok(["await", &id, "--follow"])), "done\n");
    assert_eq!(hosts.far.read("starts"), "started\n");
    hosts.both_journals_are_sound();
}

#[test]
fn a_family_that_was_resumed_on_its_host_is_followed_from_here() {
    let hosts = Hosts::new();
    hosts.far.ok(["run", "--detach", "--pool", "p", "--max-parallel", "1", "--", "gate", "slot"]);
    hosts.far.claude(
        "agentctl run --detach --pool p -- echo forty-two",
        "agentctl await --children --output brief",
    );
    let parent = hosts
        .near
        .run(["delegate", "--host", "far", "--detach", "--harness", "claude", "Go."])
        .id();
    let ended = hosts.far.wait_for_end(&parent);
    hosts.far.kill_owner(ended["child_exit_guard"]["continuation_id"].as_str().unwrap());
    hosts.far.kill_owner(ended["uncollected_children"][0]["id"].as_str().unwrap());
    assert_eq!(column(&hosts.far.ok(["resume", "--all"])["resumed"], "how"), ["start", "hold"]);
    hosts.far.open("slot");
    let last = hosts.near.ok(["await", &parent, "--follow", "--require-collected"]);
    assert!(answer(&last).as_str().unwrap().contains("\nforty-two"), "{last:#}");
    assert_eq!(hosts.near.ok(["inbox"])["total"], 0);
    hosts.both_journals_are_sound();
}

#[test]
fn giving_up_interrupted_work_removes_its_order_on_its_host() {
    for command in ["dismiss", "cancel"] {
        let hosts = Hosts::new();
        let id = interrupted(&hosts);
        hosts.near.run(["await", &id]).exits(13);
        let order = hosts.far.journal().side_files().order(id.parse().unwrap());
        assert!(order.exists());
        hosts.near.ok([command, &id]);
        wait_until("the order is removed", || !order.exists());
    }
}

#[test]
fn what_was_interrupted_on_a_host_is_offered_here_and_its_subscription_goes_on() {
    let hosts = Hosts::new();
    let id = interrupted(&hosts);
    let near = &hosts.near;
    near.ok(["subscribe", "create", "--execution", &id, "--destination=file", "--target=../told"]);
    let command = format!("resume {id}");
    for view in [&["await", &id][..], &["status", &id], &["inbox"]] {
        let text = near.run([view, &["--output", "brief"]].concat()).text();
        assert!(text.contains(&command), "{view:?}: {text}");
    }

    near.run_argv(&near.run(["inbox"]).json["next_actions"][0]["argv"]).success();
    assert_eq!(near.ok(["inbox"])["interrupted_total"], 0);
    hosts.far.open("slot");
    let last = near.run(["await", &id, "--follow"]).id();
    wait_until("the subscriber hears of its end", || near.read("told").contains(&last));
}
