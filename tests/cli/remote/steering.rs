use super::{Hosts, LOSES_THE_RECEIPT, UNREACHABLE, WORKS, answer};
use crate::steering::states;
use crate::support::wait_until;

fn running_agent(first_turn: &str) -> (Hosts, String) {
    let hosts = Hosts::new();
    hosts.far.claude(first_turn, "echo Second.");
    let words = ["delegate", "--host", "far", "--harness", "claude", "--detach", "Go."];
    let id = hosts.near.run(words).id();
    wait_until("the turn begins", || hosts.far.path("turns/1/answer").exists());
    (hosts, id)
}

#[test]
fn a_message_reaches_its_host_once_even_if_the_answer_is_lost() {
    let (hosts, id) = running_agent("gate end; echo First.");
    let steer = |text: &str| hosts.near.run(["steer", &id, text]);

    hosts.link(UNREACHABLE);
    steer("Never sent.").exits(6);
    hosts.link(LOSES_THE_RECEIPT);
    steer("Sent in doubt.").error(6, "message_unconfirmed");
    hosts.link(WORKS);
    assert_eq!(states(&steer("Sent.").result()), ["queued", "queued"]);
    let stranger = hosts.near.agentctl(["steer", &id, "Never sent."]);
    stranger.env("CLAUDE_CODE_SESSION_ID", "another").run().error(7, "not_a_descendant");
    hosts.far.open("end");

    let ended = hosts.near.ok(["await", &id, "--strict"]);
    assert_eq!(states(&ended), ["delivered", "delivered"]);
    assert_eq!(answer(&ended), "First.\n\nSecond.");
    assert!(hosts.far.turns()[1].prompt.ends_with(":\n\nSent in doubt.\n\nSent.\n"));
    hosts.both_journals_are_sound();
}

#[test]
fn a_host_reports_an_undelivered_message_and_refuses_one_for_work_that_has_ended() {
    let (hosts, id) = running_agent("gate end; false");
    hosts.near.ok(["steer", &id, "Lost."]);
    hosts.far.open("end");
    hosts.far.wait_for_end(&id);

    let refused = hosts.near.run(["steer", &id, "Too late."]).error(8, "execution_ended");

    assert_eq!(hosts.near.run(["status", &id]).warnings(), ["message_not_delivered"]);
    hosts.near.run_argv(&refused["next_actions"][0]["argv"]).success();
    assert_eq!(hosts.far.turns()[1].prompt, "Too late.");
}
