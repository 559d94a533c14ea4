//! A usage limit on the host that runs the work.

use super::Hosts;
use crate::support::{column, wait_for};

#[test]
fn a_pause_on_the_host_shows_here_with_its_time() {
    let hosts = Hosts::new();
    hosts.far.limited_claude();
    hosts.far.limit_for(5 * 3600 + 1800);
    let launch = ["delegate", "--host", "far", "--detach", "--harness", "claude", "--retries", "1"];
    let id = hosts.near.run([&launch[..], &[":"]].concat()).id();
    wait_for("the pause is reported", || {
        hosts.near.run(["await", &id, "--timeout", "500ms"]);
        (hosts.near.ok(["status", &id])["waiting_for"] == "usage_limit").then_some(())
    });
    let text = hosts.near.run(["status", &id, "--output", "text"]).text();
    assert!(text.contains("for a usage limit until") && text.contains("(in 5h"), "{text}");
    let row = &hosts.near.ok(["inbox"])["executions"][0];
    assert_eq!(column(&row["reasons"], "code"), ["paused_by_usage_limit"]);

    hosts.far.lift_limit();
    assert_eq!(hosts.near.ok(["resume", &id])["resumed"][0]["how"], "now");
    hosts.near.ok(["await", &id]);
    hosts.both_journals_are_sound();
}
