//! Work is collected and removed in the middle of a command. Expired work is not damage.
//!
//! The tracer pauses the command before each of its locks in turn, which is between any two of its
//! transactions. There, this process ends and collects a whole family, and cleans up.

use std::fs;
use std::time::Duration;

use agentctl_benches::{Launcher, Recorder};
use agentctl_journal::internal::{AcknowledgementSource, CleanupPlan, Ending, Timestamp, now};
use agentctl_journal::{Error, ExecutionId};

use crate::support::Sandbox;
use crate::support::tracer::{Fate, Kind};

const NOT_FOUND: i32 = 3;

struct Race {
    sandbox: Sandbox,
    journal: Vec<u8>,
    /// A delegated turn that has been collected, its uncollected result, and its lost child.
    family: [ExecutionId; 3],
}

impl Race {
    fn new() -> Self {
        let sandbox = Sandbox::new();
        sandbox.claude("echo first", "echo second");
        let mut delegate = sandbox.agentctl(["delegate", "--harness", "claude", "go"]);
        delegate = delegate.env("CODEX_THREAD_ID", "s");
        // Tracing waits for the owner to exit too.
        let parent = delegate.trace(|_| Fate::Proceed).id().parse().unwrap();
        let family = Recorder::write(&sandbox.journal(), now(), |record| {
            let ended = record.launch(Launcher::Parent(parent))?;
            Ok([parent, record.finish(ended)?.id, record.launch(Launcher::Parent(parent))?])
        });
        Self {
            family: family.unwrap(),
            journal: fs::read(sandbox.journal_path()).unwrap(),
            sandbox,
        }
    }

    /// Returns how many executions were removed. `None` if the command holds a lock that this needs.
    fn expire(&self) -> Option<u64> {
        let journal = self.sandbox.journal().with_busy_budget(Duration::ZERO);
        let closed = journal.write(|transaction| {
            for id in self.family {
                let mut work = transaction.execution(id)?;
                if !work.state.is_terminal() {
                    transaction.finish(&mut work, &Ending::default(), now())?;
                }
                transaction.acknowledge(&work, AcknowledgementSource::Await, now())?;
            }
            Ok(())
        });
        if let Err(Error::Busy) = closed {
            return None;
        }
        closed.unwrap();
        let future: Timestamp = "2999-01-01T00:00:00Z".parse().unwrap();
        let plan = CleanupPlan::read(&journal, future, now()).unwrap();
        Some(plan.apply(&journal, |_| {}).unwrap().executions)
    }

    /// `line` names the family as `PARENT`, `ENDED` and `LOST`. It may exit 0, or with one of `codes`.
    #[track_caller]
    fn run(&self, line: &str, codes: &[i32]) {
        let (sandbox, [parent, ended, lost]) =
            (&self.sandbox, self.family.map(|id| id.to_string()));
        let line = line.replace("PARENT", &parent).replace("ENDED", &ended).replace("LOST", &lost);
        let (mut first_lock, mut races) = (0, 0);
        loop {
            fs::remove_file(sandbox.journal_path()).unwrap();
            fs::write(sandbox.journal_path(), &self.journal).unwrap();
            drop(sandbox.journal().side_files().lock_owner(self.family[2]).unwrap());
            let command = match line.strip_prefix("in-parent ") {
                Some(line) => {
                    sandbox.agentctl(line.split(' ')).env("AGENTCTL_EXECUTION_ID", &parent)
                }
                None => sandbox.agentctl(line.split(' ')).env("CODEX_THREAD_ID", "s"),
            };
            let (mut locks, mut removed) = (0, None);
            let ran = command.stdin(r#"{"session_id":"s"}"#).trace(|call| {
                if call.kind == Kind::Lock && removed.is_none() {
                    removed = (locks >= first_lock).then(|| self.expire()).flatten();
                    locks += 1;
                }
                Fate::Proceed
            });
            let said = ran.text() + &ran.stderr;
            let is_expected = ran.code == 0 || codes.contains(&ran.code);
            assert!(is_expected && !names_damage(&said), "at lock {locks}: {ran:?}");
            assert_eq!(sandbox.ok(["data", "verify"])["sound"], true, "at lock {locks}: {ran:?}");
            // Either the command has ended, or its new work protects the family from now on.
            if removed.is_none_or(|removed| removed == 0) {
                return assert!(races > 1, "{line} was raced {races} times");
            }
            (first_lock, races) = (locks, races + 1);
        }
    }
}

/// Damage is reported as `table NAME: …`, also in warnings. An ID may end in that word too.
fn names_damage(said: &str) -> bool {
    said.match_indices("table ").any(|(at, _)| {
        let before = &said[..at];
        !before.ends_with(|letter: char| letter == '-' || letter.is_ascii_lowercase())
    })
}

/// Pausing a query can use up its time.
const READ: &[i32] = &[NOT_FOUND, 9];

#[test]
fn a_cleanup_during_a_launch_or_a_continue_is_not_damage() {
    let race = Race::new();
    race.run("in-parent run --detach -- true", &[NOT_FOUND]);
    race.run("continue PARENT --detach more", &[NOT_FOUND]);
}

#[test]
fn a_cleanup_during_a_cancel_is_not_damage() {
    Race::new().run("cancel PARENT --recursive", &[NOT_FOUND]);
}

#[test]
fn a_cleanup_during_a_wait_for_one_result_is_not_damage() {
    let race = Race::new();
    race.run("await ENDED --require-collected", READ);
    race.run("await-any --execution ENDED,LOST", READ);
}

#[test]
fn a_cleanup_during_a_wait_for_children_is_not_damage() {
    Race::new().run("await --children --execution PARENT", &[NOT_FOUND, 11]);
}

#[test]
fn a_cleanup_during_a_tree_is_not_damage() {
    Race::new().run("tree PARENT", READ);
}

#[test]
fn a_cleanup_during_a_read_of_a_log_is_not_damage() {
    Race::new().run("logs PARENT", READ);
}

#[test]
fn a_cleanup_during_a_stop_hook_leaves_no_claim_behind() {
    Race::new().run("hook stop --provider codex", &[]);
}

#[test]
#[ignore = "slow"]
fn exhaustive_cleanups_during_other_commands_are_not_damage() {
    let race = Race::new();
    for line in [
        "status LOST",
        "inbox",
        "children",
        "recent",
        "tree",
        "result ENDED --output brief --offset 0",
        "dismiss ENDED",
        "reconcile",
        "subscribe create --execution ENDED --destination file --target told",
    ] {
        race.run(line, READ);
    }
    race.run("await LOST", &[NOT_FOUND, 13]);
}
