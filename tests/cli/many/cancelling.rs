//! A cancel of several pieces of work starts none of them.

use super::{launch, run};
use crate::support::{Sandbox, wait_until};

#[test]
fn a_cancel_by_label_starts_none_of_its_queued_work() {
    let sandbox = Sandbox::new();
    let starts = || sandbox.read("project/starts").lines().count();
    for _ in 0..60 {
        launch(&sandbox, "--label batch --pool p --max-parallel 3", "echo >> starts; gate never");
    }
    wait_until("the pool is full", || starts() == 3);

    assert_eq!(sandbox.ok(["cancel", "--label", "batch"])["count"], 60);
    let cancelled = sandbox.ok(["recent", "--state", "cancelled", "--limit", "60"]);
    let cancelled = cancelled["executions"].as_array().unwrap();
    let started = cancelled.iter().filter(|work| work["started_at"].is_string());
    assert_eq!(started.count(), 3);
    assert_eq!((cancelled.len(), starts()), (60, 3));
}

#[test]
fn queued_work_that_ends_with_a_cancelled_parent_does_not_start_while_that_stops() {
    for (parents, childs) in [("", "--on-parent-exit cancel"), ("--cancel-children", "")] {
        let sandbox = Sandbox::new();
        let pool = "--pool p --max-parallel 1";
        launch(&sandbox, &format!("--label batch {pool}"), "gate never");
        let slow_to_stop = "trap '' TERM; echo > ready; gate end";
        let parent = launch(&sandbox, &format!("--label batch {parents}"), slow_to_stop);
        let queued = run(&sandbox, &format!("--detach {pool} {childs}"), "echo > started");
        let queued = queued.env("AGENTCTL_EXECUTION_ID", &parent).run().id();
        wait_until("the parent ignores TERM", || !sandbox.read("project/ready").is_empty());

        let cancel = sandbox.agentctl(["cancel", "--label", "batch"]).spawn();
        assert_eq!(sandbox.wait_for_end(&queued)["state"], "cancelled");
        assert_eq!(sandbox.read("project/started"), "");
        sandbox.open("end");
        cancel.finish().success();
    }
}
