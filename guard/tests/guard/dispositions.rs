//! A worktree's changes are pending until they are applied or discarded, and do not expire before.

use std::fs;

use agentctl_guard::internal::*;
use agentctl_journal::internal::*;

use crate::world::*;

/// Launches a turn in a new worktree, or in that of the turn that it `continues`.
fn launch(world: &mut World, continues: Option<ExecutionId>) -> ExecutionId {
    let mut turn = draft(None);
    let first = continues.map_or(turn.id, |source| world.execution(source).first_turn());
    let path = world.journal.side_files().worktrees().join(first.to_string());
    fs::create_dir_all(&path).unwrap();
    turn.workspace = Some(Box::new(Workspace {
        path: path.to_str().unwrap().into(),
        worktree_of: Some("/project/.git".into()),
        ..Workspace::default()
    }));
    let id = world.admit(&Request::new(turn)).unwrap();
    if let Some(previous_turn) = continues {
        let mut source = world.execution(previous_turn);
        let mut turn = world.execution(id);
        source.superseded_by = Some(id);
        turn.continues = Some(Continuation { first_turn: first, previous_turn, automatic: false });
        world.write(|transaction| transaction.put(&source).and_then(|()| transaction.put(&turn)));
    }
    id
}

fn end_with_changes(world: &mut World, id: ExecutionId, count: usize) {
    let mut workspace = world.execution(id).workspace.unwrap();
    workspace.changed_count = Some(count);
    let result = TurnResult { workspace: Some(workspace), ..TurnResult::default() };
    world.commit(&mut Exit::with_result(id, result));
}

fn turns(world: &World, id: ExecutionId) -> WorktreeTurns {
    world.read(|snapshot| snapshot.worktree_turns(&snapshot.execution(id)?)).unwrap()
}

fn plan_cleanup(world: &World) -> CleanupPlan {
    let future = "2999-01-01T00:00:00Z".parse().unwrap();
    CleanupPlan::read(&world.journal, future, future).unwrap()
}

#[test]
fn a_decision_collects_the_turns_so_far_and_a_later_turn_is_pending_again() {
    let mut world = World::new();
    let first = launch(&mut world, None);
    assert!(record_disposition(&world.journal, first, Disposition::Applied).is_err());
    end_with_changes(&mut world, first, 1);
    let second = launch(&mut world, Some(first));
    end_with_changes(&mut world, second, 2);
    let third = launch(&mut world, Some(second));
    assert!(turns(&world, first).has_pending_changes());

    let closed = record_disposition(&world.journal, second, Disposition::Discarded).unwrap();
    assert_eq!(Vec::from_iter(closed.iter().map(|turn| turn.id)), [first, second]);
    assert_eq!(turns(&world, third).disposition(), Some(Disposition::Discarded));
    assert!(!turns(&world, third).has_pending_changes());
    let decided = world.execution(second);
    assert_eq!(record_disposition(&world.journal, second, Disposition::Discarded).unwrap(), []);
    assert_eq!(world.execution(second), decided);

    end_with_changes(&mut world, third, 3);
    assert!(turns(&world, first).has_pending_changes());
    record_disposition(&world.journal, third, Disposition::Applied).unwrap();
    assert_eq!(turns(&world, first).disposition(), Some(Disposition::Applied));
    assert_eq!(world.execution(second), decided);
    assert_eq!(world.inbox(unhurried()).unwrap().total, 0);
}

#[test]
fn work_with_pending_changes_expires_only_after_a_decision_or_without_its_worktree() {
    let mut world = World::new();
    let [decided, deleted, unchanged] = [1, 1, 0].map(|count| {
        let id = launch(&mut world, None);
        end_with_changes(&mut world, id, count);
        world.acknowledge(&[id]);
        id
    });
    let plan = plan_cleanup(&world);
    assert_eq!(Vec::from_iter(plan.eligible()), [unchanged]);
    assert_eq!(plan.protected[0].reasons[0].as_str(), "pending_changes");

    record_disposition(&world.journal, decided, Disposition::Applied).unwrap();
    fs::remove_dir(world.execution(deleted).workspace.unwrap().path).unwrap();
    assert_eq!(plan_cleanup(&world).apply(&world.journal, |_| {}).unwrap().executions, 3);
}

#[test]
fn listing_changes_reads_no_history_and_says_when_it_is_cut_short() {
    let mut world = World::new();
    for _ in 0..3 {
        let id = launch(&mut world, None);
        end_with_changes(&mut world, id, 1);
    }
    let select = |world: &World, limits: Limits| {
        let ids = world.journal.side_files().listed_worktrees().unwrap();
        let query = InboxQuery::new(world.now);
        world.read(|snapshot| {
            let changes = query.select_changes(&world.journal, snapshot, &ids, &limits.start());
            Ok((changes.total, changes.check_error.is_some(), snapshot.cost().rows))
        })
    };
    let young = select(&world, unhurried());
    assert!(matches!(young, (3, false, _)));
    let history = world.results((0..100).map(|_| draft(None)));
    world.acknowledge(&history);
    assert_eq!(select(&world, unhurried()), young);

    assert!(matches!(select(&world, Limits { members: 2, ..unhurried() }), (2, true, _)));
    let no_time = Limits { time: std::time::Duration::ZERO, ..unhurried() };
    assert!(matches!(select(&world, no_time), (0, true, _)));
}
