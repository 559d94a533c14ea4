//! What remote work is doing, and what it left undone.

use std::fs::File;

use serde_json::json;

use super::*;
use crate::activity::{busy_turn, script_claude};
use crate::support::wait_until;

#[test]
fn settings_activity_and_warnings_come_from_the_host() {
    let Hosts { near, far } = &Hosts::new();
    script_claude(far, &busy_turn());
    let flags = ["--harness", "claude", "--host", "far", "--model", "small", "--detach"];
    let id = near.run([&["delegate", "go"][..], &flags].concat()).id();
    let waiter = near.agentctl(["await", &id, "--strict"]).spawn();

    wait_until("the call shows", || {
        near.ok(["status", &id])["activity"] == "Bash: cargo test\u{7}"
    });
    let status = near.ok(["status", &id]);
    assert_eq!([&status["cwd"], &status["model"]], [&json!(far.home()), &json!("small")]);
    assert!(near.run(["logs", &id, "--activity"]).text().contains("cargo test"));
    assert_eq!(near.ok(["recent", "--here"])["count"], 1, "it was launched here");
    far.open("end");

    let helps = &waiter.finish().error(10, "permissions_denied")["next_actions"][0]["argv"];
    let next = near.run_argv(helps).id();
    for host in [near, far] {
        assert_eq!(host.ok(["status", &next])["access"], "coding");
    }
    near.run(["continue", &next, "--cwd", "nowhere", "more"]).error(2, "cwd_missing");
    near.run(["open", &next]).error(5, "open_unavailable");
}

#[test]
fn until_passes_over_the_failed_attempts_of_a_remote_command() {
    let hosts = Hosts::new();
    let script = "mkdir ~/tried && echo on 80 && exit 1; touch ~/again; echo on 81; gate never";
    let id = hosts.run(&["--detach", "--retries=1", "--retry-delay=1ms"], script).id();
    wait_until("the retry runs", || hosts.far.path("again").exists());
    assert_eq!(hosts.near.ok(["await", &id, "--until", "^on"])["matched_line"], "on 81");
}

#[test]
fn until_does_not_take_remote_work_that_has_died_for_ready() {
    let hosts = Hosts::new();
    let id = hosts.run(&["--detach"], "echo ready; gate end; exit 1").id();
    hosts.far.open("end");
    hosts.far.wait_for_end(&id);
    hosts.near.run(["await", &id, "--until=ready"]).exits(11);
}

#[test]
fn the_output_of_remote_work_is_awaited_searched_and_digested() {
    let hosts = Hosts::new();
    let launch = |script| hosts.call(&["--detach"], script).run().id();
    let id = launch(r"echo ready; gate end; printf '1/2\r2/2\n' >&2");
    let [failing, slow] = ["exit 1", "gate never"].map(launch);
    let near = &hosts.near;
    assert_eq!(near.ok(["await", &id, "--until", "^rea"])["matched_line"], "ready");
    assert_eq!(near.ok(["logs", &id, "--grep", "dy$", "--tail", "1"])["text"], "ready\n");
    hosts.far.open("end");
    let reply = near.run(["await", &id, "--output", "brief"]).success().text();
    assert!(reply.ends_with("\nready\n[agentctl] stderr:\n2/2\n"), "{reply}");

    near.run(["await", &slow, &failing, "--fail-fast"]).error(11, "children_failed");
    assert_eq!(near.ok(["cancel", &slow, &failing])["stopped"], json!([slow]));
}

#[test]
fn a_remote_command_is_streamed_and_gives_its_own_status() {
    let hosts = Hosts::new();
    let launch =
        hosts.call(&["--stream", "--exit-code"], "echo early; gate end; echo late; exit 7");
    let launch = launch.stdout(File::create(hosts.near.path("out")).unwrap()).spawn();
    wait_until("the first line shows", || hosts.near.read("out") == "early\n");
    hosts.far.open("end");
    launch.finish().exits(7);
    assert_eq!((hosts.near.read("out").as_str(), hosts.inboxes()), ("early\nlate\n", [0, 0]));
}
