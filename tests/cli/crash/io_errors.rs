//! A write or a sync that fails, at each place where an owner makes one.

use agentctl_journal::ExecutionId;
use nix::libc::{EIO, ENOSPC};

use super::{A_FEW_CALLS, EVERY_CALL, sweep_with};
use crate::doctor::diagnose;
use crate::kept_outcomes::assert_ended_once;
use crate::support::Sandbox;
use crate::support::tracer::{Fate, Kind, OWNER, Syscall};

fn is_storing(call: &Syscall) -> bool {
    matches!(call.kind, Kind::Write | Kind::Sync) && call.is_within(".local")
}

fn fail(errno: i32) -> Fate {
    Fate::Return(-(errno as isize))
}

fn launch_with_one_error(errno: i32, is_struck: &mut dyn FnMut() -> bool) {
    let (sandbox, id) = (Sandbox::new(), ExecutionId::generate().unwrap().to_string());
    sandbox.journal().create().unwrap();
    let work = r#"echo ran >> "$HOME/runs"; echo answer"#;
    let launch =
        sandbox.agentctl(["run", "--detach", "--execution-id", &id, "--", "sh", "-c", work]);
    let ran = launch.trace(|call| match call.process == OWNER && is_storing(call) && is_struck() {
        true => fail(errno),
        false => Fate::Proceed,
    });

    if ran.code == 0 {
        assert_eq!(sandbox.ok(["status", &id])["state"], "completed");
        assert_eq!(sandbox.run(["await", &id, "--content"]).success().text(), "answer\n");
        assert_eq!(sandbox.read("runs"), "ran\n");
        assert_ended_once(&sandbox, &id);
    } else {
        let (code, diagnostic) =
            if errno == EIO { (70, "journal_io") } else { (6, "journal_full") };
        ran.error(code, diagnostic);
        assert_eq!(sandbox.read("runs"), "");
        // The failed commit may have gone through.
        sandbox.ok(["reconcile"]);
        assert!([3, 13].contains(&sandbox.run(["await", &id]).code));
        sandbox.ok(["data", "verify"]);
    }
    assert_eq!(sandbox.ok(["inbox"])["total"], 0);
    assert_eq!(sandbox.journal().side_files().spare_ids(), []);
}

fn sweep_errors(at_most: usize) {
    for errno in [ENOSPC, EIO] {
        sweep_with(at_most, |is_struck| launch_with_one_error(errno, is_struck));
    }
}

#[test]
fn a_failed_write_refuses_the_launch_or_costs_nothing() {
    sweep_errors(A_FEW_CALLS);
}

#[test]
#[ignore = "slow"]
fn exhaustive_failed_writes() {
    sweep_errors(EVERY_CALL);
}

/// Every write to the journal fails once the work has printed. `fate` strikes a write to the spare
/// file, and an owner that survives it is killed once it has synced that file.
fn keep_with(fate: Fate, is_struck: &mut dyn FnMut() -> bool) {
    let sandbox = Sandbox::new();
    let (mut has_printed, mut is_synced) = (false, false);
    let ran = sandbox.agentctl(["run", "--detach", "--", "echo", "answer"]).trace(|call| {
        has_printed |= call.is_within("logs");
        match () {
            () if call.process != OWNER || !has_printed || !is_storing(call) => Fate::Proceed,
            () if is_synced => Fate::Kill,
            () if call.is_within("journal.redb") => fail(EIO),
            () if call.is_within("spares") && is_struck() => fate,
            () => {
                is_synced = call.is_within("spares") && call.kind == Kind::Sync;
                Fate::Proceed
            }
        }
    });

    let id = ran.id();
    let is_announced = sandbox.ok(["status", &id]).get("uncommitted").is_some();
    assert!(is_announced || fate == Fate::Kill);
    let ran = sandbox.run(["await", &id, "--content"]);
    assert!(ran.code == 0 || (ran.code == 13 && !is_announced), "{ran:?}");
    assert!(ran.text() == "answer\n" && !ran.stderr.contains("damaged"), "{ran:?}");
    assert_ended_once(&sandbox, &id);
}

#[test]
fn an_outcome_is_kept_whole_or_not_at_all_wherever_its_owner_fails_or_dies() {
    for fate in [fail(ENOSPC), Fate::Kill] {
        sweep_with(EVERY_CALL, |is_struck| keep_with(fate, is_struck));
    }
}

#[test]
fn an_owner_that_panics_exits_and_doctor_has_its_message() {
    let sandbox = Sandbox::new();
    // The standard library panics if a write claims more bytes than it was given.
    let ran = sandbox
        .agentctl(["run", "--detach", "--", "echo", "answer"])
        .trace(|call| if call.is_within("logs") { Fate::Return(1000) } else { Fate::Proceed });
    sandbox.run(["await", &ran.id()]).exits(13);

    let diagnosis = diagnose(&sandbox);
    let fix = diagnosis.expect("owner.panic", "warning", "out of range");
    sandbox.program("sh", ["-c", fix.split_once("then: ").unwrap().1]).run().success();
    diagnose(&sandbox).expect("owner.panic", "ok", "none");
}
