use serde_json::json;

use super::{Hosts, UNREACHABLE, WORKS, answer, subject};

#[test]
fn a_request_on_another_host_is_shown_and_answered_here() {
    let hosts = Hosts::new();
    hosts.far.asker(&[&[json!("one")], &[json!("two")]]);
    let launch = ["delegate", "--host", "far", "--harness", "acp", "--ask", "Go."];

    let asked = hosts.near.run(launch).error(10, "attention_required");
    let id = subject(&asked);
    assert_eq!(asked["details"]["requests"][0]["summary"], "execute: one");
    hosts.link(UNREACHABLE);
    assert_eq!(hosts.near.run(["answer", &id, "--deny"]).json["ok"], false);
    hosts.link(WORKS);
    hosts.near.run_argv(&asked["next_actions"][0]["argv"]).success();

    hosts.near.run(["await", &id]).error(10, "attention_required");
    hosts.near.run_argv(&asked["next_actions"][0]["argv"]).error(8, "request_already_answered");
    hosts.near.ok(["answer", &id, "--deny"]);
    assert_eq!(answer(&hosts.near.ok(["await", &id])), "Done.");
    assert_eq!(hosts.far.responses(), ["1 allow", "2 reject"]);
    hosts.both_journals_are_sound();
}

#[test]
fn an_agent_neither_allows_nor_continues_more_on_another_host_than_it_may_do_here() {
    let hosts = Hosts::new();
    hosts.far.asker(&[&[json!({"kind": "edit", "locations": [{"path": "/etc/x"}]})]]);
    hosts.near.script("claude", "gate never");
    let launch = ["delegate", "--detach", "--harness", "claude", "--access", "coding", "Go."];
    let agent = hosts.near.run(launch).id();
    let as_agent =
        |words: &[&str]| hosts.near.agentctl(words).env("AGENTCTL_EXECUTION_ID", &agent).run();
    let far_away = ["delegate", "--host", "far", "--harness", "acp", "Go."];

    let asked = as_agent(&[&far_away[..], &["--ask"]].concat()).error(10, "attention_required");
    as_agent(&["answer", &subject(&asked), "--allow"]).error(7, "access_exceeds_caller");

    let full = hosts.near.run([&far_away[..], &["--access", "full"]].concat()).id();
    as_agent(&["continue", &full, "More."]).error(7, "access_exceeds_caller");
}
