//! The check runs after a launch's last turn, whichever that turns out to be.

use serde_json::json;

use super::{CHECK, OUTPUT, boastful, delegate, document, failed_outcome, id_of, log};
use crate::support::{Sandbox, wait_until};

const FORGET_A_CHILD: &str =
    "agentctl run --detach --name slow -- gate slow >/dev/null; echo Later.";
/// It fails, and leaves a line each time it runs.
const COUNTED: &str = r#"echo checked | tee -a "$HOME/checks"; false"#;

#[test]
fn continue_inherits_the_check_and_can_change_or_drop_it() {
    let sandbox = boastful();
    let first = delegate(&sandbox, &["--verify", CHECK, "--repairs", "1"]).run();
    let next = |flags: &[&str]| {
        sandbox.run([&["continue", id_of(&first), "--latest", "More."], flags].concat())
    };
    let inherited = next(&[]);
    assert_eq!(failed_outcome(&inherited)["verification"]["rounds"], 2);
    assert_eq!(log(&sandbox, id_of(&inherited), "--verify"), OUTPUT);
    assert_eq!(failed_outcome(&next(&["--repairs", "0"]))["verification"]["rounds"], 1);
    assert_eq!(next(&["--verify", "true"]).result()["verification"]["command"], "true");
    next(&["--no-verify", "--repairs", "1"]).error(2, "repairs_without_check");
    for flags in [&["--no-verify"][..], &[]] {
        let done = next(flags).result();
        assert!(done.get("verify").is_none() && done.get("verification").is_none(), "{done:#}");
    }
}

#[test]
fn a_turn_that_leaves_a_child_is_checked_once_after_its_automatic_turn() {
    let sandbox = Sandbox::new();
    sandbox.claude(FORGET_A_CHILD, &format!("{}; echo Collected.", Sandbox::OBEY_THE_REMINDER));
    let id = delegate(&sandbox, &["--detach", "--verify", COUNTED]).run().id();
    sandbox.wait_for_end(&id);
    assert!(sandbox.run(["status", &id]).warnings().contains(&"verification_deferred".into()));
    assert_eq!(sandbox.read("checks"), "");

    sandbox.open("slow");
    let ran = sandbox.run(["await", &id, "--follow"]);
    assert_eq!(failed_outcome(&ran)["verification"]["rounds"], 1);
    assert_eq!((sandbox.turns().len(), sandbox.read("checks").as_str()), (2, "checked\n"));
    assert_eq!(log(&sandbox, &id, "--verify"), "checked\n");
    assert_eq!(document(&ran)["deadline_at"], json!(null), "a long check would be cut short");
    sandbox.run(["result", &id, "--strict"]).error(10, "verification_deferred");
}

#[test]
fn no_wait_succeeds_on_a_turn_whose_check_is_still_to_come() {
    let sandbox = Sandbox::new();
    sandbox.claude(FORGET_A_CHILD, &format!("{}; echo Collected.", Sandbox::OBEY_THE_REMINDER));
    let id = delegate(&sandbox, &["--detach", "--verify", "false"]).run().id();
    sandbox.run(["await-any", "--execution", &id]).error(10, "verification_deferred");
    let read = sandbox.run(["result", &id]);
    assert!(read.success().warnings().contains(&"verification_deferred".into()));

    sandbox.open("slow");
    assert_eq!(failed_outcome(&sandbox.run(["await", &id]))["content"]["text"], "Collected.");
}

#[cfg(target_os = "linux")]
#[test]
fn a_checks_strays_are_stopped_or_listed_and_cost_no_further_turn() {
    use crate::support::is_running;

    let sandbox = crate::adopting::with_jobs(boastful());
    let check = "(setsid job stray 0 &); (setsid serve daemon &); started stray daemon";
    let id = delegate(&sandbox, &["--detach", "--verify", check]).run().id();
    assert_eq!(sandbox.wait_for_end(&id)["superseded_by"], json!(null));

    let done = sandbox.ok(["await", &id, "--strict"]);
    let pid = |name| nix::unistd::Pid::from_raw(sandbox.read(name).trim().parse().unwrap());
    assert!(!is_running(pid("stray.pid")) && is_running(pid("daemon.pid")));
    assert_eq!(done["outcome"]["left_running"][0]["pid"], pid("daemon.pid").as_raw());
    assert_eq!(sandbox.ok(["recent"])["count"], 1);
}

/// Leaves the held turn of `id` nothing to collect.
fn collect_the_child_of(sandbox: &Sandbox, id: &str) {
    let child = sandbox.wait_for_end(id)["uncollected_children"][0]["id"].clone();
    let collector = sandbox.agentctl(["await", child.as_str().unwrap()]).spawn();
    wait_until("the child is watched", || {
        !sandbox.journal().side_files().live_waiters(|_| true).is_empty()
    });
    sandbox.open("slow");
    collector.finish().success();
}

#[test]
fn a_skipped_turn_does_not_verify_the_work_of_an_agent_that_failed() {
    for flags in [&["--detach", "--verify", "true"][..], &["--detach"]] {
        let sandbox = Sandbox::new();
        sandbox.claude(&format!("{FORGET_A_CHILD}; false"), "");
        let id = delegate(&sandbox, flags).run().id();
        collect_the_child_of(&sandbox, &id);

        let ran = sandbox.run(["await", &id, "--follow"]);
        ran.error(11, "native_turn_failed");
        assert_eq!(document(&ran)["verification"], json!(null));
        assert_eq!(sandbox.turns().len(), 1);
        sandbox.ok(["data", "verify"]);
    }
}

#[test]
fn a_held_turn_that_is_skipped_still_runs_the_check_and_its_repairs() {
    for (repairs, turns) in [("0", 1), ("1", 2)] {
        let sandbox = Sandbox::new();
        sandbox.repository();
        sandbox.claude(FORGET_A_CHILD, "touch fixed; echo Mended.");
        let flags = ["--detach", "--worktree", "--verify", CHECK, "--repairs", repairs];
        let id = delegate(&sandbox, &flags).run().id();
        collect_the_child_of(&sandbox, &id);

        let ran = sandbox.run(["await", &id, "--follow"]);
        let outcome = &document(ran.exits(if turns == 1 { 11 } else { 0 }))["outcome"];
        assert_eq!(outcome["verification"]["rounds"], turns, "{ran:?}");
        assert_eq!(sandbox.turns().len(), turns);
        sandbox.ok(["data", "verify"]);
    }
}

#[test]
fn a_turn_that_leaves_a_child_and_gets_no_automatic_turn_is_checked_itself() {
    let sandbox = Sandbox::new();
    let delegation = json!({"child_exit_auto_continue": false});
    sandbox.config(json!({"profiles": {"default": {"delegation": delegation}}}));
    sandbox.claude(FORGET_A_CHILD, "");
    let ran = delegate(&sandbox, &["--verify", COUNTED]).run();
    failed_outcome(&ran);
    assert_eq!(document(&ran)["child_exit_guard"]["auto_continue"], "disabled");
}

#[test]
fn repairs_that_leave_children_get_one_automatic_turn_between_them() {
    let sandbox = Sandbox::new();
    sandbox.claude("echo Done.", "agentctl run --detach -- true >/dev/null; echo Later.");
    let ran = delegate(&sandbox, &["--verify", COUNTED, "--repairs", "2"]).run();
    failed_outcome(&ran);
    let recent = sandbox.ok(["recent"]);
    let turns =
        recent["executions"].as_array().unwrap().iter().filter(|it| it["adapter"] == "claude");
    assert_eq!(turns.count(), 2);
    // The task, a repair, the automatic turn, and the other repair.
    assert_eq!((sandbox.turns().len(), sandbox.read("checks").lines().count()), (4, 3));
}
