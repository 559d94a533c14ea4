//! A turn that embeds the guard, here in the test's own process, beside the real binary.

use std::time::Duration;

use agentctl_guard::{Children, Error, Held, Launch, Outcome, Parent, Turn, Wait};

use crate::support::{Ran, Sandbox, quoted, wait_until};

fn begin(sandbox: &Sandbox) -> Turn {
    Launch::new("my-agent", "a turn").begin(sandbox.journal()).unwrap()
}

fn shell_tool(sandbox: &Sandbox, turn: &Turn, script: &str) -> Ran {
    let mut call = sandbox.program("sh", ["-c", script]);
    turn.adopt(&mut call.command);
    call.run()
}

#[test]
fn an_embedded_turn_collects_its_child_with_the_reminders_own_command() {
    let sandbox = Sandbox::new();
    let turn = begin(&sandbox);
    let caller =
        sandbox.agentctl(["await", &turn.id().to_string(), "--follow", "--content"]).spawn();
    shell_tool(&sandbox, &turn, "agentctl run --detach -- echo found").success();
    let claim = turn.end(Outcome::completed("I'll wait\n")).unwrap().claim.unwrap();

    let (turn, reminder) = claim.spend("agentctl").unwrap();
    let command = reminder.lines().find(|line| line.contains(" --follow ")).unwrap();
    let answer = quoted(&shell_tool(&sandbox, &turn, command).success().text());
    assert_eq!(turn.end(Outcome::completed(answer)).unwrap().children, Children::Accounted);

    assert_eq!(caller.finish().success().text(), "I'll wait\n\nfound\n");
    assert_eq!(sandbox.ok(["inbox"])["total"], 0);
}

#[test]
fn cancel_waits_for_an_embedded_turn_to_notice() {
    let sandbox = Sandbox::new();
    let turn = begin(&sandbox);
    let id = turn.id().to_string();
    let cancel = sandbox.agentctl(["cancel", &id]).spawn();
    wait_until("the turn hears of it", || turn.is_cancelled().unwrap());
    drop(turn.end(Outcome::completed("")).unwrap());
    cancel.finish().success();
    sandbox.run(["await", &id]).exits(12);
}

#[test]
fn a_subscription_to_an_embedded_turn_warns_that_it_waits_for_reconcile() {
    let sandbox = Sandbox::new();
    let turn = begin(&sandbox);
    let id = turn.id().to_string();
    let flags = ["--execution", &id, "--destination", "file", "--target", "/dev/null"];
    let created = sandbox.run(["subscribe", "create"].into_iter().chain(flags));
    assert_eq!(created.warnings(), ["subscription_does_not_cover"]);
    drop(turn.end(Outcome::completed("")).unwrap());
    assert_eq!(sandbox.ok(["reconcile"])["delivered"], 1);
}

#[test]
fn an_embedded_turn_collects_and_cancels_what_the_binary_launched() {
    let sandbox = Sandbox::new();
    let (journal, turn) = (sandbox.journal(), begin(&sandbox));
    shell_tool(
        &sandbox,
        &turn,
        "agentctl run --detach -- echo found; agentctl run --detach -- gate never",
    )
    .success();
    let children = agentctl_guard::children(&journal, turn.id()).unwrap();
    agentctl_guard::cancel(&journal, children[1].id(), false).unwrap();
    let collect = |child: &agentctl_guard::Child| {
        let delivery = Wait::new(&journal).on_behalf_of(turn.id()).collect(child.id()).unwrap();
        let seen =
            (delivery.results()[0].state().as_str(), delivery.results()[0].answer().to_vec());
        delivery.acknowledge().map(|()| seen).unwrap()
    };
    let seen: Vec<_> = children.iter().map(collect).collect();
    assert_eq!(seen, [("completed", b"found\n".to_vec()), ("cancelled", Vec::new())]);
    assert_eq!(turn.end(Outcome::completed("")).unwrap().children, Children::Accounted);
}

#[test]
fn the_binary_sees_the_session_and_the_labels_of_an_embedded_turn() {
    let sandbox = Sandbox::new();
    let launch = Launch::new("my-agent", "a turn").label("review");
    let turn =
        launch.launched_by(Parent::session("claude", "s1").unwrap()).begin(sandbox.journal());
    let id = turn.as_ref().unwrap().id().to_string();
    let children =
        sandbox.agentctl(["children"]).env("CLAUDE_CODE_SESSION_ID", "s1").run().result();
    assert_eq!(children["executions"][0]["id"], id);
    assert_eq!(sandbox.ok(["recent", "--label", "review"])["executions"][0]["id"], id);
}

/// Holds a claim for a child that waits at `gate go`, and runs `meanwhile` with the IDs of the held
/// turn and of the child.
fn hold_a_claim(sandbox: &Sandbox, meanwhile: impl FnOnce(&str, &str)) -> Held {
    let turn = begin(sandbox);
    let child = sandbox.launch_under(&turn.id().to_string(), "gate go");
    let claim = turn.end(Outcome::completed("I'll wait")).unwrap().claim.unwrap();
    let id = claim.id().to_string();
    let holding = std::thread::spawn(|| claim.hold(Duration::from_hours(1)));
    assert_eq!(sandbox.wait_for_state(&id, "waiting")["waiting_for"], "children");
    sandbox.run(["data", "verify"]).success();
    meanwhile(&id, &child);
    wait_until("the hold ends", || holding.is_finished());
    holding.join().unwrap()
}

#[test]
fn an_embedded_claim_is_held_until_the_child_ends() {
    let sandbox = Sandbox::new();
    let Held::Due(claim) = hold_a_claim(&sandbox, |_, _| sandbox.open("go")) else { panic!() };
    let (turn, reminder) = claim.spend("agentctl").unwrap();
    assert!(reminder.contains("(completed)"), "{reminder}");
    assert!(turn.time_left().unwrap() <= Duration::from_mins(30));
    sandbox.run(["data", "verify"]).success();
}

#[test]
fn an_embedded_claim_is_skipped_or_cancelled_while_it_is_held() {
    let sandbox = Sandbox::new();
    let cancel = |id: &str, _: &str| {
        agentctl_guard::cancel(&sandbox.journal(), id.parse().unwrap(), false).unwrap();
    };
    let Held::Due(claim) = hold_a_claim(&sandbox, cancel) else { panic!() };
    assert!(matches!(claim.spend("agentctl"), Err(Error::Cancelled(_))));

    let collect = |_: &str, child: &str| {
        let collector = sandbox.agentctl(["await", child]).spawn();
        let files = sandbox.journal().side_files().clone();
        wait_until("it waits", || !files.live_waiters(|_| true).is_empty());
        sandbox.open("go");
        collector.finish().success();
    };
    let Held::Skipped(receipt) = hold_a_claim(&sandbox, collect) else { panic!() };
    assert_eq!(sandbox.ok(["status", &receipt.id().to_string()])["state"], "completed");
    receipt.acknowledge().unwrap();
    sandbox.run(["data", "verify"]).success();
}
