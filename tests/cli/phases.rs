//! What an owner stores of its phase, and of what became of each control.

use std::fs;
use std::time::Duration;

use agentctl_journal::internal::{
    ControlState, Execution, StopReason, StoredPhase, WaitingFor, now,
};
use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;

use crate::support::{Sandbox, wait_for, wait_until};

fn record(sandbox: &Sandbox, id: &str) -> Execution {
    let journal = sandbox.journal();
    journal.read(journal.busy_deadline(), |it| it.execution(id.parse().unwrap())).unwrap()
}

fn control_states(sandbox: &Sandbox, id: &str) -> Vec<ControlState> {
    record(sandbox, id).controls.iter().map(|control| control.state).collect()
}

fn wait_for_reason(sandbox: &Sandbox, id: &str, expected: WaitingFor) -> Execution {
    wait_for(&format!("it waits for {expected}"), || {
        let record = record(sandbox, id);
        matches!(record.phase, Some(StoredPhase::Waiting { reason, .. }) if reason == expected)
            .then_some(record)
    })
}

#[test]
fn the_record_says_what_the_work_waits_for_now_and_not_what_it_first_waited_for() {
    let sandbox = Sandbox::new();
    let launch = |flags: &[&str], script| {
        let run = ["run", "--detach", "--max-parallel", "1"];
        sandbox.run([&run, flags, &["--", "sh", "-c", script]].concat()).id()
    };
    let retried = launch(&["--retries", "1", "--retry-delay", "0"], "gate fail; exit 1");
    let next = launch(&[], "gate end");
    wait_for_reason(&sandbox, &next, WaitingFor::Slot);
    sandbox.open("fail");
    wait_until("its first attempt has failed", || record(&sandbox, &retried).attempts.len() == 1);

    let queued = wait_for_reason(&sandbox, &retried, WaitingFor::Slot);
    assert_eq!(queued.waiting_for(), Some(WaitingFor::Slot));
    assert_eq!(queued.retry_at, None);
    sandbox.open("end");
    sandbox.wait_for_end(&retried);
    assert_eq!(record(&sandbox, &retried).phase, None);
    sandbox.ok(["data", "verify"]);
}

#[test]
fn a_cancel_is_pending_until_its_owner_applies_it_or_something_else_ends_the_work() {
    let sandbox = Sandbox::new();
    let request_cancel =
        |id: &str| agentctl_guard::cancel(&sandbox.journal(), id.parse().unwrap(), false).unwrap();

    // No signal is sent, as if the owner were in another process namespace.
    let stubborn = sandbox.launch(r#"trap '' TERM; echo > "$HOME/deaf"; gate end"#);
    wait_until("it ignores TERM", || sandbox.path("deaf").exists());
    request_cancel(&stubborn);
    let stopping = wait_for("the owner has applied it", || {
        Some(record(&sandbox, &stubborn)).filter(|it| it.pending_controls().count() == 0)
    });
    assert!(
        matches!(stopping.phase, Some(StoredPhase::Stopping { reason: StopReason::Cancel, .. })),
        "{stopping:?}"
    );
    sandbox.open("end");
    assert_eq!(sandbox.wait_for_end(&stubborn)["state"], "cancelled");
    assert_eq!(control_states(&sandbox, &stubborn), [ControlState::Applied]);

    let lost = sandbox.launch("gate never");
    sandbox.wait_for_state(&lost, "running");
    sandbox.kill_owner(&lost);
    request_cancel(&lost);
    request_cancel(&lost);
    assert_eq!(control_states(&sandbox, &lost), [ControlState::Pending]);
    sandbox.run(["await", &lost]).exits(13);
    assert_eq!(control_states(&sandbox, &lost), [ControlState::Overtaken]);
}

#[test]
fn work_that_ended_while_its_owner_was_stalled_is_not_failed_by_its_deadline() {
    let sandbox = Sandbox::new();
    // The work freezes its own owner, so that it ends in time however slow this test is.
    let script = r#"kill -STOP $PPID; echo $PPID > "$HOME/owner""#;
    let id = sandbox.run(["run", "--detach", "--timeout", "5s", "--", "sh", "-c", script]).id();
    let deadline = now().after(Duration::from_secs(5));
    let owner = wait_for("it has ended", || {
        fs::read_to_string(sandbox.path("owner")).ok()?.trim().parse().ok().map(Pid::from_raw)
    });
    wait_until("the deadline has passed", || deadline < now());

    // The owner then has something else to hear of before the exit.
    kill(owner, Signal::SIGURG).unwrap();
    kill(owner, Signal::SIGCONT).unwrap();
    assert_eq!(sandbox.wait_for_end(&id)["state"], "completed");
}
