//! Verified means that the check passed on these files.

use agentctl_journal::Error;
use serde_json::Value;

use super::{delegate, failed_outcome};
use crate::support::Sandbox;

const STALE: &str = "verification_stale";
const EDIT: &str = "echo more >> notes; rm src/old; echo new > src/new; echo x > a.log; echo Done.";

fn project(first_turn: &str) -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.repository();
    sandbox.claude(first_turn, "echo Done.");
    sandbox
}

fn id(execution: &Value) -> &str {
    execution["id"].as_str().unwrap()
}

/// Whether `status` and `diff` say that the files have changed. They must agree.
#[track_caller]
fn is_stale(sandbox: &Sandbox, execution: &Value) -> bool {
    let [status, diff] = ["status", "diff"].map(|command| {
        sandbox.run([command, id(execution), "--json"]).success().warnings().contains(&STALE.into())
    });
    assert_eq!(status, diff);
    status
}

#[test]
fn the_tree_is_the_one_that_git_would_commit_and_any_later_change_makes_the_check_stale() {
    for place in [&[][..], &["--worktree"]] {
        let sandbox = project(EDIT);
        let done = delegate(&sandbox, &[place, &["--verify", "true"]].concat()).run().result();
        let there = |script: &str| sandbox.shell(&format!("cd {} && {script}", done["cwd"]));
        assert!(!is_stale(&sandbox, &done));
        assert_eq!(there("git diff --cached --name-only"), "", "the index was written");

        for (change, undo) in [
            ("echo MORE > src/new", "echo new > src/new"),
            ("touch another", "rm another"),
            ("mv .gitignore ..", "mv ../.gitignore ."),
            ("chmod +x notes", "chmod -x notes"),
        ] {
            there(change);
            assert!(is_stale(&sandbox, &done), "{change}");
            there(undo);
            assert!(!is_stale(&sandbox, &done), "{undo}");
        }
        let tree = there("echo y > b.log && git add -A && git commit -qm All && git write-tree");
        assert_eq!(done["outcome"]["verification"]["tree"], tree.trim());
        assert!(!is_stale(&sandbox, &done), "neither a commit nor an ignored file is a change");
    }
}

#[test]
fn a_check_may_add_files_but_one_under_which_a_file_changes_verifies_nothing() {
    let sandbox = project(EDIT);
    let adds = delegate(&sandbox, &["--worktree", "--verify", "echo 97% > coverage"]).run();
    assert_eq!(adds.warnings(), [""; 0]);
    assert!(!is_stale(&sandbox, &adds.result()));

    let changes = delegate(&sandbox, &["--worktree", "--verify", "echo broken > notes"]).run();
    assert_eq!(changes.warnings(), [STALE]);
    assert!(is_stale(&sandbox, &changes.result()));
    sandbox.run(["await", &changes.id(), "--strict"]).error(10, STALE);
    sandbox.ok(["await", &adds.id(), "--strict"]);
}

#[test]
fn an_agent_that_passes_the_tests_and_then_breaks_a_file_fails() {
    let sandbox = project("grep -q first notes && echo All tests pass. && echo broken > notes");
    failed_outcome(&delegate(&sandbox, &["--worktree", "--verify", "grep -q first notes"]).run());
}

/// Lets the agent end while nobody can write, and stops its owner once that has kept the outcome.
fn left_aside(sandbox: &Sandbox, check: &str, is_ready: impl Fn() -> bool) -> String {
    let flags = ["--detach", "--journal-busy-budget", "200ms", "--verify", check];
    let id = delegate(sandbox, &flags).run().id();
    sandbox.wait_for_state(&id, "running");
    crate::support::wait_until("the agent is ready", is_ready);
    let locked = sandbox.journal().write(|_| {
        sandbox.open("work");
        sandbox.wait_until_kept(&id);
        sandbox.terminate_owner(&id);
        Ok::<_, Error>(())
    });
    locked.unwrap();
    id
}

#[test]
fn the_evidence_of_a_check_survives_a_kept_outcome() {
    let sandbox = project("gate work; echo Done.");
    let id = left_aside(&sandbox, "true", || true);
    let verification = &sandbox.ok(["await", &id])["outcome"]["verification"];
    assert_eq!(verification["passed"], true);
    assert_eq!(verification["tree"], sandbox.shell("git write-tree").trim());
}

#[test]
fn an_outcome_whose_check_was_left_to_a_turn_that_never_came_is_no_success() {
    let sandbox = project(
        r#"agentctl run --detach -- gate never >/dev/null; touch "$HOME/ready"; gate work; echo Later."#,
    );
    let id = left_aside(&sandbox, "true", || sandbox.path("ready").exists());
    let ran = sandbox.run(["await", &id, "--follow"]);
    assert_eq!(failed_outcome(&ran)["content"]["text"], "Later.");
}
