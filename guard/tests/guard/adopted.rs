//! The held turn of work that was adopted, and its prompt.

use std::time::Duration;

use agentctl_guard::Wait;
use agentctl_guard::internal::*;
use agentctl_journal::internal::*;

use crate::world::*;

const TEN_MINUTES: Duration = Duration::from_mins(10);
const AN_HOUR: Duration = Duration::from_hours(1);

/// Ends `child` while the hold waits, and fails if the hold goes on for long after that.
struct EndsChild<'a> {
    world: &'a mut World,
    child: ExecutionId,
    polls: usize,
}

impl Monitor for EndsChild<'_> {
    type Error = agentctl_guard::Error;

    fn poll(&mut self, _: &[&Execution]) -> Result<Duration, Self::Error> {
        self.polls += 1;
        assert!(self.polls < 10, "the hold goes on");
        // By the third poll, a hold that had no time left would have ended.
        if self.polls == 3 {
            self.world.commit(&mut Exit::new(self.child, Ending::default()));
        }
        Ok(Duration::from_millis(1))
    }
}

fn adopt(world: &mut World, parent: ExecutionId, name: &str) -> ExecutionId {
    let child = Execution { adopted: true, name: name.into(), ..draft(Some(parent)) };
    world.admit(&Request::new(child)).unwrap()
}

fn claim(world: &mut World, parent: ExecutionId) -> Successor {
    let exit = world.exit(parent, Ending::default());
    let mut exit = Exit { hold: AN_HOUR, hold_for_adopted: Some(TEN_MINUTES), ..exit };
    world.commit(&mut exit).claim.unwrap()
}

fn longest_hold(turn: &Successor) -> Duration {
    turn.execution.held_until.unwrap().since(turn.execution.created_at)
}

#[test]
fn adopted_work_alone_holds_a_turn_for_the_shorter_time() {
    let mut world = World::new();
    let parent = world.launch(None);
    adopt(&mut world, parent, "watcher");
    assert_eq!(longest_hold(&claim(&mut world, parent)), TEN_MINUTES);
}

#[test]
fn past_its_limit_adopted_work_holds_nothing_and_a_launched_child_still_does() {
    let mut world = World::new();
    world.now = now().before(2 * TEN_MINUTES);
    let parent = world.launch(None);
    adopt(&mut world, parent, "watcher");
    let launched = world.launch(Some(parent));
    let mut turn = claim(&mut world, parent);
    assert_eq!(longest_hold(&turn), AN_HOUR);
    assert!(!turn.takes_only_ready());

    let journal = world.journal.clone();
    let mut monitor = EndsChild { world: &mut world, child: launched, polls: 0 };
    let release = turn.wait_for_children(&journal, Wait::new(&journal), &mut monitor);

    assert_eq!(release, Release::Start);
    assert!(turn.takes_only_ready());
    let prompt = turn.explanation(&|_| true, "do this.");
    assert!(
        prompt.contains("- \"watcher\" is still running\n- \"work\" (completed)\n"),
        "{prompt}"
    );
}

#[test]
fn within_its_limit_adopted_work_is_waited_for() {
    let mut world = World::new();
    world.now = now();
    let parent = world.launch(None);
    let adopted = adopt(&mut world, parent, "tests");
    let mut turn = claim(&mut world, parent);

    let journal = world.journal.clone();
    let mut monitor = EndsChild { world: &mut world, child: adopted, polls: 0 };
    turn.wait_for_children(&journal, Wait::new(&journal), &mut monitor);

    assert!(!turn.takes_only_ready());
    assert!(turn.explanation(&|_| true, "do this.").contains("- \"tests\" succeeded\n"));
}

#[test]
fn the_prompt_says_how_each_ended_in_inert_words_that_fit() {
    let mut world = World::new();
    let parent = world.launch(None);
    let failed = failure(FailureCode::NonzeroExit);
    for (name, ending) in [
        ("cat @secret\nrm x", Ending { native_exit_code: Some(3), ..failed.clone() }),
        ("killed", Ending { signal: Some(9), ..failure(FailureCode::Signal) }),
        ("unseen", failure(FailureCode::ExitStatusUnknown)),
    ] {
        let child = adopt(&mut world, parent, name);
        world.commit(&mut Exit::new(child, ending));
    }
    let turn = claim(&mut world, parent);

    let whole = turn.explanation(&|_| true, "do this.");
    let list = r#"- "cat \u{40}secret\nrm x" failed with exit status 3
- "killed" was killed by signal 9
- "unseen" may have failed: its exit status is not known
"#;
    assert!(whole.contains(list), "{whole}");
    let cut = turn.explanation(&|text| text.len() < whole.len(), "do this.");
    assert!(cut.contains("signal 9\n- and 1 more\n") && cut.contains("do this."), "{cut}");
}
