use std::fs;
use std::panic::{AssertUnwindSafe, catch_unwind};

use agentctl_journal::internal::*;
use agentctl_journal::{Error, Journal};

use crate::fixture::*;

#[test]
fn a_sound_journal_verifies_and_is_left_as_it_was() {
    let (mut fixture, _) = Fixture::varied();
    let (before, rows) = (fixture.settle(), rows(&fixture.journal));
    assert!(Table::ALL.iter().all(|table| rows.keys().any(|(used, _)| used == table)));
    let verdict = verify(&fixture.journal, &Progress::default()).unwrap();
    assert_eq!((verdict.problems, verdict.rows), (vec![], rows.len() as u64));
    assert!(fixture.settle() == before);
}

/// The counts are moved to match, so only the other rows can tell.
#[test]
fn any_row_that_another_depends_on_is_missed() {
    let (fixture, _) = Fixture::varied();
    let independent = [Table::Meta, Table::HookClaims, Table::Deliveries, Table::Expiries];
    for ((table, key), body) in rows(&fixture.journal) {
        if !independent.contains(&table) {
            write(&fixture.journal, |transaction| transaction.remove(table, &key).unwrap());
            assert!(!problems(&fixture.journal).is_empty(), "{table:?}");
            write(&fixture.journal, |transaction| {
                transaction.put_body(table, &key, &body).unwrap()
            });
        }
    }
    assert_sound(&fixture.journal);
}

#[test]
fn a_sound_row_from_another_journal_is_noticed() {
    let ((fixture, _), (other, _)) = (Fixture::varied(), Fixture::varied());
    let own = rows(&fixture.journal);
    for ((table, key), body) in rows(&other.journal) {
        // A compact tombstone that nothing refers to claims nothing.
        let idle =
            table == Table::Tombstones && !String::from_utf8_lossy(&body).contains("\"key\"");
        if !own.contains_key(&(table, key.clone())) && !idle {
            write(&fixture.journal, |transaction| {
                transaction.put_body(table, &key, &body).unwrap()
            });
            assert!(!problems(&fixture.journal).is_empty(), "{table:?}");
            write(&fixture.journal, |transaction| transaction.remove(table, &key).unwrap());
        }
    }
}

#[test]
fn a_link_that_only_one_end_knows_of_is_noticed() {
    let fixture = Fixture::new();
    let (first, stranger) = fixture.on(0, |history| {
        let first = history.closed(alone);
        history.closed(continuing(first));
        (first, history.closed(alone))
    });
    for superseded_by in [None, Some(stranger)] {
        write(&fixture.journal, |transaction| {
            let first = transaction.execution(first).unwrap();
            transaction.put(&Execution { superseded_by, ..first }).unwrap();
        });
        assert!(problems(&fixture.journal).concat().contains("that it does not supersede"));
    }
}

/// A table's entry in redb's catalogue has no seal, and holds a checksum that no read looks at.
#[test]
fn damage_that_only_a_page_checksum_shows_is_noticed() {
    let (mut fixture, _) = Fixture::varied();
    compact(&fixture.journal, &Progress::default()).unwrap();
    let (sound, expected) = (fixture.settle(), rows(&fixture.journal));
    let name = b"subscription_ids";
    let mut noticed = 0;
    for at in (0..sound.len()).filter(|&at| sound[at..].starts_with(name)) {
        // The second byte of a page is padding.
        let mut bytes = sound.clone();
        bytes[at / 4096 * 4096 + 1] ^= 1;
        fs::write(fixture.path("flipped"), bytes).unwrap();
        let flipped = Journal::at(fixture.path("flipped"));
        assert_eq!(rows(&flipped), expected);
        noticed += problems(&flipped).len();
    }
    assert!(noticed > 0);
}

/// Each commit reuses the pages in which the one before it listed the free ones.
#[test]
fn commits_during_a_verification_are_not_damage() {
    let (fixture, _) = Fixture::varied();
    let fill = |key: u8| {
        write(&fixture.journal, |it| it.put_body(Table::Meta, &[key], &[key; 500_000]).unwrap())
    };
    // A long check of the pages gives the writer time to overtake it.
    (0..40).for_each(fill);
    std::thread::scope(|scope| {
        let verifier = scope.spawn(|| (0..8).for_each(|_| assert_sound(&fixture.journal)));
        while !verifier.is_finished() {
            write(&fixture.journal, |it| it.put_body(Table::Meta, b"busy", b"").unwrap());
        }
    });
}

#[test]
fn a_panic_in_a_visitor_of_rows_is_not_damage() {
    let (fixture, _) = Fixture::varied();
    let journal = &fixture.journal;
    let scan = |snapshot: &Snapshot<'_>| {
        snapshot
            .scan::<Execution>(&Keys::ALL)
            .try_for_each(|_| -> Result<(), Error> { panic!("ours") })
    };
    let in_a_read = catch_unwind(AssertUnwindSafe(|| journal.read(journal.busy_deadline(), scan)));
    let in_a_write = catch_unwind(AssertUnwindSafe(|| journal.write(|change| scan(change))));
    for caught in [in_a_read, in_a_write] {
        assert_eq!(caught.unwrap_err().downcast_ref(), Some(&"ours"));
    }
    fixture.on(9, |history| history.ended(alone));
    assert_sound(journal);
}
