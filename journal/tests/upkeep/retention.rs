use std::collections::{BTreeMap, BTreeSet};
use std::fs;

use agentctl_journal::Error;
use agentctl_journal::internal::*;

use crate::fixture::*;

fn plan(fixture: &Fixture, before: u64) -> CleanupPlan {
    CleanupPlan::read(&fixture.journal, day(before), day(before)).unwrap()
}

fn clean(fixture: &Fixture, before: u64) -> Removed {
    plan(fixture, before).apply(&fixture.journal, |_| assert_sound(&fixture.journal)).unwrap()
}

fn tables_in_use(fixture: &Fixture) -> BTreeSet<Table> {
    rows(&fixture.journal).into_keys().map(|(table, _)| table).collect()
}

#[test]
fn a_closed_family_goes_with_all_its_rows_and_files() {
    let fixture = Fixture::new();
    let child = fixture.on(0, |history| {
        let parent = history.closed(alone);
        let turn = history.closed(continuing(parent));
        let child = history.closed(child_of(turn));
        history.subscribe(child);
        history.transaction.put(&HookClaim { execution_id: child, claimed_at: day(0) }).unwrap();
        child
    });
    let files = fixture.journal.side_files();
    let paths = [
        files.log(child, Stream::Stdout),
        files.log(child, Stream::Stderr),
        files.owner_lock(child),
    ];
    paths.iter().for_each(|path| drop(open_private(path).unwrap()));

    assert_eq!(clean(&fixture, 1).executions, 3);
    assert_eq!(tables_in_use(&fixture), [Table::Meta].into());
    assert!(paths.iter().all(|path| !path.exists()));
}

#[test]
fn open_or_recent_work_protects_its_whole_family() {
    use Protection::*;
    let fixture = Fixture::new();
    let (mut expected, late, free) = fixture.on(0, |history| {
        let parent = history.closed(alone);
        let sibling = history.closed(child_of(parent));
        let running = history.launch(child_of(parent));
        // A turn that another caller started ties two families together.
        let first_turn = history.closed(alone);
        let caller = history.closed(alone);
        let turn = history.closed(both(continuing(first_turn), child_of(caller)));
        let uncollected = history.ended(child_of(first_turn));
        let mut expected =
            BTreeMap::from([(running, vec![Running]), (uncollected, vec![Uncollected])]);
        expected
            .extend([parent, sibling, first_turn, caller, turn].map(|id| (id, vec![FamilyOpen])));
        let waiting = history.closed(alone);
        expected.insert(waiting, vec![FamilyRecent]);
        (expected, history.ended(child_of(waiting)), history.closed(alone))
    });
    fixture.on(5, |history| history.collect(late));
    expected.insert(late, vec![Recent]);

    let protected = plan(&fixture, 1).protected.into_iter().map(|p| (p.execution_id, p.reasons));
    assert_eq!(protected.collect::<BTreeMap<_, _>>(), expected);
    assert_eq!(plan(&fixture, 1).eligible().collect::<Vec<_>>(), [free]);
    clean(&fixture, 1);
    assert_eq!(ids(&fixture.journal), expected.into_keys().collect());
}

#[test]
fn tombstones_account_for_expired_work_and_expire_in_their_turn() {
    let fixture = Fixture::new();
    let (compact, full) = fixture.on(0, |history| {
        let parent = history.closed(alone);
        history.closed(both(child_of(parent), keyed("of a parent")));
        (history.closed(in_session), history.closed(both(in_session, keyed("of a session"))))
    });
    let tombstones = || read(&fixture.journal, |snapshot| snapshot.list::<Tombstone>(&[])).len();
    let expired = |id| read(&fixture.journal, |s| s.retained(session().scope(), id)).is_none();

    assert_eq!(clean(&fixture, 1).executions, 4);
    assert!(expired(compact) && expired(full));
    assert_eq!((clean(&fixture, 31).tombstones, tombstones()), (0, 3));
    assert_eq!((clean(&fixture, 32).tombstones, tombstones()), (1, 2));
    assert_eq!((clean(&fixture, 366).tombstones, tombstones()), (0, 2));
    assert_eq!(clean(&fixture, 367).tombstones, 2);
    assert_eq!(tables_in_use(&fixture), [Table::Meta].into());
}

#[test]
fn a_large_session_remembers_only_its_latest_expired_children_and_every_key() {
    let fixture = Fixture::new();
    fixture.on(0, |history| {
        history.closed(both(in_session, keyed("the oldest")));
        (0..MAX_REMEMBERED_MEMBERS + 5).for_each(|_| _ = history.closed(in_session));
    });
    clean(&fixture, 1);
    let count = |table| read(&fixture.journal, |snapshot| snapshot.sealed_count(table));
    assert_eq!(count(Table::Members), MAX_REMEMBERED_MEMBERS);
    assert_eq!(count(Table::Tombstones), MAX_REMEMBERED_MEMBERS + 1);
    clean(&fixture, 367);
    assert_eq!(tables_in_use(&fixture), [Table::Meta].into());
}

/// A parent of two turns, with more descendants than one transaction takes.
fn large_family(fixture: &Fixture) -> ExecutionId {
    fixture.on(0, |history| {
        let root = history.closed(alone);
        let turn = history.closed(continuing(root));
        for _ in 0..EXECUTIONS_PER_TRANSACTION * 2 / 3 {
            let child = history.closed(child_of(turn));
            let again = history.closed(both(continuing(child), child_of(root)));
            history.closed(child_of(again));
        }
        // Two sessions that have each continued the other.
        let (a, b) = (history.closed(child_of(root)), history.closed(alone));
        history.closed(both(continuing(a), child_of(b)));
        history.closed(both(continuing(b), child_of(a)));
        root
    })
}

#[test]
fn a_large_family_is_whole_after_each_of_its_transactions() {
    let fixture = Fixture::new();
    large_family(&fixture);
    let mut totals = vec![0];
    let step = |removed: Removed| {
        assert_sound(&fixture.journal);
        totals.push(removed.executions as usize);
    };
    plan(&fixture, 1).apply(&fixture.journal, step).unwrap();
    assert!(totals.len() > 2, "{totals:?}");
    assert!(totals.windows(2).all(|n| n[1] - n[0] <= EXECUTIONS_PER_TRANSACTION + 8), "{totals:?}");
    assert_eq!(tables_in_use(&fixture), [Table::Meta].into());
}

#[test]
fn work_that_joins_a_large_family_stops_its_removal() {
    let fixture = Fixture::new();
    let root = large_family(&fixture);
    let mut at_join = None;
    let join = |_| {
        at_join.get_or_insert_with(|| {
            fixture.on(2, |history| history.launch(child_of(root)));
            ids(&fixture.journal)
        });
    };
    let removed = plan(&fixture, 1).apply(&fixture.journal, join).unwrap();
    assert_eq!(Some(ids(&fixture.journal)), at_join);
    assert_eq!(removed.skipped as usize, ids(&fixture.journal).len() - 1);
}

#[test]
fn a_family_that_changed_after_the_plan_is_kept_whole() {
    let fixture = Fixture::new();
    let [launches, continued] = fixture.on(0, |history| {
        [(); 2].map(|()| {
            let parent = history.closed(alone);
            history.closed(child_of(parent))
        })
    });
    let plan = plan(&fixture, 1);
    fixture.on(0, |history| {
        (history.launch(child_of(launches)), history.launch(continuing(continued)))
    });
    let removed = plan.apply(&fixture.journal, |_| {}).unwrap();
    assert_eq!(removed, Removed { skipped: 4, ..Removed::default() });
    assert_sound(&fixture.journal);
}

#[test]
fn nothing_is_removed_beside_damage() {
    type Fault = fn(&mut Transaction<'_>, ExecutionId, ExecutionId);
    let faults: [Fault; 4] = [
        // The uncollected child vanishes from its parent's scope, count and all.
        |transaction, parent, child| {
            let scope = Scope::Execution(parent);
            transaction.remove(Table::Members, &scope.key_with(child)).unwrap();
            transaction.remove(Table::Scopes, &scope.key()).unwrap();
        },
        |transaction, _, child| _ = transaction.remove(Table::Executions, &child.key()),
        |transaction, parent, child| {
            transaction.remove(Table::Open, &Scope::Execution(parent).key_with(child)).unwrap();
        },
        |transaction, _, child| {
            transaction.put_body(Table::Acknowledgements, &child.key(), b"{}").unwrap()
        },
    ];
    for fault in faults {
        let fixture = Fixture::new();
        let parent = fixture.on(0, |history| (history.closed(alone), history.closed(alone)).1);
        let child = fixture.on(5, |history| history.ended(child_of(parent)));
        write(&fixture.journal, |transaction| fault(transaction, parent, child));
        let before = rows(&fixture.journal);
        let planned = CleanupPlan::read(&fixture.journal, day(1), day(1));
        assert!(matches!(planned, Err(Error::Damaged(_))), "{planned:?}");
        assert!(matches!(fixture.journal.retention_step(day(1), day(1)), Err(Error::Damaged(_))));
        assert_eq!(rows(&fixture.journal), before);
    }
}

#[test]
fn a_digest_names_its_plan_even_after_the_cut_off_has_moved() {
    let fixture = Fixture::new();
    let slow = fixture.on(0, |history| history.ended(alone));
    let early = fixture.on(1, |history| history.closed(alone));
    fixture.on(3, |history| history.collect(slow));
    let digest = plan(&fixture, 2).digest();

    let mut later = plan(&fixture, 4);
    assert_ne!(later.digest(), digest);
    assert!(!later.rewind_to(plan(&Fixture::new(), 4).digest()), "another journal's plan");
    assert!(later.rewind_to(digest));
    assert_eq!(later.eligible().collect::<Vec<_>>(), [early]);

    fixture.on(5, |history| history.launch(child_of(early)));
    assert!(!plan(&fixture, 4).rewind_to(digest));
}

#[test]
fn a_step_with_nothing_due_writes_nothing() {
    let mut fixture = Fixture::new();
    fixture.on(0, |history| history.ended(alone));
    fixture.on(5, |history| history.closed(alone));
    let before = (fixture.settle(), fixture.files());
    assert_eq!(fixture.journal.retention_step(day(1), day(31)).unwrap(), Removed::default());
    assert!((fixture.settle(), fixture.files()) == before);
}

#[test]
fn steps_are_bounded_and_get_past_old_protected_work() {
    let fixture = Fixture::new();
    let blocked = fixture.on(0, |history| {
        let blocked: Vec<_> = (0..2 * EXECUTIONS_PER_STEP).map(|_| history.ended(alone)).collect();
        (0..EXECUTIONS_PER_STEP + 1).for_each(|_| _ = history.closed(alone));
        blocked
    });
    let step = |now| fixture.journal.retention_step(day(2), now).unwrap().executions as usize;
    assert_eq!([(); 4].map(|()| step(day(32))), [0, 0, EXECUTIONS_PER_STEP, 1]);

    fixture.on(1, |history| history.collect(blocked[0]));
    assert_eq!(step(day(32)), 0, "it rests between passes");
    assert_eq!(step(day(32).after(REST_BETWEEN_PASSES)), 1);

    fixture.on(1, |history| history.collect(blocked[1]));
    fs::write(fixture.journal.side_files().root().join("retention"), "\0").unwrap();
    assert_eq!(step(day(32)), 1, "a broken bookmark restarts the pass");
}

#[test]
fn a_journal_in_steady_use_stops_growing() {
    let fixture = Fixture::new();
    let sizes: Vec<usize> = (0..30)
        .map(|month| {
            let (today, key) = (30 + month * 30, format!("key {month}"));
            fixture.on(today, |history| (history.closed(in_session), history.closed(keyed(&key))));
            fixture.journal.retention_step(day(today - 30), day(today)).unwrap();
            rows(&fixture.journal).len()
        })
        .collect();
    assert!(sizes[5] < sizes[16] && sizes[16..].iter().all(|&size| size == sizes[16]), "{sizes:?}");
}
