//! The two pure decisions, row by row.

use std::collections::HashSet;
use std::time::Duration;

use agentctl_guard::internal::*;
use agentctl_journal::internal::*;

use crate::world::*;

const PARENT_SCOPE: fn() -> Scope = || session("parent").scope();

fn child(state: State) -> Execution {
    Execution { state, scope: PARENT_SCOPE(), ..draft(None) }
}

fn automatic_turn_of(first: &Execution) -> Execution {
    let link = Continuation { first_turn: first.id, previous_turn: first.id, automatic: true };
    Execution { continues: Some(link), ..child(State::Running) }
}

fn open(execution: &Execution, liveness: Liveness) -> (Open, Liveness) {
    (Open { execution: execution.clone(), subscribed: false }, liveness)
}

#[test]
fn only_healthy_work_with_its_own_collector_is_covered() {
    use Liveness::*;
    use Standing::*;
    use State::*;
    use WaiterStatus as Status;
    type Watching = fn(ExecutionId) -> Watch;
    let (exact, follow): (Watching, Watching) = (Watch::Exact, Watch::Follow);
    let all: Watching = |_| Watch::Children(PARENT_SCOPE());
    let sibling: Watching = |_| Watch::Follow(new_id());
    let its_children: Watching = |id| Watch::Children(Scope::Execution(id));
    let (local, remote, subscribed) = (false, true, true);
    let uncovered = |status| (RunningWithoutKnownWaiter, status);
    let uncollected = (TerminalUncollected, Status::NotApplicable);

    let rows = [
        (Running, local, Alive, exact, false, (Covered, Status::LiveWaiter)),
        (Starting, local, Alive, follow, false, (Covered, Status::LiveWaiter)),
        (Waiting, local, Alive, all, subscribed, (Covered, Status::LiveWaiter)),
        (Running, local, Alive, sibling, subscribed, (Covered, Status::Subscription)),
        (Running, local, Alive, sibling, false, uncovered(Status::Unknown)),
        (Running, local, Alive, its_children, false, uncovered(Status::Unknown)),
        (Running, local, Exited, exact, false, uncovered(Status::LiveWaiter)),
        (Running, local, Unknown, exact, false, uncovered(Status::LiveWaiter)),
        (Running, local, Exited, sibling, subscribed, uncovered(Status::Subscription)),
        (Attention, local, Alive, exact, false, uncovered(Status::LiveWaiter)),
        (Attention, local, Alive, sibling, subscribed, uncovered(Status::Subscription)),
        (Running, remote, Unreachable, exact, false, (Covered, Status::LiveWaiter)),
        (Running, remote, Alive, sibling, subscribed, uncovered(Status::Unknown)),
        (Attention, remote, Alive, exact, false, uncovered(Status::LiveWaiter)),
        (Completed, local, Exited, exact, subscribed, uncollected),
        (Failed, local, Alive, follow, false, uncollected),
        (Cancelled, local, Exited, all, false, uncollected),
        (Orphaned, remote, Exited, all, false, uncollected),
    ];
    for (row, (state, remote, liveness, watch, subscribed, expected)) in
        rows.into_iter().enumerate()
    {
        let place = Place::from("far".parse::<HostName>().unwrap());
        let remote = remote.then(|| Box::new(Remote { liveness, ..Remote::new(place) }));
        let execution = Execution { remote, ..child(state) };
        let watched = HashSet::from([watch(execution.id)]);
        let judged = judge(vec![(Open { execution, subscribed }, liveness)], &watched);
        assert_eq!((judged[0].standing, judged[0].waiter_status), expected, "row {row}");
    }
}

#[test]
fn a_result_is_deferred_only_while_its_follower_waits_for_a_healthy_successor() {
    let mut world = World::new();
    let id =
        world.admit(&Request::new(Execution { caller: Some(session("parent")), ..draft(None) }));
    let id = id.unwrap();
    world.launch(Some(id));
    let Committed { execution: first, claim } = world.complete(id);
    let second = claim.unwrap().execution;

    for (watch, state, liveness, outstanding) in [
        (Watch::Follow(first.id), State::Running, Liveness::Alive, [false, false]),
        (Watch::Children(first.scope), State::Running, Liveness::Alive, [false, false]),
        (Watch::Exact(first.id), State::Running, Liveness::Alive, [true, true]),
        (Watch::Follow(second.id), State::Running, Liveness::Alive, [true, false]),
        (Watch::Follow(first.id), State::Running, Liveness::Exited, [true, true]),
        (Watch::Follow(first.id), State::Attention, Liveness::Alive, [true, true]),
        (Watch::Follow(first.id), State::Completed, Liveness::Exited, [true, true]),
    ] {
        let second = Execution { state, ..second.clone() };
        let turns = vec![open(&first, Liveness::Exited), open(&second, liveness)];
        let judged = judge(turns, &HashSet::from([watch]));
        let found: Vec<_> = judged.iter().map(Child::is_outstanding).collect();
        assert_eq!(found, outstanding, "{watch:?}, {state}, {liveness}");
    }
}

#[test]
fn the_first_matching_rule_decides_a_continuation() {
    use AutoContinue::*;
    use FailureCode::*;
    let ready = &Offer::Successor(World::new().lock(new_id()));
    let (off, unable) = (&Offer::Disabled, &Offer::Unavailable("no session".into()));
    let first = &child(State::Running);
    let automatic = &automatic_turn_of(first);
    let link = automatic.continues.map(|link| Continuation { automatic: false, ..link });
    let by_hand = &Execution { continues: link, ..child(State::Running) };
    let due = |at| Execution { deadline_at: Some(at), ..child(State::Running) };
    let (late, just_in_time) = (&due(noon()), &due(noon().after(Duration::from_micros(1))));

    let rows = [
        (first, None, ready, Attempted),
        (by_hand, None, ready, Attempted),
        (just_in_time, None, ready, Attempted),
        (first, Some(NativeTurnFailed), ready, Attempted),
        (first, None, unable, Unavailable),
        (first, None, off, Disabled),
        (late, None, ready, ParentNotCompleted),
        (first, Some(Cancelled), ready, ParentNotCompleted),
        (first, Some(OwnerLost), unable, ParentNotCompleted),
        (first, Some(DeadlineExceeded), off, ParentNotCompleted),
        (automatic, None, ready, SuppressedRecursive),
        (automatic, Some(Cancelled), off, SuppressedRecursive),
    ];
    for (row, (parent, code, offer, expected)) in rows.into_iter().enumerate() {
        let ending = code.map_or_else(Ending::default, failure);
        assert_eq!(decide(parent, &ending, offer, noon()), expected, "row {row}");
    }
}
