//! The first write to a journal of format 1.

use super::{A_FEW_CALLS, EVERY_CALL, Scenario, sweep, visible};
use crate::support::release::{FIRST_RELEASE, SECOND_RELEASE};
use crate::support::tracer::Syscall;
use crate::support::{Call, Ran, Sandbox};

/// The migration is part of a collector's write, which commits an outcome from a spare file.
struct ByCollection;

impl Scenario for ByCollection {
    fn prepare(sandbox: &Sandbox) -> (Self, Call) {
        sandbox.unpack(SECOND_RELEASE);
        (Self, sandbox.agentctl(["await", &sandbox.released_ids()["kept"]]))
    }

    fn check(self, sandbox: &Sandbox, _: &Ran) {
        let kept = &sandbox.released_ids()["kept"];
        let is_committed = sandbox.ok(["status", kept])["state"] == "completed";
        assert_eq!(sandbox.format_version(), if is_committed { 2 } else { 1 });
        assert_eq!(sandbox.run(["await", kept, "--content"]).success().text(), "kept aside\n");
        assert_eq!(sandbox.format_version(), 2);
    }
}

/// The migration is part of an owner's admission.
struct ByLaunch;

impl Scenario for ByLaunch {
    fn prepare(sandbox: &Sandbox) -> (Self, Call) {
        sandbox.unpack(FIRST_RELEASE);
        (Self, sandbox.agentctl(["run", "--detach", "--", "true"]))
    }

    fn is_victim(call: &Syscall) -> bool {
        call.is_within("journal.redb")
    }

    fn check(self, sandbox: &Sandbox, _: &Ran) {
        let recorded = visible(&sandbox.journal()).unwrap().len();
        let is_admitted = recorded > sandbox.shown_by_release().len();
        assert_eq!(sandbox.format_version(), if is_admitted { 2 } else { 1 });
        let logged = &sandbox.released_ids()["logged"];
        assert_eq!(sandbox.run(["result", logged, "--content"]).success().text(), "out\n");
        assert_eq!(sandbox.format_version(), 2);
    }
}

#[test]
fn a_killed_migration_happens_with_its_write_or_not_at_all() {
    sweep::<ByCollection>(A_FEW_CALLS);
    sweep::<ByLaunch>(A_FEW_CALLS);
}

#[test]
#[ignore = "slow"]
fn exhaustive_kills_of_a_migration() {
    sweep::<ByCollection>(EVERY_CALL);
    sweep::<ByLaunch>(EVERY_CALL);
}
