//! The exit commit: what it records, and what cannot stop it.

use std::time::Duration;

use agentctl_guard::internal::*;
use agentctl_journal::internal::*;

use crate::world::*;

fn forgetful_parent(world: &mut World) -> (ExecutionId, ExecutionId) {
    let parent = world.launch(None);
    (parent, world.launch(Some(parent)))
}

#[test]
fn a_repeated_commit_changes_nothing_and_grants_nothing() {
    let mut world = World::new();
    let (parent, _) = forgetful_parent(&mut world);
    let mut exit = world.exit(parent, Ending::default());
    let first = world.commit(&mut exit);
    assert!(first.claim.is_some());

    for mut exit in [exit, world.exit(parent, failure(FailureCode::Signal))] {
        let again = world.commit(&mut exit);
        assert!(again.claim.is_none());
        assert_eq!(again.execution, first.execution);
    }
}

#[test]
fn a_commit_that_seemed_to_fail_finds_its_own_claim() {
    let mut world = World::new();
    let (parent, child) = forgetful_parent(&mut world);
    let mut exit = world.exit(parent, Ending::default());
    let files = world.journal.side_files();
    let stored = world.write(|transaction| exit.apply(transaction, files, None, world.now));

    let claim = world.commit(&mut exit).claim.unwrap();
    assert_eq!(Some(claim.execution.id), stored.automatic_successor());
    assert_eq!(claim.children[0].id, child);
}

#[test]
fn a_cancel_that_came_first_ends_the_family_with_no_continuation() {
    let mut world = World::new();
    let (parent, child) = forgetful_parent(&mut world);
    world.launch(Some(child));
    world.cancel(parent, true);

    for id in [parent, child] {
        let refused = world.admit(&Request::new(draft(Some(id))));
        assert!(matches!(refused, Err(Refusal::ParentCancelled(_))), "{refused:?}");
        let Committed { execution, claim } = world.complete(id);
        assert!(claim.is_none() && execution.state == State::Cancelled);
    }
}

#[test]
fn the_automatic_turn_ends_by_its_parents_deadline_and_within_half_an_hour() {
    let mut world = World::new();
    for timeout in [Some(Duration::from_secs(60)), Some(2 * MAX_AUTOMATIC_TURN), None] {
        let parent = world.admit(&Request { timeout, ..Request::new(draft(None)) }).unwrap();
        world.launch(Some(parent));
        let Committed { execution, claim } = world.complete(parent);
        let expected = match timeout {
            Some(short) if short < MAX_AUTOMATIC_TURN => execution.deadline_at,
            _ => Some(world.now.after(Duration::from_secs(30 * 60))),
        };
        assert_eq!(claim.unwrap().execution.deadline_at, expected);
    }
}

#[test]
fn a_child_that_was_covered_at_exit_comes_back_when_its_waiter_dies() {
    let mut world = World::new();
    let (parent, child) = forgetful_parent(&mut world);
    let waiter = world.watch(Watch::Exact(child));
    let Committed { execution: at_exit, claim } = world.complete(parent);
    assert!(claim.is_none() && at_exit.exit.is_some() && alarm(&at_exit).is_none());
    world.acknowledge(&[parent]);
    assert_eq!(world.inbox(unhurried()).unwrap().total, 0);

    world.kill_waiter(waiter);
    let item = world.inbox(unhurried()).unwrap().items.remove(0);
    assert_eq!((item.reasons, item.children[0].id), (vec![Reason::UncollectedChildren], child));
    assert_eq!(item.entry.execution, at_exit);
}

#[test]
fn a_missing_lock_file_proves_nothing() {
    let mut world = World::new();
    let (parent, child) = forgetful_parent(&mut world);
    let _waiter = world.watch(Watch::Exact(child));
    world.owners.remove(&child).unwrap().release();
    let settle = || {
        settle_lost_owner(&world.journal, child, world.journal.busy_deadline(), noon)
            .unwrap()
            .map(|it| it.state)
    };

    let seen = world.children(Scope::Execution(parent), unhurried()).unwrap().remove(0);
    assert!(seen.is_outstanding() && seen.liveness == Liveness::Unknown);
    assert_eq!(settle(), None);
    world.cancel(child, false);
    assert_eq!(settle(), Some(State::Orphaned));
}

#[test]
fn a_damaged_scope_cannot_prevent_a_commit_and_starts_no_continuation() {
    // Its own scope spoils the check. The scope that its successor would join spoils the claim.
    for own_scope in [true, false] {
        let mut world = World::new();
        let (grandparent, parent) = forgetful_parent(&mut world);
        world.launch(Some(parent));
        let scope = Scope::Execution(if own_scope { parent } else { grandparent });
        world.write(|transaction| transaction.put_body(Table::Scopes, &scope.key(), b"{}"));

        let answer = Some(Answer::new("kept", ContentSource::Result));
        let ending = Ending { answer, ..Ending::default() };
        let Committed { execution, claim } = world.commit(&mut world.exit(parent, ending));
        assert!(claim.is_none() && !alarm(&execution).unwrap().complete);
        assert_eq!(world.read(|snapshot| snapshot.answer(&snapshot.outcome(&execution)?)), b"kept");
    }
}

#[test]
fn evidence_is_cut_to_fit_and_its_count_stays_exact() {
    // The second parent's record is mostly a member from a later release, which must survive.
    let listed = [0, 800 << 10].map(|unknown_bytes| {
        let mut world = World::new();
        let parent = world.launch(None);
        let mut record = serde_json::to_value(world.execution(parent)).unwrap();
        record["later"] = "x".repeat(unknown_bytes).into();
        let body = record.to_string().into_bytes();
        world.write(|transaction| transaction.put_body(Table::Executions, &parent.key(), &body));
        let long_named = |_| Execution { name: "n".repeat(100 << 10), ..draft(Some(parent)) };
        let children = world.results((0..12).map(long_named));

        let claim = world.complete(parent).claim.unwrap();
        assert_eq!((claim.outstanding, claim.children[0].id), (12, children[0]));
        let stored = world.read(|snapshot| snapshot.body(Table::Executions, &parent.key()));
        let stored: serde_json::Value = serde_json::from_slice(&stored.unwrap()).unwrap();
        assert_eq!(stored["later"], record["later"]);
        claim.children.len()
    });
    assert!(listed[1] < listed[0] && listed[0] < 12, "{listed:?}");
}
