//! What a collected child left open is its collector's to answer for.

use agentctl_guard::internal::MAX_SURVEYED;

use crate::support::{Sandbox, column, wait_until};

/// `mid` detaches a job that fails, and forgets it.
fn with_forgetful_script() -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.script("mid", "agentctl run --detach --name job -- sh -c 'echo broken; exit 1'");
    sandbox
}

#[test]
fn a_job_that_a_collected_child_forgot_fails_the_check_at_any_depth() {
    for command in ["agentctl run -- mid", "agentctl run -- agentctl run -- mid"] {
        let sandbox = with_forgetful_script();
        let ran = sandbox.run(format!("run --require-collected -- {command}").split(' '));
        let outer = &ran.error(10, "uncollected_children")["details"];
        assert_eq!(column(&outer["uncollected_children"], "name"), ["job"]);

        let outer = outer["id"].as_str().unwrap();
        assert_eq!(sandbox.run(["result", outer]).warnings(), ["uncollected_children"]);
        let collected = sandbox.run(["await", "--children", "--execution", outer]);
        assert!(collected.text().contains("broken"), "{collected:?}");
        assert!(
            sandbox.run(["await", outer, "--require-collected"]).success().warnings().is_empty()
        );
        sandbox.ok(["data", "verify"]);
    }
}

#[test]
fn a_session_is_reminded_of_what_its_collected_child_forgot() {
    let sandbox = with_forgetful_script();
    let launch = sandbox.agentctl(["run", "--detach", "--", "mid"]);
    let mid = launch.env("CLAUDE_CODE_SESSION_ID", "s").run().id();
    let job = column(&sandbox.wait_for_end(&mid)["uncollected_children"], "id").remove(0);
    assert_eq!(sandbox.children_of_session("claude", "s"), [mid.as_str()]);

    sandbox.ok(["await", &mid]);
    assert!(sandbox.stop_hook("claude", "s").run().text().contains(&job));
    assert_eq!(sandbox.stop_hook("claude", "s").run().text(), "");
    assert!(sandbox.children_of_session("claude", "another").is_empty());
}

#[test]
fn a_delegated_agent_is_continued_for_what_its_collected_child_forgot() {
    let sandbox = with_forgetful_script();
    sandbox.claude("agentctl run -- mid", &format!("{}; true", Sandbox::OBEY_THE_REMINDER));
    let last = sandbox.ok(["delegate", "--harness", "claude", "task"]);
    assert_eq!(last["outcome"]["content"]["text"], "broken");
    assert_eq!(sandbox.ok(["inbox"])["total"], 0);
}

#[test]
fn a_leftover_that_has_a_waiter_is_left_to_it() {
    let sandbox = Sandbox::new();
    let session = |args: &[&str]| sandbox.agentctl(args).env("CLAUDE_CODE_SESSION_ID", "s").run();
    let job = sandbox.launch_under(&session(&["run", "--", "true"]).id(), "gate never");
    assert_eq!(sandbox.children_of_session("claude", "s"), [job.as_str()]);

    let _waiter = sandbox.agentctl(["await", &job]).spawn();
    wait_until("it is covered", || sandbox.children_of_session("claude", "s").is_empty());
    assert_eq!(session(&["await", "--children"]).result()["count"], 0);
}

#[test]
fn no_backlog_hides_a_leftover() {
    let sandbox = Sandbox::new();
    let mid = sandbox.agentctl(["run", "--", "true"]).env("CLAUDE_CODE_SESSION_ID", "s").run().id();
    let job = sandbox.launch_under(&mid, "true");
    let others = (0..MAX_SURVEYED).map(|n| n.to_string());
    Sandbox::record_siblings(&sandbox.journal(), &sandbox.launch("true"), others);
    assert_eq!(sandbox.children_of_session("claude", "s"), [job]);
}
