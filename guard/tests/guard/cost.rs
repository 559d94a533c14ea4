//! Work is counted in rows, never timed: each query reads what it must, whatever else is there.

use std::collections::BTreeSet;

use agentctl_guard::internal::*;
use agentctl_journal::internal::*;

use crate::world::*;

/// Adds collected parents, each with a collected child that had a subscription.
fn age(world: &mut World, histories: usize) {
    let parents = world.results((0..histories).map(|_| draft(None)));
    let children = world.results(parents.iter().map(|&parent| draft(Some(parent))));
    for &child in &children[..3] {
        world.subscribe(child, EventKind::Attention, world.now);
    }
    world.acknowledge(&[parents, children].concat());
}

fn rows_read(world: &World, query: impl FnOnce(&Snapshot<'_>)) -> u64 {
    world.read(|snapshot| {
        query(snapshot);
        Ok(snapshot.cost().rows)
    })
}

fn rows_for_children(world: &World, parent: ExecutionId) -> u64 {
    rows_read(world, |snapshot| {
        open_members(snapshot, Scope::Execution(parent), world.now, &unhurried().start()).unwrap();
    })
}

fn rows_for_inbox(world: &World) -> u64 {
    let query = InboxQuery { limits: unhurried(), ..InboxQuery::new(world.now) };
    rows_read(world, |snapshot| {
        assert!(query.select(&world.journal, snapshot, &unhurried().start()).unwrap().complete);
    })
}

/// The rows that the admission, the exit and the acknowledgement of one child each read.
fn rows_for_a_life(world: &World, parent: ExecutionId) -> [u64; 3] {
    let request = Request::new(draft(Some(parent)));
    let exit = Exit { limits: unhurried(), ..Exit::new(request.draft.id, Ending::default()) };
    let rows = |step: &dyn Fn(&mut Transaction<'_>)| {
        world.write(|transaction| {
            step(transaction);
            Ok(transaction.cost().rows)
        })
    };
    [
        rows(&|write| _ = request.admit(write, world.now).unwrap()),
        rows(&|write| _ = exit.apply(write, world.journal.side_files(), None, world.now).unwrap()),
        rows(&|write| {
            let ended = write.execution(exit.id).unwrap();
            assert!(write.acknowledge(&ended, AcknowledgementSource::Await, world.now).unwrap());
        }),
    ]
}

#[test]
fn history_adds_no_row_to_a_child_query_or_a_write() {
    let mut world = World::new();
    let (watched, busy) = (world.launch(None), world.launch(None));
    // A scope's first member costs one more row, to prove that the scope is new.
    world.results([draft(Some(watched)), draft(Some(busy))]);
    let young = (rows_for_children(&world, watched), rows_for_a_life(&world, busy));

    age(&mut world, 100);
    let siblings = world.results((0..50).map(|_| draft(Some(busy))));
    world.acknowledge(&siblings);
    assert_eq!((rows_for_children(&world, watched), rows_for_a_life(&world, busy)), young);
}

#[test]
fn a_collected_child_costs_its_parents_query_four_rows() {
    let mut world = World::new();
    let parent = world.launch(None);
    world.results([draft(Some(parent))]);
    let before = rows_for_children(&world, parent);

    let children = world.results((0..50).map(|_| draft(Some(parent))));
    world.acknowledge(&children);
    // Its membership, its record, the absence of a tombstone, and its acknowledgement.
    assert_eq!(rows_for_children(&world, parent) - before, 4 * 50);
}

#[test]
fn a_result_that_is_nobodys_child_costs_the_inbox_one_row_beyond_the_page() {
    let mut world = World::new();
    world.results((0..InboxQuery::new(world.now).limit).map(|_| draft(None)));
    let one_page = rows_for_inbox(&world);

    age(&mut world, 10);
    world.results((0..100).map(|_| draft(None)));
    assert_eq!(rows_for_inbox(&world) - one_page, 100);
}

/// Adds collected parents that each left one result behind, and collected `others`.
fn forgetful_parents(world: &mut World, count: usize, others: usize) -> Vec<ExecutionId> {
    let parents = world.results((0..count).map(|_| draft(None)));
    let children =
        |each| parents.iter().flat_map(move |&id| (0..each).map(move |_| draft(Some(id))));
    world.results(children(1));
    let collected = world.results(children(others));
    world.acknowledge(&[&parents[..], &collected].concat());
    parents
}

#[test]
fn in_a_large_backlog_a_parent_beyond_the_page_costs_the_inbox_one_row() {
    let mut world = World::new();
    let small = InboxQuery::new(world.now).small_backlog;
    forgetful_parents(&mut world, small + 1, 0);
    let before = rows_for_inbox(&world);

    forgetful_parents(&mut world, 10, 5);
    // The index row of the result that it left behind.
    assert_eq!(rows_for_inbox(&world) - before, 10);
}

#[test]
fn a_large_backlog_still_shows_a_lost_row_anywhere_and_a_ruined_one_on_the_page() {
    let mut world = World::new();
    let query = InboxQuery { limits: unhurried(), ..InboxQuery::new(world.now) };
    let parents = forgetful_parents(&mut world, query.small_backlog + 1, 0);
    let (first, last) = (parents[0], parents[query.small_backlog]);
    let collected = world.results([draft(Some(first)), draft(Some(last))]);
    world.acknowledge(&collected);
    let unproven = |world: &World| {
        let inbox = query.read(&world.journal).unwrap();
        let failed = inbox.items.iter().filter(|item| item.check_error.is_some());
        (inbox.complete, failed.map(|item| item.entry.execution.id).collect::<Vec<_>>())
    };
    assert_eq!(unproven(&world), (true, vec![]));

    world.write(|write| write.put_body(Table::Executions, &collected[0].key(), b"{}"));
    assert_eq!(unproven(&world), (false, vec![first]));
    world.write(|write| write.remove(Table::Executions, &collected[1].key()));
    assert_eq!(unproven(&world), (false, vec![first, last]));
}

#[test]
fn a_wide_scope_is_proven_whole_and_its_first_damage_is_reported() {
    let mut world = World::new();
    let parent = world.launch(None);
    let mut children = world.results((0..1_000).map(|_| draft(Some(parent))));
    children.sort();
    let open = [0, 499, 500, 999].map(|at| children[at]);
    children.retain(|child| !open.contains(child));
    world.acknowledge(&children);
    let found = |world: &World| {
        let found = world.children(Scope::Execution(parent), unhurried())?;
        Ok::<_, QueryError>(BTreeSet::from_iter(found.iter().map(|child| child.execution.id)))
    };
    assert_eq!(found(&world).unwrap(), open.into());
    assert_eq!(rows_for_children(&world, parent), 4 * 1_000 + 4 + 2);

    for lost in [children[990], children[490]] {
        world.write(|write| write.remove(Table::Executions, &lost.key()));
        let error = found(&world).unwrap_err().to_string();
        assert!(error.contains(&format!("{lost} has neither")), "{error}");
    }
}

#[test]
fn the_turns_of_a_session_share_one_proof_on_the_page() {
    let mut world = World::new();
    let mut turns = world.results([draft(None)]);
    for _ in 0..4 {
        let next = Request { continues: turns.last().copied(), ..Request::new(draft(None)) };
        turns.push(world.admit(&next).unwrap());
        world.complete(*turns.last().unwrap());
    }
    let left = world.results(turns.iter().map(|&turn| draft(Some(turn))));

    let limits = Limits { members: left.len() as u64, ..unhurried() };
    let query = InboxQuery { limits, small_backlog: 0, limit: 5, ..InboxQuery::new(world.now) };
    let inbox = query.read(&world.journal).unwrap();
    assert!(inbox.complete);
    let blamed = inbox.items.iter().map(|item| {
        (item.entry.execution.id, item.children.iter().map(|child| child.id).collect::<Vec<_>>())
    });
    assert!(blamed.eq(turns.into_iter().zip(left.into_iter().map(|child| vec![child]))));
}
