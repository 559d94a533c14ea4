//! Time runs out at each look that a query takes at the clock, and so in each of its phases.

use std::cell::Cell;
use std::sync::LazyLock;
use std::time::{Duration, Instant};

use agentctl_guard::internal::*;
use agentctl_journal::internal::*;

use crate::world::*;

const HOUR: Duration = Duration::from_secs(60 * 60);

thread_local! {
    static LOOKS: Cell<u32> = const { Cell::new(0) };
    static JUMP_AT: Cell<u32> = const { Cell::new(u32::MAX) };
}

/// Limits whose clock stands still, then jumps past the deadline at look number `look`.
fn running_out_at(look: u32) -> Limits {
    static START: LazyLock<Instant> = LazyLock::new(Instant::now);
    LOOKS.set(0);
    JUMP_AT.set(look);
    let clock = || *START + HOUR * u32::from(LOOKS.replace(LOOKS.get() + 1) >= JUMP_AT.get());
    Limits { time: HOUR, clock, ..Limits::default() }
}

/// Gives each phase something to do: a collected child, a result, a running child with a waiter,
/// and a lost owner, which takes a second snapshot. The parent is still running.
fn family(world: &mut World) -> (ExecutionId, WaiterLock) {
    let parent = world.launch(None);
    let results = world.results([draft(Some(parent)), draft(Some(parent))]);
    world.acknowledge(&results[..1]);
    let (watched, lost) = (world.launch(Some(parent)), world.launch(Some(parent)));
    world.owners.remove(&lost);
    (parent, world.watch(Watch::Exact(watched)))
}

/// One look for each open row, one before the members and one for each, and one for each probe.
const LOOKS_OF_A_PROOF: u32 = 3 + 1 + 4 + 3;

#[test]
fn children_is_incomplete_wherever_time_runs_out() {
    let mut world = World::new();
    let (parent, _waiter) = family(&mut world);
    let children = |look| world.children(Scope::Execution(parent), running_out_at(look));

    assert_eq!(children(u32::MAX).unwrap().len(), 3);
    let looks = LOOKS.get();
    assert!(looks > 1 + LOOKS_OF_A_PROOF, "a phase has no budget: {looks} looks");
    for look in 1..looks {
        assert!(matches!(children(look), Err(QueryError::Incomplete(Bound::Time))), "look {look}");
    }
}

#[test]
fn an_exit_check_that_runs_out_of_time_anywhere_starts_no_continuation() {
    let mut world = World::new();
    let (incomplete, _) = (1..)
        .map(|look| {
            let (parent, _waiter) = family(&mut world);
            let exit = world.exit(parent, Ending::default());
            (look, world.commit(&mut Exit { limits: running_out_at(look), ..exit }))
        })
        .take_while(|(look, _)| LOOKS.get() > *look)
        .inspect(|(look, Committed { execution, claim })| assert_unproven(execution, claim, *look))
        .last()
        .unwrap();
    assert!(incomplete >= LOOKS_OF_A_PROOF, "a phase has no budget: {incomplete} looks");
}

#[test]
fn an_exit_check_on_a_busy_machine_outlasts_a_query_and_keeps_its_continuation() {
    let mut world = World::new();
    let (parent, _waiter) = family(&mut world);
    // Each step takes a second.
    let clock = || Instant::now() + Duration::from_secs(LOOKS.replace(LOOKS.get() + 1).into());
    let query = world.children(Scope::Execution(parent), Limits { clock, ..Limits::default() });
    assert!(matches!(query, Err(QueryError::Incomplete(Bound::Time))), "{query:?}");

    let exit = Exit { offer: Offer::lock(&world.journal), ..Exit::new(parent, Ending::default()) };
    assert!(exit.limits.members > Limits::default().members);
    let limits = Limits { clock, ..exit.limits };
    assert_eq!(world.commit(&mut Exit { limits, ..exit }).claim.unwrap().outstanding, 2);
}

#[test]
fn an_oversized_scope_blinds_nobody_else_and_a_cleanup_shrinks_it() {
    let mut world = World::new();
    let limits = Limits { members: MAX_REMEMBERED_MEMBERS + 10, ..unhurried() };
    let by = |name| Execution { caller: Some(session(name)), ..draft(None) };
    let keyed = Execution { request_key: Some("once".parse().unwrap()), ..by("large") };
    let parent = world.results([draft(None)])[0];
    let history = (0..limits.members).flat_map(|_| [by("large"), draft(Some(parent))]);
    let history = world.results([keyed.clone()].into_iter().chain(history));
    world.acknowledge(&history);
    let open = world.results([by("large"), by("small"), draft(Some(parent))]);
    let children = |world: &World, name| {
        let children = world.children(session(name).scope(), limits)?;
        Ok::<_, QueryError>(children.iter().map(Child::id).collect::<Vec<_>>())
    };

    assert!(matches!(children(&world, "large"), Err(QueryError::Incomplete(Bound::Members(_)))));
    assert_eq!(children(&world, "small").unwrap(), [open[1]]);
    for small_backlog in [0, 64] {
        let query = InboxQuery { limits, small_backlog, ..InboxQuery::new(world.now) };
        let inbox = query.read(&world.journal).unwrap();
        assert!(inbox.complete);
        assert_eq!(inbox.items[0].children[0].id, open[2]);
        assert!(inbox.items.iter().map(InboxItem::id).eq([parent].into_iter().chain(open.clone())));
    }

    let now = world.tick();
    CleanupPlan::read(&world.journal, now, now).unwrap().apply(&world.journal, |_| {}).unwrap();
    assert_eq!(children(&world, "large").unwrap(), [open[0]]);
    let again = world.admit(&Request::new(Execution { id: new_id(), ..keyed }));
    assert!(matches!(again, Err(Refusal::KeyExpired(_))), "{again:?}");
}

#[test]
fn an_oversized_command_blinds_only_the_sessions_that_have_open_work_in_it() {
    let mut world = World::new();
    let limits = Limits { members: 5, ..unhurried() };
    let (large, small) = (world.launch(None), world.launch(None));
    let inside = |command, name| Execution { caller: Some(session(name)), ..draft(Some(command)) };
    world.results((0..=limits.members).map(|_| inside(large, "busy")));
    let own = world.results([inside(small, "other")]);

    let busy = world.children(session("busy").scope(), limits);
    assert!(matches!(busy, Err(QueryError::Incomplete(Bound::Members(_)))), "{busy:?}");
    let other = world.children(session("other").scope(), limits).unwrap();
    assert!(other.iter().map(Child::id).eq(own));
}

fn assert_unproven(parent: &Execution, claim: &Option<Successor>, case: u32) {
    let alarm = alarm(parent).unwrap();
    assert_eq!(parent.state, State::Completed, "{case}");
    assert!(claim.is_none() && parent.superseded_by.is_none(), "{case}");
    assert!(!alarm.complete && alarm.children.is_empty(), "{case}");
    assert_eq!(alarm.auto_continue, AutoContinue::Unavailable, "{case}");
}

#[test]
fn the_inbox_is_whole_or_says_that_it_is_not_wherever_time_runs_out() {
    assert!(times_that_the_inbox_blames_the_parent(None) > 0);
    // A session's scope is proven last, and has no record to take the blame.
    assert_eq!(times_that_the_inbox_blames_the_parent(Some(session("a"))), 0);
}

fn times_that_the_inbox_blames_the_parent(caller: Option<SessionIdentity>) -> u32 {
    let mut world = World::new();
    let (parent, _waiter) = family(&mut world);
    world.commit(&mut Exit { offer: Offer::Disabled, ..world.exit(parent, Ending::default()) });
    world.results([draft(None), Execution { caller, ..draft(None) }]);
    let summary = |inbox: &Inbox| -> Vec<_> {
        inbox.items.iter().map(|item| (item.entry.execution.id, item.reasons.clone())).collect()
    };

    let whole = summary(&world.inbox(running_out_at(u32::MAX)).unwrap());
    assert_eq!(whole.len(), 5);
    let (mut pinned, mut refused, mut finished) = (0, 0, 0);
    for look in 1..LOOKS.get() {
        match world.inbox(running_out_at(look)) {
            Ok(inbox) if inbox.complete => {
                assert_eq!(summary(&inbox), whole, "look {look}");
                finished += 1;
            }
            Ok(inbox) => {
                let (first, reasons) = summary(&inbox).remove(0);
                assert_eq!((first, reasons[0]), (parent, Reason::ChildrenQueryIncomplete));
                pinned += 1;
            }
            Err(error) => {
                assert!(matches!(error, QueryError::Incomplete(Bound::Time)), "{error}");
                refused += 1;
            }
        }
    }
    // The one that finishes is the look at which the rechecks start their own budget.
    assert!(finished == 1 && pinned + refused > LOOKS_OF_A_PROOF, "{finished} {pinned} {refused}");
    pinned
}

#[test]
fn the_bounds_on_members_and_index_bytes_are_exact() {
    let mut world = World::new();
    let (parent, _waiter) = family(&mut world);
    let scope = Scope::Execution(parent);
    let index_bytes = world.read(|snapshot| {
        let before = snapshot.cost().scanned_bytes;
        snapshot.list::<Member>(&scope.key())?;
        Ok(snapshot.cost().scanned_bytes - before)
    });
    let enough = Limits { members: 4, index_bytes, ..unhurried() };
    assert_eq!(world.children(scope, enough).unwrap().len(), 3);
    assert!(world.inbox(enough).unwrap().complete);

    for (limits, bound) in [
        (Limits { members: 3, ..enough }, Bound::Members(3)),
        (Limits { index_bytes: index_bytes - 1, ..enough }, Bound::IndexBytes(index_bytes - 1)),
    ] {
        let cut = world.children(scope, limits);
        assert!(matches!(cut, Err(QueryError::Incomplete(met)) if met == bound), "{cut:?}");
        assert!(!world.inbox(limits).unwrap().complete);
    }
    let exit = world.exit(parent, Ending::default());
    let cut = world.commit(&mut Exit { limits: Limits { members: 3, ..enough }, ..exit });
    assert_unproven(&cut.execution, &cut.claim, 0);
}

#[test]
fn collected_scopes_cost_the_inbox_nothing() {
    let mut world = World::new();
    let (_parent, _waiter) = family(&mut world);
    let rows_read = |world: &World| {
        world.read(|snapshot| {
            let budget = Limits { members: 4, ..unhurried() }.start();
            let query = InboxQuery { limits: unhurried(), ..InboxQuery::new(world.now) };
            let inbox = query.select(&world.journal, snapshot, &budget).unwrap();
            assert!(inbox.complete && inbox.total == 2, "{inbox:?}");
            Ok(snapshot.cost().rows)
        })
    };
    let before = rows_read(&world);

    let parents = world.results((0..40).map(|_| draft(None)));
    let children = world.results(parents.iter().map(|&parent| draft(Some(parent))));
    world.acknowledge(&[parents, children].concat());
    assert_eq!(rows_read(&world), before);
}
