//! The journal is replaced by an older copy, at each call of a live owner.

use std::fs;

use super::{A_FEW_CALLS, EVERY_CALL, sweep_with};
use crate::support::Sandbox;
use crate::support::tracer::{Fate, Kind, OWNER};

fn replace_once(is_struck: &mut dyn FnMut() -> bool) {
    let sandbox = Sandbox::new();
    let (older, replaced) = (sandbox.path("older"), sandbox.path("replaced"));
    sandbox.journal().create().unwrap();
    fs::copy(sandbox.journal_path(), &older).unwrap();
    fs::hard_link(sandbox.journal_path(), &replaced).unwrap();

    let (mut has_answered, mut was_late) = (false, false);
    let ran = sandbox.agentctl(["run", "--detach", "--", "echo", "answer"]).trace(|call| {
        if call.process == OWNER && call.kind != Kind::Lock && is_struck() {
            fs::rename(&older, sandbox.journal_path()).unwrap();
            was_late = has_answered;
        }
        has_answered |= call.kind == Kind::Write && call.is_within("logs");
        if call.kind == Kind::Sync && call.is_within("spares") {
            sandbox.run(["inbox"]).error(13, "journal_lost_records");
            sandbox.ok(["reconcile"]);
        }
        Fate::Proceed
    });

    // An outcome whose commit had begun went with the file that was replaced, as all history did.
    let (id, replaced) = (ran.id(), replaced.to_str().unwrap());
    let answer = match sandbox.run(["await", &id, "--content"]) {
        ran if ran.code == 3 && was_late => {
            sandbox.run(["--journal", replaced, "result", &id, "--content"])
        }
        ran => ran,
    };
    assert_eq!(answer.success().text(), "answer\n");
    assert_eq!(sandbox.ok(["inbox"])["total"], 0);
    sandbox.ok(["data", "verify"]);
}

#[test]
fn an_outcome_is_committed_wherever_the_journal_is_replaced() {
    sweep_with(A_FEW_CALLS, replace_once);
}

#[test]
#[ignore = "slow"]
fn exhaustive_replacements_of_the_journal() {
    sweep_with(EVERY_CALL, replace_once);
}
