//! The exit commit, the claim and the launch of the automatic turn.

use std::fs::File;
use std::time::{Duration, Instant};

use nix::fcntl::{FcntlArg, fcntl};
use nix::libc;

use super::{A_FEW_CALLS, EVERY_CALL, Scenario, sweep, visible};
use crate::support::tracer::{Fate, Kind, OWNER, Syscall};
use crate::support::{Call, Ran, Sandbox, column};

struct ForgetfulParent(String);

impl Scenario for ForgetfulParent {
    fn prepare(sandbox: &Sandbox) -> (Self, Call) {
        // The child ends first, so that no write of its owner's publishes a killed commit early.
        let forget = r#"agentctl run --detach -- true
            until agentctl children | grep -q '"terminal_uncollected":1'; do sleep 0.01; done"#;
        sandbox.claude(forget, "echo resumed");
        sandbox.journal().create().unwrap();
        let id = agentctl_journal::ExecutionId::generate().unwrap().to_string();
        let words = ["delegate", "--harness", "claude", "--detach", "--execution-id", &id, "go"];
        let call = sandbox.agentctl(words);
        (Self(id), call)
    }

    fn is_victim(call: &Syscall) -> bool {
        call.process == OWNER
    }

    fn check(self, sandbox: &Sandbox, _: &Ran) {
        let turns = sandbox.turns().len();
        sandbox.ok(["reconcile"]);
        let all = visible(&sandbox.journal()).unwrap();
        let Some(parent) = all.get(&self.0.parse().unwrap()).map(|entry| &entry.execution) else {
            return assert_eq!(turns, 0, "it ran with no record");
        };
        let records = || all.values().map(|entry| &entry.execution);
        let successors: Vec<_> =
            records().filter(|e| e.continues.is_some()).map(|e| e.id).collect();
        let has_child = records().any(|child| child.parent.is_some());

        let unended = Vec::from_iter(records().filter(|it| !it.state.is_terminal()));
        assert!(unended.is_empty(), "{unended:?}");
        assert_eq!(Vec::from_iter(parent.automatic_successor()), successors);
        assert_eq!(successors.len(), usize::from(parent.state.as_str() == "completed"));
        assert!(turns <= 1 + successors.len(), "a turn ran with no claim");

        let collected = sandbox.run(["await", &self.0, "--follow"]);
        assert!([0, 13].contains(&collected.code), "{collected:?}");
        assert_eq!(sandbox.turns().len(), turns, "a turn was retried");
        if has_child {
            let first = &sandbox.ok(["inbox"])["executions"][0];
            assert_eq!(first["id"], *self.0);
            assert_eq!(column(&first["reasons"], "code"), ["uncollected_children"]);
        }
    }
}

#[test]
fn a_killed_owner_continues_its_parent_at_most_once_and_never_hides_the_child() {
    sweep::<ForgetfulParent>(A_FEW_CALLS);
}

#[test]
#[ignore = "slow"]
fn exhaustive_kills_of_a_claim() {
    sweep::<ForgetfulParent>(EVERY_CALL);
}

#[test]
fn a_cancel_between_the_claim_and_the_automatic_turn_spawns_nothing() {
    cancel_after_the_claim(Duration::ZERO);
}

#[test]
fn the_gate_finds_a_cancel_however_long_the_journal_is_busy() {
    // One read gives up after a second.
    cancel_after_the_claim(Duration::from_secs(3));
}

/// Keeps readers out until the file is closed, as a writer does that is frozen in the header.
fn lock_header(sandbox: &Sandbox) -> File {
    let file = File::options().write(true).open(sandbox.journal_path()).unwrap();
    let lock =
        libc::flock { l_type: libc::F_WRLCK as _, l_whence: 0, l_start: 0, l_len: 1, l_pid: 0 };
    fcntl(&file, FcntlArg::F_OFD_SETLKW(&lock)).unwrap();
    file
}

fn cancel_after_the_claim(busy_for: Duration) {
    let sandbox = Sandbox::new();
    let (ForgetfulParent(id), launch) = ForgetfulParent::prepare(&sandbox);
    let (journal, mut cancelled) = (sandbox.journal(), Vec::new());
    let id = id.parse().unwrap();
    let mut busy: Option<(File, Instant)> = None;
    launch.trace(|call| {
        busy.take_if(|(_, since)| since.elapsed() >= busy_for);
        // The owner removes the parent's lock file just after the commit that holds the claim.
        let is_claimed = || visible(&journal).unwrap().len() == 3;
        if call.process == OWNER && call.kind == Kind::Link && cancelled.is_empty() && is_claimed()
        {
            cancelled = agentctl_guard::cancel(&journal, id, false).unwrap();
            busy = Some((lock_header(&sandbox), Instant::now()));
        }
        Fate::Proceed
    });
    let successor = sandbox.ok(["status", &cancelled[0].to_string()]);
    assert_eq!(successor["auto_continuation_of"], id.to_string());
    assert_eq!(successor["state"], "cancelled");
    assert!(successor["started_at"].is_null(), "{successor}");
    assert_eq!(sandbox.turns().len(), 1);
}
