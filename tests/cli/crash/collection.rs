//! Delivery of an outcome, to a collector and to a subscriber.

use serde_json::Value;

use super::{A_FEW_CALLS, EVERY_CALL, Scenario, sweep, visible};
use crate::kept_outcomes::{assert_ended_once, left_aside};
use crate::support::tracer::{OWNER, Syscall};
use crate::support::{Call, Ran, Sandbox};

struct Collector(String);

impl Scenario for Collector {
    fn prepare(sandbox: &Sandbox) -> (Self, Call) {
        let id = super::run_to_the_end(sandbox, "echo answer");
        let call = sandbox.agentctl(["await", &id, "--content"]);
        (Self(id), call)
    }

    fn check(self, sandbox: &Sandbox, ran: &Ran) {
        let is_open = sandbox.ok(["inbox"])["count"] == 1;
        assert!(is_open || ran.text() == "answer\n", "acknowledged, but not delivered");
        assert!(!is_open || ran.code != 0, "it exited 0 with no acknowledgement");
        assert_eq!(sandbox.run(["await", &self.0, "--content"]).success().text(), "answer\n");
        assert_eq!(sandbox.ok(["inbox"])["count"], 0);
    }
}

#[test]
fn a_killed_collector_acknowledges_only_what_it_delivered() {
    sweep::<Collector>(A_FEW_CALLS);
}

#[test]
#[ignore = "slow"]
fn exhaustive_kills_of_a_collector() {
    sweep::<Collector>(EVERY_CALL);
}

struct Notifier;

impl Scenario for Notifier {
    fn prepare(sandbox: &Sandbox) -> (Self, Call) {
        sandbox.journal().create().unwrap();
        let subscribe = r#"agentctl subscribe create --execution "$AGENTCTL_EXECUTION_ID" \
            --destination file --target "$HOME/notices""#;
        (Self, sandbox.agentctl(["run", "--detach", "--", "sh", "-c", subscribe]))
    }

    fn is_victim(call: &Syscall) -> bool {
        call.process == OWNER
    }

    fn check(self, sandbox: &Sandbox, ran: &Ran) {
        sandbox.ok(["reconcile"]);
        let work = visible(&sandbox.journal()).unwrap().into_values().next();
        let subscribed = work.as_ref().is_some_and(|work| work.execution.subscriptions > 0);
        let completed = work.is_some_and(|work| work.execution.state.as_str() == "completed");
        assert!(subscribed || !completed, "{ran:?}");

        let notices = sandbox.read("notices");
        let mut keys: Vec<_> = (notices.lines())
            .map(|line| serde_json::from_str::<Value>(line).unwrap()["dedupe_key"].clone())
            .collect();
        keys.dedup();
        assert!(keys.iter().all(Value::is_string));
        assert_eq!(keys.len(), usize::from(subscribed), "{notices}");
        sandbox.ok(["reconcile"]);
        assert_eq!(sandbox.read("notices"), notices, "it is still owed");
    }
}

#[test]
fn a_notification_outlives_its_killed_owner() {
    sweep::<Notifier>(A_FEW_CALLS);
}

#[test]
#[ignore = "slow"]
fn exhaustive_kills_of_a_notification() {
    sweep::<Notifier>(EVERY_CALL);
}

/// Another process commits the outcome that an owner left aside.
struct StandIn(String);

impl Scenario for StandIn {
    fn prepare(sandbox: &Sandbox) -> (Self, Call) {
        let id = left_aside(sandbox, &[], "echo answer");
        (Self(id), sandbox.agentctl(["reconcile"]))
    }

    fn check(self, sandbox: &Sandbox, _: &Ran) {
        assert_eq!(sandbox.run(["await", &self.0, "--content"]).success().text(), "answer\n");
        assert_ended_once(sandbox, &self.0);
    }
}

#[test]
fn a_kept_outcome_outlives_a_process_that_is_killed_while_committing_it() {
    sweep::<StandIn>(A_FEW_CALLS);
}
