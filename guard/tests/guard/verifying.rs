//! The exit commit lets no work with a check succeed unless the check has passed or is still to come.

use agentctl_guard::internal::*;
use agentctl_journal::internal::*;
use serde_json::json;

use crate::world::*;

fn launch_with_check(world: &mut World) -> ExecutionId {
    let recipe = json!({"harness": "claude", "executable": "/claude", "cwd": "/", "check": {"command": "make"}});
    let recipe = serde_json::from_value(recipe).unwrap();
    world.admit(&Request::new(Execution { recipe, ..draft(None) })).unwrap()
}

#[test]
fn a_success_whose_check_has_not_passed_is_committed_as_a_failure() {
    let mut world = World::new();
    for (passed, state) in
        [(None, State::Failed), (Some(false), State::Failed), (Some(true), State::Completed)]
    {
        let id = launch_with_check(&mut world);
        let mut exit = world.exit(id, Ending::default());
        exit.result.verification =
            passed.map(|passed| Box::new(Verification { passed, ..Verification::default() }));
        assert_eq!(world.commit(&mut exit).execution.state, state);
    }
}

#[test]
fn a_check_that_was_left_to_an_automatic_turn_gets_that_turn_even_if_the_child_is_collected_first()
{
    let mut world = World::new();
    let parent = launch_with_check(&mut world);
    let child = world.launch(Some(parent));
    world.complete(child);
    let mut exit = world.exit(parent, Ending::default());
    exit.check_deferred_for =
        children_if_any_is_outstanding(&world.journal, &world.execution(parent));
    world.acknowledge(&[child]);

    let Committed { execution, claim } = world.commit(&mut exit);
    assert_eq!(execution.state, State::Completed);
    let turn = claim.unwrap().execution;
    // Only a hold can find that there is nothing to collect, and so spare the model.
    assert_eq!(turn.waiting_for(), Some(WaitingFor::Children));
    assert!(turn.check().is_some());
}
