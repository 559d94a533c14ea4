//! An owner that is killed while it holds a turn for a running child.

use agentctl_journal::internal::State;

use super::{A_FEW_CALLS, EVERY_CALL, sweep_with, visible};
use crate::support::tracer::{Fate, OWNER};
use crate::support::{Sandbox, column};

/// The child ends when its parent's owner has committed or died.
const FORGET: &str = r#"lock=$HOME/.local/state/agentctl/journal.redb.d/owners/$AGENTCTL_EXECUTION_ID
    agentctl run --detach -- sh -c 'flock -s 9 9<"$0"; echo answer' "$lock""#;

fn kill_once(is_struck: &mut dyn FnMut() -> bool) {
    let sandbox = Sandbox::new();
    sandbox.claude(FORGET, "echo resumed");
    let (journal, mut is_held) = (sandbox.journal(), false);
    let ran =
        sandbox.agentctl(["delegate", "--harness", "claude", "--detach", "go"]).trace(|call| {
            if call.process != OWNER {
                return Fate::Proceed;
            }
            if let Some(all) = visible(&journal) {
                is_held = all.values().any(|entry| entry.execution.state == State::Waiting);
            }
            if is_held && is_struck() { Fate::Kill } else { Fate::Proceed }
        });

    let (parent, turns) = (ran.id(), sandbox.turns().len());
    let last = sandbox.run(["await", &parent, "--follow"]);
    assert!(last.code == 13 || (last.code == 0 && turns == 2), "{last:?}");
    assert!(turns <= 2 && sandbox.turns().len() == turns, "a turn was retried");
    let inbox = sandbox.ok(["inbox"]);
    let child = &column(&inbox["executions"][0]["uncollected_children"], "id")[0];
    assert_eq!(sandbox.run(["await", child, "--content"]).success().text(), "answer\n");
    assert_eq!(sandbox.ok(["inbox"])["total"], 0);
    sandbox.ok(["data", "verify"]);
}

#[test]
fn a_kill_during_a_hold_hides_no_child_and_repeats_no_turn() {
    sweep_with(A_FEW_CALLS, kill_once);
}

#[test]
#[ignore = "slow"]
fn exhaustive_kills_of_a_hold() {
    sweep_with(EVERY_CALL, kill_once);
}
