use serde_json::json;

use super::{Hosts, answer};
use crate::support::{column, wait_until};

#[test]
fn the_host_queues_retries_and_makes_the_worktree() {
    let hosts = Hosts::new();
    hosts.far.repository();
    let one = ["--detach", "--pool", "p", "--max-parallel", "1"];
    let holder = hosts.run(&one, "gate go").id();
    let flags = [
        "--cwd",
        "project",
        "--worktree",
        "--retries",
        "1",
        "--retry-delay",
        "0",
        "--timeout",
        "1h",
    ];
    let queued = hosts
        .run(
            &[&one[..], &flags].concat(),
            "[ -e tried ] && echo again && exit; echo once > tried; exit 3",
        )
        .result();
    assert_eq!(
        (&queued["waiting_for"], &queued["queue"]["holders"], &queued["deadline_at"]),
        (&json!("slot"), &json!([holder]), &json!(null))
    );
    hosts.run(&["--pool", "p", "--max-parallel", "2"], "true").error(8, "pool_limit_conflict");
    hosts.run(&["--worktree"], "true").error(2, "not_a_repository");
    assert_eq!(hosts.near.ok(["recent"])["count"], 2);

    hosts.far.open("go");
    let id = queued["id"].as_str().unwrap();
    let done = hosts.near.ok(["await", id]);
    assert_eq!(
        (answer(&done), &done["outcome"]["attempts"][0]["native_exit_code"]),
        (&json!("again\n"), &json!(3))
    );
    assert_eq!(done["outcome"]["workspace"]["changed_files"], json!(["tried"]));
    assert!(
        done["deadline_at"].is_string()
            && hosts.near.run(["diff", id]).text().ends_with("\n+once\n")
    );
    hosts.both_journals_are_sound();
}

#[test]
fn changes_on_a_host_are_listed_and_summed_up_here() {
    let hosts = Hosts::new();
    hosts.far.repository();
    let id = hosts.run(&["--cwd", "project", "--worktree"], "echo more >> notes").id();
    let connections = hosts.connections();
    let changes = &hosts.near.ok(["inbox"])["changes"];
    assert_eq!(column(changes, "id"), [id.as_str()]);
    assert_eq!(changes[0]["changed_count"], 1);
    assert_eq!(hosts.connections(), connections);
    let stat = hosts.near.run(["diff", &id, "--stat"]).success().text();
    assert_eq!(stat, " notes | 1 +\n 1 file changed, 1 insertion(+)\n");
}

#[test]
fn the_wait_for_a_retry_shows_here() {
    let hosts = Hosts::new();
    let id = hosts.run(&["--detach", "--retries", "1", "--retry-delay", "1h"], "exit 1").id();
    let _waiter = hosts.near.agentctl(["await", &id]).spawn();
    wait_until("it backs off", || hosts.near.ok(["status", &id])["waiting_for"] == "retry");
    let events = hosts.near.ok(["events", &id]);
    assert_eq!(column(&events["events"], "kind"), ["created", "started", "retry"]);
    hosts.both_journals_are_sound();
}

#[test]
fn close_policy_crosses_to_the_host_and_acts_there() {
    let hosts = Hosts::new();
    let parent = hosts.near.launch("gate end");
    let child = hosts.call(&["--detach", "--on-parent-exit", "cancel"], "gate never");
    let child = child.env("AGENTCTL_EXECUTION_ID", parent).run().id();
    hosts.near.open("end");
    assert_eq!(hosts.far.wait_for_end(&child)["state"], "cancelled");

    hosts.run(&["--cancel-children"], "agentctl run --detach --name left -- gate never").success();
    assert_eq!(hosts.far.wait_for_end("name:left")["state"], "cancelled");
}

#[test]
fn changes_are_applied_discarded_and_restored_on_the_host_that_has_the_worktree() {
    let hosts = Hosts::new();
    hosts.far.repository();
    let launch = |script| {
        let flags = ["--detach", "--worktree", "--cwd", "project", "--label", "batch"];
        let id = hosts.run(&flags, script).id();
        hosts.far.wait_for_end(&id);
        id
    };
    launch("echo one > notes");
    let clash = launch("echo two > notes");
    let statuses = |command: &[&str]| {
        let refused = hosts.near.run(command).error(8, "apply_conflict");
        let next = refused["next_actions"][0]["argv"].clone();
        assert!(hosts.near.run_argv(&next).success().text().contains("+two"));
        crate::support::column(&refused["details"]["tasks"], "status")
    };
    assert_eq!(statuses(&["apply", "--label", "batch", "--plan"]), ["applied", "refused"]);
    assert_eq!(hosts.far.read("project/notes"), "first\n");
    assert_eq!(statuses(&["apply", "--label", "batch"]), ["applied", "refused"]);
    assert_eq!(hosts.far.read("project/notes"), "one\n");

    hosts.link(super::UNREACHABLE);
    hosts.near.run(["discard", &clash]).error(6, "remote_unreachable");
    hosts.link(super::WORKS);
    assert_eq!(hosts.near.ok(["discard", "--label", "batch"])["count"], 1);
    assert_eq!(hosts.inboxes(), [0, 0]);
    assert_eq!(hosts.far.shell("git worktree list; git branch").lines().count(), 2);
    assert_eq!(hosts.near.ok(["discard", "--label", "batch"])["count"], 0);
    hosts.near.ok(["data", "restore", &clash]);
    assert_eq!(hosts.far.shell("git worktree list").lines().count(), 2);
    assert_eq!(hosts.near.ok(["discard", "--label", "batch", "--plan"])["count"], 1);
}
